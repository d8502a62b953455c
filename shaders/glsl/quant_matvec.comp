// Multiplies a few vectors by rows of quantised weights, a portion of each at a time.

#include "common/matvec.glsl"
#include "common/quant.glsl"

// The 16 elements of the vectors from `first` on.
mat4 values_at(uint first) {
    uint width = bits_in(format_of(VECTORS));
    mat4 values;
    [[unroll]] for (uint quad = 0u; quad < 4u; quad++) {
        uint word = word_at(width, first) + quad * width / 32u * 4u;
        values[quad] = quad_in(VECTORS, read_vector(VECTORS, word), quad % 2u);
    }
    return values;
}

// Rows past the end repeat the last.
void multiply(uint top, uint line, uint member) {
    uint blocks = params.len / BLOCK_LEN;
    for (uint index = member; index < blocks * PORTIONS; index += TEAM) {
        Portion portions[ROWS];
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            uint block = min(top + row, params.rows - 1u) * blocks + index / PORTIONS;
            portions[row] = portion_at(block, index % PORTIONS);
        }
        [[unroll]] for (uint piece = 0u; piece < PIECES; piece++) {
            uint first = portions[0].first + piece * field_run(LOW_FIELD);
            mat4 values = values_at(line + index / PORTIONS * BLOCK_LEN + first);
            [[unroll]] for (uint row = 0u; row < ROWS; row++) {
                vec2 scaling = line_of(portions[row], piece);
                uvec4 codes = codes_of(portions[row], piece);
                float sum = 0.0;
                [[unroll]] for (uint quad = 0u; quad < 4u; quad++) {
                    vec4 weights = weights_of(codes[quad], scaling);
                    [[unroll]] for (uint i = 0u; i < 4u; i++) {
                        sum = fma(weights[i], values[quad][i], sum);
                    }
                }
                sums[row] += sum;
            }
        }
    }
}
