//! Gathers commands into batches, with barriers where they are needed.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use futures_channel::oneshot;
use tercet_core::{Error, ErrorKind, Indexing, Result};
use tercet_shaders::FIRST_OUTPUT;

use super::faults::{self, Faults, Taint};
use super::hazards::Hazards;
use super::loan::Loan;
use super::memory::Lent;
use super::stamps::{self, Stamp};
use super::{Counts, TRANSFER_CHUNK};
use crate::driver::{
    Batch, Bindings, BufferId, Command, Driver, MAX_DISPATCHES, PARAMS_SIZE, PipelineId, Reel,
    Region, STAMPS_SIZE,
};
use crate::rules::MAX_WORK;

/// The batches that may be running before the host waits, which bounds staging memory.
const MAX_IN_FLIGHT: usize = 8;
/// The most commands in a batch, for when they are all small uploads.
const MAX_COMMANDS: usize = 1024;
/// A batch with this much work, some 50 us on the fastest GPUs, is worth starting unasked.
const MIN_WORK: usize = 1 << 24;

/// The end of a batch, with the bytes that came too late to be put in place.
pub(super) type Arrival = oneshot::Receiver<Option<Vec<u8>>>;

pub(super) struct Queue {
    pub(super) driver: Box<dyn Driver>,
    pub(super) counts: Counts,
    pub(super) faults: Faults,
    /// Whether the batch should have gone, and was kept only because the GPU was busy.
    pub(super) owed: bool,
    /// Whether an application has lent buffers. It orders its own submissions against ours, so none
    /// may be held back.
    pub(super) shares_buffers: bool,
    /// The number of buffers that have been destroyed.
    pub(super) destroyed: u64,
    /// Whether the driver runs kernels on threads of this process.
    pub(super) is_software: bool,
    has_run_kernel: bool,
    lent: Lent,
    batch: Batch,
    /// One for each timed dispatch of the batch.
    stamps: Vec<Stamp>,
    work: usize,
    hazards: Hazards,
    /// Set for good once queued work may have been lost.
    failure: Option<Error>,
}

impl Queue {
    pub(super) fn new(mut driver: Box<dyn Driver>, lent: Lent, is_software: bool) -> Result<Self> {
        let buffer = driver.create_buffer(faults::BUFFER_SIZE)?;
        let mut queue = Self {
            driver,
            counts: Counts::default(),
            faults: Faults::new(buffer),
            owed: false,
            shares_buffers: false,
            destroyed: 0,
            is_software,
            has_run_kernel: false,
            lent,
            stamps: Vec::new(),
            batch: Batch::default(),
            work: 0,
            hazards: Hazards::default(),
            failure: None,
        };
        queue.clear(Region { buffer, offset: 0, len: faults::BUFFER_SIZE });
        Ok(queue)
    }

    /// The device's failure, if one is known.
    pub(super) fn health(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Fails every later call, and sends no batch that is owed.
    pub(super) fn fail(&mut self, error: &Error) {
        (self.failure, self.owed) = (Some(error.clone()), false);
    }

    /// The device's failure, after asking the driver.
    pub(super) fn check(&mut self) -> Result<()> {
        self.health()?;
        self.wait(usize::MAX).map(drop)
    }

    pub(super) fn upload(&mut self, buffer: BufferId, offset: usize, bytes: &[u8]) -> Result<()> {
        let (start, len) = (self.batch.uploads.len(), bytes.len().next_multiple_of(4));
        self.batch.uploads.extend_from_slice(bytes);
        self.batch.uploads.resize(start + len, 0);
        self.push(Command::Upload(Region { buffer, offset, len }, start));
        self.flush_if_full()
    }

    pub(super) fn dispatch(
        &mut self,
        pipeline: PipelineId,
        bindings: Bindings,
        groups: [u32; 3],
        work: usize,
        stamp: Option<Stamp>,
        write_params: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let params = self.batch.params.len();
        write_params(&mut self.batch.params);
        self.batch.params.resize(params + PARAMS_SIZE, 0);
        let timed = stamp.is_some();
        self.stamps.extend(stamp);
        self.push(Command::Dispatch { pipeline, bindings, params, groups, timed });
        self.counts.dispatches += 1;
        self.work = self.work.saturating_add(work);
        self.flush_if_full()
    }

    pub(super) fn clear(&mut self, region: Region) {
        self.push(Command::Clear(region));
    }

    pub(super) fn play(&mut self, reel: Reel, work: usize) -> Result<()> {
        if self.work.saturating_add(work) > 2 * MAX_WORK {
            self.flush()?;
        }
        self.push(Command::Play(reel));
        self.work = self.work.saturating_add(work);
        self.flush_if_full()
    }

    /// Brings back the fault slots of a replay, and adds them to `taint`.
    pub(super) fn judge(
        &mut self,
        slots: Region,
        claims: &Arc<[Indexing]>,
        taint: &mut Taint,
    ) -> Result<()> {
        let start = self.push_download(slots);
        self.faults.claim_replay(start, claims.clone(), taint);
        self.flush_if_full()
    }

    /// Reads into `bytes`, after all queued work.
    pub(super) fn download(
        &mut self,
        buffer: BufferId,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<Arrival> {
        let lead = offset % 4;
        let len = (lead + bytes.len()).next_multiple_of(4);
        let start = self.push_download(Region { buffer, offset: offset - lead, len }) + lead;
        self.finish(start, bytes)
    }

    /// Submits all queued work and waits for it, where that is possible. `bytes` are to have the
    /// downloads from `start` on.
    pub(super) fn finish(&mut self, start: usize, bytes: &mut [u8]) -> Result<Arrival> {
        let ((sender, arrival), wanted) = (oneshot::channel(), start..start + bytes.len());
        Loan::during(bytes, |loan| {
            self.submit(move |downloads| {
                let arrived = &downloads[wanted];
                // A reader that gave up has dropped its end, which is no failure.
                drop(sender.send((!loan.fill(arrived)).then(|| arrived.to_vec())));
            })?;
            self.wait(0).map(|_| arrival)
        })
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.batch.commands.is_empty() {
            return self.submit(|_| ());
        }
        self.return_lent();
        Ok(())
    }

    /// Submits the batch, unless the GPU has one running and another waiting.
    pub(super) fn flush_unless_busy(&mut self) -> Result<()> {
        self.owed =
            !self.shares_buffers && !self.batch.commands.is_empty() && self.wait(usize::MAX)? >= 2;
        if self.owed { Ok(()) } else { self.flush() }
    }

    /// At the end of a step: submits a batch that is worth it, if the GPU is running out of work.
    pub(super) fn offer(&mut self) -> Result<()> {
        if self.work >= MIN_WORK && self.wait(usize::MAX)? < 2 { self.flush() } else { Ok(()) }
    }

    /// Frees buffers that no later command will use.
    pub(super) fn destroy(&mut self, buffers: &[BufferId]) -> Result<()> {
        self.flush()?;
        self.wait(0)?;
        self.destroyed += buffers.len() as u64;
        for &buffer in buffers {
            // SAFETY: every batch has just been waited for.
            unsafe { self.driver.destroy_buffer(buffer) };
        }
        Ok(())
    }

    fn flush_if_full(&mut self) -> Result<()> {
        let full = self.batch.params.len() >= MAX_DISPATCHES * PARAMS_SIZE
            || self.batch.commands.len() >= MAX_COMMANDS
            || self.batch.uploads.len() >= TRANSFER_CHUNK
            || self.faults.is_full()
            || self.work >= MAX_WORK;
        if full { self.flush() } else { Ok(()) }
    }

    fn submit(&mut self, then: impl FnOnce(&[u8]) + Send + 'static) -> Result<()> {
        self.wait(MAX_IN_FLIGHT - 1)?;
        let faults = self.faults.claimed().map(|slots| {
            let start = self.push_download(slots);
            self.push(Command::Clear(slots));
            (start, mem::replace(&mut self.faults, Faults::new(slots.buffer)))
        });
        let stamps = mem::take(&mut self.stamps);
        let stamps = (!stamps.is_empty()).then(|| {
            let start = self.batch.download_len.next_multiple_of(8);
            self.batch.download_len = start + stamps.len() * STAMPS_SIZE;
            self.push(Command::Stamps(start));
            (start, stamps)
        });
        let on_done = Box::new(move |downloads: &[u8]| {
            if let Some((start, faults)) = faults {
                faults.settle(downloads, start);
            }
            if let Some((start, stamps)) = stamps {
                stamps::settle(stamps, &downloads[start..]);
            }
            then(downloads);
        });
        // SAFETY: the engine checks ranges against their buffers and takes dispatches only from the
        // planner, `destroy` submits before it frees, and `push` has placed the barriers.
        let result = self.guard(|queue| unsafe { queue.driver.submit(&queue.batch, on_done) });
        let is_kernel =
            |command: &_| matches!(command, Command::Dispatch { .. } | Command::Play(_));
        let has_first_kernel = !self.has_run_kernel && self.batch.commands.iter().any(is_kernel);
        self.has_run_kernel |= has_first_kernel;
        self.return_lent();
        self.counts.submissions += 1;
        (self.work, self.owed) = (0, false);
        self.batch.commands.clear();
        self.batch.params.clear();
        self.batch.uploads.clear();
        self.batch.download_len = 0;
        // Even a lack of memory has cost the batch, so it must not look as if a retry could work.
        let lost = |error: Error| match error.kind() {
            ErrorKind::Device => error,
            _ => Error::new(ErrorKind::Device, "queued work was lost", error),
        };
        result.map_err(lost).inspect_err(|error| self.fail(error))?;
        if has_first_kernel {
            if self.is_software {
                self.wait(0)?;
            }
            #[cfg(unix)]
            super::exit::go_first();
        }
        Ok(())
    }

    /// No command that is still to be submitted may use them.
    fn return_lent(&mut self) {
        self.lent.lock().drain(..).for_each(|buffer| self.driver.return_buffer(buffer));
    }

    fn wait(&mut self, unfinished: usize) -> Result<usize> {
        self.guard(|queue| queue.driver.wait(unfinished)).inspect_err(|error| self.fail(error))
    }

    /// For calls that may run an application's callbacks. A panic there fails the device, as it can
    /// leave a full batch unsent, which one more command would overflow.
    fn guard<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        panic::catch_unwind(AssertUnwindSafe(|| call(self))).unwrap_or_else(|panic| {
            self.fail(&Error::new(ErrorKind::Device, "queued work was lost", "a panic stopped it"));
            panic::resume_unwind(panic)
        })
    }

    /// Returns where in the downloads the region will be.
    fn push_download(&mut self, region: Region) -> usize {
        let start = self.batch.download_len;
        self.batch.download_len += region.len;
        self.push(Command::Download(region, start));
        start
    }

    fn push(&mut self, command: Command) {
        // Dispatches set distinct fault slots, so among themselves they count as readers of the
        // fault buffer. Its download then has to count as a write, to wait for them.
        let faults = self.faults.buffer;
        let mut one = |buffer, writes| self.hazards.admit([(buffer, writes)].into_iter());
        let waits = match &command {
            Command::Upload(region, _) | Command::Clear(region) => one(region.buffer, true),
            Command::Download(region, _) => one(region.buffer, region.buffer == faults),
            Command::Play(_) | Command::Dispatch { timed: true, .. } => self.hazards.admit_opaque(),
            Command::Dispatch { bindings, .. } => {
                self.hazards.admit(bindings.iter().map(|&(slot, Region { buffer, .. })| {
                    (buffer, slot >= FIRST_OUTPUT && buffer != faults)
                }))
            }
            Command::Barrier | Command::Stamps(_) => false,
        };
        if waits {
            self.counts.barriers += 1;
            self.batch.commands.push(Command::Barrier);
        }
        self.batch.commands.push(command);
    }
}
