//! `GPUARRAY_CHECK_NAN`, under which an operation that makes a NaN from other numbers is a fault.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::{Node, Reduction};
use crate::device::is_switched_on;
use crate::device::site::{self, Cause, Site};
use crate::element::{Type, Word, Words};
use crate::error::Caller;
use crate::ir::{Binary, Builder, Interned, Op, Value, has_floats};
use crate::layout::Shape;
use crate::lock;
use crate::step::ReduceKind;
use crate::trace::Closure;

#[inline]
pub(super) fn checks_nan() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| is_switched_on("GPUARRAY_CHECK_NAN"));
    *IS_ON
}

fn site_word(at: Caller) -> Word {
    u64::from(site::register(&[Site { cause: Cause::Panic("this operation made a NaN from other numbers"), at }]))
        .to_le_bytes()
}

/// Gives a function of the line `at` the check, if that is switched on.
#[inline]
pub(crate) fn add_nan_check(function: &mut Interned, captures: &mut Words, at: Caller) {
    static CHECKED: LazyLock<Mutex<FxHashMap<Interned, Option<Interned>>>> = LazyLock::new(Mutex::default);
    if checks_nan()
        && let Some(checked) =
            *lock(&CHECKED).entry(*function).or_insert_with(|| function.checking_nan().map(|it| it.intern()))
    {
        *function = checked;
        captures.push(site_word(at));
    }
}

fn closure(params: &[Type], captures: Words, body: impl FnOnce(&mut Builder, &[Value]) -> Value) -> Closure {
    let mut builder = Builder::default();
    builder.function.captures = vec![Type::U32; captures.len()];
    let params: Vec<Value> = params.iter().map(|&ty| builder.param(ty)).collect();
    let result = body(&mut builder, &params);
    Closure { function: builder.finish(vec![result]).intern(), captures, arrays: Vec::new() }
}

/// The result of a library call, which faults where it has a NaN unless an input has one.
pub(super) fn checked_result(result: Arc<Node>, at: Caller) -> Arc<Node> {
    if !has_floats(result.ty) {
        return result;
    }
    let map =
        |closure, operands: &[Arc<Node>]| Node::map(closure, operands.iter().cloned(), at).expect("the operands fit");
    let either = || {
        closure(&[Type::BOOL; 2], Words::new(), |it, args| {
            it.define(Type::BOOL, Op::Binary(Binary::Or, args[0], args[1]))
        })
    };
    let has_nan = |input: &Arc<Node>| {
        let each = map(closure(&[input.ty], Words::new(), |it, args| it.has_nan(args[0])), std::slice::from_ref(input));
        let any = Reduction { axis: None, combine: either(), kind: ReduceKind::Commutes, init: None, finish: None };
        Node::reduce(each, any, (Shape::default(), Type::BOOL), at)
    };
    let excused =
        result.operands.iter().map(has_nan).reduce(|a, b| map(either(), &[a, b])).expect("a library call has inputs");
    let check = closure(&[result.ty, Type::BOOL], smallvec::smallvec![site_word(at)], |it, args| {
        let site = it.define(Type::U32, Op::Capture(0));
        it.check_nan(args[0], args[1], site);
        args[0]
    });
    map(check, &[result, excused])
}
