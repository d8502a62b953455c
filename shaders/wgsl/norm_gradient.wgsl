// The gradient of a norm's values, and each row's mean and inverse deviation. A team takes a row
// three times, and finds it in a cache after the first.

#include "common/entry.wgsl"
#include "common/runs.wgsl"
#include "ops/float.wgsl"

var<workgroup> shares: array<vec4f, THREADS>;

// The sum of a quad from each member of the team.
fn pool(thread: u32, own: vec4f) -> vec4f {
    let member = thread & ((1u << params.team_log2) - 1u);
    var total = own;
    workgroupBarrier();
    shares[thread] = total;
    for (var span = (1u << params.team_log2) / 2u; span > 0u; span /= 2u) {
        workgroupBarrier();
        if member < span {
            total += shares[thread + span];
            shares[thread] = total;
        }
    }
    workgroupBarrier();
    return shares[thread - member];
}

fn load_all(position: u32) {
    load_run(SOURCE, position);
    load_run(GRADIENTS, position);
    if is_bound(SCALE) {
        load_run(SCALE, position);
    }
}

// A lane's difference from the mean, and the gradient of its standardised value.
fn terms_of(lane: u32, mean: f32) -> vec2f {
    let scale = select(1.0, to_float(lane_of(SCALE, lane)), is_bound(SCALE));
    return vec2f(to_float(lane_of(SOURCE, lane)) - mean, to_float(lane_of(GRADIENTS, lane)) * scale);
}

fn run(group: u32, thread: u32) {
    let row = group * (THREADS >> params.team_log2) + (thread >> params.team_log2);
    let stride = LANES << params.team_log2;
    let start = min(row, params.rows - 1u) * params.len;
    let first = start + thread * LANES % stride;
    let end = select(start, start + params.len, row < params.rows);

    var mean = 0.0;
    if CENTRE != 0u {
        for (var position = first; position < end; position += stride) {
            load_run(SOURCE, position);
            for (var lane = 0u; lane < LANES; lane++) { // unroll
                mean += to_float(lane_of(SOURCE, lane));
            }
        }
        mean = float_div(pool(thread, vec4f(mean)).x, f32(params.len));
    }
    var moments = vec4f(0.0);
    for (var position = first; position < end; position += stride) {
        load_all(position);
        for (var lane = 0u; lane < LANES; lane++) { // unroll
            let terms = terms_of(lane, mean);
            moments += vec4f(terms.x * terms, terms.y, 0.0);
        }
    }
    moments = pool(thread, moments) / f32(params.len);
    let inverse = float_rsqrt(moments.x + from_bits(params.epsilon));
    let common_part = select(0.0, moments.z, CENTRE != 0u);
    for (var position = first; position < end; position += stride) {
        load_all(position);
        for (var lane = 0u; lane < LANES; lane++) { // unroll
            let terms = terms_of(lane, mean);
            let along = (terms.x * inverse) * (moments.y * inverse);
            set_lane(RESULT, lane, from_float((terms.y - along - common_part) * inverse));
        }
        store_run(RESULT, position, end);
    }
    if first == start && row < params.rows {
        store(STATISTICS, offset_of(STATISTICS) + 2u * row, from_float(mean));
        store(STATISTICS, offset_of(STATISTICS) + 2u * row + 1u, from_float(inverse));
    }
}
