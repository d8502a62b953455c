//! The backend that both GPU drivers become.

use std::marker::PhantomData;
use std::sync::Arc;

use tercet_core::{
    Backend, BoxFuture, Buffer, DeviceInfo, Error, ErrorKind, FastOp, MemoryStats, OnTiming,
    Recording, Result, Step,
};

use crate::driver::{Api, BufferId, Capabilities, describe};
use crate::engine::Engine;
use crate::{Counts, Rules};

/// How to open a GPU.
///
/// ```
/// let mut options = tercet_gpu::Options::default();
/// options.adapter = 1;
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Which of [`Gpu::adapters`] to open. 0 is the best.
    pub adapter: usize,
    /// Whether to refuse a software driver.
    pub hardware_only: bool,
    /// Whether to check every call, for tests. Vulkan runs under the validation layer, with
    /// synchronisation checks, and any message of it fails the device. wgpu keeps the bounds checks
    /// in its shaders.
    pub validate: bool,
    /// Whether to use only what WebGPU guarantees, whatever more the device has.
    pub portable: bool,
}

/// A GPU, through the driver `D`. Clones share the device.
///
/// Work is queued, and submitted in batches. An index out of range is reported when a buffer that
/// depends on it is read. After the device itself fails, every call does.
///
/// Outside a browser the methods that return a future block while they wait.
pub struct Gpu<D> {
    engine: Arc<Engine>,
    rules: Rules,
    driver: PhantomData<fn() -> D>,
}

impl<D: Api> Gpu<D> {
    /// Every adapter that the driver finds, best first.
    ///
    /// # Errors
    /// [`ErrorKind::NoDevice`] if the API is missing from this machine.
    pub fn adapters() -> Result<Vec<DeviceInfo>> {
        D::adapters()
    }

    /// Opens a device. In a browser, use [`Gpu::open_async`].
    ///
    /// # Errors
    /// [`ErrorKind::NoDevice`] if the API or the adapter is missing, or is below WebGPU's limits.
    pub fn open(options: Options) -> Result<Self> {
        crate::engine::can_block("open")?;
        pollster::block_on(Self::open_async(options))
    }

    /// [`Gpu::open`] for callers that cannot block.
    ///
    /// # Errors
    /// As [`Gpu::open`].
    pub async fn open_async(options: Options) -> Result<Self> {
        let (driver, info, found) = D::open(options).await?;
        let portable = options.portable && found.is_sufficient();
        let capabilities = if portable {
            Capabilities { software: found.software, ..Capabilities::PORTABLE }
        } else {
            found
        };
        // SAFETY: an `Api` vouches for what it found, and that covers what is portable.
        unsafe { Self::with(driver, info, capabilities) }
    }
}

/// What a backend's crate needs to share a device with an application.
#[doc(hidden)]
impl<D: Api> Gpu<D> {
    /// The backend over a driver that is already open.
    ///
    /// # Safety
    /// Its device has these capabilities, and the driver holds no buffers or pipelines yet.
    pub unsafe fn with(driver: D, info: DeviceInfo, capabilities: Capabilities) -> Result<Self> {
        if !capabilities.is_sufficient() {
            let detail =
                format!("{} is below WebGPU's default limits: {capabilities:?}", info.name);
            return Err(Error::new(ErrorKind::NoDevice, D::NAME, detail));
        }
        let info = describe(D::NAME, info.name, capabilities);
        let engine = Engine::new(Box::new(driver), info, capabilities)?;
        Ok(Self { engine: Arc::new(engine), rules: Rules::default(), driver: PhantomData })
    }

    /// Calls `use_driver` once all queued work has been submitted.
    ///
    /// # Safety
    /// It leaves the driver in place, with the buffers and pipelines that it has.
    pub unsafe fn with_driver<T>(&self, use_driver: impl FnOnce(&mut D) -> T) -> Result<T> {
        self.engine.with_driver(use_driver)
    }

    /// The driver's number for a buffer that an application is to get a handle to. The handle may
    /// outlive `buffer`, so its memory never serves as a kernel's scratch again.
    pub fn expose(&self, buffer: &Buffer) -> Result<BufferId> {
        self.engine.expose(buffer)
    }

    /// A handle to a buffer that was lent to the driver.
    ///
    /// # Safety
    /// `id` names a buffer of `size` bytes, a multiple of 4, and no other handle has that id.
    pub unsafe fn borrow(&self, id: BufferId, size: usize) -> Result<Buffer> {
        self.engine.borrow(id, size)
    }
}

impl<D> Gpu<D> {
    /// The same device, with its memory and pipelines, choosing kernels by other rules.
    pub fn with_rules(&self, rules: Rules) -> Self {
        Self { engine: self.engine.clone(), rules, driver: PhantomData }
    }

    /// What the device has been asked to do since it was opened.
    pub fn counts(&self) -> Counts {
        self.engine.counts()
    }
}

impl<D> Clone for Gpu<D> {
    fn clone(&self) -> Self {
        self.with_rules(self.rules)
    }
}

impl<D> std::fmt::Debug for Gpu<D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.engine.info)
    }
}

impl<D: 'static> Backend for Gpu<D> {
    fn info(&self) -> &DeviceInfo {
        &self.engine.info
    }

    fn supports(&self, op: FastOp) -> bool {
        use FastOp::*;
        let fused =
            matches!(op, MapReduce | MapAssign | MatmulMap | QuantMatvecMap | NormMatvecMap);
        let gradients = matches!(op, NormGradient | AttentionGradient);
        fused
            || gradients
            || matches!(op, Softmax | Norm | Attention | Conv | Dequantize | QuantMatvec)
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.engine.allocate(size)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.engine.write(buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        crate::engine::can_block("read")?;
        pollster::block_on(self.read_async(buffer, offset, bytes))
    }

    fn run(&self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.engine.run(step, &self.rules, None))
    }

    fn replay(&self, recording: &mut Recording, buffers: &[Buffer]) -> Result<()> {
        if self.engine.replay(recording, buffers, &self.rules)? {
            return Ok(());
        }
        recording.run(self, buffers, |steps| self.run(steps))
    }

    fn time(&self, steps: &[Step], report: OnTiming) -> Result<()> {
        self.engine.time(steps, &self.rules, report)
    }

    fn flush(&self, wait: bool) -> BoxFuture<'_, Result<()>> {
        if wait { self.engine.wait() } else { Box::pin(std::future::ready(self.engine.submit())) }
    }

    fn read_async<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        bytes: &'a mut [u8],
    ) -> BoxFuture<'a, Result<()>> {
        self.engine.read(buffer, offset, bytes)
    }

    fn memory(&self, release: bool) -> Result<Option<MemoryStats>> {
        self.engine.memory(release).map(Some)
    }
}
