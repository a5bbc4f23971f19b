//! What kernels need to know about the device that they are written for.

/// A flavour of C.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// CUDA C++.
    Cuda,
    /// OpenCL C.
    OpenCl,
}

/// How the threads of a group can exchange registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exchange {
    /// NVIDIA's shuffles, in warps of 32.
    Nvidia,
    /// `cl_khr_subgroup_shuffle`.
    KhrSubgroups,
    /// `cl_intel_subgroups`.
    IntelSubgroups,
    /// Only through local memory.
    LocalMemory,
}

/// A device's language and limits.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The language of its kernels.
    pub dialect: Dialect,
    /// How a reduction's threads talk.
    pub exchange: Exchange,
    /// The most threads in a group.
    pub max_group: usize,
    /// The bytes of local (shared) memory that a group may have.
    pub local_bytes: usize,
    /// The bytes that a kernel's arguments may take.
    pub argument_bytes: usize,
    /// Its multiprocessors, or cores.
    pub compute_units: usize,
    /// Whether it has atomic operations on 64 bits.
    pub wide_atomics: bool,
}

impl Target {
    /// Any CUDA device: the limits are the least that every architecture has.
    pub fn cuda(compute_units: usize) -> Target {
        Target {
            dialect: Dialect::Cuda,
            exchange: Exchange::Nvidia,
            max_group: 1024,
            local_bytes: 48 << 10,
            argument_bytes: 4096,
            compute_units,
            wide_atomics: true,
        }
    }
}
