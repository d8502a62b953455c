//! Times the table of workloads beside PyTorch, on a machine that needs no cargo.

mod limits;
mod peer;
mod sweep;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use rayon::prelude::*;
use tercet::{Device, DeviceKind};
use tercet_bench_report::{Measurement, Outcome, Report, Run, write_atomically};
use tercet_benches::{Bench, MEAN_CPU_TARGET, Workload, hardware, workloads};

use sweep::Sweep;

/// Checks and times tercet's workloads. Progress goes to stderr, and tables to stdout.
#[derive(Parser)]
#[command(name = "tercet-bench", version)]
struct Args {
    /// Such as cpu, wgpu, vulkan or vulkan:1 [default: each backend that has hardware here]
    devices: Vec<String>,
    /// Only these rows. A name that ends in * also takes all rows that start with it
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    rows: Vec<String>,
    /// Also time PyTorch with this Python: on CUDA beside a GPU, and on the CPU beside the CPU
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Time each row under these GPU kernel rules. Repeat it for a sweep; "" is the default rules
    #[arg(long, value_name = "TEXT", requires = "devices", conflicts_with = "python")]
    rules: Vec<String>,
    /// Divide each side by this, for a small device or a quick look
    #[arg(long, value_name = "N", default_value = "1")]
    shrink: NonZeroUsize,
    /// List the rows with their sizes on a GPU, and stop
    #[arg(long)]
    list: bool,
}

impl Args {
    /// The selected rows, at the sizes for that kind of device.
    fn table(&self, kind: DeviceKind) -> Result<Vec<Workload>> {
        let selects = |pattern: &str, row: &Workload| match pattern.strip_suffix('*') {
            Some(start) => row.name().starts_with(start),
            None => row.name() == pattern,
        };
        let mut table = workloads(kind, self.shrink.get());
        // The CPU's table leaves some rows out.
        for pattern in self.rows.iter().filter(|_| kind != DeviceKind::Cpu) {
            let known = table.iter().any(|row| selects(pattern, row));
            ensure!(known, "no row is called {pattern:?}; --list shows the rows");
        }
        table.retain(|row| self.rows.is_empty() || self.rows.iter().any(|p| selects(p, row)));
        Ok(table)
    }

    /// Opens all devices at the start, so that a bad name or rule costs no measuring time.
    fn open(&self) -> Result<Vec<(Device, Option<Sweep>)>> {
        if self.devices.is_empty() {
            return Ok(hardware()?.into_iter().map(|device| (device, None)).collect());
        }
        let open = |name: &String| match self.rules.as_slice() {
            [] => Ok((Device::open(name)?, None)),
            rules => Sweep::open(name, rules).map(|(device, sweep)| (device, Some(sweep))),
        };
        self.devices.iter().map(open).collect()
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("tercet-bench: {error:#}");
    ExitCode::FAILURE
}

fn run(args: &Args) -> Result<()> {
    let (gpu_table, cpu_table) = (args.table(DeviceKind::Gpu)?, args.table(DeviceKind::Cpu)?);
    if args.list {
        gpu_table.iter().for_each(|row| println!("{:24} {}", row.name(), row.shapes()));
        return Ok(());
    }

    let mut report = blank_report();
    let mut kinds = Vec::new();
    for (device, sweep) in args.open()? {
        let kind = device.info().kind;
        let table = if kind == DeviceKind::Cpu { &cpu_table } else { &gpu_table };
        report.runs.push(measure(device, sweep.as_ref(), table, args));
        kinds.push(kind);
    }
    ensure!(!kinds.is_empty(), "no backend that is compiled in has hardware here");

    // A peer that cannot run fails the command only after our own times are out.
    let peer = args.python.as_deref().map_or(Ok(()), |python| {
        let jobs = [(DeviceKind::Gpu, gpu_table.as_slice()), (DeviceKind::Cpu, &cpu_table)];
        peer::measure(python, &jobs, &kinds, &mut report)
    });
    if args.rules.is_empty() {
        print!("{report}");
    } else {
        report.runs.iter().for_each(sweep::print_best);
    }
    if let Some(path) = &args.json {
        let json = serde_json::to_string_pretty(&report)? + "\n";
        write_atomically(path, &json).with_context(|| format!("writing {}", path.display()))?;
    }
    peer?;

    let rows = report.runs.iter().flat_map(|run| &run.rows);
    let outcomes = rows.flat_map(|row| row.peer.iter().chain([&row.ours]));
    let failed = outcomes.filter(|outcome| matches!(outcome, Outcome::Failed(_))).count();
    ensure!(failed == 0, "{failed} of the measurements failed");
    Ok(())
}

fn blank_report() -> Report {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let commit = option_env!("TERCET_COMMIT").map_or(String::new(), |id| format!(" ({id})"));
    Report {
        date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        version: format!("{}{commit}", env!("CARGO_PKG_VERSION")),
        processor: model.map_or(std::env::consts::ARCH, |(_, name)| name).into(),
        threads: rayon::current_num_threads(),
        runs: Vec::new(),
    }
}

/// Times every row. One that fails is recorded as such, and does not stop the others.
fn measure(device: Device, sweep: Option<&Sweep>, table: &[Workload], args: &Args) -> Run {
    let info = device.info().clone();
    eprintln!("{info}");
    // The right values come first, so that the device does not idle between rows.
    table.par_iter().for_each(|workload| _ = workload.samples());
    let mut bench = Bench::new(device);
    let mut rows = Vec::new();
    for workload in table {
        for variant in 0..args.rules.len().max(1) {
            if let Some(sweep) = sweep {
                sweep.select(variant);
            }
            let times = bench.trial(workload).and_then(|mut trial| trial.measure());
            let row = Measurement {
                name: workload.name().into(),
                inputs: workload.shapes(),
                rules: args.rules.get(variant).cloned(),
                work: workload.work(),
                goal: workload.goal(info.backend),
                ours: times.map_or_else(|error| Outcome::Failed(format!("{error:#}")), Outcome::Ms),
                peer: None,
            };
            eprintln!("  {row}");
            rows.push(row);
        }
    }
    // The mean's target is for the whole table.
    let has_mean = info.kind == DeviceKind::Cpu && args.rows.is_empty();
    let limits = limits::of(&info, args.shrink.get());
    Run {
        backend: info.backend.into(),
        device: info.name,
        shrink: args.shrink.get(),
        peer: None,
        mean_target: has_mean.then_some(MEAN_CPU_TARGET),
        limits,
        rows,
    }
}
