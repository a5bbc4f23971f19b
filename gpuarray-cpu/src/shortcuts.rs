//! Loops that reduce or scan a block with no machine, for operators whose kind is known.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use gpuarray_core::__backend::ir::{Binary, Function};
use gpuarray_core::__backend::{ReduceKind, Scalar};
use num_traits::Float;

use crate::extremes::{Extremes, IeeeExtremes};
use crate::instructions::by_type;
use crate::lookahead::ask_ahead;
use crate::registers::by_size;
use crate::simd::vectorised;

/// Takes the columns of one or more accumulators, and writes those of their total.
type Loop = fn(&[&[u8]], &mut [&mut [u8]]);

/// Replaces each run of so many scalars in a column with its inclusive prefixes.
pub type Prefixes = fn(&mut [u8], usize);

/// Puts the total of each of some pieces of a column, none of them empty, in that piece's first place.
pub type FoldPieces = fn(&mut [u8], &[Range<usize>]);

/// The most scalars in an accumulator that has a shortcut.
pub const MOST_SCALARS: usize = 4;

#[derive(Clone, Copy)]
pub struct Shortcut {
    pub scalars: usize,
    pub run: Loop,
}

/// Gives a macro the type and the function of an operator that is one operation on scalars, and the loop that suits it.
macro_rules! by_operation {
    ($operator:expr, $each:ident) => {{
        let scalar = $operator.params[0].scalar()?;
        match ($operator.only_operation()?, scalar.is_float()) {
            (Binary::Add, true) => Some(by_type!(float scalar, T => $each!(total_in_order, |a, b| a + b))),
            (Binary::Mul, true) => Some(by_type!(float scalar, T => $each!(total_in_order, |a, b| a * b))),
            (Binary::Add, false) => Some(by_size!(scalar.size(), T => $each!(total_of, T::wrapping_add))),
            (Binary::Mul, false) => Some(by_size!(scalar.size(), T => $each!(total_of, T::wrapping_mul))),
            (Binary::And, _) => Some(by_size!(scalar.size(), T => $each!(total_of, |a, b| a & b))),
            (Binary::Or, _) => Some(by_size!(scalar.size(), T => $each!(total_of, |a, b| a | b))),
            (Binary::Min, _) => Some(by_type!(any scalar, T => $each!(total_of, T::least))),
            (Binary::Max, _) => Some(by_type!(any scalar, T => $each!(total_of, T::greatest))),
            (Binary::Minimum, _) => Some(by_type!(float scalar, T => $each!(total_of, T::ieee_minimum))),
            (Binary::Maximum, _) => Some(by_type!(float scalar, T => $each!(total_of, T::ieee_maximum))),
            _ => None,
        }
    }};
}

impl Shortcut {
    pub fn of(operator: &Function, kind: ReduceKind) -> Option<Shortcut> {
        let leaves = operator.params[0].leaves();
        let (scalars, scalar) = (leaves.len(), leaves.first()?.scalar);
        macro_rules! each {
            ($total:ident, $join:expr) => {
                (|all, total| put(total[0], $total::<T>(cast_slice(all[0]), $join))) as Loop
            };
        }
        let run = match kind {
            ReduceKind::Picks { greatest: true } => by_type!(any scalar, T => pick::<T, true> as Loop),
            ReduceKind::Picks { greatest: false } => by_type!(any scalar, T => pick::<T, false> as Loop),
            ReduceKind::Moments => by_type!(float scalar, T => moments::<T> as Loop),
            ReduceKind::Commutes if scalar.is_float() && operator.only_operation() == Some(Binary::Add) => {
                by_type!(float scalar, T => sum::<T> as Loop)
            }
            _ => by_operation!(operator, each)?,
        };
        Some(Shortcut { scalars, run })
    }
}

/// The loop that scans by an operator, if it has one. It gives the bits that the operator does.
pub fn prefixes_of(operator: &Function) -> Option<Prefixes> {
    macro_rules! each {
        ($total:ident, $join:expr) => {
            (|all, run| scan_runs::<T>(cast_slice_mut(all), run, $join)) as Prefixes
        };
    }
    by_operation!(operator, each)
}

/// The loop that reduces pieces by an operator, if it has one.
pub fn piece_folder_of(operator: &Function) -> Option<FoldPieces> {
    macro_rules! each {
        ($total:ident, $join:expr) => {
            (|all, pieces| fold_pieces::<T>(cast_slice_mut(all), pieces, $join)) as FoldPieces
        };
    }
    by_operation!(operator, each)
}

/// A short piece is joined in a row, and the processor overlaps that with the next.
fn fold_pieces<T: Pod>(all: &mut [T], pieces: &[Range<usize>], join: impl Fn(T, T) -> T + Copy) {
    const SHORT: usize = 16;
    // Up to this many scalars, clearing the room for a tree's levels would take longer than the tree.
    const FEW: usize = 64;
    let in_a_row = |part: &[T]| part[1..].iter().copied().fold(part[0], join);
    for piece in pieces {
        let piece = &mut all[piece.clone()];
        piece[0] = match piece.len() {
            ..=SHORT => in_a_row(piece),
            len if len <= FEW => piece.chunks(SHORT).map(in_a_row).reduce(join).expect("it is not empty"),
            _ => total_in_order(piece, join),
        };
    }
}

fn scan_runs<T: Pod>(all: &mut [T], run: usize, join: impl Fn(T, T) -> T) {
    // Each join waits for the one before, so several runs take turns.
    const ABREAST: usize = 4;
    let mut several = all.chunks_exact_mut(ABREAST * run);
    for several in &mut several {
        let mut runs = several.chunks_exact_mut(run);
        let mut runs: [_; ABREAST] = std::array::from_fn(|_| &mut runs.next().expect("there are so many")[..run]);
        let mut so_far = runs.each_ref().map(|run| run[0]);
        for step in 1..run {
            for (run, so_far) in runs.iter_mut().zip(&mut so_far) {
                *so_far = join(*so_far, run[step]);
                run[step] = *so_far;
            }
        }
    }
    for run in several.into_remainder().chunks_mut(run) {
        (1..run.len()).for_each(|step| run[step] = join(run[step - 1], run[step]));
    }
}

fn put<T: Pod>(column: &mut [u8], scalar: T) {
    cast_slice_mut(column)[0] = scalar;
}

/// Joins one or more scalars in any order, as a tree whose leaves take at most 16 in a row.
fn total_of<T: Pod>(all: &[T], join: impl Fn(T, T) -> T + Copy) -> T {
    const WIDTH: usize = 32;
    if all.len() > 32 * WIDTH {
        let (left, right) = all.split_at(all.len().next_power_of_two() / 2);
        return join(total_of(left, join), total_of(right, join));
    }
    let (pairs, rest) = all.as_chunks::<{ 2 * WIDTH }>();
    let whole = pairs.split_first().map(|(first, later)| {
        vectorised!({
            let mut lanes = [first[0]; WIDTH];
            ask_ahead(first);
            (0..WIDTH).for_each(|k| lanes[k] = join(first[k], first[WIDTH + k]));
            for pair in later {
                ask_ahead(pair);
                (0..WIDTH).for_each(|k| lanes[k] = join(lanes[k], join(pair[k], pair[WIDTH + k])));
            }
            // Or the compiler would shape the loop above to suit what follows.
            lanes = std::hint::black_box(lanes);
            for half in [16, 8, 4, 2, 1] {
                (0..half).for_each(|k| lanes[k] = join(lanes[k], lanes[k + half]));
            }
            lanes[0]
        })
    });
    let parts = rest.chunks(8).filter_map(|part| part.iter().copied().reduce(join));
    parts.chain(whole).reduce(join).expect("there is a scalar")
}

/// Joins one or more scalars as a tree of neighbours. Floats in another order could overflow where these do not.
fn total_in_order<T: Pod>(all: &[T], join: impl Fn(T, T) -> T + Copy) -> T {
    const LEAF: usize = 1024;
    #[inline(always)]
    fn halve<'a, T: Pod>(all: &[T], to: &'a mut [T], join: impl Fn(T, T) -> T) -> &'a [T] {
        let (pairs, odd) = all.as_chunks::<2>();
        to.iter_mut().zip(pairs).for_each(|(to, &[a, b])| *to = join(a, b));
        odd.iter().for_each(|&last| to[pairs.len()] = last);
        &to[..all.len().div_ceil(2)]
    }
    if all.len() > LEAF {
        let (left, right) = all.split_at(all.len().next_power_of_two() / 2);
        return join(total_in_order(left, join), total_in_order(right, join));
    }
    vectorised!({
        let (mut one, mut other) = ([T::zeroed(); LEAF / 2], [T::zeroed(); LEAF / 4]);
        let mut len = halve(all, &mut one, join).len();
        while len > 1 {
            len = halve(&one[..len], &mut other, join).len();
            len = halve(&other[..len], &mut one, join).len();
        }
        one[0]
    })
}

/// Any order is twice as fast, but alternating signs may overflow in it.
fn sum<T: Pod + Float>(all: &[&[u8]], total: &mut [&mut [u8]]) {
    let quick = total_of::<T>(cast_slice(all[0]), |a, b| a + b);
    put(total[0], if quick.is_finite() { quick } else { total_in_order(cast_slice(all[0]), |a, b| a + b) });
}

/// For [`ReduceKind::Picks`].
fn pick<T: Pod + PartialOrd, const GREATEST: bool>(all: &[&[u8]], total: &mut [&mut [u8]]) {
    let (keys, is_nan): (&[T], _) = (cast_slice(all[0]), |key: T| key.partial_cmp(&key).is_none());
    let best = total_of(keys, |a, b| if GREATEST && b > a || !GREATEST && b < a { b } else { a });
    let winner =
        first_that(keys, is_nan).or_else(|| first_that(keys, |key| key == best)).expect("the best is one of them");
    for (all, total) in all.iter().zip(total) {
        total.copy_from_slice(&all[winner * total.len()..][..total.len()]);
    }
}

fn first_that<T: Pod>(all: &[T], holds: impl Fn(T) -> bool + Copy) -> Option<usize> {
    const WIDTH: usize = 64;
    let is_in = |part: &[T; WIDTH]| part.iter().fold(0, |count, &scalar| count + u32::from(holds(scalar))) > 0;
    let parts = all.as_chunks::<WIDTH>().0;
    let start = WIDTH
        * vectorised!({
            let mut part = 0;
            while part < parts.len() && !is_in(&parts[part]) {
                part += 1;
            }
            part
        });
    all[start..].iter().position(|&scalar| holds(scalar)).map(|k| start + k)
}

/// For [`ReduceKind::Moments`]: a pass for the mean, and one for the deviations from it.
fn moments<T: Pod + Float>(all: &[&[u8]], total: &mut [&mut [u8]]) {
    let [counts, pivots, offsets, squares] = [0, 1, 2, 3].map(|k| cast_slice::<u8, T>(all[k]));
    let (pivot, sum) = (pivots[0], |all: &[T]| total_of(all, |a, b| a + b));
    let (count, mut terms) = (sum(counts), vec![T::zero(); counts.len()]);
    let runs =
        || counts.iter().zip(pivots).zip(offsets).map(|((&count, &own), &offset)| (count, (own - pivot) + offset));
    // With its share as the weight, no term overflows where the mean does not.
    let share = count.recip();
    vectorised!(for (term, (count, mean)) in terms.iter_mut().zip(runs()) {
        *term = count * share * mean
    });
    let offset = sum(&terms);
    vectorised!(for ((term, (count, mean)), &own) in terms.iter_mut().zip(runs()).zip(squares) {
        *term = count * (mean - offset) * (mean - offset) + own
    });
    total.iter_mut().zip([count, pivot, offset, sum(&terms)]).for_each(|(column, scalar)| put(column, scalar));
}
