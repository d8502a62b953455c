//! What one row of the table holds.

use std::sync::OnceLock;

use serde::Serialize;
use tercet::{Result, Tensor, bf16, f16};
use tercet_bench_report::{Goal, Work};

use crate::input::{Float, Input, scramble};

/// The least geometric mean of the ratios on the CPU.
pub const MEAN_CPU_TARGET: f64 = 1.5;
/// The least ratio of any one row on the CPU.
const CPU_TARGET: f64 = 0.8;
/// The least share of the neat row's throughput that an awkward twin keeps.
const NO_CLIFF: f64 = 0.6;

const SAMPLES: usize = 64;
/// Relative to the size of the results. It admits any order of `f32` sums, and refuses TF32.
const TOLERANCE: f64 = 1e-4;
/// The same for half types, in units of their precision. It admits a few roundings, and refuses
/// long sums that are kept in the type.
const HALF_TOLERANCE: f64 = 2.0;

/// The op that is timed.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// Makes a new tensor from the inputs.
    Pure(fn(&[Tensor]) -> Result<Tensor>),
    /// Takes the only handle of the first input, and gives the next iteration its own.
    InPlace(fn(Tensor, &[Tensor]) -> Result<Tensor>),
    /// As [`Action::Pure`], but captured once and then replayed.
    Replayed(fn(&[Tensor]) -> Result<Tensor>),
}

/// Computes the result's element at an index on the host, without tercet.
type Expect = fn(&[Input], &[usize]) -> f64;

/// One element of the right result.
#[derive(Serialize)]
pub struct Sample {
    /// Its row-major position.
    pub position: usize,
    /// Its value.
    pub value: f64,
    /// The greatest error that passes.
    pub tolerance: f64,
}

enum Target {
    None,
    Ratios { vulkan: f64, wgpu: f64 },
    Share { of: &'static str, floor: Option<f64> },
}

/// An op with its inputs, its right result and its target.
pub struct Workload {
    name: String,
    op: &'static str,
    work: Work,
    target: Target,
    expect: Expect,
    samples: OnceLock<Vec<Sample>>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) output: Vec<usize>,
    pub(crate) action: Action,
}

impl Workload {
    /// A row that reads every input and writes a result of the first input's type, once each.
    /// `op` names it here and in the peer's table.
    pub(crate) fn new(
        op: &'static str,
        inputs: impl IntoIterator<Item = Input>,
        output: &[usize],
        action: Action,
        expect: Expect,
    ) -> Self {
        let seeded = inputs.into_iter().zip(1..).map(|(input, seed)| Input { seed, ..input });
        let inputs: Vec<_> = seeded.collect();
        let read: usize = inputs.iter().map(Input::bytes).sum();
        let work = Work::Bytes((read + Input::new(inputs[0].values, output).bytes()) as u64);
        let (name, output, samples) = (op.into(), output.to_vec(), OnceLock::new());
        Self { name, op, work, target: Target::None, expect, samples, inputs, output, action }
    }

    /// Counts the work otherwise.
    pub(crate) fn counting(self, work: impl FnOnce(&[Input]) -> Work) -> Self {
        Self { work: work(&self.inputs), ..self }
    }

    /// Counts the work as multiplications and additions in the first input's type.
    pub(crate) fn multiplying(self, multiply_adds: usize) -> Self {
        let flops = if self.is_half() { Work::HalfFlops } else { Work::Flops };
        self.counting(|_| flops(2 * multiply_adds as u64))
    }

    /// Passes one input as a transposed view, of the same shape.
    pub(crate) fn transposing(mut self, input: usize) -> Self {
        self.inputs[input].shape.reverse();
        self.inputs[input].transposed = true;
        self
    }

    /// Makes this a neat row, with its least ratios to PyTorch on a GPU.
    pub(crate) fn targets(self, vulkan: f64, wgpu: f64) -> Self {
        Self { target: Target::Ratios { vulkan, wgpu }, ..self }
    }

    /// Calls this row `name`, where its op has several neat rows.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Makes this an awkward twin of its op's neat row, which must not fall off a cliff.
    pub(crate) fn twin(self, suffix: &str) -> Self {
        let target = Target::Share { of: self.op, floor: Some(NO_CLIFF) };
        Self { name: format!("{}_{suffix}", self.op), target, ..self }
    }

    /// Reports this row as `name`, beside the throughput of the row `neat` but with no floor.
    pub(crate) fn beside(self, neat: &'static str, name: &str) -> Self {
        Self { name: name.into(), target: Target::Share { of: neat, floor: None }, ..self }
    }

    /// The row's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn is_half(&self) -> bool {
        self.inputs[0].half().is_some()
    }

    /// The shapes of the inputs, with a run of equal ones given once.
    pub fn shapes(&self) -> String {
        let mut shapes: Vec<_> = self.inputs.iter().map(Input::to_string).collect();
        shapes.dedup();
        shapes.join(" ")
    }

    /// The least work that one iteration needs.
    pub fn work(&self) -> Work {
        self.work
    }

    /// What the row is judged by on the backend of that name.
    pub fn goal(&self, backend: &str) -> Goal {
        match (&self.target, backend) {
            (&Target::Ratios { vulkan, .. }, "vulkan") => Goal::Ratio(vulkan),
            (&Target::Ratios { wgpu, .. }, "wgpu") => Goal::Ratio(wgpu),
            (Target::Ratios { .. }, _) if !self.is_half() => Goal::Ratio(CPU_TARGET),
            (Target::Ratios { .. } | Target::None, _) => Goal::None,
            (&Target::Share { of, floor }, _) => Goal::Share { of: of.into(), floor },
        }
    }

    /// The first and the last element of the right result, and some at random between.
    pub fn samples(&self) -> &[Sample] {
        self.samples.get_or_init(|| {
            let len: usize = self.output.iter().product();
            let random = (2..SAMPLES).map(|draw| scramble(0, draw) as usize % len);
            let mut positions: Vec<_> = random.chain([0, len - 1]).collect();
            positions.sort_unstable();
            positions.dedup();
            let values: Vec<_> = positions.iter().map(|&at| self.right_value(at)).collect();
            // A sum that happens to cancel is as inexact as its neighbours.
            let typical = (values.iter().map(|x| x * x).sum::<f64>() / values.len() as f64).sqrt();
            let tolerance = match self.inputs[0].half() {
                Some(Float::F16) => HALF_TOLERANCE * f16::EPSILON.to_f64(),
                Some(_) => HALF_TOLERANCE * bf16::EPSILON.to_f64(),
                None => TOLERANCE,
            };
            let sample = |(position, value): (usize, f64)| Sample {
                position,
                value,
                tolerance: tolerance * typical.max(value.abs()),
            };
            positions.into_iter().zip(values).map(sample).collect()
        })
    }

    fn right_value(&self, mut position: usize) -> f64 {
        let mut index = self.output.clone();
        for axis in index.iter_mut().rev() {
            (position, *axis) = (position / *axis, position % *axis);
        }
        (self.expect)(&self.inputs, &index)
    }

    /// What a peer needs to run and check the same work.
    pub fn for_peer(&self) -> serde_json::Value {
        serde_json::json!({
            "op": self.op,
            "inputs": self.inputs,
            "in_place": matches!(self.action, Action::InPlace(_)),
            "output": self.output,
            "samples": self.samples(),
        })
    }
}
