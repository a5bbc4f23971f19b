//! The CUDA driver: devices, memory and launches.
//!
//! This calls cudarc's raw bindings. Its safe layer records events for each buffer, which costs more
//! than everything else that the library does for a small launch.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::LazyLock;

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute as Attribute, CUresult};
use gpuarray_core::__backend::{Backend, Bytes, Explained, Launch, Memory, Step, Storage};
use gpuarray_core::{BackendKind, DeviceInfo, Error, Result};
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source, Target};
use smallvec::SmallVec;

use crate::Compiler;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`, which older bindings lack.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// Makes a driver call, and turns its failure into an error that names it.
macro_rules! call {
    ($function:ident($($arg:expr),*)) => {
        match sys::$function($($arg),*) {
            CUresult::CUDA_SUCCESS => Ok(()),
            code => Err(Failure(stringify!($function), code)),
        }
    };
}

struct Failure(&'static str, CUresult);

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

/// The number of devices, or why there are none and what to install.
pub fn device_count() -> Result<usize, String> {
    const INSTALL: &str = "install NVIDIA's driver (no toolkit is needed to build)";
    static COUNT: LazyLock<Result<usize, String>> = LazyLock::new(|| {
        // SAFETY: loading NVIDIA's library runs only its initialisers. Every later call needs it present.
        if !unsafe { sys::is_culib_present() } {
            return Err(format!("the CUDA driver library (libcuda) was not found; {INSTALL}"));
        }
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        match unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) } {
            Ok(()) if count > 0 => Ok(count as usize),
            Ok(()) | Err(Failure(_, CUresult::CUDA_ERROR_NO_DEVICE)) => {
                Err("the driver sees no NVIDIA GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".to_owned())
            }
            Err(Failure(_, CUresult::CUDA_ERROR_STUB_LIBRARY)) => Err(format!(
                "the libcuda on the library path is the toolkit's stub; take it off the path, and {INSTALL}"
            )),
            Err(failure) => Err(format!("{}; check that `nvidia-smi` works, or re{INSTALL}", String::from(failure))),
        }
    });
    COUNT.clone()
}

fn handle(ordinal: usize) -> Result<CUdevice, String> {
    let (count, mut device) = (device_count()?, 0);
    if ordinal >= count {
        return Err(format!("the driver sees {count} CUDA device(s), numbered from 0"));
    }
    // SAFETY: the driver is initialised, and the pointer is to a live integer.
    unsafe { call!(cuDeviceGet(&mut device, ordinal as i32)) }?;
    Ok(device)
}

fn attribute(device: CUdevice, attribute: Attribute) -> Result<u32, Failure> {
    let mut value = 0;
    // SAFETY: the handle came from the driver, and the pointer is to a live integer.
    unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as u32)
}

/// A device and the compiler for it. This creates no context, which takes a good part of a second.
pub fn describe(ordinal: usize) -> Result<(DeviceInfo, Compiler), String> {
    let (device, mut name, mut memory, mut version) = (handle(ordinal)?, [0u8; 256], 0, 0);
    // SAFETY: the handle came from the driver, and each pointer has the room that the call needs.
    unsafe {
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
        call!(cuDeviceTotalMem_v2(&mut memory, device))?;
        call!(cuDriverGetVersion(&mut version))?;
    }
    let version = (version as u32 / 1000, version as u32 % 1000 / 10);
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let compiler = Compiler::find(10 * major + minor, version)?;
    let model = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let driver = format!("CUDA {}.{}, {compiler}", version.0, version.1);
    let mut info = DeviceInfo::new(format!("cuda:{ordinal}"), model, driver, BackendKind::Cuda);
    info.memory = Some(memory);
    Ok((info, compiler))
}

/// A context and a stream in it. Both last as long as the process, as the open device does.
#[derive(Clone, Copy)]
pub struct Queue {
    context: sys::CUcontext,
    stream: sys::CUstream,
}

// SAFETY: the driver allows any thread to use a context and its streams, at the same time too.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    pub fn raw_context(&self) -> *mut c_void {
        self.context.cast()
    }

    pub fn raw_stream(&self) -> *mut c_void {
        self.stream.cast()
    }

    /// Makes the context current, since other code on this thread may have changed that, and gives the stream.
    fn enter(&self) -> Result<sys::CUstream, Failure> {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.context)) }?;
        Ok(self.stream)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { call!(cuStreamSynchronize(self.enter()?)) }?)
    }
}

pub struct Allocation {
    pub address: u64,
    /// Its address on the host too, if it is pinned host memory that kernels write to directly.
    on_host: Option<usize>,
    queue: Queue,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // A failure here means that the device is lost, which the next call reports.
        if self.queue.wait().is_ok() {
            // SAFETY: the address came from the matching call, and the work that used it has ended.
            unsafe {
                match self.on_host {
                    Some(host) => sys::cuMemFreeHost(host as *mut c_void),
                    None => sys::cuMemFree_v2(self.address),
                }
            };
        }
    }
}

fn address(storage: &Storage) -> u64 {
    storage.memory::<Allocation>().address
}

/// A kernel. Its module stays loaded as long as the process, as the open device does.
pub struct Function(sys::CUfunction);

// SAFETY: a function is never changed, and arguments are passed with each launch.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

pub struct Cuda {
    info: DeviceInfo,
    compiler: Compiler,
    launcher: Launcher<Function>,
    pub queue: Queue,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<Cuda, String> {
        let ((info, compiler), device) = (describe(ordinal)?, handle(ordinal)?);
        let mut queue = Queue { context: ptr::null_mut(), stream: ptr::null_mut() };
        // SAFETY: the handle came from the driver, and the context is current when the stream is made.
        unsafe {
            call!(cuDevicePrimaryCtxRetain(&mut queue.context, device))?;
            queue.enter()?;
            call!(cuStreamCreate(&mut queue.stream, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        let multiprocessors = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Cuda { info, compiler, launcher: Launcher::new(Target::cuda(multiprocessors as usize)), queue })
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.queue.enter()?;
        let (mut address, mut free, mut total) = (0, 0, 0);
        // SAFETY: the context is current, and the pointer is to a live integer.
        match unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) } {
            Ok(()) => Ok(Box::new(Allocation { address, on_host: None, queue: self.queue })),
            Err(Failure(_, CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE)) => {
                // SAFETY: as above.
                unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
                Err(Error::out_of_memory(bytes, format!("{free} of the device's {total} are free")))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// A kernel writing to the host saves a copy, which takes as long as the launch.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Memory> {
        self.queue.enter()?;
        let (mut host, mut address) = (ptr::null_mut(), 0);
        // SAFETY: the context is current, and the pointers are to live variables.
        unsafe {
            call!(cuMemHostAlloc(&mut host, bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            call!(cuMemHostGetDevicePointer_v2(&mut address, host, 0))?;
        }
        Ok(Box::new(Allocation { address, on_host: Some(host as usize), queue: self.queue }))
    }

    fn upload(&self, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(
                address(to) + offset as u64,
                bytes.as_ptr().cast(),
                bytes.len(),
                self.queue.enter()?
            ))
        }?;
        self.queue.wait()
    }

    fn download(&self, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        if let Some(host) = from.memory::<Allocation>().on_host {
            self.queue.wait()?;
            // SAFETY: `Storage` keeps the range inside the buffer, and the kernel that wrote it has ended.
            unsafe { ptr::copy_nonoverlapping((host + offset) as *const _, bytes.as_mut_ptr(), bytes.len()) };
            return Ok(());
        }
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(
                bytes.as_mut_ptr().cast(),
                address(from) + offset as u64,
                bytes.len(),
                self.queue.enter()?
            ))
        }?;
        self.queue.wait()
    }

    fn copy(&self, from: &Storage, to: &Storage) -> Result<()> {
        // SAFETY: the buffers are distinct, and of one size.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(address(to), address(from), from.bytes(), self.queue.enter()?)) }?)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        self.launcher.run(self, launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(step)
    }

    fn synchronize(&self) -> Result<()> {
        self.queue.wait()
    }
}

impl Driver for Cuda {
    type Program = Function;

    fn compile(&self, source: &Source) -> Result<Compiled<Function>> {
        let (image, entry) = (
            self.compiler.compile(&source.text)?,
            CString::new(source.entry).expect("a kernel's name has no zero bytes"),
        );
        let (mut module, mut function, mut max_group) = (ptr::null_mut(), ptr::null_mut(), 0);
        self.queue.enter()?;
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
        Ok(Compiled { program: Function(function), max_group: max_group as usize })
    }

    fn launch(&self, function: &Function, grid: Grid, buffers: &[&Storage], params: &[u8]) -> Result<()> {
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
        let (groups, threads, stream) = (grid.groups as u32, grid.group_size as u32, self.queue.enter()?);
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
