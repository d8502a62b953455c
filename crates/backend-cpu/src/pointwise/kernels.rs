//! One loop for each scalar op and type. The compiler vectorises them for each SIMD level.

use std::f32::consts::{LOG2_E, LOG10_E};

use bytemuck::Pod;
use half::bf16;
use tercet_core::{DType, ScalarOp, ScalarOp::*};

use super::code::Operation;
use super::{halves, math};
use crate::scalar::{Scalar, with_bits, with_scalar, with_type};
use crate::simd::{Isa, Level, vectorize, with_level};

/// The memory of one operation on one tile. Only [`apply`] takes one, and vouches for it.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) out: *mut u8,
    pub(super) operands: [*const u8; 3],
    /// The position of the tile's first element.
    pub(super) start: usize,
    pub(super) len: usize,
}

impl Call {
    #[inline(always)]
    fn operand<'a, T: Pod>(self, index: usize) -> &'a [T] {
        // SAFETY: `apply`'s caller vouches for the tile, and kernels use the operation's types.
        unsafe { std::slice::from_raw_parts(self.operands[index].cast(), self.len) }
    }

    #[inline(always)]
    fn out<'a, T: Pod>(self) -> &'a mut [T] {
        // SAFETY: as for `operand`, and kernels hold one such slice at a time.
        unsafe { std::slice::from_raw_parts_mut(self.out.cast(), self.len) }
    }
}

/// Computes each element of the result, of type `$Out`, from the named operands.
macro_rules! each {
    ($call:ident, |$($name:ident: $In:ty),*| -> $Out:ty { $value:expr }) => {{
        let mut index = 0..;
        $(let $name = $call.operand::<$In>(index.next().unwrap_or(0));)*
        let out = $call.out::<$Out>();
        for i in 0..$call.len {
            $(let $name = $name[i];)*
            out[i] = $value;
        }
    }};
}

/// [`each!`] in vectors. The short form is for operands and a result all of type `T`.
macro_rules! map {
    ($simd:ident, $call:ident, |$($name:ident),*| $value:expr) => {
        map!($simd, $call, |$($name: T),*| -> T { $value })
    };
    ($simd:ident, $call:ident, $($closure:tt)*) => {
        vectorize!($simd, each!($call, $($closure)*))
    };
}

/// Runs `operation` on one tile.
///
/// # Safety
/// The operands and the result are `call.len` aligned elements of the operation's types, and the
/// result overlaps no operand.
pub(super) unsafe fn apply(isa: Isa, operation: &Operation, call: Call) {
    with_level!(isa, simd => apply_at(simd, operation, call))
}

/// Converts between a half type and `f32`, in either direction.
pub(crate) fn convert_slice<A: Pod, B: Pod>(isa: Isa, from: (&[A], DType), to: (&mut [B], DType)) {
    let sizes = (from.1.size(), to.1.size()) == (size_of::<A>(), size_of::<B>());
    assert!(sizes && from.0.len() == to.0.len());
    let operation = Operation::new(Cast, from.1, to.1);
    let (out, operands) = (to.0.as_mut_ptr().cast(), [from.0.as_ptr().cast(); 3]);
    // SAFETY: the slices have the lengths and element sizes just checked, and cannot overlap.
    unsafe { apply(isa, &operation, Call { out, operands, start: 0, len: from.0.len() }) }
}

fn apply_at<S: Level>(simd: S, operation: &Operation, call: Call) {
    let Operation { op, from, to, uniform, scaled, .. } = *operation;
    match op {
        _ if scaled => scaled_sum(simd, op, uniform == Some(0), call),
        Add | Sub | Mul | Div if let (DType::F32, Some(side)) = (from, uniform) => {
            with_uniform(simd, op, side.into(), call)
        }
        Cast => cast(simd, from, to, call),
        Position => call.out().iter_mut().zip(call.start as i64..).for_each(|(out, i)| *out = i),
        Threefry => map!(simd, call, |a: u64, b: u64| -> u64 { math::threefry(a, b) }),
        Select => with_bits!(to.size(), T => {
            // An `if` would load only the chosen side, which vectorises only with AVX-512's masks.
            map!(simd, call, |test: u8, a: T, b: T| -> T {
                b ^ ((a ^ b) & T::from(test != 0).wrapping_neg())
            })
        }),
        Not if from == DType::Bool => map!(simd, call, |a: u8| -> u8 { u8::from(a == 0) }),
        Not | And | Or | Xor => bitwise(simd, op, Call { len: call.len * to.size(), ..call }),
        Add | Mul | Minimum | Maximum | Eq | Ne | Lt | Le => {
            with_scalar!(from, T => ordered::<S, T>(simd, op, call))
        }
        _ if from == DType::F32 => single(simd, op, call),
        _ if from == DType::F64 => float(simd, op, from, call),
        _ => integer(simd, op, from, call),
    }
}

/// Arithmetic whose operand `side` has one value. Tiles of a few such would fill the cache.
fn with_uniform<S: Level>(simd: S, op: ScalarOp, side: usize, mut call: Call) {
    type T = f32;
    let same = call.operand::<T>(side)[0];
    call.operands[0] = call.operands[1 - side];
    match (op, side) {
        (Add, _) => map!(simd, call, |a| a + same),
        (Mul, _) => map!(simd, call, |a| a * same),
        (Sub, 0) => map!(simd, call, |a| same - a),
        (Sub, _) => map!(simd, call, |a| a - same),
        (_, 0) => map!(simd, call, |a| same / a),
        _ => map!(simd, call, |a| a / same),
    }
}

/// `a + b * factor`, or the difference. The factor is uniform, and `a` may be.
fn scaled_sum<S: Level>(simd: S, op: ScalarOp, uniform: bool, mut call: Call) {
    type T = f32;
    let factor = call.operand::<T>(2)[0] * if op == Sub { -1.0 } else { 1.0 };
    if uniform {
        let a = call.operand::<T>(0)[0];
        call.operands[0] = call.operands[1];
        map!(simd, call, |b| a + b * factor)
    } else {
        map!(simd, call, |a, b| a + b * factor)
    }
}

fn cast<S: Level>(simd: S, from: DType, to: DType, call: Call) {
    match (from, to) {
        _ if from == to => {
            let call = Call { len: call.len * to.size(), ..call };
            call.out::<u8>().copy_from_slice(call.operand(0));
        }
        (DType::F16, _) => halves::widen(simd, call.operand(0), call.out()),
        (_, DType::F16) => halves::narrow(simd, call.operand(0), call.out()),
        (DType::BF16, _) => map!(simd, call, |a: u16| -> u32 { u32::from(a) << 16 }),
        (_, DType::BF16) => map!(simd, call, |a: f32| -> bf16 { bf16::from_f32(a) }),
        (_, DType::Bool) => {
            with_scalar!(from, T => map!(simd, call, |a: T| -> u8 { u8::from(a != T::ZERO) }))
        }
        _ => {
            with_scalar!(from, T => with_scalar!(to, U => map!(simd, call, |a: T| -> U { a as U })))
        }
    }
}

fn bitwise<S: Level>(simd: S, op: ScalarOp, call: Call) {
    type T = u8;
    match op {
        Not => map!(simd, call, |a| !a),
        And => map!(simd, call, |a, b| a & b),
        Or => map!(simd, call, |a, b| a | b),
        _ => map!(simd, call, |a, b| a ^ b),
    }
}

/// The ops that read the same for every type.
fn ordered<S: Level, T: Scalar>(simd: S, op: ScalarOp, call: Call) {
    match op {
        Add => map!(simd, call, |a, b| a.plus(b)),
        Mul => map!(simd, call, |a, b| a.times(b)),
        Minimum => map!(simd, call, |a, b| a.minimum(b)),
        Maximum => map!(simd, call, |a, b| a.maximum(b)),
        Eq => map!(simd, call, |a: T, b: T| -> u8 { u8::from(a == b) }),
        Ne => map!(simd, call, |a: T, b: T| -> u8 { u8::from(a != b) }),
        Lt => map!(simd, call, |a: T, b: T| -> u8 { u8::from(a < b) }),
        _ => map!(simd, call, |a: T, b: T| -> u8 { u8::from(a <= b) }),
    }
}

macro_rules! with_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body, {
            DType::U8 => u8, DType::I8 => i8, DType::I32 => i32, DType::U32 => u32, _ => i64
        })
    };
}

fn integer<S: Level>(simd: S, op: ScalarOp, dtype: DType, call: Call) {
    with_integer!(dtype, T => match op {
        Neg => map!(simd, call, |a| a.wrapping_neg()),
        Abs => map!(simd, call, |a| if a > 0 { a } else { a.wrapping_neg() }),
        Sign => map!(simd, call, |a| a.cmp(&0) as i8 as T),
        Sub => map!(simd, call, |a, b| a.wrapping_sub(b)),
        Shl => map!(simd, call, |a, b| a.unbounded_shl((b as u64).min(64) as u32)),
        Shr => map!(simd, call, |a, b| a.unbounded_shr((b as u64).min(64) as u32)),
        _ => integer_by_element(op, dtype, call),
    })
}

/// Integer ops that no processor has in vectors, computed in `i64`.
fn integer_by_element(op: ScalarOp, dtype: DType, call: Call) {
    fn rounds_down(a: i64, b: i64) -> bool {
        math::opposes(a.wrapping_rem(b), b)
    }
    let function: fn(i64, i64) -> i64 = match op {
        Div => i64::wrapping_div,
        Fmod => i64::wrapping_rem,
        FloorDivide => |a, b| a.wrapping_div(b) - i64::from(rounds_down(a, b)),
        Remainder => |a, b| a.wrapping_rem(b) + if rounds_down(a, b) { b } else { 0 },
        Pow => math::integer_power,
        _ => unreachable!("{op:?} does not take {dtype}"),
    };
    with_integer!(dtype, T => each!(call, |a: T, b: T| -> T {
        if b == 0 && op != Pow { 0 } else { function(a as _, b as _) as T }
    }))
}

/// The functions that have a polynomial for `f32`.
fn single<S: Level>(simd: S, op: ScalarOp, call: Call) {
    type T = f32;
    let reducible =
        || call.operand::<T>(0).iter().fold(true, |all, a| all & math::is_reducible(*a));
    match op {
        Exp => map!(simd, call, |a| math::exp::<S>(a)),
        Exp2 => map!(simd, call, |a| math::exp2::<S>(a)),
        Expm1 => map!(simd, call, |a| math::expm1::<S>(a)),
        Log => map!(simd, call, |a| math::log::<S>(a)),
        Log2 => map!(simd, call, |a| math::scaled_log::<S>(a, 1.0, LOG2_E)),
        Log10 => map!(simd, call, |a| math::scaled_log::<S>(a, std::f32::consts::LOG10_2, LOG10_E)),
        Log1p => map!(simd, call, |a| math::log1p::<S>(a)),
        Tanh => map!(simd, call, |a| math::tanh::<S>(a)),
        Sigmoid => map!(simd, call, |a| math::sigmoid::<S>(a)),
        Erf => map!(simd, call, |a| math::erf::<S>(a)),
        Erfc => map!(simd, call, |a| math::erfc::<S>(a)),
        Sin | Cos => {
            let quarters = u32::from(op == Cos);
            map!(simd, call, |a| math::sine::<S>(a, quarters));
            if !vectorize!(simd, reducible()) {
                let exact = library(op);
                for (out, &a) in call.out::<T>().iter_mut().zip(call.operand::<T>(0)) {
                    if !math::is_reducible(a) {
                        *out = exact(a.into(), 0.0) as T;
                    }
                }
            }
        }
        _ => float(simd, op, DType::F32, call),
    }
}

macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body, { DType::F32 => f32, _ => f64 })
    };
}

fn float<S: Level>(simd: S, op: ScalarOp, dtype: DType, call: Call) {
    with_float!(dtype, T => match op {
        Neg => map!(simd, call, |a| -a),
        Abs => map!(simd, call, |a| a.abs()),
        Sign => map!(simd, call, |a| if a > 0.0 { 1.0 } else if a < 0.0 { -1.0 } else { 0.0 }),
        Floor => map!(simd, call, |a| a.floor()),
        Ceil => map!(simd, call, |a| a.ceil()),
        Round => map!(simd, call, |a| a.round_ties_even()),
        Trunc => map!(simd, call, |a| a.trunc()),
        Sqrt => map!(simd, call, |a| a.sqrt()),
        Rsqrt => map!(simd, call, |a| 1.0 / a.sqrt()),
        Sub => map!(simd, call, |a, b| a - b),
        Div => map!(simd, call, |a, b| a / b),
        _ => float_by_element(op, dtype, call),
    })
}

fn float_by_element(op: ScalarOp, dtype: DType, mut call: Call) {
    let function = library(op);
    call.operands[1] = call.operands[op.arity() - 1];
    with_float!(dtype, T => each!(call, |a: T, b: T| -> T { function(a as _, b as _) as T }))
}

/// The op in `f64`. Those with one operand ignore the second.
pub(super) fn library(op: ScalarOp) -> fn(f64, f64) -> f64 {
    match op {
        Exp => |a, _| a.exp(),
        Exp2 => |a, _| a.exp2(),
        Expm1 => |a, _| a.exp_m1(),
        Log => |a, _| a.ln(),
        Log2 => |a, _| a.log2(),
        Log10 => |a, _| a.log10(),
        Log1p => |a, _| a.ln_1p(),
        Sin => |a, _| a.sin(),
        Cos => |a, _| a.cos(),
        Tan => |a, _| a.tan(),
        Asin => |a, _| a.asin(),
        Acos => |a, _| a.acos(),
        Atan => |a, _| a.atan(),
        Sinh => |a, _| a.sinh(),
        Cosh => |a, _| a.cosh(),
        Tanh => |a, _| a.tanh(),
        // The standard library's versions of these three overflow or cancel.
        Asinh => |a, _| libm::asinh(a),
        Acosh => |a, _| if a < 1.0 { f64::NAN } else { libm::acosh(a) },
        Atanh => |a, _| libm::atanh(a),
        Erf => |a, _| libm::erf(a),
        Erfc => |a, _| libm::erfc(a),
        Sigmoid => |a, _| a.min(0.0).exp() / (1.0 + (-a.abs()).exp()),
        FloorDivide => math::floor_divide,
        Remainder => math::remainder,
        Fmod => |a, b| a % b,
        Pow => f64::powf,
        Atan2 => f64::atan2,
        _ => unreachable!("{op:?} has no library function"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SimdLevel;

    /// The distance from `got` to `exact` in units in the last place. Special values must match.
    fn ulps(got: f32, exact: f64) -> f64 {
        let rounded = exact as f32;
        if !rounded.is_finite() || exact == 0.0 {
            let same = got.to_bits() == rounded.to_bits() || got.is_nan() && rounded.is_nan();
            return if same { 0.0 } else { f64::INFINITY };
        }
        (f64::from(got) - exact).abs() / f64::from(rounded.abs() - rounded.abs().next_down())
    }

    #[test]
    fn polynomials_keep_their_bounds_at_every_level() {
        let bounds = [
            (Exp, 1.5),
            (Exp2, 1.5),
            (Expm1, 2.5),
            (Log, 1.5),
            (Log2, 2.5),
            (Log10, 2.5),
            (Log1p, 2.0),
            (Tanh, 3.0),
            (Sigmoid, 3.0),
            (Erf, 3.0),
            (Erfc, 4.0),
            (Sin, 2.0),
            (Cos, 2.0),
        ];
        let special = [0.0, 1.0, f32::INFINITY, f32::MAX, 88.722_83, 88.722_84, 128.0, 131_071.0];
        let mut inputs: Vec<f32> = (0..u32::MAX).step_by(9973).map(f32::from_bits).collect();
        inputs.extend((-100_000..100_000).map(|i| i as f32 * 1.01e-4));
        inputs.extend(special.into_iter().flat_map(|x| [x, -x]));
        let mut results = vec![0f32; inputs.len()];
        for (op, bound) in bounds {
            let exact: Vec<f64> = inputs.iter().map(|&x| library(op)(x.into(), 0.0)).collect();
            for (isa, level) in SimdLevel::ALL.map(Isa::detect) {
                let operation = Operation::new(op, DType::F32, DType::F32);
                let (out, operands) = (results.as_mut_ptr().cast(), [inputs.as_ptr().cast(); 3]);
                // SAFETY: both vectors hold `len` values of `f32`.
                unsafe {
                    apply(isa, &operation, Call { out, operands, start: 0, len: inputs.len() })
                };
                for ((x, &got), &exact) in inputs.iter().zip(&results).zip(&exact) {
                    let error = ulps(got, exact);
                    assert!(error <= bound, "{op:?}({x:e}) at {level} is {got:e}: {error} ulp off");
                }
            }
        }
    }

    #[test]
    fn threefry_gives_the_published_values() {
        assert_eq!(math::threefry(0, 0), 0x99ba_4efe_6b20_0159);
        assert_eq!(
            math::threefry(0x85a3_08d3_243f_6a88, 0x0370_7344_1319_8a2e),
            0x483d_f7a0_c492_3a9c
        );
    }
}
