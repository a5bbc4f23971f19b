//! An array that is being written, and who else refers to its memory.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use crate::Result;
use crate::device::{Device, Storage, Terms, WaitedFor};
use crate::error::Caller;
use crate::graph::tape::{Keeping, Operation};
use crate::graph::{Contents, Node};
use crate::layout::Shape;

/// An array with its types erased.
pub(crate) trait Destination {
    fn node(&self) -> &Arc<Node>;

    fn device(&self) -> &Device;

    fn storage(&self) -> &Arc<Storage>;

    /// The references to the memory that the array itself holds, in its node too.
    fn own_references(&self) -> usize;

    /// Gives the array a new node, which holds `storage`.
    fn renew(&mut self, node: Arc<Node>, storage: Arc<Storage>);
}

impl dyn Destination + '_ {
    /// Gives the array other memory. Whatever refers to it keeps the old.
    pub(crate) fn replace(&mut self, storage: Arc<Storage>) {
        self.renew(Node::array(self.node().shape, self.node().ty, storage.clone()), storage);
    }

    /// Whether an expression or a clone refers to the array as it is now.
    #[inline]
    pub(crate) fn has_readers(&self) -> bool {
        let count = Arc::strong_count(self.node());
        fence(Ordering::Acquire);
        count > 1
    }

    /// Whether anything holds the memory but the array itself and `known` other references.
    ///
    /// Ask for readers first: the last to let go of the node has by then taken hold of the memory.
    #[inline]
    pub(crate) fn has_clones(&self, known: usize) -> bool {
        let count = Arc::strong_count(self.storage());
        fence(Ordering::Acquire);
        count != self.own_references() + known || self.storage().is_lent(Terms::Read)
    }

    #[inline]
    pub(crate) fn is_alone(&self, known: usize) -> bool {
        !self.has_readers() && !self.has_clones(known)
    }

    /// Fails unless a kernel may write the array.
    #[inline]
    pub(crate) fn check_writable(&self, at: Caller) -> Result<()> {
        self.storage().check_writable(at).and_then(|()| self.check_not_outside_loop(at))
    }

    /// Fails if a loop's body is being recorded, and the array is neither the body's own nor a clone that it may have made.
    #[inline]
    pub(crate) fn check_not_outside_loop(&self, at: Caller) -> Result<()> {
        match self.storage().references_if_outside() {
            Some(recorded) if !self.has_clones(recorded) => Err(self.storage().refuse_outside_write(at)),
            _ => Ok(()),
        }
    }

    /// Runs `write`, which changes a part of the array to the `source` that it is given. A gradient goes through both, by
    /// the `operation` that `describe` gives with the shape that the source fills.
    #[inline]
    pub(crate) fn write_tracked(
        &mut self,
        source: Arc<Node>,
        describe: impl FnOnce() -> (Shape, Operation),
        write: impl FnOnce(&mut Self, Arc<Node>) -> Result<()>,
        at: Caller,
    ) -> Result<()> {
        if !self.node().is_tracked() && !source.is_tracked() {
            return self.node().check_not_cut(at).and_then(|()| write(self, source));
        }
        let (old, (shape, operation), _keeping) = (self.node().clone(), describe(), Keeping::begin());
        old.check_not_cut(at).and_then(|()| write(self, source.clone()))?;
        if shape.count() > 0 {
            self.node().note(&[&old, &Node::broadcast_to(&source, shape, at)?], at, || operation);
        }
        Ok(())
    }

    /// Makes sure that nothing else sees a write to the memory, which the caller holds `known` references to.
    pub(crate) fn unshare(&mut self, known: usize, at: Caller) -> Result<()> {
        self.node().check_not_cut(at)?;
        if self.is_alone(known) {
            return Ok(());
        }
        if self.storage().is_lent(Terms::Write) {
            // The write must reach the memory's owner, so it is the readers that get the copy.
            let (node, _waited_for) = (self.node().clone(), WaitedFor::begin());
            let mut contents = node.contents();
            if !self.has_clones(known) {
                *contents = Contents::of(Arc::new(self.storage().duplicate(at)?), None);
                self.replace(self.storage().clone());
                return Ok(());
            }
        }
        let copy = self.storage().copied_to(self.storage().replacement()?, at)?;
        if self.has_clones(known) {
            copy.count_copy_on_write(at);
        }
        self.replace(Arc::new(copy));
        Ok(())
    }
}
