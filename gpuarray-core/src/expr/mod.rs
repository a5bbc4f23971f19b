//! `Expr`: an array that is not computed yet, and the operations that build one.

pub(crate) mod advice;
#[allow(missing_docs, reason = "public only to our own crates")]
mod closures;
mod contractions;
mod counting;
mod display;
mod elementwise;
pub(crate) mod filters;
pub(crate) mod fourier;
mod histogram;
pub(crate) mod matmul;
mod missing;
mod operand;
mod operators;
mod padding;
pub mod parts;
mod products;
mod quantiles;
pub(crate) mod recipes;
mod reduce;
mod run;
mod scans;
pub(crate) mod searching;
pub(crate) mod segments;
mod selection;
mod shapes;
mod softmax;
mod sorting;
mod spectra;
mod views;
pub(crate) mod weighted;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub use closures::{Operands, from_fn};
pub(crate) use closures::{check_captures, check_combining, index_argument, index_types, mapping};
pub(crate) use counting::SKIPPED;
pub use matmul::Matmul;
pub use operand::{Join, JoinRank, Lower, Minus, Operand, Plus, Raise, Rank, ScalarExpr};
pub(crate) use operand::{for_arrays, node_on};
pub use padding::Edge;
pub use run::{EvalAll, eval};
pub use shapes::stack;
pub use sorting::Sortable;
pub use views::concatenate;

use crate::error::Caller;
use crate::graph::Node;
use crate::{Context, Device, Element, Result};

/// An array of `T` with `N` axes that has not been computed.
///
/// Operations on an `Expr` only describe work. [`eval`](Expr::eval), [`to_vec`](Expr::to_vec),
/// [`get`](Expr::get) and `assign` run it, fused into as few kernels as possible. Building one never
/// fails: a bad shape is kept, with the line that caused it, and comes out of the call that runs it.
///
/// An `Expr` is cheap to clone, keeps its inputs alive, and sees them as they were when it was built.
/// Each run computes it again, except that a result of rank 0 is remembered, and lets its inputs go.
/// [`GpuArray`](crate::GpuArray) derefs to it, so every method here works on arrays too.
#[must_use = "an expression does nothing until it is run, by `eval`, `to_vec`, `get` or `assign`"]
pub struct Expr<T, const N: usize, C = Device> {
    pub(crate) node: Arc<Node>,
    pub(crate) context: C,
    element: PhantomData<fn() -> T>,
}

impl<T, const N: usize, C: Clone> Clone for Expr<T, N, C> {
    fn clone(&self) -> Self {
        Expr { node: self.node.clone(), context: self.context.clone(), element: PhantomData }
    }
}

impl<T, const N: usize, C: Clone> From<&Expr<T, N, C>> for Expr<T, N, C> {
    fn from(expr: &Expr<T, N, C>) -> Self {
        expr.clone()
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Keeps an error for the call that runs the expression.
    pub(crate) fn new(context: C, node: Result<Arc<Node>>) -> Self {
        let node = node.unwrap_or_else(|error| Node::failed(T::TYPE, error));
        Expr { node: if N == 0 { Node::remembering(node) } else { node }, context, element: PhantomData }
    }

    /// Another expression on the same device.
    pub(crate) fn derive<U: Element, const M: usize>(&self, node: Result<Arc<Node>>) -> Expr<U, M, C> {
        Expr::new(self.context.clone(), node)
    }

    /// Fails if the expression has, or if it lacks an axis that `operation` is to run along.
    fn check_axis(&self, operation: &str, axis: usize, at: Caller) -> Result<()> {
        self.node.check().and_then(|()| self.node.shape.check_axis(axis, operation, at))
    }

    /// The device that the expression will run on.
    pub fn device(&self) -> &Device {
        self.context.device()
    }

    /// The same device, as the type that the expression was made with.
    pub fn context(&self) -> &C {
        &self.context
    }

    /// The shape that the result will have, or the error that building the expression met.
    pub fn try_shape(&self) -> Result<[usize; N]> {
        self.node.check()?;
        Ok(std::array::from_fn(|axis| self.node.shape[axis]))
    }
}

impl<T: Element, const N: usize, C: Context> fmt::Debug for Expr<T, N, C> {
    /// Describes the expression without running it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.try_shape() {
            Ok(shape) => write!(f, "Expr({:?}, {shape:?}, {})", T::TYPE, self.context.info().name),
            Err(error) => write!(f, "Expr({:?}, error: {error})", T::TYPE),
        }
    }
}
