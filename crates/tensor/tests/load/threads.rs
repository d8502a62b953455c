//! Threads that share a device and its tensors.

use std::sync::mpsc;
use std::thread;

use rayon::prelude::*;
use tercet::{DType, Device, Result, Tensor, Var};

use crate::devices::{devices, names};

const THREADS: usize = 16;
/// Enough for the CPU to spread a step over its pool.
const ROWS: usize = 2048;

/// A matrix whose rows count from 0 to 63. Nobody has computed it yet.
fn shared(device: &Device) -> Result<Tensor> {
    Tensor::ones([ROWS, 64], DType::I32, device)?.cumsum(1)?.try_sub(1)
}

fn row_sums(shared: &Tensor, added: usize) -> Result<Tensor> {
    shared.try_add(added as i64)?.sum([1])
}

fn check(sums: &Tensor, added: usize) -> Result<()> {
    assert_eq!(sums.to_vec::<i64>()?, [2016 + 64 * added as i64; ROWS], "{}", sums.device());
    Ok(())
}

#[test]
fn threads_open_and_drop_devices_at_once() {
    let names = names();
    thread::scope(|scope| {
        // The GPU backends can share a driver, so their threads overlap too.
        for added in 0..THREADS {
            for name in &names {
                scope.spawn(move || {
                    let device = Device::open(name).unwrap();
                    // Most drop theirs at once, while others are still being opened.
                    if added % 4 == 0 {
                        check(&row_sums(&shared(&device).unwrap(), added).unwrap(), added).unwrap();
                    }
                });
            }
        }
    });
}

#[test]
fn devices_are_dropped_while_others_compile_and_run() {
    let work = |name: &str, kernels: usize| -> Result<()> {
        let mut x = Tensor::zeros([64], DType::I32, &Device::open(name)?)?;
        // Each length of chain is a kernel of its own.
        for len in 1..=kernels {
            x = (0..len).fold(x, |x, _| x + 1);
            assert_eq!(x.to_vec::<i32>()?, [(len * (len + 1) / 2) as i32; 64]);
        }
        Ok(())
    };
    for name in &names() {
        thread::scope(|scope| {
            for index in 0..THREADS {
                scope.spawn(move || work(name, 1 + index / 2).unwrap());
            }
        });
    }
}

#[test]
fn tensors_are_made_read_and_dropped_on_different_threads() -> Result<()> {
    for device in devices()? {
        let shared = &shared(&device)?;
        // In a ring, each thread reads what the one before it made, and the next one drops that.
        let (mut senders, receivers): (Vec<_>, Vec<_>) =
            (0..THREADS).map(|_| mpsc::channel()).unzip();
        senders.rotate_left(1);
        thread::scope(|scope| {
            for (index, (next, inbox)) in senders.into_iter().zip(receivers).enumerate() {
                scope.spawn(move || {
                    for added in (index..).step_by(THREADS).take(20) {
                        next.send((row_sums(shared, added).unwrap(), added)).unwrap();
                        let (sums, added) = inbox.recv().unwrap();
                        check(&sums, added).unwrap();
                        next.send((sums, added)).unwrap();
                        drop(inbox.recv().unwrap());
                        match added % 7 {
                            0 => shared.device().release_memory().unwrap(),
                            1 => shared.device().synchronize().unwrap(),
                            _ => {}
                        }
                    }
                });
            }
        });
    }
    Ok(())
}

#[test]
fn rayon_tasks_share_pending_tensors() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(THREADS).build().unwrap();
    for device in devices()? {
        let group = |first: usize| {
            let shared = shared(&device)?;
            (first..first + 32).into_par_iter().try_for_each(|i| check(&row_sums(&shared, i)?, i))
        };
        pool.install(|| (0..10).into_par_iter().try_for_each(group))?;
        device.synchronize()?;
        assert_eq!(device.memory()?.unwrap().live, 0, "{device}");
    }
    Ok(())
}

#[test]
fn threads_take_gradients_and_replay_captures_side_by_side() -> Result<()> {
    for device in devices()? {
        let w = Tensor::ones([64], DType::F32, &device)?.requires_grad();
        let train = |factor: f32| -> Result<()> {
            let total = Var::new(Tensor::zeros([64], DType::F32, &device)?);
            let mut step = device.capture(&[], |_| {
                let gradients = (&w * &w * factor).sum_all()?.backward()?;
                total.assign(&total.value().detach().try_add(gradients.get(&w).unwrap())?)?;
                Ok(Vec::new())
            })?;
            (0..20).try_for_each(|_| step.replay(&[]).map(drop))?;
            assert_eq!(total.value().to_vec::<f32>()?, [40.0 * factor; 64], "{device}");
            Ok(())
        };
        thread::scope(|scope| {
            (0..THREADS).for_each(|index| drop(scope.spawn(move || train(index as f32).unwrap())));
        });
    }
    Ok(())
}
