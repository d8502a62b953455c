//! Blocking reads in a browser, so that the suite's cases run there as they are written.
//!
//! JavaScript Promise Integration sets the whole call stack aside until a promise settles.

use futures_channel::oneshot;
use tercet::Wgpu;
use tercet_core::{
    Backend, BoxFuture, Buffer, DeviceInfo, FastOp, MemoryStats, OnTiming, Recording, Result, Step,
};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::{future_to_promise, jspi_block_on_promise};

/// Waits for `future`, somewhere below an export that is marked `jspi`. The future can borrow
/// nothing, as other code has the stack meanwhile.
pub fn block_on<T: 'static>(future: impl Future<Output = T> + 'static) -> T {
    let (sender, mut receiver) = oneshot::channel();
    let done = future_to_promise(async {
        drop(sender.send(future.await));
        Ok(JsValue::UNDEFINED)
    });
    jspi_block_on_promise(&done).expect("the promise is never rejected");
    receiver.try_recv().ok().flatten().expect("the future is done")
}

/// A GPU whose `read` waits for its `read_async`.
pub struct Suspending(pub Wgpu);

impl Backend for Suspending {
    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let (gpu, buffer, mut copy) = (self.0.clone(), buffer.clone(), vec![0; bytes.len()]);
        let read = async move { gpu.read_async(&buffer, offset, &mut copy).await.map(|()| copy) };
        block_on(read).map(|copy| bytes.copy_from_slice(&copy))
    }

    fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    fn supports(&self, op: FastOp) -> bool {
        self.0.supports(op)
    }

    fn allocate(&self, size: usize) -> Result<Buffer> {
        self.0.allocate(size)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.0.write(buffer, bytes)
    }

    fn run(&self, steps: &[Step]) -> Result<()> {
        self.0.run(steps)
    }

    fn replay(&self, recording: &mut Recording, buffers: &[Buffer]) -> Result<()> {
        self.0.replay(recording, buffers)
    }

    fn time(&self, steps: &[Step], report: OnTiming) -> Result<()> {
        self.0.time(steps, report)
    }

    fn flush(&self, wait: bool) -> BoxFuture<'_, Result<()>> {
        self.0.flush(wait)
    }

    fn memory(&self, release: bool) -> Result<Option<MemoryStats>> {
        self.0.memory(release)
    }
}
