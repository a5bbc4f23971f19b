//! Arrays in and out as DLPack tensors, with no copy, on CUDA or the CPU.
//!
//! [`Expr::from_dlpack`](crate::Expr::from_dlpack) and [`GpuArray::from_dlpack`](crate::GpuArray::from_dlpack)
//! take a [`Tensor`] to read or to write. [`Expr::to_dlpack`](crate::Expr::to_dlpack) and
//! [`GpuArray::into_dlpack`](crate::GpuArray::into_dlpack) give one.

mod abi;
mod export;
mod import;
mod unversioned;

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use abi::{DataType, Description, Managed, Place};

use crate::{BackendKind, Context, Device, Element, Error, Result};

/// A `DLManagedTensorVersioned` that is ours to delete. Dropping it calls its deleter.
pub struct Tensor(NonNull<Managed>);

// SAFETY: the struct is only read, and `from_raw` is promised a deleter that any thread may call.
unsafe impl Send for Tensor {}
// SAFETY: as above.
unsafe impl Sync for Tensor {}

impl Tensor {
    /// Takes over a `DLManagedTensorVersioned *`, such as a Python capsule named `dltensor_versioned` holds.
    /// A major version other than 1 is an error, and that tensor is deleted.
    ///
    /// # Safety
    ///
    /// The pointer is null, or to a tensor that is valid until its deleter is called. No one else will call that,
    /// and any thread may.
    pub unsafe fn from_raw(managed: *mut c_void) -> Result<Tensor> {
        let null = || Error::argument("the pointer to a DLPack tensor is null");
        let tensor = Tensor(NonNull::new(managed.cast()).ok_or_else(null)?);
        // SAFETY: every version starts with this field.
        match unsafe { (*tensor.0.as_ptr()).version } {
            [abi::MAJOR_VERSION, _] => Ok(tensor),
            [major, minor] => Err(Error::unsupported(format!(
                "cannot take a tensor of DLPack {major}.{minor}: gpuarray reads 1.x; ask its producer for that"
            ))),
        }
    }

    /// Gives up the `DLManagedTensorVersioned *`. Whoever takes it must call its deleter, once.
    pub fn into_raw(self) -> *mut c_void {
        ManuallyDrop::new(self).0.as_ptr().cast()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.description().rank.max(0) as usize
    }

    /// Whether its elements are of type `T`.
    pub fn holds<T: Element>(&self) -> bool {
        DataType::of(T::TYPE).is_ok_and(|dtype| dtype == self.description().dtype)
    }

    fn managed(&self) -> &Managed {
        // SAFETY: it is valid until it is dropped, and of the version that has this layout.
        unsafe { self.0.as_ref() }
    }

    fn description(&self) -> &Description {
        &self.managed().tensor
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: every version has this field, and only this call deletes the tensor.
        unsafe { (*self.0.as_ptr()).deleter.inspect(|deleter| deleter(self.0.as_ptr())) };
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Description { dtype, rank, device, .. } = self.description();
        write!(f, "Tensor({dtype}, rank {rank}, {device})")
    }
}

fn place_of(device: &Device) -> Result<Place> {
    let kind = if device.info().backend == BackendKind::Cpu { abi::CPU } else { abi::CUDA };
    device.exchange(|exchange| Ok(Place { kind, id: exchange.ordinal() as i32 }))
}

/// DLPack's type and number for a device, as Python's `__dlpack_device__` gives them. OpenCL is an error.
pub fn device_id(context: &impl Context) -> Result<(i32, i32)> {
    place_of(context.device()).map(|place| (place.kind, place.id))
}

/// What to pass as `stream` to a producer's `__dlpack__`: the `CUstream` that is current on this thread, or `None`
/// on the CPU. The producer then holds that stream back until its tensor is ready. OpenCL is an error.
pub fn current_stream(context: &impl Context) -> Result<Option<isize>> {
    let device = context.device();
    device.exchange(|exchange| Ok(exchange.raw_stream(device.queue()).map(|stream| stream as isize)))
}
