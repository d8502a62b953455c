// Attention in f32 registers, without storing the scores.

const uint SETS = 1u;

#include "common/means.glsl"
#include "common/running.glsl"

void run(uint group, uint thread) {
    Job job = job_of(group, VALUE_QUADS * 4u);
    start_rows(thread, job);
    for (uint block = job.begin; block < job.end; block += BLOCK) {
        weigh_keys(thread, job, block);
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            put_weights(thread, j, scores[j]);
        }
        add_lines(VALUES, 0u, thread, job, block);
    }
    totals = pool(thread, totals, false);
    [[unroll]] for (uint i = 0u; i < EACH_QUADS * 4u; i++) {
        uvec2 place = place_of(thread, job, i);
        finish_quad(job, place.x, place.y, sums[i], vec2(references[i % 4u], totals[i % 4u]));
    }
}
