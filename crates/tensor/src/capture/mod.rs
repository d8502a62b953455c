//! Recording work once, to run it many times.

mod assemble;
mod cell;
mod counter;
mod memory;
mod order;
mod replay;
mod session;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use cell::Cell;
pub(crate) use counter::Counter;
use tercet_core::{Backend, Result};

use self::replay::Script;
use crate::{Device, Dynamic, Tensor};

/// Work of fixed shapes, recorded by [`Device::capture`], to be replayed on new inputs.
///
/// It owns the memory of its intermediate values, and keeps alive the tensors and the variables
/// that the work uses.
pub struct Capture<B = Dynamic> {
    script: Script,
    backend: PhantomData<fn() -> B>,
}

impl<B: Backend> Device<B> {
    /// Calls `function` once, and records its work without running it.
    ///
    /// `function` gets placeholders with the types and shapes of `inputs`, and returns the results.
    /// Three things can differ between replays: the inputs, the contents of the variables that it
    /// reads or writes, and the numbers that it draws from a [`Generator`](crate::Generator).
    /// Anything else, such as a scalar or a tensor that it closes over, is fixed now.
    ///
    /// Variables and generators are left as they were. They are followed on this thread and this
    /// device only, so other threads can go on using the device.
    #[doc = example!(
        "let x = Tensor::from_array([1f32, 2.], &device)?;",
        "let mut square = device.capture(&[&x], |inputs| Ok(vec![inputs[0].square()?]))?;",
        "let once = square.replay(&[&x])?.remove(0);",
        "let twice = square.replay(&[&once])?.remove(0);",
        "assert_eq!((once.to_vec::<f32>()?, twice.to_vec::<f32>()?), (vec![1., 4.], vec![1., 16.]));",
    )]
    ///
    /// # Errors
    /// If `function` fails, as it does when it reads a value that only a replay has; an input or a
    /// result is on another device; this thread is already capturing; or the device lacks the
    /// memory for the intermediate values.
    pub fn capture(
        &self,
        inputs: &[&Tensor<B>],
        function: impl FnOnce(&[Tensor<B>]) -> Result<Vec<Tensor<B>>>,
    ) -> Result<Capture<B>> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.plain()).collect();
        let session = session::Guard::begin(self.plain(), &inputs)?;
        let placeholders: Vec<_> = session.inputs().map(Tensor::new).collect();
        let results =
            function(&placeholders)?.into_iter().map(|result| result.detach().handle).collect();
        Ok(Capture { script: assemble::assemble(&session, results)?, backend: PhantomData })
    }
}

impl<B: Backend> Capture<B> {
    /// Runs the recorded work on `inputs`, writes the variables, moves the generators on, and
    /// returns the results; see [`Device::capture`] for an example.
    ///
    /// The results are ordinary tensors, which later replays do not change. Neither does a value
    /// that was read from a variable. No gradient passes through a replay.
    ///
    /// # Errors
    /// If the inputs differ from those of the capture in number, type, shape or device; one is
    /// tracked; this thread is capturing; or the work fails. An index out of range fails the replay,
    /// either here or when its results are read. Variables that it writes may then give that error
    /// too, until they are assigned to.
    pub fn replay(&mut self, inputs: &[&Tensor<B>]) -> Result<Vec<Tensor<B>>> {
        let inputs: Vec<_> = inputs.iter().map(|input| &input.handle).collect();
        Ok(self.script.replay(&inputs)?.into_iter().map(Tensor::new).collect())
    }

    /// The number of steps in a replay, after fusion.
    #[doc = example!(
        "let x = Tensor::ones([256], DType::F32, &device)?;",
        "let capture = device.capture(&[&x], |x| Ok(vec![(&x[0] + 1.0).tanh()?.cumsum(0)?]))?;",
        "assert_eq!((capture.steps(), capture.temporary_bytes()), (2, 1024));",
    )]
    pub fn steps(&self) -> usize {
        self.script.recording.steps().len()
    }

    /// The memory that is held for intermediate values; see [`Capture::steps`] for an example.
    pub fn temporary_bytes(&self) -> usize {
        self.script.temporaries.iter().map(|buffer| buffer.size()).sum()
    }
}

/// Reads `Capture(12 steps on vulkan (NVIDIA H100))`.
impl<B: Backend> fmt::Debug for Capture<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Capture({} steps on {})", self.steps(), self.script.device)
    }
}
