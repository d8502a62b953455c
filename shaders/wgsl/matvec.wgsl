// Multiplies a vector by the rows of a matrix of floats, 16 bytes of each at a time. The vector has
// zeros to the end of its last 16.

const SEVERAL = 0u;

#include "common/matvec.wgsl"

// The floats in 16 bytes.
fn run_len() -> u32 { return 128u / bits_in(format_of(MATRIX)); }

// The 16 bytes from element `first` on of the row at element `start`, with zeros past its end.
fn load_row(start: u32, first: u32) -> vec4u {
    let width = bits_in(format_of(MATRIX));
    let word = word_at(width, start + first);
    if ALIGNED != 0u {
        return read_vector(MATRIX, word);
    }
    let last = word_at(width, start + params.len - 1u);
    var words: vec4u;
    for (var i = 0u; i < 4u; i++) { // unroll
        words[i] = read_word(MATRIX, min(word + i, last));
    }
    let later = vec4u(words.yzw, read_word(MATRIX, min(word + 4u, last)));
    let shifted = (words >> vec4u(16u)) | (later << vec4u(16u));
    words = select(words, shifted, width == 16u && start % 2u != 0u);
    let bits = vec4u(min(params.len - first, 8u) * width);
    let low = select(vec4u(0u), vec4u(0xffffu), vec4u(0u, 32u, 64u, 96u) < bits);
    return words & select(low, vec4u(NONE), vec4u(16u, 48u, 80u, 112u) < bits);
}

fn product_of(weights: vec4u, values: vec4u) -> f32 {
    let first = dot(quad_in(MATRIX, weights, 0u), quad_in(VECTORS, values, 0u));
    let second = dot(quad_in(MATRIX, weights, 1u), quad_in(VECTORS, values, 1u));
    return select(first + second, first, run_len() == 4u);
}

// Coordinates are clamped, as a branch would make each load wait for the one before.
fn multiply(top: u32, line: u32, member: u32) {
    let runs = (params.len + run_len() - 1u) / run_len();
    for (var batch = member; batch < runs; batch += UNROLL * TEAM) {
        for (var i = 0u; i < UNROLL; i++) { // unroll
            let first = min(batch + i * TEAM, runs - 1u) * run_len();
            let values = read_vector(VECTORS, (line + first) / run_len() * 4u);
            for (var row = 0u; row < ROWS; row++) { // unroll
                let start = offset_of(MATRIX) + min(top + row, params.rows - 1u) * params.stride;
                let product = product_of(load_row(start, first), values);
                sums[row] += select(0.0, product, batch + i * TEAM < runs);
            }
        }
    }
}
