// Float arithmetic and comparisons. A shader compiler may assume that NaN and infinity never
// occur, and may flush subnormals, so whatever depends on them looks at the bits.

#include "common/value.glsl"

float from_bits(uint bits) { return uintBitsToFloat(bits); }
float nan() { return from_bits(NAN_BITS); }
float infinity() { return from_bits(INFINITY_BITS); }

uint magnitude(float a) { return floatBitsToUint(a) & ~SIGN_BIT; }
uint sign_bit(float a) { return floatBitsToUint(a) & SIGN_BIT; }
bool is_nan(float a) { return magnitude(a) > INFINITY_BITS; }
bool is_finite(float a) { return magnitude(a) < INFINITY_BITS; }
bool is_null(float a) { return magnitude(a) == 0u; }
bool is_below_zero(float a) { return floatBitsToUint(a) > SIGN_BIT; }
bool either_nan(float a, float b) { return max(magnitude(a), magnitude(b)) > INFINITY_BITS; }
float with_sign(float a, uint bit) { return from_bits(magnitude(a) | bit); }

// The leading 12 bits of `a`. The product of two such numbers is exact.
float leading(float a) { return from_bits(floatBitsToUint(a) & 0xfffff000u); }

// 2^n, for n from -126 to 127.
float power_of_two(int n) { return from_bits(uint(n + 127) << 23u); }

// `a` times 2^n for a positive normal `a`: infinity on overflow, and zero on underflow.
float scale(float a, int n) {
    int exponent = int(floatBitsToUint(a) >> 23u) + n;
    uint bits = exponent > 0 ? floatBitsToUint(a) + (uint(n) << 23u) : 0u;
    return from_bits(exponent < 255 ? bits : INFINITY_BITS);
}

// A finite magnitude other than zero is `significand * 2^(exponent - 23)`, with bit 23 of the
// significand set, even if it is subnormal.
struct Parts {
    uint significand;
    int exponent;
};

Parts parts_of(float a) {
    uint bits = magnitude(a);
    uint shift = 23u - uint(findMSB(clamp(bits, 1u, 0x800000u)));
    int exponent = int(max(bits >> 23u, 1u)) - int(shift) - 127;
    return Parts(((bits << shift) & 0x7fffffu) | 0x800000u, exponent);
}

// An integer that orders as `a` does, with both zeros alike.
int order_of(float a) { return sign_bit(a) == 0u ? int(magnitude(a)) : -int(magnitude(a)); }

bool float_eq(float a, float b) { return !is_nan(a) && order_of(a) == order_of(b); }
bool float_ne(float a, float b) { return !float_eq(a, b); }
bool float_lt(float a, float b) { return !either_nan(a, b) && order_of(a) < order_of(b); }
bool float_le(float a, float b) { return !either_nan(a, b) && order_of(a) <= order_of(b); }

float float_minimum(float a, float b) { return is_nan(b) || float_lt(b, a) ? b : a; }
float float_maximum(float a, float b) { return is_nan(b) || float_lt(a, b) ? b : a; }
float float_neg(float a) { return from_bits(floatBitsToUint(a) ^ SIGN_BIT); }
float float_abs(float a) { return from_bits(magnitude(a)); }
float float_sign(float a) { return is_null(a) || is_nan(a) ? 0.0 : with_sign(1.0, sign_bit(a)); }
float float_round(float a) { return is_finite(a) ? roundEven(a) : a; }
float float_trunc(float a) { return is_finite(a) ? trunc(a) : a; }
float float_ceil(float a) { return float_lt(float_trunc(a), a) ? trunc(a) + 1.0 : float_trunc(a); }
float float_floor(float a) { return float_neg(float_ceil(float_neg(a))); }

// A driver would otherwise simplify across instructions, and make `x - x` zero even for NaN. Mesa
// does so in spite of `precise`, so a value is also hidden behind a zero known only at run time.
float opaque(float a) { return from_bits(floatBitsToUint(a) ^ (params.groups >> 31u)); }

float float_add(float a, float b) {
    precise float sum = opaque(a) + b;
    return sum;
}

float float_sub(float a, float b) {
    precise float difference = opaque(a) - b;
    return difference;
}

float float_mul(float a, float b) {
    precise float product = opaque(a) * b;
    return product;
}

// The built-in quotient may be off by 2.5 ulp, so that 6 / 3 is not 2, and is undefined for a
// divisor above 2^126. One Newton step mends the first, and scaling the second. The quotient is
// hidden, or a driver could factor the reciprocal out of that step and lose it.
float float_div(float a, float b) {
    float factor = magnitude(b) > 0x7e800000u ? 0.25 : 1.0;
    float top = a * factor;
    float bottom = b * factor;
    float quotient = opaque(top / bottom);
    float refined = quotient + fma(-quotient, bottom, top) / bottom;
    return is_finite(refined) && !is_null(quotient) ? refined : quotient;
}

// A number in [1, 4) that is `a` but for an even power of two.
float root_argument(Parts a) { return float(a.significand) * power_of_two((a.exponent & 1) - 23); }

float float_sqrt(float a) {
    Parts parts = parts_of(a);
    float square = root_argument(parts);
    float root = sqrt(square);
    root = (root + 0.5 * fma(-root, root, square) / root) * power_of_two(parts.exponent >> 1u);
    return is_below_zero(a) ? nan() : (is_null(a) || !is_finite(a) ? a : root);
}

float float_rsqrt(float a) {
    Parts parts = parts_of(a);
    float root = inversesqrt(root_argument(parts)) * power_of_two(-(parts.exponent >> 1u));
    float limit = is_null(a) ? with_sign(infinity(), sign_bit(a)) : (is_finite(a) ? root : 0.0);
    return is_below_zero(a) || is_nan(a) ? nan() : limit;
}
