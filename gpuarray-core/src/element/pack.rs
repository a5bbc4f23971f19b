//! Moves elements between Rust's layout and the device's. All of this crate's unsafe code is here.
//!
//! It rests on what `Element` promises: the type is exactly the scalars that its description lists,
//! plus padding, and any bits are valid in any scalar but `bool`.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::{Element, Leaf, Number, Scalar};
use crate::Result;

/// Bytes of elements in transit. Padding inside them may be uninitialised.
pub type Bytes = [MaybeUninit<u8>];

/// How much is repacked at a time, so that a transfer never holds the array twice.
const STAGING_BYTES: usize = 4 << 20;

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

/// Appends `value` to `out` in the device's layout, with zeros for padding.
pub(crate) fn append<T: Element>(value: &T, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + T::TYPE.size(), 0);
    T::TYPE.visit(start, 0, &mut |leaf| {
        out[leaf.offset..][..leaf.scalar.size()].copy_from_slice(leaf_bytes(value, &leaf));
    });
}

fn as_bytes<T: Copy>(data: &[T]) -> &Bytes {
    // SAFETY: any memory may be viewed as possibly uninitialised bytes.
    unsafe { slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) }
}

/// Hands `data` to `write(byte offset, bytes)` in the device's layout.
pub(crate) fn upload<T: Element>(data: &[T], mut write: impl FnMut(usize, &Bytes) -> Result<()>) -> Result<()> {
    if T::TYPE.host_matches() {
        return write(0, as_bytes(data));
    }
    let (size, leaves) = (T::TYPE.size(), T::TYPE.leaves());
    let batch = STAGING_BYTES / size;
    let mut staging = vec![0u8; data.len().min(batch) * size];
    for (k, values) in data.chunks(batch).enumerate() {
        for (value, packed) in values.iter().zip(staging.chunks_exact_mut(size)) {
            for leaf in &leaves {
                packed[leaf.offset..][..leaf.scalar.size()].copy_from_slice(leaf_bytes(value, leaf));
            }
        }
        write(k * batch * size, as_bytes(&staging[..values.len() * size]))?;
    }
    Ok(())
}

/// Fetches the bytes of whole device elements from a byte offset. On success it has written every
/// scalar in the slice, and it never makes one uninitialised.
pub(crate) trait Fetch: FnMut(usize, &mut Bytes) -> Result<()> {}
impl<F: FnMut(usize, &mut Bytes) -> Result<()>> Fetch for F {}

/// Writes valid elements, and nothing else, to `out`: to all of it unless it fails.
fn fill<T: Element>(out: &mut [MaybeUninit<T>], mut fetch: impl Fetch) -> Result<()> {
    if T::TYPE.host_matches() && !T::TYPE.contains(Scalar::Bool) {
        // SAFETY: the same memory, as bytes that may be uninitialised.
        return fetch(0, unsafe { slice::from_raw_parts_mut(out.as_mut_ptr().cast(), size_of_val(out)) });
    }
    let (size, leaves) = (T::TYPE.size(), T::TYPE.leaves());
    let batch = STAGING_BYTES / size;
    let mut staging = vec![MaybeUninit::new(0u8); out.len().min(batch) * size];
    for (k, values) in out.chunks_mut(batch).enumerate() {
        fetch(k * batch * size, &mut staging[..values.len() * size])?;
        for (value, packed) in values.iter_mut().zip(staging.chunks_exact(size)) {
            for leaf in &leaves {
                // SAFETY: the leaf lies inside both layouts and was fetched; a `bool` becomes 0 or 1.
                unsafe {
                    let from = packed.as_ptr().add(leaf.offset).cast::<u8>();
                    let to = value.as_mut_ptr().cast::<u8>().add(leaf.host_offset);
                    match leaf.scalar {
                        Scalar::Bool => to.write((from.read() != 0).into()),
                        scalar => ptr::copy_nonoverlapping(from, to, scalar.size()),
                    }
                }
            }
        }
    }
    Ok(())
}

/// Overwrites `out` with device elements.
pub(crate) fn download<T: Element>(out: &mut [T], fetch: impl Fetch) -> Result<()> {
    // SAFETY: `fill` leaves valid elements valid.
    fill(unsafe { slice::from_raw_parts_mut(out.as_mut_ptr().cast::<MaybeUninit<T>>(), out.len()) }, fetch)
}

/// Appends `len` device elements to `out`, which must have room for them.
pub(crate) fn download_onto<T: Element>(out: &mut Vec<T>, len: usize, fetch: impl Fetch) -> Result<()> {
    fill(&mut out.spare_capacity_mut()[..len], fetch)?;
    // SAFETY: `fill` succeeded, so it wrote `len` elements.
    unsafe { out.set_len(out.len() + len) };
    Ok(())
}

/// The value that [`append`] gave these bytes for.
pub(crate) fn unpack<T: Element>(bytes: &[u8]) -> T {
    let mut value = [zeroed()];
    let copied = download(&mut value, |_, out: &mut Bytes| {
        out.copy_from_slice(as_bytes(bytes));
        Ok(())
    });
    copied.map(|()| value[0]).expect("a copy cannot fail")
}
