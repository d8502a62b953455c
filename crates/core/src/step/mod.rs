//! Steps, and the checks that let a backend trust them.

mod attention;
mod conv;
mod indexing;
mod kernel;
mod matmul;
mod pointwise;
mod quant;
mod reduce;
mod rows;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::{
    Buffer, DType, Layout, MAX_RANK, Op, Program, Result, Shape, View, ensure, merge_axes,
};

type Axes = SmallVec<[usize; MAX_RANK]>;

/// An [`Op`] with the views that it reads and writes.
///
/// The constructors take views as tensors have them, and bring them into the op's normal form.
/// They guarantee that every view is non-empty and lies inside its buffer, that no two output
/// elements share a position, and that an output's buffer appears nowhere else in the step,
/// except as the in-place input of a pointwise program. Anything else is an error.
#[derive(Clone, Debug)]
pub struct Step {
    op: Op,
    /// The inputs, then the outputs.
    views: Vec<View>,
    inputs: usize,
}

impl Step {
    /// What to compute.
    pub fn op(&self) -> &Op {
        &self.op
    }

    /// What the step reads.
    pub fn inputs(&self) -> &[View] {
        &self.views[..self.inputs]
    }

    /// What the step writes.
    pub fn outputs(&self) -> &[View] {
        &self.views[self.inputs..]
    }

    /// The inputs, then the outputs.
    pub fn views(&self) -> &[View] {
        &self.views
    }

    /// The same step on other memory. `place` gives, for each buffer, the one that replaces it
    /// and the byte at which its contents start there.
    ///
    /// # Errors
    /// If `place` fails, or a replacement is too small, misaligned or aliased.
    pub fn rebind(
        &self,
        mut place: impl FnMut(&Buffer) -> Result<(Buffer, usize)>,
    ) -> Result<Self> {
        let mut step = self.clone();
        for view in &mut step.views {
            let (buffer, start) = place(&view.buffer)?;
            let size = view.dtype.size();
            buffer.check_range("rebind", start, view.buffer.size())?;
            ensure!(start % size == 0, Argument, "rebind", "byte {start} is misaligned for {view}");
            view.layout = view.layout.with_offset(view.layout.offset() + start / size);
            view.buffer = buffer;
        }
        Self::finish(step.op, step.views, step.inputs)
    }

    /// Checks what all ops have in common.
    fn finish(op: Op, views: Vec<View>, inputs: usize) -> Result<Self> {
        let name = op.name();
        let limit = Program::MAX_OPERANDS;
        ensure!(views.len() <= limit, Limit, name, "more than the limit of {limit} operands");
        if matches!(op, Op::Kernel { .. }) {
            for view in &views {
                let start = view.layout.offset() * view.dtype.size();
                let fits =
                    view.layout.is_contiguous() && start.is_multiple_of(Self::KERNEL_ALIGNMENT);
                ensure!(fits, Argument, name, "{view} is not contiguous and aligned");
            }
        }
        if let Op::Dequantize(quant) | Op::QuantMatvec(quant) | Op::QuantMatvecMap(quant, _) = op {
            quant::check_alignment(name, quant, &views)?;
        }
        let pointwise = matches!(op, Op::Pointwise(_));
        for (index, output) in views.iter().enumerate().skip(inputs) {
            ensure!(!output.buffer.is_borrowed(), Argument, name, "output {output} is borrowed");
            if pointwise {
                ensure!(output.layout.is_distinct(), Argument, name, "{output} overlaps itself");
            }
            for (other, view) in views[..index].iter().enumerate() {
                let in_place = pointwise
                    && other < inputs
                    && view.layout == output.layout
                    && view.dtype.size() == output.dtype.size();
                let apart = in_place || !view.buffer.is(&output.buffer);
                ensure!(apart, Argument, name, "output {output} shares its buffer with {view}");
            }
        }
        Ok(Self { op, views, inputs })
    }
}

/// Checks that each view is non-empty and inside its buffer. All later arithmetic relies on it.
fn check_views<'a>(name: &str, views: impl IntoIterator<Item = &'a View>) -> Result<()> {
    for view in views {
        let capacity = view.buffer.size() / view.dtype.size();
        let inside = view.layout.span().is_some_and(|span| span.end <= capacity);
        ensure!(view.layout.count() > 0, Shape, name, "{view} is empty");
        ensure!(inside, Argument, name, "{view} leaves its buffer");
    }
    Ok(())
}

/// Checks that `output` is `count` adjacent elements of `dtype`, and gives it a single axis.
fn flat_output(name: &str, mut output: View, dtype: DType, count: usize) -> Result<View> {
    let layout = &output.layout;
    let fits = output.dtype == dtype && layout.count() == count && layout.is_contiguous();
    ensure!(fits, Argument, name, "the output is {output}, not {count} contiguous {dtype}");
    merge_axes(&mut [&mut output.layout]);
    Ok(output)
}

/// Checks that `views` have the given types and all have `shape`.
fn check_operands(
    name: &str,
    views: &[View],
    dtypes: impl ExactSizeIterator<Item = DType>,
    shape: &[usize],
) -> Result<()> {
    let (given, wanted) = (views.len(), dtypes.len());
    ensure!(given == wanted, Argument, name, "{given} views for {wanted} operands");
    for (view, dtype) in views.iter().zip(dtypes) {
        let fits = view.dtype == dtype && **view.layout.shape() == *shape;
        ensure!(fits, Argument, name, "expected {dtype}{shape:?}, got {view}");
    }
    Ok(())
}

fn check_axis(name: &str, view: &View, axis: usize) -> Result<()> {
    ensure!(axis < view.layout.rank(), Shape, name, "{view} has no axis {axis}");
    Ok(())
}

/// Sorts `axes` so that walking them in row-major order walks `layout`'s memory in order.
fn sort_by_stride(axes: &mut [usize], layout: &Layout) {
    axes.sort_by_key(|&axis| Reverse(layout.strides()[axis].unsigned_abs()));
}

fn permute_views(views: &mut [View], order: &[usize]) {
    if !order.is_sorted() {
        views.iter_mut().for_each(|view| view.layout = view.layout.permute(order));
    }
}

fn merge_views(views: &mut [View]) {
    let mut layouts: SmallVec<[_; Program::MAX_OPERANDS]> =
        views.iter_mut().map(|view| &mut view.layout).collect();
    merge_axes(&mut layouts);
}

/// The axes of `batch`, then the last `own` of `operand`.
fn with_batch(batch: &Layout, operand: &Layout, own: usize) -> Layout {
    let axes = batch.axes().chain(operand.axes().skip(operand.rank() - own));
    let (sizes, strides): (_, SmallVec<[isize; MAX_RANK]>) = axes.unzip();
    Layout::new(Shape(sizes), &strides, operand.offset())
}
