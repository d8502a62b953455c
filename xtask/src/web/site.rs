//! Builds the pages under `web` into a folder of static files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{Run, binary, command, root};
use crate::provide::{Provider, WASM};

/// A folder with a subfolder for each page.
pub struct Site {
    pub folder: PathBuf,
}

impl Site {
    pub const PAGES: [&str; 2] = ["digits", "checks"];
    pub const NO_TOOLCHAIN: &str = "neither rustup nor conda-forge could provide wasm32";

    /// `cargo` is from [`Provider::wasm_cargo`].
    pub fn build(
        provider: &Provider,
        mut cargo: Command,
        profile: &str,
        pages: &[&str],
    ) -> Result<Self> {
        cargo.args(["build", "--target", WASM, "--profile", profile]);
        cargo.args(pages.iter().map(|page| format!("--package=tercet-web-{page}"))).run()?;
        let (bindgen, folder) = (provider.bindgen()?, binary(profile, "site")?);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        for page in pages {
            let module = binary(&format!("{WASM}/{profile}"), &format!("{page}.wasm"))?;
            command(&bindgen).args([module, folder.join(page)]).run()?;
            for entry in fs::read_dir(root().join("web").join(page))? {
                let entry = entry?;
                if entry.file_type()?.is_file() && entry.file_name() != "Cargo.toml" {
                    fs::copy(entry.path(), folder.join(page).join(entry.file_name()))?;
                }
            }
        }
        Ok(Self { folder })
    }
}
