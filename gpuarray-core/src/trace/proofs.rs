//! All that tracing tells the prover and asks of it, as data, so that it can be asked again for other captured values.

use std::cell::Cell;

use super::ranges::{Facts, Prover, Range};
use crate::element::Word;
use crate::ir::{Builder, Value};

/// A statement to the prover, or a question whose last field is its answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// A block starts, or ends and takes its facts with it.
    Enter,
    Leave,
    Assume(Value, bool),
    Promise(Value, Range),
    /// The first value is no less than the least that the second can be.
    AtLeast(Value, Value),
    Range(Value, Range),
    /// The one value that an integer can have on any path, and whether that rests on a capture.
    Evaluate(Value, Option<(i128, bool)>),
    /// Whether a condition is sure to hold. It may be of this index.
    IsSure(Value, Option<Value>, bool),
}

impl Proof {
    pub fn is_question(&self) -> bool {
        matches!(self, Proof::Range(..) | Proof::Evaluate(..) | Proof::IsSure(..))
    }
}

/// The words of a recording's captures, and the word at which each starts.
type Captures<'a> = (&'a [Word], &'a [usize]);

#[derive(Default)]
pub(super) struct Proofs {
    /// What is known of values at this point of the recording.
    pub facts: Facts,
    /// The mark of `facts` when each enclosing block was entered.
    marks: Vec<usize>,
    pub log: Vec<Proof>,
}

impl From<Facts> for Proofs {
    fn from(facts: Facts) -> Proofs {
        Proofs { facts, ..Proofs::default() }
    }
}

impl Proofs {
    pub fn clear(&mut self) {
        self.facts.forget(0);
        self.marks.clear();
        self.log.clear();
    }

    /// Gives `proof` back, with its answer if it is a question.
    pub fn apply(&mut self, proof: Proof, builder: &Builder, (words, starts): Captures) -> Proof {
        let reads_capture = Cell::new(false);
        let capture = |k: u32| {
            reads_capture.set(true);
            words[starts[k as usize]..].as_flattened()
        };
        let mut prover = Prover::new(builder, &mut self.facts, &capture);
        match proof {
            Proof::Enter => self.marks.push(self.facts.mark()),
            Proof::Leave => self.facts.forget(self.marks.pop().unwrap_or(0)),
            Proof::Assume(cond, holds) => _ = prover.assume(cond, holds),
            Proof::Promise(value, range) => self.facts.add(value, range),
            Proof::AtLeast(value, bound) => {
                let range = (prover.range(bound).0, prover.range(value).1);
                self.facts.add(value, range);
            }
            Proof::Range(value, _) => return Proof::Range(value, prover.range(value)),
            Proof::Evaluate(value, _) => {
                // What is known on this path would leave no value at all in a branch that is not taken.
                let (least, greatest) = Prover::new(builder, &mut Facts::default(), &capture).range(value);
                return Proof::Evaluate(value, (least == greatest).then_some((least, reads_capture.get())));
            }
            Proof::IsSure(ok, index, _) => {
                let is_sure = prover.range(ok) == (1, 1)
                    || index.is_some_and(|index| prover.learn_from_twins(index) && prover.range(ok) == (1, 1));
                return Proof::IsSure(ok, index, is_sure);
            }
        }
        proof
    }

    /// Whether `proof` gets the answer that it had.
    pub fn holds(&mut self, proof: &Proof, builder: &Builder, captures: Captures) -> bool {
        self.apply(*proof, builder, captures) == *proof
    }
}
