//! Language models on any of tercet's backends: Llama 2 and 3, SmolLM2, Mistral, Qwen2, Qwen3 and
//! GPT-2, from the Hugging Face Hub, a folder or a GGUF file.
//!
//! ```no_run
//! use tercet::Device;
//! use tercet_llm::{Message, Pretrained, Sampler, Session};
//!
//! let files = Pretrained::open("HuggingFaceTB/SmolLM2-135M-Instruct")?;
//! let (tokenizer, model) = (files.tokenizer()?, files.load(&[Device::open("auto")?], None)?);
//! let prompt = tokenizer.chat(&[Message::user("Why is the sky blue?")])?;
//!
//! let mut session = Session::new(&model, prompt.len() + 100)?;
//! let mut sampler = Sampler::new(0).temperature(0.7).top_p(0.9);
//! let mut text = tokenizer.stream(&[]);
//! for token in session.generate(&prompt, &mut sampler, tokenizer.stop_tokens())? {
//!     print!("{}", text.push(token?)?);
//! }
//! println!("{}", text.finish()?);
//! # Ok::<(), tercet::Error>(())
//! ```
//!
//! # Cargo features
//!
//! `cpu`, `wgpu` and `vulkan` are tercet's. `hub`, which is on by default, fetches models by their
//! id, and needs a C compiler.

#[cfg(feature = "hub")]
mod cache;
mod config;
mod convert;
#[cfg(feature = "hub")]
mod download;
mod error;
mod files;
#[cfg(feature = "hub")]
mod hub;
mod metadata;
mod model;
mod pretrained;
mod random;
mod sampler;
mod session;
mod tokenizer;
mod weights;

pub use convert::Converted;
pub use model::Model;
pub use pretrained::Pretrained;
pub use sampler::Sampler;
pub use session::Session;
pub use tokenizer::{Message, TextStream, Tokenizer};

/// Runs the code in the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/language-models.md")]
struct Manual;
