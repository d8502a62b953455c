//! Compiles every GLSL kernel to SPIR-V.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::path::Path;

use shaderc::{CompileOptions, Compiler, EnvVersion, ResolvedInclude, ShaderKind, TargetEnv};

use crate::catalogue::Kernel;
use crate::catalogue::kernels::KERNELS;
use crate::{Result, declarations};

const TOO_OLD: &str = "\
the shaderc library that was found is too old: tercet's `vulkan` feature needs 2025.2 or later.
Get a newer one in one of these ways, then build again:
- install the Vulkan SDK (https://vulkan.lunarg.com), which sets VULKAN_SDK;
- `micromamba create -p DIR -c conda-forge shaderc`, then set SHADERC_LIB_DIR and \
LD_LIBRARY_PATH to DIR/lib;
- build the bundled source, which needs cmake, Python and a C++ compiler: add \
`shaderc = { version = \"0.10\", features = [\"build-from-source\"] }` to your build-dependencies.";

pub fn all(out: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=glsl");
    let compiler = Compiler::new()?;
    check_age(&compiler)?;
    let mut table = String::new();
    for kernel in KERNELS {
        // A type cannot be a specialisation constant, so bf16 units need a module of their own.
        for bf16 in [false, true].into_iter().filter(|&bf16| !bf16 || kernel.uses_units()) {
            let file = format!("{}{}.spv", kernel.name, if bf16 { "_bf16" } else { "" });
            fs::write(out.join(&file), compile(&compiler, kernel, bf16)?)?;
            table += &format!("(({:?}, {bf16}), include_bytes!({file:?})),\n", kernel.name);
        }
    }
    Ok(fs::write(out.join("spirv.rs"), format!("[\n{table}]"))?)
}

/// The library does not tell its version, so this asks for an extension that came with 2025.2.
fn check_age(compiler: &Compiler) -> Result<()> {
    let source = "#version 450\n#extension GL_EXT_bfloat16 : require\nvoid main() {}";
    let probe = compiler.compile_into_spirv(source, ShaderKind::Compute, "probe", "main", None);
    probe.map(drop).map_err(|_| TOO_OLD.into())
}

fn compile(compiler: &Compiler, kernel: &Kernel, bf16: bool) -> Result<Vec<u8>> {
    let included = RefCell::new(HashSet::new());
    let mut options = CompileOptions::new()?;
    let version = if kernel.opens_units() { EnvVersion::Vulkan1_3 } else { EnvVersion::Vulkan1_1 };
    options.set_target_env(TargetEnv::Vulkan, version as u32);
    options.set_warnings_as_errors();
    // Optimising would inline every op into every instruction, before the constants that discard
    // nearly all of it are known. Drivers optimise after specialising.
    options.set_optimization_level(shaderc::OptimizationLevel::Zero);
    options.set_include_callback(|name, _, _, _| {
        let path = format!("glsl/{name}");
        let content = if !included.borrow_mut().insert(path.clone()) {
            String::new()
        } else if name == "generated/execute.glsl" {
            declarations::execute()
        } else {
            fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?
        };
        Ok(ResolvedInclude { resolved_name: format!("shaders/{path}"), content })
    });
    let source = format!("{}\n#include \"{}.comp\"\n", declarations::of(kernel, bf16), kernel.name);
    let name = format!("(generated for {})", kernel.name);
    let spirv =
        compiler.compile_into_spirv(&source, ShaderKind::Compute, &name, "main", Some(&options))?;
    Ok(spirv.as_binary_u8().to_vec())
}
