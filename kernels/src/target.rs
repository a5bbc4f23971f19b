//! What kernels need to know about the device that they are written for.

use gpuarray_core::{Error, Result};

use crate::params::OTHER_POINTERS;
use crate::tiling::floor_power;

/// A flavour of C.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// CUDA C++.
    Cuda,
    /// OpenCL C.
    OpenCl,
}

/// How the threads of a group can read each other's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shuffles {
    /// NVIDIA's shuffles, in warps of 32.
    Nvidia,
    /// `cl_khr_subgroup_shuffle`.
    KhrSubgroups,
    /// `cl_intel_subgroups`.
    IntelSubgroups,
    /// They can only talk through local memory.
    None,
}

impl Shuffles {
    /// The macro that tells the preludes.
    pub(crate) fn setting(self) -> &'static str {
        match self {
            Shuffles::Nvidia => "NVIDIA",
            Shuffles::KhrSubgroups => "KHR_SUBGROUPS",
            Shuffles::IntelSubgroups => "INTEL_SUBGROUPS",
            Shuffles::None => "NO_SHUFFLES",
        }
    }
}

/// A device's language and limits.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The language of its kernels.
    pub dialect: Dialect,
    /// How a reduction's threads talk.
    pub shuffles: Shuffles,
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
    /// Whether it runs the threads of a group one after another, as a CPU does.
    pub is_serial: bool,
}

impl Target {
    /// Fails unless one kernel can take so many arrays.
    pub(crate) fn check_pointers(&self, arrays: usize) -> Result<()> {
        let most = self.argument_bytes / 8 - OTHER_POINTERS;
        if arrays > most {
            return Err(Error::limit(format!("one kernel would use {arrays} arrays, and the device allows {most}")));
        }
        Ok(())
    }

    /// The most threads in a group, if each has `bytes` of locals. A CPU keeps those of a whole group on one stack,
    /// which may have as little as 2 MiB.
    pub(crate) fn threads_that_fit(&self, bytes: usize) -> usize {
        if self.is_serial { self.max_group.min(floor_power((2 << 20) / bytes.max(1))) } else { self.max_group }
    }

    /// Any CUDA device: the limits are the least that every architecture has.
    pub fn cuda(compute_units: usize) -> Target {
        Target {
            dialect: Dialect::Cuda,
            shuffles: Shuffles::Nvidia,
            max_group: 1024,
            local_bytes: 48 << 10,
            argument_bytes: 4096,
            compute_units,
            wide_atomics: true,
            is_serial: false,
        }
    }
}
