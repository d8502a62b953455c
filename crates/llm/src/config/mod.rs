//! The shape of a model, whichever file it came from.

mod gguf;
mod json;

use tercet::RotaryPairs;

pub(crate) use self::gguf::DIVISORS;
use crate::error::{Parsed, require};

const MAX_LAYERS: usize = 1024;
/// A table of rotary frequencies is made before any weights can vouch for this size.
const MAX_HEAD_WIDTH: usize = 1 << 14;
/// The most of any other size, so that no product of two overflows.
const MAX_SIZE: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// Also SmolLM2 and Mistral.
    Llama,
    /// Llama with biases on its queries, keys and values.
    Qwen2,
    /// Llama with norms on the heads of its queries and keys.
    Qwen3,
    /// Learned positions, layer norm, biases throughout, and GELU without a gate.
    Gpt2,
}

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) family: Family,
    pub(crate) layers: usize,
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(crate) width: usize,
    /// The width inside the feed-forward layers.
    pub(crate) hidden: usize,
    pub(crate) heads: usize,
    /// The heads of keys and of values.
    pub(crate) kv_heads: usize,
    pub(crate) head_width: usize,
    pub(crate) epsilon: f64,
    /// How many tokens each sees, itself included, if not all before it.
    pub(crate) sliding_window: Option<usize>,
    pub(crate) rotary: Option<Rotary>,
    /// Whether the embedding also makes the logits.
    pub(crate) tied: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Rotary {
    pub(crate) base: f64,
    pub(crate) pairs: RotaryPairs,
    /// What every frequency is divided by, to stretch the context.
    pub(crate) stretch: f64,
    /// What each is divided by as well, if anything.
    pub(crate) divisors: Option<Vec<f64>>,
}

impl Family {
    /// Its name in GGUF and, but for Mistral's, in `config.json`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::Qwen2 => "qwen2",
            Self::Qwen3 => "qwen3",
            Self::Gpt2 => "gpt2",
        }
    }

    fn named(name: &str) -> Parsed<Self> {
        let known = [Self::Llama, Self::Qwen2, Self::Qwen3, Self::Gpt2];
        let found = known.into_iter().find(|family| family.name() == name);
        found.or((name == "mistral").then_some(Self::Llama)).ok_or_else(|| {
            format!("the architecture {name:?} is not one of llama, mistral, qwen2, qwen3 and gpt2")
        })
    }

    /// The pairs of a GGUF file. Its writers reorder the rows of Llama's queries and keys.
    pub(crate) fn gguf_pairs(self) -> RotaryPairs {
        if self == Self::Llama { RotaryPairs::Interleaved } else { RotaryPairs::HalfSplit }
    }
}

impl Rotary {
    pub(crate) fn plain(base: f64, pairs: RotaryPairs) -> Self {
        Self { base, pairs, stretch: 1.0, divisors: None }
    }

    /// The radians by which each pair of a head turns from one position to the next.
    pub(crate) fn frequencies(&self, head_width: usize) -> Vec<f64> {
        let frequency = |pair: usize| {
            let divisor = self.divisors.as_ref().map_or(1.0, |divisors| divisors[pair]);
            self.base.powf(-2.0 * pair as f64 / head_width as f64) / (self.stretch * divisor)
        };
        (0..head_width / 2).map(frequency).collect()
    }
}

impl Config {
    /// Refuses sizes that no model has. The weights are checked against the rest as they load.
    fn checked(self) -> Parsed<Self> {
        let Self { layers, heads, kv_heads, head_width, epsilon, .. } = self;
        require!((1..=MAX_LAYERS).contains(&layers), "{layers} layers are not 1 to {MAX_LAYERS}");
        require!(
            (1..=MAX_HEAD_WIDTH).contains(&head_width),
            "the width of a head is {head_width}, not 1 to {MAX_HEAD_WIDTH}"
        );
        require!((0.0..1.0).contains(&epsilon), "the epsilon of the norms is {epsilon:?}");
        for (name, size) in [
            ("vocabulary", self.vocabulary),
            ("context", self.context),
            ("width", self.width),
            ("feed-forward width", self.hidden),
            ("number of heads", heads),
            ("width of all heads", heads.saturating_mul(head_width)),
            ("sliding window", self.sliding_window.unwrap_or(1)),
        ] {
            require!((1..=MAX_SIZE).contains(&size), "the {name} is {size}, not 1 to {MAX_SIZE}");
        }
        require!(
            heads.is_multiple_of(kv_heads),
            "{heads} heads cannot share {kv_heads} heads of keys"
        );
        if let Some(rotary) = &self.rotary {
            let pairs = rotary.divisors.as_ref().map_or(head_width / 2, Vec::len);
            require!(2 * pairs == head_width, "a head of {head_width} is not {pairs} rotary pairs");
            let usable = rotary.frequencies(head_width).iter().all(|f| f.is_finite() && *f > 0.0);
            require!(usable, "the rotary frequencies are not all positive and finite");
        }
        Ok(self)
    }
}
