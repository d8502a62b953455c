// Integer ops, on 64 bits. The caller wraps each result to its type.

#include "common/value.wgsl"

fn is_negative(a: Value) -> bool { return i32(a.y) < 0; }
fn is_zero(a: Value) -> bool { return (a.x | a.y) == 0u; }
fn unsigned_lt(a: Value, b: Value) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

// The whole product of two words.
fn wide_product(a: u32, b: u32) -> Value {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return Value(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn int_eq(a: Value, b: Value) -> bool { return is_zero(a ^ b); }
fn int_ne(a: Value, b: Value) -> bool { return !int_eq(a, b); }
fn int_lt(a: Value, b: Value) -> bool {
    return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}
fn int_le(a: Value, b: Value) -> bool { return !int_lt(b, a); }

fn int_not(a: Value) -> Value { return ~a; }
fn int_and(a: Value, b: Value) -> Value { return a & b; }
fn int_or(a: Value, b: Value) -> Value { return a | b; }
fn int_xor(a: Value, b: Value) -> Value { return a ^ b; }
fn int_add(a: Value, b: Value) -> Value { return a + b + Value(0u, u32(a.x + b.x < a.x)); }
fn int_sub(a: Value, b: Value) -> Value { return a - b - Value(0u, u32(a.x < b.x)); }
fn int_neg(a: Value) -> Value { return int_sub(Value(0u), a); }
fn int_abs(a: Value) -> Value { return select(a, int_neg(a), is_negative(a)); }
fn int_sign(a: Value) -> Value {
    return select(from_bool(!is_zero(a)), Value(NONE), is_negative(a));
}
fn int_minimum(a: Value, b: Value) -> Value { return select(a, b, int_lt(b, a)); }
fn int_maximum(a: Value, b: Value) -> Value { return select(a, b, int_lt(a, b)); }

fn int_mul(a: Value, b: Value) -> Value {
    return Value(a.x * b.x, wide_product(a.x, b.x).y + a.x * b.y + a.y * b.x);
}

fn int_shl(a: Value, b: Value) -> Value {
    let count = b.x & 31u;
    let near = Value(a.x << count, (a.y << count) | ((a.x >> 1u) >> (31u - count)));
    let shifted = select(Value(0u, near.x), near, b.x < 32u);
    return select(Value(0u), shifted, (b.y == 0u) & (b.x < 64u));
}

fn int_shr(a: Value, b: Value) -> Value {
    let count = b.x & 31u;
    let fill = u32(i32(a.y) >> 31u);
    let near = Value((a.x >> count) | ((a.y << 1u) << (31u - count)), u32(i32(a.y) >> count));
    let shifted = select(Value(near.y, fill), near, b.x < 32u);
    return select(Value(fill), shifted, (b.y == 0u) & (b.x < 64u));
}

fn int_pow(a: Value, b: Value) -> Value {
    if is_negative(b) {
        let unit = select(a, Value(1u, 0u), (b.x & 1u) == 0u);
        return select(Value(0u), unit, int_eq(int_abs(a), Value(1u, 0u)));
    }
    var power = Value(1u, 0u);
    var square = a;
    for (var rest = b; !is_zero(rest); rest = int_shr(rest, Value(1u, 0u))) {
        power = select(int_mul(power, square), power, (rest.x & 1u) == 0u);
        square = int_mul(square, square);
    }
    return power;
}
