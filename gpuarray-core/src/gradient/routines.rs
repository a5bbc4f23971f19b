//! The derivatives of matrix products, transforms and filters. The transpose of a complex operation is its adjoint.

use std::sync::Arc;

use super::nodes::{Deriving, places};
use super::rules::Rule;
use crate::Result;
use crate::expr::filters::correlated;
use crate::expr::fourier::transform;
use crate::expr::mapping;
use crate::expr::matmul::float_product;
use crate::expr::recipes::{accumulator, conjugated, convert};
use crate::graph::{Node, NodeKind, Placed};
use crate::ir::Binary;
use crate::layout::{MAX_RANK, Shape};
use crate::step::Direction;
use crate::trace::Sym;
use crate::trace::op::arithmetic;

impl<'a> Deriving<'a> {
    /// The adjoint of each matrix, as a view of memory, which a library takes without another copy.
    fn adjoint(self, node: &Arc<Node>) -> Result<Arc<Node>> {
        let (node, last) = (conjugated(node, self.at)?, node.shape.len() - 1);
        let is_lazy = Arc::ptr_eq(&Placed::of(&node).holder, &node) && !matches!(node.kind, NodeKind::Array(_));
        Node::swap_axes(&if is_lazy { Node::stored(&node) } else { node }, last - 1, last, self.at)
    }

    /// The inputs are two stacks of matrices.
    pub fn matmul(self, inputs: Vec<Arc<Node>>) -> Rule<'a> {
        let times = move |a: &Arc<Node>, b: &Arc<Node>| float_product(a, b, self.device, self.at);
        let [(a, b), again] = [(); 2].map(|()| (inputs[0].clone(), inputs[1].clone()));
        let reverse = move |it: &Arc<Node>, k| {
            let (a, b) = &again;
            let as_one = |node: &Arc<Node>| {
                let (columns, stack) = node.shape.split_last().expect("it has two axes");
                self.reshaped(node, Shape::of(&[stack.iter().product(), *columns]))
            };
            match k {
                0 => self.sum_to(&times(it, &self.adjoint(b)?)?, a.shape),
                // The sum over a batch that shares its right side is one product.
                _ if b.shape.len() == 2 => times(&self.adjoint(&as_one(a)?)?, &as_one(it)?),
                _ => self.sum_to(&times(&self.adjoint(a)?, it)?, b.shape),
            }
        };
        Rule::termwise(inputs, self, move |it, k| if k == 0 { times(it, &b) } else { times(&a, it) }, reverse)
    }

    pub fn transform(
        self,
        result: &Arc<Node>,
        input: &Arc<Node>,
        (axis, direction, length): (usize, Direction, usize),
    ) -> Rule<'a> {
        let (ty, own, given) = (result.ty, input.ty, input.shape[axis]);
        let reverse = move |it: &Arc<Node>| {
            if direction == Direction::ToReal {
                // Each frequency that is not its own mirror stands for two.
                let half = transform(it, axis, Direction::FromReal, None, accumulator(own), self.at)?;
                let weighted =
                    mapping([&half, &places(half.shape.len(), axis, half.shape[axis])], self.at, |[z, k]| {
                        let (is_single, share) = (
                            k.eq(0) | (k * 2).eq(Sym::capture(&length, None)),
                            Sym::argument(1.0 / length as f64, z.part(0)),
                        );
                        convert(arithmetic(Binary::Mul, z, is_single.select(share, share * 2)), own)
                    })?;
                return self.padded(&Node::stretch(&weighted, axis, 0, 1, given.min(half.shape[axis])), axis, 0, given);
            }
            // The matrices are symmetric, so their adjoints are their conjugates.
            let way = if direction == Direction::Inverse { direction } else { Direction::Forward };
            let back =
                transform(&self.padded(&conjugated(it, self.at)?, axis, 0, length)?, axis, way, None, ty, self.at)?;
            if own == ty { conjugated(&back, self.at) } else { mapping([&back], self.at, |[z]| z.part(0)) }
        };
        Rule::unary(input, move |it| transform(it, axis, direction, Some(length), ty, self.at), reverse)
    }

    /// The inputs are a padded array and the weights.
    pub fn correlation(self, inputs: Vec<Arc<Node>>) -> Rule<'a> {
        let filter = move |wide: &Arc<Node>, weights: &Arc<Node>| correlated(wide, weights, self.device, self.at);
        let [(wide, weights), again] = [(); 2].map(|()| (inputs[0].clone(), inputs[1].clone()));
        let reverse = move |it: &Arc<Node>, k| {
            let ((wide, weights), rank) = (&again, it.shape.len());
            if k == 0 {
                let pad = |it: Arc<Node>, axis: usize| {
                    self.padded(&it, axis, weights.shape[axis] - 1, wide.shape[axis] + weights.shape[axis] - 1)
                };
                let turned = (0..rank).fold(conjugated(weights, self.at)?, |it, axis| Node::flipped(&it, axis));
                return filter(&(0..rank).try_fold(it.clone(), pad)?, &turned);
            }
            if 2 * rank > MAX_RANK {
                return filter(&conjugated(wide, self.at)?, it);
            }
            // As a reduction, the long sum for each weight is shared among many threads.
            let window = |all: Arc<Node>, axis: usize| {
                let shape =
                    all.shape.with(axis, it.shape[axis]).iter().chain([&weights.shape[axis]]).copied().collect();
                Node::windows(&all, axis, shape)
            };
            let each = self.reshaped(it, it.shape.iter().copied().chain((0..rank).map(|_| 1)).collect())?;
            let products =
                mapping([&each, &conjugated(&(0..rank).fold(wide.clone(), window), self.at)?], self.at, |[a, b]| {
                    arithmetic(Binary::Mul, a, b)
                })?;
            self.sum_to(&products, weights.shape)
        };
        Rule::termwise(
            inputs,
            self,
            move |it, k| if k == 0 { filter(it, &weights) } else { filter(&wide, it) },
            reverse,
        )
    }
}
