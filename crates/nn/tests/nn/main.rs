//! `tercet-nn` and its examples. What depends on a backend runs on each in `TERCET_TEST_DEVICES`.

#[path = "../../examples/digits/classifier.rs"]
mod classifier;
#[path = "../../../tensor/tests/support/devices.rs"]
mod devices;
#[path = "../../examples/digits/images.rs"]
mod images;
#[path = "../../examples/gpt/model.rs"]
mod model;
#[path = "../../../tensor/tests/support/notice.rs"]
mod notice;
#[path = "../../examples/gpt/text.rs"]
mod text;

mod checkpoints;
mod digits;
mod fixture;
mod gpt;
mod layers;
mod losses;
mod optimisers;
mod state;
mod steps;

use std::fmt::Display;

use tercet::{Device, Result};
use tercet_nn::Module;

fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// The message of a call that must fail.
#[track_caller]
fn refusal<T, E: Display>(result: Result<T, E>) -> String {
    format!("{:#}", result.err().expect("the call should have failed"))
}

/// Every value of a module, exactly.
fn bits(module: &impl Module) -> Result<Vec<(String, Vec<u8>)>> {
    module.state_dict().into_iter().map(|(name, value)| Ok((name, value.to_bytes()?))).collect()
}
