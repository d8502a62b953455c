//! The driver's state, and the life of a batch.

use std::collections::VecDeque;
use std::sync::Arc;

use ash::vk;
use gpu_allocator::MemoryLocation;
use slab::Slab;
use tercet_core::{DeviceInfo, Kernel, Result, ensure};
use tercet_gpu::Options;
use tercet_gpu::driver::{
    Api, Batch, BufferId, Capabilities, Clock, Command, Driver, MAX_DISPATCHES, OnDone, PipelineId,
    Reel, Signature, Turn, choose,
};
use tercet_shaders::Variant;

use crate::device::{self, Device};
use crate::error::{NAME, failed};
use crate::frame::Frame;
use crate::instance::Instance;
use crate::memory::{Buffer, Heap};
use crate::pipeline::Pipelines;

/// The driver behind [`Vulkan`](crate::Vulkan).
pub struct VulkanDriver {
    pub(crate) buffers: Slab<Buffer>,
    pub(crate) pipelines: Pipelines,
    /// Stands in for inputs that a kernel variant does not read.
    pub(crate) unused: Buffer,
    pub(crate) heap: Arc<Heap>,
    in_flight: VecDeque<(Frame, OnDone)>,
    idle: Vec<Frame>,
    clock: Option<Clock>,
    max_buffer_size: usize,
}

// SAFETY: the capabilities are read from the adapter, and the device is opened with them.
unsafe impl Api for VulkanDriver {
    const NAME: &'static str = NAME;

    fn adapters() -> Result<Vec<DeviceInfo>> {
        let _turn = Turn::alone();
        Ok(device::adapters(&Instance::new(false)?)?.into_iter().map(|(info, _)| info).collect())
    }

    async fn open(options: Options) -> Result<(Self, DeviceInfo, Capabilities)> {
        let _turn = Turn::alone();
        let instance = Instance::new(options.validate)?;
        let (info, adapter) = choose(NAME, device::adapters(&instance)?, options)?;
        let heap = Heap::new(Arc::new(Device::new(instance, &adapter)?))?;
        let driver = Self {
            buffers: Slab::new(),
            pipelines: Pipelines::new(heap.device.clone()),
            unused: Buffer::new(&heap, 256, MemoryLocation::GpuOnly)?,
            clock: clock(&heap.device),
            heap,
            in_flight: VecDeque::new(),
            idle: Vec::new(),
            max_buffer_size: info.max_buffer_size,
        };
        Ok((driver, info, adapter.capabilities))
    }
}

fn clock(device: &Device) -> Option<Clock> {
    let (instance, physical) = (&device.instance.raw, device.physical);
    // SAFETY: the instance listed this device.
    let (properties, families) = unsafe {
        (
            instance.get_physical_device_properties(physical),
            instance.get_physical_device_queue_family_properties(physical),
        )
    };
    let bits = families[device.queue_family as usize].timestamp_valid_bits;
    (bits > 0).then_some(Clock { period: properties.limits.timestamp_period, bits })
}

impl Driver for VulkanDriver {
    fn create_buffer(&mut self, size: usize) -> Result<BufferId> {
        let limit = self.max_buffer_size;
        ensure!(size <= limit, Limit, "allocate", "{size} bytes are past the limit of {limit}");
        let _turn = Turn::shared();
        let buffer = Buffer::new(&self.heap, size.max(4), MemoryLocation::GpuOnly)?;
        Ok(BufferId(self.buffers.insert(buffer)))
    }

    unsafe fn destroy_buffer(&mut self, buffer: BufferId) {
        self.buffers.remove(buffer.0);
    }

    unsafe fn create_custom_pipeline(
        &mut self,
        kernel: &Kernel,
        signature: Signature,
    ) -> Result<PipelineId> {
        // SAFETY: whoever gave the kernel its SPIR-V vouched for it, and the caller for the
        // signature.
        unsafe {
            self.pipelines.create(
                kernel.name(),
                kernel.spirv()?,
                &[],
                signature,
                Default::default(),
            )
        }
    }

    unsafe fn create_pipeline(&mut self, variant: &Variant) -> Result<PipelineId> {
        let (name, signature) = (variant.kernel().name, Signature::of_spirv(variant));
        let mut flags = ash::vk::PipelineShaderStageCreateFlags::empty();
        if variant.kernel().uses_units() {
            flags |= ash::vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        // SAFETY: the planner keeps kernels and their constants within the device's capabilities.
        unsafe {
            self.pipelines.create(
                name,
                &variant.spirv(),
                &variant.specialization(),
                signature,
                flags,
            )
        }
    }

    fn has_reels(&self) -> bool {
        true
    }

    unsafe fn create_reel(&mut self, batch: &Batch) -> Result<Reel> {
        let _turn = Turn::shared();
        let dispatches = batch.commands.iter().filter(|one| !matches!(one, Command::Barrier));
        let level = vk::CommandBufferLevel::SECONDARY;
        let mut frame = Frame::new(&self.heap, level, dispatches.count())?;
        // SAFETY: the frame is new, and the caller vouches for the batch.
        unsafe {
            frame.prepare(batch)?;
            self.record(&frame, batch).map_err(failed("record the work"))?;
        }
        Ok(Arc::new(frame))
    }

    fn clock(&self) -> Option<Clock> {
        self.clock
    }

    unsafe fn submit(&mut self, batch: &Batch, on_done: OnDone) -> Result<()> {
        let _turn = Turn::shared();
        let new = || Frame::new(&self.heap, vk::CommandBufferLevel::PRIMARY, MAX_DISPATCHES);
        let mut frame = self.idle.pop().map_or_else(new, Ok)?;
        let device = &self.heap.device;
        // SAFETY: the frame is idle, the caller vouches for the batch, and `&mut self` gives this
        // thread the queue.
        unsafe {
            frame.prepare(batch)?;
            self.record(&frame, batch).map_err(failed("record the work"))?;
            let commands = [frame.commands];
            let submission = vk::SubmitInfo::default().command_buffers(&commands);
            device
                .raw
                .queue_submit(device.queue, &[submission], frame.fence)
                .map_err(failed("submit the work"))?;
        }
        frame.reels.extend(batch.commands.iter().filter_map(|command| match command {
            Command::Play(reel) => Some(reel.clone()),
            _ => None,
        }));
        self.in_flight.push_back((frame, on_done));
        Ok(())
    }

    fn wait(&mut self, unfinished: usize) -> Result<usize> {
        while let Some((oldest, _)) = self.in_flight.front()
            && oldest.is_done(self.in_flight.len() > unfinished)?
            && let Some((mut frame, on_done)) = self.in_flight.pop_front()
        {
            on_done(frame.downloads.bytes());
            frame.reels.clear();
            self.idle.push(frame);
        }
        self.heap.device.instance.check().map(|()| self.in_flight.len())
    }
}

impl Drop for VulkanDriver {
    fn drop(&mut self) {
        let _turn = Turn::shared();
        // SAFETY: `&mut self` gives this thread the queue. If the wait fails, the device is lost
        // and runs nothing more.
        let _ = unsafe { self.heap.device.raw.device_wait_idle() };
    }
}
