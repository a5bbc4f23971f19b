//! The calls that run an expression.

use std::panic::Location;
use std::sync::Arc;

use super::operand::for_arrays;
use crate::element::{for_tuples, pack};
use crate::error::place;
use crate::graph::{Node, NodeKind, check_same_device, packed};
use crate::plan::Plan;
use crate::runtime::{Storage, execute};
use crate::{Buffer, Context, Device, Element, Error, Expr, GpuArray, Result, lock};

/// Submits the work that `roots` need, as one plan, and hands that to `take` for its results.
#[inline]
fn store<R>(device: &Device, roots: &[&Arc<Node>], take: impl FnOnce(&Plan) -> R) -> Result<R> {
    roots.iter().try_for_each(|root| root.check())?;
    let mut plan = Plan::new(roots);
    execute(device, &mut plan)?;
    Ok(take(&plan))
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    pub(super) fn stored(&self) -> Result<Arc<Storage>> {
        store(self.context.device(), &[&self.node], |plan| plan.result(0))
    }

    /// Computes the expression into an array. A whole array, reshaped or reinterpreted or not, shares its memory.
    ///
    /// This does not wait for the device, so a fault in a closure comes out when the result is read.
    pub fn eval(&self) -> Result<GpuArray<T, N, C::Buffer, C>> {
        Ok(self.as_array(self.stored()?))
    }

    /// Computes the expression and brings it to the host, in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.stored()?.read_all()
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
        self.stored()?.read(0, out)
    }

    /// Describes how the expression would run, without running it: its steps with the bytes that each
    /// moves, the kernels that they would launch, and their source. The text is for people, and may change.
    pub fn explain(&self) -> Result<String> {
        self.node.check()?;
        Plan::new(&[&self.node]).explain(self.context.device())
    }

    fn as_array(&self, storage: Arc<Storage>) -> GpuArray<T, N, C::Buffer, C> {
        GpuArray::from_storage(self.context.clone(), self.node.shape, storage)
    }
}

impl<T: Element, C: Context> Expr<T, 0, C> {
    /// Computes the one element and brings it to the host.
    pub fn get(&self) -> Result<T> {
        self.node.check()?;
        let (device, mut value) = (self.context.device(), [pack::zeroed()]);
        if let NodeKind::Remembered(known) = &self.node.kind
            && let NodeKind::Uniform(bytes) = &lock(known).kind
        {
            device.check_not_lost()?;
            return Ok(pack::unpack(bytes));
        }
        let mut plan = Plan::new(&[&self.node]);
        let result = plan.results[0];
        if plan.slots[result].storage.is_some() {
            return plan.result(0).read(0, &mut value).map(|()| value[0]);
        }
        // A mailbox is only lent, so it is the value that is remembered.
        plan.slots[result].storage = Some(Arc::new(Storage::mailbox(device, T::TYPE)?));
        plan.remembered.retain(|&(_, slot)| slot != result);
        execute(device, &mut plan)?;
        plan.result(0).read(0, &mut value)?;
        self.node.remember(NodeKind::Uniform(packed(&value[0])));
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
                self.as_array(storage)
            }
        }
    };
}
for_arrays!(evaluable);

/// A tuple of up to twelve expressions, which [`eval`] runs together. Only gpuarray implements this trait.
pub trait EvalAll {
    /// The tuple of their arrays.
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
                let device = self.0.root().1;
                $(check_same_device(device, self.$k.root().1, Location::caller())?;)+
                store(device, &[$(self.$k.root().0),+], |plan| ($(self.$k.to_array(plan.result($k)),)+))
            }
        }
    };
}
for_tuples!(eval_all);

/// Computes a tuple of expressions as one plan, and gives the tuple of their arrays.
///
/// Results of one shape come from one kernel, which computes what they share once, and reductions
/// over one shape and axis share one pass: `gpuarray::eval((x.mean(), x.var(0.0)))` reads `x` once.
#[track_caller]
pub fn eval<E: EvalAll>(expressions: E) -> Result<E::Arrays> {
    expressions.eval_all()
}
