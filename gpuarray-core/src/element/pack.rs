//! Moves elements between Rust's layout and the device's.
//!
//! It rests on what `Element` promises: unless a type is encoded, it is exactly the scalars that its description
//! lists, plus padding, and any bits are valid in any scalar but `bool`.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use super::{Element, Number, Scalar, Type, Words};
use crate::{Error, Result};

/// Bytes of elements in transit. Padding inside them may be uninitialised, and their scalars never are.
pub type Bytes = [MaybeUninit<u8>];

/// The element whose numbers are all zero.
pub fn zeroed<T: Element>() -> T {
    if const { T::TYPE.is_encoded() } {
        return unpack(&T::TYPE.zero_bytes(None)).expect("its tags are good");
    }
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

/// Writes `value` to the start of `out` in the device's layout, and leaves its padding as it is.
#[inline]
pub fn write<T: Element>(value: &T, out: &mut [u8]) {
    if const { T::TYPE.is_encoded() } {
        return value.encode(out);
    }
    if const { T::TYPE.scalar().is_some() } {
        // SAFETY: a scalar has no padding.
        let bytes = unsafe { slice::from_raw_parts(ptr::from_ref(value).cast(), size_of::<T>()) };
        return out[..size_of::<T>()].copy_from_slice(bytes);
    }
    write_scalars(T::TYPE, as_bytes(slice::from_ref(value)), out);
}

fn write_scalars(ty: Type, value: &Bytes, out: &mut [u8]) {
    ty.visit(0, 0, &mut |leaf| {
        let (size, bits) = (leaf.scalar.size(), read_bits(leaf.scalar, &value[leaf.host_offset..]));
        out[leaf.offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    });
}

/// The bits of the scalar at the start of `bytes`.
#[inline]
pub(super) fn read_bits(scalar: Scalar, bytes: &Bytes) -> u64 {
    // SAFETY: the bytes are a scalar's, so they are initialised.
    bytes[..scalar.size()].iter().rfold(0, |bits, byte| bits << 8 | u64::from(unsafe { byte.assume_init() }))
}

/// The value at the start of `bytes`, which are in the device's layout. Gives `None` if an enum has a bad tag.
#[inline]
pub fn read<T: Element>(bytes: &Bytes) -> Option<T> {
    if const { T::TYPE.is_encoded() } {
        return T::decode(bytes);
    }
    let mut value = [zeroed()];
    Room::over(&mut value).copy_scalars(&bytes[..T::TYPE.size()]);
    Some(value[0])
}

fn read_or_explain<T: Element>(bytes: &Bytes) -> Result<T> {
    read(bytes).ok_or_else(|| Error::ElementMismatch { message: T::TYPE.bad_tag(bytes).expect("it failed to decode") })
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

pub(crate) fn as_bytes<T: Copy>(data: &[T]) -> &Bytes {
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
    } else if const { T::TYPE.is_encoded() } {
        packed.fill(MaybeUninit::new(0));
        // SAFETY: the same memory, which has just been initialised.
        let zeros: &mut [u8] = unsafe { slice::from_raw_parts_mut(packed.as_mut_ptr().cast(), packed.len()) };
        data.iter().zip(zeros.chunks_exact_mut(size)).for_each(|(value, out)| value.encode(out));
    } else {
        pack_scalars(T::TYPE, (from, size_of::<T>()), packed);
    }
    packed
}

/// `from` is the elements in Rust's layout, and the size of one.
fn pack_scalars(ty: Type, from: (&Bytes, usize), packed: &mut Bytes) {
    ty.visit(0, 0, &mut |leaf| {
        copy_leaf(leaf.scalar, (from.0, from.1, leaf.host_offset), (packed, ty.size(), leaf.offset))
    });
}

/// The other way.
fn unpack_scalars(ty: Type, packed: &Bytes, (to, host_size): (&mut Bytes, usize)) {
    ty.visit(0, 0, &mut |leaf| {
        if leaf.scalar != Scalar::Bool {
            return copy_leaf(leaf.scalar, (packed, ty.size(), leaf.offset), (to, host_size, leaf.host_offset));
        }
        for (source, target) in packed.chunks_exact(ty.size()).zip(to.chunks_exact_mut(host_size)) {
            target[leaf.host_offset].write((read_bits(Scalar::Bool, &source[leaf.offset..]) != 0).into());
        }
    });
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
    pub fn unpack(self, packed: &Bytes) -> Result<()> {
        assert!(packed.len() == self.len() * T::TYPE.size());
        if const { T::TYPE.is_encoded() } {
            let mut places = self.0.iter_mut().zip(packed.chunks_exact(T::TYPE.size()));
            return places.try_for_each(|(place, bytes)| read_or_explain(bytes).map(|value| _ = place.write(value)));
        }
        self.copy_scalars(packed);
        Ok(())
    }

    /// The same for a type that is not encoded.
    #[inline]
    fn copy_scalars(mut self, packed: &Bytes) {
        match self.as_packed() {
            Some(bytes) => bytes.copy_from_slice(packed),
            None => unpack_scalars(T::TYPE, packed, (self.bytes(), size_of::<T>())),
        }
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
pub(crate) fn unpack<T: Element>(bytes: &[u8]) -> Result<T> {
    read_or_explain(as_bytes(bytes))
}
