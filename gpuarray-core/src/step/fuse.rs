//! Inlines a kernel's closures into single functions. Runs only when a kernel is first compiled.

use super::kernel::{Callee, Kernel, ReduceKind, Reducer, Term};
use crate::element::Type;
use crate::ir::{Builder, FAULT, Function, Interned, Op, Root, Value};

/// A kernel as plain functions, which all have the kernel's captures and arrays.
pub struct Fused {
    /// The passes along a row, in order.
    pub stages: Vec<Fold>,
    /// From one element of each input and of all that is carried, then what each stage gave, to the results.
    pub map: Function,
    /// The values that are handed from pass to pass, each with the stage that computes it.
    pub carried: Vec<(Type, usize)>,
}

/// The reductions that share one pass along a row.
pub struct Fold {
    /// Like [`Fused::map`], to the accumulators and then to what it carries.
    pub lift: Function,
    /// From the accumulators of a run of elements, then those of the run after it, to those of both.
    pub combine: Function,
    /// From the accumulators of the whole row to what the stage gives.
    pub finish: Function,
    /// The operators that `combine` is made of, in order.
    pub operators: Vec<(Interned, ReduceKind)>,
}

impl Fold {
    pub fn commutes(&self) -> bool {
        self.operators.iter().all(|(_, kind)| kind.commutes())
    }
}

struct Fuser<'a> {
    kernel: &'a Kernel,
    /// The terms that the stages so far give, in order.
    given: Vec<u32>,
    /// The terms that are carried, each with the stage that computes it.
    carried: Vec<(u32, usize)>,
}

impl Kernel {
    /// With `carries`, what one pass along a row computes for an element, a later pass is handed.
    pub fn fuse(&self, carries: bool) -> Fused {
        let mut fuser = Fuser { kernel: self, given: Vec::new(), carried: Vec::new() };
        let passes = self.passes_before();
        let in_stage = |stage| {
            let terms = self.terms.iter().zip(&passes).zip(0..);
            terms.filter_map(move |(((term, _), &before), number)| match term {
                Term::Reduced(k) if before == stage + 1 => Some((number, &self.reducers[*k as usize])),
                _ => None,
            })
        };
        let stages: Vec<Vec<_>> = (0..self.stages()).map(|stage| in_stage(stage).collect()).collect();
        // A fault that is set aside belongs to the function that had it.
        if carries && !self.summary().may_fault {
            let inputs = stages.iter().map(|reducers| reducers.iter().map(|(_, reducer)| reducer.input).collect());
            fuser.carried = self.shared_between(inputs.chain([self.results.to_vec()]));
        }
        let stages = stages.iter().enumerate().map(|(stage, reducers)| fuser.fold(stage, reducers)).collect();
        let carried = fuser.carried.iter().map(|&(term, stage)| (self.term_type(term), stage)).collect();
        Fused { stages, map: fuser.map(self.stages(), &self.results), carried }
    }

    /// The operands of a term that are computed for the same element.
    fn operands_in_pass<'a>(&'a self, term: &'a Term) -> &'a [u32] {
        if let Term::Reduced(_) = term { &[] } else { self.operands_of(term) }
    }

    /// Given the results of each pass, the last calls that a pass needs of an earlier one, and of which.
    fn shared_between(&self, passes: impl Iterator<Item = Vec<u32>>) -> Vec<(u32, usize)> {
        let (mut computed_in, mut shared) = (vec![None; self.terms.len()], Vec::new());
        for (pass, results) in passes.enumerate() {
            let needed = self
                .reach(&results, |k, term| if computed_in[k].is_some() { &[] } else { self.operands_in_pass(term) });
            for k in (0..self.terms.len()).filter(|&k| needed[k] && matches!(self.terms[k].0, Term::Call(..))) {
                match computed_in[k] {
                    Some(earlier) if !shared.contains(&(k as u32, earlier)) => shared.push((k as u32, earlier)),
                    Some(_) => {}
                    None => computed_in[k] = Some(pass),
                }
            }
        }
        shared
    }
}

impl Fuser<'_> {
    fn finish(&self, builder: Builder, results: Vec<Value>) -> Function {
        Function {
            captures: self.kernel.captures.clone(),
            arrays: self.kernel.arrays.clone(),
            ..builder.finish(results)
        }
    }

    /// The function that computes `results`. Both sides of a `select` are computed. So that only the chosen
    /// side can fault, a conditional term's fault is set aside as a value, chosen like any other, and raised
    /// by the `select`.
    fn map(&self, pass: usize, results: &[u32]) -> Function {
        let (kernel, mut builder) = (self.kernel, Builder::default());
        let inputs: Vec<Value> = kernel.inputs.iter().map(|input| builder.param(input.ty())).collect();
        let (mut values, mut deferred) = (vec![None; kernel.terms.len()], vec![None; kernel.terms.len()]);
        for &(term, from) in &self.carried {
            values[term as usize] = Some(builder.param(kernel.term_type(term))).filter(|_| from < pass);
        }
        self.given.iter().for_each(|&term| values[term as usize] = Some(builder.param(kernel.term_type(term))));

        let last = [kernel.terms.len() as u32 - 1];
        let roots = if kernel.writes_arrays() { &last } else { results };
        let known: Vec<bool> = values.iter().map(Option::is_some).collect();
        let operands_of = |k: usize, term| if known[k] { &[][..] } else { kernel.operands_of(term) };
        let raises = |k: usize, term| {
            let operands = operands_of(k, term);
            &operands[..operands.len().min(Term::raised_operands(term))]
        };
        let (needed, always) = (kernel.reach(roots, operands_of), kernel.reach(roots, raises));
        for (k, (term, ty)) in kernel.terms.iter().enumerate().filter(|&(k, _)| needed[k] && !known[k]) {
            let operands = operands_of(k, term);
            let args: Vec<Value> = operands.iter().filter_map(|&k| values[k as usize]).collect();
            let faults: Vec<Option<Value>> = operands.iter().map(|&k| deferred[k as usize]).collect();
            let may_fault = match term {
                Term::Caught(_) => false,
                Term::Raised(_) => true,
                Term::Call(callee, _) if callee.function.summary.may_fault => true,
                _ => faults.iter().any(Option::is_some),
            };
            let before = (may_fault && !always[k]).then(|| builder.define(FAULT, Op::Fault));
            faults[..raises(k, term).len()].iter().flatten().for_each(|&fault| builder.raise(fault));
            values[k] = match term {
                Term::Input(k) => Some(inputs[*k as usize]),
                Term::Capture(k) => Some(builder.define(*ty, Op::Capture(*k))),
                Term::Call(callee, _) => inline(&mut builder, callee, &args).pop(),
                Term::Select(_) => Some(select(&mut builder, &args, &faults)),
                &Term::Load { array, .. } => {
                    Some(builder.define(*ty, Op::Load(Root::Element { array, offset: args[0] }.into())))
                }
                Term::Part(_, k) => Some(builder.part(args[0], *k as usize)),
                Term::Make(_) => Some(builder.define(*ty, Op::Make(args.into()))),
                Term::Caught(_) => {
                    let pair = [args[0], faults[0].unwrap_or_else(|| builder.no_fault())];
                    Some(builder.define(*ty, Op::Make(pair[..].into())))
                }
                Term::Raised(_) => Some(builder.raise_from(args[0])),
                Term::Reduced(_) => unreachable!("an earlier stage gives it"),
            };
            deferred[k] = before.map(|before| builder.set_fault_aside(before));
        }
        self.finish(builder, results.iter().filter_map(|&term| values[term as usize]).collect())
    }

    /// A stage, from its reducers and the term that each gives.
    fn fold(&mut self, stage: usize, reducers: &[(u32, &Reducer)]) -> Fold {
        let (mut combine, mut finish) = (Builder::default(), Builder::default());
        let params = |builder: &mut Builder| {
            reducers.iter().map(|(_, reducer)| builder.param(reducer.accumulator())).collect::<Vec<_>>()
        };
        let (left, right, totals) = (params(&mut combine), params(&mut combine), params(&mut finish));
        let (mut combined, mut outputs) = (Vec::new(), Vec::new());
        for (k, (_, reducer)) in reducers.iter().enumerate() {
            combined.extend(inline(&mut combine, &reducer.combine, &[left[k], right[k]]));
            let mut total = vec![totals[k]];
            if let Some(capture) = reducer.init {
                let init = finish.define(reducer.accumulator(), Op::Capture(capture));
                total = inline(&mut finish, &reducer.combine, &[init, totals[k]]);
            }
            if let Some(last) = &reducer.finish {
                total = inline(&mut finish, last, &total);
            }
            outputs.extend(total);
        }
        let handed_on = self.carried.iter().filter(|&&(_, from)| from == stage).map(|&(term, _)| term);
        let lift =
            self.map(stage, &reducers.iter().map(|(_, reducer)| reducer.input).chain(handed_on).collect::<Vec<_>>());
        self.given.extend(reducers.iter().map(|&(term, _)| term));
        let operators = reducers.iter().map(|(_, reducer)| (reducer.combine.function, reducer.kind)).collect();
        Fold { lift, combine: self.finish(combine, combined), finish: self.finish(finish, outputs), operators }
    }
}

fn inline(builder: &mut Builder, callee: &Callee, args: &[Value]) -> Vec<Value> {
    builder.inline(&callee.function, args, callee.capture, callee.array)
}

fn select(builder: &mut Builder, args: &[Value], faults: &[Option<Value>]) -> Value {
    if faults[1].or(faults[2]).is_some() {
        let none = builder.no_fault();
        let chosen = builder.define(FAULT, Op::Select(args[0], faults[1].unwrap_or(none), faults[2].unwrap_or(none)));
        builder.raise(chosen);
    }
    builder.define(builder.function.ty(args[1]), Op::Select(args[0], args[1], args[2]))
}
