//! What a device says about itself.

use std::fmt;

/// The means by which a device is driven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BackendKind {
    /// NVIDIA's driver.
    Cuda,
    /// An OpenCL platform.
    OpenCl,
    /// The host's own threads.
    Cpu,
    /// A backend from another crate, with the name that it registered.
    Other(&'static str),
}

/// A device's name and abilities.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that opens it, such as `cuda:0`.
    pub name: String,
    /// What its maker calls it.
    pub model: String,
    /// The driver or platform, and the compiler that builds its kernels.
    pub driver: String,
    /// The backend that drives it.
    pub backend: BackendKind,
    /// Whether it is a GPU.
    pub is_gpu: bool,
    /// Its memory in bytes, where known.
    pub memory: Option<usize>,
    /// The most bytes that one array may take, where that is less than its memory.
    pub max_allocation: Option<usize>,
    /// Whether it has `f64`. If not, work that needs `f64` is an error.
    pub has_f64: bool,
    /// Whether it keeps `f32` denormals, as Rust does, rather than flushing them to zero.
    pub keeps_denormals: bool,
    /// Whether `f32` division and square root are correctly rounded, as in Rust.
    pub exact_division: bool,
    /// The most threads that a group of a kernel may have.
    pub max_group_size: usize,
    /// The bytes of shared memory that a group may have.
    pub shared_memory: usize,
}

impl DeviceInfo {
    /// A GPU that has every ability. The backend corrects what differs.
    /// For [backends](crate::Device::new): a GPU with `f64` and exact floats, whose other fields can then be set.
    pub fn new(name: String, model: String, driver: String, backend: BackendKind) -> DeviceInfo {
        DeviceInfo {
            name,
            model,
            driver,
            backend,
            is_gpu: true,
            memory: None,
            max_allocation: None,
            has_f64: true,
            keeps_denormals: true,
            exact_division: true,
            max_group_size: 1024,
            shared_memory: 256 << 10,
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.model)
    }
}

/// A device's counters, since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels launched.
    pub launches: u64,
    /// Kernels compiled.
    pub compiles: u64,
    /// Kernels that were loaded from the disk cache, and so not compiled.
    pub cache_hits: u64,
    /// Bytes that arrays hold now, as rounded up by the pool.
    pub bytes_in_use: usize,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes: usize,
    /// Bytes that the pool keeps for reuse.
    pub bytes_pooled: usize,
    /// Arrays copied because they were written while a clone shared their memory.
    pub copies_on_write: u64,
}
