//! The safetensors format: a length, a JSON header of that length, and the elements.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::json;

use super::entry::{Array, Entry, Place};
use super::failure::{Failure, Outcome, require, require_length};
use super::source::Source;
use super::stored::Stored;
use super::write::{Named, byte_len, little_endian_bytes};
use crate::{DType, ErrorKind};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

static TYPES: [(Dtype, Stored); 15] = [
    (Dtype::BOOL, Stored::Native(DType::Bool)),
    (Dtype::U8, Stored::Native(DType::U8)),
    (Dtype::I8, Stored::Native(DType::I8)),
    (Dtype::I32, Stored::Native(DType::I32)),
    (Dtype::U32, Stored::Native(DType::U32)),
    (Dtype::I64, Stored::Native(DType::I64)),
    (Dtype::F16, Stored::Native(DType::F16)),
    (Dtype::BF16, Stored::Native(DType::BF16)),
    (Dtype::F32, Stored::Native(DType::F32)),
    (Dtype::F64, Stored::Native(DType::F64)),
    (Dtype::I16, Stored::I16),
    (Dtype::U16, Stored::U16),
    (Dtype::U64, Stored::U64),
    (Dtype::F8_E4M3, Stored::F8E4M3),
    (Dtype::F8_E5M2, Stored::F8E5M2),
];

fn check_header_len(len: u64) -> Outcome<()> {
    require!(len <= MAX_HEADER, File, "a header of {len} bytes is past the limit of {MAX_HEADER}");
    Ok(())
}

/// Lists the tensors, and adds the file's metadata to `metadata`.
pub(super) fn entries(
    file: &Source,
    metadata: &mut BTreeMap<String, String>,
) -> Outcome<Vec<Entry>> {
    let cut = || Failure::file(format!("cut short inside the header, at byte {}", file.len()));
    let head = file.head()?;
    let (len, rest) = head.split_first_chunk().ok_or_else(cut)?;
    let opening = rest.trim_ascii_start().first();
    require!(opening.is_none_or(|&c| c == b'{'), File, "does not start as safetensors does");
    let len = u64::from_le_bytes(*len);
    check_header_len(len)?;
    let start = 8 + len as usize;
    let data_len = file.len().checked_sub(start).ok_or_else(cut)?;
    // Parsing also checks that the tensors tile the data and that each has its shape's size.
    let header: Metadata = serde_json::from_reader(file.reader(8..start))
        .map_err(|error| Failure::file(error).within("damaged header"))?;
    require_length(header.data_len() as u64, data_len as u64)?;

    metadata.extend(header.metadata().clone().into_iter().flatten());
    let entries = header.tensors().into_iter().map(|(name, info)| {
        let known = TYPES.iter().find(|(code, _)| *code == info.dtype);
        let stored = known.map_or_else(|| Stored::Foreign(info.dtype.to_string()), |t| t.1.clone());
        let shape = info.shape.clone();
        let array = Array { stored, shape, big_endian: false, column_major: false };
        let (from, to) = info.data_offsets;
        Entry::new(name, array, Place::Plain(start + from..start + to))
    });
    Ok(entries.collect())
}

/// Writes the bytes that the Python library writes. The crate's own writer is of no use here: it
/// cannot fail while it fetches a tensor, and it orders metadata at random.
pub(super) fn write(
    out: &mut dyn Write,
    tensors: &[Named],
    metadata: &BTreeMap<String, String>,
) -> Outcome<()> {
    let mut ordered = Vec::new();
    for (name, tensor) in tensors {
        require!(name != METADATA_KEY, Argument, "safetensors reserves the name {name:?}");
        let dtype = tensor.dtype();
        let known = TYPES.iter().find(|(_, stored)| *stored == Stored::Native(dtype));
        let lacking = || Failure::new(ErrorKind::DType, format!("safetensors has no {dtype}"));
        ordered.push((known.ok_or_else(lacking)?.0, name, tensor));
    }
    // The widest types come first, which leaves every tensor aligned.
    ordered.sort_by_key(|&(dtype, name, _)| (Reverse(dtype), name));

    let (mut fields, mut end) = (Vec::new(), 0usize);
    if !metadata.is_empty() {
        fields.push(format!("\"{METADATA_KEY}\":{}", json!(metadata)));
    }
    for &(dtype, name, tensor) in &ordered {
        let start = end;
        end = end.saturating_add(byte_len(tensor));
        let info = TensorInfo { dtype, shape: tensor.shape().to_vec(), data_offsets: (start, end) };
        let info = serde_json::to_string(&info).map_err(Failure::file)?;
        fields.push(format!("{}:{info}", json!(name)));
    }
    let mut header = format!("{{{}}}", fields.join(",")).into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    check_header_len(header.len() as u64)?;

    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (_, name, tensor) in ordered {
        out.write_all(&little_endian_bytes(tensor).map_err(|failure| failure.in_tensor(name))?)?;
    }
    Ok(())
}
