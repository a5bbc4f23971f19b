//! The reductions that pass over NaN.

use std::sync::Arc;

use super::recipes::{Recipe, Reducing, convert, merge_moments};
use crate::graph::Node;
use crate::ir::Binary;
use crate::step::ReduceKind;
use crate::trace::{Sym, recalled};
use crate::{Element, Float, Result};

/// An element in at least `f32`, or 0 for NaN, and how many elements that stands for.
fn present(x: Sym) -> [Sym; 2] {
    let x = x.widen();
    [x.is_nan().select(x.like(0.0), x), x.is_nan().select(x.like(0.0), 1.0)]
}

impl Reducing<'_> {
    pub fn sum_of_numbers<T: Float>(&self) -> Result<Arc<Node>> {
        let recipe = Recipe {
            lift: &|args| present(args[0])[0],
            combine: &|a, b| a + b,
            kind: ReduceKind::Commutes,
            finish: &|sum| convert(sum, T::TYPE),
        };
        self.unless_empty(Some(T::zero()), || self.follow::<T>(&recipe, None))
    }

    pub fn mean_of_numbers<T: Float>(&self) -> Result<Arc<Node>> {
        let recipe = Recipe {
            lift: &|args| Sym::tuple(present(args[0])),
            combine: &|a, b| Sym::tuple([0, 1].map(|k| a.part(k) + b.part(k))),
            kind: ReduceKind::Commutes,
            finish: &|both| convert(both.part(0) / both.part(1), T::TYPE),
        };
        self.unless_empty(Some(T::nan()), || self.follow::<T>(&recipe, None))
    }

    /// The number that `pick`, which is `Min` or `Max`, prefers, or NaN if there is nothing else.
    pub fn extreme_number<T: Element>(&self, pick: Binary) -> Result<Arc<Node>> {
        let recipe = Recipe {
            lift: &|args| args[0].widen(),
            combine: &|a, b| a.binary(pick, b),
            kind: ReduceKind::Commutes,
            finish: &|best| convert(best, T::TYPE),
        };
        self.unless_empty(None::<T>, || self.follow::<T>(&recipe, None))
    }

    /// `last` of the variance.
    pub fn spread_of_numbers<T: Float>(
        &self,
        ddof: f64,
        last: impl Fn(Sym) -> Sym + Copy + 'static,
    ) -> Result<Arc<Node>> {
        let recipe = Recipe {
            lift: &|args| {
                let [x, count] = present(args[0]);
                Sym::tuple([count, x, x.like(0.0), x.like(0.0)])
            },
            combine: &|a, b| a.part(0).eq(0).select(b, b.part(0).eq(0).select(a, merge_moments(a, b))),
            kind: ReduceKind::Commutes,
            finish: &|moments| {
                let [count, pivot, offset, squares] = moments.parts();
                let freedom = count - Sym::argument(ddof, count);
                recalled(last, Some(T::TYPE.id()), || {
                    // An infinite element shows in the mean, even where it is the only one.
                    let variance = (squares + (pivot + offset) * pivot.like(0.0)) / freedom;
                    convert(last((freedom.gt(0) & count.gt(0)).select(variance, f64::NAN)), T::TYPE)
                })
            },
        };
        self.unless_empty(Some(T::nan()), || self.follow::<T>(&recipe, None))
    }
}
