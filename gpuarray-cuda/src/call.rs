//! Calls to the CUDA driver, and their failures.

use std::ffi::CStr;
use std::ptr;

use gpuarray_core::Error;

use crate::api::Status;

/// Makes a driver call, and turns its failure into an error that names it. One that the driver lacks is not supported.
macro_rules! call {
    ($function:ident($($arg:expr),*)) => {{
        let status = match $crate::api::api().and_then(|api| api.$function) {
            Some(function) => function($($arg),*),
            None => $crate::api::Status::NOT_SUPPORTED,
        };
        match status {
            $crate::api::Status::SUCCESS => Ok(()),
            status => Err($crate::call::Failure(stringify!($function), status)),
        }
    }};
}
pub(crate) use call;

pub struct Failure(pub &'static str, pub Status);

impl From<Failure> for String {
    fn from(Failure(function, status): Failure) -> String {
        let mut name = ptr::null();
        // SAFETY: the pointer is to a live variable, which on success points to a terminated string of the driver's.
        match unsafe { call!(cuGetErrorName(status, &mut name)).map(|()| CStr::from_ptr(name)) } {
            Ok(name) => format!("{function} failed with {}", name.to_string_lossy()),
            Err(_) => format!("{function} failed with CUDA error {}", status.0),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure.1 {
            // Loading a kernel, or making room for its locals, can run out. The context survives that.
            Status::OUT_OF_MEMORY => Error::out_of_memory(0, failure),
            // Only the capture is spoilt.
            Status(code) if (Status::CAPTURE_UNSUPPORTED.0..=Status::CAPTURE_WRONG_THREAD.0).contains(&code) => {
                Error::unsupported(failure)
            }
            // Windows reports its watchdog under any of these.
            Status::LAUNCH_TIMEOUT | Status::LAUNCH_FAILED | Status::UNKNOWN => {
                Error::device_lost(format!("{}; {}", String::from(failure), gpuarray_kernels::WATCHDOG))
            }
            _ => Error::device_lost(failure),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_timed_out_is_blamed_on_the_watchdog() {
        let error = Error::from(Failure("cuStreamSynchronize", Status::LAUNCH_TIMEOUT));
        assert!(matches!(error, Error::DeviceLost { .. }) && error.to_string().contains("watchdog"), "{error}");
    }
}
