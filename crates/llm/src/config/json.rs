//! Reads the `config.json` of Hugging Face's `transformers`, with its defaults.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tercet::{Result, RotaryPairs};

use super::{Config, Family, MAX_HEAD_WIDTH, Rotary};
use crate::error::{Parsed, in_file, require};
use crate::files;

#[derive(Deserialize)]
struct Llama {
    num_hidden_layers: usize,
    vocab_size: usize,
    max_position_embeddings: Option<usize>,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: Option<f64>,
    hidden_act: Option<String>,
    /// Mistral has this window unless its file says null.
    #[serde(default = "usual_window")]
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    max_window_layers: Option<usize>,
    tie_word_embeddings: Option<bool>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// What took the place of those two in version 5.
    rope_parameters: Option<Rope>,
}

fn usual_window() -> Option<usize> {
    Some(4096)
}

#[derive(Default, Deserialize)]
struct Rope {
    rope_type: Option<String>,
    /// The older name of `rope_type`. Some files have both.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

#[derive(Deserialize)]
struct Gpt2 {
    n_layer: usize,
    vocab_size: usize,
    n_positions: usize,
    n_embd: usize,
    n_inner: Option<usize>,
    n_head: usize,
    layer_norm_epsilon: Option<f64>,
    activation_function: Option<String>,
    scale_attn_weights: Option<bool>,
    scale_attn_by_inverse_layer_idx: Option<bool>,
    tie_word_embeddings: Option<bool>,
}

impl Config {
    pub(crate) fn from_json(path: &Path) -> Result<Self> {
        parse(&files::json(path)?).and_then(Self::checked).map_err(|cause| in_file(path, cause))
    }
}

fn parse(json: &Value) -> Parsed<Config> {
    let name = json["model_type"].as_str().ok_or("model_type is missing")?;
    let family = Family::named(name)?;
    let packed = &json["quantization_config"];
    require!(packed.is_null(), "weights quantised with {} cannot be read", packed["quant_method"]);
    match family {
        Family::Gpt2 => gpt2(Gpt2::deserialize(json).map_err(|error| error.to_string())?),
        _ => llama(family, name, Llama::deserialize(json).map_err(|error| error.to_string())?),
    }
}

fn llama(family: Family, name: &str, json: Llama) -> Parsed<Config> {
    let activation = json.hidden_act.as_deref().unwrap_or("silu");
    require!(activation == "silu", "the activation {activation:?} is not supported");
    let slides = json.use_sliding_window == Some(true)
        && json.max_window_layers < Some(json.num_hidden_layers);
    require!(!slides, "a sliding window in only some layers is not supported");
    let heads = json.num_attention_heads;
    let usual = if family == Family::Qwen3 { 128 } else { json.hidden_size / heads.max(1) };
    let head_width = json.head_dim.unwrap_or(usual);
    let rope = json.rope_scaling.or(json.rope_parameters).unwrap_or_default();
    let base = rope.rope_theta.or(json.rope_theta).unwrap_or(10_000.0);
    Ok(Config {
        family,
        layers: json.num_hidden_layers,
        vocabulary: json.vocab_size,
        context: json.max_position_embeddings.unwrap_or(2048),
        width: json.hidden_size,
        hidden: json.intermediate_size,
        heads,
        kv_heads: json.num_key_value_heads.unwrap_or(heads),
        head_width,
        epsilon: json.rms_norm_eps.unwrap_or(1e-6),
        sliding_window: json.sliding_window.filter(|_| name == "mistral"),
        rotary: Some(rotary(&rope, base, head_width.min(MAX_HEAD_WIDTH))?),
        tied: json.tie_word_embeddings.unwrap_or(false),
    })
}

fn rotary(rope: &Rope, base: f64, head_width: usize) -> Parsed<Rotary> {
    let plain = Rotary::plain(base, RotaryPairs::HalfSplit);
    let number = |value: Option<f64>, name| value.ok_or(format!("the rope scaling has no {name}"));
    match rope.rope_type.as_deref().or(rope.r#type.as_deref()).unwrap_or("default") {
        "default" => Ok(plain),
        "linear" => Ok(Rotary { stretch: number(rope.factor, "factor")?, ..plain }),
        // Pairs that turn often within the first context keep their frequency, and slow ones are
        // stretched in full. Those in between get a blend.
        "llama3" => {
            let factor = number(rope.factor, "factor")?;
            let low = number(rope.low_freq_factor, "low_freq_factor")?;
            let high = number(rope.high_freq_factor, "high_freq_factor")?;
            let context = number(rope.original_max_position_embeddings, "original context")?;
            let divisor = |frequency: f64| {
                let kept = ((context * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                1.0 / (kept + (1.0 - kept) / factor)
            };
            let divisors = plain.frequencies(head_width).into_iter().map(divisor).collect();
            Ok(Rotary { divisors: Some(divisors), ..plain })
        }
        other => Err(format!("the rope scaling {other:?} is neither linear nor llama3")),
    }
}

fn gpt2(json: Gpt2) -> Parsed<Config> {
    let activation = json.activation_function.as_deref().unwrap_or("gelu_new");
    let is_tanh = matches!(activation, "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh");
    require!(is_tanh, "the activation {activation:?} is not supported");
    let usual = json.scale_attn_weights != Some(false)
        && json.scale_attn_by_inverse_layer_idx != Some(true);
    require!(usual, "only the usual scale of attention is supported");
    Ok(Config {
        family: Family::Gpt2,
        layers: json.n_layer,
        vocabulary: json.vocab_size,
        context: json.n_positions,
        width: json.n_embd,
        hidden: json.n_inner.unwrap_or(json.n_embd.saturating_mul(4)),
        heads: json.n_head,
        kv_heads: json.n_head,
        head_width: json.n_embd / json.n_head.max(1),
        epsilon: json.layer_norm_epsilon.unwrap_or(1e-5),
        sliding_window: None,
        rotary: None,
        tied: json.tie_word_embeddings.unwrap_or(true),
    })
}
