//! Exchange with the `ndarray` crate.

use std::panic::Location;
use std::sync::Arc;

use ndarray::{Array, ArrayD, AsArray, Dim, Dimension, IxDyn, Slice};

use super::GpuArray;
use crate::device::transfer::piece_len;
use crate::device::{Storage, is_recording};
use crate::element::check_element;
use crate::element::pack;
use crate::error::place;
use crate::layout::Shape;
use crate::slab::Slab;
use crate::{Buffer, Context, Element, Error, Expr, Result};

/// An `ndarray` dimension that can have `N` axes: the fixed one of that rank, or `IxDyn`.
#[diagnostic::on_unimplemented(message = "an ndarray of `{Self}` does not have {N} axes")]
pub trait HasRank<const N: usize>: Dimension {}

impl<const N: usize> HasRank<N> for Dim<[usize; N]> where Self: Dimension {}

impl<const N: usize> HasRank<N> for IxDyn {}

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// Copies an `ndarray` array or view to a device. It may have any strides, and is not copied whole on the host.
    #[track_caller]
    pub fn from_ndarray<'a, D: HasRank<N>>(context: &C, array: impl AsArray<'a, T, D>) -> Result<Self> {
        let (view, at) = (array.into(), Location::caller());
        let Ok(lengths) = <[usize; N]>::try_from(view.shape()) else {
            let what = format!("rank {N} from an ndarray of shape {:?} ({})", view.shape(), place(at));
            return Err(Error::shape(format!("cannot make an array of {what}: its rank is {}", view.ndim())));
        };
        if let Some(data) = view.as_slice() {
            return GpuArray::from_slice(context, lengths, data);
        }
        if is_recording() {
            return GpuArray::from_slice(context, lengths, &Vec::from_iter(view.iter().copied()));
        }
        let shape = Shape::new(&lengths, at)?;
        check_element(T::TYPE, at)?;
        let storage = Storage::new(context.device(), T::TYPE, shape.count())?;
        let pieces = shape.slabs(piece_len::<T>(shape.count())).map(|slab| (slab.first, slab));
        storage.write_pieces::<T, Slab>(0..storage.bytes(), pieces, |slab, buffer| {
            let part = view.slice_each_axis(|along| Slice::from(slab.range(along.axis.index())));
            let part = part.as_standard_layout();
            pack::pack_into(part.as_slice().expect("the layout is standard"), buffer)
        })?;
        Ok(GpuArray::from_storage(context.clone(), shape, Arc::new(storage)))
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Computes the expression and brings it to the host as an owned `ndarray` array, of up to six axes.
    pub fn to_ndarray(&self) -> Result<Array<T, Dim<[usize; N]>>>
    where
        Dim<[usize; N]>: Dimension,
    {
        Ok(self.to_ndarray_dyn()?.into_dimensionality().expect("the rank is `N`"))
    }

    /// The same with a dynamic rank, for any number of axes.
    pub fn to_ndarray_dyn(&self) -> Result<ArrayD<T>> {
        Ok(ArrayD::from_shape_vec(&self.node.shape[..], self.to_vec()?).expect("the shape holds the elements"))
    }
}
