//! Writing to arrays without disturbing the clones and expressions that share their memory.

use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::GpuArray;
use super::make::check_length;
use crate::device::Terms;
use crate::element::for_tuples;
use crate::error::{Caller, place};
use crate::exec::{self, Destination};
use crate::expr::{check_captures, index_argument, index_types, node_on};
use crate::graph::tape::{Keeping, Operation};
use crate::graph::{Node, NodeKind, Selection, check_same_device};
use crate::layout::{Layout, Shape};
use crate::trace::{Append, Args, ArrayMut, Closure, Handle, Val};
use crate::{Buffer, Context, Element, Error, Few, Operand, Rank, Result, SliceIndices, Slices};

/// `source`, broadcast to the shape of the `kind` of destination.
#[inline]
pub(super) fn filling(source: Arc<Node>, shape: Shape, kind: &str, at: Caller) -> Result<Arc<Node>> {
    source.check()?;
    if !source.shape.fits(&shape) {
        let shapes = format!("{:?} to {kind} of shape {shape:?} ({})", source.shape, place(at));
        return Err(Error::shape(format!("cannot assign {shapes}: it does not broadcast to that shape")));
    }
    if source.shape == shape { Ok(source) } else { Node::broadcast_to(&source, shape, at) }
}

fn assign_selection(destination: &mut dyn Destination, part: &Selection, source: Arc<Node>, at: Caller) -> Result<()> {
    let write = |destination: &mut (dyn Destination + '_), source| {
        if !part.windows.is_empty() {
            return super::indexed::assign_indexed(destination, part.clone(), source, at);
        }
        let target = Layout::dense(&destination.node().shape).walk(&part.walks, part.shape.len());
        assign_part(destination, (part.shape, target), source, at)
    };
    destination.write_tracked(source, || (part.shape, Operation::Write(part.clone())), write, at)
}

/// Writes `source` to the elements of `shape` that lie at `target`.
pub(crate) fn assign_part(
    destination: &mut dyn Destination,
    (shape, target): (Shape, Layout),
    source: Arc<Node>,
    at: Caller,
) -> Result<()> {
    let root = filling(source, shape, "a slice", at)?;
    destination.check_writable(at)?;
    let whole = destination.node().shape;
    if shape.count() == 0 {
        return destination.device().check_not_lost();
    }
    if shape.count() < whole.count() {
        return exec::write_part(destination, &target, root, at);
    }
    // It is all of the array, though some axes may be reversed.
    let reversed = (0..shape.len()).filter(|&axis| target.strides[axis] < 0);
    let in_order = reversed.fold(root, |root, axis| Node::stretch(&root, axis, shape[axis] - 1, -1, shape[axis]));
    let source = Node::reshape(&in_order, whole, at)?;
    drop(in_order);
    assign_nodes(&mut [destination], smallvec::smallvec![source], at)
}

fn assign_nodes(destinations: &mut [&mut dyn Destination], sources: Few<Arc<Node>>, at: Caller) -> Result<()> {
    let mut roots = Few::<Arc<Node>>::new();
    for (destination, source) in destinations.iter().zip(sources) {
        check_same_device(destinations[0].device(), destination.device(), at)?;
        destination.check_writable(at)?;
        let root = filling(source, destination.node().shape, "an array", at)?;
        // Each array gets memory that nothing else holds.
        let has_memory = root.in_memory().is_some() || matches!(root.kind, NodeKind::Remembered(_));
        let is_shared = has_memory || roots.iter().any(|other| Arc::ptr_eq(other, &root));
        roots.push(if is_shared { Node::copy(&root) } else { root });
    }
    if !roots.iter().any(|root| root.is_tracked()) {
        return exec::assign(destinations, roots, at);
    }
    let _keeping = Keeping::begin();
    exec::assign(destinations, roots.clone(), at)?;
    destinations.iter().zip(&roots).for_each(|(array, root)| array.node().note(&[root], at, || Operation::Same));
    Ok(())
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    /// Overwrites every element with `source`, broadcast to this array's shape.
    ///
    /// `source` may be an expression of this array, and is read as it was before: in place where each
    /// element reads only itself, as in `y.assign(2.0 * &x + &y)`, and otherwise into fresh memory.
    /// This does not wait for the device. If it returns an error, the array is unchanged.
    #[track_caller]
    pub fn assign(&mut self, source: impl Operand<C, Element = T>) -> Result<()> {
        assign((self,), (source,))
    }

    /// Overwrites a part of the array with `source`, broadcast to its shape: `y.assign_slice(s![0, ..], 1.0)`.
    ///
    /// `source` may be an expression of this array, and is read as it was before: in place where each element
    /// reads only itself or what is not written, and otherwise through a temporary no larger than the part, or into
    /// fresh memory for half of the array or more. An expression of the array that is still alive keeps only the part
    /// that is overwritten. If a clone shares the array, all of it is copied first.
    /// This does not wait for the device. If it returns an error, the array is unchanged.
    #[track_caller]
    pub fn assign_slice<const R: usize>(
        &mut self,
        slices: Slices<Rank<N>, Rank<R>, impl SliceIndices>,
        source: impl Operand<C, Element = T>,
    ) -> Result<()> {
        let at = Location::caller();
        let device = self.context.device();
        let (source, part) = (node_on(device, source, at)?, slices.of(&self.node.shape, device, at)?);
        assign_selection(self, &part, source, at)
    }

    /// Overwrites every element from `data`, which is in row-major order and has as many.
    #[track_caller]
    pub fn copy_from(&mut self, data: &[T]) -> Result<()> {
        check_length(&self.node.shape, data.len(), Location::caller())?;
        self.destination().check_not_outside_loop(Location::caller())?;
        if self.storage.is_lent(Terms::Write) {
            self.destination().unshare(0, Location::caller())?;
        }
        if self.destination().is_alone(0) {
            return self.storage.write(data);
        }
        let storage = self.storage.replacement()?;
        storage.write(data)?;
        self.destination().replace(Arc::new(storage));
        Ok(())
    }

    /// The array's memory, for writing. If a clone or an expression shares it, it is copied first.
    ///
    /// To put an array over another buffer, use [`from_buffer`](GpuArray::from_buffer), not this reference.
    #[track_caller]
    pub fn buffer_mut(&mut self) -> Result<&mut B> {
        self.destination().unshare(0, Location::caller())?;
        Ok(&mut self.buffer)
    }
}

/// A tuple of up to twelve `&mut GpuArray`, which [`assign`] can write from the tuple of operands `S`.
/// Only gpuarray implements this trait.
pub trait AssignAll<S> {
    #[doc(hidden)]
    #[track_caller]
    fn assign_all(self, sources: S) -> Result<()>;
}

/// A mutable array that can be written from the operand `O`.
pub trait Accepts<O> {
    fn node_of(&self, operand: O, at: Caller) -> Result<Arc<Node>>;
}

impl<T: Element, const N: usize, B: Buffer, C: Context, O: Operand<C, Element = T>> Accepts<O>
    for GpuArray<T, N, B, C>
{
    fn node_of(&self, operand: O, at: Caller) -> Result<Arc<Node>> {
        node_on(self.context.device(), operand, at)
    }
}

macro_rules! assign_all {
    ($($ty:ident $source:ident $k:tt),+) => {
        #[allow(private_bounds)]
        impl<$($ty: Accepts<$source> + Destination, $source),+> AssignAll<($($source,)+)> for ($(&mut $ty,)+) {
            fn assign_all(self, sources: ($($source,)+)) -> Result<()> {
                let at = Location::caller();
                let nodes = smallvec::smallvec![$(self.$k.node_of(sources.$k, at)?),+];
                assign_nodes(&mut [$(self.$k),+], nodes, at)
            }
        }
    };
}
for_tuples!(assign_all);

/// Overwrites several arrays at once: `gpuarray::assign((&mut a, &mut b), (ea, eb))`.
///
/// Every right side is read before any array is written, and arrays of one shape are written by one
/// kernel. Otherwise each pair behaves as [`GpuArray::assign`] does.
#[track_caller]
pub fn assign<D: AssignAll<S>, S>(destinations: D, sources: S) -> Result<()> {
    destinations.assign_all(sources)
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    pub(super) fn destination(&mut self) -> &mut dyn Destination {
        self
    }
}

/// A call of `mapidx!` in the making. `A` is the tuple of its closure's parameters so far.
pub struct Indexed<'a, A, const N: usize> {
    shape: [usize; N],
    arrays: Vec<&'a mut dyn Destination>,
    params: PhantomData<A>,
}

impl<const N: usize> Indexed<'_, ([usize; N],), N> {
    /// Starts with the shape to run over.
    pub fn over(shape: [usize; N]) -> Self {
        Indexed { shape, arrays: Vec::new(), params: PhantomData }
    }
}

impl<'a, A, const N: usize> Indexed<'a, A, N> {
    /// Adds an array that the closure may write.
    pub fn and<T: Element, const M: usize, B: Buffer, C: Context>(
        mut self,
        array: &'a mut GpuArray<T, M, B, C>,
    ) -> Indexed<'a, A::Longer, N>
    where
        A: Append<ArrayMut<T, M>>,
    {
        self.arrays.push(array);
        Indexed { shape: self.shape, arrays: self.arrays, params: PhantomData }
    }

    /// Traces the closure and submits it. Its value, such as an atomic operation's, is ignored.
    #[track_caller]
    pub fn run<R>(mut self, body: &mut dyn FnMut(Args<A>) -> Val<R>) -> Result<()> {
        run_indexed(&self.shape, &mut self.arrays, &mut |args| _ = body(Args::from_handles(args)), Location::caller())
    }
}

fn run_indexed(
    shape: &[usize],
    arrays: &mut [&mut dyn Destination],
    body: &mut dyn FnMut(&[Handle]),
    at: Caller,
) -> Result<()> {
    let (shape, device) = (Shape::new(shape, at)?, arrays[0].device().clone());
    arrays.iter().try_for_each(|array| array.check_writable(at))?;
    arrays.iter_mut().try_for_each(|array| array.unshare(0, at))?;
    let closure = Closure::trace_effects(&index_types(&shape), at, |indices| {
        let arrays = arrays.iter().map(|array| array.node().capture(array.device()));
        body(&[index_argument(indices, &shape)].into_iter().chain(arrays).collect::<Few<_>>());
    });
    let closure = check_captures(closure, &device, at)?;
    for (array, number) in arrays.iter().zip(0..) {
        if let Err(refusal) = array.storage().check_readable()
            && closure.function.reads_array(number)
        {
            return Err(refusal);
        }
    }
    let written: Few<_> = arrays.iter().map(|array| array.storage()).collect();
    if closure.function.summary.prints {
        return exec::run_printing(&device, &closure, &written, &|closure| Node::tabulate(shape, closure, at), at);
    }
    let root = Node::tabulate(shape, closure, at)?;
    if shape.count() == 0 {
        return device.check_not_lost();
    }
    exec::update(&device, &root, &written, at)
}
