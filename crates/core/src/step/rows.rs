//! The normal form of the fast ops that rescale whole rows.

use super::{Step, check_operands, check_views, flat_output, merge_views};
use crate::{DType, Norm, Op, Result, View, ensure};

impl Step {
    /// An [`Op::Softmax`] step along the last axis.
    ///
    /// # Errors
    /// If the input is not of a float type, or the output does not fit.
    pub fn softmax(log: bool, input: View, output: View) -> Result<Self> {
        let len = input.layout.shape().last().copied().unwrap_or(1);
        rows(Op::Softmax { len, log }, len, vec![input], output, None)
    }

    /// An [`Op::Norm`] step over each `len` elements of the input, in row-major order. The scale
    /// and the bias have the input's shape, so they are already broadcast.
    ///
    /// # Errors
    /// If the types, the shapes or the output do not fit.
    pub fn norm(
        len: usize,
        centre: bool,
        epsilon: f64,
        input: View,
        [scale, bias]: [Option<View>; 2],
        output: View,
    ) -> Result<Self> {
        let norm = Norm { len, centre, epsilon, scale: scale.is_some(), bias: bias.is_some() };
        rows(
            Op::Norm(norm),
            len,
            [input].into_iter().chain(scale).chain(bias).collect(),
            output,
            None,
        )
    }

    /// An [`Op::NormGradient`] step, for the values and the gradient of their [norm](Step::norm).
    ///
    /// # Errors
    /// If the types, the shapes or the outputs do not fit.
    pub fn norm_gradient(
        len: usize,
        centre: bool,
        epsilon: f64,
        inputs: [View; 2],
        scale: Option<View>,
        [output, statistics]: [View; 2],
    ) -> Result<Self> {
        let norm = Norm { len, centre, epsilon, scale: scale.is_some(), bias: false };
        let inputs = inputs.into_iter().chain(scale).collect();
        rows(Op::NormGradient(norm), len, inputs, output, Some(statistics))
    }
}

fn rows(
    op: Op,
    len: usize,
    mut views: Vec<View>,
    output: View,
    statistics: Option<View>,
) -> Result<Step> {
    let (name, inputs) = (op.name(), views.len());
    check_views(name, views.iter().chain([&output]).chain(&statistics))?;
    let (dtype, shape) = (views[0].dtype, views[0].layout.shape());
    let fits = dtype.is_float() && shape.count().is_multiple_of(len);
    ensure!(fits, Argument, name, "{} is not rows of {len} floats", views[0]);
    check_operands(name, &views, std::iter::repeat_n(dtype, inputs), shape)?;
    let output = flat_output(name, output, dtype, shape.count())?;
    let pairs = |view| flat_output(name, view, DType::F32, (shape.count() / len).saturating_mul(2));
    let statistics = statistics.map(pairs).transpose()?;
    merge_views(&mut views);
    views.extend([output].into_iter().chain(statistics));
    Step::finish(op, views, inputs)
}
