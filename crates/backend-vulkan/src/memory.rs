//! Buffers, carved out of larger allocations.

use std::sync::Arc;

use ash::vk;
use gpu_allocator::vulkan::{
    Allocation, AllocationCreateDesc, AllocationScheme, Allocator, AllocatorCreateDesc,
};
use gpu_allocator::{AllocationError, AllocationSizes, MemoryLocation};
use parking_lot::Mutex;
use tercet_core::{Error, ErrorKind, Result};
use tercet_gpu::driver::Turn;

use crate::device::Device;
use crate::error::{NAME, failed};

pub(crate) struct Heap {
    allocator: Mutex<Allocator>,
    /// After the allocator, which needs it until it is dropped.
    pub(crate) device: Arc<Device>,
    /// Taken when the heap, the device's last owner, is dropped. As the last field, it outlasts both.
    closing: Turn,
}

impl Heap {
    pub(crate) fn new(device: Arc<Device>) -> Result<Arc<Self>> {
        // Small first blocks keep start-up quick, and later ones grow.
        let allocation_sizes = AllocationSizes::new(16 << 20, 4 << 20)
            .with_max_device_memblock_size(64 << 20)
            .with_max_host_memblock_size(32 << 20);
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: device.instance.raw.clone(),
            device: device.raw.clone(),
            physical_device: device.physical,
            debug_settings: Default::default(),
            buffer_device_address: false,
            allocation_sizes,
        });
        let allocator = allocator.map_err(|error| Error::new(ErrorKind::Device, NAME, error))?;
        Ok(Arc::new(Self { allocator: Mutex::new(allocator), device, closing: Turn::default() }))
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.closing = Turn::alone();
    }
}

/// A buffer with its memory. Its owner drops it only once the GPU is done with it.
pub(crate) struct Buffer {
    pub(crate) raw: vk::Buffer,
    pub(crate) size: usize,
    memory: Allocation,
    heap: Arc<Heap>,
}

impl Buffer {
    pub(crate) fn new(heap: &Arc<Heap>, size: usize, location: MemoryLocation) -> Result<Self> {
        use vk::BufferUsageFlags as Usage;
        let device = &heap.device.raw;
        let usage = Usage::STORAGE_BUFFER
            | Usage::UNIFORM_BUFFER
            | Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(usage);
        // SAFETY: callers never ask for an empty buffer.
        let raw =
            unsafe { device.create_buffer(&info, None) }.map_err(failed("create a buffer"))?;
        let mut buffer = Self { raw, size, memory: Allocation::default(), heap: heap.clone() };

        let request = AllocationCreateDesc {
            name: "tercet",
            // SAFETY: the buffer was just made.
            requirements: unsafe { device.get_buffer_memory_requirements(raw) },
            location,
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        };
        let memory = heap.allocator.lock().allocate(&request);
        buffer.memory = memory.map_err(|error| match error {
            AllocationError::OutOfMemory => {
                let detail = format_args!("{size} bytes: the device is out of memory");
                Error::new(ErrorKind::OutOfMemory, "allocate", detail)
            }
            _ => Error::new(ErrorKind::Device, NAME, error),
        })?;
        // SAFETY: the memory meets the buffer's requirements, and is freed only with it.
        let bound = unsafe {
            device.bind_buffer_memory(raw, buffer.memory.memory(), buffer.memory.offset())
        };
        bound.map_err(failed("bind a buffer's memory"))?;
        Ok(buffer)
    }

    /// The memory of a buffer that the host can reach, which is coherent.
    pub(crate) fn mapped(&mut self) -> &mut [u8] {
        self.memory.mapped_slice_mut().expect("only staging buffers are mapped")
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _turn = Turn::shared();
        // SAFETY: the owner has waited for the GPU.
        unsafe { self.heap.device.raw.destroy_buffer(self.raw, None) };
        // This fails only for memory from another allocator.
        drop(self.heap.allocator.lock().free(std::mem::take(&mut self.memory)));
    }
}
