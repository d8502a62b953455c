//! One tensor in a file, and loading it.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use tercet_core::Shape;

use super::failure::{Failure, Outcome, require};
use super::npz::Member;
use super::source::Source;
use super::stored::{Stored, reorder};
use crate::{Backend, DType, Device, ErrorKind, Quant, QuantTensor, Tensor};

/// What a file says about one of its tensors. Displays as `weight: bf16[49152, 576]`.
///
/// ```
#[doc = include_str!("example_file.md")]
/// let entry = file.entry("weight")?;
/// assert_eq!(entry.to_string(), "weight: f32[2, 1]");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Entry {
    pub(super) name: String,
    pub(super) array: Array,
    pub(super) place: Place,
    /// Which of a set of shards holds it.
    pub(super) shard: usize,
}

/// How to interpret a tensor's bytes.
#[derive(Clone, Debug)]
pub(super) struct Array {
    pub stored: Stored,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    pub column_major: bool,
}

/// Where a tensor's bytes are. The format's reader has checked that they lie inside the file.
#[derive(Clone, Debug)]
pub(super) enum Place {
    Plain(Range<usize>),
    Zipped(Member),
}

impl Entry {
    pub(super) fn new(name: impl Into<String>, array: Array, place: Place) -> Self {
        Self { name: name.into(), array, place, shard: 0 }
    }

    /// The name to load it by. The one array of a `.npy` file is `arr_0`.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.entries()[0].name(), "weight");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of each axis.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.entry("weight")?.shape(), [2, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn shape(&self) -> &[usize] {
        &self.array.shape
    }

    /// The stored element type, or `None` if it is quantised or tercet lacks it.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.entry("weight")?.dtype(), Some(DType::F32));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn dtype(&self) -> Option<DType> {
        match self.array.stored {
            Stored::Native(dtype) => Some(dtype),
            _ => None,
        }
    }

    /// The format, if it is quantised in one that tercet has.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.entry("weight")?.quant(), None);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn quant(&self) -> Option<Quant> {
        if let Stored::Quantised(quant) = self.array.stored { Some(quant) } else { None }
    }

    pub(super) fn load_quantized<B: Backend>(
        &self,
        file: &Source,
        device: &Device<B>,
    ) -> Outcome<QuantTensor<B>> {
        let (Some(quant), Place::Plain(range)) = (self.quant(), &self.place) else {
            let cause = format!(
                "stored as {}, which is no quantised format of tercet",
                self.array.stored.name()
            );
            return Err(Failure::new(ErrorKind::DType, cause));
        };
        Ok(QuantTensor::from_bytes(&file.bytes(range.clone())?, quant, self.shape(), device)?)
    }

    pub(super) fn load<B: Backend>(
        &self,
        file: &Source,
        asked: Option<DType>,
        device: &Device<B>,
    ) -> Outcome<Tensor<B>> {
        let (target, info) = (self.array.stored.target(asked)?, device.info());
        require!(
            info.dtypes.contains(&target),
            DType,
            "{info} has no {target}; ask for another type, such as f32, with `load_as`"
        );
        if self.quant().is_some() {
            return Ok(self.load_quantized(file, device)?.dequantize(target)?);
        }
        let (bytes, dtype) = self.decode(file, target)?;
        // A column-major array is the transpose of the row-major one with its axes reversed.
        let mut axes: Vec<usize> = (0..self.shape().len()).collect();
        if self.array.column_major {
            axes.reverse();
        }
        let shape: Vec<usize> = axes.iter().map(|&axis| self.shape()[axis]).collect();
        let tensor = Tensor::from_bytes(&bytes, dtype, &shape[..], device)?;
        Ok(tensor.cast(target)?.permute(&axes[..])?)
    }

    fn decode<'a>(&self, file: &'a Source, target: DType) -> Outcome<(Cow<'a, [u8]>, DType)> {
        let Array { stored, shape, big_endian, .. } = &self.array;
        Shape::new("shape", shape)?;
        let bytes = match &self.place {
            Place::Plain(range) => file.bytes(range.clone())?,
            Place::Zipped(member) => member.extract(file)?,
        };
        stored.for_upload(reorder(bytes, stored.size().unwrap_or(1), *big_endian), target)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}{:?}", self.name, self.array.stored.name(), self.shape())
    }
}
