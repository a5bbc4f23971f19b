//! The part of a pass that decides its code: no sizes, addresses or captured values.

use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxBuildHasher;

use crate::element::{Scalar, Type};
use crate::ir::{Interned, Stmt, Summary, with_fault};

/// The instructions of a short math routine on a GPU, such as `exp` or a division. One in `f64` has twice as many.
const ROUTINE: usize = 10;

/// Traced functions, and how their arguments and results are wired together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub inputs: Vec<Input>,
    /// The values that are the same for a whole launch.
    pub captures: Vec<Type>,
    /// The element types of the arrays that are read or written at computed offsets.
    pub arrays: Vec<Type>,
    /// In an order in which they can be computed.
    pub(crate) terms: Vec<(Term, Type)>,
    /// The arguments of all the calls, as term numbers.
    pub(crate) args: Vec<u32>,
    /// The term that each output is.
    pub(crate) results: Vec<u32>,
    pub(crate) reducers: Vec<Reducer>,
    /// Whether it reduces, and gives one result for each row, and not for each element.
    pub per_row: bool,
    /// Whether its threads start out as failed if the fault record already holds a fault. A map or a reduction then writes nothing.
    pub inherits_fault: bool,
    /// The file and line that it is named after, for a profiler.
    pub line: Option<(&'static str, u32)>,
    pub(super) derived: Derived,
}

/// What follows from the rest of a kernel, and is asked for each time that a launch is sized.
#[derive(Clone, Debug, Default)]
pub(super) struct Derived {
    hash: u64,
    summary: Summary,
    instructions: usize,
    weight: usize,
    stages: usize,
    accumulators: Option<Type>,
    /// The kernel that combines this one's partial results, and which of the inputs it keeps.
    pub finishing: OnceLock<(Arc<Kernel>, Vec<usize>)>,
}

impl PartialEq for Derived {
    fn eq(&self, _: &Derived) -> bool {
        true
    }
}

impl Eq for Derived {}

impl Hash for Kernel {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.derived.hash);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Element(Type),
    /// A few neighbouring elements as one array of this type. Its layout counts them singly.
    Run(Type),
    Position,
}

impl Input {
    #[inline]
    pub fn ty(self) -> Type {
        match self {
            Input::Element(ty) | Input::Run(ty) => ty,
            Input::Position => Type::U64,
        }
    }

    /// The type that its layout counts in.
    #[inline]
    pub fn unit(self) -> Type {
        if let Input::Run(ty) = self { ty.part(0).0 } else { self.ty() }
    }

    /// The stride at which its elements have no gaps.
    #[inline]
    pub fn dense_stride(self) -> isize {
        if let Input::Run(ty) = self { ty.part_count() as isize } else { 1 }
    }
}

/// A function, with the numbers that its first capture and its first array have in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    pub function: Interned,
    pub capture: u32,
    pub array: u32,
}

impl Callee {
    pub fn arrays(&self) -> Range<usize> {
        self.array as usize..self.array as usize + self.function.arrays.len()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Input(u32),
    Capture(u32),
    Call(Callee, Range<u32>),
    Select([u32; 3]),
    /// The element of an array at the offset that a term gives.
    Load {
        array: u32,
        offset: u32,
    },
    /// One field or item of a term.
    Part(u32, u32),
    /// An array or tuple of some terms.
    Make(Range<u32>),
    /// A term paired with the fault that computing it had, which is not raised.
    Caught(u32),
    /// The value of such a pair, whose fault is raised.
    Raised(u32),
    /// What a reducer gives for the element's row.
    Reduced(u32),
}

impl Term {
    /// How many of its first operands pass their faults on whatever their values are.
    pub fn raised_operands(&self) -> usize {
        match self {
            Term::Caught(_) => 0,
            Term::Select(_) => 1,
            _ => usize::MAX,
        }
    }
}

/// What is known of a reduction's operator, besides that it is associative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceKind {
    Unknown,
    Commutes,
    /// Gives one of its operands whole, as `argmax` does. It compares their first scalars, and picks the first NaN, or else
    /// the first of the best.
    Picks {
        greatest: bool,
    },
    /// Variance: merges partial results of (count, pivot, mean minus pivot, sum of squared deviations).
    Moments,
}

impl ReduceKind {
    /// Whether the elements may be combined in any order, which is a little faster.
    pub fn commutes(self) -> bool {
        matches!(self, ReduceKind::Commutes | ReduceKind::Moments)
    }
}

/// `finish(combine(init, combine(x0, x1, ..)))` over the values that the term `input` has along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    pub input: u32,
    pub combine: Callee,
    pub kind: ReduceKind,
    /// The capture that holds it.
    pub init: Option<u32>,
    pub finish: Option<Callee>,
}

impl Reducer {
    pub fn accumulator(&self) -> Type {
        self.combine.function.params[0]
    }
}

/// Building a kernel.
impl Kernel {
    /// Adds a term, whose type follows from its operands unless it is a `Make`.
    pub(crate) fn push(&mut self, term: Term) -> u32 {
        let returned = |callee: &Callee| callee.function.result_type().unwrap_or(Type::BOOL);
        let ty = match &term {
            Term::Input(k) => self.inputs[*k as usize].ty(),
            Term::Capture(k) => self.captures[*k as usize],
            Term::Load { array, .. } => self.arrays[*array as usize],
            Term::Call(callee, _) => returned(callee),
            Term::Select([_, side, _]) => self.term_type(*side),
            Term::Caught(value) => with_fault(self.term_type(*value)),
            Term::Raised(pair) => self.term_type(*pair).part(0).0,
            Term::Part(whole, k) => self.term_type(*whole).part(*k as usize).0,
            Term::Reduced(k) => {
                let reducer = &self.reducers[*k as usize];
                returned(reducer.finish.as_ref().unwrap_or(&reducer.combine))
            }
            Term::Make(_) => unreachable!("`make` adds these"),
        };
        self.terms.push((term, ty));
        self.terms.len() as u32 - 1
    }

    fn add_args(&mut self, args: &[u32]) -> Range<u32> {
        self.args.extend_from_slice(args);
        (self.args.len() - args.len()) as u32..self.args.len() as u32
    }

    pub(crate) fn make(&mut self, ty: Type, parts: &[u32]) -> u32 {
        let parts = self.add_args(parts);
        self.terms.push((Term::Make(parts), ty));
        self.terms.len() as u32 - 1
    }

    pub(crate) fn call(&mut self, callee: Callee, args: &[u32]) -> u32 {
        let args = self.add_args(args);
        self.push(Term::Call(callee, args))
    }

    pub(crate) fn add_input(&mut self, input: Input) -> u32 {
        self.inputs.push(input);
        self.push(Term::Input(self.inputs.len() as u32 - 1))
    }

    pub(crate) fn add_reducer(&mut self, reducer: Reducer) -> u32 {
        self.reducers.push(reducer);
        self.push(Term::Reduced(self.reducers.len() as u32 - 1))
    }

    /// Completes it.
    pub(crate) fn finish(mut self) -> Arc<Kernel> {
        let mut summary = Summary { may_fault: self.inherits_fault, ..Summary::default() };
        let (mut instructions, mut weight) = (0, 0);
        for (term, ty) in &self.terms {
            summary.uses_f64 |= ty.contains(Scalar::F64);
            summary.may_fault |= matches!(term, Term::Raised(_) | Term::Caught(_));
            for callee in self.callees(term) {
                summary = summary + callee.function.summary;
                instructions += callee.function.instructions();
            }
            if let Term::Call(callee, _) = term {
                weight += callee.function.weight(ROUTINE << u8::from(callee.function.summary.uses_f64));
            }
        }
        let accumulators: Vec<Type> = self.reducers.iter().map(Reducer::accumulator).collect();
        self.derived = Derived {
            hash: FxBuildHasher.hash_one((&self.terms, &self.args, &self.results, self.per_row, self.inherits_fault)),
            summary,
            instructions,
            weight,
            stages: self.passes_before().into_iter().max().unwrap_or(0),
            accumulators: Some(Type::tuple(&accumulators)),
            finishing: OnceLock::new(),
        };
        Arc::new(self)
    }
}

impl Kernel {
    #[inline]
    pub fn reduces(&self) -> bool {
        !self.reducers.is_empty()
    }

    /// Whether it reduces, and the order of the elements affects nothing but rounding.
    pub fn commutes(&self) -> bool {
        self.reduces() && self.reducers.iter().all(|reducer| reducer.kind.commutes())
    }

    /// Whether faults become part of its results, and so must be known in full at the first attempt.
    pub fn catches_faults(&self) -> bool {
        let sets_fault =
            |reducer: &Reducer| reducer.combine.function.body.iter().any(|stmt| matches!(stmt, Stmt::SetFault(_)));
        self.terms.iter().any(|(term, _)| matches!(term, Term::Caught(_))) || self.reducers.iter().any(sets_fault)
    }

    /// Whether it is run for its writes to the arrays that it indexes, and gives no result.
    #[inline]
    pub fn writes_arrays(&self) -> bool {
        self.results.is_empty()
    }

    /// The functions that a term calls.
    pub(super) fn callees(&self, term: &Term) -> impl Iterator<Item = Callee> {
        let callees = match term {
            Term::Call(callee, _) => [Some(*callee), None],
            Term::Reduced(k) => [Some(self.reducers[*k as usize].combine), self.reducers[*k as usize].finish],
            _ => [None, None],
        };
        callees.into_iter().flatten()
    }

    /// The arrays that a term indexes.
    pub(crate) fn arrays_of(&self, term: &Term) -> impl Iterator<Item = usize> {
        let loaded = if let Term::Load { array, .. } = term { Some(*array as usize) } else { None };
        self.callees(term).flat_map(|callee| callee.arrays()).chain(loaded)
    }

    /// The terms that `term` is computed from.
    pub(crate) fn operands_of<'a>(&'a self, term: &'a Term) -> &'a [u32] {
        match term {
            Term::Call(_, args) | Term::Make(args) => &self.args[args.start as usize..args.end as usize],
            Term::Select(operands) => operands,
            Term::Load { offset: operand, .. }
            | Term::Part(operand, _)
            | Term::Caught(operand)
            | Term::Raised(operand) => std::slice::from_ref(operand),
            Term::Reduced(k) => std::slice::from_ref(&self.reducers[*k as usize].input),
            Term::Input(_) | Term::Capture(_) => &[],
        }
    }

    /// Marks `roots` and what they are computed from, following only the operands that `follow` gives.
    pub(super) fn reach<'a>(&'a self, roots: &[u32], follow: impl Fn(usize, &'a Term) -> &'a [u32]) -> Vec<bool> {
        let mut reached = vec![false; self.terms.len()];
        roots.iter().for_each(|&root| reached[root as usize] = true);
        for (k, (term, _)) in self.terms.iter().enumerate().rev() {
            if reached[k] {
                follow(k, term).iter().for_each(|&operand| reached[operand as usize] = true);
            }
        }
        reached
    }

    /// For each term, how many times a row must be reduced before it.
    pub(super) fn passes_before(&self) -> Vec<usize> {
        let mut passes = Vec::with_capacity(self.terms.len());
        for (term, _) in &self.terms {
            let latest = self.operands_of(term).iter().map(|&k| passes[k as usize]).max().unwrap_or(0);
            passes.push(latest + usize::from(matches!(term, Term::Reduced(_))));
        }
        passes
    }

    /// How many times it reduces along a row, each time with what the times before gave.
    #[inline]
    pub fn stages(&self) -> usize {
        self.derived.stages
    }

    /// Whether a row may be reduced in parts, which a later launch combines.
    #[inline]
    pub fn can_split_rows(&self) -> bool {
        self.per_row && self.stages() == 1
    }

    #[inline]
    pub(crate) fn term_type(&self, term: u32) -> Type {
        self.terms[term as usize].1
    }

    /// The types of the outputs.
    #[inline]
    pub fn result_types(&self) -> impl Iterator<Item = Type> + Clone {
        self.results.iter().map(|&term| self.term_type(term))
    }

    /// One tuple of what each reduction accumulates.
    #[inline]
    pub fn accumulators(&self) -> Type {
        self.derived.accumulators.expect("the kernel is complete")
    }

    /// The capture that holds the `init` of its first reducer.
    pub fn init(&self) -> Option<usize> {
        self.reducers.first()?.init.map(|capture| capture as usize)
    }

    #[inline]
    pub fn summary(&self) -> Summary {
        self.derived.summary
    }

    /// Its operations once its functions are inlined, when passing an argument costs nothing.
    #[inline]
    pub fn instructions(&self) -> usize {
        self.derived.instructions
    }

    /// About how many instructions it spends on an element, with its math routines and without its reductions' operators.
    #[inline]
    pub fn weight(&self) -> usize {
        self.derived.weight
    }

    /// The same kernel, with its threads starting out as failed if the fault record holds a fault.
    pub fn guarded(&self) -> Arc<Kernel> {
        Kernel { inherits_fault: true, ..self.clone() }.finish()
    }
}
