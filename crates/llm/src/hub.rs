//! Decides which of a model's files to fetch from the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tercet::{Error, ErrorKind, Result};

use crate::cache::Cache;
use crate::config::Config;
use crate::download::{Answer, Hub};
use crate::files::{
    self, CONFIG, GENERATION, INDEX, TEMPLATE, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS,
};

const MAIN: &str = "main";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// A model on the Hub, and what is cached of it.
pub(crate) struct Remote<'a> {
    id: &'a str,
    hub: Hub,
    cache: Cache,
}

impl<'a> Remote<'a> {
    pub(crate) fn from_env(id: &'a str) -> Self {
        let variable = |name| {
            Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let home = || {
            let under = |home: String| hf_hub::Cache::new(Path::new(&home).join("hub"));
            variable("HF_HOME").map(under).unwrap_or_default()
        };
        let root = variable("HF_HUB_CACHE").map_or_else(|| home().path().clone(), PathBuf::from);
        let token = variable("HF_TOKEN").or_else(|| home().token());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        Self { id, hub: Hub { endpoint, token }, cache: Cache::new(&root, id) }
    }

    pub(crate) fn is_cached(&self) -> bool {
        self.cache.exists()
    }

    /// The path of one file.
    pub(crate) fn file(&self, name: &str) -> Result<PathBuf> {
        if let Some(path) = self.cache.newest(name) {
            return Ok(path);
        }
        let (commit, path) = self.latest(name)?;
        // To move `main` would hide the files at its commit.
        if self.cache.main().is_none() {
            self.cache.set_main(&commit).map_err(|cause| self.failure(cause))?;
        }
        Ok(path)
    }

    /// The path of a folder with all that the model needs, from one commit.
    pub(crate) fn folder(&self) -> Result<PathBuf> {
        let has = |commit: &str, name| self.cache.snapshot(commit).join(name).exists();
        let cached = self
            .cache
            .main()
            .filter(|commit| has(commit, CONFIG) && (has(commit, WEIGHTS) || has(commit, INDEX)));
        let is_new = cached.is_none();
        let commit = &match cached {
            Some(commit) => commit,
            None => self.latest(CONFIG)?.0,
        };
        // A model that cannot run is refused before its weights travel.
        Config::from_json(&self.required(commit, CONFIG)?)?;
        self.required(commit, TOKENIZER)?;
        for name in [TOKENIZER_CONFIG, GENERATION, TEMPLATE] {
            if self.cache.knows(commit, name) {
                continue;
            }
            match self.ask(commit, name) {
                Ok(Answer::Present { size, .. }) => drop(self.download(commit, name, size)?),
                // With no commit named, the file is known to be absent only from one just served.
                Ok(Answer::Absent { commit: None }) if !is_new => {}
                Ok(Answer::Absent { .. }) => self.cache.mark_absent(commit, name),
                Err(error) if is_new => return Err(error),
                // A whole cache need not have markers, and must open without the Hub.
                Err(_) => break,
            }
        }
        if has(commit, INDEX) || self.optional(commit, WEIGHTS)?.is_none() {
            self.shards(commit)?;
        }
        if is_new {
            self.cache.set_main(commit).map_err(|cause| self.failure(cause))?;
        }
        Ok(self.cache.snapshot(commit))
    }

    fn shards(&self, commit: &str) -> Result<()> {
        let absent = || self.failure(format_args!("has neither {WEIGHTS} nor {INDEX}"));
        let index: Index = files::json(&self.optional(commit, INDEX)?.ok_or_else(absent)?)?;
        for shard in BTreeSet::from_iter(index.weight_map.into_values()) {
            if shard.contains(['/', '\\', ':']) {
                return Err(self.failure(format_args!("the shard {shard:?} is elsewhere")));
            }
            self.required(commit, &shard)?;
        }
        Ok(())
    }

    /// The Hub's last commit, and the path of a file from it.
    fn latest(&self, name: &str) -> Result<(String, PathBuf)> {
        let Answer::Present { commit, size } = self.ask(MAIN, name)? else {
            return Err(self.absent(name));
        };
        self.download(&commit, name, size).map(|path| (commit, path))
    }

    fn required(&self, commit: &str, name: &str) -> Result<PathBuf> {
        self.optional(commit, name)?.ok_or_else(|| self.absent(name))
    }

    fn optional(&self, commit: &str, name: &str) -> Result<Option<PathBuf>> {
        let path = self.cache.snapshot(commit).join(name);
        if path.exists() {
            return Ok(Some(path));
        }
        let Answer::Present { size, .. } = self.ask(commit, name)? else { return Ok(None) };
        self.download(commit, name, size).map(Some)
    }

    fn ask(&self, revision: &str, name: &str) -> Result<Answer> {
        self.hub.ask(&self.hub.url(self.id, revision, name)).map_err(|cause| self.failure(cause))
    }

    fn download(&self, commit: &str, name: &str, size: Option<u64>) -> Result<PathBuf> {
        let url = self.hub.url(self.id, commit, name);
        let stored = self.cache.store(commit, name, |out| self.hub.download(&url, name, size, out));
        stored.map_err(|cause| self.failure(cause))
    }

    fn absent(&self, name: &str) -> Error {
        self.failure(format_args!("no such path, and the Hub has no {name} for it"))
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::File, "fetch", format_args!("{}: {cause}", self.id))
    }
}
