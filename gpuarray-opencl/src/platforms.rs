//! Finds the OpenCL devices, and what each can do.

use std::sync::{LazyLock, OnceLock};

use gpuarray_core::__backend::Process;
use gpuarray_core::{BackendKind, DeviceInfo};
use gpuarray_kernels::{Dialect, Shuffles, Source, Target};
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, CL_FP_DENORM, Device,
};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};

use crate::known_answers;
use crate::maker::Maker;

pub struct Found {
    pub device: Device,
    pub info: DeviceInfo,
    pub maker: Maker,
    pub target: Target,
    pub build_options: String,
    /// The registers that a group's threads share, on an NVIDIA GPU.
    pub registers: Option<usize>,
    /// The names and versions of the platform, the driver and the device.
    identity: String,
    /// The result of its known-answer test.
    pub verdict: OnceLock<String>,
}

impl Found {
    /// NVIDIA's platform says that any kernel allows 256 threads, whatever it needs. For one of ours that needs more, this gives
    /// that many, and the registers that each may have if they are to fit.
    pub fn large_group(&self, source: &Source) -> Option<(usize, usize)> {
        let group = source.needed_group.filter(|&group| group > 256)?;
        Some((group, self.registers? / group.next_power_of_two()))
    }

    /// All that its compiler's output depends on, beside the source and the options.
    pub fn cache_key(&self) -> String {
        let added = [
            "POCL_EXTRA_BUILD_FLAGS",
            "AMD_OCL_BUILD_OPTIONS",
            "AMD_OCL_BUILD_OPTIONS_APPEND",
            "OCLGRIND_BUILD_OPTIONS",
        ];
        format!("{}\n{:?}", self.identity, added.map(std::env::var_os))
    }
}

const DRIVERS: &str = "your GPU's OpenCL driver, or PoCL for the CPU (`pocl-opencl-icd` on Debian)";

/// Every device, in the order of their numbers: first those that meet our needs, then what each other one lacks.
/// If there is none, it says what to install.
pub fn all() -> Result<&'static [Result<Found, String>], String> {
    // Some loaders and platforms are not safe to start from two threads at once, so they are asked once.
    type All = (Vec<Result<Found, String>>, Process);
    static ALL: LazyLock<Result<All, String>> = LazyLock::new(|| Ok((find_all()?, Process::current())));
    let (all, started_in) = ALL.as_ref().map_err(String::clone)?;
    started_in.check_driver("OpenCL").map(|()| &all[..])
}

fn find_all() -> Result<Vec<Result<Found, String>>, String> {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(format!(
                "the OpenCL loader (libOpenCL) was not found; install it (`ocl-icd-libopencl1` on Debian) and {DRIVERS}"
            ));
        }
        Ok(platforms) if !platforms.is_empty() => platforms,
        _ => return Err(format!("the OpenCL loader found no platform; install {DRIVERS}")),
    };
    let (mut found, mut lacking) = (Vec::new(), Vec::new());
    for platform in &platforms {
        // A broken platform or device must not hide the others.
        for device in platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default().into_iter().map(Device::new) {
            let name =
                format!("{} ({})", device.name().unwrap_or_default().trim(), platform.name().unwrap_or_default());
            match describe(platform, device, found.len()) {
                Ok(Ok(usable)) => found.push(Ok(usable)),
                Ok(Err(lack)) => lacking.push(Err(format!("{name} {lack}"))),
                Err(error) => lacking.push(Err(format!("{name} cannot describe itself: {error}"))),
            }
        }
    }
    found.extend(lacking);
    if found.is_empty() {
        let names: Vec<_> = platforms.iter().filter_map(|platform| platform.name().ok()).collect();
        let hint = if names.iter().any(|name| name == "rusticl") {
            "name your GPU's driver in RUSTICL_ENABLE, or "
        } else {
            ""
        };
        return Err(format!("the platforms ({}) have no device; {hint}install {DRIVERS}", names.join(", ")));
    }
    Ok(found)
}

/// The device with this number, if it meets our needs and gives right answers.
pub fn numbered(number: usize) -> Result<&'static Found, String> {
    let all = all()?;
    let found = all.get(number).ok_or_else(|| format!("there are {} OpenCL device(s), numbered from 0", all.len()))?;
    let found = found.as_ref().map_err(String::clone)?;
    known_answers::verdict(found).map(|()| found)
}

/// The numbers in `OpenCL 3.0 CUDA`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_whitespace().nth(1)?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// The inner error says what the device lacks.
fn describe(platform: &Platform, device: Device, number: usize) -> Result<Result<Found, &'static str>, ClError> {
    let version = parse_version(&device.version()?).unwrap_or((0, 0));
    let needs = [
        (version >= (1, 2), "is older than OpenCL 1.2"),
        (device.available()?, "says that it is not available"),
        (device.compiler_available()?, "has no compiler"),
        (device.endian_little()?, "is big-endian"),
        (
            device.profile()? == "FULL_PROFILE",
            "has OpenCL's embedded profile, which need not have 64-bit integers, infinities or accurate functions; \
             a newer driver may have the full profile",
        ),
    ];
    if let Some((_, lack)) = needs.into_iter().find(|(is_met, _)| !is_met) {
        return Ok(Err(lack));
    }
    let extensions = device.extensions()?;
    let has = |name: &str| extensions.split_whitespace().any(|extension| extension == name);
    // `shfl.sync` needs compute capability 3.0, and its inline form NVIDIA's own compiler.
    let nvidia = has("cl_nv_device_attribute_query")
        && has("cl_nv_compiler_options")
        && device.compute_capability_major_nv()? >= 3;
    let is_gpu = device.dev_type()? & CL_DEVICE_TYPE_GPU != 0;
    let shuffles = match () {
        // A CPU only imitates shuffles, with barriers, and PoCL 7.1 crashes on those of a padded struct. But it is
        // the one way to test them with no GPU.
        () if !is_gpu && std::env::var_os("GPUARRAY_TEST_SUBGROUPS").is_none() => Shuffles::None,
        () if nvidia => Shuffles::Nvidia,
        () if has("cl_khr_subgroup_shuffle") && has("cl_khr_subgroups") && version >= (2, 0) => Shuffles::KhrSubgroups,
        () if has("cl_intel_subgroups") => Shuffles::IntelSubgroups,
        () => Shuffles::None,
    };
    let described = match shuffles {
        Shuffles::Nvidia => "warp shuffles",
        Shuffles::KhrSubgroups | Shuffles::IntelSubgroups => "subgroups",
        Shuffles::None => "no shuffles",
    };

    let driver = format!("{}, OpenCL {}.{}, {described}", platform.name()?, version.0, version.1);
    let mut info =
        DeviceInfo::new(format!("opencl:{number}"), device.name()?.trim().to_owned(), driver, BackendKind::OpenCl);
    let floats = device.single_fp_config()?;
    info.is_gpu = is_gpu;
    info.memory = Some(device.global_mem_size()? as usize);
    info.max_allocation = Some(device.max_mem_alloc_size()? as usize);
    info.has_f64 = has("cl_khr_fp64");
    info.keeps_denormals = floats & CL_FP_DENORM != 0;
    info.exact_division = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;

    // Khronos's subgroup functions exist only from OpenCL C 2.0 on.
    let language =
        if shuffles == Shuffles::KhrSubgroups { format!("{}.0", version.0.min(3)) } else { "1.2".to_owned() };
    let rounding = if info.exact_division { " -cl-fp32-correctly-rounded-divide-sqrt" } else { "" };
    let target = Target {
        dialect: Dialect::OpenCl,
        shuffles,
        max_group: device.max_work_group_size()?.min(device.max_work_item_sizes()?[0]),
        local_bytes: device.local_mem_size()? as usize,
        argument_bytes: device.max_parameter_size()?.min(4096),
        compute_units: device.max_compute_units()? as usize,
        wide_atomics: has("cl_khr_int64_base_atomics"),
        is_serial: !is_gpu,
    };
    (info.max_group_size, info.shared_memory) = (target.max_group, target.local_bytes);
    let identity =
        [platform.name()?, platform.version()?, device.driver_version()?, device.name()?, device.version()?].join("\n");
    let maker = Maker::of(&platform.name()?, &device.driver_version()?, &info.model, is_gpu);
    let remedies = if maker == Maker::Mesa { " -DMESA" } else { "" };
    let (mut build_options, mut registers) = (format!("-w -cl-std=CL{language}{rounding}{remedies}"), None);
    if shuffles == Shuffles::Nvidia {
        let (major, minor) = (device.compute_capability_major_nv()?, device.compute_capability_minor_nv()?);
        build_options += &format!(" -DNVIDIA_ARCH={major}{minor}0");
        registers = Some(device.registers_per_block_nv()? as usize);
    }
    Ok(Ok(Found { device, info, maker, target, identity, build_options, registers, verdict: OnceLock::new() }))
}
