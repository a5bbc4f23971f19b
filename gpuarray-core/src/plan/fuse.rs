//! Inlines a kernel's closures into single functions. Runs only when a kernel is first compiled.

use super::step::{Kernel, Reducer, Term};
use crate::element::{Scalar, Type};
use crate::ir::{Builder, Compare, FAULT, Function, Op, Stmt, Value};

/// A kernel as plain functions, which share one numbering of captures and arrays.
pub struct Fused {
    /// From one element of each input to one of each result.
    pub map: Function,
    pub fold: Option<Fold>,
    pub captures: Vec<Type>,
    /// The element types of the arrays that the functions index.
    pub arrays: Vec<Type>,
}

pub struct Fold {
    /// From the results for a run of elements, then those for the run after it, to those for both.
    pub combine: Function,
    /// From the results for all the elements to the outputs.
    pub finish: Function,
}

/// The captures and arrays that have been numbered so far.
#[derive(Default)]
struct Bindings {
    captures: Vec<Type>,
    arrays: Vec<Type>,
}

/// A function, and where its captures and arrays start.
struct Bound<'a>(&'a Function, u32, u32);

impl Bound<'_> {
    fn call(&self, builder: &mut Builder, args: &[Value]) -> Option<Value> {
        builder.inline(self.0, args, self.1, self.2).pop()
    }
}

impl Bindings {
    fn bind<'a>(&mut self, function: &'a Function) -> Bound<'a> {
        let bound = Bound(function, self.captures.len() as u32, self.arrays.len() as u32);
        self.captures.extend(&function.captures);
        self.arrays.extend(&function.arrays);
        bound
    }

    fn capture(&mut self, builder: &mut Builder, ty: Type) -> Value {
        self.captures.push(ty);
        builder.define(ty, Op::Capture(self.captures.len() as u32 - 1))
    }

    fn finish(&self, builder: Builder, results: Vec<Value>) -> Function {
        Function { captures: self.captures.clone(), arrays: self.arrays.clone(), ..builder.finish(results) }
    }
}

impl Kernel {
    pub fn fuse(&self) -> Fused {
        let mut bindings = Bindings::default();
        let fold = self.reduces().then(|| fuse_fold(&self.reducers, &mut bindings));
        let map = self.fuse_map(&mut bindings);
        Fused { map, fold, captures: bindings.captures, arrays: bindings.arrays }
    }

    /// Which terms count whatever the masks say: all but those that only feed a side of a `select`.
    fn unconditional(&self) -> Vec<bool> {
        let mut always = vec![self.writes_arrays(); self.terms.len()];
        self.results.iter().for_each(|&term| always[term as usize] = true);
        for (k, term) in self.terms.iter().enumerate().rev() {
            let operands = self.operands_of(term);
            let needed = if matches!(term, Term::Select(_)) { &operands[..1] } else { operands };
            if always[k] {
                needed.iter().for_each(|&operand| always[operand as usize] = true);
            }
        }
        always
    }

    /// Both sides of a `select` are computed. So that only the chosen side can fault, a conditional
    /// term's fault is set aside as a value, chosen like any other, and raised by the `select`.
    fn fuse_map(&self, bindings: &mut Bindings) -> Function {
        let mut builder = Builder::default();
        let inputs: Vec<Value> = self.inputs.iter().map(|input| builder.param(input.ty())).collect();
        let (mut values, mut deferred) = (Vec::<Option<Value>>::new(), Vec::<Option<Value>>::new());
        for (term, always) in self.terms.iter().zip(self.unconditional()) {
            let operands = self.operands_of(term);
            let args: Vec<Value> = operands.iter().filter_map(|&k| values[k as usize]).collect();
            let faults: Vec<Option<Value>> = operands.iter().map(|&k| deferred[k as usize]).collect();
            let may_fault =
                faults.iter().any(Option::is_some) || matches!(term, Term::Call(f, _) if f.summary.may_fault);
            let before = (may_fault && !always).then(|| builder.define(FAULT, Op::Fault));
            values.push(match term {
                Term::Input(k) => Some(inputs[*k as usize]),
                Term::Uniform(ty) => Some(bindings.capture(&mut builder, *ty)),
                Term::Call(function, _) => {
                    faults.iter().flatten().for_each(|&fault| raise(&mut builder, fault));
                    bindings.bind(function).call(&mut builder, &args)
                }
                Term::Select(_) => Some(select(&mut builder, &args, &faults)),
            });
            deferred.push(before.map(|before| {
                let own = builder.define(FAULT, Op::Fault);
                builder.push(Stmt::SetFault(before));
                own
            }));
        }
        bindings.finish(builder, self.results.iter().filter_map(|&term| values[term as usize]).collect())
    }
}

fn select(builder: &mut Builder, args: &[Value], faults: &[Option<Value>]) -> Value {
    if let Some(fault) = faults[0] {
        raise(builder, fault);
    }
    if faults[1].or(faults[2]).is_some() {
        let zeros = [Scalar::U32, Scalar::U64, Scalar::U64].map(|scalar| builder.constant(scalar, 0));
        let none = builder.define(FAULT, Op::Make(zeros[..].into()));
        let chosen = builder.define(FAULT, Op::Select(args[0], faults[1].unwrap_or(none), faults[2].unwrap_or(none)));
        raise(builder, chosen);
    }
    builder.define(builder.function.ty(args[1]), Op::Select(args[0], args[1], args[2]))
}

fn raise(builder: &mut Builder, fault: Value) {
    let [site, index, len] = [0, 1, 2].map(|k| builder.part(fault, k));
    let none = builder.constant(Scalar::U32, 0);
    let ok = builder.define(Type::BOOL, Op::Compare(Compare::Eq, site, none));
    builder.push(Stmt::Check { ok, site, index, len });
}

fn fuse_fold(reducers: &[Reducer], bindings: &mut Bindings) -> Fold {
    let (mut combine, mut finish) = (Builder::default(), Builder::default());
    let params =
        |builder: &mut Builder| reducers.iter().map(|reducer| builder.param(reducer.accumulator())).collect::<Vec<_>>();
    let (left, right, totals) = (params(&mut combine), params(&mut combine), params(&mut finish));
    let (mut combined, mut outputs) = (Vec::new(), Vec::new());
    for (k, reducer) in reducers.iter().enumerate() {
        let operator = bindings.bind(&reducer.combine);
        combined.extend(operator.call(&mut combine, &[left[k], right[k]]));
        let mut total = Some(totals[k]);
        if reducer.has_init {
            let init = bindings.capture(&mut finish, reducer.accumulator());
            total = operator.call(&mut finish, &[init, totals[k]]);
        }
        if let Some(last) = &reducer.finish {
            total = bindings.bind(last).call(&mut finish, total.as_slice());
        }
        outputs.extend(total);
    }
    Fold { combine: bindings.finish(combine, combined), finish: bindings.finish(finish, outputs) }
}
