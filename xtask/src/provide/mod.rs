//! Provides the tools that tasks need, from conda-forge or from Debian.

mod bindgen;
mod cache;
mod debian;

use std::env::{self, consts::ARCH};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, cargo, command, on_path};
use cache::Cache;

/// The target that browsers run.
pub const WASM: &str = "wasm32-unknown-unknown";

/// Where missing tools come from.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Source {
    /// conda-forge, through micromamba, mamba or conda
    Conda,
    /// apt-get, with shaderc built from source and Python tools from PyPI
    Debian,
}

/// Environment variables that lead cargo and its programs to provided tools.
pub type Vars = Vec<(&'static str, OsString)>;

/// Installs each tool when it is first asked for.
pub struct Provider {
    source: Source,
    cache: Cache,
}

impl Provider {
    /// Without a choice, takes conda-forge if it is at hand.
    pub fn new(source: Option<Source>) -> Result<Self> {
        let at_hand = if conda_client().is_some() { Source::Conda } else { Source::Debian };
        Ok(Self { source: source.unwrap_or(at_hand), cache: Cache::of_user()? })
    }

    /// What builds the `vulkan` feature and validates SPIR-V.
    pub fn shaderc(&self) -> Result<Vars> {
        shaderc_vars(&self.shaderc_prefix()?, None)
    }

    /// [`Provider::shaderc`], with lavapipe as the only Vulkan driver, and the validation layer.
    pub fn software_gpu(&self) -> Result<Vars> {
        let shaderc = self.shaderc_prefix()?;
        let (mut vars, prefix) = match self.source {
            Source::Conda => {
                let packages = "mesa-lavapipe vulkan-validation-layers libvulkan-loader";
                let prefix = self.conda("vulkan", packages)?;
                (shaderc_vars(&shaderc, Some(prefix.join("lib")))?, prefix)
            }
            Source::Debian => {
                debian::install(&["libvulkan1", "mesa-vulkan-drivers", "vulkan-validationlayers"])?;
                (shaderc_vars(&shaderc, None)?, PathBuf::from("/usr"))
            }
        };
        // Some builds of Mesa put the architecture in the manifest's name, and some do not.
        let drivers = prefix.join("share/vulkan/icd.d");
        let names = [format!("lvp_icd.{ARCH}.json"), "lvp_icd.json".into()];
        let driver = names.iter().map(|name| drivers.join(name)).find(|path| path.exists());
        let driver = driver.with_context(|| format!("no lavapipe in {}", drivers.display()))?;
        vars.push(("VK_DRIVER_FILES", driver.into()));
        vars.push(("VK_LAYER_PATH", prefix.join("share/vulkan/explicit_layer.d").into()));
        if env::var_os("XDG_RUNTIME_DIR").is_none() {
            // Without it, Mesa's search for a display prints an error for each instance.
            vars.push(("XDG_RUNTIME_DIR", env::temp_dir().into()));
        }
        Ok(vars)
    }

    /// A cargo whose compiler has the standard library for [`WASM`], if one can be had.
    pub fn wasm_cargo(&self) -> Result<Option<Command>> {
        let libraries =
            command("rustc").args(["--print=target-libdir", "--target", WASM]).read()?;
        if Path::new(libraries.trim()).exists() {
            return Ok(Some(cargo("")));
        }
        let packages = format!("rust=1.96 rust-std-{WASM}");
        // Once conda-forge has stood in, a rustup that is offline is not asked again.
        if !self.cache.has("wasm", &packages) {
            match command("rustup").args(["target", "add", WASM]).run_aside() {
                Ok(()) => return Ok(Some(cargo(""))),
                Err(error) => eprintln!("xtask: {error:#}"),
            }
            // Debian's own Rust is too old to stand in.
            if self.source == Source::Debian {
                return Ok(None);
            }
        }
        let bin = self.conda("wasm", &packages)?.join("bin");
        let mut cargo = command(bin.join("cargo"));
        cargo.env("RUSTC", bin.join("rustc")).env("PATH", search_path("PATH", [bin])?);
        Ok(Some(cargo))
    }

    /// A program that makes the JavaScript for a wasm-bindgen module: `bindgen MODULE FOLDER`.
    pub fn bindgen(&self) -> Result<PathBuf> {
        bindgen::install(&self.cache)
    }

    /// The browser in `CHROMIUM` or on `PATH`, or else Debian's, if it can be had.
    pub fn chromium(&self) -> Result<Option<PathBuf>> {
        let find =
            || ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(on_path);
        let found = env::var_os("CHROMIUM").map(PathBuf::from).or_else(find);
        if found.is_some() || on_path("apt-get").is_none() {
            return Ok(found);
        }
        debian::install(&["chromium"]).map(|()| find())
    }

    /// Whether [`Provider::mpi`] can succeed.
    pub fn can_provide_mpi(&self) -> bool {
        on_path("apt-get").or_else(|| on_path("mpirun")).is_some()
    }

    /// Debian's Open MPI, and the libclang that its Rust bindings are made with. Another system's
    /// own are used as they are.
    pub fn mpi(&self) -> Result<()> {
        match on_path("apt-get") {
            Some(_) => debian::install(&["libclang-dev", "libopenmpi-dev", "openmpi-bin"]),
            None => Ok(()),
        }
    }

    /// The folder that holds `ruff` and `mypy`, which has NumPy for its types.
    pub fn linters(&self) -> Result<PathBuf> {
        self.python("lint", "ruff=0.16 mypy=2.3 numpy=2.4", "ruff==0.16.* mypy==2.3.* numpy==2.4.*")
    }

    /// A Python that has PyTorch.
    pub fn pytorch(&self) -> Result<PathBuf> {
        Ok(self.python("torch", "pytorch-cpu numpy", "torch numpy")?.join("python"))
    }

    fn shaderc_prefix(&self) -> Result<PathBuf> {
        match self.source {
            // Apart from the validation layer, which pins a SPIRV-Tools too old for shaderc.
            Source::Conda => self.conda("shaderc", "shaderc"),
            Source::Debian => debian::shaderc(&self.cache),
        }
    }

    fn python(&self, name: &str, conda: &str, pypi: &str) -> Result<PathBuf> {
        let prefix = match self.source {
            Source::Conda => self.conda(name, conda)?,
            Source::Debian => self.cache.entry(&format!("{name}-venv"), pypi, |prefix| {
                debian::install(&["python3-venv"])?;
                command("python3").args(["-m", "venv"]).arg(prefix).run_aside()?;
                command(prefix.join("bin/pip"))
                    .args(["install", "-q"])
                    .args(pypi.split(' '))
                    .run_aside()
            })?,
        };
        Ok(prefix.join("bin"))
    }

    fn conda(&self, name: &str, packages: &str) -> Result<PathBuf> {
        self.cache.entry(name, packages, |prefix| {
            command(conda_client().context("none of micromamba, mamba and conda is on PATH")?)
                .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"])
                .arg("--prefix")
                .arg(prefix)
                .args(packages.split(' '))
                .run_aside()
        })
    }
}

/// Whether this process runs as the superuser.
pub fn is_root() -> Result<bool> {
    Ok(command("id").arg("-u").read()?.trim() == "0")
}

fn conda_client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(on_path)
}

/// The variables that lead to the shaderc in `prefix`, and to further shared `libraries`.
fn shaderc_vars(prefix: &Path, libraries: Option<PathBuf>) -> Result<Vars> {
    let search = search_path("LD_LIBRARY_PATH", [prefix.join("lib")].into_iter().chain(libraries))?;
    Ok(vec![
        ("SHADERC_LIB_DIR", prefix.join("lib").into()),
        ("SPIRV_VAL", prefix.join("bin/spirv-val").into()),
        ("LD_LIBRARY_PATH", search),
    ])
}

/// The list of folders in the variable `name`, with `first` put in front.
fn search_path(name: &str, first: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let present = env::var_os(name);
    Ok(env::join_paths(first.into_iter().chain(present.iter().flat_map(env::split_paths)))?)
}
