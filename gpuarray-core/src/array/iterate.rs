//! Loops that are recorded once, and then run without the host.

use std::panic::Location;
use std::sync::Arc;

use super::GpuArray;
use crate::device::{Storage, check_not_recording};
use crate::element::for_tuples;
use crate::error::{Caller, place};
use crate::exec::{self, Destination, Round};
use crate::graph::{Node, check_same_device, tape};
use crate::layout::Shape;
use crate::{Buffer, Context, Element, Error, Expr, Result};

/// The arrays that a loop changes: a `&mut GpuArray`, a `&mut` slice, array or `Vec` of them, or a tuple of up to twelve of any
/// of those. Only gpuarray implements this trait.
pub trait LoopState {
    /// The context of its arrays.
    type Context: Context;
    /// What the body is given, which has the same form.
    type Borrowed<'a>;
    #[doc(hidden)]
    type Owned;

    #[doc(hidden)]
    fn context(&self) -> Option<&Self::Context>;

    #[doc(hidden)]
    fn arrays<'a>(&'a mut self, list: &mut Arrays<'a>);

    #[doc(hidden)]
    fn reborrow(&mut self) -> Self::Borrowed<'_>;

    /// Arrays like its own, over the next of `memory`.
    #[doc(hidden)]
    fn like(&self, memory: &mut dyn Iterator<Item = Arc<Storage>>) -> Self::Owned;

    #[doc(hidden)]
    fn borrow(owned: &mut Self::Owned) -> Self::Borrowed<'_>;

    #[doc(hidden)]
    fn owned_arrays<'a>(owned: &'a mut Self::Owned, list: &mut Arrays<'a>);
}

/// The arrays of a state, with their types erased.
#[derive(Default)]
pub struct Arrays<'a>(Vec<&'a mut dyn Destination>);

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    fn over_next(&self, memory: &mut dyn Iterator<Item = Arc<Storage>>) -> Self {
        GpuArray::from_storage(self.context.clone(), self.node.shape, memory.next().expect("each array has memory"))
    }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> LoopState for &mut GpuArray<T, N, B, C> {
    type Context = C;
    type Borrowed<'a> = &'a mut GpuArray<T, N, B, C>;
    type Owned = GpuArray<T, N, B, C>;

    fn context(&self) -> Option<&C> {
        Some(&self.context)
    }

    fn arrays<'a>(&'a mut self, list: &mut Arrays<'a>) {
        list.0.push(&mut **self);
    }

    fn reborrow(&mut self) -> Self::Borrowed<'_> {
        self
    }

    fn like(&self, memory: &mut dyn Iterator<Item = Arc<Storage>>) -> Self::Owned {
        self.over_next(memory)
    }

    fn borrow(owned: &mut Self::Owned) -> Self::Borrowed<'_> {
        owned
    }

    fn owned_arrays<'a>(owned: &'a mut Self::Owned, list: &mut Arrays<'a>) {
        list.0.push(owned);
    }
}

macro_rules! collections {
    ($([$($length:tt)*] $given:ty, $owned:ty, |$state:ident, $memory:ident| $like:expr;)*) => {$(
        impl<T: Element, const N: usize, B: Buffer, C: Context, $($length)*> LoopState for &mut $given {
            type Context = C;
            type Borrowed<'a> = &'a mut $given;
            type Owned = $owned;

            fn context(&self) -> Option<&C> {
                self.first().map(|array| &array.context)
            }

            fn arrays<'a>(&'a mut self, list: &mut Arrays<'a>) {
                self.iter_mut().for_each(|array| list.0.push(array));
            }

            fn reborrow(&mut self) -> Self::Borrowed<'_> {
                self
            }

            fn like(&self, $memory: &mut dyn Iterator<Item = Arc<Storage>>) -> $owned {
                let $state = self;
                $like
            }

            fn borrow(owned: &mut $owned) -> Self::Borrowed<'_> {
                owned
            }

            fn owned_arrays<'a>(owned: &'a mut $owned, list: &mut Arrays<'a>) {
                owned.iter_mut().for_each(|array| list.0.push(array));
            }
        }
    )*};
}

collections! {
    [] [GpuArray<T, N, B, C>], Vec<GpuArray<T, N, B, C>>, |state, memory| state.iter().map(|it| it.over_next(memory)).collect();
    [] Vec<GpuArray<T, N, B, C>>, Vec<GpuArray<T, N, B, C>>, |state, memory| state.iter().map(|it| it.over_next(memory)).collect();
    [const K: usize] [GpuArray<T, N, B, C>; K], [GpuArray<T, N, B, C>; K], |state, memory| state.each_ref().map(|it| it.over_next(memory));
}

macro_rules! tuples {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<C: Context, $($ty: LoopState<Context = C>),+> LoopState for ($($ty,)+) {
            type Context = C;
            type Borrowed<'a> = ($($ty::Borrowed<'a>,)+);
            type Owned = ($($ty::Owned,)+);

            fn context(&self) -> Option<&C> {
                None$(.or(self.$k.context()))+
            }

            fn arrays<'a>(&'a mut self, list: &mut Arrays<'a>) {
                $(self.$k.arrays(list);)+
            }

            fn reborrow(&mut self) -> Self::Borrowed<'_> {
                ($(self.$k.reborrow(),)+)
            }

            fn like(&self, memory: &mut dyn Iterator<Item = Arc<Storage>>) -> Self::Owned {
                ($(self.$k.like(memory),)+)
            }

            fn borrow(owned: &mut Self::Owned) -> Self::Borrowed<'_> {
                ($($ty::borrow(&mut owned.$k),)+)
            }

            fn owned_arrays<'a>(owned: &'a mut Self::Owned, list: &mut Arrays<'a>) {
                $($ty::owned_arrays(&mut owned.$k, list);)+
            }
        }
    };
}
for_tuples!(tuples);

/// Runs `body` on the state `rounds` times, with the same results as a plain loop, and little or no work on the host.
///
/// The body is given the number of the round, from 0, as a rank-0 expression. It is called a few times to record it, and may do
/// all that does not wait for the device. The state must have the same shapes at the end of each round.
///
/// It is an [`Error::Loop`], and the state is as it was, if the body reads an array to the host, or if its recordings differ. An
/// array that it makes cannot be used afterwards, unless it has become part of the state. This does not wait for the device: a
/// fault marks the state, and names its round.
///
/// Inside [`grad`](crate::grad) it runs as a plain loop.
#[track_caller]
pub fn iterate<S: LoopState>(
    rounds: usize,
    mut state: S,
    body: impl for<'a> Fn(&'a Expr<usize, 0, S::Context>, S::Borrowed<'a>) -> Result<()> + Sync,
) -> Result<()> {
    if let Some(context) = state.context().filter(|_| tape::is_open()).cloned() {
        let step = |round: usize| Expr::new(context.clone(), Ok(Node::uniform(Shape::default(), &round)));
        return (0..rounds).try_for_each(|round| body(&step(round), state.reborrow()));
    }
    run(rounds, state, |step, state| body(step, state).map(|()| None), Location::caller()).map(drop)
}

/// Runs `body` on the state, and again while the rank-0 `bool` that it gives is true, at most `limit` times. Gives the number of
/// rounds.
///
/// The body is recorded as that of [`iterate`] is. This waits for the device, and a fault ends the loop and is returned.
#[track_caller]
pub fn iterate_while<S: LoopState>(
    limit: usize,
    state: S,
    body: impl for<'a> Fn(&'a Expr<usize, 0, S::Context>, S::Borrowed<'a>) -> Result<Expr<bool, 0, S::Context>> + Sync,
) -> Result<usize> {
    let at = Location::caller();
    check_not_recording("call `iterate_while`", Some(at))?;
    run(limit, state, |step, state| body(step, state).map(Some), at)
}

fn run<S: LoopState>(
    rounds: usize,
    mut state: S,
    body: impl for<'a> Fn(&'a Expr<usize, 0, S::Context>, S::Borrowed<'a>) -> Result<Option<Expr<bool, 0, S::Context>>>,
    at: Caller,
) -> Result<usize> {
    let Some(context) = state.context().cloned() else {
        return Err(Error::argument(format!("the state of a loop has no arrays ({}): give at least one", place(at))));
    };
    let (device, mut arrays) = (context.device(), Arrays::default());
    state.arrays(&mut arrays);
    arrays.0.iter().try_for_each(|array| check_same_device(device, array.device(), at))?;
    arrays.0.iter().try_for_each(|array| array.node().check_not_cut(at))?;
    if rounds == 0 {
        return device.check_not_lost().map(|()| 0);
    }
    let start: Vec<_> =
        arrays.0.iter().map(|array| (array.node().shape, array.node().ty, array.storage().usage)).collect();
    let recorded = exec::record_round(device, &start, at, &|counter, memory| {
        let (step, mut owned) =
            (Expr::new(context.clone(), Ok(Node::array(Shape::default(), usize::TYPE, counter))), state.like(memory));
        let condition = body(&step, S::borrow(&mut owned))?;
        condition.iter().try_for_each(|it| check_same_device(device, it.device(), at))?;
        let condition = condition.map(|it| exec::store_one(device, &it.node, Some(at))).transpose()?;
        let mut arrays = Arrays::default();
        S::owned_arrays(&mut owned, &mut arrays);
        arrays.0.iter().try_for_each(|array| array.node().check_not_cut(at))?;
        Ok(Round {
            state: arrays.0.iter().map(|array| (array.node().shape, array.storage().clone())).collect(),
            condition,
        })
    })?;
    let mut arrays = Arrays::default();
    state.arrays(&mut arrays);
    exec::iterate(device, recorded, rounds, &mut arrays.0, at)
}
