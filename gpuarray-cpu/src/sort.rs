//! Sorts each row of keys that lie densely in memory: a long one by its digits, from the lowest, and a short one by
//! comparing.

use std::slice::IterMut;

use bytemuck::Pod;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::{Device, Result};
use num_traits::{AsPrimitive, Zero};
use rayon::prelude::*;

use crate::job::Job;
use crate::memory::{HostMemory, zeros};
use crate::registers::by_size;

/// The longest row that is sorted by comparing.
const SHORT: usize = 256;
const DIGITS: usize = 256;
/// The fewest keys in one thread's piece of a row, and the most pieces.
const LEAST_PIECE: usize = 1 << 16;
const MAX_PIECES: usize = 64;

#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub memory: &'a HostMemory,
    pub scalar: Scalar,
    pub descending: bool,
}

impl Keys<'_> {
    /// A function that gives each key a number, no wider than it, in the order in which the keys are to be.
    fn rank<W: Into<u64>>(self) -> impl Fn(W) -> u64 + Copy + Sync {
        let (sign, descending) = (1u64 << (self.scalar.bits() - 1), self.descending);
        let all = sign | (sign - 1);
        let flip = if self.scalar.is_signed() { sign } else { 0 } ^ if descending { all } else { 0 };
        let infinity = match self.scalar {
            Scalar::F16 => Some(0x7c00),
            Scalar::BF16 => Some(0x7f80),
            Scalar::F32 => Some(f32::INFINITY.to_bits().into()),
            Scalar::F64 => Some(f64::INFINITY.to_bits()),
            _ => None,
        };
        move |key: W| {
            let bits = key.into();
            let (Some(infinity), size) = (infinity, bits & !sign) else { return bits ^ flip };
            let finite = if (bits >= sign) != descending { sign - size } else { sign + size };
            if size > infinity { all } else { finite }
        }
    }
}

/// Puts the keys in order where they lie, or else writes their `indices` to the job's output.
pub fn sort(job: &Job, device: &Device, keys: Keys, indices: bool) -> Result<()> {
    by_size!(keys.scalar.size(), W => sort_rows::<W>(job, device, keys, indices))
}

fn sort_rows<W: Pod + Into<u64> + Zero + Send + Sync>(
    job: &Job,
    device: &Device,
    keys: Keys,
    indices: bool,
) -> Result<()> {
    let (length, rank) = (job.lines.length, keys.rank::<W>());
    let sort_some = |rows: std::ops::Range<usize>| -> Result<()> {
        let spare = if length > SHORT { length } else { 0 };
        let mut spare_keys = zeros::<W>(device, spare)?;
        let is_narrow = u32::try_from(length).is_ok();
        let mut spare_indices = zeros::<u64>(device, if indices && !is_narrow { spare } else { 0 })?;
        for row in rows {
            // SAFETY: any bits are a key, and nothing else has this row of either buffer meanwhile.
            let (keys, order) = unsafe {
                (keys.memory.part(row * length, length), indices.then(|| job.outputs[0].part(row * length, length)))
            };
            match order {
                None if length > SHORT => by_digits::<W, u32>([keys, &mut spare_keys], None, rank),
                // The row of indices has room for two rows of narrow ones.
                Some(order) if length > SHORT && is_narrow => {
                    let (lower, upper) = bytemuck::cast_slice_mut::<u64, u32>(order).split_at_mut(length);
                    by_digits([keys, &mut spare_keys], Some([upper, lower]), rank);
                    for k in 0..length {
                        order[k] = bytemuck::cast_slice::<u64, u32>(order)[length + k].into();
                    }
                }
                Some(order) if length > SHORT => {
                    by_digits([keys, &mut spare_keys], Some([order, &mut spare_indices]), rank)
                }
                None => keys.sort_by_key(|&key| rank(key)),
                Some(order) => {
                    order.iter_mut().zip(0..).for_each(|(index, k)| *index = k);
                    order.sort_unstable_by_key(|&k| (rank(keys[k as usize]), k));
                }
            }
        }
        Ok(())
    };
    let rows = (job.pass.shape.count() / length, job.least_work.div_ceil(length));
    Job::in_chunks(rows, || (), |(), rows| Ok(sort_some(rows))).expect("sorting has no checks").into_iter().collect()
}

/// `work` of each item, in parallel if there are several.
fn map_pieces<T: Send, R: Send>(pieces: Vec<T>, work: impl Fn(T) -> R + Send + Sync) -> Vec<R> {
    match pieces.len() {
        1 => pieces.into_iter().map(work).collect(),
        _ => Job::in_parallel(|| pieces.into_par_iter().map(work).collect()),
    }
}

/// Cuts `all` into the places for each piece's elements of each digit.
fn places<'a, T>(mut all: &'a mut [T], counts: &[[usize; DIGITS]]) -> Vec<Vec<IterMut<'a, T>>> {
    let mut places: Vec<_> = counts.iter().map(|_| Vec::with_capacity(DIGITS)).collect();
    for digit in 0..if all.is_empty() { 0 } else { DIGITS } {
        for (places, counts) in places.iter_mut().zip(counts) {
            places.push(all.split_off_mut(..counts[digit]).expect("the counts add up").iter_mut());
        }
    }
    places
}

/// A stable radix sort. Each pair is the row and room for a copy of it. With `indices`, only those end up in order.
fn by_digits<'a, W: Pod + Send + Sync, I: Copy + Send + Sync + 'static>(
    [mut keys, mut spare]: [&'a mut [W]; 2],
    indices: Option<[&'a mut [I]; 2]>,
    rank: impl Fn(W) -> u64 + Copy + Sync,
) where
    usize: AsPrimitive<I>,
{
    let (first, piece) = (rank(keys[0]), keys.len().div_ceil(MAX_PIECES).max(LEAST_PIECE));
    let differing =
        map_pieces(keys.chunks(piece).collect(), |keys| keys.iter().fold(0, |bits, &key| bits | rank(key) ^ first));
    let differing = differing.into_iter().fold(1, |all, bits| all | bits);
    let shifts: Vec<usize> =
        (0..8 * size_of::<W>()).step_by(8).filter(|shift| (differing >> shift) as u8 != 0).collect();
    // The last pass is to write the indices to the row's own memory.
    let (wants_keys, [mut order, mut next_order]) = (indices.is_none(), indices.unwrap_or_default());
    if shifts.len() % 2 == 1 {
        std::mem::swap(&mut order, &mut next_order);
    }
    for (pass, &shift) in shifts.iter().enumerate() {
        let digit = |key: W| usize::from((rank(key) >> shift) as u8);
        let counts = map_pieces(keys.chunks(piece).collect(), |keys| {
            let mut counts = [0; DIGITS];
            keys.iter().for_each(|&key| counts[digit(key)] += 1);
            counts
        });
        let targets = places(spare, &counts).into_iter().zip(places(next_order, &counts));
        map_pieces(
            keys.chunks(piece).zip(targets).enumerate().collect(),
            |(number, (keys, (mut to_keys, mut to_order)))| {
                for (k, &key) in (number * piece..).zip(keys) {
                    let digit = digit(key);
                    *to_keys[digit].next().expect("it was counted") = key;
                    if let Some(place) = to_order.get_mut(digit).and_then(Iterator::next) {
                        *place = if pass == 0 { k.as_() } else { order[k] };
                    }
                }
            },
        );
        std::mem::swap(&mut keys, &mut spare);
        std::mem::swap(&mut order, &mut next_order);
    }
    if wants_keys && shifts.len() % 2 == 1 {
        spare.copy_from_slice(keys);
    }
}
