//! The `test`, `lint` and `shaders` tasks.

use std::num::NonZero;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::api::{self, Workspace};
use crate::process::{Run, binary, cargo, command};
use crate::provide::Provider;
use crate::web::{self, Site};

const BACKENDS: [&str; 3] = ["cpu", "wgpu", "vulkan"];
/// Every build that can uses this one selection, so that none recompiles another's crates.
const EVERYTHING: &str = "--workspace --all-features";
const MPI: &str = "--manifest-path crates/mpi/Cargo.toml";
const FUZZ: &str = "--manifest-path fuzz/Cargo.toml";
const SMALL: &str = "--manifest-path xtask/small/Cargo.toml";

/// A part of `cargo xtask test`. Conformance is last, as it would delay other verdicts by an hour.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Step {
    /// Unit, integration and doc tests, and the validation of every shader
    Tests,
    /// Each feature of tercet alone, and every crate with its default features
    Features,
    /// The example page and the conformance suite, in headless Chromium
    Browser,
    /// Clippy, the tests and the API snapshot of tercet-mpi, which is a workspace of its own
    Mpi,
    /// The conformance suite on each backend
    Conformance,
}

/// Runs the steps, or all of them if none is named.
pub fn test(provider: &Provider, steps: &[Step], sample: NonZero<usize>) -> Result<()> {
    let mut vars = provider.software_gpu()?;
    // Tests compile thousands of kernels and run each briefly, so optimising them does not pay.
    vars.push(("GALLIVM_PERF", "nopt".into()));
    if sample.get() > 1 {
        vars.push(("TERCET_TEST_STEPS", "10000".into()));
        vars.push(("TERCET_TEST_SHARE_GPUS", "1".into()));
        // Validating each specialised shader again would double the time of the Vulkan passes.
        vars.push(("VK_KHRONOS_VALIDATION_CHECK_SHADERS", "0".into()));
    }
    let cargo = |words: &str| {
        let mut cargo = cargo(words);
        cargo.envs(vars.clone()).env("TERCET_TEST_DEVICES", BACKENDS.join(","));
        cargo
    };
    let perform = |mut summary: Summary, step: Step| {
        match step {
            Step::Tests => {
                // With half the lanes lavapipe compiles much faster. It then has no matrix units,
                // which the conformance step covers.
                let narrow = (sample.get() > 1).then_some(("LP_NATIVE_VECTOR_WIDTH", "128"));
                let mut tests = cargo(&format!("test {EVERYTHING} --no-fail-fast"));
                summary.run("tests", || tests.envs(narrow).run());
            }
            Step::Conformance => summary.run("conformance", || {
                // With `--tests`, features are resolved as they are for the `tests` step.
                cargo(&format!("build {EVERYTHING} --bins --tests")).run()?;
                let suite = binary("debug", "tercet-conformance")?;
                command(suite)
                    .args(BACKENDS)
                    .arg(format!("--sample={sample}"))
                    .envs(vars.clone())
                    .run()
            }),
            Step::Features => summary.run("features", || {
                [""].iter().chain(&BACKENDS).try_for_each(|feature| {
                    cargo("check -p tercet --no-default-features --features").arg(feature).run()
                })?;
                // What a plain `cargo test` builds, without the tools that are provided here.
                crate::process::cargo("check --all-targets").run()
            }),
            Step::Browser => browser(provider, sample, &mut summary),
            Step::Mpi if !provider.can_provide_mpi() => {
                summary.skip("mpi", "there is no mpirun, and no apt-get to install it");
            }
            Step::Mpi => summary.run("mpi", || {
                provider.mpi()?;
                cargo(&format!(
                    "clippy {MPI} --target-dir target/mpi --all-targets -- -D warnings"
                ))
                .run()?;
                cargo(&format!("test {MPI} --target-dir target/mpi")).run()?;
                api::check(provider, Workspace::Mpi)
            }),
        }
        summary
    };
    // The last tests of each binary leave a core idle, which the small steps fill.
    let steps = if steps.is_empty() { Step::value_variants() } else { steps };
    let is_small = |step: &Step| match step {
        Step::Features | Step::Mpi => true,
        Step::Browser => sample.get() > 1,
        Step::Tests | Step::Conformance => false,
    };
    let fills = |step: &Step| is_small(step) && steps.contains(&Step::Tests);
    let (small, large): (Vec<_>, Vec<_>) = steps.iter().copied().partition(fills);
    let (mut summary, beside) = thread::scope(|scope| {
        let beside = scope.spawn(|| small.into_iter().fold(Summary::default(), perform));
        (large.into_iter().fold(Summary::default(), perform), beside.join())
    });
    let Summary { lines, failed } = beside.expect("steps do not panic");
    summary.lines.extend(lines);
    summary.failed.extend(failed);
    summary.finish()
}

/// Without a browser the pages are still built, so the two parts are reported apart.
fn browser(provider: &Provider, sample: NonZero<usize>, summary: &mut Summary) {
    let Some(cargo) = provider.wasm_cargo().transpose() else {
        return summary.skip("browser", Site::NO_TOOLCHAIN);
    };
    let mut site = None;
    let chromium = thread::scope(|scope| {
        // Its install mostly waits for the network.
        let chromium = scope.spawn(|| provider.chromium());
        summary.run("wasm", || {
            site = Some(Site::build(provider, cargo?, "browser", &Site::PAGES)?);
            Ok(())
        });
        chromium.join().expect("installing does not panic")
    });
    match (site, chromium.transpose()) {
        (Some(site), Some(program)) => {
            summary.run("browser", || web::test(&site, &program?, sample));
        }
        (None, _) => summary.skip("browser", "the pages did not build"),
        (_, None) => summary.skip("browser", "there is no chromium, and no apt-get to install it"),
    }
}

/// Runs every linter.
pub fn lint(provider: &Provider) -> Result<()> {
    let (vars, linters) = (provider.shaderc()?, provider.linters()?);
    let linter = |name: &str, args: &[&str]| command(linters.join(name)).args(args).run();
    let mut summary = Summary::default();
    summary.run("rustfmt", || {
        let check = |crates| cargo(&format!("fmt {crates} --check")).run();
        ["--all", MPI, FUZZ, SMALL].into_iter().try_for_each(check)
    });
    summary.run("ruff check", || linter("ruff", &["check"]));
    summary.run("ruff format", || linter("ruff", &["format", "--check"]));
    summary.run("mypy", || linter("mypy", &["."]));
    summary.run("clippy", || {
        let mut clippy = cargo(&format!("clippy {EVERYTHING} --all-targets -- -D warnings"));
        clippy.envs(vars.clone()).run()
    });
    summary.run("rustdoc, API", || api::check(provider, Workspace::Main));
    summary.finish()
}

/// Runs the shader test alone, which builds no driver.
pub fn shaders(provider: &Provider) -> Result<()> {
    let mut test = cargo("test -p tercet-gpu --features spirv --test shaders -- --nocapture");
    test.envs(provider.shaderc()?).run()
}

/// How each step ended. One that fails does not stop the rest.
#[derive(Default)]
struct Summary {
    lines: Vec<String>,
    failed: Vec<&'static str>,
}

impl Summary {
    fn run(&mut self, name: &'static str, step: impl FnOnce() -> Result<()>) {
        let start = Instant::now();
        self.lines.push(match step() {
            Ok(()) => format!("{name:12} passed in {} s", start.elapsed().as_secs()),
            Err(error) => {
                self.failed.push(name);
                format!("{name:12} FAILED: {error:#}")
            }
        });
    }

    fn skip(&mut self, name: &str, reason: &str) {
        self.lines.push(format!("{name:12} SKIPPED, NOT CHECKED: {reason}"));
    }

    fn finish(self) -> Result<()> {
        eprintln!();
        self.lines.iter().for_each(|line| eprintln!("xtask: {line}"));
        ensure!(self.failed.is_empty(), "{} failed", self.failed.join(", "));
        Ok(())
    }
}
