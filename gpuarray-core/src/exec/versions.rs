//! Writes in place under expressions that may still read an array as it was, and gives them that back if they do.

use std::panic::Location;
use std::sync::Arc;

use super::{Destination, store_one, update, write_into};
use crate::Result;
use crate::device::{Device, Storage, WaitedFor, at_home_of};
use crate::element::Type;
use crate::error::Caller;
use crate::graph::{Contents, History, Node, Overwritten, Replaced, Undo};
use crate::trace::{Closure, element};

/// Stores the array's live slices that have indices on the device, which then no longer read it.
#[inline]
pub(crate) fn detach_picks(destination: &dyn Destination, at: Caller) -> Result<()> {
    if !destination.has_readers() || destination.storage().references_if_outside().is_some() {
        return Ok(());
    }
    let (picks, whole) = (destination.node().take_picks(), destination.node().shape.count());
    // Past the array's own size, a copy of that is cheaper.
    if picks.iter().map(|pick| pick.shape.count()).sum::<usize>() > whole
        || destination.storage().check_readable().is_err()
    {
        return Ok(());
    }
    picks.iter().try_for_each(|pick| {
        let value = pick.remembered().expect("a pick remembers");
        store_one(destination.device(), &value, Some(at))
            .map(|stored| pick.remember(Node::array(pick.shape, pick.ty, stored)))
    })
}

/// Runs `write`, which changes the array's own memory and gives what it replaced, for the readers to keep. The caller holds
/// one reference to that memory. If anything else has taken hold of it, nothing is done, and this gives `false`.
pub(crate) fn write_under_readers(
    destination: &mut dyn Destination,
    write: impl FnOnce() -> Result<(Replaced, Arc<Storage>)>,
) -> Result<bool> {
    // A reader on another thread waits for the lock, so this thread must not take up that reader's work meanwhile.
    let (node, _waited_for) = (destination.node().clone(), WaitedFor::begin());
    let mut contents = node.contents();
    let Contents::Stored { undo_bytes, .. } = &*contents else { unreachable!("an array's node is its latest") };
    if destination.has_clones(1) {
        return Ok(false);
    }
    let (storage, total) = (destination.storage().clone(), undo_bytes.clone().unwrap_or_default());
    let marks = storage.pending_marks();
    let (replaced, saved) = write()?;
    saved.set_marks(&[]);
    let undo = Arc::new(Undo::new(replaced, saved, total.clone()));
    let newer = Node::holding(node.shape, node.ty, Contents::of(storage.clone(), Some(total)));
    *contents = Contents::Overwritten(Box::new(Overwritten { newer: newer.clone(), undo, marks }));
    destination.renew(newer, storage);
    Ok(true)
}

/// Gives an array's node memory of its own again, with the elements that it had.
pub(super) fn restore(device: &Device, array: &Node) -> Result<()> {
    let history = array.history();
    if history.undos.is_empty() {
        return Ok(());
    }
    at_home_of(&history.storage, || undo_all(device, array, &history))
}

fn undo_all(device: &Device, array: &Node, History { storage, undos, marks }: &History) -> Result<()> {
    let at = Location::caller();
    let copy = Arc::new(storage.duplicate(at)?);
    for undo in undos.iter().rev() {
        match &undo.replaced {
            &Replaced::View(shape, layout) => {
                write_into(device, &copy, &layout, &Node::array(shape, array.ty, undo.saved.clone()))?
            }
            Replaced::Listed(offsets) => {
                let put_back = Closure::trace_effects(&[Type::U64, array.ty], at, |args| {
                    element(Node::vector(array.ty, &copy).capture(device), args[0].into()).store(args[1]);
                })?;
                let root =
                    Node::map(put_back, [Node::vector(Type::U64, offsets), Node::vector(array.ty, &undo.saved)], at)?;
                update(device, &root, &[&copy], at)?;
            }
        }
    }
    copy.set_marks(marks);
    let _undos = std::mem::replace(&mut *array.contents(), Contents::of(copy, None));
    Ok(())
}

/// The memory of an array or of a strided view, and otherwise memory that the node is computed into.
#[inline]
pub(crate) fn memory_of(device: &Device, node: &Arc<Node>, at: Caller) -> Result<Arc<Storage>> {
    node.check_not_cut(at)?;
    let Some((array, _)) = node.in_memory() else { return store_one(device, node, None) };
    loop {
        match array.storage() {
            Some(storage) => return Ok(storage),
            None => restore(device, array)?,
        }
    }
}
