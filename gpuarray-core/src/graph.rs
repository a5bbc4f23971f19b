//! The graph behind an `Expr`, with types and ranks erased.

use std::sync::Arc;

use crate::element::{Element, MAX_ELEMENT_BYTES, Type, pack};
use crate::error::{Caller, place};
use crate::layout::{Layout, Shape};
use crate::runtime::Storage;
use crate::trace::Closure;
use crate::{Device, Error, Few, Result};

/// The most nodes fused into one kernel. Each may take a pointer argument, and OpenCL promises room
/// for only 128 of those. It also bounds how deep planning recurses.
pub(crate) const MAX_WEIGHT: usize = 112;

pub struct Node {
    pub(crate) shape: Shape,
    pub(crate) ty: Type,
    pub(crate) kind: NodeKind,
    /// How many nodes a kernel that computes this one would fuse, counting shared ones each time.
    pub(crate) weight: usize,
    depth: u32,
}

/// Operands are broadcast to the node's shape.
pub(crate) enum NodeKind {
    /// Dense and row-major.
    Array(Arc<Storage>),
    /// The same value everywhere, in the device's layout.
    Uniform(Vec<u8>),
    /// The offset that each element would have under a layout: an index, as a `u64`.
    Position(Layout),
    Map(Closure, Few<Arc<Node>>),
    /// A mask and its two sides.
    Select([Arc<Node>; 3]),
    Broadcast(Arc<Node>),
    Reshape(Arc<Node>),
    /// Its operand, computed by a kernel of its own.
    Stored(Arc<Node>),
    Reduce(Box<Reduction>),
    /// Building an expression never fails: the error waits here for the call that runs it.
    Failed(Error),
}

/// `finish(combine(init, combine(x0, x1, ..)))` over all of an `input` that is not empty.
pub(crate) struct Reduction {
    pub input: Arc<Node>,
    pub combine: Closure,
    /// Whether the elements may be combined in any order, which is a little faster.
    pub commutes: bool,
    pub init: Option<Vec<u8>>,
    pub finish: Option<Closure>,
}

impl NodeKind {
    /// The nodes that fuse with this one.
    fn operands(&self) -> &[Arc<Node>] {
        match self {
            NodeKind::Map(_, operands) => operands,
            NodeKind::Select(operands) => operands,
            NodeKind::Broadcast(operand) | NodeKind::Reshape(operand) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// Visits every node that this one keeps alive.
    fn children(&self, mut each: impl FnMut(&Arc<Node>)) {
        self.operands().iter().for_each(&mut each);
        match self {
            NodeKind::Map(closure, _) => closure.arrays.iter().for_each(|source| each(&source.node)),
            NodeKind::Stored(operand) => each(operand),
            NodeKind::Reduce(reduction) => {
                each(&reduction.input);
                reduction.combine.arrays.iter().for_each(|source| each(&source.node));
            }
            _ => {}
        }
    }
}

impl Node {
    #[inline]
    pub(crate) fn new(shape: Shape, ty: Type, kind: NodeKind) -> Arc<Node> {
        let arrays = if let NodeKind::Map(closure, _) = &kind { closure.arrays.len() } else { 0 };
        let weight = 1 + arrays + kind.operands().iter().map(|operand| operand.weight).sum::<usize>();
        let mut depth = 0;
        kind.children(|child| depth = depth.max(child.depth.saturating_add(1)));
        Arc::new(Node { shape, ty, kind, weight, depth })
    }

    pub(crate) fn failed(ty: Type, error: Error) -> Arc<Node> {
        Node::new(Shape::default(), ty, NodeKind::Failed(error))
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match &self.kind {
            NodeKind::Failed(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub(crate) fn storage(&self) -> Option<&Arc<Storage>> {
        match &self.kind {
            NodeKind::Array(storage) => Some(storage),
            _ => None,
        }
    }

    pub(crate) fn uniform<T: Element>(shape: Shape, value: &T) -> Arc<Node> {
        Node::new(shape, T::TYPE, NodeKind::Uniform(packed(value)))
    }

    /// Each element's row-major position.
    pub(crate) fn flat_index(shape: Shape) -> Arc<Node> {
        Node::new(shape, Type::U64, NodeKind::Position(Layout::dense(&shape)))
    }

    /// For each axis, each element's index along it.
    pub(crate) fn indices(shape: Shape) -> Few<Arc<Node>> {
        let along = |axis| Layout { offset: 0, strides: (0..shape.len()).map(|k| isize::from(k == axis)).collect() };
        (0..shape.len()).map(|axis| Node::new(shape, Type::U64, NodeKind::Position(along(axis)))).collect()
    }

    /// `closure` applied to operands that broadcast together.
    pub(crate) fn map(
        closure: Closure,
        operands: impl IntoIterator<Item = Arc<Node>>,
        at: Caller,
    ) -> Result<Arc<Node>> {
        let (given, mut operands) = (operands, Few::new());
        given.into_iter().for_each(|operand| operands.push(operand));
        let ty = closure.result_type();
        check_element(ty, at)?;
        let shape = join(&mut operands, closure.arrays.len(), at)?;
        Ok(Node::new(shape, ty, NodeKind::Map(closure, operands)))
    }

    pub(crate) fn select(mut operands: [Arc<Node>; 3], at: Caller) -> Result<Arc<Node>> {
        check_element(operands[1].ty, at)?;
        let shape = join(&mut operands, 0, at)?;
        Ok(Node::new(shape, operands[1].ty, NodeKind::Select(operands)))
    }

    pub(crate) fn reshape(operand: &Arc<Node>, shape: Shape, at: Caller) -> Result<Arc<Node>> {
        operand.check()?;
        let (from, to) = (operand.shape.count(), shape.count());
        if from != to {
            let shapes = format!("{:?} into {shape:?} ({})", operand.shape, place(at));
            return Err(Error::shape(format!("cannot reshape {shapes}: they hold {from} and {to} elements")));
        }
        let kind = match &operand.kind {
            NodeKind::Array(storage) => NodeKind::Array(storage.clone()),
            NodeKind::Reshape(original) => NodeKind::Reshape(original.clone()),
            _ => NodeKind::Reshape(operand.clone()),
        };
        Ok(Node::new(shape, operand.ty, kind))
    }
}

/// The shape that the operands broadcast to. Cuts off the heaviest until they fit in one kernel.
fn join(operands: &mut [Arc<Node>], extra_weight: usize, at: Caller) -> Result<Shape> {
    let mut shape = operands[0].shape;
    for operand in operands.iter() {
        operand.check()?;
        if !operand.shape.fits(&shape) {
            shape = shape.broadcast(&operand.shape, at)?;
        }
    }
    while extra_weight + operands.iter().map(|operand| operand.weight).sum::<usize>() >= MAX_WEIGHT {
        let Some(heaviest) =
            operands.iter_mut().filter(|operand| operand.weight > 1).max_by_key(|operand| operand.weight)
        else {
            break;
        };
        *heaviest = Node::new(heaviest.shape, heaviest.ty, NodeKind::Stored(heaviest.clone()));
    }
    Ok(shape)
}

/// A value in the device's layout.
pub(crate) fn packed<T: Element>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    pack::append(value, &mut bytes);
    bytes
}

pub(crate) fn check_element(ty: Type, at: Caller) -> Result<()> {
    if ty.size() > MAX_ELEMENT_BYTES {
        let found = format!("`{ty:?}` takes {} bytes ({})", ty.size(), place(at));
        return Err(Error::limit(format!("{found}, and an array's element may take at most 1 KiB")));
    }
    Ok(())
}

pub(crate) fn check_same_device(a: &Device, b: &Device, at: Caller) -> Result<()> {
    if a != b {
        let (a, b) = (&a.info().name, &b.info().name);
        let message = format!("cannot mix arrays on `{a}` and `{b}` ({}): make them all on one device", place(at));
        return Err(Error::DeviceMismatch { message });
    }
    Ok(())
}

impl Drop for Node {
    /// Takes a long chain apart in a loop, where the default would overflow the stack.
    fn drop(&mut self) {
        const SAFE_DEPTH: u32 = 64;
        fn detach(node: &mut Node, pending: &mut Vec<Arc<Node>>) {
            node.kind.children(|child| pending.push(child.clone()));
            (node.kind, node.depth) = (NodeKind::Uniform(Vec::new()), 0);
        }

        if self.depth > SAFE_DEPTH {
            let mut pending = Vec::new();
            detach(self, &mut pending);
            while let Some(child) = pending.pop() {
                if let Some(mut child) = Arc::into_inner(child) {
                    detach(&mut child, &mut pending);
                }
            }
        }
    }
}
