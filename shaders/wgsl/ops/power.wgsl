// Float powers. The built-in is undefined for a negative base, and loses up to 7 bits.

#include "ops/exponential.wgsl"

// log2(a) to about 32 bits: three terms of at most 12 bits each, and a small rest.
fn long_log2(a: f32) -> vec4f {
    let parts = octave(a);
    // log(m / c) is 2 atanh((m - c) / (m + c)), where c is the quarter nearest to m.
    let m = parts.y;
    let c = 0.25 * round(4.0 * m);
    var log_c = select(vec2f(0.0), vec2f(0.322021484375, -9.33894876e-5), c > 1.0);
    let of_three = (c == 0.75) | (c == 1.5);
    log_c = select(log_c, vec2f(0.5849609375 - f32(c < 1.0), 1.56322116e-6), of_three);

    let top = opaque(m - c);
    let bottom = m + c;
    let shortfall = opaque(c - leading(bottom));
    let bottom_rest = opaque(shortfall + m);
    let s_high = leading(top / bottom);
    let top_rest = opaque(top - s_high * leading(bottom));
    let s_low = fma(-s_high, bottom_rest, top_rest) / bottom;
    let s = s_high + s_low;
    let z = s * s;
    let tail = fma(s * z, fma(z, fma(z, 1.0 / 7.0, 1.0 / 5.0), 1.0 / 3.0), s_low);

    // 2 / ln(2), again in two parts.
    let product = 2.8857421875 * s_high;
    let product_rest = opaque(product - leading(product));
    let rest = fma(2.0 * LOG2_E, tail, fma(-3.52105722e-4, s_high, product_rest + log_c.y));
    return vec4f(parts.x, log_c.x, leading(product), rest);
}

// a^b for a positive, finite `a` and a finite `b`.
fn positive_pow(a: f32, b: f32) -> f32 {
    if b == 0.5 {
        return float_sqrt(a);
    }
    // Small whole powers come out exact where they can be.
    if (b == trunc(b)) & (b > 0.0) & (b < 6.0) {
        let n = u32(b);
        let square = a * a;
        let low = select(a, 1.0, (n & 1u) == 0u) * select(square, 1.0, (n & 2u) == 0u);
        return select(low * square * square, low, n < 4u);
    }
    // The exponent of the result has up to 7 whole bits, and needs 24 more after them. So its large
    // terms are exact products, whose whole parts are set aside before anything is added.
    let y = clamp(b, -1e12, 1e12);
    let terms = long_log2(a);
    let large = leading(y) * terms.xyz;
    let whole = round(large);
    let first = opaque(large.x - whole.x);
    let second = opaque(large.y - whole.y);
    let third = opaque(large.z - whole.z);
    let y_rest = opaque(y - leading(y));
    let small = fma(y_rest, terms.x + terms.y + terms.z, y * terms.w);
    return exp2_of_sum(whole.x + whole.y + whole.z, (first + second) + (third + small));
}

fn float_pow(a: f32, b: f32) -> f32 {
    let x = float_abs(a);
    if is_null(b) | float_eq(a, 1.0) | (float_eq(x, 1.0) & (magnitude(b) == INFINITY_BITS)) {
        return 1.0;
    }
    let whole = float_eq(float_trunc(b), b);
    if either_nan(a, b) | (is_below_zero(a) & is_finite(a) & !whole) {
        return nan();
    }
    let odd = whole & is_finite(b) & (trunc(0.5 * b) != 0.5 * b);
    var power = select(0.0, infinity(), float_lt(1.0, x) == (sign_bit(b) == 0u));
    if is_finite(a) & is_finite(b) & !is_null(a) {
        power = positive_pow(x, b);
    }
    return with_sign(power, select(0u, sign_bit(a), odd));
}
