//! Factorisations by the backend's library.

use super::failure::Failure;
use super::matrices::Matrices;
use super::number::Num;
use crate::Result;
use crate::element::{Scalar, Type};
use crate::expr::mapping;
use crate::graph::Node;
use crate::layout::{Layout, Shape};
use crate::step::{Factor, Factorisation, Routine, Section, parts_of};

/// The output of a call.
pub struct Factored<'a> {
    bytes: Matrices<'a>,
    job: Factorisation,
    ty: Type,
}

impl<'a> Factored<'a> {
    /// The call, if the backend has a library for it. `b` has the right sides, if there are any.
    pub fn of(factor: Factor, a: &Matrices<'a>, b: Option<&Matrices<'a>>) -> Result<Option<Factored<'a>>> {
        let ([count, m, n], (scalar, is_complex)) = (a.shape(), parts_of(a.ty()));
        let job = Factorisation { factor, scalar, is_complex, count, m, n, sides: b.map_or(0, |b| b.shape()[2]) };
        // Its output has at most four times the inputs' elements, and no size may overflow.
        Shape::new(&[count, m, n + job.sides, 4 * a.ty().size()], a.at)?;
        if !a.device.call(|backend| backend.factors(&job))? {
            return Ok(None);
        }
        let inputs = [a].into_iter().chain(b).map(|input| input.t().dense()).collect();
        let node =
            Node::library(Routine::Factor(job), inputs, (Shape::of(&[job.output_bytes()]), Scalar::U8.ty()), a.at);
        Ok(Some(Factored { bytes: a.with(node), job, ty: a.ty() }))
    }

    /// A section, with each of its columns as a row of `len`.
    fn rows(&self, section: Section, ty: Type, len: usize) -> Matrices<'a> {
        let shape = Shape::of(&[self.job.count, self.job.bytes(section) / ty.size() / len, len]);
        let layout = Layout { offset: self.job.start(section) / ty.size(), ..Layout::dense(&shape) };
        self.bytes.with(Node::stored_as(&self.bytes.node, shape, ty, layout))
    }

    pub fn left(&self) -> Matrices<'a> {
        self.rows(Section::Left, self.ty, self.job.m).t()
    }

    pub fn right(&self) -> Matrices<'a> {
        self.rows(Section::Right, self.ty, self.job.m).t()
    }

    /// The eigenvalues or singular values, as one row for each matrix, and the column of indices that put them in order.
    /// cuSOLVER's are not always in order where some are nearly equal.
    pub fn ordered_values(&self, descending: bool) -> Result<(Matrices<'a>, Matrices<'a>)> {
        let values = self.rows(Section::Values, self.job.scalar.ty(), self.job.n).t();
        let order = values.order(descending)?;
        Ok((self.checked(&values.picked(&order)?.t(), Failure::Unconverged)?, order))
    }

    /// One row of `u32`s for each matrix.
    pub fn integers(&self) -> Matrices<'a> {
        self.rows(Section::Integers, Type::U32, 2).columns(0..1).t()
    }

    /// The adjoint of V, from an SVD.
    pub fn right_vectors(&self) -> Result<Matrices<'a>> {
        let (right, is_adjoint) = (self.right(), self.rows(Section::Integers, Type::U32, 2).columns(1..2));
        let operands = [&is_adjoint.node, &right.node, &right.adjoint()?.node];
        Ok(right.with(mapping(operands, right.at, |[is_adjoint, own, turned]| is_adjoint.ne(0).select(own, turned))?))
    }

    /// A result, which is a fault for each matrix that the library failed on.
    pub fn checked(&self, result: &Matrices<'a>, failure: Failure) -> Result<Matrices<'a>> {
        result.checked(&self.integers().map(|status| Num(status.0.eq(0)))?, failure)
    }
}
