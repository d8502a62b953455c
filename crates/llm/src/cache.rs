//! A model's folder in the Hugging Face cache, laid out as `huggingface_hub` has it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::Parsed;

pub(crate) struct Cache(PathBuf);

impl Cache {
    pub(crate) fn new(root: &Path, id: &str) -> Self {
        Self(root.join(hf_hub::Repo::model(id.into()).folder_name()))
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.join("snapshots").exists()
    }

    /// The commit that the branch `main` was last seen at.
    pub(crate) fn main(&self) -> Option<String> {
        fs::read_to_string(self.0.join("refs/main")).ok()
    }

    pub(crate) fn set_main(&self, commit: &str) -> Parsed<()> {
        let refs = self.0.join("refs");
        let written = tempfile::Builder::new().make_in(&refs, create).and_then(|mut staged| {
            staged.write_all(commit.as_bytes())?;
            staged.persist(refs.join("main")).map(drop).map_err(|failed| failed.error)
        });
        written.map_err(|error| self.unusable(&error))
    }

    pub(crate) fn snapshot(&self, commit: &str) -> PathBuf {
        self.0.join("snapshots").join(commit)
    }

    /// The copy of a file that was fetched last, at whichever commit.
    pub(crate) fn newest(&self, name: &str) -> Option<PathBuf> {
        let snapshots = fs::read_dir(self.0.join("snapshots")).ok()?.flatten();
        let dated = snapshots.filter_map(|snapshot| {
            let path = snapshot.path().join(name);
            Some((path.metadata().ok()?.modified().ok()?, path))
        });
        dated.max().map(|(_, path)| path)
    }

    /// Whether a file is either cached or marked as absent.
    pub(crate) fn knows(&self, commit: &str, name: &str) -> bool {
        self.snapshot(commit).join(name).exists() || self.marker(commit, name).exists()
    }

    /// A cache that is read-only does without the marker, at the cost of a request.
    pub(crate) fn mark_absent(&self, commit: &str, name: &str) {
        drop(create(&self.marker(commit, name)));
    }

    /// Stores a file, whole or not at all, unless it is there.
    pub(crate) fn store(
        &self,
        commit: &str,
        name: &str,
        contents: impl FnOnce(&mut File) -> Parsed<()>,
    ) -> Parsed<PathBuf> {
        let unusable = |error| self.unusable(&error);
        let (path, blobs) = (self.snapshot(commit).join(name), self.0.join("blobs"));
        // The staged file has a fixed name, so that it replaces what a killed process left. The
        // lock keeps live ones apart.
        let stem = name.replace('/', "--");
        let lock = create(&blobs.join(format!("{stem}.lock"))).map_err(unusable)?;
        lock.lock().map_err(unusable)?;
        if path.exists() {
            return Ok(path);
        }
        let mut builder = tempfile::Builder::new();
        builder.prefix(&stem).rand_bytes(0).suffix(".incomplete");
        let mut staged = builder.make_in(blobs, create).map_err(unusable)?;
        contents(staged.as_file_mut())?;
        staged.as_file().sync_all().map_err(unusable)?;
        create_parent(&path).map_err(unusable)?;
        staged.persist(&path).map_err(|failed| unusable(failed.error))?;
        Ok(path)
    }

    fn marker(&self, commit: &str, name: &str) -> PathBuf {
        self.0.join(".no_exist").join(commit).join(name)
    }

    fn unusable(&self, error: &io::Error) -> String {
        format!("cannot write to the cache {}: {error}", self.0.display())
    }
}

/// Follows the umask, where tempfile's own files are private to their owner.
fn create(path: &Path) -> io::Result<File> {
    create_parent(path)?;
    File::create(path)
}

fn create_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().expect("a file lies in a folder"))
}
