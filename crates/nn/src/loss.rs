//! Loss functions, with PyTorch's definitions.
//!
//! Half-precision operands are cast to `f32`, which is then the type of the loss. Nothing is
//! broadcast: a target of `[n]` for an output of `[n, 1]` is an error.

use tercet::{DType, Result, Tensor};

use crate::describe;

/// The target that has no loss, as in PyTorch.
const IGNORED: i64 = -100;

/// What is made of the losses of the single elements.
#[doc = example!(
    "use tercet_nn::loss::Reduction;",
    "let (x, y) = (Tensor::from_array([1f32, 5.], &device)?, Tensor::from_array([0f32, 2.], &device)?);",
    "assert_eq!(loss::l1(&x, &y, Reduction::None)?.to_vec::<f32>()?, [1., 3.]);",
    "assert_eq!(loss::l1(&x, &y, Reduction::Sum)?.item::<f32>()?, 4.);",
    "assert_eq!(loss::mse(&x, &y, Reduction::Mean)?.item::<f32>()?, 5.);",
    "assert_eq!(loss::huber(&x, &y, 1.0, Reduction::None)?.to_vec::<f32>()?, [0.5, 2.5]);",
)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// They are returned as they are.
    None,
}

impl Reduction {
    fn of(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Self::Mean => losses.mean_all(),
            Self::Sum => losses.sum_all(),
            Self::None => Ok(losses),
        }
    }
}

/// The squared difference. See [`Reduction`].
pub fn mse(output: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    reduction.of(difference("mse", output, target)?.square()?)
}

/// The absolute difference. See [`Reduction`].
pub fn l1(output: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    reduction.of(difference("l1", output, target)?.abs()?)
}

/// Half the squared difference up to `delta`, and a straight line beyond. See [`Reduction`].
pub fn huber(output: &Tensor, target: &Tensor, delta: f64, reduction: Reduction) -> Result<Tensor> {
    let usable = delta > 0.0 && delta.is_finite();
    ensure!(usable, Argument, "huber", "delta is {delta}; it must be finite and positive");
    let size = difference("huber", output, target)?.abs()?;
    let (near, far) = (size.square()?.try_mul(0.5)?, size.try_sub(0.5 * delta)?.try_mul(delta)?);
    reduction.of(size.lt(delta)?.where_cond(near, far)?)
}

/// The cross-entropy between probabilities `target` and the sigmoid of `logits`, without overflow.
#[doc = example!(
    "let (x, y) = (Tensor::from_array([-900f32], &device)?, Tensor::from_array([1f32], &device)?);",
    "let loss = loss::binary_cross_entropy_with_logits(&x, &y, loss::Reduction::Mean)?;",
    "assert_eq!(loss.item::<f32>()?, 900.);",
)]
pub fn binary_cross_entropy_with_logits(
    logits: &Tensor,
    target: &Tensor,
    reduction: Reduction,
) -> Result<Tensor> {
    let [x, y] = pair("binary_cross_entropy_with_logits", logits, target)?;
    reduction.of(y.try_neg()?.try_add(1)?.try_mul(&x)?.try_sub(x.log_sigmoid()?)?)
}

/// `target * (log(target) - log_probabilities)`, and zero where `target` is. The divergence of a
/// distribution is the sum over its classes.
#[doc = example!(
    "let (x, y) = (Tensor::from_array([-2f32, -1.], &device)?, Tensor::from_array([1f32, 0.], &device)?);",
    "assert_eq!(loss::kl_div(&x, &y, loss::Reduction::Sum)?.item::<f32>()?, 2.);",
)]
pub fn kl_div(log_probabilities: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let [x, y] = pair("kl_div", log_probabilities, target)?;
    let impossible = y.eq(0)?;
    let ratio = impossible.where_cond(1, &y)?.log()?.try_sub(impossible.where_cond(0, x)?)?;
    reduction.of(y.try_mul(ratio)?)
}

/// Minus the log-probability of each class in `targets`, from `[batch, classes, ..]` and integers
/// `[batch, ..]`, or from a vector and one target.
#[doc = example!(
    "let x = Tensor::from_array([[-3f32, -1.], [-2., -5.]], &device)?;",
    "let classes = Tensor::from_array([1i64, 0], &device)?;",
    "assert_eq!(loss::nll(&x, &classes, loss::Reduction::None)?.to_vec::<f32>()?, [1., 2.]);",
)]
pub fn nll(log_probabilities: &Tensor, targets: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let x = per_class("nll", log_probabilities, targets)?;
    let axis = targets.rank().min(1);
    reduction.of(x.gather(axis, &targets.unsqueeze(axis)?)?.squeeze(axis)?.try_neg()?)
}

/// [`nll`] of the log-softmax of `logits`, without storing that. The classes are the second axis, so
/// flatten the first two of `[batch, length, vocabulary]`.
///
/// A target of -100 has no loss, and does not count towards the mean.
#[doc = example!(
    "let logits = Tensor::from_array([[900f32, 0.], [5., 1.]], &device)?;",
    "let targets = Tensor::from_array([1i64, -100], &device)?;",
    "assert_eq!(loss::cross_entropy(&logits, &targets, loss::Reduction::Mean)?.item::<f32>()?, 900.);",
)]
pub fn cross_entropy(logits: &Tensor, targets: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let x = per_class("cross_entropy", logits, targets)?;
    if reduction == Reduction::Mean {
        return x.cross_entropy(targets);
    }
    reduction.of(x.cross_entropy_each(targets, IGNORED)?)
}

/// [`cross_entropy`] with PyTorch's `label_smoothing`: that share of each target, from 0 to 1, is
/// spread evenly over all the classes.
#[doc = example!(
    "let logits = Tensor::from_array([[900f32, 0.]], &device)?;",
    "let targets = Tensor::from_array([0i64], &device)?;",
    "let loss = loss::smoothed_cross_entropy(&logits, &targets, 0.5, loss::Reduction::Mean)?;",
    "assert_eq!(loss.item::<f32>()?, 225.);",
)]
pub fn smoothed_cross_entropy(
    logits: &Tensor,
    targets: &Tensor,
    smoothing: f64,
    reduction: Reduction,
) -> Result<Tensor> {
    const NAME: &str = "smoothed_cross_entropy";
    let usable = (0.0..=1.0).contains(&smoothing);
    ensure!(usable, Argument, NAME, "smoothing is {smoothing}; it must be from 0 to 1");
    let (x, axis) = (per_class(NAME, logits, targets)?, targets.rank().min(1));
    let mut losses = x.cross_entropy_each(targets, IGNORED)?;
    let counted = targets.cast(DType::I64)?.ne(IGNORED)?;
    // Without smoothing, a logit of minus infinity must not count.
    if smoothing > 0.0 {
        let even = counted.where_cond(x.log_softmax(axis)?.mean([axis])?, 0)?;
        losses = losses.try_mul(1.0 - smoothing)?.try_sub(even.try_mul(smoothing)?)?;
    }
    match reduction {
        Reduction::Mean => losses.sum_all()?.try_div(counted.cast(x.dtype())?.sum_all()?),
        _ => reduction.of(losses),
    }
}

/// `x` widened, if it has a line of classes for each target.
fn per_class(op: &str, x: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let others = x.shape().iter().enumerate().filter(|size| size.0 != targets.rank().min(1));
    ensure!(
        x.rank() == targets.rank() + 1 && others.map(|size| size.1).eq(targets.shape()),
        Shape,
        op,
        "expected [batch, classes, ..] and [batch, ..], got {} and {}",
        describe(x),
        describe(targets)
    );
    widen(op, x)
}

fn widen(op: &str, x: &Tensor) -> Result<Tensor> {
    ensure!(x.dtype().is_float(), DType, op, "does not take {}; call cast first", describe(x));
    if x.dtype().is_half() { x.cast(DType::F32) } else { Ok(x.clone()) }
}

fn pair(op: &str, output: &Tensor, target: &Tensor) -> Result<[Tensor; 2]> {
    let fits = output.shape() == target.shape();
    ensure!(
        fits,
        Shape,
        op,
        "shapes differ: output {}, target {}",
        describe(output),
        describe(target)
    );
    Ok([widen(op, output)?, widen(op, target)?])
}

fn difference(op: &str, output: &Tensor, target: &Tensor) -> Result<Tensor> {
    let [output, target] = pair(op, output, target)?;
    output.try_sub(target)
}
