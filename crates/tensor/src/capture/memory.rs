//! Plans memory: intermediate values share buffers when their lifetimes allow.

use std::collections::BTreeSet;

use tercet_core::{Buffer, Recording};

use crate::eval::Tape;

/// A GPU tracks hazards by buffer, so reusing one too soon makes independent steps wait for each
/// other. From this size on, the memory matters more than the wait.
pub(super) const LARGE: usize = 1 << 20;

/// A buffer serves values that are at most this many times smaller or larger than it.
const SPREAD: usize = 4;

/// The first and the last step that use a slot.
#[derive(Clone, Copy)]
pub(super) struct Lifetime {
    pub first: usize,
    pub last: usize,
}

pub(super) fn slot(buffer: &Buffer) -> usize {
    Recording::slot_of(buffer).expect("a tape has only stand-ins")
}

pub(super) fn lifetimes(tape: &Tape) -> Vec<Option<Lifetime>> {
    let mut lives = vec![None; tape.slots.len()];
    for (index, step) in tape.steps.iter().enumerate() {
        for view in step.views() {
            let life = &mut lives[slot(&view.buffer)];
            life.get_or_insert(Lifetime { first: index, last: index }).last = index;
        }
    }
    lives
}

/// A new number for each of the tape's slots, and the size of each temporary buffer. The slots in
/// `kept` come first, in that order.
pub(super) fn plan(tape: &Tape, kept: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let mut places = vec![None; tape.slots.len()];
    kept.iter().enumerate().for_each(|(place, &slot)| places[slot] = Some(place));
    let mut lives = lifetimes(tape);
    let mut sizes = Vec::new();
    // Unused buffers by size, and those that only a barrier will make so.
    let (mut free, mut cooling) = (BTreeSet::new(), Vec::new());
    for (index, (step, waits)) in tape.steps.iter().zip(barriers(tape)).enumerate() {
        if waits {
            free.extend(cooling.drain(..));
        }
        for view in step.views() {
            places[slot(&view.buffer)].get_or_insert_with(|| {
                kept.len() + take(&mut free, &mut sizes, view.buffer.size())
            });
        }
        for slot in step.views().iter().map(|view| slot(&view.buffer)) {
            let temporary = places[slot].and_then(|place| place.checked_sub(kept.len()));
            if let (Some(_), Some(i)) = (lives[slot].take_if(|life| life.last == index), temporary)
            {
                match sizes[i] {
                    LARGE.. => drop(free.insert((sizes[i], i))),
                    _ => cooling.push((sizes[i], i)),
                }
            }
        }
    }
    (places.into_iter().map(Option::unwrap_or_default).collect(), sizes)
}

/// The buffer that fits `size` best, or else one that can grow to it, or else a new one.
fn take(free: &mut BTreeSet<(usize, usize)>, sizes: &mut Vec<usize>, size: usize) -> usize {
    let larger = free.range((size, 0)..=(size.saturating_mul(SPREAD), usize::MAX)).next();
    let smaller = || free.range((size / SPREAD, 0)..(size, 0)).next_back();
    let Some(&found) = larger.or_else(smaller) else {
        sizes.push(size);
        return sizes.len() - 1;
    };
    free.remove(&found);
    sizes[found.1] = size.max(found.0);
    found.1
}

/// Whether each step must wait for those before it, however memory is planned.
fn barriers(tape: &Tape) -> impl Iterator<Item = bool> {
    // For each slot, the number of barriers before its last read and before its last write.
    let (mut last, mut count) = (vec![[None; 2]; tape.slots.len()], 0);
    tape.steps.iter().map(move |step| {
        let uses = step.views().iter().enumerate();
        let uses = uses.map(|(i, view)| (slot(&view.buffer), i >= step.inputs().len()));
        let waits = uses.clone().any(|(slot, writes)| {
            let [read, written] = last[slot].map(|at| at == Some(count));
            written || (writes && read)
        });
        count += usize::from(waits);
        uses.for_each(|(slot, writes)| last[slot][usize::from(writes)] = Some(count));
        waits
    })
}
