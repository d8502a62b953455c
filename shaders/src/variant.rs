//! Everything that a pipeline depends on.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use tercet_core::{DType, Program, ScalarOp, Value};

use crate::catalogue::{FIRST_CONSTANT, FIRST_RESULT, Reach};
use crate::{FIRST_OUTPUT, Format, Kernel, Launch, Pattern, SLOTS};

impl Format {
    /// The format of `dtype`, or `None` if GPUs lack it.
    pub fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::Bool => Self::Bool,
            DType::U8 => Self::U8,
            DType::I8 => Self::I8,
            DType::I32 => Self::I32,
            DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            _ => return None,
        })
    }

    /// The bytes that one element takes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 => 8,
        }
    }

    /// Whether values are floats.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32)
    }

    /// The integer format of the same size, which moves every bit pattern unchanged.
    pub fn raw(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            _ => Self::I64,
        }
    }

    /// The format of whole words that holds every value of this one.
    pub fn widened(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::Bool | Self::U8 | Self::I8 | Self::U16 => Self::I32,
            _ => self,
        }
    }
}

/// How a kernel reaches the buffer in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// How elements are stored.
    pub format: Format,
    /// How the lanes of a run lie.
    pub pattern: Pattern,
    /// The words in one vector access: 1, 2 or 4.
    pub width: u8,
    /// Whether an element's index is just the offset plus its position.
    pub flat: bool,
    /// For an input that is overwritten in place, the slot of that output. WebGPU lets a buffer be
    /// bound only once in that case.
    pub alias: Option<u8>,
}

impl Access {
    /// Whether `slot` is written in pieces of a word, which takes atomics.
    pub(crate) fn is_atomic(self, slot: usize) -> bool {
        slot >= FIRST_OUTPUT && self.pattern != Pattern::Packed && self.format.size() < 4
    }

    /// The slot's two fields, as `common/slots` reads them. An empty slot has zeros.
    fn fields(self) -> [u32; 2] {
        [self.format.into(), 8 | u32::from(self.flat) << 2 | u32::from(self.pattern)]
    }
}

/// How a kernel walks its operands.
#[derive(Clone, Copy, Debug)]
pub struct Gait {
    /// The number of axes.
    pub rank: usize,
    /// The elements in a run.
    pub lanes: usize,
    /// Whether a run can pass the end of a row.
    pub ragged: bool,
    /// Whether any operand is reached in strided runs.
    pub strided: bool,
    /// Whether the device's own conversion to f16 rounds to nearest.
    pub rounds_halves: bool,
}

/// One instruction of a [`Code`], with its operands as register numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub(crate) op: ScalarOp,
    pub(crate) source: Format,
    pub(crate) result: Format,
    pub(crate) operands: [u8; 3],
}

/// The structure of a pointwise program, without the values of its constants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Code {
    pub(crate) inputs: u8,
    pub(crate) constants: u8,
    pub(crate) lines: SmallVec<[Line; 8]>,
    pub(crate) results: SmallVec<[u8; Program::MAX_OUTPUTS]>,
}

impl Code {
    /// The structure of `program`, or `None` if it uses a type that GPUs lack.
    pub fn of(program: &Program) -> Option<Self> {
        let register = |value: &Value| match *value {
            Value::Input(index) => index,
            Value::Constant(index) => FIRST_CONSTANT as u8 + index,
            Value::Result(index) => FIRST_RESULT as u8 + index,
        };
        let lines = program.instructions().iter().map(|instruction| {
            let values = instruction.operands();
            let result = Format::of(instruction.dtype())?;
            let source = values.first().map_or(Some(result), |&a| Format::of(program.dtype(a)))?;
            let operands = std::array::from_fn(|i| values.get(i).map_or(0, register));
            Some(Line { op: instruction.op(), source, result, operands })
        });
        Some(Self {
            inputs: program.inputs().len() as u8,
            constants: program.constants().len() as u8,
            lines: lines.collect::<Option<_>>()?,
            results: program.outputs().iter().map(register).collect(),
        })
    }

    /// The program that passes its one input on.
    pub fn identity() -> Self {
        Self { inputs: 1, results: SmallVec::from_slice(&[0]), ..Self::default() }
    }

    /// The program that applies `op` to two inputs of one format.
    pub fn binary(op: ScalarOp, format: Format) -> Self {
        let line = Line { op, source: format, result: format, operands: [0, 1, 0] };
        let results = SmallVec::from_slice(&[FIRST_RESULT as u8]);
        Self { inputs: 2, constants: 0, lines: SmallVec::from_slice(&[line]), results }
    }
}

/// A kernel with everything fixed that is compiled into a pipeline: structure and types, but no
/// sizes and no scalars.
#[derive(Clone, Debug)]
pub struct Variant {
    pub(crate) kernel: &'static Kernel,
    /// In the order of `Kernel::constant_names`.
    pub(crate) constants: SmallVec<[u32; 24]>,
    pub(crate) slots: [Option<Access>; SLOTS],
    pub(crate) code: Code,
}

impl Variant {
    /// The variant that `launch` needs. Most of `gait` counts only for kernels that have a walk, and
    /// `code` for those with a program.
    pub fn new<L: Launch>(
        launch: &L,
        slots: [Option<Access>; SLOTS],
        gait: Gait,
        code: Code,
    ) -> Self {
        let kernel = L::KERNEL;
        let mut constants = launch.constants();
        for field in 0..2 {
            let value = |access: &Option<Access>| access.map_or(0, |access| access.fields()[field]);
            let word = |side: &[Option<Access>]| {
                side.iter().rev().fold(0, |all, one| all << 4 | value(one))
            };
            constants.extend(slots.chunks(FIRST_OUTPUT).map(word));
        }
        constants.push(gait.rounds_halves.into());
        if kernel.walks() {
            let packed = slots.iter().flatten().any(|access| access.pattern == Pattern::Packed);
            constants.extend([gait.rank as u32, gait.lanes as u32]);
            constants.extend([gait.ragged, packed, gait.strided].map(u32::from));
        }
        if kernel.reach == Reach::Program {
            let results = code.results.iter().rev().fold(0, |all, &one| all << 8 | u32::from(one));
            let outputs = code.results.len() as u32;
            constants.extend([code.inputs.into(), code.constants.into(), outputs, results]);
        }
        Self { kernel, constants, slots, code }
    }

    /// The kernel.
    pub fn kernel(&self) -> &'static Kernel {
        self.kernel
    }

    /// How each slot is reached, if it is used.
    pub fn slots(&self) -> &[Option<Access>; SLOTS] {
        &self.slots
    }

    /// The format that its matrix units take, if it uses any.
    pub fn unit_format(&self) -> Option<Format> {
        self.slots[0].filter(|_| self.kernel.uses_units()).map(|access| access.format)
    }

    /// The value of the constant that shaders know as `name`.
    pub fn constant(&self, name: &str) -> Option<u32> {
        let index = self.kernel.constant_names().iter().position(|known| known == name)?;
        Some(self.constants[index])
    }

    fn key(&self) -> impl Eq + Hash {
        (self.kernel.name, &self.constants, &self.slots, &self.code)
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Variant {}

impl Hash for Variant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
