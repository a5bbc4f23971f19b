//! The calls that run an expression.

use std::panic::Location;
use std::sync::Arc;

use super::operand::for_arrays;
use crate::device::{Storage, check_not_recording};
use crate::element::{for_tuples, pack};
use crate::error::place;
use crate::graph::tape::{Keeping, Operation};
use crate::graph::{Node, NodeKind, check_same_device};
use crate::layout::Shape;
use crate::{Buffer, Context, Device, Element, Error, Expr, GpuArray, Pending, Result, exec};

const READING: &str = "bring an array to the host";

impl Node {
    /// The memory that holds a node's elements in order, and where they start, if some does.
    pub(super) fn in_one_piece(self: &Arc<Node>) -> Option<(Arc<Storage>, usize)> {
        let known = self.remembered();
        let (array, layout) = known.as_ref().unwrap_or(self).in_memory()?;
        (layout.is_contiguous(&self.shape) && self.cut().is_none()).then(|| Some((array.storage()?, layout.offset)))?
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    #[track_caller]
    pub(crate) fn stored(&self) -> Result<Arc<Storage>> {
        exec::store_one(self.context.device(), &self.node, Some(Location::caller()))
    }

    /// Memory that holds the elements in order, and where they start. A run of an array is used where it lies.
    #[track_caller]
    pub(crate) fn in_one_piece(&self) -> Result<(Arc<Storage>, usize)> {
        check_not_recording(READING, Some(Location::caller()))?;
        match self.node.in_one_piece() {
            Some(piece) => Ok(piece),
            None => Ok((self.stored()?, 0)),
        }
    }

    /// Computes the expression into an array. A whole array, reshaped or reinterpreted or not, shares its memory.
    ///
    /// This does not wait for the device, so a fault in a closure comes out when the result is read.
    #[track_caller]
    pub fn eval(&self) -> Result<GpuArray<T, N, C::Buffer, C>> {
        self.eval_in(&self.context)
    }

    /// The same, for another context of the same device.
    #[track_caller]
    pub(crate) fn eval_in<D: Context>(&self, context: &D) -> Result<GpuArray<T, N, D::Buffer, D>> {
        let _keeping = Keeping::begin();
        Ok(self.as_array(context, self.stored()?))
    }

    /// Computes the expression and brings it to the host, in row-major order.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (storage, first) = self.in_one_piece()?;
        storage.read_vec(first, self.node.shape.count())
    }

    /// Starts what [`to_vec`](Expr::to_vec) does, on the current stream, and returns without waiting for it.
    ///
    /// The values are those that the expression has now, whatever is written later. A fault comes out of the
    /// [`Pending`]. Until that is ready it shares the memory that it reads, as a clone would.
    #[track_caller]
    pub fn read_async(&self) -> Result<Pending<Vec<T>>> {
        check_not_recording(READING, Some(Location::caller()))?;
        self.node.check().and(self.node.check_not_cut(Location::caller()))?;
        let (device, len) = (self.context.device(), self.node.shape.count());
        if device.abilities().runs_on_host && self.node.in_memory().is_none() {
            // This backend computes on the thread that asks it to.
            let (expr, check) = (self.clone(), device.check_not_lost());
            return check.and_then(|()| Pending::start(device, move || expr.to_vec()));
        }
        // A part of an array is copied on the device, so that a write to the array need not copy all of it.
        let where_it_lies = self.node.in_one_piece().filter(|(storage, _)| storage.check_readable().is_err());
        let (storage, first) = match where_it_lies {
            Some(piece) => piece,
            None => (self.stored()?, 0),
        };
        Pending::after(storage, move |storage| storage.read_vec(first, len))
    }

    /// Computes the expression into `out`, in row-major order. `out` must have as many elements.
    #[track_caller]
    pub fn copy_to(&self, out: &mut [T]) -> Result<()> {
        self.node.check()?;
        let (shape, len) = (self.node.shape, out.len());
        if shape.count() != len {
            let what = format!("{shape:?} to a slice of {len} ({})", place(Location::caller()));
            return Err(Error::shape(format!("cannot copy {what}: it has {} elements", shape.count())));
        }
        let (storage, first) = self.in_one_piece()?;
        storage.read(first, out)
    }

    /// Describes how the expression would run, without running it: its steps, with the source lines and
    /// the bytes of each and why it is not fused into the next, and then their kernels. The text is for people, and may change.
    pub fn explain(&self) -> Result<String> {
        exec::explain(self.context.device(), &self.node)
    }

    #[track_caller]
    fn as_array<D: Context>(&self, context: &D, storage: Arc<Storage>) -> GpuArray<T, N, D::Buffer, D> {
        let array = GpuArray::from_storage(context.clone(), self.node.shape, storage);
        array.node.note(&[&self.node], Location::caller(), || Operation::Same);
        array
    }
}

impl<T: Element, C: Context> Expr<T, 0, C> {
    /// Computes the one element and brings it to the host.
    #[track_caller]
    pub fn get(&self) -> Result<T> {
        check_not_recording(READING, Some(Location::caller()))?;
        self.node.check()?;
        let (device, at, mut value) = (self.context.device(), Location::caller(), [pack::zeroed()]);
        if let NodeKind::Uniform(words) = &self.node.remembered().as_ref().unwrap_or(&self.node).kind {
            device.check_not_lost()?;
            return pack::unpack(words.as_flattened());
        }
        let computed = || exec::store_for_reading(device, &self.node, at).map(|readback| (readback, 0));
        let (storage, first) = self.node.in_one_piece().map_or_else(computed, Ok)?;
        storage.read(first, &mut value)?;
        // A readback buffer is only lent, so it is the value that is remembered.
        self.node.remember(Node::uniform(Shape::default(), &value[0]));
        Ok(value[0])
    }
}

/// An expression or array, by value or reference.
pub trait Evaluable {
    type Array;

    fn root(&self) -> (&Arc<Node>, &Device);

    fn to_array(&self, storage: Arc<Storage>) -> Self::Array;
}

macro_rules! evaluable {
    ([$($buffer:tt)*] $array:ty) => {
        impl<T: Element, const N: usize, $($buffer)* C: Context> Evaluable for $array {
            type Array = GpuArray<T, N, C::Buffer, C>;

            fn root(&self) -> (&Arc<Node>, &Device) {
                (&self.node, self.context.device())
            }

            fn to_array(&self, storage: Arc<Storage>) -> Self::Array {
                self.as_array(&self.context, storage)
            }
        }
    };
}
for_arrays!(evaluable);

/// A tuple of up to twelve expressions, or an array or `Vec` of them, which [`eval`] runs together. Only gpuarray implements this trait.
pub trait EvalAll {
    /// Their arrays, in a collection of the same kind.
    type Arrays;

    #[doc(hidden)]
    #[track_caller]
    fn eval_all(self) -> Result<Self::Arrays>;
}

macro_rules! eval_all {
    ($($ty:ident $_other:ident $k:tt),+) => {
        impl<$($ty: Evaluable),+> EvalAll for ($($ty,)+) {
            type Arrays = ($($ty::Array,)+);

            fn eval_all(self) -> Result<Self::Arrays> {
                let (device, _keeping) = (self.0.root().1, Keeping::begin());
                $(check_same_device(device, self.$k.root().1, Location::caller())?;)+
                let stored = exec::store(device, &[$(self.$k.root().0),+], Some(Location::caller()))?;
                Ok(($(self.$k.to_array(stored[$k].clone()),)+))
            }
        }
    };
}
for_tuples!(eval_all);

#[track_caller]
fn eval_each<E: Evaluable>(expressions: &[E]) -> Result<Vec<E::Array>> {
    let (Some(first), at) = (expressions.first(), Location::caller()) else { return Ok(Vec::new()) };
    let (device, _keeping) = (first.root().1, Keeping::begin());
    expressions.iter().try_for_each(|it| check_same_device(device, it.root().1, at))?;
    let stored = exec::store(device, &expressions.iter().map(|it| it.root().0).collect::<Vec<_>>(), Some(at))?;
    Ok(expressions.iter().zip(stored).map(|(it, storage)| it.to_array(storage)).collect())
}

impl<E: Evaluable> EvalAll for Vec<E> {
    type Arrays = Vec<E::Array>;

    fn eval_all(self) -> Result<Self::Arrays> {
        eval_each(&self)
    }
}

impl<E: Evaluable, const K: usize> EvalAll for [E; K] {
    type Arrays = [E::Array; K];

    fn eval_all(self) -> Result<Self::Arrays> {
        let mut arrays = eval_each(&self)?.into_iter();
        Ok(std::array::from_fn(|_| arrays.next().expect("each expression has an array")))
    }
}

/// Computes a tuple, array or `Vec` of expressions as one plan, and gives their arrays.
///
/// Results of one shape come from one kernel, which computes what they share once, and reductions
/// over one shape and axis share one pass: `gpuarray::eval((x.mean(), x.var(0.0)))` reads `x` once.
#[track_caller]
pub fn eval<E: EvalAll>(expressions: E) -> Result<E::Arrays> {
    expressions.eval_all()
}
