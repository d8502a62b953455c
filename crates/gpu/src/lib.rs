//! What tercet's GPU backends share: the planner, the buffer pool, batching and hazard tracking.
//!
//! A [`Gpu`] is a [`Backend`](tercet_core::Backend) over a [`driver`]. It [plans](plan) each step
//! as dispatches of the kernels in `tercet-shaders`, and hands the driver batches of commands.
//! Drivers know buffers, pipelines and submissions, and never see an op.
//!
//! The [`driver`] and [`plan`] modules serve tercet's own backends and change with them.

mod capabilities;
pub mod driver;
mod engine;
mod gpu;
pub mod plan;
mod rules;
mod turn;

pub use engine::Counts;
pub use gpu::{Gpu, Options};
pub use rules::{Forced, Rules};
