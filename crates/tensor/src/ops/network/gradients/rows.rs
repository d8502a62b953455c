//! Gradients of softmax and the norms.

use tercet_core::{DType, FastOp, Result, Shape, Step};

use crate::Tensor;
use crate::autodiff::{Flow, Rule, is_recording};
use crate::axis::Axes;
use crate::eval::{Handle, Output};
use crate::ops::gradients::{NAME, sum_to, wide};
use crate::ops::map::cast;
use crate::ops::network::is_fast;

pub(in crate::ops::network) fn softmax(y: Tensor, log: bool, x: &Tensor, axis: usize) -> Tensor {
    let pull = move |grad: &Tensor, y: &Tensor| {
        let whole = if log {
            wide(grad)?.try_sub(wide(y)?.exp()?.try_mul(wide(grad)?.sum_keepdim([axis])?)?)?
        } else {
            let mean = wide(grad)?.try_mul(wide(y)?)?.sum_keepdim([axis])?;
            wide(grad)?.try_sub(mean)?.try_mul(wide(y)?)?
        };
        cast(NAME, &whole, grad.dtype())
    };
    Rule::new(y).input_by_result(x, pull).finish()
}

/// How a norm takes its statistics: along `axes` of the input under `shape`.
pub(in crate::ops::network) struct Standardisation {
    pub shape: Axes,
    pub axes: Axes,
    pub centre: bool,
    pub eps: f64,
}

impl Standardisation {
    /// The weight and the bias broadcast against `x`.
    pub fn track(self, y: Tensor, x: &Tensor, [weight, bias]: &[Option<Tensor>; 2]) -> Tensor {
        let inputs = [Some(x), weight.as_ref(), bias.as_ref()];
        let (x, weight) = (x.clone(), weight.clone());
        let bias = bias.as_ref().map_or_else(Axes::new, |bias| bias.shape().into());
        Rule::new(y).joint(inputs, move |flow| {
            flow.give(2, |flow| sum_to(flow.grad, &bias))?;
            self.pull(flow, &x, weight.as_ref())
        })
    }

    /// Values of the input's size are formed anew for each use, as shared ones would be stored.
    fn pull(&self, flow: &mut Flow<'_>, x: &Tensor, weight: Option<&Tensor>) -> Result<()> {
        let (Self { shape, axes, centre, eps }, grad) = (self, flow.grad);
        let along_rows = axes.iter().copied().eq(shape.len() - axes.len()..shape.len());
        if along_rows && x.numel() > 0 && !is_recording() && is_fast(FastOp::NormGradient, x) {
            return self.pull_rows(flow, x, weight);
        }
        let grouped = x.reshape(shape)?;
        let mean = centre.then(|| wide(&grouped)?.mean_keepdim(axes)).transpose()?;
        let deviation = || mean.iter().try_fold(wide(&grouped)?, |x, mean| x.try_sub(mean));
        let scale = deviation()?.square()?.mean_keepdim(axes)?.try_add(*eps)?.rsqrt()?;
        let standard = || deviation()?.try_mul(&scale);

        flow.give(0, |_| {
            let weighted = || {
                let scaled = |weight: &Tensor| wide(grad)?.try_mul(wide(weight)?);
                weight.map_or_else(|| wide(grad), scaled)?.reshape(shape)
            };
            // Dividing first fuses with the sum.
            let share = (scale.numel() as f64) / (x.numel() as f64);
            let average = |terms: Tensor| terms.try_mul(share)?.sum_keepdim(axes);
            let along = average(weighted()?.try_mul(standard()?)?)?;
            let mut rest = weighted()?.try_sub(standard()?.try_mul(along)?)?;
            if *centre {
                rest = rest.try_sub(average(weighted()?)?)?;
            }
            cast(NAME, &rest.try_mul(&scale)?, x.dtype())?.reshape(x.shape())
        })?;
        pull_weight(flow, weight, || standard()?.reshape(x.shape()))
    }

    /// The same in one step, which also gives the statistics.
    fn pull_rows(&self, flow: &mut Flow<'_>, x: &Tensor, weight: Option<&Tensor>) -> Result<()> {
        let &Self { ref shape, ref axes, centre, eps } = self;
        let (outer, inner) = shape.split_at(shape.len() - axes.len());
        let len = inner.iter().product();
        let spread = weight.map(|weight| weight.broadcast_to(x.shape())).transpose()?;
        let operands = [x, flow.grad].into_iter().chain(&spread).map(|x| x.handle.clone());
        let pairs = Shape::new(NAME, &[x.numel() / len, 2])?;
        let outputs =
            [Output::New(x.dtype(), x.layout().shape().clone()), Output::New(DType::F32, pairs)];
        let outputs = Handle::from_steps(x.device(), operands, outputs, move |inputs, outputs| {
            let [both, outputs] = [inputs, outputs].map(|views| [0, 1].map(|i| views[i].clone()));
            Ok(vec![Step::norm_gradient(len, centre, eps, both, inputs.get(2).cloned(), outputs)?])
        })?;
        let [of_x, statistics] = outputs.map(Tensor::new);
        flow.give(0, |_| Ok(of_x))?;
        let kept: Axes = outer.iter().copied().chain(inner.iter().map(|_| 1)).collect();
        let column = |i: usize| statistics.select(1, i)?.reshape(&kept);
        pull_weight(flow, weight, || {
            wide(&x.reshape(shape)?)?.try_sub(column(0)?)?.try_mul(column(1)?)?.reshape(x.shape())
        })
    }
}

/// Gives the weight's gradient, from the standardised values.
fn pull_weight(
    flow: &mut Flow<'_>,
    weight: Option<&Tensor>,
    standard: impl FnOnce() -> Result<Tensor>,
) -> Result<()> {
    let Some(weight) = weight else { return Ok(()) };
    flow.give(1, |flow| {
        let products = standard()?.try_mul(wide(flow.grad)?)?;
        cast(NAME, &sum_to(&products, weight.shape())?, weight.dtype())
    })
}
