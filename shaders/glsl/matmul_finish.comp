// Adds up the parts of a product that was split along k, and runs a program on the result. Each
// thread takes one run. The parts of a matrix are neighbours.

#include "common/entry.glsl"
#include "common/program.glsl"

vec4 part_of(uint index) {
    uvec4 words = LANES == 1u ? uvec4(read_word(SUMS, index)) : read_vector(SUMS, index);
    return uintBitsToFloat(words);
}

void run(uint group, uint thread) {
    uint first = (group * THREADS + thread) * LANES;
    if (first >= params.count) {
        return;
    }
    [[unroll]] for (uint i = 0u; i < INPUTS - 1u; i++) {
        load_run(i + 1u, first);
    }
    uint start = first + first / params.matrix_len * (params.parts - 1u) * params.matrix_len;
    vec4 total = vec4(0.0);
    for (uint batch = 0u; batch < params.parts; batch += 4u) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            vec4 part = part_of(start + min(batch + i, params.parts - 1u) * params.matrix_len);
            total += batch + i < params.parts ? part : vec4(0.0);
        }
    }
    [[unroll]] for (uint lane = 0u; lane < LANES; lane++) {
        set_lane(SUMS, lane, from_float(total[lane]));
        evaluate(SUMS, lane, first + lane);
    }
    store_run(RESULT, first, params.count);
}
