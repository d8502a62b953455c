//! Times a captured training step with AdamW. `benches/peers/models.py` runs it beside PyTorch.

#[expect(dead_code, reason = "only the model and its loss are timed")]
#[path = "gpt/model.rs"]
mod model;

use std::time::Instant;

use clap::{Parser, ValueEnum};
use tercet::{Capture, DType, Device, Generator, Result, Tensor};
use tercet_nn::{AdamW, Init, Layer, Linear, Optimizer, Sequential, loss};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    /// 784-256-10, on a batch of 64.
    Mlp,
    /// GPT-2 small, on 8 x 1024 tokens.
    Gpt2,
    /// The same with bf16 activations.
    Gpt2Bf16,
}

#[derive(Parser)]
struct Arguments {
    workload: Workload,
    #[arg(long, default_value = "auto")]
    device: String,
    /// The steps in each of the five batches that are timed.
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// Also print each kernel's time, from one more step.
    #[arg(long)]
    profile: bool,
}

/// A step, and its inputs.
fn capture(workload: Workload, device: &Device) -> Result<(Capture, Vec<Tensor>)> {
    let (init, random) = (&mut Init::new(0, device), &mut Generator::new(1));
    if workload == Workload::Mlp {
        let mlp = Sequential::new().layer(Linear::new(784, 256, init)?).map(Tensor::relu);
        let mlp = mlp.layer(Linear::new(256, 10, init)?);
        let mut optimizer = Optimizer::new(&mlp, AdamW::new(1e-4))?;
        let x = Tensor::randn([64, 784], DType::F32, random, device)?;
        let labels = Tensor::randint(0, 10, [64], DType::I64, random, device)?;
        let step = device.capture(&[&x, &labels], |x| {
            let loss = loss::cross_entropy(&mlp.forward(&x[0])?, &x[1], Default::default())?;
            Ok(vec![optimizer.minimize(loss)?])
        })?;
        return Ok((step, vec![x, labels]));
    }
    let config = model::Config { context: 1024, width: 768, heads: 12, layers: 12, dropout: 0.0 };
    let mut gpt = model::Gpt::new(50_257, &config, init)?;
    gpt.precision = if workload == Workload::Gpt2 { DType::F32 } else { DType::BF16 };
    let mut optimizer = Optimizer::new(&gpt, AdamW::new(1e-4))?;
    let tokens = Tensor::randint(0, 50_257, [8, 1025], DType::I64, random, device)?;
    let step = device.capture(&[&tokens], |x| Ok(vec![optimizer.minimize(gpt.loss(&x[0])?)?]))?;
    Ok((step, vec![tokens]))
}

fn main() -> anyhow::Result<()> {
    let Arguments { workload, device, steps, profile } = Arguments::parse();
    let device = Device::open(&device)?;
    let (mut step, inputs) = capture(workload, &device)?;
    let inputs = Vec::from_iter(&inputs);
    let first: f32 = step.replay(&inputs)?[0].item()?;
    // A GPU that has idled takes a while to raise its clock.
    let warm_up = Instant::now();
    while warm_up.elapsed().as_secs() < 1 {
        step.replay(&inputs)?[0].item::<f32>()?;
    }
    let mut times = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        let last: f32 = (0..steps).try_fold(Vec::new(), |_, _| step.replay(&inputs))?[0].item()?;
        times.push(start.elapsed() / steps);
        anyhow::ensure!(last < first, "the loss went from {first} to {last}");
    }
    times.sort();
    let peak = device.memory()?.map_or(0, |memory| memory.peak >> 20);
    eprintln!(
        "{:.4} ms a step on {device}, with a peak of {peak} MiB",
        times[2].as_secs_f64() * 1e3
    );
    if profile {
        let profiler = device.profile()?;
        step.replay(&inputs)?;
        println!("{}", profiler.finish()?);
    }
    Ok(())
}
