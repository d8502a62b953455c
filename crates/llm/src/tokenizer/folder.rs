//! Reads a tokenizer from the files that `transformers` saves.

use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::Value;
use tercet::Result;

use super::{Tokenizer, guarded};
use crate::error::in_file;
use crate::files::{self, CONFIG, GENERATION, TEMPLATE, TOKENIZER, TOKENIZER_CONFIG};

impl Tokenizer {
    pub(crate) fn from_folder(folder: &Path) -> Result<Self> {
        let path = folder.join(TOKENIZER);
        let text = files::text(&path)?;
        // Text that is cut off inside the decoder would be a panic, and not say where.
        serde_json::from_str::<IgnoredAny>(&text).map_err(|error| in_file(&path, error))?;
        let mut inner: tokenizers::Tokenizer =
            guarded(|| text.parse()).map_err(|error| in_file(&path, error))?;
        // A file keeps the settings of whoever saved it, and these two would change a prompt.
        inner.with_padding(None).with_truncation(None).map_err(|error| in_file(&path, error))?;

        let read = |name| files::optional_json::<Value>(&folder.join(name));
        let (own, model, generation) = (read(TOKENIZER_CONFIG)?, read(CONFIG)?, read(GENERATION)?);
        let ids = |json: &Value, key: &str| {
            let ids = json[key].as_array().map_or(std::slice::from_ref(&json[key]), Vec::as_slice);
            Vec::from_iter(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()))
        };
        let [bos, eos] = ["bos_token", "eos_token"].map(|key| {
            let name = own[key].as_str().or(own[key]["content"].as_str());
            name.and_then(|name| inner.token_to_id(name))
                .or(ids(&model, &format!("{key}_id")).first().copied())
        });
        let mut stop =
            [ids(&generation, "eos_token_id"), ids(&model, "eos_token_id"), Vec::from_iter(eos)]
                .concat();
        stop.sort_unstable();
        stop.dedup();

        let template = match (folder.join(TEMPLATE), &own["chat_template"]) {
            (path, _) if path.exists() => Some(files::text(&path)?),
            (_, Value::Array(named)) => {
                let usual = named.iter().find(|entry| entry["name"] == "default");
                usual.and_then(|entry| entry["template"].as_str()).map(String::from)
            }
            (_, text) => text.as_str().map(String::from),
        };
        // Jinja reads every line ending as a line feed.
        let template = template.map(|template| template.replace("\r\n", "\n"));
        Ok(Self { inner, template, bos, eos, stop })
    }
}
