//! The OpenCL backend of gpuarray. Depend on the `gpuarray` crate, which re-exports what is for users.
//!
//! It needs OpenCL 1.2 or later, whose loader is found when the program runs.

mod clblast;
mod driver;
mod exit;
mod failure;
mod function;
mod known_answers;
mod launch;
mod maker;
mod memory;
mod platforms;
mod queues;
mod turns;

use std::ffi::c_void;
use std::ops::Deref;

use gpuarray_core::__backend::Typed;
use gpuarray_core::{Buffer, Context, Device, DeviceInfo, Error, Result};

use driver::OpenCl;
use memory::Allocation;

/// Each device by its number, or why it will not do; or why there are none, and what to install. None is tested yet.
#[doc(hidden)]
pub fn devices() -> Result<Vec<Result<DeviceInfo, String>>, String> {
    Ok(platforms::all()?.iter().map(|found| Ok(found.as_ref().map_err(String::clone)?.info.clone())).collect())
}

/// Fails, with the reason, if the device with this number would be refused.
#[doc(hidden)]
pub fn check(number: usize) -> Result<(), String> {
    platforms::numbered(number).map(drop)
}

/// An OpenCL device, for arrays whose type names their backend and which give their raw handles.
///
/// It derefs to the same [`Device`] that `open_device("opencl:N")` gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenClContext(Device);

impl OpenClContext {
    /// Opens the device with this number. Devices are numbered through all platforms, in the loader's order.
    ///
    /// A device of a platform that gpuarray has not been tested on must first pass a small known-answer test.
    pub fn new(number: usize) -> Result<OpenClContext> {
        let name = format!("opencl:{number}");
        let open = || {
            platforms::numbered(number)
                .and_then(OpenCl::open)
                .map(Device::new)
                .map_err(|reason| Error::unavailable(&name, reason))
        };
        Device::shared(&name, open).map(OpenClContext)
    }

    fn opencl(&self) -> &OpenCl {
        self.0.backend().expect("an OpenCL context holds an OpenCL device")
    }

    /// The `cl_context`.
    pub fn raw_context(&self) -> *mut c_void {
        self.opencl().context.get()
    }

    /// The in-order `cl_command_queue` that this thread's work is submitted to now.
    pub fn raw_queue(&self) -> *mut c_void {
        self.opencl().queue(self.0.queue()).get()
    }
}

impl Deref for OpenClContext {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.0
    }
}

impl Context for OpenClContext {
    type Buffer = OpenClBuffer;

    fn device(&self) -> &Device {
        &self.0
    }

    fn from_device(device: Device) -> OpenClContext {
        OpenClContext(device)
    }
}

/// The memory of an array on an [`OpenClContext`].
#[derive(Clone, Debug)]
pub struct OpenClBuffer(Typed);

impl OpenClBuffer {
    /// The `cl_mem`, whose first bytes are the elements. It is valid until the array is next written
    /// through gpuarray, or dropped. Write through it only if the buffer came from `buffer_mut`.
    ///
    /// Use it on the queue that is current during this call, which is put in order with the array's other uses.
    /// Before you write through it, ask for it again if another queue, or `read_async`, has read the array since.
    pub fn raw_mem(&self) -> *mut c_void {
        self.storage().expose().memory::<Allocation>().raw()
    }
}

impl Buffer for OpenClBuffer {
    fn from_typed(typed: Typed) -> OpenClBuffer {
        OpenClBuffer(typed)
    }

    fn typed(&self) -> &Typed {
        &self.0
    }
}
