//! Writes to places that are known only on the device.

use std::sync::Arc;

use super::write::filling;
use crate::device::Storage;
use crate::element::Type;
use crate::error::{Caller, place};
use crate::exec::{self, Destination};
use crate::graph::{Node, Replaced, Selection};
use crate::layout::Layout;
use crate::step::store_at;
use crate::trace::{CapturedArray, Closure, element};
use crate::{Error, Few, Result};

/// Runs `write` on memory that nothing else will see change. It writes at most `count` elements, at `offsets`, which are in
/// bounds and never fault. Expressions of the array keep just those elements, if that costs less than a copy.
pub(super) fn write_at_offsets(
    destination: &mut dyn Destination,
    count: usize,
    offsets: impl FnOnce() -> Result<Arc<Node>>,
    write: impl Fn(&Arc<Storage>) -> Result<()>,
    at: Caller,
) -> Result<()> {
    exec::detach_picks(destination, at)?;
    let (ty, storage) = (destination.node().ty, destination.storage().clone());
    let saved_bytes = count.saturating_mul(ty.size() + size_of::<u64>());
    let is_small = saved_bytes < storage.bytes() / 2 && destination.node().is_worth_undoing(saved_bytes);
    if destination.has_readers() && is_small && storage.check_readable().is_ok() {
        let saving = || replaced(&storage, ty, offsets()?, at).and_then(|old| write(&storage).map(|()| old));
        if exec::write_under_readers(destination, saving)? {
            return Ok(());
        }
    }
    destination.unshare(1, at)?;
    write(destination.storage())
}

/// Stores some offsets, and the elements that are there.
fn replaced(storage: &Arc<Storage>, ty: Type, offsets: Arc<Node>, at: Caller) -> Result<(Replaced, Arc<Storage>)> {
    let (device, vector) = (&storage.device, Node::vector(ty, storage));
    let read = Closure::trace(&[Type::U64], at, |args| {
        args[0].promise((0, vector.shape.count() as i128 - 1));
        element(vector.capture(device), args[0].into()).sym()
    })?;
    let stored = exec::store(device, &[&offsets, &Node::map(read, [offsets.clone()], at)?], Some(at))?;
    stored[0].set_marks(&[]);
    Ok((Replaced::Listed(stored[0].clone()), stored[1].clone()))
}

/// Writes `source` to a slice that has indices on the device.
pub(super) fn assign_indexed(
    destination: &mut dyn Destination,
    mut part: Selection,
    mut source: Arc<Node>,
    at: Caller,
) -> Result<()> {
    let (shape, ty, device) = (destination.node().shape, destination.node().ty, destination.device().clone());
    filling(source.clone(), part.shape, "a slice", at)?;
    destination.check_writable(at)?;
    if part.shape.count() == 0 {
        return device.check_not_lost();
    }
    if shape.count() == 0 {
        let what = format!("an element of shape {shape:?} ({})", place(at));
        return Err(Error::shape(format!("cannot assign to {what}: it has none")));
    }
    // The right side is read first. It and the indices may be expressions of the destination, and are smaller to copy.
    for node in [&mut source].into_iter().chain(part.windows.iter_mut().map(|window| &mut window.start)) {
        if !destination.is_alone(0) {
            *node = exec::stored_node(&device, &Node::copy(node), at)?;
        }
        exec::detach_picks(destination, at)?;
    }
    let values = part.checked(filling(source, part.shape, "a slice", at)?, &shape, at)?;
    let offsets = part.clamped(&Node::position(shape, Layout::dense(&shape)), at)?;
    let write = |storage: &Arc<Storage>| {
        let array = CapturedArray { node: Node::vector(ty, storage), device: device.clone() };
        let store = Closure { function: store_at(ty), captures: Few::new(), arrays: vec![array] };
        exec::update(&device, &Node::map(store, [offsets.clone(), values.clone()], at)?, &[storage], at)
    };
    write_at_offsets(destination, part.shape.count(), || Ok(offsets.clone()), write, at)
}
