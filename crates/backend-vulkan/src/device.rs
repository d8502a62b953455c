//! Finding and opening devices.

use std::ffi::CStr;

use ash::{khr, vk};
use tercet_core::{DeviceInfo, Result};
use tercet_gpu::driver::{Capabilities, describe};
use tercet_shaders::SLOTS;

use crate::error::{NAME, failed, no_device};
use crate::instance::Instance;
use crate::units;

/// A physical device that can run the kernels.
pub(crate) struct Adapter {
    pub(crate) physical: vk::PhysicalDevice,
    pub(crate) capabilities: Capabilities,
    queue_family: u32,
}

/// Every adapter, best first.
pub(crate) fn adapters(instance: &Instance) -> Result<Vec<(DeviceInfo, Adapter)>> {
    // SAFETY: the instance is alive.
    let all = unsafe { instance.raw.enumerate_physical_devices() };
    let all = all.map_err(|code| no_device(format_args!("no usable driver: {code}")))?;
    let mut found: Vec<_> =
        all.into_iter().filter_map(|physical| inspect(instance, physical)).collect();
    found.sort_by_key(|(rank, ..)| *rank);
    Ok(found.into_iter().map(|(_, info, adapter)| (info, adapter)).collect())
}

/// The device's rank and description, if it has Vulkan 1.1, a compute queue and enough bindings.
fn inspect(instance: &Instance, physical: vk::PhysicalDevice) -> Option<(u8, DeviceInfo, Adapter)> {
    let raw = &instance.raw;
    // SAFETY: the instance listed this device.
    let (properties, families) = unsafe {
        (
            raw.get_physical_device_properties(physical),
            raw.get_physical_device_queue_family_properties(physical),
        )
    };
    let limits = properties.limits;
    let queue_family =
        families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
    if properties.api_version < vk::API_VERSION_1_1
        || (limits.max_per_stage_descriptor_storage_buffers as usize) < SLOTS
    {
        return None;
    }
    let mut memory = vk::PhysicalDeviceMaintenance3Properties::default();
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut memory);
    if properties.api_version >= vk::API_VERSION_1_2 {
        chain = chain.push_next(&mut driver);
    }
    // SAFETY: the device has the version of each structure.
    unsafe { raw.get_physical_device_properties2(physical, &mut chain) };

    let binding = memory.max_memory_allocation_size.min(limits.max_storage_buffer_range.into());
    let capabilities = Capabilities {
        max_binding_size: binding.min(isize::MAX as u64) as usize,
        max_threads: limits
            .max_compute_work_group_invocations
            .min(limits.max_compute_work_group_size[0]),
        shared_memory: limits.max_compute_shared_memory_size,
        rounds_halves: driver.driver_id == vk::DriverId::NVIDIA_PROPRIETARY,
        discrete: properties.device_type == vk::PhysicalDeviceType::DISCRETE_GPU,
        software: properties.device_type == vk::PhysicalDeviceType::CPU,
        units: (properties.api_version >= vk::API_VERSION_1_3)
            .then(|| units::find(instance, physical))
            .flatten(),
    };
    let rank = match properties.device_type {
        vk::PhysicalDeviceType::DISCRETE_GPU => 0,
        vk::PhysicalDeviceType::INTEGRATED_GPU => 1,
        _ => 2 + u8::from(capabilities.software),
    };
    let name = properties.device_name_as_c_str().ok()?.to_string_lossy().into_owned();
    let adapter = Adapter { physical, capabilities, queue_family: queue_family as u32 };
    Some((rank, describe(NAME, name, capabilities), adapter))
}

/// A logical device with one queue. Whatever is made from it holds an `Arc` of it.
pub(crate) struct Device {
    pub(crate) raw: ash::Device,
    pub(crate) queue: vk::Queue,
    pub(crate) queue_family: u32,
    pub(crate) physical: vk::PhysicalDevice,
    pub(crate) instance: Instance,
}

impl Device {
    pub(crate) fn new(instance: Instance, adapter: &Adapter) -> Result<Self> {
        let &Adapter { physical, queue_family, .. } = adapter;
        // SAFETY: the instance listed this device.
        let offered = unsafe { instance.raw.enumerate_device_extension_properties(physical) };
        let offered = offered.map_err(failed("list the device's extensions"))?;
        // A device that offers this one, as MoltenVK's do, requires it.
        let subset = khr::portability_subset::NAME;
        let is_subset =
            offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(subset));
        let mut features =
            adapter.capabilities.units.map(|units| units::Features::new(units.bf16, units.open));
        let names = features.iter().flat_map(units::Features::extensions);
        let extensions = Vec::from_iter(names.chain(is_subset.then_some(subset)).map(CStr::as_ptr));

        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(queue_family)
            .queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        let info = features.iter_mut().fold(info, |info, features| features.enable(info));
        // SAFETY: the device has this queue family, these extensions and these features.
        let raw = unsafe { instance.raw.create_device(physical, &info, None) }
            .map_err(failed("open the device"))?;
        // SAFETY: the device was made with this queue.
        let queue = unsafe { raw.get_device_queue(queue_family, 0) };
        Ok(Self { raw, queue, queue_family, physical, instance })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: this was the last `Arc`, so everything made from the device is gone.
        unsafe { self.raw.destroy_device(None) };
    }
}
