//! Merges several rounds into one launch, if they are so small that computing values twice costs less than launching.

use super::{Body, Carried};
use crate::device::Abilities;
use crate::step::{Action, Pass, Step, Work};

/// With fewer rounds, planning and compiling a second kernel would cost more than it saves.
const LEAST_ROUNDS: usize = 256;
const MAX_FACTOR: usize = 4;
/// What twice the rounds may cost, as a share of two launches of them.
const WORTHWHILE: f64 = 0.8;

/// A list of actions, and the buffers that the state starts and ends them in.
type Rounds = (Vec<Action>, Vec<Carried>);

impl Body {
    /// Merges the maps of as many rounds as pays, and gives their number. What is left over of `rounds` is added to `before`.
    pub(super) fn merge_rounds(&mut self, rounds: usize, before: &mut Vec<Action>, abilities: &Abilities) -> usize {
        let are_maps = self.actions.iter().all(|action| matches!(action.work, Work::Step(Step::Map(_), _)));
        if !are_maps || self.actions.is_empty() || abilities.runs_on_host || rounds < LEAST_ROUNDS {
            self.merge(abilities);
            return 1;
        }
        let round = (self.actions.clone(), self.state.clone());
        let (mut factor, mut cost) = (1, self.merge(abilities));
        let mut best = (std::mem::take(&mut self.actions), self.state.clone());
        while factor < MAX_FACTOR {
            self.repeat(&round, 2 * factor);
            let doubled = self.merge(abilities);
            if doubled >= WORTHWHILE * 2.0 * cost {
                break;
            }
            (factor, cost, best) = (2 * factor, doubled, (std::mem::take(&mut self.actions), self.state.clone()));
        }
        if !rounds.is_multiple_of(factor) {
            self.repeat(&round, rounds % factor);
            self.merge(abilities);
            self.move_back();
            before.append(&mut self.actions);
        }
        (self.actions, self.state) = best;
        factor
    }

    /// Makes the body so many copies of a round, each with temporaries of its own.
    fn repeat(&mut self, (actions, state): &Rounds, count: usize) {
        self.actions.clear();
        self.state = state.iter().map(|it| Carried { end: it.start, ..*it }).collect();
        for _ in 0..count {
            let mut renamed = vec![None; self.buffers.len()];
            state.iter().zip(&self.state).for_each(|(recorded, now)| renamed[recorded.start] = Some(now.end));
            let mut rename = |body: &mut Body, buffer: usize| {
                *renamed[buffer].get_or_insert_with(|| {
                    if body.buffers[buffer].is_constant { buffer } else { body.add_like(buffer) }
                })
            };
            for mut action in actions.iter().cloned() {
                action.renumber(|buffer| *buffer = rename(self, *buffer));
                self.actions.push(action);
            }
            state.iter().enumerate().for_each(|(array, it)| self.state[array].end = rename(self, it.end));
        }
    }

    /// Ends the body by copying the state back to the buffers that it started in. Some of it may be in each other's.
    fn move_back(&mut self) {
        let moved: Vec<usize> =
            (0..self.state.len()).filter(|&array| self.state[array].start != self.state[array].end).collect();
        moved.iter().for_each(|&array| self.end_in_copy(array));
        for Carried { start, end } in moved.into_iter().map(|array| self.state[array]).collect::<Vec<_>>() {
            let buffer = self.buffers[start];
            let copy = (buffer.len > 0).then(|| self.action(Pass::copying(end, start, buffer.ty, buffer.len)));
            self.actions.extend(copy);
        }
    }
}
