//! Pointwise programs: each instruction runs over a cache-sized tile, and threads share the tiles.

mod code;
mod halves;
mod kernels;
mod machine;
mod math;
mod source;

use std::ops::Range;

use smallvec::SmallVec;
use tercet_core::{DType, Extent, Layout, Program, Result};

use self::code::Code;
pub(crate) use self::halves::widen as widen_halves;
pub(crate) use self::kernels::convert_slice;
use self::machine::Machine;
pub(crate) use self::math::{decay, exp};
pub(crate) use self::source::{Reader, Source};
use crate::memory::{Lease, scratch};
use crate::operand::Operand;
use crate::simd::{Isa, LINE, prefetch};
use crate::strided::{self, Grid};
use crate::{Context, parallel};

/// Runs `program`.
///
/// # Safety
/// The operands are those of a pointwise step, with the outputs locked for writing.
pub(crate) unsafe fn run(
    cx: &Context,
    program: &Program,
    inputs: &[Operand],
    outputs: &[Operand],
) -> Result<()> {
    let code = Code::new(program, inputs, true);
    let direct = outputs.iter().zip(&code.outputs).map(|(output, &slot)| {
        let mut replaced = (0..).zip(inputs).filter(|(_, input)| input.shares_buffer(output));
        slot >= code.first_result() && replaced.all(|(input, _)| code.is_spent(input, slot))
    });
    let job = Job { isa: cx.isa, direct: direct.collect(), code, inputs, outputs };
    match inputs.iter().find_map(Operand::transposed_axis) {
        Some(axis) => job.in_blocks(axis),
        None => job.in_order(),
    }
}

/// Writes the elements of `input`, as `dtype` and in row-major order, to `out`.
pub(crate) fn convert(cx: &Context, input: &Operand, dtype: DType, out: &mut [u8]) -> Result<()> {
    let layout = Layout::contiguous(input.layout().shape().clone());
    assert!(
        out.len() == layout.count() * dtype.size()
            && out.as_ptr().addr().is_multiple_of(dtype.size())
    );
    let program = Program::convert(input.dtype, dtype);
    // SAFETY: `out` is aligned, has the input's shape, and is borrowed exclusively.
    unsafe {
        let output = Operand::new(out.as_mut_ptr(), dtype, layout);
        run(cx, &program, std::slice::from_ref(input), &[output])
    }
}

/// The elements of `input`, as `dtype` and in row-major order.
pub(crate) fn packed(cx: &Context, input: &Operand, dtype: DType) -> Result<Lease<u8>> {
    let mut copy = cx.memory.take(input.layout().count() * dtype.size())?;
    convert(cx, input, dtype, &mut copy)?;
    Ok(copy)
}

/// Calls `consume` with `input`, or with a copy of it if it is not contiguous.
pub(crate) fn with_contiguous(
    cx: &Context,
    input: &Operand,
    consume: impl FnOnce(&Operand) -> Result<()>,
) -> Result<()> {
    if input.layout().is_contiguous() {
        return consume(input);
    }
    consume(&Operand::input(&packed(cx, input, input.dtype)?, input.dtype)?)
}

#[derive(Clone, Copy)]
struct Pace {
    /// The most elements that are computed at once.
    tile: usize,
    /// How many lines and elements on the memory lies that is asked for meanwhile.
    ahead: Option<[usize; 2]>,
}

/// Lines of consecutive positions, each one step along `axis` after the last.
#[derive(Clone, Copy)]
struct Lines {
    start: usize,
    axis: usize,
    /// The number of lines, and the length of each.
    shape: [usize; 2],
}

/// A pointwise step whose outputs may be written.
struct Job<'a> {
    isa: Isa,
    code: Code<'a>,
    inputs: &'a [Operand<'a>],
    outputs: &'a [Operand<'a>],
    /// Whether each output is computed where it is stored. One that replaces an input which is
    /// still needed waits in its register.
    direct: SmallVec<[bool; Program::MAX_OUTPUTS]>,
}

impl Job<'_> {
    /// From this length on, a tile stops at the end of a row, so that it is used where it lies.
    /// Shorter rows are gathered, many to a tile.
    const LONG_ROW: usize = 128;
    /// The rows and columns of a block of a transposed input, which fits the second-level cache.
    const BLOCK: [usize; 2] = [64, 1024];
    /// The number of elements from which operands are assumed not to be in the cache.
    const LARGE: usize = 1 << 20;

    /// Walks the elements in row-major order.
    fn in_order(&self) -> Result<()> {
        let (count, row) = (self.outputs[0].layout().count(), self.outputs[0].row().0);
        let operations = self.code.operations.len();
        // One operation streams by itself. Several leave memory idle between their loads, unless
        // the tiles are short and the next ones are asked for meanwhile.
        let pace = match operations > 1 && count >= Self::LARGE && row >= Self::LONG_ROW {
            true => Pace { tile: self.code.tile / 4, ahead: Some([0, self.code.tile / 2]) },
            false if row >= Self::LONG_ROW => Pace { tile: self.code.tile, ahead: None },
            false => Pace { tile: self.code.tile / row * row, ahead: None },
        };
        let grain = 64 * self.code.tile / operations.clamp(1, 4);
        // A thread that finishes early takes another's chunk out of that one's cache, so they are
        // smaller where there are enough for all. Small work does not ask, as that starts the pool.
        let plenty = count > grain && count >= grain * parallel::threads();
        let grain = if plenty { grain / 4 } else { grain };
        let grain = if row <= grain { grain / row * row } else { grain / pace.tile * pace.tile };
        let sizes = self.outputs[0].layout().shape();
        let axis = sizes.len().saturating_sub(2);
        parallel::share(count, grain, &|chunks| {
            let mut machine = Machine::new(self.isa, &self.code, count)?;
            for Range { mut start, end } in chunks {
                while start < end {
                    let shape = match (start % row, end - start) {
                        (_, left) if row < Self::LONG_ROW => [1, left],
                        (0, left) if left > row => {
                            [(left / row).min(sizes[axis] - start / row % sizes[axis]), row]
                        }
                        (column, left) => [1, left.min(row - column)],
                    };
                    // SAFETY: chunks are disjoint ranges of positions.
                    unsafe { self.compute(&mut machine, Lines { start, axis, shape }, pace, &[]) };
                    start += shape[0] * shape[1];
                }
            }
            Ok(())
        })
    }

    /// Walks blocks that span `axis` and the last axis. Inputs that follow `axis` in memory are
    /// transposed a block at a time.
    fn in_blocks(&self, axis: usize) -> Result<()> {
        let shape = self.outputs[0].layout().shape();
        let Extent { outer, len, inner } = Extent::around(shape, axis..axis + 1);
        let row = self.outputs[0].row().0;
        let height = len.min(Self::BLOCK[0]);
        let width = (Self::BLOCK[0] * Self::BLOCK[1] / height).min(self.code.tile).min(row);
        let pitch = width.next_multiple_of(LINE) + LINE / 4;
        let (down, between, across) = (len.div_ceil(height), inner / row, row.div_ceil(width));
        let staged = |input: &Operand| input.transposed_axis() == Some(axis);

        let pace = Pace { tile: self.code.tile / 4, ahead: Some([2, 0]) };
        let blocks = outer * down * between * across;
        parallel::share(blocks, parallel::grain(height * width), &|chunks| {
            let mut machine = Machine::new(self.isa, &self.code, width)?;
            let mut stages = SmallVec::<[_; Program::MAX_INPUTS]>::new();
            for input in self.inputs {
                let size = height * pitch * input.dtype.size();
                stages.push(staged(input).then(|| scratch::<u8>(size)).transpose()?);
            }
            for block in chunks.flatten() {
                let (rest, left) = (block / across, block % across * width);
                let (rest, middle) = (rest / between, rest % between);
                let (outer, top) = (rest / down, rest % down * height);
                let start = (outer * len + top) * inner + middle * row + left;
                let shape = [height.min(len - top), width.min(row - left)];
                let mut grids = [None; Program::MAX_OPERANDS];
                for ((input, stage), grid) in self.inputs.iter().zip(&mut stages).zip(&mut grids) {
                    let Some(stage) = stage else { continue };
                    let strides = [input.layout().strides()[axis], input.row().1];
                    let from = Grid { first: input.at(start), strides };
                    let to = *grid.insert(Grid::rows(stage.as_mut_ptr(), pitch));
                    // SAFETY: the block lies inside the input, and the stage has room for it.
                    unsafe { strided::copy(self.isa, input.dtype.size(), from, to, shape) };
                }
                // SAFETY: blocks are disjoint, and the stages hold this one.
                unsafe { self.compute(&mut machine, Lines { start, axis, shape }, pace, &grids) };
            }
            Ok(())
        })
    }

    /// Computes and stores `lines`, a tile at a time.
    ///
    /// # Safety
    /// The positions exist and are this thread's, and the pace's tiles fit the machine. Several
    /// lines lie within one row each. Any grid in `staged` holds the elements of that input.
    unsafe fn compute(
        &self,
        machine: &mut Machine,
        Lines { start: first, axis, shape: [lines, count] }: Lines,
        pace: Pace,
        staged: &[Option<Grid>],
    ) {
        // For each operand whose elements are adjacent: where they lie, and the size of one.
        let mut runs = [None; Program::MAX_OPERANDS];
        let mut streams = SmallVec::<[_; Program::MAX_OPERANDS]>::new();
        for (index, operand) in self.inputs.iter().chain(self.outputs).enumerate() {
            let size = operand.dtype.size();
            let strides = [operand.layout().strides().get(axis).copied().unwrap_or(0), 1];
            let adjacent = operand.adjacent(first, count).map(|first| Grid { first, strides });
            runs[index] = adjacent.or_else(|| *staged.get(index)?).map(|grid| (grid, size));
            if let Some((grid, ahead)) = adjacent.zip(pace.ahead) {
                streams.push((grid.skip(size, ahead), size));
            }
        }
        let (input_runs, output_runs) = runs.split_at(self.inputs.len());
        let outputs = || self.outputs.iter().zip(&self.code.outputs).zip(output_runs);
        let inner: usize = self.outputs[0].layout().shape().iter().skip(axis + 1).product();

        let (mut line, mut done) = (0, 0);
        while line < lines {
            let (start, len) = (first + line * inner + done, pace.tile.min(count - done));
            let place = |&(grid, size): &(Grid, usize)| grid.skip(size, [line, done]).first;
            for (slot, (input, run)) in (0..).zip(self.inputs.iter().zip(input_runs)) {
                match run {
                    Some(run) => machine.bind(slot, Some(place(run))),
                    // SAFETY: the caller vouches for the positions.
                    None => unsafe { machine.gather(slot, input, start, len) },
                }
            }
            for (((_, &slot), run), _) in outputs().zip(&self.direct).filter(|output| *output.1) {
                machine.bind(slot, run.as_ref().map(place));
            }
            let mut requests = streams.iter().map(|stream| prefetch(place(stream), len * stream.1));
            // SAFETY: every input is bound. Results are bound only to this thread's elements, and
            // to an input's only if it is spent.
            unsafe { machine.run(start, len, || _ = requests.next()) };
            requests.for_each(drop);
            for ((output, &slot), run) in outputs() {
                let values = machine.place(slot);
                // SAFETY: the elements are this thread's, and are written only if they are not
                // where the values lie.
                unsafe {
                    match run {
                        Some(run) if place(run) == values => {}
                        Some(run) => place(run).copy_from_nonoverlapping(values, len * run.1),
                        None => output.store(self.isa, start, len, values),
                    }
                }
            }
            (line, done) = if done + len < count { (line, done + len) } else { (line + 1, 0) };
        }
    }
}
