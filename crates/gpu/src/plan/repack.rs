//! Plans copies into the aligned blocks that tiled kernels load.

use tercet_core::Result;
use tercet_shaders::{FIRST_OUTPUT, Pattern, Repack};

use super::{Operand, Planner, Sheet};
use crate::rules::THREADS;

/// A copy in which `axis` counts blocks of `lanes` elements, which are adjacent.
pub(super) struct Blocks {
    pub(super) axis: usize,
    pub(super) lanes: usize,
    /// The start and the length of what is taken of the last three axes, if not all of them.
    pub(super) crop: Option<[(isize, usize); 3]>,
}

impl Blocks {
    /// The copy's sizes, in blocks.
    fn sizes(&self, source: &Operand) -> Vec<usize> {
        let mut sizes = source.layout.shape().to_vec();
        sizes[self.axis] = sizes[self.axis].div_ceil(self.lanes);
        let cropped = sizes.iter_mut().rev().zip(self.crop.iter().flatten().rev());
        cropped.for_each(|(size, &(_, len))| *size = len);
        sizes
    }

    /// The copy's elements.
    pub(super) fn count(&self, source: &Operand) -> usize {
        self.sizes(source).into_iter().fold(self.lanes, usize::saturating_mul)
    }
}

/// An operand as lines along one axis, which are to be copied into aligned runs of 16 bytes.
pub(super) struct Lines {
    /// The lines without their repeats, with that axis moved last.
    pub(super) distinct: Operand,
    axis: usize,
}

impl Lines {
    pub(super) fn of(operand: &Operand, axis: usize) -> Self {
        let mut layout = operand.layout.clone();
        let mut order: Vec<_> = (0..layout.rank()).filter(|&other| other != axis).collect();
        for &other in order.iter().filter(|&&other| operand.layout.strides()[other] == 0) {
            layout = layout.slice(other, 0, 1, 1);
        }
        order.push(axis);
        Self { distinct: operand.with_layout(layout.permute(&order)), axis }
    }

    fn blocks(&self) -> Blocks {
        let lanes = 16 / self.distinct.format.size();
        Blocks { axis: self.distinct.layout.rank() - 1, lanes, crop: None }
    }

    /// The copy's elements.
    pub(super) fn count(&self) -> usize {
        self.blocks().count(&self.distinct)
    }
}

impl Planner<'_> {
    /// A copy of `operand` whose `lines` are aligned, and have zeros to the end of their last run.
    pub(super) fn align(&mut self, operand: &Operand, lines: &Lines) -> Result<Operand> {
        let copy = self.repack(&lines.distinct, &lines.blocks())?;
        let stride = |(size, stride)| if size == 1 { 0 } else { stride };
        let mut strides: Vec<_> = copy.layout.axes().map(stride).collect();
        strides.pop();
        strides.insert(lines.axis, 1);
        copy.with_axes(operand.layout.shape().iter().copied().zip(strides))
    }

    /// Copies `source`, with zeros wherever it has no element. The copy must have room. Its layout
    /// gives the first element of each block.
    pub(super) fn repack(&mut self, source: &Operand, blocks: &Blocks) -> Result<Operand> {
        let (sizes, count) = (blocks.sizes(source), blocks.count(source));
        let copy = self.scratch(source.format, count);
        let mut sheet = Sheet::beside(&sizes, blocks.lanes);
        sheet.work = count;
        sheet.elements(0, &source.raw());
        sheet.bind(FIRST_OUTPUT, &copy.raw(), Pattern::Packed);
        let shape = source.layout.shape();
        let [(start_z, len_z), (start_y, len_y), (start_x, len_x)] = match blocks.crop {
            Some(crop) => [0, 1, 2].map(|i| (crop[i].0 as u32, shape[shape.len() - 3 + i] as u32)),
            None => [(0, u32::MAX); 3],
        };
        let launch = Repack {
            threads: THREADS,
            block_axis: (shape.len() - 1 - blocks.axis) as u32,
            len: shape[blocks.axis] as u32,
            start_x,
            start_y,
            start_z,
            len_x,
            len_y,
            len_z,
        };
        self.launch(launch, sheet, count.div_ceil(blocks.lanes * THREADS as usize));
        let mut stride = count;
        copy.with_axes(sizes.iter().map(|&size| {
            stride /= size;
            (size, stride as isize)
        }))
    }
}
