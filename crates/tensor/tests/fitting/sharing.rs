use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tercet::wgpu::util::{BufferInitDescriptor, DeviceExt};
use tercet::wgpu::{self, BufferUsages};
use tercet::{DType, Device, ErrorKind, Kernel, Tensor};

use crate::devices::devices;
use crate::notice::notice;
use crate::wgpu_interop::{centre, open};

/// An application's device, if wgpu is among the devices to test.
fn application() -> Result<Option<(wgpu::Device, wgpu::Queue)>> {
    let wanted = devices()?.iter().any(|device| device.info().backend == "wgpu");
    if !wanted {
        notice("skipped: TERCET_TEST_DEVICES does not name wgpu");
    }
    wanted.then(open).transpose()
}

fn filled(device: &wgpu::Device, values: &[f32], usage: BufferUsages) -> wgpu::Buffer {
    let contents = bytemuck::cast_slice(values);
    device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
}

const SHARED: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

#[test]
fn the_example_centres_a_mesh() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let centred = centre(&device, &queue, &[[0., 0., 0.], [3., 0., 0.], [0., 6., 0.]])?;
    assert_eq!(centred, [[-1., -2., 0.], [2., -2., 0.], [-1., 4., 0.]]);
    Ok(())
}

#[test]
fn buffers_are_shared_without_a_copy_and_never_overwritten() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let shared = Device::from_wgpu(device.clone(), queue.clone())?;
    let buffer = filled(&device, &[1., 2., 3., 4., 5.], SHARED);
    let import = || Tensor::from_wgpu(&buffer, DType::F32, [5], &shared);
    assert_eq!(*import()?.to_wgpu()?.slice().buffer(), buffer);

    // The operand is owned and has no other handle, so only its origin keeps it from reuse.
    let next = import()? + 1.0;
    next.submit()?;
    queue.write_buffer(&buffer, 0, bytemuck::bytes_of(&9f32));
    queue.submit([]);
    assert_eq!(next.to_vec::<f32>()?, [2., 3., 4., 5., 6.]);
    assert_eq!(import()?.to_vec::<f32>()?, [9., 2., 3., 4., 5.]);

    let allocations = shared.backend().counts().allocations;
    let lent = next.to_wgpu()?;
    assert_eq!(shared.backend().counts().allocations, allocations);
    let other = next * 2.0;
    assert_ne!(other.to_wgpu()?.slice().buffer(), lent.slice().buffer());
    Ok(())
}

#[test]
fn errors_go_to_whoever_made_them() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = heard.clone();
    device.on_uncaptured_error(Arc::new(move |_| {
        counter.fetch_add(1, Ordering::Relaxed);
    }));
    let shared = Device::from_wgpu(device.clone(), queue.clone())?;

    let broken = Kernel::new("broken").with_wgsl("not WGSL");
    assert!(shared.launch(&broken, &[], [(DType::F32, &[1][..])], [1; 3], &[]).is_err());
    let destroyed = filled(&device, &[1.], SHARED);
    destroyed.destroy();
    let import =
        |buffer, len| Tensor::from_wgpu(buffer, DType::F32, [len], &shared).unwrap_err().kind();
    let vertices = filled(&device, &[1.], BufferUsages::VERTEX);
    assert_eq!(
        (import(&vertices, 1), import(&vertices, 2)),
        (ErrorKind::Argument, ErrorKind::Shape)
    );
    import(&destroyed, 1);
    assert_eq!(heard.load(Ordering::Relaxed), 0);

    queue.write_buffer(&vertices, 0, &[0; 4]);
    assert_eq!(heard.load(Ordering::Relaxed), 1);
    assert_eq!(Tensor::ones([2], DType::F32, &shared)?.to_vec::<f32>()?, [1., 1.]);
    Ok(())
}

#[test]
fn a_device_without_timestamps_cannot_be_profiled() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let error = Device::from_wgpu(device, queue)?.profile().unwrap_err();
    assert!(error.to_string().ends_with("has no timestamps"), "{error}");
    Ok(())
}

#[test]
fn a_replay_reads_what_a_shared_buffer_holds_then() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let shared = Device::from_wgpu(device.clone(), queue.clone())?;
    let buffer = filled(&device, &[1., 2., 3.], SHARED);
    let x = Tensor::from_wgpu(&buffer, DType::F32, [3], &shared)?;
    let mut double = shared.capture(&[&x], |x| Ok(vec![&x[0] * 2.0]))?;
    assert_eq!(double.replay(&[&x])?[0].to_vec::<f32>()?, [2., 4., 6.]);
    queue.write_buffer(&buffer, 0, bytemuck::bytes_of(&9f32));
    assert_eq!(double.replay(&[&x])?[0].to_vec::<f32>()?, [18., 4., 6.]);
    Ok(())
}

#[test]
fn a_destroyed_device_is_an_error() -> Result<()> {
    let Some((device, queue)) = application()? else { return Ok(()) };
    let x = Tensor::ones([2], DType::F32, &Device::from_wgpu(device.clone(), queue)?)?;
    x.submit()?;
    device.destroy();
    assert_eq!(x.to_bytes().unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(x.device().synchronize().unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}
