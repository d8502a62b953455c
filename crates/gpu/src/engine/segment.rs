//! A run of planned dispatches, and the reels that the driver has made of it.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tercet_core::Result;
use tercet_shaders::FIRST_OUTPUT;

use super::hazards::Hazards;
use super::queue::Queue;
use crate::driver::{Batch, Bindings, BufferId, Command, PARAMS_SIZE, PipelineId, Reel, Region};
use crate::rules::MAX_WORK;

/// The most dispatches in a reel. Only those of one reel share their parameters.
const MAX_REEL: usize = 1024;
/// The least work that each counts as, however small. A reel is one command, so nothing else bounds
/// the time of a batch of them.
const DISPATCH_WORK: usize = 1 << 15;
/// The most that are encoded before the GPU is offered them, without reels.
const MAX_ENCODED: usize = 32;
/// The dispatches at each end of a long recording that are kept apart, as inputs and results may
/// have new buffers each time.
const END: usize = 8;
/// The sets of buffers that a segment remembers. In a loop, the pool hands out a few in turn.
const MAX_TAKES: usize = 4;

/// A dispatch whose buffers are entries of a table.
pub(super) struct Launch {
    pub(super) pipeline: PipelineId,
    pub(super) bindings: SmallVec<[(usize, Source); 4]>,
    pub(super) params: Vec<u8>,
    pub(super) groups: [u32; 3],
    pub(super) work: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Source {
    pub(super) index: usize,
    /// An offset and a length, if only a fault slot of the buffer is bound.
    pub(super) part: Option<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Segment {
    launches: Vec<Launch>,
    /// The entries of the table that the launches use.
    entries: BTreeSet<usize>,
    work: usize,
    /// The most recent first.
    takes: Vec<Take>,
    /// The queue's count of destroyed buffers when the takes were made. Their numbers get reused.
    era: u64,
}

/// The buffers that a segment once ran on, and its reel if it has done so twice.
struct Take {
    buffers: SmallVec<[BufferId; 16]>,
    reel: Option<Recorded>,
}

/// A reel, and the number of barriers in it.
pub(super) type Recorded = (Reel, u64);

impl Source {
    pub(super) fn whole(index: usize) -> Self {
        Self { index, part: None }
    }
}

impl Launch {
    fn bind(&self, table: &[Region]) -> Bindings {
        let region = |Source { index, part }| {
            let whole = table[index];
            part.map_or(whole, |(offset, len)| Region { offset, len, ..whole })
        };
        self.bindings.iter().map(|&(slot, source)| (slot, region(source))).collect()
    }
}

impl Segment {
    /// Cuts launches into segments, for a driver that has `reels` or not.
    pub(super) fn cut(launches: Vec<Launch>, reels: bool) -> Vec<Self> {
        let (count, mut segments) = (launches.len(), Vec::<Self>::new());
        let most = if reels { MAX_REEL } else { MAX_ENCODED };
        for (index, launch) in launches.into_iter().enumerate() {
            let parts = count > MAX_ENCODED && (index == END || index == count - END);
            let has_room = |last: &Self| last.len() < most && last.work < MAX_WORK;
            if parts || !segments.last().is_some_and(has_room) {
                segments.push(Self::default());
            }
            segments.last_mut().expect("there is one by now").push(launch);
        }
        segments
    }

    fn len(&self) -> usize {
        self.launches.len()
    }

    fn push(&mut self, launch: Launch) {
        self.entries.extend(launch.bindings.iter().map(|(_, source)| source.index));
        self.work = self.work.saturating_add(launch.work);
        self.launches.push(launch);
    }

    /// The reel for these buffers. One costs more to make than to dispatch its kernels, so it is
    /// made only when they come a second time.
    pub(super) fn reel(&mut self, queue: &mut Queue, table: &[Region]) -> Result<Option<Recorded>> {
        if !queue.driver.has_reels() {
            return Ok(None);
        }
        if std::mem::replace(&mut self.era, queue.destroyed) != queue.destroyed {
            self.takes.clear();
        }
        let buffers = self.entries.iter().map(|&index| table[index].buffer).collect();
        let Some(age) = self.takes.iter().position(|take| take.buffers == buffers) else {
            self.takes.truncate(MAX_TAKES - 1);
            self.takes.insert(0, Take { buffers, reel: None });
            return Ok(None);
        };
        self.takes[..=age].rotate_right(1);
        if self.takes[0].reel.is_none() {
            let batch = self.batch(table);
            // SAFETY: the dispatches are the planner's, on live buffers that are as large and as
            // far apart as the steps' own, and `batch` has placed the barriers.
            let reel = unsafe { queue.driver.create_reel(&batch) }?;
            queue.counts.reels += 1;
            self.takes[0].reel = Some((reel, (batch.commands.len() - self.len()) as u64));
        }
        Ok(self.takes[0].reel.clone())
    }

    /// Queues what [`Segment::reel`] gave, or else the dispatches themselves.
    pub(super) fn queue(
        &self,
        queue: &mut Queue,
        table: &[Region],
        reel: Option<Recorded>,
    ) -> Result<()> {
        let Some((reel, barriers)) = reel else {
            return self.launches.iter().try_for_each(|launch| {
                let Launch { pipeline, groups, work, ref params, .. } = *launch;
                let write = |bytes: &mut Vec<u8>| bytes.extend_from_slice(params);
                queue.dispatch(pipeline, launch.bind(table), groups, work, None, write)
            });
        };
        queue.counts.barriers += barriers;
        queue.counts.dispatches += self.len() as u64;
        queue.counts.reused += self.len() as u64;
        queue.play(reel, self.work.max(self.len() * DISPATCH_WORK))
    }

    fn batch(&self, table: &[Region]) -> Batch {
        let (mut batch, mut hazards) = (Batch::default(), Hazards::default());
        let mut places = FxHashMap::default();
        for launch in &self.launches {
            let (Launch { pipeline, groups, .. }, bindings) = (launch, launch.bind(table));
            // Each launch has a fault slot of its own, so those make none wait for another.
            let whole = launch.bindings.iter().filter(|(_, source)| source.part.is_none());
            let uses =
                whole.map(|(slot, source)| (table[source.index].buffer, *slot >= FIRST_OUTPUT));
            if hazards.admit(uses) {
                batch.commands.push(Command::Barrier);
            }
            // Parameters that the layers of a model share stay in a cache. Any others come from
            // memory, which costs a small kernel a fifth of its time.
            let params = *places.entry(&launch.params).or_insert_with(|| {
                let start = batch.params.len();
                batch.params.extend_from_slice(&launch.params);
                batch.params.resize(start + PARAMS_SIZE, 0);
                start
            });
            let (pipeline, groups, timed) = (*pipeline, *groups, false);
            batch.commands.push(Command::Dispatch { pipeline, bindings, params, groups, timed });
        }
        batch
    }
}
