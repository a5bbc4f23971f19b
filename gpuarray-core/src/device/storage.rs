//! Device memory with an owner.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::fault::Marks;
use super::hazards::{Access, Block};
use super::pool::block_size;
use super::recording::{StandIn, is_recording};
use super::{Device, Terms, Usage};
use crate::element::{MAX_ELEMENT_BYTES, Scalar, Type};
use crate::error::Caller;
use crate::{Error, Result, lock};

/// Where a block goes when its storage is dropped.
pub(super) enum Home {
    /// To the pool, which was asked for this many bytes.
    Pool(usize),
    /// To the spare fault records, having carried this tag.
    Records(u32),
    /// To the spare readback buffers.
    Readbacks,
    /// To the driver.
    Driver,
    /// To the library that owns it.
    Foreign(Terms),
    /// It has no block, and is a buffer of a loop that is being recorded.
    StandIn(StandIn),
}

/// One allocation, which goes back to the pool when it is dropped. A reinterpreted array may see it as
/// another type than it was made for.
pub struct Storage {
    /// The device that it is on.
    pub device: Device,
    pub(super) block: Option<Box<Block>>,
    pub(crate) ty: Type,
    pub(crate) len: usize,
    pub(crate) usage: Usage,
    pub(super) home: Home,
    pub(super) marks: Marks,
}

impl Storage {
    pub(super) fn from_block(device: &Device, block: Box<Block>, ty: Type, len: usize, home: Home) -> Storage {
        let (usage, marks) = (Usage::InputOutput, Marks::default());
        Storage { device: device.clone(), block: Some(block), ty, len, usage, home, marks }
    }

    /// Room for `count` elements, which the caller must write before anything reads them.
    #[inline]
    pub(crate) fn new(device: &Device, ty: Type, count: usize) -> Result<Storage> {
        Storage::with_usage(device, ty, count, Usage::InputOutput)
    }

    pub(crate) fn with_usage(device: &Device, ty: Type, count: usize, usage: Usage) -> Result<Storage> {
        if ty.contains(Scalar::F64) {
            device.check_f64()?;
        }
        let Some(bytes) = count.checked_mul(ty.size()).filter(|&bytes| bytes <= isize::MAX as usize) else {
            return Err(Error::limit(format!("{count} elements of `{ty:?}` take more than 2^63 - 1 bytes")));
        };
        if is_recording() {
            let (home, marks) = (Home::StandIn(device.stand_in(ty, count)?), Marks::default());
            return Ok(Storage { device: device.clone(), block: None, ty, len: count, usage, home, marks });
        }
        // A failed bounds check reads element 0, so even an empty array has room for one.
        let asked = bytes.max(ty.size());
        let (block, is_new) = device.take_block(asked, usage)?;
        let mut storage = Storage::from_block(device, block, ty, count, Home::Pool(asked));
        storage.usage = usage;
        if is_new && bytes < block_size(asked) {
            storage.clear_slack(block_size(asked))?;
        }
        Ok(storage)
    }

    #[cold]
    fn clear_slack(&self, end: usize) -> Result<()> {
        let queue = self.device.queue();
        self.device.submit(queue, &[(self, Access::Write)], |backend| backend.clear_slack(queue, self, end))
    }

    /// The same memory, of which only the first `len` elements count.
    pub(crate) fn truncated(mut self, len: usize) -> Storage {
        self.len = self.len.min(len);
        self
    }

    /// Room like this, for new contents.
    pub(crate) fn replacement(&self) -> Result<Storage> {
        self.check_replaceable()?;
        Storage::with_usage(&self.device, self.ty, self.len, self.usage)
    }

    /// Room for one element that the host will read at once, and no array will keep.
    pub(crate) fn readback(device: &Device, ty: Type) -> Result<Storage> {
        let spare = lock(&device.0.spare_readbacks).pop();
        let allocate =
            || device.needing_memory(|| MAX_ELEMENT_BYTES, |backend| backend.allocate_for_reading(MAX_ELEMENT_BYTES));
        let block = spare.map_or_else(|| allocate().map(Block::new), Ok)?;
        Ok(Storage::from_block(device, block, ty, 1, Home::Readbacks))
    }

    /// The bytes that the elements take.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.len * self.ty.size()
    }

    #[inline]
    pub(super) fn block(&self) -> &Block {
        self.block.as_ref().expect("a storage has its block until it is dropped")
    }

    /// The allocation, as the type that the device's backend made it.
    #[inline]
    pub fn memory<M: 'static>(&self) -> &M {
        self.block().memory.downcast_ref().expect("memory stays with its own backend")
    }

    /// Fills a new buffer with zeros.
    pub fn clear(&self) -> Result<()> {
        let queue = self.device.queue();
        match self.len {
            0 => Ok(()),
            _ if is_recording() => self.record_clear(),
            _ => self.device.submit(queue, &[(self, Access::Write)], |backend| backend.clear(queue, self)),
        }
    }

    /// A copy of the elements, with their marks, in `room`, which is new and of the same size.
    pub(crate) fn copied_to(self: &Arc<Storage>, room: Storage, at: Caller) -> Result<Storage> {
        if self.len > 0 {
            room.overwrite(self, at)?;
        }
        Ok(room)
    }

    /// A copy in memory of our own.
    pub(crate) fn duplicate(self: &Arc<Storage>, at: Caller) -> Result<Storage> {
        self.copied_to(Storage::with_usage(&self.device, self.ty, self.len, self.usage)?, at)
    }

    /// Counts and logs a write that had to copy these elements, since a clone shares them.
    pub(crate) fn count_copy_on_write(&self, at: Caller) {
        if is_recording() {
            return;
        }
        self.device.0.copies_on_write.fetch_add(1, Relaxed);
        tracing::info!(bytes = self.bytes(), at = %at, "copied an array to write to it: a clone shares it");
    }
}

impl Device {
    pub(super) fn check_f64(&self) -> Result<()> {
        if self.info().has_f64 {
            return Ok(());
        }
        Err(Error::missing(
            crate::Capability::F64,
            format!("{self} has no `f64`: compute in `f32`, and give a type to literals that default to `f64`"),
        ))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let Some(mut block) = self.block.take() else { return };
        block.close();
        match self.home {
            Home::Pool(bytes) => self.device.return_block(bytes, self.usage, block),
            Home::Driver | Home::Records(u32::MAX) | Home::Foreign(_) | Home::StandIn(_) => {
                self.device.release([block])
            }
            Home::Records(tag) => lock(&self.device.0.spare_records).push_back((tag, block)),
            Home::Readbacks => lock(&self.device.0.spare_readbacks).push(block),
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {}", self.bytes(), self.device.info().name)
    }
}
