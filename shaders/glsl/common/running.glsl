// The running softmax of a team's four rows, over blocks of keys.

#include "common/blocks.glsl"

uvec4 seen;
uvec4 masks;
vec4 references;
// Each member's part of the total weights.
vec4 totals;

void start_rows(uint thread, Job job) {
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        seen[i] = min(seen_by(place_of(thread, job, i).x), job.end);
        masks[i] = row_start(MASK, job, place_of(thread, job, i).x);
    }
    references = vec4(no_reference());
    totals = vec4(0.0);
    clear_sums();
}

// Sets `scores` to the weights of a block of keys, and rescales the sums to go with them.
void weigh_keys(uint thread, Job job, uint block) {
    multiply_lines(uvec2(QUERIES, KEYS), thread, job, block);
    vec4 peaks = references;
    [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            scores[j][i] = score_of(scores[j][i], block + line_of(thread, j), seen[i], masks[i]);
        }
        peaks = max(peaks, scores[j]);
    }
    peaks = pool(thread, peaks, true);
    vec4 factors = exp(references - peaks);
    references = peaks;
    totals *= factors;
    [[unroll]] for (uint i = 0u; i < EACH_QUADS * 4u; i++) {
        sums[i] *= factors[i % 4u];
    }
    [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
        scores[j] = exp(scores[j] - references);
        totals += scores[j];
    }
}
