//! Arrays over existing memory, and their moves between devices.

use std::panic::Location;
use std::sync::Arc;

use super::GpuArray;
use crate::device::Storage;
use crate::error::place;
use crate::graph::check_same_device;
use crate::layout::Shape;
use crate::{Buffer, Context, Element, Error, Expr, Result};

/// How much of an array the host holds at a time, on its way to another device or a file.
pub(crate) const RELAY_BYTES: usize = 16 << 20;

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// An array over `buffer`, with no copy. The buffer must be on this device, and hold exactly the elements
    /// of `shape`, of type `T`. The array keeps the buffer's [`Usage`](crate::Usage) through every write.
    #[track_caller]
    pub fn from_buffer(context: &C, shape: [usize; N], buffer: B) -> Result<Self> {
        let (at, storage, ty) = (Location::caller(), buffer.storage(), buffer.typed().ty);
        let (shape, len) = (Shape::new(&shape, at)?, storage.bytes() / ty.size());
        check_same_device(context.device(), &storage.device, at)?;
        if ty != T::TYPE {
            let what = format!("`{}` over a buffer of `{}` ({})", T::signature(), buffer.signature(), place(at));
            let message = format!("cannot make an array of {what}: use its own type, and then `reinterpret`");
            return Err(Error::ElementMismatch { message });
        }
        if shape.count() != len {
            let what = format!("shape {shape:?} over a buffer of {len} ({})", place(at));
            return Err(Error::shape(format!("cannot lay {what}: it has {} elements", shape.count())));
        }
        Ok(GpuArray::from_storage(context.clone(), shape, storage.clone()))
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Computes the expression and copies it to another device, of any backend, by way of the host.
    /// To its own device, this is `eval`. It waits for the copy, and fails with any fault that computing it had.
    #[track_caller]
    pub fn to_device<D: Context>(&self, other: &D) -> Result<GpuArray<T, N, D::Buffer, D>> {
        let (shape, size) = (self.node.shape, T::TYPE.size());
        if self.context.device() == other.device() {
            return self.eval_in(other);
        }
        let (source, first) = self.in_one_piece()?;
        let target = Storage::new(other.device(), T::TYPE, shape.count())?;
        source.relay(first * size..first * size + target.bytes(), 1, |done, bytes| target.write_at(done, bytes))?;
        Ok(GpuArray::from_storage(other.clone(), shape, Arc::new(target)))
    }
}

impl Storage {
    /// Hands the bytes in `range` to `each`, in runs that are multiples of `unit`, with how many came before.
    pub(crate) fn relay(
        &self,
        range: std::ops::Range<usize>,
        unit: usize,
        mut each: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.check_marks()?;
        let most = RELAY_BYTES / unit * unit;
        let mut run = vec![0u8; most.min(range.len())];
        for done in (0..range.len()).step_by(most) {
            let run = &mut run[..most.min(range.len() - done)];
            self.read(range.start + done, run)?;
            each(done, run)?;
        }
        Ok(())
    }
}
