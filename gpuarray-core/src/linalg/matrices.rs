//! A batch of matrices in a graph, with the operations that the algorithms are written in.

use std::ops::Range;
use std::sync::Arc;

use super::failure::{Failure, Place};
use super::number::{Num, exponent_of};
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::expr::mapping;
use crate::expr::matmul::float_product;
use crate::expr::recipes::conjugated;
use crate::graph::tape::Operation;
use crate::graph::{Node, NodeKind, Reduction, gather, line};
use crate::ir::Binary;
use crate::layout::{Shape, Walk};
use crate::step::{ReduceKind, parts_of};
use crate::trace::{Closure, Sym};
use crate::{Device, Result};

/// The axes that run down a column, and along a row.
pub const DOWN: usize = 1;
pub const ALONG: usize = 2;

/// A node of rank 3 that has not failed: the batch, the rows and the columns.
#[derive(Clone)]
pub struct Matrices<'a> {
    pub node: Arc<Node>,
    pub device: &'a Device,
    pub at: Caller,
}

impl<'a> Matrices<'a> {
    pub fn with(&self, node: Arc<Node>) -> Self {
        Matrices { node, ..*self }
    }

    /// The same, with a note for gradients of the operation that made it.
    pub fn noted(self, inputs: &[&Self], operation: Operation) -> Self {
        let inputs: crate::Few<_> = inputs.iter().map(|input| &input.node).collect();
        Matrices { node: self.node.noted(&inputs, self.at, || operation), ..self }
    }

    pub fn shape(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.node.shape[axis])
    }

    pub fn ty(&self) -> Type {
        self.node.ty
    }

    /// The element, or each of its parts.
    pub fn scalar(&self) -> Scalar {
        parts_of(self.ty()).0
    }

    pub fn is_empty(&self) -> bool {
        self.node.shape.count() == 0
    }

    pub fn reshaped(&self, shape: [usize; 3]) -> Result<Self> {
        Ok(self.with(Node::reshape(&self.node, Shape::new(&shape, self.at)?, self.at)?))
    }

    /// As many matrices of zeros.
    pub fn zeros(&self, [rows, columns]: [usize; 2], ty: Type) -> Result<Self> {
        Ok(self.with(Node::zeros(Shape::new(&[self.shape()[0], rows, columns], self.at)?, ty)))
    }

    /// As many with ones on the diagonal.
    pub fn identity(&self, size: [usize; 2]) -> Result<Self> {
        self.zeros(size, self.ty())?.indexed(|zero, i, j| zero.like(1.0).if_else(i.eq(j), zero))
    }

    pub fn rows(&self, range: Range<usize>) -> Self {
        self.with(Node::stretch(&self.node, DOWN, range.start, 1, range.len()))
    }

    pub fn columns(&self, range: Range<usize>) -> Self {
        self.with(Node::stretch(&self.node, ALONG, range.start, 1, range.len()))
    }

    /// The diagonal, as one row.
    pub fn diagonal(&self) -> Self {
        let ([count, rows, columns], walks) = (self.shape(), [0, ALONG, ALONG].map(Walk::whole));
        self.with(Node::view(&self.node, Shape::of(&[count, 1, rows.min(columns)]), &walks))
    }

    pub fn t(&self) -> Self {
        let [count, rows, columns] = self.shape();
        self.with(Node::view(&self.node, Shape::of(&[count, columns, rows]), &[0, ALONG, DOWN].map(Walk::whole)))
    }

    pub fn conj(&self) -> Result<Self> {
        Ok(self.with(conjugated(&self.node, self.at)?))
    }

    pub fn adjoint(&self) -> Result<Self> {
        self.t().conj()
    }

    pub fn joined(&self, axis: usize, other: &Self) -> Result<Self> {
        Ok(self.with(Node::concatenate(axis, vec![self.node.clone(), other.node.clone()], self.at)?))
    }

    /// The same, in memory. Its parts are then read where they lie, and kernels do not multiply with the depth of a recursion.
    pub fn stored(&self) -> Self {
        let is_stored = self.node.in_memory().is_some() || matches!(self.node.kind, NodeKind::Stored(_));
        if is_stored { self.clone() } else { self.with(Node::stored(&self.node)) }
    }

    /// A node whose own memory is these matrices, densely, for a step to read.
    pub fn dense(&self) -> Arc<Node> {
        let node = self.node.with_same_bytes();
        let is_view = matches!(node.kind, NodeKind::Stored(_) | NodeKind::Remembered(_))
            || node.in_memory().is_some_and(|(_, layout)| !layout.is_dense(&node.shape));
        if is_view || node.ty != self.ty() { Node::copy(&self.node) } else { node.clone() }
    }

    pub fn map(&self, each: impl FnOnce(Num) -> Num) -> Result<Self> {
        Ok(self.with(mapping([&self.node], self.at, |[x]| each(Num(x)).0)?))
    }

    /// The two broadcast together.
    pub fn zip(&self, other: &Self, each: impl FnOnce(Num, Num) -> Num) -> Result<Self> {
        Ok(self.with(mapping([&self.node, &other.node], self.at, |[x, y]| each(Num(x), Num(y)).0)?))
    }

    /// `each` is also given the row and the column.
    pub fn indexed(&self, each: impl FnOnce(Num, Sym, Sym) -> Num) -> Result<Self> {
        let [i, j] = [DOWN, ALONG].map(|axis| self.index(axis).node);
        Ok(self.with(mapping([&self.node, &i, &j], self.at, |[x, i, j]| each(Num(x), i, j).0)?))
    }

    /// Each place along an axis.
    pub fn index(&self, axis: usize) -> Self {
        self.with(Node::index_along(line(3, axis, self.shape()[axis]), axis))
    }

    /// Zeros wherever the row and the column do not satisfy `keeps`.
    pub fn masked(&self, keeps: fn(Sym, Sym) -> Sym) -> Result<Self> {
        self.indexed(|x, i, j| x.if_else(keeps(i, j), x.like(0.0)))
    }

    /// The lower triangle, with only the real part of the diagonal.
    pub fn lower_half(&self) -> Result<Self> {
        self.indexed(|x, i, j| x.if_else(i.gt(j), Num::real(x.0.ty(), i.eq(j).select(x.re(), 0.0))))
    }

    pub fn times(&self, other: &Self) -> Result<Self> {
        Ok(self.with(float_product(&self.node, &other.node, self.device, self.at)?))
    }

    /// `self - a * b`.
    pub fn less_product(&self, a: &Self, b: &Self) -> Result<Self> {
        self.zip(&a.times(b)?, |x, y| x - y)
    }

    /// Reduces `lift` of the elements along an axis that is not empty, which keeps a length of 1.
    pub fn fold(
        &self,
        axis: usize,
        lift: impl FnOnce(Num) -> Sym,
        combine: impl FnOnce(Sym, Sym) -> Sym,
    ) -> Result<Self> {
        let input = self.map(|x| Num(lift(x)))?.node;
        let combine = Closure::trace(&[input.ty; 2], self.at, |args| combine(args[0], args[1]))?;
        let how = Reduction { axis: Some(axis), combine, kind: ReduceKind::Commutes, init: None, finish: None };
        let results = (input.shape.with(axis, 1), input.ty);
        Ok(self.with(Node::reduce(input, how, results, self.at)))
    }

    pub fn greatest(&self, axis: usize, lift: impl FnOnce(Num) -> Sym) -> Result<Self> {
        self.fold(axis, lift, |a, b| a.binary(Binary::Max, b))
    }

    pub fn all(&self, axis: usize, holds: impl FnOnce(Num) -> Sym) -> Result<Self> {
        self.fold(axis, holds, |a, b| a & b)
    }

    /// The elements over the power of two that brings `bounds` to about 1.
    pub fn scaled_down(&self, bounds: &Self) -> Result<Self> {
        self.zip(bounds, |x, bound| x.scaled(-exponent_of(bound.0)))
    }

    pub fn scaled_up(&self, bounds: &Self) -> Result<Self> {
        self.zip(bounds, |x, bound| x.scaled(exponent_of(bound.0)))
    }

    /// The rows that a column of `u64`s names. A fault may have left those out of bounds.
    pub fn picked(&self, order: &Self) -> Result<Self> {
        let last = self.shape()[DOWN] - 1;
        let order = order.map(|row| Num(row.0.binary(Binary::Min, Sym::capture(&last, None))))?;
        Ok(self.with(gather(&self.stored().node, DOWN, order.node, self.at)?))
    }

    /// The order of the rows of one column of real numbers.
    pub fn order(&self, descending: bool) -> Result<Self> {
        Ok(self.with(Node::sort(&self.node, DOWN, [true, descending], self.at)?))
    }

    /// The same, but each matrix is a fault unless its one `bool` in `holds` is true. It is then zeros.
    pub fn checked(&self, holds: &Self, failure: Failure) -> Result<Self> {
        let checked = holds.zip(&self.index(0), |holds, place| {
            Num(Place((self.shape()[0] > 1).then_some(place.0)).check(holds.0, failure))
        })?;
        self.zip(&checked.stored(), |x, holds| x.if_else(holds.0, x.like(0.0)))
    }
}
