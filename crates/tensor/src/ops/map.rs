//! What all pointwise ops share: broadcasting, scalars and the checks on types.

use smallvec::SmallVec;
use tercet_core::{DType, Result, ScalarOp, Shape};

use super::gradients;
use crate::autodiff::{is_recorded, no_grad};
use crate::eval::{Handle, Kind, Map, Work};
use crate::scalar::{Argument, IntoArgument};
use crate::{Device, Tensor};

/// A pointwise op before its arguments. `name` is the op that the user called.
#[derive(Clone, Copy)]
pub(super) struct Pointwise<'a> {
    pub name: &'a str,
    /// `None` copies.
    pub op: Option<ScalarOp>,
    /// The type that scalars take.
    pub scalars: DType,
    pub result: DType,
}

impl Pointwise<'_> {
    /// Applies the op to arguments of fitting types, of which at least one is a tensor.
    pub fn apply<const N: usize>(self, arguments: [Argument; N]) -> Result<Tensor> {
        let mut tensors = arguments.iter().filter_map(Argument::tensor);
        let first = tensors.next().expect("one argument is a tensor");
        let mut shape = first.layout().shape().clone();
        for tensor in tensors {
            first.check_same_device(self.name, tensor)?;
            if tensor.shape() != &*shape {
                shape = Shape::broadcast(self.name, &shape, tensor.shape())?;
            }
        }
        self.over(&first.device().clone(), shape, arguments)
    }

    /// Applies the op to arguments that are on `device` and broadcast to `shape`.
    pub fn over<const N: usize>(
        self,
        device: &Device,
        shape: Shape,
        arguments: [Argument; N],
    ) -> Result<Tensor> {
        if is_recorded(arguments.iter().filter_map(Argument::tensor)) && self.result.is_float() {
            let y = no_grad(|| self.over(device, shape, arguments.clone()))?;
            return gradients::pointwise(y, self.name, self.op, &arguments);
        }
        let mut map = Map { op: self.op, arguments: SmallVec::new() };
        let mut operands = SmallVec::new();
        for argument in arguments {
            let constant = match argument {
                Argument::Scalar(scalar) => Some(scalar.constant(self.name, self.scalars)?),
                Argument::Tensor(Tensor { mut handle, .. }) => {
                    let constant = handle.constant().filter(|_| device.fusion());
                    if constant.is_none() {
                        if *handle.layout.shape() != shape {
                            handle.layout = handle.layout.broadcast_to(self.name, &shape)?;
                        }
                        operands.push(handle);
                    }
                    constant
                }
            };
            map.arguments.push(constant);
        }
        let work = Work { kind: Kind::Map(map), operands };
        Handle::deferred(device, self.result, shape, work).map(Tensor::new)
    }
}

pub(super) fn unary(name: &str, op: ScalarOp, x: &Tensor) -> Result<Tensor> {
    let dtype = x.dtype();
    x.check_dtype(name, op.accepts(dtype))?;
    Pointwise { name, op: Some(op), scalars: dtype, result: dtype }.apply([x.argument()])
}

/// At least one argument is a tensor.
pub(super) fn binary(name: &str, op: ScalarOp, left: Argument, right: Argument) -> Result<Tensor> {
    let tensor = typed_argument(name, &left, &right)?.expect("one argument is a tensor");
    let dtype = tensor.dtype();
    tensor.check_dtype(name, op.accepts(dtype))?;
    let result = if op.is_comparison() { DType::Bool } else { dtype };
    Pointwise { name, op: Some(op), scalars: dtype, result }.apply([left, right])
}

/// A tensor among two arguments that must agree in type.
pub(super) fn typed_argument<'a>(
    name: &str,
    left: &'a Argument,
    right: &'a Argument,
) -> Result<Option<&'a Tensor>> {
    if let (Some(left), Some(right)) = (left.tensor(), right.tensor()) {
        left.check_alike(name, right)?;
    }
    Ok(left.tensor().or(right.tensor()))
}

pub(super) fn cast(name: &str, x: &Tensor, dtype: DType) -> Result<Tensor> {
    // A pending half value may be carried in `f32`, and a cast promises to round it.
    if x.dtype() == dtype && x.handle.is_rounded() {
        return Ok(x.clone());
    }
    x.device().check_dtype(name, dtype)?;
    Pointwise { name, op: Some(ScalarOp::Cast), scalars: dtype, result: dtype }
        .apply([x.argument()])
}

/// Defines methods of a tensor and an [`Operand`](crate::Operand) from rows of
/// `method = implementation, example tensor, example operand => result`.
macro_rules! binary_methods {
    ($($(#[$doc:meta])* $method:ident = $body:ident($name:literal, $op:ident),
        $left:expr, $right:expr => $type:ty: $result:expr;)*) => {
        impl<B: Backend> Tensor<B> {$(
            $(#[$doc])*
            #[doc = example!(
                concat!("let x = Tensor::from_slice(&", stringify!($left), ", [2], &device)?;"),
                concat!(
                    "assert_eq!(x.", stringify!($method), "(", stringify!($right), ")?.to_vec::<",
                    stringify!($type), ">()?, ", stringify!($result), ");"
                ),
            )]
            ///
            /// # Errors
            /// If the devices or types differ, the op does not take the type, the shapes do not
            /// broadcast, or the type cannot hold a [scalar](crate::Scalar).
            pub fn $method(&self, other: impl Operand<B>) -> Result<Self> {
                $body($name, ScalarOp::$op, self.argument(), other.argument()).map(Tensor::typed)
            }
        )*}
    };
}

/// Defines methods of one tensor from rows of `method = implementation, example => result`.
macro_rules! unary_methods {
    ($($(#[$doc:meta])* $method:ident = $body:ident($name:literal, $op:ident),
        $input:expr => $type:ty: $result:expr;)*) => {
        impl<B: Backend> Tensor<B> {$(
            $(#[$doc])*
            #[doc = example!(
                concat!("let x = Tensor::from_slice(&", stringify!($input), ", [2], &device)?;"),
                concat!(
                    "assert_eq!(x.", stringify!($method), "()?.to_vec::<", stringify!($type),
                    ">()?, ", stringify!($result), ");"
                ),
            )]
            ///
            /// # Errors
            /// If the op does not take the tensor's type.
            pub fn $method(&self) -> Result<Self> {
                $body($name, ScalarOp::$op, self.plain()).map(Tensor::typed)
            }
        )*}
    };
}

pub(super) use {binary_methods, unary_methods};
