//! The crates that are meant for a registry.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{Run, cargo};

/// The manifest of the main workspace, from the root of a checkout.
pub const MAIN: &str = "Cargo.toml";
/// That of tercet-mpi, which is a workspace of its own.
pub const MPI: &str = "crates/mpi/Cargo.toml";

/// A crate without `publish = false`.
pub struct Package {
    pub name: String,
    pub version: String,
    /// All that `cargo metadata` says of it.
    pub details: Value,
}

impl Package {
    /// The entries of one of the lists in [`Package::details`], such as `targets`.
    pub fn list(&self, pointer: &str) -> impl Iterator<Item = &Value> {
        self.details.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
    }

    /// The name of its library in Rust code, if it has one.
    pub fn library(&self) -> Option<&str> {
        self.list("/targets").find(|target| target["kind"][0] == "lib")?["name"].as_str()
    }
}

/// The published crates of the workspace whose manifest is `manifest` in `checkout`.
pub fn published(checkout: &Path, manifest: &str) -> Result<Vec<Package>> {
    let mut metadata = cargo("metadata --format-version 1 --no-deps --manifest-path");
    let metadata: Value = serde_json::from_str(&metadata.arg(checkout.join(manifest)).read()?)?;
    let package = |details: &Value| {
        let text = |key| details[key].as_str().map(String::from);
        Some(Package { name: text("name")?, version: text("version")?, details: details.clone() })
    };
    let packages = metadata["packages"].as_array().and_then(|all| {
        all.iter().filter(|details| details["publish"].is_null()).map(package).collect()
    });
    packages.context("cannot read cargo's list of packages")
}
