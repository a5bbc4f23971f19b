//! A device's primary context, which is current only during our calls.

use std::ptr;

use crate::api::Handle;
use crate::call::{Failure, call};

/// One of the driver's handles.
#[derive(Clone, Copy)]
pub struct Raw(pub Handle);

// SAFETY: the driver allows any thread to use its handles, at the same time too.
unsafe impl Send for Raw {}
// SAFETY: as above.
unsafe impl Sync for Raw {}

/// A device's primary context, which stays retained as long as the process, as the open device does.
#[derive(Clone, Copy)]
pub struct Primary {
    pub raw: Raw,
    pub ordinal: usize,
}

/// Keeps a context current on this thread, and then puts back the one that was.
#[must_use]
pub struct Entered(Option<Handle>);

impl Primary {
    /// Makes the context current. Other libraries, such as PyTorch, take the current context for the chosen GPU.
    ///
    /// A thread that had none keeps that of device 0, which is what the CUDA runtime would give it.
    pub fn enter(self) -> Result<Entered, Failure> {
        let mut before = ptr::null_mut();
        // SAFETY: the pointer is to a live variable.
        unsafe { call!(cuCtxGetCurrent(&mut before)) }?;
        if before == self.raw.0 {
            return Ok(Entered(None));
        }
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.raw.0)) }?;
        Ok(Entered((!before.is_null() || self.ordinal != 0).then_some(before)))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: it was current, or is null, which leaves the thread with none.
        self.0.map(|before| unsafe { call!(cuCtxSetCurrent(before)) });
    }
}
