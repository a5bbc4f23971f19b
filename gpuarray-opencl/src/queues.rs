//! Command queues, and places in them.

use std::time::Duration;

use gpuarray_core::__backend::Marker;
use gpuarray_core::{Error, Result};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::{CL_OUT_OF_RESOURCES, ClError};
use opencl3::event::{CL_COMPLETE, Event};
use opencl3::types::cl_command_queue_properties;

use crate::failure::failed;
use crate::maker::Maker;

/// An in-order queue.
pub fn create(context: &Context, properties: cl_command_queue_properties) -> Result<CommandQueue> {
    #[allow(deprecated, reason = "its successor is not in OpenCL 1.2")]
    CommandQueue::create_default(context, properties).map_err(|error| match error.0 {
        CL_OUT_OF_RESOURCES => Error::limit(format!("the device allows no more streams: {error}")),
        _ => failed("clCreateCommandQueue")(error),
    })
}

pub struct Place(pub Event, pub Maker);

impl Place {
    pub fn record(queue: &CommandQueue, maker: Maker) -> Result<Place> {
        // SAFETY: there are no events to wait for.
        let event =
            unsafe { queue.enqueue_marker_with_wait_list(&[]) }.map_err(failed("clEnqueueMarkerWithWaitList"))?;
        // Asking after an event, or holding another queue for it, does not start the commands before it.
        queue.flush().map_err(failed("clFlush"))?;
        Ok(Place(event, maker))
    }
}

impl Marker for Place {
    fn wait(&self) -> Result<()> {
        self.0.wait().map_err(failed("clWaitForEvents"))
    }

    fn is_reached(&self) -> Result<bool> {
        match self.0.command_execution_status().map_err(failed("clGetEventInfo"))?.0 {
            code @ ..0 => Err(failed("a command")(ClError(code))),
            status => Ok(status == CL_COMPLETE),
        }
    }

    fn since(&self, start: &dyn Marker) -> Result<Duration> {
        let end_of = |place: &Place| match place.0.profiling_command_end() {
            Ok(time @ 1..) => Ok(time),
            // Apple's may give zero.
            _ => Err(Error::unsupported("this platform has no times for its markers")),
        };
        Ok(Duration::from_nanos(self.1.nanoseconds(end_of(self)?.saturating_sub(end_of(start.own())?))))
    }
}
