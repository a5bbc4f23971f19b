//! Arrays on the device beside their twins in `ndarray`.

use std::fmt::Debug;

use gpuarray::prelude::*;
use ndarray::{Array, ArrayBase, Data, Dimension, IntoDimension};

use crate::compare::{Check, equal, same};
use crate::samples::{Sample, comparable};

/// The same random elements on the device and on the host.
pub fn twins<T: Sample + PartialEq, D: Dimension, const N: usize>(
    dev: &Device,
    seed: u64,
    shape: [usize; N],
) -> Check<(GpuArray<T, N>, Array<T, D>)>
where
    [usize; N]: IntoDimension<Dim = D>,
{
    let data = comparable(seed, shape.iter().product());
    let on_device = GpuArray::from_slice(dev, shape, &data)?;
    Ok((on_device, Array::from_shape_vec(shape.into_dimension(), data).expect("the shape holds the elements")))
}

/// Runs `found`, and compares its shape and its elements.
#[track_caller]
pub fn mirrors<T: Element + PartialEq + Debug, const N: usize>(
    found: &Expr<T, N>,
    expected: ArrayBase<impl Data<Elem = T>, impl Dimension>,
) -> Check {
    same(&found.try_shape()?[..], expected.shape())?;
    equal(&found.to_vec()?, &row_major(&expected))
}

pub fn row_major<T: Copy>(x: &ArrayBase<impl Data<Elem = T>, impl Dimension>) -> Vec<T> {
    let mut all = Vec::with_capacity(x.len());
    // Far faster than `collect`, which steps the whole index for each element.
    x.iter().for_each(|&value| all.push(value));
    all
}

/// `ndarray`'s `s!`, in a file that has imported gpuarray's.
macro_rules! nd {
    ($($entries:tt)*) => {{
        #[allow(unused_imports)]
        use ndarray::NewAxis;
        #[allow(clippy::reversed_empty_ranges)]
        let slices = ndarray::s![$($entries)*];
        slices
    }};
}
pub(crate) use nd;
