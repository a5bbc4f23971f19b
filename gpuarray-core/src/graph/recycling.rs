//! Reuses the allocations of nodes. A long statement frees more of them at once than the allocator keeps at hand.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Node, NodeKind, Operands};
use crate::element::Type;
use crate::layout::Shape;

const MAX_SPARE: usize = 256;

thread_local! {
    /// Nodes that hold nothing, and that nothing else refers to.
    static SPARE: RefCell<Vec<Arc<Node>>> = const { RefCell::new(Vec::new()) };
}

impl Node {
    #[inline(always)]
    pub(super) fn shared(self) -> Arc<Node> {
        // A thread that is ending may have lost its list.
        let Ok(Some(spare)) = SPARE.try_with(|spare| spare.borrow_mut().pop()) else { return Arc::new(self) };
        // SAFETY: nothing else refers to a spare node, and what it holds needs no drop.
        unsafe { Arc::as_ptr(&spare).cast_mut().write(self) };
        spare
    }

    /// Drops a reference, and keeps the allocation if it was the last.
    #[inline]
    pub(super) fn recycle(mut node: Arc<Node>) {
        if Arc::strong_count(&node) == 1
            && let Some(own) = Arc::get_mut(&mut node)
        {
            *own = Node {
                shape: Shape::default(),
                ty: Type::BOOL,
                kind: NodeKind::Copy,
                operands: Operands::new(),
                at: None,
                depth: 0,
                tapes: Default::default(),
            };
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.push(node);
                }
            });
        }
    }
}
