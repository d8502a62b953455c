//! A case for each row of the op table that takes floats to floats: the device's gradient in `f32`,
//! against central differences of the row's oracle in `f64`.

use std::cmp::Reverse;

use tercet::DType::{F32, F64};
use tercet::{Device, vjp};

use super::smooth::{self, RANGES, STEP, input_elements, of_floats, redrawn};
use super::{FAMILY, expect};
use crate::case::{Case, Check, Focus};
use crate::input::any;
use crate::op::Op;
use crate::oracle::{Array, Number};
use crate::sample::{Arg, Sample};
use crate::transfer::{check, upload};

/// The most elements in the inputs of a case. Each costs two calls of the oracle.
const MAX_ELEMENTS: usize = 200;

/// A sample with fewer is a last resort: it is likely to be about an empty tensor or a scalar.
const FEW_ELEMENTS: usize = 10;

pub fn cases() -> Vec<Case> {
    let case = |op: Op| {
        let sample = choose(&op)?;
        let name = format!("{FAMILY}/row: {}({sample})", op.name);
        Some(Case { name, ..op.case(FAMILY, Focus::Common, sample, agrees) })
    };
    smooth::rows().filter_map(case).collect()
}

/// Of the small samples with a finite float result, the first of those with the most inputs.
fn choose(op: &Op) -> Option<Sample> {
    let mut samples = if op.dtypes.contains(&F32) { (op.values)(F32) } else { Vec::new() };
    samples.retain(|sample| {
        sample.inputs.iter().any(|input| input.dtype == F32)
            && input_elements(sample) <= MAX_ELEMENTS
    });
    samples.sort_by_key(|sample| {
        (input_elements(sample) < FEW_ELEMENTS, Reverse(sample.inputs.len()))
    });
    // A broadcast repeats values, and so makes ties.
    for input in samples.iter_mut().flat_map(|sample| &mut sample.inputs) {
        if input.dtype == F32 {
            *input = any(F32, &input.shape);
        }
    }
    let result = |sample: &Sample| (op.oracle)(&widened(&sample.arrays()), &sample.args);
    let is_finite = |y: Array| {
        y.dtype == F64 && !y.values.is_empty() && y.values.iter().all(|v| v.float().is_finite())
    };
    let mut points = samples.iter().flat_map(|sample| RANGES.map(|range| redrawn(sample, range)));
    points.find(|sample| is_finite(result(sample)))
}

/// The same values, as inputs for which the oracle does not round.
fn widened(inputs: &[Array]) -> Vec<Array> {
    let widen =
        |x: &Array| Array { dtype: if x.dtype == F32 { F64 } else { x.dtype }, ..x.clone() };
    inputs.iter().map(widen).collect()
}

/// The gradient of the oracle's result times `cotangent`, for the input at `which`.
fn differences(op: &Op, point: &[Array], args: &[Arg], which: usize, cotangent: &Array) -> Array {
    point[which].each(|position| {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut moved = point.to_vec();
            moved[which].values[position] = point[which].values[position] + Number::Float(step);
            (op.oracle)(&moved, args).values
        });
        let rises = above.iter().zip(below).map(|(above, below)| above.float() - below.float());
        let rise: f64 = rises.zip(&cotangent.values).map(|(rise, w)| rise * w.float()).sum();
        Number::Float(rise / (2.0 * STEP))
    })
}

fn agrees(op: Op, sample: Sample) -> Check {
    let inputs = sample.arrays();
    let point = widened(&inputs);
    let cotangent = any(F32, (op.oracle)(&point, &sample.args).shape).array(0);
    let floats = (0..inputs.len()).filter(|&i| inputs[i].dtype.is_float());
    let expected =
        Vec::from_iter(floats.map(|i| {
            expect(differences(&op, &point, &sample.args, i, &cotangent), inputs[i].dtype)
        }));
    // The result of a cast has the type that it names.
    let dtype = sample.args.iter().find_map(Arg::as_dtype).unwrap_or(F32);
    let cotangent = Array { dtype, ..cotangent };
    Box::new(move |device: &Device| {
        let (floats, function) = of_floats(&op, &sample, sample.tensors(&inputs, device)?);
        let (_, grads) = vjp(function, &Vec::from_iter(&floats), &upload(&cotangent, device)?)?;
        let mut bytes = Vec::new();
        for (i, expected) in expected.iter().enumerate() {
            let checked = check(&grads[i], expected, &inputs);
            bytes.extend(checked.map_err(|error| format!("for float input {i}: {error}"))?);
        }
        Ok(bytes)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// The rows whose gradient is zero wherever they have one.
    const FLAT: &str = "floor ceil round trunc sign floor_divide zeros ones full zeros_like \
        ones_like full_like arange eye rand rand_like uniform randn randn_like normal bernoulli";

    #[test]
    fn every_row_from_floats_to_floats_has_a_case() {
        let maps_floats = |op: &Op| {
            let is_float = |sample: &Sample| {
                sample.inputs.iter().any(|input| input.dtype == F32)
                    && (op.oracle)(&sample.arrays(), &sample.args).dtype.is_float()
            };
            op.dtypes.contains(&F32) && (op.values)(F32).iter().any(is_float)
        };
        let missing = smooth::rows().filter(|op| choose(op).is_none() && maps_floats(op));
        assert_eq!(Vec::from_iter(missing.map(|op| op.name)), [""; 0], "these need a small sample");
    }

    #[test]
    fn a_gradient_that_is_slightly_too_large_fails() -> tercet::Result<()> {
        let (device, mut unnoticed) = (Device::open("cpu")?, Vec::new());
        for mut op in smooth::rows() {
            let Some(sample) = choose(&op) else { continue };
            let (name, call) = (op.name, op.call);
            op.call = Arc::new(move |x, args| call(x, args)?.try_mul(1.0001));
            match agrees(op, sample)(&device) {
                Ok(_) => unnoticed.push(name),
                Err(error) => assert!(error.to_string().contains("are wrong"), "{name}: {error}"),
            }
        }
        assert_eq!(unnoticed.join(" "), FLAT);
        Ok(())
    }
}
