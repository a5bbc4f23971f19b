//! Exchange with the `ndarray` crate. The expected values are those that `ndarray` iterates over.

use std::fmt::Debug;

use gpuarray::ndarray::{self as nd, Array, ArrayView, IxDyn, ShapeBuilder};
use gpuarray::prelude::*;
use gpuarray::{Error, HasRank, Result};
use gpuarray_tests::{optional, trials};

const BACKENDS: [&str; 2] = ["cpu", "opencl"];

trials! {
    whole_reversed_and_stepped_views_arrive_in_row_major_order in BACKENDS;
    transposed_and_column_major_views_arrive_in_row_major_order in BACKENDS;
    a_broadcast_view_is_repeated in BACKENDS;
    empty_and_rank_0_views_are_ordinary in BACKENDS;
    a_dynamic_rank_may_be_any_up_to_8 in BACKENDS;
    a_wrong_dynamic_rank_is_an_error_naming_both_and_the_line;
    padded_elements_are_repacked in BACKENDS;
    a_view_of_many_pieces_arrives_whichever_axis_is_cut in BACKENDS;
    a_broadcast_view_too_large_for_the_device_is_an_error;
    the_rank_is_inferred_both_ways;
    a_failed_expression_gives_its_error;
}

fn main() {
    optional::run([trials()])
}

fn cpu() -> Device {
    Device::new(gpuarray_cpu::Cpu::default())
}

#[track_caller]
fn arrives_whole<T: Element + PartialEq + Debug, const N: usize>(backend: &str, view: ArrayView<T, impl HasRank<N>>) {
    let values: Vec<T> = view.iter().copied().collect();
    let dev = optional::device(backend);
    let array = GpuArray::<T, N>::from_ndarray(&dev, view.view()).unwrap();
    assert_eq!(array.shape(), view.shape());
    assert!(array.to_vec().unwrap() == values, "{:?} by {:?} on {dev}", view.shape(), view.strides());
    let back = array.to_ndarray_dyn().unwrap();
    assert!(back.shape() == view.shape() && back.as_slice() == Some(&values));
}

fn block() -> nd::Array3<i32> {
    Array::from_shape_fn((3, 4, 5), |(i, j, k)| (100 * i + 10 * j + k) as i32)
}

fn whole_reversed_and_stepped_views_arrive_in_row_major_order(backend: &str) {
    let block = block();
    arrives_whole(backend, block.view());
    arrives_whole(backend, block.slice(nd::s![1.., .., ..]));
    arrives_whole(backend, block.slice(nd::s![..;-1, ..;-1, ..;-1]));
    arrives_whole(backend, block.slice(nd::s![..;2, 1..;-2, 1..;3]));
    arrives_whole(backend, block.slice(nd::s![1, nd::NewAxis, ..;-1, 2]));
}

fn transposed_and_column_major_views_arrive_in_row_major_order(backend: &str) {
    arrives_whole(backend, block().t());
    arrives_whole(backend, block().view().permuted_axes([1, 2, 0]));
    let columns = Array::from_shape_vec((2, 3).f(), vec![1u8, 2, 3, 4, 5, 6]).unwrap();
    assert_eq!(GpuArray::from_ndarray(&cpu(), &columns).unwrap().to_vec().unwrap(), [1, 3, 5, 2, 4, 6]);
}

fn a_broadcast_view_is_repeated(backend: &str) {
    arrives_whole(backend, nd::array![[1.5f32], [2.5]].broadcast((3, 2, 4)).unwrap());
    arrives_whole(backend, nd::arr0(true).broadcast(7).unwrap());
}

fn empty_and_rank_0_views_are_ordinary(backend: &str) {
    arrives_whole(backend, block().slice(nd::s![..;-1, ..0, ..;2]));
    arrives_whole(backend, nd::Array2::<u8>::zeros((0, 3)).t());
    arrives_whole(backend, block().slice(nd::s![2, 1, 3]));
}

fn a_dynamic_rank_may_be_any_up_to_8(backend: &str) {
    arrives_whole::<_, 0>(backend, nd::arr0(4u8).into_dyn().view());
    arrives_whole::<_, 3>(backend, block().into_dyn().t());
    arrives_whole::<_, 8>(backend, Array::from_shape_vec(IxDyn(&[2; 8]), (0..=255u8).collect()).unwrap().t());
}

fn a_wrong_dynamic_rank_is_an_error_naming_both_and_the_line() {
    let dev = cpu();
    let (error, line) = (GpuArray::<i32, 2>::from_ndarray(&dev, &block().into_dyn()).unwrap_err(), line!());
    assert!(matches!(error, Error::Shape { .. }));
    for part in ["rank 2", "[3, 4, 5]", "rank is 3", &format!("ndarray.rs:{line}")] {
        assert!(error.to_string().contains(part), "{error}");
    }
    assert_eq!(dev.stats().peak_bytes, 0);
}

fn padded_elements_are_repacked(backend: &str) {
    let padded = block().mapv(|k| (k as u8, k as f32 / 2.0, k as u16));
    arrives_whole(backend, padded.view());
    arrives_whole(backend, padded.slice(nd::s![..;-1, .., ..;2]));
}

fn a_view_of_many_pieces_arrives_whichever_axis_is_cut(backend: &str) {
    // Each is several pieces of a transfer.
    let wide = Array::from_shape_fn((3, 300_007), |(i, j)| (i * 300_007 + j) as u64);
    arrives_whole(backend, wide.t());
    arrives_whole(backend, wide.slice(nd::s![..;-1, ..;-1]));
    let padded = Array::from_shape_fn((307, 311, 3), |(i, j, k)| (k as u8, (i * 311 + j) as u64, i as u16));
    arrives_whole(backend, padded.t());
}

fn a_broadcast_view_too_large_for_the_device_is_an_error() {
    let one = nd::arr0(1u64);
    let outcome = GpuArray::from_ndarray(&cpu(), one.broadcast((1 << 31, 1 << 31)).unwrap());
    assert!(matches!(outcome, Err(Error::Limit { .. })));
}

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

fn a_failed_expression_gives_its_error() -> Result<()> {
    let x = GpuArray::from_ndarray(&cpu(), &nd::array![1i32, 0])?;
    assert!(matches!((1 / &x).to_ndarray(), Err(Error::Fault { .. })));
    assert!(matches!(x.reshape([3, 1]).to_ndarray(), Err(Error::Shape { .. })));
    assert!(matches!(x.reshape([3, 1]).to_ndarray_dyn(), Err(Error::Shape { .. })));
    Ok(())
}
