//! Spares a kernel's call the tracing of its body, if it is like one of the last few.
//!
//! A body is kept only if it depends on nothing but its launch and its arguments. Of their values, it depends only on
//! those that were consulted to prove a check needless, which never includes a float. Memory safety rests on that.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::arrays::Array;
use super::group::Needs;
use super::tracer::{Tracer, with};
use super::{Closure, Handle};
use crate::ir::{Function, Interned};
use crate::kernel::launch::Groups;

/// Enough for a loop that takes turns among a few shapes.
const KEPT: usize = 8;

/// The recording as it stood when a body began, but for the values of its captures.
#[derive(PartialEq)]
pub(super) struct Setting {
    launch: (Groups, [usize; 3]),
    function: Function,
    arrays: Vec<Array>,
    arguments: Vec<Handle>,
}

pub(super) struct Traced {
    setting: Setting,
    /// Where each capture that was consulted lies, among `captures`.
    consulted: Vec<Range<usize>>,
    /// Those of the arguments, and from `own_captures` on those that the body added.
    captures: Vec<u8>,
    own_captures: usize,
    function: Interned,
    needs: Rc<Needs>,
}

/// How a body began.
pub(super) enum Start {
    Recalled(Rc<Traced>),
    Anew { body: TypeId, setting: Box<Setting>, own_captures: usize },
}

thread_local! {
    static LATEST: RefCell<FxHashMap<TypeId, VecDeque<Rc<Traced>>>> = RefCell::default();
}

/// Whether the body that `B` stands for is known for these arguments, and so need not be run.
pub fn recall<B: 'static>(_body: B, arguments: &[Handle]) -> bool {
    with(|tracer| tracer.recall(TypeId::of::<B>(), arguments))
}

impl Tracer {
    fn recall(&mut self, body: TypeId, arguments: &[Handle]) -> bool {
        // Or a constant of the body could be taken for an argument that refers to it this time.
        self.forget_addresses();
        self.reads_host = false;
        let group = self.group.as_mut().expect("a kernel is being traced");
        let (function, arrays) = (self.builder.function.clone(), self.arrays.clone());
        let setting = Setting { launch: group.launch, function, arrays, arguments: arguments.to_vec() };
        let serves = |known: &&Rc<Traced>| {
            let mut consulted = known.consulted.iter().filter(|bytes| bytes.start < known.own_captures);
            known.setting == setting
                && consulted.all(|bytes| known.captures[bytes.clone()] == self.captures[bytes.clone()])
        };
        // A thread that is ending may have lost the table.
        let known = LATEST.try_with(|latest| latest.borrow().get(&body)?.iter().find(serves).cloned()).ok().flatten();
        let (is_known, own_captures) = (known.is_some(), self.captures.len());
        group.start =
            Some(known.map_or_else(|| Start::Anew { body, setting: Box::new(setting), own_captures }, Start::Recalled));
        is_known
    }
}

impl Start {
    /// Completes a recording whose body was left out, or remembers one whose body was traced. `consulted` is `None`
    /// if the body read anything else from the host.
    pub fn conclude(self, closure: &mut Closure, needs: Needs, consulted: Option<Vec<Range<usize>>>) -> Rc<Needs> {
        match self {
            Start::Recalled(known) => {
                closure.function = known.function;
                closure.captures.extend(&known.captures[known.own_captures..]);
                known.needs.clone()
            }
            Start::Anew { body, setting, own_captures } => {
                let Some(consulted) = consulted else { return Rc::new(needs) };
                let (captures, function, needs) = (closure.captures.clone(), closure.function, Rc::new(needs));
                let traced =
                    Traced { setting: *setting, consulted, captures, own_captures, function, needs: needs.clone() };
                let _ = LATEST.try_with(|latest| {
                    let mut latest = latest.borrow_mut();
                    let kept = latest.entry(body).or_default();
                    kept.truncate(KEPT - 1);
                    kept.push_front(Rc::new(traced));
                });
                needs
            }
        }
    }
}
