//! What a step computes.

use crate::{DType, Error, ErrorKind, Kernel, Program, Quant, ScalarOp};

/// How a reduction, a scan or a scatter joins two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReduceOp {
    /// Addition.
    Sum,
    /// Multiplication.
    Prod,
    /// The greater value, or NaN if either is. On `bool` it is "any".
    Max,
    /// The lesser value, or NaN if either is. On `bool` it is "all".
    Min,
}

impl ReduceOp {
    /// The same join as a pointwise op.
    pub const fn scalar_op(self) -> ScalarOp {
        match self {
            Self::Sum => ScalarOp::Add,
            Self::Prod => ScalarOp::Mul,
            Self::Max => ScalarOp::Maximum,
            Self::Min => ScalarOp::Minimum,
        }
    }

    /// Whether the join takes values of type `dtype`.
    pub const fn accepts(self, dtype: DType) -> bool {
        self.scalar_op().accepts(dtype)
    }
}

/// Which end of the order an arg-reduction looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extreme {
    /// The greatest value.
    Max,
    /// The least value.
    Min,
}

/// Reads a view's elements, in row-major order, as an array of shape `[outer, len, inner]`. The
/// op works along `len`. The view's own axes need not line up with these three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    /// The number of independent blocks.
    pub outer: usize,
    /// The length of the axis that the op works along.
    pub len: usize,
    /// The number of independent lines that are interleaved in a block.
    pub inner: usize,
}

impl Extent {
    /// `shape` with the axes in `axes` as the middle.
    pub fn around(shape: &[usize], axes: std::ops::Range<usize>) -> Self {
        Self {
            outer: shape[..axes.start].iter().product(),
            inner: shape[axes.end..].iter().product(),
            len: shape[axes].iter().product(),
        }
    }
}

/// The axis that a gather or a scatter indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Indexing {
    /// The op that the user called, for messages.
    pub name: &'static str,
    /// The size of the axis.
    pub bound: usize,
    /// The stride of the axis.
    pub stride: isize,
}

impl Indexing {
    /// `index` as a position on the axis. A negative index counts from the end.
    ///
    /// # Errors
    /// [`Indexing::error`], if `index` is out of range.
    #[inline]
    pub fn resolve(&self, index: i64) -> crate::Result<usize> {
        let bound = self.bound as i64;
        let position = if index < 0 { index + bound } else { index };
        if (0..bound).contains(&position) { Ok(position as usize) } else { Err(self.error()) }
    }

    /// The error for an index out of range. It does not name the index, so that it reads the
    /// same on every backend whichever of several bad indices is met first.
    #[cold]
    pub fn error(&self) -> Error {
        let detail = format!("an index is out of range for an axis of size {}", self.bound);
        Error::new(ErrorKind::Index, self.name, detail)
    }
}

/// An op in the normal form that [`Step`](crate::Step)'s constructors give it.
///
/// No view is empty, and each has at least one axis. Outputs are contiguous, at any offset,
/// unless the op says otherwise. Half types accumulate in `f32`, and integers wrap.
///
/// Every backend runs the *required* ops. A *fast* op reaches only a backend that
/// [supports](crate::Backend::supports) it; others are given its definition in required ops.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Op {
    /// Runs the program once for each element. All views have one shape, and outputs may have
    /// any strides. An output may be the very elements of an input of the same element size.
    Pointwise(Program),

    /// Joins the input along the extent: `[outer, len, inner]` to `[outer, inner]`, in one type.
    /// Sums are blocked or pairwise, in an order that depends on nothing but the step.
    Reduce(ReduceOp, Extent),

    /// The `i64` position along the extent of the first NaN, or else of the first extreme value.
    ArgReduce(Extreme, Extent),

    /// The inclusive running join along the extent: `[outer, len, inner]` to the same.
    Scan(ReduceOp, Extent),

    /// Sorts each row of the input, read as `[rows, len]`, into two outputs: the values, and
    /// their `i64` positions in the row. Equal values keep their order, in either direction. NaN
    /// is greater than everything, and the two zeros are equal.
    Sort {
        /// The length of a row.
        len: usize,
        /// Whether the greatest value comes first.
        descending: bool,
    },

    /// Takes a source and integer indices, both with the output's shape. Each output element
    /// is the one that lies `resolve(index) * stride` past its source element.
    Gather(Indexing),

    /// Updates the output in place: `output[o, resolve(indices[j]), i]` is joined with
    /// `source[o, j, i]` for every `j`. The inputs are the source, and integer indices of shape
    /// `[len]`; the output is `[outer, bound, inner]`. The order of the joins depends on nothing
    /// but the step and the indices.
    Scatter {
        /// The join. `None` assigns, and the last `j` wins.
        join: Option<ReduceOp>,
        /// How the source is read.
        extent: Extent,
        /// The output's middle axis.
        indexing: Indexing,
    },

    /// `[batch.., m, k]` times `[batch.., k, n]` into `[batch.., m, n]`, all of one numeric type,
    /// with at least one batch axis.
    Matmul,

    /// Fast: [`Op::Pointwise`] with one output, then [`Op::Reduce`] of that output, which is not
    /// stored. The inputs have one shape.
    MapReduce(Program, ReduceOp, Extent),

    /// Fast: [`Op::Matmul`] of the first two inputs, then [`Op::Pointwise`] with one output. The
    /// product is the program's first input and is not stored. The step's other inputs are the
    /// program's other inputs; they have one shape, and the product's elements in its order.
    MatmulMap(Program),

    /// Fast: the softmax of each row of a float input, read as `[rows, len]`:
    /// `exp(x - max) / sum(exp(x - max))`. So a row is all NaN if it holds NaN or positive
    /// infinity, or nothing but negative infinity.
    #[non_exhaustive]
    Softmax {
        /// The length of a row.
        len: usize,
        /// Whether the output is the logarithm, `x - max - log(sum(exp(x - max)))`.
        log: bool,
    },

    /// Fast: normalises each row of a float input. The inputs have one shape and one type: the
    /// values, then the scale if there is one, then the bias if there is one.
    Norm(Norm),

    /// Fast: `softmax(queries @ keys.T * scale + mask) @ values`, where a query that sees no key
    /// gives zeros. The inputs are the queries `[batch.., group, queries, features]`, the keys
    /// `[batch.., group, keys, features]` and the values `[batch.., group, keys, width]`, of one
    /// float type; then the mask `[batch.., group, queries, keys]` if there is one, of that type
    /// or `bool`. There is at least one batch axis, and keys and values have stride 0 along
    /// `group`. The output is `[batch.., group, queries, width]`.
    #[non_exhaustive]
    Attention {
        /// The factor of the scores.
        scale: f64,
        /// Query `i` sees no key past `i + causal_offset`. It is from minus the number of queries
        /// to the number of keys, which hides nothing.
        causal_offset: isize,
    },

    /// Fast: the convolution of floats `[images, channels, depth, height, width]` with filters
    /// `[filters, channels / groups, taps..]`, plus a third input `[filters]` if there is one.
    /// Positions outside the input hold zeros. The output keeps its shape,
    /// `[images, filters, windows..]`, and has the inputs' type or, for half types, `f32`.
    Conv([Slide; 3]),

    /// Fast: decodes quantised blocks into `f32` or a half type. The inputs are the blocks'
    /// [bodies](Quant::body) and their heads, as contiguous `u8`. Bodies start at a multiple of 16
    /// bytes, and heads at one of 4, 2 or 1: the greatest that divides the size of a head.
    Dequantize(Quant),

    /// Fast: `vectors @ weights.T`. The inputs are those of [`Op::Dequantize`], which hold rows as
    /// long as a vector, and then a few vectors `[count, len]` of the output's type.
    QuantMatvec(Quant),

    /// A user's kernel. Views are contiguous, keep their shapes, and start at a multiple of
    /// [`Step::KERNEL_ALIGNMENT`](crate::Step::KERNEL_ALIGNMENT). A backend that runs none of the
    /// kernel's languages returns [`Op::unsupported`].
    #[non_exhaustive]
    Kernel {
        /// The kernel.
        kernel: Kernel,
        /// The grid of workgroups.
        groups: [u32; 3],
        /// The parameters.
        params: Vec<u8>,
    },

    /// Fast: [`Op::QuantMatvec`] of the first three inputs, then [`Op::Pointwise`] as in
    /// [`Op::MatmulMap`].
    QuantMatvecMap(Quant, Program),

    /// Fast: the gradient of an [`Op::Norm`] without a bias. The inputs have one shape and one type:
    /// the values, the gradient of the result, then the scale if there is one. The outputs are the
    /// values' gradient, and `f32[rows, 2]`: each row's mean, or 0, and the inverse of its divisor.
    NormGradient(Norm),

    /// Fast: one of the two steps that give the gradients of an [`Op::Attention`]. The inputs are
    /// its queries, keys and values, then the gradient of its result, then a fifth, then its mask.
    ///
    /// In the first step the fifth is attention's result. The outputs are the queries' gradient,
    /// and four `f32` for each query, whose meaning is the backend's own. In the second step the
    /// fifth is those, and the outputs are the gradients `[batch.., keys, ..]` of the keys and the
    /// values.
    #[non_exhaustive]
    AttentionGradient {
        /// As in [`Op::Attention`].
        scale: f64,
        /// As in [`Op::Attention`].
        causal_offset: isize,
        /// Whether this is the second step.
        of_keys: bool,
    },

    /// Fast: [`Op::Pointwise`] with one output, which is the source of an [`Op::Scatter`] that
    /// assigns at one index. The program's inputs have one shape, and the index follows them.
    #[non_exhaustive]
    MapAssign {
        /// What computes the source, which is not stored.
        program: Program,
        /// How the source is read. Its `len` is 1.
        extent: Extent,
        /// The output's middle axis.
        indexing: Indexing,
    },

    /// Fast: an [`Op::Norm`] of a vector, with a scale and neither centre nor bias; then the
    /// product of each matrix with that; then [`Op::Pointwise`] as in [`Op::MatmulMap`], with the
    /// products as its first inputs. The step's first inputs are the vector and the scale, both
    /// `[1, len]`, and the matrices `[rows, len]`, whose strides are equal and end in 1.
    #[non_exhaustive]
    NormMatvecMap {
        /// As in [`Norm`].
        epsilon: f64,
        /// The number of matrices: 1, or 2 as in a gated layer.
        matrices: usize,
        /// What follows the products.
        program: Program,
    },
}

/// `d / sqrt(mean(d * d) + epsilon) * scale + bias` over rows, where `d` is the values, or their
/// differences from the row's mean.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Norm {
    /// The length of a row: the values are read as `[rows, len]`.
    pub len: usize,
    /// Whether the mean is subtracted, as in layer norm and unlike in RMS norm.
    pub centre: bool,
    /// What keeps the divisor from zero.
    pub epsilon: f64,
    /// Whether there is a scale among the inputs.
    pub scale: bool,
    /// Whether there is a bias among the inputs.
    pub bias: bool,
}

/// Where the windows of an [`Op::Conv`] lie along one axis: tap `t` of window `w` is at
/// `start + w * stride + t * dilation`. The fields, every such position, and the distance from the
/// first to the last all fit an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// The position of the first window's first tap. It is negative in the padding.
    pub start: isize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
}

impl Slide {
    /// The number of positions from the first tap of the first window to the last of the last, or
    /// `None` if a position does not fit an `i32`. Neither count is zero.
    pub fn reach(&self, windows: usize, taps: usize) -> Option<usize> {
        let small = |value: usize| i32::try_from(value).ok();
        let span = |count: usize, step| small(count.checked_sub(1)?)?.checked_mul(small(step)?);
        let last = span(windows, self.stride)?.checked_add(span(taps, self.dilation)?)?;
        let reach = last.checked_add(1)?;
        i32::try_from(self.start).ok()?.checked_add(reach).map(|_| reach as usize)
    }
}

impl Op {
    /// The op's name in messages.
    pub fn name(&self) -> &str {
        match self {
            Self::Pointwise(_) => "pointwise",
            Self::Reduce(..) => "reduce",
            Self::ArgReduce(..) => "arg_reduce",
            Self::Scan(..) => "scan",
            Self::Sort { .. } => "sort",
            Self::Gather(indexing)
            | Self::Scatter { indexing, .. }
            | Self::MapAssign { indexing, .. } => indexing.name,
            Self::Matmul => "matmul",
            Self::MapReduce(..) => "map_reduce",
            Self::MatmulMap(_) => "matmul_map",
            Self::Softmax { .. } => "softmax",
            Self::Norm(_) => "norm",
            Self::Attention { .. } => "attention",
            Self::Conv(_) => "conv",
            Self::Dequantize(_) => "dequantize",
            Self::QuantMatvec(_) => "quant_matvec",
            Self::QuantMatvecMap(..) => "quant_matvec_map",
            Self::NormMatvecMap { .. } => "norm_matvec_map",
            Self::NormGradient(_) => "norm_gradient",
            Self::AttentionGradient { .. } => "attention_gradient",
            Self::Kernel { kernel, .. } => kernel.name(),
        }
    }

    /// The op's pointwise program, if it has one.
    pub fn program(&self) -> Option<&Program> {
        match self {
            Self::Pointwise(program)
            | Self::MapReduce(program, ..)
            | Self::MatmulMap(program)
            | Self::MapAssign { program, .. }
            | Self::NormMatvecMap { program, .. }
            | Self::QuantMatvecMap(_, program) => Some(program),
            _ => None,
        }
    }

    /// The error of a backend that was given an op that it does not run.
    #[cold]
    pub fn unsupported(&self) -> Error {
        Error::new(ErrorKind::Argument, self.name(), "this backend does not support the op")
    }
}

/// Names a fast [`Op`], to ask a backend whether it [supports](crate::Backend::supports) it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FastOp {
    /// [`Op::MapReduce`].
    MapReduce,
    /// [`Op::MatmulMap`].
    MatmulMap,
    /// [`Op::Softmax`].
    Softmax,
    /// [`Op::Norm`].
    Norm,
    /// [`Op::Attention`].
    Attention,
    /// [`Op::Conv`].
    Conv,
    /// [`Op::Dequantize`].
    Dequantize,
    /// [`Op::QuantMatvec`].
    QuantMatvec,
    /// [`Op::QuantMatvecMap`].
    QuantMatvecMap,
    /// [`Op::NormGradient`].
    NormGradient,
    /// [`Op::AttentionGradient`].
    AttentionGradient,
    /// [`Op::MapAssign`].
    MapAssign,
    /// [`Op::NormMatvecMap`].
    NormMatvecMap,
}
