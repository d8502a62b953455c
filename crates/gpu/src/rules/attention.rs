//! The rules for attention.

use tercet_shaders::Format;

use super::products::{MAX_PART, MIN_PART};
use super::{Rules, THREADS};
use crate::driver::{Capabilities, MatrixUnits};

/// The widest head whose sums fit a subgroup's registers, and a team's.
const MAX_WIDTH: u32 = 256;
/// The threads at which keys are no longer split. Every part stores its sums, so it is modest.
const BUSY_THREADS: usize = 1 << 17;
/// Fewer keys than this take less time than a second kernel to join their parts.
const MIN_SPLIT_KEYS: usize = 384;
/// The most parts that are made only to fill the device. One thread joins them.
const MAX_FILLING_PARTS: usize = 128;
/// The most elements of keys that rows load one by one, and not four together.
const MAX_LONE_LOADS: usize = 1 << 23;

/// The sizes of a batch of attention.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heads {
    pub(crate) batch: usize,
    /// The queries of all heads that share their keys.
    pub(crate) rows: usize,
    /// The keys that any query sees.
    pub(crate) keys: usize,
    pub(crate) features: usize,
    pub(crate) width: usize,
}

/// The shape of a workgroup of attention.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowTile {
    pub(crate) threads: u32,
    pub(crate) rows: u32,
    /// The keys in a block.
    pub(crate) keys: u32,
    /// The columns of the values.
    pub(crate) width: u32,
    pub(crate) form: RowForm,
}

/// The kernels of attention.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RowForm {
    /// One row, for when there is too little work to fill the device.
    Lone,
    /// Four rows, with keys and values in no tile.
    Few,
    /// Register tiles.
    Blocks,
    /// Matrix units, which are `open` only if the kernel is to use that.
    Units(MatrixUnits),
}

impl Rules {
    /// The matrix units for attention. With few rows, reading the keys takes longer than any way of
    /// multiplying them.
    pub(crate) fn attention_units(
        &self,
        format: Format,
        size: Heads,
        device: &Capabilities,
    ) -> Option<MatrixUnits> {
        self.units(format, size.rows > 16, device)
    }

    /// The workgroup of attention, on `units` if one fits.
    pub(crate) fn row_tile(
        &self,
        size: Heads,
        units: Option<MatrixUnits>,
        device: &Capabilities,
    ) -> RowTile {
        let on_units = units.and_then(|units| self.unit_rows(size, units, device));
        on_units
            .or_else(|| self.lone_row(size, device))
            .or_else(|| self.few_rows(size, device))
            .unwrap_or_else(|| self.block_tile(size, device))
    }

    /// The workgroup in register tiles.
    pub(crate) fn block_tile(&self, size: Heads, device: &Capabilities) -> RowTile {
        let usual = match size.rows {
            ..=16 => 8,
            17..=32 => 32,
            _ => 64,
        };
        let tile = |rows| {
            let members = if rows == 8 { 32 } else { 16 };
            let width = size.width.min(MAX_WIDTH as usize).next_power_of_two() as u32;
            let (threads, width) = (rows / 4 * members, width.max(4 * members));
            RowTile { threads, rows, keys: 64, width, form: RowForm::Blocks }
        };
        let wanted = tile(self.attention_rows.map_or(usual, |rows| rows.max(8)));
        if wanted.fits(device) { wanted } else { tile(32) }
    }

    /// Each row loads its keys for itself, which costs less than the wait while they are few.
    fn lone_row(&self, size: Heads, device: &Capabilities) -> Option<RowTile> {
        let width = size.whole_width()?;
        let loads = (size.batch * size.rows).saturating_mul(size.keys.max(128) * width as usize);
        let usual = size.rows <= 16 && loads <= MAX_LONE_LOADS;
        // A thread takes a quad of eight keys.
        let tile = |threads| RowTile {
            threads,
            rows: 1,
            keys: 32 * threads / width,
            width,
            form: RowForm::Lone,
        };
        let threads = [self.threads.unwrap_or((4 * width).min(512)), THREADS];
        let wanted = self.attention_rows.map_or(usual, |rows| rows == 1);
        threads.map(tile).into_iter().find(|tile| wanted && tile.fits(device))
    }

    fn few_rows(&self, size: Heads, device: &Capabilities) -> Option<RowTile> {
        let wanted = self.attention_rows.map_or(size.rows <= 16, |rows| rows == 4);
        let width = size.whole_width().filter(|_| wanted)?;
        let tile =
            |threads| RowTile { threads, rows: 4, keys: threads / 4, width, form: RowForm::Few };
        [self.threads.unwrap_or(THREADS), 128].map(tile).into_iter().find(|tile| tile.fits(device))
    }

    fn unit_rows(&self, size: Heads, units: MatrixUnits, device: &Capabilities) -> Option<RowTile> {
        let [m, n, k] = units.shape;
        let width = size.features.max(size.width).next_multiple_of(32);
        let width = u32::try_from(width).ok().filter(|&width| width <= MAX_WIDTH)?;
        let open = units.open && n == k && self.open != Some(0);
        // Registers decide. Wide heads leave room for two workgroups of four subgroups with short
        // blocks, or one of eight, which is faster on open units if the rows fill the device.
        let many = size.batch * size.rows >= 1 << 15;
        let subgroups = self.groups_m.unwrap_or(if open && width > 64 && many { 8 } else { 4 });
        let each = self.units_m.filter(|_| !open).unwrap_or(1);
        let (threads, rows) = (subgroups * units.subgroup, subgroups * each * m);
        let usual = if width > 64 && subgroups < 8 { 2 } else { 4 };
        let blocks = [self.units_n.unwrap_or(usual), 2, 1].map(|count| count * n.max(k));
        let form = RowForm::Units(MatrixUnits { open, ..units });
        let tile = |keys| RowTile { threads, rows, keys, width, form };
        // Unless the units are open, each row has a team, and each member whole octets of a block.
        let divides = |tile: &RowTile| open || (threads >= rows && tile.keys >= 8 * threads / rows);
        // Queries are staged a block at a time, and a unit of them must lie within one.
        let mut tiles = blocks.into_iter().filter(|&keys| keys >= m).map(tile);
        tiles.find(|tile| divides(tile) && tile.fits(device))
    }

    /// The number of parts to split the keys into.
    pub(crate) fn key_parts(&self, size: Heads, tile: &RowTile) -> usize {
        // Many rows have many sums to store, and fewer threads hide the wait for their loads.
        let busy = if size.rows <= 16 { BUSY_THREADS } else { BUSY_THREADS / 4 };
        let filling = busy / (tile.count(size) * tile.threads as usize);
        let most = if size.keys < MIN_SPLIT_KEYS { 1 } else { size.keys / MIN_PART };
        let usual = filling.min(most).clamp(1, MAX_FILLING_PARTS);
        self.parts.map_or(usual, |parts| parts as usize).max(size.keys.div_ceil(MAX_PART))
    }
}

impl Heads {
    /// The power of two that holds a key and a value, if a team can take all of that.
    fn whole_width(&self) -> Option<u32> {
        let width = self.features.max(self.width).next_power_of_two().max(64);
        u32::try_from(width).ok().filter(|&width| width <= MAX_WIDTH)
    }
}

impl RowTile {
    /// The number of tiles that cover the results.
    pub(crate) fn count(&self, size: Heads) -> usize {
        let [rows, width] = [self.rows, self.width].map(|side| side as usize);
        size.batch * size.rows.div_ceil(rows) * size.width.div_ceil(width)
    }

    /// The quads of features in shared memory, for register tiles.
    pub(crate) fn depth(&self) -> u32 {
        if self.rows == 32 { 4 } else { 8 }
    }

    /// The quads in their slab.
    pub(crate) fn slab(&self) -> u32 {
        (self.rows + self.keys) * (self.depth() + 1)
    }

    fn fits(&self, device: &Capabilities) -> bool {
        let Self { threads, rows, keys, width, form } = *self;
        let lines = keys * (width / 8 + 1);
        let vectors = match form {
            RowForm::Lone => keys * (width / 4 + 2) / 4 + threads + 2 * threads / width + 1,
            RowForm::Few => width + 4 * threads + threads / 4 + 8 * threads / width,
            RowForm::Blocks => self.slab() + rows / 4 * keys,
            RowForm::Units(MatrixUnits { open: true, shape: [_, n, _], .. }) => {
                2 * lines + rows * n / 4 + rows / 2
            }
            RowForm::Units(_) => lines + rows * (keys / 8 + keys / 4 + 2) + threads / 4 + 1,
        };
        vectors * 16 <= device.shared_memory && threads <= device.max_threads
    }
}
