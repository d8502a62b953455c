//! Runs the `tercet` command as a user would.

#[expect(dead_code, reason = "the command opens them")]
#[path = "../../../tensor/tests/support/devices.rs"]
mod devices;
#[cfg(feature = "hub")]
mod hub;
mod language;
#[cfg(feature = "hub")]
mod mirror;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;
use tercet::io::{Format, TensorFile, TensorSet};
use tercet::{DType, Device, Tensor};

const MODELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../llm/fixtures");

/// A folder with `dense.onnx`, and its input `x` in each format.
fn folder() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    fs::copy("../onnx/fixtures/dense.onnx", folder.path().join("dense.onnx"))?;
    let x = Tensor::from_array([[1f32, 2.], [3., 1.]], &Device::open("cpu")?)?;
    let save = |file, name, x, format| {
        TensorSet::new().with(name, x).save(folder.path().join(file), format)
    };
    save("in.npz", "x", &x, Format::Npz)?;
    save("in.npy", "x", &x, Format::Npy)?;
    save("in.safetensors", "x", &x, Format::Safetensors)?;
    save("unnamed.npz", "arr_0", &x, Format::NpzCompressed)?;
    save("misnamed.npz", "z", &x, Format::Npz)?;
    save("double.npz", "x", &x.cast(DType::F64)?, Format::Npz)?;
    Ok(folder)
}

fn tercet(folder: impl AsRef<Path>, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tercet"));
    printed(command.args(arguments.split(' ')).current_dir(folder))
}

/// What a command prints: its output if it succeeds, and its error if not.
fn printed(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn run_reads_and_writes_every_format() -> Result<()> {
    let (folder, host) = (folder()?, Device::open("cpu")?);
    let devices = devices::names();
    let pairs = [
        ("in.npz", "y.safetensors"),
        ("in.safetensors", "y.npz"),
        ("in.npy", "y.npy"),
        ("unnamed.npz", "z.npz"),
    ];
    for ((input, output), device) in pairs.into_iter().zip(devices.iter().cycle()) {
        let line = format!("run dense.onnx --inputs {input} --output {output} --device {device}");
        assert_eq!(tercet(&folder, &line), Ok("y: f32[2, 2]\n".into()));
        let file = TensorFile::open(folder.path().join(output))?;
        let name = if output == "y.npy" { file.entries()[0].name() } else { "y" };
        assert_eq!(file.load(name, &host)?.to_vec::<f32>()?, [0., 5., 2., 6.]);
    }
    let printed = tercet(&folder, "run dense.onnx -i in.npz -d cpu --time 3").unwrap();
    assert!(printed.starts_with("y: f32[2, 2]\n[[0"), "{printed}");
    Ok(())
}

#[test]
fn a_failed_run_says_why_and_loses_nothing() -> Result<()> {
    let folder = folder()?;
    let before = fs::read(folder.path().join("in.npz"))?;
    for (arguments, cause) in [
        (
            "dense.onnx -i double.npz -o in.npz",
            "input \"x\": expected f32[batch, 2], given f64[2, 2]",
        ),
        ("dense.onnx -i misnamed.npz", "input \"z\": the model has no such input"),
        ("dense.onnx", "missing inputs: x: f32[batch, 2]"),
        ("dense.onnx -i in.npz -o ./in.npz", "the output would replace an input"),
        ("dense.onnx -i in.npz -o out.txt", "must end in .npz"),
        ("in.npz -i in.npz", "in.npz: not an ONNX model"),
    ] {
        let error = tercet(&folder, &format!("run {arguments} -d cpu")).unwrap_err();
        assert!(error.starts_with("error: ") && error.contains(cause), "{arguments}: {error}");
    }
    assert_eq!(fs::read(folder.path().join("in.npz"))?, before);
    Ok(())
}

#[test]
fn inspect_describes_models_and_tensors() -> Result<()> {
    let folder = folder()?;
    let model = "producer: generate.py\nopset: 17\nparameters: 6\ninputs:\n  x: f32[batch, 2]\n\
                 outputs:\n  y: f32[batch, 2]\nops:\n  Add: 1\n  MatMul: 1\n  Relu: 1\n";
    assert_eq!(tercet(&folder, "inspect dense.onnx"), Ok(model.into()));
    fs::rename(folder.path().join("dense.onnx"), folder.path().join("model.bin"))?;
    assert_eq!(tercet(&folder, "inspect model.bin"), Ok(model.into()));
    assert_eq!(tercet(&folder, "inspect in.safetensors"), Ok("tensors:\n  x: f32[2, 2]\n".into()));
    assert!(tercet(&folder, "inspect absent.npz").unwrap_err().contains("absent.npz"));
    Ok(())
}

#[test]
fn devices_lists_the_cpu() {
    assert!(tercet(".", "devices").unwrap().lines().any(|line| line.starts_with("cpu ")));
}
