//! The checks on a file of tensors.

use tercet::io::{Format, TensorFile, TensorSet};
use tercet::{DType, Result};

use crate::cpu;

/// Loads everything in every way. What loads must survive being saved as `format`.
pub fn check_file(file: Result<TensorFile>, format: Format) {
    let Some(file) = accepted(file) else { return };
    let Ok(saved) = contents(&file).to_bytes(format) else { return };
    let again = TensorFile::from_bytes("saved", saved.clone()).expect("a saved file opens");
    assert!(contents(&again).to_bytes(format).unwrap() == saved, "a saved file reads back changed");
}

/// All that can be loaded from a file.
fn contents(file: &TensorFile) -> TensorSet {
    let (mut set, device) = (TensorSet::new(), &cpu());
    for entry in file.entries() {
        let name = entry.name();
        for dtype in [DType::F32, DType::I64] {
            if let Some(x) = accepted(file.load_as(name, dtype, device)) {
                assert_eq!(x.shape(), entry.shape(), "{entry}");
                assert_eq!(x.to_bytes().unwrap().len(), x.numel() * dtype.size(), "{entry}");
            }
        }
        if let Some(x) = accepted(file.load(name, device)) {
            set = set.with(name, &x);
        }
        if let Some(x) = accepted(file.load_quantized(name, device)) {
            set = set.with_quantized(name, &x);
        }
    }
    for (key, value) in file.metadata() {
        set = set.with_metadata(key, value);
    }
    for (key, value) in file.gguf_metadata() {
        assert!(!value.to_string().contains('\n'), "{value:?} shows as several lines");
        set = set.with_gguf_metadata(key, value.clone());
    }
    set
}

/// A refusal must be one line that names the file.
fn accepted<T>(result: Result<T>) -> Option<T> {
    let check = |error: &tercet::Error| {
        let message = error.to_string();
        assert!(message.starts_with("load: ") && !message.contains('\n'), "{message:?}");
    };
    result.inspect_err(check).ok()
}
