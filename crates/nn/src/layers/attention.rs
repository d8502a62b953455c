//! Multi-head attention.

use tercet::{Attention, DType, Result, Tensor, Var};

use super::linear::linear;
use super::{Layer, Linear, beside, optional};
use crate::{Init, describe, module};

const NAME: &str = "MultiheadAttention";

/// PyTorch's `MultiheadAttention` with `batch_first`, over `[.., length, width]`.
///
/// Masks and options are those of [`Tensor::scaled_dot_product_attention`]: a mask broadcasts to
/// `[.., heads, queries, keys]`, and `true` means that a query sees a key. That is the opposite of
/// PyTorch's `attn_mask` for this layer. For its `key_padding_mask`, see
/// [`MultiheadAttention::padding_mask`].
#[doc = example!(
    "let attention = MultiheadAttention::new(16, 4, init)?;",
    "let x = Tensor::ones([2, 5, 16], DType::F32, &device)?;",
    "let y = attention.self_attention(&x, None, Attention::new().causal())?;",
    "",
    "let memory = Tensor::ones([2, 9, 16], DType::F32, &device)?;",
    "assert_eq!(attention.forward(&y, &memory, &memory, None, Attention::new())?.shape(), [2, 5, 16]);",
)]
#[derive(Clone, Debug)]
pub struct MultiheadAttention {
    /// `[3 * width, width]`: the projections of queries, keys and values, in that order.
    pub in_proj_weight: Var,
    /// `[3 * width]`.
    pub in_proj_bias: Option<Var>,
    /// Joins the heads.
    pub out_proj: Linear,
    heads: usize,
    width: usize,
}
module!(MultiheadAttention { in_proj_weight, in_proj_bias, out_proj, .. });

impl MultiheadAttention {
    /// A layer that splits `width` features among `heads`. See [`MultiheadAttention`].
    pub fn new(width: usize, heads: usize, init: &mut Init) -> Result<Self> {
        let divides = heads > 0 && width.is_multiple_of(heads);
        ensure!(divides, Shape, NAME, "{heads} heads do not divide a width of {width}");
        let mut out_proj = Linear::new(width, width, init)?;
        out_proj.bias = Some(init.zeros([width])?);
        Ok(Self {
            in_proj_weight: init.xavier_uniform([3 * width, width], 1.0)?,
            in_proj_bias: Some(init.zeros([3 * width])?),
            out_proj,
            heads,
            width,
        })
    }

    /// Drops both biases.
    #[doc = example!(
        "assert_eq!(MultiheadAttention::new(8, 2, init)?.without_bias().parameters().len(), 2);",
    )]
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.without_bias(), ..self }
    }

    /// The mask that hides padding. `is_padding` is PyTorch's `key_padding_mask`: `[.., keys]`, and
    /// `true` at the keys to leave out.
    #[doc = example!(
        "let attention = MultiheadAttention::new(4, 2, init)?;",
        "let x = Tensor::randn([2, 2, 4], DType::F32, &mut tercet::Generator::new(0), &device)?;",
        "let is_padding = Tensor::from_array([[false, true], [false, false]], &device)?;",
        "let mask = MultiheadAttention::padding_mask(&is_padding)?;",
        "let y = attention.self_attention(&x, Some(&mask), Attention::new())?;",
        "",
        "let first = tercet::s![0, ..1];",
        "let unpadded = attention.self_attention(&x.at(first)?, None, Attention::new())?;",
        "assert!(y.at(first)?.allclose(&unpadded, 0.0, 1e-6, false)?.item::<bool>()?);",
    )]
    pub fn padding_mask(is_padding: &Tensor) -> Result<Tensor> {
        let (op, found) = ("padding_mask", || describe(is_padding));
        ensure!(is_padding.dtype() == DType::Bool, DType, op, "expected bool, got {}", found());
        ensure!(is_padding.rank() > 0, Shape, op, "expected [.., keys], got {}", found());
        is_padding.logical_not()?.unsqueeze(-2)?.unsqueeze(-2)
    }

    /// Attends from one sequence to another. See [`MultiheadAttention`].
    pub fn forward(
        &self,
        query: &Tensor,
        key: &Tensor,
        value: &Tensor,
        mask: Option<&Tensor>,
        options: Attention,
    ) -> Result<Tensor> {
        let weight = beside(query, &self.in_proj_weight)?;
        let bias = optional(query, &self.in_proj_bias)?;
        let project = |x, index| {
            let bias = bias.as_ref().map(|bias| self.third(bias, 0, index)).transpose()?;
            linear(NAME, x, &self.third(&weight, 0, index)?, bias)
        };
        self.attend([project(query, 0)?, project(key, 1)?, project(value, 2)?], mask, options)
    }

    /// Attends within one sequence, with one product for all three projections.
    /// See [`MultiheadAttention`].
    pub fn self_attention(
        &self,
        x: &Tensor,
        mask: Option<&Tensor>,
        options: Attention,
    ) -> Result<Tensor> {
        let weight = beside(x, &self.in_proj_weight)?;
        let all = linear(NAME, x, &weight, optional(x, &self.in_proj_bias)?)?;
        let part = |index| self.third(&all, -1, index);
        self.attend([part(0)?, part(1)?, part(2)?], mask, options)
    }

    fn third(&self, x: &Tensor, axis: isize, index: usize) -> Result<Tensor> {
        x.narrow(axis, index * self.width, self.width)
    }

    fn attend(
        &self,
        projected: [Tensor; 3],
        mask: Option<&Tensor>,
        options: Attention,
    ) -> Result<Tensor> {
        let [query, key, value] = projected.map(|x| {
            ensure!(
                x.rank() > 1,
                Shape,
                NAME,
                "expected [.., length, width], got {}",
                describe(&x)
            );
            x.unflatten(-1, [self.heads, self.width / self.heads])?.transpose(-3, -2)
        });
        let heads = query?.scaled_dot_product_attention(&key?, &value?, mask, options)?;
        self.out_proj.forward(&heads.transpose(-3, -2)?.flatten(-2, -1)?)
    }
}
