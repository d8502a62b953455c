//! Lowers a program to operations on registers, each of which holds one tile of a value.

use smallvec::SmallVec;
use tercet_core::{Constant, DType, Program, ScalarOp, Value};

use crate::operand::Operand;
use crate::scalar::computed;

/// The bytes in a register. A program's few live registers fit the first-level cache together.
pub(super) const REGISTER: usize = 4096;

/// Names a value: the inputs come first, then the constants, then one for each operation.
/// There are fewer than 128. Every step is lowered anew, so small types matter to small steps.
pub(super) type Slot = u8;

/// One pass over a tile. Half types appear only in casts to and from `f32`, and in copies, which
/// are casts to the same type.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub(super) op: ScalarOp,
    /// The type of the last operand.
    pub(super) from: DType,
    pub(super) to: DType,
    pub(super) operands: [Slot; 3],
    /// Which operand has one value throughout, if any. A kernel need read only one element of it.
    pub(super) uniform: Option<u8>,
    /// Whether an `Add` or `Sub` of `f32` first multiplies its second operand by a third, which is
    /// uniform. It rounds twice, as two passes would.
    pub(super) scaled: bool,
}

impl Operation {
    pub(super) fn new(op: ScalarOp, from: DType, to: DType) -> Self {
        Self { op, from, to, operands: [0; 3], uniform: None, scaled: false }
    }

    fn reads(&self) -> &[Slot] {
        &self.operands[..self.op.arity() + usize::from(self.scaled)]
    }
}

/// A lowered program.
pub(crate) struct Code<'a> {
    pub(super) program: &'a Program,
    pub(super) operations: SmallVec<[Operation; 8]>,
    pub(super) outputs: SmallVec<[Slot; Program::MAX_OUTPUTS]>,
    /// The register of each slot.
    pub(super) registers: SmallVec<[u8; 32]>,
    /// The most elements in a tile.
    pub(super) tile: usize,
}

/// The slots that hold a value so far. They differ only for the half types.
#[derive(Clone, Copy, Default)]
struct Forms {
    stored: Option<Slot>,
    computed: Option<Slot>,
    /// A varying `f32` and a uniform one, which are not multiplied until their product is needed.
    factors: Option<[Slot; 2]>,
}

struct Lowering<'a> {
    code: Code<'a>,
    values: SmallVec<[Forms; 16]>,
    /// A bit for each slot that has one value throughout.
    uniform: u128,
}

impl<'a> Code<'a> {
    /// Code whose outputs are left in the type that they are computed in, unless `store` is set.
    pub(crate) fn new(program: &'a Program, inputs: &[Operand], store: bool) -> Self {
        let (operations, outputs, registers) = Default::default();
        let code = Self { program, operations, outputs, registers, tile: 0 };
        let broadcast = |input: &Operand| input.layout().strides().iter().all(|&step| step == 0);
        let uniform = inputs.iter().map(broadcast).chain(program.constants().iter().map(|_| true));
        let uniform = uniform.rev().fold(0, |bits, bit| bits << 1 | u128::from(bit));
        let mut lowering = Lowering { code, values: SmallVec::new(), uniform };
        lowering.lower(store);
        let mut code = lowering.code;
        let constants = program.constants().iter().map(|constant| computed(constant.dtype()));
        let results = code.operations.iter().map(|operation| operation.to);
        let types = program.inputs().iter().copied().chain(constants).chain(results);
        code.tile = REGISTER / types.map(DType::size).max().unwrap_or(1);
        code.assign_registers();
        code
    }

    /// The slot of the first operation's result.
    pub(super) fn first_result(&self) -> Slot {
        (self.program.inputs().len() + self.program.constants().len()) as Slot
    }

    /// Whether nothing needs `input` once the operation that makes `result` has begun.
    pub(super) fn is_spent(&self, input: Slot, result: Slot) -> bool {
        let mut later = self.operations[usize::from(result - self.first_result())..].iter();
        !self.outputs.contains(&input) && later.all(|later| !later.reads().contains(&input))
    }

    /// Results share registers where their lives allow, which keeps the working set small.
    fn assign_registers(&mut self) {
        let first = self.first_result();
        self.registers.extend(0..first);
        let mut busy = (1u128 << first) - 1;
        for (index, operation) in self.operations.iter().enumerate() {
            let register = busy.trailing_ones();
            busy |= 1 << register;
            self.registers.push(register as u8);
            for slot in operation.reads() {
                let later = &self.operations[index + 1..];
                let needed = *slot < first
                    || self.outputs.contains(slot)
                    || later.iter().any(|later| later.reads().contains(slot));
                if !needed {
                    busy &= !(1 << self.registers[usize::from(*slot)]);
                }
            }
        }
    }
}

impl Lowering<'_> {
    fn lower(&mut self, store: bool) {
        let program = self.code.program;
        let inputs = program.inputs().len() as Slot;
        self.values.extend((0..inputs).map(Self::stored));
        self.values.extend((inputs..self.code.first_result()).map(Self::computed));
        for instruction in program.instructions() {
            let (op, to, values) = (instruction.op(), instruction.dtype(), instruction.operands());
            let from = values.last().map_or(to, |&value| computed(program.dtype(value)));
            let forms = if op == ScalarOp::Bitcast {
                Self::stored(self.slot(values[0], true))
            } else if let Some(sum) = self.scaled_sum(op, values) {
                Self::computed(sum)
            } else {
                let mut operands = [0; 3];
                operands.iter_mut().zip(values).for_each(|(slot, &v)| *slot = self.slot(v, false));
                let [a, b, _] = operands;
                match op {
                    ScalarOp::Cast => {
                        let wide = self.cast(a, from, computed(to));
                        Self::stored(self.cast(wide, computed(to), to))
                    }
                    // A general power is not vectorised, and takes fifty times as long.
                    ScalarOp::Pow if let Some(power) = self.square_or_cube(values[1]) => {
                        let times =
                            |product, _| self.emit(ScalarOp::Mul, from, from, [product, a, 0]);
                        Self::computed((1..power).fold(a, times))
                    }
                    ScalarOp::Mul
                        if to == DType::F32 && self.is_uniform(a) != self.is_uniform(b) =>
                    {
                        let factors = Some(if self.is_uniform(b) { [a, b] } else { [b, a] });
                        Forms { factors, ..Forms::default() }
                    }
                    _ => Self::computed(self.emit(op, from, computed(to), operands)),
                }
            };
            self.values.push(forms);
        }
        for &value in program.outputs() {
            let mut slot = self.slot(value, store);
            // An output that is stored earlier may overwrite this input in place.
            if slot < inputs && !self.code.outputs.is_empty() {
                let dtype = program.dtype(value);
                slot = self.emit(ScalarOp::Cast, dtype, dtype, [slot; 3]);
            }
            self.code.outputs.push(slot);
        }
    }

    /// Adds or subtracts in one pass, if a term is a product that is still to be multiplied.
    fn scaled_sum(&mut self, op: ScalarOp, terms: &[Value]) -> Option<Slot> {
        let factors = |term: usize| self.values[self.index(terms[term])].factors;
        let (other, [varying, factor]) = match op {
            ScalarOp::Add | ScalarOp::Sub if let Some(factors) = factors(1) => (terms[0], factors),
            ScalarOp::Add => (terms[1], factors(0)?),
            _ => return None,
        };
        let operands = [self.slot(other, false), varying, factor];
        let sum =
            Operation { operands, scaled: true, ..Operation::new(op, DType::F32, DType::F32) };
        Some(self.push(sum))
    }

    /// The exponent, if it is the constant 2 or 3.
    fn square_or_cube(&self, exponent: Value) -> Option<i64> {
        let Value::Constant(index) = exponent else { return None };
        let constant = self.code.program.constants()[usize::from(index)];
        let dtype = constant.dtype();
        let number = |n| Constant::integer(dtype, n).or(Constant::float(dtype, n as f64));
        (2..=3).find(|&power| number(power) == Some(constant))
    }

    fn stored(slot: Slot) -> Forms {
        Forms { stored: Some(slot), ..Forms::default() }
    }

    fn computed(slot: Slot) -> Forms {
        Forms { computed: Some(slot), ..Forms::default() }
    }

    fn index(&self, value: Value) -> usize {
        match value {
            Value::Input(i) => usize::from(i),
            Value::Constant(i) => self.code.program.inputs().len() + usize::from(i),
            Value::Result(i) => usize::from(self.code.first_result() + i),
        }
    }

    fn is_uniform(&self, slot: Slot) -> bool {
        self.uniform >> slot & 1 == 1
    }

    /// The slot that holds `value` as it is stored or as it is computed, converted at first use.
    fn slot(&mut self, value: Value, stored: bool) -> Slot {
        let (dtype, index) = (self.code.program.dtype(value), self.index(value));
        let mut forms = self.values[index];
        if let Some([a, b]) = forms.factors {
            forms = Self::computed(self.emit(ScalarOp::Mul, dtype, dtype, [a, b, 0]));
        }
        let (wanted, other, from, to) = match stored {
            true => (&mut forms.stored, forms.computed, computed(dtype), dtype),
            false => (&mut forms.computed, forms.stored, dtype, computed(dtype)),
        };
        let convert = || self.cast(other.expect("a value has one form at least"), from, to);
        let slot = *wanted.get_or_insert_with(convert);
        self.values[index] = forms;
        slot
    }

    fn cast(&mut self, slot: Slot, from: DType, to: DType) -> Slot {
        if from == to { slot } else { self.emit(ScalarOp::Cast, from, to, [slot; 3]) }
    }

    fn emit(&mut self, op: ScalarOp, from: DType, to: DType, operands: [Slot; 3]) -> Slot {
        self.push(Operation { operands, ..Operation::new(op, from, to) })
    }

    fn push(&mut self, operation: Operation) -> Slot {
        let slot = self.code.first_result() + self.code.operations.len() as Slot;
        let is_uniform = |&slot: &Slot| self.is_uniform(slot);
        let uniform = operation.reads().iter().position(is_uniform).map(|operand| operand as u8);
        let all = uniform.is_some() && operation.reads().iter().all(is_uniform);
        self.uniform |= u128::from(all) << slot;
        self.code.operations.push(Operation { uniform, ..operation });
        slot
    }
}
