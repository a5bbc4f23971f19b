//! The expressions that `broadcast!`, `from_fn!` and `func!` make.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::operand::Unranked;
use super::{JoinRank, Operand, Rank};
use crate::element::{Type, check_element};
use crate::error::{Caller, place};
use crate::graph::{Node, check_same_device};
use crate::layout::Shape;
use crate::trace::resolution::ByValue;
use crate::trace::{Append, Args, ArrayRef, Capture, Closure, Directly, Func, Handle, Sym, Val};
use crate::{Context, Device, Element, Error, Expr, Few, GpuArray, Result, exec};

/// Checks that the arrays which a closure captured are on `device`.
pub(crate) fn check_captures(closure: Result<Closure>, device: &Device, at: Caller) -> Result<Closure> {
    let closure = closure?;
    closure.arrays.iter().try_for_each(|source| check_same_device(device, &source.device, at))?;
    Ok(closure)
}

/// The same for a closure that combines two values, in an order that is the device's to choose.
pub(crate) fn check_combining(closure: Result<Closure>, device: &Device, at: Caller) -> Result<Closure> {
    if closure.as_ref().is_ok_and(|closure| closure.function.summary.prints) {
        let refusal = format!("the closure that combines values in a reduction or scan cannot print ({})", place(at));
        return Err(Error::unsupported(format!("{refusal}; print its operands in a `map` before it")));
    }
    check_captures(closure, device, at).map(Closure::of_no_element)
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

fn add_operand(
    nodes: Result<Few<Arc<Node>>>,
    node: Arc<Node>,
    devices: Option<[&Device; 2]>,
    at: Caller,
) -> Result<Few<Arc<Node>>> {
    let mut nodes = nodes?;
    devices.map_or(Ok(()), |[first, this]| check_same_device(first, this, at))?;
    nodes.push(node);
    Ok(nodes)
}

/// The node that applies a closure to some operands.
fn mapped(
    closure: Result<Closure>,
    operands: Result<Few<Arc<Node>>>,
    device: &Device,
    at: Caller,
) -> Result<Arc<Node>> {
    let operands = operands?;
    applied(check_captures(closure, device, at)?, operands, device, at)
}

/// The same for one whose captures are known to be on `device`. Any that may hold a user's code must come this way.
pub(super) fn applied(closure: Closure, operands: Few<Arc<Node>>, device: &Device, at: Caller) -> Result<Arc<Node>> {
    if closure.function.summary.prints {
        return exec::after_printing(device, closure, &|closure| Node::map(closure, operands.clone(), at), at);
    }
    Node::map(closure, operands, at)
}

/// The node that applies a function of the library's own to operands that broadcast together.
pub(crate) fn mapping<const K: usize>(
    operands: [&Arc<Node>; K],
    at: Caller,
    body: impl FnOnce([Sym; K]) -> Sym,
) -> Result<Arc<Node>> {
    operands.iter().try_for_each(|operand| operand.check())?;
    let closure = Closure::trace(&operands.map(|it| it.ty), at, |args| body(std::array::from_fn(|k| args[k])))?;
    Node::map(closure, operands.map(Arc::clone), at)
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
        let (node, context) = operand.into_parts();
        let devices = self.context.as_ref().zip(context.as_ref()).map(|(first, this)| [first.device(), this.device()]);
        let nodes = add_operand(self.nodes, node, devices, Location::caller());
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
    /// Takes a `dyn`, so that it is not compiled anew for each closure.
    #[track_caller]
    pub fn map<U: Element, const N: usize>(self, body: &mut dyn FnMut(Args<A>) -> Val<U>) -> Expr<U, N, C>
    where
        R: Ranked<N>,
    {
        let context = self.context.expect("a ranked operand has a context");
        let node = mapped(Func::trace(body).closure, self.nodes, context.device(), Location::caller());
        Expr::new(context, node)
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

type OfIndex<'a, T, const N: usize> = dyn FnMut(Args<([usize; N],)>) -> Val<T> + 'a;

#[track_caller]
pub fn from_fn<T: Element, const N: usize, C: Context>(
    context: &C,
    shape: [usize; N],
    body: &mut OfIndex<'_, T, N>,
) -> Expr<T, N, C> {
    let mut body = |index: Handle| body(Args::from_handles(&[index])).0;
    Expr::new(context.clone(), tabulated(context.device(), &shape, T::TYPE, &mut body, Location::caller()))
}

fn tabulated(
    device: &Device,
    shape: &[usize],
    ty: Type,
    body: &mut dyn FnMut(Handle) -> Handle,
    at: Caller,
) -> Result<Arc<Node>> {
    let shape = Shape::new(shape, at)?;
    check_element(ty, at)?;
    let closure = Closure::trace(&index_types(&shape), at, |indices| body(index_argument(indices, &shape)).sym());
    let closure = check_captures(closure, device, at)?;
    if closure.function.summary.prints {
        return exec::after_printing(device, closure, &|closure| Node::tabulate(shape, closure, at), at);
    }
    Node::tabulate(shape, closure, at)
}

/// The parameters of a closure of the index.
pub(crate) fn index_types(shape: &Shape) -> Few<Type, 8> {
    smallvec::smallvec![Type::U64; shape.len()]
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Applies a closure to each element: `x.map(func!(|v| v * v + 1.0))`.
    #[track_caller]
    pub fn map<U: Element>(&self, f: Func<(T,), U>) -> Expr<U, N, C> {
        let operands = Ok(smallvec::smallvec![self.node.clone()]);
        self.derive(mapped(f.closure, operands, self.context.device(), Location::caller()))
    }
}
