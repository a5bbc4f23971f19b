//! What an array's node holds, before and after the array is written.
//!
//! A node stands for its array as it was at one time. A small write goes to the array's own memory, and gives the array
//! a new node. The old node then keeps only what was overwritten, and refers to the new one for the rest.

use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::{Node, NodeKind};
use crate::device::{Status, Storage};
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::ir::Binary;
use crate::layout::{Layout, Shape};
use crate::step::Footprint;
use crate::trace::{Closure, Sym, element};
use crate::{Result, lock};

pub(crate) enum Contents {
    Stored {
        storage: Arc<Storage>,
        /// What the undo records that lead to this memory cost together, once there has been one.
        undo_bytes: Option<Arc<AtomicUsize>>,
        /// Its slices that have indices on the device.
        picks: Vec<Weak<Node>>,
    },
    Overwritten(Box<Overwritten>),
}

impl Contents {
    #[inline]
    pub fn of(storage: Arc<Storage>, undo_bytes: Option<Arc<AtomicUsize>>) -> Contents {
        Contents::Stored { storage, undo_bytes, picks: Vec::new() }
    }
}

pub(crate) struct Overwritten {
    /// The array's node after the write.
    pub newer: Arc<Node>,
    pub undo: Arc<Undo>,
    /// The faults that the contents were marked with before it.
    pub marks: Vec<Arc<Status>>,
}

/// Where the elements that a write replaced were, counted in the array's own type of element.
pub(crate) enum Replaced {
    View(Shape, Layout),
    /// At these `u64` offsets, which may repeat.
    Listed(Arc<Storage>),
}

/// What it takes to undo one write.
pub(crate) struct Undo {
    pub replaced: Replaced,
    /// The old values, densely.
    pub saved: Arc<Storage>,
    total: Arc<AtomicUsize>,
}

/// An array's memory as it is now, and the way back to what one of its nodes stands for.
pub(crate) struct History {
    pub storage: Arc<Storage>,
    /// The writes since then, oldest first.
    pub undos: Vec<Arc<Undo>>,
    /// The faults that it was marked with then, if it has been written since.
    pub marks: Vec<Arc<Status>>,
}

impl Undo {
    /// What a record of `bytes` counts as. However small, each takes a block of the pool, and a launch to apply.
    fn cost(bytes: usize) -> usize {
        bytes.max(4 << 10)
    }

    /// A record that counts in `total` for as long as it lives.
    pub fn new(replaced: Replaced, saved: Arc<Storage>, total: Arc<AtomicUsize>) -> Undo {
        total.fetch_add(Undo::cost(saved.bytes()), Relaxed);
        Undo { replaced, saved, total }
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        self.total.fetch_sub(Undo::cost(self.saved.bytes()), Relaxed);
    }
}

impl Node {
    /// An array that takes all of `storage`.
    #[inline]
    pub(crate) fn array(shape: Shape, ty: Type, storage: Arc<Storage>) -> Arc<Node> {
        Node::holding(shape, ty, Contents::of(storage, None))
    }

    /// All of `storage`, as a vector of `ty`.
    pub(crate) fn vector(ty: Type, storage: &Arc<Storage>) -> Arc<Node> {
        Node::array(Shape::of(&[storage.bytes() / ty.size()]), ty, storage.clone())
    }

    #[inline]
    pub(crate) fn holding(shape: Shape, ty: Type, contents: Contents) -> Arc<Node> {
        Node::leaf(shape, ty, NodeKind::Array(Mutex::new(contents)))
    }

    /// The contents of an `Array`. No one can take hold of its memory through the node meanwhile.
    #[inline]
    pub(crate) fn contents(&self) -> MutexGuard<'_, Contents> {
        let NodeKind::Array(contents) = &self.kind else { unreachable!("only an array has contents") };
        lock(contents)
    }

    /// The memory of an `Array`, unless that has been written since.
    #[inline]
    pub(crate) fn storage(&self) -> Option<Arc<Storage>> {
        if let Contents::Stored { storage, .. } = &*self.contents() { Some(storage.clone()) } else { None }
    }

    /// Whether saving so many more bytes for an `Array`'s readers still costs less than giving them all of it.
    pub(crate) fn is_worth_undoing(&self, bytes: usize) -> bool {
        let Contents::Stored { storage, undo_bytes, .. } = &*self.contents() else { return false };
        let so_far = undo_bytes.as_ref().map_or(0, |total| total.load(Relaxed));
        // The first record may be of any size: it comes with the write, where a copy would be one more launch.
        so_far == 0 || so_far + Undo::cost(bytes) <= storage.bytes()
    }

    pub(crate) fn history(&self) -> History {
        let (mut later, mut undos, mut marks) = (None::<Arc<Node>>, Vec::new(), None);
        loop {
            let newer = match &*later.as_deref().unwrap_or(self).contents() {
                Contents::Stored { storage, .. } => {
                    return History { storage: storage.clone(), undos, marks: marks.unwrap_or_default() };
                }
                Contents::Overwritten(overwritten) => {
                    undos.push(overwritten.undo.clone());
                    marks.get_or_insert_with(|| overwritten.marks.clone());
                    overwritten.newer.clone()
                }
            };
            later = Some(newer);
        }
    }

    /// For a small view of an array that has since been written, a node that gives its old elements at the cost of the view.
    pub(crate) fn as_it_was(view: &Arc<Node>) -> Option<Arc<Node>> {
        const MAX_PATCHES: usize = 4;
        let ((array, layout), at) = (view.in_memory()?, Location::caller());
        if view.ty != array.ty || layout.places(&view.shape) >= array.shape.count() / 4 {
            return None;
        }
        let History { storage, undos, marks } = array.history();
        if !storage.is_marked_with(&marks) {
            return None;
        }
        let (size, mut patches) = (array.ty.size(), Vec::new());
        for undo in undos.iter().rev() {
            let Replaced::View(shape, its_layout) = &undo.replaced else { return None };
            if !(Footprint { shape, layout: its_layout, size }).is_apart_from(&Footprint {
                shape: &view.shape,
                layout: &layout,
                size,
            }) {
                patches.push((shape, its_layout, &undo.saved));
            }
        }
        if patches.len() > MAX_PATCHES {
            return None;
        }
        let now = Node::laid_out(view.ty, &Node::array(array.shape, array.ty, storage), view.shape, layout);
        patches.into_iter().try_fold(now, |later, (shape, its_layout, saved)| {
            let patch = patching(array.ty, shape, its_layout, saved, at).ok()?;
            Node::map(patch, [later, Node::position(view.shape, layout)], at).ok()
        })
    }
}

/// The closure from an element and its offset to what was saved of that place, or to the element if nothing was.
fn patching(ty: Type, shape: &Shape, layout: &Layout, saved: &Arc<Storage>, at: Caller) -> Result<Closure> {
    let (dense, number) = (Layout::dense(shape), |number: usize| Sym::capture(&number, None));
    Closure::trace(&[ty, Type::U64], at, |args| {
        // A slice's axes are in the array's order, and each stride is more than the reach of the axes after it.
        let (mut rest, mut place) = (args[1] - number(layout.first(shape)), Sym::bits(Scalar::U64, 0));
        let mut is_inside = Sym::constant(true);
        for axis in (0..shape.len()).filter(|&axis| shape[axis] > 1) {
            let (stride, last) = (number(layout.strides[axis].unsigned_abs()), number(shape[axis] - 1));
            let index = rest.binary(Binary::Div, stride);
            (rest, is_inside) = (rest - index * stride, is_inside & index.le(last));
            place = place
                + if layout.strides[axis] < 0 { last - index } else { index } * number(dense.strides[axis] as usize);
        }
        let is_inside = is_inside & rest.eq(0);
        let values = Node::vector(ty, saved).capture(&saved.device);
        let place = is_inside.select(place, 0);
        place.promise((0, shape.count() as i128 - 1));
        is_inside.select(element(values, place.into()).sym(), args[0])
    })
}
