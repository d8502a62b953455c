//! Sizes past the limits of one dispatch, one loop, one program or one stack.

use tercet::DType::{F16, F32, I64, U8};
use tercet::{DType, Device, Result, Tensor};

use super::{counting, expect, expect_each, vector};
use crate::case::{Case, Focus};

/// Ones that are really stored, whatever the library makes of a constant.
fn ones(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    let ones =
        Tensor::from_slice(&vec![1u8; shape.iter().product()], shape, device)?.cast(dtype)?;
    ones.submit()?;
    Ok(ones)
}

pub fn cases() -> Vec<Case> {
    let mut cases = [workgroups as fn() -> _, long_loops, graphs].map(|cases| cases());
    // A forced variant can have far more workgroups, or far longer loops, than the usual one.
    cases[1].iter_mut().for_each(|case| case.focus = Focus::Kernels);
    cases.into_iter().flatten().collect()
}

/// More than the 65,535 workgroups that one axis of a dispatch can have.
fn workgroups() -> Vec<Case> {
    const LEN: usize = (1 << 24) + 1;
    vec![
        Case::script("pointwise", "many workgroups: ones(16777217) + 1", |d| {
            expect_each(&Tensor::ones([LEN], F32, d)?.try_add(1.0)?, &[LEN], |_| 2.0)
        }),
        Case::script("pointwise", "many workgroups: a flipped view of 16777217", |d| {
            let bytes: Vec<u8> = (0..LEN).map(|i| (i % 251) as u8).collect();
            let flipped = Tensor::from_slice(&bytes, [LEN], d)?.flip([0])?.cast(F32)?;
            expect_each(&flipped, &[LEN], |i| bytes[LEN - 1 - i].into())
        })
        .needs(U8),
        Case::script("reduce", "many workgroups: mean of 20000000 ones", |d| {
            expect(&ones(&[20_000_000], F32, d)?.mean([0])?, F32, &[], &[1.0])
        })
        .needs(U8),
        Case::script("reduce", "many workgroups: sums of 70000 rows", |d| {
            expect_each(&ones(&[70_000, 40], F32, d)?.sum([1])?, &[70_000], |_| 40.0)
        })
        .needs(U8),
        Case::script("matmul", "many workgroups: a batch of 70000", |d| {
            let x = ones(&[70_000, 2, 2], F32, d)?;
            expect_each(&x.matmul(&x)?, &[70_000, 2, 2], |_| 2.0)
        })
        .needs(U8),
        Case::script("matmul", "many workgroups: 70000 rows times a vector", |d| {
            let product = ones(&[70_000, 40], F32, d)?.matmul(&counting(&[40], d)?)?;
            expect_each(&product, &[70_000], |_| 780.0)
        })
        .needs(U8),
    ]
}

fn long_loops() -> Vec<Case> {
    let cases = [
        Case::script("matmul", "long loop: ones(1, 300000) @ ones(300000, 1)", |d| {
            let product = ones(&[1, 300_000], F32, d)?.matmul(&ones(&[300_000, 1], F32, d)?)?;
            expect(&product, F32, &[1, 1], &[300_000.0])
        }),
        Case::script("reduce", "long loop: sum of 300000 ones", |d| {
            expect(&ones(&[300_000], F32, d)?.sum([0])?, F32, &[], &[300_000.0])
        }),
        Case::script("reduce", "long loop: half sums accumulate in f32", |d| {
            expect(&ones(&[4096, 2], F16, d)?.sum([0])?, F16, &[2], &[4096.0; 2])?;
            expect(&ones(&[2, 4096], F16, d)?.sum([1])?, F16, &[2], &[4096.0; 2])?;
            expect(&ones(&[70_000], F16, d)?.mean([0])?, F16, &[], &[1.0])
        })
        .needs(F16),
        Case::script("index", "long loop: 10000 ones added at one index", |d| {
            let (zeros, at) = (vector(F32, &[0.0; 2], d)?, vector(I64, &[0.0; 10_000], d)?);
            expect(
                &zeros.index_add(0, &at, &ones(&[10_000], F32, d)?)?,
                F32,
                &[2],
                &[10_000.0, 0.0],
            )
        }),
    ];
    cases.map(|case| case.needs(U8)).into()
}

fn graphs() -> Vec<Case> {
    vec![
        Case::script("pointwise", "many operands: a sum of 40 tensors", |d| {
            let mut sum = counting(&[37], d)?;
            for term in 1..40 {
                sum = sum.try_add(&vector(F32, &[f64::from(term); 37], d)?)?;
            }
            expect_each(&sum, &[37], |i| i as f32 + 780.0)
        }),
        Case::script("pointwise", "many constants: a chain of 100 different ones", |d| {
            let sum = (1..=100).try_fold(counting(&[37], d)?, |sum, term| sum.try_add(term))?;
            expect_each(&sum, &[37], |i| i as f32 + 5050.0)
        }),
        Case::script("pointwise", "deep graph: 200000 additions on a 2 MiB stack", |d| {
            let chain =
                || (0..200_000).try_fold(counting(&[1], d)?, |y, _| y.try_add(1.0))?.to_vec();
            let values: Vec<f32> = if cfg!(target_family = "wasm") {
                // A browser has one thread, whose stack is smaller still.
                chain()?
            } else {
                std::thread::scope(|scope| {
                    let thread = std::thread::Builder::new().stack_size(2 << 20);
                    thread.spawn_scoped(scope, chain).map(|thread| thread.join())
                })?
                .map_err(|_| "the thread panicked")??
            };
            if values == [200_000.0] { Ok(()) } else { Err(format!("got {values:?}").into()) }
        })
        .focus(Focus::Common)
        .unguarded(),
    ]
}
