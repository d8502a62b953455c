//! Runs lowered code on one tile after another.

use smallvec::SmallVec;
use tercet_core::{Program, Result};

use super::code::{Code, REGISTER, Slot};
use super::kernels::{self, Call};
use crate::memory::{Lease, scratch};
use crate::operand::{Operand, Piece};
use crate::scalar::{computed, with_bits};
use crate::simd::{Isa, LINE};

/// One thread's registers for one step.
pub(super) struct Machine<'a> {
    isa: Isa,
    code: &'a Code<'a>,
    /// Where the current tile of each slot lies: in its register, or in an operand.
    places: SmallVec<[*mut u8; 16]>,
    /// What each input's register holds, so that a broadcast is expanded once and not every time.
    held: [Option<Piece>; Program::MAX_INPUTS],
    registers: *mut u8,
    _memory: Lease<u8>,
}

impl<'a> Machine<'a> {
    /// The spare line keeps registers from competing for the same cache sets.
    const PITCH: usize = REGISTER + LINE;

    /// A machine for a step of `count` elements.
    pub(super) fn new(isa: Isa, code: &'a Code<'a>, count: usize) -> Result<Self> {
        let registers = code.registers.iter().max().map_or(0, |&last| usize::from(last) + 1);
        let mut memory = scratch::<u8>(registers * Self::PITCH)?;
        let program = code.program;
        let constants = memory.chunks_mut(Self::PITCH).skip(program.inputs().len());
        for (register, constant) in constants.zip(program.constants()) {
            with_bits!(computed(constant.dtype()).size(), B => {
                let tile = &mut bytemuck::cast_slice_mut(register)[..count.min(code.tile)];
                tile.fill(constant.bits() as B)
            });
        }
        let (places, held, registers) = (SmallVec::new(), Default::default(), memory.as_mut_ptr());
        let mut machine = Self { isa, code, places, held, registers, _memory: memory };
        machine.places =
            (0..code.registers.len() as Slot).map(|slot| machine.register(slot)).collect();
        Ok(machine)
    }

    fn register(&self, slot: Slot) -> *mut u8 {
        self.registers
            .wrapping_add(usize::from(self.code.registers[usize::from(slot)]) * Self::PITCH)
    }

    /// Makes `place`, or else its register, the home of `slot`'s next tile.
    pub(super) fn bind(&mut self, slot: Slot, place: Option<*mut u8>) {
        self.places[usize::from(slot)] = place.unwrap_or_else(|| self.register(slot));
    }

    /// Where `slot`'s tile lies.
    pub(super) fn place(&self, slot: Slot) -> *mut u8 {
        self.places[usize::from(slot)]
    }

    /// Gathers the `len` elements of `input` from `start` into the register of `slot`.
    ///
    /// # Safety
    /// The positions exist and fit a tile, and `input` is the same at every call for this slot.
    pub(super) unsafe fn gather(&mut self, slot: Slot, input: &Operand, start: usize, len: usize) {
        self.bind(slot, None);
        let piece = Some(input.piece(start, len)).filter(|piece| piece.len() == len);
        if piece.is_none() || piece != self.held[usize::from(slot)] {
            // SAFETY: the positions exist, and a register holds a tile.
            unsafe { input.load(self.isa, start, len, self.place(slot)) };
            self.held[usize::from(slot)] = piece;
        }
    }

    /// Computes the `len` elements from position `start`, calling `between` before each operation.
    ///
    /// # Safety
    /// They fit a tile. Every input is bound to that many elements, and any result that is bound
    /// outside its register has that many to itself, or shares them with inputs that are
    /// [spent](Code::is_spent).
    #[inline]
    pub(super) unsafe fn run(&mut self, start: usize, len: usize, mut between: impl FnMut()) {
        let results = &self.places[self.code.first_result().into()..];
        for (operation, &out) in self.code.operations.iter().zip(results) {
            between();
            let operands = operation.operands.map(|slot| self.place(slot).cast_const());
            // SAFETY: programs are typed, and a result never shares its place with its operands.
            unsafe { kernels::apply(self.isa, operation, Call { out, operands, start, len }) };
        }
    }
}
