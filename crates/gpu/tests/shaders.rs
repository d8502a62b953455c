//! Compiles and validates the kernels: every op in every type, and every form that the planner
//! can choose. `cargo xtask shaders` runs this with the GLSL included.

mod common;

use std::collections::{BTreeSet, HashSet};

use common::{broadcast, transposed, view};
use naga::valid::{Capabilities as Features, ValidationFlags, Validator};
use tercet_core::{DType, Extreme, Program, Quant, ReduceOp, ScalarOp, Slide, Step, View};
use tercet_gpu::Rules;
use tercet_gpu::driver::{Capabilities, MatrixUnits};
use tercet_shaders::{Format, KERNELS, Variant};

const LARGE: Capabilities = Capabilities {
    max_binding_size: 1 << 31,
    max_threads: 1024,
    shared_memory: 48 << 10,
    rounds_halves: true,
    discrete: true,
    software: false,
    units: Some(MatrixUnits { shape: [16; 3], subgroup: 32, bf16: true, open: true }),
};

fn dtypes() -> impl Iterator<Item = DType> + Clone {
    DType::ALL.iter().copied().filter(|&dtype| Format::of(dtype).is_some())
}

/// Programs that between them hold every op with every pair of types that it takes.
fn programs() -> Vec<Step> {
    let mut steps = Vec::new();
    for source in dtypes() {
        let uses = ScalarOp::ALL.iter().flat_map(|&op| dtypes().map(move |result| (op, result)));
        let types = |op: ScalarOp| match op {
            ScalarOp::Select => vec![DType::Bool, source, source],
            _ => vec![source; op.arity()],
        };
        let uses: Vec<_> = uses.filter(|&(op, result)| op.types_fit(&types(op), result)).collect();
        for part in uses.chunks(Program::MAX_INSTRUCTIONS) {
            let mut program = Program::default();
            let [x, test] = [source, DType::Bool].map(|dtype| program.input(dtype).unwrap());
            let mut last = x;
            for &(op, result) in part {
                let operands = if op == ScalarOp::Select { [test, x, x] } else { [x; 3] };
                last = program.apply(op, &operands[..op.arity()], result).unwrap();
            }
            program.output(last).unwrap();
            let output = view(program.dtype(last), &[64]);
            let inputs = vec![view(source, &[64]), view(DType::Bool, &[64])];
            steps.push(Step::pointwise(program, inputs, vec![output]).unwrap());
        }
    }
    steps
}

/// Steps of one family, over layouts that between them take each of its paths.
fn steps(family: &str, dtype: DType) -> Vec<Step> {
    let out = |sizes: &[usize]| view(dtype, sizes);
    let copy = || Program::convert(dtype, dtype);
    let longs = |sizes: &[usize]| view(DType::I64, sizes);
    let mut steps = Vec::new();
    for x in [out(&[64, 64]), out(&[5000, 33]), transposed(dtype, 64, 5000)] {
        let shape = x.layout.shape().clone();
        let (rows, columns) = (shape[0], shape[1]);
        let gapped = |view: View| view.with_layout(view.layout.slice(1, 1, columns, 1));
        let join = ReduceOp::Max;
        steps.extend(match family {
            "pointwise" => vec![
                Step::copy(x.clone(), out(&shape)),
                Step::copy(x.clone(), x.clone()),
                Step::copy(broadcast(&out(&[rows, 1]), &shape), gapped(out(&[rows, columns + 1]))),
            ],
            "reduce" => vec![
                Step::reduce(join, x.clone(), &[0], out(&[columns])),
                Step::arg_reduce(Extreme::Min, x, &[0, 1], longs(&[])),
            ],
            "scan" => (0..2).map(|axis| Step::scan(join, x.clone(), axis, out(&shape))).collect(),
            "sort" => vec![Step::sort(true, x, out(&shape), longs(&shape))],
            "softmax" | "norm" | "conv" | "attention" | "quant" if !dtype.is_float() => vec![],
            "softmax" => vec![Step::softmax(rows < 100, x, out(&shape))],
            "norm" => {
                let affine = [(); 2].map(|()| Some(broadcast(&out(&[columns]), &shape)));
                let (inputs, scale) = ([x.clone(), out(&shape)], affine[0].clone());
                let outputs = [out(&shape), view(DType::F32, &[rows, 2])];
                let normed = [(); 2].map(|()| out(&[1, columns]));
                vec![
                    Step::norm_matvec_map(
                        copy(),
                        1e-5,
                        normed,
                        vec![out(&shape)],
                        vec![],
                        out(&[rows]),
                    ),
                    Step::norm(columns, rows < 100, 1e-5, x, affine, out(&shape)),
                    Step::norm_gradient(columns, rows < 100, 1e-5, inputs, scale, outputs),
                ]
            }
            "index" => vec![
                Step::gather("g", x.clone(), 0, broadcast(&longs(&[rows, 1]), &shape), out(&shape)),
                Step::map_assign(
                    "a",
                    copy(),
                    vec![x.clone()],
                    0,
                    longs(&[1]),
                    out(&[3, rows, columns]),
                ),
                Step::scatter("s", Some(join), x, 0, longs(&[rows]), out(&[9, columns])),
            ],
            "matmul" if dtype == DType::Bool => vec![],
            "matmul" => {
                [64, 1].map(|n| Step::matmul(x.clone(), out(&[columns, n]), out(&[rows, n]))).into()
            }
            "conv" => {
                let slides = [Slide { start: 0, stride: 1, dilation: 1 }; 3];
                let (image, filters) = (out(&[2, 9, 1, 9, columns]), out(&[columns, 9, 1, 3, 1]));
                let (bias, result) = (out(&[columns]), out(&[2, columns, 1, 7, columns]));
                vec![Step::conv(slides, image, filters, Some(bias), result)]
            }
            "attention" => {
                let operands =
                    [out(&[4, 40, columns]), out(&[2, rows, columns]), out(&[2, rows, 64])];
                let mask = (rows < 100).then(|| view(DType::Bool, &[4, 40, rows]));
                let (result, summaries) = (|| out(&[4, 40, 64]), || view(DType::F32, &[4, 40, 4]));
                let like = |i: usize| out(operands[i].layout.shape());
                let gradient = |of_keys, known, outputs| {
                    let inputs = [like(0), like(1), like(2), result(), known];
                    Step::attention_gradient(1.0, None, of_keys, inputs, mask.clone(), outputs)
                };
                let mut steps =
                    vec![Step::attention(1.0, None, operands.clone(), mask.clone(), result())];
                if columns <= Step::MAX_GRADIENT_HEAD {
                    steps.push(gradient(false, result(), [like(0), summaries()]));
                    steps.push(gradient(true, summaries(), [like(1), like(2)]));
                }
                steps
            }
            "quant" if rows > 64 || columns > 64 => vec![],
            "quant" => Vec::from_iter(Quant::ALL.iter().flat_map(|&quant| {
                let (blocks, body) = (4 * 256 / quant.block_len(), quant.body().len());
                let weights =
                    [body, quant.block_size() - body].map(|size| view(DType::U8, &[blocks, size]));
                let product = Step::quant_matvec(quant, weights.clone(), out(&[1, 256]), out(&[4]));
                [Step::dequantize(quant, weights, out(&[4, 256])), product]
            })),
            _ => panic!("no steps for the family {family}"),
        });
    }
    steps.into_iter().map(Result::unwrap).collect()
}

fn variants() -> HashSet<Variant> {
    let mut variants = HashSet::new();
    let mut add = |steps: Vec<Step>, rules: Rules| {
        for step in steps {
            let plan = tercet_gpu::plan::plan(&step, &LARGE, &rules).unwrap();
            variants.extend(plan.dispatches.into_iter().map(|dispatch| dispatch.variant));
        }
    };
    add(programs(), Rules::default());
    for forced in Rules::forced() {
        dtypes().for_each(|dtype| add(steps(forced.family, dtype), Rules::default()));
        add(steps(forced.family, DType::F32), forced.rules);
        add(steps(forced.family, DType::F16), forced.rules);
    }
    let reached: BTreeSet<_> = variants.iter().map(|variant| variant.kernel().name).collect();
    assert_eq!(reached, KERNELS.iter().map(|kernel| kernel.name).collect());
    variants
}

/// Validates with no optional feature, as WebGPU has none by default, but for matrix units.
fn check_wgsl(variant: &Variant) -> Result<(), String> {
    let wgsl = variant.wgsl();
    let at = |location: Option<naga::SourceLocation>, message: String| {
        let origin = location.and_then(|location| wgsl.origin(location.line_number as usize));
        let (file, line) = origin.unwrap_or((variant.kernel().name, 0));
        format!("shaders/wgsl/{file}:{line}: {message}")
    };
    let text = wgsl.text();
    let module = naga::front::wgsl::parse_str(text)
        .map_err(|error| at(error.location(text), error.to_string()))?;
    let units = Features::COOPERATIVE_MATRIX | Features::SHADER_FLOAT16 | Features::SUBGROUP;
    let features = if variant.kernel().uses_units() { units } else { Features::empty() };
    let mut validator = Validator::new(ValidationFlags::all(), features);
    validator.validate(&module).map(drop).map_err(|error| {
        let innermost = error.spans().last().map(|(span, _)| span.location(text));
        at(innermost, format!("{:?}", error.as_inner()))
    })
}

#[test]
fn every_wgsl_variant_is_valid() {
    let mut variants = variants();
    // WGSL has no bf16, so wgpu reports no units for it, and no open ones.
    variants.retain(|variant| variant.unit_format() != Some(Format::BF16));
    variants.retain(|variant| !variant.kernel().opens_units());
    let errors: BTreeSet<_> =
        variants.iter().filter_map(|variant| check_wgsl(variant).err()).collect();
    assert!(errors.is_empty(), "\n{}", Vec::from_iter(errors).join("\n"));
    println!("{} WGSL variants are valid", variants.len());
}

/// The build has compiled the GLSL already, and reports its errors at file and line.
#[cfg(feature = "spirv")]
#[test]
fn every_spirv_module_is_valid() {
    let validator = std::env::var("SPIRV_VAL").unwrap_or_else(|_| "spirv-val".to_owned());
    let folder = tempfile::tempdir().unwrap();
    let modules: BTreeSet<_> =
        variants().iter().map(|variant| (variant.kernel().name, variant.spirv())).collect();
    for (kernel, spirv) in &modules {
        let path = folder.path().join("module.spv");
        std::fs::write(&path, bytemuck::cast_slice(spirv)).unwrap();
        let version = if spirv[1] > 0x1_0300 { "vulkan1.3" } else { "vulkan1.1" };
        let run = std::process::Command::new(&validator)
            .args(["--target-env", version])
            .arg(&path)
            .output();
        let run = run.expect("spirv-val is installed; `cargo xtask shaders` provides it");
        assert!(
            run.status.success(),
            "shaders/glsl/{kernel}.comp: {}",
            String::from_utf8_lossy(&run.stderr)
        );
    }
    println!("{} SPIR-V modules are valid", modules.len());
}
