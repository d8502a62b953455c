use anyhow::Result;
use tercet::{Backend, Device, Options, Tensor};

use crate::devices::devices;
use crate::notice::notice;

/// The options of a validated device, if `backend` is among the devices to test.
fn validated(backend: &str) -> Result<Option<Options>> {
    let wanted = devices()?.iter().any(|device| device.info().backend == backend);
    if !wanted {
        notice(format!("skipped: TERCET_TEST_DEVICES does not name {backend}"));
    }
    let mut options = Options::default();
    options.validate = true;
    Ok(wanted.then_some(options))
}

/// What one replay of 200 small products adds to `counts`, once a loop has settled.
fn settled<B: Backend>(device: &Device<B>, counts: impl Fn() -> [u64; 6]) -> Result<[u64; 6]> {
    let w = Tensor::from_slice(&[1f32; 256], [16, 16], device)?;
    let mut chain = device.capture(&[&w], |x| {
        Ok(vec![(0..200).try_fold(x[0].clone(), |x, _| x.matmul(&w)?.tanh())?])
    })?;
    let (mut x, mut before) = (w.clone(), counts());
    for _ in 0..6 {
        before = counts();
        x = chain.replay(&[&x])?.remove(0);
        assert_eq!(x.to_vec::<f32>()?, [1.; 256]);
    }
    let after = counts();

    // Timestamps, and dropping a capture that is still running, must pass validation too.
    let profiler = device.profile()?;
    chain.replay(&[&x])?;
    assert_eq!(profiler.finish()?.steps().len(), 200);
    let last = chain.replay(&[&x])?.remove(0);
    last.submit()?;
    drop(chain);
    assert_eq!(last.to_vec::<f32>()?, [1.; 256]);
    Ok(std::array::from_fn(|i| after[i] - before[i]))
}

macro_rules! settled_on {
    ($backend:ty, $options:expr) => {{
        let device = Device::new(<$backend>::open($options)?);
        settled(&device, || {
            let c = device.backend().counts();
            [c.dispatches, c.reused, c.plans, c.allocations, c.pipelines, c.reels]
        })?
    }};
}

#[cfg(feature = "vulkan")]
#[test]
fn vulkan_replays_from_reused_command_buffers() -> Result<()> {
    let Some(options) = validated("vulkan")? else { return Ok(()) };
    assert_eq!(settled_on!(tercet::Vulkan, options), [200, 200, 0, 0, 0, 0]);
    Ok(())
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_replays_without_planning() -> Result<()> {
    let Some(options) = validated("wgpu")? else { return Ok(()) };
    assert_eq!(settled_on!(tercet::Wgpu, options), [200, 0, 0, 0, 0, 0]);
    Ok(())
}
