//! Softmax and norms. Each row is read from memory once, and its later passes run in cache.

use bytemuck::cast_slice_mut;
use tercet_core::{Norm, Op, Program, Result};

use crate::join::join_line;
use crate::memory::{Lease, scratch};
use crate::operand::Operand;
use crate::pointwise::{Reader, Source, convert_slice};
use crate::real::{Real, with_real};
use crate::simd::{Level, prefetch, vectorize, with_level};
use crate::{Context, parallel};

/// The most values that are summed in their own type. It bounds the rounding error. Rows that are
/// shorter are handled several at a time.
const RUN: usize = 512;

/// What is done to each row.
#[derive(Clone, Copy)]
enum Rescale {
    Softmax { log: bool },
    Norm(Norm),
}

/// Runs an [`Op::Softmax`] or an [`Op::Norm`].
pub(crate) fn rows(cx: &Context, op: &Op, inputs: &[Operand], out: &mut [u8]) -> Result<()> {
    let (rescale, len) = match *op {
        Op::Softmax { len, log, .. } => (Rescale::Softmax { log }, len),
        Op::Norm(norm) => (Rescale::Norm(norm), norm.len),
        _ => return Err(op.unsupported()),
    };
    with_real!(inputs[0].dtype, T => rows_as::<T>(cx, rescale, len, inputs, out))
}

fn rows_as<T: Real>(
    cx: &Context,
    rescale: Rescale,
    len: usize,
    inputs: &[Operand],
    out: &mut [u8],
) -> Result<()> {
    let (dtype, size) = (inputs[0].dtype, inputs[0].dtype.size());
    let copy = Program::convert(dtype, dtype);
    let source = |input| Source::new(cx, &copy, std::slice::from_ref(input));
    let sources: Vec<_> = inputs.iter().map(source).collect::<Result<_>>()?;
    let block = (RUN / len).max(1) * len;
    parallel::fill(out, parallel::grain(block) * block * size, &|pieces| {
        let line = |source| Ok(Line { reader: Source::reader(source)?, copy: None });
        let mut lines: Vec<Line<T>> = sources.iter().map(line).collect::<Result<_>>()?;
        let mut wide = dtype.is_half().then(|| scratch::<T>(block)).transpose()?;
        for (first, out) in pieces {
            let starts = (first / size..).step_by(block);
            for (start, out) in starts.zip(out.chunks_mut(block * size)) {
                let (count, mut operands) = (out.len() / size, [&[][..]; 3]);
                for (operand, line) in operands.iter_mut().zip(&mut lines) {
                    *operand = line.read(start, count, block)?;
                }
                let results = match &mut wide {
                    Some(wide) => &mut wide[..count],
                    None => cast_slice_mut(out),
                };
                with_level!(cx.isa, simd => rescale.rows(simd, len, operands, results));
                if let Some(wide) = &wide {
                    let halves = cast_slice_mut::<_, u16>(out);
                    convert_slice(cx.isa, (&wide[..count], T::DTYPE), (halves, dtype));
                }
            }
        }
        Ok(())
    })
}

/// One thread's way to see any stretch of an input as a slice.
struct Line<'a, T> {
    reader: Reader<'a, T>,
    copy: Option<Lease<T>>,
}

impl<T: Real> Line<'_, T> {
    /// The `len` values from `start`. No call asks for more than `most`.
    fn read(&mut self, start: usize, len: usize, most: usize) -> Result<&[T]> {
        if let Some(values) = self.reader.in_place(start, len) {
            return Ok(values);
        }
        let copy = self.copy.take().map_or_else(|| scratch(most), Ok)?;
        let copy = &mut self.copy.insert(copy)[..len];
        self.reader.stream(start, len, 1, |done, values| {
            copy[done..][..values.len()].copy_from_slice(values);
        });
        Ok(copy)
    }
}

impl Rescale {
    fn rows<S: Level, T: Real>(self, simd: S, len: usize, operands: [&[T]; 3], out: &mut [T]) {
        vectorize!(simd, {
            for (row, out) in out.chunks_exact_mut(len).enumerate() {
                let [values, first, second] =
                    operands.map(|values| values.get(row * len..(row + 1) * len).unwrap_or(&[]));
                match self {
                    Self::Softmax { log } => softmax::<S, T>(log, values, out),
                    Self::Norm(norm) => normalise(&norm, values, first, second, out),
                }
            }
        })
    }
}

#[inline(always)]
fn softmax<S: Level, T: Real>(log: bool, values: &[T], out: &mut [T]) {
    // A NaN need not win here, as it reaches the sum anyway.
    let greatest = join_line(values, T::LEAST, |a, b| if a > b { a } else { b });
    let total = map_and_sum(
        values,
        out,
        #[inline(always)]
        |value| (value - greatest).exp::<S>(),
    );
    if log {
        let shift = T::nearest(total.ln());
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = value - greatest - shift);
    } else {
        let factor = T::nearest(total.recip());
        out.iter_mut().for_each(|out| *out = out.times(factor));
    }
}

/// `first` and `second` are whichever of the scale and the bias there are.
#[inline(always)]
fn normalise<T: Real>(norm: &Norm, values: &[T], first: &[T], second: &[T], out: &mut [T]) {
    let (count, mut total) = (values.len() as f64, 0.0);
    if norm.centre {
        for run in values.chunks(RUN) {
            total += join_line(run, T::ZERO, T::plus).into();
        }
    }
    let mean = T::nearest(total / count);
    let squares = map_and_sum(values, out, |value| (value - mean).times(value - mean));
    let factor = T::nearest((squares / count + norm.epsilon).sqrt().recip());
    let pairs = out.iter_mut().zip(values.iter().map(|&value| (value - mean).times(factor)));
    match (norm.scale, norm.bias) {
        (false, false) => pairs.for_each(|(out, y)| *out = y),
        (true, false) => pairs.zip(first).for_each(|((out, y), &scale)| *out = y.times(scale)),
        (false, true) => pairs.zip(first).for_each(|((out, y), &bias)| *out = y.plus(bias)),
        (true, true) => {
            for ((out, y), (&scale, &bias)) in pairs.zip(first.iter().zip(second)) {
                *out = y.times(scale).plus(bias);
            }
        }
    }
}

/// Writes the `term` of each value to `out`, and sums them. What follows the values, which is
/// usually the next row, is fetched meanwhile.
#[inline(always)]
fn map_and_sum<T: Real>(values: &[T], out: &mut [T], term: impl Fn(T) -> T) -> f64 {
    let mut total = 0.0;
    for (run, out) in values.chunks(RUN).zip(out.chunks_mut(RUN)) {
        prefetch(run.as_ptr().wrapping_add(values.len()), size_of_val(run));
        for (out, &value) in out.iter_mut().zip(run) {
            *out = term(value);
        }
        total += join_line(out, T::ZERO, T::plus).into();
    }
    total
}
