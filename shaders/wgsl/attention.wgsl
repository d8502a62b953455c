// Attention in f32 registers, without storing the scores.

const SETS = 1u;

#include "common/means.wgsl"
#include "common/running.wgsl"

fn run(group: u32, thread: u32) {
    let job = job_of(group, VALUE_QUADS * 4u);
    start_rows(thread, job);
    for (var block = job.begin; block < job.end; block += BLOCK) {
        weigh_keys(thread, job, block);
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            put_weights(thread, j, scores[j]);
        }
        add_lines(VALUES, 0u, thread, job, block);
    }
    totals = pool(thread, totals, false);
    for (var i = 0u; i < EACH_QUADS * 4u; i++) { // unroll
        let place = place_of(thread, job, i);
        finish_quad(job, place.x, place.y, sums[i], vec2f(references[i % 4u], totals[i % 4u]));
    }
}
