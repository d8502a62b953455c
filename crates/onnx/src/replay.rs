//! Replays a model's work for input shapes that recur.

use std::sync::Mutex;

use tercet::{Capture, DType, Device, ErrorKind, Result, Tensor};

/// How many sets of shapes are remembered. A capture holds the memory of its intermediate values.
const REMEMBERED: usize = 4;

/// Interprets the model. It gives the outputs, and whether it read anything back from the device.
pub type Interpret<'a> = &'a dyn Fn(&[Option<Tensor>]) -> Result<(Vec<Tensor>, bool)>;

/// What the work of a run depends on: the inputs that are given, and whether ops are fused.
type Key = (Vec<Option<(DType, Vec<usize>)>>, bool);

/// Shapes whose runs read nothing back, the latest last.
#[derive(Default)]
pub struct Replays(Mutex<Vec<(Key, State)>>);

enum State {
    /// The next run makes a capture.
    Seen,
    Captured(Box<Capture>),
    /// A capture did not fit in memory, where the interpreter's values can.
    TooLarge,
}

impl Replays {
    pub fn run(
        &self,
        inputs: &[Option<Tensor>],
        device: &Device,
        interpret: Interpret,
    ) -> Result<Vec<Tensor>> {
        // No gradient passes through a replay.
        if inputs.iter().flatten().any(Tensor::is_tracked) {
            return Ok(interpret(inputs)?.0);
        }
        let describe = |x: &Option<Tensor>| x.as_ref().map(|x| (x.dtype(), x.shape().to_vec()));
        let key = (inputs.iter().map(describe).collect(), device.fusion());
        // A capture is taken out while it runs, so no thread waits for another.
        let capture = match self.take(&key) {
            None => return self.interpret(key, State::Seen, inputs, interpret),
            Some(State::TooLarge) => {
                return self.interpret(key, State::TooLarge, inputs, interpret);
            }
            Some(State::Seen) => None,
            Some(State::Captured(capture)) => Some(capture),
        };
        let error = match replay(capture, inputs, device, interpret) {
            Ok((capture, outputs)) => {
                self.keep(key, State::Captured(capture));
                return Ok(outputs);
            }
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::OutOfMemory => self.interpret(key, State::TooLarge, inputs, interpret),
            // A bad index is an error only of the outputs that depend on it, and a capture that the
            // caller is making must record the work itself.
            ErrorKind::Index | ErrorKind::Argument => {
                self.interpret(key, State::Seen, inputs, interpret)
            }
            // If the interpreter fails too, it names the node.
            _ => Err(interpret(inputs).err().unwrap_or(error)),
        }
    }

    /// Runs without a capture, and keeps `state` if the run read nothing back.
    fn interpret(
        &self,
        key: Key,
        state: State,
        inputs: &[Option<Tensor>],
        interpret: Interpret,
    ) -> Result<Vec<Tensor>> {
        let (outputs, read_back) = interpret(inputs)?;
        if !read_back {
            self.keep(key, state);
        }
        Ok(outputs)
    }

    fn take(&self, key: &Key) -> Option<State> {
        let mut known = self.0.lock().ok()?;
        let index = known.iter().rposition(|entry| entry.0 == *key)?;
        Some(known.remove(index).1)
    }

    fn keep(&self, key: Key, state: State) {
        let Ok(mut known) = self.0.lock() else { return };
        known.push((key, state));
        if known.len() > REMEMBERED {
            known.remove(0);
        }
    }
}

fn replay(
    capture: Option<Box<Capture>>,
    inputs: &[Option<Tensor>],
    device: &Device,
    interpret: Interpret,
) -> Result<(Box<Capture>, Vec<Tensor>)> {
    let given = Vec::from_iter(inputs.iter().flatten());
    let record = |placeholders: &[Tensor]| {
        let mut placeholders = placeholders.iter().cloned();
        let inputs = inputs.iter().map(|x| x.as_ref().and_then(|_| placeholders.next()));
        Ok(interpret(&Vec::from_iter(inputs))?.0)
    };
    let mut capture = capture.map_or_else(|| device.capture(&given, record).map(Box::new), Ok)?;
    let outputs = capture.replay(&given)?;
    Ok((capture, outputs))
}
