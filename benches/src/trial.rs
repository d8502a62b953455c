//! Checks and times a workload on a device.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tercet::{Capture, DType, Device, DeviceKind, Tensor};

use crate::Workload;
use crate::input::Input;
use crate::workload::Action;

/// The least time of a batch. It makes the final wait, some tens of microseconds, negligible.
pub const BATCH: Duration = Duration::from_millis(30);
/// The batches that are timed.
pub const BATCHES: usize = 5;

/// A GPU that has idled lowers its clock, and under Vulkan takes about half this long to recover.
const MAX_WAKING: Duration = Duration::from_secs(1);

/// A device with the inputs that are on it, which workloads share.
pub struct Bench {
    device: Device,
    uploaded: Vec<(Input, Tensor)>,
}

impl Bench {
    /// A bench with no inputs yet.
    pub fn new(device: Device) -> Self {
        Self { device, uploaded: Vec::new() }
    }

    /// Runs the workload once and checks its result.
    ///
    /// # Errors
    /// If the device fails or the result is wrong.
    pub fn trial(&mut self, workload: &Workload) -> Result<Trial> {
        let start = Instant::now();
        let inputs = workload.inputs.iter().map(|input| self.tensor(input));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        // The first iteration copies it, as the bench still has a handle. Later ones do not.
        let state = matches!(workload.action, Action::InPlace(_)).then(|| inputs.remove(0));
        let mut trial = Trial {
            device: self.device.clone(),
            action: workload.action,
            inputs,
            state,
            capture: None,
            idled: Duration::ZERO,
        };
        check(&trial.iterate()?, workload)?;
        if self.device.info().kind == DeviceKind::Gpu {
            trial.idled = start.elapsed();
        }
        Ok(trial)
    }

    fn tensor(&mut self, input: &Input) -> Result<Tensor> {
        let stored = Input { transposed: false, ..input.clone() };
        let tensor = match self.uploaded.iter().find(|(known, _)| *known == stored) {
            Some((_, tensor)) => tensor.clone(),
            None => {
                let tensor = stored.upload(&self.device)?;
                self.uploaded.push((stored, tensor.clone()));
                tensor
            }
        };
        Ok(if input.transposed { tensor.transpose(0, 1)? } else { tensor })
    }
}

fn check(result: &Tensor, workload: &Workload) -> Result<()> {
    let (shape, wanted) = (result.shape(), workload.output.as_slice());
    ensure!(shape == wanted, "the result has shape {shape:?}, not {wanted:?}");
    let flat = result.reshape([wanted.iter().product::<usize>()])?;
    for sample in workload.samples() {
        let (position, value) = (sample.position, sample.value);
        let found = flat.narrow(0, position, 1)?.cast(DType::F32)?.to_vec::<f32>()?[0];
        let close = (f64::from(found) - value).abs() <= sample.tolerance;
        ensure!(close, "element {position} of the result is {found}, not {value}");
    }
    Ok(())
}

/// A workload that gave the right result, ready to be timed.
pub struct Trial {
    device: Device,
    action: Action,
    inputs: Vec<Tensor>,
    /// The tensor that an in-place op updates.
    state: Option<Tensor>,
    capture: Option<Capture>,
    /// How long a GPU waited for uploads, compilation and the check.
    idled: Duration,
}

impl Trial {
    /// Starts one iteration. Without the `submit`, work that nobody reads would never run.
    fn iterate(&mut self) -> Result<Tensor> {
        let result = match self.action {
            Action::Pure(op) => op(&self.inputs)?,
            Action::Replayed(op) => {
                let inputs = Vec::from_iter(&self.inputs);
                let record = || self.device.capture(&inputs, |x| Ok(vec![op(x)?]));
                let capture = self.capture.take().map_or_else(record, Ok)?;
                self.capture.insert(capture).replay(&inputs)?.remove(0)
            }
            Action::InPlace(op) => {
                let state = self.state.take().context("an earlier iteration failed")?;
                self.state.insert(op(state, &self.inputs)?).clone()
            }
        };
        result.submit()?;
        Ok(result)
    }

    /// The time of `iterations` back to back, until the device has finished them.
    ///
    /// # Errors
    /// If the device fails.
    pub fn batch(&mut self, iterations: u64) -> Result<Duration> {
        let start = Instant::now();
        for _ in 0..iterations {
            self.iterate()?;
        }
        self.device.synchronize()?;
        Ok(start.elapsed())
    }

    /// Warms up with ever longer batches until one fills [`BATCH`], and a GPU has woken. Then gives
    /// the milliseconds for one iteration in each of [`BATCHES`] of that length.
    ///
    /// # Errors
    /// If the device fails.
    pub fn measure(&mut self) -> Result<Vec<f64>> {
        // Apart, because it may compile or allocate, and so pass for a full batch.
        self.batch(2)?;
        let (start, mut iterations) = (Instant::now(), 1);
        loop {
            // The shorter of two, or one hiccup would leave batches so short that the wait counts.
            let elapsed = self.batch(iterations)?.min(self.batch(iterations)?);
            if elapsed >= BATCH && start.elapsed() >= self.idled.min(MAX_WAKING) {
                break;
            }
            let growth = (1.1 * BATCH.div_duration_f64(elapsed)).min(10.0);
            iterations = (iterations as f64 * growth).ceil() as u64;
        }
        let ms = |batch: Duration| batch.as_secs_f64() * 1e3 / iterations as f64;
        (0..BATCHES).map(|_| self.batch(iterations).map(ms)).collect()
    }
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_result_is_not_timed() -> Result<()> {
        let mut bench = Bench::new(Device::open("cpu")?);
        let mut complaint = |op| {
            let inputs = [Input::floats(&[8, 8])];
            let copy = Workload::new("copy", inputs, &[8, 8], Action::Pure(op), |x, i| x[0].at(i));
            bench.trial(&copy).err().map_or("none".into(), |error| error.to_string())
        };
        assert_eq!(complaint(|x| Ok(x[0].clone())), "none");
        assert!(complaint(|x| Ok(&x[0] * 1.001)).starts_with("element"));
        assert!(complaint(|x| Ok(&x[0] * f32::NAN)).contains("is NaN"));
        assert_eq!(complaint(|x| x[0].reshape([64])), "the result has shape [64], not [8, 8]");
        Ok(())
    }
}
