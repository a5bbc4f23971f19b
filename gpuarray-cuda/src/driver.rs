//! One CUDA device: its copies, kernels and launches.

use std::ffi::CString;
use std::ptr;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use gpuarray_core::__backend::{Backend, Bytes, Explained, Handle, Launch, Marker, Pinned, Queue, Step, Storage};
use gpuarray_core::{DeviceInfo, Error, Result, Usage};
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source, Target};
use smallvec::SmallVec;

use crate::call::{Failure, call};
use crate::memory::{Allocation, HostMemory};
use crate::streams::{Event, Primary, Purpose, Raw, Stream};
use crate::{Compiler, devices};

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`, which older bindings lack.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

fn address(storage: &Storage) -> u64 {
    storage.memory::<Allocation>().address
}

/// A kernel. Its module stays loaded as long as the process, as the open device does.
pub type Function = Raw<sys::CUfunction>;

pub struct Cuda {
    info: DeviceInfo,
    compiler: Compiler,
    launcher: Launcher<Function>,
    pub context: Primary,
    default_stream: Stream,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<Cuda, String> {
        let ((info, compiler), device) = (devices::describe(ordinal)?, devices::handle(ordinal)?);
        let mut context = Raw(ptr::null_mut());
        // SAFETY: the handle came from the driver, and the pointer is to a live variable.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context.0, device)) }?;
        let multiprocessors = devices::attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let launcher = Launcher::new(Target::cuda(multiprocessors as usize));
        Ok(Cuda { info, compiler, launcher, context, default_stream: context.new_stream()? })
    }

    pub fn stream(&self, queue: &Queue) -> sys::CUstream {
        queue.handle().unwrap_or(&self.default_stream).0
    }

    /// Makes the context current, and gives the queue's stream.
    fn enter(&self, queue: &Queue) -> Result<sys::CUstream, Failure> {
        self.context.enter().map(|()| self.stream(queue))
    }

    /// Waits for a copy of `bytes` that was just submitted. The pieces of a large transfer come from several
    /// threads, none of which must wait for the others' later ones.
    fn finish_copy(&self, queue: &Queue, bytes: usize) -> Result<()> {
        const SMALL_COPY: usize = 1 << 16;
        match (bytes > SMALL_COPY).then(|| Event::record(self.context, self.stream(queue), Purpose::Spinning)) {
            Some(Ok(event)) => event.wait(),
            // Even with no event to be had, the host's memory must not be given back while the copy runs.
            _ => self.finish(queue),
        }
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize, _: Usage) -> Result<Handle> {
        Ok(Box::new(Allocation::on_device(self.context, bytes)?))
    }

    /// A kernel writing to the host saves a copy, which takes as long as the launch.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Handle> {
        Ok(Box::new(Allocation::on_host(self.context, bytes)?))
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(HostMemory::new(self.context, bytes, 0)?))
    }

    fn upload(&self, queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        let (to, stream) = (address(to) + offset as u64, self.enter(queue)?);
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)) }?;
        self.finish_copy(queue, bytes.len())
    }

    fn download(&self, queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        if let Some(memory) = &from.memory::<Allocation>().on_host {
            self.finish(queue)?;
            bytes.copy_from_slice(&memory.bytes()[offset..][..bytes.len()]);
            return Ok(());
        }
        let (from, stream) = (address(from) + offset as u64, self.enter(queue)?);
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe { call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream)) }?;
        self.finish_copy(queue, bytes.len())
    }

    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        // SAFETY: the buffers are distinct, and of one size.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(address(to), address(from), from.bytes(), self.enter(queue)?)) }?)
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        // SAFETY: the buffer has that many bytes.
        Ok(unsafe { call!(cuMemsetD8Async(address(buffer), 0, buffer.bytes(), self.enter(queue)?)) }?)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        self.launcher.run(self, launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(step)
    }

    fn new_queue(&self) -> Result<Handle> {
        Ok(Box::new(self.context.new_stream()?))
    }

    fn record(&self, queue: &Queue, timed: bool) -> Result<Box<dyn Marker>> {
        let purpose = if timed { Purpose::Timing } else { Purpose::Sleeping };
        Ok(Box::new(Event::record(self.context, self.enter(queue)?, purpose)?))
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        // SAFETY: the stream and the event are live.
        Ok(unsafe { call!(cuStreamWaitEvent(self.enter(queue)?, marker.own::<Event>().raw.0, 0)) }?)
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { call!(cuStreamSynchronize(self.enter(queue)?)) }?)
    }
}

impl Driver for Cuda {
    type Program = Function;

    fn circumstances(&self, _: &Source) -> String {
        format!("{}\n{}\n{}", self.info.model, self.info.driver, self.compiler.settings())
    }

    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Compiled<Function>> {
        let image = self.compiler.compile(&source.text)?;
        let compiled = self.load(source, &image)?;
        if let Some(kept) = keep {
            *kept = image;
        }
        Ok(compiled)
    }

    fn load(&self, source: &Source, image: &[u8]) -> Result<Compiled<Function>> {
        let entry = CString::new(source.entry).expect("a kernel's name has no zero bytes");
        let (mut module, mut function, mut max_group) = (ptr::null_mut(), ptr::null_mut(), 0);
        self.context.enter()?;
        // SAFETY: the context is current, and the image is a whole cubin or terminated PTX.
        unsafe { call!(cuModuleLoadData(&mut module, image.as_ptr().cast())) }.map_err(|failure| match failure.1 {
            CUresult::CUDA_ERROR_INVALID_IMAGE
            | CUresult::CUDA_ERROR_INVALID_PTX
            | CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                Error::compile(format!("the driver refused the output of {}: {}", self.compiler, String::from(failure)))
            }
            _ => failure.into(),
        })?;
        // SAFETY: the module is loaded, and the pointers are to live variables.
        unsafe {
            call!(cuModuleGetFunction(&mut function, module, entry.as_ptr()))?;
            call!(cuFuncGetAttribute(
                &mut max_group,
                sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                function
            ))?;
        }
        Ok(Compiled { program: Raw(function), max_group: max_group as usize })
    }

    fn launch(
        &self,
        queue: &Queue,
        function: &Function,
        grid: Grid,
        buffers: &[&Storage],
        params: &[u8],
    ) -> Result<()> {
        // One packed buffer is quicker for the driver than a pointer to each argument. All are 8-aligned.
        let mut packed = SmallVec::<[u8; 256]>::new();
        buffers.iter().for_each(|buffer| packed.extend_from_slice(&address(buffer).to_le_bytes()));
        packed.extend_from_slice(params);
        let mut size = packed.len();
        let mut extra = [
            ptr::without_provenance_mut(BUFFER_POINTER),
            packed.as_mut_ptr().cast(),
            ptr::without_provenance_mut(BUFFER_SIZE),
            ptr::from_mut(&mut size).cast(),
            ptr::null_mut(),
        ];
        let (groups, threads, stream) = (grid.groups as u32, grid.group_size as u32, self.enter(queue)?);
        // SAFETY: the launcher built the arguments for this kernel's source, whose accesses stay inside
        // the buffers. The driver copies them before it returns.
        Ok(unsafe {
            call!(cuLaunchKernel(
                function.0,
                groups,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                ptr::null_mut(),
                extra.as_mut_ptr()
            ))
        }?)
    }
}
