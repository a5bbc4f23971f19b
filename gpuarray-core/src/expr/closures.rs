//! The expressions that `broadcast!`, `from_fn!` and `func!` make.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::operand::Unranked;
use super::{JoinRank, Operand, Rank};
use crate::element::{Type, check_element};
use crate::error::Caller;
use crate::graph::{Node, check_same_device};
use crate::layout::Shape;
use crate::trace::resolution::ByValue;
use crate::trace::{Append, Args, ArrayRef, Capture, Closure, Directly, Func, Handle, Sym, Val};
use crate::{Context, Device, Element, Expr, Few, GpuArray, Result};

/// Checks that the arrays which a closure captured are on `device`.
pub(crate) fn check_captures(closure: Result<Closure>, device: &Device, at: Caller) -> Result<Closure> {
    let closure = closure?;
    closure.arrays.iter().try_for_each(|source| check_same_device(device, &source.device, at))?;
    Ok(closure)
}

#[diagnostic::do_not_recommend]
impl<T: Element, const N: usize, C: Context> Capture<Directly> for Expr<T, N, C> {
    type Captured = ArrayRef<T, N>;
    type Form = ByValue;

    fn capture(&self) -> Val<ArrayRef<T, N>> {
        Val::new(self.node.capture(self.context.device()).read_only())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, const N: usize, B, C: Context> Capture<Directly> for GpuArray<T, N, B, C> {
    type Captured = ArrayRef<T, N>;
    type Form = ByValue;

    fn capture(&self) -> Val<ArrayRef<T, N>> {
        Expr::capture(self)
    }
}

/// The operands of `broadcast!` so far: their element types as the tuple `A`, and their rank `R`.
pub struct Operands<A, R, C> {
    nodes: Result<Few<Arc<Node>>>,
    context: Option<C>,
    types: PhantomData<(A, R)>,
}

impl<C: Context> Operands<(), Unranked, C> {
    pub fn none() -> Self {
        Operands { nodes: Ok(Few::new()), context: None, types: PhantomData }
    }
}

impl<A, R, C: Context> Operands<A, R, C> {
    #[track_caller]
    pub fn and<O>(self, operand: O) -> Operands<A::Longer, O::Out, C>
    where
        O: Operand<C> + JoinRank<R>,
        A: Append<O::Element>,
    {
        let (at, (node, context)) = (Location::caller(), operand.into_parts());
        let nodes = self.nodes.and_then(|mut nodes| {
            if let (Some(first), Some(this)) = (&self.context, &context) {
                check_same_device(first.device(), this.device(), at)?;
            }
            nodes.push(node);
            Ok(nodes)
        });
        Operands { nodes, context: self.context.or(context), types: PhantomData }
    }
}

#[diagnostic::on_unimplemented(
    message = "at least one operand must be an array, which gives the shape and the device",
    note = "to build an array from nothing but indices and captures, use `from_fn!`"
)]
pub trait Ranked<const N: usize> {}

impl<const N: usize> Ranked<N> for Rank<N> {}

impl<A: Element, R, C: Context> Operands<A, R, C> {
    #[track_caller]
    pub fn map<U: Element, const N: usize>(self, mut body: impl FnMut(Args<A>) -> Val<U>) -> Expr<U, N, C>
    where
        R: Ranked<N>,
    {
        let (at, context) = (Location::caller(), self.context.expect("a ranked operand has a context"));
        let closure = check_captures(Func::trace(&mut body).closure, context.device(), at);
        Expr::new(context, self.nodes.and_then(|nodes| Node::map(closure?, nodes, at)))
    }
}

/// The `[usize; N]` that a closure of the index receives, from one parameter for each axis.
pub(crate) fn index_argument(indices: &[Sym], shape: &Shape) -> Handle {
    indices.iter().zip(shape.iter()).for_each(|(index, &len)| index.promise((0, len as i128 - 1)));
    match indices.len() {
        0 => Handle::Unit,
        rank => Sym::make(Type::array(Type::U64, rank), indices.iter().copied()).into(),
    }
}

#[track_caller]
pub fn from_fn<T: Element, const N: usize, C: Context>(
    context: &C,
    shape: [usize; N],
    body: impl FnOnce(Args<([usize; N],)>) -> Val<T>,
) -> Expr<T, N, C> {
    let at = Location::caller();
    let node = Shape::new(&shape, at).and_then(|shape| {
        check_element(T::TYPE, at)?;
        let closure = Closure::trace(&[Type::U64; N], at, |indices| {
            body(Args::from_handles([index_argument(indices, &shape)])).0.sym()
        });
        Node::tabulate(shape, check_captures(closure, context.device(), at)?, at)
    });
    Expr::new(context.clone(), node)
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Applies a closure to each element: `x.map(func!(|v| v * v + 1.0))`.
    #[track_caller]
    pub fn map<U: Element>(&self, f: Func<(T,), U>) -> Expr<U, N, C> {
        let at = Location::caller();
        let closure = check_captures(f.closure, self.context.device(), at);
        self.derive(closure.and_then(|closure| Node::map(closure, [self.node.clone()], at)))
    }
}
