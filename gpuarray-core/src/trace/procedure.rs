//! What a `#[program]` has beyond a closure: parameters, temporary arrays, and loops that become kernels.
//!
//! The whole program is recorded as one function, which the host runs. Nothing about its arguments is known
//! meanwhile, so the one recording serves every call, and can be exported.

use super::iterator::Source;
use super::program::{ArrayKind, Names, ParFor, Parameter, Passing, Procedure, ProgramArray};
use super::span::Span;
use super::tracer::{Tracer, record, with};
use super::{ArrayMut, ArrayRef, Handle, Iter, Join, Sym, Traceable, Val};
use crate::element::{Element, Integer, Scalar, Type, check_element};
use crate::error::Caller;
use crate::ir::{Action, Binary, Op, Opening, Place, Root, Stmt, Value, Var};
use crate::{Error, Result};

/// The state of a program's recording.
#[derive(Default)]
pub(super) struct Draft {
    parameters: Vec<Parameter>,
    /// The variable for each `&mut` scalar.
    updated: Vec<Handle>,
    arrays: Vec<ProgramArray>,
    kernels: Vec<ParFor>,
    names: Names,
    /// In a `par_for`, the first of its own variables.
    parallel: Option<u32>,
}

fn drafting<R>(action: impl FnOnce(&mut Draft) -> R) -> R {
    with(|tracer| action(tracer.draft.as_mut().expect("a program is being traced")))
}

fn act(action: Action, result: Type, operands: &[Value]) -> Value {
    with(|tracer| tracer.act(action, result, operands))
}

/// Records a program, whose `body` starts by declaring its parameters in order.
pub fn procedure<R: Traceable>(
    name: &'static str,
    doc: &'static str,
    at: Caller,
    body: fn() -> Val<R>,
) -> Result<Procedure> {
    let mut ending = None;
    let (closure, _) = record(&[], at, &mut |_| {
        with(|tracer| tracer.draft = Some(Box::default()));
        let given = body();
        let mut results: Vec<Sym> = drafting(|draft| draft.updated.clone()).into_iter().map(Handle::sym).collect();
        results.extend(R::TRACED.map(|_| given.0.sym()));
        ending = with(|tracer| Some((tracer.draft.take()?, tracer.sites.clone())));
        results.into_iter().collect()
    })?;
    let (draft, sites) = ending.expect("the draft is there to the end");
    let Draft { parameters, arrays, kernels, names, .. } = *draft;
    Ok(Procedure {
        name,
        doc,
        at,
        parameters,
        result: R::TRACED,
        host: closure.function,
        arrays,
        kernels,
        names,
        sites,
    })
}

fn parameter(name: &'static str, ty: Type, passing: Passing) -> Sym {
    let given = if let Passing::Slice(_) = passing { Type::U64 } else { ty };
    let value = with(|tracer| tracer.builder.param(given));
    drafting(|draft| draft.parameters.push(Parameter { name, ty, passing }));
    Sym(value)
}

fn array(ty: Type, len: Sym, kind: ArrayKind) -> Handle {
    with(|tracer| check_element(ty, tracer.here).unwrap_or_else(|error| tracer.fail_with(error)));
    drafting(|draft| draft.arrays.push(ProgramArray { name: None, ty, len: len.0, kind }));
    Handle::line(ty, len)
}

fn slice(name: &'static str, ty: Type, kind: ArrayKind) -> Handle {
    let number = drafting(|draft| draft.arrays.len() as u32);
    let handle = array(ty, parameter(name, ty, Passing::Slice(number)), kind);
    named(handle, name);
    handle
}

pub fn input_slice<T: Element>(name: &'static str) -> Val<ArrayRef<T, 1>> {
    Val::new(slice(name, T::TYPE, ArrayKind::Input).read_only())
}

pub fn output_slice<T: Element>(name: &'static str) -> Val<ArrayMut<T, 1>> {
    Val::new(slice(name, T::TYPE, ArrayKind::Output))
}

pub fn input_scalar<T: Element>(name: &'static str) -> Val<T> {
    Val::new(parameter(name, T::TYPE, Passing::Value))
}

pub fn output_scalar<T: Element>(name: &'static str) -> Val<T> {
    let variable = Handle::variable(parameter(name, T::TYPE, Passing::Updated));
    drafting(|draft| draft.updated.push(variable));
    Val::new(variable)
}

/// Notes what the user calls a value, a variable or an array. The first name stays.
pub fn named(handle: Handle, name: &'static str) {
    let root = match handle {
        Handle::Unit | Handle::Object(_) => return,
        Handle::Array(array) => {
            return drafting(|draft| {
                draft.arrays.get_mut(array as usize).map_or((), |array| _ = array.name.get_or_insert(name))
            });
        }
        Handle::Value(value) => Root::Value(value),
        Handle::Place(..) => match handle.place() {
            Place { root: root @ Root::Var(_), path } if path.is_empty() => root,
            _ => return,
        },
    };
    drafting(|draft| _ = draft.names.entry(root).or_insert(name));
}

/// Fails the recording unless it is at the host's level of a program. `what` is said not to work elsewhere.
fn on_host(what: &str, advice: &str) -> bool {
    with(|tracer| {
        let refusal = match tracer.draft.as_ref().map(|draft| draft.parallel) {
            Some(None) => return true,
            Some(Some(_)) => format!("{what} inside a `par_for`, which runs on the device; {advice}"),
            None => format!("{what} outside a `#[program]`"),
        };
        tracer.fail(Error::unsupported, &refusal);
        false
    })
}

pub(crate) fn temporary(ty: Type, len: Sym) -> Handle {
    if !on_host("`temporary` cannot allocate", "allocate before it, or use a local array `[0; K]`") {
        return Handle::line(ty, len);
    }
    super::arrays::check_zero_is_value(ty);
    let number = drafting(|draft| draft.arrays.len() as u32);
    act(Action::Allocate(number), Type::BOOL, &[len.0]);
    array(ty, len, ArrayKind::Temporary)
}

/// `std::mem::swap` of two arrays.
pub(super) fn swap(a: u32, b: u32) -> Handle {
    if !on_host("`swap` cannot exchange arrays", "swap them after it") {
        return Handle::Unit;
    }
    let length = |draft: &Draft, k: u32| {
        draft.arrays.get(k as usize).filter(|array| array.kind == ArrayKind::Temporary).map(|array| array.len)
    };
    let [Some(first), Some(second)] = drafting(|draft| [a, b].map(|k| length(draft, k))) else {
        with(|tracer| tracer.fail(Error::unsupported, "of arrays, `swap` can exchange only two from `temporary`"));
        return Handle::Unit;
    };
    if first != second {
        Sym(first).eq(Sym(second)).or_fault("`swap` needs two arrays of one length");
    }
    act(Action::Swap(a, b), Type::BOOL, &[]);
    Handle::Unit
}

impl Tracer {
    fn act(&mut self, action: Action, result: Type, operands: &[Value]) -> Value {
        self.builder.define(result, Op::Host(action, operands.into()))
    }

    pub(super) fn is_on_host(&self) -> bool {
        self.draft.as_ref().is_some_and(|draft| draft.parallel.is_none())
    }

    /// Reads a place in a program. The host asks for a whole element.
    pub(super) fn load_in_program(&mut self, mut place: Place) -> Value {
        if let (Root::Element { array, offset }, true) = (place.root, self.is_on_host()) {
            place.root =
                Root::Value(self.act(Action::Read(array), self.builder.function.root_type(place.root), &[offset]));
        }
        self.builder.load(place)
    }

    /// Writes to a place in a program. The host writes a whole element.
    pub(super) fn store_in_program(&mut self, place: Place, mut value: Value) {
        match (place.root, self.draft.as_ref().and_then(|draft| draft.parallel)) {
            (Root::Var(var), Some(first_own)) if var.0 < first_own => {
                let rule = "a `par_for` cannot assign to a variable from outside it, since its rounds run at once";
                self.fail(Error::unsupported, &format!("{rule}; write to an array, with `atomic_add` if need be"));
            }
            (Root::Element { array, offset }, None) => {
                if !place.path.is_empty() {
                    let element = self.load_in_program(place.root.into());
                    let copy = Root::Var(self.builder.var(self.builder.function.ty(element)));
                    self.builder.push(Stmt::Store(copy.into(), element));
                    self.builder.push(Stmt::Store(Place { root: copy, ..place }, value));
                    value = self.builder.load(copy.into());
                }
                self.act(Action::Write(array), Type::BOOL, &[offset, value]);
            }
            _ => self.builder.push(Stmt::Store(place, value)),
        }
    }
}

/// A `par_for` whose body is being recorded.
pub struct Parallel(Rounds);

enum Rounds {
    Kernel {
        count: Sym,
        at: Caller,
    },
    /// It is inside another.
    Loop(Join<()>),
}

impl Parallel {
    /// Opens the body, and gives the number of its round.
    fn begin(count: Sym) -> (Parallel, Sym) {
        if !with(|tracer| tracer.is_on_host()) {
            let (join, round) = Source::range(Span::Plain(count.like(0.0), count)).begin();
            return (Parallel(Rounds::Loop(join)), round.sym());
        }
        let (round, at) = with(|tracer| {
            let (first_own, label) = (tracer.builder.function.vars.len() as u32, tracer.builder.label());
            tracer.draft.as_mut().expect("a program is being traced").parallel = Some(first_own);
            tracer.open(Opening::Scope(label));
            (Sym(tracer.builder.define(Type::U64, Op::Param(0))), tracer.here)
        });
        round.promise((0, count.range().1 - 1));
        (Parallel(Rounds::Kernel { count, at }), round)
    }

    pub fn over_range<T: Integer>(range: Val<Iter<T>>) -> (Parallel, Val<T>) {
        let (parallel, item) = match Source::of(range.0) {
            Source::Indexed(span, item) if with(|tracer| tracer.is_on_host()) && !span.is_endless() => {
                let (parallel, round) = Parallel::begin(span.count());
                (parallel, item(span.item(round)))
            }
            source => {
                if with(|tracer| tracer.is_on_host()) {
                    let advice =
                        "a `par_for` runs over a range, with `rev`, `skip` and `step_by`; do the rest in its body";
                    with(|tracer| tracer.fail(Error::unsupported, advice));
                }
                let (join, item) = source.begin();
                (Parallel(Rounds::Loop(join)), item)
            }
        };
        (parallel, Val::new(item))
    }

    /// Over each index of a shape, in row-major order.
    pub fn over_shape<const N: usize>(shape: Val<[usize; N]>) -> (Parallel, Val<[usize; N]>) {
        let lengths: [Sym; N] = shape.0.sym().parts();
        let count = lengths[1..].iter().fold(lengths[0], |count, &len| {
            count.binary(Binary::MulHigh, len).eq(0).or_fault("the shape of a `par_for` has over 2^64 - 1 indices");
            count * len
        });
        let (parallel, mut rest) = Parallel::begin(count);
        let mut index = lengths;
        for axis in (1..N).rev() {
            (index[axis], rest) = (rest % lengths[axis], rest / lengths[axis]);
        }
        index[0] = rest;
        (parallel, Val::new(Sym::make(Type::array(Scalar::U64.ty(), N), index)))
    }

    pub fn end(self) -> Val<()> {
        let (count, at) = match self.0 {
            Rounds::Loop(join) => return join.end(),
            Rounds::Kernel { count, at } => (count, at),
        };
        with(|tracer| {
            tracer.leave_block();
            let draft = tracer.draft.as_mut().expect("a program is being traced");
            let first_own = draft.parallel.take().expect("a `par_for` is open");
            let outlined = tracer.builder.outline(first_own);
            let is_own = |root: &Root| matches!(root, Root::Var(var) if var.0 >= first_own);
            let mut names: Names = draft
                .names
                .iter()
                .filter(|(root, _)| matches!(root, Root::Value(_)))
                .map(|(root, name)| (*root, *name))
                .collect();
            for (root, name) in draft.names.extract_if(|root, _| is_own(root)) {
                let Root::Var(var) = root else { continue };
                names.insert(Root::Var(Var(var.0 - first_own)), name);
            }
            names.extend(
                outlined
                    .variables
                    .iter()
                    .filter_map(|&(var, value)| Some((Root::Value(value), *draft.names.get(&Root::Var(var))?))),
            );
            let (number, operands) = (draft.kernels.len() as u32, [&[count.0][..], &outlined.captures].concat());
            draft.kernels.push(ParFor { at, function: outlined.function.intern(), arrays: outlined.arrays, names });
            tracer.act(Action::Launch(number), Type::BOOL, &operands);
        });
        super::unit()
    }
}
