//! Sums of products that are matrix products in another shape.

use std::panic::Location;
use std::sync::Arc;

use super::matmul::product;
use super::recipes::{Along, Reducing, accumulator, converted};
use super::{JoinRank, Minus, Operand, Plus, Rank, mapping, node_on};
use crate::element::Scalar;
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::ir::{Binary, Math};
use crate::layout::{Axes, Layout, Shape};
use crate::trace::Sym;
use crate::{Context, Error, Expr, Float, Numeric, Result};

/// The axes of a node that are not among `axes`, which must be its own and distinct.
fn other_axes(node: &Node, axes: &[usize], at: Caller) -> Result<Axes<usize>> {
    node.check()?;
    node.shape.check_axes(axes, "tensordot", at)?;
    Ok((0..node.shape.len()).filter(|axis| !axes.contains(axis)).collect())
}

/// A matrix whose rows run over some of a node's axes, and whose columns run over the rest.
fn as_matrix(node: &Arc<Node>, rows: &[usize], columns: &[usize], at: Caller) -> Result<Arc<Node>> {
    let shape = Shape::of(&[rows, columns].map(|axes| node.shape.picked(axes).count()));
    Node::reshape(&Node::permute(node, &[rows, columns].concat(), at)?, shape, at)
}

impl<T: Numeric, const N: usize, C: Context> Expr<T, N, C> {
    /// The sums of products along `axes` of this array and `other_axes` of the other, taken in pairs. The result has this
    /// array's remaining axes, and then the other's. It adds as [`matmul`](Expr::matmul) does.
    #[track_caller]
    pub fn tensordot<O, const M: usize, const K: usize, const A: usize, const B: usize, const R: usize>(
        &self,
        other: O,
        axes: [usize; K],
        other_axes: [usize; K],
    ) -> Expr<T, R, C>
    where
        O: Operand<C, Element = T> + JoinRank<Rank<0>, Out = Rank<M>>,
        Rank<N>: Minus<K, Out = Rank<A>>,
        Rank<M>: Minus<K, Out = Rank<B>>,
        Rank<A>: Plus<B, Out = Rank<R>>,
    {
        let (at, a) = (Location::caller(), &self.node);
        self.derive(node_on(self.device(), other, at).and_then(|b| {
            let (rows, columns) = (self::other_axes(a, &axes, at)?, self::other_axes(&b, &other_axes, at)?);
            if a.shape.picked(&axes) != b.shape.picked(&other_axes) {
                let what =
                    format!("axes {axes:?} of {:?} and {other_axes:?} of {:?} ({})", a.shape, b.shape, place(at));
                return Err(Error::shape(format!("cannot take `tensordot` along {what}: their lengths must match")));
            }
            let shape = Shape::new(&[&a.shape.picked(&rows)[..], &b.shape.picked(&columns)].concat(), at)?;
            let (a, b) = (as_matrix(a, &rows, &axes, at)?, as_matrix(&b, &other_axes, &columns, at)?);
            Node::reshape(&product::<T>(&a, &b, self.device(), at)?, shape, at)
        }))
    }
}

impl<T: Float, C: Context> Expr<T, 2, C> {
    /// The covariance of each row with each other, as `np.cov`: a row is a variable, and a column an observation. The sums are
    /// divided by the number of columns less `ddof`, which is 1 in NumPy.
    #[track_caller]
    pub fn cov(&self, ddof: f64) -> Expr<T, 2, C> {
        let at = Location::caller();
        self.derive(self.products_of_deviations(at).and_then(|sums| {
            let freedom = (self.node.shape[1] as f64 - ddof).clamp(0.0, f64::INFINITY);
            converted(&mapping([&sums], at, |[sum]| sum / Sym::argument(freedom, sum))?, T::TYPE, at)
        }))
    }

    /// Pearson's correlation of each row with each other, from -1 to 1. That of a constant row is NaN.
    #[track_caller]
    pub fn corrcoef(&self) -> Expr<T, 2, C> {
        let at = Location::caller();
        self.derive(self.products_of_deviations(at).and_then(|sums| {
            let step = sums.shape[0] as isize + 1;
            let [of_row, of_column] = [[step, 0], [0, step]].map(|strides| {
                Node::stored_as(&sums, sums.shape, sums.ty, Layout { offset: 0, strides: Axes::of(&strides) })
            });
            let ratios = mapping([&sums, &of_row, &of_column], at, |[sum, a, b]| {
                let ratio = sum / a.math(Math::Sqrt) / b.math(Math::Sqrt);
                ratio.is_nan().select(ratio, ratio.binary(Binary::Min, 1.0).binary(Binary::Max, -1.0))
            })?;
            converted(&ratios, T::TYPE, at)
        }))
    }

    fn products_of_deviations(&self, at: Caller) -> Result<Arc<Node>> {
        fn of<W: Float>(rows: &Arc<Node>, device: &crate::Device, at: Caller) -> Result<Arc<Node>> {
            let means = Reducing::new(rows, "mean", Along::Kept(1), at)?.average(W::nan())?;
            let deviations = Node::stored(&mapping([rows, &means], at, |[x, mean]| x - mean)?);
            product::<W>(&deviations, &Node::swap_axes(&deviations, 0, 1, at)?, device, at)
        }
        self.node.check()?;
        let rows = converted(&self.node, accumulator(T::TYPE), at)?;
        (if rows.ty == Scalar::F64.ty() { of::<f64> } else { of::<f32> })(&rows, self.device(), at)
    }
}
