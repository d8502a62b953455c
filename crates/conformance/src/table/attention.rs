//! Embeddings and attention.

use tercet::DType::{self, BF16, Bool, F16, F32, F64, I32, I64, U8};
use tercet::{Attention, Result, RotaryPairs, Tensor};

use super::{ALL, FLOATS, INTEGERS, fewer_unless_wide};
use crate::input::{Input, any};
use crate::op::Op;
use crate::oracle::Number::{Float, Int};
use crate::oracle::network::{attention, rotary_embedding, rotary_table};
use crate::oracle::{self, Array};
use crate::sample::{Arg, Sample, sample};

pub fn ops() -> Vec<Op> {
    const TABLE_BOUND: (f64, &str) = (8.0, "1, and as many f64 eps of the angle");
    let either = |(cos, sin), which: &Arg| if flag(which) { sin } else { cos };
    vec![
        Op::new("embedding", ALL, lookups, |x, _| x[1].embedding(&x[0]), |x, _| embedding(x)),
        Op::scaled(
            "rotary_embedding",
            FLOATS,
            |t| fewer_unless_wide(t, rotations(t)),
            |x, a| {
                let pairs =
                    if flag(&a[0]) { RotaryPairs::Interleaved } else { RotaryPairs::HalfSplit };
                x[0].rotary_embedding(&x[1], &x[2], pairs)
            },
            |x, a| rotary_embedding(&x[0], &x[1], &x[2], flag(&a[0])),
            (2.0, "the sum of magnitudes"),
        )
        .shapes(&[F32], heads),
        Op::scaled(
            "rotary_tables",
            INTEGERS,
            |t| tables(t, &[6.into(), 10_000.0.into()]),
            move |x, a| {
                let tables =
                    x[0].rotary_tables(a[2].size(), a[3].number().float(), a[0].dtype())?;
                Ok(either(tables, &a[1]))
            },
            |x, a| {
                let (width, base) = (a[2].size(), a[3].number().float());
                let frequency = |i| 1.0 / base.powf((2 * i) as f64 / width as f64);
                let frequencies: Vec<_> = (0..width / 2).map(frequency).collect();
                rotary_table(&x[0], &frequencies, a[0].dtype(), flag(&a[1]))
            },
            TABLE_BOUND,
        ),
        Op::scaled(
            "rotary_tables_from",
            INTEGERS,
            |t| tables(t, &[1e-7, -0.3, 5.0, 70.0].map(Arg::from)),
            move |x, a| Ok(either(x[0].rotary_tables_from(&floats(&a[2..]), a[0].dtype())?, &a[1])),
            |x, a| rotary_table(&x[0], &floats(&a[2..]), a[0].dtype(), flag(&a[1])),
            TABLE_BOUND,
        ),
        Op::scaled(
            "scaled_dot_product_attention",
            FLOATS,
            |t| fewer_unless_wide(t, small(t)),
            |x, a| attend(&x, a),
            |x, a| attention(x, given(&a[0]).map(|n| n as i64), given(&a[1])),
            (4.0, "the mean of the values' magnitudes, times 1 + a score's"),
        )
        .shapes(&[F32, F16, BF16], layers)
        .shapes(&[F32, F16], blocks),
    ]
}

fn flag(arg: &Arg) -> bool {
    arg.number().is_true()
}

fn floats(args: &[Arg]) -> Vec<f64> {
    args.iter().map(|arg| arg.number().float()).collect()
}

/// `false` stands for an option that is left out.
fn given(arg: &Arg) -> Option<f64> {
    (*arg != Arg::Flag(false)).then(|| arg.number().float())
}

fn attend(x: &[Tensor], a: &[Arg]) -> Result<Tensor> {
    let options =
        given(&a[0]).into_iter().fold(Attention::new(), |o, n| o.causal_offset(n as isize));
    let options = given(&a[1]).into_iter().fold(options, Attention::scale);
    x[0].scaled_dot_product_attention(&x[1], &x[2], x.get(3), options)
}

fn embedding(x: &[Array]) -> Array {
    let rows = oracle::index_select(&x[0], 0, &x[1].reshape(&[x[1].values.len()]));
    rows.reshape(&[&x[1].shape[..], &x[0].shape[1..]].concat())
}

fn lookups(t: DType) -> Vec<Sample> {
    let mut samples = vec![sample!(any(t, [5, 3]), any(I64, [2, 4]).within(-5..5))];
    if matches!(t, F32 | F64) {
        samples.extend([
            sample!(any(t, [5, 3]), any(U8, []).within(0..5)),
            sample!(any(t, [5, 3]).transposed(), any(I32, [3, 2]).within(0..5).transposed()),
            sample!(any(t, [5, 3]), any(I64, [2, 0])),
            sample!(any(t, [5, 2]), any(I64, [2, 1, 2, 1, 1, 1, 2]).within(0..5)),
        ]);
    }
    samples
}

/// Both ways to pair features.
fn both(x: Input, table: Input) -> [Sample; 2] {
    [false, true].map(|interleaved| sample!(x.clone(), table.clone(), table.clone(); interleaved))
}

fn rotations(t: DType) -> Vec<Sample> {
    let shapes: [(&[usize], &[usize]); 6] = [
        (&[2, 3, 6], &[3, 3]),
        (&[2, 3, 7], &[2, 1, 2]),
        (&[4], &[2]),
        (&[2, 3], &[0]),
        (&[0, 4], &[2]),
        (&[2, 2, 1, 1, 2, 1, 2, 4], &[2, 1, 1, 1, 1, 2, 2]),
    ];
    shapes.into_iter().flat_map(|(x, table)| both(any(t, x), any(t, table))).collect()
}

fn heads(t: DType) -> Vec<Sample> {
    both(any(t, [2, 3, 17, 64]).stored_as([0, 2, 1, 3]), any(t, [17, 32]).padded(0, 5)).into()
}

/// The arguments are the type, whether to take the sine, and then `rest`.
fn tables(t: DType, rest: &[Arg]) -> Vec<Sample> {
    let far = [0, 1, -3, 100, 131_071, 1_000_000_007].map(Int);
    let positions = any(t, [2, 3]).cycling("far", far.into());
    let forms: &[_] = match t {
        I64 => &[(F64, false), (F64, true), (F32, false), (F32, true), (F16, true), (BF16, false)],
        _ => &[(F32, true)],
    };
    let table = |&(dtype, sine): &(DType, bool)| {
        let mut sample = sample!(positions.clone(); dtype, sine);
        sample.args.extend_from_slice(rest);
        sample
    };
    forms.iter().map(table).collect()
}

/// The arguments are the causal offset and the scale.
fn small(t: DType) -> Vec<Sample> {
    let (query, key, value) = (|| any(t, [2, 3, 2]), || any(t, [2, 4, 2]), || any(t, [2, 4, 3]));
    let hidden = |i, _: &mut _| (i / 4 == 1 || i % 3 == 0).then_some(Float(f64::NEG_INFINITY));
    let visible = any(Bool, [3, 4]).except("a blind row", |i, _| (i / 4 == 1).then_some(Int(0)));
    let large = |x: Input| x.within(250..400);
    let deep = |heads| any(t, [2, 1, 1, 1, 1, heads, 2, 2]);
    vec![
        sample!(any(t, [4, 3, 2]), key(), value(), any(t, [3, 4]).except("holes", hidden); 1, false),
        // The scores are far past the range of `f16`.
        sample!(large(query()), large(key()), value(); false, 1.0),
        sample!(query(), key(), value(); false, false),
        sample!(query(), key(), value(); 0, -0.3),
        sample!(query(), key(), value(); -2, false),
        sample!(query(), key(), value(); -9, false),
        sample!(query(), key(), value(); i64::MAX, false),
        sample!(query(), key(), value(), visible; false, false),
        sample!(query(), key(), value(), any(Bool, [2, 1, 4]); 1, false),
        sample!(any(t, [3, 2]), any(t, [4, 2]), any(t, [4, 1]); 0, false),
        sample!(any(t, [3, 2]), key(), any(t, [2, 1, 4, 3]); false, false),
        sample!(query(), any(t, [4, 2]), any(t, [1, 4, 3]); false, false),
        sample!(query(), any(t, [2, 0, 2]), any(t, [2, 0, 3]); false, false),
        sample!(any(t, [2, 0, 2]), key(), value(); 0, false),
        sample!(any(t, [3, 0]), any(t, [4, 0]), any(t, [4, 3]); false, 1.0),
        sample!(deep(4), deep(2), deep(2); 0, false),
    ]
}

/// As a model has them: heads inside the rows, and keys from a longer cache.
fn layers(t: DType) -> Vec<Sample> {
    let query = |len| any(t, [2, 6, len, 16]).stored_as([0, 2, 1, 3]);
    let cache = |len| any(t, [2, 2, len, 16]).padded(2, 7);
    vec![
        sample!(query(33), cache(40), cache(40); 7, false),
        sample!(query(1), cache(300), cache(300), any(Bool, [2, 1, 1, 300]); 299, false),
    ]
}

/// Several blocks of rows and of keys, in the head sizes at which kernels change their form.
fn blocks(t: DType) -> Vec<Sample> {
    let heads = |rows, keys, features, width| {
        (any(t, [2, rows, features]), any(t, [1, keys, features]), any(t, [1, keys, width]))
    };
    let plain = |(query, key, value), offset: Arg| sample!(query, key, value; offset, false);
    // Scores that climb from block to block move every row's reference again and again, and the
    // first rows see nothing until the second block.
    let climbing = any(t, [35, 200]).except("climbing", |i, _| {
        let (row, key) = (i / 200, i % 200);
        Some(Float(if row < 3 && key < 70 { f64::NEG_INFINITY } else { (key / 24 * 3) as f64 }))
    });
    let (query, key, value) = heads(35, 200, 32, 32);
    vec![
        plain(heads(70, 70, 64, 64), 0.into()),
        plain(heads(20, 90, 128, 128), (-5).into()),
        plain(heads(17, 65, 256, 256), false.into()),
        plain(heads(18, 40, 24, 72), false.into()),
        plain(heads(9, 67, 35, 261), 60.into()),
        plain(heads(3, 150, 128, 128), 140.into()),
        plain(heads(2, 700, 67, 250), false.into()),
        plain(heads(150, 200, 96, 96), 50.into()),
        sample!(query, key, value, climbing; false, false),
    ]
}
