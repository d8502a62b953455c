//! Opening files and loading their tensors.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::entry::Entry;
use super::failure::{Failure, Outcome, require};
use super::format::Container;
use super::source::{Opener, Source};
use super::{GgufValue, gguf, npy, npz, safetensors, shards};
use crate::{Backend, DType, Device, ErrorKind, QuantTensor, Result, Tensor};

const OP: &str = "load";

/// An open safetensors, GGUF, `.npy` or `.npz` file, or a set of safetensors shards.
///
/// Opening reads only headers. A tensor is copied to its device when it is asked for, and does not
/// depend on the file afterwards.
///
/// ```
#[doc = include_str!("example_file.md")]
/// let file = TensorFile::open(&path)?;
/// let weight = file.load("weight", &device)?;
/// assert_eq!(weight.shape(), [2, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TensorFile {
    path: PathBuf,
    shards: Vec<Source>,
    /// Sorted by name.
    entries: Vec<Entry>,
    metadata: BTreeMap<String, String>,
    typed: gguf::Metadata,
}

impl TensorFile {
    /// Opens a file. For a sharded set, name its `.safetensors.index.json`.
    ///
    /// Replacing an open file by a rename, as tercet's saves do, is harmless. Writing to it in
    /// place makes loads fail, provided that its length or modification time changes.
    ///
    /// ```
    /// let error = tercet::io::TensorFile::open("missing.npz").unwrap_err();
    /// assert!(error.to_string().starts_with("load: missing.npz: "));
    /// ```
    ///
    /// # Errors
    /// If the file or a shard is missing or damaged, or its extension names another format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::on_disk(path.as_ref(), Source::open)
    }

    /// Opens a file as [`TensorFile::open`] does, but maps it into memory. That spares each load
    /// a copy of the tensor's bytes on the host.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// // SAFETY: the file is in a folder of our own, and nothing writes to it.
    /// let file = unsafe { TensorFile::map(&path)? };
    /// assert_eq!(file.load("weight", &device)?.to_vec::<f32>()?, [1., 2.]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    /// No thread or process may write to the file, or to a shard, during this call or a load. A
    /// truncation then can kill the process with `SIGBUS`.
    ///
    /// # Errors
    /// Those of [`TensorFile::open`].
    pub unsafe fn map(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: only this call and loads read a source, and the caller rules out writes then.
        Self::on_disk(path.as_ref(), |path| unsafe { Source::map(path) })
    }

    fn on_disk(path: &Path, open: Opener) -> Result<Self> {
        let file = open(path).and_then(|source| Self::new(source, Some(open)));
        file.map_err(|failure| failure.into_error(OP, path))
    }

    /// Reads a file that is already in memory, which also works in a browser. `name` stands for it
    /// in errors.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// let file = TensorFile::from_bytes("model.safetensors", std::fs::read(&path)?)?;
    /// assert_eq!(file.entries().len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the bytes are damaged or are an index of shards, or `name` promises another format.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        let path = Path::new(name);
        Self::new(Source::in_memory(path, Box::new(bytes)), None)
            .map_err(|failure| failure.into_error(OP, path))
    }

    fn new(source: Source, open_shard: Option<Opener>) -> Outcome<Self> {
        let path = source.path().to_owned();
        let (mut entries, mut metadata) = (Vec::new(), BTreeMap::new());
        let (mut typed, mut index) = (BTreeMap::new(), None);
        source.read(|| {
            match Container::identify(&source)? {
                Container::Safetensors => entries = safetensors::entries(&source, &mut metadata)?,
                Container::Npy => entries.push(npy::entry(&source)?),
                Container::Npz => entries = npz::entries(&source)?,
                Container::Gguf => entries = gguf::entries(&source, &mut typed)?,
                Container::Index => index = Some(shards::parse_index(&source)?),
            }
            Ok(())
        })?;

        let mut shards = vec![source];
        if let Some(index) = index {
            let Some(open) = open_shard else {
                let cause = "an index has no folder in memory; read each shard itself";
                return Err(Failure::new(ErrorKind::Argument, cause));
            };
            shards.clear();
            for (name, tensors) in index {
                let in_shard = |failure: Failure| failure.within(format_args!("shard {name:?}"));
                let source = open(&path.with_file_name(&name)).map_err(in_shard)?;
                let found = shards::entries(&source, tensors, &mut metadata).map_err(in_shard)?;
                entries
                    .extend(found.into_iter().map(|entry| Entry { shard: shards.len(), ..entry }));
                shards.push(source);
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for [a, b] in entries.array_windows() {
            require!(a.name != b.name, File, "two tensors are named {:?}", a.name);
        }
        Ok(Self { path, shards, entries, metadata, typed })
    }

    /// Describes every tensor, in order of name.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// let matrices = file.entries().iter().filter(|entry| entry.shape().len() == 2);
    /// assert_eq!(matrices.count(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Describes one tensor.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert!(file.entry("weight").is_ok() && file.entry("bias").is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If no tensor has that name. The message lists the nearest names in sorted order.
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        const SHOWN: usize = 6;
        let found = self.entries.binary_search_by(|entry| entry.name().cmp(name));
        found.map(|at| &self.entries[at]).map_err(|at| {
            let count = self.entries.len();
            let first = at.saturating_sub(SHOWN / 2).min(count.saturating_sub(SHOWN));
            let near: Vec<_> = self.entries[first..].iter().take(SHOWN).map(Entry::name).collect();
            let more = count - near.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let cause = format!("no tensor is named {name:?}; the file has {near:?}{more}");
            Failure::new(ErrorKind::Argument, cause).into_error(OP, &self.path)
        })
    }

    /// The text metadata of a safetensors file, or of all the shards of a set.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.metadata()["epoch"], "3");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// The typed metadata of a GGUF file; see [`TensorSet::with_quantized`] for an example.
    ///
    /// [`TensorSet::with_quantized`]: super::TensorSet::with_quantized
    pub fn gguf_metadata(&self) -> &BTreeMap<String, GgufValue> {
        &self.typed
    }

    /// Loads a tensor in its stored type.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.load("weight", &device)?.to_vec::<f32>()?, [1., 2.]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it is missing or damaged, or tercet or the device lacks its type.
    pub fn load<B: Backend>(&self, name: &str, device: &Device<B>) -> Result<Tensor<B>> {
        self.read(self.entry(name)?, |entry, file| entry.load(file, None, device))
    }

    /// Loads a tensor as `dtype`, by the rules of [`Tensor::cast`]. This puts `f64` files on a GPU.
    ///
    /// It also reads types that tercet lacks, when `dtype` loses nothing of them: 16-bit integers,
    /// 8-bit floats (E4M3 and E5M2), and `u64` values that fit `i64`. Quantised weights are decoded
    /// into any float type.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// assert_eq!(file.load_as("weight", DType::F16, &device)?.dtype(), DType::F16);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If it is missing or damaged, the device lacks `dtype`, or the stored type cannot become it.
    pub fn load_as<B: Backend>(
        &self,
        name: &str,
        dtype: DType,
        device: &Device<B>,
    ) -> Result<Tensor<B>> {
        self.read(self.entry(name)?, |entry, file| entry.load(file, Some(dtype), device))
    }

    /// Loads quantised weights as they are; see [`TensorSet::with_quantized`] for an example.
    ///
    /// # Errors
    /// If the tensor is missing, or is not in a quantised format that tercet has.
    ///
    /// [`TensorSet::with_quantized`]: super::TensorSet::with_quantized
    pub fn load_quantized<B: Backend>(
        &self,
        name: &str,
        device: &Device<B>,
    ) -> Result<QuantTensor<B>> {
        self.read(self.entry(name)?, |entry, file| entry.load_quantized(file, device))
    }

    /// Loads every tensor in its stored type.
    ///
    /// ```
    #[doc = include_str!("example_file.md")]
    /// let tensors = file.load_all(&device)?;
    /// assert_eq!(tensors["weight"].shape(), [2, 1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If [`TensorFile::load`] fails for any of them.
    pub fn load_all<B: Backend>(&self, device: &Device<B>) -> Result<BTreeMap<String, Tensor<B>>> {
        let load = |entry: &Entry| Ok((entry.name.clone(), self.load(&entry.name, device)?));
        self.entries.iter().map(load).collect()
    }

    fn read<T>(
        &self,
        entry: &Entry,
        load: impl FnOnce(&Entry, &Source) -> Outcome<T>,
    ) -> Result<T> {
        let source = &self.shards[entry.shard];
        source
            .read(|| load(entry, source).map_err(|f| f.in_tensor(entry.name())))
            .map_err(|failure| failure.into_error(OP, source.path()))
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({:?}, {} tensors)", self.path, self.entries.len())
    }
}

/// Loads a `.npy` file in its stored type.
///
/// ```
#[doc = include_str!("example_file.md")]
/// # let path = folder.path().join("weight.npy");
/// save_npy(&path, &weight)?;
/// assert_eq!(load_npy(&path, &device)?.to_vec::<f32>()?, [1., 2.]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Those of [`TensorFile::open`] and [`TensorFile::load`].
pub fn load_npy<B: Backend>(path: impl AsRef<Path>, device: &Device<B>) -> Result<Tensor<B>> {
    TensorFile::open(path)?.load(npy::UNNAMED, device)
}

/// Loads a `.npy` file as `dtype`. NumPy's default type is `f64`, which GPUs lack.
///
/// ```
#[doc = include_str!("example_file.md")]
/// # let path = folder.path().join("weight.npy");
/// save_npy(&path, &weight.cast(DType::F64)?)?;
/// assert_eq!(load_npy_as(&path, DType::F32, &device)?.to_vec::<f32>()?, [1., 2.]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Those of [`TensorFile::open`] and [`TensorFile::load_as`].
pub fn load_npy_as<B: Backend>(
    path: impl AsRef<Path>,
    dtype: DType,
    device: &Device<B>,
) -> Result<Tensor<B>> {
    TensorFile::open(path)?.load_as(npy::UNNAMED, dtype, device)
}
