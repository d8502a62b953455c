//! Finds a model's files, on disk or on the Hub.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tercet::Result;

use crate::error::in_file;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const GENERATION: &str = "generation_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const TEMPLATE: &str = "chat_template.jinja";
pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const INDEX: &str = "model.safetensors.index.json";

/// The folder or the file that `name` stands for. A path that exists wins over an id.
pub(crate) fn locate(name: &Path) -> Result<PathBuf> {
    let Err(missing) = fs::metadata(name) else { return Ok(name.into()) };
    match name.to_str().and_then(split_id) {
        #[cfg(feature = "hub")]
        Some((id, file)) => {
            let remote = crate::hub::Remote::from_env(id);
            let owner = id.split_once('/').map_or(id, |(owner, _)| owner);
            // This is more likely a mistyped path.
            if Path::new(owner).exists() && !remote.is_cached() {
                let why = format_args!("not as a model on the Hub, because ./{owner} exists");
                return Err(in_file(name, format_args!("{missing}; it is read as a path, {why}")));
            }
            file.map_or_else(|| remote.folder(), |file| remote.file(file))
        }
        #[cfg(not(feature = "hub"))]
        Some(_) => {
            Err(in_file(name, format_args!("{missing}, and this build has no `hub` feature")))
        }
        None => Err(in_file(name, missing)),
    }
}

/// The parts of `owner/model` or `owner/model/file.gguf`.
fn split_id(name: &str) -> Option<(&str, Option<&str>)> {
    let is_word = |part: &str| {
        part.starts_with(char::is_alphanumeric)
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let parts = Vec::from_iter(name.split('/'));
    let [owner, model, file @ ..] = &parts[..] else { return None };
    let (id, rest) = name.split_at(owner.len() + 1 + model.len());
    let fits = parts.iter().all(|part| is_word(part)) && name.ends_with(".gguf") != file.is_empty();
    fits.then_some((id, rest.strip_prefix('/')))
}

/// The weights in a folder.
pub(crate) fn weights(folder: &Path) -> Result<PathBuf> {
    let found =
        [WEIGHTS, INDEX].map(|name| folder.join(name)).into_iter().find(|path| path.exists());
    found.ok_or_else(|| in_file(folder, format_args!("has neither {WEIGHTS} nor {INDEX}")))
}

pub(crate) fn text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| in_file(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(crate) fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&text(path)?).map_err(|error| in_file(path, error))
}

/// The same for a file that a model may lack.
pub(crate) fn optional_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if path.exists() { json(path) } else { Ok(T::default()) }
}
