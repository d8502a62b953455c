//! Plans reductions and scans. Both cut long lines into chunks, and treat the chunks' totals as a
//! smaller problem of the same kind.

use std::slice::from_ref;

use tercet_core::{Extent, Extreme};
use tercet_shaders::{FIRST_OUTPUT, Format, Join, Reduce, Scan};

use super::{Map, Operand, Planner, Sheet};
use crate::rules::{Lines, THREADS};

/// One pass of a reduction.
struct Pass<'a> {
    map: Map<'a>,
    join: Join,
    /// The format of the program's result.
    format: Format,
    inputs: &'a [Operand],
    extent: Extent,
    /// Where each input value came from, if an earlier pass of an arg-reduction found them.
    earlier: Option<&'a Operand>,
}

impl<'a> Pass<'a> {
    fn plain(join: Join, input: &'a Operand, extent: Extent) -> Self {
        let (format, inputs) = (input.format, from_ref(input));
        Self { map: Map::identity(), join, format, inputs, extent, earlier: None }
    }
}

impl Planner<'_> {
    pub(super) fn reduce(
        &mut self,
        map: Map,
        join: Join,
        inputs: &[Operand],
        extent: Extent,
        output: &Operand,
    ) {
        self.reduce_all(
            Pass { map, join, format: output.format, inputs, extent, earlier: None },
            output,
        );
    }

    pub(super) fn arg_reduce(
        &mut self,
        extreme: Extreme,
        input: &Operand,
        extent: Extent,
        output: &Operand,
    ) {
        let join = if extreme == Extreme::Max { Join::ArgMax } else { Join::ArgMin };
        self.reduce_all(Pass::plain(join, input, extent), output);
    }

    pub(super) fn scan(&mut self, join: Join, input: &Operand, extent: Extent, output: &Operand) {
        let lanes = self.rules.line_lanes(input.format.size(), extent).min(4);
        let lines = self.rules.scan(extent, lanes);
        let carries = (lines.chunks > 1).then(|| {
            let chunks = Extent { len: lines.chunks, ..extent };
            let [totals, carries] =
                [(); 2].map(|()| self.scratch(input.format.widened(), count(chunks)));
            let summing = Lines { unroll: 4, ..lines };
            self.reduce_chunks(
                Pass::plain(join, input, extent),
                lanes,
                summing,
                Some(&totals),
                None,
            );
            self.scan(join, &totals, chunks, &carries);
            carries
        });

        let mut sheet = Sheet::over(input.layout.shape(), lanes);
        // The runs of a line start where it does, and two teams must not share a vector.
        if extent.inner == 1 && extent.outer > 1 && !extent.len.is_multiple_of(lanes) {
            sheet.misalign();
        }
        sheet.runs(0, input);
        carries.iter().for_each(|carries| sheet.elements(1, carries));
        sheet.runs(FIRST_OUTPUT, output);
        let launch = Scan {
            threads: THREADS,
            join,
            format: input.format,
            across: extent.inner > 1,
            unroll: if extent.inner > 1 { 8 } else { 1 },
            outer: extent.outer as u32,
            len: extent.len as u32,
            inner: extent.inner as u32,
            chunks: lines.chunks as u32,
            chunk_len: lines.chunk_len as u32,
            team_log2: lines.team_log2,
        };
        self.launch(launch, sheet, groups(extent, lanes, lines));
    }

    fn reduce_all(&mut self, pass: Pass, output: &Operand) {
        let (join, finds) = (pass.join, matches!(pass.join, Join::ArgMax | Join::ArgMin));
        let widest = pass.inputs.iter().map(|input| input.format.size()).max().unwrap_or(4);
        let lanes = self.rules.line_lanes(widest, pass.extent);
        let lines = self.rules.reduce(pass.extent, lanes);
        if lines.chunks == 1 {
            let (values, positions) =
                if finds { (None, Some(output)) } else { (Some(output), None) };
            return self.reduce_chunks(pass, lanes, lines, values, positions);
        }
        let chunks = Extent { len: lines.chunks, ..pass.extent };
        let values = self.scratch(pass.format.widened(), count(chunks));
        let positions = finds.then(|| self.scratch(Format::U32, count(chunks)));
        self.reduce_chunks(pass, lanes, lines, Some(&values), positions.as_ref());
        let earlier = positions.as_ref();
        self.reduce_all(Pass { earlier, ..Pass::plain(join, &values, chunks) }, output);
    }

    fn reduce_chunks(
        &mut self,
        pass: Pass,
        lanes: usize,
        lines: Lines,
        values: Option<&Operand>,
        positions: Option<&Operand>,
    ) {
        let Pass { map, join, format, inputs, extent, earlier } = pass;
        let mut sheet = Sheet::over(inputs[0].layout.shape(), lanes);
        sheet.map(map);
        inputs.iter().enumerate().for_each(|(slot, input)| sheet.runs(slot, input));
        for (slot, operand) in [(1, earlier), (FIRST_OUTPUT, values), (FIRST_OUTPUT + 1, positions)]
        {
            operand.iter().for_each(|operand| sheet.elements(slot, operand));
        }
        let launch = Reduce {
            threads: THREADS,
            join,
            format,
            across: extent.inner > 1,
            unroll: lines.unroll,
            outer: extent.outer as u32,
            len: extent.len as u32,
            inner: extent.inner as u32,
            chunks: lines.chunks as u32,
            chunk_len: lines.chunk_len as u32,
            team_log2: lines.team_log2,
        };
        self.launch(launch, sheet, groups(extent, lanes, lines));
    }
}

fn count(Extent { outer, len, inner }: Extent) -> usize {
    outer * len * inner
}

fn groups(extent: Extent, lanes: usize, lines: Lines) -> usize {
    let jobs = extent.outer * lines.chunks * extent.inner.div_ceil(lanes);
    jobs.div_ceil((THREADS >> lines.team_log2) as usize)
}
