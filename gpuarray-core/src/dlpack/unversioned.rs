//! The tensors of DLPack 0.x, which JAX gives and takes. Each kind is wrapped to look like the other.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::Tensor;
use super::abi::{self, Managed, Unversioned};
use crate::{Error, Result};

impl Tensor {
    /// Takes over a `DLManagedTensor *` of DLPack 0.x, such as a Python capsule named `dltensor` holds. It cannot say
    /// whether it may be written, so it is taken to be read-only.
    ///
    /// # Safety
    ///
    /// As for [`from_raw`](Tensor::from_raw).
    pub unsafe fn from_raw_unversioned(managed: *mut c_void) -> Result<Tensor> {
        unsafe extern "C" fn delete(wrapper: *mut Managed) {
            // SAFETY: the wrapper was boxed below, around a tensor that nothing else deletes.
            unsafe {
                let inner = Box::from_raw(wrapper).manager.cast::<Unversioned>();
                (*inner).deleter.inspect(|deleter| deleter(inner));
            }
        }

        // SAFETY: the caller's promise.
        let inner = unsafe { managed.cast::<Unversioned>().as_ref() };
        let tensor = inner.ok_or_else(|| Error::argument("the pointer to a DLPack tensor is null"))?.tensor;
        let (version, flags) = ([abi::MAJOR_VERSION, 0], abi::READ_ONLY);
        let wrapper = Managed { version, manager: managed, deleter: Some(delete), flags, tensor };
        Ok(Tensor(NonNull::from(Box::leak(Box::new(wrapper)))))
    }

    /// Gives it up as a `DLManagedTensor *` of DLPack 0.x. Whoever takes it must call its deleter, once. That form
    /// has no flag for a tensor that is read-only.
    pub fn into_raw_unversioned(self) -> *mut c_void {
        unsafe extern "C" fn delete(wrapper: *mut Unversioned) {
            // SAFETY: the wrapper was boxed below, around a tensor that was given up.
            drop(unsafe { Tensor::from_raw(Box::from_raw(wrapper).manager) });
        }

        let wrapper = Unversioned { tensor: *self.description(), manager: self.into_raw(), deleter: Some(delete) };
        Box::into_raw(Box::new(wrapper)).cast()
    }
}
