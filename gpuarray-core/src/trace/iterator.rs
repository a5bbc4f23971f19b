//! Iterators. A chain of adaptors is only a description until something consumes it, and then becomes one loop.
//!
//! A range or an array has one counter, through any `rev`, `skip` or `step_by`. `zip` and `enumerate` share it if it counts up
//! from zero. Otherwise each adaptor asks the one before it for an item, as Rust's do, so closures run in Rust's order.

use std::rc::Rc;

use super::functions::Callable;
use super::object::Object;
use super::span::Span;
use super::tracer::with;
use super::{Handle, Join, Sym, Val, arrays};
use crate::Error;
use crate::element::Scalar;
use crate::ir::{Binary, Part};

#[derive(Clone)]
pub(super) enum Source {
    /// A span, and what each of its values stands for. That has no effects, so values may be left out.
    Indexed(Span, Rc<dyn Fn(Sym) -> Handle>),
    Adapted(Adaptor, Rc<Source>),
}

#[derive(Clone)]
pub(super) enum Adaptor {
    Map(Callable),
    Filter(Callable),
    FilterMap(Callable),
    TakeWhile(Callable),
    /// The other iterator, whose items come second.
    Zip(Rc<Source>),
    Enumerate,
    /// Each of these three has a `u64`.
    Skip(Sym),
    Take(Sym),
    StepBy(Sym),
}

/// The loops that an adaptor leaves when there are no more items, and goes round when it drops one.
#[derive(Clone, Copy)]
struct Loops<'a> {
    outer: &'a Join<()>,
    inner: &'a Join<()>,
}

/// Records the code that gets the next item, at the start of a loop's body.
type Next = Box<dyn FnOnce(Loops) -> Handle>;

fn number(value: u64) -> Sym {
    Sym::bits(Scalar::U64, value)
}

fn refuse(why: &str) {
    with(|tracer| tracer.fail(Error::unsupported, why));
}

impl From<Source> for Handle {
    fn from(source: Source) -> Handle {
        Object::Iterator(Rc::new(source)).into()
    }
}

impl Source {
    pub fn range(span: Span) -> Source {
        Source::Indexed(span, Rc::new(Handle::from))
    }

    /// The items of an array, which are places if it is one.
    pub fn items(array: Handle, are_places: bool) -> Source {
        let len = if let Handle::Array(array) = array {
            arrays::extent(array, 0)
        } else {
            number(array.ty().part_count() as u64)
        };
        let item = move |k: Sym| match array {
            Handle::Array(_) => arrays::element(array, k.into()).value(),
            _ if are_places => array.part(Part::Indexed(k.0)),
            _ => array.part(Part::Indexed(k.0)).value(),
        };
        Source::Indexed(Span::Plain(number(0), len), Rc::new(item))
    }

    /// What a `for` loop over `iterable` visits.
    pub fn of(iterable: Handle) -> Source {
        match iterable.object() {
            Some(Object::Iterator(source)) => (*source).clone(),
            _ => Source::items(iterable.value(), false),
        }
    }

    pub fn adapted(self, adaptor: Adaptor) -> Source {
        match (self, adaptor) {
            (Source::Indexed(span, item), Adaptor::Skip(count)) => Source::Indexed(span.skip(count), item),
            (Source::Indexed(span, item), Adaptor::StepBy(step)) => Source::Indexed(span.step_by(step), item),
            (Source::Indexed(span, item), Adaptor::Enumerate) if span.starts_at_zero() => {
                Source::Indexed(span, Rc::new(move |k| Handle::pair([k.cast(Scalar::U64).into(), item(k)])))
            }
            (Source::Indexed(span, first), Adaptor::Zip(other))
                if span.starts_at_zero() && matches!(*other, Source::Indexed(span, _) if span.starts_at_zero()) =>
            {
                let Source::Indexed(its_span, second) = (*other).clone() else { unreachable!("it was just matched") };
                let pair =
                    move |k: Sym| Handle::pair([first(k.cast(span.scalar())), second(k.cast(its_span.scalar()))]);
                let counts = [span.count(), its_span.count()];
                let known = counts[0].known().zip(counts[1].known()).map(|(a, b)| number(a.min(b) as u64));
                let count = known.unwrap_or_else(|| counts[0].binary(Binary::Min, counts[1]));
                Source::Indexed(Span::Plain(number(0), count), Rc::new(pair))
            }
            // Rust leaves it open whether the first makes one item too many. That could fault, so here it does not.
            (source @ Source::Adapted(..), Adaptor::Zip(other)) if other.count().is_some() => {
                let first = Source::Adapted(Adaptor::Take(other.count().expect("it was just found")), Rc::new(source));
                Source::Adapted(Adaptor::Zip(other), Rc::new(first))
            }
            (source, adaptor) => Source::Adapted(adaptor, Rc::new(source)),
        }
    }

    /// How many items it has, as a `u64`, if that is known before they are made.
    fn count(&self) -> Option<Sym> {
        let (adaptor, count) = match self {
            Source::Indexed(span, _) => return (!span.is_endless()).then(|| span.count()),
            Source::Adapted(adaptor, source) => (adaptor, source.count()?),
        };
        match *adaptor {
            Adaptor::Map(_) | Adaptor::Enumerate => Some(count),
            Adaptor::Zip(ref other) => Some(count.binary(Binary::Min, other.count()?)),
            Adaptor::Skip(skipped) => Some(count - count.binary(Binary::Min, skipped)),
            Adaptor::Take(most) => Some(count.binary(Binary::Min, most)),
            Adaptor::StepBy(step) => Some(count.ne(0).select((count - 1) / step + 1, 0)),
            Adaptor::Filter(_) | Adaptor::FilterMap(_) | Adaptor::TakeWhile(_) => None,
        }
    }

    /// The most items that it can have, if that is known.
    fn most(&self) -> Option<i128> {
        match self {
            Source::Indexed(..) => Some(self.count()?.range().1).filter(|&most| most < u64::MAX.into()),
            Source::Adapted(Adaptor::Zip(other), source) => source.most().into_iter().chain(other.most()).min(),
            Source::Adapted(Adaptor::Take(most), source) => source.most().into_iter().chain([most.range().1]).min(),
            Source::Adapted(_, source) => source.most(),
        }
    }

    /// Whether it may drop an item, and go on to the next.
    fn drops_items(&self) -> bool {
        let Source::Adapted(adaptor, source) = self else { return false };
        matches!(adaptor, Adaptor::Filter(_) | Adaptor::FilterMap(_) | Adaptor::Skip(_) | Adaptor::StepBy(_))
            || source.drops_items()
    }

    /// The same items backwards. Gives `None` where Rust has no `rev` either.
    pub fn reversed(&self) -> Option<Source> {
        let (adaptor, source) = match self {
            Source::Indexed(span, item) => {
                return (!span.is_endless()).then(|| Source::Indexed(span.rev(), item.clone()));
            }
            Source::Adapted(adaptor, source) => (adaptor, source),
        };
        let trimmed =
            |source: &Source, kept: Sym| Some(source.reversed()?.adapted(Adaptor::Skip(source.count()? - kept)));
        Some(match adaptor {
            Adaptor::Map(_) | Adaptor::Filter(_) | Adaptor::FilterMap(_) => source.reversed()?.adapted(adaptor.clone()),
            Adaptor::Zip(other) => {
                let count = self.count()?;
                trimmed(source, count)?.adapted(Adaptor::Zip(Rc::new(trimmed(other, count)?)))
            }
            Adaptor::Enumerate => {
                let numbers = Source::range(Span::Plain(number(0), source.count()?).rev());
                numbers.adapted(Adaptor::Zip(Rc::new(source.reversed()?)))
            }
            Adaptor::Skip(_) => source.reversed()?.adapted(Adaptor::Take(self.count()?)),
            Adaptor::Take(_) => trimmed(source, self.count()?)?,
            &Adaptor::StepBy(step) => {
                let last = (source.count()? - 1) % step;
                source.reversed()?.adapted(Adaptor::Skip(last)).adapted(Adaptor::StepBy(step))
            }
            Adaptor::TakeWhile(_) => return None,
        })
    }

    /// Declares its counters, ahead of the loop. They are stored before an item is used, so `continue` works.
    fn start(&self) -> Next {
        let (adaptor, source, next) = match self.clone() {
            Source::Indexed(span, item) => {
                let next = span.start();
                return Box::new(move |loops| item(next(loops.outer)));
            }
            Source::Adapted(adaptor, source) => (adaptor, source.clone(), source.start()),
        };
        let drop_unless = |keep: Sym, loops: Loops| (!keep).when(|| loops.inner.again());
        let counter = Handle::variable;
        match adaptor {
            Adaptor::Map(function) => Box::new(move |loops| function.call(&[next(loops)])),
            Adaptor::Filter(test) => Box::new(move |loops| {
                let item = next(loops);
                drop_unless(test.give([item]), loops);
                item
            }),
            Adaptor::FilterMap(function) => Box::new(move |loops| {
                let [is_some, value] = function.give([next(loops)]).split_option();
                drop_unless(is_some, loops);
                value.into()
            }),
            Adaptor::TakeWhile(test) => Box::new(move |loops| {
                let item = next(loops);
                loops.outer.leave_unless(Val::new(test.give([item])));
                item
            }),
            Adaptor::Zip(other) => {
                let second = if other.drops_items() { in_own_loop(other.start()) } else { other.start() };
                Box::new(move |loops| Handle::pair([next(loops), second(loops)]))
            }
            Adaptor::Enumerate => {
                let (count, most) = (counter(number(0)), source.most());
                Box::new(move |loops| {
                    let (item, k) = (next(loops), count.sym());
                    most.into_iter().for_each(|most| k.promise((0, most - 1)));
                    count.store(k + 1);
                    Handle::pair([k.into(), item])
                })
            }
            Adaptor::Take(most) => {
                let left = counter(most);
                Box::new(move |loops| {
                    loops.outer.leave_unless(Val::new(left.sym().ne(0)));
                    let item = next(loops);
                    left.store(left.sym() - 1);
                    item
                })
            }
            Adaptor::Skip(_) | Adaptor::StepBy(_) => {
                let (to_drop, between) = match adaptor {
                    Adaptor::Skip(count) => (counter(count), number(0)),
                    Adaptor::StepBy(step) => (counter(number(0)), step - 1),
                    _ => unreachable!("it is one of the two"),
                };
                Box::new(move |loops| {
                    let (item, left) = (next(loops), to_drop.sym());
                    to_drop.store(left.eq(0).select(between, left - 1));
                    drop_unless(left.eq(0), loops);
                    item
                })
            }
        }
    }

    /// Opens the loop, and gives its item.
    pub fn begin(&self) -> (Join<()>, Handle) {
        let (next, join) = (self.start(), Join::repeat());
        let item = next(Loops { outer: &join, inner: &join });
        (join, item)
    }

    /// Records a loop whose body is `each`.
    pub fn each(&self, each: impl FnOnce(Handle, &Join<()>)) {
        let (join, item) = self.begin();
        each(item, &join);
        join.end();
    }
}

/// The same in a loop of its own, so that dropping an item does not also drop the one that it is zipped with.
fn in_own_loop(next: Next) -> Next {
    Box::new(move |loops| {
        let inner = Join::repeat();
        let item = next(Loops { inner: &inner, ..loops });
        if !matches!(item, Handle::Value(_)) {
            refuse("a device cannot `zip` with an `iter_mut` that leaves items out; put that one first");
        }
        let kept = Handle::variable(item.sym());
        inner.leave();
        inner.end();
        kept.value()
    })
}
