//! `gpuarray devices`.

use std::io::{Write, stdout};

use gpuarray::{BackendKind, DeviceInfo, Error};

use crate::Verdict;

fn details(info: &DeviceInfo) -> String {
    let memory = info.memory.map(|bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)));
    let lacks = [
        (info.has_f64, "no f64"),
        (info.keeps_denormals, "flushes f32 denormals"),
        (info.exact_division, "inexact f32 division"),
    ];
    let lacks = lacks.into_iter().filter(|(has, _)| !has).map(|(_, what)| what.to_owned());
    [info.model.clone(), info.driver.clone()].into_iter().chain(memory).chain(lacks).collect::<Vec<_>>().join("; ")
}

pub fn list() -> Verdict {
    let (found, mut out) = (gpuarray::devices(), stdout());
    for (backend, name) in [(BackendKind::Cuda, "cuda"), (BackendKind::OpenCl, "opencl"), (BackendKind::Cpu, "cpu")] {
        let of_backend: Vec<_> = found.iter().filter(|info| info.backend == backend).collect();
        for info in &of_backend {
            writeln!(out, "{:<10}{}", info.name, details(info))?;
        }
        if of_backend.is_empty()
            && let Err(Error::Unavailable { reason, .. }) = gpuarray::open_device(name)
        {
            writeln!(out, "{name:<10}not available: {reason}")?;
        }
    }
    match gpuarray::device() {
        Ok(device) => writeln!(out, "\nPrograms use {}. Set GPUARRAY_DEVICE to choose another.", device.info().name)?,
        Err(error) => writeln!(out, "\nPrograms get an error: {error}")?,
    }
    Ok(true)
}
