//! Operations on one part of an array that is split across processes.

use std::panic::Location;
use std::sync::Arc;

use super::check_combining;
use super::operand::node_on;
use super::recipes::{Along, Reducing};
use crate::array::assign_part;
use crate::device::Storage;
use crate::element::pack;
use crate::graph::Node;
use crate::layout::{Layout, Shape};
use crate::{Device, Element, Expr, Func, GpuArray, Result};

/// An array that the caller must write whole before anything reads it.
#[track_caller]
pub fn unwritten<T: Element, const N: usize>(device: &Device, shape: [usize; N]) -> Result<GpuArray<T, N>> {
    let shape = Shape::new(&shape, Location::caller())?;
    Ok(GpuArray::from_storage(device.clone(), shape, Arc::new(Storage::new(device, T::TYPE, shape.count())?)))
}

/// `assign_slice` of whole rows from `first` on, for any rank but 0.
#[track_caller]
pub fn assign_rows<T: Element, const N: usize>(to: &mut GpuArray<T, N>, first: usize, rows: Expr<T, N>) -> Result<()> {
    let (at, count) = (Location::caller(), rows.try_shape()?[0]);
    assert!(first <= to.shape()[0] && count <= to.shape()[0] - first);
    let (shape, mut target) = (to.node.shape.with(0, count), Layout::dense(&to.node.shape));
    target.offset = first * to.shape()[1..].iter().product::<usize>();
    let source = node_on(to.context(), rows, at)?;
    assign_part(to, (shape, target), source, at)
}

/// `reduce_keep(0, ..)` with no `init`, so there must be a row.
#[track_caller]
pub fn fold_rows<T: Element, const N: usize>(x: &Expr<T, N>, op: Func<(T, T), T>) -> Expr<T, N> {
    let at = Location::caller();
    let fold = |it: Reducing| it.custom::<T>(None, check_combining(op.closure, x.context(), at)?);
    x.derive(Reducing::new(&x.node, "reduce", Along::Kept(0), at).and_then(fold))
}

/// `op` of each pair of elements, broadcast.
#[track_caller]
pub fn combine<T: Element, const N: usize>(left: &Expr<T, N>, right: &Expr<T, N>, op: Func<(T, T), T>) -> Expr<T, N> {
    let (at, device) = (Location::caller(), left.context());
    let map = |op| Node::map(op, [left.node.clone(), node_on(device, right, at)?], at);
    left.derive(check_combining(op.closure, device, at).and_then(map))
}

/// An element in the device's layout, with zeros for padding.
pub fn bytes_of<T: Element>(value: &T) -> Vec<u8> {
    pack::bytes(value)
}
