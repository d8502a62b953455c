//! The rules for matrix products and convolutions.

use tercet_shaders::Format;

use super::Rules;
use crate::driver::{Capabilities, MatrixUnits};

/// The sizes of a batch of matrix products.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub(crate) batch: usize,
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
}

/// The ways to compute a matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// One thread for each result.
    Direct,
    /// A sum of products, parallel within each result: for a vector operand, or few results.
    Reduction,
    /// Tiles, in registers or on matrix units.
    Tiled,
}

/// A part of k is long enough to pay for storing its result, and short enough to bound rounding
/// error and the length of a loop, which some software drivers cut off.
pub(super) const MIN_PART: usize = 128;
pub(crate) const MAX_PART: usize = 1 << 14;
/// The most parts that one thread adds up. More take a reduction.
pub(crate) const MAX_FINISHED_PARTS: usize = 16;

/// The cores of the largest GPUs, each of which runs whole workgroups.
const CORES: usize = 132;

/// The shape of a tiled product's workgroup.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub(crate) m: u32,
    pub(crate) n: u32,
    pub(crate) k: u32,
    /// The rows and columns of sums for each thread, or of units for each subgroup.
    pub(crate) each: [u32; 2],
    pub(crate) stages: u32,
    pub(crate) units: Option<MatrixUnits>,
}

/// The register tiles to choose from. Among equals the first wins.
const TILES: [Tile; 6] = [
    Tile::plain([128, 128, 16], [8, 8]),
    Tile::plain([128, 128, 8], [8, 8]),
    Tile::plain([64, 64, 16], [8, 4]),
    Tile::plain([32, 128, 16], [8, 4]),
    Tile::plain([16, 128, 16], [4, 4]),
    Tile::plain([128, 16, 16], [4, 4]),
];

/// The tiles on matrix units: subgroups down and across, units for each, and the depth in units.
const UNIT_TILES: [[u32; 5]; 4] =
    [[2, 4, 4, 4, 2], [2, 2, 4, 4, 2], [2, 2, 2, 2, 2], [1, 4, 1, 2, 4]];

/// Rules that force each tile.
pub(super) fn forced_tiles() -> impl Iterator<Item = String> {
    let plain = TILES.iter().map(|Tile { m, n, k, each: [each_m, each_n], .. }| {
        format!("matmul=2,units=0,tile_m={m},tile_n={n},tile_k={k},each_m={each_m},each_n={each_n}")
    });
    plain.chain(UNIT_TILES.iter().map(|[groups_m, groups_n, m, n, k]| {
        let groups = format!("groups_m={groups_m},groups_n={groups_n}");
        format!("matmul=2,units=1,{groups},units_m={m},units_n={n},units_k={k}")
    }))
}

impl Rules {
    /// The form of a matrix product.
    pub(crate) fn matmul(&self, size: Product, floats: bool) -> Form {
        let Product { batch, m, n, k } = size;
        let outputs = batch * m * n;
        let narrow = m.min(n) == 1 || m * n <= 64;
        match self.matmul {
            Some(0) if k <= 4096 => Form::Direct,
            Some(1) => Form::Reduction,
            Some(2) if floats => Form::Tiled,
            _ if k <= 64 && (narrow || outputs * k <= 1 << 20) => Form::Direct,
            _ if narrow => Form::Reduction,
            _ if floats => Form::Tiled,
            _ if k > 4096 || (k > 256 && outputs < 1 << 16) => Form::Reduction,
            _ => Form::Direct,
        }
    }

    /// Whether a convolution, as a product of this size, is computed in tiles and not directly.
    pub(crate) fn tiles_conv(&self, size: Product) -> bool {
        // Tiles need a copy of the input, which few filters or short ones cannot pay for.
        let usual = size.k > 32 && size.m >= 8;
        size.k > 4096 || self.conv.map_or(usual, |form| form == 1)
    }

    /// The matrix units for a product. A thin one cannot pay for operands that are `copied` only
    /// for their sake.
    pub(crate) fn product_units(
        &self,
        format: Format,
        size: Product,
        copied: bool,
        device: &Capabilities,
    ) -> Option<MatrixUnits> {
        self.units(format, !copied || size.m.min(size.n) >= 64, device)
    }

    /// The matrix units, if they take `format` and are `worthwhile`.
    pub(super) fn units(
        &self,
        format: Format,
        worthwhile: bool,
        device: &Capabilities,
    ) -> Option<MatrixUnits> {
        let takes = |units: &MatrixUnits| match format {
            Format::BF16 => units.bf16,
            _ => format == Format::F16,
        };
        device.units.filter(takes).filter(|_| self.units.map_or(worthwhile, |units| units == 1))
    }

    /// The tile of a tiled product, on `units` if any such tile fits.
    pub(crate) fn tile(
        &self,
        size: Product,
        units: Option<MatrixUnits>,
        device: &Capabilities,
    ) -> Tile {
        let cheaper = |a: &Tile, b: &Tile| a.best(size).1.total_cmp(&b.best(size).1);
        let on_units = units.and_then(|units| {
            let tile = |counts: [u32; 5]| Tile::of_units(counts, units);
            let legal = UNIT_TILES.into_iter().filter(|&counts| tile(counts).fits(device));
            let usual = legal.min_by(|&a, &b| cheaper(&tile(a), &tile(b)))?;
            let given = [self.groups_m, self.groups_n, self.units_m, self.units_n, self.units_k];
            Some([tile(std::array::from_fn(|i| given[i].unwrap_or(usual[i]))), tile(usual)])
        });
        let [forced, usual] = on_units.unwrap_or_else(|| {
            let legal = TILES.into_iter().filter(|tile| tile.fits(device));
            let usual = legal.min_by(cheaper).expect("the last tile fits any GPU");
            let forced = Tile {
                m: self.tile_m.unwrap_or(usual.m),
                n: self.tile_n.unwrap_or(usual.n),
                k: self.tile_k.unwrap_or(usual.k),
                each: [self.each_m.unwrap_or(usual.each[0]), self.each_n.unwrap_or(usual.each[1])],
                stages: self.stages.unwrap_or(usual.stages),
                units: None,
            };
            [forced, usual]
        });
        if forced.fits(device) { forced } else { usual }
    }

    /// The number of parts to split k into.
    pub(crate) fn parts(&self, size: Product, tile: &Tile) -> usize {
        self.parts
            .map_or_else(|| tile.best(size).0, |parts| parts as usize)
            .max(size.k.div_ceil(MAX_PART))
    }
}

impl Tile {
    const fn plain([m, n, k]: [u32; 3], each: [u32; 2]) -> Self {
        Self { m, n, k, each, stages: 1, units: None }
    }

    fn of_units([groups_m, groups_n, each_m, each_n, depth]: [u32; 5], units: MatrixUnits) -> Self {
        let [m, n, k] = units.shape;
        let sides = [groups_m * each_m * m, groups_n * each_n * n, depth * k];
        Self { units: Some(units), ..Self::plain(sides, [each_m, each_n]) }
    }

    /// The number of threads, or of subgroups on matrix units.
    fn workers(&self) -> u32 {
        let [m, n, _] = self.units.map_or([1; 3], |units| units.shape);
        self.m / (self.each[0] * m) * (self.n / (self.each[1] * n))
    }

    pub(crate) fn threads(&self) -> u32 {
        self.workers() * self.units.map_or(1, |units| units.subgroup)
    }

    /// The number of tiles that cover the results.
    pub(crate) fn count(&self, Product { batch, m, n, .. }: Product) -> usize {
        batch * m.div_ceil(self.m as usize) * n.div_ceil(self.n as usize)
    }

    fn fits(&self, device: &Capabilities) -> bool {
        let shared = match self.units {
            // A slab has an octet after each line, whichever way its lines run.
            Some(MatrixUnits { shape: [m, n, _], .. }) => {
                let slab = |side: u32| side * self.k * 2 + side.max(self.k) * 16;
                slab(self.m) + slab(self.n) + self.workers() * m * n * 4
            }
            None => self.stages * ((self.m + self.n) * self.k * 4 + 128),
        };
        // On units the threads fetch whole lines at a time. Otherwise they pair up down the rows.
        let divides = match self.units {
            Some(_) => 8 * self.threads() >= self.m.max(self.n).max(self.k),
            None => (self.m / self.each[0]).is_multiple_of(2),
        };
        divides && shared <= device.shared_memory && self.threads() <= device.max_threads
    }

    /// The number of parts of k with which the product is fastest, and its time.
    fn best(&self, size: Product) -> (usize, f64) {
        // Those that just fill the cores so many times, and then a few.
        let filling = [1, 2, 3, 4, 8].map(|times| times * CORES / self.count(size));
        let most = (size.k / MIN_PART).max(1);
        let choices = [1, 2, 3].into_iter().chain(filling).map(|parts| parts.clamp(1, most));
        let timed = choices.map(|parts| (parts, self.micros(size, parts)));
        timed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are choices")
    }

    /// An estimate of the time on an H100. The busiest core computes its tiles, and waits for
    /// memory once a slab for as many of them as it holds together.
    fn micros(&self, size: Product, parts: usize) -> f64 {
        let (area, part_len) = ((self.m * self.n) as usize, size.k.div_ceil(parts));
        let tiles = (self.count(size) * parts).div_ceil(CORES);
        let waves = tiles.div_ceil(((1 << 15) / area).clamp(1, 4));
        // Multiply-adds in a microsecond, what each line of a slab costs in them, the wait that
        // nothing hides, and the least time in which a slab can follow another.
        let [rate, load, wait, least] =
            if self.units.is_some() { [3.35e6, 140.0, 0.0, 0.7] } else { [2.3e5, 12.0, 0.25, 0.0] };
        let slab = f64::from(self.k) * (area as f64 + load * f64::from(self.m + self.n)) / rate;
        let slabs = (part_len.div_ceil(self.k as usize) + 3) as f64;
        let sums = (size.batch * size.m * size.n) as f64 * parts as f64;
        let joining = if parts > 1 { 4.0 + sums / 4e5 } else { 0.0 };
        slabs * (tiles as f64 * slab + waves as f64 * wait).max(waves as f64 * least) + joining
    }
}
