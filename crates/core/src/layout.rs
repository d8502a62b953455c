//! Where a view's elements lie in its buffer.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use crate::{MAX_RANK, Result, Shape, ensure};

type Strides = SmallVec<[isize; 4]>;

/// A shape with a signed stride for each axis and an offset, all counted in elements.
///
/// The methods that derive one layout from another expect checked arguments, and panic on an axis
/// or a range that the layout lacks, as slice indexing does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Shape,
    strides: Strides,
    offset: usize,
}

impl Layout {
    /// The row-major layout of `shape`, from the start of a buffer.
    pub fn contiguous(shape: Shape) -> Self {
        let mut strides: Strides = smallvec![0; shape.len()];
        let mut step = 1;
        for (stride, &size) in strides.iter_mut().zip(shape.iter()).rev() {
            *stride = step as isize;
            step *= size.max(1);
        }
        Self { shape, strides, offset: 0 }
    }

    /// Any layout. A [`Step`](crate::Step) checks that it lies within its buffer.
    pub fn new(shape: Shape, strides: &[isize], offset: usize) -> Self {
        assert_eq!(shape.len(), strides.len(), "a layout needs one stride for each axis");
        Self { shape, strides: strides.into(), offset }
    }

    /// The size of each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The distance between neighbours along each axis: 0 if broadcast, negative if flipped.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// Where the element at index zero on every axis lies.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.count()
    }

    /// The size and stride of each axis, outermost first.
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether the elements are adjacent and in row-major order. The offset may be anything.
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        self.axes().rev().all(|(size, stride)| {
            let adjacent = size <= 1 || stride == step;
            step *= size.max(1) as isize;
            adjacent
        })
    }

    /// The lowest position that the layout touches, and one past the highest. `None` if a
    /// position would be negative or overflow.
    pub fn span(&self) -> Option<Range<usize>> {
        if self.count() == 0 {
            return Some(0..0);
        }
        let (mut low, mut high) = (self.offset, self.offset);
        for (size, stride) in self.axes() {
            let reach = stride.unsigned_abs().checked_mul(size - 1)?;
            if stride < 0 {
                low = low.checked_sub(reach)?;
            } else {
                high = high.checked_add(reach)?;
            }
        }
        Some(low..high.checked_add(1)?)
    }

    /// Whether it is certain that no two elements share a position: each stride clears all that
    /// the smaller ones reach.
    pub fn is_distinct(&self) -> bool {
        let mut axes: SmallVec<[_; MAX_RANK]> = self.axes().filter(|axis| axis.0 > 1).collect();
        axes.sort_unstable_by_key(|axis| axis.1.unsigned_abs());
        let mut reach = 0usize;
        axes.iter().all(|&(size, stride)| {
            let clears = stride.unsigned_abs() > reach;
            reach = reach.saturating_add(stride.unsigned_abs().saturating_mul(size - 1));
            clears
        })
    }

    /// The position of every element, in row-major order.
    ///
    /// ```
    /// # use tercet_core::{Layout, Shape};
    /// let transposed = Layout::contiguous(Shape::new("example", &[2, 3])?).permute(&[1, 0]);
    /// assert!(transposed.offsets().eq([0, 3, 1, 4, 2, 5]));
    /// # Ok::<(), tercet_core::Error>(())
    /// ```
    pub fn offsets(&self) -> Offsets<'_> {
        Offsets { layout: self, positions: 0..self.count() }
    }

    /// Where the element lies that is number `position` in row-major order.
    pub fn offset_at(&self, mut position: usize) -> usize {
        self.axes().rev().fold(self.offset, |offset, (size, stride)| {
            let index = position % size;
            position /= size;
            offset.wrapping_add_signed(index as isize * stride)
        })
    }

    /// The same axes, starting at `offset`.
    pub fn with_offset(&self, offset: usize) -> Self {
        Self { offset, ..self.clone() }
    }

    /// The axes named by `order`, in that order. An axis that is left out stays at index zero.
    pub fn permute(&self, order: &[usize]) -> Self {
        let repeats = (0..order.len()).any(|i| order[..i].contains(&order[i]));
        assert!(!repeats, "an axis appears twice in {order:?}");
        Self {
            shape: Shape(order.iter().map(|&axis| self.shape[axis]).collect()),
            strides: order.iter().map(|&axis| self.strides[axis]).collect(),
            offset: self.offset,
        }
    }

    /// `len` indices of `axis`, from `start`, `step` apart. A negative step walks backwards.
    pub fn slice(&self, axis: usize, start: usize, len: usize, step: isize) -> Self {
        let size = self.shape[axis];
        let mut layout = self.clone();
        layout.shape.0[axis] = len;
        if len > 0 {
            let last = start as i128 + (len as i128 - 1) * step as i128;
            let inside = start < size && len <= size && (0..size as i128).contains(&last);
            assert!(inside, "{len} steps of {step} from {start} leave an axis of {size}");
            layout.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        if len > 1 {
            layout.strides[axis] *= step;
        }
        layout
    }

    /// The layout stretched to `shape` by NumPy's rules.
    ///
    /// # Errors
    /// If an axis is neither 1 nor the size that `shape` asks for, or `shape` has fewer axes.
    pub fn broadcast_to(&self, op: &str, shape: &Shape) -> Result<Self> {
        let fits = self.rank() <= shape.len()
            && self.shape.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1);
        ensure!(fits, Shape, op, "shape {:?} does not broadcast to {shape:?}", self.shape);
        let mut strides: Strides = smallvec![0; shape.len()];
        for (new, (size, stride)) in strides.iter_mut().rev().zip(self.axes().rev()) {
            *new = if size == 1 { 0 } else { stride };
        }
        Ok(Self { shape: shape.clone(), strides, offset: self.offset })
    }

    /// The same elements in the same order under another shape, if strides can express that.
    pub fn reshape(&self, shape: &Shape) -> Option<Self> {
        assert_eq!(self.count(), shape.count(), "a reshape keeps the number of elements");
        let mut result = Self::contiguous(shape.clone());
        result.offset = self.offset;
        if self.count() == 0 || self.is_contiguous() {
            return Some(result);
        }
        // Each merged axis is one evenly spaced run, which a group of new axes must fill exactly.
        let mut merged = self.clone();
        merge_axes(&mut [&mut merged]);
        let mut runs = merged.axes().rev();
        let (mut left, mut step) = (1, 0);
        for (stride, &size) in result.strides.iter_mut().zip(shape.iter()).rev() {
            if left == 1 && size > 1 {
                (left, step) = runs.next()?;
            }
            if left % size != 0 {
                return None;
            }
            *stride = step;
            left /= size;
            step *= size as isize;
        }
        Some(result)
    }
}

/// Rewrites non-empty layouts of one shape with as few axes as all of them allow, and at least
/// one. The row-major order of the elements stays as it is. Panics if their ranks differ.
#[doc(hidden)]
pub fn merge_axes(layouts: &mut [&mut Layout]) {
    let Some(rank) = layouts.first().map(|layout| layout.rank()) else { return };
    // A later panic would leave a half-merged shape, whose count could overflow unnoticed.
    assert!(layouts.iter().all(|layout| layout.rank() == rank), "the layouts differ in rank");
    let mut kept = 0;
    for axis in 0..rank {
        let size = layouts[0].shape[axis];
        if size == 1 {
            continue;
        }
        let continues = |layout: &&mut Layout| {
            layout.strides[axis].checked_mul(size as isize) == Some(layout.strides[kept - 1])
        };
        let joins = kept > 0 && layouts.iter().all(continues);
        kept += usize::from(!joins);
        for layout in layouts.iter_mut() {
            layout.shape.0[kept - 1] = if joins { layout.shape[kept - 1] * size } else { size };
            layout.strides[kept - 1] = layout.strides[axis];
        }
    }
    for layout in layouts {
        layout.shape.0.truncate(kept);
        layout.strides.truncate(kept);
        if kept == 0 {
            layout.shape.0.push(1);
            layout.strides.push(1);
        }
    }
}

/// The iterator of [`Layout::offsets`].
#[derive(Clone, Debug)]
pub struct Offsets<'a> {
    layout: &'a Layout,
    positions: Range<usize>,
}

impl Iterator for Offsets<'_> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.positions.next().map(|position| self.layout.offset_at(position))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.positions.size_hint()
    }
}

impl ExactSizeIterator for Offsets<'_> {}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(sizes: &[usize]) -> Shape {
        Shape::new("test", sizes).unwrap()
    }

    fn views() -> Vec<Layout> {
        let base = Layout::contiguous(shape(&[4, 6, 2]));
        let row = Layout::contiguous(shape(&[1, 6, 2]));
        vec![
            base.clone(),
            base.permute(&[2, 0, 1]),
            base.slice(0, 3, 4, -1),
            Layout::contiguous(shape(&[4, 12, 2])).slice(1, 1, 6, 2),
            row.broadcast_to("test", &shape(&[4, 6, 2])).unwrap(),
        ]
    }

    #[test]
    fn merging_and_reshaping_keep_the_order() {
        for view in views() {
            let mut merged = view.clone();
            merge_axes(&mut [&mut merged]);
            assert!(merged.offsets().eq(view.offsets()), "{view:?}");
            for sizes in [&[48][..], &[2, 24], &[2, 2, 1, 12], &[4, 3, 4], &[24, 2]] {
                if let Some(reshaped) = view.reshape(&shape(sizes)) {
                    assert!(reshaped.offsets().eq(view.offsets()), "{view:?} as {sizes:?}");
                }
            }
        }
    }

    #[test]
    fn a_refused_merge_leaves_the_shapes_whole() {
        let broadcast = |sizes: &[usize]| Layout::new(shape(sizes), &vec![0; sizes.len()], 0);
        let sizes = [2, 1 << 24, 2];
        let (mut long, mut short) = (broadcast(&sizes), broadcast(&sizes[..2]));
        let merge = std::panic::AssertUnwindSafe(|| merge_axes(&mut [&mut long, &mut short]));
        assert!(std::panic::catch_unwind(merge).is_err());
        assert_eq!(**long.shape(), sizes);
    }

    #[test]
    fn reshape_is_a_view_exactly_when_runs_are_kept() {
        let flipped = &views()[2];
        assert!(flipped.reshape(&shape(&[2, 2, 12])).is_some());
        assert!(flipped.reshape(&shape(&[8, 6])).is_none());
    }

    #[test]
    fn only_the_broadcast_view_overlaps_itself() {
        let distinct: Vec<_> = views().iter().map(Layout::is_distinct).collect();
        assert_eq!(distinct, [true, true, true, true, false]);
    }

    #[test]
    fn span_refuses_negative_positions() {
        assert_eq!(Layout::new(shape(&[3]), &[-1], 2).span(), Some(0..3));
        assert_eq!(Layout::new(shape(&[3]), &[-1], 1).span(), None);
    }
}
