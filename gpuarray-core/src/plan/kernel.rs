//! The part of a step that decides its code: no sizes, addresses or captured values.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::Few;
use crate::element::{Scalar, Type};
use crate::graph::{Nature, Order};
use crate::ir::{Interned, Stmt, Summary, with_fault};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    pub inputs: Few<Input>,
    /// In an order in which they can be computed, which is also that of their captures and arrays.
    pub(crate) terms: Few<Term>,
    /// The arguments of all the calls, as term numbers.
    pub(crate) args: Few<u32>,
    /// The term that each output is.
    pub(crate) results: Few<u32>,
    pub(crate) reducers: Few<Reducer, 1>,
    /// Whether it reduces, and gives one result for each row, and not for each element.
    pub per_row: bool,
    /// Whether the fault record already holds any fault of the inputs, and must be heeded. A loop
    /// fed with a failed step's leavings might never end.
    pub inherits_fault: bool,
    /// What is done with its results, if they are not just stored. Its step is then a map with a dense target.
    pub order: Option<Order>,
}

/// Every launch looks its kernel up, so this takes only what tells most kernels apart.
impl Hash for Kernel {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        for term in self.terms.iter() {
            match term {
                Term::Call(function, _) => function.hash(state),
                Term::Input(k) => self.inputs[*k as usize].ty().hash(state),
                other => other.hash(state),
            }
        }
        self.args.iter().for_each(|&arg| state.write_u32(arg));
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
    pub fn ty(self) -> Type {
        match self {
            Input::Element(ty) | Input::Run(ty) => ty,
            Input::Position => Type::U64,
        }
    }

    /// The type that its layout counts in.
    pub fn unit(self) -> Type {
        if let Input::Run(ty) = self { ty.part(0).0 } else { self.ty() }
    }

    /// The stride at which its elements have no gaps.
    pub fn dense_stride(self) -> isize {
        if let Input::Run(ty) = self { ty.part_count() as isize } else { 1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Input(u32),
    Uniform(Type),
    Call(Interned, Range<u32>),
    Select([u32; 3]),
    /// The element of an array at the offset that a term gives.
    Load(Type, u32),
    /// One field or item of a term.
    Part(u32, u32),
    /// An array or tuple of some terms.
    Make(Type, Range<u32>),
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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    /// The term that is reduced.
    pub input: u32,
    pub combine: Interned,
    pub nature: Nature,
    pub has_init: bool,
    pub finish: Option<Interned>,
}

impl Reducer {
    pub fn accumulator(&self) -> Type {
        self.combine.params[0]
    }
}

impl Kernel {
    #[inline]
    pub(super) fn push(&mut self, term: Term) -> u32 {
        self.terms.push(term);
        self.terms.len() as u32 - 1
    }

    #[inline]
    pub(super) fn add_input(&mut self, input: Input) -> u32 {
        self.inputs.push(input);
        self.push(Term::Input(self.inputs.len() as u32 - 1))
    }

    #[inline]
    pub(super) fn add_args(&mut self, args: &[u32]) -> Range<u32> {
        args.iter().for_each(|&arg| self.args.push(arg));
        (self.args.len() - args.len()) as u32..self.args.len() as u32
    }

    pub(super) fn term_of_input(&self, input: usize) -> u32 {
        let reads_it = |term: &Term| matches!(term, Term::Input(k) if *k as usize == input);
        self.terms.iter().position(reads_it).expect("each input has a term") as u32
    }

    pub fn reduces(&self) -> bool {
        !self.reducers.is_empty()
    }

    /// Whether it reduces, and the order of the elements affects nothing but rounding.
    pub fn commutes(&self) -> bool {
        self.reduces() && self.reducers.iter().all(|reducer| reducer.nature.commutes())
    }

    /// Whether faults become part of its results, and so must be known in full at the first attempt.
    pub fn catches_faults(&self) -> bool {
        self.terms.iter().any(|term| matches!(term, Term::Caught(_)))
            || self
                .reducers
                .iter()
                .any(|reducer| reducer.combine.body.iter().any(|stmt| matches!(stmt, Stmt::SetFault(_))))
    }

    /// Whether it is run for its writes to the arrays that it indexes, and gives no result.
    pub fn writes_arrays(&self) -> bool {
        self.results.is_empty()
    }

    /// The terms that `term` is computed from.
    pub(crate) fn operands_of<'a>(&'a self, term: &'a Term) -> &'a [u32] {
        match term {
            Term::Call(_, args) | Term::Make(_, args) => &self.args[args.start as usize..args.end as usize],
            Term::Select(operands) => operands,
            Term::Load(_, operand) | Term::Part(operand, _) | Term::Caught(operand) | Term::Raised(operand) => {
                std::slice::from_ref(operand)
            }
            Term::Reduced(k) => std::slice::from_ref(&self.reducers[*k as usize].input),
            Term::Input(_) | Term::Uniform(_) => &[],
        }
    }

    /// Marks `roots` and what they are computed from, following only the operands that `follow` gives.
    pub(crate) fn reach<'a>(&'a self, roots: &[u32], follow: impl Fn(usize, &'a Term) -> &'a [u32]) -> Vec<bool> {
        let mut reached = vec![false; self.terms.len()];
        roots.iter().for_each(|&root| reached[root as usize] = true);
        for (k, term) in self.terms.iter().enumerate().rev() {
            if reached[k] {
                follow(k, term).iter().for_each(|&operand| reached[operand as usize] = true);
            }
        }
        reached
    }

    /// For each term, how many passes along a row must come before it.
    pub(crate) fn passes_before(&self) -> Vec<usize> {
        let mut passes = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            let latest = self.operands_of(term).iter().map(|&k| passes[k as usize]).max().unwrap_or(0);
            passes.push(latest + usize::from(matches!(term, Term::Reduced(_))));
        }
        passes
    }

    /// How many times it reduces along a row, each time with what the times before gave.
    pub fn stages(&self) -> usize {
        match self.reducers.len() {
            count @ (0 | 1) => count,
            _ => self.passes_before().into_iter().max().unwrap_or(0),
        }
    }

    /// Whether a row may be reduced in parts, which a later launch combines.
    pub fn can_split_rows(&self) -> bool {
        self.per_row && self.stages() == 1
    }

    /// The types of the values that a term captures, then those of the arrays that it indexes.
    pub(crate) fn bindings_of(&self, term: &Term) -> (Vec<Type>, Vec<Type>) {
        match term {
            Term::Uniform(ty) => (vec![*ty], Vec::new()),
            Term::Load(ty, _) => (Vec::new(), vec![*ty]),
            Term::Call(function, _) => (function.captures.clone(), function.arrays.clone()),
            Term::Reduced(k) => {
                let reducer = &self.reducers[*k as usize];
                let (mut captures, mut arrays) = (reducer.combine.captures.clone(), reducer.combine.arrays.clone());
                captures.extend(reducer.has_init.then(|| reducer.accumulator()));
                captures.extend(reducer.finish.iter().flat_map(|finish| &finish.captures));
                arrays.extend(reducer.finish.iter().flat_map(|finish| &finish.arrays));
                (captures, arrays)
            }
            _ => Default::default(),
        }
    }

    pub(crate) fn term_type(&self, term: u32) -> Type {
        let returned = |function: &Interned| function.ty(function.results[0]);
        match &self.terms[term as usize] {
            Term::Input(k) => self.inputs[*k as usize].ty(),
            Term::Uniform(ty) | Term::Load(ty, _) | Term::Make(ty, _) => *ty,
            Term::Call(function, _) => returned(function),
            Term::Select([_, side, _]) => self.term_type(*side),
            Term::Caught(value) => with_fault(self.term_type(*value)),
            Term::Raised(pair) => self.term_type(*pair).part(0).0,
            Term::Part(whole, k) => self.term_type(*whole).part(*k as usize).0,
            Term::Reduced(k) => {
                let reducer = &self.reducers[*k as usize];
                returned(reducer.finish.as_ref().unwrap_or(&reducer.combine))
            }
        }
    }

    /// The types of the outputs.
    pub fn result_types(&self) -> impl Iterator<Item = Type> {
        self.results.iter().map(|&term| self.term_type(term))
    }

    /// One tuple of what each reduction accumulates.
    pub fn accumulators(&self) -> Type {
        Type::tuple(&self.reducers.iter().map(Reducer::accumulator).collect::<Few<Type>>())
    }

    #[inline]
    pub fn summary(&self) -> Summary {
        let mut total = Summary { may_fault: self.inherits_fault, ..Summary::default() };
        let mut add = |part: Summary| {
            total.operations += part.operations;
            total.routines += part.routines;
            total.aggregate_bytes += part.aggregate_bytes;
            total.may_fault |= part.may_fault;
            total.has_loops |= part.has_loops;
            total.uses_f64 |= part.uses_f64;
        };
        let holding = |ty: Type| Summary { uses_f64: ty.contains(Scalar::F64), ..Summary::default() };
        for term in &self.terms {
            match term {
                Term::Input(k) => add(holding(self.inputs[*k as usize].ty())),
                Term::Uniform(ty) | Term::Load(ty, _) => add(holding(*ty)),
                Term::Call(function, _) => add(function.summary),
                Term::Reduced(k) => {
                    let reducer = &self.reducers[*k as usize];
                    [reducer.combine].iter().chain(&reducer.finish).for_each(|function| add(function.summary));
                }
                Term::Raised(_) | Term::Caught(_) => add(Summary { may_fault: true, ..Summary::default() }),
                Term::Select(_) | Term::Part(..) | Term::Make(..) => {}
            }
        }
        total
    }
}
