//! The `tercet` command. Each subcommand is a module with its `Arguments` and a `run`.

mod devices;
mod inspect;
mod language;
mod run;
mod timing;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;
use language::{bench, chat, generate, quantize};

/// Runs and inspects models, on the CPU or any GPU.
#[derive(Parser)]
#[command(name = "tercet", version)]
enum Command {
    Generate(generate::Arguments),
    Chat(chat::Arguments),
    Quantize(quantize::Arguments),
    Bench(bench::Arguments),
    Run(run::Arguments),
    Inspect(inspect::Arguments),
    /// Lists the devices, by the names that --device takes.
    Devices,
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let result = match Command::parse() {
        Command::Generate(arguments) => generate::run(&arguments, out),
        Command::Chat(arguments) => chat::run(&arguments, out),
        Command::Quantize(arguments) => quantize::run(&arguments, out),
        Command::Bench(arguments) => bench::run(&arguments, out),
        Command::Run(arguments) => run::run(&arguments, out),
        Command::Inspect(arguments) => inspect::run(&arguments, out),
        Command::Devices => devices::run(out),
    };
    match result {
        // A reader such as `head` may stop early.
        Err(error) if error.downcast_ref().map(io::Error::kind) != Some(ErrorKind::BrokenPipe) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
