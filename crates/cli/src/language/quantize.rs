//! `tercet quantize`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use tercet::{DType, Quant};

/// Writes a language model as a quantised GGUF file, which llama.cpp runs too.
#[derive(clap::Args)]
pub struct Arguments {
    /// A GGUF file, a folder, or a model on the Hugging Face Hub.
    model: PathBuf,
    /// The .gguf file to write.
    output: PathBuf,
    /// The format of the matrices.
    #[arg(short, long, default_value = "Q8_0", ignore_case = true)]
    #[arg(value_parser = super::quant_parser())]
    quant: Quant,
}

pub fn run(Arguments { model, output, quant }: &Arguments, out: &mut impl Write) -> Result<()> {
    let (name, place) = (output.display(), fs::canonicalize(output).ok());
    let is_gguf =
        output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"));
    ensure!(is_gguf, "{name}: the name must end in .gguf");
    ensure!(place.is_none() || place != fs::canonicalize(model).ok(), "{name} is the model itself");
    let folder = output.parent().filter(|folder| *folder != Path::new(""));
    ensure!(folder.is_none_or(Path::is_dir), "{name}: no such folder");

    let (files, bar, mut formats) =
        (super::open(model)?, ProgressBar::no_length(), BTreeMap::new());
    let saved = files.save_gguf(output, *quant, |tensor| {
        bar.set_length(tensor.total as u64);
        bar.set_position(tensor.done as u64);
        *formats.entry(tensor.quant.map_or(DType::F32.name(), Quant::name)).or_insert(0) += 1;
    });
    bar.finish_and_clear();
    saved?;
    let formats = Vec::from_iter(formats.iter().map(|(name, count)| format!("{count} in {name}")));
    writeln!(
        out,
        "{name}: {} MiB, with tensors: {}",
        fs::metadata(output)?.len() >> 20,
        formats.join(", ")
    )?;
    Ok(())
}
