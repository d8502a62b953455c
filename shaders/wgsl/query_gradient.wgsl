// The gradient of attention's queries, which forms the scores again as attention does.
//
// A score's gradient is its weight times the excess of a slope over the row's mean slope. A slope
// is the dot product of the result's gradient with a value, so the mean is that with the result.
// Each row leaves its reference, the inverse of its total and its mean for the keys' gradient.

const SETS = 1u;

#include "common/running.wgsl"

fn mean_slopes(thread: u32, job: Job) -> vec4f {
    var own = vec4f(0.0);
    for (var i = 0u; i < EACH_QUADS * 4u; i++) { // unroll
        let place = place_of(thread, job, i);
        let gradient = load_quad(GRADIENTS, job, place.x, place.y);
        own[i % 4u] += dot(gradient, load_quad(ATTENDED, job, place.x, place.y));
    }
    return pool(thread, own, false);
}

fn run(group: u32, thread: u32) {
    let job = job_of(group, VALUE_QUADS * 4u);
    start_rows(thread, job);
    let means = mean_slopes(thread, job);
    for (var block = job.begin; block < job.end; block += BLOCK) {
        weigh_keys(thread, job, block);
        var held: array<vec4f, EACH_KEYS>;
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            held[j] = scores[j];
        }
        multiply_lines(vec2u(GRADIENTS, VALUES), thread, job, block);
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            let key = vec4u(block + line_of(thread, j));
            let own = held[j] * (scores[j] - means);
            put_weights(thread, j, select(vec4f(0.0), own, key < seen));
        }
        add_lines(KEYS, 0u, thread, job, block);
    }
    totals = pool(thread, totals, false);
    for (var i = 0u; i < EACH_QUADS * 4u; i++) { // unroll
        let place = place_of(thread, job, i);
        let number = number_of(job, place.x);
        let inverse = select(1.0 / totals[i % 4u], 0.0, is_null(totals[i % 4u]));
        if place.x < row_count() && place.y < size_of(0u) {
            let index = offset_of(RESULT) + number * size_of(0u) + place.y;
            let quad = sums[i] * (inverse * from_bits(params.scale));
            store_quad(RESULT, index, size_of(0u) - place.y, quad);
        }
        if place.x < row_count() && place.y == 0u {
            let summary = vec4f(references[i % 4u], inverse, means[i % 4u], 0.0);
            store_quad(SUMMARIES, offset_of(SUMMARIES) + number * 4u, 4u, summary);
        }
    }
}
