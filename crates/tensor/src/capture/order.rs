//! Orders steps so that those that can run together are neighbours.
//!
//! Evaluation follows one operand to its end before it starts the next, so nearly every step waits
//! for the one before. On a GPU that wait is longer than a small kernel.

use std::collections::HashSet;

use super::memory::{LARGE, slot};
use crate::eval::Tape;

/// The most waits that a step moves up past. It lengthens the life of its results by as much.
const REACH: usize = 8;

/// Moves each step up to the earliest of the last few stages in which its operands are ready. One
/// with a large result stays, unless that fills one of the `kept` slots, which take no more memory.
pub(super) fn by_stage(tape: &mut Tape, kept: &HashSet<usize>) {
    // For each slot, the first stage in which it can be read, and the first in which it can be written.
    let (mut ready, mut last) = (vec![[0; 2]; tape.slots.len()], 0usize);
    let staged = tape.steps.drain(..).map(|step| {
        let uses = step.views().iter().enumerate();
        let uses = uses.map(|(i, view)| (slot(&view.buffer), i >= step.inputs().len()));
        let mut results = step.outputs().iter().map(|view| &view.buffer);
        let stays = results.any(|buffer| buffer.size() >= LARGE && !kept.contains(&slot(buffer)));
        let earliest = if stays { last } else { last.saturating_sub(REACH) };
        let waits = uses.clone().map(|(slot, writes)| ready[slot][usize::from(writes)]);
        let stage = waits.fold(earliest, usize::max);
        for (slot, writes) in uses {
            let [read, written] = &mut ready[slot];
            *read = if writes { stage + 1 } else { *read };
            *written = (stage + 1).max(*written);
        }
        last = last.max(stage);
        (stage, step)
    });
    let mut staged = Vec::from_iter(staged);
    staged.sort_by_key(|(stage, _)| *stage);
    tape.steps.extend(staged.into_iter().map(|(_, step)| step));
}
