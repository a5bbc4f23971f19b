//! Plans the recorded body of a loop as a whole.
//!
//! Each statement has been planned alone, and its reductions, scans and products are left exactly as they are, so that the loop
//! gives the bits of a plain one. What changes is when the steps run, and how the maps among them share kernels.
//!
//! | Module | Does |
//! |---|---|
//! | `liveness` | Drops work that nothing needs |
//! | `hoist` | Moves work that does not change ahead of the first round |
//! | `in_kernel` | Runs many rounds in one kernel, if `privacy` finds that no thread needs what another writes |
//! | `sink`, `merge` | Otherwise bring small maps together, and let consecutive maps share a launch |
//! | `unroll` | Does that across several small rounds |
//! | `control` | Counts the rounds, notes the round of a fault, and tests the condition |
//! | `slots` | Lets buffers share memory, and works out how that changes places between rounds |

mod assembly;
mod boxes;
mod cache;
mod control;
mod hoist;
mod in_kernel;
mod liveness;
mod merge;
mod privacy;
mod shared_launch;
mod sink;
mod slots;
mod unroll;

use crate::device::Abilities;
use crate::element::{Type, Word};
use crate::error::Caller;
use crate::step::{Action, Pass, Repeat, Step, Work};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Buffer {
    pub ty: Type,
    pub len: usize,
    /// Whether it is given from outside, and only read.
    pub is_constant: bool,
}

impl Buffer {
    fn bytes(&self) -> usize {
        self.len * self.ty.size()
    }
}

/// The buffers that one array of the state has at the start of a round, and at its end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Carried {
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Body {
    pub buffers: Vec<Buffer>,
    pub actions: Vec<Action>,
    pub arguments: Vec<Word>,
    /// Those of the arguments that follow from sizes. Planning depends on no others.
    pub constants: Vec<Word>,
    pub state: Vec<Carried>,
    /// The buffer that the body reads the round's number from.
    pub counter: usize,
    /// The buffer that says, at the end of a round, whether to go on.
    pub condition: Option<usize>,
    pub at: Caller,
}

#[derive(Clone)]
pub(crate) struct LoopPlan {
    pub repeat: Repeat,
    /// For each of the loop's buffers, the first of the body's that takes it.
    pub slots: Vec<(usize, Buffer)>,
    /// Which of them each array of the state is, before and after any round.
    pub state: Vec<usize>,
}

impl Body {
    fn plan_anew(mut self, rounds: usize, abilities: &Abilities) -> LoopPlan {
        let _span = tracing::debug_span!("plan").entered();
        let arrays = self.state.len();
        self.drop_dead_work();
        let mut before = self.hoist();
        self.separate_ends();
        if !abilities.runs_on_host {
            self.sink_small_maps();
        }
        let (_, is_live_at_start) = self.liveness();
        let is_counted = self.actions.iter().any(|action| action.reads().contains(&self.counter));
        self.state.push(Carried { start: self.counter, end: self.counter });
        if before.iter().any(Action::may_fault) {
            before.push(self.control(None, 0));
        }

        let rounds = match self.run_in_kernel(rounds, &mut before, abilities) {
            Some(chunk) => rounds.div_ceil(chunk),
            None if self.condition.is_some() || self.actions.iter().any(Action::may_fault) => {
                let (_, last) = self.merge_leaving_last(abilities);
                self.end_round(last);
                rounds
            }
            None => {
                if is_counted {
                    self.add_increment();
                }
                rounds / self.merge_rounds(rounds, &mut before, abilities)
            }
        };
        if before.iter().chain(&self.actions).any(|action| action.reads().contains(&self.counter)) {
            before.insert(0, self.fill(self.counter, 0));
        }
        for action in before.iter_mut().chain(&mut self.actions) {
            if let Work::Step(Step::Map(passes), _) = &mut action.work {
                *passes = passes.drain(..).map(Pass::regrouped).collect();
            }
        }
        let may_overrun = self.condition.is_some() && !abilities.runs_on_host && self.allow_overrun();
        let mut plan = self.into_slots(before, &is_live_at_start, rounds, may_overrun);
        plan.state.truncate(arrays);
        plan
    }

    fn add_buffer(&mut self, ty: Type, len: usize) -> usize {
        self.buffers.push(Buffer { ty, len, is_constant: false });
        self.buffers.len() - 1
    }

    fn add_like(&mut self, buffer: usize) -> usize {
        self.add_buffer(self.buffers[buffer].ty, self.buffers[buffer].len)
    }

    fn action(&mut self, pass: Pass) -> Action {
        Action { work: Step::from(pass).into_work(&[], &mut self.arguments), at: self.at }
    }

    fn fill(&mut self, buffer: usize, word: u64) -> Action {
        self.action(Pass::filling(buffer, self.buffers[buffer].ty, self.buffers[buffer].len, word.to_le_bytes()))
    }

    /// Has an array of the state end the round in a copy of its buffer.
    fn end_in_copy(&mut self, array: usize) {
        let (Carried { start, end }, Buffer { ty, len, .. }) =
            (self.state[array], self.buffers[self.state[array].start]);
        self.state[array].end = self.add_like(start);
        if len > 0 {
            let copy = self.action(Pass::copying(end, self.state[array].end, ty, len));
            self.actions.push(copy);
        }
    }

    /// Gives each array of the state a buffer of its own to end the round in, which the next round may write.
    fn separate_ends(&mut self) {
        let mut is_taken = vec![false; self.buffers.len()];
        is_taken[self.counter] = true;
        // An array that stays where it is has the first claim.
        self.state.iter().filter(|it| it.start == it.end).for_each(|it| is_taken[it.end] = true);
        for array in 0..self.state.len() {
            let Carried { start, end } = self.state[array];
            let is_odd =
                self.buffers[end].is_constant || slots::class(&self.buffers[end]) != slots::class(&self.buffers[start]);
            if start != end && (std::mem::replace(&mut is_taken[end], true) || is_odd) {
                self.end_in_copy(array);
            }
        }
    }

    /// Sees to it that rounds past the last can be submitted and do no harm, if that can be done: only steps that can be skipped
    /// may write the state, and the others must be able to take any input.
    fn allow_overrun(&mut self) -> bool {
        let is_harmful = |action: &Action| match &action.work {
            Work::Repeat(..) | Work::Step(Step::Kernel(_) | Step::Source(_), _) => true,
            Work::Step(step, _) => !step.can_be_skipped() && (step.summary().may_fault || step.summary().has_loops),
        };
        if self.actions.iter().any(is_harmful) {
            return false;
        }
        let unskipped = slots::written_regardless(&self.actions, self.buffers.len());
        if self.state.iter().any(|it| unskipped[it.start]) {
            return false;
        }
        let control = self.actions.pop().expect("a loop with a condition ends in its control");
        let exposed: Vec<usize> = (0..self.state.len()).filter(|&array| unskipped[self.state[array].end]).collect();
        exposed.into_iter().for_each(|array| self.end_in_copy(array));
        self.actions.push(control);
        true
    }
}
