//! The driver's state, its buffers, and how it hears of errors.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use slab::Slab;
use tercet_core::{BoxFuture, Error, ErrorKind, Kernel, Result};
use tercet_gpu::driver::{
    Api, Batch, Bindings, BufferId, Clock, Driver, MAX_DISPATCHES, OnDone, PARAMS_SIZE, PipelineId,
    Signature, Turn,
};
use tercet_shaders::Variant;
use wgpu::BufferUsages;

use crate::pipeline::Pipeline;
use crate::verdicts::{Verdict, Verdicts};

/// The driver behind [`Wgpu`](crate::Wgpu).
pub struct WgpuDriver {
    pub(crate) device: wgpu::Device,
    pub(crate) queue: wgpu::Queue,
    pub(crate) buffers: Slab<wgpu::Buffer>,
    pub(crate) pipelines: Vec<Pipeline>,
    /// Making a bind group costs more than the rest of a dispatch, and the pool makes loops bind
    /// the same buffers again and again.
    pub(crate) bind_groups: FxHashMap<(Signature, Bindings), wgpu::BindGroup>,
    /// The parameters of the current batch. Writes to it are ordered with submissions.
    pub(crate) params: wgpu::Buffer,
    /// Staging buffers that no batch is using.
    pub(crate) uploads: Option<wgpu::Buffer>,
    pub(crate) downloads: Arc<Mutex<Vec<wgpu::Buffer>>>,
    /// Each running batch, with a token that its callback holds until the batch is done.
    pub(crate) in_flight: VecDeque<(wgpu::SubmissionIndex, Weak<()>)>,
    /// The first error that arrived outside the call that caused it.
    pub(crate) failure: Arc<OnceLock<Error>>,
    /// For timed batches: the timestamps, and a buffer to resolve them into.
    pub(crate) queries: Option<(wgpu::QuerySet, wgpu::Buffer)>,
    verdicts: Verdicts,
    /// Whether our own shaders keep wgpu's checks.
    checked: bool,
    /// Taken when the driver is dropped. As the last field, it outlasts the others.
    closing: Turn,
}

impl WgpuDriver {
    pub(crate) fn new(device: wgpu::Device, queue: wgpu::Queue, checked: bool) -> Self {
        let _turn = Turn::shared();
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        Self {
            params: buffer(&device, MAX_DISPATCHES * PARAMS_SIZE, usage),
            device,
            queue,
            buffers: Slab::new(),
            pipelines: Vec::new(),
            bind_groups: FxHashMap::default(),
            uploads: None,
            downloads: Arc::default(),
            in_flight: VecDeque::new(),
            failure: Arc::default(),
            queries: None,
            verdicts: Verdicts::default(),
            checked,
            closing: Turn::default(),
        }
    }

    /// Takes over the device's one callback for its loss. Without it a loss still fails the next
    /// read, but for no stated reason.
    pub(crate) fn hear_of_loss(&self) {
        let failure = self.failure.clone();
        self.device.set_device_lost_callback(move |_, message| {
            drop(failure.set(failed(format_args!("the device was lost: {message}"))));
        });
    }

    /// Runs `work` and returns its error, which no handler of the device sees. A browser tells of
    /// errors only later, so there they fail the device.
    pub(crate) fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let _turn = Turn::shared();
        let scopes =
            [Validation, Internal, OutOfMemory].map(|kind| self.device.push_error_scope(kind));
        let value = work(self);
        let verdicts = scopes.into_iter().rev().map(|scope| {
            let caught = scope.pop();
            Box::pin(async { caught.await.as_ref().map(convert) }) as Verdict
        });
        self.verdicts.hear(verdicts).map(|()| value)
    }

    /// # Safety
    /// As for `Pipeline::new`.
    unsafe fn compile(
        &mut self,
        name: &str,
        wgsl: &str,
        signature: Signature,
        checked: bool,
    ) -> Result<PipelineId> {
        // SAFETY: the caller's promise is the same.
        let pipeline = self.attempt(|this| unsafe {
            Pipeline::new(&this.device, name, wgsl, signature, checked)
        })?;
        self.pipelines.push(pipeline);
        Ok(PipelineId(self.pipelines.len() - 1))
    }

    fn remove_buffer(&mut self, buffer: BufferId) -> wgpu::Buffer {
        self.bind_groups.retain(|(_, bindings), _| bindings.iter().all(|b| b.1.buffer != buffer));
        self.buffers.remove(buffer.0)
    }
}

/// Calls wgpu's `poll`, which has no error for a lost device and panics instead.
fn survive<T>(poll: impl FnOnce() -> Result<T, wgpu::PollError>) -> Result<T> {
    let _turn = Turn::shared();
    // The device is not used again after a panic.
    let polled = panic::catch_unwind(AssertUnwindSafe(poll)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map_or("wgpu panicked", |text| text.trim());
        failed(format_args!("the device was lost: {message}"))
    });
    polled?.map_err(failed)
}

impl Driver for WgpuDriver {
    fn create_buffer(&mut self, size: usize) -> Result<BufferId> {
        let ours = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        // An application may draw from a tensor.
        let theirs = BufferUsages::UNIFORM
            | BufferUsages::VERTEX
            | BufferUsages::INDEX
            | BufferUsages::INDIRECT;
        let buffer =
            self.attempt(|this| buffer(&this.device, size, ours | theirs)).map_err(|error| {
                Error::new(error.kind(), "allocate", format_args!("{size} bytes: {error}"))
            })?;
        Ok(BufferId(self.buffers.insert(buffer)))
    }

    unsafe fn destroy_buffer(&mut self, buffer: BufferId) {
        let _turn = Turn::shared();
        self.remove_buffer(buffer).destroy();
    }

    fn return_buffer(&mut self, buffer: BufferId) {
        let _turn = Turn::shared();
        self.remove_buffer(buffer);
    }

    unsafe fn create_custom_pipeline(
        &mut self,
        kernel: &Kernel,
        signature: Signature,
    ) -> Result<PipelineId> {
        // SAFETY: the checks are on.
        let pipeline = unsafe { self.compile(kernel.name(), kernel.wgsl()?, signature, true) };
        pipeline.map_err(|error| Error::new(ErrorKind::Argument, kernel.name(), error))
    }

    unsafe fn create_pipeline(&mut self, variant: &Variant) -> Result<PipelineId> {
        let (name, signature) = (variant.kernel().name, Signature::of_wgsl(variant));
        // SAFETY: our kernels are written to need no checks when they run as the planner says.
        unsafe { self.compile(name, variant.wgsl().text(), signature, self.checked) }
    }

    fn clock(&self) -> Option<Clock> {
        let timed = self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        timed.then(|| Clock { period: self.queue.get_timestamp_period(), bits: u64::BITS })
    }

    fn pending_errors(&self) -> Option<BoxFuture<'static, ()>> {
        Some(Box::pin(self.verdicts.arrival()?))
    }

    unsafe fn submit(&mut self, batch: &Batch, on_done: OnDone) -> Result<()> {
        self.attempt(|this| this.start(batch, on_done))
    }

    fn wait(&mut self, unfinished: usize) -> Result<usize> {
        self.verdicts.check()?;
        if !self.in_flight.is_empty() {
            let excess = self.in_flight.len().saturating_sub(unfinished);
            let last = excess.checked_sub(1).map(|last| self.in_flight[last].0.clone());
            let until = |last| wgpu::PollType::Wait { submission_index: Some(last), timeout: None };
            if let Err(error) =
                survive(|| self.device.poll(last.map_or(wgpu::PollType::Poll, until)))
            {
                // Nothing will finish, and polling again when the driver is dropped would panic.
                self.in_flight.clear();
                return Err(self.failure.get_or_init(|| error).clone());
            }
            self.in_flight.drain(..excess);
            self.in_flight.retain(|(_, callback)| callback.strong_count() > 0);
        }
        self.failure.get().cloned().map_or(Ok(self.in_flight.len()), Err)
    }
}

impl Drop for WgpuDriver {
    fn drop(&mut self) {
        // Work in flight at exit can crash a driver's threads. A lost device has none.
        drop(self.wait(0));
        self.closing = Turn::alone();
    }
}

pub(crate) fn buffer(device: &wgpu::Device, size: usize, usage: BufferUsages) -> wgpu::Buffer {
    let size = size as u64;
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

pub(crate) fn failed(detail: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, WgpuDriver::NAME, detail)
}

fn convert(error: &wgpu::Error) -> Error {
    match error {
        wgpu::Error::OutOfMemory { .. } => {
            Error::new(ErrorKind::OutOfMemory, WgpuDriver::NAME, "the device is out of memory")
        }
        _ => failed(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_of_poll_is_a_lost_device() {
        let cause = String::from("Parent device is lost");
        let error = survive::<()>(|| panic!("Error in Device::poll: {cause}\n")).unwrap_err();
        let expected = "the device was lost: Error in Device::poll: Parent device is lost";
        assert_eq!((error, survive(|| Ok(1))), (failed(expected), Ok(1)));
    }
}
