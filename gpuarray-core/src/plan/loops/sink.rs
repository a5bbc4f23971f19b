//! Moves small maps later, past the steps that have nothing to do with them, so that they come together and share a launch.

use super::Body;
use super::merge::MAX_SHARING;
use crate::step::{Action, Step, Work};

/// The most maps that wait at once. Their inputs stay in memory meanwhile.
const MAX_WAITING: usize = 16;

fn are_independent(a: &Action, b: &Action) -> bool {
    let disturbs = |writer: &Action, other: &Action| {
        let written = writer.writes();
        other.reads().iter().chain(&other.writes()).any(|buffer| written.contains(buffer))
    };
    !disturbs(a, b) && !disturbs(b, a)
}

impl Body {
    /// Maps that were neighbours stay so, and faults keep their order.
    pub(super) fn sink_small_maps(&mut self) {
        let mut waiting = Vec::new();
        for action in std::mem::take(&mut self.actions) {
            let size = match &action.work {
                Work::Step(Step::Map(passes), _) => Some(passes.iter().map(|pass| pass.shape.count()).sum::<usize>()),
                _ => None,
            };
            let is_free = !action.may_fault() && waiting.len() < MAX_WAITING;
            if is_free && size.is_some_and(|size| size <= MAX_SHARING) {
                waiting.push(action);
                continue;
            }
            if !(is_free && size.is_none() && waiting.iter().all(|map| are_independent(map, &action))) {
                self.actions.append(&mut waiting);
            }
            self.actions.push(action);
        }
        self.actions.append(&mut waiting);
    }
}
