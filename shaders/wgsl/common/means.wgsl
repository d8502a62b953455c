// The results of attention.

#include "common/attention.wgsl"

// Stores four weighted means, from their sums and the row's reference and total weight.
fn finish_quad(job: Job, row: u32, column: u32, sums: vec4f, summary: vec2f) {
    if row >= row_count() || column >= params.width {
        return;
    }
    let line = number_of(job, row) * params.parts + job.part;
    let index = offset_of(RESULT) + line * params.width + column;
    let means = select(sums / summary.y, vec4f(0.0), is_null(summary.y));
    store_quad(RESULT, index, params.width - column, means);
    if is_bound(SUMMARIES) && column == 0u {
        store(SUMMARIES, line * 2u, from_float(summary.x));
        store(SUMMARIES, line * 2u + 1u, from_float(summary.y));
    }
}
