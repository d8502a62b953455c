//! The bytes of one file: on disk, mapped or in memory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;
use rawzip::{FileReader, RangeReader, ReaderAt};

use super::failure::{Failure, Outcome, require};
use crate::ops::host_vec;

/// A way to open a file on disk.
pub(super) type Opener = fn(&Path) -> Outcome<Source>;

pub(super) type Reader<'a> = BufReader<RangeReader<&'a Source>>;

pub(super) struct Source {
    path: PathBuf,
    len: usize,
    contents: Contents,
    /// The file on disk, and how it was when it was opened. The handle follows the file through a
    /// rename, which the path would not.
    watched: Option<(File, Stamp)>,
}

enum Contents {
    Unread(FileReader),
    Addressable(Box<dyn AsRef<[u8]> + Send + Sync>),
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Self> {
        Self::on_disk(path, |file| Ok(Contents::Unread(file.try_clone()?.into())))
    }

    /// # Safety
    /// The file must not be written to during a call of [`Source::read`].
    pub unsafe fn map(path: &Path) -> Outcome<Self> {
        // SAFETY: the mapping is borrowed only within `read`, and no tensor points into it.
        Self::on_disk(path, |file| Ok(Contents::Addressable(Box::new(unsafe { Mmap::map(file)? }))))
    }

    fn on_disk(path: &Path, contents: impl FnOnce(&File) -> io::Result<Contents>) -> Outcome<Self> {
        // Asked before opening, because opening a pipe blocks.
        require!(fs::metadata(path)?.is_file(), File, "is a folder, pipe or device, not a file");
        let file = File::open(path)?;
        let opened = stamp(&file)?;
        let len =
            usize::try_from(opened.0).map_err(|_| Failure::file("is too large to address"))?;
        Ok(Self {
            path: path.into(),
            len,
            contents: contents(&file)?,
            watched: Some((file, opened)),
        })
    }

    pub fn in_memory(name: &Path, bytes: Box<dyn AsRef<[u8]> + Send + Sync>) -> Self {
        let len = (*bytes).as_ref().len();
        Self { path: name.into(), len, contents: Contents::Addressable(bytes), watched: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Runs `work`, which reads the file. The check before keeps clear of mapped pages that a
    /// truncation took away, and the check after discards what was made from changing bytes.
    pub fn read<T>(&self, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.check_unchanged()?;
        let result = work();
        self.check_unchanged()?;
        result
    }

    /// A part that is known to lie inside the file.
    pub fn bytes(&self, range: Range<usize>) -> Outcome<Cow<'_, [u8]>> {
        match &self.contents {
            Contents::Addressable(bytes) => Ok((**bytes).as_ref()[range].into()),
            Contents::Unread(file) => {
                let mut bytes = host_vec("read", range.len())?;
                file.read_exact_at(&mut bytes, range.start as u64)?;
                Ok(bytes.into())
            }
        }
    }

    /// Enough of the start to tell what kind of file it is.
    pub fn head(&self) -> Outcome<Cow<'_, [u8]>> {
        self.bytes(0..self.len.min(64))
    }

    /// Reads a part bit by bit, so that a parser can stop at damage before it has fetched the rest.
    pub fn reader(&self, range: Range<usize>) -> Reader<'_> {
        BufReader::new(RangeReader::new(self, range.start as u64..range.end as u64))
    }

    fn check_unchanged(&self) -> Outcome<()> {
        if let Some((file, opened)) = &self.watched {
            require!(stamp(file)? == *opened, File, "changed since it was opened; open it again");
        }
        Ok(())
    }
}

impl ReaderAt for Source {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.contents {
            Contents::Addressable(bytes) => (**bytes).as_ref().read_at(buffer, offset),
            // A damaged offset can be too large for the system to take.
            Contents::Unread(file) => file.read_at(buffer, offset.min(self.len as u64)),
        }
    }
}
