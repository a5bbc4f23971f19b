//! One OpenCL device: its copies and queues.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, LazyLock};

use gpuarray_core::__backend::{
    Backend, Bytes, Explained, Handle, Launch, Marker, Pinned, Queue, SourceProgram, SourceText, Step, Storage,
};
use gpuarray_core::{Device, DeviceInfo, Result, Usage};
use gpuarray_kernels::{Launcher, Optional};
use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_copy_buffer, enqueue_fill_buffer, enqueue_read_buffer,
    enqueue_write_buffer,
};
use opencl3::context::Context;
use opencl3::event::Event;
use opencl3::types::cl_bool;

use crate::clblast::Clblast;
use crate::failure::{enqueued, failed};
use crate::memory::{Allocation, Mapped};
use crate::platforms::Found;
use crate::queues::{self, Place};

pub fn mem(storage: &Storage) -> *mut c_void {
    storage.memory::<Allocation>().raw()
}

/// A blocking copy is some 7 us quicker with NVIDIA's driver, but holds up the copies of other threads.
fn blocking(bytes: usize) -> cl_bool {
    (bytes <= 1 << 16).into()
}

/// Even after a blocking write, OpenCL 1.2 lets the bytes be only in the driver's own copy.
fn finish_copy(queue: &CommandQueue, copy: Event) -> Result<()> {
    // Even if the wait fails, the host's memory must not be given back while the copy runs.
    copy.wait().map_err(failed("clWaitForEvents")).inspect_err(|_| drop(queue.finish()))
}

pub struct OpenCl {
    pub found: &'static Found,
    launcher: Launcher,
    pub clblast: Optional<Clblast>,
    default_queue: CommandQueue,
    /// Only for pinning, which then waits for no kernel.
    mapping_queue: Arc<CommandQueue>,
    pub context: Context,
}

impl OpenCl {
    pub fn open(found: &'static Found) -> Result<OpenCl, String> {
        let context =
            Context::from_device(&found.device).map_err(|error| format!("clCreateContext failed with {error}"))?;
        let queue = || queues::create(&context, 0).map_err(|error| error.to_string());
        let (default_queue, mapping_queue) = (queue()?, Arc::new(queue()?));
        Ok(OpenCl {
            launcher: Launcher::new(found.target),
            clblast: Optional::default(),
            found,
            default_queue,
            mapping_queue,
            context,
        })
    }

    pub fn queue<'a>(&'a self, queue: &'a Queue) -> &'a CommandQueue {
        queue.handle().unwrap_or(&self.default_queue)
    }

    /// Clears a buffer without `clEnqueueFillBuffer`, which on macOS is reported to leave other values.
    fn clear_by_copies(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 1 << 16]);
        let (queue, memory, all) = (self.queue(queue).get(), mem(buffer), buffer.bytes());
        let (mut done, zeros) = (all.min(ZEROS.len()), ZEROS.as_ptr().cast());
        // SAFETY: the zeros last as long as the process, and the buffer has room for them.
        enqueued("clEnqueueWriteBuffer", unsafe {
            enqueue_write_buffer(queue, memory, 0, 0, done, zeros, 0, ptr::null())
        })?;
        while done < all {
            let more = done.min(all - done);
            // SAFETY: the two ranges are inside the buffer, and apart.
            let outcome = unsafe { enqueue_copy_buffer(queue, memory, memory, 0, done, more, 0, ptr::null()) };
            enqueued("clEnqueueCopyBuffer", outcome)?;
            done += more;
        }
        Ok(())
    }
}

impl Backend for OpenCl {
    fn info(&self) -> &DeviceInfo {
        &self.found.info
    }

    fn allocate(&self, bytes: usize, usage: Usage) -> Result<Handle> {
        Ok(Box::new(Allocation::new(&self.context, bytes, usage)?))
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(Mapped::new(&self.context, &self.mapping_queue, bytes)?))
    }

    fn upload(&self, queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        let (queue, from) = (self.queue(queue), bytes.as_ptr().cast());
        // SAFETY: `bytes` outlives the wait.
        let outcome = unsafe {
            enqueue_write_buffer(queue.get(), mem(to), blocking(bytes.len()), offset, bytes.len(), from, 0, ptr::null())
        };
        finish_copy(queue, enqueued("clEnqueueWriteBuffer", outcome)?)
    }

    fn download(&self, queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        let (queue, to) = (self.queue(queue), bytes.as_mut_ptr().cast());
        // SAFETY: `bytes` outlives the wait.
        let outcome = unsafe {
            enqueue_read_buffer(queue.get(), mem(from), blocking(bytes.len()), offset, bytes.len(), to, 0, ptr::null())
        };
        finish_copy(queue, enqueued("clEnqueueReadBuffer", outcome)?)
    }

    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        let queue = self.queue(queue).get();
        // SAFETY: both buffers belong to the queue's context.
        let outcome = unsafe { enqueue_copy_buffer(queue, mem(from), mem(to), 0, 0, from.bytes(), 0, ptr::null()) };
        enqueued("clEnqueueCopyBuffer", outcome).map(drop)
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        static ZEROS: [u8; 16] = [0; 16];
        if !self.found.maker.is_tested() {
            return self.clear_by_copies(queue, buffer);
        }
        let (queue, unit) = (self.queue(queue).get(), ZEROS.len().min(1 << buffer.bytes().trailing_zeros()));
        // SAFETY: the pattern has that many bytes, and they divide the buffer's.
        let outcome = unsafe {
            enqueue_fill_buffer(queue, mem(buffer), ZEROS.as_ptr().cast(), unit, 0, buffer.bytes(), 0, ptr::null())
        };
        enqueued("clEnqueueFillBuffer", outcome).map(drop)
    }

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        let prepared = self.launcher.prepare(self, device, steps)?;
        if !self.info().is_gpu {
            crate::exit::finish_at_exit(device);
        }
        Ok(prepared)
    }

    fn rebase(&self, step: &Step, prepared: &mut Handle) -> bool {
        self.launcher.rebase(step, prepared)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        self.launcher.run(self, launch)
    }

    fn build_source(&self, device: &Device, source: &SourceText) -> Result<SourceProgram> {
        self.launcher.build_source(self, device, source)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(self, step)
    }

    fn new_queue(&self) -> Result<Handle> {
        Ok(Box::new(queues::create(&self.context, CL_QUEUE_PROFILING_ENABLE)?))
    }

    fn record(&self, queue: &Queue, _: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Place::record(self.queue(queue), self.found.maker)?))
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        // SAFETY: the event is live, and of the queue's context.
        let barrier = unsafe { self.queue(queue).enqueue_barrier_with_wait_list(&[marker.own::<Place>().0.get()]) };
        barrier.map(drop).map_err(failed("clEnqueueBarrierWithWaitList"))
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        self.queue(queue).finish().map_err(failed("clFinish"))
    }
}
