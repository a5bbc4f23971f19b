//! The state of the recording in progress on this thread.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::panic::Location;

use super::arrays::Array;
use super::group::Group;
use super::procedure::Draft;
use super::ranges::{Facts, Prover};
use super::{Closure, Source, Sym};
use crate::element::{Element, Scalar, Type, pack};
use crate::error::{Caller, place};
use crate::ir::{Binary, Builder, Op, Opening, Place, Stmt, Value};
use crate::runtime::site::{self, Cause, Site};
use crate::{Error, Few, Result};

const MAX_OPERATIONS: usize = 100_000;
const MAX_CALL_DEPTH: usize = 64;
const MAX_LOCAL_BYTES: usize = 4096;

pub(super) struct Tracer {
    pub builder: Builder,
    /// The places that handles refer to.
    pub places: Vec<Place>,
    /// The arrays that the closure indexes.
    pub arrays: Vec<Array>,
    /// Where they come from. Those that a kernel makes for itself come later, and have no source.
    pub sources: Vec<Source>,
    /// The arrays that must not be written.
    pub read_only: Few<u32>,
    /// Present while a `#[kernel]` is traced.
    pub group: Option<Box<Group>>,
    /// Present while a `#[program]` is traced.
    pub draft: Option<Box<Draft>>,
    /// What is known of values at this point of the recording.
    pub facts: Facts,
    /// The bytes of the variables in scope.
    locals: usize,
    /// For each enclosing block and call, `locals` and the mark of `facts` when it was entered.
    outer: Vec<(usize, usize)>,
    depth: usize,
    pub captures: Vec<u8>,
    /// Whether a value has been read from the host that the next call may find changed.
    pub reads_host: bool,
    /// Bit `k % 64` is set once a proof has read capture `k`.
    consulted: Cell<u64>,
    /// For each capture, where its bytes start and the address of the variable that it came from.
    captured: Vec<(usize, Option<usize>)>,
    pub sites: Vec<Site>,
    /// The capture that holds the number of the first site. Passing it, rather than baking it in,
    /// lets the same closure on another line share a kernel.
    pub first_site: Option<u32>,
    pub here: Caller,
    error: Option<Error>,
}

thread_local! {
    /// The innermost recording. With no destructor of its own, it still works in those of other thread-locals.
    static OPEN: RefCell<ManuallyDrop<Option<Tracer>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

pub(super) fn with<R>(action: impl FnOnce(&mut Tracer) -> R) -> R {
    OPEN.with_borrow_mut(|open| action(open.as_mut().expect("a closure is being traced")))
}

/// Notes the user's line, for the checks that follow.
#[track_caller]
pub fn here() {
    let at = Location::caller();
    with(|tracer| tracer.here = at);
}

/// Records `body` as a function of `params`.
pub(super) fn record(params: &[Type], at: Caller, body: impl FnOnce(&[Sym]) -> Few<Sym>) -> Result<Closure> {
    /// Goes back to the recording outside this one, even if an expression that the closure captures panics.
    struct Close(Option<Tracer>);
    impl Drop for Close {
        fn drop(&mut self) {
            OPEN.with_borrow_mut(|open| std::mem::swap(&mut **open, &mut self.0));
        }
    }

    let mut builder = Builder::with_room();
    let args: Few<Sym> = params.iter().map(|&ty| Sym(builder.param(ty))).collect();
    let _close = Close(OPEN.with_borrow_mut(|open| open.replace(Tracer::new(builder, at))));
    let result = body(&args);
    with(|tracer| tracer.finish(result, at))
}

impl Tracer {
    fn new(builder: Builder, here: Caller) -> Tracer {
        Tracer {
            builder,
            places: Vec::new(),
            sources: Vec::new(),
            arrays: Vec::new(),
            read_only: Few::new(),
            group: None,
            draft: None,
            locals: 0,
            facts: Facts::default(),
            outer: Vec::new(),
            depth: 0,
            captures: Vec::new(),
            reads_host: false,
            consulted: Cell::new(0),
            captured: Vec::new(),
            sites: Vec::new(),
            first_site: None,
            here,
            error: None,
        }
    }

    fn finish(&mut self, result: Few<Sym>, at: Caller) -> Result<Closure> {
        self.here = at;
        self.limit_operations();
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        if let Some(capture) = self.first_site {
            let start = self.captured[capture as usize].0;
            self.captures[start..][..4].copy_from_slice(&site::register(&self.sites).to_le_bytes());
        }
        let function = std::mem::take(&mut self.builder).finish(result.iter().map(|sym| sym.0).collect());
        Ok(Closure {
            function: function.intern(),
            captures: std::mem::take(&mut self.captures),
            arrays: std::mem::take(&mut self.sources),
        })
    }

    /// Keeps the first error. Tracing goes on, and its result is thrown away.
    pub fn fail(&mut self, kind: fn(String) -> Error, message: &str) {
        self.fail_with(kind(format!("{message} ({})", place(self.here))));
    }

    pub fn fail_with(&mut self, error: Error) {
        self.error.get_or_insert(error);
    }

    fn limit_operations(&mut self) {
        if self.builder.function.values.len() > MAX_OPERATIONS {
            self.fail(Error::limit, "the closure has over 100,000 operations, counting each `#[device]` call in full");
        }
    }

    /// Counts a local of type `ty`, which lasts to the end of its block if `lasting`.
    pub fn reserve(&mut self, ty: Type, lasting: bool) {
        let bytes = if lasting { self.locals + ty.size() } else { ty.size() };
        if bytes > MAX_LOCAL_BYTES {
            self.fail(Error::limit, &format!("the closure's locals take {bytes} bytes, over the limit of 4 KiB"));
        }
        if lasting {
            self.locals = bytes;
        }
    }

    /// Asks what is known of the values so far.
    pub fn prove<R>(&mut self, question: impl FnOnce(&mut Prover) -> R) -> R {
        let capture = |k: u32| {
            self.consulted.set(self.consulted.get() | 1 << (k % u64::BITS));
            &self.captures[self.captured[k as usize].0..]
        };
        question(&mut Prover::new(&self.builder, &mut self.facts, &capture))
    }

    /// The one value that an integer can have, if it has only one, and whether that rests on a capture.
    pub fn evaluate(&mut self, value: Value) -> Option<(i128, bool)> {
        let earlier = self.consulted.take();
        // What is known on this path would leave no value at all in a branch that is not taken.
        let facts = std::mem::take(&mut self.facts);
        let (least, greatest) = self.prove(|prover| prover.range(value));
        self.facts = facts;
        let is_captured = self.consulted.replace(earlier | self.consulted.get()) != 0;
        (least == greatest).then_some((least, is_captured))
    }

    /// The bytes of each capture whose value the recording may depend on.
    pub fn consulted(&self) -> Vec<Range<usize>> {
        let all = self.captured.iter().zip(&self.builder.function.captures).zip(0..);
        let consulted = all.filter(|(_, k)| self.consulted.get() >> (k % u64::BITS) & 1 == 1);
        consulted.map(|((&(start, _), ty), _)| start..start + ty.size()).collect()
    }

    /// Keeps later captures apart from those so far, even if they are of the same variable.
    pub fn forget_addresses(&mut self) {
        self.captured.iter_mut().for_each(|(_, address)| *address = None);
    }

    fn enter_block(&mut self) {
        self.outer.push((self.locals, self.facts.mark()));
    }

    pub fn leave_block(&mut self) {
        let (locals, facts) = self.outer.pop().expect("a block is open");
        self.locals = locals;
        self.facts.forget(facts);
    }

    pub fn open(&mut self, opening: Opening) {
        self.enter_block();
        if let Opening::Then(cond) = opening {
            self.prove(|prover| prover.assume(cond, true));
        }
        self.builder.open(opening);
    }

    /// Ends the first branch of an `if` and opens the second.
    pub fn otherwise(&mut self) {
        self.leave_block();
        let cond = self.builder.otherwise();
        self.enter_block();
        self.prove(|prover| prover.assume(cond, false));
    }

    /// Closes the innermost block, and gives its condition if it is an `if`.
    pub fn close(&mut self) -> Option<Value> {
        self.builder.close();
        self.leave_block();
        let Some(Stmt::If { cond, then, otherwise }) = self.builder.function.body.last() else { return None };
        // What comes after an `if` is not reached through a branch that jumps.
        let jumps = |block: &[Stmt]| block.iter().any(|stmt| matches!(stmt, Stmt::Break(_) | Stmt::Continue(_)));
        let (cond, then_jumps) = (*cond, jumps(then));
        if then_jumps != jumps(otherwise) {
            self.prove(|prover| prover.assume(cond, !then_jumps));
        }
        Some(cond)
    }

    /// Whether a `#[device]` call may be traced. Refusing after any error ends runaway recursion at once.
    pub fn enter_call(&mut self) -> bool {
        if self.depth == MAX_CALL_DEPTH {
            self.fail(
                Error::limit,
                "`#[device]` calls are nested over 64 deep; they are inlined, so write recursion as a loop",
            );
        }
        self.limit_operations();
        if self.error.is_none() {
            self.depth += 1;
            self.enter_block();
        }
        self.error.is_none()
    }

    pub fn leave_call(&mut self) {
        self.depth -= 1;
        self.leave_block();
    }

    /// Makes `value` a kernel argument, and returns its number. A variable that is mentioned twice,
    /// which shows in its `address`, is passed once.
    pub fn add_capture<T: Element>(&mut self, value: &T, address: Option<usize>) -> u32 {
        let start = self.captures.len();
        pack::append(value, &mut self.captures);
        self.keep_capture(T::TYPE, start, address)
    }

    fn keep_capture(&mut self, ty: Type, start: usize, address: Option<usize>) -> u32 {
        let types = &mut self.builder.function.captures;
        let same = |(&(earlier, from), &earlier_ty): (&(usize, Option<usize>), &Type)| {
            address.is_some()
                && from == address
                && earlier_ty == ty
                && self.captures[earlier..][..ty.size()] == self.captures[start..]
        };
        if let Some(k) = self.captured.iter().zip(types.iter()).position(same) {
            self.captures.truncate(start);
            return k as u32;
        }
        self.captures.resize(self.captures.len().next_multiple_of(8), 0);
        self.captured.push((start, address));
        types.push(ty);
        types.len() as u32 - 1
    }

    pub fn read_capture(&mut self, k: u32) -> Value {
        self.builder.define(self.builder.function.captures[k as usize], Op::Capture(k))
    }

    /// The number of a site at the current line, among the function's own.
    pub fn site(&mut self, cause: Cause) -> u32 {
        if self.first_site.is_none() && self.draft.is_none() {
            self.first_site = Some(self.add_capture(&0u32, None));
        }
        let site = Site { cause, at: self.here };
        self.sites.iter().position(|known| *known == site).unwrap_or_else(|| {
            self.sites.push(site);
            self.sites.len() - 1
        }) as u32
    }

    /// Records a fault at the current line unless `ok`. `range` is the index and length to report.
    /// Gives `ok` back, as a constant if it is sure to hold.
    pub fn check(&mut self, ok: Value, cause: Cause, range: Option<(Value, Value)>) -> Value {
        let is_sure = |prover: &mut Prover| {
            prover.range(ok) == (1, 1)
                || range.is_some_and(|(index, _)| prover.learn_from_twins(index) && prover.range(ok) == (1, 1))
        };
        if self.prove(is_sure) {
            return self.builder.constant(Scalar::Bool, 1);
        }
        let number = self.site(cause);
        let site = match self.first_site {
            Some(first) => {
                let (first, number) = (self.read_capture(first), self.builder.constant(Scalar::U32, number.into()));
                self.builder.define(Type::U32, Op::Binary(Binary::Add, first, number))
            }
            // A program has no captures, and keeps its own list of sites.
            None => self.builder.constant(Scalar::U32, u64::from(number) + 1),
        };
        let zero = self.builder.constant(Scalar::U64, 0);
        let (index, len) = range.unwrap_or((zero, zero));
        self.builder.push(Stmt::Check { ok, site, index, len });
        ok
    }
}
