//! Tensors going out.

use std::panic::Location;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::abi::{self, DataType, Description, Managed, Place};
use super::{Tensor, place_of};
use crate::device::Storage;
use crate::element::Type;
use crate::exec;
use crate::layout::{Axes, Layout, Shape};
use crate::{Buffer, Context, Device, Element, Error, Expr, GpuArray, Result};

/// `CU_STREAM_LEGACY`.
const LEGACY_STREAM: usize = 1;

/// What a tensor of ours points into.
struct Manager {
    storage: Arc<Storage>,
    shape: Axes<i64>,
    strides: Axes<i64>,
}

unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: `Consumer::give` boxed both, and a tensor is deleted once.
    let manager = unsafe { Box::from_raw(Box::from_raw(managed).manager.cast::<Manager>()) };
    // Consumers delete a tensor with work on it still queued, on streams that we do not know or that are gone.
    // A failure means that the device is lost, which the next call reports.
    manager.storage.device.exchange(|exchange| exchange.finish_all()).ok();
}

/// What is settled before any work is done for an export.
struct Consumer {
    place: Place,
    ty: Type,
    dtype: DataType,
    /// The stream to hold back.
    stream: Option<usize>,
}

impl Consumer {
    fn new(device: &Device, ty: Type, stream: Option<isize>) -> Result<Consumer> {
        let (place, dtype) = (place_of(device)?, DataType::of(ty)?);
        let stream = match (place.kind, stream) {
            (abi::CPU, None) | (_, Some(-1)) => None,
            (abi::CUDA, None) => Some(LEGACY_STREAM),
            (abi::CUDA, Some(stream @ 1..)) => Some(stream as usize),
            (kind, _) => {
                let allowed = if kind == abi::CPU { "`None` or -1" } else { "`None`, -1, 1, 2 or a `CUstream`" };
                return Err(Error::argument(format!("cannot export to stream {stream:?} on {device}: pass {allowed}")));
            }
        };
        Ok(Consumer { place, ty, dtype, stream })
    }

    /// # Safety
    ///
    /// The stream is live.
    unsafe fn give(self, storage: Arc<Storage>, shape: Shape, layout: Layout, flags: u64) -> Result<Tensor> {
        storage.make_ready(flags & abi::READ_ONLY == 0)?;
        let start = storage.device.exchange(|exchange| {
            // SAFETY: the caller's promise.
            self.stream.map(|stream| unsafe { exchange.hold_stream(stream, storage.device.queue()) }).transpose()?;
            Ok(exchange.address(&storage))
        })?;
        // The offset goes into the pointer, as it does in NumPy, PyTorch and CuPy.
        let first = if shape.count() == 0 { 0 } else { start + layout.offset * self.ty.size() };
        let manager = Box::into_raw(Box::new(Manager {
            storage,
            shape: shape.iter().map(|&len| len as i64).collect(),
            strides: layout.strides.iter().map(|&stride| stride as i64).collect(),
        }));
        // SAFETY: it stays in its box until `delete`.
        let Manager { shape, strides, .. } = unsafe { &*manager };
        let tensor = Description {
            data: ptr::with_exposed_provenance_mut(first),
            device: self.place,
            rank: shape.len() as i32,
            dtype: self.dtype,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            byte_offset: 0,
        };
        let version = [abi::MAJOR_VERSION, 0];
        let managed = Managed { version, manager: manager.cast(), deleter: Some(delete), flags, tensor };
        Ok(Tensor(NonNull::from(Box::leak(Box::new(managed)))))
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// A read-only tensor that shares an array, or a strided view of one, as a clone would: our later writes do not
    /// change it. Any other expression is computed first.
    ///
    /// `stream`, faults and the deleter are as for [`GpuArray::into_dlpack`].
    ///
    /// # Safety
    ///
    /// `stream` is live. The consumer does not write the elements: not every library heeds the read-only flag.
    pub unsafe fn to_dlpack(&self, stream: Option<isize>) -> Result<Tensor> {
        let (consumer, shape) = (Consumer::new(self.context.device(), T::TYPE, stream)?, self.node.shape);
        let (storage, layout) = match self.node.in_memory() {
            Some((_, layout)) => (exec::memory_of(self.context.device(), &self.node, Location::caller())?, layout),
            None => {
                self.in_one_piece().map(|(storage, offset)| (storage, Layout { offset, ..Layout::dense(&shape) }))?
            }
        };
        // SAFETY: the caller's promise.
        unsafe { consumer.give(storage, shape, layout, abi::READ_ONLY) }
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    /// Gives the array to a consumer, who may write it. It is copied only if a clone or an expression shares it.
    ///
    /// `stream` is the consumer's, as Python's `__dlpack__` is given it, and is held back until the array is ready:
    ///
    /// | `stream` | Meaning |
    /// |---|---|
    /// | `None` | The CPU's only stream, or CUDA's legacy default stream |
    /// | 1, 2, or more | CUDA's legacy default stream, its per-thread default stream, or that `CUstream` |
    /// | -1 | None is held back. The array is ready for work on the [current stream](super::current_stream) |
    ///
    /// An array that holds a fault is an error. The host waits only if it may hold one. On CUDA, the tensor's deleter
    /// waits for the whole device, so that the memory is not reused under the consumer's kernels.
    ///
    /// # Safety
    ///
    /// `stream` is live, and of the array's device.
    #[track_caller]
    pub unsafe fn into_dlpack(self, stream: Option<isize>) -> Result<Tensor> {
        let (consumer, shape) = (Consumer::new(self.context.device(), T::TYPE, stream)?, self.node.shape);
        let storage = Arc::new(self.into_unshared(Location::caller())?);
        // SAFETY: the caller's promise.
        unsafe { consumer.give(storage, shape, Layout::dense(&shape), 0) }
    }
}
