//! How work along an axis is cut up. Parts affect rounding, so they depend only on the extent.

use tercet_core::{Extent, Result};

use crate::join::LANES;
use crate::parallel;
use crate::pointwise::Reader;

/// An [`Extent`] whose `len` is cut into parts, and whose `inner` is cut into bands.
#[derive(Clone, Copy)]
pub(crate) struct Cells {
    pub(crate) extent: Extent,
    /// The number of parts.
    pub(crate) parts: usize,
    rows: usize,
}

/// One part of one band of one block.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    /// The position of the first element.
    pub(crate) start: usize,
    /// The first element's index along `outer`.
    pub(crate) block: usize,
    /// The first element's index along `len`.
    pub(crate) row: usize,
    /// The first element's index along `inner`.
    pub(crate) column: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Where the cell's results start in an array of shape `[outer, parts, inner]`.
    pub(crate) result: usize,
}

impl Cells {
    /// The most columns in a band, whose running results stay in the first-level cache.
    pub(crate) const BAND: usize = 4096;
    /// The fewest columns that a band is narrowed to. Shorter rows would not stream from memory.
    const NARROWEST: usize = 512;
    /// The most values that are joined one after another. It bounds the rounding error.
    const RUN: usize = 128;
    /// The elements in a part of a narrow block.
    pub(crate) const PART: usize = 16384;

    /// Cells for a reduction, which joins several narrow rows side by side.
    pub(crate) fn new(extent: Extent) -> Self {
        Self::with_rows(extent, (Self::PART / extent.inner).max(Self::RUN))
    }

    /// Cells for a scan, which joins rows strictly in turn unless they are single values.
    pub(crate) fn for_scan(extent: Extent) -> Self {
        Self::with_rows(extent, if extent.inner == 1 { Self::PART } else { 2 * Self::RUN })
    }

    fn with_rows(extent: Extent, rows: usize) -> Self {
        let rows = rows.min(extent.len);
        Self { extent, parts: extent.len.div_ceil(rows), rows }
    }

    /// The extent of the cells' results.
    pub(crate) fn results(&self) -> Extent {
        Extent { len: self.parts, ..self.extent }
    }

    /// The number of the cells' results.
    pub(crate) fn result_count(&self) -> usize {
        self.extent.outer * self.parts * self.extent.inner
    }

    /// The columns in a band. With few cells, threads would idle or wait for the slowest, so bands
    /// are then narrower. Columns are independent, and their results stay the same.
    fn band(&self) -> usize {
        let Extent { outer, inner, .. } = self.extent;
        let mut band = Self::BAND.min(inner);
        // Small work does not ask for the number of threads, as that starts the pool.
        while band >= 2 * Self::NARROWEST
            && self.rows * band >= parallel::GRAIN
            && outer * self.parts * inner.div_ceil(band) < 4 * parallel::threads()
        {
            band = band.div_ceil(2).next_multiple_of(LANES);
        }
        band
    }

    /// Calls `work` on some threads, each with its share of the cells.
    pub(crate) fn share(
        &self,
        work: &(dyn Fn(&mut dyn Iterator<Item = Cell>) -> Result<()> + Sync),
    ) -> Result<()> {
        let Extent { outer, len, inner } = self.extent;
        let band = self.band();
        let bands = inner.div_ceil(band);
        let cell = |index: usize| {
            let (part, column) = (index / bands, index % bands * band);
            let (block, row) = (part / self.parts, part % self.parts * self.rows);
            Cell {
                start: (block * len + row) * inner + column,
                block,
                row,
                column,
                rows: self.rows.min(len - row),
                columns: band.min(inner - column),
                result: part * inner + column,
            }
        };
        let narrowed = band < inner.min(Self::BAND);
        let grain = if narrowed { 1 } else { parallel::grain(self.rows * band) };
        parallel::share(outer * self.parts * bands, grain, &|chunks| {
            work(&mut chunks.flatten().map(cell))
        })
    }
}

impl Cell {
    /// Rows up to this long are read several at a time.
    const NARROW: usize = 128;

    /// Reads the cell, whose rows are `inner` apart, in pieces that are either some whole rows or
    /// a part of one. `visit` is told the row and the column of each piece's first value.
    pub(crate) fn read<T: bytemuck::Pod>(
        &self,
        reader: &mut Reader<T>,
        inner: usize,
        mut visit: impl FnMut(usize, usize, &[T]),
    ) {
        if inner <= Self::NARROW {
            let len = self.rows * inner;
            reader.stream(self.start, len, inner, |done, values| visit(done / inner, 0, values));
        } else {
            for row in 0..self.rows {
                let start = self.start + row * inner;
                reader.stream(start, self.columns, 1, |column, values| visit(row, column, values));
            }
        }
    }
}
