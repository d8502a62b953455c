//! Sound files load with the right values and types.

use std::path::Path;
use std::{fs, thread};

use tercet::ErrorKind;
use tercet::io::{Format, TensorSet, load_npy, load_npy_as, save_npy};

use super::*;

#[test]
fn archives_from_python_hold_every_type_and_shape() -> Result<()> {
    for name in ["plain.npz", "compressed.npz", "big_endian_fortran.npz"] {
        assert_holds(&TensorFile::open(fixture(name))?, &arrays()?);
        assert_holds(&TensorFile::from_bytes("no extension", fixture_bytes(name))?, &arrays()?);
    }
    for name in ["all.safetensors", INDEX] {
        let file = TensorFile::open(fixture(name))?;
        assert_holds(&file, &tensors()?);
        assert_eq!(*file.metadata(), BTreeMap::from([("format".into(), "pt".into())]));
    }
    Ok(())
}

#[test]
fn npy_files_of_every_version_and_order_load() -> Result<()> {
    let arrays = arrays()?;
    let plain = ["bool", "f32", "scalar", "empty", "view"].map(|name| (name, name));
    let others = [("version2", "f32"), ("version3", "f32"), ("fortran", "view")];
    for (file, array) in plain.into_iter().chain(others) {
        let loaded = load_npy(fixture(&format!("{file}.npy")), &cpu())?;
        assert_eq!(contents(&loaded), contents(&arrays[array]), "{file}");
    }
    Ok(())
}

#[test]
fn headers_from_other_writers_load_at_any_alignment() -> Result<()> {
    let data = [1.5f64, -2.0].map(f64::to_le_bytes).concat();
    for padding in 0..8 {
        let padding = " ".repeat(padding);
        let numpy = r#"{"shape":(2L,),"fortran_order":False,"descr":"<f8"}"#;
        let json = r#"{"arr_0":{"dtype":"F64","shape":[2],"data_offsets":[0,16]}}"#;
        for bytes in [
            npy(&format!("{numpy}{padding}\n"), &data),
            safetensors(&format!("{json}{padding}"), &data),
        ] {
            let file = TensorFile::from_bytes("file", bytes)?;
            assert_eq!(file.load("arr_0", &cpu())?.to_vec::<f64>()?, [1.5, -2.0]);
            assert_eq!(file.load_as("arr_0", DType::F32, &cpu())?.to_vec::<f32>()?, [1.5, -2.0]);
        }
    }
    Ok(())
}

#[test]
fn asking_for_a_type_is_a_cast_on_every_device() -> Result<()> {
    let mut tensors = tensors()?;
    let edges = [1e-300, -0.75, 0.1, 300.7, -3e9, 5e9, 1e300, f64::NEG_INFINITY];
    tensors.insert("edges".into(), Tensor::from_slice(&edges, [8], &cpu())?);
    let bytes = TensorSet::from_iter(&tensors).to_bytes(Format::Safetensors)?;
    let file = TensorFile::from_bytes("file", bytes)?;

    for device in devices::devices()? {
        for (name, tensor) in &tensors {
            for &dtype in &device.info().dtypes {
                let loaded = file.load_as(name, dtype, &device)?;
                assert_eq!(contents(&loaded), contents(&tensor.cast(dtype)?), "{name} as {dtype}");
            }
        }
        if !device.info().dtypes.contains(&DType::F64) {
            assert_refused(file.load("edges", &device), &["\"edges\"", "no f64", "load_as"]);
        }
    }
    Ok(())
}

#[test]
fn nothing_narrows_unasked() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("tenth.npy");
    save_npy(&path, &Tensor::from_slice(&[0.1f64], [1], &cpu())?)?;
    assert_eq!(load_npy(&path, &cpu())?.to_vec::<f64>()?, [0.1]);
    assert_eq!(load_npy_as(&path, DType::F32, &cpu())?.to_vec::<f32>()?, [0.1]);
    Ok(())
}

#[test]
fn lacking_integers_widen_only_on_request_and_without_loss() -> Result<()> {
    let (file, device) = (TensorFile::open(fixture("foreign.npz"))?, cpu());
    let cases = [("i16", [-32768, 32767]), ("u16", [0, 65535]), ("u64", [0, i64::MAX])];
    for (name, values) in cases {
        assert_eq!(file.entry(name)?.dtype(), None);
        assert_eq!(file.load_as(name, DType::I64, &device)?.to_vec::<i64>()?, values);
        let parts = ["foreign.npz", &format!("tensor \"{name}\": stored as {name}"), "i64"];
        assert_refused(file.load(name, &device), &parts);
        assert_refused(file.load_as(name, DType::F16, &device), &parts);
    }
    assert_refused(
        file.load_as("huge", DType::I64, &device),
        &["9223372036854775808 does not fit"],
    );

    let file = TensorFile::open(fixture("foreign.safetensors"))?;
    assert_eq!(file.load_as("i16", DType::F32, &device)?.to_vec::<f32>()?, [-32768., 32767.]);
    Ok(())
}

#[test]
fn every_8_bit_float_widens_as_in_pytorch() -> Result<()> {
    let (file, device) = (TensorFile::open(fixture("foreign.safetensors"))?, cpu());
    let bits = |tensor: Tensor| -> Result<Vec<_>> {
        let values = tensor.cast(DType::F32)?.to_vec::<f32>()?;
        Ok(values.iter().map(|x| (!x.is_nan()).then_some(x.to_bits())).collect())
    };
    for name in ["e4m3", "e5m2"] {
        assert_refused(file.load(name, &device), &[&format!("stored as f8_{name}")]);
        let expected = bits(file.load(&format!("{name}_widened"), &device)?)?;
        for dtype in [DType::F16, DType::BF16, DType::F32] {
            assert_eq!(bits(file.load_as(name, dtype, &device)?)?, expected, "{name} as {dtype}");
        }
    }
    Ok(())
}

#[test]
fn other_types_are_refused_by_name() -> Result<()> {
    let cases = [
        ("foreign.npz", "complex", "complex numbers (\"<c16\")"),
        ("foreign.npz", "strings", "strings (\"<U2\")"),
        ("foreign.npz", "objects", "Python objects"),
        ("foreign.npz", "dates", "dates or times"),
        ("foreign.npz", "records", "structured records"),
        ("foreign.npz", "rank9", "9 axes"),
        ("foreign.safetensors", "complex", "C64"),
    ];
    for (file, name, cause) in cases {
        let result = TensorFile::open(fixture(file))?.load_as(name, DType::F32, &cpu());
        assert_refused(result, &[file, &format!("tensor \"{name}\""), cause]);
    }
    Ok(())
}

#[test]
fn a_missing_name_lists_its_neighbours() -> Result<()> {
    let file = TensorFile::open(fixture("all.safetensors"))?;
    assert_refused(
        file.load("viev", &cpu()),
        &["all.safetensors", "\"viev\"", "\"view\"", "8 more"],
    );
    Ok(())
}

fn map(path: impl AsRef<Path>) -> tercet::Result<TensorFile> {
    // SAFETY: no test writes to a mapped file during a call.
    unsafe { TensorFile::map(path) }
}

#[test]
fn a_mapped_file_gives_what_a_read_one_does() -> Result<()> {
    for name in ["f32.npy", "plain.npz", "compressed.npz", "all.safetensors", INDEX] {
        assert_holds(&map(fixture(name))?, &TensorFile::open(fixture(name))?.load_all(&cpu())?);
    }
    Ok(())
}

#[test]
fn a_file_rewritten_in_place_is_an_error_and_earlier_tensors_survive() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("all.safetensors");
    for open in [TensorFile::open, map] {
        fs::write(&path, fixture_bytes("all.safetensors"))?;
        let file = open(&path)?;
        let earlier = file.load_as("bf16", DType::F32, &cpu())?;
        // Windows refuses to truncate a mapped file.
        if fs::write(&path, []).is_ok() {
            assert_refused(file.load("f32", &cpu()), &["changed since it was opened"]);
            assert_eq!(file.load("f32", &cpu()).unwrap_err().kind(), ErrorKind::File);
        }
        assert_eq!(contents(&earlier), contents(&tensors()?["f32"]));
    }
    Ok(())
}

/// A mapping would die of `SIGBUS` here.
#[test]
fn a_file_truncated_during_loads_gives_errors_or_the_right_values() -> Result<()> {
    let (folder, device) = (tempfile::tempdir()?, cpu());
    let path = folder.path().join("a.npy");
    let values = Vec::from_iter(0..1i32 << 20);
    save_npy(&path, &Tensor::from_slice(&values, [values.len()], &device)?)?;
    let bytes = fs::read(&path)?;
    thread::scope(|scope| -> Result<()> {
        let writer = scope.spawn(|| (0..100).try_for_each(|_| fs::write(&path, &bytes)));
        while !writer.is_finished() {
            match load_npy(&path, &device) {
                Ok(tensor) => assert!(tensor.to_vec::<i32>()? == values),
                Err(error) => assert_eq!(error.kind(), ErrorKind::File, "{error}"),
            }
        }
        Ok(writer.join().unwrap()?)
    })?;
    assert!(load_npy(&path, &device)?.to_vec::<i32>()? == values);
    Ok(())
}
