//! The loader, the instance, and the validation layer.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use ash::{ext, khr, vk};
use tercet_core::{Error, ErrorKind, Result};

use crate::error::{NAME, failed, no_device};

const VALIDATION_LAYER: &CStr = c"VK_LAYER_KHRONOS_validation";

/// Never unloaded: drivers leave threads and exit handlers behind that need their code.
static LOADER: LazyLock<Result<ash::Entry>> = LazyLock::new(|| {
    // SAFETY: the system's Vulkan loader is trusted, and outlives everything made through it.
    unsafe { ash::Entry::load() }
        .map_err(|error| no_device(format_args!("no Vulkan loader: {error}")))
});

/// Whether an instance has been left undestroyed. The loader unloads the drivers with the last one,
/// and a thread that had used NVIDIA's would then crash as it ends.
static ONE_IS_KEPT: AtomicBool = AtomicBool::new(false);

/// It is made and dropped only during a [turn alone](tercet_gpu::driver::Turn::alone).
pub(crate) struct Instance {
    pub(crate) raw: ash::Instance,
    pub(crate) entry: &'static ash::Entry,
    messenger: Option<(ext::debug_utils::Instance, vk::DebugUtilsMessengerEXT)>,
    /// The validation layer's first message. The layer holds its address, which a `Box` forbids.
    complaint: Arc<OnceLock<String>>,
}

impl Instance {
    pub(crate) fn new(validate: bool) -> Result<Self> {
        let entry = LOADER.as_ref().map_err(Error::clone)?;
        let offers = |layer, name| {
            // SAFETY: `layer` is a C string or nothing.
            let all = unsafe { entry.enumerate_instance_extension_properties(layer) };
            all.is_ok_and(|all| all.iter().any(|one| one.extension_name_as_c_str() == Ok(name)))
        };
        // This is the most that is used. Only matrix units need more than 1.1.
        let application =
            vk::ApplicationInfo::default().engine_name(c"tercet").api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        let mut extensions = Vec::new();
        // MoltenVK is listed only on request.
        if offers(None, khr::portability_enumeration::NAME) {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            info = info.flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }

        let layers = [VALIDATION_LAYER.as_ptr()];
        let on = vk::TRUE.to_ne_bytes();
        let switches = [c"validate_sync", c"syncval_shader_accesses_heuristic"].map(|name| {
            let setting =
                vk::LayerSettingEXT::default().layer_name(VALIDATION_LAYER).setting_name(name);
            vk::LayerSettingEXT {
                value_count: 1,
                ..setting.ty(vk::LayerSettingTypeEXT::BOOL32).values(&on)
            }
        });
        let mut settings = vk::LayerSettingsCreateInfoEXT::default().settings(&switches);
        let synchronisation = [vk::ValidationFeatureEnableEXT::SYNCHRONIZATION_VALIDATION];
        let mut features =
            vk::ValidationFeaturesEXT::default().enabled_validation_features(&synchronisation);
        if validate {
            info = info.enabled_layer_names(&layers);
            extensions.push(ext::debug_utils::NAME.as_ptr());
            // Layers since 2023 have settings. Older ones check shaders' accesses unasked.
            if offers(Some(VALIDATION_LAYER), ext::layer_settings::NAME) {
                extensions.push(ext::layer_settings::NAME.as_ptr());
                info = info.push_next(&mut settings);
            } else {
                extensions.push(ext::validation_features::NAME.as_ptr());
                info = info.push_next(&mut features);
            }
        }

        // SAFETY: all that `info` points to is alive.
        let raw =
            unsafe { entry.create_instance(&info.enabled_extension_names(&extensions), None) };
        let raw = raw.map_err(|code| match code {
            vk::Result::ERROR_LAYER_NOT_PRESENT => {
                no_device("the validation layer is not installed")
            }
            vk::Result::ERROR_EXTENSION_NOT_PRESENT if validate => {
                no_device("the Vulkan loader is too old for the validation layer")
            }
            _ => no_device(format_args!("no usable driver: {code}")),
        })?;
        let mut instance = Self { raw, entry, messenger: None, complaint: Arc::default() };
        if validate {
            instance.listen()?;
        }
        Ok(instance)
    }

    /// Fails if the validation layer has said anything.
    pub(crate) fn check(&self) -> Result<()> {
        let error =
            |message| Error::new(ErrorKind::Device, NAME, format_args!("validation: {message}"));
        self.complaint.get().map(error).map_or(Ok(()), Err)
    }

    fn listen(&mut self) -> Result<()> {
        use vk::{
            DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Type,
        };
        let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
            .message_severity(Severity::ERROR | Severity::WARNING)
            .message_type(Type::VALIDATION | Type::PERFORMANCE)
            .pfn_user_callback(Some(on_message))
            .user_data(Arc::as_ptr(&self.complaint).cast_mut().cast());
        let utils = ext::debug_utils::Instance::new(self.entry, &self.raw);
        // SAFETY: the extension is enabled, and `complaint` outlives the messenger.
        let messenger = unsafe { utils.create_debug_utils_messenger(&info, None) };
        self.messenger =
            Some((utils, messenger.map_err(failed("listen to the validation layer"))?));
        Ok(())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a `Device` owns its instance, and is destroyed before it.
        unsafe {
            if let Some((utils, messenger)) = &self.messenger {
                utils.destroy_debug_utils_messenger(*messenger, None);
            }
            if ONE_IS_KEPT.swap(true, Ordering::Relaxed) {
                self.raw.destroy_instance(None);
            }
        }
    }
}

unsafe extern "system" fn on_message(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    complaint: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes a valid message, and the pointer that `listen` gave it.
    let (message, complaint) =
        unsafe { ((*data).message_as_c_str(), &*complaint.cast::<OnceLock<String>>()) };
    complaint.get_or_init(|| message.unwrap_or_default().to_string_lossy().into_owned());
    vk::FALSE
}
