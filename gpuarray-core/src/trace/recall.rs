//! Spares a call the tracing of a body that it has traced before.
//!
//! A body first records what it takes from the host, and then asks to be recalled. It is, if all that was recorded so far
//! is as it was then, but for the captured values, and if each proof that the body rested on still comes out the same.
//! Memory safety rests on that, since checks were dropped on the strength of those proofs.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arrays::Array;
use super::functions::Inlined;
use super::group::Needs;
use super::proofs::{Proof, Proofs};
use super::ranges::Facts;
use super::tracer::{Tracer, with};
use super::{Args, Handle, Sym};
use crate::Few;
use crate::element::{Scalar, Type, Word};
use crate::ir::{Builder, Function, Interned, Opening, Value};

/// How many traces of one body are kept. It is enough for a loop that takes turns among a few kinds of argument.
const KEPT: usize = 8;

/// The body's type, the address of the line that called for it, and a number that it depends on.
type Key = (TypeId, usize, Option<usize>);

/// The recording as it stood when a body began, but for the values of its captures.
pub(super) struct Setting {
    function: Function,
    arrays: Vec<Array>,
    funcs: Vec<Inlined>,
    arguments: Vec<Handle>,
}

/// What tracing a body added to the recording.
pub(super) struct Traced {
    pub function: Interned,
    /// The captures that the body made for itself.
    pub captures: Vec<Word>,
    pub needs: Option<Rc<Needs>>,
}

struct Known {
    setting: Setting,
    traced: Rc<Traced>,
    /// The questions that the body asked of the prover, with their answers, and what it needs to ask them again.
    proofs: Vec<Proof>,
    definitions: Builder,
    starts: Vec<usize>,
    /// The captured words and the facts for which the proofs last held.
    words: Vec<Word>,
    facts: Facts,
}

/// How a body began.
pub(super) enum Start {
    Recalled(Rc<Traced>),
    Anew { key: Key, setting: Box<Setting>, words: usize, facts: Facts, sources: usize },
}

thread_local! {
    static KNOWN: RefCell<FxHashMap<Key, VecDeque<Known>>> = RefCell::default();
}

/// Whether the body that `B` stands for is known for these arguments, and so need not be run.
pub fn recall<B: 'static>(_body: B, arguments: &[Handle]) -> bool {
    recall_erased(TypeId::of::<B>(), &[], arguments)
}

/// The same for a closure, which has been given `arguments` and has made `captures`.
pub fn recall_closure<B: 'static, A>(_body: B, arguments: &Args<A>, captures: &[Handle]) -> bool {
    recall_erased(TypeId::of::<B>(), arguments.handles(), captures)
}

fn recall_erased(body: TypeId, arguments: &[Handle], captures: &[Handle]) -> bool {
    with(|tracer| tracer.recall(body, None, &arguments.iter().chain(captures).copied().collect::<Few<_, 16>>()))
}

/// Gives what `body` records, or a placeholder if it is known. `B` is a type that stands for it. It may depend only on what
/// has been recorded so far and on `number`.
pub(crate) fn recalled<B: 'static>(_body: B, number: Option<usize>, body: impl FnOnce() -> Sym) -> Sym {
    if with(|tracer| tracer.recall(TypeId::of::<B>(), number, &[])) { Sym(Value(0)) } else { body() }
}

impl Tracer {
    fn recall(&mut self, body: TypeId, number: Option<usize>, arguments: &[Handle]) -> bool {
        let key = (body, std::ptr::from_ref(self.here).addr(), number);
        let find = |all: &RefCell<FxHashMap<Key, VecDeque<Known>>>| {
            let mut all = all.borrow_mut();
            all.get_mut(&key)?
                .iter_mut()
                .find_map(|known| self.is_served_by(known, arguments).then(|| known.traced.clone()))
        };
        // A thread that is ending may have lost the table.
        if let Ok(Some(traced)) = KNOWN.try_with(find) {
            self.start = Some(Start::Recalled(traced));
            return true;
        }
        // Or a constant of the body could be taken for an argument that refers to it this time.
        self.forget_addresses();
        self.reads_host = false;
        self.proofs.log.clear();
        let (function, arrays) = (self.builder.function.clone(), self.arrays.clone());
        let setting = Box::new(Setting { function, arrays, funcs: self.funcs.clone(), arguments: arguments.to_vec() });
        let (words, facts, sources) = (self.captures.len(), self.proofs.facts.clone(), self.sources.len());
        self.start = Some(Start::Anew { key, setting, words, facts, sources });
        if let Some(inside) = self.group.as_ref().map(|group| group.inside) {
            self.open(Opening::Then(inside.0));
        }
        false
    }

    fn is_served_by(&self, known: &mut Known, arguments: &[Handle]) -> bool {
        let Setting { function, arrays, funcs, arguments: its_arguments } = &known.setting;
        if *function != self.builder.function
            || *arrays != self.arrays
            || *funcs != self.funcs
            || its_arguments != arguments
        {
            return false;
        }
        if known.proofs.is_empty() {
            return true;
        }
        // No proof reads a float.
        let mut others =
            self.starts.iter().zip(&function.captures).filter(|(_, ty)| !ty.scalar().is_some_and(Scalar::is_float));
        let is_same =
            |(&start, ty): (&usize, &Type)| known.words[start..][..ty.words()] == self.captures[start..][..ty.words()];
        if known.facts == self.proofs.facts && others.all(is_same) {
            return true;
        }
        let mut words = known.words.clone();
        words[..self.captures.len()].copy_from_slice(&self.captures);
        let mut proofs = Proofs::from(self.proofs.facts.clone());
        let holds = known.proofs.iter().all(|proof| proofs.holds(proof, &known.definitions, (&words, &known.starts)));
        if holds {
            known.words = words;
            known.facts.clone_from(&self.proofs.facts);
        }
        holds
    }

    /// Remembers a body that was traced anew, unless it took something from the host that it had not recorded first.
    pub(super) fn remember(
        &mut self,
        start: Start,
        definitions: Builder,
        function: Interned,
        needs: Option<Rc<Needs>>,
    ) {
        let Start::Anew { key, setting, words, facts, sources } = start else { return };
        if self.reads_host || self.sources.len() > sources {
            return;
        }
        let mut proofs = std::mem::take(&mut self.proofs.log);
        proofs.truncate(proofs.iter().rposition(Proof::is_question).map_or(0, |last| last + 1));
        let known = Known {
            setting: *setting,
            traced: Rc::new(Traced { function, captures: self.captures[words..].to_vec(), needs }),
            definitions: if proofs.is_empty() { Builder::default() } else { definitions },
            proofs,
            starts: self.starts.clone(),
            words: self.captures.clone(),
            facts,
        };
        let _ = KNOWN.try_with(|all| {
            let mut all = all.borrow_mut();
            let kept = all.entry(key).or_default();
            kept.truncate(KEPT - 1);
            kept.push_front(known);
        });
    }
}
