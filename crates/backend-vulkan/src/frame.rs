//! What one batch needs while it is in flight. Frames are reused, except those that are reels.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::vk::{self, Handle};
use gpu_allocator::MemoryLocation;
use tercet_core::Result;
use tercet_gpu::driver::{Batch, Command, MAX_DISPATCHES, Reel, Turn};
use tercet_shaders::SLOTS;

use crate::error::failed;
use crate::memory::{Buffer, Heap};

/// How long to poll a fence before sleeping on it. On NVIDIA's driver a sleep wakes 30 to 50 us
/// late, which is more than a small batch takes.
const POLL_TIME: Duration = Duration::from_millis(1);

/// The timestamps of a batch.
pub(crate) const QUERIES: u32 = 2 * MAX_DISPATCHES as u32;

pub(crate) struct Frame {
    pub(crate) commands: vk::CommandBuffer,
    pub(crate) descriptors: vk::DescriptorPool,
    pub(crate) fence: vk::Fence,
    pub(crate) params: Staging,
    pub(crate) uploads: Staging,
    pub(crate) downloads: Staging,
    /// Null until a batch is timed.
    pub(crate) queries: vk::QueryPool,
    /// Those that the commands play.
    pub(crate) reels: Vec<Reel>,
    pub(crate) level: vk::CommandBufferLevel,
    pool: vk::CommandPool,
    heap: Arc<Heap>,
}

impl Frame {
    /// A frame with room for this many dispatches.
    pub(crate) fn new(
        heap: &Arc<Heap>,
        level: vk::CommandBufferLevel,
        dispatches: usize,
    ) -> Result<Self> {
        let device = &heap.device.raw;
        // Filled in piece by piece, so that `drop` frees what was made before a failure.
        let mut frame = Self {
            commands: vk::CommandBuffer::null(),
            descriptors: vk::DescriptorPool::null(),
            fence: vk::Fence::null(),
            params: Staging::default(),
            uploads: Staging::default(),
            downloads: Staging::default(),
            queries: vk::QueryPool::null(),
            reels: Vec::new(),
            level,
            pool: vk::CommandPool::null(),
            heap: heap.clone(),
        };
        let sets = dispatches as u32;
        let sizes = [
            (vk::DescriptorType::STORAGE_BUFFER, SLOTS as u32),
            (vk::DescriptorType::UNIFORM_BUFFER, 1),
        ]
        .map(|(ty, each)| vk::DescriptorPoolSize { ty, descriptor_count: each * sets });
        let descriptors = vk::DescriptorPoolCreateInfo::default().max_sets(sets).pool_sizes(&sizes);
        let pool =
            vk::CommandPoolCreateInfo::default().queue_family_index(heap.device.queue_family);
        // SAFETY: each description is complete, and names only what is alive.
        let mut create = || unsafe {
            frame.descriptors = device.create_descriptor_pool(&descriptors, None)?;
            frame.fence = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            frame.pool = device.create_command_pool(&pool, None)?;
            let one = vk::CommandBufferAllocateInfo::default()
                .command_pool(frame.pool)
                .level(level)
                .command_buffer_count(1);
            frame.commands = device.allocate_command_buffers(&one)?[0];
            Ok(())
        };
        create().map_err(failed("create a command buffer"))?;
        Ok(frame)
    }

    /// Makes the frame ready to record `batch`, and copies the batch's data in.
    ///
    /// # Safety
    /// The frame is not in flight.
    pub(crate) unsafe fn prepare(&mut self, batch: &Batch) -> Result<()> {
        let heap = &self.heap;
        self.params
            .reserve(heap, batch.params.len(), MemoryLocation::CpuToGpu)?
            .copy_from_slice(&batch.params);
        self.uploads
            .reserve(heap, batch.uploads.len(), MemoryLocation::CpuToGpu)?
            .copy_from_slice(&batch.uploads);
        self.downloads.reserve(heap, batch.download_len, MemoryLocation::GpuToCpu)?;
        let device = &heap.device.raw;
        if self.queries.is_null() && matches!(batch.commands.last(), Some(Command::Stamps(_))) {
            let info = vk::QueryPoolCreateInfo::default()
                .query_type(vk::QueryType::TIMESTAMP)
                .query_count(QUERIES);
            // SAFETY: the description is complete.
            let queries = unsafe { device.create_query_pool(&info, None) };
            self.queries = queries.map_err(failed("create timestamps"))?;
        }
        // SAFETY: the GPU is done with all three.
        let reset = || unsafe {
            device.reset_fences(&[self.fence])?;
            device
                .reset_descriptor_pool(self.descriptors, vk::DescriptorPoolResetFlags::empty())?;
            device.reset_command_pool(self.pool, vk::CommandPoolResetFlags::empty())
        };
        reset().map_err(failed("reuse a command buffer"))
    }

    /// Whether the submitted batch is done. With `block` set, waits until it is.
    pub(crate) fn is_done(&self, block: bool) -> Result<bool> {
        let _turn = Turn::shared();
        let device = &self.heap.device.raw;
        let start = Instant::now();
        loop {
            // SAFETY: the fence is alive.
            let done = unsafe { device.get_fence_status(self.fence) }
                .map_err(failed("finish the work"))?;
            if done || !block {
                return Ok(done);
            }
            if start.elapsed() < POLL_TIME {
                // A software driver needs the core.
                std::thread::yield_now();
            } else {
                // SAFETY: the fence is alive.
                unsafe { device.wait_for_fences(&[self.fence], true, u64::MAX) }
                    .map_err(failed("finish the work"))?;
            }
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let _turn = Turn::shared();
        let device = &self.heap.device.raw;
        // SAFETY: the driver waits for the GPU before it drops a frame or lets go of a reel. Null
        // handles are allowed.
        unsafe {
            device.destroy_command_pool(self.pool, None);
            device.destroy_query_pool(self.queries, None);
            device.destroy_fence(self.fence, None);
            device.destroy_descriptor_pool(self.descriptors, None);
        }
    }
}

/// A buffer that the host can reach, made when first needed and grown as needed.
#[derive(Default)]
pub(crate) struct Staging(Option<Buffer>);

impl Staging {
    pub(crate) fn raw(&self) -> vk::Buffer {
        self.0.as_ref().map_or(vk::Buffer::null(), |buffer| buffer.raw)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        self.0.as_mut().map_or(&mut [], Buffer::mapped)
    }

    fn reserve(
        &mut self,
        heap: &Arc<Heap>,
        len: usize,
        location: MemoryLocation,
    ) -> Result<&mut [u8]> {
        if self.0.as_ref().map_or(0, |buffer| buffer.size) < len {
            self.0 = None;
            self.0 = Some(Buffer::new(heap, len.next_power_of_two().max(64 << 10), location)?);
        }
        Ok(&mut self.bytes()[..len])
    }
}
