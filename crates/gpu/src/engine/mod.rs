//! Turns the calls of a backend into batches for a driver.

mod courier;
mod custom;
#[cfg(unix)]
mod exit;
mod faults;
mod hazards;
mod loan;
mod memory;
mod queue;
mod replay;
mod segment;
mod stamps;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tercet_core::{
    BoxFuture, Buffer, DeviceInfo, DeviceKind, Error, ErrorKind, Kernel, MemoryStats, OnTiming, Op,
    Result, Step, ensure,
};
use tercet_shaders::Variant;

use self::courier::Courier;
use self::faults::Taint;
use self::memory::{Block, Memory, Returns};
use self::queue::Queue;
use self::stamps::Stamp;
use crate::Rules;
use crate::driver::{Capabilities, Driver, PipelineId, Signature};
use crate::plan::{self, Place, Plan};

/// The most bytes that one batch uploads or downloads, which bounds the drivers' staging memory.
const TRANSFER_CHUNK: usize = 8 << 20;

/// Totals of what a GPU has been asked to do, for tests and tuning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Kernel launches.
    pub dispatches: u64,
    /// Points at which commands wait for earlier ones.
    pub barriers: u64,
    /// Batches handed to the driver.
    pub submissions: u64,
    /// Kernel variants compiled.
    pub pipelines: u64,
    /// Buffers made by the driver rather than reused.
    pub allocations: u64,
    /// Steps that were planned. Only the first replay of a capture plans.
    pub plans: u64,
    /// Command buffers that were recorded for replays to reuse.
    pub reels: u64,
    /// Those of the dispatches that ran from such a command buffer.
    pub reused: u64,
}

pub(crate) struct Engine {
    pub(crate) info: DeviceInfo,
    capabilities: Capabilities,
    returns: Returns,
    state: Arc<Mutex<State>>,
}

struct State {
    queue: Queue,
    memory: Memory,
    courier: Courier,
    pipelines: FxHashMap<Variant, PipelineId>,
    /// Those of users' kernels, by the kernel's id.
    custom: FxHashMap<(u64, Signature), PipelineId>,
    /// It is dropped last, so the driver is closed when it is gone.
    _unclosed: Arc<()>,
}

/// Refuses a blocking call in a browser, where it would hang.
pub(crate) fn can_block(op: &str) -> Result<()> {
    let native = !cfg!(target_family = "wasm");
    ensure!(native, Argument, op, "a browser cannot block; use the `_async` form");
    Ok(())
}

impl Engine {
    pub(crate) fn new(
        driver: Box<dyn Driver>,
        info: DeviceInfo,
        capabilities: Capabilities,
    ) -> Result<Self> {
        let memory = Memory::new(info.max_buffer_size);
        let returns = memory.returns();
        let (courier, pipelines, custom, _unclosed) = Default::default();
        let queue = Queue::new(driver, memory.lent(), info.kind == DeviceKind::SoftwareGpu)?;
        let state = State { queue, memory, courier, pipelines, custom, _unclosed };
        let state = Arc::new(Mutex::new(state));
        #[cfg(unix)]
        exit::watch(&state);
        Ok(Self { info, capabilities, returns, state })
    }

    /// The state of a device that has not failed.
    fn lock(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        state.queue.health()?;
        Ok(state)
    }

    fn block<'a>(&self, buffer: &'a Buffer) -> Result<&'a Block> {
        let block = buffer.storage::<Block>()?;
        ensure!(block.returns_to(&self.returns), Argument, "buffer", "belongs to another device");
        Ok(block)
    }

    pub(crate) fn counts(&self) -> Counts {
        self.state.lock().queue.counts
    }

    pub(crate) fn allocate(&self, size: usize) -> Result<Buffer> {
        let State { queue, memory, .. } = &mut *self.lock()?;
        Ok(Buffer::new(memory.allocate(queue, size)?, size))
    }

    pub(crate) fn memory(&self, release: bool) -> Result<MemoryStats> {
        let State { queue, memory, .. } = &mut *self.lock()?;
        if release {
            memory.release(queue)?;
        }
        Ok(memory.stats())
    }

    pub(crate) fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        buffer.check_range("write", 0, bytes.len())?;
        ensure!(!buffer.is_borrowed(), Argument, "write", "the buffer is borrowed");
        let Block { id, ref taint, .. } = *self.block(buffer)?;
        let mut state = self.lock()?;
        *taint.lock() = Taint::default();
        let mut chunks = (0..).step_by(TRANSFER_CHUNK).zip(bytes.chunks(TRANSFER_CHUNK));
        chunks.try_for_each(|(offset, chunk)| state.queue.upload(id, offset, chunk))
    }

    pub(crate) fn read<'a>(
        &'a self,
        buffer: &'a Buffer,
        offset: usize,
        bytes: &'a mut [u8],
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            buffer.check_range("read", offset, bytes.len())?;
            let block = self.block(buffer)?;
            for (at, chunk) in
                (offset..).step_by(TRANSFER_CHUNK).zip(bytes.chunks_mut(TRANSFER_CHUNK))
            {
                let arrival = self.lock()?.queue.download(block.id, at, chunk)?;
                if let Some(late) = arrival.await.map_err(|_| self.lost())? {
                    chunk.copy_from_slice(&late);
                }
            }
            self.confirm().await?;
            block.taint.lock().check()
        })
    }

    pub(crate) fn submit(&self) -> Result<()> {
        let State { queue, courier, .. } = &mut *self.lock()?;
        queue.flush_unless_busy()?;
        if queue.owed && !courier.summon(&self.state) { queue.flush() } else { Ok(()) }
    }

    pub(crate) fn wait(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let arrival = self.lock()?.queue.finish(0, &mut [])?;
            arrival.await.map_err(|_| self.lost())?;
            self.confirm().await
        })
    }

    /// Fails if any call so far has. A browser may tell of that after a batch seems to be done.
    async fn confirm(&self) -> Result<()> {
        let pending = self.lock()?.queue.driver.pending_errors();
        if let Some(pending) = pending {
            pending.await;
        }
        self.lock()?.queue.check()
    }

    /// Why a batch never reported back.
    fn lost(&self) -> Error {
        let unexplained =
            || Error::new(ErrorKind::Device, self.info.backend, "the device was lost");
        self.state.lock().queue.check().err().unwrap_or_else(unexplained)
    }

    pub(crate) fn time(&self, steps: &[Step], rules: &Rules, report: OnTiming) -> Result<()> {
        let clock = self.lock()?.queue.driver.clock().ok_or_else(|| {
            Error::new(ErrorKind::Limit, "profile", format_args!("{} has no timestamps", self.info))
        })?;
        steps.iter().enumerate().try_for_each(|(index, step)| {
            let stamp = Stamp { report: report.clone(), clock, step: index, kernel: None };
            self.run(step, rules, Some(stamp))
        })
    }

    pub(crate) fn run(&self, step: &Step, rules: &Rules, stamp: Option<Stamp>) -> Result<()> {
        let blocks = step.views().iter().map(|view| self.block(&view.buffer));
        let blocks = blocks.collect::<Result<SmallVec<[_; 8]>>>()?;
        let mut taint = Taint::default();
        blocks.iter().for_each(|block| taint.absorb(&block.taint.lock()));
        let mut state = self.lock()?;
        if let Op::Kernel { kernel, groups, params, .. } = step.op() {
            state.launch(step, &blocks, kernel, *groups, params, stamp)?;
        } else {
            let plan = plan::plan(step, &self.capabilities, rules)?;
            state.queue.counts.plans += 1;
            state.record(step.op(), &plan, &blocks, &mut taint, stamp)?;
        }
        if !taint.is_clear() {
            blocks[step.inputs().len()..]
                .iter()
                .for_each(|block| block.taint.lock().absorb(&taint));
        }
        state.queue.offer()
    }
}

/// A grid of at least `groups` workgroups, within the limit on each side.
fn grid(groups: u32) -> [u32; 3] {
    let rows = groups.div_ceil(Kernel::MAX_GROUPS);
    [groups.div_ceil(rows), rows, 1]
}

impl Drop for Engine {
    fn drop(&mut self) {
        Courier::dismiss(&self.state);
    }
}

impl State {
    /// Queues a plan, adding the faults that it may raise to `taint`.
    fn record(
        &mut self,
        op: &Op,
        plan: &Plan,
        views: &[&Block],
        taint: &mut Taint,
        stamp: Option<Stamp>,
    ) -> Result<()> {
        // All that can fail harmlessly comes first, so that a failed step has written nothing.
        let pipelines = plan.dispatches.iter().map(|dispatch| self.pipeline(&dispatch.variant));
        let pipelines = pipelines.collect::<Result<SmallVec<[_; 4]>>>()?;
        let scratch = plan.scratch.iter().map(|&size| self.memory.scratch(&mut self.queue, size));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;

        for (dispatch, pipeline) in plan.dispatches.iter().zip(pipelines) {
            let bindings = dispatch.bindings.iter().map(|&(slot, place)| match place {
                Place::View(index) => (slot, views[index].region()),
                Place::Scratch(index) => (slot, scratch[index].region()),
                Place::Fault => (slot, self.queue.faults.claim(op, taint)),
            });
            let bindings = bindings.collect();
            let kernel = Some(dispatch.variant.kernel().name);
            let stamp = stamp.clone().map(|stamp| Stamp { kernel, ..stamp });
            self.queue.dispatch(
                pipeline,
                bindings,
                grid(dispatch.groups),
                dispatch.work,
                stamp,
                |bytes| dispatch.write_params(bytes),
            )?;
        }
        Ok(())
    }

    fn pipeline(&mut self, variant: &Variant) -> Result<PipelineId> {
        if let Some(&pipeline) = self.pipelines.get(variant) {
            return Ok(pipeline);
        }
        // Queued work can run while the driver compiles.
        self.queue.flush()?;
        // SAFETY: the variant was planned with this device's capabilities.
        let pipeline = unsafe { self.queue.driver.create_pipeline(variant) }?;
        self.queue.counts.pipelines += 1;
        self.pipelines.insert(variant.clone(), pipeline);
        Ok(pipeline)
    }
}
