//! The planner: a pure function from a step's op and layouts to dispatches of kernels.
//!
//! Kernels do not check their accesses. The step's guarantees and the planner's arithmetic keep
//! them inside their buffers, which are padded to a multiple of 256 bytes unless they are borrowed.

mod attention;
mod conv;
mod indexing;
mod matmul;
mod matvec;
mod pointwise;
mod quant;
mod reduce;
mod repack;
mod rows;
mod sheet;
mod sort;
mod tiles;

use smallvec::SmallVec;
use tercet_core::{
    DType, Error, ErrorKind, Extent, Indexing, Layout, MAX_RANK, Op, Program, Result, Shape, Step,
    ensure,
};
use tercet_shaders::{Code, Format, Join, Variant, Walk};

use self::sheet::Sheet;
use crate::Rules;
use crate::driver::Capabilities;

/// Kernels count positions and elements in 32 bits, and keep one bit for overshoot.
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The most bytes in a packed run, which is loaded whole even at the end of an operand.
const MAX_RUN_SIZE: usize = 32;

/// The memory behind a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The buffer of the step's view with this index. Views that share a buffer name the last one.
    View(usize),
    /// The plan's scratch buffer with this index.
    Scratch(usize),
    /// A word to set on a bad index.
    Fault,
}

/// One launch of a kernel.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The kernel, and all that its pipeline depends on.
    pub variant: Variant,
    /// The memory for each slot that the variant uses.
    pub bindings: SmallVec<[(usize, Place); 4]>,
    /// The number of workgroups.
    pub groups: u32,
    /// An estimate of the cost, in elements moved.
    pub work: usize,
    walk: Walk,
    params: SmallVec<[u32; 16]>,
}

impl Dispatch {
    pub(crate) fn write_params(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(bytemuck::cast_slice(&self.params));
        if self.variant.kernel().walks() {
            self.walk.write(bytes);
        }
    }
}

/// How to run one step.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The launches, in order.
    pub dispatches: Vec<Dispatch>,
    /// The size in bytes of each buffer that is needed only during the step.
    pub scratch: Vec<usize>,
}

/// Plans `step` for a device.
///
/// # Errors
/// If the step has a type that GPUs lack, or more elements than kernels can count.
pub fn plan(step: &Step, device: &Capabilities, rules: &Rules) -> Result<Plan> {
    let (op, views) = (step.op(), step.views());
    let operands = views.iter().enumerate().map(|(index, view)| {
        let span = view.layout.span().map_or(usize::MAX, |span| span.end);
        // A kernel that works in tiles numbers these inputs' matrices and lines, not their elements.
        let in_tiles = match op {
            Op::Matmul | Op::MatmulMap(_) => index < 2,
            Op::Attention { .. } | Op::AttentionGradient { .. } => index < step.inputs().len(),
            _ => false,
        };
        let shape = view.layout.shape();
        let count =
            if in_tiles { shape.iter().copied().fold(0, usize::max) } else { shape.count() };
        ensure!(
            count.max(span) <= MAX_ELEMENTS,
            Limit,
            op.name(),
            "{view} is past the limit of {MAX_ELEMENTS} elements for one op on a GPU"
        );
        let last = views.iter().rposition(|other| other.buffer.is(&view.buffer)).unwrap_or(index);
        let format = Format::of(view.dtype).ok_or_else(|| no_f64(op))?;
        let padded = !view.buffer.is_borrowed() || view.buffer.size().is_multiple_of(MAX_RUN_SIZE);
        Ok(Operand { place: Place::View(last), format, padded, layout: view.layout.clone() })
    });
    let operands = operands.collect::<Result<SmallVec<[Operand; 4]>>>()?;
    let (inputs, outputs) = operands.split_at(step.inputs().len());
    let map = op.program().map(|program| Map::of(program).ok_or_else(|| no_f64(op))).transpose()?;

    if let Op::Gather(Indexing { bound, .. }) = *op {
        let name = op.name();
        ensure!(bound <= MAX_ELEMENTS, Limit, name, "an axis of {bound} is too long for a GPU");
    }

    let mut planner = Planner { device, rules, plan: Plan::default() };
    match (op, map) {
        (Op::Pointwise(program), _) if program.is_copy() => planner.copy(&inputs[0], &outputs[0]),
        (Op::Pointwise(_), Some(map)) => planner.pointwise(map, inputs, outputs),
        (&(Op::Reduce(join, extent) | Op::MapReduce(_, join, extent)), map) => {
            let (map, join) = (map.unwrap_or_else(Map::identity), join_of(op, Some(join))?);
            planner.reduce(map, join, inputs, extent, &outputs[0]);
        }
        (&Op::ArgReduce(extreme, extent), _) => {
            planner.arg_reduce(extreme, &inputs[0], extent, &outputs[0]);
        }
        (&Op::Scan(join, extent), _) => {
            planner.scan(join_of(op, Some(join))?, &inputs[0], extent, &outputs[0]);
        }
        (&Op::Sort { len, descending }, _) => planner.sort(len, descending, &inputs[0], outputs),
        (&Op::Softmax { len, log, .. }, _) => planner.softmax(len, log, &inputs[0], &outputs[0]),
        (Op::Norm(norm), _) => planner.norm(norm, inputs, &outputs[0]),
        (Op::Gather(indexing), _) => planner.gather(indexing, inputs, &outputs[0]),
        (
            &(Op::Scatter { join: None, extent: extent @ Extent { len: 1, .. }, indexing }
            | Op::MapAssign { extent, indexing, .. }),
            map,
        ) => {
            planner.assign(map, extent.inner, indexing.bound, inputs, &outputs[0]);
        }
        (&Op::Scatter { join, extent, indexing }, _) => {
            planner.scatter(join_of(op, join)?, extent, indexing.bound, inputs, &outputs[0]);
        }
        (Op::Matmul | Op::MatmulMap(_), map) => planner.matmul(map, inputs, &outputs[0])?,
        (&Op::NormMatvecMap { epsilon, matrices, .. }, map) => {
            let ((matrices, others), norm) =
                (inputs[2..].split_at(matrices), (&inputs[1], epsilon));
            planner.matvec(matrices, &inputs[0], Some(norm), map, others, &outputs[0])?;
        }
        (&Op::Attention { scale, causal_offset, .. }, _) => {
            planner.attention(scale, causal_offset, inputs, &outputs[0])?;
        }
        (Op::Conv(slides), _) => planner.conv(slides, inputs, &outputs[0])?,
        (&Op::Dequantize(quant), _) => planner.dequantize(quant, inputs, &outputs[0]),
        (&(Op::QuantMatvec(quant) | Op::QuantMatvecMap(quant, _)), map) => {
            planner.quant_matvec(quant, map, inputs, &outputs[0])?;
        }
        (Op::NormGradient(norm), _) => planner.norm_gradient(norm, inputs, outputs),
        (&Op::AttentionGradient { scale, causal_offset, of_keys, .. }, _) => {
            planner.attention_gradient(scale, causal_offset, of_keys, inputs, outputs)?;
        }
        _ => return Err(op.unsupported()),
    }
    Ok(planner.plan)
}

fn no_f64(op: &Op) -> Error {
    let detail = format_args!("GPUs have no {}; cast to f32, or use the CPU", DType::F64);
    Error::new(ErrorKind::DType, op.name(), detail)
}

fn join_of(op: &Op, join: Option<tercet_core::ReduceOp>) -> Result<Join> {
    use tercet_core::ReduceOp::{Max, Min, Prod, Sum};
    match join {
        None => Ok(Join::Assign),
        Some(Sum) => Ok(Join::Sum),
        Some(Prod) => Ok(Join::Prod),
        Some(Max) => Ok(Join::Max),
        Some(Min) => Ok(Join::Min),
        Some(_) => Err(op.unsupported()),
    }
}

/// Elements in a view's buffer or in scratch.
#[derive(Clone, Debug)]
struct Operand {
    place: Place,
    format: Format,
    /// Whether the buffer has room for a whole run at its end.
    padded: bool,
    layout: Layout,
}

impl Operand {
    fn with_layout(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// The same bits as integers.
    fn raw(&self) -> Self {
        Self { format: self.format.raw(), ..self.clone() }
    }

    /// Whether `axis` consists of aligned runs of `lanes` adjacent elements.
    fn packs_along(&self, axis: usize, lanes: usize) -> bool {
        let aligned = |(index, (size, stride)): (usize, (usize, isize))| match index == axis {
            true => stride == 1 && size.is_multiple_of(lanes),
            false => size == 1 || stride % lanes as isize == 0,
        };
        self.layout.offset().is_multiple_of(lanes) && self.layout.axes().enumerate().all(aligned)
    }

    /// The same memory from the same element, under other axes.
    fn with_axes(&self, axes: impl IntoIterator<Item = (usize, isize)>) -> Result<Self> {
        let (sizes, strides): (SmallVec<[_; MAX_RANK]>, SmallVec<[_; MAX_RANK]>) =
            axes.into_iter().unzip();
        let shape = Shape::new("plan", &sizes)?;
        Ok(self.with_layout(Layout::new(shape, &strides, self.layout.offset())))
    }

    /// A contiguous operand under another shape of as many elements.
    fn shaped(&self, shape: &Shape) -> Self {
        self.with_layout(Layout::contiguous(shape.clone()).with_offset(self.layout.offset()))
    }
}

/// A pointwise program as kernels take it.
#[derive(Clone)]
struct Map<'a> {
    code: Code,
    program: Option<&'a Program>,
}

impl<'a> Map<'a> {
    fn of(program: &'a Program) -> Option<Self> {
        Some(Self { code: Code::of(program)?, program: Some(program) })
    }

    fn identity() -> Self {
        Self { code: Code::identity(), program: None }
    }
}

struct Planner<'a> {
    device: &'a Capabilities,
    rules: &'a Rules,
    plan: Plan,
}

impl Planner<'_> {
    /// Whether one buffer can hold, and a kernel count, this many elements.
    fn has_room(&self, format: Format, count: usize) -> bool {
        count <= MAX_ELEMENTS.min(self.device.max_binding_size / format.size())
    }

    /// A new scratch buffer of `count` elements.
    fn scratch(&mut self, format: Format, count: usize) -> Operand {
        self.plan.scratch.push(count.saturating_mul(format.size()));
        let place = Place::Scratch(self.plan.scratch.len() - 1);
        Operand { place, format, padded: true, layout: Layout::contiguous(line(count)) }
    }
}

/// The shape with one axis.
fn line(count: usize) -> Shape {
    Shape::new("plan", &[count]).expect("counts were checked against MAX_ELEMENTS")
}
