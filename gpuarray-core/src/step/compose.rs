//! Maps that are made from the terms of other maps. Their captures are all arguments of one loop.

use super::kernel::{Kernel, Term};
use super::rewrite::Inputs;
use super::{Input, Operand, Pass};
use crate::layout::{Layout, Shape};

impl Pass {
    /// The same pass with `results` for its kernel's, and what `replace` gives in place of some terms.
    fn rebuilt(&self, mut kernel: Kernel, mut inputs: Inputs, results: &[u32], replaced: &[(u32, u32)]) -> Pass {
        let input = |to: &mut Kernel, k: usize| inputs.term(to, self.kernel.inputs[k], self.operands[k]);
        kernel.results = self.kernel.copy_terms(&mut kernel, (results, replaced), None, (0, 0), input);
        Pass { kernel: kernel.finish(), operands: inputs.operands(), ..self.clone() }
    }

    /// The pass with only those outputs that `keep` accepts, by number, unless that leaves none.
    pub(crate) fn keeping(self, keep: impl Fn(usize) -> bool) -> Option<Pass> {
        let kept: Vec<usize> = (0..self.outputs.len()).filter(|&k| keep(k)).collect();
        if kept.is_empty() || kept.len() == self.outputs.len() {
            return Some(self).filter(|_| !kept.is_empty());
        }
        let results: Vec<u32> = kept.iter().map(|&k| self.kernel.results[k]).collect();
        let outputs = kept.iter().map(|&k| self.outputs[k]).collect();
        Some(Pass { outputs, ..self.rebuilt(self.kernel.blank(), Inputs::default(), &results, &[]) })
    }

    /// The pass with input `k` computed in place, as `source` computes one of its outputs. `follow` gives a layout of the
    /// source's over this pass's shape.
    pub(crate) fn inlining(
        &self,
        k: usize,
        (source, output): (&Pass, usize),
        follow: impl Fn(&Layout) -> Layout,
    ) -> Pass {
        let (mut kernel, mut inputs, theirs) = (self.kernel.blank(), Inputs::default(), &source.kernel);
        // Two reads of one source share its captures and arrays.
        let capture = self.find_captures(source).unwrap_or(kernel.captures.len());
        let array = (0..=self.arrays.len())
            .find(|&k| self.arrays[k..].starts_with(&source.arrays) && kernel.arrays[k..].starts_with(&theirs.arrays));
        let (mut captures, mut arrays) = (self.captures.clone(), self.arrays.clone());
        if capture == kernel.captures.len() {
            kernel.captures.extend(&theirs.captures);
            captures.sources = captures.sources.iter().chain(&*source.captures.sources).copied().collect();
        }
        if array.is_none() {
            kernel.arrays.extend(&theirs.arrays);
            arrays.extend(source.arrays.iter().copied());
        }
        let first = (capture as u32, array.unwrap_or(self.arrays.len()) as u32);
        let value = theirs.copy_terms(&mut kernel, (&theirs.results[output..=output], &[]), None, first, |to, k| {
            inputs.term(
                to,
                theirs.inputs[k],
                Operand { layout: follow(&source.operands[k].layout), ..source.operands[k] },
            )
        });
        let reads = self.kernel.terms.iter().zip(0..).filter(|((term, _), _)| *term == Term::Input(k as u32));
        let replaced: Vec<_> = reads.map(|(_, term)| (term, value[0])).collect();
        Pass { captures, arrays, ..self.rebuilt(kernel, inputs, &self.kernel.results, &replaced) }
    }

    /// Where all the captures of another pass are among its own.
    fn find_captures(&self, other: &Pass) -> Option<usize> {
        let (types, mut word) = (&self.kernel.captures, 0);
        (0..types.len()).find(|&k| {
            let sources = &self.captures.sources[word..];
            word += types[k].words();
            sources.starts_with(&other.captures.sources) && types[k..].starts_with(&other.kernel.captures)
        })
    }

    /// A term that takes more to compute than to read, never faults, and depends only on constant buffers.
    pub(crate) fn costly_constant(&self, is_constant: impl Fn(usize) -> bool) -> Option<u32> {
        /// What a routine, such as `exp` or a division, counts as, and the work that hides behind one more load.
        const ROUTINE: usize = 24;
        const WORTH_A_LOAD: usize = 48;
        let (kernel, mut work) = (&self.kernel, Vec::<Option<usize>>::new());
        for (term, _) in &kernel.terms {
            let own = match term {
                Term::Input(k) => self.operands[*k as usize].buffer.is_none_or(&is_constant).then_some(0),
                Term::Caught(_) | Term::Raised(_) => None,
                _ if !kernel.arrays_of(term).all(|array| is_constant(self.arrays[array])) => None,
                Term::Call(callee, _) => {
                    let (function, summary) = (&callee.function, callee.function.summary);
                    (!summary.may_fault)
                        .then(|| function.weight(ROUTINE) + WORTH_A_LOAD * usize::from(summary.has_loops))
                }
                _ => Some(0),
            };
            let operands = kernel.operands_of(term).iter().map(|&operand| work[operand as usize]);
            work.push(operands.fold(own, |all, next| Some(all?.saturating_add(next?))));
        }
        // The last is used by no other constant term.
        (0..work.len() as u32).rev().find(|&term| work[term as usize] >= Some(WORTH_A_LOAD))
    }

    /// The pass whose one result is a term of this one. Its outputs are left to the caller.
    pub(crate) fn computing(&self, term: u32) -> Pass {
        self.rebuilt(self.kernel.blank(), Inputs::default(), &[term], &[]).without_idle_arrays()
    }

    /// The pass that reads a term's values in place of computing them.
    pub(crate) fn reading(&self, term: u32, operand: Operand) -> Pass {
        let (mut kernel, mut inputs) = (self.kernel.blank(), Inputs::default());
        let input = inputs.term(&mut kernel, Input::Element(self.kernel.term_type(term)), operand);
        self.rebuilt(kernel, inputs, &self.kernel.results, &[(term, input)])
    }

    /// Points the arrays that no term indexes at some buffer that is in use in any case.
    fn without_idle_arrays(mut self) -> Pass {
        let used: Vec<usize> = self.kernel.terms.iter().flat_map(|(term, _)| self.kernel.arrays_of(term)).collect();
        match used.first().map(|&array| self.arrays[array]) {
            Some(buffer) => (0..self.arrays.len()).filter(|k| !used.contains(k)).for_each(|k| self.arrays[k] = buffer),
            None => {
                (self.kernel, self.arrays) =
                    (Kernel { arrays: Vec::new(), ..(*self.kernel).clone() }.finish(), Default::default())
            }
        }
        self
    }

    /// The same map over another shape with as many elements, if strides can express that.
    pub(crate) fn reshaped(&self, shape: &Shape) -> Option<Pass> {
        let mut pass = Pass { shape: *shape, ..self.clone() };
        pass.layouts_mut().try_for_each(|layout| layout.reshape(&self.shape, shape).map(|new| *layout = new))?;
        Some(pass)
    }

    /// The same map over the box of `shape` that starts at `start`.
    pub(crate) fn narrowed(&self, start: &[usize], shape: &Shape) -> Pass {
        let mut pass = Pass { shape: *shape, ..self.clone() };
        for layout in pass.layouts_mut() {
            let moves = start.iter().zip(layout.strides.iter()).map(|(&start, &stride)| start as isize * stride);
            layout.offset = layout.offset.wrapping_add_signed(moves.sum());
        }
        pass
    }
}
