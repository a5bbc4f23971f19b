//! The memory of arrays, which several threads read and write at once.
//!
//! Every access from here is checked against the allocation. What keeps plain accesses free of races is the
//! core: only the sole owner of an array writes it, and a map's threads write disjoint elements. The
//! arrays that a closure indexes and writes, where users can race, are only ever touched atomically.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut, Range};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::Pod;
use gpuarray_core::__backend::{Bytes, Owner, Reservation};
use gpuarray_core::{Device, Error, Result};
use num_traits::{AsPrimitive, Zero};

use crate::simd::{prefetch, vectorised};

#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;
const OUTSIDE: &str = "an access lies outside its buffer";

pub struct HostMemory {
    start: NonNull<u8>,
    layout: Layout,
    /// What keeps it alive, if it is another library's.
    owner: Option<Owner>,
}

// SAFETY: it owns plain bytes; the module's note says why sharing them does not race.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

/// Evaluates `$body` with `$cell` as the atomic integer of `$size` bytes at `$place`, which is in bounds and aligned.
macro_rules! with_cell {
    ($place:expr, $size:expr, |$cell:ident| $body:expr) => {
        match $size {
            1 => with_cell!(@as AtomicU8, $place, $cell, $body),
            2 => with_cell!(@as AtomicU16, $place, $cell, $body),
            4 => with_cell!(@as AtomicU32, $place, $cell, $body),
            _ => with_cell!(@as AtomicU64, $place, $cell, $body),
        }
    };
    (@as $atomic:ident, $place:expr, $cell:ident, $body:expr) => {{
        // SAFETY: the place is in bounds and aligned, and is only accessed atomically meanwhile.
        let $cell = unsafe { $atomic::from_ptr($place.cast()) };
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
        $body
    }};
}

impl HostMemory {
    pub fn new(bytes: usize) -> Result<HostMemory> {
        let refused = || Error::out_of_memory(bytes, "the operating system refused");
        // With no more alignment than `calloc` has, large blocks come as untouched zero pages.
        let layout = Layout::from_size_align(bytes.max(1), 16).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        #[cfg(target_os = "linux")]
        if bytes >= 2 * HUGE_PAGE {
            // Huge pages are mapped several times as fast, and far more of them stay in the processor's tables.
            let skipped = start.align_offset(HUGE_PAGE);
            // SAFETY: it is only advice, about memory that was just allocated. A refusal does no harm.
            unsafe {
                libc::madvise(
                    start.as_ptr().add(skipped).cast(),
                    (bytes - skipped) / HUGE_PAGE * HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
        Ok(HostMemory { start, layout, owner: None })
    }

    /// # Safety
    ///
    /// There are that many bytes at `address` for as long as `owner` lives.
    pub unsafe fn foreign(address: usize, bytes: usize, owner: Owner) -> HostMemory {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(address)).expect("memory is not at address 0");
        HostMemory { start, layout: Layout::array::<u8>(bytes).expect("the memory exists"), owner: Some(owner) }
    }

    pub fn address(&self) -> usize {
        self.start.as_ptr().expose_provenance()
    }

    /// Memory for a thread's own work, whose lack ends the process as a `Vec`'s would.
    pub fn small(bytes: usize) -> HostMemory {
        HostMemory::new(bytes).unwrap_or_else(|_| alloc::handle_alloc_error(Layout::new::<u8>()))
    }

    #[inline]
    pub fn range(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.layout.size() && len <= self.layout.size() - offset, "{OUTSIDE}");
        self.start.as_ptr().wrapping_add(offset)
    }

    /// As many elements as it holds.
    pub fn elements<T>(&self) -> *mut [T] {
        assert!(self.start.cast::<T>().is_aligned());
        ptr::slice_from_raw_parts_mut(self.start.as_ptr().cast(), self.layout.size() / size_of::<T>())
    }

    /// `len` of those, from number `first` on.
    ///
    /// # Safety
    ///
    /// Nothing else may touch them while the slice lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn part<T: Pod>(&self, first: usize, len: usize) -> &mut [T] {
        assert!(self.start.cast::<T>().is_aligned());
        // SAFETY: the range is checked, any bits are a `T`, and the caller rules out a race.
        unsafe { std::slice::from_raw_parts_mut(self.range(first * size_of::<T>(), len * size_of::<T>()).cast(), len) }
    }

    /// Writes one of those.
    ///
    /// # Safety
    ///
    /// No other thread may touch it meanwhile.
    #[inline]
    pub unsafe fn put<T>(&self, index: usize, element: T) {
        // SAFETY: the range is checked, and the caller rules out a race.
        unsafe { self.range(index * size_of::<T>(), size_of::<T>()).cast::<T>().write(element) }
    }

    pub fn upload(&self, offset: usize, bytes: &Bytes) {
        // SAFETY: the range is checked. Padding may arrive uninitialised, and only scalars are ever read.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr().cast(), self.range(offset, bytes.len()), bytes.len()) }
    }

    pub fn download(&self, offset: usize, bytes: &mut Bytes) {
        // SAFETY: the range is checked.
        unsafe { ptr::copy_nonoverlapping(self.range(offset, bytes.len()), bytes.as_mut_ptr().cast(), bytes.len()) }
    }

    pub fn copy_from(&self, other: &HostMemory, len: usize) {
        // SAFETY: both ranges are checked.
        unsafe { ptr::copy(other.range(0, len), self.range(0, len), len) }
    }

    pub fn copy_within(&self, from: Range<usize>, to: usize) {
        // SAFETY: both ranges are checked.
        unsafe { ptr::copy(self.range(from.start, from.len()), self.range(to, from.len()), from.len()) }
    }

    pub fn clear(&self, len: usize) {
        // SAFETY: the range is checked.
        unsafe { self.range(0, len).write_bytes(0, len) }
    }

    /// Whether any byte is in both, as it is if they are the same.
    pub fn overlaps(&self, other: &HostMemory) -> bool {
        let end = |memory: &HostMemory| memory.start.addr().get() + memory.layout.size();
        self.start.addr().get() < end(other) && other.start.addr().get() < end(self)
    }

    /// The first of `count` scalars of `size` bytes that start at `offset` and lie `stride` bytes apart, if all are inside.
    #[inline]
    pub fn strided(&self, offset: usize, stride: isize, count: usize, size: usize) -> Option<*mut u8> {
        let last = offset.checked_add_signed(stride.checked_mul(count.saturating_sub(1) as isize)?)?;
        (offset.max(last) <= self.layout.size().checked_sub(size)?).then(|| self.start.as_ptr().wrapping_add(offset))
    }

    pub fn read<W: Pod>(&self, offset: usize, stride: isize, lanes: &mut [W]) {
        #[inline(always)]
        unsafe fn each<W: Pod>(first: *const W, stride: isize, lanes: &mut [W]) {
            for (lane, k) in lanes.iter_mut().zip(0..) {
                // SAFETY: the caller has checked the bounds.
                *lane = unsafe { first.byte_offset(k * stride).read_unaligned() };
            }
        }
        let (first, size) = (
            self.strided(offset, stride, lanes.len(), size_of::<W>()).expect(OUTSIDE).cast::<W>(),
            size_of::<W>() as isize,
        );
        // SAFETY: every scalar is in bounds. With a constant stride, the loop is vectorised.
        unsafe {
            match (stride % size == 0).then_some(stride / size) {
                Some(0) => vectorised!(lanes.fill(first.read_unaligned())),
                Some(1) => ptr::copy_nonoverlapping(first.cast::<u8>(), lanes.as_mut_ptr().cast(), size_of_val(lanes)),
                Some(-1) => vectorised!(each(first, -size, lanes)),
                Some(2) => vectorised!(each(first, 2 * size, lanes)),
                Some(3) => vectorised!(each(first, 3 * size, lanes)),
                Some(4) => vectorised!(each(first, 4 * size, lanes)),
                _ => each(first, stride, lanes),
            }
        }
    }

    pub fn write<W: Pod>(&self, offset: usize, stride: isize, lanes: &[W]) {
        let first = self.strided(offset, stride, lanes.len(), size_of::<W>()).expect(OUTSIDE);
        // SAFETY: every scalar is in bounds.
        unsafe {
            match stride == size_of::<W>() as isize {
                true => ptr::copy_nonoverlapping(lanes.as_ptr().cast(), first, size_of_val(lanes)),
                false => lanes
                    .iter()
                    .zip(0..)
                    .for_each(|(&lane, k)| first.offset(k * stride).cast::<W>().write_unaligned(lane)),
            }
        }
    }

    /// The address of a scalar of some element, which starts so many bytes into one of `size`.
    #[inline(always)]
    fn scalar_at<W>(&self, (start, size): (usize, usize)) -> impl Fn(usize) -> *mut W {
        let last = self.layout.size().checked_sub(start + size_of::<W>()).expect(OUTSIDE) / size;
        let first = self.start.as_ptr().wrapping_add(start);
        move |element| {
            assert!(element <= last, "{OUTSIDE}");
            first.wrapping_add(element * size).cast()
        }
    }

    /// Reads such a scalar of each of some elements.
    pub fn read_at<W: Pod>(&self, part: (usize, usize), elements: &[usize], lanes: &mut [W]) {
        let place = self.scalar_at::<W>(part);
        // SAFETY: each place is checked.
        lanes.iter_mut().zip(elements).for_each(|(lane, &element)| *lane = unsafe { place(element).read_unaligned() })
    }

    pub fn write_at<W: Pod>(&self, part: (usize, usize), elements: &[usize], lanes: &[W]) {
        let place = self.scalar_at::<W>(part);
        // SAFETY: each place is checked.
        lanes.iter().zip(elements).for_each(|(&lane, &element)| unsafe { place(element).write_unaligned(lane) })
    }

    /// Loads a scalar for each lane that is active, from the place that the next of `places` counts in such scalars.
    #[inline(always)]
    pub fn gather<W: Pod>(&self, lanes: &mut [W], active: Option<&[u8]>, places: impl Iterator<Item = usize> + Clone)
    where
        u64: AsPrimitive<W>,
    {
        let (first, count) = (self.start.as_ptr().cast::<W>(), self.layout.size() / size_of::<W>());
        let load = |place: usize| {
            assert!(place < count, "{OUTSIDE}");
            with_cell!(first.wrapping_add(place), size_of::<W>(), |cell| u64::from(cell.load(Relaxed))).as_()
        };
        // The shorter the loop, the more loads are in flight.
        match active {
            // Far more requests can wait for the second-level cache than loads can for the first.
            None if self.layout.size() > 1 << 20 => {
                let (mut ahead, ask) = (places.clone(), |place: usize| prefetch(first.wrapping_add(place)));
                ahead.by_ref().take(48).for_each(ask);
                for (lane, place) in lanes.iter_mut().zip(places) {
                    ahead.next().into_iter().for_each(ask);
                    *lane = load(place);
                }
            }
            None => lanes.iter_mut().zip(places).for_each(|(lane, place)| *lane = load(place)),
            Some(active) => {
                for ((lane, place), _) in lanes.iter_mut().zip(places).zip(active).filter(|(_, active)| **active != 0) {
                    *lane = load(place);
                }
            }
        }
    }

    #[inline]
    fn cell(&self, offset: usize, size: usize) -> *mut u8 {
        assert!(offset.is_multiple_of(size));
        self.range(offset, size)
    }

    /// The bits of the scalar of `size` bytes at `offset`.
    #[inline]
    pub fn load(&self, offset: usize, size: usize) -> u64 {
        with_cell!(self.cell(offset, size), size, |cell| u64::from(cell.load(Relaxed)))
    }

    #[inline]
    pub fn store(&self, offset: usize, size: usize, bits: u64) {
        with_cell!(self.cell(offset, size), size, |cell| cell.store(bits as _, Relaxed))
    }

    /// Atomically replaces a scalar's bits, and gives the old ones.
    pub fn update(&self, offset: usize, size: usize, update: impl Fn(u64) -> u64) -> u64 {
        // SAFETY: the place is in bounds and aligned, and the module's note says why it is only touched atomically.
        unsafe { update_at(self.cell(offset, size), size, update) }
    }
}

/// Atomically replaces the bits of the scalar of `size` bytes at `place`, and gives the old ones.
///
/// # Safety
///
/// The place is valid and aligned, and is only touched atomically meanwhile.
#[inline]
pub unsafe fn update_at(place: *mut u8, size: usize, update: impl Fn(u64) -> u64) -> u64 {
    with_cell!(place, size, |cell| u64::from(
        cell.fetch_update(Relaxed, Relaxed, |old| Some(update(old.into()) as _)).unwrap_or_else(|old| old)
    ))
}

/// A vector for a step's own work, which counts as the device's memory.
pub struct Working<T>(Vec<T>, #[allow(dead_code, reason = "it is held for its drop")] Reservation);

impl<T> Deref for Working<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for Working<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

#[cfg(feature = "linalg")]
impl<T> Working<T> {
    /// The room that has no elements yet.
    pub fn spare(&mut self) -> &mut [std::mem::MaybeUninit<T>] {
        self.0.spare_capacity_mut()
    }
}

/// No elements, and room for `count`. A lack of it is an error.
pub fn room<T>(device: &Device, count: usize) -> Result<Working<T>> {
    let (bytes, mut all) = (count.saturating_mul(size_of::<T>()), Vec::new());
    let reservation = device.reserve(bytes)?;
    all.try_reserve_exact(count).map_err(|_| Error::out_of_memory(bytes, "the operating system refused"))?;
    Ok(Working(all, reservation))
}

pub fn zeros<T: Zero + Clone>(device: &Device, count: usize) -> Result<Working<T>> {
    let mut all = room(device, count)?;
    all.0.resize(count, T::zero());
    Ok(all)
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
        }
    }
}
