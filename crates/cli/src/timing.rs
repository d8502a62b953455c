//! Timing and profiling for the commands.

use std::time::{Duration, Instant};

use anyhow::Result;
use tercet::{Device, DeviceKind};

/// A GPU that has idled lowers its clock, and under Vulkan takes about half this long to recover.
const WAKING: Duration = Duration::from_secs(1);

/// The median time of some `runs` of `work`. One run comes before them, and more until GPUs wake.
pub fn median(
    devices: &[Device],
    runs: u16,
    mut work: impl FnMut() -> Result<()>,
) -> Result<Duration> {
    work()?;
    let (start, sleeps) =
        (Instant::now(), devices.iter().any(|d| d.info().kind == DeviceKind::Gpu));
    while sleeps && start.elapsed() < WAKING {
        work()?;
    }
    let time = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed())
    };
    let mut times = (0..runs).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[times.len() / 2])
}

/// Runs `work`, and prints the kernels that it took on each device.
pub fn print_profiles(devices: &[Device], work: impl FnOnce() -> Result<()>) -> Result<()> {
    let distinct = devices.iter().enumerate().filter(|(i, device)| !devices[..*i].contains(device));
    let profilers = distinct.map(|(_, device)| device.profile()).collect::<Result<Vec<_>, _>>()?;
    work()?;
    for profiler in profilers {
        eprintln!("{}", profiler.finish()?);
    }
    Ok(())
}
