// The results of attention.

#include "common/attention.glsl"

// Stores four weighted means, from their sums and the row's reference and total weight.
void finish_quad(Job job, uint row, uint column, vec4 sums, vec2 summary) {
    if (row >= row_count() || column >= params.width) {
        return;
    }
    uint line = number_of(job, row) * params.parts + job.part;
    uint index = offset_of(RESULT) + line * params.width + column;
    vec4 means = is_null(summary.y) ? vec4(0.0) : sums / summary.y;
    store_quad(RESULT, index, params.width - column, means);
    if (is_bound(SUMMARIES) && column == 0u) {
        store(SUMMARIES, line * 2u, from_float(summary.x));
        store(SUMMARIES, line * 2u + 1u, from_float(summary.y));
    }
}
