//! The methods of iterators: the adaptors, and the loops that consume them.

use std::rc::Rc;

use super::conversions::{from_scalars, scalars};
use super::ordering::is_less;
use super::{Invocation, Method as M};
use crate::element::{Scalar, Type};
use crate::ir::Binary;
use crate::trace::iterator::{Adaptor, Source};
use crate::trace::op::arithmetic;
use crate::trace::{Handle, Sym};

pub fn trace(call: Invocation) -> Option<Handle> {
    let source = Source::of(call.args[0]);
    let adaptor = match call.method {
        M::into_iter | M::copied | M::cloned => return Some(call.args[0]),
        M::rev => return source.reversed().map(Handle::from),
        M::skip => Adaptor::Skip(call.sym(1)),
        M::take => Adaptor::Take(call.sym(1)),
        M::step_by => Adaptor::StepBy(call.sym(1).ne(0).or_fault("assertion failed: step != 0").select(call.sym(1), 1)),
        M::enumerate => Adaptor::Enumerate,
        M::zip => Adaptor::Zip(Rc::new(Source::of(call.args[1]))),
        M::map => Adaptor::Map(call.function()),
        M::filter => Adaptor::Filter(call.function()),
        M::filter_map => Adaptor::FilterMap(call.function()),
        M::take_while => Adaptor::TakeWhile(call.function()),
        M::for_each => {
            source.each(|item, _| _ = call.function().call(&[item]));
            return Some(Handle::Unit);
        }
        _ => return consume(call, &source).map(Handle::from),
    };
    Some(source.adapted(adaptor).into())
}

fn fold(source: &Source, start: Sym, step: impl FnOnce(Sym, Handle) -> Sym) -> Sym {
    let total = Handle::variable(start);
    source.each(|item, _| total.store(step(total.sym(), item)));
    total.sym()
}

/// A sum or a product. Rust starts a sum of floats from -0, and takes halves in `f32`.
fn total(source: &Source, op: Binary, ty: Type) -> Sym {
    let start = match (ty.scalar(), op) {
        (Some(scalar), _) => Sym::number(scalar, if op == Binary::Add { -0.0 } else { 1.0 }).widen(),
        (None, Binary::Add) => Sym::zero(ty),
        (None, _) => {
            let (zeros, is_complex) = (scalars(Sym::zero(ty)).into_iter(), ty.complex_part().is_some());
            from_scalars(
                ty,
                &mut zeros.enumerate().map(|(k, zero)| if is_complex && k > 0 { zero } else { zero.like(1.0) }),
            )
        }
    };
    let widen = |item: Sym| if ty.scalar().is_some() { item.widen() } else { item };
    let total = fold(source, start, |total, item| arithmetic(op, total, widen(item.sym())));
    ty.scalar().map_or(total, |scalar| total.cast(scalar))
}

/// An `Option` of the items, joined by `step` from the first on.
fn reduce(source: &Source, result: Type, step: impl FnOnce(Sym, Sym) -> Sym) -> Sym {
    let (has_any, best) = (Handle::variable(Sym::boolean(false)), Handle::variable(Sym::zero(result.held())));
    source.each(|item, _| {
        let item = item.sym();
        best.store(has_any.sym().replace(item, || step(best.sym(), item)));
        has_any.store(Sym::boolean(true));
    });
    has_any.sym().then_some(result, best.sym())
}

/// The first item for which `test` gives a true `[fits, value]`, as an `Option` of that value.
fn search(source: &Source, held: Type, test: impl FnOnce(Handle) -> [Sym; 2]) -> [Sym; 2] {
    let (is_found, found) = (Handle::variable(Sym::boolean(false)), Handle::variable(Sym::zero(held)));
    source.each(|item, join| {
        let [fits, value] = test(item);
        fits.when(|| {
            is_found.store(Sym::boolean(true));
            found.store(value);
            join.leave();
        });
    });
    [is_found.sym(), found.sym()]
}

fn consume(call: Invocation, source: &Source) -> Option<Sym> {
    let result = call.result();
    // Of equal items, the least is the first and the greatest is the last.
    let wants_least = matches!(call.method, M::min | M::min_by | M::min_by_key);
    let takes_later = |later_is_less: Sym| if wants_least { later_is_less } else { !later_is_less };
    let optional = |[is_found, value]: [Sym; 2]| is_found.then_some(result, value);
    Some(match call.method {
        M::fold => fold(source, call.sym(1), |total, item| call.function().give([total.into(), item])),
        M::sum => total(source, Binary::Add, result),
        M::product => total(source, Binary::Mul, result),
        M::count => fold(source, Sym::zero(result), |count, _| count + 1),
        M::reduce => reduce(source, result, |total, item| call.function().give([total, item])),
        M::last => reduce(source, result, |_, item| item),
        M::min | M::max => reduce(source, result, |best, item| takes_later(is_less(item, best)).select(item, best)),
        M::min_by | M::max_by => reduce(source, result, |best, item| {
            takes_later(call.function().give([best, item]).part(0).gt(0)).select(item, best)
        }),
        M::min_by_key | M::max_by_key => {
            let has_any = Handle::variable(Sym::boolean(false));
            let [best_key, best] = [call.function().result()?, result.held()].map(|ty| Handle::variable(Sym::zero(ty)));
            source.each(|item, _| {
                let key = call.function().give([item]);
                (!has_any.sym() | takes_later(is_less(key, best_key.sym()))).when(|| {
                    best_key.store(key);
                    best.store(item.sym());
                });
                has_any.store(Sym::boolean(true));
            });
            optional([has_any.sym(), best.sym()])
        }
        M::any => search(source, Type::BOOL, |item| [call.function().give([item]); 2])[0],
        M::all => !search(source, Type::BOOL, |item| [!call.function().give([item]); 2])[0],
        M::find => optional(search(source, result.held(), |item| [call.function().give([item]), item.sym()])),
        M::position => optional(search(&source.clone().adapted(Adaptor::Enumerate), Scalar::U64.ty(), |pair| {
            [call.function().give([pair.position(1, false)]), pair.position(0, false).sym()]
        })),
        _ => return None,
    })
}
