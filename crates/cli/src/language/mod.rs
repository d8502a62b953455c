//! The subcommands for language models, and what they share.

pub mod bench;
pub mod chat;
pub mod generate;
pub mod quantize;
mod reply;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tercet::{DType, Device, Quant};
use tercet_llm::{Model, Pretrained, Sampler};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[derive(clap::Args)]
struct ModelOptions {
    /// A GGUF file, a folder, or on the Hugging Face Hub OWNER/MODEL or OWNER/MODEL/FILE.gguf.
    #[arg(short, long, default_value = DEFAULT_MODEL)]
    model: PathBuf,
    /// The type to compute in [default: that of the weights, or f32 if they are quantised].
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = one_of(&[DType::F32, DType::F16, DType::BF16], DType::name))]
    dtype: Option<DType>,
    /// auto, cpu, wgpu, vulkan, or a name from `tercet devices`. Several, with commas between,
    /// share the layers evenly.
    #[arg(short, long, default_value = "auto", value_delimiter = ',')]
    device: Vec<String>,
}

#[derive(clap::Args)]
struct Sampling {
    /// Higher is more random, and 0 always takes the likeliest token.
    #[arg(short, long, value_name = "T", default_value_t = 0.7)]
    #[arg(value_parser = |text: &str| number(text, 100.0))]
    temperature: f64,
    /// Draw from only this many of the likeliest tokens; 0 for all.
    #[arg(long, value_name = "K", default_value_t = 40)]
    top_k: usize,
    /// Draw from only the likeliest tokens that make up this share.
    #[arg(long, value_name = "P", default_value_t = 0.95)]
    #[arg(value_parser = |text: &str| number(text, 1.0))]
    top_p: f64,
    /// The same seed gives the same text.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn number(text: &str, most: f64) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (0.0..=most).contains(number));
    number.ok_or(format!("it must be a number from 0 to {most}"))
}

/// Parses one of `values` by its name, in either case.
fn one_of<T>(values: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync,
{
    PossibleValuesParser::new(values.iter().copied().map(name)).map(move |text| {
        *values
            .iter()
            .find(|&&value| name(value).eq_ignore_ascii_case(&text))
            .expect("clap has checked it")
    })
}

fn quant_parser() -> impl TypedValueParser<Value = Quant> {
    one_of(Quant::ALL, Quant::name)
}

fn open(model: &Path) -> Result<Pretrained> {
    // SAFETY: this program replaces files only by renaming, as the Hub's clients do. That no other
    // program writes to a model while it loads is a condition of use, which the manual states.
    Ok(unsafe { Pretrained::map(model)? })
}

impl ModelOptions {
    /// A name that repeats is the same device, and gets a larger share.
    fn devices(&self) -> Result<Vec<Device>> {
        let mut devices = Vec::<Device>::new();
        for name in &self.device {
            let earlier = self.device.iter().zip(&devices).find(|earlier| earlier.0 == name);
            devices.push(
                earlier
                    .map_or_else(|| Device::open(name.trim()), |earlier| Ok(earlier.1.clone()))?,
            );
        }
        Ok(devices)
    }

    /// Loads a model, and says so.
    fn load(&self, files: &Pretrained, devices: &[Device]) -> Result<Model> {
        let start = Instant::now();
        let model = files.load(devices, self.dtype)?;
        let (name, seconds) = (self.model.display(), start.elapsed().as_secs_f64());
        eprintln!("{name}: {}, loaded in {seconds:.1} s", describe(&model, devices));
        Ok(model)
    }
}

fn describe(model: &Model, devices: &[Device]) -> String {
    let mut devices = Vec::from_iter(devices.iter().map(Device::to_string));
    devices.dedup();
    format!("{} MiB in {} on {}", model.size() >> 20, model.dtype(), devices.join(" and "))
}

impl Sampling {
    fn sampler(&self) -> Sampler {
        Sampler::new(self.seed).temperature(self.temperature).top_k(self.top_k).top_p(self.top_p)
    }
}
