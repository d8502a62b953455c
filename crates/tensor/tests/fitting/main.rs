//! Fitting into other programs, on each device in `TERCET_TEST_DEVICES`: users' kernels, a rayon
//! pool, and a wgpu application.

#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/custom_kernel.rs"]
mod custom_kernel;
mod decoding;
#[path = "../support/devices.rs"]
mod devices;
mod kernels;
#[cfg(any(feature = "vulkan", feature = "wgpu"))]
#[path = "../support/notice.rs"]
mod notice;
mod profiles;
#[cfg(any(feature = "vulkan", feature = "wgpu"))]
mod replays;
#[cfg(feature = "wgpu")]
mod sharing;
#[cfg(feature = "wgpu")]
#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/wgpu_interop.rs"]
mod wgpu_interop;
