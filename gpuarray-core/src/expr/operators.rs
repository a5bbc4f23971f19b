//! `+`, `-` and the other operators, on arrays and expressions.

use std::ops;
use std::panic::Location;
use std::sync::Arc;

use half::{bf16, f16};
use num_complex::Complex;

use super::closures::applied;
use super::operand::{Taken, for_arrays, node_on};
use super::{JoinRank, Operand, Rank};
use crate::error::Caller;
use crate::graph::{Call, Node};
use crate::trace::op::{self, DeviceOp};
use crate::trace::{Closure, Val, unit};
use crate::{Buffer, Context, Device, Element, Expr, GpuArray, Result};

fn binary<O: 'static, L: Element + DeviceOp<O, R>, R: Element>(
    left: Arc<Node>,
    right: Arc<Node>,
    device: &Device,
    at: Caller,
) -> Result<Arc<Node>> {
    let closure = Closure::builtin::<(O, L, R)>("", &[L::TYPE, R::TYPE], at, |args| {
        L::trace_for_arrays(Val::new(args[0]), Val::new(args[1])).0.sym()
    })?;
    match closure {
        Closure { function, captures, arrays }
            if arrays.is_empty() && !function.summary.prints && !function.summary.asks_position =>
        {
            Node::operate(Call { function, captures }, [left, right], at)
        }
        closure => applied(closure, smallvec::smallvec![left, right], device, at),
    }
}

fn unary<O: 'static, T: Element + DeviceOp<O, ()>>(
    operand: Arc<Node>,
    device: &Device,
    at: Caller,
) -> Result<Arc<Node>> {
    let closure = Closure::builtin::<(O, T)>("", &[T::TYPE], at, |args| T::trace(Val::new(args[0]), unit()).0.sym())?;
    applied(closure, smallvec::smallvec![operand], device, at)
}

impl<T: Element + DeviceOp<op::Sub, T, Gives = T>, const N: usize, C: Context> Expr<T, N, C> {
    /// Each element less the one before it along `axis`, which becomes one shorter.
    #[track_caller]
    pub fn diff(&self, axis: usize) -> Expr<T, N, C> {
        let (at, shape) = (Location::caller(), &self.node.shape);
        self.derive(self.node.check().and_then(|()| shape.check_axis(axis, "diff", at)).and_then(|()| {
            let [later, earlier] =
                [1, 0].map(|start| Node::stretch(&self.node, axis, start, 1, shape[axis].saturating_sub(1)));
            binary::<op::Sub, T, T>(later, earlier, self.context.device(), at)
        }))
    }
}

macro_rules! array_on_the_left {
    ([$($buffer:tt)*] $array:ty, $operator:ident $method:ident) => {
        impl<T, const N: usize, $($buffer)* C, O, U, const R: usize> ops::$operator<O> for $array
        where
            T: Element + DeviceOp<op::$operator, O::Element, Gives = U>,
            U: Element,
            C: Context,
            O: Operand<C> + JoinRank<Rank<N>, Out = Rank<R>>,
        {
            type Output = Expr<U, R, C>;

            #[track_caller]
            fn $method(self, other: O) -> Expr<U, R, C> {
                let (at, (node, context)) = (Location::caller(), self.taken());
                let other = node_on(context.device(), other, at);
                let node = other.and_then(|other| binary::<op::$operator, T, O::Element>(node, other, context.device(), at));
                Expr::new(context, node)
            }
        }
    };
}

/// The orphan rule allows no blanket impl for these, so each scalar type has its own.
macro_rules! scalar_on_the_left {
    ($buffer:tt $array:ty, $operator:ident $method:ident: $($scalar:ty),*) => {
        $(scalar_on_the_left!(@one $buffer $array, $operator $method $scalar);)*
    };
    (@one [$($buffer:tt)*] $array:ty, $operator:ident $method:ident $scalar:ty) => {
        impl<T: Element, const N: usize, $($buffer)* C: Context, U: Element> ops::$operator<$array> for $scalar
        where
            $scalar: DeviceOp<op::$operator, T, Gives = U>,
        {
            type Output = Expr<U, N, C>;

            #[track_caller]
            fn $method(self, array: $array) -> Expr<U, N, C> {
                let (scalar, (node, context)) = (Operand::<C>::into_parts(self).0, array.taken());
                let node = binary::<op::$operator, $scalar, T>(scalar, node, context.device(), Location::caller());
                Expr::new(context, node)
            }
        }
    };
}

macro_rules! binary_operators {
    ($($operator:ident $method:ident $(: $($scalar:ty),*)?;)*) => {$(
        for_arrays!(array_on_the_left, $operator $method);
        for_arrays!(scalar_on_the_left, $operator $method: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize $($(, $scalar)*)?);
    )*};
}

binary_operators! {
    Add add: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    Sub sub: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    Mul mul: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    Div div: f16, bf16, f32, f64, Complex<f32>, Complex<f64>;
    Rem rem: f16, bf16, f32, f64;
    BitAnd bitand: bool;
    BitOr bitor: bool;
    BitXor bitxor: bool;
    Shl shl;
    Shr shr;
}

macro_rules! unary_operator {
    ([$($buffer:tt)*] $array:ty, $operator:ident $method:ident) => {
        impl<T, const N: usize, $($buffer)* C: Context, U: Element> ops::$operator for $array
        where
            T: Element + DeviceOp<op::$operator, (), Gives = U>,
        {
            type Output = Expr<U, N, C>;

            #[track_caller]
            fn $method(self) -> Expr<U, N, C> {
                self.derive(unary::<op::$operator, T>(self.node.clone(), self.context.device(), Location::caller()))
            }
        }
    };
}

for_arrays!(unary_operator, Neg neg);
for_arrays!(unary_operator, Not not);
