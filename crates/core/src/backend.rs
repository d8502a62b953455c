//! The interface between tensors and a device.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crate::{Buffer, DType, FastOp, MemoryStats, Recording, Result, Step, ensure};

/// What the methods of a [`Backend`] that wait return.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// The class of hardware behind a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor, used directly.
    Cpu,
    /// A real GPU.
    Gpu,
    /// A GPU driver that runs on the host's processor, such as lavapipe.
    SoftwareGpu,
}

/// A description of an open device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The backend's name, such as `vulkan`.
    pub backend: &'static str,
    /// The hardware's name.
    pub name: String,
    /// The class of the hardware.
    pub kind: DeviceKind,
    /// The size in bytes of the largest buffer.
    pub max_buffer_size: usize,
    /// The element types that the device computes with.
    pub dtypes: Vec<DType>,
}

impl DeviceInfo {
    /// A device with every element type and no limit of its own on a buffer's size.
    pub fn new(backend: &'static str, name: impl Into<String>, kind: DeviceKind) -> Self {
        let max_buffer_size = isize::MAX as usize;
        Self { backend, name: name.into(), kind, max_buffer_size, dtypes: DType::ALL.to_vec() }
    }
}

/// Reads `vulkan (NVIDIA H100)`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.backend, self.name)
    }
}

/// When one kernel ran, as [`Backend::time`] reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The kernel's name, unless it is simply the step's op.
    pub kernel: Option<&'static str>,
    /// When it began, from any fixed moment.
    pub start: Duration,
    /// How long it took.
    pub duration: Duration,
}

impl Timing {
    /// A kernel that began at `start`.
    pub fn new(kernel: Option<&'static str>, start: Duration, duration: Duration) -> Self {
        Self { kernel, start, duration }
    }
}

/// Receives a [`Timing`], with the index of the step that it belongs to. The backend may hold its
/// locks meanwhile, so this must not use the device. If it panics, the device may fail.
pub type OnTiming = Arc<dyn Fn(usize, Timing) + Send + Sync>;

/// A device that stores bytes and runs steps on them.
///
/// Calls take effect in the order in which they are made, though the work may happen later. A
/// failure that shows only then is reported by the next read that depends on it.
///
/// Callers hold locks during these calls, so a backend must not run unrelated work on the calling
/// thread meanwhile, as a work-stealing join would.
pub trait Backend: Send + Sync + 'static {
    /// Describes the device.
    fn info(&self) -> &DeviceInfo;

    /// Whether [`Backend::run`] takes this fast op.
    fn supports(&self, op: FastOp) -> bool {
        let _ = op;
        false
    }

    /// A buffer of `size` bytes, which may be zero, with unspecified contents.
    ///
    /// # Errors
    /// If the device lacks the memory, or `size` is past its limit.
    fn allocate(&self, size: usize) -> Result<Buffer>;

    /// Copies `bytes` to the start of `buffer`. What follows them there becomes unspecified, and
    /// the buffer no longer depends on earlier work.
    ///
    /// # Errors
    /// If they do not fit, or the device fails.
    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()>;

    /// Fills `bytes` from `buffer`, starting `offset` bytes in, once the work that writes it is
    /// done.
    ///
    /// # Errors
    /// If the range leaves the buffer, or any work that the contents depend on failed.
    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()>;

    /// Runs the steps in order, or queues them.
    ///
    /// # Errors
    /// If a step cannot be run. A backend that works at once reports a bad index here. A step
    /// that fails for lack of memory has written nothing, so work in place can be tried again.
    fn run(&self, steps: &[Step]) -> Result<()>;

    /// Runs a recording, or queues it, with a buffer for each of its slots. One that is written
    /// appears only once. A backend may keep what it has worked out with
    /// [`Recording::set_prepared`].
    ///
    /// # Errors
    /// If the buffers do not fit, or as [`Backend::run`]. A bad index may fail every buffer that
    /// is written. After an error that the device survives, only those that the recording
    /// [has reached](Recording::has_reached) have changed.
    fn replay(&self, recording: &mut Recording, buffers: &[Buffer]) -> Result<()> {
        recording.run(self, buffers, |steps| self.run(steps))
    }

    /// [`Backend::run`], reporting the time of each kernel no later than the next wait. The
    /// default takes the wall time of each step, which is right only on the host's processor.
    ///
    /// # Errors
    /// If the device cannot time its work, even when there are no steps; or as [`Backend::run`].
    fn time(&self, steps: &[Step], report: OnTiming) -> Result<()> {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let info = self.info();
        let timed = info.kind == DeviceKind::Cpu && !cfg!(target_family = "wasm");
        ensure!(timed, Limit, "profile", "{info} has no timestamps");
        steps.chunks(1).enumerate().try_for_each(|(index, step)| {
            let start = EPOCH.elapsed();
            self.run(step)?;
            report(index, Timing::new(None, start, EPOCH.elapsed() - start));
            Ok(())
        })
    }

    /// Starts all queued work. With `wait` set, the future is ready once that work is done, and
    /// otherwise at once.
    ///
    /// # Errors
    /// If the device fails.
    fn flush(&self, wait: bool) -> BoxFuture<'_, Result<()>> {
        let _ = wait;
        Box::pin(async { Ok(()) })
    }

    /// [`Backend::read`] for callers that cannot block, such as a browser's main thread.
    fn read_async<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        bytes: &'a mut [u8],
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.read(buffer, offset, bytes) })
    }

    /// Reports the use of memory, after giving unused memory back to the system if `release` is
    /// set. A backend that keeps no count reports `None`.
    ///
    /// # Errors
    /// If the device fails.
    fn memory(&self, release: bool) -> Result<Option<MemoryStats>> {
        let _ = release;
        Ok(None)
    }
}
