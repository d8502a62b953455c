//! The normal form of attention and its gradients.

use smallvec::SmallVec;

use super::{Axes, Step, check_views, flat_output};
use crate::{DType, Layout, MAX_RANK, Op, Result, Shape, View, ensure, merge_axes};

const NAME: &str = "attention";

impl Step {
    /// An [`Op::Attention`] step. The views have the same batch axes, so they are already
    /// broadcast, then an axis of heads, then two more; seven at most. The queries and the mask
    /// may have a multiple of the others' heads.
    ///
    /// # Errors
    /// If the types, the shapes or the output do not fit.
    pub fn attention(
        scale: f64,
        causal_offset: Option<isize>,
        [query, key, value]: [View; 3],
        mask: Option<View>,
        output: View,
    ) -> Result<Self> {
        let mut call = Call::new([query, key, value], Vec::new(), mask, causal_offset)?;
        let inputs = call.views.len();
        call.push_output(output, call.views[0].dtype, call.rows.saturating_mul(call.width))?;
        Self::finish(Op::Attention { scale, causal_offset: call.causal_offset }, call.views, inputs)
    }

    /// An [`Op::AttentionGradient`] step: the first, or with `of_keys` the second. The operands and
    /// the mask are those of [`Step::attention`]. The gradient has the shape of its result, and so
    /// has `known`, but for a last axis of 4 in the second step.
    ///
    /// # Errors
    /// If the types, the shapes or the outputs do not fit, or a head has more than
    /// [`Step::MAX_GRADIENT_HEAD`] features or columns of values.
    pub fn attention_gradient(
        scale: f64,
        causal_offset: Option<isize>,
        of_keys: bool,
        [query, key, value, gradient, known]: [View; 5],
        mask: Option<View>,
        [first, second]: [View; 2],
    ) -> Result<Self> {
        let (dtype, (_, [.., features]), (_, [.., width])) =
            (query.dtype, split(&query)?, split(&value)?);
        let limit = Self::MAX_GRADIENT_HEAD;
        ensure!(features.max(width) <= limit, Limit, NAME, "a head is wider than {limit}");
        ensure!(!of_keys || known.layout.is_contiguous(), Argument, NAME, "{known} has gaps");
        let known = if of_keys { (known, DType::F32, 4) } else { (known, dtype, width) };
        let by_query = vec![(gradient, dtype, width), known];
        let mut call = Call::new([query, key, value], by_query, mask, causal_offset)?;
        let inputs = call.views.len();
        let lines = if of_keys { call.keys } else { call.rows };
        let (other, len) = if of_keys { (dtype, width) } else { (DType::F32, 4) };
        call.push_output(first, dtype, lines.saturating_mul(features))?;
        call.push_output(second, other, lines.saturating_mul(len))?;
        let op = Op::AttentionGradient { scale, causal_offset: call.causal_offset, of_keys };
        Self::finish(op, call.views, inputs)
    }

    /// The most features, or columns of values, in a head of [`Step::attention_gradient`].
    pub const MAX_GRADIENT_HEAD: usize = 256;
}

/// The inputs of attention, in normal form.
struct Call {
    views: Vec<View>,
    causal_offset: isize,
    /// The queries and the keys of all batches and heads.
    rows: usize,
    keys: usize,
    width: usize,
}

impl Call {
    /// Each of `by_query` must have a line for each query, of this type and length.
    fn new(
        [query, key, value]: [View; 3],
        by_query: Vec<(View, DType, usize)>,
        mask: Option<View>,
        causal_offset: Option<isize>,
    ) -> Result<Self> {
        let others = by_query.iter().map(|(view, ..)| view);
        check_views(NAME, [&query, &key, &value].into_iter().chain(others).chain(&mask))?;
        let (batch, [heads, queries, features]) = split(&query)?;
        let (_, [shared, keys, width]) = split(&value)?;
        let is = |view: &View, last| split(view).is_ok_and(|sizes| sizes == (batch, last));
        let dtype = query.dtype;
        let fits = dtype.is_float()
            && [key.dtype, value.dtype] == [dtype; 2]
            && heads.is_multiple_of(shared)
            && is(&key, [shared, keys, features])
            && is(&value, [shared, keys, width]);
        ensure!(fits, Argument, NAME, "{query} cannot attend to {key} and {value}");
        if let Some(mask) = &mask {
            let fits = [dtype, DType::Bool].contains(&mask.dtype);
            ensure!(fits && is(mask, [heads, queries, keys]), Argument, NAME, "{mask} is no mask");
        }
        for (view, dtype, len) in &by_query {
            let fits = view.dtype == *dtype && is(view, [heads, queries, *len]);
            ensure!(fits, Argument, NAME, "{view} is not {len} {dtype} for each of {query}");
        }
        let (least, most) = (-(queries as isize), keys as isize);
        let causal_offset = causal_offset.map_or(most, |offset| offset.clamp(least, most));
        let [rows, keys] = [&query, &key].map(|view| view.layout.count() / features);

        let others = by_query.into_iter().map(|(view, ..)| view);
        let mut views: Vec<_> = [query, key, value].into_iter().chain(others).chain(mask).collect();
        for view in &mut views {
            view.layout = by_groups(&view.layout, shared, heads / shared)?;
        }
        merge_batches(&mut views);
        Ok(Self { views, causal_offset, rows, keys, width })
    }

    fn push_output(&mut self, output: View, dtype: DType, count: usize) -> Result<()> {
        check_views(NAME, [&output])?;
        flat_output(NAME, output, dtype, count).map(|output| self.views.push(output))
    }
}

/// The batch axes, and the last three.
fn split(view: &View) -> Result<(&[usize], [usize; 3])> {
    let shape = view.layout.shape();
    ensure!(shape.len() >= 3, Argument, NAME, "{view} has no axis of heads");
    let (batch, last) = shape.split_at(shape.len() - 3);
    Ok((batch, [last[0], last[1], last[2]]))
}

/// `layout` with its axis of heads as `[shared, group]`.
fn by_groups(layout: &Layout, shared: usize, group: usize) -> Result<Layout> {
    let axis = layout.rank() - 3;
    let mut axes: SmallVec<[_; MAX_RANK]> = layout.axes().collect();
    let (heads, stride) = axes[axis];
    axes[axis] = (shared, if shared > 1 { stride * (heads / shared) as isize } else { 0 });
    axes.insert(axis + 1, (group, if heads > shared { stride } else { 0 }));
    let (sizes, strides): (Axes, SmallVec<[isize; MAX_RANK]>) = axes.into_iter().unzip();
    Ok(Layout::new(Shape::new(NAME, &sizes)?, &strides, layout.offset()))
}

fn merge_batches(views: &mut [View]) {
    let batch_axes: Axes = (0..views[0].layout.rank() - 3).collect();
    let mut batches: Vec<_> = views.iter().map(|view| view.layout.permute(&batch_axes)).collect();
    merge_axes(&mut Vec::from_iter(&mut batches));
    for (view, batch) in views.iter_mut().zip(&batches) {
        view.layout = super::with_batch(batch, &view.layout, 3);
    }
}
