//! Sums of products of floats that lie in memory, in one pass: dot products, and a matrix times a vector on either side.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use gpuarray_core::__backend::ir::{Binary, Op, Stmt};
use gpuarray_core::__backend::{Fold, Input, ReduceKind, Scalar};
use num_traits::Float;

use crate::blocks::Lanes;
use crate::instructions::by_type;
use crate::job::Job;
use crate::lookahead::ask_ahead;
use crate::simd::vectorised;

/// The most terms in one piece of a dot product, which are added as 32 running sums.
pub const PIECE: usize = 1024;

/// A reduction that only adds up one input, or the product of two.
#[derive(Clone, Copy)]
pub struct Terms {
    scalar: Scalar,
    first: usize,
    second: Option<usize>,
}

impl Terms {
    pub fn of(inputs: &[Input], fold: &Fold) -> Option<Terms> {
        let [(operator, ReduceKind::Commutes)] = fold.operators[..] else { return None };
        let scalar = operator.params[0].scalar().filter(|scalar| matches!(scalar, Scalar::F32 | Scalar::F64))?;
        let definition = |value| {
            fold.lift
                .body
                .iter()
                .find_map(|stmt| if let Stmt::Let(own, op) = stmt { (*own == value).then_some(op) } else { None })
        };
        let input = |value| match definition(value)? {
            &Op::Param(k) if inputs.get(k as usize) == Some(&Input::Element(scalar.ty())) => Some(k as usize),
            _ => None,
        };
        if operator.only_operation() != Some(Binary::Add) || fold.lift.summary.may_fault {
            return None;
        }
        let term = match definition(fold.lift.results[0])? {
            Op::Make(parts) => parts[0],
            _ => fold.lift.results[0],
        };
        match *definition(term)? {
            Op::Binary(Binary::Mul, a, b) => Some(Terms { scalar, first: input(a)?, second: Some(input(b)?) }),
            _ => Some(Terms { scalar, first: input(term)?, second: None }),
        }
    }

    /// Writes the sum of each piece of some lanes along a row. Gives how many bytes that is, unless the inputs have gaps.
    pub fn along(&self, job: &Job, lanes: &(Lanes, usize), sums: &mut [u64]) -> Option<usize> {
        let size = self.scalar.size();
        let (a, b) = (job.in_memory(self.first, size, lanes)?, job.in_memory(self.second?, size, lanes)?);
        let is_done = a.len() == b.len()
            && a.len() == lanes.1 * size
            && by_type!(float self.scalar, T => dots::<T>(cast_slice(a), cast_slice(b), cast_slice_mut(sums)));
        is_done.then_some(lanes.1.div_ceil(PIECE) * size)
    }

    /// Adds up, in turn, a few places of some rows that have a lane each. Gives false unless the rows lie side by side.
    pub fn across(
        &self,
        job: &Job,
        lanes: impl Fn(usize) -> (Lanes, usize),
        places: Range<usize>,
        sums: &mut [u8],
    ) -> bool {
        by_type!(float self.scalar, T => {
            let sums: &mut [T] = cast_slice_mut(sums);
            let line = |input, at| job.in_memory(input, size_of::<T>(), &lanes(at)).map(cast_slice::<u8, T>);
            let term = |at| match (line(self.first, at)?, self.second.map_or(Some(&[1.0][..]), |second| line(second, at))?) {
                (&[weight], all) | (all, &[weight]) if all.len() == sums.len() => Some((weight, all)),
                _ => None,
            };
            let terms: Option<smallvec::SmallVec<[_; 8]>> = places.map(term).collect();
            terms.map(|terms| add_lines(&terms, sums)).is_some()
        })
    }
}

/// Gives false if a sum is not finite, since one in the elements' own order might be.
fn dots<T: Pod + Float>(a: &[T], b: &[T], sums: &mut [T]) -> bool {
    const WIDTH: usize = 32;
    let dot = |(a, b): (&[T], &[T])| {
        let ((a, rest_a), (b, rest_b)) = (a.as_chunks::<WIDTH>(), b.as_chunks::<WIDTH>());
        vectorised!({
            let mut lanes = [T::neg_zero(); WIDTH];
            lanes.iter_mut().zip(rest_a).zip(rest_b).for_each(|((lane, &a), &b)| *lane = a * b);
            // Or the compiler would shape the loop to suit what comes before and after it.
            lanes = std::hint::black_box(lanes);
            for (a, b) in a.iter().zip(b) {
                ask_ahead(a);
                ask_ahead(b);
                let (a, b) = (*a, *b);
                (0..WIDTH).for_each(|k| lanes[k] = lanes[k] + a[k] * b[k]);
            }
            lanes = std::hint::black_box(lanes);
            for half in [16, 8, 4, 2, 1] {
                (0..half).for_each(|k| lanes[k] = lanes[k] + lanes[k + half]);
            }
            lanes[0]
        })
    };
    a.chunks(PIECE).zip(b.chunks(PIECE)).map(dot).zip(sums).all(|(dot, sum)| {
        *sum = dot;
        dot.is_finite()
    })
}

/// The sum of each line times its weight, from the first on.
fn add_lines<T: Pod + Float>(terms: &[(T, &[T])], sums: &mut [T]) {
    sums.fill(T::neg_zero());
    let (fours, rest) = terms.as_chunks::<4>();
    vectorised!({
        for &[(p, a), (q, b), (r, c), (s, d)] in fours {
            for ((((sum, &a), &b), &c), &d) in sums.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *sum = *sum + p * a + q * b + r * c + s * d;
            }
        }
        for &(weight, line) in rest {
            sums.iter_mut().zip(line).for_each(|(sum, &term)| *sum = *sum + weight * term);
        }
    })
}
