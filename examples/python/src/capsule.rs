//! Python's side of DLPack: tensors travel in capsules, which their consumer renames.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use gpuarray::Device;
use gpuarray::dlpack::{self, Tensor};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

/// One of DLPack's two kinds of capsule.
pub struct Kind {
    fresh: &'static CStr,
    used: &'static CStr,
    from_raw: unsafe fn(*mut c_void) -> gpuarray::Result<Tensor>,
    into_raw: fn(Tensor) -> *mut c_void,
}

pub const VERSIONED: Kind = Kind {
    fresh: c"dltensor_versioned",
    used: c"used_dltensor_versioned",
    from_raw: Tensor::from_raw,
    into_raw: Tensor::into_raw,
};

/// That of DLPack 0.x, which JAX uses.
pub const UNVERSIONED: Kind = Kind {
    fresh: c"dltensor",
    used: c"used_dltensor",
    from_raw: Tensor::from_raw_unversioned,
    into_raw: Tensor::into_raw_unversioned,
};

pub fn raise(error: gpuarray::Error) -> PyErr {
    PyBufferError::new_err(error.to_string())
}

/// The tensor of any object with `__dlpack__`, ready for work on the current stream of its device.
pub fn take(object: &Bound<PyAny>) -> PyResult<(Device, Tensor)> {
    let name = match object.call_method0("__dlpack_device__")?.extract::<(i32, i32)>()? {
        (1, _) => "cpu".to_owned(),
        (2, ordinal) => format!("cuda:{ordinal}"),
        (kind, _) => return Err(PyBufferError::new_err(format!("DLPack's device type {kind} is not the CPU or CUDA"))),
    };
    let (device, options) = (gpuarray::open_device(&name).map_err(raise)?, PyDict::new(object.py()));
    options.set_item("stream", dlpack::current_stream(&device).map_err(raise)?)?;
    options.set_item("max_version", (1, 0))?;
    options.set_item("copy", false)?;
    let capsule = object.call_method("__dlpack__", (), Some(&options))?.cast_into::<PyCapsule>()?;
    let unused = |kind: Kind| Some((capsule.pointer_checked(Some(kind.fresh)).ok()?, kind));
    let found = unused(VERSIONED).or_else(|| unused(UNVERSIONED));
    let (managed, kind) = found.ok_or_else(|| PyBufferError::new_err("`__dlpack__` gave no unused DLPack capsule"))?;
    // SAFETY: under its new name, which is static, the capsule no longer deletes its tensor.
    let tensor = unsafe {
        ffi::PyCapsule_SetName(capsule.as_ptr(), kind.used.as_ptr());
        (kind.from_raw)(managed.as_ptr())
    };
    Ok((device, tensor.map_err(raise)?))
}

/// A capsule that deletes `tensor` unless a consumer takes it.
pub fn give(py: Python, tensor: Tensor, kind: Kind) -> PyResult<Bound<PyCapsule>> {
    unsafe extern "C" fn delete_unused(capsule: *mut ffi::PyObject) {
        for kind in [VERSIONED, UNVERSIONED] {
            // SAFETY: a capsule that still has its first name still owns its tensor.
            unsafe {
                if ffi::PyCapsule_IsValid(capsule, kind.fresh.as_ptr()) == 1 {
                    drop((kind.from_raw)(ffi::PyCapsule_GetPointer(capsule, kind.fresh.as_ptr())));
                }
            }
        }
    }

    let managed = NonNull::new((kind.into_raw)(tensor)).expect("a tensor is not null");
    // SAFETY: the tensor is valid until the destructor or a consumer deletes it, and on a failure is still ours.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(py, managed, kind.fresh, Some(delete_unused))
            .inspect_err(|_| drop((kind.from_raw)(managed.as_ptr())))
    }
}
