//! Runs the page of checks, and passes on its reports.

use std::num::NonZero;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::chromium::{Chromium, Tab, WEBGPU};

/// Each check, and how much more thinly it is sampled than a native GPU pass.
const CHECKS: [(&str, usize); 3] = [("kernels", 1), ("cpu", 1), ("wgpu", 7)];

/// How long one case may take.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn test(program: &Path, origin: &str, output: &Path, sample: NonZero<usize>) -> Result<()> {
    let browser = Chromium::start(program, WEBGPU, output.join("checks.log"))?;
    // Each has one thread, so they run side by side.
    let mut tabs = Vec::new();
    for (check, thinning) in CHECKS {
        let sample = if sample.get() == 1 { 1 } else { sample.get().saturating_mul(thinning) };
        let tab = browser.tab()?;
        tab.visit(&format!("{origin}/checks/?check={check}&sample={sample}"))?;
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
