//! Checks every row of the op table against finite differences, in `f64` on the CPU. So an op
//! cannot be added without a gradient.

use fastrand::Rng;
use tercet::{DType, Device, Result, Tensor, checkpoint, jvp, vjp};

use super::smooth::{self, RANGES, STEP, input_elements, of_floats, redrawn};
use crate::case::Verdict;
use crate::op::Op;
use crate::sample::Sample;

/// The most elements in the inputs or the result of a sample that is checked. Among more, a step
/// is likely to cross a jump.
const MAX_ELEMENTS: usize = 1500;

/// The error allowed in a slope, as a part of the sizes of its terms.
const TOLERANCE: f64 = 1e-6;

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Tensor>;

/// A tensor like `x` of numbers from -1 to 1.
fn noise(x: &Tensor, rng: &mut Rng) -> Result<Tensor> {
    let values: Vec<_> = (0..x.numel()).map(|_| 2.0 * rng.f64() - 1.0).collect();
    Tensor::from_slice(&values, x.shape(), x.device())
}

fn dot(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    a.try_mul(b)?.sum_all()
}

fn agree(what: &str, got: f64, wanted: f64, size: f64) -> Verdict {
    match (got - wanted).abs() <= TOLERANCE * size {
        true => Ok(()),
        false => Err(format!("{what}: got {got}, wanted {wanted}").into()),
    }
}

/// Checks the gradient of the one number `f`, for each input alone, along a random direction.
fn check_slopes(what: &str, f: Function<'_>, point: &[Tensor], rng: &mut Rng) -> Verdict {
    for (i, x) in point.iter().enumerate() {
        let at = |x: &Tensor| f(&[&point[..i], std::slice::from_ref(x), &point[i + 1..]].concat());
        let (tracked, direction) = (x.requires_grad(), noise(x, rng)?);
        let value = at(&tracked)?;
        let grads = value.is_tracked().then(|| value.backward()).transpose()?;
        let grad = grads.and_then(|grads| grads.get(&tracked).cloned()).unwrap_or(x.zeros_like()?);
        if grad.shape() != x.shape() || grad.is_tracked() {
            return Err(format!("{what}: {grad:?} is the gradient of {x:?}").into());
        }
        let moved = |step: f64| at(&direction.try_mul(step)?.try_add(x)?)?.item::<f64>();
        let slope = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP);
        let terms = grad.try_mul(&direction)?;
        // The difference itself is only as fine as the value.
        let size = terms.abs()?.sum_all()?.item::<f64>()? + 0.01 * (1.0 + moved(0.0)?.abs());
        agree(&format!("{what} of input {i}"), terms.sum_all()?.item()?, slope, size)?;
    }
    Ok(())
}

/// Whether the op is finite at a point in `range`, and so has been checked.
fn check(op: &Op, sample: &Sample, range: (f64, f64), device: &Device) -> Verdict<bool> {
    let sample = redrawn(sample, range);
    let (point, f) = of_floats(op, &sample, sample.tensors(&sample.arrays(), device)?);
    let Some(y) = f(&point).ok().filter(|y| y.numel() <= MAX_ELEMENTS) else { return Ok(false) };
    if y.dtype() != DType::F64 {
        // Its slope is too coarse to measure, but tracked inputs must do no harm.
        let tracked: Vec<_> = point.iter().map(Tensor::requires_grad).collect();
        return Ok(f(&tracked)?.shape() == y.shape());
    }
    if !y.isfinite().and_then(|finite| finite.all_all()?.item::<bool>()).unwrap_or(false) {
        return Ok(false);
    }

    let rng = &mut Rng::with_seed(1);
    let weights = noise(&y, rng)?;
    let directions = point.iter().map(|x| noise(x, rng)).collect::<Result<Vec<_>>>()?;
    check_slopes("gradient", &|x| dot(&f(x)?, &weights), &point, rng)?;

    // The cotangent depends on the result, so that even a linear op has a second derivative.
    let slope = |x: &[Tensor]| {
        let bent = |x: &[Tensor]| dot(&f(x)?.asinh()?, &weights);
        let one = Tensor::ones([], DType::F64, device)?;
        let (_, grads) = vjp(bent, &x.iter().collect::<Vec<_>>(), &one)?;
        grads.iter().zip(&directions).try_fold(one, |sum, (grad, v)| sum.try_add(dot(grad, v)?))
    };
    check_slopes("second gradient", &slope, &point, rng)?;

    let (inputs, tangents): (Vec<_>, Vec<_>) = point.iter().zip(&directions).unzip();
    let terms = jvp(&f, &inputs, &tangents)?.1.try_mul(&weights)?;
    let (_, grads) = vjp(|x| checkpoint(f, &x.iter().collect::<Vec<_>>()), &inputs, &weights)?;
    let reverse = grads.iter().zip(tangents).map(|(grad, v)| dot(grad, v)?.item::<f64>());
    let size = terms.abs()?.sum_all()?.item::<f64>()? + 0.01;
    agree("jvp", terms.sum_all()?.item()?, reverse.sum::<Result<_>>()?, size)?;
    Ok(true)
}

#[test]
fn every_gradient_agrees_with_finite_differences() -> Result<()> {
    let (device, mut failures) = (Device::open("cpu")?, Vec::new());
    for op in smooth::rows() {
        let mut samples = (op.values)(DType::F64);
        samples.retain(|sample| sample.inputs.iter().any(|input| input.dtype == DType::F64));
        if samples.is_empty() || !op.dtypes.contains(&DType::F64) {
            continue;
        }
        let mut checked = false;
        for sample in &samples {
            if input_elements(sample) > MAX_ELEMENTS {
                continue;
            }
            let mut verdicts = RANGES.iter().map(|&range| check(&op, sample, range, &device));
            match verdicts.find(|verdict| !matches!(verdict, Ok(false))) {
                Some(Err(error)) => failures.push(format!("{}({sample}): {error}", op.name)),
                verdict => checked |= verdict.is_some(),
            }
        }
        failures.extend((!checked).then(|| format!("{}: no sample was checked", op.name)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
