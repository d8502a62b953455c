//! What the planner chooses. Whether the kernels compute the right thing is the conformance suite's
//! business.

mod common;

use std::collections::HashSet;

use common::{broadcast, transposed, view};
use tercet_core::DType::{BF16, Bool, F16, F32, F64, I32, I64, U8};
use tercet_core::{ErrorKind, Program, Quant, ReduceOp, Result, ScalarOp, Slide, Step};
use tercet_gpu::Rules;
use tercet_gpu::driver::{Capabilities, MatrixUnits};
use tercet_gpu::plan::{Plan, plan};
use tercet_shaders::{FIRST_OUTPUT, Pattern};

/// Discrete, so that the launches here are not cut into slices.
const PLAIN: Capabilities = Capabilities { discrete: true, ..Capabilities::PORTABLE };

fn planned(step: Result<Step>) -> Plan {
    plan(&step.unwrap(), &PLAIN, &Rules::default()).unwrap()
}

/// On a device with matrix units for f16 alone.
fn planned_on_units(step: Result<Step>) -> Plan {
    let units = Some(MatrixUnits { shape: [16; 3], subgroup: 32, bf16: false, open: false });
    let device = Capabilities { units, shared_memory: 48 << 10, ..PLAIN };
    plan(&step.unwrap(), &device, &Rules::default()).unwrap()
}

fn kernels(plan: &Plan) -> Vec<&str> {
    plan.dispatches.iter().map(|dispatch| dispatch.variant.kernel().name).collect()
}

#[test]
fn pipelines_do_not_depend_on_sizes() {
    let variant = |n| {
        planned(Step::copy(view(F32, &[n, 8]), view(I32, &[n, 8]))).dispatches.remove(0).variant
    };
    assert_eq!(variant(3), variant(1 << 20));
}

#[test]
fn contiguous_operands_move_sixteen_bytes_at_a_time_at_any_length() {
    for dtype in [Bool, F32, I64] {
        let plan = planned(Step::copy(view(dtype, &[1001]), view(dtype, &[1001])));
        let mut accesses = plan.dispatches[0].variant.slots().iter().flatten();
        assert!(accesses.all(|access| access.pattern == Pattern::Packed && access.width == 4));
    }
}

#[test]
fn only_transposes_are_tiled() {
    let tile = |input| {
        let plan = planned(Step::copy(input, view(F32, &[100, 100])));
        plan.dispatches[0].variant.constant("TILE_RUNS").unwrap()
    };
    assert!(tile(transposed(F32, 100, 100)) > 0);
    assert_eq!(tile(broadcast(&view(F32, &[100, 1]), &[100, 100])), 0);
}

#[test]
fn an_operand_that_is_overwritten_binds_once() {
    let x = view(F32, &[64]);
    let plan = planned(Step::copy(x.clone(), tercet_core::View { dtype: I32, ..x }));
    assert_eq!(plan.dispatches[0].variant.slots()[0].unwrap().alias, Some(FIRST_OUTPUT as u8));
}

#[test]
fn a_reduction_to_one_value_is_still_parallel() {
    let plan = planned(Step::reduce(ReduceOp::Sum, view(F32, &[1 << 24]), &[0], view(F32, &[])));
    assert_eq!(kernels(&plan), ["reduce", "reduce"]);
    assert!(plan.dispatches[0].groups >= 512);
}

#[test]
fn products_take_their_form_from_their_sizes_and_never_copy() {
    let form = |m, k, n| {
        planned(Step::matmul(transposed(F32, m, k), transposed(F32, k, n), view(F32, &[m, n])))
    };
    assert_eq!(kernels(&form(16, 16, 16)), ["matmul_direct"]);
    assert_eq!(kernels(&form(1, 4096, 4096)), ["matvec"]);
    assert_eq!(kernels(&form(4096, 4096, 4096)), ["matmul_tiled"]);
    assert_eq!(kernels(&form(64, 8192, 64)), ["matmul_tiled", "reduce"]);
}

#[test]
fn a_single_product_loads_vectors_and_takes_a_program() {
    let square = || view(F32, &[2048, 2048]);
    let mut program = Program::default();
    let [product, bias] = [F32; 2].map(|dtype| program.input(dtype).unwrap());
    let sum = program.apply(ScalarOp::Add, &[product, bias], F32).unwrap();
    program.output(sum).unwrap();
    let bias = broadcast(&view(F32, &[2048]), &[2048, 2048]);
    let plan = planned(Step::matmul_map(program, square(), square(), vec![bias], square()));
    assert_eq!(kernels(&plan), ["matmul_tiled"]);
    let mut accesses = plan.dispatches[0].variant.slots().iter().flatten();
    assert!(accesses.all(|access| access.pattern == Pattern::Packed));
}

#[test]
fn half_products_use_matrix_units_and_copy_only_what_is_unaligned() {
    let form = |dtype, [m, k, n]: [usize; 3]| {
        let [left, right, product] = [[m, k], [k, n], [m, n]].map(|sizes| view(dtype, &sizes));
        planned_on_units(Step::matmul(left, right, product))
    };
    assert_eq!(kernels(&form(F16, [4096; 3])), ["matmul_units"]);
    assert_eq!(kernels(&form(F16, [4095, 4095, 4096])), ["repack", "matmul_units"]);
    assert_eq!(kernels(&form(F16, [16, 100, 40_001])), ["matmul_tiled"]);
    assert_eq!(kernels(&form(BF16, [4096; 3])), ["matmul_tiled"]);
}

#[test]
fn a_broadcast_batch_may_repeat_more_elements_than_kernels_count() {
    let left = broadcast(&view(F32, &[2048, 2048]), &[1024, 2048, 2048]);
    let step = Step::matmul(left, view(F32, &[1024, 2048, 2]), view(F32, &[1024, 2048, 2]));
    assert_eq!(kernels(&planned(step)), ["matmul_tiled"]);
}

#[test]
fn attention_stores_no_scores_and_splits_the_keys_to_decode() {
    let form = |dtype, queries, keys| {
        let [query, key] = [[32, queries, 128], [8, keys, 128]].map(|sizes| view(dtype, &sizes));
        let (operands, result) = ([query, key.clone(), key], view(dtype, &[32, queries, 128]));
        planned_on_units(Step::attention(
            1.0,
            Some((keys - queries) as isize),
            operands,
            None,
            result,
        ))
    };
    for (dtype, kernel) in [(F16, "attention_units"), (F32, "attention")] {
        let prefill = form(dtype, 4096, 4096);
        assert_eq!((kernels(&prefill), prefill.scratch.len()), (vec![kernel], 0));
    }
    let early = form(F16, 1, 128);
    assert_eq!((kernels(&early), early.dispatches[0].groups), (vec!["attention_lone"], 32));
    let decode = form(F16, 1, 4096);
    assert_eq!(kernels(&decode), ["attention_few", "attention_merge"]);
    assert!(decode.dispatches[0].groups >= 256);
}

#[test]
fn heads_with_six_bit_scales_are_copied_only_if_they_are_not_aligned_vectors() {
    let form = |offset| {
        let heads = view(U8, &[32]);
        let heads = heads.with_layout(heads.layout.slice(0, offset, 16, 1));
        planned(Step::dequantize(Quant::Q4_K, [view(U8, &[128]), heads], view(F32, &[256])))
    };
    assert_eq!(kernels(&form(16)), ["dequantize"]);
    assert_eq!(kernels(&form(4)), ["pointwise", "dequantize"]);
}

#[test]
fn convolution_stores_no_windows() {
    let form = |group_channels| {
        let slides = [0, -1, -1].map(|start| Slide { start, stride: 1, dilation: 1 });
        let image = || view(F16, &[32, 128, 1, 56, 56]);
        let (filters, bias) = (view(F16, &[128, group_channels, 1, 3, 3]), view(F16, &[128]));
        planned_on_units(Step::conv(slides, image(), filters, Some(bias), image()))
    };
    let (dense, depthwise) = (form(128), form(1));
    assert_eq!(kernels(&dense), ["repack", "repack", "matmul_units"]);
    assert_eq!(dense.scratch, [128 * 128 * 9 * 2, 32 * 128 * 58 * 58 * 2]);
    assert_eq!((kernels(&depthwise), depthwise.scratch.len()), (vec!["conv_direct"], 0));
}

#[test]
fn a_tile_that_the_device_cannot_run_is_not_forced() {
    let step = Step::matmul(view(F32, &[512, 512]), view(F32, &[512, 512]), view(F32, &[512, 512]));
    let rules = "tile_m=256,tile_n=256,each_m=4,each_n=4".parse().unwrap();
    let plan = plan(&step.unwrap(), &Capabilities::PORTABLE, &rules).unwrap();
    assert!(plan.dispatches[0].variant.constant("THREADS").unwrap() <= 256);
    assert_eq!("tile_m=3".parse::<Rules>().unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn what_kernels_cannot_do_is_refused() {
    let refusal = |step: Result<Step>| {
        plan(&step.unwrap(), &Capabilities::PORTABLE, &Rules::default()).unwrap_err()
    };
    assert!(refusal(Step::copy(view(F64, &[1]), view(F32, &[1]))).to_string().contains("f64"));
    let huge = broadcast(&view(F32, &[1]), &[1 << 31]);
    assert_eq!(
        refusal(Step::reduce(ReduceOp::Sum, huge, &[0], view(F32, &[]))).kind(),
        ErrorKind::Limit
    );
    let (two, keys) =
        (|| view(F32, &[1, 2, 1]), broadcast(&view(F32, &[1]), &[1, (1 << 31) - 1, 1]));
    let error = refusal(Step::attention(1.0, None, [two(), keys.clone(), keys], None, two()));
    assert!(error.to_string().contains("2 queries and 2147483647 keys together"), "{error}");
}

#[test]
fn attention_on_units_takes_keys_in_blocks_no_shorter_than_a_unit_of_queries() {
    let units = Some(MatrixUnits { shape: [16, 8, 8], subgroup: 32, bf16: false, open: true });
    let device = Capabilities { units, shared_memory: 48 << 10, ..PLAIN };
    let x = || view(F16, &[8, 256, 64]);
    let step = Step::attention(1.0, None, [x(), x(), x()], None, x()).unwrap();
    let plan = plan(&step, &device, &"units_n=1".parse().unwrap()).unwrap();
    assert_eq!(plan.dispatches[0].variant.constant("TILE_KEYS"), Some(16));
}

#[test]
fn new_shapes_of_products_and_softmax_stop_needing_new_variants() {
    let (mut random, mut seen) = (fastrand::Rng::with_seed(0), HashSet::new());
    let mut variants_after = |shapes: usize| {
        for _ in 0..shapes {
            // From 2 to 16,384, with as many in each octave.
            let [m, k, n] = [(); 3].map(|()| (1.0 + 13.0 * random.f64()).exp2() as usize);
            let [left, right, result] = [[m, k], [k, n], [m, n]].map(|sizes| view(F32, &sizes));
            let steps = [
                Step::softmax(false, left.clone(), view(F32, &[m, k])),
                Step::matmul(left, right, result),
            ];
            seen.extend(
                steps
                    .into_iter()
                    .flat_map(|step| planned(step).dispatches)
                    .map(|dispatch| dispatch.variant),
            );
        }
        seen.len()
    };
    let (early, late) = (variants_after(20_000), variants_after(80_000));
    assert!(early <= 64 && late == early, "{early}, then {late}");
}
