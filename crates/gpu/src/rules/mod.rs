//! Every rule that picks a kernel or its shape, and the means to override them.
//!
//! The numbers come from sweeps on an H100 (`tercet-bench --rules`). Nothing is timed at run time,
//! so start-up is instant and a step always gets the same kernels.

mod attention;
mod products;
mod vectors;

use std::str::FromStr;

use tercet_core::{Error, ErrorKind, Extent, Result};

pub(crate) use self::attention::{Heads, RowForm, RowTile};
pub(crate) use self::products::{Form, MAX_FINISHED_PARTS, MAX_PART, Product, Tile};
pub(crate) use self::vectors::Teams;
use crate::driver::Capabilities;

/// The workgroup size of kernels that have no reason for another. WebGPU allows no more.
pub(crate) const THREADS: u32 = 256;
/// The threads that keep the largest GPUs busy. Lines are split into chunks to reach this many.
const BUSY_THREADS: usize = 1 << 18;
/// The most values that one thread joins in sequence, which bounds rounding error.
const MAX_SERIAL: usize = 256;
/// The most work in a dispatch, and enough for a batch. It is 69 GFLOP of an `f32` product, which the
/// slowest integrated GPUs finish well within the two seconds that a desktop's watchdog allows.
pub(crate) const MAX_WORK: usize = 1 << 29;

macro_rules! overrides {
    ($($(#[$doc:meta])* $name:ident: $allowed:pat,)*) => {
        /// Overrides of the rules that choose kernels, for tests and tuning. The default has none.
        ///
        /// It parses from comma-separated `name=value` pairs. An override holds wherever it is
        /// legal, and never changes a result beyond rounding, except that `factored=1` is wrong on
        /// a device that flushes subnormal halves. The names follow the kernels, so they may change
        /// between releases; the error for an unknown one lists them all.
        ///
        /// ```
        /// let rules: tercet_gpu::Rules = "tile_m=64,tile_n=64,tile_k=8".parse()?;
        /// assert_ne!(rules, tercet_gpu::Rules::default());
        /// # Ok::<(), tercet_core::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Rules {
            $($(#[$doc])* $name: Option<u32>,)*
        }

        impl Rules {
            fn set(&mut self, name: &str, value: u32) -> Option<()> {
                match (name, value) {
                    $((stringify!($name), $allowed) => self.$name = Some(value),)*
                    _ => return None,
                }
                Some(())
            }

            const CHOICES: &str = concat!($(" ", stringify!($name), "=", stringify!($allowed), ";"),*);
        }
    };
}

overrides! {
    /// 0 moves one element at a time.
    vectors: 0..=1,
    /// The workgroup size of the pointwise kernel, and of attention for a few rows.
    threads: 64 | 128 | 256 | 512 | 1024,
    /// The width in runs of the pointwise kernel's tiles for transposed inputs; 0 does without tiles.
    tile_runs: 0 | 2 | 4 | 8 | 16 | 32,
    /// The rows that neighbouring threads of a tile take.
    stacked_rows: 1 | 2 | 4 | 8 | 16 | 32,
    /// The logarithm of the threads that share a chunk of a line.
    team_log2: 0..=8,
    /// The most runs of a chunk that one thread takes.
    serial: 2..=4096,
    /// The runs that a thread loads at a time.
    unroll: 1 | 2 | 4 | 8,
    /// The most elements of a row that a thread holds.
    held: 8 | 16 | 32 | 64,
    /// The keys in a chunk of a scatter.
    scatter_chunk: 2..=1024,
    /// 1 sorts even short rows by radix.
    radix: 0..=1,
    /// 0 for the direct matrix product, 1 for a reduction, 2 for tiles, 3 for rows times a vector.
    matmul: 0..=3,
    /// The rows that a team multiplies by a vector.
    team_rows: 1 | 2 | 4 | 8,
    /// 1 takes scales and shifts out of the sums of a quantised product in f16.
    factored: 0..=1,
    /// The rows of a matrix product's tile.
    tile_m: 16 | 32 | 64 | 128 | 256,
    /// Its columns.
    tile_n: 16 | 32 | 64 | 128 | 256,
    /// The depth of its slabs.
    tile_k: 4 | 8 | 16 | 32,
    /// The rows for each thread.
    each_m: 4 | 8 | 16,
    /// The columns for each thread.
    each_n: 4 | 8 | 16,
    /// The slabs in shared memory.
    stages: 1..=2,
    /// 0 does without matrix units, and 1 uses them wherever they can be.
    units: 0..=1,
    /// 0 keeps attention to what all matrix units can do.
    open: 0..=1,
    /// The subgroups down the rows of a tile on matrix units.
    groups_m: 1 | 2 | 4 | 8,
    /// Those across its columns.
    groups_n: 1 | 2 | 4 | 8,
    /// The units down the rows for each subgroup.
    units_m: 1 | 2 | 4 | 8,
    /// Those across the columns, or across a block of keys.
    units_n: 1 | 2 | 4 | 8,
    /// The depth of a slab in units.
    units_k: 1 | 2 | 4 | 8,
    /// 0 for direct convolution, 1 for a product in tiles.
    conv: 0..=1,
    /// The rows that a workgroup of attention takes without matrix units.
    attention_rows: 1 | 4 | 8 | 32 | 64,
    /// The parts that k, or the keys, are split into.
    parts: 1..=1024,
    /// The dispatches that a launch is cut into.
    slices: 1..=64,
}

impl FromStr for Rules {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut rules = Self::default();
        for pair in text.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
            let set =
                pair.split_once('=').and_then(|(name, value)| rules.set(name, value.parse().ok()?));
            let detail = || format!("`{pair}` is none of:{}", Self::CHOICES);
            set.ok_or_else(|| Error::new(ErrorKind::Argument, "rules", detail()))?;
        }
        Ok(rules)
    }
}

/// Rules that force one kernel variant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forced {
    /// The rules as text.
    pub name: String,
    /// The ops that they affect: `pointwise`, `reduce`, `scan`, `sort`, `softmax`, `norm`,
    /// `index`, `matmul`, `conv`, `attention` or `quant`.
    pub family: &'static str,
    /// The rules.
    pub rules: Rules,
}

impl Rules {
    /// Rules that between them force every variant that the default rules can choose, so that
    /// small tests reach what is otherwise kept for large or awkward inputs.
    pub fn forced() -> Vec<Forced> {
        let fixed = [
            ("pointwise", "vectors=0,slices=2"),
            ("pointwise", "tile_runs=8"),
            ("reduce", "team_log2=8,unroll=1"),
            ("reduce", "team_log2=1,serial=4,unroll=4,slices=2"),
            ("reduce", "vectors=0,team_log2=0"),
            ("scan", "team_log2=8,slices=2"),
            ("scan", "team_log2=1,serial=3"),
            ("sort", "radix=1,slices=2"),
            ("softmax", "team_log2=2,held=8"),
            ("softmax", "team_log2=8"),
            ("norm", "team_log2=2,held=8"),
            ("norm", "team_log2=8"),
            ("index", "radix=1,scatter_chunk=3"),
            ("index", "vectors=0,slices=2"),
            ("index", "unroll=4"),
            ("matmul", "matmul=0"),
            ("matmul", "matmul=1"),
            ("matmul", "matmul=2,parts=3,slices=2"),
            ("matmul", "matmul=3,team_rows=4,team_log2=3"),
            ("conv", "conv=0"),
            ("conv", "conv=1,units=0"),
            ("conv", "conv=1,units=1"),
            ("conv", "conv=1,parts=2"),
            ("attention", "units=0,attention_rows=1,parts=2"),
            ("attention", "units=0,attention_rows=4,parts=3"),
            ("attention", "units=0,attention_rows=8"),
            ("attention", "units=0,attention_rows=32"),
            ("attention", "units=0,attention_rows=64"),
            ("attention", "units=1,parts=2,groups_m=8,slices=2"),
            ("attention", "units=1,open=0"),
            ("quant", "team_log2=3,team_rows=8,factored=0"),
            ("quant", "factored=1"),
        ];
        let tiles = products::forced_tiles().map(|text| ("matmul", text));
        let all = fixed.into_iter().map(|(family, text)| (family, text.to_owned())).chain(tiles);
        let parse = |name: &str| name.parse().expect("the names above are known");
        all.map(|(family, name)| Forced { family, rules: parse(&name), name }).collect()
    }

    /// The dispatches that a launch with this much work is cut into. Each leaves part of the device
    /// idle as it ends, so a discrete GPU takes longer ones.
    pub(crate) fn slices(&self, work: usize, device: &Capabilities) -> usize {
        let usual = work.div_ceil(MAX_WORK).div_ceil(if device.discrete { 8 } else { 1 });
        self.slices.map_or(usual.max(1), |slices| slices as usize)
    }

    /// The elements in a run, when the widest is `size` bytes: one 16-byte access, but no fewer
    /// than the four that fill a word of bytes.
    pub(crate) fn lanes(&self, size: usize) -> usize {
        if self.vectors == Some(0) { 1 } else { (16 / size).max(4) }
    }

    /// The same for a reduction or a scan. Across lines they must divide `inner`, and each needs
    /// shared memory.
    pub(crate) fn line_lanes(&self, size: usize, extent: Extent) -> usize {
        match extent {
            Extent { inner: 1, len, .. } if len >= 32 => self.lanes(size),
            Extent { inner: 1, len, .. } if len >= 8 || len == 4 => self.lanes(4),
            Extent { inner, .. } if inner.is_multiple_of(4) => self.lanes(4),
            _ => 1,
        }
    }

    /// The pointwise kernel's workgroup size, and its tile if an input is transposed with these
    /// sides: the width in runs, and the stacked rows.
    pub(crate) fn pointwise(
        &self,
        transposed: Option<[usize; 2]>,
        device: &Capabilities,
    ) -> (u32, Option<[u32; 2]>) {
        let threads = self.threads.unwrap_or(THREADS).min(device.max_threads.min(1024) / 64 * 64);
        let threads = 1 << threads.ilog2();
        let runs = transposed.map_or(0, |sides| {
            self.tile_runs.unwrap_or(if sides.iter().all(|&side| side >= 16) { 8 } else { 0 })
        });
        let stacked = |runs: u32| self.stacked_rows.unwrap_or(8).min(threads / runs);
        (threads, (runs > 0).then(|| [runs, stacked(runs)]))
    }

    /// How a reduction shares out its lines.
    pub(crate) fn reduce(&self, extent: Extent, lanes: usize) -> Lines {
        let (jobs, runs) = jobs_and_runs(extent, lanes);
        // Few jobs get large teams, to finish sooner. Many get small ones, with less to join.
        let each = if jobs * runs >= 16 * BUSY_THREADS { 8 } else { 4 };
        let mut team = runs.div_ceil(each).next_power_of_two();
        if extent.inner > 1 {
            // Neighbouring threads take neighbouring columns first, up to a cache line or four.
            team = team.min(THREADS as usize / (extent.inner / lanes).next_power_of_two().min(32));
        }
        // A second pass is put off, but a line that needs one anyway is cut finely.
        let splits = extent.inner == 1 && runs > 16 * THREADS as usize;
        self.lines(extent, lanes, team, if splits { 4 } else { 16 })
    }

    /// How a scan shares out its lines. Splitting a line costs a second read, so it comes later
    /// than for a reduction.
    pub(crate) fn scan(&self, extent: Extent, lanes: usize) -> Lines {
        let (jobs, runs) = jobs_and_runs(extent, lanes);
        if extent.inner > 1 {
            Self { team_log2: None, ..*self }.lines(extent, lanes, 1, 32)
        } else {
            let least = if jobs >= 256 { MAX_SERIAL } else { 8 };
            self.lines(extent, lanes, runs.next_power_of_two(), least)
        }
    }

    /// Splits lines until the device is busy, but gives no thread fewer than `least` runs.
    fn lines(&self, extent: Extent, lanes: usize, team: usize, least: usize) -> Lines {
        let (jobs, runs) = jobs_and_runs(extent, lanes);
        let team_log2 = self.team_log2.unwrap_or(team.min(THREADS as usize).ilog2());
        let usual = (jobs * runs).div_ceil(BUSY_THREADS).clamp(least, MAX_SERIAL);
        let chunk_runs =
            (self.serial.map_or(usual, |serial| serial as usize) << team_log2).min(runs);
        let chunk_len = if extent.inner > 1 { chunk_runs } else { chunk_runs * lanes };
        let unroll = self.unroll.unwrap_or(if chunk_runs >> team_log2 >= 2 { 4 } else { 1 });
        Lines { team_log2, chunk_len, chunks: extent.len.div_ceil(chunk_len), unroll }
    }

    /// How `count` rows of `len` are shared out, for the ops that rescale rows.
    pub(crate) fn rows(&self, count: usize, len: usize, lanes: usize) -> Rows {
        // Many rows get small teams, with less to merge. Few get large ones, to finish sooner.
        let each = if count * len >= 16 * BUSY_THREADS { 16 } else { lanes };
        let team = len.div_ceil(each).next_power_of_two().min(THREADS as usize);
        let team_log2 = self.team_log2.unwrap_or(team.ilog2());
        let runs = (len / lanes).div_ceil(1 << team_log2);
        let held = runs.next_power_of_two().min(self.held.unwrap_or(32) as usize / lanes);
        Rows { count: count as u32, team_log2, held: held as u32, streams: runs > held }
    }

    /// The runs that each thread of a gather copies, out of `runs` in all.
    pub(crate) fn gather_unroll(&self, runs: usize) -> u32 {
        self.unroll.unwrap_or(if runs >= 8 * BUSY_THREADS { 4 } else { 1 })
    }

    /// The keys in each chunk of a scatter pass that moves `runs` runs in all.
    pub(crate) fn scatter_chunk(&self, runs: usize) -> usize {
        let usual = (runs / (2 * BUSY_THREADS)).clamp(8, 32);
        self.scatter_chunk.map_or(usual, |chunk| chunk as usize)
    }

    /// Whether rows of `len` keys are sorted by radix rather than by counting ranks.
    pub(crate) fn sorts_by_radix(&self, len: usize) -> bool {
        self.radix == Some(1) || len > 512
    }
}

/// The number of independent lines of runs, and the runs in each.
fn jobs_and_runs(Extent { outer, len, inner }: Extent, lanes: usize) -> (usize, usize) {
    if inner > 1 { (outer * inner / lanes, len) } else { (outer, len.div_ceil(lanes)) }
}

/// How the middle axis of an extent is shared out among threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lines {
    pub(crate) team_log2: u32,
    pub(crate) chunk_len: usize,
    pub(crate) chunks: usize,
    pub(crate) unroll: u32,
}

/// How rows are shared out among teams, and how many runs a thread holds at a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    pub(crate) count: u32,
    pub(crate) team_log2: u32,
    pub(crate) held: u32,
    pub(crate) streams: bool,
}
