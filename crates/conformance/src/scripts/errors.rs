//! Bad calls get an error of the right kind, which names the op and what it received.

use tercet::DType::{F32, I64, U8};
use tercet::ErrorKind::{self, DType, Limit, Shape};
use tercet::{Device, Result, Tensor};

use super::{counting, expect, vector};
use crate::case::{Case, Focus};
use crate::transfer::refuses;

/// A call on `f32[2, 3]`, with the kind of its error and words that the message must have.
pub type Refusal =
    (&'static str, fn(&Tensor, &Device) -> Result<Tensor>, ErrorKind, &'static [&'static str]);

const REFUSALS: &[Refusal] = &[
    ("too few values", |_, d| Tensor::from_slice(&[1f32], [2, 3], d), Shape, &["[2, 3]"]),
    ("nine axes", |x, _| x.reshape([1, 1, 1, 1, 1, 1, 1, 2, 3]), Shape, &["reshape", "8"]),
    ("overflowing shape", |_, d| Tensor::zeros([usize::MAX, 2], F32, d), Limit, &["zeros"]),
    ("reshape count", |x, _| x.reshape([4, 2]), Shape, &["reshape", "[2, 3]", "[4, 2]"]),
    ("repeated axis", |x, _| x.permute([0, 0]), Shape, &["permute"]),
    ("missing axis", |x, _| x.transpose(0, -3), Shape, &["transpose", "-3"]),
    ("narrow past the end", |x, _| x.narrow(1, 2, 2), Shape, &["narrow", "[2, 3]"]),
    ("narrow overflow", |x, _| x.narrow(1, 2, usize::MAX), Shape, &["narrow"]),
    ("broadcast", |x, _| x.broadcast_to([4, 3]), Shape, &["broadcast_to", "[2, 3]", "[4, 3]"]),
    (
        "cat shapes",
        |x, _| Tensor::cat(&[x.clone(), x.reshape([3, 2])?], 0),
        Shape,
        &["cat", "[3, 2]"],
    ),
    ("cat types", |x, _| Tensor::cat(&[x.clone(), x.cast(I64)?], 0), DType, &["cat", "i64"]),
    ("add shapes", |x, _| x.try_add(&x.reshape([3, 2])?), Shape, &["add", "[2, 3]", "[3, 2]"]),
    ("add types", |x, _| x.try_add(&x.cast(I64)?), DType, &["add", "f32", "i64", "cast"]),
    ("fractional scalar", |x, _| x.cast(I64)?.try_mul(0.5), DType, &["mul", "0.5", "i64"]),
    ("bitcast widths", |x, _| x.bitcast(I64), DType, &["bitcast", "f32", "i64"]),
    ("sum axis", |x, _| x.sum([2]), Shape, &["sum", "2"]),
    ("sum axis twice", |x, _| x.sum([1, -1]), Shape, &["sum"]),
    ("max of nothing", |x, _| x.narrow(0, 0, 0)?.amax([0]), Shape, &["amax", "[0, 3]"]),
    ("argmin of nothing", |x, _| x.narrow(0, 0, 0)?.argmin_all(), Shape, &["argmin", "[0, 3]"]),
    (
        "matmul sizes",
        |x, _| x.matmul(x),
        Shape,
        &["matmul: inner sizes differ: left f32[2, 3], right f32[2, 3]"],
    ),
    ("matmul scalar", |x, _| x.matmul(&x.sum_all()?), Shape, &["matmul", "f32[]"]),
    (
        "matmul batches",
        |x, _| x.reshape([2, 3, 1])?.matmul(&x.reshape([3, 1, 2])?),
        Shape,
        &["matmul"],
    ),
    ("matmul types", |x, _| x.matmul(&x.reshape([3, 2])?.cast(I64)?), DType, &["matmul", "cast"]),
    ("float indices", |x, _| x.index_select(0, &x.sum([0])?), DType, &["index_select", "f32"]),
    ("source shape", |x, _| x.index_add(0, &x.argmax(0)?, x), Shape, &["index_add", "[2, 3]"]),
];

pub fn refusal(&(name, call, kind, words): &Refusal) -> Case {
    Case::script("errors", name, move |d| refuses(call(&counting(&[2, 3], d)?, d), kind, words))
        .focus(Focus::Common)
        .unguarded()
}

pub fn cases() -> Vec<Case> {
    let others = [
        Case::script("errors", "scalar out of range", |d| {
            refuses(vector(U8, &[1.], d)?.try_add(256), DType, &["add", "256", "u8"])
        })
        .needs(U8),
        Case::script("errors", "reading as another type", |d| {
            refuses(counting(&[2], d)?.to_vec::<i64>(), DType, &["f32", "i64"])
        }),
        Case::script("errors", "a type that the device lacks", |d| {
            let mut lacking = tercet::DType::ALL.iter().filter(|t| !d.info().dtypes.contains(t));
            lacking.try_for_each(|&dtype| {
                refuses(vector(dtype, &[1.], d), DType, &[dtype.name()])?;
                refuses(Tensor::zeros([1], dtype, d), DType, &[dtype.name()])?;
                refuses(counting(&[2], d)?.cast(dtype), DType, &[dtype.name()])
            })
        }),
        Case::script("errors", "a tensor too large for the device", |d| {
            let limit = d.info().max_buffer_size;
            let len = (limit as u64 / 4 + 1024).min(1 << 58) as usize;
            let one = vector(F32, &[1.], d)?;
            let result = one.broadcast_to([len]).and_then(|x| x.contiguous()?.submit());
            let (kind, named) = match len {
                // With 32-bit addresses, the limit on a shape can come first.
                _ if len > isize::MAX as usize / 8 => (Limit, len),
                _ if 4 * len > limit => (Limit, 4 * len),
                // A device with no limit of its own runs out of memory instead.
                _ => (ErrorKind::OutOfMemory, 4 * len),
            };
            refuses(result, kind, &[&named.to_string()])?;
            expect(&one.try_add(1.0)?, F32, &[1], &[2.])
        }),
    ];
    let cases = REFUSALS.iter().map(refusal).chain(others);
    cases.map(|case| case.focus(Focus::Common).unguarded()).collect()
}
