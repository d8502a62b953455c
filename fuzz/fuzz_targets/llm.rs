//! A language model's `config.json`, and the shape and the tokenizer in its GGUF file.

#![no_main]

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tercet::Result;
use tercet_llm::Pretrained;

const WEIGHTS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/llm/fixtures/llama3/model.safetensors");

thread_local!(static FOLDER: TempDir = weights());

/// A folder that lacks only a configuration.
fn weights() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(WEIGHTS, folder.path().join("model.safetensors")).unwrap();
    folder
}

/// The chat template is left out, since a sound one may use any amount of memory.
fn read(bytes: &[u8], folder: &Path) -> Result<()> {
    if !bytes.starts_with(b"GGUF") {
        fs::write(folder.join("config.json"), bytes).unwrap();
        return Pretrained::open(folder).map(drop);
    }
    let path = folder.join("a.gguf");
    fs::write(&path, bytes).unwrap();
    let tokenizer = Pretrained::open(path)?.tokenizer()?;
    tokenizer.decode(&tokenizer.encode(" It's 42,\n\n<s>naïve 🦀<|im_end|>")?)?;
    tokenizer.decode(&Vec::from_iter(0..400)).map(drop)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = FOLDER.with(|folder| read(bytes, folder.path())) {
        assert!(!error.to_string().contains('\n'), "{error:?} shows as several lines");
    }
});
