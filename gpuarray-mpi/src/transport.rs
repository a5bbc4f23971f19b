//! Whether MPI can be given a device's pointers.

use std::ffi::c_int;

use gpuarray::{BackendKind, Device, DeviceBuffer, Error, Result};
use gpuarray_core::Buffer;

const VARIABLE: &str = "GPUARRAY_MPI_TRANSPORT";

/// How a rank's messages reach MPI. Ranks need not agree on it.
///
/// Set the variable `GPUARRAY_MPI_TRANSPORT` to `direct` or `staged` to overrule what MPI says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// MPI reads and writes the arrays' own memory: the CPU's, or CUDA's if MPI is CUDA-aware.
    Direct,
    /// Messages are copied through pinned memory on the host.
    Staged,
}

impl Transport {
    pub(crate) fn choose(device: &Device, always_stage: bool) -> Result<Transport> {
        let (asked, backend) = (std::env::var_os(VARIABLE).unwrap_or_default(), device.info().backend);
        let has_pointers = backend == BackendKind::Cpu || (backend == BackendKind::Cuda && cfg!(feature = "cuda"));
        let is_direct = match &*asked.to_string_lossy().trim().to_lowercase() {
            "" => has_pointers && (backend == BackendKind::Cpu || mpi_is_cuda_aware()),
            "staged" => false,
            "direct" if has_pointers => true,
            "direct" => {
                let reason = format!("{device} has no pointers that MPI can use");
                return Err(Error::unsupported(format!("{VARIABLE} asks for `direct`, but {reason}")));
            }
            other => return Err(Error::argument(format!("{VARIABLE} is `{other}`, and must be `direct` or `staged`"))),
        };
        Ok(if is_direct && !always_stage { Transport::Direct } else { Transport::Staged })
    }
}

/// Asks by extensions, which are looked up now, so that libraries without them link too.
fn mpi_is_cuda_aware() -> bool {
    let program = libloading::os::unix::Library::this();
    // Open MPI 4 answers for how it was built, even if the support is switched off, as it is in conda-forge's.
    // SAFETY: where there is such a symbol, it is a C `bool` that was set when MPI was initialised.
    if unsafe { program.get::<*const bool>("opal_cuda_support").is_ok_and(|is_on| !**is_on) } {
        return false;
    }
    // MPICH has a query of its own. Before version 4, its form of the other aborts the job.
    type Query = unsafe extern "C" fn(c_int, *mut c_int) -> c_int;
    // SAFETY: that is the function's type.
    if let Ok(ask) = unsafe { program.get::<Query>("MPIX_GPU_query_support") } {
        let (cuda, mut is_supported) = (0, 0);
        // SAFETY: MPI has been initialised, and the pointer is to a live integer.
        return unsafe { ask(cuda, &mut is_supported) } == 0 && is_supported == 1;
    }
    // SAFETY: that is its type in Open MPI and MVAPICH, and MPI has been initialised.
    unsafe { program.get::<unsafe extern "C" fn() -> c_int>("MPIX_Query_cuda_support").is_ok_and(|ask| ask() == 1) }
}

/// Where a buffer of a device with the direct transport starts. Earlier work on it is put before what the current
/// stream does next, so it is complete once that stream has been waited for.
pub fn address(device: &Device, buffer: &DeviceBuffer) -> *mut u8 {
    match device.info().backend {
        #[cfg(feature = "cuda")]
        BackendKind::Cuda => gpuarray::CudaBuffer::from_typed(buffer.typed().clone()).device_ptr() as *mut u8,
        _ => gpuarray_cpu::address(buffer.storage()),
    }
}

/// Runs `calls` with the device's CUDA context current, if it has one, as a CUDA-aware MPI expects.
pub fn with_context(_device: &Device, calls: impl FnOnce()) {
    #[cfg(feature = "cuda")]
    let _entered = (_device.info().backend == BackendKind::Cuda)
        .then(|| <gpuarray::CudaContext as gpuarray::Context>::from_device(_device.clone()).enter());
    calls();
}
