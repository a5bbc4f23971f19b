//! The reductions, each of the whole array, along one or several axes that are dropped, and along one that is kept.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;
use num_traits::{one, zero};

use super::operand::node_on;
use super::recipes::{Along, Reducing};
use super::{JoinRank, Lower, Minus, Operand, Rank, check_combining};
use crate::graph::Node;
use crate::ir::{Binary, Math};
use crate::layout::Axes;
use crate::trace::Func;
use crate::{Context, Element, Expr, Float, Number, Result};

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    #[track_caller]
    fn reduced<U: Element, const R: usize>(
        &self,
        name: &'static str,
        along: Along,
        build: impl FnOnce(&Reducing) -> Result<Arc<Node>>,
    ) -> Expr<U, R, C> {
        self.derive(Reducing::new(&self.node, name, along, Location::caller()).and_then(|reducing| build(&reducing)))
    }
}

/// The four forms of each reduction. `$build` makes it from `$reducing`, with `$this` as the expression.
macro_rules! reductions {
    ($(
        $(#[$doc:meta])*
        $all:ident, $axis:ident, $keep:ident, $axes:ident($($arg:ident: $ty:ty),*) -> $output:ty =
            |$this:pat_param, $reducing:ident| $build:expr;
    )*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $all(&self $(, $arg: $ty)*) -> Expr<$output, 0, C> {
            let $this = (self, Location::caller());
            self.reduced(stringify!($all), Along::All, |$reducing| $build)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which the result drops.")]
        #[track_caller]
        pub fn $axis<const R: usize>(&self, axis: usize $(, $arg: $ty)*) -> Expr<$output, R, C>
        where
            Rank<N>: Lower<Out = Rank<R>>,
        {
            let $this = (self, Location::caller());
            self.reduced(stringify!($all), Along::Axis(axis), |$reducing| $build)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along `axis`, which the result keeps")]
        /// at length 1, so that it broadcasts against this array.
        #[track_caller]
        pub fn $keep(&self, axis: usize $(, $arg: $ty)*) -> Expr<$output, N, C> {
            let $this = (self, Location::caller());
            self.reduced(stringify!($all), Along::Kept(axis), |$reducing| $build)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along several axes, which the result drops.")]
        /// Their elements are taken in row-major order.
        #[track_caller]
        pub fn $axes<const K: usize, const R: usize>(&self, axes: [usize; K] $(, $arg: $ty)*) -> Expr<$output, R, C>
        where
            Rank<N>: Minus<K, Out = Rank<R>>,
        {
            let $this = (self, Location::caller());
            self.reduced(stringify!($all), Along::Axes(Axes::of(&axes)), |$reducing| $build)
        }
    )*};
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    reductions! {
        /// Combines `init` and all the elements with `op`: `x.reduce(0, func!(|a, b| a ^ b))`.
        ///
        /// `op` need only be associative. Its operands stay in row-major order, and `init` enters exactly
        /// once, on the left, so it need not be neutral. An empty array gives `init`.
        reduce, reduce_axis, reduce_keep, reduce_axes(init: T, op: Func<(T, T), T>) -> T =
            |(this, at), it| it.custom(Some(init), check_combining(op.closure, this.context.device(), at)?);
    }
}

impl<T: Number, const N: usize, C: Context> Expr<T, N, C> {
    reductions! {
        /// The sum, taken in tree order. Integers give `i64` or `u64`; halves are added in `f32`.
        sum, sum_axis, sum_keep, sum_axes() -> T::Sum =
            |(this, _), it| it.sum_of_powers::<T>(this.device()).unwrap_or_else(|| it.total::<T, T::Sum>(Binary::Add, zero()));
        /// The product. Integers give `i64` or `u64`, and wrap. That of floats overflows only if the whole product does;
        /// halves are multiplied in `f32`.
        product, product_axis, product_keep, product_axes() -> T::Sum = |_, it| it.product::<T, T::Sum>(one());
        /// The least element, or NaN if there is one. It is an error if there are none.
        min, min_axis, min_keep, min_axes() -> T = |_, it| it.extreme::<T>(Binary::Min);
        /// The greatest element, or NaN if there is one. It is an error if there are none.
        max, max_axis, max_keep, max_axes() -> T = |_, it| it.extreme::<T>(Binary::Max);
        /// The row-major position of the first NaN, else of the first least element.
        /// It is an error if there are none.
        argmin, argmin_axis, argmin_keep, argmin_axes() -> usize = |_, it| it.position_of::<T>(Binary::Min);
        /// The row-major position of the first NaN, else of the first greatest element.
        /// It is an error if there are none.
        argmax, argmax_axis, argmax_keep, argmax_axes() -> usize = |_, it| it.position_of::<T>(Binary::Max);
    }
}

impl<T: Float, const N: usize, C: Context> Expr<T, N, C> {
    reductions! {
        /// The mean, which is NaN for an empty array.
        mean, mean_axis, mean_keep, mean_axes() -> T = |_, it| it.average(T::nan());
        /// The variance: the squared deviations from the mean, over the count less `ddof`. Give 0 for a
        /// population and 1 for a sample. It takes one pass, and does not cancel when the mean is large.
        var, var_axis, var_keep, var_axes(ddof: f64) -> T = |_, it| it.spread(ddof, T::nan(), |variance| variance);
        /// The standard deviation: the square root of [`var`](Expr::var).
        std, std_axis, std_keep, std_axes(ddof: f64) -> T =
            |_, it| it.spread(ddof, T::nan(), |variance| variance.math(Math::Sqrt));
        /// The middle element in sorted order, or half way between the two. It is NaN if any element is, or if there are none.
        median, median_axis, median_keep, median_axes() -> T = |(this, _), it| it.quantile::<T>(None, this.device());
        /// The value that lies `q` of the way through the sorted elements, by NumPy's linear method. It is NaN if any element
        /// is, or if there are none. It is an error unless `q` is from 0 to 1.
        quantile, quantile_axis, quantile_keep, quantile_axes(q: f64) -> T =
            |(this, _), it| it.quantile::<T>(Some(q), this.device());
        /// The [`sum`](Expr::sum) of the elements that are not NaN.
        nansum, nansum_axis, nansum_keep, nansum_axes() -> T = |_, it| it.sum_of_numbers::<T>();
        /// The mean of the elements that are not NaN, or NaN if there are none.
        nanmean, nanmean_axis, nanmean_keep, nanmean_axes() -> T = |_, it| it.mean_of_numbers::<T>();
        /// The [`var`](Expr::var) of the elements that are not NaN, or NaN unless there are more of them than `ddof`.
        nanvar, nanvar_axis, nanvar_keep, nanvar_axes(ddof: f64) -> T =
            |_, it| it.spread_of_numbers::<T>(ddof, |variance| variance);
        /// The square root of [`nanvar`](Expr::nanvar).
        nanstd, nanstd_axis, nanstd_keep, nanstd_axes(ddof: f64) -> T =
            |_, it| it.spread_of_numbers::<T>(ddof, |variance| variance.math(Math::Sqrt));
        /// The least element, which is NaN only if they all are. It is an error if there are none.
        nanmin, nanmin_axis, nanmin_keep, nanmin_axes() -> T = |_, it| it.extreme_number::<T>(Binary::Min);
        /// The greatest element, which is NaN only if they all are. It is an error if there are none.
        nanmax, nanmax_axis, nanmax_keep, nanmax_axes() -> T = |_, it| it.extreme_number::<T>(Binary::Max);
    }
}

impl<T: Float, const N: usize, C: Context> Expr<Complex<T>, N, C> {
    reductions! {
        /// The sum, taken in tree order.
        sum, sum_axis, sum_keep, sum_axes() -> Complex<T> = |_, it| it.total::<Complex<T>, Complex<T>>(Binary::Add, zero());
        /// The product.
        product, product_axis, product_keep, product_axes() -> Complex<T> =
            |_, it| it.product::<Complex<T>, Complex<T>>(one());
        /// The mean, which is NaN for an empty array.
        mean, mean_axis, mean_keep, mean_axes() -> Complex<T> = |_, it| it.average(Complex::new(T::nan(), T::nan()));
    }
}

impl<const N: usize, C: Context> Expr<bool, N, C> {
    reductions! {
        /// Whether any element is true.
        any, any_axis, any_keep, any_axes() -> bool = |_, it| it.total::<bool, bool>(Binary::Or, false);
        /// Whether every element is true.
        all, all_axis, all_keep, all_axes() -> bool = |_, it| it.total::<bool, bool>(Binary::And, true);
        /// How many elements are true.
        count_true, count_true_axis, count_true_keep, count_true_axes() -> u64 = |_, it| it.total::<bool, u64>(Binary::Add, 0);
        /// The same as [`count_true`](Expr::count_true).
        sum, sum_axis, sum_keep, sum_axes() -> u64 = |_, it| it.total::<bool, u64>(Binary::Add, 0);
        /// 1 if every element is true, else 0.
        product, product_axis, product_keep, product_axes() -> u64 = |_, it| it.total::<bool, u64>(Binary::Mul, 1);
    }
}

macro_rules! dot {
    ($bound:ident, $element:ty, $doc:literal) => {
        impl<T: $bound, C: Context> Expr<$element, 1, C> {
            #[doc = $doc]
            #[track_caller]
            pub fn dot<O>(&self, other: O) -> Expr<$element, 0, C>
            where
                O: Operand<C, Element = $element> + JoinRank<Rank<0>, Out = Rank<1>>,
            {
                let other = node_on(self.context.device(), other, Location::caller());
                self.reduced("dot", Along::All, |it| it.inner_product::<$element>(&other?))
            }
        }
    };
}

dot!(Number, T, "The sum of the products of two vectors of one length. Integers wrap; halves are added in `f32`.");
dot!(Float, Complex<T>, "The sum of the products of two vectors of one length. Neither is conjugated.");
