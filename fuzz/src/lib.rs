//! What the targets have in common.

mod allocator;
mod files;
mod mutation;
#[allow(dead_code)]
#[path = "../../crates/onnx/src/proto.rs"]
mod proto;
mod small;

pub use files::check_file;
pub use mutation::mutate_model;
pub use small::{check_count, small};
use tercet::Device;

/// The same CPU device at each call.
pub fn cpu() -> Device {
    thread_local!(static CPU: Device = Device::open("cpu").unwrap());
    CPU.with(Device::clone)
}
