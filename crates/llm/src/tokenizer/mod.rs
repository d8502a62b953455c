//! Between text and tokens.

mod chat;
mod export;
mod folder;
mod import;
mod rules;
mod stream;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tercet::{Error, ErrorKind, Result};

pub use self::chat::Message;
pub use self::stream::TextStream;

/// A model's tokenizer, with its chat template and its stop tokens. It comes from
/// [`Pretrained::tokenizer`](crate::Pretrained::tokenizer); see the [example](crate).
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    template: Option<String>,
    /// The tokens that begin and end a text.
    bos: Option<u32>,
    eos: Option<u32>,
    stop: Vec<u32>,
}

impl Tokenizer {
    /// The tokens of a text, after any that the model wants first. The names of special tokens
    /// stand for those tokens.
    ///
    /// # Errors
    /// If the tokenizer's own rules fail on the text.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokens_of(text, true)
    }

    /// The text of some tokens, without the special ones.
    ///
    /// # Errors
    /// If the tokenizer's own rules fail on them.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        guarded(|| self.inner.decode(tokens, true)).map_err(|error| failure("decode", error))
    }

    /// The tokens that end a reply.
    pub fn stop_tokens(&self) -> &[u32] {
        &self.stop
    }

    fn tokens_of(&self, text: &str, framed: bool) -> Result<Vec<u32>> {
        let encoding = guarded(|| self.inner.encode_fast(text, framed));
        Ok(encoding.map_err(|error| failure("encode", error))?.get_ids().into())
    }
}

/// Calls into `tokenizers`, which panics on some of the faults that a file can have.
fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> tokenizers::Result<T> {
    // All that a call can change is a cache of whole words.
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let fixed = panic.downcast_ref::<&str>().copied();
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(fixed);
        Err(format!("the tokenizer is damaged: {}", cause.unwrap_or("it panicked")).into())
    })
}

fn failure(op: &str, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Argument, op, cause)
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer({} tokens)", self.inner.get_vocab_size(true))
    }
}
