// Elements in registers, and their stored formats.
//
// A value is two words. A float is f32 bits in the first. An integer or a bool is extended to 64
// bits, low word first, so each op is written once; the compiler drops a high word that nothing
// reads.

#define Value uvec2

const uint SIGN_BIT = 0x80000000u;
const uint INFINITY_BITS = 0x7f800000u;
const uint NAN_BITS = 0x7fc00000u;
// A position or a key that stands for nothing.
const uint NONE = 0xffffffffu;

float to_float(Value a) { return uintBitsToFloat(a.x); }
Value from_float(float a) { return Value(floatBitsToUint(a), 0u); }
Value from_bool(bool a) { return Value(uint(a), 0u); }
Value from_int(int a) { return Value(uint(a), uint(a >> 31u)); }
Value pick(bool first, Value a, Value b) { return mix(b, a, bvec2(first)); }

// Every access inlines these many times over, before the driver knows their format. So they have no
// branches, which would more than double the time that a pipeline takes to compile.
bool is_among(uint form, uint forms) { return ((forms >> form) & 1u) != 0u; }
bool is_float(uint form) { return is_among(form, (1u << F16) | (1u << BF16) | (1u << F32)); }

uint bits_in(uint form) {
    uint halves = (1u << U16) | (1u << F16) | (1u << BF16);
    uint words = (1u << I32) | (1u << U32) | (1u << F32);
    return 8u << (((halves >> form) & 1u) + 2u * ((words >> form) & 1u) + 3u * uint(form == I64));
}

// The integer of this format that has the low bits of `a`.
Value wrap(uint form, Value a) {
    uint spare = mix(32u - min(bits_in(form), 32u), 31u, form == BOOL);
    Value extended = from_int(int(a.x << spare) >> spare);
    Value narrow =
        pick(is_among(form, (1u << I8) | (1u << I32)), extended, Value(a.x & (NONE >> spare), 0u));
    return pick(form == I64, a, narrow);
}

Value lowest(uint form) {
    switch (form) {
        case F16: case BF16: case F32: return Value(SIGN_BIT | INFINITY_BITS, 0u);
        case I8: return from_int(-128);
        case I32: return Value(SIGN_BIT, NONE);
        case I64: return Value(0u, SIGN_BIT);
        default: return Value(0u);
    }
}

Value highest(uint form) {
    return is_float(form) ? Value(INFINITY_BITS, 0u) : wrap(form, ~lowest(form));
}

// Drops the low `count` bits, rounding to nearest and ties to even.
uint round_off(uint bits, uint count) {
    return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

uint rounded_f16_bits(uint bits) {
    uint size = bits & ~SIGN_BIT;
    uint normal = min(round_off(size - 0x38000000u, 13u), 0x7c00u);
    uint significand = (size & 0x7fffffu) | 0x800000u;
    uint subnormal = round_off(significand, clamp(126u - (size >> 23u), 14u, 25u));
    uint finite = mix(normal, subnormal, size < 0x38800000u);
    return mix(finite, 0x7e00u, size > INFINITY_BITS) | ((bits >> 16u) & 0x8000u);
}

// On most devices the built-in conversion may round either way, and is undefined past the largest
// f16.
uint f16_bits(uint bits) {
    uint built_in = packHalf2x16(vec2(uintBitsToFloat(bits), 0.0));
    return mix(rounded_f16_bits(bits), built_in, ROUNDS_HALVES != 0u);
}

uint bf16_bits(uint bits) {
    return mix(round_off(bits, 16u), (bits >> 16u) | 0x40u, (bits & ~SIGN_BIT) > INFINITY_BITS);
}

// The value that is stored in the low bits of `bits`.
Value decode(uint form, uvec2 bits) {
    Value other = pick(form == BF16, Value(bits.x << 16u, 0u), wrap(form, bits));
    return pick(form == F16, from_float(unpackHalf2x16(bits.x).x), other);
}

// The bits that store `a`, with zeros above them.
uvec2 encode(uint form, Value a) {
    uint low = a.x & (NONE >> (32u - min(bits_in(form), 32u)));
    low = mix(mix(low, bf16_bits(a.x), form == BF16), f16_bits(a.x), form == F16);
    return uvec2(low, mix(0u, a.y, form == I64));
}
