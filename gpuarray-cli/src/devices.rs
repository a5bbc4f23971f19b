//! `gpuarray devices`.

use std::io::{Write, stdout};

use gpuarray::{DeviceInfo, Error};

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
    let mut out = stdout();
    for info in gpuarray::devices() {
        writeln!(out, "{:<10}{}", info.name, details(&info))?;
    }
    for error in gpuarray::unavailable_devices() {
        if let Error::Unavailable { name, reason, .. } = error {
            writeln!(out, "{name:<10}not available: {reason}")?;
        }
    }
    match gpuarray::device() {
        Ok(device) => writeln!(out, "\nPrograms use {}. Set GPUARRAY_DEVICE to choose another.", device.info().name)?,
        Err(error) => writeln!(out, "\nPrograms get an error: {error}")?,
    }
    Ok(true)
}
