//! Control flow: branches, loops, calls, and the ways out of them.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Deref;

use super::tracer::with;
use super::{Handle, Sym, Traceable, Val};
use crate::element::{Scalar, Type};
use crate::ir::{Label, Op, Opening, Root, Stmt, Value};

fn open(opening: Opening) {
    with(|tracer| tracer.open(opening));
}

/// Opens `if cond {`.
pub fn branch(cond: Val<bool>) {
    open(Opening::Then(cond.0.sym().0));
}

/// `} else {`.
pub fn otherwise() {
    with(|tracer| tracer.otherwise());
}

/// Closes the innermost branch, loop or scope.
pub fn end() {
    with(|tracer| tracer.close());
}

/// The branches that an arm has opened, one for each of its tests that may fail.
#[derive(Default)]
pub struct Tests(usize);

impl Tests {
    pub fn require(&mut self, test: Val<bool>) {
        if test.0.sym().known() != Some(1) {
            branch(test);
            self.0 += 1;
        }
    }

    pub fn end(self) {
        (0..self.0).for_each(|_| end());
    }
}

/// The `else` of a `let`, which does not finish.
pub fn unless(tests: &[Val<bool>], otherwise: impl FnOnce() -> Val<()>) {
    branch(tests.iter().fold(Val::new(Sym::boolean(true)), |all, &test| all.and(test)).negated());
    otherwise();
    end();
}

/// Where paths meet again: the end of an `if`, `match`, loop or function, and the value they bring.
pub struct Join<T>(Meeting, PhantomData<fn() -> T>);

/// A [`Join`] with its type erased.
pub struct Meeting {
    label: Label,
    slot: Handle,
    /// The last two values that were set.
    latest: Cell<[Option<Value>; 2]>,
}

impl<T: Traceable> Join<T> {
    /// For the branches of an `if`, which need no block of their own to leave.
    pub fn branches() -> Join<T> {
        Join(Meeting::new(T::TRACED, None), PhantomData)
    }

    /// Opens a block that [`Meeting::leave`] can leave.
    pub fn scope() -> Join<T> {
        Join(Meeting::new(T::TRACED, Some(Opening::Scope)), PhantomData)
    }

    /// Opens `loop {`.
    pub fn repeat() -> Join<T> {
        Join(Meeting::new(T::TRACED, Some(Opening::Loop)), PhantomData)
    }

    pub fn set(&self, value: Val<T>) {
        self.0.bring(value.0);
    }

    /// Closes the block, and gives the value that was set.
    pub fn end(self) -> Val<T> {
        Val::new(self.0.close())
    }
}

impl<T> Deref for Join<T> {
    type Target = Meeting;

    fn deref(&self) -> &Meeting {
        &self.0
    }
}

impl Meeting {
    fn new(ty: Option<Type>, opening: Option<fn(Label) -> Opening>) -> Meeting {
        let (label, var) = with(|tracer| (tracer.builder.label(), ty.map(|ty| tracer.builder.var(ty))));
        opening.into_iter().for_each(|opening| open(opening(label)));
        Meeting {
            label,
            slot: var.map_or(Handle::Unit, |var| Handle::at(Root::Var(var).into())),
            latest: Cell::default(),
        }
    }

    fn bring(&self, value: Handle) {
        if self.slot != Handle::Unit {
            let value = value.sym();
            self.slot.store(value);
            self.latest.set([self.latest.get()[1], Some(value.0)]);
        }
    }

    /// `break`, or `return`.
    pub fn leave(&self) {
        with(|tracer| tracer.builder.push(Stmt::Break(self.label)));
    }

    /// `continue`.
    pub fn again(&self) {
        with(|tracer| tracer.builder.push(Stmt::Continue(self.label)));
    }

    /// `if !cond { break }`.
    pub fn leave_unless(&self, cond: Val<bool>) {
        branch(Val::new(!cond.0.sym()));
        self.leave();
        end();
    }

    fn close(&self) -> Handle {
        let (cond, joined) = (with(|tracer| tracer.close()), self.slot.value());
        if let (Some(cond), [Some(then), Some(otherwise)]) = (cond, self.latest.get()) {
            let value = joined.sym().0;
            with(|tracer| tracer.builder.describe(value, Op::Select(cond, then, otherwise)));
        }
        joined
    }
}

/// Runs `step` on the variables `state` for as long as `go_on` holds of them.
pub(crate) fn iterate<const K: usize>(
    state: [Sym; K],
    go_on: impl FnOnce([Sym; K]) -> Sym,
    step: impl FnOnce([Sym; K]) -> [Sym; K],
) -> [Sym; K] {
    let variables = state.map(Handle::variable);
    let join = Join::<()>::repeat();
    let now = variables.map(Handle::sym);
    join.leave_unless(Val::new(go_on(now)));
    variables.iter().zip(step(now)).for_each(|(variable, next)| variable.store(next));
    join.end();
    variables.map(Handle::sym)
}

impl Sym {
    /// `if self { body }`.
    pub(crate) fn when(self, body: impl FnOnce()) {
        branch(Val::new(self));
        body();
        end();
    }

    /// `if self { instead() } else { usual }`, for an `instead` that is too slow to compute every time.
    pub(crate) fn replace(self, usual: Sym, instead: impl FnOnce() -> Sym) -> Sym {
        let result = Handle::variable(usual);
        self.when(|| result.store(instead()));
        result.sym()
    }
}

/// The order of the sides of `place += value`. Its first round traces neither, and only learns which is first.
#[derive(Default)]
pub struct Sides {
    round: u8,
    is_left_first: bool,
}

impl Sides {
    pub fn remain(&self) -> bool {
        self.round < 3
    }

    pub fn is_left(&self) -> bool {
        self.round == if self.is_left_first { 1 } else { 2 }
    }

    pub fn is_right(&self) -> bool {
        self.round > 0 && !self.is_left()
    }

    pub fn advance(&mut self, is_left_first: bool) {
        *self = Sides { round: self.round + 1, is_left_first };
    }
}

/// In how many ways a pattern fits. Rust tries an arm's guard once for each, as for `1 | 0..5`.
#[derive(Clone, Copy)]
pub struct Ways(Sym);

impl Ways {
    /// One way if all of `tests` hold.
    pub fn of(tests: &[Val<bool>]) -> Ways {
        Ways(tests.iter().fold(Sym::boolean(true), |all, test| all & test.0.sym()).cast(Scalar::U32))
    }

    pub fn plus(self, other: Ways) -> Ways {
        Ways(self.0 + other.0)
    }

    pub fn times(self, other: Ways) -> Ways {
        Ways(self.0 * other.0)
    }

    /// Whether `guard` holds in one of this many tries.
    pub fn attempt(self, guard: impl FnOnce() -> Val<bool>) -> Val<bool> {
        let step = |[left, _]: [Sym; 2]| [left - 1, guard().0.sym()];
        Val::new(iterate([self.0, Sym::boolean(false)], |[left, held]| left.ne(0) & !held, step)[1])
    }
}

/// A `#[device]` call in progress.
pub struct Call(());

impl Call {
    /// `None` if the call must not be traced, because the closure has failed or is past a limit.
    pub fn enter() -> Option<Call> {
        with(|tracer| tracer.enter_call()).then(|| Call(()))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        with(|tracer| tracer.leave_call());
    }
}
