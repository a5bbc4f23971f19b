//! The graph behind an `Expr`, with types and ranks erased. Building it decides nothing about kernels.

mod contents;
mod gather;
mod nan;
mod picks;
mod recycling;
mod reinterpret;
mod sequences;
mod strided;
pub(crate) mod tape;

use std::sync::{Arc, Mutex};

pub(crate) use contents::{Contents, History, Overwritten, Replaced, Undo};
pub(crate) use gather::{gather, line};
pub(crate) use nan::add_nan_check;
pub(crate) use picks::{Selection, Window};
pub(crate) use strided::Placed;

use self::tape::Tapes;
use crate::device::Device;
use crate::element::{Element, Type, Words, check_element, pack};
use crate::error::{Caller, place};
use crate::ir::Interned;
use crate::layout::{Axes, Layout, Shape, Walk};
use crate::step::{ReduceKind, Routine, Step};
use crate::trace::{self, ArrayView, CapturedArray, Closure, Handle};
use crate::{Error, Few, Result, lock};

pub(crate) type Operands = Few<Arc<Node>, 2>;

pub struct Node {
    pub(crate) shape: Shape,
    pub(crate) ty: Type,
    pub(crate) kind: NodeKind,
    /// The nodes that it is computed from, and then the arrays that its closures index.
    pub(crate) operands: Operands,
    /// The user's line, unless it only holds or rearranges values.
    pub(crate) at: Option<Caller>,
    /// The longest chain of nodes below it.
    pub(crate) depth: u32,
    tapes: Tapes,
}

/// The operands of a map or a `select` are broadcast to the node's shape.
pub(crate) enum NodeKind {
    /// An array as it was at one time, dense and row-major.
    Array(Mutex<Contents>),
    /// A view of an `Array`, counted in the node's own type of element.
    Strided(Layout),
    /// The same value everywhere.
    Uniform(Words),
    /// The offset that each element would have under a layout: an index, as a `u64`.
    Position(Layout),
    Map(Call),
    /// Of a mask and its two sides.
    Select,
    /// The same elements, in dense memory of their own if they are stored.
    Copy,
    /// A copy that gradients do not pass through.
    Detached,
    Reshape,
    /// A strided view of what is not an array, with a walk for each of the operand's axes.
    View(Box<Axes<Walk>>),
    /// The bytes of its operand, stored densely, and read as this node's type under a layout.
    Stored(Layout),
    /// Of a source, and the `u64` index along this axis of it for each element. That is always in bounds.
    Gather(usize),
    /// The source's elements from `ahead` places further on along `axis`, wrapping around. That is under its length.
    Roll {
        axis: usize,
        ahead: usize,
    },
    /// Two or more parts, none of them empty, one after another along this axis.
    Concatenate(usize),
    /// A rank-0 node, or a slice with indices on the device: at first what computes it, and afterwards the result.
    Remembered(Mutex<Arc<Node>>),
    Reduce(Box<Reduction>),
    /// The reduction of each prefix along its axis. If it has an `init`, a prefix ends before its element.
    Scan(Box<Reduction>),
    /// Room for all its first operand's elements, which starts with those for which the second is true.
    Compact,
    /// The totals of the pieces of segments, which have this many ends. Its last operand is their table.
    Segments(Box<Reduction>, usize),
    /// How many of its operand's `u32`s are each index of the node, or the sums of their weights.
    Count,
    /// Each row of its operand in order, or the indices that would put it so.
    Sort {
        indices: bool,
        descending: bool,
    },
    /// A library call or a kernel, whose buffers are the operands and then the result. They are in memory, or are stored densely.
    Step(Box<Step>),
    /// Building an expression never fails: the error waits here for the call that runs it.
    Failed(Box<Error>),
}

/// A traced function and the values that it captured.
#[derive(Clone)]
pub(crate) struct Call {
    pub function: Interned,
    pub captures: Words,
}

impl Call {
    /// Adds the arrays that a closure indexes to `operands`, and gives the rest of it.
    #[inline]
    pub fn of(mut closure: Closure, operands: &mut Operands, at: Caller) -> Call {
        add_nan_check(&mut closure.function, &mut closure.captures, at);
        for array in closure.arrays {
            operands.push(array.node.downcast().expect("only nodes are captured"));
        }
        Call { function: closure.function, captures: closure.captures }
    }
}

/// `finish(combine(init, combine(x0, x1, ..)))` over one or more elements.
pub(crate) struct Reduction<C = Call> {
    /// `None` for all of them. The node's shape shows whether an axis is dropped, or kept at length 1.
    pub axis: Option<usize>,
    pub combine: C,
    pub kind: ReduceKind,
    pub init: Option<Words>,
    pub finish: Option<C>,
}

impl Reduction<Closure> {
    fn of(self, input: Arc<Node>, at: Caller) -> (Box<Reduction>, Operands) {
        let (Reduction { axis, kind, init, .. }, mut operands) = (&self, smallvec::smallvec![input]);
        let (axis, kind, init) = (*axis, *kind, init.clone());
        // A backend may take a shortcut for moments, which would pass the check by.
        let kind = if kind == ReduceKind::Moments && nan::checks_nan() { ReduceKind::Commutes } else { kind };
        let combine = Call::of(self.combine, &mut operands, at);
        let finish = self.finish.map(|finish| Call::of(finish, &mut operands, at));
        (Box::new(Reduction { axis, combine, kind, init, finish }), operands)
    }
}

impl Node {
    #[inline(always)]
    pub(crate) fn new(shape: Shape, ty: Type, kind: NodeKind, operands: Operands, at: Option<Caller>) -> Arc<Node> {
        let depth = operands.iter().map(|operand| operand.depth.saturating_add(1)).max().unwrap_or(0);
        let tapes = Tapes::of(ty, &kind, &operands);
        Node { shape, ty, kind, operands, at, depth, tapes }.shared()
    }

    #[inline]
    fn leaf(shape: Shape, ty: Type, kind: NodeKind) -> Arc<Node> {
        Node { shape, ty, kind, operands: Operands::new(), at: None, depth: 0, tapes: Tapes::default() }.shared()
    }

    /// A node that gives the elements of `operand`, in some arrangement.
    #[inline]
    fn rearranging(operand: &Arc<Node>, shape: Shape, kind: NodeKind) -> Arc<Node> {
        Node::new(shape, operand.ty, kind, smallvec::smallvec![operand.clone()], None)
    }

    pub(crate) fn failed(ty: Type, error: Error) -> Arc<Node> {
        Node::leaf(Shape::default(), ty, NodeKind::Failed(Box::new(error)))
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match &self.kind {
            NodeKind::Failed(error) => Err((**error).clone()),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn uniform<T: Element>(shape: Shape, value: &T) -> Arc<Node> {
        Node::leaf(shape, T::TYPE, NodeKind::Uniform(pack::words(value)))
    }

    /// Zeros, or an array with no elements.
    pub(crate) fn zeros(shape: Shape, ty: Type) -> Arc<Node> {
        Node::leaf(shape, ty, NodeKind::Uniform(smallvec::smallvec![[0; 8]; ty.words()]))
    }

    pub(crate) fn position(shape: Shape, layout: Layout) -> Arc<Node> {
        Node::leaf(shape, Type::U64, NodeKind::Position(layout))
    }

    /// Each element's row-major position.
    pub(crate) fn flat_index(shape: Shape) -> Arc<Node> {
        Node::position(shape, Layout::dense(&shape))
    }

    pub(crate) fn index_along(shape: Shape, axis: usize) -> Arc<Node> {
        let strides = (0..shape.len()).map(|k| isize::from(k == axis)).collect();
        Node::position(shape, Layout { offset: 0, strides })
    }

    pub(crate) fn copy(operand: &Arc<Node>) -> Arc<Node> {
        Node::rearranging(operand, operand.shape, NodeKind::Copy)
    }

    /// The same elements, read back from memory after they have all been computed.
    pub(crate) fn stored(operand: &Arc<Node>) -> Arc<Node> {
        Node::stored_as(operand, operand.shape, operand.ty, Layout::dense(&operand.shape))
    }

    /// A view of the memory that `operand` is stored in.
    pub(crate) fn stored_as(operand: &Arc<Node>, shape: Shape, ty: Type, layout: Layout) -> Arc<Node> {
        if shape.count() == 0 {
            return Node::zeros(shape, ty);
        }
        // These may lie in memory already, and in any way.
        let is_placed =
            operand.in_memory().is_some() || matches!(operand.kind, NodeKind::Stored(_) | NodeKind::Remembered(_));
        let operand = if is_placed { Node::copy(operand) } else { operand.clone() };
        Node::new(shape, ty, NodeKind::Stored(layout), smallvec::smallvec![operand], None)
    }

    /// `closure` applied to operands that broadcast together. One that gives nothing is run for its writes.
    #[inline]
    pub(crate) fn map(
        closure: Closure,
        operands: impl IntoIterator<Item = Arc<Node>>,
        at: Caller,
    ) -> Result<Arc<Node>> {
        let (given, mut operands) = (operands, Operands::new());
        given.into_iter().for_each(|operand| operands.push(operand));
        let shape = broadcast_shape(&operands, at)?;
        Node::mapping(shape, closure, operands, at)
    }

    /// The same for an operator, which indexes no array.
    pub(crate) fn operate(mut call: Call, operands: [Arc<Node>; 2], at: Caller) -> Result<Arc<Node>> {
        add_nan_check(&mut call.function, &mut call.captures, at);
        let [left, right] = &operands;
        left.check().and_then(|()| right.check())?;
        let shape = match () {
            _ if right.shape.is_empty() || left.shape == right.shape => left.shape,
            _ if left.shape.is_empty() => right.shape,
            _ => broadcast_shape(&operands, at)?,
        };
        let (ty, depth) = (
            call.function.result_type().expect("an operator gives a value"),
            left.depth.max(right.depth).saturating_add(1),
        );
        check_element(ty, at)?;
        let kind = NodeKind::Map(call);
        let tapes = Tapes::of(ty, &kind, &operands);
        Ok(Node { shape, ty, kind, operands: Operands::from_buf(operands), at: Some(at), depth, tapes }.shared())
    }

    /// `closure` applied to each index of `shape`, which it takes as one `u64` for each axis.
    pub(crate) fn tabulate(shape: Shape, closure: Closure, at: Caller) -> Result<Arc<Node>> {
        Node::mapping(shape, closure, (0..shape.len()).map(|axis| Node::index_along(shape, axis)).collect(), at)
    }

    fn mapping(shape: Shape, mut closure: Closure, mut operands: Operands, at: Caller) -> Result<Arc<Node>> {
        if closure.function.summary.asks_position {
            closure.function = closure.function.with_position(true);
            operands.push(Node::position(shape, Layout::dense(&shape)));
        }
        let ty = closure.function.result_type().unwrap_or(Type::BOOL);
        check_element(ty, at)?;
        let call = Call::of(closure, &mut operands, at);
        Ok(Node::new(shape, ty, NodeKind::Map(call), operands, Some(at)))
    }

    pub(crate) fn select(operands: [Arc<Node>; 3], at: Caller) -> Result<Arc<Node>> {
        check_element(operands[1].ty, at)?;
        let (shape, ty) = (broadcast_shape(&operands, at)?, operands[1].ty);
        Ok(Node::new(shape, ty, NodeKind::Select, operands.into_iter().collect(), Some(at)))
    }

    /// The reduction of `input`, whose results have `shape` and `ty`.
    pub(crate) fn reduce(
        input: Arc<Node>,
        how: Reduction<Closure>,
        (shape, ty): (Shape, Type),
        at: Caller,
    ) -> Arc<Node> {
        let (reduction, operands) = how.of(input, at);
        Node::new(shape, ty, NodeKind::Reduce(reduction), operands, Some(at))
    }

    pub(crate) fn library(routine: Routine, inputs: Operands, (shape, ty): (Shape, Type), at: Caller) -> Arc<Node> {
        let step =
            Step::Library { routine: Box::new(routine), inputs: (0..inputs.len()).collect(), output: inputs.len() };
        Node::step(step, inputs, (shape, ty), at)
    }

    pub(crate) fn step(step: Step, inputs: Operands, (shape, ty): (Shape, Type), at: Caller) -> Arc<Node> {
        let result = Node::new(shape, ty, NodeKind::Step(Box::new(step)), inputs, Some(at));
        if nan::checks_nan() { nan::checked_result(result, at) } else { result }
    }

    /// Whether it always has a step to itself, which stores it whole.
    pub(crate) fn stands_alone(&self) -> bool {
        use NodeKind::*;
        matches!(self.kind, Scan(_) | Segments(..) | Compact | Count | Sort { .. } | Step(_))
    }

    /// Wraps a rank-0 node that takes work to compute, so that its result can take its place.
    pub(crate) fn remembering(node: Arc<Node>) -> Arc<Node> {
        use NodeKind::*;
        match node.kind {
            Array(_) | Uniform(_) | Remembered(_) | Failed(_) => node,
            _ => Node::replaceable(node),
        }
    }

    /// A node whose result can take its place, unless that would lose a gradient's dependence.
    fn replaceable(node: Arc<Node>) -> Arc<Node> {
        if node.is_tracked() {
            return node;
        }
        let (shape, ty, depth) = (node.shape, node.ty, node.depth.saturating_add(1));
        let kind = NodeKind::Remembered(Mutex::new(node));
        Arc::new(Node { shape, ty, kind, operands: Operands::new(), at: None, depth, tapes: Tapes::default() })
    }

    /// What the node now stands for, if it remembers. Another thread may change that.
    #[inline]
    pub(crate) fn remembered(&self) -> Option<Arc<Node>> {
        if let NodeKind::Remembered(known) = &self.kind { Some(lock(known).clone()) } else { None }
    }

    /// Puts a result in place of what it was computed from, if this node remembers.
    pub(crate) fn remember(&self, result: Arc<Node>) {
        if let NodeKind::Remembered(known) = &self.kind {
            let _inputs = std::mem::replace(&mut *lock(known), result);
        }
    }

    /// Lets the closure that is being traced index the node, which is on `device`.
    pub(crate) fn capture(self: &Arc<Node>, device: &Device) -> Handle {
        if let Err(error) = self.check() {
            trace::fail_with(error);
        }
        let layout = match &self.kind {
            NodeKind::Stored(layout) if !layout.is_dense(&self.shape) => return Node::copy(self).capture(device),
            NodeKind::Strided(layout) if !layout.is_dense(&self.shape) => Some(layout),
            _ => None,
        };
        let view = ArrayView { ty: self.ty, shape: &self.shape, layout };
        Handle::array(CapturedArray { node: self.clone(), device: device.clone() }, view)
    }

    /// Moves out all the nodes that this one keeps alive.
    fn detach(&mut self, into: &mut Vec<Arc<Node>>) {
        into.extend(self.operands.drain(..));
        self.depth = 0;
        match std::mem::replace(&mut self.kind, NodeKind::Copy) {
            NodeKind::Remembered(known) => into.extend(known.into_inner()),
            NodeKind::Array(contents) => {
                if let Ok(Contents::Overwritten(overwritten)) = contents.into_inner() {
                    into.push(overwritten.newer);
                }
            }
            _ => {}
        }
    }
}

impl Drop for Node {
    /// Takes a long chain apart in a loop, where the default would overflow the stack.
    #[inline]
    fn drop(&mut self) {
        const SAFE_DEPTH: u32 = 64;
        let is_overwritten = match &mut self.kind {
            NodeKind::Array(contents) => matches!(contents.get_mut(), Ok(Contents::Overwritten(_))),
            _ => false,
        };
        if self.depth > SAFE_DEPTH || is_overwritten {
            let mut pending = Vec::new();
            self.detach(&mut pending);
            while let Some(child) = pending.pop() {
                if let Some(mut child) = Arc::into_inner(child) {
                    child.detach(&mut pending);
                }
            }
        }
        while let Some(operand) = self.operands.pop() {
            Node::recycle(operand);
        }
    }
}

/// The shape that the operands broadcast to, or the error of one that has failed.
#[inline]
fn broadcast_shape(operands: &[Arc<Node>], at: Caller) -> Result<Shape> {
    let mut shape = &operands[0].shape;
    for operand in operands {
        operand.check()?;
        if shape.fits(&operand.shape) {
            shape = &operand.shape;
        } else if !operand.shape.fits(shape) {
            return operands
                .iter()
                .try_fold(*shape, |shape, next| next.check().and_then(|()| shape.broadcast(&next.shape, at)));
        }
    }
    Ok(*shape)
}

#[inline]
pub(crate) fn check_same_device(a: &Device, b: &Device, at: Caller) -> Result<()> {
    // What is on no device has failed, and its own error says more.
    if a != b && ![a, b].contains(&&Device::nowhere()) {
        let (a, b) = (&a.info().name, &b.info().name);
        let message = format!("cannot mix arrays on `{a}` and `{b}` ({}): make them all on one device", place(at));
        return Err(Error::DeviceMismatch { message });
    }
    Ok(())
}
