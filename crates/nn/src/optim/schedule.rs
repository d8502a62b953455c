//! Learning-rate schedules, computed on the device.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use tercet::{Result, Tensor};

use super::rules::not_negative;
use crate::describe;

const NAME: &str = "Schedule";

/// A factor on the learning rate, as a function of the number of steps taken so far. A setting
/// that is out of range is an error of the first step.
#[doc = example!(
    "let schedule = Schedule::cosine(9_900, 0.1).after_warmup(100);",
    "let optimizer = Optimizer::new(&init.zeros([])?, AdamW::new(3e-4))?.schedule(schedule);",
    "assert!((optimizer.lr_factor()?.item::<f32>()? - 0.01).abs() < 1e-8);",
)]
#[derive(Clone)]
#[must_use]
pub struct Schedule(Arc<Function>);

type Function = dyn Fn(&Tensor) -> Result<Tensor> + Send + Sync;

impl Schedule {
    /// Always 1.
    #[doc = example!("let schedule = Schedule::constant().after_warmup(500);")]
    pub fn constant() -> Self {
        Self::from_fn(Tensor::ones_like)
    }

    /// Half a cosine wave from 1 to `last_factor` in `steps`, and then `last_factor`.
    /// That is PyTorch's `eta_min` divided by the learning rate. See [`Schedule`].
    pub fn cosine(steps: u64, last_factor: f64) -> Self {
        Self::from_fn(move |step| {
            let wave = progress(step, steps, last_factor)?.try_mul(PI)?.cos()?.try_add(1)?;
            wave.try_mul(0.5 * (1.0 - last_factor))?.try_add(last_factor)
        })
    }

    /// A straight line from 1 to `last_factor` in `steps`, and then `last_factor`.
    #[doc = example!("let schedule = Schedule::linear(10_000, 0.0);")]
    pub fn linear(steps: u64, last_factor: f64) -> Self {
        Self::from_fn(move |step| {
            progress(step, steps, last_factor)?.try_mul(last_factor - 1.0)?.try_add(1)
        })
    }

    /// Starts at 1, and is multiplied by `gamma` after every `period` steps.
    #[doc = example!("let schedule = Schedule::step_decay(30_000, 0.1);")]
    pub fn step_decay(period: u64, gamma: f64) -> Self {
        Self::from_fn(move |step| {
            ensure!(period > 0, Argument, NAME, "the period is 0 steps");
            not_negative(NAME, "gamma", gamma)?;
            step.full_like(gamma)?.pow(step.floor_divide(period)?)
        })
    }

    /// Any function in tensor ops. It gets a float of shape `[]` that counts from 0, and returns
    /// one.
    #[doc = example!("let inverse_root = Schedule::from_fn(|step| step.try_add(1)?.rsqrt());")]
    pub fn from_fn(factor: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        Self(Arc::new(factor))
    }

    /// First rises from `1 / steps` to 1 in `steps`, and then starts this schedule.
    /// See [`Schedule`].
    pub fn after_warmup(self, steps: u64) -> Self {
        Self::from_fn(move |step| {
            let rising = step.try_add(1)?.try_div(steps.max(1))?;
            step.lt(steps)?.where_cond(rising, self.at(&step.try_sub(steps)?.maximum(0)?)?)
        })
    }

    pub(super) fn at(&self, step: &Tensor) -> Result<Tensor> {
        let factor = self.0(step)?;
        let fits = factor.rank() == 0 && factor.dtype() == step.dtype();
        ensure!(fits, Shape, NAME, "gave {}, not {}", describe(&factor), describe(step));
        Ok(factor)
    }
}

/// From 0 to 1 in `steps`, on the way to `last_factor`.
fn progress(step: &Tensor, steps: u64, last_factor: f64) -> Result<Tensor> {
    ensure!(steps > 0, Argument, NAME, "lasts 0 steps");
    not_negative(NAME, "the last factor", last_factor)?;
    step.try_div(steps)?.minimum(1)
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(NAME).finish_non_exhaustive()
    }
}
