//! Arrays over another library's memory, and the giving up of an array's own.

use std::panic::Location;
use std::sync::Arc;

use super::GpuArray;
use crate::device::{Handle, Owner, Storage, Terms};
use crate::element::check_element;
use crate::error::{Caller, place};
use crate::exec::Destination;
use crate::layout::Shape;
use crate::{Buffer, Context, Element, Error, Result};

/// An array over the start of the `bytes` at `address`.
///
/// # Safety
///
/// Those are in the device's memory for as long as `owner` lives. They are ready for work on the current stream,
/// and no one else uses them in a way that conflicts with `terms`.
#[track_caller]
pub unsafe fn array_over<T: Element, const N: usize, C: Context>(
    context: &C,
    shape: [usize; N],
    (address, bytes): (usize, usize),
    terms: Terms,
    owner: Owner,
) -> Result<GpuArray<T, N, C::Buffer, C>> {
    let (at, device, ty) = (Location::caller(), context.device(), T::TYPE);
    check_element(ty, at)?;
    let shape = Shape::new(&shape, at)?;
    let needed = shape.count() as u128 * ty.size() as u128;
    if needed > bytes as u128 {
        let what = format!("shape {shape:?} of `{ty:?}` over a buffer of {bytes} bytes ({})", place(at));
        return Err(Error::shape(format!("cannot lay {what}: it takes {needed}")));
    }
    let (storage, first) = match needed {
        0 => (Storage::new(device, ty, 0)?, 0),
        // SAFETY: the caller's promise covers these elements.
        _ => unsafe { Storage::foreign(device, ty, (address, shape.count()), terms, owner) }?,
    };
    if first != 0 {
        let alignment = device.exchange(|exchange| Ok(exchange.alignment()))?;
        let what = format!("a writable array at address {address:#x} ({})", place(at));
        let why = format!("on {device} it must start at a multiple of {alignment} bytes");
        return Err(Error::argument(format!("cannot make {what}: {why}")));
    }
    Ok(GpuArray::from_storage(context.clone(), shape, Arc::new(storage)))
}

/// Fails with any fault that the array was computed by or from.
pub fn check_faults(buffer: &impl Buffer) -> Result<()> {
    buffer.storage().check_marks()
}

/// The array's allocation, which the device has finished with. If anything else shares it, this is a copy.
#[track_caller]
pub fn into_memory<T: Element, const N: usize, B: Buffer, C: Context>(array: GpuArray<T, N, B, C>) -> Result<Handle> {
    let at = Location::caller();
    if array.storage().is_lent(Terms::Write) {
        let what = format!("another library's memory ({})", place(at));
        return Err(Error::Usage { message: format!("cannot give away {what}: assign it to a new array first") });
    }
    array.into_unshared(at).map(Storage::into_memory)?
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    /// The elements, in memory that nothing else shares, unless they hold a fault.
    pub(crate) fn into_unshared(mut self, at: Caller) -> Result<Storage> {
        self.storage().check_marks()?;
        self.destination().unshare(0, at)?;
        let storage = self.storage().clone();
        drop(self);
        Ok(Arc::into_inner(storage).expect("nothing else held the memory"))
    }
}
