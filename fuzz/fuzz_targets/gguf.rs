//! GGUF files.

#![no_main]

use tercet::io::{Format, TensorFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tercet_fuzz::check_file(TensorFile::from_bytes("a.gguf", bytes.to_vec()), Format::Gguf);
});
