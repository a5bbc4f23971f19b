//! `GpuArray`: dense memory on a device.

mod buffers;
mod foreign;
mod linspace;
mod make;
#[cfg(feature = "ndarray")]
mod ndarray;
mod scatter;
mod write;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

#[cfg(feature = "ndarray")]
pub use self::ndarray::HasRank;
#[cfg(feature = "npy")]
pub(crate) use buffers::RELAY_BYTES;
pub use foreign::{array_over, check_faults, into_memory};
pub use write::{AssignAll, Indexed, assign};
pub(crate) use write::{Destination, assign_part};

use crate::graph::{Node, NodeKind};
use crate::layout::Shape;
use crate::runtime::{Storage, Typed};
use crate::{Buffer, Context, Device, DeviceBuffer, Element, Expr};

/// A dense, row-major array of `T` with `N` axes (0 to 8), in a device's memory.
///
/// It is a value: `clone` is O(1), and writing through `&mut` never changes a clone, or an expression
/// that was built earlier. It derefs to [`Expr`], which is where the operations are.
pub struct GpuArray<T, const N: usize, B = DeviceBuffer, C = Device> {
    expr: Expr<T, N, C>,
    buffer: B,
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    pub(crate) fn from_storage(context: C, shape: Shape, storage: Arc<Storage>) -> Self {
        let node = Node::new(shape, T::TYPE, NodeKind::Array(storage.clone()));
        GpuArray { expr: Expr::new(context, Ok(node)), buffer: B::from_typed(Typed { storage, ty: T::TYPE }) }
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.node.shape[axis])
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.node.shape.count()
    }

    /// Whether some axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The array's memory, which clones and expressions may share. It is for reading only.
    pub fn buffer(&self) -> &B {
        &self.buffer
    }
}

impl<T, const N: usize, B, C> Deref for GpuArray<T, N, B, C> {
    type Target = Expr<T, N, C>;

    fn deref(&self) -> &Expr<T, N, C> {
        &self.expr
    }
}

impl<T, const N: usize, B: Buffer, C: Clone> Clone for GpuArray<T, N, B, C> {
    fn clone(&self) -> Self {
        GpuArray { expr: self.expr.clone(), buffer: self.buffer.clone() }
    }
}

impl<T, const N: usize, B, C> From<GpuArray<T, N, B, C>> for Expr<T, N, C> {
    fn from(array: GpuArray<T, N, B, C>) -> Self {
        array.expr
    }
}

impl<T, const N: usize, B, C: Clone> From<&GpuArray<T, N, B, C>> for Expr<T, N, C> {
    fn from(array: &GpuArray<T, N, B, C>) -> Self {
        array.expr.clone()
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> fmt::Debug for GpuArray<T, N, B, C> {
    /// Describes the array without reading it. `{:#?}`, and so `dbg!`, adds its values.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GpuArray({:?}, {:?}, {})", T::TYPE, self.shape(), self.context.info().name)?;
        if f.alternate() { write!(f, "\n{}", self.expr.to_text(f.precision(), None)) } else { Ok(()) }
    }
}

impl<T: Element + fmt::Debug, const N: usize, B, C: Context> fmt::Display for GpuArray<T, N, B, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.expr, f)
    }
}
