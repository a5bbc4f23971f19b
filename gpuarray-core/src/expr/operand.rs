//! What operations accept, and how the ranks of their operands combine.

use std::fmt;
use std::sync::Arc;

use crate::error::Caller;
use crate::graph::{Node, check_same_device};
use crate::layout::Shape;
use crate::sealed::Sealed;
use crate::{Buffer, Context, Device, Element, Expr, GpuArray, Result};

/// A number of axes, as a type.
#[derive(Clone, Copy, Debug)]
pub struct Rank<const N: usize>;

/// `Rank<N>: Join<M, Out = Rank<R>>` says that ranks `N` and `M` broadcast to `R`, the greater. Sealed.
#[diagnostic::on_unimplemented(
    message = "cannot tell what `{Self}` and rank {M} broadcast to",
    note = "ranks go up to 8; in generic code add the bound `{Self}: Join<{M}, Out = Rank<R>>`, or use `.scalar()` on a rank-0 operand"
)]
pub trait Join<const M: usize>: Sealed {
    /// The greater rank.
    type Out;
}

/// `Rank<N>: Lower<Out = Rank<R>>` says that `R` is `N - 1`. Sealed.
pub trait Lower: Sealed {
    /// The rank with one axis fewer.
    type Out;
}

/// `Rank<N>: Raise<Out = Rank<R>>` says that `R` is `N + 1`. Sealed.
#[diagnostic::on_unimplemented(
    message = "cannot add an axis to `{Self}`",
    note = "ranks go up to 8; in generic code add the bound `{Self}: Raise<Out = Rank<R>>`"
)]
pub trait Raise: Sealed {
    /// The rank with one axis more.
    type Out;
}

/// `Rank<N>: Minus<K, Out = Rank<R>>` says that `R` is `N - K`. Sealed.
#[diagnostic::on_unimplemented(
    message = "cannot take {K} axes from `{Self}`",
    note = "in generic code add the bound `{Self}: Minus<{K}, Out = Rank<R>>`"
)]
pub trait Minus<const K: usize>: Sealed {
    /// The rank with `K` axes fewer.
    type Out;
}

/// `Rank<N>: Plus<K, Out = Rank<R>>` says that `R` is `N + K`. Sealed.
#[diagnostic::on_unimplemented(
    message = "cannot add {K} axes to `{Self}`",
    note = "ranks go up to 8; in generic code add the bound `{Self}: Plus<{K}, Out = Rank<R>>`"
)]
pub trait Plus<const K: usize>: Sealed {
    /// The rank with `K` axes more.
    type Out;
}

impl<const N: usize> Sealed for Rank<N> {}

impl<const N: usize> Join<N> for Rank<N> {
    type Out = Rank<N>;
}

macro_rules! ranks {
    ($high:literal $next:literal $($lower:literal)*) => {
        impl Lower for Rank<$high> {
            type Out = Rank<$next>;
        }
        impl Raise for Rank<$next> {
            type Out = Rank<$high>;
        }
        ranks!(@join $high: $next $($lower)*);
        ranks!(@sum $high: $high $next $($lower)*);
        ranks!($next $($lower)*);
    };
    (@sum $sum:literal: $($part:literal)*) => {$(
        impl Minus<$part> for Rank<$sum> {
            type Out = Rank<{ $sum - $part }>;
        }

        impl Plus<$part> for Rank<{ $sum - $part }> {
            type Out = Rank<$sum>;
        }
    )*};
    (@join $high:literal: $($low:literal)*) => {$(
        impl Join<$low> for Rank<$high> {
            type Out = Rank<$high>;
        }

        impl Join<$high> for Rank<$low> {
            type Out = Rank<$high>;
        }
    )*};
    ($zero:literal) => {
        ranks!(@sum $zero: $zero);
    };
}

ranks!(8 7 6 5 4 3 2 1 0);

/// An input of an operation: an [`Expr`] or [`GpuArray`], by value or reference, or a single element.
/// Only gpuarray implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an operand",
    note = "an operand is an `Expr` or `GpuArray`, by value or reference, or a single element by value"
)]
pub trait Operand<C: Context = Device> {
    /// The type of its elements.
    type Element: Element;

    /// Its graph, and its context unless it is a single element.
    #[doc(hidden)]
    fn into_parts(self) -> (Arc<Node>, Option<C>);
}

/// The rank that an [`Operand`] gives when it is broadcast with the rank `R`. A single element leaves
/// `R` as it is, even in code that is generic over it. Only gpuarray implements this trait.
pub trait JoinRank<R> {
    /// The rank of the result.
    type Out;
}

/// The rank of no operands, or of single elements only.
pub struct Unranked;

/// A rank-0 expression that stands as a single element, from [`Expr::scalar`].
#[derive(Clone)]
#[must_use]
pub struct ScalarExpr<T, C = Device>(Expr<T, 0, C>);

impl<T: Element, C: Context> fmt::Debug for ScalarExpr<T, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ScalarExpr").field(&self.0).finish()
    }
}

impl<T: Element, C: Context> Expr<T, 0, C> {
    /// Lets this expression stand as a scalar, so that code generic over a rank needs no [`Join`]
    /// bound to use it: `x - x.mean().scalar()`.
    pub fn scalar(&self) -> ScalarExpr<T, C> {
        ScalarExpr(self.clone())
    }
}

impl<T: Element, C: Context> Operand<C> for T {
    type Element = T;

    fn into_parts(self) -> (Arc<Node>, Option<C>) {
        (Node::uniform(Shape::default(), &self), None)
    }
}

impl<T: Element, R> JoinRank<R> for T {
    type Out = R;
}

macro_rules! scalar_operands {
    ($($operand:ty),*) => {$(
        impl<T: Element, C: Context> Operand<C> for $operand {
            type Element = T;

            fn into_parts(self) -> (Arc<Node>, Option<C>) {
                (&self.0).into_parts()
            }
        }

        impl<T, C, R> JoinRank<R> for $operand {
            type Out = R;
        }
    )*};
}

scalar_operands!(ScalarExpr<T, C>, &ScalarExpr<T, C>);

/// Calls the macro `$each` with `[generics] Type` for each way to pass an array of `T`, `N` and `C`.
macro_rules! for_arrays {
    ($each:ident $(, $($more:tt)*)?) => {
        $each!([] Expr<T, N, C> $(, $($more)*)?);
        $each!([] &Expr<T, N, C> $(, $($more)*)?);
        $each!([B: Buffer,] GpuArray<T, N, B, C> $(, $($more)*)?);
        $each!([B: Buffer,] &GpuArray<T, N, B, C> $(, $($more)*)?);
    };
}
pub(crate) use for_arrays;

/// Gives an array's graph and context. A temporary gives up its own, which saves counting references.
pub(super) trait Taken<C> {
    fn taken(self) -> (Arc<Node>, C);
}

impl<T, const N: usize, C> Taken<C> for Expr<T, N, C> {
    fn taken(self) -> (Arc<Node>, C) {
        (self.node, self.context)
    }
}

impl<T, const N: usize, C: Clone> Taken<C> for &Expr<T, N, C> {
    fn taken(self) -> (Arc<Node>, C) {
        (self.node.clone(), self.context.clone())
    }
}

impl<T, const N: usize, B: Buffer, C: Context> Taken<C> for &GpuArray<T, N, B, C> {
    fn taken(self) -> (Arc<Node>, C) {
        (&**self).taken()
    }
}

macro_rules! array_operand {
    ([$($buffer:tt)*] $array:ty) => {
        impl<T: Element, const N: usize, $($buffer)* C: Context> Operand<C> for $array {
            type Element = T;

            fn into_parts(self) -> (Arc<Node>, Option<C>) {
                let (node, context) = self.taken();
                (node, Some(context))
            }
        }

        impl<T, const N: usize, $($buffer)* C> JoinRank<Unranked> for $array {
            type Out = Rank<N>;
        }

        impl<T, const N: usize, const M: usize, $($buffer)* C> JoinRank<Rank<M>> for $array
        where
            Rank<M>: Join<N>,
        {
            type Out = <Rank<M> as Join<N>>::Out;
        }
    };
}

for_arrays!(array_operand);

/// The graph of an operand that is about to be used on `device`.
pub(crate) fn node_on<C: Context>(device: &Device, operand: impl Operand<C>, at: Caller) -> Result<Arc<Node>> {
    let (node, context) = operand.into_parts();
    if let Some(context) = context {
        check_same_device(device, context.device(), at)?;
    }
    Ok(node)
}
