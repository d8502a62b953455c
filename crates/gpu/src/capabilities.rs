//! What a device can do. The planner branches on this and never on which driver it has.

/// The limits of a device that affect planning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The size in bytes of the largest buffer that a kernel can bind.
    pub max_binding_size: usize,
    /// The most threads in a workgroup.
    pub max_threads: u32,
    /// The bytes of shared memory that a workgroup can have.
    pub shared_memory: u32,
    /// Whether the shaders' own conversion to f16 rounds to nearest, overflows to infinity and keeps
    /// subnormals, as that from f16 does too. No API promises or reports that.
    pub rounds_halves: bool,
    /// Whether it is a card of its own, and so several times as fast as the slowest GPUs.
    pub discrete: bool,
    /// Whether it runs on the CPU. Such a driver may end a thread's loops after 65,535 turns in all.
    pub software: bool,
    /// Its matrix units, if kernels can use them.
    pub units: Option<MatrixUnits>,
}

/// Hardware on which a subgroup multiplies small matrices of f16, with sums in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixUnits {
    /// The rows, columns and depth of one product. In WGSL they must be equal.
    pub shape: [u32; 3],
    /// The threads in each subgroup.
    pub subgroup: u32,
    /// Whether bf16 works too.
    pub bf16: bool,
    /// Whether a kernel can reduce a row of sums, learn where an element lies, and turn sums into a
    /// factor, as with `VK_NV_cooperative_matrix2`.
    pub open: bool,
}

impl MatrixUnits {
    /// The largest of a device's shapes that kernels can be built from.
    pub fn best_shape(offered: impl IntoIterator<Item = [u32; 3]>) -> Option<[u32; 3]> {
        let usable = |shape: &[u32; 3]| shape.iter().all(|side| matches!(side, 8 | 16));
        offered.into_iter().filter(usable).max()
    }
}

impl Capabilities {
    /// What WebGPU guarantees. Every op runs within it.
    pub const PORTABLE: Self = Self {
        max_binding_size: 128 << 20,
        max_threads: 256,
        shared_memory: 16 << 10,
        rounds_halves: false,
        discrete: false,
        software: false,
        units: None,
    };

    /// Whether the device has at least [`Capabilities::PORTABLE`] in every respect.
    pub(crate) fn is_sufficient(self) -> bool {
        let floor = Self::PORTABLE;
        self.max_binding_size >= floor.max_binding_size
            && self.max_threads >= floor.max_threads
            && self.shared_memory >= floor.shared_memory
    }
}
