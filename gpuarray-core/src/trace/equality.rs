//! `==` and the order of values, for the library's types and for those whose `PartialEq` is `#[device]`.

use std::cmp::Ordering;

use num_complex::Complex;

use super::{Sym, Val};
use crate::element::{Element, Float, Number, for_tuples};

/// The elements that no user can give an order, a `Clone` or a conversion of their own.
#[diagnostic::on_unimplemented(
    message = "a device closure cannot order, clone or convert `{Self}`, whose `impl` is your own",
    note = "compare its fields, copy it by its name, or call a `#[device]` function"
)]
pub trait Comparable: DeviceEq {}

impl<T: Number> Comparable for T {}
impl Comparable for bool {}
impl Comparable for Ordering {}
impl<T: Float> Comparable for Complex<T> {}
impl<T: Comparable> Comparable for Option<T> {}
impl<T: Comparable, const K: usize> Comparable for [T; K] {}

/// The twin of `PartialEq` between two values of one type.
#[diagnostic::on_unimplemented(
    message = "a device cannot compare `{Self}` with `==`",
    note = "put `#[device]` above its `#[derive(PartialEq)]` or its `impl PartialEq`"
)]
pub trait DeviceEq: Element {
    /// Whether it compares part by part, and so has no effects.
    const IS_STRUCTURAL: bool = false;

    fn eq(left: Val<Self>, right: Val<Self>) -> Val<bool> {
        Val::new(equal(left.0.sym(), right.0.sym()))
    }

    fn ne(left: Val<Self>, right: Val<Self>) -> Val<bool> {
        Self::eq(left, right).negated()
    }
}

macro_rules! structural {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $crate::trace::op::DeviceEq for $ty {
            const IS_STRUCTURAL: bool = true;
        }
    )*};
}
#[cfg(feature = "glam")]
pub(super) use structural;

structural! {
    [T: Number] T;
    [] bool;
    [] Ordering;
    [T: Float] Complex<T>;
}

/// `so_far && a == b`, for two values of `T`.
fn and_equal<T: DeviceEq>(so_far: Sym, a: Sym, b: Sym) -> Sym {
    let compare = || <T as DeviceEq>::eq(Val::new(a), Val::new(b)).0.sym();
    if T::IS_STRUCTURAL { so_far & compare() } else { so_far.replace(so_far, compare) }
}

impl<T: DeviceEq, const K: usize> DeviceEq for [T; K] {
    const IS_STRUCTURAL: bool = T::IS_STRUCTURAL;

    fn eq(left: Val<Self>, right: Val<Self>) -> Val<bool> {
        let (a, b) = (left.0.sym(), right.0.sym());
        Val::new((0..K).fold(Sym::boolean(true), |all, k| and_equal::<T>(all, a.part(k), b.part(k))))
    }
}

impl<T: DeviceEq> DeviceEq for Option<T> {
    const IS_STRUCTURAL: bool = T::IS_STRUCTURAL;

    fn eq(left: Val<Self>, right: Val<Self>) -> Val<bool> {
        let ([has_a, a], [has_b, b]) = (left.0.sym().split_option(), right.0.sym().split_option());
        Val::new(and_equal::<T>(has_a & has_b, a, b) | !(has_a | has_b))
    }
}

macro_rules! tuples {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<$($ty: Comparable),+> Comparable for ($($ty,)+) {}

        impl<$($ty: DeviceEq),+> DeviceEq for ($($ty,)+) {
            const IS_STRUCTURAL: bool = $($ty::IS_STRUCTURAL)&&+;

            fn eq(left: Val<Self>, right: Val<Self>) -> Val<bool> {
                let (a, b, all) = (left.0.sym(), right.0.sym(), Sym::boolean(true));
                $(let all = and_equal::<$ty>(all, a.part($k), b.part($k));)+
                Val::new(all)
            }
        }
    };
}
for_tuples!(tuples);

/// Equality part by part, which is also how a constant in a pattern is tested.
pub(super) fn equal(a: Sym, b: Sym) -> Sym {
    let ty = a.ty();
    // The fields of a variant count only if it is the one that is there.
    let is_absent =
        |k| ty.variants().iter().position(|it| it.field == Some(k)).map_or(Sym::boolean(false), |it| !b.is_variant(it));
    let parts = (0..ty.part_count()).map(|k| is_absent(k) | equal(a.part(k), b.part(k)));
    parts.reduce(|all, next| all & next).unwrap_or_else(|| a.eq(b))
}

/// Lexicographic order. `tie` is the answer when every part is equal.
pub(super) fn less(a: Sym, b: Sym, tie: Sym) -> Sym {
    let ty = a.ty();
    let by_part = |tie: Sym, k| match ty.variants().iter().position(|it| it.field == Some(k)) {
        Some(variant) => b.is_variant(variant).select(less(a.part(k), b.part(k), tie), tie),
        None => less(a.part(k), b.part(k), tie),
    };
    match (ty.part_count(), tie.known()) {
        (0, Some(0)) => a.lt(b),
        (0, Some(_)) => a.le(b),
        (0, None) => a.lt(b) | (a.eq(b) & tie),
        (count, _) => (0..count).rev().fold(tie, by_part),
    }
}
