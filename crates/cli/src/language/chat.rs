//! `tercet chat`.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result, ensure};
use tercet_llm::{Message, Session};

use super::reply::Request;
use super::{ModelOptions, Sampling};

/// Talks with a language model, a line at a time. /clear starts afresh, and /exit or the end of
/// the input quits.
#[derive(clap::Args)]
pub struct Arguments {
    /// Instructions for the whole conversation.
    #[arg(short, long, value_name = "TEXT")]
    system: Option<String>,
    /// The most tokens in the conversation, if the model can see as many.
    #[arg(short, long, value_name = "N", default_value_t = 4096)]
    context: usize,
    /// The most tokens in a reply.
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1024)]
    max_tokens: usize,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    sampling: Sampling,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let Arguments { system, context, max_tokens, model, sampling } = arguments;
    let (devices, files) = (model.devices()?, super::open(&model.model)?);
    let tokenizer = &files.tokenizer()?;
    let name = model.model.display();
    ensure!(tokenizer.has_chat_template(), "{name} has no chat template; use `tercet generate`");
    let (session, sampler) =
        (&mut Session::new(&model.load(&files, &devices)?, *context)?, &mut sampling.sampler());

    let opening = Vec::from_iter(system.iter().map(Message::system));
    let (mut messages, interactive) = (opening.clone(), io::stdin().is_terminal());
    let mut lines = io::stdin().lines();
    loop {
        if interactive {
            eprint!("> ");
        }
        let Some(line) = lines.next().transpose().context("standard input")? else { return Ok(()) };
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            "/exit" => return Ok(()),
            "/clear" => messages.clone_from(&opening),
            text => {
                messages.push(Message::user(text));
                let prompt = &tokenizer.chat(&messages)?;
                // Someone at a terminal keeps their conversation, and can choose what to do.
                if interactive && prompt.len() >= session.capacity() {
                    eprintln!(
                        "that is past the context of {} tokens; /clear starts afresh",
                        session.capacity()
                    );
                    messages.pop();
                    continue;
                }
                let request =
                    Request { tokenizer, prompt, continues: false, max_tokens: *max_tokens };
                let reply = request.run(session, sampler, out)?;
                writeln!(out)?;
                eprintln!("{reply}");
                messages.push(Message::assistant(reply.text));
            }
        }
    }
}
