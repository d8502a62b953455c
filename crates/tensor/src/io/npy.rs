//! NumPy's `.npy` format: a signature, a header that is a Python dictionary, and the elements.

use std::io::{Read, Write};

use super::entry::{Array, Entry, Place};
use super::failure::{Failure, Outcome, require, require_length};
use super::source::Source;
use super::stored::Stored;
use super::write::little_endian_bytes;
use crate::{DType, ErrorKind, Tensor};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// What `numpy.savez` calls an array that has no name.
pub(super) const UNNAMED: &str = "arr_0";

/// A numeric array's header takes about a hundred bytes.
const MAX_HEADER: u64 = 1 << 20;

/// NumPy's type codes, less the mark of byte order.
static TYPES: [(&str, Stored); 12] = [
    ("b1", Stored::Native(DType::Bool)),
    ("u1", Stored::Native(DType::U8)),
    ("i1", Stored::Native(DType::I8)),
    ("i4", Stored::Native(DType::I32)),
    ("u4", Stored::Native(DType::U32)),
    ("i8", Stored::Native(DType::I64)),
    ("f2", Stored::Native(DType::F16)),
    ("f4", Stored::Native(DType::F32)),
    ("f8", Stored::Native(DType::F64)),
    ("i2", Stored::I16),
    ("u2", Stored::U16),
    ("u8", Stored::U64),
];

pub(super) fn entry(file: &Source) -> Outcome<Entry> {
    let (array, start) = read_header(&mut file.reader(0..file.len()), file.len() as u64)?;
    Ok(Entry::new(UNNAMED, array, Place::Plain(start..file.len())))
}

/// Reads up to the elements of a file of `file_len` bytes, and says where they start.
pub(super) fn read_header(reader: &mut dyn Read, file_len: u64) -> Outcome<(Array, usize)> {
    let mut start = 0;
    let mut next = |len: u64| -> Outcome<Vec<u8>> {
        let mut bytes = Vec::new();
        start += (&mut *reader).take(len).read_to_end(&mut bytes)?;
        require!(bytes.len() as u64 == len, File, "cut short inside the header, at byte {start}");
        Ok(bytes)
    };
    require!(next(6)? == MAGIC, File, "does not start with the signature of a .npy file");
    let width = match next(2)?[..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        ref version => return Err(Failure::file(format!("unknown .npy version {version:?}"))),
    };
    let len = next(width)?.iter().rfold(0, |len, &byte| len << 8 | u64::from(byte));
    require!(len <= MAX_HEADER, File, "a header of {len} bytes is past the limit of {MAX_HEADER}");
    let text = next(len)?;
    let text = String::from_utf8_lossy(&text);
    let array = parse_header(&text).ok_or_else(|| {
        let excerpt: String = text.trim().chars().take(120).collect();
        Failure::file(format!("damaged header {excerpt:?}"))
    })?;

    if let Some(size) = array.stored.size() {
        let shape = &array.shape;
        let declared = shape.iter().try_fold(size as u64, |len, &n| len.checked_mul(n as u64));
        let overflow = || Failure::file(format!("the size of shape {shape:?} overflows"));
        require_length(declared.ok_or_else(overflow)?, file_len.saturating_sub(start as u64))?;
    }
    Ok((array, start))
}

/// Parses `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
fn parse_header(text: &str) -> Option<Array> {
    let fields = items(text.trim(), '{', '}')?;
    let field = |name| {
        let mut pairs = fields.iter().filter_map(|field| field.split_once(':'));
        pairs.find(|(key, _)| unquote(key.trim()) == Some(name)).map(|(_, value)| value.trim())
    };
    let column_major = match field("fortran_order")? {
        "True" => true,
        "False" => false,
        _ => return None,
    };
    // Python 2 wrote an `L` after long integers.
    let sizes = items(field("shape")?, '(', ')')?.into_iter();
    let shape = sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
    let (stored, big_endian) = match field("descr")? {
        fields if fields.starts_with('[') => (Stored::Foreign("structured records".into()), false),
        descr => parse_type(unquote(descr)?)?,
    };
    Some(Array { stored, shape, big_endian, column_major })
}

/// The type that a string such as `<f4` names, and whether it is big-endian.
fn parse_type(descr: &str) -> Option<(Stored, bool)> {
    let code = descr.strip_prefix(['<', '>', '|', '='])?;
    let big_endian = if descr.starts_with(['<', '>']) {
        descr.starts_with('>')
    } else {
        cfg!(target_endian = "big")
    };
    if let Some((_, stored)) = TYPES.iter().find(|(known, _)| *known == code) {
        return Some((stored.clone(), big_endian));
    }
    let kind = match code.chars().next()? {
        'c' => "complex numbers",
        'f' => "long doubles",
        'm' | 'M' => "dates or times",
        'O' => "Python objects",
        'S' | 'U' => "strings",
        'V' => "raw bytes",
        _ => "an unknown type",
    };
    Some((Stored::Foreign(format!("{kind} ({descr:?})")), big_endian))
}

fn unquote(text: &str) -> Option<&str> {
    text.strip_prefix(['\'', '"'])?.strip_suffix(['\'', '"'])
}

/// The items of a bracketed Python literal, split at the commas outside inner brackets and strings.
fn items(text: &str, open: char, close: char) -> Option<Vec<&str>> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let is_separator = |c| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(opening), _) if c == opening => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        c == ',' && depth == 0 && quote.is_none()
    };
    let inner = text.strip_prefix(open)?.strip_suffix(close)?.trim();
    Some(inner.split_terminator(is_separator).map(str::trim).collect())
}

/// Writes the bytes that `numpy.save` writes for a row-major array.
pub(super) fn write(out: &mut dyn Write, tensor: &Tensor) -> Outcome<()> {
    let dtype = tensor.dtype();
    let Some((code, _)) = TYPES.iter().find(|(_, stored)| *stored == Stored::Native(dtype)) else {
        let cause = format!("NumPy has no {dtype}; cast to f32, or save as safetensors");
        return Err(Failure::new(ErrorKind::DType, cause));
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");

    // NumPy leaves room for the first axis to grow to 21 digits, and aligns the elements to 64.
    let room = sizes.first().map_or(0, |size| 21 - size.len());
    let prefix = MAGIC.len() + 4;
    let len = (prefix + text.len() + room + 2).next_multiple_of(64) - prefix;
    out.write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:0$}", len - 1)?;
    Ok(out.write_all(&little_endian_bytes(tensor)?)?)
}
