//! The gradients of attention. The scores are formed again, inside a kernel or else for a block of
//! queries at a time, so memory is linear in the length of the sequence.

use std::array::from_fn;

use tercet_core::{DType, DeviceKind, FastOp, MAX_RANK, Result, Shape, Step};

use crate::Tensor;
use crate::autodiff::{Flow, Rule, is_recording};
use crate::axis::Axes;
use crate::eval::{Handle, Output};
use crate::ops::gradients::{NAME, start, sum_to, wide, zeros};
use crate::ops::map::cast;
use crate::ops::network::{is_fast, scratch_len};

/// The most queries in a block under a causal mask. Each block skips the keys after its last.
const CAUSAL_BLOCK: usize = 256;

/// Of a call whose arguments have been checked. `None` is the usual scale.
pub(in crate::ops::network) fn attention(
    y: Tensor,
    [query, key, value]: [&Tensor; 3],
    mask: Option<&Tensor>,
    causal_offset: Option<isize>,
    scale: Option<f64>,
) -> Tensor {
    let [queries, keys] = [query, key].map(|x| from_end(x, 2) as isize);
    let heads = |x: &Tensor| if x.rank() > 2 { from_end(x, 3) } else { 1 };
    let call = Call {
        group: heads(&y) / heads(key).max(heads(value)).max(1),
        operands: [query, key, value].map(Tensor::clone),
        mask: mask.cloned(),
        causal_offset: causal_offset.map(|offset| offset.clamp(-queries, keys)),
        scale: scale.unwrap_or_else(|| (from_end(query, 1).max(1) as f64).sqrt().recip()),
    };
    let inputs = [Some(query), Some(key), Some(value), mask];
    Rule::new(y).keeping_result().joint(inputs, move |flow| call.pull(flow))
}

fn from_end(x: &Tensor, place: usize) -> usize {
    x.shape()[x.rank() - place]
}

/// The shape of `x` with other sizes for its last two axes.
fn with_matrix(x: &Tensor, matrix: [usize; 2]) -> Axes {
    x.shape()[..x.rank().saturating_sub(2)].iter().copied().chain(matrix).collect()
}

struct Call {
    operands: [Tensor; 3],
    mask: Option<Tensor>,
    /// The number of heads of queries that share one of keys and values.
    group: usize,
    causal_offset: Option<isize>,
    scale: f64,
}

/// Some neighbouring queries.
#[derive(Clone, Copy)]
struct Block {
    start: usize,
    len: usize,
    /// The last key that the first query sees.
    first: isize,
    /// The number of keys that any of them sees, or one if that is none.
    seen: usize,
}

impl Call {
    fn pull(&self, flow: &mut Flow<'_>) -> Result<()> {
        let inputs = || self.operands.iter().chain(&self.mask).enumerate();
        let (y, keys) = (flow.result(), from_end(&self.operands[1], 2));
        if y.numel() == 0 || keys == 0 {
            return inputs().try_for_each(|(i, x)| flow.give(i, |_| zeros(y, x.shape())));
        }
        if self.has_steps(flow) {
            return self.pull_in_steps(flow);
        }
        let (queries, each) = (from_end(y, 2), with_matrix(y, [1, keys]).iter().product::<usize>());
        let room = scratch_len(NAME, y, each * queries)? / each;
        let most = room.clamp(1, self.causal_offset.map_or(usize::MAX, |_| CAUSAL_BLOCK));
        let most = queries.div_ceil(queries.div_ceil(most));

        // Blocks add to the gradients of keys and values, and fill rows of the others.
        let mut parts: [Vec<Tensor>; 4] = Default::default();
        for first_query in (0..queries).step_by(most) {
            let len = most.min(queries - first_query);
            let first = self.causal_offset.map_or(keys as isize, |i| i + first_query as isize);
            let seen = len.saturating_add_signed(first).clamp(1, keys);
            for (input, part) in self.block(flow, Block { start: first_query, len, first, seen })? {
                let sum = parts[input].pop_if(|_| matches!(input, 1 | 2));
                parts[input].push(sum.into_iter().try_fold(part, |part, sum| sum.try_add(part))?);
            }
            if most < queries {
                parts.iter().filter_map(|parts| parts.last()).try_for_each(start)?;
            }
        }
        inputs().try_for_each(|(input, x)| {
            flow.give(input, |_| {
                let whole = match &parts[input][..] {
                    [only] => only.clone(),
                    rows => Tensor::cat(rows, -2)?,
                };
                cast(NAME, &sum_to(&whole, x.shape())?, x.dtype())
            })
        })
    }

    /// Whether the backend's own steps serve. They have no history, give nothing for a mask, and
    /// sum over no broadcast but that of a group of heads.
    fn has_steps(&self, flow: &Flow<'_>) -> bool {
        let ([query, key, value], y) = (&self.operands, flow.result());
        let leading =
            |x: &Tensor, own: usize| Axes::from_slice(&x.shape()[..x.rank().saturating_sub(own)]);
        let heads = 1..=Step::MAX_GRADIENT_HEAD;
        // A workgroup loops over all the keys, or all the rows of a group. That must outlast neither
        // a desktop's watchdog nor a software driver's limit on a loop.
        let is_software = y.device().info().kind == DeviceKind::SoftwareGpu;
        let longest = from_end(key, 2).max(self.group * from_end(y, 2));
        is_fast(FastOp::AttentionGradient, y)
            && longest <= if is_software { 1 << 14 } else { 1 << 18 }
            && !(is_recording() || flow.wants(3))
            && (3..MAX_RANK).contains(&y.rank())
            && self.operands.iter().all(|x| x.rank() == y.rank() && heads.contains(&from_end(x, 1)))
            && leading(query, 2) == leading(y, 2)
            && leading(key, 2) == leading(value, 2)
            && leading(key, 3) == leading(y, 3)
    }

    fn pull_in_steps(&self, flow: &mut Flow<'_>) -> Result<()> {
        let (&Self { causal_offset, scale, .. }, y, grad) = (self, flow.result(), flow.grad);
        let [query, key, value] = &self.operands;
        let by_query = |len| with_matrix(y, [from_end(y, 2), len]);
        let mask = self.mask.as_ref().map(|mask| mask.broadcast_to(by_query(from_end(key, 2))));
        let mask = mask.transpose()?;
        let step = |of_keys, known: &Tensor, outputs| {
            let operands = [query, key, value, grad, known].into_iter().chain(&mask);
            let operands = operands.map(|x| x.handle.clone());
            let outputs =
                Handle::from_steps(y.device(), operands, outputs, move |inputs, outputs| {
                    let (own, mask) = (from_fn(|i| inputs[i].clone()), inputs.get(5).cloned());
                    let outputs = from_fn(|i| outputs[i].clone());
                    Ok(vec![Step::attention_gradient(
                        scale,
                        causal_offset,
                        of_keys,
                        own,
                        mask,
                        outputs,
                    )?])
                });
            outputs.map(|outputs: [Handle; 2]| outputs.map(Tensor::new))
        };
        let like = |x: &Tensor| Output::New(x.dtype(), x.layout().shape().clone());
        let summaries = Output::New(DType::F32, Shape::new(NAME, &by_query(4))?);
        let [of_queries, summaries] = step(false, y, [like(query), summaries])?;
        let [of_keys, of_values] = step(true, &summaries, [like(key), like(value)])?;
        let mut grads = [of_queries, of_keys, of_values].into_iter().enumerate();
        grads.try_for_each(|(input, grad)| flow.give(input, |_| Ok(grad)))
    }

    /// The block's parts of the gradients that are wanted, in the working type.
    fn block(&self, flow: &Flow<'_>, block: Block) -> Result<Vec<(usize, Tensor)>> {
        let ([query, key, value], y) = (&self.operands, flow.result());
        let Block { start, len, seen, .. } = block;
        let hidden = from_end(key, 2) - seen;
        let rows = |x: &Tensor| wide(&x.narrow(-2, start, len)?);
        let (key, value) = (wide(&key.narrow(-2, 0, seen)?)?, wide(&value.narrow(-2, 0, seen)?)?);
        // A group's queries are the rows of one matrix, so its keys and values are not copied.
        let stacked = |x: &Tensor| {
            let mut shape = with_matrix(y, [len * self.group, from_end(x, 1)]);
            shape.iter_mut().rev().nth(2).into_iter().for_each(|heads| *heads /= self.group);
            x.broadcast_to(with_matrix(y, [len, from_end(x, 1)]))?.reshape(shape)
        };
        let by_query = |x: &Tensor, right: &Tensor| {
            stacked(x)?.matmul(right)?.reshape(with_matrix(y, [len, from_end(right, 1)]))
        };
        let by_key = |x: &Tensor, right: &Tensor| {
            stacked(x)?.transpose(-2, -1)?.matmul(&stacked(right)?)?.pad([0, 0, 0, hidden], 0)
        };

        let (scaled, grad) = (rows(query)?.try_mul(self.scale)?, rows(flow.grad)?);
        let weights = self.weights(by_query(&scaled, &key.transpose(-2, -1)?)?, block)?;
        let mean = grad.try_mul(rows(y)?)?.sum_keepdim([-1])?;
        let slopes =
            by_query(&grad, &value.transpose(-2, -1)?)?.try_sub(mean)?.try_mul(&weights)?;
        let part = |input| match (input, &self.mask) {
            (0, _) => by_query(&slopes, &key)?.try_mul(self.scale),
            (1, _) => by_key(&slopes, &scaled),
            (3, Some(mask)) => {
                sum_to(&slopes, &with_matrix(mask, [len, seen]))?.pad([0, hidden], 0)
            }
            _ => by_key(&weights, &grad),
        };
        (0..4).filter(|&input| flow.wants(input)).map(|input| Ok((input, part(input)?))).collect()
    }

    /// The softmax of the scores that the block sees, or zeros for a query that sees none.
    fn weights(&self, mut scores: Tensor, block: Block) -> Result<Tensor> {
        let Block { start, len, first, seen } = block;
        if let Some(mask) = &self.mask {
            let whole = [0, 1].map(|i| from_end(&self.operands[i], 2));
            let mask = mask.broadcast_to(with_matrix(&scores, whole))?;
            let mask = mask.narrow(-2, start, len)?.narrow(-1, 0, seen)?;
            scores = match mask.dtype() {
                DType::Bool => mask.where_cond(scores, f32::NEG_INFINITY)?,
                _ => scores.try_add(wide(&mask)?)?,
            };
        }
        if first + 1 < seen as isize {
            let range = |from, to| Tensor::arange(from, to, 1, DType::I64, scores.device());
            let limits = range(first, first + len as isize)?.unsqueeze(1)?;
            scores = range(0, seen as isize)?.le(limits)?.where_cond(&scores, f32::NEG_INFINITY)?;
        }
        if self.mask.is_none() && first >= 0 {
            return scores.softmax(-1);
        }
        let is_blind = scores.detach().amax_keepdim([-1])?.eq(f32::NEG_INFINITY)?;
        is_blind.where_cond(0, is_blind.where_cond(0, scores)?.softmax(-1)?)
    }
}
