//! The snapshot of the public API in `api`, with one text file for each published crate.
//!
//! It is taken from rustdoc's pages. Unlike rustdoc's JSON they need no unstable option, they show
//! re-exports in full, and `lint` makes them anyway.

mod pages;

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::{Run, binary, cargo, command, root};
use crate::provide::Provider;
use crate::published::{MAIN, MPI, Package, published};

/// Items below these paths are named but not described, for the reason beside each.
const OPAQUE: [(&str, &str); 7] = [
    ("tercet_shaders", "internal"),
    ("tercet_gpu::driver", "internal"),
    ("tercet_gpu::plan", "internal"),
    ("tercet::bf16", "from half"),
    ("tercet::f16", "from half"),
    ("tercet_core::bf16", "from half"),
    ("tercet_core::f16", "from half"),
];

/// A workspace with published crates.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Workspace {
    /// Every crate but tercet-mpi
    Main,
    /// tercet-mpi, which needs an MPI library
    Mpi,
}

/// Fails, and shows the difference, if the API is not that of the snapshot.
pub fn check(provider: &Provider, workspace: Workspace) -> Result<()> {
    let (folder, mut changed) = (tempfile::tempdir()?, Vec::new());
    for (name, text) in snapshots(provider, workspace)? {
        let (stored, present) = (file(&name), folder.path().join(&name));
        let old = fs::read_to_string(&stored).unwrap_or_default();
        if !old.lines().eq(text.lines()) {
            fs::write(&present, text)?;
            let mut diff = command("git");
            diff.args(["--no-pager", "diff", "--no-index"]).args([stored, present]).status()?;
            changed.push(name);
        }
    }
    let task = match workspace {
        Workspace::Main => "cargo xtask api",
        Workspace::Mpi => "cargo xtask api mpi",
    };
    ensure!(
        changed.is_empty(),
        "the API of {}, as {} shows it, differs from the snapshot; if that is meant, run `{task}`",
        changed.join(", "),
        rustdoc()?
    );
    Ok(())
}

/// Rewrites the snapshot.
pub fn write(provider: &Provider, workspace: Workspace) -> Result<()> {
    for (name, text) in snapshots(provider, workspace)? {
        let (path, staged) = (file(&name), file(&name).with_extension("new"));
        fs::write(&staged, text)?;
        fs::rename(staged, path)?;
    }
    Ok(())
}

fn file(package: &str) -> PathBuf {
    root().join(format!("api/{package}.txt"))
}

fn rustdoc() -> Result<String> {
    Ok(command("rustdoc").arg("--version").read()?.trim().into())
}

/// Each published crate's name and the text of its API.
fn snapshots(provider: &Provider, workspace: Workspace) -> Result<Vec<(String, String)>> {
    // The folders are those of `lint` and of the `mpi` step, whose work is then reused.
    let mut doc = cargo("doc --workspace --all-features --no-deps");
    let (manifest, docs) = match workspace {
        Workspace::Main => (MAIN, binary("doc", "")?),
        Workspace::Mpi => {
            provider.mpi()?;
            doc.args(["--manifest-path", MPI, "--target-dir", "target/mpi"]);
            (MPI, root().join("target/mpi/doc"))
        }
    };
    doc.envs(provider.shaderc()?).env("RUSTDOCFLAGS", "-D warnings").run()?;
    let rustdoc = rustdoc()?;
    let snapshot = |package: Package| {
        let text = describe(&package, &docs).with_context(|| {
            format!("cannot read the pages that {rustdoc} made for {}", package.name)
        })?;
        Ok((package.name, text))
    };
    published(root(), manifest)?.into_iter().map(snapshot).collect()
}

fn describe(package: &Package, docs: &Path) -> Result<String> {
    let mut text = format!("# The public API of {}. `cargo xtask api` writes it.\n", package.name);
    let features = package.details["features"].as_object().context("cargo lists no features")?;
    for name in features.keys().filter(|&name| name != "default") {
        let on = package.list("/features/default").any(|default| default == name);
        writeln!(text, "feature {name}{}", if on { " (default)" } else { "" })?;
    }
    let Some(library) = package.library() else { return Ok(text) };
    let mut last_opaque = None;
    for (path, lines) in pages::items(docs, library)? {
        let is_within = |scope| path == scope || path.starts_with(&format!("{scope}::"));
        match OPAQUE.into_iter().find(|(scope, _)| is_within(*scope)) {
            Some((scope, _)) if last_opaque.replace(scope) == Some(scope) => {}
            Some((scope, reason)) => writeln!(text, "\n{scope} ({reason})")?,
            None => writeln!(text, "\n{path}\n    {}", lines.join("\n    "))?,
        }
    }
    Ok(text)
}
