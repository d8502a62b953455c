//! Checks tercet in a browser. `worker.js` calls these exports, and shows what they say.

// wasm-bindgen marks its JavaScript Promise Integration as deprecated, to say that it may change.
#![allow(deprecated)]

mod kernels;
mod suite;
mod suspending;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// Adds a line to the report.
    fn say(line: &str);
    /// Names the last thing that was checked.
    fn progress(line: &str);
    /// Ends the run as a failure.
    fn abandon(reason: &str);
}

/// wasm cannot unwind, so a panic ends the run, and would otherwise not say why.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| abandon(&panic.to_string())));
}
