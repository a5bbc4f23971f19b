//! LU and Cholesky factorisations, and the systems that they solve. No matrix here is empty.

use super::failure::Failure;
use super::group::fits;
use super::kernels::{self, MAX_TRIANGLE};
use super::library::Factored;
use super::matrices::{ALONG, DOWN, Matrices};
use super::number::Num;
use super::small::{self, MAX_ELIMINATED};
use crate::Result;
use crate::element::Scalar;
use crate::graph::tape::Operation;
use crate::ir::Math;
use crate::step::Factor;

/// The most columns that one group factors, unless the whole matrix fits in its local memory.
const MAX_PANEL: usize = 32;

/// Where to cut `len` rows or columns, so that the pieces come to have `piece` each.
pub fn half(len: usize, piece: usize) -> usize {
    len.div_ceil(piece).div_ceil(2) * piece
}

/// The solutions with a triangle of `a`, whose diagonal may be taken as ones. A zero on it is no fault.
pub fn substitute<'a>(a: &Matrices<'a>, b: &Matrices<'a>, flags @ [is_lower, _]: [bool; 2]) -> Result<Matrices<'a>> {
    let n = a.shape()[1];
    if n <= MAX_TRIANGLE {
        return kernels::substitute(a, b, flags);
    }
    let (a, b, cut) = (a.stored(), b.stored(), half(n, MAX_TRIANGLE));
    let [first, second] = if is_lower { [0..cut, cut..n] } else { [cut..n, 0..cut] };
    let known = substitute(&a.rows(first.clone()).columns(first.clone()), &b.rows(first.clone()), flags)?;
    let (a, b) = (a.rows(second.clone()), b.rows(second.clone()));
    let rest = substitute(&a.columns(second), &b.less_product(&a.columns(first), &known)?, flags)?;
    Ok(if is_lower { known.joined(DOWN, &rest) } else { rest.joined(DOWN, &known) }?.stored())
}

/// The rows of `x` in the order that [`kernels::lu`] gives, with its signs.
fn exchanged<'a>(x: &Matrices<'a>, order: &Matrices<'a>) -> Result<Matrices<'a>> {
    let rows = x.picked(&order.map(|place| Num(place.re().math(Math::Abs).cast(Scalar::U64) - 1))?)?;
    rows.zip(order, |x, place| (-x).if_else(place.re().lt(0), x))
}

/// L and U in one, and the order of the rows, of matrices that are not wide.
fn lu<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let [_, m, n] = a.shape();
    if n <= MAX_PANEL || fits(a, [m, n + 1]) {
        let both = kernels::lu(a)?;
        return Ok([both.columns(0..n), both.columns(n..n + 1)]);
    }
    let (a, cut) = (a.stored(), half(n, MAX_PANEL));
    let [left, first_order] = lu(&a.columns(0..cut))?;
    let right = exchanged(&a.columns(cut..n), &first_order)?.stored();
    let top_right = substitute(&left.rows(0..cut), &right.rows(0..cut), [true; 2])?;
    let [bottom_right, second_order] = lu(&right.rows(cut..m).less_product(&left.rows(cut..m), &top_right)?)?;
    let reordered = |x: &Matrices<'a>| x.rows(0..cut).joined(DOWN, &exchanged(&x.rows(cut..m), &second_order)?);
    let factors = reordered(&left)?.joined(ALONG, &top_right.joined(DOWN, &bottom_right)?)?;
    Ok([factors.stored(), reordered(&first_order)?.stored()])
}

/// A library's result, or NaN for each matrix of `a` that has one. cuSOLVER's LU factorisation can lose it.
fn spoilt_by<'a>(a: &Matrices<'a>, result: &Matrices<'a>) -> Result<Matrices<'a>> {
    let is_sound = a.all(ALONG, |x| !x.size().is_nan())?.all(DOWN, |row| row.0)?;
    result.zip(&is_sound, |x, is_sound| x.if_else(is_sound.0, x.like(f64::NAN)))
}

fn unless_singular<'a>(x: &Matrices<'a>, pivots: &Matrices<'a>) -> Result<Matrices<'a>> {
    x.checked(&pivots.all(ALONG, |pivot| !pivot.is_zero())?, Failure::Singular)
}

/// With a triangle, which is the lower if it is `true`, only that is read.
pub fn solve<'a>(a: &Matrices<'a>, b: &Matrices<'a>, triangle: Option<bool>) -> Result<Matrices<'a>> {
    let x = triangle.map_or_else(|| solve_whole(a, b), |is_lower| solve_triangular(a, b, is_lower))?;
    Ok(x.noted(&[a, b], Operation::Solve(triangle)))
}

fn solve_whole<'a>(a: &Matrices<'a>, b: &Matrices<'a>) -> Result<Matrices<'a>> {
    let [_, n, sides] = b.shape();
    if n.max(sides) <= MAX_ELIMINATED {
        return small::solve(a, b);
    }
    if let Some(factored) = Factored::of(Factor::Solve, a, Some(b))? {
        return unless_singular(&spoilt_by(a, &factored.right())?, &factored.left().diagonal());
    }
    if fits(a, [n, n + sides]) && sides <= 2 * n {
        let both = kernels::solve(a, b)?;
        return unless_singular(&both.columns(0..sides), &both.columns(sides..sides + 1).t());
    }
    let [factors, order] = lu(a)?;
    let halfway = substitute(&factors, &exchanged(b, &order)?, [true; 2])?;
    unless_singular(&substitute(&factors, &halfway, [false; 2])?, &factors.diagonal())
}

fn solve_triangular<'a>(a: &Matrices<'a>, b: &Matrices<'a>, is_lower: bool) -> Result<Matrices<'a>> {
    if b.shape()[1].max(b.shape()[2]) <= MAX_ELIMINATED {
        return small::solve_triangular(a, b, is_lower);
    }
    let x = match Factored::of(Factor::Triangular { is_lower }, a, Some(b))? {
        Some(factored) => factored.right(),
        None => substitute(a, b, [is_lower, false])?,
    };
    unless_singular(&x, &a.diagonal())
}

/// A row whose product is the determinant, unless it has a zero. What follows a zero may be NaN.
pub fn pivots<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    if a.shape()[1] <= MAX_ELIMINATED {
        return small::pivots(a);
    }
    let Some(factored) = Factored::of(Factor::Solve, a, None)? else { return Ok(lu(a)?[0].diagonal()) };
    let rows = factored.integers();
    let stays = rows.zip(&rows.index(ALONG), |row, k| Num(row.0.cast(Scalar::U64).eq(k.0 + 1)))?;
    spoilt_by(a, &factored.left().diagonal())?.zip(&stays, |pivot, stays| pivot.if_else(stays.0, -pivot))
}

/// L in the lower triangle, with anything above it.
fn lower_factor<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    let n = a.shape()[1];
    if n <= MAX_PANEL || fits(a, [n, n]) {
        return kernels::cholesky(a);
    }
    let (a, cut) = (a.stored(), half(n, MAX_PANEL));
    let (corner, below) = (lower_factor(&a.rows(0..cut).columns(0..cut))?, a.rows(cut..n));
    let right = substitute(&corner, &below.columns(0..cut).adjoint()?, [true, false])?;
    let left = right.adjoint()?.stored();
    let rest = lower_factor(&below.columns(cut..n).less_product(&left, &right)?)?;
    Ok(corner.joined(ALONG, &right)?.joined(DOWN, &left.joined(ALONG, &rest)?)?.stored())
}

pub fn cholesky<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    Ok(checked_factor(a)?.noted(&[a], Operation::Cholesky))
}

fn checked_factor<'a>(a: &Matrices<'a>) -> Result<Matrices<'a>> {
    if a.shape()[1] <= MAX_ELIMINATED {
        return small::cholesky(a);
    }
    let is_positive = |lower: &Matrices<'a>| lower.diagonal().all(ALONG, |root| root.re().gt(0));
    let (lower, is_definite) = match Factored::of(Factor::Cholesky, a, None)? {
        Some(it) => {
            (it.left(), is_positive(&it.left())?.zip(&it.integers(), |all, status| Num(all.0 & status.0.eq(0)))?)
        }
        None => lower_factor(a).and_then(|lower| Ok((lower.clone(), is_positive(&lower)?)))?,
    };
    lower.lower_half()?.checked(&is_definite, Failure::Indefinite)
}
