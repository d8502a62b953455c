// The running softmax of a team's four rows, over blocks of keys.

#include "common/blocks.wgsl"

var<private> seen: vec4u;
var<private> masks: vec4u;
var<private> references: vec4f;
// Each member's part of the total weights.
var<private> totals: vec4f;

fn start_rows(thread: u32, job: Job) {
    for (var i = 0u; i < 4u; i++) { // unroll
        seen[i] = min(seen_by(place_of(thread, job, i).x), job.end);
        masks[i] = row_start(MASK, job, place_of(thread, job, i).x);
    }
    references = vec4f(no_reference());
    totals = vec4f(0.0);
    clear_sums();
}

// Sets `scores` to the weights of a block of keys, and rescales the sums to go with them.
fn weigh_keys(thread: u32, job: Job, block: u32) {
    multiply_lines(vec2u(QUERIES, KEYS), thread, job, block);
    var peaks = references;
    for (var j = 0u; j < EACH_KEYS; j++) { // unroll
        for (var i = 0u; i < 4u; i++) { // unroll
            scores[j][i] = score_of(scores[j][i], block + line_of(thread, j), seen[i], masks[i]);
        }
        peaks = max(peaks, scores[j]);
    }
    peaks = pool(thread, peaks, true);
    let factors = exp(references - peaks);
    references = peaks;
    totals *= factors;
    for (var i = 0u; i < EACH_QUADS * 4u; i++) { // unroll
        sums[i] *= factors[i % 4u];
    }
    for (var j = 0u; j < EACH_KEYS; j++) { // unroll
        scores[j] = exp(scores[j] - references);
        totals += scores[j];
    }
}
