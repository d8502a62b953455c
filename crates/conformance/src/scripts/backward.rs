//! The fast gradients beside their definitions, at sizes that the fixtures cannot hold.

use tercet::DType::{self, BF16, F16, F32};
use tercet::{Attention, Device, Generator, Result, Tensor};

use super::array;
use crate::case::{Case, Focus, Verdict};
use crate::gradients::expect;
use crate::transfer::check;

/// The heads of queries and of keys, the queries, the keys, the features and the values' columns.
type Heads = [usize; 6];

#[derive(Clone, Copy, Debug)]
enum Sight {
    All,
    Causal(isize),
    /// A mask of `bool`, which leaves some rows blind.
    Holes,
    Biased,
}

pub fn cases() -> Vec<Case> {
    let calls = [
        (F32, [2, 2, 150, 150, 64, 64], Sight::Causal(0)),
        (F32, [6, 2, 37, 131, 35, 70], Sight::Causal(90)),
        (F32, [2, 1, 70, 67, 16, 9], Sight::Causal(-5)),
        (F32, [1, 1, 5, 9, 256, 256], Sight::All),
        (F32, [4, 2, 33, 70, 24, 24], Sight::Holes),
        (F16, [2, 2, 66, 80, 128, 128], Sight::Biased),
        (BF16, [4, 1, 40, 40, 33, 32], Sight::Causal(0)),
    ];
    let of_attention = calls.map(|(dtype, heads, sight)| {
        let name = format!("gradients of {dtype}{heads:?}, {sight:?}");
        Case::script("attention", name, move |d| attention(dtype, heads, sight, d)).needs(dtype)
    });
    let rows =
        [(F32, [70, 768]), (F32, [3, 5003]), (F32, [300, 3]), (F16, [9, 520]), (BF16, [5, 33])];
    let of_norms = rows.map(|(dtype, shape)| {
        let name = format!("gradients of {dtype}{shape:?}");
        Case::script("norm", name, move |d| norms(dtype, shape, d)).needs(dtype)
    });
    of_attention.into_iter().chain(of_norms).map(|case| case.focus(Focus::Kernels)).collect()
}

fn draw(shape: &[usize], dtype: DType, seed: u64, device: &Device) -> Result<Tensor> {
    let x = Tensor::uniform(-1.0, 1.0, shape, dtype, &mut Generator::new(seed), device)?;
    x.submit().map(|()| x)
}

fn attention(dtype: DType, sizes: Heads, sight: Sight, device: &Device) -> Verdict {
    let [heads, shared, queries, keys, features, width] = sizes;
    // As in a model, the heads lie inside the rows.
    let operand = |heads, lines, len, seed| {
        draw(&[2, lines, heads, len], dtype, seed, device)?.transpose(1, 2)
    };
    let inputs = [
        operand(heads, queries, features, 1)?,
        operand(shared, keys, features, 2)?,
        operand(shared, keys, width, 3)?,
    ];
    let noise = draw(&[queries, keys], dtype, 4, device)?;
    let (mask, options) = match sight {
        Sight::All => (None, Attention::new().scale(-0.2)),
        Sight::Causal(offset) => (None, Attention::new().causal_offset(offset)),
        Sight::Holes => (Some(noise.gt(&noise.narrow(1, 0, 1)?.try_mul(2)?)?), Attention::new()),
        Sight::Biased => (Some(noise), Attention::new()),
    };
    agree(&inputs, |x| x[0].scaled_dot_product_attention(&x[1], &x[2], mask.as_ref(), options))
}

fn norms(dtype: DType, [rows, len]: [usize; 2], device: &Device) -> Verdict {
    let x = draw(&[rows, len], dtype, 1, device)?;
    let inputs = [x, draw(&[len], dtype, 2, device)?, draw(&[len], dtype, 3, device)?];
    agree(&inputs, |x| x[0].layer_norm([len], Some(&x[1]), Some(&x[2]), 0.01))?;
    agree(&inputs[..1], |x| x[0].flip([1])?.rms_norm([len], None, 0.01))
}

/// Checks that the gradients of `op` are the same with fast ops and without.
fn agree(inputs: &[Tensor], op: impl Fn(&[Tensor]) -> Result<Tensor>) -> Verdict {
    let (device, dtype) = (inputs[0].device(), inputs[0].dtype());
    let gradients = |fusion| -> Verdict<Vec<Tensor>> {
        device.set_fusion(fusion);
        let tracked = Vec::from_iter(inputs.iter().map(Tensor::requires_grad));
        let y = op(&tracked)?;
        let grads = y.try_mul(draw(y.shape(), dtype, 9, device)?)?.sum_all()?.backward()?;
        let of = |x| {
            let grad = grads.get(x).ok_or("no gradient")?;
            grad.submit()?;
            Ok(grad.clone())
        };
        tracked.iter().map(of).collect()
    };
    for (defined, fast) in gradients(false)?.iter().zip(gradients(true)?) {
        let values = Vec::from_iter(defined.cast(F32)?.to_vec::<f32>()?.into_iter().map(f64::from));
        check(&fast, &expect(array(dtype, defined.shape(), &values), dtype), &[])?;
    }
    Ok(())
}
