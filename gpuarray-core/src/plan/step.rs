//! What a backend is asked to run.

use std::ops::Range;

use crate::Few;
use crate::element::{Scalar, Type};
use crate::ir::{Interned, Summary};
use crate::layout::{Layout, Shape};

/// One pass over a shape: a map, or a map that feeds whole-array reductions.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub kernel: Kernel,
    /// What the step iterates over. It is not empty, and has at least one axis.
    pub shape: Shape,
    /// Where each of the kernel's inputs lies.
    pub operands: Few<Operand, 3>,
    /// The buffers that closures index, in the order of [`Fused::arrays`](super::Fused::arrays).
    pub arrays: Vec<usize>,
    /// The dense buffer that each result goes to. A step with none is run for its writes to `arrays`.
    pub outputs: Few<usize>,
    /// The values of [`Fused::captures`](super::Fused::captures), each starting at a multiple of 8 bytes.
    pub captures: Few<u8, 32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    /// `None` for a position, whose value is its offset.
    pub buffer: Option<usize>,
    pub layout: Layout,
}

/// The part of a step that decides its code: no sizes, addresses or captured values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub inputs: Few<Input>,
    /// In an order in which they can be computed.
    pub(crate) terms: Few<Term>,
    /// The arguments of all the calls, as term numbers.
    pub(crate) args: Few<u32>,
    /// The term that each output is, or is reduced from.
    pub(crate) results: Few<u32>,
    /// One for each result, or none for a map.
    pub(crate) reducers: Few<Reducer, 1>,
    /// Whether the fault record already holds any fault of the inputs, and must be heeded. A loop
    /// fed with a failed step's leavings might never end.
    pub inherits_fault: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Element(Type),
    Position,
}

impl Input {
    pub fn ty(self) -> Type {
        match self {
            Input::Element(ty) => ty,
            Input::Position => Type::U64,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term {
    Input(u32),
    Uniform(Type),
    Call(Interned, Range<u32>),
    Select([u32; 3]),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reducer {
    pub combine: Interned,
    pub commutes: bool,
    pub has_init: bool,
    pub finish: Option<Interned>,
}

impl Reducer {
    pub fn accumulator(&self) -> Type {
        self.combine.params[0]
    }
}

impl Kernel {
    pub fn reduces(&self) -> bool {
        !self.reducers.is_empty()
    }

    /// Whether it reduces, and the order of the elements affects nothing but rounding.
    pub fn commutes(&self) -> bool {
        self.reduces() && self.reducers.iter().all(|reducer| reducer.commutes)
    }

    /// Whether it is run for its writes to the arrays that it indexes, and gives no result.
    pub fn writes_arrays(&self) -> bool {
        self.results.is_empty()
    }

    /// The terms that `term` is computed from.
    pub(crate) fn operands_of<'a>(&'a self, term: &'a Term) -> &'a [u32] {
        match term {
            Term::Call(_, args) => &self.args[args.start as usize..args.end as usize],
            Term::Select(operands) => operands,
            Term::Input(_) | Term::Uniform(_) => &[],
        }
    }

    fn term_type(&self, term: u32) -> Type {
        match &self.terms[term as usize] {
            Term::Input(k) => self.inputs[*k as usize].ty(),
            Term::Uniform(ty) => *ty,
            Term::Call(function, _) => function.ty(function.results[0]),
            Term::Select([_, side, _]) => self.term_type(*side),
        }
    }

    /// The types that the map gives: its outputs, or the accumulators of the reductions.
    pub fn result_types(&self) -> impl Iterator<Item = Type> {
        self.results.iter().map(|&term| self.term_type(term))
    }

    fn reducer_functions(&self) -> impl Iterator<Item = Interned> {
        self.reducers.iter().flat_map(|reducer| [Some(reducer.combine), reducer.finish]).flatten()
    }

    pub fn summary(&self) -> Summary {
        let mut total = Summary { may_fault: self.inherits_fault, ..Summary::default() };
        let mut add = |part: Summary| {
            total.operations += part.operations;
            total.may_fault |= part.may_fault;
            total.has_loops |= part.has_loops;
            total.uses_f64 |= part.uses_f64;
        };
        let holding = |ty: Type| Summary { uses_f64: ty.contains(Scalar::F64), ..Summary::default() };
        for term in &self.terms {
            match term {
                Term::Input(k) => add(holding(self.inputs[*k as usize].ty())),
                Term::Uniform(ty) => add(holding(*ty)),
                Term::Call(function, _) => add(function.summary),
                Term::Select(_) => {}
            }
        }
        self.reducer_functions().for_each(|function| add(function.summary));
        total
    }
}

impl Step {
    /// The step that carries this one's reductions on, from `count` partial results of each in the
    /// buffers `partials`. The reductions' captures and arrays come first, so it keeps a prefix of them.
    pub fn over_partials(&self, count: usize, partials: Range<usize>) -> Step {
        let (kernel, shape) = (&self.kernel, [count].into_iter().collect());
        let results: Few<u32> = (0..kernel.reducers.len() as u32).collect();
        let inits = kernel.reducers.iter().filter(|reducer| reducer.has_init).map(Reducer::accumulator);
        let padded = |ty: Type| ty.size().next_multiple_of(8);
        let captured: usize =
            kernel.reducer_functions().map(|f| f.captures.iter().copied().map(padded).sum::<usize>()).sum();
        Step {
            kernel: Kernel {
                inputs: kernel.result_types().map(Input::Element).collect(),
                terms: results.iter().map(|&k| Term::Input(k)).collect(),
                args: Few::new(),
                results,
                reducers: kernel.reducers.clone(),
                inherits_fault: kernel.summary().may_fault && kernel.reducer_functions().any(|f| f.summary.has_loops),
            },
            shape,
            operands: partials.map(|buffer| Operand { buffer: Some(buffer), layout: Layout::dense(&shape) }).collect(),
            arrays: self.arrays[..kernel.reducer_functions().map(|f| f.arrays.len()).sum()].to_vec(),
            outputs: self.outputs.clone(),
            captures: self.captures[..captured + inits.map(padded).sum::<usize>()].into(),
        }
    }

    /// Every buffer that the step reads: its inputs, then its indexed arrays.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.operands.iter().filter_map(|operand| operand.buffer).chain(self.arrays.iter().copied())
    }

    /// The buffers that one output depends on. Indexed arrays count for all outputs.
    pub(crate) fn reads_of(&self, output: usize) -> Vec<usize> {
        let kernel = &self.kernel;
        let mut needed = vec![false; kernel.terms.len()];
        needed[kernel.results[output] as usize] = true;
        let mut buffers = self.arrays.clone();
        for (k, term) in kernel.terms.iter().enumerate().rev() {
            if needed[k] {
                kernel.operands_of(term).iter().for_each(|&operand| needed[operand as usize] = true);
                if let Term::Input(input) = term {
                    buffers.extend(self.operands[*input as usize].buffer);
                }
            }
        }
        buffers
    }

    /// Whether the step may write over `buffer` as it goes: each element reads only its own place there.
    pub(crate) fn can_overwrite(&self, buffer: usize) -> bool {
        let in_step = |operand: &Operand| operand.buffer != Some(buffer) || operand.layout.is_dense(&self.shape);
        !self.kernel.reduces() && !self.arrays.contains(&buffer) && self.operands.iter().all(in_step)
    }
}
