//! The part of the CUDA driver's interface that we use. The signatures and numbers are those of `cuda.h`.
//!
//! It is declared here, and not taken from `cudarc`, whose build either asks whichever nvcc is on `PATH` for a
//! version, and fails on one that it does not know, or needs a version feature, which clashes with other crates'.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;

use gpuarray_kernels::Loaded;

/// A context, stream, event, module, function, graph or graphics resource.
pub type Handle = *mut c_void;

/// A `CUresult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub c_uint);

impl Status {
    pub const SUCCESS: Status = Status(0);
    pub const INVALID_VALUE: Status = Status(1);
    pub const OUT_OF_MEMORY: Status = Status(2);
    pub const STUB_LIBRARY: Status = Status(34);
    pub const NO_DEVICE: Status = Status(100);
    pub const INVALID_IMAGE: Status = Status(200);
    pub const NO_BINARY_FOR_GPU: Status = Status(209);
    pub const INVALID_PTX: Status = Status(218);
    pub const JIT_COMPILER_NOT_FOUND: Status = Status(221);
    pub const UNSUPPORTED_PTX_VERSION: Status = Status(222);
    pub const JIT_COMPILATION_DISABLED: Status = Status(223);
    pub const INVALID_SOURCE: Status = Status(300);
    pub const SHARED_OBJECT_SYMBOL_NOT_FOUND: Status = Status(302);
    #[cfg(feature = "gl")]
    pub const INVALID_HANDLE: Status = Status(400);
    pub const NOT_FOUND: Status = Status(500);
    pub const NOT_READY: Status = Status(600);
    pub const LAUNCH_OUT_OF_RESOURCES: Status = Status(701);
    pub const LAUNCH_TIMEOUT: Status = Status(702);
    pub const LAUNCH_FAILED: Status = Status(719);
    pub const NOT_SUPPORTED: Status = Status(801);
    pub const CAPTURE_UNSUPPORTED: Status = Status(900);
    pub const CAPTURE_WRONG_THREAD: Status = Status(908);
    pub const INVALID_CLUSTER_SIZE: Status = Status(912);
    pub const UNKNOWN: Status = Status(999);
}

/// A `CUdevice_attribute`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum DeviceAttribute {
    MaxThreadsPerBlock = 1,
    MaxSharedMemoryPerBlock = 8,
    MultiprocessorCount = 16,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    MaxSharedMemoryPerBlockOptin = 97,
}

/// A `CUfunction_attribute`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum FunctionAttribute {
    MaxThreadsPerBlock = 0,
    SharedSizeBytes = 1,
    PtxVersion = 5,
    MaxDynamicSharedSizeBytes = 8,
}

/// A `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    id: c_uint,
    value: [u64; 8],
}

impl LaunchAttribute {
    /// `CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION`: the kernel may start early, and waits for the one before itself.
    pub const OVERLAPPING: LaunchAttribute = LaunchAttribute { id: 6, value: [1, 0, 0, 0, 0, 0, 0, 0] };
}

/// A `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub groups: [c_uint; 3],
    pub group_size: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

macro_rules! functions {
    ($($(#[$condition:meta])? $name:ident($($parameter:ty),*);)*) => {
        /// The driver's functions, each `None` if this driver lacks it.
        #[allow(non_snake_case, clippy::type_complexity)]
        pub struct Api {
            $($(#[$condition])? pub $name: Option<unsafe extern "C" fn($($parameter),*) -> Status>,)*
        }

        fn look_up(library: Loaded) -> Api {
            // SAFETY: each field has its function's type.
            unsafe { Api { $($(#[$condition])? $name: library.function(stringify!($name)).ok(),)* } }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorName(Status, *mut *const c_char);

    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, DeviceAttribute, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);

    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuCtxGetCurrent(*mut Handle);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();

    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    cuMemHostGetDevicePointer_v2(*mut u64, *mut c_void, c_uint);
    cuMemFreeHost(*mut c_void);
    cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Handle);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    cuMemsetD8Async(u64, u8, usize, Handle);

    cuStreamCreate(*mut Handle, c_uint);
    cuStreamSynchronize(Handle);
    cuStreamWaitEvent(Handle, Handle, c_uint);
    cuEventCreate(*mut Handle, c_uint);
    cuEventRecord(Handle, Handle);
    cuEventQuery(Handle);
    cuEventSynchronize(Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
    cuEventDestroy_v2(Handle);

    cuModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_uint, *mut *mut c_void);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleUnload(Handle);
    cuFuncGetAttribute(*mut c_int, FunctionAttribute, Handle);
    cuFuncSetAttribute(Handle, FunctionAttribute, c_int);
    cuFuncGetParamInfo(Handle, usize, *mut usize, *mut usize);
    cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    );
    cuLaunchKernelEx(*const LaunchConfig, Handle, *mut *mut c_void, *mut *mut c_void);

    cuStreamBeginCapture_v2(Handle, c_uint);
    cuStreamEndCapture(Handle, *mut Handle);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphDestroy(Handle);
    cuGraphLaunch(Handle, Handle);
    cuGraphExecDestroy(Handle);

    #[cfg(feature = "gl")] cuGraphicsGLRegisterBuffer(*mut Handle, c_uint, c_uint);
    #[cfg(feature = "gl")] cuGraphicsUnregisterResource(Handle);
    #[cfg(feature = "gl")] cuGraphicsMapResources(c_uint, *mut Handle, Handle);
    #[cfg(feature = "gl")] cuGraphicsUnmapResources(c_uint, *mut Handle, Handle);
    #[cfg(feature = "gl")] cuGraphicsResourceGetMappedPointer_v2(*mut u64, *mut usize, Handle);
}

const FILES: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };

/// The driver, if it is installed.
#[inline]
pub fn api() -> Option<&'static Api> {
    static API: LazyLock<Option<Api>> = LazyLock::new(|| FILES.iter().find_map(|file| Loaded::open(file)).map(look_up));
    API.as_ref()
}
