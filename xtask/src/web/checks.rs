//! Runs the page of checks, and passes on its reports.

use std::collections::VecDeque;
use std::num::NonZero;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::chromium::{Chromium, Tab, WEBGPU};

/// How much more thinly WebGPU is sampled than a native GPU pass.
const THINNING: usize = 7;
/// Each takes over a gigabyte of memory.
const MOST_BROWSERS: usize = 4;

/// How long one case may take.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn test(program: &Path, origin: &str, output: &Path, sample: NonZero<usize>) -> Result<()> {
    // A browser compiles kernels on one thread, so the whole suite is shared among several.
    let (parts, thinned) = match sample.get() {
        1 => (thread::available_parallelism()?.get().min(MOST_BROWSERS), 1),
        sample => (1, sample.saturating_mul(THINNING)),
    };
    let start = |part| Chromium::start(program, WEBGPU, output.join(format!("checks-{part}.log")));
    let browsers = (1..=parts).map(start).collect::<Result<Vec<_>>>()?;
    let whole = ["kernels", "cpu"].map(|check| (format!("{check}&sample={sample}"), &browsers[0]));
    let shared = (1..=parts).map(|part| format!("wgpu&sample={thinned}&part={part}&parts={parts}"));
    // Each has one thread, so they run side by side.
    let mut running = VecDeque::new();
    for (query, browser) in whole.into_iter().chain(shared.zip(&browsers)) {
        let tab = browser.tab()?;
        tab.visit(&format!("{origin}/checks/?check={query}"))?;
        let (last, since) = (String::new(), Instant::now());
        running.push_back(Check { query, tab, printed: 0, last, since });
    }
    let mut failed = Vec::new();
    while let Some(mut check) = running.pop_front() {
        match check.poll()? {
            None => running.push_back(check),
            Some(passed) => failed.extend((!passed).then_some(check.query)),
        }
        thread::sleep(Duration::from_millis(250));
    }
    ensure!(failed.is_empty(), "these checks failed in Chromium: {}", failed.join(", "));
    Ok(())
}

/// A tab in which a check runs.
struct Check<'a> {
    query: String,
    tab: Tab<'a>,
    /// The length of the report so far.
    printed: usize,
    /// The last thing that it checked, and when that was first seen.
    last: String,
    since: Instant,
}

impl Check<'_> {
    /// Prints what is new in the report. Once the check has ended, returns whether it passed.
    fn poll(&mut self) -> Result<Option<bool>> {
        // The report is whole before the verdict is given, so it is read second.
        let (progress, report) = (self.tab.text("#progress")?, self.tab.text("#report")?);
        print!("{}", &report[self.printed..]);
        self.printed = report.len();
        if matches!(&*progress, "passed" | "failed") {
            return Ok(Some(progress == "passed"));
        }
        if progress != self.last {
            (self.last, self.since) = (progress, Instant::now());
        }
        ensure!(self.since.elapsed() < PATIENCE, "{} is stuck after {:?}", self.query, self.last);
        Ok(None)
    }
}
