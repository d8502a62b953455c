//! Turns what a session has traced into a script.

use std::collections::HashSet;

use tercet_core::{Buffer, Layout, Recording, Result, Step, View};

use super::cell::Shadow;
use super::memory::{self, Lifetime};
use super::order;
use super::replay::{Outcome, Script, Variable};
use super::session::{Session, check_device};
use crate::eval::{Handle, Tape};

pub(super) fn assemble(session: &Session, results: Vec<Handle>) -> Result<Script> {
    let Session { device, recorder, .. } = session;
    let mut cells = session.cells.take();
    cells.check_born()?;
    let mut shadows = std::mem::take(&mut cells.shadows);
    let streams = session.streams.take();
    results.iter().try_for_each(|result| check_device("capture", result, device))?;

    // The handles stay alive until all is recorded, so that no later work overwrites them.
    let resolve = |result: &Handle| {
        let varies = result.recorder().is_some() && result.layout.count() > 0;
        varies.then(|| recorder.resolve(result)).transpose()
    };
    let views = results.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    let written = shadows.iter().filter(|shadow| shadow.written);
    let finals = written.map(|shadow| Ok((shadow.slot, recorder.resolve(&shadow.value.handle)?)));
    let finals = finals.collect::<Result<Vec<_>>>()?;
    let mut tape = recorder.close();

    // A replay locks the variables in this order.
    shadows.sort_by_key(|shadow| shadow.cell.address());
    let mut kept: Vec<_> = session.inputs.iter().map(|input| input.1).collect();
    kept.extend(shadows.iter().map(|shadow| shadow.slot));
    kept.extend(streams.iter().map(|stream| stream.slot));
    let mut taken: HashSet<_> = kept.iter().copied().collect();
    let mut result_slots = Vec::new();
    for view in views.iter().flatten() {
        result_slots.push(separate(&mut tape, &mut taken, view)?);
    }
    let mut moves = Vec::new();
    for (home, view) in finals.iter().filter(|(home, view)| whole_slot(view) != Some(*home)) {
        moves.push((separate(&mut tape, &mut taken, view)?, *home, view));
    }
    commit(&mut tape, &moves)?;
    order::by_stage(&mut tape, &kept.iter().copied().collect());
    kept.extend(tape.constants.iter().map(|constant| constant.0));
    kept.extend(result_slots);

    let (places, temporaries) = memory::plan(&tape, &kept);
    let steps = renumber(&tape, &places)?;
    let recording = Recording::new(&steps, kept.len(), temporaries.len())?;
    let allocate = |size| tercet_core::Backend::allocate(device.backend(), size);
    let outcome = |(result, view): (Handle, Option<View>)| match view {
        Some(_) => Ok(Outcome::Computed(result.dtype(), result.layout.shape().clone())),
        None if result.recorder().is_none() => {
            Ok(Outcome::Fixed(result.with_layout(result.layout.clone())))
        }
        None => {
            let empty = crate::Tensor::zeros(&**result.layout.shape(), result.dtype(), device)?;
            Ok(Outcome::Fixed(empty.handle))
        }
    };
    let variable = |Shadow { cell, written, .. }| {
        let initial = cells.is_local(&cell).then(|| cell.lock().clone());
        Variable { cell, written, initial }
    };
    let streams = streams.into_iter().map(|s| Ok((s.finish(), allocate(size_of::<u64>())?)));
    Ok(Script {
        device: device.clone(),
        inputs: session.inputs.iter().map(|(x, _)| (x.dtype(), x.layout.shape().clone())).collect(),
        variables: shadows.into_iter().map(variable).collect(),
        streams: streams.collect::<Result<_>>()?,
        constants: tape.constants.into_iter().map(|constant| constant.1).collect(),
        outcomes: results.into_iter().zip(views).map(outcome).collect::<Result<_>>()?,
        temporaries: temporaries.into_iter().map(allocate).collect::<Result<_>>()?,
        recording,
    })
}

/// The slot that `view` is all of, in order.
fn whole_slot(view: &View) -> Option<usize> {
    let whole = view.layout.is_contiguous() && size(view) == view.buffer.size();
    Recording::slot_of(&view.buffer).filter(|_| whole)
}

fn size(view: &View) -> usize {
    view.layout.count() * view.dtype.size()
}

/// The whole of a slot, with the type and shape of `like`.
fn filling(tape: &Tape, slot: usize, like: &View) -> View {
    let layout = Layout::contiguous(like.layout.shape().clone());
    View { buffer: tape.slots[slot].clone(), dtype: like.dtype, layout }
}

/// A slot that holds exactly `view` and has no other purpose: a copy only if need be.
fn separate(tape: &mut Tape, taken: &mut HashSet<usize>, view: &View) -> Result<usize> {
    if let Some(slot) = whole_slot(view).filter(|&slot| taken.insert(slot)) {
        return Ok(slot);
    }
    let slot = tape.add(size(view));
    tape.push(&Step::copy(view.clone(), filling(tape, slot, view))?).map(|()| slot)
}

/// Gets each variable's new value from its slot into the variable's own. It is computed there if
/// the old value is dead by then, and is otherwise copied at the end.
fn commit(tape: &mut Tape, moves: &[(usize, usize, &View)]) -> Result<()> {
    let lives = memory::lifetimes(tape);
    let mut places: Vec<_> = (0..tape.slots.len()).collect();
    for &(slot, home, view) in moves {
        let place = |buffer: &Buffer| {
            let moved = Recording::slot_of(buffer) == Some(slot);
            Ok((if moved { &tape.slots[home] } else { buffer }.clone(), 0))
        };
        let direct = match (lives[home], lives[slot]) {
            (Some(Lifetime { last, .. }), Some(Lifetime { first, .. })) => {
                last < first || (last == first && tape.steps[last].rebind(place).is_ok())
            }
            _ => true,
        };
        if direct {
            places[slot] = home;
        } else {
            tape.push(&Step::copy(filling(tape, slot, view), filling(tape, home, view))?)?;
        }
    }
    let place = |buffer: &Buffer| Ok((tape.slots[places[memory::slot(buffer)]].clone(), 0));
    tape.steps = tape.steps.iter().map(|step| step.rebind(place)).collect::<Result<_>>()?;
    Ok(())
}

/// The tape's steps, with each slot under its new number.
fn renumber(tape: &Tape, places: &[usize]) -> Result<Vec<Step>> {
    let slots = tape.slots.iter().zip(places);
    let slots: Vec<_> = slots.map(|(old, &new)| Recording::stand_in(new, old.size())).collect();
    let place = |buffer: &Buffer| Ok((slots[memory::slot(buffer)].clone(), 0));
    tape.steps.iter().map(|step| step.rebind(place)).collect()
}
