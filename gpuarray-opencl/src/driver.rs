//! One OpenCL device: its copies, programs and launches.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Backend, Bytes, Explained, Handle, Launch, Marker, Pinned, Queue, Step, Storage, lock};
use gpuarray_core::{DeviceInfo, Error, Result, Usage};
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source};
use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_copy_buffer, enqueue_fill_buffer, enqueue_read_buffer,
    enqueue_write_buffer,
};
use opencl3::context::Context;
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::program::Program;
use opencl3::types::cl_bool;

use crate::failure::{enqueued, failed};
use crate::memory::{Allocation, Mapped};
use crate::platforms::Found;
use crate::queues::{self, Place};

fn mem(storage: &Storage) -> *mut c_void {
    storage.memory::<Allocation>().raw()
}

/// A blocking copy is some 7 us quicker with NVIDIA's driver, but holds up the copies of other threads.
fn blocking(bytes: usize) -> cl_bool {
    (bytes <= 1 << 16).into()
}

/// Even after a blocking write, OpenCL 1.2 lets the bytes be only in the driver's own copy.
fn finish_copy(queue: &CommandQueue, copy: Event) -> Result<()> {
    // Even if the wait fails, the host's memory must not be given back while the copy runs.
    Place(copy).wait().inspect_err(|_| drop(queue.finish()))
}

pub struct OpenCl {
    found: &'static Found,
    /// A kernel holds its arguments, so one thread at a time sets them and enqueues it.
    launcher: Launcher<Mutex<Kernel>>,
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
        Ok(OpenCl { launcher: Launcher::new(found.target), found, default_queue, mapping_queue, context })
    }

    pub fn queue<'a>(&'a self, queue: &'a Queue) -> &'a CommandQueue {
        queue.handle().unwrap_or(&self.default_queue)
    }

    fn options(&self, source: &Source) -> String {
        let registers = source.registers.map_or(String::new(), |most| format!(" -cl-nv-maxrregcount={most}"));
        format!("{}{registers}", self.found.build_options)
    }

    fn build(&self, program: &mut Program, source: &Source) -> Result<Compiled<Mutex<Kernel>>> {
        let device = self.found.device.id();
        if let Err(error) = program.build(&[device], &self.options(source)) {
            return Err(Error::compile(format!("{error}\n{}", program.get_build_log(device).unwrap_or_default())));
        }
        // The kernel keeps its program alive.
        let kernel = Kernel::create(program, source.entry).map_err(failed("clCreateKernel"))?;
        let max_group = kernel.get_work_group_size(device).map_err(failed("clGetKernelWorkGroupInfo"))?;
        Ok(Compiled { program: Mutex::new(kernel), max_group })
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
        let (queue, unit) = (self.queue(queue).get(), ZEROS.len().min(1 << buffer.bytes().trailing_zeros()));
        // SAFETY: the pattern has that many bytes, and they divide the buffer's.
        let outcome = unsafe {
            enqueue_fill_buffer(queue, mem(buffer), ZEROS.as_ptr().cast(), unit, 0, buffer.bytes(), 0, ptr::null())
        };
        enqueued("clEnqueueFillBuffer", outcome).map(drop)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        if !self.info().is_gpu {
            queues::finish_at_exit(launch.device);
        }
        self.launcher.run(self, launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(step)
    }

    fn new_queue(&self) -> Result<Handle> {
        Ok(Box::new(queues::create(&self.context, CL_QUEUE_PROFILING_ENABLE)?))
    }

    fn record(&self, queue: &Queue, _: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Place::record(self.queue(queue))?))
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

impl Driver for OpenCl {
    type Program = Mutex<Kernel>;

    fn circumstances(&self, source: &Source) -> String {
        let added = [
            "POCL_EXTRA_BUILD_FLAGS",
            "AMD_OCL_BUILD_OPTIONS",
            "AMD_OCL_BUILD_OPTIONS_APPEND",
            "OCLGRIND_BUILD_OPTIONS",
        ];
        format!("{}\n{}\n{:?}", self.found.identity, self.options(source), added.map(std::env::var_os))
    }

    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Compiled<Mutex<Kernel>>> {
        let mut program =
            Program::create_from_source(&self.context, &source.text).map_err(failed("clCreateProgramWithSource"))?;
        let compiled = self.build(&mut program, source)?;
        if let Some(kept) = keep {
            *kept = program.get_binaries().unwrap_or_default().pop().unwrap_or_default();
        }
        Ok(compiled)
    }

    fn load(&self, source: &Source, image: &[u8]) -> Result<Compiled<Mutex<Kernel>>> {
        // SAFETY: the device is the context's own.
        let program = unsafe { Program::create_from_binary(&self.context, &[self.found.device.id()], &[image]) };
        self.build(&mut program.map_err(failed("clCreateProgramWithBinary"))?, source)
    }

    fn launch(
        &self,
        queue: &Queue,
        kernel: &Mutex<Kernel>,
        grid: Grid,
        buffers: &[&Storage],
        params: &[u8],
    ) -> Result<()> {
        let kernel = lock(kernel);
        for (k, buffer) in buffers.iter().enumerate() {
            // SAFETY: the parameter is a buffer.
            unsafe { kernel.set_arg(k as u32, &mem(buffer)) }.map_err(failed("clSetKernelArg"))?;
        }
        if !params.is_empty() {
            // SAFETY: the last parameter is a struct of this size, which OpenCL copies.
            unsafe { set_kernel_arg(kernel.get(), buffers.len() as u32, params.len(), params.as_ptr().cast()) }
                .map_err(|code| failed("clSetKernelArg")(ClError(code)))?;
        }
        let threads = grid.groups * grid.group_size;
        // SAFETY: the launcher built the arguments for this kernel's source, whose accesses stay inside the buffers.
        let event = unsafe {
            self.queue(queue).enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &threads, &grid.group_size, &[])
        };
        event.map(drop).map_err(failed("clEnqueueNDRangeKernel"))
    }
}
