//! One configuration of a backend, and how a case runs on it.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;

use tercet::{Backend, Device, DeviceKind};

use crate::Guarded;
use crate::case::{Case, Check, Focus, Verdict};

/// Which cases a [`Pass`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Every case.
    All,
    /// The cases that masking a device's optional features can affect.
    Portable,
    /// The cases about shapes and layouts in one family of kernels, such as `matmul`.
    Kernels(&'static str),
}

/// A backend, in one configuration, with the cases to run on it.
pub struct Pass {
    pub(crate) name: String,
    scope: Scope,
    /// Of this many cases in a row, one runs.
    every: usize,
    guard: Guarded<dyn Backend>,
    device: Device,
}

impl Pass {
    /// A pass whose outcomes are reported under `name`.
    pub fn new(name: impl Into<String>, backend: impl Backend, scope: Scope) -> Self {
        let guard: Guarded<dyn Backend> = Guarded::new(Arc::new(backend));
        let device = Device::new(guard.clone()).erase();
        Self { name: name.into(), scope, every: 1, guard, device }
    }

    /// Runs only one in `every` of its cases, and at least one, for a device that compiles kernels
    /// slowly. The pass's name decides which, so passes complement each other. With [`Scope::All`],
    /// the cases that are written out in full all run, such as those for extreme sizes, faults and
    /// replay.
    #[must_use]
    pub fn sampled(self, every: NonZero<usize>) -> Self {
        Self { every: every.get(), ..self }
    }

    /// Whether its pipelines would fill the host's memory. Those of a small sample fit.
    pub(crate) fn outgrows_memory(&self) -> bool {
        self.guard.info().kind == DeviceKind::SoftwareGpu && self.every < 32
    }

    /// Whether the pass runs each of `cases`.
    pub(crate) fn choose(&self, cases: &[Case]) -> Vec<bool> {
        let every = self.every.min(cases.iter().filter(|case| self.covers(case)).count());
        let mut turn: usize = self.name.bytes().map(usize::from).sum();
        let mut sampled = |case: &Case| {
            turn += 1;
            turn.is_multiple_of(every) || (case.essential && self.scope == Scope::All)
        };
        cases.iter().map(|case| self.covers(case) && sampled(case)).collect()
    }

    fn covers(&self, case: &Case) -> bool {
        let in_scope = match self.scope {
            Scope::All => true,
            Scope::Portable => case.focus != Focus::Common,
            Scope::Kernels(family) => case.focus == Focus::Kernels && case.family == family,
        };
        in_scope && case.dtypes.iter().all(|dtype| self.guard.info().dtypes.contains(dtype))
    }

    /// Runs `check` between guards, then on the backend's own buffers, and compares the bits.
    /// Narrower passes leave out the second run, which would double their time.
    pub(crate) fn run(&self, case: &Case, check: &Check) -> Verdict {
        if !case.guarded {
            return self.run_once(check, false).map(drop);
        }
        let first = self.run_once(check, true)?;
        if self.scope == Scope::All {
            let again = self.run_once(check, false);
            let again = again.map_err(|error| format!("only without guards: {error}"))?;
            if let Some(byte) = first.iter().zip(&again).position(|(a, b)| a != b) {
                return Err(format!("a second run gave other bits, from byte {byte}").into());
            }
        }
        Ok(())
    }

    fn run_once(&self, check: &Check, guarding: bool) -> Verdict<Vec<u8>> {
        self.guard.set_guarding(guarding);
        self.device.set_fusion(true);
        // Guards are checked whatever happens, so that no later case takes the blame for them.
        let result = crate::panics::catch(|| check(&self.device)).flatten();
        let guards = crate::panics::catch(|| Ok(self.guard.verify()?)).flatten();
        match (result, guards) {
            (Err(error), Err(guards)) => Err(format!("{error}\n{guards}").into()),
            (result, guards) => guards.and(result),
        }
    }
}

/// Reads `vulkan portable on NVIDIA H100`.
impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.guard.info().name)
    }
}
