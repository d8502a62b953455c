// Quotients and remainders. The built-in `%` is undefined for negative integers and inexact for
// floats, so everything is made of unsigned division.

#include "ops/float.wgsl"
#include "ops/integer.wgsl"

// The quotient, rounded toward zero, and then the remainder. Both are 0 for a zero divisor.
fn divide(a: Value, b: Value) -> vec4u {
    if is_zero(b) {
        return vec4u(0u);
    }
    var quotient = int_abs(a);
    let divisor = int_abs(b);
    var rest = Value(0u);
    if (quotient.y | divisor.y) == 0u {
        rest.x = quotient.x % divisor.x;
        quotient.x /= divisor.x;
    } else {
        for (var bit = 0u; bit < 64u; bit++) {
            rest = int_add(rest, rest) | Value(quotient.y >> 31u, 0u);
            quotient = int_add(quotient, quotient);
            if !unsigned_lt(rest, divisor) {
                rest = int_sub(rest, divisor);
                quotient.x |= 1u;
            }
        }
    }
    quotient = select(quotient, int_neg(quotient), is_negative(a ^ b));
    return vec4u(quotient, select(rest, int_neg(rest), is_negative(a)));
}

// Whether rounding the quotient down differs from rounding it toward zero.
fn int_opposes(rest: Value, b: Value) -> bool { return !is_zero(rest) & is_negative(rest ^ b); }

fn int_div(a: Value, b: Value) -> Value { return divide(a, b).xy; }
fn int_fmod(a: Value, b: Value) -> Value { return divide(a, b).zw; }

fn int_remainder(a: Value, b: Value) -> Value {
    let rest = int_fmod(a, b);
    return select(rest, int_add(rest, b), int_opposes(rest, b));
}

fn int_floor_divide(a: Value, b: Value) -> Value {
    let both = divide(a, b);
    return int_sub(both.xy, from_bool(int_opposes(both.zw, b)));
}

// Long division of the significands, eight bits at a time.
fn float_fmod(a: f32, b: f32) -> f32 {
    if !is_finite(a) | is_nan(b) | is_null(b) {
        return nan();
    }
    if magnitude(a) < magnitude(b) {
        return a;
    }
    let top = parts_of(a);
    let bottom = parts_of(b);
    var rest = top.significand % bottom.significand;
    for (var left = top.exponent - bottom.exponent; left > 0; left -= 8) {
        rest = (rest << u32(min(left, 8))) % bottom.significand;
    }
    return with_sign(select(scale(f32(rest), bottom.exponent - 23), 0.0, rest == 0u), sign_bit(a));
}

fn float_opposes(rest: f32, b: f32) -> bool {
    return !is_null(rest) & (sign_bit(rest) != sign_bit(b));
}

fn float_remainder(a: f32, b: f32) -> f32 {
    let rest = float_fmod(a, b);
    return select(rest, rest + b, float_opposes(rest, b));
}

// Not `floor(a / b)`: that quotient can round up to an integer, as 1 / 0.1 does.
fn float_floor_divide(a: f32, b: f32) -> f32 {
    if is_null(b) {
        return a / b;
    }
    let rest = float_fmod(a, b);
    let quotient = float_div(a - rest, b) - f32(float_opposes(rest, b));
    let whole = float_floor(quotient);
    return whole + f32(float_lt(0.5, quotient - whole));
}
