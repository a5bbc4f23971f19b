//! Which nodes depend on the parameters of a gradient that is being taken, and what the graph does not show of that.
//!
//! A lazy node shows its own history. An evaluated array does not, and a library's call shows only its implementation, so a
//! *tape* keeps a [`Note`] for each of those while it is open. Any run that would lose a dependence is refused.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Call, Node, NodeKind, Selection};
use crate::element::{Type, Words};
use crate::error::{Caller, place};
use crate::ir::has_floats;
use crate::step::{Direction, Segments};
use crate::{Error, Result, lock};

/// What made a node from the inputs of its note.
#[derive(Clone)]
pub(crate) enum Operation {
    /// It equals its input.
    Same,
    /// The first input, with the second written to a part of it.
    Write(Selection),
    /// The first, with the second written or added to the places that an index lists.
    Scatter {
        axis: usize,
        index: Arc<Node>,
        adds: bool,
    },
    Matmul,
    Transform {
        axis: usize,
        direction: Direction,
        length: usize,
    },
    /// The sums of the second times each window of the first.
    Correlation,
    /// The sums of its input by these `u32` bins.
    Bins(Arc<Node>),
    /// The sums of segments, or with an operator and its `init`, their folds. Later inputs are the operator's arrays.
    Segments {
        table: Arc<Node>,
        sizes: Segments,
        fold: Option<(Call, Words)>,
    },
    /// The gradient of an array that a closure indexes. The inputs are the closure's operands, and then its cotangent.
    Indexed {
        call: Call,
        operand: usize,
    },
    /// With a triangle, whether that is the lower one.
    #[cfg(feature = "linalg")]
    Solve(Option<bool>),
    #[cfg(feature = "linalg")]
    Cholesky,
}

#[derive(Clone)]
pub(crate) struct Note {
    pub operation: Operation,
    pub inputs: Vec<Arc<Node>>,
    pub at: Caller,
}

/// The numbers of the outermost and the innermost tape that a node depended on when it was made, or zeros.
#[derive(Default)]
pub(crate) struct Tapes([AtomicU64; 2]);

/// An open tape. A note is kept by the outermost tape that it matters to.
struct Open {
    number: u64,
    notes: FxHashMap<usize, (Arc<Node>, Note)>,
    /// The first cut by a call that could not return an error.
    refusal: Option<Error>,
}

static OPEN: Mutex<Vec<Open>> = Mutex::new(Vec::new());

thread_local! {
    /// How many tapes this thread has open, and each of their inputs with its parameter.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static INPUTS: RefCell<Vec<[Arc<Node>; 2]>> = const { RefCell::new(Vec::new()) };
    static IS_KEEPING: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn address(node: &Arc<Node>) -> usize {
    Arc::as_ptr(node).addr()
}

fn with_open<R>(number: u64, action: impl FnOnce(&mut Open) -> R) -> Option<R> {
    lock(&OPEN).iter_mut().find(|tape| tape.number == number).map(action)
}

impl Tapes {
    /// Those of a new node.
    #[inline(always)]
    pub(super) fn of(ty: Type, kind: &NodeKind, operands: &[Arc<Node>]) -> Tapes {
        if operands.iter().all(|operand| operand.tapes.0[0].load(Relaxed) == 0) {
            return Tapes::default();
        }
        Tapes::joined(operands.iter().filter(|operand| passes_on(operand, ty, kind)))
    }

    #[inline(never)]
    fn joined<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Tapes {
        let each = nodes.filter(|node| node.is_tracked()).map(|node| node.tapes.get());
        Tapes(each.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or_default().map(AtomicU64::new))
    }

    fn get(&self) -> [u64; 2] {
        self.0.each_ref().map(|number| number.load(Relaxed))
    }

    fn set(&self, numbers: [u64; 2]) {
        self.0.iter().zip(numbers).for_each(|(own, number)| own.store(number, Relaxed));
    }
}

/// An integer has no derivative. It counts only if it holds the bits of a float, since it may be turned back into one.
fn passes_on(operand: &Node, ty: Type, kind: &NodeKind) -> bool {
    match kind {
        NodeKind::Detached => false,
        NodeKind::Step(_) => true,
        NodeKind::Map(call) if call.function.results.is_empty() => true,
        _ if has_floats(ty) => true,
        _ if ty == Type::BOOL => false,
        NodeKind::Map(call) if has_floats(operand.ty) => call.function.gives_bits(),
        _ => !has_floats(operand.ty),
    }
}

impl Node {
    /// Whether it depends on a parameter of an open tape.
    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        let outermost = self.tapes.0[0].load(Relaxed);
        outermost != 0 && with_open(outermost, |_| ()).is_some()
    }

    /// The same values, with no history.
    pub(crate) fn detached(self: &Arc<Node>) -> Arc<Node> {
        let known = self.remembered();
        let node = known.as_ref().unwrap_or(self);
        match node.in_memory().and_then(|(array, layout)| Some((array, array.storage()?, layout))) {
            Some((array, storage, _)) if Arc::ptr_eq(array, node) => Node::array(node.shape, node.ty, storage),
            Some((array, storage, layout)) => {
                Node::laid_out(node.ty, &Node::array(array.shape, array.ty, storage), node.shape, layout)
            }
            None => Node::rearranging(self, self.shape, NodeKind::Detached),
        }
    }

    /// Says how a new node follows from `inputs`, if any of them is tracked.
    #[inline]
    pub(crate) fn note(self: &Arc<Node>, inputs: &[&Arc<Node>], at: Caller, operation: impl FnOnce() -> Operation) {
        if inputs.iter().any(|input| input.is_tracked()) {
            let note = Note { operation: operation(), inputs: inputs.iter().copied().cloned().collect(), at };
            self.tapes.set(Tapes::joined(inputs.iter().copied()).get());
            with_open(self.tapes.get()[0], |tape| tape.notes.insert(address(self), (self.clone(), note)));
        }
    }

    /// The same for a lazy result. Later views would look through one that is a view, so that is wrapped.
    #[inline]
    pub(crate) fn noted(
        self: Arc<Node>,
        inputs: &[&Arc<Node>],
        at: Caller,
        operation: impl FnOnce() -> Operation,
    ) -> Arc<Node> {
        if !inputs.iter().any(|input| input.is_tracked()) {
            return self;
        }
        let is_kept = self.stands_alone() || matches!(self.kind, NodeKind::Map(_) | NodeKind::Reduce(_));
        let result = if is_kept { self } else { Node::copy(&self) };
        result.note(inputs, at, operation);
        result
    }

    pub(crate) fn its_note(self: &Arc<Node>) -> Option<Note> {
        with_open(self.tapes.get()[0], |tape| tape.notes.get(&address(self)).map(|(_, note)| note.clone()))?
    }

    /// What would go wrong if its values were now taken without their history.
    #[inline]
    pub(crate) fn cut(self: &Arc<Node>) -> Option<Cut> {
        if self.is_tracked() && !IS_KEEPING.get() { Some(Cut::Dependence) } else { self.strays() }
    }

    #[inline]
    pub(crate) fn check_not_cut(self: &Arc<Node>, at: Caller) -> Result<()> {
        self.cut().map_or(Ok(()), |cut| Err(cut.error(Some(at))))
    }

    /// Whether it reaches the input of one of this thread's tapes, and not through a parameter.
    #[inline]
    pub(crate) fn strays(self: &Arc<Node>) -> Option<Cut> {
        (is_open() && INPUTS.with_borrow(|inputs| reaches(self, inputs))).then_some(Cut::Input)
    }

    /// Makes the gradient that depends on it fail, for a call that cannot.
    pub(crate) fn refuse_later(&self, at: Caller) {
        if self.is_tracked() {
            with_open(self.tapes.get()[0], |tape| _ = tape.refusal.get_or_insert(Cut::Dependence.error(Some(at))));
        }
    }
}

fn reaches(root: &Arc<Node>, inputs: &[[Arc<Node>; 2]]) -> bool {
    let (mut waiting, mut met) = (vec![root.clone()], FxHashMap::default());
    let [inputs, parameters] = [0, 1].map(|k| FxHashSet::from_iter(inputs.iter().map(|pair| address(&pair[k]))));
    while let Some(node) = waiting.pop() {
        if inputs.contains(&address(&node)) && !parameters.contains(&address(&node)) {
            return true;
        }
        if !matches!(node.kind, NodeKind::Detached) && met.insert(address(&node), node.clone()).is_none() {
            waiting.extend(node.operands.iter().cloned().chain(node.remembered()));
        }
    }
    false
}

/// A way in which a gradient would silently lose a term.
#[derive(Clone, Copy)]
pub(crate) enum Cut {
    Dependence,
    Input,
}

impl Cut {
    pub fn error(self, at: Option<Caller>) -> Error {
        let (what, advice) = match self {
            Cut::Dependence => ("this call would cut a gradient's dependence on an array", ""),
            Cut::Input => {
                ("an input of a gradient is reached by another way than its parameter", "use the parameter, or ")
            }
        };
        let line = at.map_or(String::new(), |at| format!(" ({})", place(at)));
        Error::unsupported(format!("{what}{line}; {advice}`detach` the array if it is to count as a constant"))
    }
}

/// Whether this thread is taking a gradient.
#[inline]
pub(crate) fn is_open() -> bool {
    DEPTH.get() > 0
}

/// While it lives, this thread may run tracked nodes, since the caller notes where the results came from.
pub(crate) struct Keeping(bool);

impl Keeping {
    #[inline]
    pub fn begin() -> Keeping {
        Keeping(IS_KEEPING.replace(true))
    }
}

impl Drop for Keeping {
    #[inline]
    fn drop(&mut self) {
        IS_KEEPING.set(self.0);
    }
}

/// One gradient's tape, which is open until it is dropped.
pub(crate) struct Tape {
    number: u64,
    /// How many inputs the enclosing tapes have.
    earlier_inputs: usize,
}

impl Tape {
    pub fn open() -> Tape {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Relaxed) + 1;
        lock(&OPEN).push(Open { number, notes: FxHashMap::default(), refusal: None });
        DEPTH.set(DEPTH.get() + 1);
        Tape { number, earlier_inputs: INPUTS.with_borrow(Vec::len) }
    }

    /// A new node with the values of each input.
    pub fn parameters(&self, inputs: &[Arc<Node>], at: Caller) -> Result<Vec<Arc<Node>>> {
        inputs.iter().try_for_each(|input| input.strays().map_or(Ok(()), |cut| Err(cut.error(Some(at)))))?;
        let parameter = |input: &Arc<Node>| {
            let own = match input.kind {
                NodeKind::Array(_) => input.detached(),
                _ => Node::rearranging(input, input.shape, NodeKind::Detached),
            };
            own.note(&[input], at, || Operation::Same);
            own.tapes.set([if own.is_tracked() { own.tapes.get()[0] } else { self.number }, self.number]);
            INPUTS.with_borrow_mut(|all| all.push([input.clone(), own.clone()]));
            own
        };
        Ok(inputs.iter().map(parameter).collect())
    }

    /// Ends the user's part, whose `result` must have lost no dependence.
    pub fn finish(&self, result: &Arc<Node>, at: Caller) -> Result<()> {
        let strayed = result.strays().map(|cut| cut.error(Some(at)));
        INPUTS.with_borrow_mut(|all| all.truncate(self.earlier_inputs));
        with_open(self.number, |tape| tape.refusal.take()).flatten().or(strayed).map_or(Ok(()), Err)
    }

    /// Whether a node may depend on this tape's parameters.
    pub fn may_track(&self, node: &Node) -> bool {
        node.tapes.get()[1] >= self.number && node.shape.count() > 0
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        INPUTS.with_borrow_mut(|all| all.truncate(self.earlier_inputs));
        // The notes are dropped once the lock is free.
        let _closed: Vec<Open> = lock(&OPEN).extract_if(.., |tape| tape.number == self.number).collect();
    }
}
