//! The formats, and telling which one a file is in.

use std::path::Path;

use super::failure::{Failure, Outcome, require};
use super::source::Source;
use super::{gguf, npy};

/// A format to save in.
///
/// ```
/// use tercet::io::{Format, TensorSet};
///
/// let zeros = tercet::Tensor::from_slice(&[0f32; 999], [999], &tercet::Device::open("cpu")?)?;
/// let set = TensorSet::new().with("zeros", &zeros);
/// assert!(set.to_bytes(Format::NpzCompressed)?.len() < set.to_bytes(Format::Npz)?.len());
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Named tensors of any type, and text metadata.
    Safetensors,
    /// One unnamed tensor of any type but `bf16`, as from `numpy.save`.
    Npy,
    /// Named tensors of any type but `bf16`, as from `numpy.savez`.
    Npz,
    /// The same, deflated, as from `numpy.savez_compressed`.
    NpzCompressed,
    /// Named tensors of floats, signed integers or quantised weights, and typed metadata.
    Gguf,
}

/// What a file holds, as far as reading it is concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Safetensors,
    Npy,
    Npz,
    Gguf,
    Index,
}

/// The first bytes of files that get mistaken for tensor files.
const LOOKALIKES: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"),
    (b"<!doctype html", "a web page; download the raw file instead"),
    (b"<html", "a web page; download the raw file instead"),
    (b"\x1f\x8b\x08", "gzip data; decompress it first"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x80\x02\x8a", "a Python pickle, which is never read because it can run code"),
    (b"\x80\x04\x95", "a Python pickle, which is never read because it can run code"),
    (b"\x80\x05\x95", "a Python pickle, which is never read because it can run code"),
];

impl Container {
    /// The format of a file, whose name and contents must not disagree. A name alone is enough, so
    /// that a file's own reader can say how it is damaged.
    pub fn identify(file: &Source) -> Outcome<Self> {
        let (path, bytes) = (file.path(), &*file.head()?);
        require!(!bytes.is_empty(), File, "the file is empty");
        if let Some(found) = Self::from_contents(bytes) {
            return found.check_name(path).map(|()| found);
        }
        for (start, what) in LOOKALIKES {
            let matches = bytes.get(..start.len()).is_some_and(|b| b.eq_ignore_ascii_case(start));
            require!(!matches, File, "this is {what}");
        }
        Self::from_name(path)
            .ok_or_else(|| Failure::file("not a safetensors, GGUF, .npy or .npz file"))
    }

    /// Refuses a `path` whose extension promises another format.
    pub fn check_name(self, path: &Path) -> Outcome<()> {
        let named = Self::from_name(path).unwrap_or(self);
        let (promise, truth) = (named.describe(), self.describe());
        require!(named == self, File, "the name says {promise}, but the contents are {truth}");
        Ok(())
    }

    fn from_name(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "safetensors" => Some(Self::Safetensors),
            "npy" => Some(Self::Npy),
            "npz" => Some(Self::Npz),
            "gguf" => Some(Self::Gguf),
            "json" => Some(Self::Index),
            _ => None,
        }
    }

    fn from_contents(bytes: &[u8]) -> Option<Self> {
        match bytes {
            // Safetensors starts with a length, whose low bytes can equal any other signature.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Npz),
            [b'{', b'"' | b' ' | b'\r' | b'\n', ..] => Some(Self::Index),
            _ if bytes.starts_with(gguf::MAGIC) => Some(Self::Gguf),
            _ => bytes.starts_with(npy::MAGIC).then_some(Self::Npy),
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Safetensors => "safetensors",
            Self::Npy => "a .npy array",
            Self::Npz => "a zip archive (.npz, or a PyTorch checkpoint)",
            Self::Gguf => "GGUF",
            Self::Index => "JSON (an index of shards)",
        }
    }
}

impl From<Format> for Container {
    fn from(format: Format) -> Self {
        match format {
            Format::Safetensors => Self::Safetensors,
            Format::Npy => Self::Npy,
            Format::Npz | Format::NpzCompressed => Self::Npz,
            Format::Gguf => Self::Gguf,
        }
    }
}
