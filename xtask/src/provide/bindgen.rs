//! wasm-bindgen's generator, which must be of the very version that the module was built with.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::cache::Cache;
use crate::process::{Run, cargo, root};

const MANIFEST: &str = include_str!("../../bindgen/manifest.toml");
const SOURCE: &str = include_str!("../../bindgen/main.rs");

/// Builds the program in `xtask/bindgen`, and returns its path.
pub fn install(cache: &Cache) -> Result<PathBuf> {
    let id = cargo("pkgid wasm-bindgen").read()?;
    let version = id.trim().rsplit_once('@').context("cargo names no version of wasm-bindgen")?.1;
    let prefix = cache.entry("bindgen", &format!("wasm-bindgen {version}"), |prefix| {
        fs::create_dir_all(prefix)?;
        fs::write(prefix.join("Cargo.toml"), MANIFEST.replace("VERSION", version))?;
        fs::write(prefix.join("main.rs"), SOURCE)?;
        // Whatever the two have in common then comes in the versions that are already fetched.
        fs::copy(root().join("Cargo.lock"), prefix.join("Cargo.lock"))?;
        cargo("build --target-dir target").current_dir(prefix).run_aside()?;
        fs::rename(prefix.join("target/debug/bindgen"), prefix.join("bindgen"))?;
        Ok(fs::remove_dir_all(prefix.join("target"))?)
    })?;
    Ok(prefix.join("bindgen"))
}
