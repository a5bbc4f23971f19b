//! Slices whose indices are on the device.
//!
//! What a write replaces cannot be patched into such a slice, as it is into a strided view, since the host does not know where
//! the slice lies. So an array keeps track of those that are alive, and they are stored before a part of it is written.

use std::sync::Arc;

use super::{Contents, Node, gather, line};
use crate::Result;
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::layout::{Axes, Shape, Walk};
use crate::trace::{Closure, Sym, recalled};

/// `len` places along an axis, from the one that a rank-0 integer gives.
#[derive(Clone)]
pub(crate) struct Window {
    pub axis: usize,
    pub start: Arc<Node>,
    pub len: usize,
}

/// A slice of one shape: its windows, and then a strided view of those.
#[derive(Clone)]
pub(crate) struct Selection {
    pub shape: Shape,
    pub walks: Axes<Walk>,
    pub windows: Vec<Window>,
}

impl Selection {
    /// This part of a node that has not failed.
    #[inline]
    pub fn of(&self, source: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        if self.windows.is_empty() || self.shape.count() == 0 {
            return Ok(Node::view(source, self.shape, &self.walks));
        }
        self.picked(source, at)
    }

    fn picked(&self, source: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        let mut part = match source.shape.count() {
            // No index is in bounds.
            0 => Node::zeros(self.shape, source.ty),
            _ => self.clamped(source, at)?,
        };
        if let Some((array, _)) = source.in_memory().filter(|_| !part.is_tracked()) {
            part = Node::replaceable(part);
            if let Contents::Stored { picks, .. } = &mut *array.contents() {
                if picks.len() == picks.capacity() {
                    picks.retain(|pick| pick.strong_count() > 0);
                }
                picks.push(Arc::downgrade(&part));
            }
        }
        self.checked(part, &source.shape, at)
    }

    /// The same of a node that is not empty, with 0 for any start that is out of bounds.
    pub fn clamped(&self, source: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        let narrow = |part: Arc<Node>, &Window { axis, ref start, len }: &Window| {
            let place = Closure::trace(&[start.ty, Type::U64], at, |args| {
                let last = Sym::capture(&(part.shape[axis] - len), None);
                recalled(
                    || {},
                    None,
                    || args[0].cast(Scalar::U64).le(last).select(args[0].cast(Scalar::U64), 0) + args[1],
                )
            })?;
            let within = Node::index_along(line(part.shape.len(), axis, len), axis);
            gather(&part, axis, Node::map(place, [start.clone(), within], at)?, at)
        };
        self.windows.iter().try_fold(source.clone(), narrow).map(|part| Node::view(&part, self.shape, &self.walks))
    }

    /// The same values, which fault unless the windows lie in `whole`.
    pub fn checked(&self, values: Arc<Node>, whole: &Shape, at: Caller) -> Result<Arc<Node>> {
        self.windows.iter().try_fold(values, |values, &Window { axis, ref start, len }| {
            let check = Closure::trace(&[values.ty, start.ty], at, |args| {
                let (named, [bound, reach]) =
                    ((whole.len() > 1).then_some(axis), [whole[axis], len - 1].map(|it| Sym::capture(&it, None)));
                recalled(
                    || {},
                    named,
                    || {
                        (args[1].check_below(bound, named).select(args[1].cast(Scalar::U64), 0) + reach)
                            .check_below(bound, named);
                        args[0]
                    },
                )
            })?;
            Node::map(check, [values, start.clone()], at)
        })
    }
}

impl Node {
    /// The live slices of an `Array` that have indices on the device. It forgets them.
    pub(crate) fn take_picks(&self) -> Vec<Arc<Node>> {
        let Contents::Stored { picks, .. } = &mut *self.contents() else { return Vec::new() };
        picks.drain(..).filter_map(|pick| pick.upgrade()).collect()
    }
}
