//! Gradients on every backend, against those that `fixtures/gradients.py` took from PyTorch: each
//! family of rules, and the choices at ties and kinks. [`rows`] adds a case for each op.

#[cfg(test)]
mod differences;
mod rows;
mod smooth;

use std::sync::Arc;

use serde::Deserialize;
use tercet::{DType, Device, Tensor};

use crate::case::{Case, Check, Focus};
use crate::fixtures::Stored;
use crate::oracle::{Array, Format, Number};
use crate::sample::Arg;
use crate::table;
use crate::tolerance::Expected;
use crate::transfer::{check, upload};

const FAMILY: &str = "gradients";

/// The error allowed, in `f32` epsilons of the largest finite element of a gradient.
const EPSILONS: f64 = 32.0;

/// The same for a half type, in its own epsilons: a backward pass reads rounded results.
const HALF_EPSILONS: f64 = 2.0;

/// One line of `fixtures/gradients.jsonl`.
#[derive(Deserialize)]
struct Fixture {
    name: String,
    op: String,
    args: Vec<Arg>,
    inputs: Vec<Stored>,
    cotangent: Stored,
    /// For each input that holds floats, in `f64`.
    gradients: Vec<Stored>,
}

pub fn cases() -> Vec<Case> {
    let case = |line| {
        let fixture: Fixture = serde_json::from_str(line).expect("the fixtures are well formed");
        Case {
            name: format!("{FAMILY}/{}", fixture.name),
            family: FAMILY,
            focus: Focus::Common,
            dtypes: fixture.inputs.iter().map(|input| input.array().dtype).collect(),
            guarded: true,
            essential: false,
            prepare: Arc::new(move || fixture.check()),
        }
    };
    include_str!("../../fixtures/gradients.jsonl").lines().map(case).chain(rows::cases()).collect()
}

impl Fixture {
    fn check(&self) -> Check {
        let (op, args, cotangent) =
            (table::op(&self.op), self.args.clone(), self.cotangent.array());
        let inputs: Vec<_> = self.inputs.iter().map(Stored::array).collect();
        let expected: Vec<_> =
            self.gradients.iter().map(|grad| expect(grad.array(), cotangent.dtype)).collect();
        Box::new(move |device: &Device| {
            let tracked = inputs.iter().map(|input| Ok(upload(input, device)?.requires_grad()));
            let tracked = tracked.collect::<tercet::Result<Vec<_>>>()?;
            let result = (op.call)(tracked.clone(), &args)?;
            let grads = result.try_mul(upload(&cotangent, device)?)?.sum_all()?.backward()?;
            let mut bytes = Vec::new();
            for (x, expected) in tracked.iter().filter(|x| x.is_tracked()).zip(&expected) {
                let grad = grads.get(x).cloned().map_or_else(|| Tensor::zeros_like(x), Ok)?;
                bytes.extend(check(&grad, expected, &inputs)?);
            }
            Ok(bytes)
        })
    }
}

/// The bounds around a gradient of `dtype`.
pub fn expect(values: Array, dtype: DType) -> Expected {
    let sizes = values.values.iter().copied().map(Number::float).map(f64::abs);
    let largest = sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
    let epsilons = if dtype.is_half() { HALF_EPSILONS } else { EPSILONS };
    let bounds = vec![epsilons * Format::of(dtype).epsilon * largest; values.values.len()];
    Expected { values: Array { dtype, ..values }, bounds }
}
