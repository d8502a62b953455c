//! Plans softmax and the norms, which rescale whole rows.

use tercet_shaders::{FIRST_OUTPUT, Norm, NormGradient, Softmax};

use super::{Operand, Planner, Sheet};
use crate::rules::{Rows, THREADS};

impl Planner<'_> {
    pub(super) fn softmax(
        &mut self,
        len: usize,
        logarithm: bool,
        input: &Operand,
        output: &Operand,
    ) {
        let (sheet, shape, groups) = self.rows(len, [(0, input)], output);
        let Rows { count: rows, team_log2, held, streams } = shape;
        let (one_axis, len) = (one_axis(input, len), len as u32);
        let launch =
            Softmax { threads: THREADS, held, streams, one_axis, logarithm, rows, len, team_log2 };
        self.launch(launch, sheet, groups);
    }

    pub(super) fn norm(&mut self, norm: &tercet_core::Norm, inputs: &[Operand], output: &Operand) {
        let slots =
            (0..).zip([true, norm.scale, norm.bias]).filter(|slot| slot.1).map(|slot| slot.0);
        let (sheet, shape, groups) = self.rows(norm.len, slots.zip(inputs), output);
        let Rows { count: rows, team_log2, held, streams } = shape;
        let (len, centre, epsilon) =
            (norm.len as u32, norm.centre, (norm.epsilon as f32).to_bits());
        let one_axis = one_axis(&inputs[0], norm.len);
        let launch = Norm {
            threads: THREADS,
            held,
            streams,
            one_axis,
            centre,
            rows,
            len,
            team_log2,
            epsilon,
        };
        self.launch(launch, sheet, groups);
    }

    pub(super) fn norm_gradient(
        &mut self,
        norm: &tercet_core::Norm,
        inputs: &[Operand],
        outputs: &[Operand],
    ) {
        let (mut sheet, shape, groups) =
            self.rows(norm.len, inputs.iter().enumerate(), &outputs[0]);
        sheet.elements(FIRST_OUTPUT + 1, &outputs[1]);
        let launch = NormGradient {
            threads: THREADS,
            centre: norm.centre,
            rows: shape.count,
            len: norm.len as u32,
            team_log2: shape.team_log2,
            epsilon: (norm.epsilon as f32).to_bits(),
        };
        self.launch(launch, sheet, groups);
    }

    fn rows<'a>(
        &self,
        len: usize,
        inputs: impl IntoIterator<Item = (usize, &'a Operand)>,
        output: &Operand,
    ) -> (Sheet, Rows, usize) {
        let mut inputs = inputs.into_iter().peekable();
        let shape = inputs.peek().expect("the values come first").1.layout.shape();
        // Runs start where their row does, so they are aligned only if they divide it.
        let wide = [self.rules.lanes(output.format.size()), self.rules.lanes(4)];
        let lanes = wide.into_iter().find(|&lanes| len.is_multiple_of(lanes)).unwrap_or(1);
        let mut sheet = Sheet::over(shape, lanes);
        inputs.for_each(|(slot, input)| sheet.runs(slot, input));
        sheet.runs(FIRST_OUTPUT, output);
        let rows = self.rules.rows(shape.count() / len, len, lanes);
        (sheet, rows, rows.count.div_ceil(THREADS >> rows.team_log2) as usize)
    }
}

fn one_axis(input: &Operand, len: usize) -> bool {
    input.layout.shape().last() == Some(&len)
}
