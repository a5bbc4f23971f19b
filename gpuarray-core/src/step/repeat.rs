//! A loop as data: lists of steps over numbered buffers, and how the buffers change places between rounds.

use std::ops::Range;
use std::sync::Arc;

use super::{Captures, Direction, Routine, SourceArgument, Step, WordSource};
use crate::Few;
use crate::element::Word;
use crate::error::Caller;

/// The buffer of every loop that is its fault record, and the argument that is that record's tag.
pub(crate) const RECORD: usize = 0;
pub(crate) const TAG: WordSource = WordSource::Argument(0);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Action {
    pub work: Work,
    pub at: Caller,
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly all work is a step")]
pub(crate) enum Work {
    /// A step whose captures are among the loop's arguments. A user's kernel takes a range of those for its own.
    Step(Step, Option<Range<usize>>),
    /// An inner loop, and which buffer each of its own is.
    Repeat(Arc<Repeat>, Vec<usize>),
}

/// What a loop does with the memory that one of its buffers starts with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Role {
    /// Whether the results may depend on its contents.
    pub is_input: bool,
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Repeat {
    pub rounds: usize,
    /// What is done once, ahead of the first round.
    pub before: Vec<Action>,
    pub body: Vec<Action>,
    pub arguments: Vec<Word>,
    pub roles: Vec<Role>,
    /// After each round, buffer `k` takes the memory that buffer `next[k]` had.
    pub next: Vec<usize>,
    /// Whether the body may end the loop early, through the fault record.
    pub may_stop: bool,
    /// Whether rounds after that leave the state alone, if its maps and reductions are guarded.
    pub may_overrun: bool,
}

impl Repeat {
    pub fn may_fault(&self) -> bool {
        self.before.iter().chain(&self.body).any(Action::may_fault)
    }

    /// The buffers whose memory passes through buffer `first`, in turn.
    fn cycle(&self, first: usize) -> Few<usize> {
        std::iter::successors(Some(first), |&k| Some(self.next[k]).filter(|&next| next != first)).collect()
    }

    /// For each buffer, the one whose memory it has after so many rounds.
    pub fn after(&self, rounds: usize) -> Vec<usize> {
        let mut sources = vec![usize::MAX; self.next.len()];
        for first in 0..sources.len() {
            if sources[first] == usize::MAX {
                let cycle = self.cycle(first);
                cycle
                    .iter()
                    .enumerate()
                    .for_each(|(k, &it)| sources[it] = cycle[(k + rounds % cycle.len()) % cycle.len()]);
            }
        }
        sources
    }

    /// The rounds after which all the memory is back in its place, if that is at most `limit`.
    pub fn period(&self, limit: usize) -> Option<usize> {
        let mut sources = self.next.clone();
        (1..=limit).find(|_| {
            let is_back = sources.iter().copied().eq(0..sources.len());
            sources.iter_mut().for_each(|source| *source = self.next[*source]);
            is_back
        })
    }
}

impl Action {
    pub fn step(step: Step, at: Caller) -> Action {
        Action { work: Work::Step(step, None), at }
    }

    /// The buffers whose contents it depends on. One may come more than once.
    pub fn reads(&self) -> Few<usize, 8> {
        let mut reads = Few::new();
        match &self.work {
            Work::Step(step, _) => {
                step.each_read(|buffer| reads.push(buffer));
                step.each_write(|buffer, is_partial| reads.extend(is_partial.then_some(buffer)));
            }
            Work::Repeat(repeat, buffers) => reads
                .extend(buffers.iter().zip(&repeat.roles).filter(|(_, role)| role.is_input).map(|(buffer, _)| *buffer)),
        }
        reads
    }

    /// The buffers that it may change.
    pub fn writes(&self) -> Few<usize> {
        let mut writes = Few::new();
        match &self.work {
            Work::Step(step, _) => {
                step.each_write(|buffer, _| writes.push(buffer));
                // A library may use the input of this transform as scratch memory.
                if let Step::Library { routine, inputs, .. } = step
                    && matches!(**routine, Routine::Fft(transform) if transform.direction == Direction::ToReal)
                {
                    writes.push(inputs[0]);
                }
            }
            Work::Repeat(repeat, buffers) => writes.extend(
                buffers.iter().zip(&repeat.roles).filter(|(_, role)| role.is_written).map(|(buffer, _)| *buffer),
            ),
        }
        writes
    }

    pub fn may_fault(&self) -> bool {
        match &self.work {
            Work::Step(step, _) => step.summary().may_fault,
            Work::Repeat(repeat, _) => repeat.may_fault(),
        }
    }

    /// Visits the number of each buffer that it names.
    pub fn renumber(&mut self, each: impl FnMut(&mut usize)) {
        match &mut self.work {
            Work::Step(step, _) => step.renumber(each),
            Work::Repeat(_, buffers) => buffers.iter_mut().for_each(each),
        }
    }
}

impl Step {
    /// Visits the number of each buffer that it names.
    pub(crate) fn renumber(&mut self, mut each: impl FnMut(&mut usize)) {
        self.passes_mut().iter_mut().for_each(|pass| pass.renumber(&mut each));
        match self {
            Step::Update { written, .. } => written.iter_mut().for_each(each),
            Step::Library { inputs, output, .. } => inputs.iter_mut().chain([output]).for_each(each),
            Step::Segments { table, .. } => each(table),
            Step::Kernel(step) => step.buffers.iter_mut().for_each(each),
            Step::Source(step) => {
                for argument in &mut step.arguments {
                    if let SourceArgument::Buffer { number, .. } = argument {
                        each(number);
                    }
                }
            }
            _ => {}
        }
    }

    /// The same step as work of a loop, whose arguments gain those of this launch.
    pub(crate) fn into_work(mut self, own: &[Word], arguments: &mut Vec<Word>) -> Work {
        if let Step::Kernel(_) = self {
            arguments.extend(own);
            return Work::Step(self, Some(arguments.len() - own.len()..arguments.len()));
        }
        for pass in self.passes_mut() {
            let first = arguments.len() as u32;
            arguments.extend(pass.captures.words(own));
            let sources = (first..arguments.len() as u32).map(WordSource::Argument).collect();
            pass.captures = Captures { sources, constants: Few::new() };
        }
        Work::Step(self, None)
    }
}
