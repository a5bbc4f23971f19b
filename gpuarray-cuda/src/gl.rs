//! OpenGL buffers as arrays.
//!
//! Every call to the driver is made by the registration or its guard, on the thread that has the GL context. An
//! array, which may go anywhere, holds only a token that keeps the buffer mapped.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::{fmt, ptr};

use gpuarray_core::__backend::{Storage, Terms, array_over, check_faults};
use gpuarray_core::__macros::resolution::ByValue;
use gpuarray_core::__macros::{ArrayRef, Capture, Directly, Val};
use gpuarray_core::{Buffer, Element, Error, GpuArray, Result};

use crate::api::{Handle, Status};
use crate::call::{Failure, call};
use crate::{CudaBuffer, CudaContext};

/// An OpenGL buffer that is registered with CUDA, from [`CudaContext::register_gl_buffer`]. Dropping it
/// unregisters the buffer. It stays on its thread, as a GL context does.
#[derive(Debug)]
pub struct GlBuffer {
    context: CudaContext,
    name: u32,
    resource: Handle,
    is_mapped: bool,
    /// The mapped memory holds a clone, until the device has finished with it.
    token: Arc<()>,
}

/// These calls fail for GL's reasons, which leave the device usable.
fn refusal(action: &str, name: u32, failure: Failure) -> Error {
    let advice = match failure.1 {
        Status::OUT_OF_MEMORY => return failure.into(),
        Status::INVALID_VALUE | Status::INVALID_HANDLE => {
            "it must be a buffer of the current GL context that has been given storage"
        }
        _ => {
            "a context of NVIDIA's OpenGL driver (libEGL_nvidia or libGLX_nvidia) must be current on this thread; \
             that comes with NVIDIA's driver, and in a container with NVIDIA_DRIVER_CAPABILITIES=graphics,compute"
        }
    };
    Error::argument(format!("cannot {action} GL buffer {name} ({}): {advice}", String::from(failure)))
}

impl CudaContext {
    /// Registers the OpenGL buffer object called `name`, so that it can be [mapped](GlBuffer::map). This is slow:
    /// do it once, and map it for each frame.
    ///
    /// # Safety
    ///
    /// The buffer's GL context is current on this thread, now and whenever the result is used or dropped. Until
    /// then the buffer is not deleted or given new storage, and GL does not use it while it is mapped.
    pub unsafe fn register_gl_buffer(&self, name: u32) -> Result<GlBuffer> {
        let (mut resource, _entered) = (ptr::null_mut(), self.shared().context.enter()?);
        // SAFETY: both contexts are current, and the pointer is to a live variable. No flags mean reads and writes.
        unsafe { call!(cuGraphicsGLRegisterBuffer(&mut resource, name, 0)) }
            .map_err(|failure| refusal("register", name, failure))?;
        Ok(GlBuffer { context: self.clone(), name, resource, is_mapped: false, token: Arc::default() })
    }
}

impl GlBuffer {
    /// Lends the start of the buffer to an array of `shape`, after the GL calls made so far. The elements lie as
    /// [`Element::signature`] says. A shape that takes more than the buffer has is an error.
    #[track_caller]
    pub fn map<T: Element, const N: usize>(&mut self, shape: [usize; N]) -> Result<GlMapping<'_, T, N>> {
        // An earlier guard may have had to leave it mapped.
        self.unmap()?;
        let (_entered, stream) = self.context.cuda().enter(self.context.queue())?;
        // SAFETY: the resource is registered, and the stream is live.
        unsafe { call!(cuGraphicsMapResources(1, &mut self.resource, stream)) }
            .map_err(|failure| refusal("map", self.name, failure))?;
        self.is_mapped = true;
        let (buffer, mut address, mut bytes) = (Mapped(self), 0, 0);
        let GlBuffer { context, name, resource, token, .. } = &*buffer.0;
        // SAFETY: the resource is mapped, and the pointers are to live integers.
        unsafe { call!(cuGraphicsResourceGetMappedPointer_v2(&mut address, &mut bytes, *resource)) }
            .map_err(|failure| refusal("map", *name, failure))?;
        // SAFETY: it stays mapped while the token lives, and mapping has held the current stream back for GL.
        let array =
            unsafe { array_over(context, shape, (address as usize, bytes), Terms::Write, Box::new(token.clone())) }?;
        Ok(GlMapping { memory: Arc::downgrade(array.buffer().storage()), array, buffer })
    }

    fn unmap(&mut self) -> Result<()> {
        if Arc::get_mut(&mut self.token).is_none() {
            let why = "a clone or an expression of its array is still alive; drop that, then map and unmap it again";
            return Err(Error::usage(format!("GL buffer {} is still mapped: {why}", self.name)));
        }
        if self.is_mapped {
            let (_entered, stream) = self.context.cuda().enter(self.context.queue())?;
            // SAFETY: the resource is mapped, and no array is left over it.
            unsafe { call!(cuGraphicsUnmapResources(1, &mut self.resource, stream)) }
                .map_err(|failure| refusal("unmap", self.name, failure))?;
            self.is_mapped = false;
        }
        Ok(())
    }
}

impl Drop for GlBuffer {
    /// A buffer that an array still uses has to stay registered for good.
    fn drop(&mut self) {
        if let (Ok(()), Ok(_entered)) = (self.unmap(), self.context.cuda().context.enter()) {
            // SAFETY: the resource is registered and not mapped.
            unsafe { call!(cuGraphicsUnregisterResource(self.resource)) }.ok();
        }
    }
}

struct Mapped<'a>(&'a mut GlBuffer);

impl Drop for Mapped<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.unmap() {
            tracing::warn!("{error}");
        }
    }
}

/// A mapped [`GlBuffer`], which derefs to the array over it. Every write lands in the buffer; one that is made while
/// a clone shares the array is an [`Error::Usage`].
///
/// Dropping it gives the buffer back to GL as [`unmap`](GlMapping::unmap) does, but cannot return an error.
#[must_use = "dropping the guard unmaps the buffer"]
pub struct GlMapping<'a, T, const N: usize> {
    // Before `buffer`, so that it is dropped first.
    array: GpuArray<T, N, CudaBuffer, CudaContext>,
    memory: Weak<Storage>,
    buffer: Mapped<'a>,
}

impl<T: Element, const N: usize> GlMapping<'_, T, N> {
    /// Waits for the work on the array, and gives the buffer back to GL.
    ///
    /// It is an error if the array holds a fault, or if another array was put in its place with `=`. If a clone or
    /// an expression of it is still alive, that is an error too, and the buffer stays mapped.
    pub fn unmap(self) -> Result<()> {
        let GlMapping { array, memory, buffer } = self;
        let outcome = match array.is_empty() || ptr::eq(memory.as_ptr(), &**array.buffer().storage()) {
            true => check_faults(array.buffer()),
            false => Err(Error::usage(format!(
                "the array over GL buffer {} was replaced, so later writes missed it: use `assign`, not `=`",
                buffer.0.name
            ))),
        };
        drop(array);
        buffer.0.unmap().and(outcome)
    }
}

impl<T: Element, const N: usize> Capture<Directly> for GlMapping<'_, T, N> {
    type Captured = ArrayRef<T, N>;
    type Form = ByValue;

    fn capture(&self) -> Val<ArrayRef<T, N>> {
        self.array.capture()
    }
}

impl<T, const N: usize> Deref for GlMapping<'_, T, N> {
    type Target = GpuArray<T, N, CudaBuffer, CudaContext>;

    fn deref(&self) -> &Self::Target {
        &self.array
    }
}

impl<T, const N: usize> DerefMut for GlMapping<'_, T, N> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.array
    }
}

impl<T: Element, const N: usize> fmt::Debug for GlMapping<'_, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GlMapping").field(&self.buffer.0.name).field(&self.array).finish()
    }
}
