//! Exchange with the `ndarray` crate. The expected values are those that `ndarray` iterates over.

use std::fmt::Debug;

use gpuarray::ndarray::{self as nd, Array, ArrayView, IxDyn, ShapeBuilder};
use gpuarray::prelude::*;
use gpuarray::{Error, HasRank, Result};

fn cpu() -> Device {
    Device::new(gpuarray_cpu::Cpu::default())
}

#[track_caller]
fn arrives_whole<T: Element + PartialEq + Debug, const N: usize>(view: ArrayView<T, impl HasRank<N>>) {
    let values: Vec<T> = view.iter().copied().collect();
    for dev in gpuarray::open_device("opencl").into_iter().chain([cpu()]) {
        let array = GpuArray::<T, N>::from_ndarray(&dev, view.view()).unwrap();
        assert_eq!(array.shape(), view.shape());
        assert!(array.to_vec().unwrap() == values, "{:?} by {:?} on {dev}", view.shape(), view.strides());
        let back = array.to_ndarray_dyn().unwrap();
        assert!(back.shape() == view.shape() && back.as_slice() == Some(&values));
    }
}

fn block() -> nd::Array3<i32> {
    Array::from_shape_fn((3, 4, 5), |(i, j, k)| (100 * i + 10 * j + k) as i32)
}

#[test]
fn whole_reversed_and_stepped_views_arrive_in_row_major_order() {
    let block = block();
    arrives_whole(block.view());
    arrives_whole(block.slice(nd::s![1.., .., ..]));
    arrives_whole(block.slice(nd::s![..;-1, ..;-1, ..;-1]));
    arrives_whole(block.slice(nd::s![..;2, 1..;-2, 1..;3]));
    arrives_whole(block.slice(nd::s![1, nd::NewAxis, ..;-1, 2]));
}

#[test]
fn transposed_and_column_major_views_arrive_in_row_major_order() {
    arrives_whole(block().t());
    arrives_whole(block().view().permuted_axes([1, 2, 0]));
    let columns = Array::from_shape_vec((2, 3).f(), vec![1u8, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(GpuArray::from_ndarray(&cpu(), &columns).unwrap().to_vec().unwrap(), [1, 3, 5, 2, 4, 6]);
}

#[test]
fn a_broadcast_view_is_repeated() {
    arrives_whole(nd::array![[1.5f32], [2.5]].broadcast((3, 2, 4)).unwrap());
    arrives_whole(nd::arr0(true).broadcast(7).unwrap());
}

#[test]
fn empty_and_rank_0_views_are_ordinary() {
    arrives_whole(block().slice(nd::s![..;-1, ..0, ..;2]));
    arrives_whole(nd::Array2::<u8>::zeros((0, 3)).t());
    arrives_whole(block().slice(nd::s![2, 1, 3]));
}

#[test]
fn a_dynamic_rank_may_be_any_up_to_8() {
    arrives_whole::<_, 0>(nd::arr0(4u8).into_dyn().view());
    arrives_whole::<_, 3>(block().into_dyn().t());
    arrives_whole::<_, 8>(Array::from_shape_vec(IxDyn(&[2; 8]), (0..=255u8).collect()).unwrap().t());
}

#[test]
fn a_wrong_dynamic_rank_is_an_error_naming_both_and_the_line() {
    let dev = cpu();
    let (error, line) = (GpuArray::<i32, 2>::from_ndarray(&dev, &block().into_dyn()).unwrap_err(), line!());
    assert!(matches!(error, Error::Shape { .. }));
    for part in ["rank 2", "[3, 4, 5]", "rank is 3", &format!("ndarray.rs:{line}")] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(dev.stats().peak_bytes, 0);
}

#[test]
fn padded_elements_are_repacked() {
    let padded = block().mapv(|k| (k as u8, k as f32 / 2.0, k as u16));
    arrives_whole(padded.view());
    arrives_whole(padded.slice(nd::s![..;-1, .., ..;2]));
}

#[test]
fn a_view_of_many_pieces_arrives_whichever_axis_is_cut() {
    // Each is several pieces of a transfer.
    let wide = Array::from_shape_fn((3, 300_007), |(i, j)| (i * 300_007 + j) as u64);
    arrives_whole(wide.t());
    arrives_whole(wide.slice(nd::s![..;-1, ..;-1]));
    let padded = Array::from_shape_fn((307, 311, 3), |(i, j, k)| (k as u8, (i * 311 + j) as u64, i as u16));
    arrives_whole(padded.t());
}

#[test]
fn a_broadcast_view_too_large_for_the_device_is_an_error() {
    let one = nd::arr0(1u64);
    let outcome = GpuArray::from_ndarray(&cpu(), one.broadcast((1 << 31, 1 << 31)).unwrap());
    assert!(matches!(outcome, Err(Error::Limit { .. })));
}

#[test]
fn the_rank_is_inferred_both_ways() -> Result<()> {
    let (dev, matrix) = (cpu(), nd::array![[1i32, 2, 3], [4, 5, 6]]);
    let array = GpuArray::from_ndarray(&dev, &matrix)?;
    assert_eq!((array.t() * 2).to_ndarray()?, nd::array![[2, 8], [4, 10], [6, 12]]);
    assert_eq!(array.sum_axis(0).to_ndarray()?[2], 9);
    assert_eq!(array.max().to_ndarray()?.into_scalar(), 6);
    assert_eq!(GpuArray::from_ndarray(&dev, matrix.column(1))?.to_ndarray()?, nd::array![2, 5]);
    assert_eq!(GpuArray::from_ndarray(&dev, &matrix.to_shared())?.to_ndarray()?.dim(), (2, 3));
    Ok(())
}

#[test]
fn a_failed_expression_gives_its_error() -> Result<()> {
    let x = GpuArray::from_ndarray(&cpu(), &nd::array![1i32, 0])?;
    assert!(matches!((&x / &x).to_ndarray(), Err(Error::Fault { .. })));
    assert!(matches!(x.reshape([3, 1]).to_ndarray(), Err(Error::Shape { .. })));
    assert!(matches!(x.reshape([3, 1]).to_ndarray_dyn(), Err(Error::Shape { .. })));
    Ok(())
}
