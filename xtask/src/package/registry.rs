//! The packages, unpacked, standing in for a registry.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Outside;
use crate::process::{Run, command};
use crate::published::{MAIN, MPI, Package, published};

/// A workspace of the unpacked packages and the small program. They find each other by version,
/// and no file of the checkout lies above them.
pub struct Registry<'a> {
    outside: &'a Outside,
    folder: PathBuf,
    packages: Vec<Package>,
}

impl<'a> Registry<'a> {
    pub fn new(outside: &'a Outside) -> Result<Self> {
        let (clone, folder) = (outside.path("clone"), outside.path("registry"));
        let mut packages = Vec::new();
        // A lock file for tercet-mpi would need the others to be in a real registry.
        for (manifest, option) in [(MAIN, "--locked"), (MPI, "--exclude-lockfile")] {
            let members = published(&clone, manifest)?;
            // The steps verify them, without a separate build for each.
            let words = format!("package --quiet --no-verify {option} --manifest-path {manifest}");
            let names = members.iter().map(|package| format!("-p{}", package.name));
            outside.cargo(&clone, &words).args(names).run()?;
            packages.extend(members);
        }
        let registry = Self { outside, folder, packages };
        registry.packages.iter().try_for_each(|package| registry.unpack(package))?;
        outside.write_program(&registry.folder.join("small"), "version = \"*\"")?;
        fs::write(registry.folder.join("Cargo.toml"), registry.manifest())?;
        outside.pin_versions(&registry.folder)?;
        Ok(registry)
    }

    pub fn build_and_run(&self) -> Result<()> {
        self.outside.run_program(&self.folder)?;
        self.outside.cargo(&self.folder, "build -p tercet-cli --features vulkan").run()?;
        self.outside.run_command(&self.outside.target.join("debug"))
    }

    /// Each package's options for docs.rs must leave shaderc out. One build then serves for all.
    pub fn document(&self) -> Result<()> {
        for package @ Package { name, .. } in &self.packages {
            let mut tree = self.on_docs_rs(package, "tree --edges normal,build --prefix none");
            let tree = tree.args(["-p", name]).read()?;
            ensure!(!tree.contains("\nshaderc-sys "), "on docs.rs, {name} would need shaderc");
        }
        let tercet = self.packages.iter().find(|package| package.name == "tercet");
        let tercet = tercet.context("tercet is not published")?;
        self.on_docs_rs(tercet, "check --workspace").run()?;
        self.on_docs_rs(tercet, "doc --workspace --exclude small --no-deps").run()?;
        let page = self.outside.target.join("doc/tercet/type.Vulkan.html");
        ensure!(page.exists(), "the docs lack the Vulkan backend");
        Ok(())
    }

    /// A cargo with the variable that docs.rs sets, and the options that `package` asks it for.
    fn on_docs_rs(&self, package: &Package, words: &str) -> Command {
        let all = package.details["metadata"]["docs"]["rs"]["all-features"] == true;
        let flags = package.list("/metadata/docs/rs/rustc-args").filter_map(Value::as_str);
        let mut cargo = self.outside.cargo(&self.folder, words);
        cargo.args(all.then_some("--all-features"));
        cargo.env("RUSTFLAGS", Vec::from_iter(flags).join(" ")).env("RUSTDOCFLAGS", "-D warnings");
        cargo.env("DOCS_RS", "1").env_remove("SHADERC_LIB_DIR");
        cargo
    }

    fn unpack(&self, Package { name, version, .. }: &Package) -> Result<()> {
        let archive = self.outside.target.join(format!("package/{name}-{version}.crate"));
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder)?;
        let mut tar = command("tar");
        tar.current_dir(&folder).args(["--strip-components=1", "-xzf"]).arg(&archive).read()?;
        for licence in ["LICENSE-APACHE", "LICENSE-MIT"] {
            let text = fs::read(self.outside.path("clone").join(licence))?;
            let carried = fs::read(folder.join(licence)).is_ok_and(|copy| copy == text);
            ensure!(carried, "the package of {name} lacks the text of {licence}");
        }
        eprintln!("xtask: {name} {version} is {} kB", fs::metadata(archive)?.len() / 1000);
        Ok(())
    }

    fn manifest(&self) -> String {
        let mut manifest = String::from("workspace = { resolver = \"3\", members = [\"*\"] }\n");
        // Cargo warns of a patch that nothing uses.
        let needs = || self.packages.iter().flat_map(|package| package.list("/dependencies"));
        for Package { name, .. } in &self.packages {
            if needs().any(|need| need["name"] == *name) {
                manifest += &format!("patch.crates-io.{name}.path = {name:?}\n");
            }
        }
        manifest
    }
}
