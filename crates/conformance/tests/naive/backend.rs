//! Memory, and the `Backend` trait.

use std::sync::{Mutex, MutexGuard};

use tercet::backend::{Backend, Buffer, DeviceInfo, DeviceKind, Step, View};
use tercet::{DType, Error, ErrorKind, Result};

use crate::ops::execute;
use crate::scalar::Scalar;

pub struct Naive(DeviceInfo);

impl Naive {
    pub fn new() -> Self {
        let mut info = DeviceInfo::new("naive", "one element at a time", DeviceKind::Cpu);
        info.dtypes = vec![DType::Bool, DType::I32, DType::U32, DType::I64, DType::F32];
        info.max_buffer_size = 1 << 30;
        Self(info)
    }
}

fn memory(buffer: &Buffer) -> Result<MutexGuard<'_, Vec<u8>>> {
    Ok(buffer.storage::<Mutex<Vec<u8>>>()?.lock().unwrap())
}

impl Backend for Naive {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        let limit = self.0.max_buffer_size;
        if size > limit {
            let detail = format!("{size} bytes are past the limit of {limit}");
            return Err(Error::new(ErrorKind::Limit, "allocate", detail));
        }
        Ok(Buffer::new(Mutex::new(vec![0u8; size]), size))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        buffer.check_range("write", 0, bytes.len())?;
        memory(buffer)?[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        buffer.check_range("read", offset, bytes.len())?;
        bytes.copy_from_slice(&memory(buffer)?[offset..][..bytes.len()]);
        Ok(())
    }

    fn run(&self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(execute)
    }
}

/// The elements of `view`, in row-major order.
pub fn load(view: &View) -> Result<Vec<Scalar>> {
    load_at(view, view.layout.offsets())
}

/// The elements at these offsets in the view's buffer.
pub fn load_at(view: &View, offsets: impl IntoIterator<Item = usize>) -> Result<Vec<Scalar>> {
    let (memory, size) = (memory(&view.buffer)?, view.dtype.size());
    let element = |offset| Scalar::read(view.dtype, &memory[offset * size..][..size]);
    Ok(offsets.into_iter().map(element).collect())
}

/// Writes the elements of `view`, in row-major order.
pub fn store(view: &View, values: impl IntoIterator<Item = Scalar>) -> Result<()> {
    let (mut memory, size) = (memory(&view.buffer)?, view.dtype.size());
    for (offset, value) in view.layout.offsets().zip(values) {
        value.write(&mut memory[offset * size..][..size]);
    }
    Ok(())
}
