//! The interface to a GPU API.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use tercet_core::{BoxFuture, DeviceInfo, DeviceKind, Error, ErrorKind, Kernel, Result};
use tercet_shaders::{SLOTS, Variant};

use crate::Options;
pub use crate::capabilities::{Capabilities, MatrixUnits};
pub use crate::turn::{Turn, alone};

/// The most dispatches in a submitted batch.
pub const MAX_DISPATCHES: usize = 64;
/// The bytes of parameters that each dispatch has: a multiple of any device's uniform alignment.
pub const PARAMS_SIZE: usize = 768;

/// The bytes of a timed dispatch's timestamps: two `u64`s, from before it and after it.
pub const STAMPS_SIZE: usize = 16;

/// Commands that a driver has recorded for reuse. It keeps a clone while they are running.
pub type Reel = Arc<dyn Any + Send + Sync>;

/// How to read a device's timestamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    /// The nanoseconds in a tick.
    pub period: f32,
    /// The width of the counter, from 1 to 64.
    pub bits: u32,
}

/// A driver's number for a buffer. Numbers are small, and reused once destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

/// A driver's number for a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PipelineId(pub usize);

/// Part of a buffer, in bytes. Both numbers are multiples of 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The buffer.
    pub buffer: BufferId,
    /// Where the part starts. In a binding it is a multiple of 256.
    pub offset: usize,
    /// Its length.
    pub len: usize,
}

/// The slot and the memory of each buffer that a dispatch uses, in the order of the slots.
pub type Bindings = SmallVec<[(usize, Region); 4]>;

/// The buffers that a pipeline binds. The parameters have the slot [`SLOTS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The words that each slot's buffer has at least, or 0 if the slot is not bound.
    words: [u8; SLOTS],
    /// Whether binding numbers skip the unused slots, as in users' kernels.
    dense: bool,
}

impl Signature {
    /// What a variant's WGSL declares.
    pub fn of_wgsl(variant: &Variant) -> Self {
        let bound = variant.slots().map(|access| access.filter(|access| access.alias.is_none()));
        Self { words: bound.map(|access| access.map_or(0, |access| access.width)), dense: false }
    }

    /// What a variant's SPIR-V declares: every slot of its kernel.
    pub fn of_spirv(variant: &Variant) -> Self {
        let mut words = [0; SLOTS];
        variant.kernel().slots().for_each(|(slot, _)| words[slot] = 1);
        Self { words, dense: false }
    }

    /// What a launch of a user's kernel offers. Sizes matter up to the largest of WGSL's own types,
    /// so that a shader that needs more is refused when it is compiled, before it can fail a batch.
    pub(crate) fn of_launch(bindings: &Bindings) -> Self {
        let mut words = [0; SLOTS];
        bindings.iter().for_each(|&(slot, region)| words[slot] = (region.len / 4).min(16) as u8);
        Self { words, dense: true }
    }

    /// Whether `slot` has a storage buffer.
    pub fn binds(self, slot: usize) -> bool {
        self.words[slot] > 0
    }

    /// The slots of the storage buffers.
    pub fn slots(self) -> impl Iterator<Item = usize> {
        (0..SLOTS).filter(move |&slot| self.binds(slot))
    }

    /// The number by which the shader knows `slot`.
    pub fn binding(self, slot: usize) -> u32 {
        if self.dense {
            self.slots().filter(|&other| other < slot).count() as u32
        } else {
            slot as u32
        }
    }

    /// The bytes that the buffer in `slot` has at least.
    pub fn least_size(self, slot: usize) -> usize {
        4 * usize::from(self.words[slot])
    }
}

/// One thing for the GPU to do. Commands may overlap unless a barrier lies between them, even
/// across batches.
#[derive(Clone, Debug)]
pub enum Command {
    /// Fills the region from the batch's uploads, starting at this byte.
    Upload(Region, usize),
    /// Copies the region into the batch's downloads, starting at this byte.
    Download(Region, usize),
    /// Fills the region with zeros.
    Clear(Region),
    /// Runs a kernel.
    Dispatch {
        /// The kernel's pipeline.
        pipeline: PipelineId,
        /// Its buffers.
        bindings: Bindings,
        /// The byte at which its [`PARAMS_SIZE`] bytes start in the batch's parameters.
        params: usize,
        /// The grid of workgroups.
        groups: [u32; 3],
        /// Whether to take its timestamps. A barrier comes just before it.
        timed: bool,
    },
    /// Copies the timestamps of the batch's timed dispatches into its downloads, starting at this
    /// byte, a multiple of 8. It ends every batch that has any.
    Stamps(usize),
    /// Runs a reel.
    Play(Reel),
    /// Makes later commands wait for earlier ones and see what they wrote.
    Barrier,
}

/// Commands that are submitted together.
#[derive(Debug, Default)]
pub struct Batch {
    /// The commands, in order.
    pub commands: Vec<Command>,
    /// The parameters of the dispatches.
    pub params: Vec<u8>,
    /// The bytes that uploads read.
    pub uploads: Vec<u8>,
    /// The number of bytes that downloads write.
    pub download_len: usize,
}

/// Receives a batch's downloads once it is done. If the batch fails, it is dropped uncalled.
pub type OnDone = Box<dyn FnOnce(&[u8]) + Send>;

/// An open device of one GPU API.
///
/// Kernels do not check their accesses, so the methods that start them are `unsafe`: the planner
/// is what keeps them inside their buffers.
pub trait Driver: Any + Send {
    /// A buffer of `size` bytes in the device's memory.
    fn create_buffer(&mut self, size: usize) -> Result<BufferId>;

    /// Frees a buffer.
    ///
    /// # Safety
    /// The last [`Driver::wait`] allowed no unfinished batch, and none was submitted since.
    unsafe fn destroy_buffer(&mut self, buffer: BufferId);

    /// Lets go of a buffer that was lent to the device. Batches that use it may still be running.
    /// Only a driver that borrows buffers needs this.
    fn return_buffer(&mut self, buffer: BufferId) {
        let _ = buffer;
    }

    /// Compiles a user's kernel, from its source in the driver's language.
    ///
    /// # Safety
    /// The signature is that of a launch of this kernel.
    unsafe fn create_custom_pipeline(
        &mut self,
        kernel: &Kernel,
        signature: Signature,
    ) -> Result<PipelineId>;

    /// Compiles one of tercet's kernels.
    ///
    /// # Safety
    /// The variant comes from the planner, for this device's capabilities.
    unsafe fn create_pipeline(&mut self, variant: &Variant) -> Result<PipelineId>;

    /// Whether the driver can record commands for reuse.
    fn has_reels(&self) -> bool {
        false
    }

    /// Records a batch of untimed dispatches and barriers for [`Command::Play`].
    ///
    /// # Safety
    /// As for [`Driver::submit`]. The reel is not played once any of its buffers is destroyed.
    unsafe fn create_reel(&mut self, batch: &Batch) -> Result<Reel> {
        let _ = batch;
        Err(Error::new(ErrorKind::Argument, "replay", "the driver cannot reuse commands"))
    }

    /// The device's clock, if dispatches can be timed.
    fn clock(&self) -> Option<Clock> {
        None
    }

    /// If errors of the calls so far may still be on their way, as in a browser: a future that is
    /// ready once [`Driver::wait`] would report them.
    fn pending_errors(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Starts a batch. `on_done` is called from a later [`Driver::wait`], or by the browser.
    ///
    /// # Safety
    /// Regions lie inside live buffers, dispatches are as the planner made them, and barriers
    /// separate commands that conflict.
    unsafe fn submit(&mut self, batch: &Batch, on_done: OnDone) -> Result<()>;

    /// Blocks until at most `unfinished` batches are still running, and returns their number or
    /// any failure so far. In a browser it cannot block, and the number is always zero.
    fn wait(&mut self, unfinished: usize) -> Result<usize>;
}

/// How a [`Driver`] finds and opens devices.
///
/// # Safety
/// [`Api::open`] reports no capability that the device lacks, as kernels are chosen by them.
pub unsafe trait Api: Driver + Sized {
    /// The backend's name.
    const NAME: &'static str;

    /// Every adapter, best first.
    fn adapters() -> Result<Vec<DeviceInfo>>;

    /// Opens the adapter that [`choose`] picks.
    fn open(options: Options) -> impl Future<Output = Result<(Self, DeviceInfo, Capabilities)>>;
}

/// Picks what `options` ask for from `adapters`, which are best first.
///
/// # Errors
/// [`ErrorKind::NoDevice`], listing the adapters, if there is no such one.
pub fn choose<T>(
    backend: &str,
    mut adapters: Vec<(DeviceInfo, T)>,
    options: Options,
) -> Result<(DeviceInfo, T)> {
    let index = options.adapter;
    let detail = match adapters.get(index) {
        Some((info, _)) if options.hardware_only && info.kind != DeviceKind::Gpu => {
            format!("{} is a software driver, and hardware was asked for", info.name)
        }
        Some(_) => return Ok(adapters.swap_remove(index)),
        None if adapters.is_empty() => {
            "no adapter was found; is a GPU driver installed?".to_owned()
        }
        None => {
            let names =
                adapters.iter().enumerate().map(|(i, (info, _))| format!("{i}: {}", info.name));
            format!("there is no adapter {index}, only {}", names.collect::<Vec<_>>().join(", "))
        }
    };
    Err(Error::new(ErrorKind::NoDevice, backend, detail))
}

/// The description of a GPU with these capabilities.
pub fn describe(backend: &'static str, name: String, capabilities: Capabilities) -> DeviceInfo {
    let kind = if capabilities.software { DeviceKind::SoftwareGpu } else { DeviceKind::Gpu };
    let mut info = DeviceInfo::new(backend, name, kind);
    info.dtypes.retain(|&dtype| tercet_shaders::Format::of(dtype).is_some());
    // Kernels read whole vectors, so buffers are padded, and the padding has to fit too.
    info.max_buffer_size = capabilities.max_binding_size / 256 * 256;
    info
}
