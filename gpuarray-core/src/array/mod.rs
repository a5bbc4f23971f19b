//! `GpuArray`: dense memory on a device.

mod buffers;
mod foreign;
mod indexed;
mod iterate;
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
pub use iterate::{LoopState, iterate, iterate_while};
pub(crate) use write::assign_part;
pub use write::{AssignAll, Indexed, assign};

use crate::device::{Storage, Typed};
use crate::exec::Destination;
use crate::graph::Node;
use crate::layout::Shape;
use crate::{Buffer, Context, Device, DeviceBuffer, Element, Expr};

/// A dense, row-major array of `T` with `N` axes (0 to 8), in a device's memory.
///
/// It is a value: `clone` is O(1), and writing through `&mut` never changes a clone, or an expression
/// that was built earlier. It derefs to [`Expr`], which is where the operations are.
pub struct GpuArray<T, const N: usize, B = DeviceBuffer, C = Device> {
    expr: Expr<T, N, C>,
    storage: Arc<Storage>,
    /// The same memory as the user sees it.
    buffer: B,
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    pub(crate) fn from_storage(context: C, shape: Shape, storage: Arc<Storage>) -> Self {
        GpuArray::of_node(context, Node::array(shape, T::TYPE, storage.clone()), storage)
    }

    fn of_node(context: C, node: Arc<Node>, storage: Arc<Storage>) -> Self {
        let buffer = B::from_typed(Typed { storage: storage.clone(), ty: T::TYPE });
        GpuArray { expr: Expr::new(context, Ok(node)), storage, buffer }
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
    #[track_caller]
    pub fn buffer(&self) -> &B {
        self.node.refuse_later(std::panic::Location::caller());
        &self.buffer
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> Destination for GpuArray<T, N, B, C> {
    fn node(&self) -> &Arc<Node> {
        &self.expr.node
    }

    fn device(&self) -> &Device {
        self.context.device()
    }

    fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    fn own_references(&self) -> usize {
        // Whoever had `buffer_mut` may have put another buffer there.
        2 + usize::from(Arc::ptr_eq(self.buffer.storage(), &self.storage))
    }

    fn renew(&mut self, node: Arc<Node>, storage: Arc<Storage>) {
        *self = GpuArray::of_node(self.context.clone(), node, storage);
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
        GpuArray { expr: self.expr.clone(), storage: self.storage.clone(), buffer: self.buffer.clone() }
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

/// Lets a witness pass what stands for an array to a function that takes the real thing.
macro_rules! stands_for_array {
    ($($witness:ident),*) => {$(
        impl<T, const N: usize> Deref for crate::trace::$witness<T, N> {
            type Target = GpuArray<T, N>;

            fn deref(&self) -> &GpuArray<T, N> {
                unreachable!("a witness never runs")
            }
        }
    )*};
}

stands_for_array!(ArrayRef, ArrayMut);

impl<T, const N: usize> std::ops::DerefMut for crate::trace::ArrayMut<T, N> {
    fn deref_mut(&mut self) -> &mut GpuArray<T, N> {
        unreachable!("a witness never runs")
    }
}
