//! `.npy`, `.npz` and safetensors files, and indexes of shards.

#![no_main]

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tercet::io::{Format, TensorFile};

const FIXTURES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/tensor/tests/files/fixtures");

thread_local!(static FOLDER: TempDir = shards());

/// A folder with the shards that the seed's index names.
fn shards() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"] {
        fs::copy(Path::new(FIXTURES).join(name), folder.path().join(name)).unwrap();
    }
    folder
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = if bytes.starts_with(b"{") {
        let index = FOLDER.with(|folder| folder.path().join("index"));
        fs::write(&index, bytes).unwrap();
        TensorFile::open(index)
    } else {
        TensorFile::from_bytes("a", bytes.to_vec())
    };
    tercet_fuzz::check_file(file, Format::Safetensors);
});

// Half of the time, a header that has grown or shrunk gets its new length written before it.
libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], len: usize, most: usize, seed: u32| {
    let len = libfuzzer_sys::fuzzer_mutate(bytes, len, most);
    let (field, header) = match &mut bytes[..len] {
        _ if seed.is_multiple_of(2) => return len,
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, 0, low, high, header @ ..] => ([low, high], header),
        [low, high, 0, 0, 0, 0, 0, 0, header @ ..] => ([low, high], header),
        _ => return len,
    };
    let text = header.iter().take_while(|&&byte| byte >= b' ' || byte == b'\n').count();
    let [low, high] = field;
    [*low, *high] = (text as u16).to_le_bytes();
    len
});
