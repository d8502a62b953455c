//! Plans a product in tiles, for matrix products and convolutions alike.

use std::slice::from_ref;

use tercet_core::{Extent, Result, ensure, merge_axes};
use tercet_shaders::{
    FIRST_OUTPUT, Format, Join, MatmulFinish, MatmulTiled, MatmulUnits, ProductParams,
};

use super::{MAX_ELEMENTS, Map, Operand, Planner, Sheet};
use crate::driver::MatrixUnits;
use crate::rules::{MAX_FINISHED_PARTS, Product, THREADS, Tile};

/// A batch of products, ready for a tiled kernel.
pub(super) struct Tiling {
    pub(super) size: Product,
    pub(super) tile: Tile,
    /// The first element of each operand's matrix, over the shape of the result.
    pub(super) operands: [Operand; 2],
    pub(super) follows_k: [bool; 2],
    /// Whether each operand lies in aligned quads. Matrix units need aligned octets.
    pub(super) packed: [bool; 2],
    /// The channels in a block of a folded right operand, or 0.
    pub(super) folded: usize,
    /// The operands' strides, and the sizes of a folded one.
    pub(super) params: ProductParams,
}

impl Planner<'_> {
    /// The product, then `map` of it and `others`, which have the shape of the result.
    pub(super) fn tiles(
        &mut self,
        tiling: &Tiling,
        map: Option<Map>,
        others: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let Tiling { size, ref tile, .. } = *tiling;
        let part_len = size.k.div_ceil(self.rules.parts(size, tile));
        let part_len = part_len.next_multiple_of(tile.k as usize);
        let (parts, count) = (size.k.div_ceil(part_len), output.layout.count());
        if parts == 1 {
            self.tile_pass(tiling, part_len, map.unwrap_or_else(Map::identity), others, output);
            return Ok(());
        }

        let sums = count.saturating_mul(parts);
        ensure!(
            sums <= MAX_ELEMENTS,
            Limit,
            "matmul",
            "{sums} partial sums are too many for a GPU"
        );
        let partial = self.scratch(Format::F32, sums);
        self.tile_pass(tiling, part_len, Map::identity(), &[], &partial);
        let shape = tiling.operands[0].layout.shape();
        let inner = size.m * shape[shape.len() - 1];
        let extent = Extent { outer: count / inner, len: parts, inner };
        let (mut partial, mut parts) = (partial, parts);
        if parts > MAX_FINISHED_PARTS {
            let total =
                if map.is_some() { self.scratch(Format::F32, count) } else { output.clone() };
            self.reduce(Map::identity(), Join::Sum, from_ref(&partial), extent, &total);
            if map.is_none() {
                return Ok(());
            }
            (partial, parts) = (total, 1);
        }

        let mut all = [others, &[output.shaped(shape)]].concat();
        merge_axes(&mut Vec::from_iter(all.iter_mut().map(|operand| &mut operand.layout)));
        let lanes = if inner.is_multiple_of(4) { 4 } else { 1 };
        let mut sheet = Sheet::over(all[0].layout.shape(), lanes);
        sheet.work = sums;
        sheet.map(map.unwrap_or_else(Map::identity));
        if lanes == 4 {
            sheet.vectors(0, &partial)
        } else {
            sheet.elements(0, &partial)
        }
        let slots = (1..=others.len()).chain([FIRST_OUTPUT]);
        slots.zip(&all).for_each(|(slot, operand)| sheet.runs(slot, operand));
        let launch =
            MatmulFinish { threads: THREADS, parts: parts as u32, matrix_len: inner as u32 };
        self.launch(launch, sheet, count.div_ceil(lanes * THREADS as usize));
        Ok(())
    }

    fn tile_pass(
        &mut self,
        tiling: &Tiling,
        part_len: usize,
        map: Map,
        others: &[Operand],
        result: &Operand,
    ) {
        let Tiling { size, tile, follows_k: [left_follows_k, right_follows_k], .. } = *tiling;
        let Product { batch, m, n, k } = size;
        let shape = tiling.operands[0].layout.shape();
        let (row_len, parts) = (shape[shape.len() - 1], k.div_ceil(part_len));
        let mut sheet = Sheet::over(shape, 4);
        sheet.work = shape.count().saturating_mul(k) / if tile.units.is_some() { 256 } else { 64 };
        sheet.map(map);
        for (slot, operand) in tiling.operands.iter().enumerate() {
            match tile.units {
                Some(_) => sheet.vectors(slot, operand),
                None => sheet.quads(slot, operand, tiling.packed[slot]),
            }
        }
        // Quads start where their rows do, so they are runs only if they divide a row.
        let whole = row_len.is_multiple_of(4);
        for (slot, other) in (2..).zip(others) {
            if whole { sheet.runs(slot, other) } else { sheet.elements(slot, other) }
        }
        let aligned = whole && result.layout.offset().is_multiple_of(4);
        sheet.quads(FIRST_OUTPUT, result, aligned);

        let shared = ProductParams {
            m: m as u32,
            n: n as u32,
            k: k as u32,
            parts: parts as u32,
            part_len: part_len as u32,
            image_len: (batch * parts * m * row_len) as u32,
            ..tiling.params
        };
        let Tile { m: tile_m, n: tile_n, k: tile_k, each: [each_m, each_n], stages, .. } = tile;
        let (threads, groups) = (tile.threads(), tile.count(size) * parts);
        let (ragged_k, folded) = (!k.is_multiple_of(tile_k as usize), tiling.folded as u32);
        macro_rules! launch {
            ($kernel:ident { $($own:tt)* }) => {{
                let launch = $kernel {
                    threads, shared, tile_m, tile_n, tile_k, each_m, each_n,
                    left_follows_k, right_follows_k, ragged_k, folded, $($own)*
                };
                self.launch(launch, sheet, groups);
            }};
        }
        match tile.units {
            Some(MatrixUnits { shape: [unit_m, unit_n, unit_k], subgroup, .. }) => {
                launch!(MatmulUnits { subgroup, unit_m, unit_n, unit_k });
            }
            None => launch!(MatmulTiled { stages }),
        }
    }
}
