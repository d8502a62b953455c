//! GGUF, against the file that `gguf_peer.py` writes.

use tercet::Quant;
use tercet::io::{Format, GgufValue, TensorSet};

use super::damaged::watched;
use super::*;

const NAME: &str = "all.gguf";

fn load(bytes: &[u8]) -> tercet::Result<()> {
    watched(NAME, |device| {
        let file = TensorFile::from_bytes(NAME, bytes.to_vec())?;
        file.entries().iter().try_for_each(|x| file.load_as(x.name(), DType::F32, device).map(drop))
    })
}

/// The fixture, with `bytes` put `skip` bytes after the text `mark`.
fn patched(mark: &str, skip: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = fixture_bytes(NAME);
    let at = file.windows(mark.len()).position(|text| text == mark.as_bytes()).unwrap();
    file[at + mark.len() + skip..][..bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn a_file_from_python_loads_and_is_written_again_to_the_byte() -> Result<()> {
    let (file, device) = (TensorFile::open(fixture(NAME))?, cpu());
    let metadata = file.gguf_metadata();
    assert_eq!(metadata["other.nested"], vec![vec![1, 2], vec![3]].into());
    assert_eq!(metadata["other.words"].to_string(), r#"["größe", ""]"#);
    assert_eq!(metadata["number.uint16"], GgufValue::U16(7));
    let is_seven = |value: &&GgufValue| value.as_int() == Some(7) || value.as_float() == Some(7.0);
    assert_eq!(metadata.values().filter(is_seven).count(), 10);
    assert_eq!(file.entry("packed")?.to_string(), "packed: Q8_0[2, 32]");
    assert_eq!(
        file.load_as("packed", DType::F32, &device)?.to_vec::<f32>()?[..3],
        [-127., 66., 68.]
    );

    let mut set =
        TensorSet::new().with_quantized("packed", &file.load_quantized("packed", &device)?);
    for name in ["f16", "f32", "i32"] {
        let x = file.load(name, &device)?;
        assert_eq!(
            (x.shape(), x.cast(DType::I32)?.to_vec()?),
            (&[2, 3][..], vec![0, 1, 2, 3, 4, 5])
        );
        set = set.with(name, &x);
    }
    let set =
        metadata.iter().fold(set, |set, (key, value)| set.with_gguf_metadata(key, value.clone()));
    assert_eq!(set.to_bytes(Format::Gguf)?, fixture_bytes(NAME));
    Ok(())
}

#[test]
fn damage_is_refused_with_little_memory() {
    let sound = fixture_bytes(NAME);
    // The last tensor has 68 bytes, and then padding that nothing needs.
    for len in 1..sound.len() - 28 {
        assert_refused(load(&sound[..len]), &[NAME, "cut short"]);
    }
    for (at, mask) in (0..sound.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
        let mut bytes = sound.clone();
        bytes[at] ^= mask;
        if let refused @ Err(_) = load(&bytes) {
            assert_refused(refused, &[NAME]);
        }
    }
    let huge = (1u64 << 40).to_le_bytes();
    for (bytes, cause) in [
        (patched("GGUF", 0, &[0, 0, 0, 3]), "big-endian"),
        (patched("GGUF", 0, &[9]), "version 9"),
        (patched("GGUF", 4, &huge), "a length of 1099511627776"),
        (patched("other.words", 8, &huge), "other.words"),
        (patched("packed", 4, &[huge, huge].concat()), "more than the limit"),
        (patched("packed", 4, &[33]), "not whole blocks of Q8_0"),
        (patched("packed", 24, &u64::MAX.to_le_bytes()), "cut short"),
        (patched("packed", 20, &[17]), "\"packed\": stored as IQ2_XS"),
        (patched("packed", 20, &[99]), "\"packed\": stored as GGUF type 99"),
    ] {
        assert_refused(load(&bytes), &[NAME, cause]);
    }
}

#[test]
fn a_long_string_loads_and_a_false_length_does_not_fetch_the_weights() -> Result<()> {
    let text = "€".repeat(5000);
    let weights = Tensor::full([1 << 20], -1.0, DType::F32, &cpu())?;
    let set = TensorSet::new().with("w", &weights).with_gguf_metadata("text", text.as_str());
    let mut bytes = set.to_bytes(Format::Gguf)?;
    let file = TensorFile::from_bytes(NAME, bytes.clone())?;
    assert_eq!(file.gguf_metadata()["text"].as_str(), Some(&*text));

    let start = bytes.windows(3).position(|found| found == "€".as_bytes()).unwrap();
    bytes[start - 8..start].copy_from_slice(&(1u64 << 22).to_le_bytes());
    assert_refused(watched(NAME, |_| TensorFile::from_bytes(NAME, bytes)), &["\"text\"", "utf-8"]);
    Ok(())
}

#[test]
fn what_a_format_cannot_hold_is_refused() -> Result<()> {
    let x = Tensor::ones([32], DType::F32, &cpu())?;
    let packed = TensorSet::new().with_quantized("x", &x.quantize(Quant::Q4_0)?);
    assert_refused(packed.to_bytes(Format::Safetensors), &["only GGUF"]);
    let file = TensorFile::from_bytes(NAME, packed.to_bytes(Format::Gguf)?)?;
    assert_refused(file.load("x", &cpu()), &["Q4_0", "load_quantized"]);

    let deep = (0..9).fold(GgufValue::Bool(true), |value, _| vec![value].into());
    for (set, cause) in [
        (packed.with("x", &x), "two tensors"),
        (TensorSet::new().with("x", &x.cast(DType::U8)?), "GGUF has no u8"),
        (TensorSet::new().with("x".repeat(64), &x), "63 bytes"),
        (
            TensorSet::new().with_gguf_metadata("k", vec![GgufValue::U8(1), true.into()]),
            "several types",
        ),
        (TensorSet::new().with_gguf_metadata("k", deep), "nested"),
        (TensorSet::new().with_gguf_metadata("general.alignment", 0u32), "power of two"),
    ] {
        assert_refused(set.to_bytes(Format::Gguf), &[cause]);
    }
    Ok(())
}
