//! `tercet bench`.

use std::io::Write;

use anyhow::{Result, ensure};
use serde_json::json;
use tercet::{DType, Quant};
use tercet_llm::{Model, Sampler, Session};

use super::ModelOptions;
use crate::timing;

/// Times a language model: the median of some runs, after a warm-up.
#[derive(clap::Args)]
pub struct Arguments {
    /// Random weights in place of a model's: smollm2-135m, llama-3.2-1b or llama-3-8b.
    #[arg(long, conflicts_with = "model")]
    shape: Option<String>,
    /// The format of the random weights, if they are quantised.
    #[arg(short, long, requires = "shape", conflicts_with = "model", ignore_case = true)]
    #[arg(value_parser = super::quant_parser())]
    quant: Option<Quant>,
    /// The tokens of a prompt to take in at once; 0 to skip it.
    #[arg(long, value_name = "N", default_value_t = 512)]
    prefill: usize,
    /// The tokens to generate one by one, from an empty context; 0 to skip it.
    #[arg(long, value_name = "N", default_value_t = 128)]
    decode: usize,
    /// The timed runs of each.
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    /// Also print each kernel's time on stderr, from one more run of each.
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let &Arguments { ref shape, quant, prefill, decode, runs, json, profile, model: ref options } =
        arguments;
    let devices = options.devices()?;
    let model = match shape {
        Some(shape) => {
            let model = Model::random(shape, quant, &devices, options.dtype.unwrap_or(DType::F32))?;
            eprintln!("random {shape}: {}", super::describe(&model, &devices));
            model
        }
        None => options.load(&super::open(&options.model)?, &devices)?,
    };
    let (capacity, context) = (prefill.max(decode), model.context());
    ensure!(capacity <= context, "{capacity} tokens are past the model's context of {context}");
    let (mut session, mut greedy) =
        (Session::new(&model, capacity)?, Sampler::new(0).temperature(0.0));
    // Sampling waits for the device, as it does in real use.
    let mut speed = |count: usize, at_once: usize| -> Result<Option<f64>> {
        let tokens = Vec::from_iter((0..count).map(|i| (i * 7919 % model.vocabulary()) as u32));
        let mut pass = || {
            session.truncate(0);
            let mut parts = tokens.chunks(at_once);
            parts.try_for_each(|part| Ok(greedy.sample(&session.feed(part)?).map(drop)?))
        };
        if count == 0 {
            return Ok(None);
        }
        let time = timing::median(&devices, runs, &mut pass)?;
        if profile {
            timing::print_profiles(&devices, pass)?;
        }
        Ok(Some(count as f64 / time.as_secs_f64()))
    };
    let speeds =
        [("prefill", prefill, speed(prefill, prefill)?), ("decode", decode, speed(decode, 1)?)];

    let mut peak = 0;
    for (index, device) in devices.iter().enumerate() {
        peak += device
            .memory()?
            .filter(|_| !devices[..index].contains(device))
            .map_or(0, |memory| memory.peak);
    }
    let needed = model.size() + capacity * model.cache_size_per_token();
    if json {
        let mut report = json!({"peak_bytes": peak, "weights_and_cache_bytes": needed});
        for (name, tokens, speed) in speeds {
            report[name] = json!({"tokens": tokens, "tokens_per_second": speed});
        }
        return Ok(writeln!(out, "{report}")?);
    }
    for (name, tokens, speed) in speeds {
        speed
            .into_iter()
            .try_for_each(|speed| writeln!(out, "{name} {tokens}: {speed:.1} tokens/s"))?;
    }
    let share = peak as f64 / needed as f64;
    Ok(writeln!(
        out,
        "peak memory: {} MiB, {share:.2} times the weights and the cache",
        peak >> 20
    )?)
}
