// Float arithmetic and comparisons. A shader compiler may assume that NaN and infinity never
// occur, and may flush subnormals, so whatever depends on them looks at the bits.

#include "common/value.wgsl"

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn nan() -> f32 { return from_bits(NAN_BITS); }
fn infinity() -> f32 { return from_bits(INFINITY_BITS); }

fn magnitude(a: f32) -> u32 { return bitcast<u32>(a) & ~SIGN_BIT; }
fn sign_bit(a: f32) -> u32 { return bitcast<u32>(a) & SIGN_BIT; }
fn is_nan(a: f32) -> bool { return magnitude(a) > INFINITY_BITS; }
fn is_finite(a: f32) -> bool { return magnitude(a) < INFINITY_BITS; }
fn is_null(a: f32) -> bool { return magnitude(a) == 0u; }
fn is_below_zero(a: f32) -> bool { return bitcast<u32>(a) > SIGN_BIT; }
fn either_nan(a: f32, b: f32) -> bool { return max(magnitude(a), magnitude(b)) > INFINITY_BITS; }
fn with_sign(a: f32, bit: u32) -> f32 { return from_bits(magnitude(a) | bit); }

// The leading 12 bits of `a`. The product of two such numbers is exact.
fn leading(a: f32) -> f32 { return from_bits(bitcast<u32>(a) & 0xfffff000u); }

// 2^n, for n from -126 to 127.
fn power_of_two(n: i32) -> f32 { return from_bits(u32(n + 127) << 23u); }

// `a` times 2^n for a positive normal `a`: infinity on overflow, and zero on underflow.
fn scale(a: f32, n: i32) -> f32 {
    let exponent = i32(bitcast<u32>(a) >> 23u) + n;
    let bits = select(0u, bitcast<u32>(a) + (u32(n) << 23u), exponent > 0);
    return from_bits(select(INFINITY_BITS, bits, exponent < 255));
}

// A finite magnitude other than zero is `significand * 2^(exponent - 23)`, with bit 23 of the
// significand set, even if it is subnormal.
struct Parts {
    significand: u32,
    exponent: i32,
}

fn parts_of(a: f32) -> Parts {
    let bits = magnitude(a);
    let shift = 23u - firstLeadingBit(clamp(bits, 1u, 0x800000u));
    let exponent = i32(max(bits >> 23u, 1u)) - i32(shift) - 127;
    return Parts(((bits << shift) & 0x7fffffu) | 0x800000u, exponent);
}

// An integer that orders as `a` does, with both zeros alike.
fn order_of(a: f32) -> i32 {
    return select(-i32(magnitude(a)), i32(magnitude(a)), sign_bit(a) == 0u);
}

fn float_eq(a: f32, b: f32) -> bool { return !is_nan(a) & (order_of(a) == order_of(b)); }
fn float_ne(a: f32, b: f32) -> bool { return !float_eq(a, b); }
fn float_lt(a: f32, b: f32) -> bool { return !either_nan(a, b) & (order_of(a) < order_of(b)); }
fn float_le(a: f32, b: f32) -> bool { return !either_nan(a, b) & (order_of(a) <= order_of(b)); }

fn float_minimum(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) | float_lt(b, a)); }
fn float_maximum(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) | float_lt(a, b)); }
fn float_neg(a: f32) -> f32 { return from_bits(bitcast<u32>(a) ^ SIGN_BIT); }
fn float_abs(a: f32) -> f32 { return from_bits(magnitude(a)); }
fn float_sign(a: f32) -> f32 {
    return select(with_sign(1.0, sign_bit(a)), 0.0, is_null(a) | is_nan(a));
}
fn float_round(a: f32) -> f32 { return select(a, round(a), is_finite(a)); }
fn float_trunc(a: f32) -> f32 { return select(a, trunc(a), is_finite(a)); }
fn float_ceil(a: f32) -> f32 {
    return select(float_trunc(a), trunc(a) + 1.0, float_lt(float_trunc(a), a));
}
fn float_floor(a: f32) -> f32 { return float_neg(float_ceil(float_neg(a))); }

// A driver would otherwise simplify across instructions, and make `x - x` zero even for NaN. WGSL
// cannot forbid that, so a value is hidden from it behind a zero that is known only at run time.
fn opaque(a: f32) -> f32 { return from_bits(bitcast<u32>(a) ^ (params.groups >> 31u)); }

fn float_add(a: f32, b: f32) -> f32 { return opaque(a) + b; }
fn float_sub(a: f32, b: f32) -> f32 { return opaque(a) - b; }
fn float_mul(a: f32, b: f32) -> f32 { return opaque(a) * b; }

// The built-in quotient may be off by 2.5 ulp, so that 6 / 3 is not 2, and is undefined for a
// divisor above 2^126. One Newton step mends the first, and scaling the second. The quotient is
// hidden, or a driver could factor the reciprocal out of that step and lose it.
fn float_div(a: f32, b: f32) -> f32 {
    let factor = select(1.0, 0.25, magnitude(b) > 0x7e800000u);
    let top = a * factor;
    let bottom = b * factor;
    let quotient = opaque(top / bottom);
    let refined = quotient + fma(-quotient, bottom, top) / bottom;
    return select(quotient, refined, is_finite(refined) & !is_null(quotient));
}

// A number in [1, 4) that is `a` but for an even power of two.
fn root_argument(a: Parts) -> f32 {
    return f32(a.significand) * power_of_two((a.exponent & 1) - 23);
}

fn float_sqrt(a: f32) -> f32 {
    let parts = parts_of(a);
    let square = root_argument(parts);
    var root = sqrt(square);
    root = (root + 0.5 * fma(-root, root, square) / root) * power_of_two(parts.exponent >> 1u);
    return select(select(root, a, is_null(a) | !is_finite(a)), nan(), is_below_zero(a));
}

fn float_rsqrt(a: f32) -> f32 {
    let parts = parts_of(a);
    let root = inverseSqrt(root_argument(parts)) * power_of_two(-(parts.exponent >> 1u));
    let limit =
        select(select(0.0, root, is_finite(a)), with_sign(infinity(), sign_bit(a)), is_null(a));
    return select(limit, nan(), is_below_zero(a) | is_nan(a));
}
