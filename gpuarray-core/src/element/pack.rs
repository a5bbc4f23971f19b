//! Moves elements between Rust's layout and the device's.
//!
//! It rests on what `Element` promises: the type is exactly the scalars that its description lists,
//! plus padding, and any bits are valid in any scalar but `bool`.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::{Element, Leaf, Number, Scalar, Words};
use crate::{Error, Result};

/// Bytes of elements in transit. Padding inside them may be uninitialised, and their scalars never are.
pub type Bytes = [MaybeUninit<u8>];

/// The element whose scalars are all zero.
pub fn zeroed<T: Element>() -> T {
    // SAFETY: zero is valid in every scalar.
    unsafe { std::mem::zeroed() }
}

#[inline]
pub(crate) fn to_bits<T: Number>(value: T) -> u64 {
    let mut bits = 0u64;
    // SAFETY: a number has no padding and at most eight bytes; the target is little-endian.
    unsafe { ptr::from_mut(&mut bits).cast::<T>().write(value) };
    bits
}

#[inline]
pub(crate) fn from_bits<T: Number>(bits: u64) -> T {
    // SAFETY: a number has at most eight bytes, and any bits are valid in it.
    unsafe { ptr::from_ref(&bits).cast::<T>().read() }
}

/// The bytes of one scalar of `value`. `leaf` must be one of `T`'s.
fn leaf_bytes<'a, T: Element>(value: &'a T, leaf: &Leaf) -> &'a [u8] {
    // SAFETY: a leaf lies inside the value and covers no padding.
    unsafe { slice::from_raw_parts(ptr::from_ref(value).cast::<u8>().add(leaf.host_offset), leaf.scalar.size()) }
}

/// Writes `value` to the start of `out` in the device's layout, and leaves its padding as it is.
#[inline]
pub(crate) fn write<T: Element>(value: &T, out: &mut [u8]) {
    let mut copy = |leaf: Leaf| out[leaf.offset..][..leaf.scalar.size()].copy_from_slice(leaf_bytes(value, &leaf));
    match T::TYPE.scalar() {
        Some(scalar) => copy(Leaf { scalar, offset: 0, host_offset: 0 }),
        None => T::TYPE.visit(0, 0, &mut copy),
    }
}

/// `value` in the device's layout, with zeros for padding.
pub(crate) fn bytes<T: Element>(value: &T) -> Vec<u8> {
    let mut bytes = vec![0; T::TYPE.size()];
    write(value, &mut bytes);
    bytes
}

/// The same in whole words.
#[inline]
pub(crate) fn words<T: Element>(value: &T) -> Words {
    let mut words: Words = smallvec::smallvec![[0; 8]; T::TYPE.words()];
    write(value, words.as_flattened_mut());
    words
}

fn as_bytes<T: Copy>(data: &[T]) -> &Bytes {
    // SAFETY: any memory may be viewed as possibly uninitialised bytes.
    unsafe { slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) }
}

/// The bytes of `data`, if it is in the device's layout already.
pub(crate) fn as_packed<T: Element>(data: &[T]) -> Option<&Bytes> {
    T::TYPE.host_matches().then(|| as_bytes(data))
}

/// Copies one scalar of each element. Each side is the elements, their size, and the scalar's offset in one.
fn copy_leaf(scalar: Scalar, from: (&Bytes, usize, usize), to: (&mut Bytes, usize, usize)) {
    fn of_size<const SIZE: usize>(from: (&Bytes, usize, usize), to: (&mut Bytes, usize, usize)) {
        for (source, target) in from.0.chunks_exact(from.1).zip(to.0.chunks_exact_mut(to.1)) {
            target[to.2..][..SIZE].copy_from_slice(&source[from.2..][..SIZE]);
        }
    }
    [of_size::<1>, of_size::<2>, of_size::<4>, of_size::<8>][scalar.size().ilog2() as usize](from, to)
}

/// Puts `data` at the start of `buffer` in the device's layout, and gives those bytes.
pub(crate) fn pack_into<'a, T: Element>(data: &[T], buffer: &'a mut Bytes) -> &'a Bytes {
    let (size, from) = (T::TYPE.size(), as_bytes(data));
    let packed = &mut buffer[..data.len() * size];
    if T::TYPE.host_matches() {
        packed.copy_from_slice(from);
    } else {
        T::TYPE.visit(0, 0, &mut |leaf| {
            copy_leaf(leaf.scalar, (from, size_of::<T>(), leaf.host_offset), (packed, size, leaf.offset));
        });
    }
    packed
}

/// Where a download goes. Only valid elements are ever written to it.
pub(crate) struct Room<'a, T>(&'a mut [MaybeUninit<T>]);

impl<'a, T: Element> Room<'a, T> {
    pub fn over(elements: &'a mut [T]) -> Room<'a, T> {
        // SAFETY: the same memory, in which a `Room` leaves valid elements valid.
        Room(unsafe { slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), elements.len()) })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn chunks(self, len: usize) -> impl Iterator<Item = Room<'a, T>> + Send {
        self.0.chunks_mut(len).map(Room)
    }

    fn bytes(&mut self) -> &mut Bytes {
        // SAFETY: the same memory, as bytes that may be uninitialised.
        unsafe { slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), size_of_val(self.0)) }
    }

    /// Its bytes, if a device's elements are valid there as they are.
    pub fn as_packed(&mut self) -> Option<&mut Bytes> {
        (T::TYPE.host_matches() && !T::TYPE.contains(Scalar::Bool)).then(|| self.bytes())
    }

    /// Fills it from as many elements in the device's layout.
    pub fn unpack(mut self, packed: &Bytes) {
        let size = T::TYPE.size();
        assert!(packed.len() == self.len() * size);
        if let Some(bytes) = self.as_packed() {
            return bytes.copy_from_slice(packed);
        }
        let to = self.bytes();
        T::TYPE.visit(0, 0, &mut |leaf| {
            if leaf.scalar != Scalar::Bool {
                return copy_leaf(leaf.scalar, (packed, size, leaf.offset), (to, size_of::<T>(), leaf.host_offset));
            }
            for (source, target) in packed.chunks_exact(size).zip(to.chunks_exact_mut(size_of::<T>())) {
                // SAFETY: the byte is a scalar's, so it is initialised.
                target[leaf.host_offset].write((unsafe { source[leaf.offset].assume_init() } != 0).into());
            }
        });
    }
}

/// An empty vector with room for `len` elements.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut out = Vec::new();
    out.try_reserve_exact(len)
        .map_err(|_| Error::out_of_memory(len.saturating_mul(size_of::<T>()), "the host has no room"))?;
    Ok(out)
}

/// Gives `out`, which is empty, `len` elements from `fill`, which writes all of its room unless it fails.
pub(crate) fn filled<T: Element>(
    mut out: Vec<T>,
    len: usize,
    fill: impl FnOnce(Room<T>) -> Result<()>,
) -> Result<Vec<T>> {
    fill(Room(&mut out.spare_capacity_mut()[..len]))?;
    // SAFETY: `fill` succeeded, so it wrote `len` elements.
    unsafe { out.set_len(len) };
    Ok(out)
}

/// The value that [`bytes`] gave these bytes for.
pub(crate) fn unpack<T: Element>(bytes: &[u8]) -> T {
    let mut value = [zeroed()];
    Room::over(&mut value).unpack(as_bytes(bytes));
    value[0]
}
