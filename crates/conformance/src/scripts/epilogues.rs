//! Pointwise work after a matrix product.

use tercet::DType::{self, F16, F32};
use tercet::Device;

use super::{expect, tensor};
use crate::case::{Case, Focus, Verdict};

pub fn cases() -> Vec<Case> {
    // Rows of whole quads, ragged rows, and sums that are long enough for few parts and for many.
    let sizes = [[72, 72, 40], [67, 70, 65], [20, 520, 12], [9, 2600, 7]];
    let of_vectors = [F32, F16].map(|dtype| {
        let name = format!("a gate and a residual after a vector of {dtype}");
        Case::script("matmul", name, move |d| gated(dtype, d)).needs(dtype).focus(Focus::Kernels)
    });
    let case = |dtype, size: [usize; 3]| {
        let name = format!("bias, relu and residual after {dtype}{size:?}");
        Case::script("matmul", name, move |d| layer(dtype, size, d))
            .needs(dtype)
            .focus(Focus::Kernels)
    };
    [F32, F16]
        .into_iter()
        .flat_map(|dtype| sizes.map(|size| case(dtype, size)))
        .chain(of_vectors)
        .collect()
}

/// Small integers keep every sum exact.
fn layer(dtype: DType, [m, k, n]: [usize; 3], device: &Device) -> Verdict {
    let mut rng = fastrand::Rng::with_seed(1);
    let [x, weight, bias, residual] = [2 * m * k, n * k, n, m * n]
        .map(|count| Vec::from_iter((0..count).map(|_| f64::from(rng.i8(-2..=2)))));
    let wanted = (0..2 * m * n).map(|i| {
        let (row, column) = (i / n, i % n);
        let sum: f64 = (0..k).map(|j| x[row * k + j] * weight[column * k + j]).sum();
        (sum + bias[column]).max(0.0) + residual[row % m * n + column]
    });
    let upload = |shape: &[usize], values| tensor(dtype, shape, values, device);
    let weight_t = upload(&[n, k], &weight)?.transpose(0, 1)?;
    let product = || upload(&[2, m, k], &x)?.matmul(&weight_t);
    // One residual for each row can be fused, while one that repeats cannot always be.
    for rows in [m, 2 * m] {
        let residual = tensor(dtype, &[rows / m, m, n], &residual.repeat(rows / m), device)?;
        let y = product()?.try_add(upload(&[n], &bias)?)?.relu()?.try_add(residual)?;
        expect(&y, dtype, &[2, m, n], &Vec::from_iter(wanted.clone()))?;
    }
    Ok(())
}

fn gated(dtype: DType, device: &Device) -> Verdict {
    let (mut rng, [n, k]) = (fastrand::Rng::with_seed(1), [150, 264]);
    let [x, weight, gate, residual] =
        [k, n * k, 3, n].map(|count| Vec::from_iter((0..count).map(|_| f64::from(rng.i8(-2..=2)))));
    let wanted = Vec::from_iter((0..n).map(|i| {
        (0..k).map(|j| x[j] * weight[i * k + j]).sum::<f64>() * gate[i / 50] + residual[n - 1 - i]
    }));
    let upload = |shape: &[usize], values| tensor(dtype, shape, values, device);
    let product = upload(&[n, k], &weight)?.matmul(&upload(&[k], &x)?)?.reshape([3, 50])?;
    let y =
        (product * upload(&[3, 1], &gate)?).try_add(upload(&[3, 50], &residual)?.flip([0, 1])?)?;
    expect(&y, dtype, &[3, 50], &wanted)
}
