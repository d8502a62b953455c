//! The table of workloads. A new op takes a function here and a line in `peers/pytorch.py`.

mod network;
mod products;

use std::collections::HashSet;

use tercet::{DeviceKind, Result, Tensor};
use tercet_bench_report::Work;

use self::network::{attention, conv, decode, depthwise};
use self::products::{batched_matmul, matmul, matvec};
use crate::Workload;
use crate::input::Float::{Bf16, F16, F32};
use crate::input::{Input, Values};
use crate::workload::Action::{self, InPlace, Pure, Replayed};

/// Every row, at the sizes for that kind of device with each side divided by `shrink`.
pub fn workloads(kind: DeviceKind, shrink: usize) -> Vec<Workload> {
    let divisor = shrink.saturating_mul(if kind == DeviceKind::Cpu { 2 } else { 1 });
    // At least two, which leaves room for an odd twin.
    let side = |full: usize| (full / divisor).max(2);
    let (n, m) = (side(8192), side(4096));
    let rows = Rows { table: side(32768), picked: side(65536), width: side(768), skewed: false };
    let odd_rows = Rows { width: rows.width - 1, ..rows };
    let skewed_rows = Rows { skewed: true, ..rows };
    let heads @ [batch, _, tokens, features] = [4, 32, 2048, 128].map(side);
    let odd_heads = [batch, heads[1], tokens - 1, features];
    let images @ [count, channels, size] = [32, 128, 56].map(side);
    let odd_images = [count, channels - 1, size - 1];
    let mut table = vec![
        add(n).targets(0.97, 0.9),
        add(n - 1).twin("odd"),
        add(n).transposing(1).twin("transposed"),
        transpose(n).targets(2.6, 2.2),
        transpose(n - 1).twin("odd"),
        and_broadcast(n).targets(2.5, 2.0),
        and_broadcast(n - 1).twin("odd"),
        sum_all(n).targets(0.97, 0.85),
        sum_all(n - 1).twin("odd"),
        sum_all(n).transposing(0).twin("transposed"),
        sum_axis0(n).targets(0.97, 0.85),
        sum_axis0(n - 1).twin("odd"),
        sum_axis1(n).targets(0.97, 0.85),
        sum_axis1(n - 1).twin("odd"),
        sum_axis1(n).transposing(0).twin("transposed"),
        index_add(rows).targets(1.2, 1.0),
        index_add(odd_rows).twin("odd"),
        index_add(skewed_rows).twin("skewed"),
        index_add_in_place(rows).beside("index_add", "index_add_in_place"),
        index_select(rows).targets(0.95, 0.85),
        index_select(odd_rows).twin("odd"),
        index_select(skewed_rows).twin("skewed"),
        fused_chain(n).targets(3.0, 2.8),
        fused_chain(n - 1).twin("odd"),
        squared_error(n),
        squared_error(n - 1).twin("odd"),
        softmax(n).targets(1.4, 1.2),
        softmax(n - 1).twin("odd"),
        layer_norm(n).targets(1.4, 1.2),
        layer_norm(n - 1).twin("odd"),
        cumsum(n).targets(1.8, 1.5),
        cumsum(n - 1).twin("odd"),
        sort(m * m).targets(0.5, 0.35),
        sort(m * m - 1).twin("odd"),
        small_ops(side(16), Pure).targets(3.0, 1.0),
        small_ops(side(16), Replayed).beside("small_ops_1000", "small_ops_replayed"),
        matmul(F32, m, m, m).targets(0.85, 0.7),
        matmul(F32, m - 1, m - 1, m - 1).twin("odd"),
        matmul(F32, m, m, m).transposing(0).twin("transposed_a"),
        matmul(F32, m, m, m).transposing(1).twin("transposed_b"),
        batched_matmul(F32, side(64), side(512)).beside("matmul_f32", "matmul_f32_batched"),
        matmul(F32, side(32), n, n).beside("matmul_f32", "matmul_f32_skinny"),
        matmul(F32, side(64), side(262_144), side(64)).beside("matmul_f32", "matmul_f32_split_k"),
        // These are bound by memory, as the sums with the same traffic are.
        matvec(F32, n, n).transposing(1).beside("sum_axis1", "matvec_f32"),
        matvec(F32, n, n).beside("sum_axis0", "vecmat_f32"),
        matmul(F16, m, m, m).targets(0.5, 0.3),
        matmul(F16, m, m, m).transposing(1).named("matmul_f16_transposed_b").targets(0.5, 0.3),
        matmul(F16, m - 1, m - 1, m - 1).twin("odd"),
        matmul(F16, m, m, m).transposing(0).twin("transposed_a"),
        batched_matmul(F16, side(64), side(512)).beside("matmul_f16", "matmul_f16_batched"),
        matmul(F16, side(32), n, n).transposing(1).beside("matmul_f16", "matmul_f16_skinny"),
        matmul(Bf16, m, m, m).beside("matmul_f16", "matmul_bf16"),
        matvec(F16, m, side(32768)).transposing(1).targets(1.0, 0.9),
        matvec(F16, m - 1, side(32768) - 1).transposing(1).twin("odd"),
        attention(F16, heads).targets(0.35, 0.15),
        attention(F16, odd_heads).twin("odd"),
        attention(Bf16, heads).beside("attention", "attention_bf16"),
        attention(F32, heads),
        attention(F32, odd_heads).twin("odd"),
        decode([batch, side(8), n, features]),
        decode([batch, side(8), n - 1, features]).twin("odd"),
        conv(F16, images).targets(0.4, 0.25),
        conv(F16, odd_images).twin("odd"),
        conv(F32, images),
        conv(F32, odd_images).twin("odd"),
        depthwise([count, 4 * channels, size]),
        depthwise([count, 4 * channels - 1, size - 1]).twin("odd"),
    ];
    // Most processors have no arithmetic in half types, and there PyTorch's takes minutes.
    table.retain(|row| kind != DeviceKind::Cpu || !matches!(row.work(), Work::HalfFlops(_)));
    table
}

fn squares(count: usize, n: usize) -> Vec<Input> {
    vec![Input::floats(&[n, n]); count]
}

fn add(n: usize) -> Workload {
    let run = Pure(|x| x[0].try_add(&x[1]));
    Workload::new("add", squares(2, n), &[n, n], run, |x, i| x[0].at(i) + x[1].at(i))
}

fn transpose(n: usize) -> Workload {
    let run = Pure(|x| x[0].transpose(0, 1)?.contiguous());
    Workload::new("transpose", squares(1, n), &[n, n], run, |x, i| x[0].at(&[i[1], i[0]]))
}

fn and_broadcast(n: usize) -> Workload {
    let inputs = [Input::new(Values::Bits, &[n, n]), Input::new(Values::Bits, &[1, n])];
    let run = Pure(|x| x[0].logical_and(&x[1]));
    Workload::new("and_broadcast", inputs, &[n, n], run, |x, i| x[0].at(i) * x[1].at(&[0, i[1]]))
}

fn sum_all(n: usize) -> Workload {
    let run = Pure(|x| x[0].sum_all());
    Workload::new("sum_all", squares(1, n), &[], run, |x, _| x[0].elements().sum())
}

fn sum_axis0(n: usize) -> Workload {
    Workload::new("sum_axis0", squares(1, n), &[n], Pure(|x| x[0].sum([0])), |x, i| {
        (0..x[0].size(0)).map(|row| x[0].at(&[row, i[0]])).sum()
    })
}

fn sum_axis1(n: usize) -> Workload {
    Workload::new("sum_axis1", squares(1, n), &[n], Pure(|x| x[0].sum([1])), |x, i| {
        (0..x[0].size(1)).map(|column| x[0].at(&[i[0], column])).sum()
    })
}

/// `picked` rows of a table of `table` rows.
#[derive(Clone, Copy)]
struct Rows {
    table: usize,
    picked: usize,
    width: usize,
    skewed: bool,
}

impl Rows {
    /// The table, the indices, and a row for each index.
    fn inputs(self) -> [Input; 3] {
        let Self { table, picked, width, skewed } = self;
        let indices = Input::new(Values::Indices { bound: table, skewed }, &[picked]);
        [Input::floats(&[table, width]), indices, Input::floats(&[picked, width])]
    }

    /// The indices, a row for each, and `passes` over the rows of the table that they name.
    fn traffic(self, indices: &Input, passes: usize) -> Work {
        let named: HashSet<_> = indices.elements().map(|row| row as usize).collect();
        let rows = self.picked + passes * named.len();
        Work::Bytes((indices.bytes() + rows * self.width * size_of::<f32>()) as u64)
    }
}

fn added_rows(x: &[Input], i: &[usize]) -> f64 {
    let hits = x[1].elements().enumerate().filter(|&(_, row)| row as usize == i[0]);
    x[0].at(i) + hits.map(|(source, _)| x[2].at(&[source, i[1]])).sum::<f64>()
}

fn index_add(rows: Rows) -> Workload {
    let run = Pure(|x| x[0].index_add(0, &x[1], &x[2]));
    Workload::new("index_add", rows.inputs(), &[rows.table, rows.width], run, added_rows)
}

fn index_add_in_place(rows: Rows) -> Workload {
    let run = InPlace(|table, x| table.into_index_add(0, &x[0], &x[1]));
    Workload::new("index_add_", rows.inputs(), &[rows.table, rows.width], run, added_rows)
        .counting(|x| rows.traffic(&x[1], 2))
}

fn index_select(rows: Rows) -> Workload {
    let [table, indices, _] = rows.inputs();
    let run = Pure(|x| x[0].index_select(0, &x[1]));
    Workload::new("index_select", [table, indices], &[rows.picked, rows.width], run, |x, i| {
        x[0].at(&[x[1].at(&i[..1]) as usize, i[1]])
    })
    .counting(|x| rows.traffic(&x[1], 1))
}

fn fused_chain(n: usize) -> Workload {
    // One expression, because an intermediate that still has a name is stored.
    let run = Pure(|x| Ok((&x[0] * &x[1] + &x[2]).tanh()? * &x[0] + 1.0));
    Workload::new("fused_chain", squares(3, n), &[n, n], run, |x, i| {
        (x[0].at(i) * x[1].at(i) + x[2].at(i)).tanh() * x[0].at(i) + 1.0
    })
}

fn squared_error(n: usize) -> Workload {
    let run = Pure(|x| ((&x[0] - &x[1]) * (&x[0] - &x[1])).sum_all());
    Workload::new("squared_error", squares(2, n), &[], run, |x, _| {
        x[0].elements().zip(x[1].elements()).map(|(a, b)| (a - b) * (a - b)).sum()
    })
}

/// The mean of `term` over the row of a matrix that `index` is in.
fn row_mean(x: &Input, index: &[usize], term: impl Fn(f64) -> f64) -> f64 {
    (0..x.size(1)).map(|column| term(x.at(&[index[0], column]))).sum::<f64>() / x.size(1) as f64
}

fn softmax(n: usize) -> Workload {
    Workload::new("softmax", squares(1, n), &[n, n], Pure(|x| x[0].softmax(-1)), |x, i| {
        x[0].at(i).exp() / (row_mean(&x[0], i, f64::exp) * x[0].size(1) as f64)
    })
}

fn layer_norm(n: usize) -> Workload {
    const EPS: f64 = 1e-5;
    let inputs = [Input::floats(&[n, n]), Input::floats(&[n]), Input::floats(&[n])];
    let run = Pure(|x| x[0].layer_norm(x[1].shape(), Some(&x[1]), Some(&x[2]), EPS));
    Workload::new("layer_norm", inputs, &[n, n], run, |x, i| {
        let mean = row_mean(&x[0], i, |value| value);
        let variance = row_mean(&x[0], i, |value| (value - mean).powi(2));
        (x[0].at(i) - mean) / (variance + EPS).sqrt() * x[1].at(&i[1..]) + x[2].at(&i[1..])
    })
}

fn cumsum(n: usize) -> Workload {
    Workload::new("cumsum", squares(1, n), &[n, n], Pure(|x| x[0].cumsum(1)), |x, i| {
        (0..=i[1]).map(|column| x[0].at(&[i[0], column])).sum()
    })
}

fn sort(len: usize) -> Workload {
    // The step that gives the values writes their positions too.
    let run = Pure(|x| Ok(x[0].sort(0, false)?.0));
    Workload::new("sort", [Input::floats(&[len])], &[len], run, |x, i| x[0].ranked(i[0]))
        .counting(|x| Work::Bytes((2 * x[0].bytes() + len * size_of::<i64>()) as u64))
}

type Function = fn(&[Tensor]) -> Result<Tensor>;

fn small_ops(n: usize, action: fn(Function) -> Action) -> Workload {
    const ROUNDS: usize = 500;
    // Positive weights with a gain of two settle far from zero. With signed ones the values would
    // be chaotic, which cannot be checked, or decay to subnormals, which are slow.
    let positive = |width| Input::new(Values::Uniform { low: 0.0, width, float: F32 }, &[n, n]);
    let inputs = [positive(1.0), positive(4.0 / n as f32)];
    let run = action(|x| (0..ROUNDS).try_fold(x[0].clone(), |y, _| y.matmul(&x[1])?.tanh()));
    Workload::new("small_ops_1000", inputs, &[n, n], run, |x, i| {
        let n = x[0].size(0);
        let weights: Vec<_> = x[1].elements().collect();
        let mut row: Vec<_> = (0..n).map(|k| x[0].at(&[i[0], k])).collect();
        for _ in 0..ROUNDS {
            let product = |j| (0..n).map(|k| row[k] * weights[k * n + j]).sum::<f64>();
            row = (0..n).map(|j| product(j).tanh()).collect();
        }
        row[i[1]]
    })
    .multiplying(ROUNDS * n * n * n)
}
