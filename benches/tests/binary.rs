//! Runs `tercet-bench` as a user would, on small sizes. Times are never asserted.
#![cfg(feature = "cpu")]

use std::fs;
use std::process::Command;

use anyhow::Result;
use tercet::DeviceKind;
use tercet_bench_report::{Goal, Report};
use tercet_benches::{Bench, workloads};

#[expect(dead_code, reason = "the binary opens them")]
#[path = "../../crates/tensor/tests/support/devices.rs"]
mod devices;

/// The report that the binary wrote, if any, and its last complaint if it failed.
fn bench(args: &[&str]) -> Result<(Option<Report>, Option<String>)> {
    let folder = tempfile::tempdir()?;
    let json = folder.path().join("report.json");
    let mut command = Command::new(env!("CARGO_BIN_EXE_tercet-bench"));
    let output = command.args(["--shrink", "64", "--json"]).arg(&json).args(args).output()?;
    let report = fs::read(json).ok().map(|bytes| serde_json::from_slice(&bytes)).transpose()?;
    let complaint = String::from_utf8(output.stderr)?.lines().last().map(String::from);
    Ok((report, complaint.filter(|_| !output.status.success())))
}

#[test]
fn every_row_passes_its_check_on_every_device() -> Result<()> {
    for name in devices::names() {
        let mut bench = Bench::new(tercet::Device::open(&name)?);
        for row in workloads(DeviceKind::Gpu, 64) {
            let outcome = bench.trial(&row).and_then(|mut trial| trial.batch(2));
            assert!(outcome.is_ok(), "{} on {name}: {outcome:?}", row.name());
        }
    }
    Ok(())
}

#[test]
fn names_are_unique_and_each_twin_has_a_neat_row_in_the_same_unit() {
    let tables = [DeviceKind::Gpu, DeviceKind::Cpu].map(|kind| workloads(kind, 1));
    for (table, row) in tables.iter().flat_map(|table| table.iter().map(move |row| (table, row))) {
        let called = |name: &str| table.iter().filter(|row| row.name() == name).collect::<Vec<_>>();
        assert_eq!(called(row.name()).len(), 1, "{}", row.name());
        if let Goal::Share { of, .. } = row.goal("vulkan") {
            let neat = called(&of)[0];
            assert!(!matches!(neat.goal("vulkan"), Goal::Share { .. }), "{}", row.name());
            assert_eq!(std::mem::discriminant(&neat.work()), std::mem::discriminant(&row.work()));
        }
    }
}

#[test]
fn selected_rows_are_written_with_five_batches() -> Result<()> {
    let (report, complaint) = bench(&["cpu", "--rows", "add,transpose*"])?;
    assert_eq!(complaint, None);
    let run = &report.unwrap().runs[0];
    let rows = &run.rows;
    assert!(run.share_of_limit(&rows[0]).is_some_and(f64::is_normal));
    let names: Vec<_> = rows.iter().map(|row| row.name.as_str()).collect();
    assert_eq!(names, ["add", "transpose", "transpose_odd"]);
    assert!(matches!(&rows[0].ours, tercet_bench_report::Outcome::Ms(ms) if ms.len() == 5));
    Ok(())
}

#[test]
fn a_missing_python_fails_but_keeps_our_times() -> Result<()> {
    let (report, complaint) = bench(&["cpu", "--rows", "add", "--python", "no-such-python"])?;
    assert!(complaint.unwrap().contains("cannot time PyTorch with no-such-python"));
    assert!(report.unwrap().runs[0].rows[0].ours.median().is_some());
    Ok(())
}

#[test]
fn bad_arguments_are_refused_before_any_timing() -> Result<()> {
    let cases: [(&[&str], &str); 3] = [
        (&["cpu", "--rows", "ad"], "no row is called \"ad\""),
        (&["cpu", "abacus"], "abacus"),
        (&["cpu", "--rules", ""], "--rules on cpu"),
    ];
    for (args, message) in cases {
        let (report, complaint) = bench(args)?;
        assert!(report.is_none() && complaint.unwrap().contains(message), "{args:?}");
    }
    Ok(())
}

#[test]
fn a_sweep_times_each_row_under_each_set_of_rules() -> Result<()> {
    let gpus: Vec<_> = devices::names().into_iter().filter(|name| name != "cpu").collect();
    if gpus.is_empty() {
        eprintln!("skipped: TERCET_TEST_DEVICES names no GPU");
    }
    for gpu in gpus {
        let (report, complaint) =
            bench(&[&gpu, "--rows", "add", "--rules", "", "--rules", "vectors=0"])?;
        assert_eq!(complaint, None);
        let rules: Vec<_> =
            report.unwrap().runs.remove(0).rows.into_iter().map(|r| r.rules).collect();
        assert_eq!(rules, [Some("".into()), Some("vectors=0".into())]);
    }
    Ok(())
}
