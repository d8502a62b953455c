//! However a program's instructions are merged, and wherever its results are put, each element has
//! the bits that one instruction after another would give it.

use fastrand::Rng;
use tercet_backend_cpu::{Cpu, SimdLevel};
use tercet_core::ScalarOp::{Add, Div, Mul, Sub};
use tercet_core::{Backend, Constant, DType, Program, Result, Step};

use crate::{empty, noise, read, view};

/// More than a tile, and no whole number of vectors.
const COUNT: usize = 1061;

/// Random arithmetic on three vectors, a broadcast number and a constant. Its two outputs may
/// replace vectors that it reads.
fn check_arithmetic(cpu: &Cpu, seed: u64) -> Result<()> {
    let (mut rng, mut program) = (Rng::with_seed(seed), Program::default());
    let (mut values, mut inputs) = (Vec::new(), Vec::new());
    for vector in noise(3 * COUNT).chunks(COUNT) {
        values.push((program.input(DType::F32)?, vector.to_vec()));
        inputs.push(view(cpu, vector, &[COUNT]));
    }
    let number = view(cpu, &[0.3f32], &[1]);
    values.push((program.input(DType::F32)?, vec![0.3; COUNT]));
    inputs.push(number.with_layout(number.layout.broadcast_to("test", inputs[0].layout.shape())?));
    values.push((program.constant(Constant::float(DType::F32, -1.7).unwrap())?, vec![-1.7; COUNT]));

    for _ in 0..rng.usize(1..8) {
        let op = rng.choice([Add, Sub, Mul, Mul, Div]).unwrap();
        let [(a, left), (b, right)] = [(); 2].map(|()| rng.choice(&values).unwrap());
        let results = left.iter().zip(right).map(|(a, b)| match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            _ => a / b,
        });
        values.push((program.apply(op, &[*a, *b], DType::F32)?, results.collect()));
    }

    let mut places = Vec::from_iter(inputs[..3].iter().cloned());
    places.push(empty(cpu, DType::F32, &[COUNT]));
    rng.shuffle(&mut places);
    let mut results = [values.last().unwrap(), rng.choice(&values).unwrap()];
    rng.shuffle(&mut results);
    results.iter().try_for_each(|result| program.output(result.0))?;
    cpu.run(&[Step::pointwise(program, inputs, places[..2].to_vec())?])?;
    for (place, (_, wanted)) in places.iter().zip(results) {
        let same = |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        assert!(read::<f32>(cpu, place).iter().zip(wanted).all(same), "seed {seed} on {cpu:?}");
    }
    Ok(())
}

#[test]
fn arithmetic_rounds_after_each_instruction() {
    for level in [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512] {
        let cpu = Cpu::with_simd_limit(level);
        (0..3000).try_for_each(|seed| check_arithmetic(&cpu, seed)).unwrap();
    }
}
