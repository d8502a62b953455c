//! The `web` task.

use anyhow::{Context, Result};

use crate::process::Run;
use crate::provide::{Provider, WASM};

/// Options of the `web` task.
#[derive(clap::Args)]
pub struct Args {}

/// Builds tercet for browsers.
pub fn serve(provider: &Provider, _: &Args) -> Result<()> {
    let mut cargo = provider.wasm_cargo()?.context("no toolchain for wasm32 can be had")?;
    cargo.args(["build", "-p", "tercet", "--target", WASM]).run()
}
