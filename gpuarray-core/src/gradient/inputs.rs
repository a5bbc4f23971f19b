//! The forms that a gradient's inputs may take.

use std::sync::Arc;

use crate::element::for_tuples;
use crate::error::{Caller, place};
use crate::expr::for_arrays;
use crate::graph::{Node, check_same_device};
use crate::{Buffer, Context, Element, Error, Expr, GpuArray, Result};

/// What a function can be differentiated by: an array or an expression, by value or reference, or a `Vec` or a tuple of up to
/// twelve of any of these. The elements are floats, or are made of floats. Only gpuarray implements this trait.
pub trait Differentiable {
    /// The context of its arrays.
    type Context: Context;
    /// Expressions of the same types, in the same form.
    type Derivatives: 'static;
    /// What the function is given: an `&Expr` for each array, and a slice for a `Vec`.
    type Parameters<'a>;

    #[doc(hidden)]
    fn each(&self, visit: &mut dyn FnMut(&Arc<Node>, &Self::Context));

    /// Expressions like its own, over the next of `nodes`.
    #[doc(hidden)]
    fn like(&self, nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Self::Derivatives;

    #[doc(hidden)]
    fn borrow(all: &Self::Derivatives) -> Self::Parameters<'_>;
}

macro_rules! one_array {
    ([$($buffer:tt)*] $array:ty) => {
        impl<T: Element, const N: usize, $($buffer)* C: Context> Differentiable for $array {
            type Context = C;
            type Derivatives = Expr<T, N, C>;
            type Parameters<'a> = &'a Expr<T, N, C>;

            fn each(&self, visit: &mut dyn FnMut(&Arc<Node>, &C)) {
                visit(&self.node, &self.context);
            }

            fn like(&self, nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Expr<T, N, C> {
                self.derive(Ok(nodes.next().expect("each array has a node")))
            }

            fn borrow(all: &Expr<T, N, C>) -> &Expr<T, N, C> {
                all
            }
        }
    };
}
for_arrays!(one_array);

impl<I: Differentiable> Differentiable for Vec<I> {
    type Context = I::Context;
    type Derivatives = Vec<I::Derivatives>;
    type Parameters<'a> = &'a [I::Derivatives];

    fn each(&self, visit: &mut dyn FnMut(&Arc<Node>, &I::Context)) {
        self.iter().for_each(|input| input.each(visit));
    }

    fn like(&self, nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Self::Derivatives {
        self.iter().map(|input| input.like(nodes)).collect()
    }

    fn borrow(all: &Self::Derivatives) -> &[I::Derivatives] {
        all
    }
}

macro_rules! tuples {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<C: Context, $($ty: Differentiable<Context = C>),+> Differentiable for ($($ty,)+) {
            type Context = C;
            type Derivatives = ($($ty::Derivatives,)+);
            type Parameters<'a> = ($($ty::Parameters<'a>,)+);

            fn each(&self, visit: &mut dyn FnMut(&Arc<Node>, &C)) {
                $(self.$k.each(visit);)+
            }

            fn like(&self, nodes: &mut dyn Iterator<Item = Arc<Node>>) -> Self::Derivatives {
                ($(self.$k.like(nodes),)+)
            }

            fn borrow(all: &Self::Derivatives) -> Self::Parameters<'_> {
                ($($ty::borrow(&all.$k),)+)
            }
        }
    };
}
for_tuples!(tuples);

/// Inputs that have been checked, in order.
pub struct Gathered<C> {
    pub nodes: Vec<Arc<Node>>,
    pub context: C,
}

impl<C: Context> Gathered<C> {
    pub fn of(inputs: &impl Differentiable<Context = C>, at: Caller) -> Result<Gathered<C>> {
        let (mut nodes, mut contexts) = (Vec::new(), Vec::new());
        inputs.each(&mut |node, context| {
            nodes.push(node.clone());
            contexts.push(context.clone());
        });
        let refuse =
            |what: String, why| Error::argument(format!("cannot differentiate by {what} ({}): {why}", place(at)));
        let context = contexts.pop().ok_or_else(|| refuse("no arrays".into(), "give at least one"))?;
        contexts.iter().try_for_each(|other| check_same_device(other.device(), context.device(), at))?;
        nodes.iter().try_for_each(|node| node.check())?;
        match nodes.iter().find(|node| node.ty.leaves().iter().any(|leaf| !leaf.scalar.is_float())) {
            Some(node) => Err(refuse(format!("an array of `{:?}`", node.ty), "its elements must be made of floats")),
            None => Ok(Gathered { nodes, context }),
        }
    }
}
