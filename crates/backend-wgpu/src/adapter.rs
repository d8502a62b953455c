//! Finding and opening adapters.

use std::sync::LazyLock;

use tercet_core::{DeviceInfo, Error, ErrorKind, Result};
use tercet_gpu::Options;
use tercet_gpu::driver::{Api, Capabilities, MatrixUnits, alone, choose, describe};
use wgpu::{CooperativeScalarType, DeviceType, Features};

use crate::WgpuDriver;

/// What kernels on matrix units need.
const UNIT_FEATURES: Features =
    Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(Features::SHADER_F16).union(Features::SUBGROUP);

// SAFETY: the capabilities are read from the device.
unsafe impl Api for WgpuDriver {
    const NAME: &'static str = "wgpu";

    fn adapters() -> Result<Vec<DeviceInfo>> {
        let native = !cfg!(target_family = "wasm");
        tercet_core::ensure!(native, NoDevice, Self::NAME, "a browser cannot list its adapters");
        Ok(pollster::block_on(adapters()).into_iter().map(|(info, _)| info).collect())
    }

    async fn open(options: Options) -> Result<(Self, DeviceInfo, Capabilities)> {
        let (info, adapter) = choose(Self::NAME, adapters().await, options)?;
        let limits = if options.portable { wgpu::Limits::default() } else { adapter.limits() };
        let units = matrix_units(&adapter).filter(|_| !options.portable);
        let capabilities = Capabilities { units, ..capabilities(&adapter.get_info(), &limits) };
        let mut descriptor = wgpu::DeviceDescriptor {
            label: Some("tercet"),
            required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
            required_limits: limits,
            ..Default::default()
        };
        if units.is_some() {
            descriptor.required_features |= UNIT_FEATURES;
            // SAFETY: the one experimental feature is used as Vulkan specifies it, in shapes that
            // the adapter listed.
            descriptor.experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        }
        // Outside a browser, wgpu does the work before it returns its future.
        let request = alone(|| adapter.request_device(&descriptor));
        let (device, queue) = request.await.map_err(|error| {
            Error::new(ErrorKind::NoDevice, Self::NAME, format_args!("{}: {error}", info.name))
        })?;
        let driver = Self::new(device, queue, options.validate);
        driver.hear_of_loss();
        Ok((driver, info, capabilities))
    }
}

/// One serves the whole process, as NVIDIA's driver is not safe against threads that make
/// instances at the same time.
static INSTANCE: LazyLock<(wgpu::Instance, wgpu::Backends)> = LazyLock::new(|| {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // A debug build would otherwise load the API's validation layers, which are slow.
    descriptor.flags = wgpu::InstanceFlags::empty();
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    (wgpu::Instance::new(descriptor), backends)
});

async fn adapters() -> Vec<(DeviceInfo, wgpu::Adapter)> {
    let (instance, backends) = alone(|| &*INSTANCE);
    let mut adapters = if cfg!(target_family = "wasm") {
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let wishes = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        instance.request_adapter(&wishes).await.into_iter().collect()
    } else {
        alone(|| instance.enumerate_adapters(*backends)).await
    };
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    let described = adapters.into_iter().map(|adapter| {
        let info = adapter.get_info();
        (description(&info, capabilities(&info, &adapter.limits())), adapter)
    });
    described.collect()
}

pub(crate) fn description(info: &wgpu::AdapterInfo, capabilities: Capabilities) -> DeviceInfo {
    // A browser may keep the name from the page.
    let name = if info.name.is_empty() { "WebGPU" } else { &info.name };
    describe(WgpuDriver::NAME, name.into(), capabilities)
}

/// The kernels count strides in vectors, as only Vulkan does, and wgpu cannot choose among several
/// sizes of subgroup.
fn matrix_units(adapter: &wgpu::Adapter) -> Option<MatrixUnits> {
    let wgpu::AdapterInfo { backend, subgroup_min_size: subgroup, subgroup_max_size, .. } =
        adapter.get_info();
    let usable = adapter.features().contains(UNIT_FEATURES)
        && backend == wgpu::Backend::Vulkan
        && subgroup == subgroup_max_size
        // With 128-bit vectors lavapipe lists shapes but lacks the feature, and wgpu then panics.
        && subgroup >= 8;
    let shapes = adapter.cooperative_matrix_properties().into_iter().filter(|form| {
        let types = [form.ab_type, form.cr_type];
        let square = [form.n_size, form.k_size] == [form.m_size; 2];
        usable && square && types == [CooperativeScalarType::F16, CooperativeScalarType::F32]
    });
    let shape = MatrixUnits::best_shape(shapes.map(|form| [form.m_size; 3]))?;
    Some(MatrixUnits { shape, subgroup, bf16: false, open: false })
}

pub(crate) fn capabilities(info: &wgpu::AdapterInfo, limits: &wgpu::Limits) -> Capabilities {
    let binding = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    Capabilities {
        max_binding_size: binding.min(isize::MAX as u64) as usize,
        max_threads: limits
            .max_compute_invocations_per_workgroup
            .min(limits.max_compute_workgroup_size_x),
        shared_memory: limits.max_compute_workgroup_storage_size,
        // NVIDIA's own Vulkan driver is known to.
        rounds_halves: info.backend == wgpu::Backend::Vulkan && info.driver == "NVIDIA",
        discrete: info.device_type == DeviceType::DiscreteGpu,
        software: info.device_type == DeviceType::Cpu,
        ..Capabilities::PORTABLE
    }
}
