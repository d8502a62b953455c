//! The input of a reduction, a scan or a scatter: a program's values, computed as they are read.

use std::marker::PhantomData;

use bytemuck::Pod;
use tercet_core::{Layout, Program, Result};

use super::code::Code;
use super::machine::Machine;
use crate::Context;
use crate::memory::Lease;
use crate::operand::Operand;
use crate::scalar::{Scalar, computed};
use crate::simd::{Isa, prefetch};

/// A program with one output, and its inputs.
pub(crate) struct Source<'a> {
    isa: Isa,
    code: Code<'a>,
    inputs: Vec<Operand<'a>>,
    count: usize,
    /// Whether the values lie in the first input just as they are read, so need no tiles.
    is_stored: bool,
    _copies: Vec<Lease<u8>>,
}

impl<'a> Source<'a> {
    /// Transposed inputs are copied first, since readers walk in row-major order.
    pub(crate) fn new(cx: &Context, program: &'a Program, inputs: &[Operand<'a>]) -> Result<Self> {
        let shape = inputs[0].layout().shape();
        assert!(inputs.iter().map(|input| &input.dtype).eq(program.inputs()));
        assert!(inputs.iter().all(|input| input.layout().shape() == shape));
        let (mut inputs, mut copies) = (inputs.to_vec(), Vec::new());
        for input in &mut inputs {
            if input.transposed_axis().is_some() {
                let mut copy = super::packed(cx, input, input.dtype)?;
                let layout = Layout::contiguous(shape.clone());
                // SAFETY: the copy has this shape, and lives unchanged as long as the operand.
                *input = unsafe { Operand::new(copy.as_mut_ptr(), input.dtype, layout) };
                copies.push(copy);
            }
        }
        let code = Code::new(program, &inputs, false);
        let is_stored = code.outputs[0] == 0 && inputs[0].layout().is_contiguous();
        Ok(Self { isa: cx.isa, code, inputs, count: shape.count(), is_stored, _copies: copies })
    }

    /// Calls `consume` with `values` as a source.
    pub(crate) fn over<T: Scalar, R>(
        cx: &Context,
        values: &[T],
        consume: impl FnOnce(&Source) -> Result<R>,
    ) -> Result<R> {
        let copy = Program::convert(T::DTYPE, T::DTYPE);
        consume(&Source::new(cx, &copy, &[Operand::input(values, T::DTYPE)?])?)
    }

    /// The most elements that can be read at once.
    pub(crate) fn tile(&self) -> usize {
        self.code.tile
    }

    /// A reader for one thread. `T` is the type that the output is computed in.
    pub(crate) fn reader<T: Pod>(&self) -> Result<Reader<'_, T>> {
        let program = self.code.program;
        assert_eq!(computed(program.dtype(program.outputs()[0])).size(), size_of::<T>());
        let machine = Machine::new(self.isa, &self.code, self.count)?;
        Ok(Reader { source: self, machine, element: PhantomData })
    }
}

/// One thread's window onto a [`Source`].
pub(crate) struct Reader<'a, T> {
    source: &'a Source<'a>,
    machine: Machine<'a>,
    element: PhantomData<T>,
}

impl<'a, T: Pod> Reader<'a, T> {
    /// The `len` values from position `start`, if they lie in memory just as they are read.
    pub(crate) fn in_place(&self, start: usize, len: usize) -> Option<&'a [T]> {
        let Source { code, inputs, count, .. } = self.source;
        assert!(len > 0 && start + len <= *count);
        let first = inputs[0].adjacent(start, len).filter(|_| code.outputs[0] == 0)?;
        // SAFETY: the range was just checked and is adjacent, and an output that is the first
        // input's own place has the type that it is stored in.
        Some(unsafe { std::slice::from_raw_parts(first.cast(), len) })
    }

    /// The `len` values from position `start`: at most a tile.
    pub(crate) fn read(&mut self, start: usize, len: usize) -> &[T] {
        let Source { code, inputs, count, .. } = self.source;
        assert!((1..=code.tile).contains(&len) && start + len <= *count);
        // SAFETY: the range was just checked, results stay in their registers, and the output's
        // place holds `len` values of `T` until the next read.
        unsafe {
            for (slot, input) in (0..).zip(inputs) {
                match input.adjacent(start, len) {
                    None => self.machine.gather(slot, input, start, len),
                    place => self.machine.bind(slot, place),
                }
            }
            self.machine.run(start, len, || {});
            std::slice::from_raw_parts(self.machine.place(code.outputs[0]).cast(), len)
        }
    }

    /// Hints that the `len` values from `start`, which exist, will be read soon.
    #[inline]
    pub(crate) fn prefetch(&self, start: usize, len: usize) {
        for input in &self.source.inputs {
            if let Some(first) = input.adjacent(start, len) {
                prefetch(first, len * input.dtype.size());
            }
        }
    }

    /// Calls `visit` with the `len` values from `start`, in pieces that are a multiple of `unit`
    /// long, except perhaps the last. It is also told how many values came before.
    #[inline]
    pub(crate) fn stream(
        &mut self,
        start: usize,
        len: usize,
        unit: usize,
        mut visit: impl FnMut(usize, &[T]),
    ) {
        if self.source.is_stored {
            return visit(0, &self.source.inputs[0].elements()[start..][..len]);
        }
        let step = self.source.tile() / unit * unit;
        for done in (0..len).step_by(step) {
            visit(done, self.read(start + done, step.min(len - done)));
        }
    }
}
