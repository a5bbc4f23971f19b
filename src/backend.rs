//! What a backend in another crate builds on.
//!
//! **This interface is tied to the exact version of gpuarray.** Any release may change it, so depend on one, as in
//! `gpuarray = "=0.1.0"`.
//!
//! Implement [`Backend`] for a device, and [`Provider`] to find and open such devices, and [`register`] that. They are then
//! listed by [`devices`](crate::devices), and chosen by name like any other. `gpuarray_conformance::assert_conforms` holds
//! one to the same results as ours.

use std::sync::Mutex;

use gpuarray_core::__backend::lock;
pub use gpuarray_core::__backend::{
    Abilities, Axes, Backend, Batch, Bytes, Captures, Costs, Direction, Exchange, Explained, Fold, Fused, GroupKernel,
    Groups, Handle, Input, Kernel, KernelStep, Kind, Language, Launch, Layout, Leaf, Lines, Marker, Matrix, Operand,
    Output, Owner, Pass, Pinned, Product, Queue, ReduceKind, Routine, Scalar, Shape, SourceArgument, SourceProgram,
    SourceStep, SourceText, Space, Step, Storage, Transform, Type, Word, ir,
};
#[cfg(feature = "cpu")]
pub use gpuarray_cpu::Cpu;

use crate::{Device, DeviceInfo, Error, Result};

/// Finds and opens the devices of one backend.
pub trait Provider: Sync {
    /// What its devices' names start with: lower-case letters, digits and `_`.
    fn name(&self) -> &'static str;

    /// Each device by its number, or why it will not do. The outer error says why there are none, and what to install.
    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String>;

    /// Fails, with the reason, if a device that is listed would be refused when it is opened.
    fn check(&self, _number: usize) -> Result<(), String> {
        Ok(())
    }

    /// Opens a device. [`Device::shared`] gives all who ask for it the same one.
    fn open(&self, number: usize) -> Result<Device>;
}

static REGISTERED: Mutex<Vec<&'static dyn Provider>> = Mutex::new(Vec::new());

/// Adds a backend for the rest of the process. [`device`](crate::device()) chooses it only if `GPUARRAY_DEVICE` names it.
///
/// It is an error if its name is taken, or is not one that a device can have.
pub fn register(provider: &'static dyn Provider) -> Result<()> {
    let (name, mut registered) = (provider.name(), lock(&REGISTERED));
    let refuse = |why| Err(Error::argument(format!("cannot register a backend called {name:?}: {why}")));
    if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        return refuse("its name must be lower-case letters, digits and `_`");
    }
    if BUILT_IN.iter().chain(&*registered).any(|known| known.name() == name) {
        return refuse("there is one already");
    }
    registered.push(provider);
    Ok(())
}

/// Ours, best first, and then those that have been registered.
pub(crate) fn providers() -> Vec<&'static dyn Provider> {
    [&BUILT_IN[..], &lock(&REGISTERED)].concat()
}

pub(crate) const BUILT_IN: [&dyn Provider; 3] = [
    #[cfg(feature = "cuda")]
    &Cuda,
    #[cfg(not(feature = "cuda"))]
    &LeftOut("cuda"),
    #[cfg(feature = "opencl")]
    &OpenCl,
    #[cfg(not(feature = "opencl"))]
    &LeftOut("opencl"),
    #[cfg(feature = "cpu")]
    &Host,
    #[cfg(not(feature = "cpu"))]
    &LeftOut("cpu"),
];

/// One of ours whose Cargo feature, of the same name, is off.
#[cfg(not(all(feature = "cuda", feature = "opencl", feature = "cpu")))]
struct LeftOut(&'static str);

#[cfg(not(all(feature = "cuda", feature = "opencl", feature = "cpu")))]
impl Provider for LeftOut {
    fn name(&self) -> &'static str {
        self.0
    }

    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String> {
        Err(format!("this program was built without gpuarray's `{}` feature", self.0))
    }

    fn open(&self, number: usize) -> Result<Device> {
        Err(Error::unavailable(format!("{}:{number}", self.0), self.devices().err().unwrap_or_default()))
    }
}

#[cfg(feature = "cuda")]
struct Cuda;

#[cfg(feature = "cuda")]
impl Provider for Cuda {
    fn name(&self) -> &'static str {
        "cuda"
    }

    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String> {
        gpuarray_cuda::devices()
    }

    fn open(&self, number: usize) -> Result<Device> {
        gpuarray_cuda::CudaContext::new(number).map(|context| (*context).clone())
    }
}

#[cfg(feature = "opencl")]
struct OpenCl;

#[cfg(feature = "opencl")]
impl Provider for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String> {
        gpuarray_opencl::devices()
    }

    fn check(&self, number: usize) -> Result<(), String> {
        gpuarray_opencl::check(number)
    }

    fn open(&self, number: usize) -> Result<Device> {
        gpuarray_opencl::OpenClContext::new(number).map(|context| (*context).clone())
    }
}

#[cfg(feature = "cpu")]
struct Host;

#[cfg(feature = "cpu")]
impl Provider for Host {
    fn name(&self) -> &'static str {
        "cpu"
    }

    fn devices(&self) -> Result<Vec<Result<DeviceInfo, String>>, String> {
        Ok(vec![Ok(gpuarray_cpu::info())])
    }

    fn open(&self, number: usize) -> Result<Device> {
        match number {
            0 => gpuarray_cpu::open(),
            _ => Err(Error::unavailable(format!("cpu:{number}"), "there is one CPU device, `cpu`")),
        }
    }
}
