//! Asks for an array's memory a page before an instruction gets there. The processor's own prefetching stops at each
//! page, and starts slowly after the instructions that touch only registers.

use std::ops::Range;

use crate::simd::prefetch;

const AHEAD: usize = 4096;
/// The bytes of the first register's lanes that are worked on between requests.
const PIECE: usize = 512;
const CACHE_LINE: usize = 64;
/// A shorter block is a short row, a small array or a part of a loop, and what follows it may never be read.
pub const FEWEST_LANES: usize = 1024;

/// For each of an instruction's registers, its first lane in an array or else null, and the size of a lane.
pub struct Lookahead<const N: usize>(pub [(*const u8, usize); N]);

impl<const N: usize> Lookahead<N> {
    /// Hands all the lanes to `work`, a piece at a time.
    #[inline(always)]
    pub fn pace(&self, lanes: usize, mut work: impl FnMut(Range<usize>)) {
        let (piece, mut start) = (PIECE >> self.0[0].1.trailing_zeros(), 0);
        while start < lanes {
            let end = lanes.min(start + piece);
            for (first, size) in self.0 {
                let mut at = start * size;
                while !first.is_null() && at < end * size {
                    prefetch(first.wrapping_add(AHEAD + at));
                    at += CACHE_LINE;
                }
            }
            work(start..end);
            start = end;
        }
    }
}

/// Asks for the memory that is as far ahead of each line of `piece`.
#[inline(always)]
pub fn ask_ahead<T>(piece: &T) {
    let first = std::ptr::from_ref(piece).cast::<u8>();
    (0..size_of::<T>()).step_by(CACHE_LINE).for_each(|at| prefetch(first.wrapping_add(AHEAD + at)));
}
