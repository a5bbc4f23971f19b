//! Running sums, products, and scans with any associative operator.

use std::any::TypeId;
use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::recipes::{Recipe, accumulator, convert};
use super::{check_combining, products};
use crate::element::{Scalar, Type, Words, pack};
use crate::error::Caller;
use crate::graph::{Node, Reduction};
use crate::ir::Binary;
use crate::step::ReduceKind;
use crate::trace::Func;
use crate::trace::op::arithmetic;
use crate::{Context, Element, Expr, Float, Number, Result};

/// The running results of `op`, converted to `ty`. Each instance is traced once for each name and type `K`.
fn running<K: 'static>(
    name: &'static str,
    input: &Arc<Node>,
    axis: usize,
    (op, ty): (Binary, Type),
    at: Caller,
) -> Result<Arc<Node>> {
    input.check()?;
    input.shape.check_axis(axis, name, at)?;
    let (total, operands) = (accumulator(ty), [input]);
    let exponent = products::exponent_type(total, input.shape[axis]).filter(|_| op == Binary::Mul);
    let recipe = Recipe {
        lift: &|args| {
            let x = convert(args[0], total);
            exponent.map_or(x, |exponent| products::factor(x, exponent))
        },
        combine: &|a, b| if exponent.is_some() { products::multiply(a, b) } else { arithmetic(op, a, b) },
        kind: ReduceKind::Commutes,
        finish: &|prefix| convert(if exponent.is_some() { products::value(prefix) } else { prefix }, ty),
    };
    let (input, reduction, ty) = match exponent {
        Some(Scalar::I64) => recipe.trace((name, TypeId::of::<(K, i64)>()), &operands, at)?,
        _ => recipe.trace((name, TypeId::of::<K>()), &operands, at)?,
    };
    Ok(Node::scan(input, Reduction { axis: Some(axis), ..reduction }, ty, at))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Each element combined with all those before it along `axis`: `x.scan(0, func!(|a, b| a.max(b)))`.
    ///
    /// `op` need only be associative. Its operands stay in order.
    #[track_caller]
    pub fn scan(&self, axis: usize, op: Func<(T, T), T>) -> Expr<T, N, C> {
        self.scanned("scan", axis, None, op)
    }

    /// `init` combined with the elements before each one along `axis`, so that the first result is `init`.
    ///
    /// `op` need only be associative. `init` enters each result once, on the left, so it need not be neutral.
    #[track_caller]
    pub fn exclusive_scan(&self, axis: usize, init: T, op: Func<(T, T), T>) -> Expr<T, N, C> {
        self.scanned("exclusive_scan", axis, Some(pack::words(&init)), op)
    }

    #[track_caller]
    fn scanned(&self, name: &str, axis: usize, init: Option<Words>, op: Func<(T, T), T>) -> Expr<T, N, C> {
        let (at, input) = (Location::caller(), self.node.clone());
        self.derive(input.check().and_then(|()| {
            input.shape.check_axis(axis, name, at)?;
            let combine = check_combining(op.closure, self.context.device(), at)?;
            let reduction = Reduction { axis: Some(axis), combine, kind: ReduceKind::Unknown, init, finish: None };
            Ok(Node::scan(input, reduction, T::TYPE, at))
        }))
    }
}

macro_rules! running {
    ($([$($generics:tt)*] $element:ty => $total:ty, $note:literal;)*) => {$(
        impl<$($generics)* const N: usize, C: Context> Expr<$element, N, C> {
            /// The running sum along `axis`, taken in tree order. It stays level at a zero, and falls only at a negative number.
            #[doc = $note]
            #[track_caller]
            pub fn cumsum(&self, axis: usize) -> Expr<$total, N, C> {
                self.derive(running::<$element>("cumsum", &self.node, axis, (Binary::Add, <$total>::TYPE), Location::caller()))
            }

            /// The running product along `axis`.
            #[doc = $note]
            #[track_caller]
            pub fn cumprod(&self, axis: usize) -> Expr<$total, N, C> {
                self.derive(running::<$element>("cumprod", &self.node, axis, (Binary::Mul, <$total>::TYPE), Location::caller()))
            }
        }
    )*};
}

running! {
    [T: Number,] T => T::Sum, "Integers give `i64` or `u64`, and wrap; halves accumulate in `f32`.";
    [T: Float,] Complex<T> => Complex<T>, "Halves accumulate in `f32`.";
    [] bool => u64, "`true` counts as 1.";
}
