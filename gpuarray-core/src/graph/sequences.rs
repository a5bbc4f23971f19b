//! Scans, segments, compaction, counting and sorts: work in which an element's result, or its place, depends on other elements.

use std::sync::Arc;

use super::{Node, NodeKind, Reduction};
use crate::Result;
use crate::element::Type;
use crate::error::Caller;
use crate::layout::Shape;
use crate::step::{ReduceKind, Segments};
use crate::trace::Closure;

impl Node {
    /// The running results of a reduction along its axis, which are of type `ty`.
    pub(crate) fn scan(input: Arc<Node>, how: Reduction<Closure>, ty: Type, at: Caller) -> Arc<Node> {
        let shape = input.shape;
        if shape.count() == 0 {
            return Node::zeros(shape, ty);
        }
        let (reduction, operands) = how.of(input, at);
        Node::new(shape, ty, NodeKind::Scan(reduction), operands, Some(at))
    }

    /// Room for all of `values`, which starts with those that are kept. Both have one shape, which is not empty.
    pub(crate) fn compact(values: Arc<Node>, keep: Arc<Node>, at: Caller) -> Arc<Node> {
        Node::new(Shape::of(&[values.shape.count()]), values.ty, NodeKind::Compact, [values, keep].into(), Some(at))
    }

    /// What a [`Step::Segments`](crate::step::Step::Segments) gives for an input that is not empty.
    pub(crate) fn segments(
        input: Arc<Node>,
        table: Arc<Node>,
        sizes: Segments,
        combine: Closure,
        at: Caller,
    ) -> Result<Arc<Node>> {
        let (shape, ty) = (Shape::new(&input.shape.with(0, sizes.ends + sizes.tiles()), at)?, input.ty);
        let how = Reduction { axis: Some(0), combine, kind: ReduceKind::Unknown, init: None, finish: None };
        let (reduction, mut operands) = how.of(input, at);
        operands.push(table);
        Ok(Node::new(shape, ty, NodeKind::Segments(reduction, sizes.ends), operands, Some(at)))
    }

    /// What a [`Step::Count`](crate::step::Step::Count) gives for `count` bins.
    pub(crate) fn count(bins: Arc<Node>, count: usize, at: Caller) -> Arc<Node> {
        let shape = Shape::of(&[count]);
        if bins.shape.count() == 0 || count == 0 {
            return Node::zeros(shape, Type::U64);
        }
        Node::new(shape, Type::U64, NodeKind::Count, smallvec::smallvec![bins], Some(at))
    }

    /// The elements in order along `axis`, or the indices that would put them so.
    pub(crate) fn sort(
        input: &Arc<Node>,
        axis: usize,
        [indices, descending]: [bool; 2],
        at: Caller,
    ) -> Result<Arc<Node>> {
        let (ty, last) = (if indices { Type::U64 } else { input.ty }, input.shape.len() - 1);
        if input.shape.count() == 0 {
            return Ok(Node::zeros(input.shape, ty));
        }
        let turned = |node: Arc<Node>| if axis == last { Ok(node) } else { Node::swap_axes(&node, axis, last, at) };
        let (rows, kind) = (turned(input.clone())?, NodeKind::Sort { indices, descending });
        turned(Node::new(rows.shape, ty, kind, smallvec::smallvec![rows], Some(at)))
    }
}
