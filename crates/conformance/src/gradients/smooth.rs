//! A row of the op table as a function of its float inputs, at points where it has a slope.

use tercet::{Result, Tensor};

use crate::op::Op;
use crate::oracle::Number;
use crate::sample::Sample;
use crate::table::TOPICS;

/// Inputs are drawn from the first of these in which the op is finite.
pub const RANGES: [(f64, f64); 3] = [(-3.5, 3.5), (0.1, 0.9), (1.1, 2.0)];

/// The step of a central difference in `f64`.
pub const STEP: f64 = 1e-6;

/// The row of `linspace` is left out: it reads its input on the host, to pass it as two scalars.
pub fn rows() -> impl Iterator<Item = Op> {
    TOPICS.iter().flat_map(|topic| (topic.ops)()).filter(|op| op.name != "linspace")
}

/// `sample` with its floats drawn from a range. Without ties, no kink is near.
pub fn redrawn(sample: &Sample, (low, high): (f64, f64)) -> Sample {
    let mut sample = sample.clone();
    for input in sample.inputs.iter_mut().filter(|input| input.dtype.is_float()) {
        *input = input.clone().filled(format!("{low}..{high}"), move |_, rng| {
            Number::Float(low + (high - low) * rng.f64())
        });
    }
    sample
}

pub fn input_elements(sample: &Sample) -> usize {
    sample.inputs.iter().map(|input| input.shape.iter().product::<usize>()).sum()
}

/// The floats among `all` the inputs of `sample`, and the op as a function of those alone.
pub fn of_floats(
    op: &Op,
    sample: &Sample,
    all: Vec<Tensor>,
) -> (Vec<Tensor>, impl Fn(&[Tensor]) -> Result<Tensor> + Clone + Send + Sync + use<>) {
    let point = all.iter().filter(|x| x.dtype().is_float()).cloned().collect();
    let (call, args) = (op.call.clone(), sample.args.clone());
    let function = move |floats: &[Tensor]| {
        let mut floats = floats.iter();
        let each = |x| if Tensor::dtype(x).is_float() { floats.next().unwrap_or(x) } else { x };
        call(all.iter().map(each).cloned().collect(), &args)
    };
    (point, function)
}
