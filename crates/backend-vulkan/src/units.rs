//! Finding and enabling a device's matrix units, through `VK_KHR_cooperative_matrix`.

use std::ffi::{CStr, c_void};

use ash::{khr, vk};
use tercet_gpu::driver::MatrixUnits;

use crate::instance::Instance;

// ash does not know `VK_KHR_shader_bfloat16`.
const BF16_EXTENSION: &CStr = c"VK_KHR_shader_bfloat16";
const BF16_COMPONENT: vk::ComponentTypeKHR = vk::ComponentTypeKHR::from_raw(1_000_141_000);
const BF16_FEATURES: vk::StructureType = vk::StructureType::from_raw(1_000_141_000);

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
struct Bf16Features {
    kind: vk::StructureType,
    next: *mut c_void,
    has_type: vk::Bool32,
    dot_product: vk::Bool32,
    cooperative_matrix: vk::Bool32,
}

// SAFETY: it has the layout of a structure that may be in this chain.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Bf16Features {}
// SAFETY: as above.
unsafe impl vk::ExtendsDeviceCreateInfo for Bf16Features {}

// Nor does it know `VK_NV_cooperative_matrix2`.
const OPEN_EXTENSION: &CStr = c"VK_NV_cooperative_matrix2";
const OPEN_FEATURES: vk::StructureType = vk::StructureType::from_raw(1_000_593_000);

/// `VkPhysicalDeviceCooperativeMatrix2FeaturesNV`.
#[repr(C)]
struct OpenFeatures {
    kind: vk::StructureType,
    next: *mut c_void,
    /// Workgroup scope and flexible dimensions.
    shapes: [vk::Bool32; 2],
    /// Reductions, conversions and operations on each element.
    used: [vk::Bool32; 3],
    /// Tensor addressing and block loads.
    loads: [vk::Bool32; 2],
}

// SAFETY: it has the layout of a structure that may be in this chain.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for OpenFeatures {}
// SAFETY: as above.
unsafe impl vk::ExtendsDeviceCreateInfo for OpenFeatures {}

/// The features that kernels on matrix units need.
pub(crate) struct Features {
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    v13: vk::PhysicalDeviceVulkan13Features<'static>,
    matrix: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    bf16: Option<Bf16Features>,
    open: Option<OpenFeatures>,
}

impl Features {
    /// All of them, switched on.
    pub(crate) fn new(bf16: bool, open: bool) -> Self {
        let v12 = vk::PhysicalDeviceVulkan12Features::default();
        let matrix = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
        Self {
            v12: v12
                .vulkan_memory_model(true)
                .vulkan_memory_model_device_scope(true)
                .shader_float16(true),
            v13: vk::PhysicalDeviceVulkan13Features::default()
                .compute_full_subgroups(true)
                .maintenance4(true),
            matrix: matrix.cooperative_matrix(true),
            bf16: bf16.then_some(Bf16Features {
                kind: BF16_FEATURES,
                next: std::ptr::null_mut(),
                has_type: vk::TRUE,
                dot_product: vk::FALSE,
                cooperative_matrix: vk::TRUE,
            }),
            open: open.then_some(OpenFeatures {
                kind: OPEN_FEATURES,
                next: std::ptr::null_mut(),
                shapes: [vk::FALSE; 2],
                used: [vk::TRUE; 3],
                loads: [vk::FALSE; 2],
            }),
        }
    }

    pub(crate) fn extensions(&self) -> impl Iterator<Item = &'static CStr> {
        [khr::cooperative_matrix::NAME]
            .into_iter()
            .chain(self.bf16.is_some().then_some(BF16_EXTENSION))
            .chain(self.open.is_some().then_some(OPEN_EXTENSION))
    }

    pub(crate) fn enable<'a>(
        &'a mut self,
        info: vk::DeviceCreateInfo<'a>,
    ) -> vk::DeviceCreateInfo<'a> {
        let info =
            info.push_next(&mut self.v12).push_next(&mut self.v13).push_next(&mut self.matrix);
        let info = self.open.iter_mut().fold(info, |info, open| info.push_next(open));
        self.bf16.iter_mut().fold(info, |info, bf16| info.push_next(bf16))
    }
}

/// The matrix units of a device that `instance` listed, and that has Vulkan 1.3.
pub(crate) fn find(instance: &Instance, physical: vk::PhysicalDevice) -> Option<MatrixUnits> {
    let raw = &instance.raw;
    // SAFETY: the instance listed this device.
    let offered = unsafe { raw.enumerate_device_extension_properties(physical) }.ok()?;
    let offers = |name| offered.iter().any(|one| one.extension_name_as_c_str() == Ok(name));
    if !offers(khr::cooperative_matrix::NAME) {
        return None;
    }

    let mut found = Features::new(offers(BF16_EXTENSION), offers(OPEN_EXTENSION));
    let Features { v12, v13, matrix, bf16, open } = &mut found;
    let features =
        vk::PhysicalDeviceFeatures2::default().push_next(v12).push_next(v13).push_next(matrix);
    let features = open.iter_mut().fold(features, |features, open| features.push_next(open));
    let mut features = bf16.iter_mut().fold(features, |features, bf16| features.push_next(bf16));
    let mut subgroups = vk::PhysicalDeviceSubgroupProperties::default();
    let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
    let mut properties =
        vk::PhysicalDeviceProperties2::default().push_next(&mut subgroups).push_next(&mut sizes);
    // SAFETY: the device has the version or the extension of every structure and function here.
    let shapes = unsafe {
        raw.get_physical_device_features2(physical, &mut features);
        raw.get_physical_device_properties2(physical, &mut properties);
        khr::cooperative_matrix::Instance::new(instance.entry, raw)
            .get_physical_device_cooperative_matrix_properties(physical)
            .map(|all| Vec::from_iter(all.iter().filter_map(product)))
            .ok()?
    };

    let needed = [
        found.v12.vulkan_memory_model,
        found.v12.vulkan_memory_model_device_scope,
        found.v12.shader_float16,
        found.v13.compute_full_subgroups,
        found.matrix.cooperative_matrix,
    ];
    let of_f16 = shapes.iter().filter(|form| form.0 == vk::ComponentTypeKHR::FLOAT16);
    let shape = MatrixUnits::best_shape(of_f16.map(|form| form.1))?;
    let bf16 = shapes.contains(&(BF16_COMPONENT, shape))
        && found.bf16.is_some_and(|bf16| [bf16.has_type, bf16.cooperative_matrix] == [vk::TRUE; 2]);
    (needed == [vk::TRUE; 5]).then_some(MatrixUnits {
        shape,
        subgroup: subgroups.subgroup_size,
        bf16,
        // Their kernel is SPIR-V 1.6, for which a driver may pick any size of subgroup.
        open: found.open.is_some_and(|open| open.used == [vk::TRUE; 3])
            && sizes.min_subgroup_size == sizes.max_subgroup_size,
    })
}

/// The operands' type and the shape, if this is a subgroup's product with sums in f32.
fn product(form: &vk::CooperativeMatrixPropertiesKHR) -> Option<(vk::ComponentTypeKHR, [u32; 3])> {
    let plain = form.scope == vk::ScopeKHR::SUBGROUP
        && form.a_type == form.b_type
        && [form.c_type, form.result_type] == [vk::ComponentTypeKHR::FLOAT32; 2];
    plain.then_some((form.a_type, [form.m_size, form.n_size, form.k_size]))
}
