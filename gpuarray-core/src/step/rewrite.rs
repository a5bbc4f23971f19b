//! Passes that are made from other passes: the rest of a reduction, and short axes moved into elements.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::kernel::{Callee, Input, Kernel, Reducer, Term};
use super::{Operand, Output, Pass};
use crate::element::Type;
use crate::layout::{Axes, Layout, Shape};

/// Smaller passes are bound by the host, which rewriting them would only slow.
const LARGE: usize = 1 << 14;
/// The longest axis that moves into the elements. Each length is a kernel of its own.
pub(crate) const MAX_PEELED_AXIS: usize = 4;
/// The most terms that a kernel is grown to.
const MAX_PEELED_TERMS: usize = 160;
/// The most bytes that an element is grown to.
const MAX_PACKED_BYTES: usize = 64;

impl Kernel {
    /// A kernel with the same captures and arrays, and nothing to compute yet.
    pub(super) fn blank(&self) -> Kernel {
        let (captures, arrays) = (self.captures.clone(), self.arrays.clone());
        Kernel {
            captures,
            arrays,
            per_row: self.per_row,
            inherits_fault: self.inherits_fault,
            line: self.line,
            ..Kernel::default()
        }
    }

    /// Copies what the results need into a kernel that has the same captures and arrays, and gives their terms there.
    fn copy_into(
        &self,
        to: &mut Kernel,
        partials: Option<u32>,
        input: impl FnMut(&mut Kernel, usize) -> u32,
    ) -> Vec<u32> {
        self.copy_terms(to, (&self.results, &[]), partials, (0, 0), input)
    }

    /// Copies what `roots` need into another kernel, where its captures and arrays start at the given numbers, and gives their terms
    /// there. `replaced` pairs terms with ones that are there already, and `input` gives the new term of an input. If `partials` is
    /// given, it is a term that holds the input of each reducer, as a tuple.
    pub(super) fn copy_terms(
        &self,
        to: &mut Kernel,
        (roots, replaced): (&[u32], &[(u32, u32)]),
        partials: Option<u32>,
        (first_capture, first_array): (u32, u32),
        mut input: impl FnMut(&mut Kernel, usize) -> u32,
    ) -> Vec<u32> {
        let operands_of = |term| match (term, partials) {
            (&Term::Reduced(_), Some(_)) => &[][..],
            _ => self.operands_of(term),
        };
        let replacement = |k: usize| replaced.iter().find(|pair| pair.0 as usize == k).map(|pair| pair.1);
        let needed = self.reach(roots, |k, term| if replacement(k).is_some() { &[] } else { operands_of(term) });
        let mut copies = vec![0; self.terms.len()];
        for (k, (term, ty)) in self.terms.iter().enumerate().filter(|&(k, _)| needed[k]) {
            let args: Vec<u32> = operands_of(term).iter().map(|&operand| copies[operand as usize]).collect();
            copies[k] = match *term {
                _ if replacement(k).is_some() => replacement(k).expect("it was just found"),
                Term::Input(k) => input(to, k as usize),
                Term::Capture(k) => to.push(Term::Capture(first_capture + k)),
                Term::Call(Callee { function, capture, array }, _) => {
                    to.call(Callee { function, capture: first_capture + capture, array: first_array + array }, &args)
                }
                Term::Make(_) => to.make(*ty, &args),
                Term::Select(_) => to.push(Term::Select([args[0], args[1], args[2]])),
                Term::Load { array, .. } => to.push(Term::Load { array: first_array + array, offset: args[0] }),
                Term::Caught(_) => to.push(Term::Caught(args[0])),
                Term::Raised(_) => to.push(Term::Raised(args[0])),
                Term::Part(_, k) => to.push(Term::Part(args[0], k)),
                Term::Reduced(k) => {
                    let input = partials.map_or_else(|| args[0], |partials| to.push(Term::Part(partials, k)));
                    to.add_reducer(Reducer { input, ..self.reducers[k as usize] })
                }
            };
        }
        roots.iter().map(|&result| copies[result as usize]).collect()
    }

    /// The same kernel with each call made once. A device's compiler finds only some of those that repeat.
    fn without_repeats(&self) -> Kernel {
        let (mut merged, mut first, mut same) = (self.clone(), FxHashMap::default(), Vec::new());
        for (k, (term, _)) in (0..).zip(&self.terms) {
            same.push(match term {
                &Term::Capture(capture) => *first.entry((None, vec![capture])).or_insert(k),
                Term::Call(callee, args) if !callee.function.summary.prints => {
                    let args = &mut merged.args[args.start as usize..args.end as usize];
                    args.iter_mut().for_each(|arg| *arg = same[*arg as usize]);
                    *first.entry((Some(*callee), args.to_vec())).or_insert(k)
                }
                _ => k,
            });
        }
        let mut kernel = Kernel { inputs: self.inputs.clone(), ..self.blank() };
        kernel.results = merged.copy_into(&mut kernel, None, |to, k| to.push(Term::Input(k as u32)));
        kernel
    }

    /// The kernel whose first input is this one's partial results, and which of this one's inputs follow.
    fn finishing(&self) -> (Arc<Kernel>, Vec<usize>) {
        let (mut kernel, mut kept) = (self.blank(), Vec::new());
        let partials = kernel.add_input(Input::Element(self.accumulators()));
        kernel.results = self.copy_into(&mut kernel, Some(partials), |to, k| {
            kept.push(k);
            to.add_input(self.inputs[k])
        });
        if kernel.terms.iter().all(|(term, _)| kernel.arrays_of(term).next().is_none()) {
            kernel.arrays.clear();
        }
        let has_loops = |(term, _): &(Term, Type)| kernel.callees(term).any(|callee| callee.function.summary.has_loops);
        kernel.inherits_fault |= self.summary().may_fault && kernel.terms.iter().any(has_loops);
        (kernel.finish(), kept)
    }
}

/// The inputs of a kernel in the making, each with its term.
#[derive(Default)]
pub(super) struct Inputs(Vec<(Input, Operand, u32)>);

impl Inputs {
    /// The term that reads `operand`, which is added unless the kernel reads it already.
    pub fn term(&mut self, kernel: &mut Kernel, input: Input, operand: Operand) -> u32 {
        let known = self.0.iter().find(|known| (known.0, known.1) == (input, operand));
        known.map(|known| known.2).unwrap_or_else(|| {
            self.0.push((input, operand, kernel.add_input(input)));
            self.0[self.0.len() - 1].2
        })
    }

    pub fn operands(self) -> Vec<Operand> {
        self.0.into_iter().map(|(_, operand, _)| operand).collect()
    }
}

/// `layout` counted in groups of `len` elements, if each of its places starts one.
fn in_groups(layout: &Layout, len: usize) -> Option<Layout> {
    let strides = layout.strides.iter().map(|&stride| (stride % len as isize == 0).then_some(stride / len as isize));
    Some(Layout { offset: layout.offset / len, strides: strides.collect::<Option<_>>()? })
        .filter(|_| layout.offset.is_multiple_of(len))
}

impl Pass {
    /// The pass that finishes this one from partial results: tuples of its accumulators in `buffer`.
    /// They have `shape`, which is this pass's row axes and then some that are still to be reduced.
    pub fn over_partials(&self, buffer: usize, shape: Shape, layout: Layout) -> Pass {
        let (rows, (kernel, kept)) =
            (self.row_axes().end, self.kernel.derived.finishing.get_or_init(|| self.kernel.finishing()));
        let of_rows = |layout: &Layout| {
            let strides = (0..shape.len()).map(|axis| if axis < rows { layout.strides[axis] } else { 0 });
            Layout { offset: layout.offset, strides: strides.collect() }
        };
        let kept = kept.iter().map(|&k| Operand { layout: of_rows(&self.operands[k].layout), ..self.operands[k] });
        Pass {
            kernel: kernel.clone(),
            shape,
            folded: shape.len() - rows,
            operands: [Operand { buffer: Some(buffer), layout }].into_iter().chain(kept).collect(),
            arrays: self.arrays[..kernel.arrays.len()].into(),
            outputs: self.outputs.iter().map(|output| Output { layout: of_rows(&output.layout), ..*output }).collect(),
            captures: self.captures.clone(),
        }
    }

    /// The same work with a short last axis, such as a pixel's channels, moved into the elements, if that
    /// is worth doing. Vectors then run along a long axis, and are loaded and stored whole.
    #[inline]
    pub fn regrouped(self) -> Pass {
        if self.shape.count() < LARGE {
            return self;
        }
        let peeled = self.peeled().unwrap_or(self);
        peeled.packed().unwrap_or(peeled)
    }

    /// Moves the last row axis into the elements, if it is short and that pays.
    fn peeled(&self) -> Option<Pass> {
        let (kernel, axis) = (&self.kernel, self.row_axes().end.checked_sub(1)?);
        let along_memory = || self.leading_layout().is_some_and(|layout| layout.fastest_axis() == Some(axis));
        // Keeping the order of several reductions at once costs more than a few bytes of input pay for.
        let pays = || kernel.commutes() || self.streamed().any(|(k, _)| kernel.inputs[k].ty().size() >= 4);
        let suits = !kernel.reduces() || kernel.can_split_rows() && along_memory() && pays();
        (self.shape[axis] <= MAX_PEELED_AXIS && suits).then(|| self.side_by_side(axis))?
    }

    /// Computes the places along an axis side by side, and gives them as one array.
    fn side_by_side(&self, axis: usize) -> Option<Pass> {
        let (kernel, len, target) = (&self.kernel, self.shape[axis], self.target());
        let suits = target.strides[axis] == 1
            && self.outputs.iter().all(|output| output.layout == target)
            && len * (kernel.terms.len() + self.arrays.len()) <= MAX_PEELED_TERMS
            && kernel.result_types().all(|ty| len * ty.size() <= MAX_PACKED_BYTES)
            && kernel.reducers.iter().all(|reducer| len * reducer.accumulator().size() <= 2 * MAX_PACKED_BYTES)
            && !kernel.summary().has_loops;
        let at = |layout: &Layout, place: usize| Layout {
            offset: layout.offset.wrapping_add_signed(place as isize * layout.strides[axis]),
            strides: layout.strides.without(axis),
        };
        let layout = suits.then(|| in_groups(&at(&target, 0), len))??;
        let (mut peeled, mut inputs) = (kernel.blank(), Inputs::default());
        let copy = |place| {
            kernel.copy_into(&mut peeled, None, |to, k| {
                let operand = Operand { layout: at(&self.operands[k].layout, place), ..self.operands[k] };
                inputs.term(to, kernel.inputs[k], operand)
            })
        };
        let places: Vec<Vec<u32>> = (0..len).map(copy).collect();
        for (k, ty) in kernel.result_types().enumerate() {
            let items: Axes<u32> = places.iter().map(|results| results[k]).collect();
            let result = peeled.make(Type::array(ty, len), &items);
            peeled.results.push(result);
        }
        Some(Pass {
            kernel: peeled.without_repeats().finish(),
            shape: self.shape.without(axis),
            operands: inputs.operands(),
            outputs: self.outputs.iter().map(|output| Output { layout, ..*output }).collect(),
            ..self.clone()
        })
    }

    /// If input `k` is one of a few that together read whole runs of elements: the runs, their length,
    /// and its place in each.
    fn run_of(&self, k: usize) -> Option<(Operand, usize, usize)> {
        let (own, input) = (&self.operands[k], self.kernel.inputs[k]);
        let len = own.layout.strides[own.layout.fastest_axis()?].unsigned_abs();
        if own.buffer.is_none() || len == 1 || len.saturating_mul(input.ty().size()) > MAX_PACKED_BYTES {
            return None;
        }
        let at = |offset: usize| Operand { layout: Layout { offset, ..own.layout }, ..*own };
        let is_read =
            |offset| self.operands.iter().zip(&self.kernel.inputs).any(|known| known == (&at(offset), &input));
        let place = (0..own.layout.offset).rev().take_while(|&offset| is_read(offset)).count() % len;
        let first = own.layout.offset - place;
        (first..first + len).all(is_read).then(|| (at(first), len, place))
    }

    /// Reads interleaved inputs as one, whose elements are arrays.
    fn packed(&self) -> Option<Pass> {
        (0..self.operands.len()).find_map(|k| self.run_of(k))?;
        let (mut kernel, mut inputs) = (self.kernel.blank(), Inputs::default());
        kernel.results = self.kernel.copy_into(&mut kernel, None, |to, k| match self.run_of(k) {
            None => inputs.term(to, self.kernel.inputs[k], self.operands[k]),
            Some((run, len, place)) => {
                let whole = inputs.term(to, Input::Run(Type::array(self.kernel.inputs[k].ty(), len)), run);
                to.push(Term::Part(whole, place as u32))
            }
        });
        Some(Pass { kernel: kernel.finish(), operands: inputs.operands(), ..self.clone() })
    }
}
