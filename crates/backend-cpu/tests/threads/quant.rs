//! Products with quantised weights, against the same weights decoded.

use fastrand::Rng;
use tercet_backend_cpu::{Cpu, SimdLevel};
use tercet_core::scheme::Factor;
use tercet_core::{Backend, DType, Quant, Result, Step};

use crate::{empty, noise, read, view};

/// Rows that make several turns, and no whole number of groups.
const ROWS: usize = 67;
/// More than is summed in registers.
const LEN: usize = 4352;

fn check_products(cpu: &Cpu, quant: Quant) -> Result<()> {
    let (mut rng, blocks) = (Rng::with_seed(1), ROWS * LEN / quant.block_len());
    let scheme = quant.scheme();
    let [bodies, mut heads] = [scheme.body, scheme.head]
        .map(|size| Vec::from_iter((0..blocks * size).map(|_| rng.u8(..))));
    // Every factor is made small.
    for head in heads.chunks_mut(scheme.head) {
        match scheme.factor {
            Factor::Half(at) if scheme.second => [1, 3].iter().for_each(|i| head[at + i] &= 0x8f),
            Factor::Half(at) => head[at + 1] &= 0x8f,
            Factor::Power => head[0] = 96 + head[0] % 16,
        }
    }
    let packed = [bodies, heads].map(|bytes| view(cpu, &bytes, &[bytes.len()]));
    let decoded = empty(cpu, DType::F32, &[ROWS, LEN]);
    cpu.run(&[Step::dequantize(quant, packed.clone(), decoded.clone())?])?;
    let weights = read::<f32>(cpu, &decoded);

    // The second vector overflows where it meets a level that has not been scaled.
    let mut values = Vec::from_iter(noise(2 * LEN).into_iter().map(|value| value - 0.5));
    values[LEN + 37] = 1e37;
    let [one, five] = [1, 5].map(|threads| {
        let (vectors, out) = (view(cpu, &values, &[2, LEN]), empty(cpu, DType::F32, &[2, ROWS]));
        let step = Step::quant_matvec(quant, packed.clone(), vectors, out.clone());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| cpu.run(&[step.unwrap()])).unwrap();
        read::<f32>(cpu, &out)
    });
    assert_eq!(one, five, "{quant} on {cpu:?}");
    for (index, &got) in one.iter().enumerate() {
        let terms = weights[index % ROWS * LEN..][..LEN].iter().zip(&values[index / ROWS * LEN..]);
        let terms = terms.map(|(&weight, &value)| f64::from(weight) * f64::from(value));
        let (sum, size) = terms.fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
        let close = (f64::from(got) - sum).abs() <= 8.0 * f64::from(f32::EPSILON) * size;
        assert!(close, "{quant} on {cpu:?}: element {index} is {got}, not {sum}");
    }
    Ok(())
}

#[test]
fn products_of_every_format() {
    for level in [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512] {
        let cpu = Cpu::with_simd_limit(level);
        Quant::ALL.iter().try_for_each(|&quant| check_products(&cpu, quant)).unwrap();
    }
}
