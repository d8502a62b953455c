//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::borrow::Cow;
use std::io::{Read, Write};
use std::ops::Range;

use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{
    CompressionMethod, MAX_CENTRAL_DIRECTORY_RECORD_SIZE, RECOMMENDED_BUFFER_SIZE,
    ZipArchiveWriter, ZipFileHeaderRecord, ZipLocator,
};

use super::entry::{Entry, Place};
use super::failure::{Outcome, require};
use super::npy;
use super::source::Source;
use super::write::Named;
use crate::Tensor;

/// Deflate spends at least two bits on a run of at most 258 bytes.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// One `.npy` file inside an archive.
#[derive(Clone, Debug)]
pub(super) struct Member {
    packed: Range<usize>,
    deflated: bool,
    len: u64,
    checksum: u32,
    header_len: usize,
}

pub(super) fn entries(file: &Source) -> Outcome<Vec<Entry>> {
    let room = file.len().clamp(RECOMMENDED_BUFFER_SIZE, MAX_CENTRAL_DIRECTORY_RECORD_SIZE);
    let [directory, header] = &mut [(); 2].map(|()| vec![0; room]);
    let archive = ZipLocator::new().locate_in_reader(file, directory, file.len() as u64);
    let archive = archive.map_err(|(_, error)| error)?;
    let (mut records, mut entries, mut count) = (archive.entries(directory), Vec::new(), 0);
    while let Some(record) = records.next_entry()? {
        count += 1;
        let local = archive.get_entry(record.wayfinder())?;
        let path = String::from_utf8_lossy(record.file_path().as_bytes());
        // No checksum covers the names, but the archive holds each one twice.
        let agree =
            local.local_header(header)?.file_path().as_bytes() == record.file_path().as_bytes();
        require!(agree, File, "the two copies of the name {path:?} differ");
        require!(
            !path.ends_with("/data.pkl"),
            File,
            "this is a PyTorch checkpoint, which is never read because it can run code; \
             convert it with `safetensors.torch.save_file`"
        );
        // macOS adds a file of attributes under `__MACOSX` for each file that it zips.
        if let Some(name) = path.strip_suffix(".npy").filter(|_| !path.starts_with("__MACOSX/")) {
            let entry = entry(file, name, &record, local.compressed_data_range());
            entries.push(entry.map_err(|failure| failure.in_tensor(name))?);
        }
    }
    let declared = archive.entries_hint();
    require!(count >= declared, File, "the archive lists {count} of its {declared} files");
    require!(count == 0 || !entries.is_empty(), File, "this zip archive holds no .npy files");
    Ok(entries)
}

fn entry(
    file: &Source,
    name: &str,
    record: &ZipFileHeaderRecord,
    (start, end): (u64, u64),
) -> Outcome<Entry> {
    require!(end <= file.len() as u64, File, "cut short or damaged: it ends at byte {end}");
    let method = record.compression_method();
    let deflated = method == CompressionMethod::DEFLATE;
    require!(!record.flags().is_encrypted(), File, "is encrypted");
    require!(
        deflated || method == CompressionMethod::STORE,
        File,
        "is compressed by method {method}; only deflate is read"
    );
    let (packed_len, len) = (end - start, record.uncompressed_size_hint());
    let possible = if deflated { len / MAX_DEFLATE_RATIO <= packed_len } else { len == packed_len };
    require!(possible, File, "the archive declares {len} bytes, which {packed_len} cannot hold");

    let packed = start as usize..end as usize;
    let mut reader = file.reader(packed.clone());
    let (array, header_len) = if deflated {
        npy::read_header(&mut DeflateDecoder::new(reader), len)?
    } else {
        npy::read_header(&mut reader, len)?
    };
    require!(header_len as u64 <= len, File, "is longer than the {len} bytes declared for it");
    let member = Member { packed, deflated, len, checksum: record.crc32(), header_len };
    Ok(Entry::new(name, array, Place::Zipped(member)))
}

impl Member {
    /// The elements, once the member's length and checksum have proved right.
    pub fn extract<'a>(&self, file: &'a Source) -> Outcome<Cow<'a, [u8]>> {
        let (Range { start, end }, len) = (self.packed.clone(), self.len);
        if !self.deflated {
            let split = start + self.header_len;
            let (header, elements) = (file.bytes(start..split)?, file.bytes(split..end)?);
            return self.verify(&[&header, &elements]).map(|()| elements);
        }
        // The buffer grows with what really inflates, so a false length allocates nothing.
        let mut bytes = Vec::new();
        DeflateDecoder::new(file.reader(start..end)).take(len + 1).read_to_end(&mut bytes)?;
        require!(bytes.len() as u64 == len, File, "does not inflate to its declared {len} bytes");
        self.verify(&[&bytes])?;
        bytes.drain(..self.header_len);
        Ok(bytes.into())
    }

    fn verify(&self, parts: &[&[u8]]) -> Outcome<()> {
        let mut crc = Crc::new();
        parts.iter().for_each(|part| crc.update(part));
        require!(crc.sum() == self.checksum, File, "damaged: the checksum does not match");
        Ok(())
    }
}

pub(super) fn write(out: &mut dyn Write, tensors: &[Named], deflate: bool) -> Outcome<()> {
    let mut archive = ZipArchiveWriter::new(out);
    for (name, tensor) in tensors {
        write_member(&mut archive, name, tensor, deflate).map_err(|f| f.in_tensor(name))?;
    }
    archive.finish()?;
    Ok(())
}

fn write_member(
    archive: &mut ZipArchiveWriter<&mut dyn Write>,
    name: &str,
    tensor: &Tensor,
    deflate: bool,
) -> Outcome<()> {
    let path = format!("{name}.npy");
    // ONNX exports have names such as `/fc/Gemm_output_0`, which NumPy stores as they are. Only
    // a name that is written verbatim keeps its slash, and readers do not take that as UTF-8.
    let rootless = path.strip_prefix('/').filter(|_| path.is_ascii());
    let rest = rootless.unwrap_or(&path);
    let survives = ZipFilePath::from_str(rest).as_str() == rest && !path.contains('\0');
    require!(survives, Argument, "a zip archive cannot hold this name unchanged");
    let method = if deflate { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
    let path =
        rootless.map_or(EntryPath::conformant(&path), |_| EntryPath::verbatim(path.as_bytes()));
    let (mut member, config) = archive.new_file(path).compression_method(method).start()?;
    let summary = if deflate {
        let mut out = config.wrap(DeflateEncoder::new(&mut member, Compression::default()));
        npy::write(&mut out, tensor)?;
        let (encoder, summary) = out.finish()?;
        encoder.finish()?;
        summary
    } else {
        let mut out = config.wrap(&mut member);
        npy::write(&mut out, tensor)?;
        out.finish()?.1
    };
    member.finish(summary)?;
    Ok(())
}
