//! Runs the page of checks, and passes on its reports.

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
    let mut tabs = Vec::new();
    for (check, browser) in whole.into_iter().chain(shared.zip(&browsers)) {
        let tab = browser.tab()?;
        tab.visit(&format!("{origin}/checks/?check={check}"))?;
        tabs.push((check, tab));
    }
    let mut failed = Vec::new();
    for (check, tab) in tabs {
        if !follow(&tab)? {
            failed.push(check);
        }
    }
    ensure!(failed.is_empty(), "these checks failed in Chromium: {}", failed.join(", "));
    Ok(())
}

/// Prints a check's report as it grows. Returns whether the check passed.
fn follow(tab: &Tab) -> Result<bool> {
    let (mut printed, mut last, mut since) = (0, String::new(), Instant::now());
    loop {
        // The report is whole before the verdict is given, so it is read second.
        let (progress, report) = (tab.text("#progress")?, tab.text("#report")?);
        print!("{}", &report[printed..]);
        printed = report.len();
        if matches!(&*progress, "passed" | "failed") {
            return Ok(progress == "passed");
        }
        if progress != last {
            (last, since) = (progress, Instant::now());
        }
        ensure!(since.elapsed() < PATIENCE, "the page is stuck after {last:?}");
        thread::sleep(Duration::from_millis(250));
    }
}
