// The gradient of a norm's values, and each row's mean and inverse deviation. A team takes a row
// three times, and finds it in a cache after the first.

#include "common/entry.glsl"
#include "common/runs.glsl"
#include "ops/float.glsl"

shared vec4 shares[THREADS];

// The sum of a quad from each member of the team.
vec4 pool(uint thread, vec4 own) {
    uint member = thread & ((1u << params.team_log2) - 1u);
    vec4 total = own;
    barrier();
    shares[thread] = total;
    for (uint span = (1u << params.team_log2) / 2u; span > 0u; span /= 2u) {
        barrier();
        if (member < span) {
            total += shares[thread + span];
            shares[thread] = total;
        }
    }
    barrier();
    return shares[thread - member];
}

void load_all(uint position) {
    load_run(SOURCE, position);
    load_run(GRADIENTS, position);
    if (is_bound(SCALE)) {
        load_run(SCALE, position);
    }
}

// A lane's difference from the mean, and the gradient of its standardised value.
vec2 terms_of(uint lane, float mean) {
    float scale = is_bound(SCALE) ? to_float(lane_of(SCALE, lane)) : 1.0;
    return vec2(to_float(lane_of(SOURCE, lane)) - mean, to_float(lane_of(GRADIENTS, lane)) * scale);
}

void run(uint group, uint thread) {
    uint row = group * (THREADS >> params.team_log2) + (thread >> params.team_log2);
    uint stride = LANES << params.team_log2;
    uint start = min(row, params.rows - 1u) * params.len;
    uint first = start + thread * LANES % stride;
    uint end = row < params.rows ? start + params.len : start;

    float mean = 0.0;
    if (CENTRE != 0u) {
        for (uint position = first; position < end; position += stride) {
            load_run(SOURCE, position);
            [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
                mean += to_float(lane_of(SOURCE, lane));
            }
        }
        mean = float_div(pool(thread, vec4(mean)).x, float(params.len));
    }
    vec4 moments = vec4(0.0);
    for (uint position = first; position < end; position += stride) {
        load_all(position);
        [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
            vec2 terms = terms_of(lane, mean);
            moments += vec4(terms.x * terms, terms.y, 0.0);
        }
    }
    moments = pool(thread, moments) / float(params.len);
    float inverse = float_rsqrt(moments.x + from_bits(params.epsilon));
    float common_part = CENTRE != 0u ? moments.z : 0.0;
    for (uint position = first; position < end; position += stride) {
        load_all(position);
        [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
            vec2 terms = terms_of(lane, mean);
            float along = (terms.x * inverse) * (moments.y * inverse);
            set_lane(RESULT, lane, from_float((terms.y - along - common_part) * inverse));
        }
        store_run(RESULT, position, end);
    }
    if (first == start && row < params.rows) {
        store(STATISTICS, offset_of(STATISTICS) + 2u * row, from_float(mean));
        store(STATISTICS, offset_of(STATISTICS) + 2u * row + 1u, from_float(inverse));
    }
}
