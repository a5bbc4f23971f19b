//! What a kernel from source text can be given.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::device::Storage;
use crate::element::pack;
use crate::error::Caller;
use crate::exec::{self, Destination};
use crate::graph::{Node, check_same_device};
use crate::layout::Layout;
use crate::step;
use crate::{Buffer, Context, Device, Element, Expr, GpuArray, Result};

/// The arguments of one launch so far.
pub struct Binder<'a> {
    pub(super) device: &'a Device,
    pub(super) at: Caller,
    pub(super) bound: Vec<step::SourceArgument>,
    pub(super) buffers: Vec<Option<Arc<Storage>>>,
}

impl Binder<'_> {
    fn buffer(&mut self, storage: Arc<Storage>, is_written: bool) {
        self.bound.push(step::SourceArgument::Buffer { number: self.buffers.len(), is_written });
        self.buffers.push(Some(storage));
    }

    /// `offset`, the lengths and the strides, 64 bits each.
    fn layout(&mut self, node: &Arc<Node>) {
        let layout = node.in_memory().map_or_else(|| Layout::dense(&node.shape), |(_, layout)| layout);
        let strides = layout.strides.iter().map(|&stride| stride as usize);
        let numbers = [layout.offset].into_iter().chain(node.shape.iter().copied()).chain(strides);
        self.bound.push(step::SourceArgument::Value(numbers.flat_map(usize::to_le_bytes).collect()));
    }

    /// An expression, which is computed first unless it is an array, or `as_it_lies` and a strided view of one.
    fn read<T: Element, const N: usize, C: Context>(&mut self, expr: &Expr<T, N, C>, as_it_lies: bool) -> Result<()> {
        expr.node.check()?;
        check_same_device(self.device, expr.context.device(), self.at)?;
        let storage = if as_it_lies {
            exec::memory_of(self.device, &expr.node, self.at)?
        } else {
            exec::store_one(self.device, &expr.node, Some(self.at))?
        };
        storage.check_readable()?;
        self.buffer(storage, false);
        Ok(())
    }

    fn write(&mut self, array: &mut dyn Destination) -> Result<()> {
        check_same_device(self.device, array.device(), self.at)?;
        array.check_writable(self.at)?;
        array.unshare(0, self.at)?;
        self.buffer(array.storage().clone(), true);
        Ok(())
    }
}

/// One argument of [`SourceKernel::launch`](super::SourceKernel::launch). Only gpuarray implements this trait.
///
/// | Argument | The kernel's parameter |
/// |---|---|
/// | `&GpuArray<T, N>`, `&Expr<T, N>` | `const T *`, to dense elements in row-major order |
/// | `&mut GpuArray<T, N>` | `T *` |
/// | Any [`Element`] | The scalar, or the C struct with its fields in the same order. `usize` has 64 bits |
/// | [`WithLayout`] of an array or view | The pointer, and then its layout |
/// | [`SharedMemory`] | `__local T *` in OpenCL; none in CUDA |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an argument of a kernel",
    note = "pass `&array`, `&mut array`, a number or `#[derive(Element)]` struct, `WithLayout(..)` or `SharedMemory`"
)]
pub trait SourceArgument {
    #[doc(hidden)]
    fn bind(self, binder: &mut Binder) -> Result<()>;
}

impl<T: Element> SourceArgument for T {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.bound.push(step::SourceArgument::Value(pack::bytes(&self)));
        Ok(())
    }
}

/// Passes an array or a view as two parameters: a pointer, and this struct by value, for rank `N`.
///
/// ```c
/// typedef struct { long long offset, shape[N], strides[N]; } Layout; // `long` in OpenCL C
/// ```
///
/// The element `[i, j]` is `pointer[offset + i * strides[0] + j * strides[1]]`. A slice, a transpose or another
/// strided view is not copied. At rank 0 the struct has only `offset`.
#[derive(Debug)]
pub struct WithLayout<A>(
    /// A `&GpuArray`, a `&mut GpuArray` or an `&Expr`.
    pub A,
);

impl<T: Element, const N: usize, C: Context> SourceArgument for &Expr<T, N, C> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.read(self, false)
    }
}

impl<T: Element, const N: usize, C: Context> SourceArgument for WithLayout<&Expr<T, N, C>> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.read(self.0, true).map(|()| binder.layout(&self.0.node))
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> SourceArgument for &GpuArray<T, N, B, C> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.read(self, true)
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> SourceArgument for WithLayout<&GpuArray<T, N, B, C>> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        WithLayout(&**self.0).bind(binder)
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> SourceArgument for &mut GpuArray<T, N, B, C> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.write(self)
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> SourceArgument for WithLayout<&mut GpuArray<T, N, B, C>> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.write(self.0).map(|()| binder.layout(&self.0.node))
    }
}

/// Shared (local) memory for each group of a kernel from source text: `SharedMemory::<f32>::new(256)`.
///
/// In OpenCL it is a `__local T *` parameter. In CUDA it is no parameter, but the kernel's `extern __shared__` array;
/// several lie there one after another, each starting at a multiple of 16 bytes. It is not cleared.
#[derive(Clone, Copy, Debug)]
pub struct SharedMemory<T> {
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> SharedMemory<T> {
    /// Room for `len` elements.
    pub fn new(len: usize) -> SharedMemory<T> {
        SharedMemory { len, element: PhantomData }
    }
}

impl<T: Element> SourceArgument for SharedMemory<T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        // OpenCL refuses a size of 0.
        let bytes = self.len.max(1).saturating_mul(T::TYPE.size());
        binder.bound.push(step::SourceArgument::Shared(bytes.checked_next_multiple_of(16).unwrap_or(usize::MAX)));
        Ok(())
    }
}

/// A tuple of up to 24 [`SourceArgument`]s. Only gpuarray implements this trait.
#[diagnostic::on_unimplemented(message = "the arguments of a kernel are a tuple, as in `(&x, &mut y)` or `(&mut y,)`")]
pub trait SourceArguments {
    #[doc(hidden)]
    fn bind_all(self, binder: &mut Binder) -> Result<()>;
}

impl SourceArguments for () {
    fn bind_all(self, _: &mut Binder) -> Result<()> {
        Ok(())
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: SourceArgument, $($rest: SourceArgument),*> SourceArguments for ($first, $($rest,)*) {
            #[allow(non_snake_case)]
            fn bind_all(self, binder: &mut Binder) -> Result<()> {
                let ($first, $($rest,)*) = self;
                $first.bind(binder)?;
                ($($rest,)*).bind_all(binder)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
