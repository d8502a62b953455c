use std::time::Duration;

use anyhow::Result;
use tercet::{DeviceKind, ErrorKind, Tensor};

use crate::devices::devices;

#[test]
fn every_step_is_timed_while_a_profiler_lives() -> Result<()> {
    for device in devices()? {
        let x = Tensor::from_slice(&[1f32; 64 * 64], [64, 64], &device)?;
        let mut capture = device.capture(&[&x], |x| Ok(vec![x[0].matmul(&x[0])?]))?;
        drop(device.profile()?);
        x.exp()?.submit()?;

        let profiler = device.profile()?;
        assert_eq!(device.profile().unwrap_err().kind(), ErrorKind::Argument);
        for _ in 0..70 {
            capture.replay(&[&x])?;
        }
        let sorted = (&x * 2.0 + x.narrow(0, 0, 1)?).reshape([4096])?.sort(0, false)?.0;
        assert_eq!(sorted.to_vec::<f32>()?, [3.; 4096]);
        let profile = profiler.finish()?;

        let steps = profile.steps();
        let work = |i: usize| (&*steps[i].op, steps[i].bytes, steps[i].flops);
        assert_eq!(steps.len(), 72, "{profile}");
        assert_eq!(work(69), ("matmul", 3 * 16384, 2 * 64 * 64 * 64));
        assert_eq!(work(70), ("pointwise(mul, add)", 2 * 16384 + 256, 2 * 4096));
        assert_eq!(work(71), ("sort", 4 * 16384, 0));
        let kernels: Vec<_> = steps.iter().flat_map(|step| &step.kernels).collect();
        let on_gpu = device.info().kind != DeviceKind::Cpu;
        assert!(kernels.iter().all(|timing| timing.kernel.is_some() == on_gpu));
        assert!(kernels.is_sorted_by_key(|timing| timing.start) && kernels[0].start.is_zero());
        assert!((Duration::from_micros(10)..Duration::from_secs(60)).contains(&profile.total()));
        assert!(
            profile.to_string().contains("matmul f32[1, 64, 64], f32[1, 64, 64] ->"),
            "{profile}"
        );

        let folder = tempfile::tempdir()?;
        let path = folder.path().join("trace.json");
        profile.save_trace(&path)?;
        let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(&path)?)?;
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(events.len(), 1 + steps.len() + if on_gpu { kernels.len() } else { 0 });
        assert_eq!((&events[1]["name"], &events[1]["ph"]), (&"matmul".into(), &"X".into()));
        assert_eq!(profile.save_trace(folder.path()).unwrap_err().kind(), ErrorKind::File);
    }
    Ok(())
}

#[test]
fn a_gpu_runs_pointwise_ops_inside_a_quantised_product() -> Result<()> {
    for device in devices()? {
        let x = Tensor::from_slice(&[1f32; 32 * 32], [32, 32], &device)?;
        let (weight, row) = (x.quantize(tercet::Quant::Q4_0)?, x.narrow(0, 0, 1)?);
        let y = weight.linear(&row)?.relu()? + &row;
        let profiler = device.profile()?;
        assert_eq!(y.to_vec::<f32>()?, [33.; 32]);
        let steps = if device.info().backend == "cpu" { 2 } else { 1 };
        assert_eq!(profiler.finish()?.steps().len(), steps, "{device}");
    }
    Ok(())
}
