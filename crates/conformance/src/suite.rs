//! The runner.

use std::num::NonZero;
use std::time::Duration;

use parking_lot::Mutex;
use tercet::{Backend, Result};
use web_time::Instant;

use crate::case::Case;
use crate::{Outcome, Pass, Report, Scope, panics};

/// Neighbouring cases share kernels, and each job compiles its own, so a job takes a run of them.
const CASES_PER_TURN: usize = 8;
/// A device keeps its pipelines, and a software driver compiles up to 40 MB of them a second. The
/// jobs share this time, and each opens its devices anew once it has had its share.
const TIME_ON_SOFTWARE_GPU: Duration = Duration::from_secs(150);

/// A selection of conformance cases.
pub struct Suite {
    cases: Vec<Case>,
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

impl Suite {
    /// Every case.
    pub fn new() -> Self {
        let cases = [
            crate::scripts::cases(),
            crate::table::cases(),
            crate::gradients::cases(),
            crate::random::cases(),
        ];
        Self { cases: cases.into_iter().flatten().collect() }
    }

    /// Keeps the cases whose names `keep` accepts.
    #[must_use]
    pub fn filter(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.cases.retain(|case| keep(&case.name));
        self
    }

    /// The names of the cases, such as `reduce/sum(f32[33, 65], [0])`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.cases.iter().map(|case| case.name.as_str())
    }

    /// Runs on `backend` each case whose element types it has.
    pub fn run(&self, backend: impl Backend) -> Report {
        let passes = self.assign(vec![Pass::new(backend.info().backend, backend, Scope::All)]);
        let outcomes =
            self.cases.iter().enumerate().flat_map(|case| run_case(case, &passes, &|_| {}));
        Report { outcomes: outcomes.collect() }
    }

    /// Shares the cases among `jobs` threads. Each calls `open` for passes of its own, so that
    /// the threads share no locks. On a software GPU it may call it again now and then, to free the
    /// pipelines. `observe` sees each outcome as soon as it is known. A single job runs on the
    /// calling thread, as it must in a browser.
    ///
    /// # Errors
    /// If `open` fails.
    pub fn run_passes(
        &self,
        jobs: NonZero<usize>,
        open: impl Fn() -> Result<Vec<Pass>> + Sync,
        observe: impl Fn(&Outcome) + Sync,
    ) -> Result<Report> {
        let numbered = Vec::from_iter(self.cases.iter().enumerate());
        let turns = numbered.chunks(CASES_PER_TURN);
        let jobs = jobs.get().min(turns.len()).max(1);
        let turns = Mutex::new(turns);
        let next_turn = || turns.lock().next();
        let job = || -> Result<Vec<Outcome>> {
            let mut outcomes = Vec::new();
            loop {
                let (passes, opened) = (self.assign(open()?), Instant::now());
                let limited = passes.iter().any(|(_, pass)| pass.outgrows_memory());
                while !limited || opened.elapsed() < TIME_ON_SOFTWARE_GPU / jobs as u32 {
                    let Some(turn) = next_turn() else { return Ok(outcomes) };
                    outcomes
                        .extend(turn.iter().flat_map(|&case| run_case(case, &passes, &observe)));
                }
            }
        };
        if jobs == 1 {
            return Ok(Report { outcomes: job()? });
        }
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..jobs).map(|_| scope.spawn(job)).collect();
            let mut report = Report::default();
            for thread in threads {
                let outcomes = thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p));
                report.outcomes.extend(outcomes?);
            }
            Ok(report)
        })
    }

    /// Each pass, with whether it runs each case.
    fn assign(&self, passes: Vec<Pass>) -> Vec<(Vec<bool>, Pass)> {
        passes.into_iter().map(|pass| (pass.choose(&self.cases), pass)).collect()
    }
}

fn run_case(
    (index, case): (usize, &Case),
    passes: &[(Vec<bool>, Pass)],
    observe: &dyn Fn(&Outcome),
) -> Vec<Outcome> {
    let mut check = None;
    let run = |pass: &Pass| {
        let start = Instant::now();
        let failure = match check.get_or_insert_with(|| panics::catch(|| (case.prepare)())) {
            Ok(check) => pass.run(case, check).err().map(|error| error.to_string()),
            Err(error) => Some(format!("the oracle {error}")),
        };
        let (pass, case) = (pass.name.clone(), case.name.clone());
        let outcome = Outcome { pass, case, failure, time: start.elapsed() };
        observe(&outcome);
        outcome
    };
    passes.iter().filter(|(chosen, _)| chosen[index]).map(|(_, pass)| pass).map(run).collect()
}
