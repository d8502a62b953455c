//! Specialising the kernels' SPIR-V into pipelines.

use std::sync::Arc;

use ash::vk;
use rustc_hash::FxHashMap;
use tercet_core::Result;
use tercet_gpu::driver::{PipelineId, Signature, Turn};
use tercet_shaders::SLOTS;

use crate::device::Device;
use crate::error::failed;

/// What all pipelines of one signature share.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    pub(crate) set: vk::DescriptorSetLayout,
    pub(crate) pipeline: vk::PipelineLayout,
}

#[derive(Clone, Copy)]
pub(crate) struct Pipeline {
    pub(crate) raw: vk::Pipeline,
    pub(crate) layout: Layout,
    pub(crate) signature: Signature,
}

pub(crate) struct Pipelines {
    all: Vec<Pipeline>,
    layouts: FxHashMap<Signature, Layout>,
    device: Arc<Device>,
}

impl Pipelines {
    pub(crate) fn new(device: Arc<Device>) -> Self {
        Self { all: Vec::new(), layouts: FxHashMap::default(), device }
    }

    pub(crate) fn get(&self, id: PipelineId) -> Pipeline {
        self.all[id.0]
    }

    /// Compiles `spirv` with these values for its specialisation constants, by id.
    ///
    /// # Safety
    /// So specialised, it is a valid compute shader for the device, and `signature` has its bindings.
    pub(crate) unsafe fn create(
        &mut self,
        name: &str,
        spirv: &[u32],
        values: &[u32],
        signature: Signature,
        flags: vk::PipelineShaderStageCreateFlags,
    ) -> Result<PipelineId> {
        let _turn = Turn::shared();
        let (layout, device) = (self.layout(signature)?, &self.device.raw);
        let info = vk::ShaderModuleCreateInfo::default().code(spirv);
        // SAFETY: the caller vouches for the SPIR-V.
        let module = unsafe { device.create_shader_module(&info, None) };
        let module = module.map_err(failed(format_args!("load {name}")))?;
        let entry = |id| vk::SpecializationMapEntry { constant_id: id, offset: id * 4, size: 4 };
        let entries: Vec<_> = (0..values.len() as u32).map(entry).collect();
        let constants = vk::SpecializationInfo::default()
            .map_entries(&entries)
            .data(bytemuck::cast_slice(values));
        let stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .flags(flags)
            .module(module)
            .name(c"main")
            .specialization_info(&constants);
        let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout.pipeline);
        // SAFETY: the caller vouches for the constants, and that the layout fits the module.
        let made =
            unsafe { device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) };
        // SAFETY: a pipeline does not need its module once it is made.
        unsafe { device.destroy_shader_module(module, None) };
        let raw = made.map_err(|(_, code)| failed(format_args!("compile {name}"))(code))?[0];
        self.all.push(Pipeline { raw, layout, signature });
        Ok(PipelineId(self.all.len() - 1))
    }

    fn layout(&mut self, signature: Signature) -> Result<Layout> {
        let device = &self.device.raw;
        // Kept even if only half made, so that `drop` finds it.
        let layout = self.layouts.entry(signature).or_default();
        if layout.set == vk::DescriptorSetLayout::null() {
            let binding = |slot: usize, kind| {
                let binding =
                    vk::DescriptorSetLayoutBinding::default().binding(signature.binding(slot));
                binding
                    .descriptor_type(kind)
                    .descriptor_count(1)
                    .stage_flags(vk::ShaderStageFlags::COMPUTE)
            };
            let storage =
                signature.slots().map(|slot| binding(slot, vk::DescriptorType::STORAGE_BUFFER));
            let bindings: Vec<_> =
                storage.chain([binding(SLOTS, vk::DescriptorType::UNIFORM_BUFFER)]).collect();
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            // SAFETY: the adapter was checked to have this many bindings.
            let set = unsafe { device.create_descriptor_set_layout(&info, None) };
            layout.set = set.map_err(failed("create a descriptor set layout"))?;
        }
        if layout.pipeline == vk::PipelineLayout::null() {
            let sets = [layout.set];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
            // SAFETY: the set layout is alive.
            let pipeline = unsafe { device.create_pipeline_layout(&info, None) };
            layout.pipeline = pipeline.map_err(failed("create a pipeline layout"))?;
        }
        Ok(*layout)
    }
}

impl Drop for Pipelines {
    fn drop(&mut self) {
        let _turn = Turn::shared();
        let device = &self.device.raw;
        // SAFETY: the driver waits for the GPU before it drops its fields. Null handles are allowed.
        unsafe {
            self.all.iter().for_each(|pipeline| device.destroy_pipeline(pipeline.raw, None));
            for layout in self.layouts.values() {
                device.destroy_pipeline_layout(layout.pipeline, None);
                device.destroy_descriptor_set_layout(layout.set, None);
            }
        }
    }
}
