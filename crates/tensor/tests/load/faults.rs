//! Memory that runs out, and devices that are lost.

use tercet::{Attention, Conv, DType, Device, DeviceKind, ErrorKind, Result, Tensor, Var};

use crate::devices::names;
use crate::notice::notice;
use crate::{processes, trapped};

fn wave(shape: &[usize], device: &Device) -> Result<Tensor> {
    let values = (0..shape.iter().product()).map(|i: usize| (i as f32).sin());
    Tensor::from_slice(&Vec::from_iter(values), shape, device)
}

/// Work whose steps need scratch, run in place and keep values for a gradient.
fn work(x: &Tensor) -> Result<Tensor> {
    let w = wave(&[8, 8, 3, 3], x.device())?.requires_grad();
    let y = x.conv2d(&w, None, Conv::new().padding(1))?;
    let y = y.scaled_dot_product_attention(x, x, None, Attention::new().causal())?;
    let gradients = y.try_mul(&y)?.sum_all()?.backward()?;
    let slope = gradients.get(&w).expect("it took part").flatten_all()?;
    let (sorted, order) = slope.sort(0, false)?;
    sorted.cumsum(0)?.into_index_add(0, &order, &slope)
}

#[test]
fn a_retry_works_whichever_allocation_failed() -> Result<()> {
    for name in names() {
        let (device, trap) = trapped::open(&name)?;
        let x = wave(&[1, 8, 8, 8], &device)?;
        let (kept, wanted) = (x.to_vec::<f32>()?, work(&x)?.to_vec::<f32>()?);
        for calls in 0.. {
            device.release_memory()?;
            trap.set(Some((ErrorKind::OutOfMemory, calls)));
            let built = work(&x);
            let read = built.clone().and_then(|y| y.to_vec::<f32>());
            trap.set(None);
            assert_eq!(x.to_vec::<f32>()?, kept, "{name}, {calls}");
            // What was built can be read again, and what was not can be built again.
            assert_eq!(built.or_else(|_| work(&x))?.to_vec::<f32>()?, wanted, "{name}, {calls}");
            let Err(error) = read else {
                assert!(read == Ok(wanted) && calls > 8, "{name}, {calls}");
                break;
            };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_replay_that_runs_out_of_memory_leaves_its_variables_alone() -> Result<()> {
    for name in names() {
        let (device, trap) = trapped::open(&name)?;
        let x = Tensor::arange(0, 600, 1, DType::I32, &device)?.flip([0])?;
        let total = Var::new(Tensor::zeros([600], DType::I32, &device)?);
        let mut step = device.capture(&[&x], |x| {
            total.assign(&total.value().try_add(x[0].sort(0, false)?.0)?)?;
            Ok(vec![total.value().sum_all()?])
        })?;
        let (mut results, mut failures) = (Vec::new(), 0);
        for replays in 1..5 {
            for calls in 0.. {
                device.release_memory()?;
                trap.set(Some((ErrorKind::OutOfMemory, calls)));
                let result = step.replay(&[&x]);
                trap.set(None);
                let done = replays - i32::from(result.is_err());
                let wanted = Vec::from_iter((0..600).map(|i| i * done));
                assert_eq!(total.value().to_vec::<i32>()?, wanted, "{name}, {calls}");
                let Err(error) = result else {
                    results.extend(result?);
                    break;
                };
                assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
                failures += 1;
            }
            assert_eq!(results[results.len() - 1].item::<i64>()?, 179_700 * i64::from(replays));
        }
        assert!(failures >= 4, "{name}");
    }
    Ok(())
}

#[test]
fn a_lost_device_is_an_error_whenever_it_goes() -> Result<()> {
    for name in names() {
        // Each round compiles its kernels afresh, which sends the work in many small batches.
        for calls in [0, 1, 3] {
            let (device, trap) = trapped::open(&name)?;
            let x = wave(&[1, 8, 8, 8], &device)?;
            trap.set(Some((ErrorKind::Device, calls)));
            let error = work(&x).and_then(|y| y.to_vec::<f32>()).unwrap_err();
            assert_eq!(error.to_string(), "trap: failed on purpose");
            trap.set(None);
            // A GPU's queued work is gone, so none of its tensors can be trusted.
            let lives = device.info().kind == DeviceKind::Cpu;
            assert_eq!(x.to_vec::<f32>().err(), (!lives).then_some(error), "{name}, {calls}");
        }
    }
    Ok(())
}

#[cfg(feature = "wgpu")]
#[test]
fn a_destroyed_wgpu_device_is_an_error() -> Result<()> {
    for device in crate::devices::devices()?.iter().filter_map(Device::downcast::<tercet::Wgpu>) {
        let x = Tensor::ones([1 << 20], DType::F32, &device)?.cumsum(0)?;
        x.submit()?;
        device.to_wgpu()?.0.destroy();
        assert_eq!(x.to_vec::<f32>().unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(
            x.sum_all().and_then(|y| y.item::<f32>()).unwrap_err().kind(),
            ErrorKind::Device
        );
        let another = Tensor::ones([2], DType::F32, &Device::open("wgpu")?)?;
        assert_eq!(another.to_vec::<f32>()?, [1.; 2]);
    }
    Ok(())
}

/// A GPU's own memory is filled. The host's is not: a child gets 4 GiB of address space.
#[cfg(target_os = "linux")]
#[test]
fn memory_that_really_runs_out_can_be_freed() -> Result<()> {
    let Some(name) = processes::task() else {
        for name in names() {
            let limit = match Device::open(&name)?.info().kind {
                DeviceKind::Gpu => "",
                DeviceKind::Cpu => "ulimit -v 4194304; export MALLOC_ARENA_MAX=1;",
                _ => {
                    let cause = "lavapipe does not check its own `mmap`, and crashes";
                    notice(format!("skipped a real lack of memory on {name}: {cause}"));
                    continue;
                }
            };
            let child = processes::child(&name);
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &format!("{limit} exec \"$@\""), "sh"]).arg(child.get_program());
            shell.args(child.get_args()).envs(child.get_envs().filter_map(|(k, v)| Some((k, v?))));
            // Threads take address space too.
            processes::succeeds(shell.env("RAYON_NUM_THREADS", "2"));
        }
        return Ok(());
    };
    let device = Device::open(&name)?;
    let len = device.info().max_buffer_size.min(1 << 30) / 4;
    let block = |value: usize| {
        let block = Tensor::full([len], value as i64, DType::I32, &device)?;
        block.submit().map(|()| block)
    };
    let last = |block: &Tensor| block.narrow(0, -1, 1)?.item::<i32>();
    let mut blocks = vec![block(0)?];
    assert_eq!(last(&blocks[0])?, 0);
    let error = loop {
        match block(blocks.len()) {
            Ok(block) => blocks.push(block),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert!(error.to_string().contains(&format!("{} bytes", 4 * len)), "{error}");
    blocks.pop();
    blocks.push(block(blocks.len())?);
    blocks.iter().zip(0..).for_each(|(block, value)| assert_eq!(last(block), Ok(value)));
    Ok(())
}
