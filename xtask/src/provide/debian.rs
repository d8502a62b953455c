//! Debian's packages, and shaderc built from source because Debian's is too old.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cache::Cache;
use crate::process::{Run, command, metadata, on_path, root};

/// Installs those of `packages` that the system lacks.
pub fn install(packages: &[&str]) -> Result<()> {
    ensure!(
        on_path("apt-get").is_some(),
        "this system has no apt-get to install {}: put micromamba on PATH to use conda-forge",
        packages.join(", ")
    );
    let listed = command("dpkg-query").args(["-Wf", "${db:Status-Status} ${Package}\n"]).read()?;
    let installed = |name| listed.lines().any(|line| line.strip_prefix("installed ") == Some(name));
    let missing: Vec<_> = packages.iter().filter(|&&name| !installed(name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = super::is_root()?;
    let apt = || {
        let mut apt = command(if is_root { "env" } else { "sudo" });
        apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        apt
    };
    apt().arg("update").run_aside()?;
    apt().args(["install", "--yes", "--no-install-recommends"]).args(missing).run_aside()
}

/// A prefix with `lib/libshaderc.so` and `bin/spirv-val`.
pub fn shaderc(cache: &Cache) -> Result<PathBuf> {
    let (version, bundle) = bundled_source()?;
    let contents = format!("shaderc from the source in shaderc-sys {version}");
    cache.entry("shaderc-source", &contents, |prefix| {
        install(&["cmake", "g++", "git", "ninja-build", "python3"])?;
        // Beside the prefix, not in it, so that an interrupted build resumes.
        let build = prefix.with_file_name(format!("shaderc-build-{version}"));
        let recipe = build.join("recipe");
        fs::create_dir_all(&recipe)?;
        fs::copy(root().join("xtask/shaderc/CMakeLists.txt"), recipe.join("CMakeLists.txt"))?;
        command("cmake")
            .args(["-Wno-dev", "--log-level=WARNING", "-GNinja", "-S"])
            .args([&recipe, Path::new("-B"), &build])
            .arg(format!("-DBUNDLE_DIR={}", bundle.display()))
            .arg(format!("-DDESTINATION_DIR={}", prefix.display()))
            .run_aside()?;
        command("cmake").arg("--build").arg(&build).run_aside()?;
        Ok(fs::remove_dir_all(&build)?)
    })
}

/// The version of shaderc-sys in the lock file, and its folder of C++ sources.
fn bundled_source() -> Result<(String, PathBuf)> {
    let metadata = metadata("--all-features --filter-platform host-tuple")?;
    let find = || {
        let package =
            metadata["packages"].as_array()?.iter().find(|p| p["name"] == "shaderc-sys")?;
        let manifest = Path::new(package["manifest_path"].as_str()?);
        Some((package["version"].as_str()?.to_owned(), manifest.with_file_name("build")))
    };
    find().context("the workspace does not depend on shaderc-sys")
}
