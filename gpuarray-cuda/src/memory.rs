//! Memory on a device, and pinned memory on the host.

use std::mem::ManuallyDrop;
use std::{ptr, slice};

use gpuarray_core::__backend::{Bytes, Owner, Pinned};
use gpuarray_core::{Error, Result};

use crate::api::Status;
use crate::call::{Failure, call};
use crate::context::{Primary, Raw};

/// `CU_MEMHOSTALLOC_DEVICEMAP`: kernels can reach the memory.
const MAPPED: u32 = 2;

/// The bytes of the device's memory.
pub fn free_and_total(context: Primary) -> Result<(usize, usize), Failure> {
    let (mut free, mut total, _entered) = (0, 0, context.enter()?);
    // SAFETY: the context is current, and the pointers are to live integers.
    unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }.map(|()| (free, total))
}

pub struct Allocation {
    pub address: u64,
    /// The memory itself, if it is on the host and kernels write to it there.
    pub on_host: Option<HostMemory>,
    /// What keeps it alive, if it is another library's.
    owner: Option<Owner>,
    context: Primary,
}

impl Allocation {
    pub fn on_device(context: Primary, bytes: usize) -> Result<Allocation> {
        let _entered = context.enter()?;
        let mut address = 0;
        // SAFETY: the context is current, and the pointer is to a live integer.
        match unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) } {
            Ok(()) => Ok(Allocation { address, on_host: None, owner: None, context }),
            Err(Failure(_, Status::OUT_OF_MEMORY | Status::INVALID_VALUE)) => {
                let (free, total) = free_and_total(context)?;
                Err(Error::out_of_memory(bytes, format!("{free} of the device's {total} are free")))
            }
            Err(failure) => Err(failure.into()),
        }
    }

    pub fn on_host(context: Primary, bytes: usize) -> Result<Allocation> {
        let _entered = context.enter()?;
        let (memory, mut address) = (HostMemory::new(context, bytes, MAPPED)?, 0);
        // SAFETY: the memory is mapped, and the pointer is to a live integer.
        unsafe { call!(cuMemHostGetDevicePointer_v2(&mut address, memory.start.0, 0)) }?;
        Ok(Allocation { address, on_host: Some(memory), owner: None, context })
    }

    pub fn foreign(context: Primary, address: u64, owner: Owner) -> Allocation {
        Allocation { address, on_host: None, owner: Some(owner), context }
    }

    /// Gives up memory on the device without freeing it.
    pub fn into_raw_parts(self) -> (u64, Option<Owner>) {
        let mut kept = ManuallyDrop::new(self);
        (kept.address, kept.owner.take())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let entered = self.context.enter();
        // An owner too may need the context to be current.
        if self.owner.take().is_none() && self.on_host.is_none() && entered.is_ok() {
            // SAFETY: the address came from `cuMemAlloc`, and the core has waited for the work that used it.
            unsafe { call!(cuMemFree_v2(self.address)) }.ok();
        }
    }
}

pub struct HostMemory {
    start: Raw,
    len: usize,
    context: Primary,
}

impl HostMemory {
    pub fn new(context: Primary, len: usize, flags: u32) -> Result<HostMemory> {
        let mut start = ptr::null_mut();
        let _entered = context.enter()?;
        // SAFETY: the context is current, and the pointer is to a live variable.
        match unsafe { call!(cuMemHostAlloc(&mut start, len, flags)) } {
            Ok(()) => Ok(HostMemory { start: Raw(start), len, context }),
            // The system's refusal comes under several codes, and the next call finds out if it was worse.
            Err(failure) => Err(Error::out_of_memory(len, format!("pinning host memory: {}", String::from(failure)))),
        }
    }
}

impl Pinned for HostMemory {
    fn bytes(&self) -> &Bytes {
        // SAFETY: it owns that many bytes.
        unsafe { slice::from_raw_parts(self.start.0.cast(), self.len) }
    }

    fn bytes_mut(&mut self) -> &mut Bytes {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(self.start.0.cast(), self.len) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: it came from `cuMemHostAlloc`, and every copy that used it has ended.
            unsafe { call!(cuMemFreeHost(self.start.0)) }.ok();
        }
    }
}
