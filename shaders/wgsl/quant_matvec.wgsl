// Multiplies a few vectors by rows of quantised weights, a portion of each at a time.

#include "common/matvec.wgsl"
#include "common/quant.wgsl"

// The 16 elements of the vectors from `first` on.
fn values_at(first: u32) -> mat4x4f {
    let width = bits_in(format_of(VECTORS));
    var values: mat4x4f;
    for (var quad = 0u; quad < 4u; quad++) { // unroll
        let word = word_at(width, first) + quad * width / 32u * 4u;
        values[quad] = quad_in(VECTORS, read_vector(VECTORS, word), quad % 2u);
    }
    return values;
}

// Rows past the end repeat the last.
fn multiply(top: u32, line: u32, member: u32) {
    let blocks = params.len / BLOCK_LEN;
    for (var index = member; index < blocks * PORTIONS; index += TEAM) {
        var portions: array<Portion, ROWS>;
        for (var row = 0u; row < ROWS; row++) { // unroll
            let block = min(top + row, params.rows - 1u) * blocks + index / PORTIONS;
            portions[row] = portion_at(block, index % PORTIONS);
        }
        for (var piece = 0u; piece < PIECES; piece++) { // unroll
            let first = portions[0].first + piece * field_run(LOW_FIELD);
            let values = values_at(line + index / PORTIONS * BLOCK_LEN + first);
            for (var row = 0u; row < ROWS; row++) { // unroll
                let scaling = line_of(portions[row], piece);
                let codes = codes_of(portions[row], piece);
                var sum = 0.0;
                for (var quad = 0u; quad < 4u; quad++) { // unroll
                    let weights = weights_of(codes[quad], scaling);
                    for (var i = 0u; i < 4u; i++) { // unroll
                        sum = fma(weights[i], values[quad][i], sum);
                    }
                }
                sums[row] += sum;
            }
        }
    }
}
