//! Plans attention and its gradients.

use tercet_core::{Result, ensure};
use tercet_shaders::{
    Attention, AttentionFew, AttentionLone, AttentionMerge, AttentionOpen, AttentionParams,
    AttentionUnits, BlockConstants, FIRST_OUTPUT, Format, HeadConstants, KeyGradient,
    QueryGradient,
};

use super::{MAX_ELEMENTS, Operand, Planner, Sheet};
use crate::driver::MatrixUnits;
use crate::rules::{Heads, RowForm, RowTile, THREADS};

/// The slot of the mask.
const MASK: usize = 3;

impl Planner<'_> {
    /// One pass, and if that is over parts of the keys, a second that joins them.
    pub(super) fn attention(
        &mut self,
        scale: f64,
        causal_offset: isize,
        inputs: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let (operands, mask) = inputs.split_at(3);
        let (size, shared) = sizes(scale, causal_offset, operands)?;
        let (Heads { keys: seen, width, .. }, count) = (size, output.layout.count());
        let last = operands[0].layout.rank() - 1;

        let units = self.rules.attention_units(output.format, size, self.device);
        let aligned = operands.iter().all(|operand| operand.packs_along(last, 8));
        let tile = self.rules.row_tile(size, units.filter(|_| aligned), self.device);
        let part_len = seen.div_ceil(self.rules.key_parts(size, &tile));
        let part_len = part_len.next_multiple_of(tile.keys as usize);
        let parts = seen.div_ceil(part_len);
        let sums = count.saturating_mul(parts);
        let fits = parts == 1 || sums.saturating_mul(2) <= MAX_ELEMENTS;
        ensure!(fits, Limit, "attention", "{sums} partial sums are too many for a GPU");
        let partial = (parts > 1)
            .then(|| [sums, sums / width * 2].map(|count| self.scratch(Format::F32, count)));

        let mut sheet = sheet_of(size, operands, mask, matches!(tile.form, RowForm::Units(_)));
        let result = partial.as_ref().map_or(output, |[means, _]| means);
        bind_lines(&mut sheet, FIRST_OUTPUT, result, width);
        partial.iter().for_each(|[_, summaries]| sheet.elements(FIRST_OUTPUT + 1, summaries));
        let shared = AttentionParams { parts: parts as u32, part_len: part_len as u32, ..shared };
        self.attend(tile, shared, sheet, tile.count(size) * parts);

        if let Some([means, summaries]) = &partial {
            let mut sheet = Sheet::over(&[count], 1);
            sheet.work = sums;
            sheet.elements(0, means);
            sheet.elements(1, summaries);
            sheet.elements(FIRST_OUTPUT, output);
            let launch =
                AttentionMerge { threads: THREADS, width: shared.width, parts: shared.parts };
            self.launch(launch, sheet, count.div_ceil(THREADS as usize));
        }
        Ok(())
    }

    fn attend(&mut self, tile: RowTile, shared: AttentionParams, sheet: Sheet, groups: usize) {
        let RowTile { threads, rows, keys, width, form } = tile;
        match form {
            RowForm::Lone => {
                let (quads, each) = (width / 4, keys * width / 4 / threads);
                self.launch(AttentionLone { threads, shared, rows, quads, each }, sheet, groups);
            }
            RowForm::Few => {
                self.launch(
                    AttentionFew { threads, shared, rows, quads: width / 4 },
                    sheet,
                    groups,
                );
            }
            RowForm::Blocks => {
                self.launch(Attention { threads, shared, form: blocks(tile) }, sheet, groups);
            }
            RowForm::Units(MatrixUnits {
                shape: [unit_m, unit_n, unit_k], subgroup, open, ..
            }) => {
                let form = HeadConstants {
                    subgroup,
                    unit_m,
                    unit_n,
                    unit_k,
                    rows,
                    each_m: rows * subgroup / (threads * unit_m),
                    tile_keys: keys,
                    tile_width: width,
                };
                match open {
                    true => self.launch(AttentionOpen { threads, shared, form }, sheet, groups),
                    false => self.launch(AttentionUnits { threads, shared, form }, sheet, groups),
                }
            }
        }
    }

    pub(super) fn attention_gradient(
        &mut self,
        scale: f64,
        causal_offset: isize,
        of_keys: bool,
        inputs: &[Operand],
        outputs: &[Operand],
    ) -> Result<()> {
        let (size, shared) = sizes(scale, causal_offset, inputs)?;
        let mut sheet = sheet_of(size, &inputs[..3], &inputs[5..], false);
        sheet.work = sheet.work.saturating_mul(2);
        for (slot, operand) in (MASK + 1..).zip(&inputs[3..5]) {
            sheet.quads(slot, operand, operand.packs_along(operand.layout.rank() - 1, 4));
        }
        bind_lines(&mut sheet, FIRST_OUTPUT, &outputs[0], size.features);
        bind_lines(&mut sheet, FIRST_OUTPUT + 1, &outputs[1], if of_keys { size.width } else { 4 });

        // A workgroup's own lines are keys in the second step, and it sums whole ones of both kinds.
        let rows = if of_keys { shared.keys as usize } else { size.rows };
        let size = Heads { rows, width: size.width.max(size.features), ..size };
        let tile = self.rules.block_tile(size, self.device);
        let (threads, form, groups) = (tile.threads, blocks(tile), tile.count(size));
        match of_keys {
            true => self.launch(KeyGradient { threads, shared, form }, sheet, groups),
            false => self.launch(QueryGradient { threads, shared, form }, sheet, groups),
        }
        Ok(())
    }
}

/// The sizes of the queries, keys and values that `inputs` start with, with all keys in one part.
fn sizes(scale: f64, causal_offset: isize, inputs: &[Operand]) -> Result<(Heads, AttentionParams)> {
    let shape = inputs[0].layout.shape();
    let last = shape.len() - 1;
    let [group, queries, features] = [2, 1, 0].map(|back| shape[last - back]);
    let [keys, width] = [1, 0].map(|back| inputs[2].layout.shape()[last - back]);
    // Kernels add a query's position to an offset of up to `keys`.
    ensure!(
        queries + keys <= MAX_ELEMENTS,
        Limit,
        "attention",
        "{queries} queries and {keys} keys together are past a GPU's limit of {MAX_ELEMENTS}"
    );
    let (batch, rows) = (shape[..last - 2].iter().product(), group * queries);
    let seen = queries.saturating_add_signed(causal_offset).clamp(1, keys);
    let params = AttentionParams {
        keys: keys as u32,
        width: width as u32,
        scale: (scale as f32).to_bits(),
        causal_offset: causal_offset as u32,
        parts: 1,
        part_len: keys as u32,
    };
    Ok((Heads { batch, rows, keys: seen, features, width }, params))
}

/// A sheet with the queries, the keys and the values, and the mask if there is one.
fn sheet_of(size: Heads, operands: &[Operand], mask: &[Operand], on_units: bool) -> Sheet {
    let shape = operands[0].layout.shape();
    let mut sheet = Sheet::beside(shape, 4);
    let pairs = (size.batch * size.rows).saturating_mul(size.keys);
    sheet.work = pairs.saturating_mul(size.features + size.width) / 64;
    for (slot, operand) in operands.iter().enumerate() {
        match on_units {
            true => sheet.vectors(slot, operand),
            false => sheet.quads(slot, operand, operand.packs_along(shape.len() - 1, 4)),
        }
    }
    mask.iter().for_each(|mask| sheet.elements(MASK, mask));
    sheet
}

/// Binds a result with lines of `len`.
fn bind_lines(sheet: &mut Sheet, slot: usize, result: &Operand, len: usize) {
    sheet.quads(slot, result, len.is_multiple_of(4) && result.layout.offset().is_multiple_of(4));
}

fn blocks(tile: RowTile) -> BlockConstants {
    let RowTile { threads, rows, keys, width, .. } = tile;
    let members = threads * 4 / rows;
    BlockConstants {
        rows,
        members,
        each_keys: keys / members,
        each_quads: width / 4 / members,
        depth: tile.depth(),
        value_lines: keys.min(1 << (tile.slab() * 4 / width).ilog2()),
    }
}
