//! Long runs whose shapes never settle.

use tercet::backend::Pool;
use tercet::{DType, Device, Result, Tensor};

use crate::devices::devices;

fn pipelines(device: &Device) -> u64 {
    let counts: [Option<tercet_gpu::Counts>; _] = [
        #[cfg(feature = "wgpu")]
        device.downcast::<tercet::Wgpu>().map(|device| device.backend().counts()),
        #[cfg(feature = "vulkan")]
        device.downcast::<tercet::Vulkan>().map(|device| device.backend().counts()),
        (device.info().backend == "cpu").then(Default::default),
    ];
    counts.into_iter().flatten().next().unwrap().pipelines
}

fn steps() -> usize {
    std::env::var("TERCET_TEST_STEPS").map_or(100_000, |text| text.parse().unwrap())
}

/// Each step makes a matrix of a random shape, now and then a large one, and sums its rows.
fn churn(reads: bool) -> Result<()> {
    let steps = steps();
    for device in devices()? {
        let (mut random, mut early) = (fastrand::Rng::with_seed(0), 0);
        let row = Tensor::ones([256], DType::F32, &device)?;
        let mut recent = Vec::new();
        for step in 0..steps {
            let rows =
                if step % 500 == 0 { random.usize(4000..20_000) } else { random.usize(2..40) };
            let columns = random.usize(2..=256);
            let x = row.narrow(0, 0, columns)?.broadcast_to([rows, columns])? * (step % 100) as f32;
            let sums = x.sum([1])?;
            match reads {
                true => {
                    assert_eq!(sums.to_vec::<f32>()?, vec![(step % 100 * columns) as f32; rows])
                }
                false => sums.submit()?,
            }
            // Lifetimes vary too.
            recent.push(x);
            if recent.len() > 8 {
                recent.swap_remove(random.usize(..8));
            }
            let memory = device.memory()?.unwrap();
            assert!(memory.reserved <= 2 * memory.peak + Pool::<()>::SLACK, "{device}: {memory:?}");
            if step == steps / 2 {
                early = pipelines(&device);
            }
        }
        device.synchronize()?;
        let peak = device.memory()?.unwrap().peak;
        assert!((1 << 20..64 << 20).contains(&peak), "{device}: {peak}");
        assert_eq!(pipelines(&device), early, "{device}");
    }
    Ok(())
}

#[test]
fn memory_and_pipelines_level_off_with_reads() -> Result<()> {
    churn(true)
}

#[test]
fn memory_and_pipelines_level_off_without_reads() -> Result<()> {
    churn(false)
}

/// These have more variants than sums. The planner's tests cover shapes too large to run here.
#[test]
fn the_pipelines_of_products_and_softmax_level_off() -> Result<()> {
    for device in devices()? {
        let mut random = fastrand::Rng::with_seed(0);
        let mut compiled_by = |steps: usize| -> Result<u64> {
            let before = pipelines(&device);
            for _ in 0..steps {
                let (m, k, n) = (random.usize(2..40), random.usize(2..=256), random.usize(2..64));
                let a = Tensor::from_slice(&vec![1f32; m * k], [m, k], &device)?;
                let b = Tensor::from_slice(&vec![3f32; k * n], [k, n], &device)?;
                let means = a.softmax(1)?.matmul(&b)?.to_vec::<f32>()?;
                assert!(means.iter().all(|mean| (mean - 3.).abs() < 1e-4), "{device}: {m} {k} {n}");
            }
            Ok(pipelines(&device) - before)
        };
        let (early, late) = (compiled_by(steps() / 5)?, compiled_by(steps() / 5)?);
        assert!(early <= 50 && late == 0, "{device}: {early}, then {late}");
    }
    Ok(())
}
