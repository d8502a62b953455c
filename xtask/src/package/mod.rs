//! The `package` task, which gets and uses the last commit in each way that a user can.

mod registry;

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;

use crate::process::{Run, binary, cargo, command, root};
use crate::provide::{Provider, Vars};

const BACKENDS: [&str; 3] = ["cpu", "wgpu", "vulkan"];

/// Sets of tercet's features, each with the backends that it gives.
const FEATURE_SETS: [(&[&str], &[&str]); 6] = [
    (&[], &[]),
    (&["cpu"], &["cpu"]),
    (&["wgpu"], &["wgpu"]),
    (&["vulkan"], &["vulkan"]),
    (&["default"], &["cpu", "wgpu"]),
    (&["default", "vulkan", "ndarray"], &BACKENDS),
];

/// A part of `cargo xtask package`.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Step {
    /// Build and run a small program with each feature set, and the command, from the packages
    Packages,
    /// Type-check and document every package as docs.rs would, without shaderc
    Docs,
    /// Build and run the same program from the repository's URL
    Git,
    /// Install the command from that URL, with Vulkan, and run it
    Install,
}

/// Runs the steps, or all of them if none is named.
pub fn package(provider: &Provider, steps: &[Step]) -> Result<()> {
    let wanted = |step| steps.is_empty() || steps.contains(&step);
    let outside = Outside::new(provider)?;
    let url = format!("file://{}", root().display());
    if wanted(Step::Packages) || wanted(Step::Docs) {
        let registry = registry::Registry::new(&outside)?;
        if wanted(Step::Packages) {
            registry.build_and_run()?;
        }
        if wanted(Step::Docs) {
            provider.mpi()?;
            registry.document()?;
        }
    }
    if wanted(Step::Git) {
        let folder = outside.path("from-git");
        outside.write_program(&folder, &format!("git = {url:?}, rev = {:?}", outside.commit))?;
        outside.pin_versions(&folder)?;
        outside.run_program(&folder)?;
    }
    if wanted(Step::Install) {
        let words = "install --debug --locked tercet-cli --features vulkan --root installed --git";
        let mut install = outside.cargo(&outside.path(""), words);
        install.args([&url, "--rev", &outside.commit]).run()?;
        outside.run_command(&outside.path("installed/bin"))?;
    }
    eprintln!("xtask: commit {} passed", outside.commit);
    Ok(())
}

/// A temporary folder outside the checkout, with a clone of it.
struct Outside {
    folder: TempDir,
    commit: String,
    /// Inside the checkout's own, so that other people's crates are compiled only once.
    target: PathBuf,
    vars: Vars,
}

impl Outside {
    fn new(provider: &Provider) -> Result<Self> {
        if !command("git").args(["status", "--porcelain"]).read()?.is_empty() {
            eprintln!("xtask: changes that are not committed are NOT CHECKED");
        }
        let folder = tempfile::tempdir()?;
        let clone = folder.path().join("clone");
        command("git").args(["clone", "--quiet", "."]).arg(&clone).run()?;
        let commit = command("git").current_dir(clone).args(["rev-parse", "HEAD"]).read()?;
        let (target, vars) = (binary("outside", "")?, provider.software_gpu()?);
        Ok(Self { folder, commit: commit.trim().into(), target, vars })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A cargo in `folder` that builds as cheaply as it can.
    fn cargo(&self, folder: &Path, words: &str) -> Command {
        let mut cargo = cargo(words);
        cargo.current_dir(folder).envs(self.vars.clone()).env("CARGO_TARGET_DIR", &self.target);
        cargo.envs([
            ("CARGO_INCREMENTAL", "0"),
            ("CARGO_PROFILE_DEV_DEBUG", "false"),
            ("CARGO_PROFILE_DEV_OPT_LEVEL", "0"),
        ]);
        cargo
    }

    /// Writes the program of `xtask/small` to `folder`, with tercet taken from `source`.
    fn write_program(&self, folder: &Path, source: &str) -> Result<()> {
        fs::create_dir_all(folder.join("src"))?;
        fs::copy(self.path("clone/xtask/small/src/main.rs"), folder.join("src/main.rs"))?;
        let manifest = format!(
            "package = {{ name = \"small\", edition = \"2024\" }}\n\
             dependencies.tercet = {{ {source}, default-features = false }}\n"
        );
        Ok(fs::write(folder.join("Cargo.toml"), manifest)?)
    }

    /// Gives a workspace the checkout's versions of other crates, so that all builds share them.
    fn pin_versions(&self, workspace: &Path) -> Result<()> {
        fs::copy(self.path("clone/Cargo.lock"), workspace.join("Cargo.lock"))?;
        Ok(())
    }

    /// With each feature set, the program must work on its backends and refuse the others.
    fn run_program(&self, folder: &Path) -> Result<()> {
        for (features, backends) in FEATURE_SETS {
            let features = features.iter().map(|feature| format!("--features=tercet/{feature}"));
            self.cargo(folder, "build -p small").args(features).run()?;
            for backend in BACKENDS {
                let mut small = self.program(&self.target.join("debug"), "small");
                small.args([backend, "64"]);
                if backends.contains(&backend) {
                    small.run()?;
                } else {
                    let said = String::from_utf8(small.output()?.stderr)?;
                    ensure!(said.contains("not compiled in"), "{backend} is not refused: {said}");
                }
            }
        }
        Ok(())
    }

    /// The `tercet` in `folder` must read an ONNX file, and generate one text on every backend.
    fn run_command(&self, folder: &Path) -> Result<()> {
        let tercet = |words: &str| {
            let mut tercet = self.program(folder, "tercet");
            tercet.current_dir(self.path("clone/crates")).args(words.split(' '));
            tercet
        };
        tercet("inspect onnx/fixtures/dense.onnx").run()?;
        let words = "generate -m llm/fixtures/qwen3 -p there -n 4 -t 0 --dtype f32 --device";
        let texts = BACKENDS.into_iter().map(|backend| tercet(words).arg(backend).read());
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let agree = texts.iter().all(|text| !text.trim().is_empty() && *text == texts[0]);
        ensure!(agree, "{BACKENDS:?} generate {texts:?}");
        Ok(())
    }

    fn program(&self, folder: &Path, name: &str) -> Command {
        let mut program = command(folder.join(format!("{name}{EXE_SUFFIX}")));
        program.current_dir(self.path("")).envs(self.vars.clone());
        program
    }
}
