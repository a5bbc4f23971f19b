//! Gives a loop's buffers their memory, in *slots* that buffers share if they are never live together.

use rustc_hash::FxHashMap;

use super::{Body, Buffer, LoopPlan};
use crate::step::{Action, RECORD, Repeat, Role, Work};

/// What buffers must have in common to take each other's memory. An empty one has room for one element.
pub(super) fn class(buffer: &Buffer) -> (usize, usize) {
    (buffer.bytes(), buffer.bytes().max(buffer.ty.size()))
}

/// Whether each buffer is written by a step that cannot be skipped.
pub(super) fn written_regardless(actions: &[Action], buffers: usize) -> Vec<bool> {
    let mut is_written = vec![false; buffers];
    let unskipped =
        actions.iter().filter(|action| !matches!(&action.work, Work::Step(step, _) if step.can_be_skipped()));
    unskipped.flat_map(Action::writes).for_each(|buffer| is_written[buffer] = true);
    is_written
}

impl Body {
    pub(super) fn into_slots(
        self,
        mut before: Vec<Action>,
        is_live: &[bool],
        rounds: usize,
        may_overrun: bool,
    ) -> LoopPlan {
        let Body { buffers, actions: mut body, arguments, state, counter, condition, .. } = self;
        // A step that runs past the last round must not touch memory that the state may be in.
        let is_apart = written_regardless(if may_overrun { &body } else { &[] }, buffers.len());
        let (mut last_use, mut is_written) = (vec![0; buffers.len()], vec![false; buffers.len()]);
        let (first_of_body, mut is_set_before) = (before.len(), vec![false; buffers.len()]);
        for (k, action) in before.iter_mut().chain(&mut body).enumerate() {
            action.writes().into_iter().for_each(|buffer| is_written[buffer] = true);
            action.renumber(|&mut buffer| {
                is_set_before[buffer] |= k < first_of_body;
                last_use[buffer] = if is_set_before[buffer] && k >= first_of_body { usize::MAX } else { k };
            });
        }
        state.iter().filter(|it| it.start != it.end).for_each(|it| is_written[it.start] = true);
        state.iter().for_each(|it| last_use[it.end] = usize::MAX);
        (0..buffers.len())
            .filter(|&buffer| !is_written[buffer] || buffer == RECORD)
            .for_each(|buffer| last_use[buffer] = usize::MAX);

        let (mut slots, mut roles, mut slot_of) = (Vec::new(), Vec::<Role>::new(), vec![None; buffers.len()]);
        let mut free = FxHashMap::<_, Vec<usize>>::default();
        let key = |buffer: usize| (class(&buffers[buffer]), is_apart[buffer]);
        let mut slot = |buffer: usize, free: &mut FxHashMap<_, Vec<usize>>| {
            *slot_of[buffer].get_or_insert_with(|| {
                // What lasts from round to round cannot be in memory that the next round starts with for something else.
                let may_share = is_written[buffer] && !(is_set_before[buffer] && last_use[buffer] == usize::MAX);
                free.get_mut(&key(buffer)).filter(|_| may_share).and_then(Vec::pop).unwrap_or_else(|| {
                    slots.push((buffer, buffers[buffer]));
                    roles.push(Role { is_input: !is_written[buffer], is_written: is_written[buffer] });
                    slots.len() - 1
                })
            })
        };
        slot(RECORD, &mut free);
        let starts: Vec<usize> = state.iter().map(|it| slot(it.start, &mut free)).collect();
        for (k, action) in before.iter_mut().chain(&mut body).enumerate() {
            let mut ended = Vec::new();
            action.renumber(|buffer| {
                let own = (key(*buffer), slot(*buffer, &mut free));
                ended.extend((last_use[*buffer] == k && !ended.contains(&own)).then_some(own));
                *buffer = own.1;
            });
            ended.into_iter().for_each(|(key, slot)| free.entry(key).or_default().push(slot));
        }
        // Nothing writes an empty buffer, so it may have no slot yet.
        free.clear();
        let ends: Vec<usize> = state.iter().map(|it| slot(it.end, &mut free)).collect();

        let mut next = Vec::from_iter(0..slots.len());
        let start_of: FxHashMap<usize, usize> = ends.iter().copied().zip(starts.iter().copied()).collect();
        for (&start, &end) in starts.iter().zip(&ends) {
            next[start] = end;
            // Memory that the state moves into is replaced by the memory that it leaves.
            if !starts.contains(&end) {
                next[end] = std::iter::successors(Some(start), |slot| start_of.get(slot).copied())
                    .last()
                    .expect("it has a start");
            }
        }
        for (it, (&start, &end)) in state.iter().zip(starts.iter().zip(&ends)) {
            roles[start].is_input = is_live[it.start] && it.start != counter;
            roles[end].is_written |= start != end;
        }
        roles[RECORD] = Role::default();
        let repeat =
            Repeat { rounds, before, body, arguments, roles, next, may_stop: condition.is_some(), may_overrun };
        LoopPlan { repeat, slots, state: starts }
    }
}
