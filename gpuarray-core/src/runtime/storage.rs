//! Device memory with an owner.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::fault::{Marks, pending_marks};
use super::{Device, Memory};
use crate::element::pack::{self, Bytes};
use crate::element::{Element, MAX_ELEMENT_BYTES, Scalar, Type};
use crate::error::Caller;
use crate::{Error, Result, lock};

/// The device memory of an array. Only gpuarray's backends implement this trait.
pub trait Buffer: Send + Sync + fmt::Debug + 'static {
    /// The bytes that the array's elements take.
    fn size_in_bytes(&self) -> usize {
        self.storage().bytes()
    }

    #[doc(hidden)]
    fn from_storage(storage: Arc<Storage>) -> Self;

    #[doc(hidden)]
    fn storage(&self) -> &Arc<Storage>;
}

/// The memory of an array on a [`Device`], whichever its backend.
#[derive(Debug)]
pub struct DeviceBuffer(Arc<Storage>);

impl Buffer for DeviceBuffer {
    fn from_storage(storage: Arc<Storage>) -> DeviceBuffer {
        DeviceBuffer(storage)
    }

    fn storage(&self) -> &Arc<Storage> {
        &self.0
    }
}

/// Where memory goes when its storage is dropped.
pub(super) enum Home {
    /// To the pool, which was asked for this many bytes.
    Pool(usize),
    /// To the spare fault records, having carried this tag.
    Records(u32),
    /// To the spare mailboxes.
    Mailboxes,
}

/// One allocation, which goes back to the pool when it is dropped. A reinterpreted array may see it as
/// another type than it was made for.
pub struct Storage {
    pub(super) device: Device,
    memory: Option<Memory>,
    ty: Type,
    len: usize,
    home: Home,
    pub(super) marks: Marks,
}

impl Storage {
    pub(super) fn from_memory(device: &Device, memory: Memory, ty: Type, len: usize, home: Home) -> Storage {
        Storage { device: device.clone(), memory: Some(memory), ty, len, home, marks: Marks::default() }
    }

    /// Room for `count` elements, which the caller must write before anything reads them.
    pub fn new(device: &Device, ty: Type, count: usize) -> Result<Storage> {
        if ty.contains(Scalar::F64) {
            device.check_f64()?;
        }
        let Some(bytes) = count.checked_mul(ty.size()).filter(|&bytes| bytes <= isize::MAX as usize) else {
            return Err(Error::limit(format!("{count} elements of `{ty:?}` take more than 2^63 - 1 bytes")));
        };
        // A failed bounds check reads element 0, so even an empty array has room for one.
        let asked = bytes.max(ty.size());
        Ok(Storage::from_memory(device, device.take_block(asked)?, ty, count, Home::Pool(asked)))
    }

    /// Room for one element that the host will read at once, and no array will keep.
    pub(crate) fn mailbox(device: &Device, ty: Type) -> Result<Storage> {
        let spare = lock(&device.0.spare_mailboxes).pop();
        let memory =
            spare.map_or_else(|| device.call(|backend| backend.allocate_for_reading(MAX_ELEMENT_BYTES)), Ok)?;
        Ok(Storage::from_memory(device, memory, ty, 1, Home::Mailboxes))
    }

    /// The bytes that the elements take.
    pub fn bytes(&self) -> usize {
        self.len * self.ty.size()
    }

    /// A buffer that holds `bytes`.
    pub fn from_bytes(device: &Device, bytes: &[u8]) -> Result<Storage> {
        let storage = Storage::new(device, u8::TYPE, bytes.len())?;
        storage.write(bytes)?;
        Ok(storage)
    }

    /// The allocation, as the type that the device's backend made it.
    pub fn memory<M: 'static>(&self) -> &M {
        self.memory.as_ref().and_then(|memory| memory.downcast_ref()).expect("memory stays with its own backend")
    }

    /// Overwrites the whole buffer.
    pub(crate) fn write<T: Element>(&self, data: &[T]) -> Result<()> {
        assert!(data.len() * T::TYPE.size() == self.bytes());
        if !data.is_empty() {
            pack::upload(data, |offset, bytes| self.device.call(|backend| backend.upload(self, offset, bytes)))?;
        }
        self.marks.set([]);
        self.device.check_not_lost()
    }

    /// Reads bytes from `start` on, whatever the marks say.
    pub(super) fn fetch(&self, start: usize) -> impl pack::Fetch {
        move |offset: usize, bytes: &mut Bytes| {
            assert!(start + offset + bytes.len() <= self.bytes());
            self.device
                .call(|backend| if bytes.is_empty() { Ok(()) } else { backend.download(self, start + offset, bytes) })
        }
    }

    /// Fills `out` from element `first` on. On a fault it leaves `out` as it was.
    pub(crate) fn read<T: Element>(&self, first: usize, out: &mut [T]) -> Result<()> {
        self.check_marks()?;
        pack::download(out, self.fetch(first * T::TYPE.size()))
    }

    pub(crate) fn read_all<T: Element>(&self) -> Result<Vec<T>> {
        self.check_marks()?;
        let (mut out, len) = (Vec::new(), self.bytes() / T::TYPE.size());
        out.try_reserve_exact(len)
            .map_err(|_| Error::out_of_memory(self.bytes(), "the host has no room for the `Vec`"))?;
        pack::download_onto(&mut out, len, self.fetch(0))?;
        Ok(out)
    }

    /// A copy, for a writer who shares the elements.
    pub(crate) fn copy_for_writing(&self, at: Caller) -> Result<Storage> {
        let copy = Storage::new(&self.device, self.ty, self.len)?;
        if self.len > 0 {
            self.device.call(|backend| backend.copy(self, &copy))?;
        }
        copy.marks.set(&pending_marks([self]));
        self.device.0.copies_on_write.fetch_add(1, Relaxed);
        tracing::info!(bytes = self.bytes(), at = %at, "copied an array to write to it: a clone or an `Expr` shares it");
        Ok(copy)
    }
}

impl Device {
    pub(super) fn check_f64(&self) -> Result<()> {
        if self.info().has_f64 {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "{self} has no `f64`: compute in `f32`, and give a type to literals that default to `f64`"
        )))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        match (self.memory.take(), &self.home) {
            (Some(memory), &Home::Pool(bytes)) => self.device.return_block(bytes, memory),
            (Some(memory), &Home::Records(tag)) if tag < u32::MAX => {
                lock(&self.device.0.spare_records).push((memory, tag))
            }
            (Some(memory), Home::Mailboxes) => lock(&self.device.0.spare_mailboxes).push(memory),
            _ => {}
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {}", self.bytes(), self.device.info().name)
    }
}
