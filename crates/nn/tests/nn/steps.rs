//! What a training step costs, and its capture.

use std::sync::Arc;

use tercet::{DType, Device, Generator, ProfiledStep, Result, Tensor, Var};
use tercet_nn::loss::{Reduction, mse};
use tercet_nn::*;

use crate::devices::devices;
use crate::fixture::assert_close;
use crate::{bits, cpu};

/// A run with every kind of state: moments, running statistics, dropout, a schedule, a loss scale.
pub struct Run {
    pub model: Sequential,
    pub optimizer: Optimizer,
    pub generator: Generator,
    device: Device,
}

impl Run {
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        let init = &mut Init::new(seed, device);
        let model = Sequential::new()
            .layer(Linear::new(3, 8, init)?.without_bias())
            .layer(BatchNorm::new(8, init)?)
            .map(Tensor::tanh)
            .layer(Dropout::new(0.25, init)?)
            .layer(Linear::new(8, 3, init)?);
        let optimizer = Optimizer::new(&model, AdamW::new(0.02))?
            .schedule(Schedule::cosine(10, 0.1).after_warmup(2))
            .clip_norm(1.0)?
            .loss_scaling(LossScaling::new().growth_interval(4))?;
        Ok(Self { model, optimizer, generator: Generator::new(seed), device: device.clone() })
    }

    pub fn step(&mut self) -> Result<Tensor> {
        let x = Tensor::rand([16, 3], DType::F32, &mut self.generator, &self.device)?;
        let loss = mse(&self.model.forward(&x)?, &x, Reduction::Mean)?;
        self.optimizer.minimize(loss)
    }
}

#[test]
fn replays_train_as_calls_do() -> Result<()> {
    for device in devices()? {
        let (mut called, mut replayed) = (Run::new(0, &device)?, Run::new(0, &device)?);
        let mut step = device.capture(&[], |_| Ok(vec![replayed.step()?]))?;
        assert_eq!(bits(&called.model)?, bits(&replayed.model)?);
        for number in 0..8 {
            if number == 5 {
                [&called, &replayed].iter().try_for_each(|run| run.optimizer.set_lr_scale(0.3))?;
            }
            assert_close("loss", &step.replay(&[])?[0], &called.step()?, 1e-5)?;
        }
        let state =
            |run: &Run| run.model.state_dict().into_iter().chain(run.optimizer.state_dict());
        for ((name, ours), (_, expected)) in state(&replayed).zip(state(&called)) {
            assert_close(&name, &ours, &expected, 1e-5)?;
        }
    }
    Ok(())
}

#[test]
fn an_update_works_in_place_and_takes_few_kernels() -> Result<()> {
    const LEN: usize = 1 << 16;
    // Each rule, its most kernels, and its arrays: the parameter, the gradient and the moments.
    let rules: [(Rule, usize, usize); 4] = [
        (Sgd::new(0.1).into(), 1, 2),
        (Sgd::new(0.1).momentum(0.9).nesterov().weight_decay(0.1).into(), 1, 3),
        (Adam::new(0.1).into(), 2, 4),
        (AdamW::new(0.1).into(), 2, 4),
    ];
    for ((rule, kernels, arrays), scaled) in rules.into_iter().flat_map(|r| [(r, false), (r, true)])
    {
        // The test for overflow can push a kernel past its operands.
        let kernels = kernels + usize::from(scaled);
        let device = cpu();
        let weight = Var::trainable(Tensor::from_slice(&vec![1f32; LEN], [LEN], &device)?);
        let mut optimizer = Optimizer::new(&weight, rule)?.clip_norm(1.0)?;
        if scaled {
            optimizer = optimizer.loss_scaling(LossScaling::new())?;
        }
        for _ in 0..3 {
            let gradient = Tensor::from_slice(&vec![1f32; LEN], [LEN], &device)?;
            *optimizer.gradients_mut().next().unwrap().2 = Some(gradient);
            let profiler = device.profile()?;
            optimizer.step()?;
            let profile = profiler.finish()?;
            let writes = |step: &&ProfiledStep| {
                step.operands.split_once("->").unwrap().1.contains(&LEN.to_string())
            };
            let count = profile.steps().iter().filter(writes).count();
            assert!((1..=kernels).contains(&count), "{rule:?}\n{profile}");
        }
        assert_eq!(device.memory()?.unwrap().peak / (4 * LEN), arrays, "{rule:?}");
    }
    Ok(())
}

#[test]
fn a_replayed_update_copies_nothing() -> Result<()> {
    let device = cpu();
    let x = Tensor::from_slice(&[1f32; 777], [777], &device)?;
    let weight = Var::trainable(x.clone());
    let mut optimizer = Optimizer::new(&weight, AdamW::new(0.1))?;
    let mut step = device.capture(&[&x], |x| {
        *optimizer.gradients_mut().next().unwrap().2 = Some(x[0].clone());
        optimizer.step().map(|()| Vec::new())
    })?;
    step.replay(&[&x])?;
    let profiler = device.profile()?;
    step.replay(&[&x])?;
    let profile = profiler.finish()?;
    let count = profile.steps().iter().filter(|step| step.operands.contains("777")).count();
    assert!((1..=2).contains(&count), "{profile}");
    Ok(())
}

#[test]
fn recomputed_activations_see_the_same_dropout_and_count_once() -> Result<()> {
    let device = cpu();
    let (mut plain, recomputed) = (Run::new(0, &device)?, Run::new(0, &device)?);
    let Run { model, mut optimizer, .. } = recomputed;
    let model = Arc::new(model);
    for _ in 0..3 {
        let x = Tensor::rand([16, 3], DType::F32, &mut plain.generator.clone(), &device)?;
        let inner = model.clone();
        let y = tercet::checkpoint(move |x| inner.forward(&x[0]), &[&x])?;
        let loss = optimizer.minimize(mse(&y, &x, Reduction::Mean)?)?;
        assert_close("loss", &loss, &plain.step()?, 1e-6)?;
    }
    let ours = model.state_dict();
    plain
        .model
        .state_dict()
        .iter()
        .try_for_each(|(name, x)| assert_close(name, &ours[name], x, 1e-6))
}

fn assert_flat_memory(device: &Device, steps: usize) -> Result<()> {
    let mut run = Run::new(0, device)?;
    let mut memory_after = |steps| {
        (0..steps).try_for_each(|_| run.step().map(drop))?;
        device.synchronize()?;
        Result::<_>::Ok(device.memory()?.expect("the backend keeps accounts"))
    };
    let (early, late) = (memory_after(100)?, memory_after(steps)?);
    assert_eq!((early.live, early.peak), (late.live, late.peak), "on {device}");
    Ok(())
}

#[test]
fn memory_stays_flat_for_ten_thousand_steps() -> Result<()> {
    assert_flat_memory(&cpu(), 10_000)
}

#[test]
#[ignore = "slow on a software GPU driver"]
fn memory_stays_flat_on_each_device() -> Result<()> {
    devices()?.iter().try_for_each(|device| assert_flat_memory(device, 10_000))
}
