//! The bytes of one file: on disk, mapped or in memory.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;
use rawzip::{RangeReader, ReaderAt};

use super::failure::{Failure, Outcome, require};
use crate::ops::host_vec;

/// A way to open a file on disk.
pub(super) type Opener = fn(&Path) -> Outcome<Source>;

pub(super) type Reader<'a> = BufReader<RangeReader<&'a Source>>;

pub(super) struct Source {
    path: PathBuf,
    len: usize,
    /// The bytes, if they are mapped or in memory.
    addressable: Option<Box<dyn AsRef<[u8]> + Send + Sync>>,
    /// The file on disk, and how it was when it was opened. The handle follows the file through a
    /// rename, which the path would not.
    on_disk: Option<(File, Stamp)>,
}

type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|metadata| (metadata.len(), metadata.modified().ok()))
}

impl Source {
    pub fn open(path: &Path) -> Outcome<Self> {
        // Asked before opening, because opening a pipe blocks.
        require!(fs::metadata(path)?.is_file(), File, "is a folder, pipe or device, not a file");
        let file = File::open(path)?;
        let opened = stamp(&file)?;
        let len =
            usize::try_from(opened.0).map_err(|_| Failure::file("is too large to address"))?;
        Ok(Self { path: path.into(), len, addressable: None, on_disk: Some((file, opened)) })
    }

    /// # Safety
    /// The file must not be written to during a call of [`Source::read`].
    pub unsafe fn map(path: &Path) -> Outcome<Self> {
        let source = Self::open(path)?;
        // SAFETY: the mapping is borrowed only within `read`, and no tensor points into it.
        let mapping = unsafe { Mmap::map(source.file())? };
        Ok(Self { addressable: Some(Box::new(mapping)), ..source })
    }

    pub fn in_memory(name: &Path, bytes: Box<dyn AsRef<[u8]> + Send + Sync>) -> Self {
        let len = (*bytes).as_ref().len();
        Self { path: name.into(), len, addressable: Some(bytes), on_disk: None }
    }

    fn file(&self) -> &File {
        &self.on_disk.as_ref().expect("what is not in memory is on disk").0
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
        if let Some(bytes) = &self.addressable {
            return Ok((**bytes).as_ref()[range].into());
        }
        let mut bytes = host_vec("read", range.len())?;
        self.read_exact_at(&mut bytes, range.start as u64)?;
        Ok(bytes.into())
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
        if let Some((file, opened)) = &self.on_disk {
            require!(stamp(file)? == *opened, File, "changed since it was opened; open it again");
        }
        Ok(())
    }
}

impl ReaderAt for Source {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        // A damaged offset can be too large for the system to take.
        let offset = offset.min(self.len as u64);
        match &self.addressable {
            Some(bytes) => (**bytes).as_ref().read_at(buffer, offset),
            #[cfg(unix)]
            None => std::os::unix::fs::FileExt::read_at(self.file(), buffer, offset),
            #[cfg(windows)]
            None => std::os::windows::fs::FileExt::seek_read(self.file(), buffer, offset),
            #[cfg(not(any(unix, windows)))]
            None => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
