//! One thread's share of a product, in blocks that fit the caches.
//!
//! A block of the right matrix is packed into panels that stay in the second-level cache. A few
//! rows of the left matrix stay in the first level while they meet each panel in turn.

use tercet_core::{DType, Result};

use super::kernel::{self, Factor, ROWS, Tile};
use crate::memory::{Lease, scratch};
use crate::pointwise::convert_slice;
use crate::simd::{Isa, LINE};
use crate::strided::{self, Grid};

/// The products that are summed in registers before the sum joins the output. It affects
/// rounding, so it is the same on every processor.
pub(crate) const DEPTH: usize = 512;

/// The rows of the left matrix that are packed at once, if it needs packing.
const LEFT_ROWS: usize = 8 * ROWS;

/// Addresses that are a multiple of this many bytes apart share a set of the first-level cache.
const CACHE_WAY: usize = 4096;

/// The most columns in a block of the right matrix: 512 KiB of it where vectors are 64 bytes, as
/// those processors have a second-level cache of 1 MiB or more, and otherwise 256 KiB.
pub(crate) fn block_width<T: Factor>(isa: Isa) -> usize {
    let wide = kernel::widths::<T>(isa).0 * size_of::<T>() == 64;
    (if wide { 512 << 10 } else { 256 << 10 }) / DEPTH / size_of::<T>()
}

/// One thread's buffers.
pub(super) struct Worker<T> {
    isa: Isa,
    /// The type of the operands.
    dtype: DType,
    left: Lease<T>,
    right: Lease<T>,
    /// Where halves are packed before they are widened.
    halves: Lease<u16>,
}

impl<T: Factor> Worker<T> {
    /// A worker for products that are at most `depth` deep and `columns` wide.
    pub(super) fn new(isa: Isa, dtype: DType, depth: usize, columns: usize) -> Result<Self> {
        let (depth, (_, width)) = (depth.min(DEPTH), kernel::widths::<T>(isa));
        let left = LEFT_ROWS * Self::pitch(depth);
        let right = depth * columns.next_multiple_of(width);
        let halves = if dtype.is_half() { left.max(depth * width) } else { 0 };
        // Taken in the reverse of the order that they are returned in, so each gets its own back.
        let (halves, right, left) = (scratch(halves)?, scratch(right)?, scratch(left)?);
        Ok(Self { isa, dtype, left, right, halves })
    }

    /// The distance between packed rows of the left matrix, which spreads them over cache sets.
    fn pitch(depth: usize) -> usize {
        depth + LINE / size_of::<T>()
    }

    /// Writes the product of `[rows, depth]` of `left` and `[depth, columns]` of `right` to `out`,
    /// which is given with the distance between its rows.
    ///
    /// # Safety
    /// The three matrices exist, fit this worker, and `out` is this thread's.
    pub(super) unsafe fn multiply(
        &mut self,
        [left, right]: [Grid; 2],
        out: (*mut T, usize),
        [rows, depth, columns]: [usize; 3],
    ) {
        let Self { isa, dtype, .. } = *self;
        let (size, (lanes, width)) = (dtype.size(), kernel::widths::<T>(isa));
        let usable = |grid: Grid| grid.strides[1] == 1 && !dtype.is_half();
        // A right matrix that is one panel already is used where it lies.
        let compact = right.strides[0].unsigned_abs() <= width;
        let pack_right = !(usable(right) && columns % lanes == 0 && compact);
        // Rows in one cache set evict each other, and would be fetched again for every panel.
        let crowded = (left.strides[0].unsigned_abs() * size).is_multiple_of(CACHE_WAY);
        let pack_left = !usable(left) || (crowded && rows > ROWS && columns >= 8 * width);

        for step in (0..depth).step_by(DEPTH) {
            let depth = DEPTH.min(depth - step);
            let panel = |column: usize| {
                let columns = width.min(columns - column);
                (right.skip(size, [step, column]), columns, columns.next_multiple_of(lanes))
            };
            for column in (0..columns).step_by(width).filter(|_| pack_right) {
                let (from, columns, pitch) = panel(column);
                let to = &mut self.right[column * depth..][..depth * pitch];
                // SAFETY: the panel lies inside `right`.
                unsafe {
                    pack(isa, (from, dtype), [depth, columns], (to, pitch), &mut self.halves)
                };
            }
            for top in (0..rows).step_by(LEFT_ROWS) {
                let rows = LEFT_ROWS.min(rows - top);
                let mut left = left.skip(size, [top, step]);
                if pack_left {
                    let pitch = Self::pitch(depth);
                    let to = &mut self.left[..rows * pitch];
                    // SAFETY: the block lies inside `left`.
                    unsafe {
                        pack(isa, (left, dtype), [rows, depth], (to, pitch), &mut self.halves)
                    };
                    left = Grid::rows(to.as_mut_ptr(), pitch);
                }
                for row in (0..rows).step_by(ROWS) {
                    for column in (0..columns).step_by(width) {
                        let (from, columns, pitch) = panel(column);
                        let tile = Tile {
                            left: (
                                left.skip(size_of::<T>(), [row, 0]).first.cast(),
                                left.strides[0],
                            ),
                            right: match pack_right {
                                true => (self.right[column * depth..].as_ptr(), pitch as isize),
                                false => (from.first.cast_const().cast(), from.strides[0]),
                            },
                            out: (out.0.wrapping_add((top + row) * out.1 + column), out.1),
                            rows: ROWS.min(rows - row),
                            depth,
                            columns,
                            accumulate: step > 0,
                        };
                        // SAFETY: the tile lies inside the matrices or their packed copies, and
                        // `right` is used in place only if its rows are whole vectors.
                        unsafe { tile.multiply(isa) };
                    }
                }
            }
        }
    }
}

/// Copies a matrix to rows that are `pitch` apart, widening halves by way of `halves`.
///
/// # Safety
/// The matrix exists and holds elements of the given type.
pub(crate) unsafe fn pack<T: Factor>(
    isa: Isa,
    (from, dtype): (Grid, DType),
    shape: [usize; 2],
    (to, pitch): (&mut [T], usize),
    halves: &mut [u16],
) {
    assert!(shape[1] <= pitch && shape[0] * pitch <= to.len());
    if shape[1] < pitch && shape[1] < LINE {
        // Stale padding could be subnormal, which is slow to multiply.
        to.fill(T::ZERO);
    }
    let count = shape[0] * shape[1];
    let adjacent = from.strides[1] == 1 && (shape[0] == 1 || from.strides[0] == pitch as isize);
    if dtype.is_half() && adjacent && shape[1] == pitch {
        // SAFETY: the caller vouches for `from`, whose elements are adjacent.
        let from = unsafe { std::slice::from_raw_parts(from.first.cast::<u16>(), count) };
        convert_slice(isa, (from, dtype), (&mut to[..count], T::DTYPE));
    } else if dtype.is_half() {
        let halves = &mut halves[..to.len()];
        // SAFETY: the caller vouches for `from`, and the rows fit `halves`.
        unsafe { strided::copy(isa, 2, from, Grid::rows(halves.as_mut_ptr(), pitch), shape) };
        convert_slice(isa, (halves, dtype), (to, T::DTYPE));
    } else {
        // SAFETY: the caller vouches for `from`, and the rows fit `to`.
        unsafe {
            strided::copy(isa, size_of::<T>(), from, Grid::rows(to.as_mut_ptr(), pitch), shape)
        };
    }
}
