// Exponentials, logarithms and what is made of them. The built-in `exp` loses accuracy as its
// argument grows and the built-in `log` near 1, so both are series on a reduced argument.

#include "ops/float.wgsl"

const LN_2 = 0.693147181;
const LOG2_E = 1.44269504;

// e^r - 1 for |r| up to ln(2) / 2.
fn expm1_series(r: f32) -> f32 {
    let tail = fma(r, fma(r, fma(r, 1.0 / 5040.0, 1.0 / 720.0), 1.0 / 120.0), 1.0 / 24.0);
    return fma(r * r, fma(r, fma(r, tail, 1.0 / 6.0), 0.5), r);
}

// `a - n * ln(2)`. The first constant is short enough for its product to be exact.
fn less_ln_2(a: f32, n: f32) -> f32 {
    let rest = opaque(fma(n, -1.42860682e-6, fma(n, -0.693145751953125, a)));
    return rest;
}

// e^a * 2^bias, which can be finite where e^a is not.
fn scaled_exp(a: f32, bias: i32) -> f32 {
    let x = with_sign(from_bits(min(magnitude(a), 0x42c80000u)), sign_bit(a));
    let n = round(x * LOG2_E);
    return select(scale(1.0 + expm1_series(less_ln_2(x, n)), i32(n) + bias), a, is_nan(a));
}

// 2^(whole + part), for an integer `whole`.
fn exp2_of_sum(whole: f32, part: f32) -> f32 {
    let n = round(part);
    return scale(1.0 + expm1_series((part - n) * LN_2), i32(clamp(whole + n, -300.0, 300.0)));
}

// e^a - 1 for |a| up to 80.
fn bounded_expm1(a: f32) -> f32 {
    let n = round(a * LOG2_E);
    let series = expm1_series(less_ln_2(a, n));
    let power = power_of_two(i32(n));
    return select(fma(power, series, power - 1.0), series, n == 0.0);
}

// log(1 + f) for 1 + f between the square roots of 1/2 and 2, as 2 atanh(f / (2 + f)).
fn log1p_series(f: f32) -> f32 {
    let s = f / (2.0 + f);
    let z = s * s;
    let tail = z * fma(z, fma(z, fma(z, 2.0 / 9.0, 2.0 / 7.0), 2.0 / 5.0), 2.0 / 3.0);
    return fma(-s, f - tail, f);
}

// An integer n, and an m between the square roots of 1/2 and 2, such that |a| is m * 2^n.
fn octave(a: f32) -> vec2f {
    let parts = parts_of(a);
    let halved = u32(parts.significand > 0xb504f3u);
    return vec2f(f32(parts.exponent + i32(halved)),
        from_bits(parts.significand + ((126u - halved) << 23u)));
}

// The logarithm of `a` to the base in which 2 and e have these logarithms.
fn logarithm(a: f32, of_two: f32, of_e: f32) -> f32 {
    let parts = octave(a);
    let f = opaque(parts.y - 1.0);
    let finite =
        select(fma(parts.x, of_two, log1p_series(f) * of_e), float_neg(infinity()), is_null(a));
    return select(select(a, finite, is_finite(a)), nan(), is_below_zero(a));
}

fn float_exp(a: f32) -> f32 { return scaled_exp(a, 0); }
fn float_exp2(a: f32) -> f32 { return select(float_exp(a), exp2_of_sum(0.0, a), is_finite(a)); }
fn float_log(a: f32) -> f32 { return logarithm(a, LN_2, 1.0); }
fn float_log2(a: f32) -> f32 { return logarithm(a, 1.0, LOG2_E); }
fn float_log10(a: f32) -> f32 { return logarithm(a, 0.301029996, 0.434294482); }

fn float_expm1(a: f32) -> f32 {
    return select(float_exp(a) - 1.0, bounded_expm1(a), float_lt(float_abs(a), 40.0));
}

fn float_log1p(a: f32) -> f32 {
    return select(float_log(1.0 + a), log1p_series(a), float_lt(-0.29, a) & float_lt(a, 0.41));
}

fn float_sigmoid(a: f32) -> f32 {
    let e = float_exp(with_sign(a, SIGN_BIT));
    return select(e, 1.0, sign_bit(a) == 0u) / (1.0 + e);
}

fn float_tanh(a: f32) -> f32 {
    let t = bounded_expm1(2.0 * from_bits(min(magnitude(a), 0x41200000u)));
    return select(with_sign(select(t / (t + 2.0), 1.0, magnitude(a) > 0x41100000u), sign_bit(a)),
        a, is_nan(a));
}

fn float_sinh(a: f32) -> f32 {
    let x = float_abs(a);
    let t = bounded_expm1(min(x, 20.0));
    return with_sign(select(scaled_exp(x, -1), 0.5 * (t + t / (t + 1.0)), float_lt(x, 20.0)),
        sign_bit(a));
}

fn float_cosh(a: f32) -> f32 {
    let rising = scaled_exp(float_abs(a), -1);
    return select(rising, rising + 0.25 / rising, float_lt(rising, 1e6));
}

fn float_asinh(a: f32) -> f32 {
    let x = float_abs(a);
    let near = float_log1p(x + x * x / (1.0 + sqrt(fma(x, x, 1.0))));
    return with_sign(select(float_log(x) + LN_2, near, float_lt(x, 4096.0)), sign_bit(a));
}

fn float_acosh(a: f32) -> f32 {
    let t = a - 1.0;
    let near = float_log1p(t + sqrt(t * (t + 2.0)));
    return select(select(float_log(a) + LN_2, near, float_lt(a, 4096.0)), nan(), float_lt(a, 1.0));
}

fn float_atanh(a: f32) -> f32 {
    let x = float_abs(a);
    let edge = select(nan(), infinity(), float_eq(x, 1.0));
    return with_sign(select(edge, 0.5 * float_log1p(2.0 * x / (1.0 - x)), float_lt(x, 1.0)),
        sign_bit(a));
}
