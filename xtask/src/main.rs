//! Development tasks of the tercet workspace. `docs/development.md` describes them.

mod api;
mod bench;
mod check;
mod package;
mod process;
mod provide;
mod published;
mod render;
mod web;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use process::{Run, cargo};
use provide::{Provider, Source};

/// Development tasks. Each first installs what it lacks, outside the checkout.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Args {
    /// Where missing tools come from [default: conda if it is on PATH, else debian]
    #[arg(long, global = true, value_name = "SOURCE")]
    from: Option<Source>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Run every test on all three backends, with a software GPU driver
    Test {
        /// Only these steps
        steps: Vec<check::Step>,
        /// On the software GPU driver, run one in N of the conformance table's cases
        #[arg(long, value_name = "N", default_value = "1")]
        sample: NonZero<usize>,
    },
    /// Run rustfmt, clippy, rustdoc, ruff and mypy, and compare the public API with its snapshot
    Lint,
    /// Rewrite the snapshot of the public API
    Api {
        #[arg(default_value = "main")]
        workspace: api::Workspace,
    },
    /// Package the last commit, and build and run programs from it outside the checkout
    Package {
        /// Only these steps
        steps: Vec<package::Step>,
    },
    /// Compile and validate every GLSL and WGSL variant
    Shaders,
    /// Build the example page, and serve it to this machine's browser
    Web(web::Args),
    /// Time the workloads beside PyTorch, and update docs/performance.md
    Bench(bench::Args),
    /// Build tercet-bench and tercet-conformance, with every backend, for another machine
    Dist {
        /// Where the two binaries go
        folder: PathBuf,
    },
    /// Run cargo with shaderc, the software GPU driver and the validation layer
    #[command(disable_help_flag = true)]
    Cargo {
        /// Arguments for cargo
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Print the same environment, for `eval "$(cargo xtask env)"`
    Env,
}

fn main() -> ExitCode {
    let Err(error) = run(Args::parse()) else { return ExitCode::SUCCESS };
    eprintln!("xtask: error: {error:#}");
    ExitCode::FAILURE
}

fn run(args: Args) -> Result<()> {
    let provider = Provider::new(args.from)?;
    match args.task {
        Task::Test { steps, sample } => check::test(&provider, &steps, sample),
        Task::Lint => check::lint(&provider),
        Task::Api { workspace } => api::write(&provider, workspace),
        Task::Package { steps } => package::package(&provider, &steps),
        Task::Shaders => check::shaders(&provider),
        Task::Web(args) => web::serve(&provider, &args),
        Task::Bench(args) => bench::bench(&provider, &args),
        Task::Dist { folder } => bench::dist(&provider, &folder),
        Task::Cargo { args } => cargo("").args(args).envs(provider.software_gpu()?).run(),
        Task::Env => {
            for (name, value) in provider.software_gpu()? {
                println!("export {name}='{}'", value.to_string_lossy().replace('\'', r"'\''"));
            }
            Ok(())
        }
    }
}
