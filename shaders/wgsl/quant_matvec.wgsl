// Multiplies a few vectors by rows of quantised weights, a portion of each at a time.

const PRODUCTS = 1u;
const NORMS = 0u;

#include "common/matvec.wgsl"
#include "common/quant.wgsl"

var<private> portions: array<Portion, ROWS>;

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

// A row's portion with this number. Rows past the end repeat the last.
fn portion_of(row: u32, index: u32) -> Portion {
    let first = min(row, params.rows - 1u) * (params.len / BLOCK_LEN);
    return portion_at(first + index / PORTIONS, index % PORTIONS);
}

fn plain_sum(portion: Portion, piece: u32, values: mat4x4f) -> f32 {
    let line = line_of(portion, piece);
    let codes = codes_of(portion, piece);
    var sum = 0.0;
    for (var quad = 0u; quad < 4u; quad++) { // unroll
        let weights = weights_of(codes[quad], line);
        for (var i = 0u; i < 4u; i++) { // unroll
            sum = fma(weights[i], values[quad][i], sum);
        }
    }
    return sum;
}

// The same with the slope and the intercept taken out of the sum, which leaves two instructions for
// a weight. Read as an f16, a code is subnormal, and is itself over 2^24.
fn factored_sum(portion: Portion, piece: u32, values: mat4x4f) -> f32 {
    // Codes that are just a field of their bytes stay in place, and the slope makes up for it.
    let in_place = HIGH_FIELD == 0u && BIAS < 128u;
    let shift = select(0u, piece * field_bits(LOW_FIELD), in_place);
    let mask = select(255u, field_mask(LOW_FIELD) << shift, in_place) * 0x00010001u;
    let codes = select(codes_of(portion, piece), portion.low_bits, in_place);
    var sum = 0.0;
    for (var quad = 0u; quad < 4u; quad++) { // unroll
        let pairs = vec2u(codes[quad], codes[quad] >> 8u) & vec2u(mask);
        let levels = vec4f(unpack2x16float(pairs.x), unpack2x16float(pairs.y)).xzyw;
        for (var i = 0u; i < 4u; i++) { // unroll
            sum = fma(levels[i], values[quad][i], sum);
        }
    }
    let totals = values[0] + values[1] + values[2] + values[3];
    let line = line_of(portion, piece);
    let slope = line.x * f32(0x1000000u >> shift);
    return fma(slope, sum, line.y * (totals.x + totals.y + totals.z + totals.w));
}

// Factored, an infinite term meets itself with the other sign. So such sums are taken again.
fn multiply_again(top: u32, line: u32, member: u32) {
    for (var row = 0u; row < ROWS; row++) {
        var sum = 0.0;
        for (var index = member; index < params.len / BLOCK_LEN * PORTIONS; index += TEAM) {
            let portion = portion_of(top + row, index);
            for (var piece = 0u; piece < PIECES; piece++) {
                let first = line + index / PORTIONS * BLOCK_LEN + start_of(portion, piece);
                sum += plain_sum(portion, piece, values_at(first));
            }
        }
        for (var i = 0u; i < ROWS; i++) { // unroll
            sums[i] = select(sums[i], sum, i == row);
        }
    }
}

fn fetch_portions(top: u32, index: u32) {
    for (var row = 0u; row < ROWS; row++) { // unroll
        portions[row] = portion_of(top + row, index);
    }
}

// Each turn fetches for the next. Within a turn, the driver would load the heads too late.
fn multiply(top: u32, line: u32, member: u32) {
    let count = params.len / BLOCK_LEN * PORTIONS;
    fetch_portions(top, min(member, count - 1u));
    for (var index = member; index < count; index += TEAM) {
        for (var piece = 0u; piece < PIECES; piece++) { // unroll
            let first = line + index / PORTIONS * BLOCK_LEN + start_of(portions[0], piece);
            let values = values_at(first);
            for (var row = 0u; row < ROWS; row++) { // unroll
                if FACTORED != 0u {
                    sums[row] += factored_sum(portions[row], piece, values);
                } else {
                    sums[row] += plain_sum(portions[row], piece, values);
                }
            }
        }
        if index + TEAM < count {
            fetch_portions(top, index + TEAM);
        }
    }
    var total = 0.0;
    for (var row = 0u; row < ROWS; row++) { // unroll
        total += sums[row];
    }
    if FACTORED != 0u && !is_finite(total) {
        multiply_again(top, line, member);
    }
}

fn conclude(first: u32, sum: u32) -> f32 { return total_of(first + sum); }
