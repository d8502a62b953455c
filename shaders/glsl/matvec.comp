// Multiplies a vector by the rows of a matrix of floats, 16 bytes of each at a time. The vector has
// zeros to the end of its last 16.

const uint SEVERAL = 0u;

#include "common/matvec.glsl"

// The floats in 16 bytes.
uint run_len() { return 128u / bits_in(format_of(MATRIX)); }

// The 16 bytes from element `first` on of the row at element `start`, with zeros past its end.
uvec4 load_row(uint start, uint first) {
    uint width = bits_in(format_of(MATRIX));
    uint word = word_at(width, start + first);
    if (ALIGNED != 0u) {
        return read_vector(MATRIX, word);
    }
    uint last = word_at(width, start + params.len - 1u);
    uvec4 words;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        words[i] = read_word(MATRIX, min(word + i, last));
    }
    uvec4 later = uvec4(words.yzw, read_word(MATRIX, min(word + 4u, last)));
    uvec4 shifted = (words >> uvec4(16u)) | (later << uvec4(16u));
    words = mix(words, shifted, bvec4(width == 16u && start % 2u != 0u));
    uvec4 bits = uvec4(min(params.len - first, 8u) * width);
    uvec4 low = mix(uvec4(0u), uvec4(0xffffu), lessThan(uvec4(0u, 32u, 64u, 96u), bits));
    return words & mix(low, uvec4(NONE), lessThan(uvec4(16u, 48u, 80u, 112u), bits));
}

float product_of(uvec4 weights, uvec4 values) {
    float first = dot(quad_in(MATRIX, weights, 0u), quad_in(VECTORS, values, 0u));
    float second = dot(quad_in(MATRIX, weights, 1u), quad_in(VECTORS, values, 1u));
    return run_len() == 4u ? first : first + second;
}

// Coordinates are clamped, as a branch would make each load wait for the one before.
void multiply(uint top, uint line, uint member) {
    uint runs = (params.len + run_len() - 1u) / run_len();
    for (uint batch = member; batch < runs; batch += UNROLL * TEAM) {
        [[unroll]] for (uint i = 0u; i < UNROLL; i++) {
            uint first = min(batch + i * TEAM, runs - 1u) * run_len();
            uvec4 values = read_vector(VECTORS, (line + first) / run_len() * 4u);
            [[unroll]] for (uint row = 0u; row < ROWS; row++) {
                uint start = offset_of(MATRIX) + min(top + row, params.rows - 1u) * params.stride;
                float product = product_of(load_row(start, first), values);
                sums[row] += batch + i * TEAM < runs ? product : 0.0;
            }
        }
    }
}
