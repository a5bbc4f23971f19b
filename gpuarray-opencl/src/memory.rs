//! Buffers, and pinned memory on the host.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use gpuarray_core::__backend::{Bytes, Pinned};
use gpuarray_core::{Error, Result, Usage};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::error_codes::{CL_INVALID_BUFFER_SIZE, CL_OUT_OF_RESOURCES};
use opencl3::memory::{
    Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, CL_MEM_WRITE_ONLY,
    ClMem,
};
use opencl3::types::{CL_BLOCKING, cl_mem_flags};

use crate::failure::failed;

pub struct Allocation(Buffer<u8>);

impl Allocation {
    pub fn new(context: &Context, bytes: usize, usage: Usage) -> Result<Allocation> {
        let flags = match usage {
            Usage::Input => CL_MEM_READ_ONLY,
            Usage::Output => CL_MEM_WRITE_ONLY,
            _ => CL_MEM_READ_WRITE,
        };
        create(context, bytes, flags).map(Allocation)
    }

    pub fn raw(&self) -> *mut c_void {
        self.0.get()
    }
}

fn create(context: &Context, bytes: usize, flags: cl_mem_flags) -> Result<Buffer<u8>> {
    // SAFETY: no host pointer is given.
    unsafe { Buffer::create(context, flags, bytes, ptr::null_mut()) }.map_err(|error| match error.0 {
        CL_INVALID_BUFFER_SIZE | CL_OUT_OF_RESOURCES => {
            Error::out_of_memory(bytes, format!("clCreateBuffer failed with {error}"))
        }
        _ => failed("clCreateBuffer")(error),
    })
}

/// A buffer in host memory that stays mapped, which is how OpenCL's GPU drivers give pinned memory.
pub struct Mapped {
    buffer: Buffer<u8>,
    start: *mut c_void,
    len: usize,
    queue: Arc<CommandQueue>,
}

// SAFETY: it owns plain bytes, and OpenCL's objects may be used from any thread.
unsafe impl Send for Mapped {}
// SAFETY: as above.
unsafe impl Sync for Mapped {}

impl Mapped {
    /// Mapping waits for `queue`, which must have no other work.
    pub fn new(context: &Context, queue: &Arc<CommandQueue>, len: usize) -> Result<Mapped> {
        let (buffer, mut start) = (create(context, len, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR)?, ptr::null_mut());
        // SAFETY: the range is the whole buffer, and the pointer is to a live variable.
        unsafe { queue.enqueue_map_buffer(&buffer, CL_BLOCKING, CL_MAP_READ | CL_MAP_WRITE, 0, len, &mut start, &[]) }
            .map_err(|error| Error::out_of_memory(len, format!("pinning host memory failed with {error}")))?;
        Ok(Mapped { buffer, start, len, queue: queue.clone() })
    }
}

impl Pinned for Mapped {
    fn bytes(&self) -> &Bytes {
        // SAFETY: that many bytes are mapped, and no command uses the buffer itself.
        unsafe { slice::from_raw_parts(self.start.cast(), self.len) }
    }

    fn bytes_mut(&mut self) -> &mut Bytes {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), self.len) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: the pointer is the one that mapping gave, and every copy that used it has ended.
        if let Ok(event) = unsafe { self.queue.enqueue_unmap_mem_object(self.buffer.get(), self.start, &[]) } {
            event.wait().ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuarray_core::Context as _;
    use opencl3::memory::{CL_MEM_FLAGS, get_mem_object_info};

    use super::*;
    use crate::OpenClContext;

    #[test]
    #[ignore = "needs an OpenCL platform"]
    fn a_buffer_has_the_flags_of_its_usage_whatever_the_pool_holds() {
        let context = OpenClContext::new(0).unwrap();
        let flags_of = |usage| {
            let buffer = context.create_buffer::<f32>(4, usage).unwrap();
            get_mem_object_info(buffer.raw_mem(), CL_MEM_FLAGS).unwrap().to_ulong()
        };
        for _ in 0..2 {
            let found = [Usage::Input, Usage::Output, Usage::InputOutput].map(flags_of);
            assert_eq!(found, [CL_MEM_READ_ONLY, CL_MEM_WRITE_ONLY, CL_MEM_READ_WRITE]);
        }
        context.synchronize().unwrap();
    }
}
