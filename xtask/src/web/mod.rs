//! The `web` task.

use anyhow::{Context, Result};

use crate::process::Run;
use crate::provide::{Provider, WASM};

/// Builds tercet for browsers.
pub fn serve(provider: &Provider, _port: u16) -> Result<()> {
    let mut cargo = provider.wasm_cargo()?.context("no toolchain for wasm32 can be had")?;
    cargo.args(["build", "-p", "tercet", "--target", WASM]).run()
}
