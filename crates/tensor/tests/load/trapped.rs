//! Real devices that fail on demand.

use std::sync::Arc;

use parking_lot::Mutex;
use tercet::backend::{Buffer, FastOp, Step};
use tercet::{Backend, Cpu, Device, DeviceInfo, Error, ErrorKind, MemoryStats, Result};

/// A kind of failure, and the calls that are let through before all that can fail so do.
#[derive(Clone, Default)]
pub struct Trap(Arc<Mutex<Option<(ErrorKind, usize)>>>, Arc<Mutex<Option<Box<dyn Send>>>>);

impl Trap {
    pub fn set(&self, fault: Option<(ErrorKind, usize)>) {
        *self.0.lock() = fault;
    }

    /// Leaves `value` to be dropped with the device.
    pub fn leave(self, value: impl Send + 'static) {
        *self.1.lock() = Some(Box::new(value));
    }

    fn pass(&self, kind: ErrorKind) -> Result<()> {
        if let Some((_, calls)) = self.0.lock().as_mut().filter(|fault| fault.0 == kind) {
            *calls = calls.checked_sub(1).ok_or(Error::new(kind, "trap", "failed on purpose"))?;
        }
        Ok(())
    }
}

/// The device of that name. A GPU's trap lies under its pool and its queue, so it catches scratch
/// buffers too.
pub fn open(name: &str) -> Result<(Device, Trap)> {
    let trap = Trap::default();
    let device = match Device::open(name)?.info().backend {
        #[cfg(feature = "wgpu")]
        "wgpu" => gpu::open(tercet::Wgpu::open, name, &trap)?,
        #[cfg(feature = "vulkan")]
        "vulkan" => gpu::open(tercet::Vulkan::open, name, &trap)?,
        _ => Device::new(Trapped(Cpu::new(), trap.clone())).erase(),
    };
    Ok((device, trap))
}

struct Trapped<T>(T, Trap);

impl Backend for Trapped<Cpu> {
    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn supports(&self, op: FastOp) -> bool {
        self.0.supports(op)
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.1.pass(ErrorKind::OutOfMemory)?;
        self.0.allocate(size)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.0.write(buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.0.read(buffer, offset, bytes)
    }

    fn run(&self, steps: &[Step]) -> Result<()> {
        self.1.pass(ErrorKind::Device)?;
        self.0.run(steps)
    }

    fn memory(&self, release: bool) -> Result<Option<MemoryStats>> {
        self.0.memory(release)
    }
}

#[cfg(any(feature = "wgpu", feature = "vulkan"))]
mod gpu {
    use tercet::Kernel;
    use tercet_gpu::driver::*;
    use tercet_gpu::{Gpu, Options};

    use super::*;

    /// The first argument names the driver.
    pub fn open<D: Api>(
        _: fn(Options) -> Result<Gpu<D>>,
        name: &str,
        trap: &Trap,
    ) -> Result<Device> {
        let mut options = Options::default();
        options.adapter = name.split_once(':').map_or(0, |(_, index)| index.parse().unwrap());
        let gpu = Gpu::<Trapped<D>>::open(options)?;
        // SAFETY: only the trap changes.
        unsafe { gpu.with_driver(|driver| driver.1 = trap.clone()) }?;
        Ok(Device::new(gpu).erase())
    }

    // SAFETY: it passes on what `D` reports.
    unsafe impl<D: Api> Api for Trapped<D> {
        const NAME: &'static str = D::NAME;

        fn adapters() -> Result<Vec<DeviceInfo>> {
            D::adapters()
        }

        async fn open(options: Options) -> Result<(Self, DeviceInfo, Capabilities)> {
            let (driver, info, capabilities) = D::open(options).await?;
            Ok((Self(driver, Trap::default()), info, capabilities))
        }
    }

    #[expect(unsafe_op_in_unsafe_fn, reason = "each method passes its caller's promise on")]
    impl<D: Driver> Driver for Trapped<D> {
        fn create_buffer(&mut self, size: usize) -> Result<BufferId> {
            self.1.pass(ErrorKind::OutOfMemory)?;
            self.0.create_buffer(size)
        }

        unsafe fn destroy_buffer(&mut self, buffer: BufferId) {
            self.0.destroy_buffer(buffer);
        }

        unsafe fn create_custom_pipeline(
            &mut self,
            kernel: &Kernel,
            to: Signature,
        ) -> Result<PipelineId> {
            self.0.create_custom_pipeline(kernel, to)
        }

        unsafe fn create_pipeline(
            &mut self,
            variant: &tercet_shaders::Variant,
        ) -> Result<PipelineId> {
            self.0.create_pipeline(variant)
        }

        fn has_reels(&self) -> bool {
            self.0.has_reels()
        }

        unsafe fn create_reel(&mut self, batch: &Batch) -> Result<Reel> {
            self.1.pass(ErrorKind::OutOfMemory)?;
            self.0.create_reel(batch)
        }

        unsafe fn submit(&mut self, batch: &Batch, on_done: OnDone) -> Result<()> {
            self.1.pass(ErrorKind::Device)?;
            self.0.submit(batch, on_done)
        }

        fn wait(&mut self, unfinished: usize) -> Result<usize> {
            self.0.wait(unfinished)
        }
    }
}
