// Conversions between formats.

#include "ops/float.wgsl"
#include "ops/integer.wgsl"

// Rounds once, as each half is exact. SwiftShader's built-in rounds twice from 2^31.
fn word_to_float(a: u32) -> f32 { return f32(a >> 16u) * 65536.0 + f32(a & 0xffffu); }

// Rounds once: the bits that do not fit in a word are folded into its lowest.
fn wide_to_float(a: Value) -> f32 {
    let size = int_abs(a);
    let excess = firstLeadingBit(size.y | 1u) + 1u;
    let top = (size.y << (32u - excess)) | ((size.x >> 1u) >> (excess - 1u));
    let sticky = u32((size.x << (32u - excess)) != 0u);
    let large = word_to_float(top | sticky) * power_of_two(i32(excess));
    return with_sign(select(large, word_to_float(size.x), size.y == 0u), a.y & SIGN_BIT);
}

// Truncates and saturates. The built-in is undefined out of range.
fn float_to_integer(form: u32, a: f32) -> Value {
    let exponent = i32(magnitude(a) >> 23u) - 150;
    let significand = Value((magnitude(a) & 0x7fffffu) | 0x800000u, 0u);
    let down = Value(significand.x >> u32(clamp(-exponent, 0, 31)), 0u);
    let size = select(int_shl(significand, Value(u32(exponent), 0u)), down, exponent < 0);
    var whole = select(int_neg(size), size, sign_bit(a) == 0u);
    whole = int_minimum(int_maximum(whole, lowest(form)), highest(form));
    let limit = select(lowest(form), highest(form), sign_bit(a) == 0u);
    return select(select(limit, whole, exponent < 40), Value(0u), is_nan(a));
}

fn convert(source: u32, result: u32, a: Value) -> Value {
    if result == BOOL {
        return from_bool(select(!is_zero(a), !is_null(to_float(a)), is_float(source)));
    }
    if !is_float(result) {
        return select(wrap(result, a), float_to_integer(result, to_float(a)), is_float(source));
    }
    var single = a;
    if source == I64 {
        single = from_float(wide_to_float(a));
    } else if !is_float(source) {
        single = from_float(select(f32(i32(a.x)), word_to_float(a.x), source == U32));
    }
    // NVIDIA's driver drops a built-in conversion that is undone at once, and with it the rounding.
    if result == F16 {
        return decode(F16, vec2u(rounded_f16_bits(single.x), 0u));
    }
    return decode(result, encode(result, single));
}

fn reinterpret(source: u32, result: u32, a: Value) -> Value {
    return decode(result, encode(source, a));
}
