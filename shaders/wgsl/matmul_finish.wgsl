// Adds up the parts of a product that was split along k, and runs a program on the result. Each
// thread takes one run. The parts of a matrix are neighbours.

#include "common/entry.wgsl"
#include "common/program.wgsl"

fn part_of(index: u32) -> vec4f {
    let words = select(read_vector(SUMS, index), vec4u(read_word(SUMS, index)), LANES == 1u);
    return bitcast<vec4f>(words);
}

fn run(group: u32, thread: u32) {
    let first = (group * THREADS + thread) * LANES;
    if first >= params.count {
        return;
    }
    for (var i = 0u; i < INPUTS - 1u; i++) { // unroll
        load_run(i + 1u, first);
    }
    let start = first + first / params.matrix_len * (params.parts - 1u) * params.matrix_len;
    var total = vec4f(0.0);
    for (var batch = 0u; batch < params.parts; batch += 4u) {
        for (var i = 0u; i < 4u; i++) { // unroll
            let part = part_of(start + min(batch + i, params.parts - 1u) * params.matrix_len);
            total += select(vec4f(0.0), part, batch + i < params.parts);
        }
    }
    for (var lane = 0u; lane < LANES; lane++) { // unroll
        set_lane(SUMS, lane, from_float(total[lane]));
        evaluate(SUMS, lane, first + lane);
    }
    store_run(RESULT, first, params.count);
}
