//! Builds files by hand, and looks at what loading or saving did.

use std::fmt::Debug;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use gpuarray::prelude::*;
use gpuarray::{Error, Result};

/// A device of the test's own, so that its statistics are too.
pub fn cpu() -> Device {
    Device::new(gpuarray_cpu::Cpu::default())
}

pub fn with_header(version: u8, header: impl AsRef<[u8]>, data: &[u8]) -> Vec<u8> {
    let len = (header.as_ref().len() as u32 + 1).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &len[..if version == 1 { 2 } else { 4 }], header.as_ref(), b"\n", data].concat()
}

pub fn header(descr: &str, fortran_order: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}    ")
}

/// A file of version 1, in C order.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(1, header(descr, "False", shape), data)
}

pub fn load_on<T: Element, const N: usize>(dev: &Device, bytes: &[u8]) -> Result<GpuArray<T, N>> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.npy"), bytes).unwrap();
    GpuArray::load_npy(dev, folder.path().join("a.npy"))
}

#[track_caller]
pub fn holds<T: Element + PartialEq + Debug, const N: usize>(
    array: Result<GpuArray<T, N>>,
    shape: [usize; N],
    values: &[T],
) {
    let array = array.unwrap();
    let found = array.to_vec().unwrap();
    assert_eq!((array.shape(), found.len()), (shape, values.len()));
    if let Some(k) = found.iter().zip(values).position(|(found, value)| found != value) {
        panic!("element {k} of {shape:?} is {:?}, not {:?}", found[k], values[k]);
    }
}

#[track_caller]
pub fn loads<T: Element + PartialEq + Debug, const N: usize>(bytes: &[u8], shape: [usize; N], values: &[T]) {
    holds(load_on(&cpu(), bytes), shape, values);
}

/// The error of a load that must fail before it allocates anything, and name its file.
#[track_caller]
pub fn refusal<T: Element, const N: usize>(bytes: &[u8]) -> Error {
    let dev = cpu();
    let error = load_on::<T, N>(&dev, bytes).unwrap_err();
    assert_eq!(dev.stats().peak_bytes, 0, "{error}");
    says(&error, &["cannot load", "a.npy"]);
    error
}

#[track_caller]
pub fn says(error: &Error, parts: &[&str]) {
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

pub fn kind(error: &Error) -> Option<ErrorKind> {
    if let Error::File { kind, .. } = error { Some(*kind) } else { None }
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

/// `[1, 2] / [1, 0]`.
pub fn faulting(dev: &Device) -> Expr<i32, 1> {
    GpuArray::from_slice(dev, [2], &[1i32, 2]).unwrap() / GpuArray::from_slice(dev, [2], &[1i32, 0]).unwrap()
}
