//! The wgpu backend of the tercet tensor library. It runs tercet's WGSL kernels on Vulkan, Metal,
//! Direct3D 12 or a browser's WebGPU, and needs nothing but Rust to build.
//!
//! ```no_run
//! use tercet_backend_wgpu::{Options, Wgpu};
//!
//! let gpu = Wgpu::open(Options::default())?;
//! # Ok::<(), tercet_core::Error>(())
//! ```

mod adapter;
mod driver;
mod pipeline;
#[doc(hidden)]
pub mod sharing;
mod submit;
mod verdicts;

pub use driver::WgpuDriver;
pub use tercet_gpu::Options;
pub use wgpu;

/// A GPU through wgpu.
pub type Wgpu = tercet_gpu::Gpu<WgpuDriver>;
