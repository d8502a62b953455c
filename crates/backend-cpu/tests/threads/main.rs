//! Steps that are large enough to be cut up give the right values, and the same bits at every
//! thread count.

mod attention;
mod conv;
mod floats;
mod programs;
mod quant;

use tercet_backend_cpu::{Cpu, SimdLevel};
use tercet_core::{
    Backend, DType, Element, ErrorKind, Extreme, Layout, Program, ReduceOp, ScalarOp, Shape, Step,
    View,
};

fn empty(cpu: &Cpu, dtype: DType, shape: &[usize]) -> View {
    let layout = Layout::contiguous(Shape::new("test", shape).unwrap());
    View { buffer: cpu.allocate(layout.count() * dtype.size()).unwrap(), dtype, layout }
}

fn view<T: Element>(cpu: &Cpu, values: &[T], shape: &[usize]) -> View {
    let view = empty(cpu, T::DTYPE, shape);
    cpu.write(&view.buffer, bytemuck::cast_slice(values)).unwrap();
    view
}

fn transposed(view: &View) -> View {
    view.with_layout(view.layout.permute(&[1, 0]))
}

fn read<T: bytemuck::Pod>(cpu: &Cpu, view: &View) -> Vec<T> {
    let mut values = vec![T::zeroed(); view.buffer.size() / size_of::<T>()];
    cpu.read(&view.buffer, 0, bytemuck::cast_slice_mut(&mut values)).unwrap();
    values
}

/// Values in `[0, 1)` whose sums round, so that their order shows.
fn noise(count: usize) -> Vec<f32> {
    let hash =
        |i: u64| (i.wrapping_mul(i ^ 0x5bd1_e995).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f32;
    (0..count as u64).map(|i| hash(i) / 16_777_216.0).collect()
}

/// Checks the last output of the step that `make` builds, at each SIMD level and thread count.
fn check(name: &str, expected: &[f64], make: impl Fn(&Cpu) -> tercet_core::Result<Step> + Sync) {
    for level in [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512] {
        let cpu = Cpu::with_simd_limit(level);
        let mut tolerance = 0.0;
        let [one, two, five] = [1, 2, 5].map(|threads| -> Vec<f64> {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let steps = [make(&cpu).unwrap()];
            pool.install(|| cpu.run(&steps)).unwrap();
            let output = steps[0].outputs().last().unwrap();
            match output.dtype {
                DType::I64 => read::<i64>(&cpu, output).into_iter().map(|i| i as f64).collect(),
                dtype => {
                    tolerance = floats::tolerance(dtype);
                    read(&cpu, &floats::cast(&cpu, output, DType::F64))
                }
            }
        });
        assert!(one == two && one == five, "{name} depends on the thread count at {level}");
        assert_eq!(one.len(), expected.len(), "{name}");
        for (index, (got, wanted)) in one.iter().zip(expected).enumerate() {
            let close = (got - wanted).abs() <= tolerance * wanted.abs();
            assert!(close, "{name} at {level}: element {index} is {got}, not {wanted}");
        }
    }
}

const EXTENTS: [[usize; 3]; 8] = [
    [1, 300_001, 1],
    [301, 700, 1],
    [20_001, 10, 1],
    [2, 40_001, 3],
    [2, 1001, 100],
    [1, 131, 4200],
    [1, 600, 1101],
    [9001, 5, 4],
];

/// The running results of `step` along the middle axis.
fn running<A: Copy>(
    values: &[f32],
    [_, len, inner]: [usize; 3],
    start: A,
    step: impl Fn(A, usize, f64) -> A,
) -> Vec<A> {
    let mut results = Vec::with_capacity(values.len());
    for (index, &value) in values.iter().enumerate() {
        let row = index / inner % len;
        let before = if row == 0 { start } else { results[index - inner] };
        results.push(step(before, row, value.into()));
    }
    results
}

fn last_rows<A: Copy>(results: &[A], [_, len, inner]: [usize; 3]) -> Vec<A> {
    results.chunks(len * inner).flat_map(|block| &block[(len - 1) * inner..]).copied().collect()
}

#[test]
fn reductions_and_scans() {
    for shape in EXTENTS {
        let (values, kept) = (noise(shape.iter().product()), [shape[0], shape[2]]);
        let sums = running(&values, shape, 0.0, |sum, _, value| sum + value);
        check(&format!("cumsum of {shape:?}"), &sums, |cpu| {
            Step::scan(ReduceOp::Sum, view(cpu, &values, &shape), 1, empty(cpu, DType::F32, &shape))
        });
        check(&format!("sum of {shape:?}"), &last_rows(&sums, shape), |cpu| {
            Step::reduce(
                ReduceOp::Sum,
                view(cpu, &values, &shape),
                &[1],
                empty(cpu, DType::F32, &kept),
            )
        });
        let ties: Vec<f32> = values.iter().map(|value| (value * 50_000.0).floor()).collect();
        let best =
            running(
                &ties,
                shape,
                (-1.0, 0),
                |best, row, value| if value > best.0 { (value, row) } else { best },
            );
        let positions: Vec<f64> =
            last_rows(&best, shape).iter().map(|best| best.1 as f64).collect();
        check(&format!("argmax of {shape:?}"), &positions, |cpu| {
            Step::arg_reduce(
                Extreme::Max,
                view(cpu, &ties, &shape),
                &[1],
                empty(cpu, DType::I64, &kept),
            )
        });
    }
}

/// `a += flip(b) * position`, with `b` repeated down each matrix. Chunks end inside a matrix, and
/// with the second shape inside a row.
#[test]
fn pointwise_with_broadcast_rows() {
    for shape @ [outer, rows, columns] in [[5, 101, 300], [3, 2, 70_001]] {
        let (a, b) = (noise(outer * rows * columns), noise(outer * columns));
        let factor = |i: usize| b[(outer - 1 - i / columns / rows) * columns + i % columns];
        let expected = Vec::from_iter((0..a.len()).map(|i| f64::from(a[i] + factor(i) * i as f32)));
        check(&format!("rows of {shape:?}"), &expected, |cpu| {
            let mut program = Program::default();
            let [term, factor] = [program.input(DType::F32)?, program.input(DType::F32)?];
            let position = program.apply(ScalarOp::Position, &[], DType::I64)?;
            let position = program.apply(ScalarOp::Cast, &[position], DType::F32)?;
            let product = program.apply(ScalarOp::Mul, &[factor, position], DType::F32)?;
            let sum = program.apply(ScalarOp::Add, &[term, product], DType::F32)?;
            program.output(sum)?;
            let (a, b) = (view(cpu, &a, &shape), view(cpu, &b, &[outer, 1, columns]));
            let flipped = b.layout.slice(0, outer - 1, outer, -1);
            let b = b.with_layout(flipped.broadcast_to("test", a.layout.shape())?);
            Step::pointwise(program, vec![a.clone(), b], vec![a])
        });
    }
}

#[test]
fn pointwise_with_a_transposed_operand() {
    for [rows, columns] in [[301, 523], [5001, 33], [3, 50_001]] {
        let (values, shape) = (noise(rows * columns), [rows, columns]);
        let sum = |i: usize| f64::from(values[i] + values[i % columns * rows + i / columns]);
        check(
            &format!("add of {shape:?}"),
            &(0..values.len()).map(sum).collect::<Vec<_>>(),
            |cpu| {
                let mut program = Program::default();
                let terms = [program.input(DType::F32)?, program.input(DType::F32)?];
                let sum = program.apply(ScalarOp::Add, &terms, DType::F32)?;
                program.output(sum)?;
                let (a, b) = (view(cpu, &values, &shape), view(cpu, &values, &[columns, rows]));
                Step::pointwise(program, vec![a.clone(), transposed(&b)], vec![a])
            },
        );
    }
}

#[test]
fn products() {
    for [m, k, n] in [
        [131, 530, 275],
        [55, 1024, 275],
        [7, 20_001, 9],
        [1, 1001, 300],
        [1, 200, 2101],
        [300, 1001, 1],
        [1, 300_000, 1],
        [3, 700, 512],
    ] {
        let (a, b) = (noise(m * k), noise(k * n));
        for flip in [false, true] {
            let term = |row: usize, i: usize, column: usize| match flip {
                false => f64::from(a[row * k + i]) * f64::from(b[i * n + column]),
                true => f64::from(a[i * m + row]) * f64::from(b[column * k + i]),
            };
            let expected: Vec<f64> =
                (0..m * n).map(|at| (0..k).map(|i| term(at / n, i, at % n)).sum()).collect();
            check(&format!("matmul of {m}x{k}x{n}, transposed {flip}"), &expected, |cpu| {
                let matrix = |values, rows, columns| match flip {
                    false => view(cpu, values, &[rows, columns]),
                    true => transposed(&view(cpu, values, &[columns, rows])),
                };
                Step::matmul(matrix(&a, m, k), matrix(&b, k, n), empty(cpu, DType::F32, &[m, n]))
            });
        }
    }
}

#[test]
fn scatters_and_gathers_with_skewed_indices() {
    for ([outer, len, inner], bound) in [
        ([2, 3001, 50], 400),
        ([1, 150_001, 1], 100_000),
        ([2, 40_001, 3], 300),
        ([1, 200, 4200], 5),
    ] {
        let (source, target) = (noise(outer * len * inner), noise(outer * bound * inner));
        let skewed = |value: &f32| (value * value * bound as f32) as i64;
        let indices: Vec<i64> = noise(len).iter().map(skewed).collect();
        let place = |at: usize| {
            (at / inner / len * bound + indices[at / inner % len] as usize) * inner + at % inner
        };
        let (long, short) = ([outer, len, inner], [outer, bound, inner]);
        for join in [Some(ReduceOp::Sum), None] {
            let mut expected: Vec<f64> = target.iter().map(|&value| value.into()).collect();
            for (at, &value) in source.iter().enumerate() {
                expected[place(at)] = join.map_or(0.0, |_| expected[place(at)]) + f64::from(value);
            }
            check(&format!("scatter {join:?} of {long:?}"), &expected, |cpu| {
                let (source, indices) = (view(cpu, &source, &long), view(cpu, &indices, &[len]));
                Step::scatter("test", join, source, 1, indices, view(cpu, &target, &short))
            });
        }
        let expected: Vec<f64> = (0..source.len()).map(|at| target[place(at)].into()).collect();
        check(&format!("gather of {long:?}"), &expected, |cpu| {
            let (mut indices, output) =
                (view(cpu, &indices, &[len, 1]), empty(cpu, DType::F32, &long));
            indices.layout = indices.layout.broadcast_to("test", output.layout.shape())?;
            Step::gather("test", view(cpu, &target, &short), 1, indices, output)
        });
    }
}

#[test]
fn a_scatter_with_a_bad_index_writes_nothing() {
    let cpu = Cpu::new();
    let (source, target) = (view(&cpu, &[1f32; 3], &[3]), view(&cpu, &[5f32; 2], &[2]));
    let indices = view(&cpu, &[0i64, 1, 2], &[3]);
    let step = Step::scatter("test", Some(ReduceOp::Sum), source, 0, indices, target.clone());
    assert_eq!(cpu.run(&[step.unwrap()]).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(read::<f32>(&cpu, &target), [5.0; 2]);
}

#[test]
fn sorts() {
    for shape in [[1, 200_001], [30, 2001], [500, 50]] {
        let values: Vec<f32> =
            noise(shape[0] * shape[1]).iter().map(|value| (value * 9e4).floor() - 4e4).collect();
        let order = |row: &[f32]| {
            let mut order: Vec<usize> = (0..row.len()).collect();
            order.sort_by(|&a, &b| row[b].total_cmp(&row[a]));
            order.into_iter().map(|position| position as f64)
        };
        check(
            &format!("sort of {shape:?}"),
            &values.chunks(shape[1]).flat_map(order).collect::<Vec<_>>(),
            |cpu| {
                let outputs = (empty(cpu, DType::F32, &shape), empty(cpu, DType::I64, &shape));
                Step::sort(true, view(cpu, &values, &shape), outputs.0, outputs.1)
            },
        );
    }
}

#[test]
fn softmax_and_norm() {
    for shape @ [_, len] in [[20_001, 10], [301, 700], [3, 100_003]] {
        let values = noise(shape.iter().product());
        let shares = |term: fn(f64) -> f64| -> Vec<f64> {
            let of_row = |row: &[f32]| {
                let total: f64 = row.iter().map(|&value| term(value.into())).sum();
                row.iter().map(|&value| term(value.into()) / total).collect::<Vec<_>>()
            };
            values.chunks(len).flat_map(of_row).collect()
        };
        check(&format!("softmax of {shape:?}"), &shares(f64::exp), |cpu| {
            Step::softmax(false, view(cpu, &values, &shape), empty(cpu, DType::F32, &shape))
        });
        let unit: Vec<_> = shares(|x| x * x).iter().map(|x| (x * len as f64).sqrt()).collect();
        check(&format!("RMS norm of {shape:?}"), &unit, |cpu| {
            let (input, output) = (view(cpu, &values, &shape), empty(cpu, DType::F32, &shape));
            Step::norm(len, false, 0.0, input, [None, None], output)
        });
    }
}
