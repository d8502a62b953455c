//! Replays a recording without planning it again.
//!
//! The first replay plans every step, and cuts the dispatches into segments. A segment whose
//! buffers recur becomes a reel, if the driver has them. So a new input or result costs only
//! the segments that use it, and nothing is copied to keep the bindings fixed.

use std::sync::Arc;

use smallvec::SmallVec;
use tercet_core::{Buffer, Indexing, Op, Recording, Result, ensure};

use super::faults::{self, SLOT_SIZE, Taint};
use super::memory::{Block, Returns};
use super::segment::{Launch, Segment, Source};
use super::{Engine, State, grid};
use crate::Rules;
use crate::driver::Region;
use crate::plan::{self, Place};

/// A planned recording. Its table of buffers has the recording's slots, then `own`.
///
/// It must stay private, or safe code could move it to a recording with smaller slots.
struct Prepared {
    device: Returns,
    rules: Rules,
    segments: Vec<Segment>,
    /// The fault slots, then the scratch that the steps share.
    own: Vec<Block>,
    /// What each fault slot stands for.
    claims: Arc<[Indexing]>,
}

impl Engine {
    /// Queues a replay, or says that it has to go step by step.
    pub(crate) fn replay(
        &self,
        recording: &mut Recording,
        buffers: &[Buffer],
        rules: &Rules,
    ) -> Result<bool> {
        recording.begin(buffers)?;
        // Plans count on padding, which an application's buffer may lack.
        if buffers.iter().any(Buffer::is_borrowed) {
            return Ok(false);
        }
        let blocks = buffers.iter().map(|buffer| self.block(buffer)).collect::<Result<Vec<_>>>()?;
        check_apart(recording, &blocks)?;
        let mut taint = Taint::default();
        let kept = &blocks[..recording.kept()];
        kept.iter().for_each(|block| taint.absorb(&block.taint.lock()));

        let known = recording.take_prepared::<Prepared>();
        let known = known.filter(|p| Arc::ptr_eq(&p.device, &self.returns) && p.rules == *rules);
        let custom = || recording.steps().iter().any(|step| matches!(step.op(), Op::Kernel { .. }));
        let mut state = self.lock()?;
        let mut prepared = match known {
            Some(prepared) => prepared,
            None if custom() => return Ok(false),
            None => Box::new(self.prepare(&mut state, recording, blocks.len(), rules)?),
        };
        let result = prepared.queue(&mut state, &blocks, &mut taint);
        recording.set_prepared(prepared);
        if !taint.is_clear() {
            let written = kept.iter().enumerate().filter(|(slot, _)| recording.writes(*slot));
            written.for_each(|(_, block)| block.taint.lock().absorb(&taint));
        }
        result.map(|()| true)
    }

    fn prepare(
        &self,
        state: &mut State,
        recording: &Recording,
        slots: usize,
        rules: &Rules,
    ) -> Result<Prepared> {
        let (mut launches, mut claims) = (Vec::new(), Vec::new());
        let mut sizes = vec![0];
        for step in recording.steps() {
            let plan = plan::plan(step, &self.capabilities, rules)?;
            state.queue.counts.plans += 1;
            sizes.resize(sizes.len().max(1 + plan.scratch.len()), 0);
            sizes[1..].iter_mut().zip(&plan.scratch).for_each(|(old, &new)| *old = new.max(*old));
            for dispatch in &plan.dispatches {
                let mut source = |place| match place {
                    Place::View(index) => {
                        let slot = Recording::slot_of(&step.views()[index].buffer);
                        Source::whole(slot.expect("a recording's steps are on stand-ins"))
                    }
                    Place::Scratch(index) => Source::whole(slots + 1 + index),
                    Place::Fault => {
                        let offset = claims.len() * SLOT_SIZE;
                        claims.push(faults::indexing(step.op()));
                        Source { index: slots, part: Some((offset, SLOT_SIZE)) }
                    }
                };
                let bindings = dispatch.bindings.iter().map(|&(slot, place)| (slot, source(place)));
                let bindings: SmallVec<_> = bindings.collect();
                let mut params = Vec::new();
                dispatch.write_params(&mut params);
                let (pipeline, groups) =
                    (state.pipeline(&dispatch.variant)?, grid(dispatch.groups));
                launches.push(Launch { pipeline, bindings, params, groups, work: dispatch.work });
            }
        }
        let segments = Segment::cut(launches, state.queue.driver.has_reels());
        sizes[0] = claims.len() * SLOT_SIZE;
        let own = sizes.iter().map(|&size| state.memory.scratch(&mut state.queue, size));
        let (own, device) = (own.collect::<Result<_>>()?, self.returns.clone());
        Ok(Prepared { device, rules: *rules, segments, own, claims: claims.into() })
    }
}

impl Prepared {
    /// Queues one replay, adding the faults that it may raise to `taint`.
    fn queue(&mut self, state: &mut State, blocks: &[&Block], taint: &mut Taint) -> Result<()> {
        let queue = &mut state.queue;
        let table: Vec<_> = blocks.iter().copied().chain(&self.own).map(Block::region).collect();
        // All that can fail harmlessly comes first, so that a failed replay has written nothing.
        let reels = self.segments.iter_mut().map(|segment| segment.reel(queue, &table));
        let reels = reels.collect::<Result<Vec<_>>>()?;

        let faults = Region { len: self.claims.len() * SLOT_SIZE, ..self.own[0].region() };
        if faults.len > 0 {
            queue.clear(faults);
        }
        for (segment, reel) in self.segments.iter().zip(reels) {
            segment.queue(queue, &table, reel)?;
            queue.offer()?;
        }
        if faults.len > 0 { queue.judge(faults, &self.claims, taint) } else { Ok(()) }
    }
}

#[cfg(unix)]
impl Drop for Prepared {
    fn drop(&mut self) {
        super::exit::discard(std::mem::take(&mut self.segments));
    }
}

/// Checks that a buffer that is written fills one slot only, as the plans assume.
fn check_apart(recording: &Recording, blocks: &[&Block]) -> Result<()> {
    let mut ids: Vec<_> =
        blocks.iter().enumerate().map(|(slot, block)| (block.id.0, slot)).collect();
    ids.sort_unstable();
    for (&(first, a), &(second, b)) in ids.iter().zip(ids.iter().skip(1)) {
        let apart = first != second || !(recording.writes(a) || recording.writes(b));
        ensure!(apart, Argument, "replay", "slots {a} and {b} share a buffer that is written");
    }
    Ok(())
}
