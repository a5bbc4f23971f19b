//! Host memory that a device copies to and from directly.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use super::{Context, Device, Pinned};
use crate::element::pack::{self, Bytes};
use crate::{Element, Error, Result, lock};

/// Ordinary memory, which stands in where pinning gains nothing or is refused.
pub(super) struct Unpinned(Vec<MaybeUninit<u8>>);

impl Unpinned {
    pub fn new(bytes: usize) -> Result<Unpinned> {
        let mut room = pack::with_capacity(bytes)?;
        // SAFETY: the room was just reserved, and may stay uninitialised.
        unsafe { room.set_len(bytes) };
        Ok(Unpinned(room))
    }
}

impl Pinned for Unpinned {
    fn bytes(&self) -> &Bytes {
        &self.0
    }

    fn bytes_mut(&mut self) -> &mut Bytes {
        &mut self.0
    }
}

/// A host vector of a fixed length, in memory that is pinned for one device.
///
/// It derefs to a slice. Give that, or any part of it, to `from_slice`, `copy_from` or `copy_to`, and the
/// device copies it directly, where an ordinary slice takes several threads and a further copy. Pinning is
/// slow and takes memory from the rest of the system, so keep one and reuse it.
///
/// ```
/// # use gpuarray_core::{Device, GpuArray, PinnedVec, Result};
/// fn double(dev: &Device, values: &mut PinnedVec<f32>) -> Result<()> {
///     let x = GpuArray::from_slice(dev, [values.len()], values)?;
///     (x * 2.0).copy_to(values)
/// }
/// ```
pub struct PinnedVec<T> {
    device: Device,
    memory: Box<dyn Pinned>,
    /// The bytes before the first element, which align it.
    skipped: usize,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> PinnedVec<T> {
    /// `len` elements in which every number is zero and every `bool` is false.
    pub fn zeros(context: &impl Context, len: usize) -> Result<PinnedVec<T>> {
        let bytes = len.checked_mul(size_of::<T>()).and_then(|bytes| bytes.checked_add(align_of::<T>()));
        let Some(bytes) = bytes.filter(|&bytes| bytes <= isize::MAX as usize) else {
            return Err(Error::limit(format!("{len} elements of `{:?}` take more than 2^63 - 1 bytes", T::TYPE)));
        };
        let device = context.device().clone();
        let mut memory = device.needing_memory(|| bytes, |backend| backend.pin(bytes))?;
        let all = &mut memory.bytes_mut()[..bytes];
        // SAFETY: it writes the slice's own bytes.
        unsafe { all.as_mut_ptr().write_bytes(0, all.len()) };
        let start = all.as_ptr().addr();
        lock(&device.0.pinned).insert(start, start + bytes);
        let skipped = start.next_multiple_of(align_of::<T>()) - start;
        if T::TYPE.is_encoded() {
            let (first, zero) = (all[skipped..].as_mut_ptr().cast::<T>(), pack::zeroed::<T>());
            // SAFETY: there is aligned room for `len` elements.
            (0..len).for_each(|k| unsafe { first.add(k).write(zero) });
        }
        Ok(PinnedVec { device, memory, skipped, len, element: PhantomData })
    }

    /// A copy of `data`.
    pub fn from_slice(context: &impl Context, data: &[T]) -> Result<PinnedVec<T>> {
        let mut pinned = PinnedVec::zeros(context, data.len())?;
        pinned.copy_from_slice(data);
        Ok(pinned)
    }
}

impl Device {
    /// Whether `bytes` lies in one of this device's `PinnedVec`s.
    pub(super) fn has_pinned(&self, bytes: &Bytes) -> bool {
        let start = bytes.as_ptr().addr();
        lock(&self.0.pinned).range(..=start).next_back().is_some_and(|(_, &end)| start + bytes.len() <= end)
    }
}

impl<T> Deref for PinnedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `zeros` left aligned room for `len` elements, and zero is valid in each.
        unsafe { slice::from_raw_parts(self.memory.bytes()[self.skipped..].as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for PinnedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`. The device touches the memory only during a call that borrows it.
        unsafe { slice::from_raw_parts_mut(self.memory.bytes_mut()[self.skipped..].as_mut_ptr().cast(), self.len) }
    }
}

impl<T> AsRef<[T]> for PinnedVec<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for PinnedVec<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T> Drop for PinnedVec<T> {
    fn drop(&mut self) {
        lock(&self.device.0.pinned).remove(&self.memory.bytes().as_ptr().addr());
        if self.device.is_left_behind() {
            std::mem::forget(std::mem::replace(&mut self.memory, Box::new(Unpinned(Vec::new()))));
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for PinnedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
