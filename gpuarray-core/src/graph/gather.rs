//! The views that strides cannot express: `take`, `roll` and `concatenate`.

use std::sync::Arc;

use super::{Node, NodeKind};
use crate::element::{Scalar, Type};
use crate::error::{Caller, place};
use crate::layout::Shape;
use crate::trace::{Closure, Sym, recalled};
use crate::{Error, Result};

/// A shape of `rank` axes that has `len` places along `axis`, and broadcasts along the others.
pub(crate) fn line(rank: usize, axis: usize, len: usize) -> Shape {
    (0..rank).map(|k| if k == axis { len } else { 1 }).collect()
}

/// The elements of `source` at the places along `axis` that `index`, which is in bounds, gives.
pub(crate) fn gather(source: &Arc<Node>, axis: usize, index: Arc<Node>, at: Caller) -> Result<Arc<Node>> {
    let shape = Shape::new(&source.shape.with(axis, index.shape[axis]), at)?;
    if shape.count() == 0 {
        return Ok(Node::zeros(shape, source.ty));
    }
    Ok(Node::new(shape, source.ty, NodeKind::Gather(axis), [source.clone(), index].into(), Some(at)))
}

impl Node {
    pub(crate) fn take(source: &Arc<Node>, axis: usize, index: &Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        source.check().and(index.check())?;
        source.shape.check_axis(axis, "take", at)?;
        let index = Node::reshape(index, line(source.shape.len(), axis, index.shape.count()), at)?;
        Node::take_along(source, axis, index, at)
    }

    /// The same for an index of the source's rank, which broadcasts to it along the other axes.
    pub(crate) fn take_along(source: &Arc<Node>, axis: usize, index: Arc<Node>, at: Caller) -> Result<Arc<Node>> {
        let (rank, len, count) = (source.shape.len(), source.shape[axis], index.shape[axis]);
        let checked = Closure::trace(&[index.ty], at, |args| {
            let (named, bound) = ((rank > 1).then_some(axis), Sym::capture(&len, None));
            if len == 0 {
                // Nothing can be read from an empty source, and every index into it faults.
                args[0].check_below(bound, named);
                return Sym::zero(source.ty);
            }
            recalled(|| {}, named, || args[0].check_below(bound, named).select(args[0].cast(Scalar::U64), 0))
        })?;
        let index = Node::map(checked, [index], at)?;
        match len {
            0 => Node::broadcast_to(&index, Shape::new(&source.shape.with(axis, count), at)?, at),
            _ => gather(source, axis, index, at),
        }
    }

    pub(crate) fn roll(source: &Arc<Node>, axis: usize, by: isize, at: Caller) -> Result<Arc<Node>> {
        source.check()?;
        source.shape.check_axis(axis, "roll", at)?;
        let len = source.shape[axis].max(1);
        let ahead = (len - by.rem_euclid(len as isize) as usize) % len;
        if ahead == 0 {
            return Ok(source.clone());
        }
        let (kind, operands) = (NodeKind::Roll { axis, ahead }, smallvec::smallvec![source.clone()]);
        Ok(Node::new(source.shape, source.ty, kind, operands, Some(at)))
    }

    /// The first and the last `count` places along `axis`, which has more than both together.
    pub(crate) fn ends(source: &Arc<Node>, axis: usize, count: usize, at: Caller) -> Result<Arc<Node>> {
        let skipping = Closure::builtin::<Node>("ends", &[Type::U64; 3], at, |args| {
            args[0].lt(args[1]).select(args[0], args[0] + args[2])
        })?;
        let [kept, skipped] = [count, source.shape[axis] - 2 * count].map(|n| Node::uniform(Shape::default(), &n));
        let place = Node::index_along(line(source.shape.len(), axis, 2 * count), axis);
        gather(source, axis, Node::map(skipping, [place, kept, skipped], at)?, at)
    }

    /// Joins one or more parts.
    pub(crate) fn concatenate(axis: usize, mut parts: Vec<Arc<Node>>, at: Caller) -> Result<Arc<Node>> {
        parts.iter().try_for_each(|part| part.check())?;
        let (first, ty) = (parts[0].shape, parts[0].ty);
        first.check_axis(axis, "concatenate", at)?;
        if let Some(odd) = parts.iter().find(|part| part.shape.without(axis) != first.without(axis)) {
            let what = format!("{first:?} and {:?} along axis {axis} ({})", odd.shape, place(at));
            return Err(Error::shape(format!("cannot concatenate {what}: their other axes must match")));
        }
        let len = parts.iter().fold(0usize, |len, part| len.saturating_add(part.shape[axis]));
        let shape = Shape::new(&first.with(axis, len), at)?;
        parts.retain(|part| part.shape.count() > 0);
        Ok(match parts.len() {
            0 => Node::zeros(shape, ty),
            1 => parts.remove(0),
            _ => Node::new(shape, ty, NodeKind::Concatenate(axis), parts.into(), Some(at)),
        })
    }
}
