// The gradient of attention's queries, which forms the scores again as attention does.
//
// A score's gradient is its weight times the excess of a slope over the row's mean slope. A slope
// is the dot product of the result's gradient with a value, so the mean is that with the result.
// Each row leaves its reference, the inverse of its total and its mean for the keys' gradient.

const uint SETS = 1u;

#include "common/running.glsl"

vec4 mean_slopes(uint thread, Job job) {
    vec4 own = vec4(0.0);
    [[unroll]] for (uint i = 0u; i < EACH_QUADS * 4u; i++) {
        uvec2 place = place_of(thread, job, i);
        vec4 gradient = load_quad(GRADIENTS, job, place.x, place.y);
        own[i % 4u] += dot(gradient, load_quad(ATTENDED, job, place.x, place.y));
    }
    return pool(thread, own, false);
}

void run(uint group, uint thread) {
    Job job = job_of(group, VALUE_QUADS * 4u);
    start_rows(thread, job);
    vec4 means = mean_slopes(thread, job);
    for (uint block = job.begin; block < job.end; block += BLOCK) {
        weigh_keys(thread, job, block);
        vec4 held[EACH_KEYS];
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            held[j] = scores[j];
        }
        multiply_lines(uvec2(GRADIENTS, VALUES), thread, job, block);
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            uvec4 key = uvec4(block + line_of(thread, j));
            vec4 own = held[j] * (scores[j] - means);
            put_weights(thread, j, mix(vec4(0.0), own, lessThan(key, seen)));
        }
        add_lines(KEYS, 0u, thread, job, block);
    }
    totals = pool(thread, totals, false);
    [[unroll]] for (uint i = 0u; i < EACH_QUADS * 4u; i++) {
        uvec2 place = place_of(thread, job, i);
        uint number = number_of(job, place.x);
        float inverse = is_null(totals[i % 4u]) ? 0.0 : 1.0 / totals[i % 4u];
        if (place.x < row_count() && place.y < size_of(0u)) {
            uint index = offset_of(RESULT) + number * size_of(0u) + place.y;
            vec4 quad = sums[i] * (inverse * from_bits(params.scale));
            store_quad(RESULT, index, size_of(0u) - place.y, quad);
        }
        if (place.x < row_count() && place.y == 0u) {
            vec4 summary = vec4(references[i % 4u], inverse, means[i % 4u], 0.0);
            store_quad(SUMMARIES, offset_of(SUMMARIES) + number * 4u, 4u, summary);
        }
    }
}
