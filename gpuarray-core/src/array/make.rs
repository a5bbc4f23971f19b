//! Constructors. All but `from_slice` fill the array on the device.

use std::panic::Location;
use std::sync::Arc;

use num_traits::One;

use super::GpuArray;
use crate::device::Storage;
use crate::element::check_element;
use crate::element::{Type, pack};
use crate::error::{Caller, place};
use crate::graph::Node;
use crate::layout::Shape;
use crate::trace::{Closure, Sym};
use crate::{Buffer, Context, Element, Error, Expr, Number, Result};

/// Checks that a host slice has exactly the elements of `shape`.
pub(super) fn check_length(shape: &Shape, len: usize, at: Caller) -> Result<()> {
    if shape.count() != len {
        let what = format!("shape {shape:?} from a slice of {len} ({})", place(at));
        return Err(Error::shape(format!("cannot fill {what}: it has {} elements", shape.count())));
    }
    Ok(())
}

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// Copies `data`, which is in row-major order and has exactly the elements of `shape`, to a device.
    #[track_caller]
    pub fn from_slice(context: &C, shape: [usize; N], data: &[T]) -> Result<Self> {
        let at = Location::caller();
        let shape = Shape::new(&shape, at)?;
        check_element(T::TYPE, at)?;
        check_length(&shape, data.len(), at)?;
        let storage = Storage::new(context.device(), T::TYPE, data.len())?;
        storage.write(data)?;
        Ok(GpuArray::from_storage(context.clone(), shape, Arc::new(storage)))
    }

    /// An array with `value` in every element.
    #[track_caller]
    pub fn full(context: &C, shape: [usize; N], value: T) -> Result<Self> {
        let at = Location::caller();
        check_element(T::TYPE, at)?;
        Expr::new(context.clone(), Shape::new(&shape, at).map(|shape| Node::uniform(shape, &value))).eval()
    }

    /// An array in which every number is zero and every `bool` is false.
    #[track_caller]
    pub fn zeros(context: &C, shape: [usize; N]) -> Result<Self> {
        Self::full(context, shape, pack::zeroed())
    }

    /// An array of ones.
    #[track_caller]
    pub fn ones(context: &C, shape: [usize; N]) -> Result<Self>
    where
        T: One,
    {
        Self::full(context, shape, T::one())
    }

    /// An array whose elements follow from their indices.
    #[track_caller]
    pub(super) fn tabulate(context: &C, shape: [usize; N], element: impl FnOnce(&[Sym]) -> Sym) -> Result<Self> {
        let at = Location::caller();
        let shape = Shape::new(&shape, at)?;
        Expr::new(context.clone(), Node::tabulate(shape, Closure::trace(&[Type::U64; N], at, element)?, at)).eval()
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Zeros of the same type and shape, on the same device. The expression is not run.
    #[track_caller]
    pub fn zeros_like(&self) -> Result<GpuArray<T, N, C::Buffer, C>> {
        self.similar(self.try_shape()?)
    }

    /// Ones of the same type and shape, on the same device. The expression is not run.
    #[track_caller]
    pub fn ones_like(&self) -> Result<GpuArray<T, N, C::Buffer, C>>
    where
        T: One,
    {
        GpuArray::ones(&self.context, self.try_shape()?)
    }

    /// An array of the same type, on the same device, with any shape. It is zeros, as no memory is seen unwritten.
    #[track_caller]
    pub fn similar<const M: usize>(&self, shape: [usize; M]) -> Result<GpuArray<T, M, C::Buffer, C>> {
        self.node.check()?;
        GpuArray::zeros(&self.context, shape)
    }
}

impl<T: Number, B: Buffer, C: Context<Buffer = B>> GpuArray<T, 1, B, C> {
    /// `0, 1, .., n - 1`, each converted as `as T` would.
    #[track_caller]
    pub fn arange(context: &C, n: usize) -> Result<Self> {
        Self::tabulate(context, [n], |index| index[0].cast_to::<T>())
    }
}

impl<T: Element + One, B: Buffer, C: Context<Buffer = B>> GpuArray<T, 2, B, C> {
    /// The `n` by `n` identity matrix.
    #[track_caller]
    pub fn eye(context: &C, n: usize) -> Result<Self> {
        Self::tabulate(context, [n, n], |index| {
            index[0].eq(index[1]).select(Sym::constant(T::one()), Sym::zero(T::TYPE))
        })
    }
}
