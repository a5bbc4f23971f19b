//! The state of the recording in progress on this thread.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::rc::Rc;

use super::arrays::Array;
use super::functions::Inlined;
use super::group::{Group, Needs};
use super::object::Object;
use super::procedure::Draft;
use super::proofs::{Proof, Proofs};
use super::recall::Start;
use super::{CapturedArray, Closure, Sym};
use crate::device::site::{self, Cause, Site};
use crate::element::{Element, Scalar, Type, Word, pack};
use crate::error::{Caller, place};
use crate::ir::{Binary, Builder, Op, Opening, Place, Stmt, Value};
use crate::{Error, Few, Result};

const MAX_OPERATIONS: usize = 100_000;
const MAX_CALL_DEPTH: usize = 64;
const MAX_LOCAL_BYTES: usize = 4096;

pub(super) struct Tracer {
    pub builder: Builder,
    /// The places that handles refer to.
    pub places: Vec<Place>,
    pub objects: Vec<Object>,
    /// The `Func`s that have been captured.
    pub funcs: Vec<Inlined>,
    /// The arrays that the closure indexes.
    pub arrays: Vec<Array>,
    /// Where they come from. Those that a kernel makes for itself come later, and have no source.
    pub sources: Vec<CapturedArray>,
    /// The arrays that must not be written.
    pub read_only: Few<u32>,
    /// Present while a `#[kernel]` is traced.
    pub group: Option<Box<Group>>,
    /// Present while a `#[program]` is traced.
    pub draft: Option<Box<Draft>>,
    pub proofs: Proofs,
    /// How the body began, if it asked to be recalled.
    pub start: Option<Start>,
    /// The bytes of the variables in scope.
    locals: usize,
    /// For each enclosing block and call, `locals` when it was entered.
    outer: Vec<usize>,
    depth: usize,
    pub captures: Vec<Word>,
    /// For each capture, the word at which it starts, and the address of the variable that it came from.
    pub starts: Vec<usize>,
    addresses: Vec<Option<usize>>,
    /// Whether a value has been read from the host that the next call may find changed.
    pub reads_host: bool,
    pub sites: Vec<Site>,
    /// The capture that holds the number of the first site. Passing it, rather than baking it in,
    /// lets the same closure on another line share a kernel.
    pub first_site: Option<u32>,
    pub here: Caller,
    error: Option<Error>,
}

thread_local! {
    /// The innermost recording. With no destructor of its own, it still works in those of other thread-locals.
    static OPEN: RefCell<ManuallyDrop<Option<Box<Tracer>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
    /// An empty recording, whose memory spares the next one a dozen allocations.
    static SPARE: Cell<Option<Box<Tracer>>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn with<R>(action: impl FnOnce(&mut Tracer) -> R) -> R {
    OPEN.with_borrow_mut(|open| action(open.as_mut().expect("a closure is being traced")))
}

/// Lets a transformation of IR write to the function that is being recorded.
pub(crate) fn build<R>(action: impl FnOnce(&mut Builder) -> R) -> R {
    with(|tracer| action(&mut tracer.builder))
}

/// Gives a new recording captures and arrays of these types, for code that is copied into it. The caller supplies their values.
pub(crate) fn declare(captures: &[Type], arrays: &[Type]) {
    with(|tracer| {
        tracer.add_captures(captures, &vec![[0; 8]; captures.iter().map(|ty| ty.words()).sum()]);
        tracer.arrays.extend(arrays.iter().map(|_| Array::Inlined));
        tracer.builder.function.arrays.extend(arrays);
    });
}

/// Fails the recording, unless it has failed already.
pub(crate) fn fail_with(error: Error) {
    with(|tracer| tracer.fail_with(error));
}

/// Notes the user's line, for the checks that follow.
#[track_caller]
pub fn here() {
    let at = Location::caller();
    with(|tracer| tracer.here = at);
}

/// Records `body` as a function of `params`. For a kernel, it also gives what that turned out to need.
pub(super) fn record(
    params: &[Type],
    at: Caller,
    body: &mut dyn FnMut(&[Sym]) -> Few<Sym>,
) -> Result<(Closure, Option<Rc<Needs>>)> {
    /// Goes back to the recording outside this one, even if an expression that the closure captures panics.
    struct Close(Option<Box<Tracer>>);
    impl Drop for Close {
        fn drop(&mut self) {
            let mut ended = OPEN.with_borrow_mut(|open| std::mem::replace(&mut **open, self.0.take()));
            ended.iter_mut().for_each(|tracer| tracer.clear());
            let _ = SPARE.try_with(|spare| spare.set(ended));
        }
    }

    let mut tracer = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(|| Tracer::new(at));
    tracer.here = at;
    let args: Few<Sym> = params.iter().map(|&ty| Sym(tracer.builder.param(ty))).collect();
    let _close = Close(OPEN.with_borrow_mut(|open| open.replace(tracer)));
    let result = body(&args);
    with(|tracer| tracer.finish(result, at))
}

impl Tracer {
    fn new(here: Caller) -> Box<Tracer> {
        Box::new(Tracer {
            builder: Builder::default(),
            places: Vec::new(),
            objects: Vec::new(),
            funcs: Vec::new(),
            sources: Vec::new(),
            arrays: Vec::new(),
            read_only: Few::new(),
            group: None,
            draft: None,
            proofs: Proofs::default(),
            start: None,
            locals: 0,
            outer: Vec::new(),
            depth: 0,
            captures: Vec::new(),
            starts: Vec::new(),
            addresses: Vec::new(),
            reads_host: false,
            sites: Vec::new(),
            first_site: None,
            here,
            error: None,
        })
    }

    /// Makes it as new, but for the memory that it keeps.
    fn clear(&mut self) {
        self.builder.clear();
        self.places.clear();
        self.objects.clear();
        self.funcs.clear();
        self.sources.clear();
        self.arrays.clear();
        self.read_only.clear();
        self.proofs.clear();
        self.outer.clear();
        self.captures.clear();
        self.starts.clear();
        self.addresses.clear();
        self.sites.clear();
        (self.group, self.draft, self.start, self.first_site, self.error) = (None, None, None, None, None);
        (self.locals, self.depth, self.reads_host) = (0, 0, false);
    }

    fn finish(&mut self, result: Few<Sym>, at: Caller) -> Result<(Closure, Option<Rc<Needs>>)> {
        self.here = at;
        self.limit_operations();
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let (function, needs) = match self.start.take() {
            Some(Start::Recalled(traced)) => {
                self.captures.extend_from_slice(&traced.captures);
                (traced.function, traced.needs.clone())
            }
            start => {
                if let Some(capture) = self.first_site {
                    self.captures[self.starts[capture as usize]] = u64::from(site::register(&self.sites)).to_le_bytes();
                }
                let (sites, first_site) = (self.sites.clone(), self.first_site.unwrap_or(0));
                let needs = self.group.take().map(|group| Rc::new(Needs { sites, first_site, ..group.needs }));
                let definitions = start.as_ref().map(|_| self.builder.definitions());
                let function =
                    std::mem::take(&mut self.builder).finish(result.iter().map(|sym| sym.0).collect()).intern();
                if let Some((start, definitions)) = start.zip(definitions) {
                    self.remember(start, definitions, function, needs.clone());
                }
                (function, needs)
            }
        };
        let (captures, arrays) = (Few::from_slice(&self.captures), std::mem::take(&mut self.sources));
        Ok((Closure { function, captures, arrays }, needs))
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

    /// Puts a question to the prover, or tells it something, and gives the question with its answer.
    pub fn prove(&mut self, proof: Proof) -> Proof {
        let answered = self.proofs.apply(proof, &self.builder, (&self.captures, &self.starts));
        if matches!(self.start, Some(Start::Anew { .. })) {
            self.proofs.log.push(answered);
        }
        answered
    }

    /// The one value that an integer can have, if it has only one, and whether that rests on a capture.
    pub fn evaluate(&mut self, value: Value) -> Option<(i128, bool)> {
        let Proof::Evaluate(_, answer) = self.prove(Proof::Evaluate(value, None)) else {
            unreachable!("it is answered")
        };
        answer
    }

    /// Keeps later captures apart from those so far, even if they are of the same variable.
    pub fn forget_addresses(&mut self) {
        self.addresses.fill(None);
    }

    fn enter_block(&mut self) {
        self.outer.push(self.locals);
        self.prove(Proof::Enter);
    }

    pub fn leave_block(&mut self) {
        self.locals = self.outer.pop().expect("a block is open");
        self.prove(Proof::Leave);
    }

    pub fn open(&mut self, opening: Opening) {
        self.enter_block();
        if let Opening::Then(cond) = opening {
            self.prove(Proof::Assume(cond, true));
        }
        self.builder.open(opening);
    }

    /// Ends the first branch of an `if` and opens the second.
    pub fn otherwise(&mut self) {
        self.leave_block();
        let cond = self.builder.otherwise();
        self.enter_block();
        self.prove(Proof::Assume(cond, false));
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
            self.prove(Proof::Assume(cond, !then_jumps));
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
    #[inline]
    pub fn add_capture<T: Element>(&mut self, value: &T, address: Option<usize>) -> u32 {
        self.add_written(T::TYPE, &|out| pack::write(value, out), address)
    }

    /// The same for the value that `write` gives the bytes of.
    pub fn add_written(&mut self, ty: Type, write: &dyn Fn(&mut [u8]), address: Option<usize>) -> u32 {
        let start = self.captures.len();
        self.captures.resize(start + ty.words(), [0; 8]);
        write(self.captures[start..].as_flattened_mut());
        self.keep_capture(ty, start, address)
    }

    /// Makes the captures of another function its own, in order.
    pub fn add_captures(&mut self, types: &[Type], mut words: &[Word]) {
        for &ty in types {
            let start = self.captures.len();
            self.captures.extend_from_slice(words.split_off(..ty.words()).expect("each capture has its words"));
            self.keep_capture(ty, start, None);
        }
    }

    fn keep_capture(&mut self, ty: Type, start: usize, address: Option<usize>) -> u32 {
        let types = &mut self.builder.function.captures;
        let same = |&k: &usize| {
            self.addresses[k] == address
                && types[k] == ty
                && self.captures[self.starts[k]..][..ty.words()] == self.captures[start..]
        };
        if let Some(k) = address.and_then(|_| (0..types.len()).find(same)) {
            self.captures.truncate(start);
            return k as u32;
        }
        self.starts.push(start);
        self.addresses.push(address);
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
        if let Proof::IsSure(_, _, true) = self.prove(Proof::IsSure(ok, range.map(|(index, _)| index), false)) {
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
