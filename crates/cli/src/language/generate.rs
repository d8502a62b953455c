//! `tercet generate`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use tercet_llm::{Message, Session};

use super::reply::Request;
use super::{ModelOptions, Sampling};

/// Answers a prompt with a language model.
#[derive(clap::Args)]
pub struct Arguments {
    /// What to ask, or with --raw the text to continue.
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: String,
    /// Skip the chat template.
    #[arg(long)]
    raw: bool,
    /// The most new tokens.
    #[arg(short = 'n', long, value_name = "N", default_value_t = 256)]
    max_tokens: usize,
    /// Print one JSON object with the text, the new tokens and the timings.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    sampling: Sampling,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Arguments { prompt, raw, max_tokens, json, model, sampling } = arguments;
    let (devices, files) = (model.devices()?, super::open(&model.model)?);
    let tokenizer = &files.tokenizer()?;
    let continues = *raw || !tokenizer.has_chat_template();
    let prompt = &if continues {
        tokenizer.encode(prompt)?
    } else {
        tokenizer.chat(&[Message::user(prompt)])?
    };
    let (len, context) = (prompt.len(), files.context());
    ensure!(len > 0, "the prompt is empty");
    ensure!(
        len < context,
        "a prompt of {len} tokens leaves no room in the model's context of {context}"
    );
    if continues && !raw {
        eprintln!("the model has no chat template, so it continues the prompt");
    }

    let capacity = len.saturating_add((*max_tokens).max(1));
    let session = &mut Session::new(&model.load(&files, &devices)?, capacity)?;
    let request = Request { tokenizer, prompt, continues, max_tokens: *max_tokens };
    let sampler = &mut sampling.sampler();
    let reply = if *json {
        request.run(session, sampler, &mut io::sink())?
    } else {
        request.run(session, sampler, out)?
    };
    writeln!(out, "{}", if *json { serde_json::to_string(&reply)? } else { String::new() })?;
    eprintln!("{reply}");
    Ok(())
}
