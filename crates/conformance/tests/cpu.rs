//! The suite on the CPU backend, as a library and as a program.

use std::collections::HashSet;
use std::num::NonZero;
use std::process::Command;

use tercet::{Cpu, DType, Device, Result, Tensor};
use tercet_conformance::{Pass, Scope, Suite};

#[test]
fn the_cpu_conforms() -> Result<()> {
    let (jobs, pass) = (std::thread::available_parallelism().unwrap(), || {
        Pass::new("cpu", Cpu::new(), Scope::All)
    });
    let report = Suite::new().run_passes(jobs, || Ok(vec![pass()]), |_| {})?;
    assert!(report.passed(), "{report}");
    Ok(())
}

#[test]
fn case_names_are_unique() {
    let (suite, mut seen) = (Suite::new(), HashSet::new());
    assert_eq!(suite.names().find(|&name| !seen.insert(name)), None);
}

/// Sums of every kind, large enough to be shared among threads.
fn sums() -> Result<Vec<Vec<u8>>> {
    let device = Device::new(Cpu::new());
    let x = Tensor::arange(0, 1200 * 1000, 1, DType::F32, &device)?.sin()?.reshape([1200, 1000])?;
    let (flat, tall) = (x.reshape([1_200_000])?, x.reshape([150_000, 8])?);
    let bins = |x: &Tensor<Cpu>| x.try_mul(4.0)?.cast(DType::I64);
    let results = [
        x.sum([0])?,
        x.sum([1])?,
        x.tanh()?.sum_all()?,
        tall.mean([0])?,
        x.narrow(0, 0, 200)?.matmul(&x.narrow(0, 0, 300)?.transpose(0, 1)?)?,
        tall.transpose(0, 1)?.matmul(&tall)?,
        x.sum([1])?.matmul(&x)?,
        flat.matmul(&flat)?,
        flat.narrow(0, 0, 5)?.index_add(0, &bins(&flat)?, &flat)?,
        x.narrow(0, 0, 5)?.index_add(0, &bins(&flat.narrow(0, 0, 1200)?)?, &x)?,
    ];
    results.iter().map(Tensor::to_bytes).collect()
}

#[test]
fn bits_do_not_depend_on_the_number_of_threads() {
    let [one, others @ ..] = [1, 2, 3, 16].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(sums).unwrap()
    });
    for other in others {
        assert_eq!(one.iter().zip(&other).position(|(a, b)| a != b), None);
    }
}

/// Whether the program succeeded, and its last line.
fn run(arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tercet-conformance"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    (output.status.success(), text.lines().last().unwrap().into())
}

#[test]
#[cfg(feature = "cpu")]
fn the_program_fails_on_a_missing_device_or_an_empty_selection() {
    assert_eq!(run("cpu --filter powers"), (true, "1 passed, 0 failed".into()));
    assert_eq!(run("cpu cpu:7 --filter powers"), (false, "1 passed, 1 failed".into()));
    assert_eq!(run("cpu --filter no-such-case"), (false, "0 passed, 0 failed".into()));
}

#[test]
fn the_program_lists_cases() {
    assert_eq!(run("--list --filter powers"), (true, "pointwise/example: powers".into()));
}

#[test]
fn a_sample_has_its_share_of_the_table_and_every_script() -> Result<()> {
    let suite = Suite::new().filter(|name| name.contains("/argmin") || name.contains("example: "));
    let scripts = suite.names().filter(|name| name.contains("example: ")).count();
    let pass = || Ok(vec![Pass::new("cpu", Cpu::new(), Scope::All).sampled(7.try_into().unwrap())]);
    let report = suite.run_passes(NonZero::<usize>::MIN, pass, |_| {})?;
    let table = suite.names().count() - scripts;
    assert!(
        (report.outcomes.len() - scripts).abs_diff(table / 7) <= 2 && scripts > 0 && table > 70
    );
    Ok(())
}

#[test]
fn a_thin_sample_leaves_no_forced_variant_without_a_case() -> Result<()> {
    let names = ["first", "second", "third"];
    let pass = |name| {
        Pass::new(name, Cpu::new(), Scope::Kernels("attention")).sampled(1009.try_into().unwrap())
    };
    let passes = || Ok(names.map(pass).into());
    let report = Suite::new().run_passes(NonZero::<usize>::MIN, passes, |_| {})?;
    let mut ran = Vec::from_iter(report.outcomes.iter().map(|outcome| &outcome.pass));
    ran.sort();
    assert_eq!(ran, names);
    Ok(())
}

#[test]
fn the_manual_has_todays_table_of_ops() {
    let page = include_str!("../../../docs/ops.md").replace('\r', "");
    let hint = "end docs/ops.md with the output of `tercet-conformance --ops`";
    assert!(page.ends_with(&tercet_conformance::support_table()), "{hint}");
}
