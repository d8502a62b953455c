//! The ops. Each is a function of plain tensors, with a generic method beside it that forwards.

mod activations;
mod advanced;
mod arithmetic;
mod closeness;
mod create;
mod diagonals;
mod display;
mod floats;
mod formula;
mod gather;
mod gradients;
mod indexing;
mod kernel;
mod literals;
mod logic;
mod map;
mod masks;
mod maths;
mod matmul;
#[cfg(feature = "ndarray")]
mod ndarray;
mod network;
mod operators;
mod pad;
mod patterns;
mod positions;
mod primitives;
mod products;
mod quant;
mod random;
mod read;
mod reduce;
mod regroup;
mod repeat;
mod scan;
mod scatter;
mod search;
#[cfg(feature = "wgpu")]
mod sharing;
mod slicing;
mod sort;
mod statistics;
mod view;

pub(crate) use gradients::{add_at, start};
pub use literals::Nested;
pub use network::{Attention, Conv, Interpolation, PerAxis, Pooling, Resize, RotaryPairs};
pub use pad::PadMode;
pub use quant::QuantTensor;
pub use random::Generator;
pub(crate) use read::host_vec;
#[cfg(feature = "wgpu")]
pub use sharing::WgpuBuffer;
pub(crate) use slicing::overwrite;
pub use slicing::{Ellipsis, NewAxis, Selector};
