//! Records the body of a loop, binds its plan to memory, and gives the state its results.

use std::sync::Arc;

use super::Destination;
use crate::device::{Device, Origin, Recording, Storage, Terms, Usage, record};
use crate::element::{Element, Type};
use crate::error::{Caller, place};
use crate::layout::Shape;
use crate::plan::loops::{Body, Buffer, Carried, LoopPlan};
use crate::step::RECORD;
use crate::{Error, Result};

/// What one call of a loop's body leaves.
pub(crate) struct Round {
    pub state: Vec<(Shape, Arc<Storage>)>,
    pub condition: Option<Arc<Storage>>,
}

/// Calls a loop's body with the round's number and the state, as stand-ins.
type Call<'a> = dyn Fn(Arc<Storage>, &mut dyn Iterator<Item = Arc<Storage>>) -> Result<Round> + 'a;

pub(crate) struct Recorded {
    recording: Recording,
    counter: usize,
    state: Vec<Carried>,
    condition: Option<usize>,
}

/// Records a body twice, and makes sure that it does the same each time.
pub(crate) fn record_round(
    device: &Device,
    state: &[(Shape, Type, Usage)],
    at: Caller,
    call: &Call,
) -> Result<Recorded> {
    let (first, second) = (record_once(device, state, at, call)?, record_once(device, state, at, call)?);
    let is_same_end = (&first.state, first.condition) == (&second.state, second.condition);
    let Some((what, line)) =
        first.recording.difference(&second.recording).or((!is_same_end).then_some(("the state", None)))
    else {
        return Ok(first);
    };
    let advice =
        "every round must be the same, so keep what changes in the state, or compute it from the round's number";
    Err(Error::in_loop(format!(
        "two calls of a loop's body differ in {what} ({}): {advice}",
        place(line.unwrap_or(at))
    )))
}

fn record_once(device: &Device, start: &[(Shape, Type, Usage)], at: Caller, call: &Call) -> Result<Recorded> {
    let (recording, (counter, state, condition)) = record(device, at, || {
        let counter = Arc::new(Storage::new(device, usize::TYPE, 1)?);
        let stand_in =
            |&(shape, ty, usage): &(Shape, _, _)| Storage::with_usage(device, ty, shape.count(), usage).map(Arc::new);
        let memory = start.iter().map(stand_in).collect::<Result<Vec<_>>>()?;
        let starts = memory.iter().map(Storage::recorded_number).collect::<Result<Vec<_>>>()?;
        let (number, round) = (counter.recorded_number()?, call(counter, &mut memory.into_iter())?);

        let (before, after) = (start.iter().map(|it| it.0), round.state.iter().map(|it| it.0));
        if before.clone().ne(after.clone()) {
            let what = format!("from {:?} to {:?} ({})", Vec::from_iter(before), Vec::from_iter(after), place(at));
            return Err(Error::shape(format!(
                "a round changes the shapes of a loop's state {what}: they must stay the same"
            )));
        }
        let carried =
            |(start, (_, end)): (usize, &(_, Arc<Storage>))| Ok(Carried { start, end: end.recorded_number()? });
        let state = starts.into_iter().zip(&round.state).map(carried).collect::<Result<_>>()?;
        Ok((number, state, round.condition.as_ref().map(Storage::recorded_number).transpose()?))
    })?;
    Ok(Recorded { recording, counter, state, condition })
}

/// Whether an array's results must come back to memory of a special kind.
fn is_special(storage: &Storage) -> bool {
    storage.is_lent(Terms::Write) || storage.usage != Usage::InputOutput
}

/// Runs a recorded body on the arrays of its state, at most `rounds` times. If it has a condition, gives how often.
pub(crate) fn iterate(
    device: &Device,
    recorded: Recorded,
    rounds: usize,
    arrays: &mut [&mut dyn Destination],
    at: Caller,
) -> Result<usize> {
    let Recorded {
        recording: Recording { buffers: origins, actions, arguments, constants },
        counter,
        state,
        condition,
    } = recorded;
    let describe = |origin: &Origin| match origin {
        &Origin::Made(ty, len) => Buffer { ty, len, is_constant: false },
        Origin::Outside(storage) => Buffer { ty: storage.ty, len: storage.len, is_constant: true },
        Origin::Uploaded(bytes, _) => Buffer { ty: u8::TYPE, len: bytes.len(), is_constant: true },
    };
    let body = Body {
        buffers: origins.iter().map(describe).collect(),
        actions,
        arguments,
        constants,
        state,
        counter,
        condition,
        at,
    };
    let LoopPlan { repeat, slots, state } = body.plan(rounds, device);

    let mut memory = vec![None; slots.len()];
    for (array, &slot) in arrays.iter_mut().zip(&state) {
        let (role, fresh) = (repeat.roles[slot], |storage: &Storage| Storage::new(device, storage.ty, storage.len));
        if role.is_written {
            array.check_not_outside_loop(at)?;
        }
        if role.is_written && array.storage().is_lent(Terms::Write) {
            array.unshare(0, at)?;
        }
        let own = array.storage();
        memory[slot] = Some(match () {
            _ if !role.is_written || array.is_alone(0) && !is_special(own) => own.clone(),
            _ if !role.is_input => Arc::new(fresh(own)?),
            _ => {
                if array.has_clones(0) {
                    own.count_copy_on_write(at);
                }
                Arc::new(own.copied_to(fresh(own)?, at)?)
            }
        });
    }
    for (slot, &(buffer, Buffer { ty, len, .. })) in slots.iter().enumerate().filter(|&(slot, _)| slot != RECORD) {
        memory[slot] = match (memory[slot].take(), origins.get(buffer)) {
            (Some(storage), _) => Some(storage),
            (_, Some(Origin::Outside(storage))) => Some(storage.clone()),
            (_, Some(Origin::Uploaded(bytes, _))) => {
                let storage = Storage::new(device, ty, len)?;
                storage.write(bytes).map(|()| Some(Arc::new(storage)))?
            }
            _ => Some(Arc::new(Storage::new(device, ty, len)?)),
        };
    }

    let repeat = Arc::new(repeat);
    let (done, outcome) = device.repeat(&repeat, &mut memory, at)?;
    for (array, &slot) in arrays.iter_mut().zip(&state).filter(|(_, slot)| repeat.roles[**slot].is_written) {
        let (own, result) = (array.storage(), memory[slot].take().expect("the state has memory"));
        match () {
            _ if !is_special(own) => array.replace(result),
            _ if own.bytes() == 0 => {}
            _ if own.is_lent(Terms::Write) => own.overwrite(&result, at)?,
            _ => array.replace(Arc::new(result.copied_to(own.replacement()?, at)?)),
        }
    }
    outcome.map(|()| done)
}
