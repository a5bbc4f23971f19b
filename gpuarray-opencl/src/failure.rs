//! OpenCL's failures as errors.

use gpuarray_core::{Error, Result};
use gpuarray_kernels::WATCHDOG;
use opencl3::error_codes::{
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_INVALID_COMMAND_QUEUE, CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::event::Event;
use opencl3::types::{cl_event, cl_int};

/// The error for a call that failed.
pub fn failed(function: &'static str) -> impl Fn(ClError) -> Error {
    move |error| match error.0 {
        // A platform may put off finding a buffer's memory until a command first needs it.
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
            Error::out_of_memory(0, format!("{function} failed with {error}"))
        }
        // These are how platforms report a kernel that was ended.
        CL_OUT_OF_RESOURCES | CL_INVALID_COMMAND_QUEUE | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => {
            Error::device_lost(format!("{function} failed with {error}; {WATCHDOG}"))
        }
        _ => Error::device_lost(format!("{function} failed with {error}")),
    }
}

/// The event of a command that was enqueued.
pub fn enqueued(function: &'static str, outcome: Result<cl_event, cl_int>) -> Result<Event> {
    outcome.map(Event::new).map_err(|code| failed(function)(ClError(code)))
}
