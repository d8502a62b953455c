//! The GLSL that is generated for a kernel: constants, bindings, accessors and the op table.

use tercet_core::{DType, Program, ScalarOp};

use crate::catalogue::{
    FIRST_CONSTANT, FIRST_OUTPUT, FIRST_RESULT, Kernel, Reach, SLOTS, call, op_number,
};

/// What precedes the source of `kernel`, whose matrix units, if it has any, take bf16 or f16.
pub fn of(kernel: &Kernel, bf16: bool) -> String {
    let steps = if kernel.reach == Reach::Program { Program::MAX_INSTRUCTIONS } else { 0 };
    let mut lines = vec![
        "#version 450".to_owned(),
        "#extension GL_EXT_control_flow_attributes : require".to_owned(),
    ];
    if kernel.uses_units() {
        let (extension, half) = match bf16 {
            true => ("EXT_bfloat16", "bfloat16_t"),
            false => ("EXT_shader_explicit_arithmetic_types_float16", "float16_t"),
        };
        let shared =
            ["KHR_cooperative_matrix", "KHR_memory_scope_semantics", "KHR_shader_subgroup_basic"];
        let extensions = shared.into_iter().chain([extension]);
        let extensions = extensions.chain(kernel.opens_units().then_some("NV_cooperative_matrix2"));
        lines.extend(extensions.map(|name| format!("#extension GL_{name} : require")));
        lines.push(format!("#pragma use_vulkan_memory_model\n#define Half {half}"));
    }
    // The order of `Variant::specialization`. Defaults only have to be valid array sizes.
    let own = kernel.constant_names().into_iter().map(|name| {
        let is_side = ["TILE", "EACH", "UNIT"].iter().any(|start| name.starts_with(start));
        (name, if is_side { 8 } else { 1 })
    });
    let widths = (0..SLOTS).map(|slot| (format!("WIDTH_{slot}"), 0));
    let code = (0..steps).map(|step| (format!("CODE_{step}"), 0));
    for (id, (name, default)) in own.chain(widths).chain(code).enumerate() {
        lines.push(format!("layout(constant_id = {id}) const uint {name} = {default}u;"));
    }
    let registers = [
        ("FIRST_CONSTANT", FIRST_CONSTANT),
        ("FIRST_RESULT", FIRST_RESULT),
        ("MAX_INSTRUCTIONS", steps),
    ];
    let registers = registers.map(|(name, value)| (name.to_owned(), value));
    for (name, value) in kernel.fixed_constants().into_iter().chain(registers) {
        lines.push(format!("const uint {name} = {value}u;"));
    }

    lines.push(format!("layout(binding = {SLOTS}, std140) uniform Params {{"));
    lines.extend(kernel.fields().map(|(name, vectors)| match vectors {
        Some(len) => format!("    uvec4 {name}[{len}];"),
        None => format!("    uint {name};"),
    }));
    lines.push("} params;".to_owned());

    // Each buffer is declared once for each width of access.
    for (slot, _) in kernel.slots() {
        let mode = if slot < FIRST_OUTPUT { "readonly " } else { "" };
        for (width, element) in [(1, "uint"), (2, "uvec2"), (4, "uvec4")] {
            let block = format!("Buffer{slot}x{width} {{ {element} buffer{slot}x{width}[]; }}");
            lines.push(format!("layout(binding = {slot}, std430) {mode}buffer {block};"));
        }
    }
    for (signature, first_slot, default, body) in ACCESSORS {
        lines.push(format!("{signature} {{\n    switch (slot) {{"));
        for (slot, _) in kernel.slots().filter(|&(slot, _)| slot >= first_slot) {
            lines.push(format!("        case {slot}u: {}", body.replace('#', &slot.to_string())));
        }
        lines.push(format!("        default: {default}\n    }}\n}}"));
    }
    lines.join("\n")
}

/// Each accessor's signature, the first slot that it serves, its body for any other slot, and its
/// body for slot `#`.
const ACCESSORS: [(&str, usize, &str, &str); 5] = [
    ("uint read_word(uint slot, uint word)", 0, "return 0u;", "return buffer#x1[word];"),
    (
        "uvec4 read_vector(uint slot, uint word)",
        0,
        "return uvec4(0u);",
        "return WIDTH_# == 4u ? buffer#x4[word / 4u] \
         : WIDTH_# == 2u ? uvec4(buffer#x2[word / 2u], 0u, 0u) : uvec4(buffer#x1[word], 0u, 0u, 0u);",
    ),
    (
        "void write_word(uint slot, uint word, uint bits)",
        FIRST_OUTPUT,
        "return;",
        "buffer#x1[word] = bits; return;",
    ),
    (
        "void write_vector(uint slot, uint word, uvec4 bits)",
        FIRST_OUTPUT,
        "return;",
        "if (WIDTH_# == 4u) buffer#x4[word / 4u] = bits; \
         else if (WIDTH_# == 2u) buffer#x2[word / 2u] = bits.xy; \
         else buffer#x1[word] = bits.x; return;",
    ),
    (
        "void write_bits(uint slot, uint word, uint mask, uint bits)",
        FIRST_OUTPUT,
        "return;",
        "atomicAnd(buffer#x1[word], ~mask); atomicOr(buffer#x1[word], bits); return;",
    ),
];

/// The rest of `program.glsl`: a function for each op on floats and on the other types, `execute`,
/// which picks one by its number, and `EXECUTE_ALL`.
pub fn execute() -> String {
    const SIGNATURE: &str = "(uint index, uint code, uint position)";
    let (formats, operands) =
        (["source_of(code)", "result_of(code)"], ["first_of(code)", "second_of(code)"]);
    let mut functions = vec![format!("void op0{SIGNATURE} {{}}")];
    let mut cases = vec!["default: op0(index, code, position); break;".to_owned()];
    for (&op, floats) in ScalarOp::ALL.iter().flat_map(|op| [(op, false), (op, true)]) {
        if op.accepts(if floats { DType::F32 } else { DType::I64 }) {
            let value = match op {
                ScalarOp::Select => {
                    "first_of(code).x != 0u ? second_of(code) : third_of(code)".to_owned()
                }
                _ => call(op, floats, formats, operands),
            };
            let number = op_number(op, floats);
            functions.push(format!("void op{number}{SIGNATURE} {{ keep(index, code, {value}); }}"));
            cases.push(format!("case {number}u: op{number}(index, code, position); break;"));
        }
    }
    let all = (0..Program::MAX_INSTRUCTIONS)
        .map(|step| format!("execute({step}u, CODE_{step}, position);"));
    format!(
        "{}\nvoid execute{SIGNATURE} {{ switch (code & 255u) {{\n{}\n}} }}\n#define EXECUTE_ALL(position) {}\n",
        functions.join("\n"),
        cases.join("\n"),
        all.collect::<String>(),
    )
}
