// The error functions. Both polynomials are Chebyshev interpolants, good to 3e-8.

#include "ops/exponential.wgsl"

// erf(a) for |a| up to 1.
fn small_erf(a: f32) -> f32 {
    let z = a * a;
    let tail = fma(z, fma(z, fma(z, 7.87587511e-5, -8.0168643e-4), 5.18908743e-3), -0.026854212);
    let excess = fma(z, fma(z, fma(z, tail, 0.112835947), -0.376126267), 0.128379167);
    // Where `fma` is two operations, a subnormal product may be lost between them.
    return select(fma(a, excess, a), a * 1.12837917, z == 0.0);
}

// erfc(|a|) for |a| from 1/2, through erfc(x) e^(x^2) (1 + 2x), which varies little.
fn large_erfc(a: f32) -> f32 {
    let x = from_bits(min(magnitude(a), 0x41200000u));
    let t = (x - 2.0) / (x + 2.0);
    var p = fma(t, fma(t, fma(t, -0.001340144, 9.40043923e-4), 8.71670635e-3), -7.94234175e-3);
    p = fma(t, fma(t, fma(t, p, -0.054225038), 0.164041492), -0.166029777);
    p = fma(t, fma(t, p, -0.0927635376), 1.27697837);
    // Rounding x^2 would cost up to 50 ulp. The square of its upper half is exact.
    let high = leading(x);
    let gaussian = float_exp(-high * high) * (1.0 + expm1_series((high - x) * (high + x)));
    return gaussian * (p / fma(2.0, x, 1.0));
}

fn float_erf(a: f32) -> f32 {
    let far = select(with_sign(1.0 - large_erfc(a), sign_bit(a)), a, is_nan(a));
    return select(far, small_erf(a), magnitude(a) < 0x3f800000u);
}

fn float_erfc(a: f32) -> f32 {
    let tail = large_erfc(a);
    let far = select(select(2.0 - tail, tail, sign_bit(a) == 0u), a, is_nan(a));
    return select(far, 1.0 - small_erf(a), magnitude(a) < 0x3f000000u);
}
