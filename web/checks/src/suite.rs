//! The conformance suite, in the passes that the `tercet-conformance` command runs.

use std::cell::Cell;
use std::num::NonZero;

use tercet::{Backend, Cpu, Options, Result, Wgpu};
use tercet_conformance::{Outcome, Pass, Scope, Suite};
use tercet_gpu::Rules;
use wasm_bindgen::prelude::*;

use crate::suspending::{Suspending, block_on};
use crate::{progress, say};

/// Neighbouring cases share kernels, so they are dealt to the parts in runs.
const RUN: usize = 8;

/// Runs one in `sample` of the cases whose names contain `filter`, on `cpu` or `wgpu`, in the
/// passes whose names contain `pass`. They are dealt into `parts`, of which only `part` runs.
/// Returns whether some ran and none failed.
#[wasm_bindgen(jspi)]
pub fn conformance(
    device: &str,
    filter: &str,
    pass: &str,
    sample: usize,
    part: usize,
    parts: usize,
) -> Result<bool, JsError> {
    let passes = match device {
        "cpu" => || Ok(vec![("cpu".into(), Pass::new("cpu", Cpu::new(), Scope::All))]),
        "wgpu" => gpu_passes,
        _ => return Err(JsError::new(&format!("no device is named {device:?}; try cpu or wgpu"))),
    };
    let suite = Suite::new().filter(|name| name.contains(filter));
    let matching = suite.names().count();
    let suite = suite.filter(|name| !name.contains("/threads: "));
    let threaded = matching - suite.names().count();
    // Unlike `Pass::sampled`, this thins out the cases that are written in full too.
    let index = Cell::new(0usize);
    let suite = suite.filter(|_| {
        let index = index.replace(index.get() + 1);
        index.is_multiple_of(sample) && index / sample / RUN % parts + 1 == part
    });
    let chosen = suite.names().count();
    say(&format!(
        "{device}: {chosen} of {matching} cases, one in {sample}, part {part} of {parts}; left \
         out for needing threads: {threaded}"
    ));

    let open = || {
        let wanted = passes()?.into_iter().filter(|(name, _)| name.contains(pass));
        Ok(wanted.map(|(_, pass)| pass).collect())
    };
    let observe = |outcome: &Outcome| match outcome.failure {
        Some(_) => say(&outcome.to_string()),
        None => progress(&outcome.to_string()),
    };
    let report = suite.run_passes(NonZero::<usize>::MIN, open, observe)?;
    say(&format!("{device}: over all passes, {}", report.summary()));
    Ok(report.passed())
}

fn gpu_passes() -> Result<Vec<(String, Pass)>> {
    let mut options = Options::default();
    let gpu = block_on(Wgpu::open_async(options))?;
    options.portable = true;
    let portable = block_on(Wgpu::open_async(options))?;
    say(&format!("opened {}", gpu.info()));
    let forced = Rules::forced()
        .into_iter()
        .map(|forced| (forced.name, gpu.with_rules(forced.rules), Scope::Kernels(forced.family)));
    let usual = [
        ("default".into(), gpu.clone(), Scope::All),
        ("portable".into(), portable, Scope::Portable),
    ];
    let pass = |(name, gpu, scope): (String, _, _)| {
        let pass = Pass::new(format!("wgpu {name}"), Suspending(gpu), scope);
        (name, pass)
    };
    Ok(usual.into_iter().chain(forced).map(pass).collect())
}
