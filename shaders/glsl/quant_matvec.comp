// Multiplies a few vectors by rows of quantised weights, a portion of each at a time.

const uint PRODUCTS = 1u;
const uint NORMS = 0u;

#include "common/matvec.glsl"
#include "common/quant.glsl"

Portion portions[ROWS];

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

// A row's portion with this number. Rows past the end repeat the last.
Portion portion_of(uint row, uint index) {
    uint first = min(row, params.rows - 1u) * (params.len / BLOCK_LEN);
    return portion_at(first + index / PORTIONS, index % PORTIONS);
}

float plain_sum(Portion portion, uint piece, mat4 values) {
    vec2 line = line_of(portion, piece);
    uvec4 codes = codes_of(portion, piece);
    float sum = 0.0;
    [[unroll]] for (uint quad = 0u; quad < 4u; quad++) {
        vec4 weights = weights_of(codes[quad], line);
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            sum = fma(weights[i], values[quad][i], sum);
        }
    }
    return sum;
}

// The same with the slope and the intercept taken out of the sum, which leaves two instructions for
// a weight. Read as an f16, a code is subnormal, and is itself over 2^24.
float factored_sum(Portion portion, uint piece, mat4 values) {
    // Codes that are just a field of their bytes stay in place, and the slope makes up for it.
    bool in_place = HIGH_FIELD == 0u && BIAS < 128u;
    uint shift = in_place ? piece * field_bits(LOW_FIELD) : 0u;
    uint mask = (in_place ? field_mask(LOW_FIELD) << shift : 255u) * 0x00010001u;
    uvec4 codes = in_place ? portion.low_bits : codes_of(portion, piece);
    float sum = 0.0;
    [[unroll]] for (uint quad = 0u; quad < 4u; quad++) {
        uvec2 pairs = uvec2(codes[quad], codes[quad] >> 8u) & uvec2(mask);
        vec4 levels = vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y)).xzyw;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            sum = fma(levels[i], values[quad][i], sum);
        }
    }
    vec4 totals = values[0] + values[1] + values[2] + values[3];
    vec2 line = line_of(portion, piece);
    float slope = line.x * float(0x1000000u >> shift);
    return fma(slope, sum, line.y * (totals.x + totals.y + totals.z + totals.w));
}

// Factored, an infinite term meets itself with the other sign. So such sums are taken again.
void multiply_again(uint top, uint line, uint member) {
    [[dont_unroll]] for (uint row = 0u; row < ROWS; row++) {
        float sum = 0.0;
        for (uint index = member; index < params.len / BLOCK_LEN * PORTIONS; index += TEAM) {
            Portion portion = portion_of(top + row, index);
            [[dont_unroll]] for (uint piece = 0u; piece < PIECES; piece++) {
                uint first = line + index / PORTIONS * BLOCK_LEN + start_of(portion, piece);
                sum += plain_sum(portion, piece, values_at(first));
            }
        }
        [[unroll]] for (uint i = 0u; i < ROWS; i++) {
            sums[i] = i == row ? sum : sums[i];
        }
    }
}

void fetch_portions(uint top, uint index) {
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        portions[row] = portion_of(top + row, index);
    }
}

// Each turn fetches for the next. Within a turn, the driver would load the heads too late.
void multiply(uint top, uint line, uint member) {
    uint count = params.len / BLOCK_LEN * PORTIONS;
    fetch_portions(top, min(member, count - 1u));
    [[dont_unroll]] for (uint index = member; index < count; index += TEAM) {
        mat4 values[PIECES];
        [[unroll]] for (uint piece = 0u; piece < PIECES; piece++) {
            uint first = line + index / PORTIONS * BLOCK_LEN + start_of(portions[0], piece);
            values[piece] = values_at(first);
        }
        [[unroll]] for (uint piece = 0u; piece < PIECES; piece++) {
            [[unroll]] for (uint row = 0u; row < ROWS; row++) {
                sums[row] += FACTORED != 0u ? factored_sum(portions[row], piece, values[piece])
                    : plain_sum(portions[row], piece, values[piece]);
            }
        }
        if (index + TEAM < count) {
            fetch_portions(top, index + TEAM);
        }
    }
    float total = 0.0;
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        total += sums[row];
    }
    if (FACTORED != 0u && !is_finite(total)) {
        multiply_again(top, line, member);
    }
}

float conclude(uint first, uint sum) { return total_of(first + sum); }
