//! Tensors around 2^31 elements and 4 GiB: right answers, or an error that names the limit.

use tercet::{DType, Device, DeviceKind, ErrorKind, Result, Tensor, s};

use crate::devices::devices;

/// Ones with a seven at the end, probed by kernels of several families.
fn probe(len: usize, dtype: DType, device: &Device) -> Result<Vec<i64>> {
    let x = Tensor::ones([len], dtype, device)?.into_slice_assign(s![-1], 7)?;
    let last = Tensor::from_slice(&[len as i64 - 1], [1], device)?;
    let probes = [
        x.narrow(0, -1, 1)?,
        x.index_select(0, &last)?,
        x.flip([0])?.narrow(0, 0, 2)?.sum_all()?,
        x.argmax(0)?,
        x.eq(1)?.cast(DType::I64)?.sum_all()?,
    ];
    probes.iter().map(|probe| probe.cast(DType::I64)?.item()).collect()
}

#[test]
fn huge_tensors_are_right_or_refused() -> Result<()> {
    let (count, bytes) = (DType::U8, DType::I32);
    let sizes =
        [(count, (1 << 31) - 1), (count, (1 << 31) + 1), (bytes, 3 << 28), (bytes, (1 << 30) + 1)];
    for device in devices()? {
        let info = device.info();
        for (dtype, len) in sizes {
            let passed = match info.kind {
                DeviceKind::Cpu => None,
                _ if len * dtype.size() > info.max_buffer_size => Some(info.max_buffer_size),
                _ => Some(i32::MAX as usize).filter(|&limit| len > limit),
            };
            let (found, last) = (probe(len, dtype, &device), len as i64 - 1);
            match passed {
                None => assert_eq!(found, Ok(vec![7, 7, 8, last, last]), "{device}, {len}"),
                Some(limit) => {
                    let error = found.unwrap_err();
                    let names_it = error.to_string().contains(&limit.to_string());
                    assert!(error.kind() == ErrorKind::Limit && names_it, "{error}");
                }
            }
            device.release_memory()?;
        }
    }
    Ok(())
}

#[test]
fn a_view_that_repeats_past_the_limit_is_right_or_refused() -> Result<()> {
    for device in devices()? {
        let row = Tensor::from_slice(&[1i64; 1 << 16], [1 << 16], &device)?;
        let total = row.broadcast_to([(1 << 16) + 1, 1 << 16])?.sum_all()?.item::<i64>();
        match device.info().kind {
            DeviceKind::Cpu => assert_eq!(total?, (1 << 32) + (1 << 16)),
            _ => assert!(total.unwrap_err().to_string().contains("limit of 2147483647 elements")),
        }
    }
    Ok(())
}

/// With a workgroup to each row, these rows have more threads than 32 bits count.
#[cfg(all(feature = "wgpu", feature = "vulkan"))]
#[test]
fn rules_that_spread_rows_thinly_still_reach_the_last() -> Result<()> {
    let rules = "team_log2=8".parse()?;
    for device in devices()? {
        if device.info().kind == DeviceKind::SoftwareGpu {
            crate::notice::notice(format!("skipped 2^32 threads on {device}: it is too slow"));
            continue;
        }
        let device = match (device.downcast::<tercet::Wgpu>(), device.downcast::<tercet::Vulkan>())
        {
            (Some(gpu), _) => Device::new(gpu.backend().with_rules(rules)).erase(),
            (_, Some(gpu)) => Device::new(gpu.backend().with_rules(rules)).erase(),
            _ => device,
        };
        let rows = Tensor::ones([(1 << 24) + 1, 2], DType::F16, &device)?.softmax(1)?;
        assert_eq!(rows.ne(0.5)?.cast(DType::I64)?.sum_all()?.item::<i64>()?, 0, "{device}");
    }
    Ok(())
}

/// The engine checks this too, but a driver can be called without it.
#[cfg(feature = "vulkan")]
#[test]
fn the_vulkan_driver_refuses_a_buffer_past_its_limit() -> Result<()> {
    use tercet_gpu::driver::Driver;

    for device in devices()? {
        let Some(gpu) = device.downcast::<tercet::Vulkan>() else { continue };
        // SAFETY: the driver stays as it is, as no buffer can have this size.
        let made = unsafe { gpu.backend().with_driver(|driver| driver.create_buffer(usize::MAX)) }?;
        assert_eq!(made.map(drop).unwrap_err().kind(), ErrorKind::Limit);
    }
    Ok(())
}
