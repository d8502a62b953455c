// Conversions between formats.

#include "ops/float.glsl"
#include "ops/integer.glsl"

// Rounds once, as each half is exact. SwiftShader's built-in rounds twice from 2^31.
float word_to_float(uint a) { return float(a >> 16u) * 65536.0 + float(a & 0xffffu); }

// Rounds once: the bits that do not fit in a word are folded into its lowest.
float wide_to_float(Value a) {
    Value size = int_abs(a);
    uint excess = uint(findMSB(size.y | 1u)) + 1u;
    uint top = (size.y << (32u - excess)) | ((size.x >> 1u) >> (excess - 1u));
    uint sticky = uint((size.x << (32u - excess)) != 0u);
    float large = word_to_float(top | sticky) * power_of_two(int(excess));
    return with_sign(size.y == 0u ? word_to_float(size.x) : large, a.y & SIGN_BIT);
}

// Truncates and saturates. The built-in is undefined out of range.
Value float_to_integer(uint form, float a) {
    int exponent = int(magnitude(a) >> 23u) - 150;
    Value significand = Value((magnitude(a) & 0x7fffffu) | 0x800000u, 0u);
    Value down = Value(significand.x >> uint(clamp(-exponent, 0, 31)), 0u);
    Value size = exponent < 0 ? down : int_shl(significand, Value(uint(exponent), 0u));
    Value whole = sign_bit(a) == 0u ? size : int_neg(size);
    whole = int_minimum(int_maximum(whole, lowest(form)), highest(form));
    Value limit = sign_bit(a) == 0u ? highest(form) : lowest(form);
    return is_nan(a) ? Value(0u) : (exponent < 40 ? whole : limit);
}

Value convert(uint source, uint result, Value a) {
    if (result == BOOL) {
        return from_bool(is_float(source) ? !is_null(to_float(a)) : !is_zero(a));
    }
    if (!is_float(result)) {
        return is_float(source) ? float_to_integer(result, to_float(a)) : wrap(result, a);
    }
    Value single = a;
    if (source == I64) {
        single = from_float(wide_to_float(a));
    } else if (!is_float(source)) {
        single = from_float(source == U32 ? word_to_float(a.x) : float(int(a.x)));
    }
    // NVIDIA's driver drops a built-in conversion that is undone at once, and with it the rounding.
    if (result == F16) {
        return decode(F16, uvec2(rounded_f16_bits(single.x), 0u));
    }
    return decode(result, encode(result, single));
}

Value reinterpret(uint source, uint result, Value a) { return decode(result, encode(source, a)); }
