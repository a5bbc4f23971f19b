//! Eigenvalues and singular values. No matrix here is empty, and values come as one row.

use super::failure::Failure;
use super::kernels::{self, Round};
use super::library::Factored;
use super::matrices::{ALONG, DOWN, Matrices};
use super::number::Num;
use super::reflections::qr;
use super::small::{self, MAX_TURNED};
use crate::Result;
use crate::ir::{Binary, Math};
use crate::step::Factor;
use crate::trace::Sym;

/// The most rows that one group rotates, unless the batch has enough matrices to keep a device busy.
const MAX_GROUP_ROWS: usize = 64;
/// Otherwise a group takes two blocks of this many rows.
const BLOCK_ROWS: usize = 8;

/// Over twice the sweeps that the hardest matrices take, which are those with clusters of values. The host does not learn when a
/// matrix has converged, so with several groups to one, it launches them all.
fn most_sweeps(n: usize) -> usize {
    16 + 3 * n.ilog2() as usize
}

/// Rotates the rows of `a` until their first columns, as many as there are rows, are orthogonal.
fn orthogonalised<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [count, n, width] = a.shape();
    let mut rows = a.joined(ALONG, &a.zeros([n, 1], a.ty())?)?;
    let blocks = if n <= MAX_GROUP_ROWS || count >= n { 2 } else { n.div_ceil(BLOCK_ROWS).next_multiple_of(2) };
    let (rounds, sweeps) = if blocks == 2 { (1, most_sweeps(n)) } else { (most_sweeps(n) * (blocks - 1), 1) };
    for number in (0..rounds).map(|round| round % (blocks - 1)) {
        rows = kernels::rotate(&rows, n, Round { blocks, block_rows: n.div_ceil(blocks), number, sweeps })?;
    }
    let is_old = |age: Num| age.re().ge(Sym::argument((blocks - 1) as f64, age.re()));
    rows.columns(0..width).checked(&rows.columns(width..width + 1).all(DOWN, is_old)?, Failure::Unconverged)
}

/// The matrices scaled to about 1, and their bounds. One that is not finite is a fault, and becomes zeros.
fn normalised<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let bounds = a.greatest(ALONG, Num::bound)?.greatest(DOWN, |bound| bound.0)?.stored();
    let is_finite = bounds.map(|bound| Num(bound.0.lt(f64::INFINITY)))?;
    Ok([a.scaled_down(&bounds)?.checked(&is_finite, Failure::NotFinite)?, bounds])
}

fn row_norms<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let bounds = a.greatest(ALONG, Num::bound)?;
    let squares = a.scaled_down(&bounds)?.fold(ALONG, Num::abs_squared, |a, b| a + b)?;
    squares.map(|sum| Num(sum.0.math(Math::Sqrt)))?.scaled_up(&bounds)
}

/// Once a Hermitian matrix is shifted to be positive definite, its singular vectors are its eigenvectors.
fn eigh_by_rotations<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    // The errors grow with the shift, so it goes by the lesser of two bounds on the eigenvalues.
    let (n, widest) = (a.shape()[1], a.fold(ALONG, Num::size, |a, b| a + b)?.greatest(DOWN, |sum| sum.0)?);
    let squares = a.fold(ALONG, Num::abs_squared, |a, b| a + b)?.fold(DOWN, |sum| sum.0, |a, b| a + b)?;
    let reach =
        widest.zip(&squares, |widest, squares| Num(widest.0.binary(Binary::Min, squares.0.math(Math::Sqrt))))?;
    let shifts = a.identity([n; 2])?.zip(&reach, |one, reach| one * Num(reach.0 * 1.25 + 0.25))?;
    let rows = orthogonalised(&a.zip(&shifts, |x, shift| x + shift)?)?;
    let rows = rows.zip(&row_norms(&rows)?, |x, norm| x / norm)?.stored();
    // Rayleigh quotients do not have the shift's rounding in them.
    let values = rows.times(a)?.zip(&rows, |x, y| x * y.conj())?.fold(ALONG, Num::re, |a, b| a + b)?.stored();
    let order = values.order(false)?;
    Ok([values.picked(&order)?.t(), rows.picked(&order)?.adjoint()?])
}

/// The eigenvalues of the Hermitian matrices with these lower triangles, and if they are wanted, their `vectors`.
pub fn eigh<'a>(lower: &Matrices<'a>, vectors: bool) -> Result<[Matrices<'a>; 2]> {
    if lower.shape()[1] <= MAX_TURNED {
        return small::eigh(lower);
    }
    let [half, bounds] = normalised(&lower.lower_half()?)?;
    let [values, vectors] = match Factored::of(Factor::Eigh { vectors }, &half, None)? {
        Some(it) => {
            let (values, order) = it.ordered_values(false)?;
            [values, it.checked(&it.left().t().picked(&order)?.t(), Failure::Unconverged)?]
        }
        None => eigh_by_rotations(&half.zip(&half.adjoint()?.masked(Sym::lt)?, |x, y| x + y)?.stored())?,
    };
    Ok([values.scaled_up(&bounds)?, vectors])
}

/// Of triangles. A second QR brings one that is singular or graded much nearer to diagonal. The rotations then make up one
/// factor, and the rows that they leave are the other's times the singular values.
fn svd_by_rotations<'a>(a: &Matrices<'a>, vectors: bool) -> Result<[Matrices<'a>; 3]> {
    let (n, [q, r]) = (a.shape()[1], qr(&a.adjoint()?)?);
    let rows = orthogonalised(&r.joined(ALONG, &a.identity([n, if vectors { n } else { 0 }])?)?)?.stored();
    let values = row_norms(&rows.columns(0..n))?.stored();
    let order = values.order(true)?;
    let (values, rows) = (values.picked(&order)?.t(), rows.picked(&order)?.stored());
    if !vectors {
        return Ok([a.clone(), values, a.clone()]);
    }
    // The rows are orthogonal already, but some may be zero, and Q has a direction for those too.
    let [u, lengths] = qr(&rows.columns(0..n).adjoint()?)?;
    let u = u.zip(&lengths.diagonal(), |x, length| (-x).if_else(length.re().lt(0), x))?;
    Ok([u, values, rows.columns(n..2 * n).times(&q.adjoint()?)?])
}

/// U, the singular values, and the adjoint of V. The first and the last mean nothing unless `vectors` are wanted.
pub fn svd<'a>(a: &Matrices<'a>, vectors: bool) -> Result<[Matrices<'a>; 3]> {
    let [_, m, n] = a.shape();
    if m < n {
        let [v, values, uh] = svd(&a.t(), vectors)?;
        return Ok([uh.t(), values, v.t()]);
    }
    if m <= MAX_TURNED {
        return small::svd(a);
    }
    // R is square, and its rows are nearer to orthogonal than A's.
    let [a, bounds] = normalised(a)?;
    let [q, r] = qr(&a)?;
    let [u, values, vh] = match Factored::of(Factor::Svd { vectors }, &r, None)? {
        _ if n <= MAX_TURNED => small::svd(&r)?,
        Some(it) => {
            let (values, order) = it.ordered_values(true)?;
            let checked = |rows: Matrices<'a>| it.checked(&rows.picked(&order)?, Failure::Unconverged);
            [checked(it.left().t())?.t(), values, checked(it.right_vectors()?)?]
        }
        None => svd_by_rotations(&r, vectors)?,
    };
    Ok([q.times(&u)?, values.scaled_up(&bounds)?, vh])
}
