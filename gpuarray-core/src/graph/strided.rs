//! The views that strides can express. A view of an array is resolved to a layout as it is built.

use std::sync::Arc;

use super::{Node, NodeKind};
use crate::element::Type;
use crate::error::{Caller, place};
use crate::layout::{Axes, Layout, Shape, Walk};
use crate::{Error, Result};

impl Node {
    /// The array that this node is, or is a strided view of, and its layout in that.
    #[inline]
    pub(crate) fn in_memory(self: &Arc<Node>) -> Option<(&Arc<Node>, Layout)> {
        match &self.kind {
            NodeKind::Array(_) => Some((self, Layout::dense(&self.shape))),
            NodeKind::Strided(layout) => Some((&self.operands[0], *layout)),
            _ => None,
        }
    }

    /// Whether it is an array, or a view that takes all of one in order.
    pub(crate) fn is_whole_array(self: &Arc<Node>) -> bool {
        let bytes = |node: &Node| node.shape.count() * node.ty.size();
        self.in_memory().is_some_and(|(array, layout)| layout.is_dense(&self.shape) && bytes(array) == bytes(self))
    }

    /// The node whose memory this one reads all of, in order, or else itself. Storing either gives the same bytes.
    #[inline]
    pub(crate) fn with_same_bytes(self: &Arc<Node>) -> &Arc<Node> {
        let bytes = |node: &Node| node.shape.count() * node.ty.size();
        match self.kind {
            NodeKind::Stored(layout) if layout.is_dense(&self.shape) && bytes(self) == bytes(&self.operands[0]) => {
                &self.operands[0]
            }
            _ => self,
        }
    }

    /// A view of an array.
    #[inline]
    pub(crate) fn laid_out(ty: Type, array: &Arc<Node>, shape: Shape, layout: Layout) -> Arc<Node> {
        Node::new(shape, ty, NodeKind::Strided(layout), smallvec::smallvec![array.clone()], None)
    }

    /// The view of `shape` that takes `walks` through an operand which has not failed.
    #[inline]
    pub(crate) fn view(operand: &Arc<Node>, shape: Shape, walks: &[Walk]) -> Arc<Node> {
        if shape.count() == 0 {
            return Node::zeros(shape, operand.ty);
        }
        if let Some((array, layout)) = operand.in_memory() {
            return Node::laid_out(operand.ty, array, shape, layout.walk(walks, shape.len()));
        }
        match &operand.kind {
            NodeKind::View(inner) => {
                let walks = inner.iter().map(|walk| walk.through(walks)).collect();
                Node::rearranging(&operand.operands[0], shape, NodeKind::View(Box::new(walks)))
            }
            _ => Node::rearranging(operand, shape, NodeKind::View(Box::new(Axes::of(walks)))),
        }
    }

    /// `len` places along `axis`, from `start` on in steps of `step`.
    pub(crate) fn stretch(operand: &Arc<Node>, axis: usize, start: usize, step: isize, len: usize) -> Arc<Node> {
        let walks: Axes<Walk> = (0..operand.shape.len()).map(Walk::whole).collect();
        Node::view(operand, operand.shape.with(axis, len), &walks.with(axis, Walk { start, step, with: axis }))
    }

    pub(crate) fn flipped(operand: &Arc<Node>, axis: usize) -> Arc<Node> {
        Node::stretch(operand, axis, operand.shape[axis].saturating_sub(1), -1, operand.shape[axis])
    }

    /// The view of `shape` whose last axis, which is new, runs along `axis` too.
    pub(crate) fn windows(operand: &Arc<Node>, axis: usize, shape: Shape) -> Arc<Node> {
        let Placed { holder, mut layout } = Placed::of(operand);
        layout.strides.push(layout.strides[axis]);
        match holder.kind {
            NodeKind::Array(_) if shape.count() > 0 => Node::laid_out(operand.ty, &holder, shape, layout),
            _ => Node::stored_as(&holder, shape, operand.ty, layout),
        }
    }

    /// The view whose axis `k` is the operand's axis `order[k]`.
    pub(crate) fn permute(operand: &Arc<Node>, order: &[usize], at: Caller) -> Result<Arc<Node>> {
        operand.check()?;
        let walk = |axis| order.iter().position(|&source| source == axis).map(Walk::whole).ok_or(axis);
        let walks = (0..order.len()).map(walk).collect::<Result<Axes<Walk>, usize>>().map_err(|absent| {
            let what = format!("{:?} by {order:?} ({})", operand.shape, place(at));
            Error::shape(format!("cannot permute {what}: each axis must be named once, and {absent} is not named"))
        })?;
        Ok(Node::view(operand, operand.shape.picked(order), &walks))
    }

    /// The view with two axes swapped.
    pub(crate) fn swap_axes(operand: &Arc<Node>, a: usize, b: usize, at: Caller) -> Result<Arc<Node>> {
        Node::permute(operand, &(0..operand.shape.len()).collect::<Axes<_>>().with(a, b).with(b, a), at)
    }

    pub(crate) fn broadcast_to(operand: &Arc<Node>, shape: Shape, at: Caller) -> Result<Arc<Node>> {
        operand.check()?;
        if !operand.shape.fits(&shape) {
            let what = format!("{:?} to {shape:?} ({})", operand.shape, place(at));
            let rule = "counting from the last axis, each of its lengths must be the new one, or 1";
            return Err(Error::shape(format!("cannot broadcast {what}: {rule}")));
        }
        let added = shape.len() - operand.shape.len();
        let walk = |(axis, &len): (usize, &usize)| if len == 1 { Walk::fixed(0) } else { Walk::whole(added + axis) };
        Ok(Node::view(operand, shape, &operand.shape.iter().enumerate().map(walk).collect::<Axes<Walk>>()))
    }

    pub(crate) fn reshape(operand: &Arc<Node>, shape: Shape, at: Caller) -> Result<Arc<Node>> {
        operand.check()?;
        let (from, to) = (operand.shape.count(), shape.count());
        if from != to {
            let shapes = format!("{:?} into {shape:?} ({})", operand.shape, place(at));
            return Err(Error::shape(format!("cannot reshape {shapes}: they hold {from} and {to} elements")));
        }
        if let Some((array, layout)) = operand.in_memory()
            && let Some(layout) = layout.reshape(&operand.shape, &shape)
        {
            return Ok(Node::laid_out(operand.ty, array, shape, layout));
        }
        if let NodeKind::Stored(layout) = operand.kind
            && let Some(layout) = layout.reshape(&operand.shape, &shape).filter(|_| !shape.is_empty())
        {
            return Ok(Node::stored_as(&operand.operands[0], shape, operand.ty, layout));
        }
        let long_axes = |shape: &Shape| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect::<Axes<usize>>();
        let (old, new) = (long_axes(&operand.shape), long_axes(&shape));
        match &operand.kind {
            NodeKind::Reshape => Node::reshape(&operand.operands[0], shape, at),
            _ if operand.shape == shape => Ok(operand.clone()),
            // Only axes of length 1 come or go.
            _ if to > 0 && operand.shape.picked(&old) == shape.picked(&new) => {
                let walk =
                    |axis| old.iter().position(|&long| long == axis).map_or(Walk::fixed(0), |k| Walk::whole(new[k]));
                Ok(Node::view(operand, shape, &(0..operand.shape.len()).map(walk).collect::<Axes<Walk>>()))
            }
            _ => Ok(Node::rearranging(operand, shape, NodeKind::Reshape)),
        }
    }
}

/// An input of a library call: what holds its elements, and where they lie in that.
pub(crate) struct Placed {
    pub holder: Arc<Node>,
    pub layout: Layout,
}

impl Placed {
    /// A view of an array, or of a result that is stored in any case, is not copied.
    pub fn of(node: &Arc<Node>) -> Placed {
        Placed::uncopied(node).unwrap_or_else(|| Placed::copy_of(node))
    }

    pub fn copy_of(node: &Arc<Node>) -> Placed {
        let holder = if node.in_memory().is_some() || matches!(node.kind, NodeKind::Stored(_)) {
            Node::copy(node)
        } else {
            node.clone()
        };
        Placed { holder, layout: Layout::dense(&node.shape) }
    }

    fn uncopied(node: &Arc<Node>) -> Option<Placed> {
        // Views may take turns with reshapes any number of times.
        const MAX_VIEWS: usize = 8;
        let is_view = |node: &Node| matches!(node.kind, NodeKind::View(_) | NodeKind::Reshape);
        let below = std::iter::successors(Some(node), |&node| is_view(node).then(|| &node.operands[0]));
        let chain: Vec<&Arc<Node>> = below.take(MAX_VIEWS).collect();
        let (&holder, views) = chain.split_last()?;
        let (holder, mut layout) = match holder.kind {
            _ if holder.stands_alone() => (holder, Layout::dense(&holder.shape)),
            NodeKind::Stored(layout) => (&holder.operands[0], layout),
            _ => holder.in_memory()?,
        };
        for view in views.iter().rev() {
            layout = match &view.kind {
                NodeKind::View(walks) => layout.walk(walks, view.shape.len()),
                _ => layout.reshape(&view.operands[0].shape, &view.shape)?,
            };
        }
        Some(Placed { holder: holder.clone(), layout })
    }
}
