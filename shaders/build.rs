//! Embeds the WGSL files and, with the `spirv` feature, compiles the GLSL.

#![allow(unexpected_cfgs)] // `tercet_docs`, which the manifest explains.

#[cfg(all(feature = "spirv", not(tercet_docs)))]
#[allow(dead_code)] // The library uses the rest.
#[path = "src/catalogue/mod.rs"]
mod catalogue;
#[cfg(all(feature = "spirv", not(tercet_docs)))]
#[path = "build/compile.rs"]
mod compile;
#[cfg(all(feature = "spirv", not(tercet_docs)))]
#[path = "build/declarations.rs"]
mod declarations;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() {
    if let Err(error) = build() {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn build() -> Result<()> {
    println!("cargo::rerun-if-changed=wgsl");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::new();
    for name in files(Path::new("wgsl"), "")? {
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/wgsl/{name}\")");
        table += &format!("({name:?}, include_str!({path})),\n");
    }
    fs::write(out.join("wgsl.rs"), format!("[\n{table}]"))?;

    #[cfg(all(feature = "spirv", not(tercet_docs)))]
    compile::all(&out)?;
    if cfg!(tercet_docs) {
        println!("cargo::rerun-if-env-changed=DOCS_RS");
        env::var_os("DOCS_RS").ok_or("`--cfg tercet_docs` omits kernels, so it is for docs.rs")?;
        fs::write(out.join("spirv.rs"), "[]")?;
    }
    Ok(())
}

/// The path of every file below `folder`, in order, with `prefix` in place of the folder.
fn files(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            names.extend(files(&entry.path(), &format!("{name}/"))?);
        } else {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}
