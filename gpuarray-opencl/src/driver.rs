//! One OpenCL device: its queue, memory and programs.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;

use gpuarray_core::__backend::{Backend, Bytes, Explained, Launch, Memory, Step, Storage, lock};
use gpuarray_core::{Device, DeviceInfo, Error, Result};
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source};
use opencl3::command_queue::{CommandQueue, enqueue_copy_buffer, enqueue_read_buffer, enqueue_write_buffer};
use opencl3::context::Context;
use opencl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::program::Program;
use opencl3::types::{CL_BLOCKING, cl_event, cl_int};

use crate::platforms::Found;

/// The error for a call that failed.
fn failed(function: &'static str) -> impl Fn(ClError) -> Error {
    move |error| match error.0 {
        // A platform may put off finding a buffer's memory until a command first needs it.
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
            Error::out_of_memory(0, format!("{function} failed with {error}"))
        }
        _ => Error::device_lost(format!("{function} failed with {error}")),
    }
}

/// Releases the event of a command that was enqueued.
fn enqueued(function: &'static str, outcome: Result<cl_event, cl_int>) -> Result<()> {
    outcome.map(|event| drop(Event::new(event))).map_err(|code| failed(function)(ClError(code)))
}

/// OpenCL keeps a released buffer until the commands that use it have ended.
pub struct Allocation(Buffer<u8>);

impl Allocation {
    pub fn raw(&self) -> *mut c_void {
        self.0.get()
    }
}

fn mem(storage: &Storage) -> *mut c_void {
    storage.memory::<Allocation>().raw()
}

/// The devices that a thread must wait for when it ends.
///
/// A platform that runs on the CPU does its work, compiling included, on threads of this process, and
/// crashes if the process tears its libraries down meanwhile. Thread-locals are dropped before that.
#[derive(Default)]
struct FinishAtExit(RefCell<Vec<Device>>);

thread_local! {
    static FINISH_AT_EXIT: FinishAtExit = FinishAtExit::default();
}

impl FinishAtExit {
    fn add(&self, device: &Device) {
        let mut devices = self.0.borrow_mut();
        if !devices.contains(device) {
            devices.push(device.clone());
        }
    }
}

impl Drop for FinishAtExit {
    fn drop(&mut self) {
        self.0.get_mut().iter().for_each(|device| drop(device.synchronize()));
    }
}

pub struct OpenCl {
    found: &'static Found,
    /// A kernel holds its arguments, so one thread at a time sets them and enqueues it.
    launcher: Launcher<Mutex<Kernel>>,
    pub queue: CommandQueue,
    pub context: Context,
}

impl OpenCl {
    pub fn open(found: &'static Found) -> Result<OpenCl, String> {
        let context =
            Context::from_device(&found.device).map_err(|error| format!("clCreateContext failed with {error}"))?;
        #[allow(deprecated, reason = "its successor is not in OpenCL 1.2")]
        let queue = CommandQueue::create_default(&context, 0)
            .map_err(|error| format!("clCreateCommandQueue failed with {error}"))?;
        Ok(OpenCl { launcher: Launcher::new(found.target), found, queue, context })
    }
}

impl Backend for OpenCl {
    fn info(&self) -> &DeviceInfo {
        &self.found.info
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        // SAFETY: no host pointer is given.
        match unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) } {
            Ok(buffer) => Ok(Box::new(Allocation(buffer))),
            Err(error @ ClError(CL_INVALID_BUFFER_SIZE | CL_OUT_OF_RESOURCES)) => {
                Err(Error::out_of_memory(bytes, format!("clCreateBuffer failed with {error}")))
            }
            Err(error) => Err(failed("clCreateBuffer")(error)),
        }
    }

    fn upload(&self, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        let (queue, from) = (self.queue.get(), bytes.as_ptr().cast());
        // SAFETY: the write blocks until `bytes` has been read.
        enqueued("clEnqueueWriteBuffer", unsafe {
            enqueue_write_buffer(queue, mem(to), CL_BLOCKING, offset, bytes.len(), from, 0, ptr::null())
        })
    }

    fn download(&self, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        let (queue, to) = (self.queue.get(), bytes.as_mut_ptr().cast());
        // SAFETY: the read blocks until `bytes` has been filled.
        enqueued("clEnqueueReadBuffer", unsafe {
            enqueue_read_buffer(queue, mem(from), CL_BLOCKING, offset, bytes.len(), to, 0, ptr::null())
        })
    }

    fn copy(&self, from: &Storage, to: &Storage) -> Result<()> {
        // SAFETY: both buffers belong to the queue's context.
        enqueued("clEnqueueCopyBuffer", unsafe {
            enqueue_copy_buffer(self.queue.get(), mem(from), mem(to), 0, 0, from.bytes(), 0, ptr::null())
        })
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        if !self.info().is_gpu {
            FINISH_AT_EXIT.try_with(|pending| pending.add(launch.device)).ok();
        }
        self.launcher.run(self, launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(step)
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.finish().map_err(failed("clFinish"))
    }
}

impl Driver for OpenCl {
    type Program = Mutex<Kernel>;

    fn compile(&self, source: &Source) -> Result<Compiled<Mutex<Kernel>>> {
        let device = self.found.device.id();
        let mut program =
            Program::create_from_source(&self.context, &source.text).map_err(failed("clCreateProgramWithSource"))?;
        let registers = source.registers.map_or(String::new(), |most| format!(" -cl-nv-maxrregcount={most}"));
        if let Err(error) = program.build(&[device], &format!("{}{registers}", self.found.build_options)) {
            return Err(Error::compile(format!("{error}\n{}", program.get_build_log(device).unwrap_or_default())));
        }
        // The kernel keeps its program alive.
        let kernel = Kernel::create(&program, source.entry).map_err(failed("clCreateKernel"))?;
        let max_group = kernel.get_work_group_size(device).map_err(failed("clGetKernelWorkGroupInfo"))?;
        Ok(Compiled { program: Mutex::new(kernel), max_group })
    }

    fn launch(&self, kernel: &Mutex<Kernel>, grid: Grid, buffers: &[&Storage], params: &[u8]) -> Result<()> {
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
            self.queue.enqueue_nd_range_kernel(kernel.get(), 1, ptr::null(), &threads, &grid.group_size, &[])
        };
        event.map(drop).map_err(failed("clEnqueueNDRangeKernel"))
    }
}
