//! Calls to the CUDA driver, and their failures.
//!
//! These are cudarc's raw bindings. Its safe layer records events for each buffer, which costs more
//! than everything else that the library does for a small launch.

use cudarc::driver::sys::CUresult;
use gpuarray_core::Error;

/// Makes a driver call, and turns its failure into an error that names it.
macro_rules! call {
    ($function:ident($($arg:expr),*)) => {
        match cudarc::driver::sys::$function($($arg),*) {
            cudarc::driver::sys::CUresult::CUDA_SUCCESS => Ok(()),
            code => Err($crate::call::Failure(stringify!($function), code)),
        }
    };
}
pub(crate) use call;

pub struct Failure(pub &'static str, pub CUresult);

impl From<Failure> for String {
    fn from(Failure(function, code): Failure) -> String {
        format!("{function} failed with {code:?}")
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        match failure.1 {
            // Loading a kernel, or making room for its locals, can run out. The context survives that.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::out_of_memory(0, failure),
            _ => Error::device_lost(failure),
        }
    }
}
