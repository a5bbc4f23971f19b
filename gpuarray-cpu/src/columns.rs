//! Elements that are kept outside a machine, as a column for each of their scalars.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::registers::{Register, by_size};
use crate::simd::vectorised;

/// Keeps vectors from straddling two lines.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct CacheLine([u8; 64]);

// SAFETY: it is 64 plain bytes, with no padding.
unsafe impl Zeroable for CacheLine {}
// SAFETY: as above.
unsafe impl Pod for CacheLine {}

pub fn zeroed_lines(bytes: usize) -> Vec<CacheLine> {
    vec![CacheLine::zeroed(); bytes.div_ceil(size_of::<CacheLine>())]
}

/// The bytes of each scalar of some elements, aligned for it.
pub trait Slices<'a>: Iterator<Item = &'a [u8]> {}
impl<'a, I: Iterator<Item = &'a [u8]>> Slices<'a> for I {}

pub trait SlicesMut<'a>: Iterator<Item = &'a mut [u8]> {}
impl<'a, I: Iterator<Item = &'a mut [u8]>> SlicesMut<'a> for I {}

pub struct Columns<'a> {
    /// Registers with the sizes of the scalars.
    scalars: &'a [Register],
    memory: Vec<CacheLine>,
    room: usize,
    pub len: usize,
}

impl<'a> Columns<'a> {
    /// No elements, and room for so many.
    pub fn new(scalars: &'a [Register], room: usize) -> Columns<'a> {
        let room = room.next_multiple_of(8);
        let memory = zeroed_lines(scalars.iter().map(|scalar| room * scalar.size).sum());
        Columns { scalars, memory, room, len: 0 }
    }

    #[inline]
    pub fn get(&self, range: Range<usize>) -> impl Slices<'_> + Clone {
        let mut rest: &[u8] = cast_slice(&self.memory);
        self.scalars.iter().map(move |&Register { size, .. }| {
            &rest.split_off(..self.room * size).expect("each has a column")[range.start * size..range.end * size]
        })
    }

    #[inline]
    pub fn all(&self) -> impl Slices<'_> + Clone {
        self.get(0..self.len)
    }

    #[inline]
    pub fn get_mut(&mut self, range: Range<usize>) -> impl SlicesMut<'_> {
        let (mut rest, room): (&mut [u8], _) = (cast_slice_mut(&mut self.memory), self.room);
        self.scalars.iter().map(move |&Register { size, .. }| {
            &mut rest.split_off_mut(..room * size).expect("each has a column")[range.start * size..range.end * size]
        })
    }

    /// Adds `count` elements, for the caller to write.
    #[inline]
    pub fn grow(&mut self, count: usize) -> impl SlicesMut<'_> {
        self.len += count;
        self.get_mut(self.len - count..self.len)
    }

    /// Forgets its elements, and has `count` for the caller to write.
    #[inline]
    pub fn renew(&mut self, count: usize) -> impl SlicesMut<'_> {
        self.len = 0;
        self.grow(count)
    }

    #[inline]
    pub fn append<'b>(&mut self, count: usize, more: impl Slices<'b>) {
        copy(more, self.grow(count));
    }

    /// Keeps only the last `count` elements.
    pub fn keep_last(&mut self, count: usize) {
        let (scalars, len) = (self.scalars, std::mem::replace(&mut self.len, count));
        if count > 0 {
            self.get_mut(0..len)
                .zip(scalars)
                .for_each(|(all, scalar)| all.copy_within((len - count) * scalar.size.., 0));
        }
    }
}

#[inline]
pub fn copy<'a, 'b>(from: impl Slices<'a>, to: impl SlicesMut<'b>) {
    from.zip(to).for_each(|(from, to)| to.copy_from_slice(from));
}

/// Deals scalars of `size` bytes out to two hands in turn, for as many whole rounds as fit.
pub fn deal(size: usize, all: &[u8], evens: &mut [u8], odds: &mut [u8]) {
    #[inline(always)]
    fn words<W: Pod>(all: &[[W; 2]], evens: &mut [W], odds: &mut [W]) {
        evens.iter_mut().zip(odds).zip(all).for_each(|((even, odd), pair)| [*even, *odd] = *pair)
    }
    by_size!(size, W => vectorised!(words::<W>(cast_slice(all).as_chunks().0, cast_slice_mut(evens), cast_slice_mut(odds))))
}

/// Fills `to` with every `stride`th element of `from`.
#[inline]
pub fn stride_from<'a, 'b>(scalars: &[Register], from: impl Slices<'a>, stride: usize, to: impl SlicesMut<'b>) {
    for ((from, to), scalar) in from.zip(to).zip(scalars) {
        by_size!(scalar.size, W => {
            let from: &[W] = cast_slice(from);
            cast_slice_mut::<u8, W>(to).iter_mut().enumerate().for_each(|(k, to)| *to = from[k * stride])
        })
    }
}

/// The inverse of [`stride_from`].
#[inline]
pub fn stride_into<'a, 'b>(scalars: &[Register], from: impl Slices<'a>, to: impl SlicesMut<'b>, stride: usize) {
    for ((from, to), scalar) in from.zip(to).zip(scalars) {
        by_size!(scalar.size, W => {
            let to: &mut [W] = cast_slice_mut(to);
            cast_slice::<u8, W>(from).iter().enumerate().for_each(|(k, &from)| to[k * stride] = from)
        })
    }
}

/// Fills `to` with `times` copies of each element of `from` in turn.
pub fn repeat_each<'a, 'b>(scalars: &[Register], from: impl Slices<'a>, times: usize, to: impl SlicesMut<'b>) {
    #[inline(always)]
    fn words<W: Pod>(from: &[W], times: usize, to: &mut [W]) {
        to.chunks_mut(times).zip(from).for_each(|(to, &from)| to.fill(from))
    }
    for ((from, to), scalar) in from.zip(to).zip(scalars) {
        by_size!(scalar.size, W => vectorised!(words::<W>(cast_slice(from), times, cast_slice_mut(to))))
    }
}
