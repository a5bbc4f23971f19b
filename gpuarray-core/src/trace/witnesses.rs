//! The types that stand for iterators in witnesses. Their methods have the signatures of Rust's, but their items are never
//! references, since tracing erases those.

use std::cmp::Ordering;
use std::marker::PhantomData;

use num_complex::Complex;

use super::iterator::Source;
use super::op::Comparable;
use super::resolution::any;
use super::span::Span;
use super::{ArrayRef, Handle, Join, Outcome, Receiver, Val};
use crate::element::{Element, Float, Integer, Number, Type};

/// Any iterator over `T`.
pub struct Iter<T>(PhantomData<T>);

impl<T> Clone for Iter<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Iter<T> {}

impl<T> Receiver for Iter<T> {
    fn any() -> Self {
        Iter(PhantomData)
    }
}

impl<T> Outcome for Iter<T> {
    const ELEMENT: Option<Type> = None;
}

impl<T: Integer> Iter<T> {
    /// `start..end`.
    pub fn exclusive(start: Val<T>, end: Val<T>) -> Val<Self> {
        Val::new(range(Span::Plain(start.0.sym(), end.0.sym())))
    }

    /// `start..=end`.
    pub fn inclusive(start: Val<T>, end: Val<T>) -> Val<Self> {
        Val::new(range(Span::inclusive(start.0.sym(), end.0.sym())))
    }

    /// `start..`.
    pub fn endless(start: Val<T>) -> Val<Self> {
        Val::new(range(Span::endless(start.0.sym())))
    }
}

fn range(span: Span) -> Handle {
    Source::range(span).into()
}

#[diagnostic::on_unimplemented(
    message = "a device closure cannot iterate over `{Self}`",
    note = "it iterates over a range, a `[T; K]` or an array of rank 1; for more axes, loop over indices"
)]
pub trait Iterable {
    type Item;
}

#[diagnostic::do_not_recommend]
impl<T> Iterable for Iter<T> {
    type Item = T;
}

#[diagnostic::do_not_recommend]
impl<T, const K: usize> Iterable for [T; K] {
    type Item = T;
}

#[diagnostic::do_not_recommend]
impl<T> Iterable for ArrayRef<T, 1> {
    type Item = T;
}

/// Opens a `for` loop, and gives its item.
pub fn begin_for<I: Iterable>(iterable: Val<I>) -> (Join<()>, Val<I::Item>) {
    let (join, item) = begin_erased(iterable.0);
    (join, Val::new(item))
}

fn begin_erased(iterable: Handle) -> (Join<()>, Handle) {
    Source::of(iterable).begin()
}

/// Holds if the `sum` and the `product` of some `T` is a `Self`, by an `impl` that tracing knows.
#[diagnostic::on_unimplemented(
    message = "a device closure has no `sum` or `product` of `{T}` that gives `{Self}`",
    note = "for a type of your own, write `.fold(start, |a, b| a + b)`"
)]
pub trait Total<T> {}

#[diagnostic::do_not_recommend]
impl<T: Number> Total<T> for T {}
#[diagnostic::do_not_recommend]
impl<T: Float> Total<Complex<T>> for Complex<T> {}

/// Declares methods that only a witness calls.
macro_rules! signatures {
    ($(fn $name:ident $([$($generics:tt)*])? ($($ty:ty),*) -> $result:ty $(where [$($bounds:tt)*])?;)*) => {$(
        #[allow(clippy::should_implement_trait)]
        pub fn $name $(<$($generics)*>)? (self, $(_: $ty),*) -> $result $(where $($bounds)*)? {
            any()
        }
    )*};
}

impl<T> Iter<T> {
    signatures! {
        fn into_iter() -> Self;
        fn copied() -> Self;
        fn cloned() -> Self where [T: Comparable];
        fn rev() -> Self;
        fn step_by(usize) -> Self;
        fn skip(usize) -> Self;
        fn take(usize) -> Self;
        fn enumerate() -> Iter<(usize, T)>;
        fn zip[I: Iterable](I) -> Iter<(T, I::Item)>;
        fn map[U: Element](impl FnMut(T) -> U) -> Iter<U>;
        fn filter(impl FnMut(&T) -> bool) -> Self;
        fn filter_map[U](impl FnMut(T) -> Option<U>) -> Iter<U>;
        fn take_while(impl FnMut(&T) -> bool) -> Self;
        fn fold[U: Element](U, impl FnMut(U, T) -> U) -> U;
        fn reduce(impl FnMut(T, T) -> T) -> Option<T>;
        fn for_each(impl FnMut(T)) -> ();
        fn sum[S: Total<T>]() -> S;
        fn product[S: Total<T>]() -> S;
        fn count() -> usize;
        fn last() -> Option<T>;
        fn min() -> Option<T> where [T: Comparable + Ord];
        fn max() -> Option<T> where [T: Comparable + Ord];
        fn min_by(impl FnMut(&T, &T) -> Ordering) -> Option<T>;
        fn max_by(impl FnMut(&T, &T) -> Ordering) -> Option<T>;
        fn min_by_key[K: Comparable + Ord](impl FnMut(&T) -> K) -> Option<T>;
        fn max_by_key[K: Comparable + Ord](impl FnMut(&T) -> K) -> Option<T>;
        fn any(impl FnMut(T) -> bool) -> bool;
        fn all(impl FnMut(T) -> bool) -> bool;
        fn position(impl FnMut(T) -> bool) -> Option<usize>;
        fn find(impl FnMut(&T) -> bool) -> Option<T>;

        // A device lacks these. With Rust's own types, each later call in the chain would be an error too.
        fn chain[I](I) -> Self;
        fn cycle() -> Self;
        fn flat_map[I: Iterable](impl FnMut(T) -> I) -> Iter<I::Item>;
        fn peekable() -> Self;
        fn skip_while(impl FnMut(&T) -> bool) -> Self;
    }
}

/// Stands for a `T` whose own methods would give references.
pub struct Restated<T>(PhantomData<T>);

#[allow(clippy::should_implement_trait, reason = "these stand for the trait's")]
impl<T, const K: usize> Restated<[T; K]> {
    signatures! {
        fn iter() -> Iter<T>;
        fn iter_mut() -> Iter<T>;
        fn into_iter() -> Iter<T>;
    }
}

#[allow(clippy::should_implement_trait, clippy::wrong_self_convention, reason = "these stand for `Option`'s")]
impl<T> Restated<Option<T>> {
    signatures! {
        fn as_ref() -> Option<T>;
        fn copied() -> Option<T>;
        fn cloned() -> Option<T> where [T: Comparable];
    }
}

// These two take precedence over `AsReceiver`.
impl<T, const K: usize> Val<[T; K]> {
    pub fn restated(self) -> Restated<[T; K]> {
        any()
    }
}

impl<T> Val<Option<T>> {
    pub fn restated(self) -> Restated<Option<T>> {
        any()
    }
}

impl<T, const N: usize> ArrayRef<T, N> {
    pub fn iter(&self) -> Iter<T>
    where
        Self: Iterable,
    {
        any()
    }
}

/// Lets a witness call the methods that a device lacks, so that only their twins complain.
impl<T> Iterator for Iter<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        any()
    }
}
