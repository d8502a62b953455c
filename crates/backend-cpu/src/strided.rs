//! Copies between two-dimensional grids with any strides.

use fearless_simd::{SimdBase, u8x16, u16x8, u32x4};

use crate::scalar::with_bits;
use crate::simd::{Isa, LINE, Level, prefetch, vectorize, with_level};

/// How many rows or columns ahead a copy asks for memory. The processor does not foresee jumps
/// from page to page.
const AHEAD: usize = 16;

/// The place of a matrix: its first element, and the strides of its rows and its columns.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub(crate) first: *mut u8,
    pub(crate) strides: [isize; 2],
}

impl Grid {
    /// Rows of adjacent elements, `pitch` apart.
    pub(crate) fn rows<T>(first: *mut T, pitch: usize) -> Self {
        Self { first: first.cast(), strides: [pitch as isize, 1] }
    }

    /// The grid that starts at `[row, column]` of this one, whose elements take `size` bytes.
    #[inline(always)]
    pub(crate) fn skip(self, size: usize, [row, column]: [usize; 2]) -> Self {
        let offset = row as isize * self.strides[0] + column as isize * self.strides[1];
        Self { first: self.first.wrapping_offset(offset * size as isize), ..self }
    }

    pub(crate) fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline(always)]
    fn at<B>(self, row: usize, column: usize) -> *mut B {
        self.skip(size_of::<B>(), [row, column]).first.cast()
    }
}

/// Copies `[rows, columns]` elements of `size` bytes.
///
/// # Safety
/// The elements of `from` are readable, those of `to` are writable and distinct, all are aligned,
/// and none belongs to both.
pub(crate) unsafe fn copy(isa: Isa, size: usize, from: Grid, to: Grid, shape: [usize; 2]) {
    // SAFETY: the caller's promise is passed on, with vectors of elements of `size` bytes.
    with_level!(isa, simd => unsafe { copy_at(simd, size, from, to, shape) })
}

/// # Safety
/// As [`copy`].
unsafe fn copy_at<S: Level>(simd: S, size: usize, from: Grid, to: Grid, shape: [usize; 2]) {
    // SAFETY: the caller's promise is passed on, with elements of `size` bytes.
    unsafe {
        let copied = to.strides[1] == 1
            && match (from.strides, size) {
                ([_, 1], _) if short_rows(simd, size, from, to, shape) => true,
                ([1, _], 1) => transpose::<S, u8x16<S>>(simd, from, to, shape),
                ([1, _], 2) => transpose::<S, u16x8<S>>(simd, from, to, shape),
                // AVX2 takes twice the shuffles to interleave whole vectors, so halves are faster.
                ([1, _], 4) if S::u32s::LEN <= 8 => transpose::<S, u32x4<S>>(simd, from, to, shape),
                ([1, _], 4) => transpose::<S, S::u32s>(simd, from, to, shape),
                ([1, _], _) => transpose::<S, S::u64s>(simd, from, to, shape),
                _ => false,
            };
        if !copied {
            with_bits!(size, B => vectorize!(simd, copy_rows::<B>(from, to, shape)));
        }
    }
}

/// # Safety
/// As [`copy`].
#[inline(always)]
unsafe fn copy_rows<B: Copy>(mut from: Grid, mut to: Grid, [mut rows, mut columns]: [usize; 2]) {
    // A loop of a few turns costs more than its copies, so the long axis goes inside.
    if columns < 8 && rows > columns {
        (from, to, rows, columns) = (from.transposed(), to.transposed(), columns, rows);
    }
    for row in 0..rows {
        let (source, target) = (from.at::<B>(row, 0), to.at::<B>(row, 0));
        // SAFETY: every access is to one of the row's `columns` elements.
        unsafe {
            match (from.strides[1], to.strides[1]) {
                (1, 1) => target.copy_from_nonoverlapping(source, columns),
                (0, 1) => std::slice::from_raw_parts_mut(target, columns).fill(*source),
                (-1, 1) => (0..columns).for_each(|i| *target.add(i) = *source.sub(i)),
                (2, 1) => (0..columns).for_each(|i| *target.add(i) = *source.add(2 * i)),
                (a, b) => (0..columns as isize)
                    .for_each(|i| *target.offset(i * b) = *source.offset(i * a)),
            }
        }
    }
}

/// Copies rows that are too short to be worth a call to `memcpy` each, if they are.
///
/// # Safety
/// As [`copy`]. The rows of both grids are adjacent elements.
unsafe fn short_rows<S: Level>(
    simd: S,
    size: usize,
    from: Grid,
    to: Grid,
    [rows, columns]: [usize; 2],
) -> bool {
    /// Moves each row in pieces of `N` bytes, of which the last steps back to overlap.
    #[inline(always)]
    unsafe fn moves<const N: usize>(size: usize, from: Grid, to: Grid, rows: usize, len: usize) {
        let scattered = from.strides[0].unsigned_abs() * size > 2 * len;
        for row in 0..rows {
            if scattered && row + AHEAD < rows {
                prefetch(from.skip(size, [row + AHEAD, 0]).first, len);
            }
            let [source, target] = [from.skip(size, [row, 0]).first, to.skip(size, [row, 0]).first];
            for piece in 0..len.div_ceil(N) {
                let at = (piece * N).min(len - N);
                // SAFETY: the piece lies inside the row.
                unsafe { target.add(at).copy_from_nonoverlapping(source.add(at), N) };
            }
        }
    }
    let len = columns * size;
    // SAFETY: the caller's promise is passed on, with pieces that fit a row.
    vectorize!(simd, unsafe {
        match len {
            8..16 => moves::<8>(size, from, to, rows, len),
            16..32 => moves::<16>(size, from, to, rows, len),
            32..64 => moves::<32>(size, from, to, rows, len),
            64..=512 => moves::<64>(size, from, to, rows, len),
            _ => return false,
        }
        true
    })
}

/// Copies in squares that are transposed in registers, unless the shape is smaller than a square.
///
/// # Safety
/// As [`copy`]. The columns of `from` and the rows of `to` are adjacent elements.
unsafe fn transpose<S: Level, V: SimdBase<S>>(
    simd: S,
    from: Grid,
    to: Grid,
    [rows, columns]: [usize; 2],
) -> bool {
    if rows < V::LEN || columns < V::LEN || from.strides[1] == 0 {
        return false;
    }
    vectorize!(simd, {
        // The last square of each axis steps back to overlap its neighbour.
        for column in (0..columns).step_by(V::LEN).map(|column| column.min(columns - V::LEN)) {
            for row in (0..rows).step_by(V::LEN).map(|row| row.min(rows - V::LEN)) {
                let mut square = [V::splat(simd, V::Element::default()); 16];
                for (i, vector) in square[..V::LEN].iter_mut().enumerate() {
                    // SAFETY: the square lies inside the grid.
                    let lanes =
                        unsafe { std::slice::from_raw_parts(from.at(row, column + i), V::LEN) };
                    *vector = V::from_slice(simd, lanes);
                    prefetch(from.at::<V::Element>(row, column + i + AHEAD), LINE);
                }
                // Each perfect shuffle rotates the bits of an element's index by one place.
                for _ in 0..V::LEN.ilog2() {
                    let before = square;
                    for i in 0..V::LEN / 2 {
                        (square[2 * i], square[2 * i + 1]) =
                            before[i].interleave(before[i + V::LEN / 2]);
                    }
                }
                for (i, vector) in square[..V::LEN].iter().enumerate() {
                    // SAFETY: the square lies inside the grid.
                    let lanes =
                        unsafe { std::slice::from_raw_parts_mut(to.at(row + i, column), V::LEN) };
                    vector.store_slice(lanes);
                }
            }
        }
    });
    true
}
