//! Inputs with known right values, which hold the oracle to account as well.

use tercet::DType::{BF16, Bool, F16, F32, I32, I64, U8};
use tercet::{Device, Tensor};

use super::{counting, expect, expect_each, expect_near, tensor, vector};
use crate::case::{Case, Verdict};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

pub fn cases() -> Vec<Case> {
    vec![
        Case::script("pointwise", "example: real broadcasting", |d| {
            let both = tensor(Bool, &[2, 1], &[1., 0.], d)?.logical_and(&tensor(
                Bool,
                &[2, 3],
                &[1.; 6],
                d,
            )?)?;
            expect(&both, Bool, &[2, 3], &[1., 1., 1., 0., 0., 0.])
        }),
        Case::script("matmul", "example: views", |d| {
            let a = counting(&[2, 3], d)?;
            let shifted = a.transpose(0, 1)?.narrow(0, 1, 2)?.try_add(10.0)?;
            expect(&shifted, F32, &[2, 2], &[11., 14., 12., 15.])?;
            let product = a.narrow(1, 1, 2)?.matmul(&Tensor::ones([2, 1], F32, d)?)?;
            expect(&product, F32, &[2, 1], &[3., 9.])
        }),
        Case::script("pointwise", "example: an odd number of halves", |d| {
            let sum = vector(F16, &[1., 2., 3.], d)?.narrow(0, 1, 2)?.try_add(1.0)?;
            expect(&sum, F16, &[2], &[3., 4.])
        })
        .needs(F16),
        Case::script("pointwise", "example: an odd number of bytes", |d| {
            let bytes = [1., 200., 3., 255., 5.];
            (1..=5).try_for_each(|len| {
                let x = vector(U8, &bytes[..len], d)?;
                expect(&x, U8, &[len], &bytes[..len])?;
                expect(&x.narrow(0, 1, len - 1)?, U8, &[len - 1], &bytes[1..len])
            })
        })
        .needs(U8),
        Case::script("reduce", "example: empty", |d| {
            let nothing = Tensor::zeros([0, 3], F32, d)?;
            expect(&nothing.sum([0])?, F32, &[3], &[0.; 3])?;
            expect(&Tensor::zeros([2, 0], F32, d)?.matmul(&nothing)?, F32, &[2, 3], &[0.; 6])?;
            expect(&nothing.mean_all()?, F32, &[], &[NAN])
        }),
        Case::script("reduce", "example: NaN", |d| {
            expect(&vector(F32, &[1., NAN, 3.], d)?.amax([0])?, F32, &[], &[NAN])?;
            expect(&vector(F32, &[1., NAN, 3., NAN], d)?.argmax(0)?, I64, &[], &[1.])?;
            expect(&vector(F32, &[NAN], d)?.relu()?, F32, &[1], &[NAN])
        }),
        Case::script("reduce", "example: infinity and ties", |d| {
            expect(&vector(F32, &[-INF, -INF], d)?.amax([0])?, F32, &[], &[-INF])?;
            expect(&vector(F32, &[-INF, -INF], d)?.argmax(0)?, I64, &[], &[0.])?;
            expect(&vector(F32, &[-0., 0., -1.], d)?.argmax(0)?, I64, &[], &[0.])?;
            expect(&vector(F32, &[2., 5., 5.], d)?.argmax(0)?, I64, &[], &[1.])
        }),
        Case::script("reduce", "example: ops that branch, fused into a long sum", |d| {
            let x = vector(F16, &[3., 5.].repeat(2048), d)?;
            // The powers are 0 and 32, and the logarithm of 33 is about 3.5.
            let sum = x.remainder(3)?.pow(&x)?.log1p()?.floor()?.sum([0])?;
            expect(&sum, F16, &[], &[6144.])
        })
        .needs(F16),
        Case::script("pointwise", "example: the two zeros are equal", |d| {
            let (a, b) = (vector(F32, &[0., -0.], d)?, vector(F32, &[-0., 0.], d)?);
            expect(&a.eq(&b)?, Bool, &[2], &[1., 1.])?;
            expect(&a.lt(&b)?, Bool, &[2], &[0., 0.])
        }),
        Case::script("pointwise", "example: NaN survives algebra in a fused program", |d| {
            let x = vector(F32, &[NAN, INF, 2.], d)?;
            expect(&x.try_sub(&x)?, F32, &[3], &[NAN, NAN, 0.])?;
            expect(&x.try_mul(0.0)?, F32, &[3], &[NAN, NAN, 0.])?;
            expect(&x.ne(&x)?, Bool, &[3], &[1., 0., 0.])
        }),
        Case::script("pointwise", "example: overflow inside a function", |d| {
            expect_near(&vector(F32, &[44., -100., 1e-6], d)?.tanh()?, &[1., -1., 1e-6])?;
            expect_near(&vector(F32, &[1e-8], d)?.log1p()?, &[1e-8])
        }),
        Case::script("pointwise", "example: powers", |d| {
            let powers = vector(F32, &[-2., -2., 0.], d)?.pow(&vector(F32, &[3., 0.5, 0.], d)?)?;
            expect(&powers, F32, &[3], &[-8., NAN, 1.])
        }),
        Case::script("pointwise", "example: squares and cubes", |d| {
            for t in [F32, F16, BF16] {
                let x = vector(t, &[-2., 0.5, 0., -INF, NAN], d)?;
                expect(&x.pow(2)?, t, &[5], &[4., 0.25, 0., INF, NAN])?;
                expect(&x.pow(3)?, t, &[5], &[-8., 0.125, 0., -INF, NAN])?;
            }
            expect(&vector(U8, &[3., 17.], d)?.pow(2)?, U8, &[2], &[9., 33.])?;
            expect(&vector(I32, &[-3., 2048.], d)?.pow(3)?, I32, &[2], &[-27., 0.])
        })
        .needs(F16)
        .needs(BF16)
        .needs(U8),
        Case::script("pointwise", "example: constants and positions", |d| {
            expect(&Tensor::full([5], -3, I64, d)?, I64, &[5], &[-3.; 5])?;
            expect(&Tensor::ones([5], Bool, d)?, Bool, &[5], &[1.; 5])?;
            let steps = Tensor::arange(5, 200_000, 3, F32, d)?;
            expect_each(&steps, &[66_665], |i| (5 + 3 * i) as f32)
        }),
        Case::script("pointwise", "example: a large angle", |d| {
            expect_near(&vector(F32, &[131_071.], d)?.sin()?, &[-0.575_241_7])
        }),
        Case::script("pointwise", "example: integer signs", |d| {
            let (a, b) = (vector(I32, &[-7., 7.], d)?, vector(I32, &[3., -3.], d)?);
            expect(&a.remainder(&b)?, I32, &[2], &[2., -2.])?;
            expect(&a.fmod(&b)?, I32, &[2], &[-1., 1.])?;
            expect(&a.floor_divide(2)?, I32, &[2], &[-4., 3.])
        })
        .needs(I32),
        Case::script("pointwise", "example: wide integers", |d| {
            expect(&vector(I32, &[16_777_217.], d)?.try_add(1)?, I32, &[1], &[16_777_218.])?;
            expect(&vector(I64, &[3.], d)?.try_mul(1i64 << 31)?, I64, &[1], &[6_442_450_944.])
        })
        .needs(I32),
        Case::script("pointwise", "example: rounding", |d| {
            expect(&vector(F32, &[0.5, 1.5, 2.5], d)?.round()?, F32, &[3], &[0., 2., 2.])?;
            expect(&vector(F32, &[65_519., 65_520.], d)?.cast(F16)?, F16, &[2], &[65_504., INF])?;
            // A cast rounds even where fusion never stores its result.
            expect(&vector(F32, &[2049.], d)?.cast(F16)?.cast(F32)?, F32, &[1], &[2048.])
        })
        .needs(F16),
        Case::script("pointwise", "example: narrow integers wrap between fused ops", |d| {
            let halved = vector(U8, &[200., 1.], d)?.try_add(100)?.floor_divide(2)?;
            expect(&halved.cast(F32)?, F32, &[2], &[22., 50.])
        })
        .needs(U8),
        Case::script("pointwise", "example: moving keeps every f16 bit", |d| moves_bits(F16, d))
            .needs(F16),
        Case::script("pointwise", "example: moving keeps every bf16 bit", |d| moves_bits(BF16, d))
            .needs(BF16),
        Case::script("pointwise", "example: moving keeps every f32 bit", |d| moves_bits(F32, d)),
    ]
}

/// Subnormals, negative zero and NaN payloads, through each op that only moves elements.
fn moves_bits(dtype: tercet::DType, device: &Device) -> Verdict {
    let element = |i: u16| i.to_le_bytes().repeat(dtype.size() / 2);
    let bytes: Vec<u8> = (0..=u16::MAX).flat_map(element).collect();
    let x = Tensor::from_bytes(&bytes, dtype, [256, 256], device)?;
    let turned = x.transpose(0, 1)?.contiguous()?.transpose(0, 1)?;
    let joined = Tensor::cat(&[turned.narrow(1, 0, 3)?, turned.narrow(1, 3, 253)?], 1)?;
    let rows = joined.index_select(0, &counting(&[256], device)?.cast(I64)?)?;
    match rows.to_bytes()?.iter().zip(&bytes).position(|(got, want)| got != want) {
        Some(byte) => Err(format!("element {:#x} changed", byte / dtype.size()).into()),
        None => Ok(()),
    }
}
