//! Reads a GGUF header, checking each length against the file before it is used.

use std::io::Read;

use crate::io::failure::{Failure, Outcome, require};
use crate::io::source::{Reader, Source};

pub(super) struct Cursor<'a> {
    reader: Reader<'a>,
    position: usize,
    len: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a Source) -> Self {
        Self { reader: file.reader(0..file.len()), position: 0, len: file.len() }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Outcome<()> {
        let fits = bytes.len() <= self.len - self.position;
        require!(fits, File, "cut short inside the header, at byte {}", self.len);
        self.position += bytes.len();
        Ok(self.reader.read_exact(bytes)?)
    }

    pub fn array<const N: usize>(&mut self) -> Outcome<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn u32(&mut self) -> Outcome<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Outcome<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// A number of things that follow, each of at least `size` bytes.
    pub fn count(&mut self, size: usize) -> Outcome<usize> {
        let (at, count, left) = (self.position, self.u64()?, self.len - self.position);
        require!(
            count <= (left / size) as u64,
            File,
            "cut short or damaged: byte {at} declares a length of {count}, and {left} bytes follow"
        );
        Ok(count as usize)
    }

    /// A damaged length can span gigabytes of weights, so it reads on only while it finds text.
    pub fn string(&mut self) -> Outcome<String> {
        let (len, mut bytes) = (self.count(1)?, Vec::new());
        let may_be_text =
            |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|e| e.error_len().is_none(), |_| true);
        while bytes.len() < len && may_be_text(&bytes) {
            let start = bytes.len();
            bytes.resize(len.min(start.saturating_mul(2).max(4096)), 0);
            self.fill(&mut bytes[start..])?;
        }
        String::from_utf8(bytes).map_err(Failure::file)
    }
}
