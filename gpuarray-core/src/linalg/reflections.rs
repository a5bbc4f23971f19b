//! QR factorisation by Householder reflections. No matrix here is empty.

use super::elimination::{half, substitute};
use super::group::is_serial;
use super::kernels;
use super::library::Factored;
use super::matrices::{ALONG, DOWN, Matrices};
use super::number::Num;
use super::small::{self, MAX_TURNED};
use crate::Result;
use crate::step::Factor;
use crate::trace::Sym;

/// A matrix that has room for several pieces of this many rows, and eight times its columns, is cut into up to so many.
const LEAST_PIECE: usize = 2048;
const MAX_PIECES: usize = 256;

/// Several reflections as one: `I - V (I + D U)^-1 D V^H`. D has their `tau`s, and U is the part of `V^H V` above the diagonal.
struct Block<'a> {
    vectors: Matrices<'a>,
    /// A column.
    taus: Matrices<'a>,
    /// `D U`, with anything on and below the diagonal.
    couplings: Matrices<'a>,
}

impl<'a> Block<'a> {
    fn of([factors, taus]: &[Matrices<'a>; 2]) -> Result<Block<'a>> {
        let vectors =
            factors.indexed(|x, i, j| x.if_else(i.gt(j), x.like(1.0).if_else(i.eq(j), x.like(0.0))))?.stored();
        let couplings = vectors.adjoint()?.times(&vectors)?.zip(taus, |product, tau| tau * product)?;
        Ok(Block { vectors, taus: taus.clone(), couplings })
    }

    fn adjoint_times(&self, c: &Matrices<'a>) -> Result<Matrices<'a>> {
        let amounts = substitute(&self.couplings.adjoint()?, &self.vectors.adjoint()?.times(c)?, [true; 2])?;
        c.less_product(&self.vectors, &amounts.zip(&self.taus, |amount, tau| tau.conj() * amount)?)
    }

    /// Its first columns, as many as it has reflections.
    fn first_columns(&self) -> Result<Matrices<'a>> {
        let [_, m, n] = self.vectors.shape();
        let sides = self.vectors.rows(0..n).adjoint()?.zip(&self.taus, |x, tau| tau * x)?;
        self.vectors.identity([m, n])?.less_product(&self.vectors, &substitute(&self.couplings, &sides, [false, true])?)
    }
}

/// R with the reflections' vectors under it, and a column of their `tau`s.
fn reflect<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let ([_, m, n], panel) = (a.shape(), if is_serial(a.device) { 16 } else { 32 });
    if n <= panel {
        let both = kernels::reflect(&a.t())?;
        return Ok([both.columns(0..m).t(), both.columns(m..m + 1)]);
    }
    let (a, cut) = (a.stored(), half(n, panel));
    let first = reflect(&a.columns(0..cut))?;
    let right = Block::of(&first)?.adjoint_times(&a.columns(cut..n))?.stored();
    let second = reflect(&right.rows(cut..m))?;
    let factors = first[0].joined(ALONG, &right.rows(0..cut).joined(DOWN, &second[0])?)?;
    Ok([factors.stored(), first[1].joined(DOWN, &second[1])?.stored()])
}

/// Factors each piece of the rows by itself, and then all their triangles together, so that many groups share the work.
fn in_pieces<'a>(a: &Matrices<'a>, pieces: usize) -> Result<[Matrices<'a>; 2]> {
    let [count, m, n] = a.shape();
    let rows = m.div_ceil(pieces);
    // The zeros come long after a piece's first `n` rows, so Q has nothing in them.
    let padded = a.joined(DOWN, &a.zeros([rows * pieces - m, n], a.ty())?)?;
    let [each_q, each_r] = whole(&padded.reshaped([count * pieces, rows, n])?)?;
    let [joint_q, r] = qr(&each_r.reshaped([count, pieces * n, n])?)?;
    let q = each_q.times(&joint_q.reshaped([count * pieces, n, n])?)?;
    Ok([q.reshaped([count, rows * pieces, n])?.rows(0..m), r])
}

fn whole<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let reflected = reflect(a)?;
    Ok([Block::of(&reflected)?.first_columns()?, reflected[0].rows(0..a.shape()[2]).masked(Sym::le)?])
}

pub fn qr<'a>(a: &Matrices<'a>) -> Result<[Matrices<'a>; 2]> {
    let [_, m, n] = a.shape();
    if m.max(n) <= MAX_TURNED {
        return small::qr(a);
    }
    if m < n {
        let [q, r] = qr(&a.columns(0..m))?;
        return Ok([q.clone(), r.joined(ALONG, &q.adjoint()?.times(&a.columns(m..n))?)?]);
    }
    let bounds = a.greatest(DOWN, Num::bound)?.stored();
    let (scaled, pieces) = (a.scaled_down(&bounds)?, (m / LEAST_PIECE.max(8 * n)).min(MAX_PIECES));
    let [q, r] = match Factored::of(Factor::Qr, &scaled, None)? {
        Some(factored) => [factored.left(), factored.right().rows(0..n).masked(Sym::le)?],
        None if pieces > 1 => in_pieces(&scaled, pieces)?,
        None => whole(&scaled)?,
    };
    Ok([q, r.scaled_up(&bounds)?])
}
