//! Automatic differentiation, as a transformation of the graph and of the IR. No backend knows of it.
//!
//! `graph/tape.rs` tracks what depends on the parameters. `rules` gives each such node a derivative in both directions, which
//! `sweep` applies in order. Derivatives are made of the same operations, so they can be differentiated in turn.

mod closures;
mod folds;
mod gathers;
mod indexed;
mod inputs;
mod maps;
mod nodes;
mod routines;
mod rules;
#[cfg(feature = "linalg")]
mod solves;
mod sweep;
mod views;

use std::panic::Location;
use std::sync::Arc;

pub use self::inputs::Differentiable;
use self::inputs::Gathered;
use self::nodes::Deriving;
use self::sweep::Sweep;
use crate::error::{Caller, place};
use crate::expr::node_on;
use crate::graph::tape::Tape;
use crate::graph::{Node, check_same_device};
use crate::{Context, Device, Element, Error, Expr, Float, Operand, Result};

/// The value of `f`, which has rank 0, and its gradient by each input.
///
/// `inputs` is an array or an expression, or a tuple or `Vec` of them, and `f` is given references to expressions in the same
/// form. The results are lazy, like any other expression. It is an error if `f` does anything that would cut the dependence
/// on its parameters, such as a read to the host, or if it uses an input directly. See [`detach`](Expr::detach).
#[track_caller]
#[allow(clippy::type_complexity)]
pub fn grad<I: Differentiable, T: Float>(
    inputs: I,
    f: impl for<'a> FnOnce(I::Parameters<'a>) -> Result<Expr<T, 0, I::Context>>,
) -> Result<(Expr<T, 0, I::Context>, I::Derivatives)> {
    pull_back(inputs, |_| Ok(Node::uniform(Default::default(), &T::one())), f, Location::caller())
}

/// As [`grad`], for a value of any rank: the gradients are those of its sum, weighted by `cotangent`.
///
/// `cotangent` is broadcast to the value's shape.
#[track_caller]
#[allow(clippy::type_complexity)]
pub fn vjp<I: Differentiable, T: Element, const N: usize>(
    inputs: I,
    cotangent: impl Operand<I::Context, Element = T>,
    f: impl for<'a> FnOnce(I::Parameters<'a>) -> Result<Expr<T, N, I::Context>>,
) -> Result<(Expr<T, N, I::Context>, I::Derivatives)> {
    let at = Location::caller();
    pull_back(inputs, |device| node_on(device, cotangent, at), f, at)
}

/// The value of `f`, and how fast that changes as the inputs move along `tangents`, which have their form and their shapes.
///
/// It has the rules of [`grad`]. It is the quicker of the two when there are few inputs and many results.
#[track_caller]
#[allow(clippy::type_complexity)]
pub fn jvp<I: Differentiable, T: Element, const N: usize>(
    inputs: I,
    tangents: impl Differentiable<Context = I::Context, Derivatives = I::Derivatives>,
    f: impl for<'a> FnOnce(I::Parameters<'a>) -> Result<Expr<T, N, I::Context>>,
) -> Result<(Expr<T, N, I::Context>, Expr<T, N, I::Context>)> {
    let at = Location::caller();
    let (given, tangents) = (Gathered::of(&inputs, at)?, Gathered::of(&tangents, at)?);
    check_same_device(given.context.device(), tangents.context.device(), at)?;
    let shapes = [&given, &tangents].map(|it| Vec::from_iter(it.nodes.iter().map(|node| node.shape)));
    if shapes[0] != shapes[1] {
        let what =
            format!("cannot take tangents of shapes {:?} for inputs of {:?} ({})", shapes[1], shapes[0], place(at));
        return Err(Error::shape(format!("{what}: they must be the same")));
    }
    let (value, mut tangent) = swept(&inputs, &given, f, |sweep| Ok(vec![sweep.forward(&tangents.nodes)?]), at)?;
    Ok((Expr::new(given.context.clone(), Ok(value)), Expr::new(given.context, Ok(tangent.remove(0)))))
}

#[allow(clippy::type_complexity)]
fn pull_back<I: Differentiable, T: Element, const N: usize>(
    inputs: I,
    cotangent: impl FnOnce(&Device) -> Result<Arc<Node>>,
    f: impl for<'a> FnOnce(I::Parameters<'a>) -> Result<Expr<T, N, I::Context>>,
    at: Caller,
) -> Result<(Expr<T, N, I::Context>, I::Derivatives)> {
    let given = Gathered::of(&inputs, at)?;
    let cotangent = cotangent(given.context.device())?;
    let (value, gradients) = swept(&inputs, &given, f, |sweep| sweep.reverse(&cotangent), at)?;
    Ok((Expr::new(given.context, Ok(value)), inputs.like(&mut gradients.into_iter())))
}

/// Calls `f` on a new tape, and gives its value and what `differentiate` makes of its graph.
fn swept<I: Differentiable, T: Element, const N: usize>(
    inputs: &I,
    given: &Gathered<I::Context>,
    f: impl for<'a> FnOnce(I::Parameters<'a>) -> Result<Expr<T, N, I::Context>>,
    differentiate: impl FnOnce(&Sweep) -> Result<Vec<Arc<Node>>>,
    at: Caller,
) -> Result<(Arc<Node>, Vec<Arc<Node>>)> {
    let (tape, device) = (Tape::open(), given.context.device());
    let parameters = tape.parameters(&given.nodes, at)?;
    let value = f(I::borrow(&inputs.like(&mut parameters.iter().cloned())))?;
    value.node.check()?;
    check_same_device(device, value.device(), at)?;
    tape.finish(&value.node, at)?;
    let derivatives = differentiate(&Sweep::new(&tape, &parameters, &value.node, Deriving { device, at }))?;
    Ok((value.node, derivatives))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// The same values as a constant: [`grad`], [`vjp`] and [`jvp`] do not look at how they were made. It copies no array.
    pub fn detach(&self) -> Expr<T, N, C> {
        self.derive(self.node.check().map(|()| self.node.detached()))
    }
}
