//! Memory that another library owns, and our memory in another library's hands.
//!
//! Foreign memory is a `Storage` like any other, but it never enters the pool or counts against its limit. Its
//! owner is dropped once every queue has finished with it.

use std::any::Any;
use std::sync::Arc;

use super::fault::pending_marks;
use super::hazards::{Access, Block};
use super::pool::block_size;
use super::recording::is_recording;
use super::storage::Home;
use super::{Device, Handle, Queue, Storage};
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::{Error, Result, lock};

/// Whatever keeps foreign memory alive. Dropping it gives the memory back.
pub type Owner = Box<dyn Any + Send + Sync>;

/// What a write to an array over foreign memory does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Terms {
    /// It goes to a copy.
    Read,
    /// It lands in that memory, or fails.
    Write,
    /// The same as for any array, since no one else can see the memory.
    Own,
}

/// What a backend provides if its memory has addresses that other libraries can use.
pub trait Exchange {
    /// The device's number among its backend's.
    fn ordinal(&self) -> usize;

    /// What kernels assume a buffer's address to be a multiple of, beyond its elements' own alignment.
    fn alignment(&self) -> usize;

    /// An allocation over `bytes` at `address`, which drops `owner` in place of freeing them.
    ///
    /// # Safety
    ///
    /// That is memory of this device for as long as `owner` lives.
    unsafe fn adopt(&self, address: usize, bytes: usize, owner: Owner) -> Handle;

    fn address(&self, buffer: &Storage) -> usize;

    /// The driver's handle for a queue, if it has streams.
    fn raw_stream(&self, queue: &Queue) -> Option<usize>;

    /// Holds the later work of another library's stream back for all that `queue` has been given.
    ///
    /// # Safety
    ///
    /// `stream` is a live stream of this device.
    unsafe fn hold_stream(&self, stream: usize, queue: &Queue) -> Result<()>;

    /// Waits for the work that any library has given the device.
    fn finish_all(&self) -> Result<()>;
}

#[doc(hidden)]
impl Device {
    pub fn exchange<R>(&self, call: impl FnOnce(&dyn Exchange) -> Result<R>) -> Result<R> {
        let refuse = || {
            let why = "OpenCL's buffers have no addresses; use a CUDA device or the CPU";
            Error::unsupported(format!("{self} cannot share memory with another library: {why}"))
        };
        self.call(|backend| call(backend.exchange().ok_or_else(refuse)?))
    }
}

impl Storage {
    /// A buffer that takes in the `len` elements at `address`, and the place in it of the first of them. That is
    /// not 0 if the buffer has to start earlier to be aligned.
    ///
    /// # Safety
    ///
    /// The elements, of which there is at least one, are in the device's memory for as long as `owner` lives. They
    /// are ready for work on the current queue, and no one else uses them in a way that conflicts with `terms`.
    pub(crate) unsafe fn foreign(
        device: &Device,
        ty: Type,
        (address, len): (usize, usize),
        terms: Terms,
        owner: Owner,
    ) -> Result<(Storage, usize)> {
        if ty.contains(Scalar::F64) {
            device.check_f64()?;
        }
        let (memory, first) = device.exchange(|exchange| {
            let skipped = address % exchange.alignment();
            if !address.is_multiple_of(ty.align()) || !skipped.is_multiple_of(ty.size()) {
                let what = format!("elements of `{ty:?}` at address {address:#x} on {device}");
                return Err(Error::argument(format!("cannot use {what}: they are not aligned; pass a copy")));
            }
            // SAFETY: an allocation starts at an aligned address, so it has the skipped bytes too.
            let memory = unsafe { exchange.adopt(address - skipped, skipped + len * ty.size(), owner) };
            Ok((memory, skipped / ty.size()))
        })?;
        let storage = Storage::from_block(device, Block::new(memory), ty, first + len, Home::Foreign(terms));
        // To every other queue, the owner's work is a write on this one.
        device.submit(device.queue(), &[(&storage, Access::Write)], |_| Ok(()))?;
        Ok((storage, first))
    }

    #[inline]
    pub(crate) fn is_lent(&self, terms: Terms) -> bool {
        matches!(self.home, Home::Foreign(own) if own == terms)
    }

    /// Our own memory suits any element, but another library's may suit only the one that it came as.
    pub(crate) fn is_aligned_for(&self, ty: Type) -> bool {
        !matches!(self.home, Home::Foreign(_))
            || self.device.exchange(|exchange| Ok(exchange.address(self))).is_ok_and(|at| at.is_multiple_of(ty.align()))
    }

    /// Fails if a write must land in this very memory.
    pub(crate) fn check_replaceable(&self) -> Result<()> {
        if !self.is_lent(Terms::Write) {
            return Ok(());
        }
        let why = "a clone or an export shares it, and writing to a copy would not reach its owner";
        Err(Error::usage(format!("cannot write to another library's memory ({self:?}): {why}; drop those first")))
    }

    /// Overwrites the whole buffer, which is not empty, from another of its size.
    pub(crate) fn overwrite(&self, from: &Arc<Storage>, at: Caller) -> Result<()> {
        if is_recording() {
            return self.record_copy(from, at);
        }
        let (queue, buffers) = (self.device.queue(), [(&**from, Access::Read), (self, Access::Write)]);
        let copy = || self.device.submit(queue, &buffers, |backend| backend.copy(queue, from, self));
        self.device.profiling_copy(queue, from.bytes(), at, copy)?;
        self.marks.set(&pending_marks([&**from]));
        Ok(())
    }

    /// Fails with any fault in the contents. Otherwise whatever follows on the current queue may read them, or
    /// write them if `to_write`.
    #[cfg(feature = "dlpack")]
    pub(crate) fn make_ready(&self, to_write: bool) -> Result<()> {
        self.check_marks()?;
        self.device.wait_for_hazards(self.device.queue(), self, if to_write { Access::Write } else { Access::Read })
    }

    /// The allocation itself, once the device has finished with it. The pool forgets it.
    pub(crate) fn into_memory(mut self) -> Result<Handle> {
        self.device.synchronize()?;
        if let Home::Pool(bytes) = self.home {
            lock(&self.device.0.pool).in_use -= block_size(bytes);
        }
        Ok(self.block.take().expect("a storage has its block until it is dropped").memory)
    }
}
