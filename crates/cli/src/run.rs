//! `tercet run`.

use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use tercet::io::{Format, TensorFile, TensorSet};
use tercet::{Device, ErrorKind, Tensor};
use tercet_onnx::Model;

use crate::timing;

/// Runs an ONNX model on arrays that are keyed by the names of its inputs.
#[derive(clap::Args)]
pub struct Arguments {
    /// The .onnx file.
    model: PathBuf,
    /// An .npz or .safetensors file, or an .npy file for a model with one input.
    #[arg(short, long, value_name = "FILE")]
    inputs: Option<PathBuf>,
    /// Where to save the outputs, in one of the same formats. Without it they are printed.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// auto, cpu, wgpu, vulkan, or a name from `tercet devices`.
    #[arg(short, long, default_value = "auto")]
    device: String,
    /// Also time this many more runs, and print their median on stderr.
    #[arg(long, value_name = "N")]
    time: Option<NonZero<u16>>,
    /// Also print each kernel's time on stderr, from one more run.
    #[arg(long)]
    profile: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> Result<()> {
    let output =
        arguments.output.as_deref().map(|path| destination(path, arguments)).transpose()?;
    let model = Model::load(&arguments.model, &Device::open(&arguments.device)?)?;
    let inputs = arguments.inputs.as_deref().map(|path| load(path, &model)).transpose()?;
    let inputs = inputs.unwrap_or_default();
    let outputs = compute(&model, &inputs)?;
    // Each run lasts until its outputs are on the host.
    let work = || model.run(&inputs)?.values().try_for_each(|y| Ok(y.to_bytes().map(drop)?));
    let devices = [model.device().clone()];
    if let Some(runs) = arguments.time {
        let ms = timing::median(&devices, runs.get(), work)?.as_secs_f64() * 1e3;
        eprintln!("{ms:.4} ms a run on {}", model.device());
    }
    if arguments.profile {
        timing::print_profiles(&devices, work)?;
    }
    if let Some((path, format)) = output {
        outputs.iter().collect::<TensorSet>().save(path, format)?;
    }
    for name in model.outputs().iter().map(|port| port.name()) {
        let y = &outputs[name];
        writeln!(out, "{name}: {}{:?}", y.dtype(), y.shape())?;
        if output.is_none() {
            writeln!(out, "{y}")?;
        }
    }
    Ok(())
}

/// Checks where the outputs go, before any work is done.
fn destination<'a>(path: &'a Path, arguments: &Arguments) -> Result<(&'a Path, Format)> {
    if let Ok(existing) = path.canonicalize() {
        let mut sources = arguments.inputs.iter().chain([&arguments.model]);
        let is_source = sources.any(|source| source.canonicalize().is_ok_and(|s| s == existing));
        ensure!(!is_source, "{}: the output would replace an input", path.display());
    }
    match extension(path).as_str() {
        "npz" => Ok((path, Format::Npz)),
        "npy" => Ok((path, Format::Npy)),
        "safetensors" => Ok((path, Format::Safetensors)),
        _ => bail!("{}: the output must end in .npz, .safetensors or .npy", path.display()),
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn load(path: &Path, model: &Model) -> Result<BTreeMap<String, Tensor>> {
    let (file, device) = (TensorFile::open(path)?, model.device());
    let needed: Vec<_> = model.inputs().iter().filter(|port| !port.has_default()).collect();
    let mut inputs = BTreeMap::new();
    for entry in file.entries() {
        // `np.save` gives an array no name, and `np.savez` makes one up.
        let unnamed = extension(path) == "npy" || entry.name() == "arr_0";
        let name = match needed[..] {
            [only] if unnamed && file.entries().len() == 1 => only.name(),
            _ => entry.name(),
        };
        inputs.insert(name.to_owned(), file.load(entry.name(), device)?);
    }
    Ok(inputs)
}

/// The outputs, on the host.
fn compute(model: &Model, inputs: &BTreeMap<String, Tensor>) -> Result<BTreeMap<String, Tensor>> {
    let host = Device::open("cpu")?;
    let read = |(name, y): (String, Tensor)| Ok((name, y.to_device(&host)?));
    let outputs: tercet::Result<_> = model.run(inputs)?.into_iter().map(read).collect();
    // A bad index shows only when a result is read, so a slow run finds its node.
    if outputs.as_ref().is_err_and(|error| error.kind() == ErrorKind::Index) {
        model.check(inputs)?;
    }
    Ok(outputs?)
}
