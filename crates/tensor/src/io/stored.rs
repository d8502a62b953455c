//! The element types found in files, and turning them into types that a device takes.

use std::borrow::Cow;

use bytemuck::NoUninit;
use half::f16;

use super::failure::{Failure, Outcome, require};
use crate::ops::host_vec;
use crate::{DType, ErrorKind, Quant};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stored {
    Native(DType),
    I16,
    U16,
    U64,
    F8E4M3,
    F8E5M2,
    Quantised(Quant),
    /// A type that no tensor can stand for, by name.
    Foreign(String),
}

impl Stored {
    pub fn name(&self) -> &str {
        match self {
            Self::Native(dtype) => dtype.name(),
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::U64 => "u64",
            Self::F8E4M3 => "f8_e4m3",
            Self::F8E5M2 => "f8_e5m2",
            Self::Quantised(quant) => quant.name(),
            Self::Foreign(name) => name,
        }
    }

    /// The bytes that one element takes, where that is known.
    pub fn size(&self) -> Option<usize> {
        match self {
            Self::Native(dtype) => Some(dtype.size()),
            Self::F8E4M3 | Self::F8E5M2 => Some(1),
            Self::I16 | Self::U16 => Some(2),
            Self::U64 => Some(8),
            Self::Quantised(_) | Self::Foreign(_) => None,
        }
    }

    /// The type to load as. One that tercet lacks must be asked for as a type that loses nothing.
    pub fn target(&self, asked: Option<DType>) -> Outcome<DType> {
        use DType::{BF16, F16, F32, F64, I32, I64, U32};
        let exact: &[DType] = match self {
            Self::Native(dtype) => return Ok(asked.unwrap_or(*dtype)),
            Self::I16 => &[I32, I64, F32, F64],
            Self::U16 => &[I32, U32, I64, F32, F64],
            Self::U64 => &[I64],
            Self::F8E4M3 | Self::F8E5M2 => &[F16, BF16, F32, F64],
            Self::Quantised(quant) => {
                let cause =
                    format!("stored as {quant}; use `load_quantized`, or `load_as` with floats");
                let float = asked.filter(|asked| asked.is_float());
                return float.ok_or_else(|| Failure::new(ErrorKind::DType, cause));
            }
            Self::Foreign(_) => &[],
        };
        asked.filter(|asked| exact.contains(asked)).ok_or_else(|| {
            let mut cause = format!("stored as {}, which tercet lacks", self.name());
            if !exact.is_empty() {
                let names: Vec<_> = exact.iter().map(|dtype| dtype.name()).collect();
                cause += &format!("; it loads without loss as {}", names.join(" or "));
            }
            Failure::new(ErrorKind::DType, cause)
        })
    }

    /// Rewrites elements in the host's byte order as a type that any device can cast to `target`.
    /// Most stay as they are, so that they travel narrow and the device widens them.
    pub fn for_upload<'a>(
        &self,
        bytes: Cow<'a, [u8]>,
        target: DType,
    ) -> Outcome<(Cow<'a, [u8]>, DType)> {
        let double = f64::from_ne_bytes;
        Ok(match self {
            // GPUs have no f64, so these three follow `cast`'s rules on the host.
            Self::Native(DType::F64) if target == DType::Bool => {
                (map(&bytes, |x| double(x) != 0.0)?, target)
            }
            Self::Native(DType::F64) if let Some((low, high)) = target.range() => {
                (map(&bytes, |x| (double(x) as i64).clamp(low, high))?, DType::I64)
            }
            Self::Native(DType::F64) if target != DType::F64 => {
                (map(&bytes, |x| double(x) as f32)?, DType::F32)
            }
            Self::Native(dtype) => (bytes, *dtype),
            Self::I16 => (map(&bytes, |x| i32::from(i16::from_ne_bytes(x)))?, DType::I32),
            Self::U16 => (map(&bytes, |x| i32::from(u16::from_ne_bytes(x)))?, DType::I32),
            Self::U64 => {
                let values = bytes.as_chunks().0.iter().map(|&x| u64::from_ne_bytes(x));
                let greatest = values.max().unwrap_or(0);
                require!(i64::try_from(greatest).is_ok(), DType, "{greatest} does not fit i64");
                (bytes, DType::I64)
            }
            Self::F8E4M3 => (map(&bytes, |[x]| widen_e4m3(x))?, DType::F16),
            // E5M2 is the upper byte of an f16.
            Self::F8E5M2 => (map(&bytes, |[x]| u16::from(x) << 8)?, DType::F16),
            Self::Quantised(_) | Self::Foreign(_) => unreachable!("these have no elements to load"),
        })
    }
}

fn map<const N: usize, T: NoUninit>(
    bytes: &[u8],
    f: impl Fn([u8; N]) -> T,
) -> Outcome<Cow<'static, [u8]>> {
    let elements = bytes.as_chunks().0;
    let mut mapped = host_vec::<u8>("convert", elements.len() * size_of::<T>())?;
    for (to, &from) in mapped.chunks_exact_mut(size_of::<T>()).zip(elements) {
        to.copy_from_slice(bytemuck::bytes_of(&f(from)));
    }
    Ok(mapped.into())
}

/// E4M3 has no infinities and one NaN of each sign. Its exponent's bias is 8 less than f16's.
fn widen_e4m3(bits: u8) -> f16 {
    let (sign, magnitude) = (u16::from(bits & 0x80), u16::from(bits & 0x7f));
    if magnitude == 0x7f {
        return f16::NAN;
    }
    f16::from_bits(sign << 8 | magnitude << 7) * f16::from_f32(256.0)
}

/// Converts elements of `size` bytes between the host's byte order and a file's, either way.
pub(super) fn reorder(mut bytes: Cow<'_, [u8]>, size: usize, big_endian: bool) -> Cow<'_, [u8]> {
    if big_endian != cfg!(target_endian = "big") && size > 1 {
        bytes.to_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    bytes
}
