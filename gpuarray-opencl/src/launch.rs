//! Building and launching kernels on an OpenCL device.

use std::ptr;

use gpuarray_core::__backend::{Backend, Explained, Groups, Launch, Queue, Step, lock};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Argument, Compiled, Draft, Driver, Program as Built, Source};
use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::{
    CL_INVALID_ARG_SIZE, CL_INVALID_ARG_VALUE, CL_INVALID_GLOBAL_WORK_SIZE, CL_INVALID_MEM_OBJECT, CL_INVALID_SAMPLER,
    CL_INVALID_VALUE, CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_OUT_OF_RESOURCES, CL_SUCCESS, ClError,
    DLOPEN_FUNCTION_NOT_AVAILABLE,
};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::program::Program;

use crate::clblast::Clblast;
use crate::driver::{OpenCl, mem};
use crate::failure::failed;
use crate::function::Function;
use crate::turns;

/// Enqueues a kernel without the event that `opencl3` would ask for, which makes a launch slower.
///
/// # Safety
///
/// The kernel's arguments are set, and its accesses stay inside live buffers.
unsafe fn enqueue(queue: &CommandQueue, kernel: &Kernel, groups: &Groups) -> Result<(), ClError> {
    let loader = cl3::load_library().as_ref().expect("a queue exists, so OpenCL is loaded");
    let (rank, threads) = (groups.rank as u32, groups.threads());
    // Both lists have three lengths.
    let (all, each) = (threads.as_ptr(), groups.size.as_ptr());
    match loader.clEnqueueNDRangeKernel(
        queue.get(),
        kernel.get(),
        rank,
        ptr::null(),
        all,
        each,
        0,
        ptr::null(),
        ptr::null_mut(),
    ) {
        Some(CL_SUCCESS) => Ok(()),
        code => Err(ClError(code.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE))),
    }
}

impl OpenCl {
    fn options(&self, source: &Source) -> String {
        if let Some((_, own)) = &source.from_user {
            return format!("-cl-kernel-arg-info {}", own.join(" "));
        }
        let most = source.registers.into_iter().chain(self.found.large_group(source).map(|(_, each)| each)).min();
        let registers = most.map_or(String::new(), |most| format!(" -cl-nv-maxrregcount={most}"));
        format!("{}{registers}", self.found.build_options)
    }

    /// Builds the program that `create` gives, and leaves its image in `keep`.
    fn build(&self, create: impl FnOnce() -> Result<Program>, source: &Source, keep: Option<Draft>) -> Result<Built> {
        // The lock outlives the program, so that a program whose build fails is also released under it.
        let _turn = turns::to_build(self.found.maker);
        let (mut program, device) = (create()?, self.found.device.id());
        if let Err(error) = program.build(&[device], &self.options(source)) {
            return Err(Error::compile(format!("{error}\n{}", program.get_build_log(device).unwrap_or_default())));
        }
        let built = Function::of(&program, source, self.found)?;
        if let Some(draft) = keep
            && let Some(image) = program.get_binaries().unwrap_or_default().pop().filter(|image| !image.is_empty())
        {
            draft.commit(&image);
        }
        Ok(built)
    }
}

impl Driver for OpenCl {
    fn cache_key(&self, source: &Source) -> String {
        format!("{}\n{}", self.found.cache_key(), self.options(source))
    }

    fn compile(&self, source: &Source, keep: Option<Draft>, _: bool) -> Result<Built> {
        // NVIDIA's OpenCL crashes on a program with no kernel, and fails to build a kernel with no parameter.
        let spare =
            if source.from_user.is_some() { "\n\n__kernel void gpuarray_spare(int gpuarray_unused) {}\n" } else { "" };
        let text = [&source.text, spare].concat();
        let create = || Program::create_from_source(&self.context, &text).map_err(failed("clCreateProgramWithSource"));
        self.build(create, source, keep)
    }

    fn load(&self, source: &Source, image: &[u8]) -> Result<Built> {
        // SAFETY: the device is the context's own.
        let create = || unsafe { Program::create_from_binary(&self.context, &[self.found.device.id()], &[image]) };
        let compiled = self.build(|| create().map_err(failed("clCreateProgramWithBinary")), source, None)?;
        // Arguments are to be checked as well as after a build from source.
        match compiled.handle.downcast_ref::<Function>().is_some_and(|function| function.parameters.contains(&None)) {
            true => Err(Error::compile("the image does not describe the kernel's parameters")),
            false => Ok(compiled),
        }
    }

    fn check_arguments(&self, kernel: &Compiled, arguments: &[Argument]) -> Result<()> {
        kernel.handle::<Function>().check(arguments)
    }

    fn launch(&self, queue: &Queue, compiled: &Compiled, groups: &Groups, arguments: &[Argument]) -> Result<()> {
        let function = compiled.handle::<Function>();
        let shared = arguments.iter().map(|argument| if let Argument::Shared(bytes) = argument { *bytes } else { 0 });
        let (total, device) = (shared.fold(function.fixed_shared, usize::saturating_add), &self.found.info);
        if compiled.is_users && total > device.shared_memory {
            return Err(Error::limit(format!(
                "it shares {total} bytes, and {device} gives a group {}",
                device.shared_memory
            )));
        }
        let kernel = lock(&function.kernel);
        for (k, argument) in (0..).zip(arguments) {
            let buffer = if let Argument::Buffer(buffer) = argument { mem(buffer) } else { ptr::null_mut() };
            let (size, value) = match argument {
                Argument::Buffer(_) => (size_of_val(&buffer), ptr::from_ref(&buffer).cast()),
                Argument::Value(bytes) => (bytes.len(), bytes.as_ptr().cast()),
                Argument::Shared(bytes) => (*bytes, ptr::null()),
            };
            // SAFETY: `value` has `size` bytes, which OpenCL copies. The parameter is of the argument's kind: the
            // launcher wrote it so, or it has been checked, or the user has promised.
            unsafe { set_kernel_arg(kernel.get(), k, size, value) }.map_err(|code| match code {
                CL_INVALID_ARG_SIZE
                | CL_INVALID_ARG_VALUE
                | CL_INVALID_MEM_OBJECT
                | CL_INVALID_SAMPLER
                | CL_INVALID_VALUE => function.misfit(k as usize, argument, &ClError(code).to_string()),
                _ => failed("clSetKernelArg")(ClError(code)),
            })?;
        }
        let size = groups.size;
        // SAFETY: the kernel's accesses stay inside the buffers, by the same warrant.
        unsafe { enqueue(self.queue(queue), &kernel, groups) }.map_err(|error| match error.0 {
            CL_INVALID_GLOBAL_WORK_SIZE
            | CL_INVALID_WORK_GROUP_SIZE
            | CL_INVALID_WORK_ITEM_SIZE
            | CL_OUT_OF_RESOURCES
            | CL_INVALID_VALUE
                if compiled.is_users =>
            {
                Error::limit(format!("{device} refused {:?} groups of {size:?} threads with {error}", groups.count))
            }
            _ => failed("clEnqueueNDRangeKernel")(error),
        })?;
        drop(kernel);
        if !device.is_gpu && function.launched.is_new(groups) { self.finish(queue) } else { Ok(()) }
    }

    fn call_library(&self, launch: &Launch) -> Result<bool> {
        let Some((product, sides)) = Clblast::share_of(launch.step) else { return Ok(false) };
        let is_taken = self.clblast.call(launch, |clblast| {
            self.clear(launch.queue, launch.output())?;
            let _turn = turns::to_build(self.found.maker);
            clblast.multiply(launch, self.queue(launch.queue).get(), product, sides)
        })?;
        // Any of its kernels may have to compile, which must end before the process does.
        if is_taken && !self.found.info.is_gpu {
            self.finish(launch.queue)?;
        }
        Ok(is_taken)
    }

    fn explain_library(&self, step: &Step) -> Result<Option<Explained>> {
        Clblast::share_of(step).map_or(Ok(None), |_| self.clblast.explain())
    }
}
