//! The `web` task, and the `browser` step of `test`.

mod checks;
mod chromium;
mod digits;
mod server;
mod site;

use std::num::NonZero;
use std::path::Path;

use anyhow::{Context, Result};

use crate::provide::Provider;
use server::Server;
pub use site::Site;

/// Options of the `web` task.
#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on; 0 takes any that is free
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Also build the page that runs the conformance suite
    #[arg(long)]
    checks: bool,
}

/// Builds the pages with optimisation, and serves them until it is interrupted.
pub fn serve(provider: &Provider, args: &Args) -> Result<()> {
    let cargo = provider.wasm_cargo()?.context(Site::NO_TOOLCHAIN)?;
    let pages = &Site::PAGES[..if args.checks { 2 } else { 1 }];
    let site = Site::build(provider, cargo, "web", pages)?;
    let server = Server::start(&site.folder, args.port)?;
    eprintln!("xtask: serving {}; stop with Ctrl-C", site.folder.display());
    pages.iter().for_each(|page| println!("{}/{page}/", server.origin));
    loop {
        std::thread::park();
    }
}

/// Drives both pages in the Chromium at `program`.
pub fn test(site: &Site, program: &Path, sample: NonZero<usize>) -> Result<()> {
    let server = Server::start(&site.folder, 0)?;
    let output = site.folder.parent().context("the site is in the target folder")?;
    let drawn = digits::test(program, &server.origin, output);
    drawn.as_ref().inspect_err(|error| eprintln!("xtask: FAILED {error:#}")).ok();
    drawn.and(checks::test(program, &server.origin, output, sample))
}
