//! The GGUF format: typed metadata, a list of tensors, and then their aligned bytes.

mod cursor;
mod value;

use std::collections::BTreeMap;
use std::io::Write;

use tercet_core::Shape;

use self::cursor::Cursor;
pub use self::value::GgufValue;
use self::value::{MAX_VALUES, write_string};
use super::entry::{Array, Entry, Place};
use super::failure::{Failure, Outcome, require};
use super::source::Source;
use super::stored::Stored;
use super::write::{Named, byte_len, little_endian_bytes};
use crate::{DType, ErrorKind, Quant, QuantTensor};

pub(super) const MAGIC: &[u8; 4] = b"GGUF";
const MAX_RANK: usize = 4;
/// The longest name of a tensor that llama.cpp reads.
const MAX_NAME: usize = 63;
/// The most tensors, and the most keys.
const MAX_ENTRIES: usize = 1 << 20;

pub(super) type Metadata = BTreeMap<String, GgufValue>;

static TYPES: [(u32, Stored); 21] = [
    (0, Stored::Native(DType::F32)),
    (1, Stored::Native(DType::F16)),
    (2, Stored::Quantised(Quant::Q4_0)),
    (3, Stored::Quantised(Quant::Q4_1)),
    (6, Stored::Quantised(Quant::Q5_0)),
    (7, Stored::Quantised(Quant::Q5_1)),
    (8, Stored::Quantised(Quant::Q8_0)),
    (10, Stored::Quantised(Quant::Q2_K)),
    (11, Stored::Quantised(Quant::Q3_K)),
    (12, Stored::Quantised(Quant::Q4_K)),
    (13, Stored::Quantised(Quant::Q5_K)),
    (14, Stored::Quantised(Quant::Q6_K)),
    (20, Stored::Quantised(Quant::IQ4_NL)),
    (23, Stored::Quantised(Quant::IQ4_XS)),
    (24, Stored::Native(DType::I8)),
    (25, Stored::I16),
    (26, Stored::Native(DType::I32)),
    (27, Stored::Native(DType::I64)),
    (28, Stored::Native(DType::F64)),
    (30, Stored::Native(DType::BF16)),
    (39, Stored::Quantised(Quant::MXFP4)),
];

const FOREIGN: [(u32, &str); 12] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (40, "NVFP4"),
];

fn stored(code: u32) -> Stored {
    let name = FOREIGN.iter().find(|known| known.0 == code).map(|known| known.1.to_owned());
    let foreign = || Stored::Foreign(name.unwrap_or_else(|| format!("GGUF type {code}")));
    TYPES.iter().find(|known| known.0 == code).map_or_else(foreign, |known| known.1.clone())
}

fn alignment(metadata: &Metadata) -> Outcome<usize> {
    match metadata.get("general.alignment") {
        None => Ok(32),
        Some(&GgufValue::U32(bytes @ ..=0x10_0000)) if bytes.is_power_of_two() => {
            Ok(bytes as usize)
        }
        Some(other) => Err(Failure::file(format_args!(
            "general.alignment is {other}, not a u32 that is a power of two up to 2^20"
        ))),
    }
}

/// Lists the tensors, and fills `metadata`.
pub(super) fn entries(file: &Source, metadata: &mut Metadata) -> Outcome<Vec<Entry>> {
    let from = &mut Cursor::new(file);
    require!(from.array()? == *MAGIC, File, "does not start as GGUF does");
    let version = from.u32()?;
    require!(!matches!(version.swap_bytes(), 1..=3), File, "big-endian GGUF is not supported");
    require!(matches!(version, 2 | 3), File, "GGUF version {version} is neither 2 nor 3");
    let (tensors, keys) = (from.count(24)?, from.count(13)?);
    let few = tensors.max(keys) <= MAX_ENTRIES;
    require!(few, Limit, "{tensors} tensors and {keys} keys are past the limit of {MAX_ENTRIES}");

    let mut left = MAX_VALUES;
    for _ in 0..keys {
        let key = from.string()?;
        let value = from.u32().and_then(|code| GgufValue::read(from, code, &mut left, 0));
        let value = value.map_err(|failure| failure.within(format_args!("key {key:?}")))?;
        require!(!metadata.contains_key(&key), File, "two keys are named {key:?}");
        metadata.insert(key, value);
    }
    let mut listed = Vec::new();
    for _ in 0..tensors {
        let name = from.string()?;
        let (array, offset) = description(from).map_err(|failure| failure.in_tensor(&name))?;
        listed.push((name, array, offset));
    }

    let data = from.position().next_multiple_of(alignment(metadata)?);
    let entry = |(name, array, offset): (String, Array, u64)| {
        let size = byte_size(&array).map_err(|failure| failure.in_tensor(&name))?;
        let (end, len) = (offset.saturating_add(data as u64 + size as u64), file.len());
        require!(
            end <= len as u64,
            File,
            "cut short: {name:?} ends at byte {end}, and the file at {len}"
        );
        Ok(Entry::new(name, array, Place::Plain(end as usize - size..end as usize)))
    };
    listed.into_iter().map(entry).collect()
}

/// A tensor's type and shape, and where it starts in the data.
fn description(from: &mut Cursor) -> Outcome<(Array, u64)> {
    let rank = from.u32()?;
    require!(rank as usize <= MAX_RANK, File, "has {rank} axes, and GGUF at most {MAX_RANK}");
    let size = |_| usize::try_from(from.u64()?).map_err(Failure::file);
    let mut shape = (0..rank).map(size).collect::<Outcome<Vec<_>>>()?;
    shape.reverse();
    let array =
        Array { stored: stored(from.u32()?), shape, big_endian: false, column_major: false };
    Ok((array, from.u64()?))
}

/// The bytes of a tensor. One of a foreign type is never read, and so has none.
fn byte_size(Array { stored, shape, .. }: &Array) -> Outcome<usize> {
    let count = Shape::new("shape", shape)?.count();
    let Stored::Quantised(quant) = stored else { return Ok(count * stored.size().unwrap_or(0)) };
    let whole = shape.last().is_some_and(|len| len.is_multiple_of(quant.block_len()));
    require!(whole, File, "the rows of {shape:?} are not whole blocks of {quant}");
    Ok(count / quant.block_len() * quant.block_size())
}

pub(super) fn write(
    out: &mut dyn Write,
    tensors: &[Named],
    quantised: &[(String, QuantTensor)],
    metadata: &Metadata,
) -> Outcome<()> {
    let mut header = [*MAGIC, 3u32.to_le_bytes()].concat();
    header.extend(((tensors.len() + quantised.len()) as u64).to_le_bytes());
    header.extend((metadata.len() as u64).to_le_bytes());
    for (key, value) in metadata {
        write_string(&mut header, key);
        header.extend(value.code().to_le_bytes());
        value.write(&mut header, 0).map_err(|f| f.within(format_args!("key {key:?}")))?;
    }

    let plain =
        tensors.iter().map(|(name, x)| (name, Stored::Native(x.dtype()), x.shape(), byte_len(x)));
    let packed =
        quantised.iter().map(|(name, x)| (name, Stored::Quantised(x.quant()), x.shape(), x.size()));
    let (alignment, mut offset) = (alignment(metadata)?, 0u64);
    for (name, stored, shape, size) in plain.chain(packed) {
        let refuse = |kind, cause: String| Failure::new(kind, cause).in_tensor(name);
        let known = TYPES.iter().find(|known| known.1 == stored);
        let lacking = || refuse(ErrorKind::DType, format!("GGUF has no {}", stored.name()));
        let code = known.ok_or_else(lacking)?.0;
        if shape.len() > MAX_RANK || name.len() > MAX_NAME {
            let limits = format!("GGUF allows {MAX_RANK} axes, and names of {MAX_NAME} bytes");
            return Err(refuse(ErrorKind::Limit, limits));
        }
        write_string(&mut header, name);
        header.extend((shape.len() as u32).to_le_bytes());
        header.extend(shape.iter().rev().flat_map(|&size| (size as u64).to_le_bytes()));
        header.extend(code.to_le_bytes());
        header.extend(offset.to_le_bytes());
        offset = offset.saturating_add(size.next_multiple_of(alignment) as u64);
    }

    let mut aligned = |bytes: Vec<u8>| {
        out.write_all(&bytes)?;
        out.write_all(&vec![0; bytes.len().next_multiple_of(alignment) - bytes.len()])
    };
    aligned(header)?;
    for (name, tensor) in tensors {
        aligned(little_endian_bytes(tensor).map_err(|failure| failure.in_tensor(name))?)?;
    }
    for (name, tensor) in quantised {
        aligned(tensor.to_bytes().map_err(|error| Failure::from(error).in_tensor(name))?)?;
    }
    Ok(())
}
