//! The derivatives of linear systems and of the Cholesky factor.

use std::sync::Arc;

use super::nodes::Deriving;
use super::rules::{Flow, Rule};
use crate::Result;
use crate::graph::Node;
use crate::linalg::{Matrices, solve};
use crate::trace::Sym;

/// The part of a matrix that a system reads.
fn read<'a>(a: Matrices<'a>, triangle: Option<bool>) -> Result<Matrices<'a>> {
    triangle.map_or(Ok(a.clone()), |is_lower| a.masked(if is_lower { Sym::ge } else { Sym::le }))
}

/// The lower triangle, with half of the diagonal.
fn lower_share<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    a.lower_half()?.indexed(|x, i, j| (x * x.like(0.5)).if_else(i.eq(j), x))
}

/// `(T^-1 (T^-1 a)^H)^H`, for a triangle T.
fn from_both_sides<'a>(triangle: &Matrices<'a>, a: &Matrices<'a>, is_lower: bool) -> Result<Matrices<'a>> {
    let once = |a: &Matrices<'a>| solve(triangle, a, Some(is_lower))?.adjoint();
    once(&once(a)?)
}

impl<'a> Deriving<'a> {
    fn matrices(self, node: &Arc<Node>) -> Matrices<'a> {
        Matrices { node: node.clone(), device: self.device, at: self.at }
    }

    /// The inputs are the matrices and the right sides.
    pub fn solve(self, x: &Arc<Node>, inputs: Vec<Arc<Node>>, triangle: Option<bool>) -> Rule<'a> {
        let [(a, x), again] = [(); 2].map(|()| (self.matrices(&inputs[0]), self.matrices(x)));
        let flow = |it: Matrices| Flow { node: it.node, is_masked: true };
        let forward = move |tangents: &[Option<Flow>]| {
            let mut sides = self.matrices(
                &tangents[1].as_ref().map_or_else(|| Node::zeros(x.node.shape, x.ty()), |it| it.node.clone()),
            );
            if let Some(tangent) = &tangents[0] {
                sides = sides.less_product(&read(self.matrices(&tangent.node), triangle)?, &x)?;
            }
            Ok(Some(flow(solve(&a, &sides, triangle)?)))
        };
        let reverse = move |cotangent: &Flow, _: &[bool]| {
            let (a, x) = &again;
            let sides = solve(&a.adjoint()?, &self.matrices(&cotangent.node), triangle.map(|is_lower| !is_lower))?;
            Ok(vec![Some(flow(read(sides.times(&x.adjoint()?)?.map(|it| -it)?, triangle)?)), Some(flow(sides))])
        };
        Rule { inputs, forward: Box::new(forward), reverse: Box::new(reverse) }
    }

    /// Only the lower triangle of the input is read, so each element under the diagonal counts twice, and none above it.
    pub fn cholesky(self, lower: &Arc<Node>, input: &Arc<Node>) -> Rule<'a> {
        let [lower, again] = [(); 2].map(|()| self.matrices(lower));
        let with_adjoint = |a: Matrices<'a>| a.zip(&a.adjoint()?, |x, y| x + y);
        let forward = move |it: &Arc<Node>| {
            let whole = with_adjoint(lower_share(&self.matrices(it))?)?;
            Ok(lower.times(&lower_share(&from_both_sides(&lower, &whole, true)?)?)?.node)
        };
        let reverse = move |it: &Arc<Node>| {
            let upper = again.adjoint()?;
            let inner = lower_share(&upper.times(&self.matrices(it).masked(Sym::ge)?)?)?;
            Ok(lower_share(&with_adjoint(from_both_sides(&upper, &inner, false)?)?)?.node)
        };
        Rule::unary(input, forward, reverse).masking()
    }
}
