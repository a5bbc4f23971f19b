//! Finds the CUDA devices, and what each can do.

use std::ffi::{CStr, c_int};
use std::sync::LazyLock;

use gpuarray_core::__backend::Process;
use gpuarray_core::{BackendKind, DeviceInfo};

use crate::Compiler;
use crate::api::{DeviceAttribute, Status, api};
use crate::call::{Failure, call};

/// The number of devices, or why there are none and what to install.
pub fn device_count() -> Result<usize, String> {
    const INSTALL: &str = "install NVIDIA's driver (no toolkit is needed to build)";
    static COUNT: LazyLock<Result<(usize, Process), String>> = LazyLock::new(|| {
        if api().is_none() {
            return Err(format!("the CUDA driver library (libcuda) was not found; {INSTALL}"));
        }
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        match unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) } {
            Ok(()) if count > 0 => Ok((count as usize, Process::current())),
            Ok(()) | Err(Failure(_, Status::NO_DEVICE)) => {
                Err("the driver sees no NVIDIA GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".to_owned())
            }
            Err(Failure(_, Status::STUB_LIBRARY)) => Err(format!(
                "the libcuda on the library path is the toolkit's stub; take it off the path, and {INSTALL}"
            )),
            Err(failure) => Err(format!("{}; check that `nvidia-smi` works, or re{INSTALL}", String::from(failure))),
        }
    });
    let (count, started_in) = COUNT.clone()?;
    started_in.check_driver("CUDA").map(|()| count)
}

pub fn handle(ordinal: usize) -> Result<c_int, String> {
    let (count, mut device) = (device_count()?, 0);
    if ordinal >= count {
        return Err(format!("the driver sees {count} CUDA device(s), numbered from 0"));
    }
    // SAFETY: the driver is initialised, and the pointer is to a live integer.
    unsafe { call!(cuDeviceGet(&mut device, ordinal as i32)) }?;
    Ok(device)
}

pub fn attribute(device: c_int, attribute: DeviceAttribute) -> Result<u32, Failure> {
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
    let major = attribute(device, DeviceAttribute::ComputeCapabilityMajor)?;
    let minor = attribute(device, DeviceAttribute::ComputeCapabilityMinor)?;
    let compiler = Compiler::find(10 * major + minor, version)?;
    let model = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    let driver = format!("CUDA {}.{}, {compiler}", version.0, version.1);
    let mut info = DeviceInfo::new(format!("cuda:{ordinal}"), model, driver, BackendKind::Cuda);
    info.memory = Some(memory);
    info.max_group_size = attribute(device, DeviceAttribute::MaxThreadsPerBlock)? as usize;
    let usual = attribute(device, DeviceAttribute::MaxSharedMemoryPerBlock)?;
    let on_request = attribute(device, DeviceAttribute::MaxSharedMemoryPerBlockOptin)?;
    info.shared_memory = usual.max(on_request) as usize;
    Ok((info, compiler))
}
