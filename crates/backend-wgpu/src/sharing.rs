//! Working on an application's device, and on its buffers.

use tercet_core::{Buffer, Result, ensure};
use tercet_gpu::driver::BufferId;
use wgpu::BufferUsages;

use crate::adapter::{capabilities, description};
use crate::{Wgpu, WgpuDriver};

/// The backend on a device that the caller has opened. The device's handlers of errors and of its
/// loss stay as they are, and tercet's own errors do not reach them.
///
/// # Errors
/// If the device was opened with less than WebGPU's default limits.
pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Result<Wgpu> {
    let adapter = device.adapter_info();
    let capabilities = capabilities(&adapter, &device.limits());
    let info = description(&adapter, capabilities);
    // SAFETY: the driver is new, and the capabilities were read from its device.
    unsafe { Wgpu::with(WgpuDriver::new(device, queue, false), info, capabilities) }
}

/// The device and the queue that `gpu` works on.
///
/// # Errors
/// If the device has failed.
pub fn handles(gpu: &Wgpu) -> Result<(wgpu::Device, wgpu::Queue)> {
    // SAFETY: it only reads the driver.
    unsafe { gpu.with_driver(|driver| (driver.device.clone(), driver.queue.clone())) }
}

/// Lets `gpu` read `buffer`, which was made on its device. It never writes there on its own.
///
/// # Errors
/// If the buffer lacks the `STORAGE` and `COPY_SRC` usages, is not whole words, is too large to
/// bind, or cannot be used on this device.
pub fn import(gpu: &Wgpu, buffer: &wgpu::Buffer) -> Result<Buffer> {
    let (op, size, usage) = ("from_wgpu", buffer.size(), buffer.usage());
    let usable = usage.contains(BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    ensure!(
        usable,
        Argument,
        op,
        "the buffer's usages are {usage:?}, but need STORAGE and COPY_SRC"
    );
    ensure!(size.is_multiple_of(4), Argument, op, "the buffer's {size} bytes are not whole words");
    let limit = tercet_core::Backend::info(gpu).max_buffer_size;
    ensure!(
        size <= limit as u64,
        Limit,
        op,
        "{size} bytes are past this device's limit of {limit}"
    );
    let lend = |driver: &mut WgpuDriver| -> Result<BufferId> {
        // A foreign or destroyed buffer is refused now, since in a batch it would fail the device.
        driver.attempt(|driver| {
            let scratch = crate::driver::buffer(&driver.device, 4, BufferUsages::COPY_DST);
            let mut encoder = driver.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, 0, &scratch, 0, size.min(4));
            driver.queue.submit([encoder.finish()]);
        })?;
        Ok(BufferId(driver.buffers.insert(buffer.clone())))
    };
    // SAFETY: it only adds a buffer.
    let id = unsafe { gpu.with_driver(lend) }??;
    // SAFETY: the id was just made for a buffer of this size, and nothing else has it.
    unsafe { gpu.borrow(id, size as usize) }
}

/// The wgpu buffer behind `buffer`, with all queued work submitted. It holds the same contents only
/// for as long as `buffer` lives.
///
/// # Errors
/// If `buffer` is not of this device, or the device has failed.
pub fn export(gpu: &Wgpu, buffer: &Buffer) -> Result<wgpu::Buffer> {
    let id = gpu.expose(buffer)?;
    // SAFETY: it only reads the driver.
    unsafe { gpu.with_driver(|driver| driver.buffers[id.0].clone()) }
}
