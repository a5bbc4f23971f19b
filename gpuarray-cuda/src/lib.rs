//! The CUDA backend of gpuarray. Depend on the `gpuarray` crate, which re-exports what is for users.
//!
//! The driver and the compiler are found when the program runs, so it builds and starts without them.

mod api;
mod background;
mod backlog;
mod call;
mod compiler;
mod context;
mod cublas;
mod cufft;
mod cusolver;
mod devices;
mod driver;
mod exchange;
mod exit;
mod function;
#[cfg(feature = "gl")]
mod gl;
mod graph;
mod launch;
mod libraries;
mod memory;
mod nvrtc;
mod streams;

use std::ffi::c_void;
use std::ops::Deref;

use gpuarray_core::__backend::Typed;
use gpuarray_core::{Buffer, Context, Device, DeviceInfo, Error, Result};

#[doc(hidden)]
pub use compiler::Compiler;
use driver::Cuda;
#[doc(hidden)]
pub use exchange::into_raw_parts;
#[cfg(feature = "gl")]
pub use gl::{GlBuffer, GlMapping};
use memory::Allocation;

/// Each device by its number, or why it will not do; or why there are none, and what to install.
#[doc(hidden)]
pub fn devices() -> Result<Vec<Result<DeviceInfo, String>>, String> {
    Ok((0..devices::device_count()?).map(|ordinal| devices::describe(ordinal).map(|(info, _)| info)).collect())
}

/// A CUDA device, for arrays whose type names their backend and which give their raw handles.
///
/// It works in the device's primary context, as the CUDA runtime and most libraries do, on streams
/// of its own. It derefs to the same [`Device`] that `open_device("cuda:N")` gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaContext(Device);

impl CudaContext {
    /// Opens the device with this CUDA ordinal.
    pub fn new(ordinal: usize) -> Result<CudaContext> {
        let name = format!("cuda:{ordinal}");
        Device::shared(&name, || {
            Cuda::open(ordinal).map(Device::new).map_err(|reason| Error::unavailable(&name, reason))
        })
        .map(CudaContext)
    }

    fn cuda(&self) -> &Cuda {
        self.0.backend().expect("a CUDA context holds a CUDA device")
    }

    /// The same, for a caller who goes on to use the driver directly.
    fn shared(&self) -> &Cuda {
        self.cuda().share()
    }

    /// Makes the context current on this thread, for as long as the result lives.
    #[doc(hidden)]
    pub fn enter(&self) -> Result<impl Drop + use<>> {
        Ok(self.shared().context.enter()?)
    }

    /// The `CUcontext`. gpuarray's calls leave whichever context is current as it is, so make this one current
    /// for driver calls of your own.
    pub fn raw_context(&self) -> *mut c_void {
        self.shared().context.raw.0
    }

    /// The `CUstream` that this thread's work is submitted to now. Work of your own on it stays in order with gpuarray's.
    pub fn raw_stream(&self) -> *mut c_void {
        self.shared().stream(self.0.queue())
    }
}

impl Deref for CudaContext {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.0
    }
}

impl Context for CudaContext {
    type Buffer = CudaBuffer;

    fn device(&self) -> &Device {
        &self.0
    }

    fn from_device(device: Device) -> CudaContext {
        CudaContext(device)
    }
}

/// The memory of an array on a [`CudaContext`].
#[derive(Clone, Debug)]
pub struct CudaBuffer(Typed);

impl CudaBuffer {
    /// The `CUdeviceptr` of the first element. It is valid until the array is next written through
    /// gpuarray, or dropped. Write through it only if the buffer came from `buffer_mut`.
    ///
    /// Use it on the stream that is current during this call, which is put in order with the array's other uses.
    /// Before you write through it, ask for it again if another stream, or `read_async`, has read the array since.
    pub fn device_ptr(&self) -> u64 {
        self.storage().device.backend().map(Cuda::share);
        self.storage().expose().memory::<Allocation>().address
    }
}

impl Buffer for CudaBuffer {
    fn from_typed(typed: Typed) -> CudaBuffer {
        CudaBuffer(typed)
    }

    fn typed(&self) -> &Typed {
        &self.0
    }
}
