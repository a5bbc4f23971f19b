//! Which buffers hold values that a round has yet to use.

use super::Body;
use crate::Few;
use crate::step::Action;

impl Body {
    fn live_at_end(&self) -> Vec<bool> {
        let mut is_live = vec![false; self.buffers.len()];
        self.state.iter().map(|it| it.end).chain(self.condition).for_each(|buffer| is_live[buffer] = true);
        is_live
    }

    pub(super) fn drop_dead_work(&mut self) {
        let mut is_live = self.live_at_end();
        self.actions.reverse();
        self.actions.retain(|action| {
            let is_needed = action.writes().iter().any(|&buffer| is_live[buffer]);
            if is_needed {
                step_back(action, &mut is_live);
            }
            is_needed
        });
        self.actions.reverse();
    }

    /// For each action, the buffers that it names and that are dead after it. Then whether each is live at the start.
    pub(super) fn liveness(&self) -> (Vec<Few<usize>>, Vec<bool>) {
        let mut is_live = self.live_at_end();
        let dead_after = |action: &Action| {
            let dead = action.reads().into_iter().chain(action.writes()).filter(|&buffer| !is_live[buffer]).collect();
            step_back(action, &mut is_live);
            dead
        };
        let mut dead: Vec<_> = self.actions.iter().rev().map(dead_after).collect();
        dead.reverse();
        (dead, is_live)
    }
}

fn step_back(action: &Action, is_live: &mut [bool]) {
    action.writes().into_iter().for_each(|buffer| is_live[buffer] = false);
    action.reads().into_iter().for_each(|buffer| is_live[buffer] = true);
}
