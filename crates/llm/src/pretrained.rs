//! A model's files, open but not yet on a device.

use std::fmt;
use std::path::{Path, PathBuf};

use tercet::io::TensorFile;
use tercet::{DType, Device, Result};

use crate::config::Config;
use crate::error::in_file;
use crate::weights::{WeightFile, Weights};
use crate::{Model, Tokenizer, files};

/// A model's files. Opening them reads only headers. See the [example](crate).
pub struct Pretrained {
    pub(crate) config: Config,
    pub(crate) weights: WeightFile,
    /// `None` for a GGUF file.
    pub(crate) folder: Option<PathBuf>,
}

impl Pretrained {
    /// Opens a GGUF file, or a folder as `transformers` saves it, with safetensors weights.
    ///
    /// A `name` that is no path is a model on the Hugging Face Hub: `owner/model`, or
    /// `owner/model/file.gguf`. It is fetched once into the Hub's usual cache, with progress bars
    /// on a terminal.
    ///
    /// # Errors
    /// If a file is missing or damaged, the Hub cannot be reached, or the architecture or one of
    /// its options is not supported.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(name.as_ref(), |path| TensorFile::open(path))
    }

    /// Opens a model as [`Pretrained::open`] does, but maps its weights into memory.
    ///
    /// # Safety
    /// As for [`TensorFile::map`]: nothing may write to the files of weights during this call or
    /// a method of the result.
    ///
    /// # Errors
    /// Those of [`Pretrained::open`].
    pub unsafe fn map(name: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: only this type's methods load from the file; a `Model` keeps nothing of it.
        Self::open_with(name.as_ref(), |path| unsafe { TensorFile::map(path) })
    }

    fn open_with(name: &Path, open: fn(&Path) -> Result<TensorFile>) -> Result<Self> {
        let path = files::locate(name)?;
        if path.is_dir() {
            let config = Config::from_json(&path.join(files::CONFIG))?;
            let (weights, naming) = (files::weights(&path)?, Some(config.family));
            let weights = WeightFile { file: open(&weights)?, path: weights, naming };
            return Self::checked(config, weights, Some(path));
        }
        let file = open(&path)?;
        if file.gguf_metadata().is_empty() {
            return Err(in_file(
                &path,
                "is not a GGUF model; name the folder with its config.json",
            ));
        }
        let config = Config::from_gguf(&file).map_err(|cause| in_file(&path, cause))?;
        Self::checked(config, WeightFile { path, file, naming: None }, None)
    }

    /// Any other mismatch shows as a tensor that is missing or misshapen.
    fn checked(config: Config, weights: WeightFile, folder: Option<PathBuf>) -> Result<Self> {
        let layers = config.layers;
        if weights.has(&format!("blk.{layers}.attn_norm.weight")) {
            let cause = format_args!("has more than the {layers} layers of its configuration");
            return Err(in_file(&weights.path, cause));
        }
        Ok(Self { config, weights, folder })
    }

    /// The most tokens that the model can see.
    pub fn context(&self) -> usize {
        self.config.context
    }

    /// Reads the tokenizer, the chat template and the stop tokens.
    ///
    /// # Errors
    /// If the tokenizer is missing, damaged or of a kind that is not supported.
    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let WeightFile { path, file, .. } = &self.weights;
        match &self.folder {
            Some(folder) => Tokenizer::from_folder(folder),
            None => {
                Tokenizer::from_gguf(file.gguf_metadata()).map_err(|cause| in_file(path, cause))
            }
        }
    }

    /// Puts the weights on `devices`, each of which gets an even share of the layers, in order.
    ///
    /// `dtype` is the type of the activations, of the cache, and of the weights that are not
    /// quantised. By default it is the type of the stored matrices, or `f32` if they are quantised.
    ///
    /// # Errors
    /// If a tensor is missing, misshapen or of a type that is not supported; `dtype` is not a float
    /// type of the devices; there are no devices or more than layers; or one lacks the memory.
    pub fn load(&self, devices: &[Device], dtype: Option<DType>) -> Result<Model> {
        let stored = self.weights.entry("blk.0.ffn_up.weight")?.dtype();
        let dtype = dtype.or(stored.filter(|stored| stored.is_half())).unwrap_or(DType::F32);
        Model::new(self.config.clone(), &self.weights, devices, dtype)
    }
}

impl fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pretrained({} in {:?})", self.config.family.name(), self.weights.path)
    }
}
