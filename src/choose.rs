//! Finds the devices, and picks one.

use gpuarray_core::__backend::current_device;

use crate::{BackendKind, Device, DeviceInfo, Error, Result};

const VARIABLE: &str = "GPUARRAY_DEVICE";

/// Each backend with its name, which is also that of its Cargo feature.
const BACKENDS: [(BackendKind, &str); 3] =
    [(BackendKind::Cuda, "cuda"), (BackendKind::OpenCl, "opencl"), (BackendKind::Cpu, "cpu")];

fn not_built(feature: &str) -> String {
    format!("this program was built without gpuarray's `{feature}` feature")
}

/// A backend's devices, of which there is at least one, or why it has none.
fn list(backend: BackendKind, name: &str) -> Result<Vec<DeviceInfo>, String> {
    match backend {
        #[cfg(feature = "cuda")]
        BackendKind::Cuda => gpuarray_cuda::devices(),
        #[cfg(feature = "opencl")]
        BackendKind::OpenCl => gpuarray_opencl::devices(),
        #[cfg(feature = "cpu")]
        BackendKind::Cpu => Ok(vec![gpuarray_cpu::info()]),
        _ => Err(not_built(name)),
    }
}

fn open(backend: BackendKind, name: &str, number: usize) -> Result<Device> {
    match backend {
        #[cfg(feature = "cuda")]
        BackendKind::Cuda => gpuarray_cuda::CudaContext::new(number).map(|context| (*context).clone()),
        #[cfg(feature = "opencl")]
        BackendKind::OpenCl => gpuarray_opencl::OpenClContext::new(number).map(|context| (*context).clone()),
        #[cfg(feature = "cpu")]
        BackendKind::Cpu if number == 0 => gpuarray_cpu::open(),
        #[cfg(feature = "cpu")]
        BackendKind::Cpu => Err(Error::unavailable(format!("{name}:{number}"), "there is one CPU device, `cpu`")),
        _ => Err(Error::unavailable(format!("{name}:{number}"), not_built(name))),
    }
}

/// Every device that can be opened: CUDA's, then OpenCL's, then the CPU.
///
/// A backend that is missing adds nothing. To learn why, ask [`open_device`] for it by name.
pub fn devices() -> Vec<DeviceInfo> {
    BACKENDS.iter().flat_map(|&(backend, name)| list(backend, name).unwrap_or_default()).collect()
}

/// Opens a device by name: `cuda:0`, `opencl:1` or `cpu`. With no number, it is the backend's first
/// GPU, or else its first device. Case and outer spaces are ignored.
///
/// A name always gives the same device, with the same memory pool and compiled kernels. If it is not
/// there, the error says why and what to install; no other device is tried.
pub fn open_device(name: &str) -> Result<Device> {
    let asked = name.trim().to_lowercase();
    let (family, number) =
        asked.split_once(':').map_or((&*asked, None), |(family, number)| (family, Some(number.parse())));
    match (BACKENDS.iter().find(|(_, known)| *known == family), number) {
        (Some(&(backend, _)), Some(Ok(number))) => open(backend, family, number),
        (Some(&(backend, _)), None) => {
            let found = list(backend, family).map_err(|reason| Error::unavailable(family, reason))?;
            let best = found.iter().find(|info| info.is_gpu).unwrap_or(&found[0]);
            if best.name == family { open(backend, family, 0) } else { open_device(&best.name) }
        }
        _ => Err(Error::unavailable(
            name.trim(),
            "a device is named `cuda`, `opencl` or `cpu`, or with a number, as in `cuda:0`",
        )),
    }
}

/// The current device: the last that this thread called [`Device::make_current`] on, else the one that
/// the variable `GPUARRAY_DEVICE` names, else the best there is, in the order CUDA, OpenCL GPU, CPU.
pub fn device() -> Result<Device> {
    if let Some(device) = current_device() {
        return Ok(device);
    }
    let named = std::env::var_os(VARIABLE).unwrap_or_default();
    match named.to_string_lossy().trim() {
        "" => best(),
        name => open_device(name).map_err(|error| match error {
            Error::Unavailable { name, reason, .. } => {
                Error::unavailable(name, format!("{reason} ({VARIABLE} asks for it)"))
            }
            other => other,
        }),
    }
}

fn best() -> Result<Device> {
    let (mut reasons, mut last_resort) = (Vec::new(), None);
    for (backend, name) in BACKENDS {
        // OpenCL on a CPU is slower to start than our own backend, so it serves only if that is left out.
        if backend == BackendKind::OpenCl && list(backend, name).is_ok_and(|all| !all.iter().any(|info| info.is_gpu)) {
            last_resort = Some(name);
            continue;
        }
        match open_device(name) {
            Ok(device) => return Ok(device),
            Err(error) => reasons.push(error.to_string()),
        }
    }
    last_resort.map_or_else(|| Err(Error::unavailable("any", reasons.join("; "))), open_device)
}
