//! Sorts each row of keys that lie densely in memory: a long one by its digits, from the lowest, and a short one by
//! comparing.

use std::convert::Infallible;
use std::ops::Range;

use bytemuck::Pod;
use gpuarray_core::__backend::Scalar;
use gpuarray_core::{Device, Result};
use num_traits::{AsPrimitive, PrimInt, WrappingSub};

use crate::job::Job;
use crate::memory::{HostMemory, zeros};
use crate::registers::by_size;
use crate::simd::{prefetch, vectorised};
use crate::threads::map_each;

/// The longest row that is sorted by comparing.
const SHORT: usize = 256;
const DIGITS: usize = 256;
const HAND: usize = 16;
/// The fewest keys in one thread's piece of a row, and the most pieces.
const LEAST_PIECE: usize = 1 << 16;
const MAX_PIECES: usize = 64;

/// The bits of a key.
trait Word: Pod + PrimInt + WrappingSub + AsPrimitive<u8> + Send + Sync {}

impl<W: Pod + PrimInt + WrappingSub + AsPrimitive<u8> + Send + Sync> Word for W {}

#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub memory: &'a HostMemory,
    pub scalar: Scalar,
    pub descending: bool,
}

impl Keys<'_> {
    /// A function that gives each key a number, no wider than it, in the order in which the keys are to be.
    fn rank<W: Word>(self) -> impl Fn(W) -> W + Copy + Sync
    where
        u64: AsPrimitive<W>,
    {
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
        let (is_float, [sign, all, flip, infinity]) =
            (infinity.is_some(), [sign, all, flip, infinity.unwrap_or(0)].map(|bits| -> W { bits.as_() }));
        #[inline(always)]
        move |bits: W| {
            let size = bits & !sign;
            let finite = if (bits >= sign) != descending { sign.wrapping_sub(&size) } else { sign | size };
            if !is_float {
                bits ^ flip
            } else if size > infinity {
                all
            } else {
                finite
            }
        }
    }
}

/// Puts the keys in order where they lie, or else writes their `indices` to the job's output.
pub fn sort(job: &Job, device: &Device, keys: Keys, indices: bool) -> Result<()> {
    by_size!(keys.scalar.size(), W => sort_rows::<W>(job, device, keys, indices))
}

fn sort_rows<W: Word>(job: &Job, device: &Device, keys: Keys, indices: bool) -> Result<()>
where
    u64: AsPrimitive<W>,
{
    let (length, rank) = (job.lines.length, keys.rank::<W>());
    let sort_some = |rows: Range<usize>| -> Result<()> {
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
    let Ok(all) = map_each(pieces, || (), |(), piece| Ok::<_, Infallible>(work(piece)));
    all
}

/// Cuts `all` into the places for each piece's elements of each digit.
fn places<'a, T>(mut all: &'a mut [T], counts: &[[usize; DIGITS]]) -> Vec<[&'a mut [T]; DIGITS]> {
    let mut places: Vec<_> = counts.iter().map(|_| std::array::from_fn(|_| &mut [][..])).collect();
    for digit in 0..if all.is_empty() { 0 } else { DIGITS } {
        for (places, counts) in places.iter_mut().zip(counts) {
            places[digit] = all.split_off_mut(..counts[digit]).expect("the counts add up");
        }
    }
    places
}

/// Gives `each` the range of a few keys at a time, with their digits, which are found by a loop that is vectorised.
#[inline(always)]
fn with_digits<W: Word>(keys: &[W], digit: impl Fn(W) -> u8 + Copy, mut each: impl FnMut(Range<usize>, &[u8])) {
    const FEW: usize = 512;
    let mut digits = [0; FEW];
    for (first, keys) in (0..).step_by(FEW).zip(keys.chunks(FEW)) {
        vectorised!({
            // A copy cannot be changed by the stores.
            let copy = digit;
            digits.iter_mut().zip(keys).for_each(|(to, &key)| *to = copy(key))
        });
        each(first..first + keys.len(), &digits[..keys.len()]);
    }
}

/// Sends items to the places of their digits, a handful at a time. So many places do not stay in the nearest cache together.
struct Dealer<'a, T> {
    hands: [[T; HAND]; DIGITS],
    held: [usize; DIGITS],
    places: [&'a mut [T]; DIGITS],
}

impl<'a, T: Pod> Dealer<'a, T> {
    fn new(places: [&'a mut [T]; DIGITS]) -> Self {
        Dealer { hands: [[T::zeroed(); HAND]; DIGITS], held: [0; DIGITS], places }
    }

    #[inline(always)]
    fn deal(&mut self, items: impl Iterator<Item = T>, digits: &[u8]) {
        for (item, digit) in items.zip(digits.iter().copied().map(usize::from)) {
            let held = self.held[digit];
            (self.hands[digit][held % HAND], self.held[digit]) = (item, (held + 1) % HAND);
            if held == HAND - 1 {
                let place = self.places[digit].split_off_mut(..HAND).expect("they were counted");
                place.copy_from_slice(&self.hands[digit]);
                prefetch(place.as_ptr().wrapping_add(2 * HAND));
            }
        }
    }

    /// Sends what is left.
    fn finish(&mut self) {
        self.places.iter_mut().zip(&self.hands).for_each(|(place, hand)| place.copy_from_slice(&hand[..place.len()]))
    }
}

/// A stable radix sort. Each pair is the row and room for a copy of it. With `indices`, only those end up in order.
fn by_digits<'a, W: Word, I: Pod + Send + Sync>(
    [mut keys, mut spare]: [&'a mut [W]; 2],
    indices: Option<[&'a mut [I]; 2]>,
    rank: impl Fn(W) -> W + Copy + Sync,
) where
    usize: AsPrimitive<I>,
{
    let (first, piece) = (rank(keys[0]), keys.len().div_ceil(MAX_PIECES).max(LEAST_PIECE));
    let differences = |keys: &[W]| vectorised!(keys.iter().fold(W::zero(), |bits, &key| bits | rank(key) ^ first));
    let differing =
        map_pieces(keys.chunks(piece).collect(), differences).into_iter().fold(W::one(), |all, bits| all | bits);
    let shifts: Vec<usize> =
        (0..8 * size_of::<W>()).step_by(8).filter(|&shift| (differing >> shift).as_() != 0).collect();
    // The last pass is to write the indices to the row's own memory.
    let (wants_keys, [mut order, mut next_order]) = (indices.is_none(), indices.unwrap_or_default());
    if shifts.len() % 2 == 1 {
        std::mem::swap(&mut order, &mut next_order);
    }
    for (pass, &shift) in shifts.iter().enumerate() {
        let digit = move |key: W| (rank(key) >> shift).as_();
        let counts = map_pieces(keys.chunks(piece).collect(), |keys| {
            let mut counts = [0; DIGITS];
            with_digits(keys, digit, |_, digits| digits.iter().for_each(|&digit| counts[usize::from(digit)] += 1));
            counts
        });
        let targets = places(spare, &counts).into_iter().zip(places(next_order, &counts));
        let pieces = (0..).step_by(piece).zip(keys.chunks(piece)).zip(targets).collect();
        map_pieces(pieces, |((start, keys), (to_keys, to_order))| {
            if wants_keys || pass + 1 < shifts.len() {
                let mut dealer = Dealer::new(to_keys);
                with_digits(keys, digit, |few, digits| dealer.deal(keys[few].iter().copied(), digits));
                dealer.finish();
            }
            if !wants_keys {
                let mut dealer = Dealer::new(to_order);
                with_digits(keys, digit, |few, digits| match pass {
                    0 => dealer.deal(few.map(|k| (start + k).as_()), digits),
                    _ => dealer.deal(order[start..][few].iter().copied(), digits),
                });
                dealer.finish();
            }
        });
        std::mem::swap(&mut keys, &mut spare);
        std::mem::swap(&mut order, &mut next_order);
    }
    if wants_keys && shifts.len() % 2 == 1 {
        spare.copy_from_slice(keys);
    }
}
