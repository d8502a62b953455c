//! Plans products of a matrix's rows with vectors.

use tercet_core::Result;
use tercet_shaders::{FIRST_OUTPUT, Matvec, MatvecParams};

use super::repack::Lines;
use super::{Map, Operand, Planner, Sheet};

impl Planner<'_> {
    /// `matrix` is `[rows, len]` with adjacent columns, and `vector` is `[1, len]`. `map` is of the
    /// product and `others`.
    pub(super) fn matvec(
        &mut self,
        [matrix, vector]: [&Operand; 2],
        map: Option<Map>,
        others: &[Operand],
        output: &Operand,
    ) -> Result<()> {
        let (mut sheet, shared) = self.for_vectors(1, vector, map, others, output)?;
        let lanes = 16 / matrix.format.size();
        let aligned = matrix.packs_along(1, lanes);
        if aligned {
            sheet.vectors(0, matrix)
        } else {
            sheet.elements(0, matrix)
        }
        let (teams, unroll) =
            self.rules.matvec(output.layout.count(), (shared.len as usize).div_ceil(lanes));
        let launch = Matvec {
            threads: teams.threads,
            shared,
            team: teams.team,
            rows: teams.rows,
            unroll,
            aligned,
            stride: matrix.layout.strides()[0] as u32,
        };
        self.launch(launch, sheet, teams.groups(shared.rows as usize, 1));
        Ok(())
    }

    /// A sheet with all but the matrix, which comes before `slot`. Vectors `[count, len]` that do
    /// not lie in aligned runs of 16 bytes are copied first.
    pub(super) fn for_vectors(
        &mut self,
        slot: usize,
        vectors: &Operand,
        map: Option<Map>,
        others: &[Operand],
        output: &Operand,
    ) -> Result<(Sheet, MatvecParams)> {
        let vectors = match vectors.packs_along(1, 16 / vectors.format.size()) {
            true => vectors.clone(),
            false => self.align(vectors, &Lines::of(vectors, 1))?,
        };
        let (shape, count) = (vectors.layout.shape(), output.layout.count());
        let mut sheet = Sheet::over(others.first().unwrap_or(output).layout.shape(), 1);
        sheet.work = count.saturating_mul(shape[1]) / 4;
        sheet.map(map.unwrap_or_else(Map::identity));
        sheet.vectors(slot, &vectors);
        (slot + 1..).zip(others).for_each(|(slot, other)| sheet.elements(slot, other));
        sheet.elements(FIRST_OUTPUT, output);
        let params = MatvecParams {
            rows: (count / shape[0]) as u32,
            len: shape[1] as u32,
            vectors: shape[0] as u32,
            vector_stride: vectors.layout.strides()[0] as u32,
        };
        Ok((sheet, params))
    }
}
