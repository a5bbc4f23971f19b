//! Indexing: of local arrays, and of arrays in device memory.

use std::marker::PhantomData;
use std::sync::Arc;

use super::iterator::Source;
use super::methods::{Invocation, Method as M};
use super::resolution::DeviceDeref;
use super::tracer::with;
use super::{CapturedArray, Handle, Outcome, Receiver, Sym, Val};
use crate::Error;
use crate::element::{Number, Scalar, Type};
use crate::ir::{Atomic, Op, Root, Value};
use crate::layout::{Axes, Layout, Shape};

/// How the recording finds the elements of an array that it indexes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Array {
    /// The captures that hold its lengths. If it is a view, also the one that holds its offset, which its strides follow.
    Captured { extents: Axes<u32>, layout: Option<u32> },
    /// One axis, of this length.
    Line(Value),
    /// Only the `Func` that brought it indexes it.
    Inlined,
}

/// A captured array, in witnesses.
#[derive(Clone)]
pub struct ArrayRef<T, const N: usize>(PhantomData<T>);

/// An array that `mapidx!` may write, in witnesses.
#[derive(Clone)]
pub struct ArrayMut<T, const N: usize>(PhantomData<T>);

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be indexed by `{I}` in a device closure",
    note = "index with `usize`: `x[i]` for rank 1 and local arrays, `a[[i, j]]` for rank 2, and so on"
)]
pub trait Indexable<I> {
    type Item;

    fn index(array: Handle, index: Handle) -> Handle;
}

impl<T, const K: usize> Indexable<usize> for [T; K] {
    type Item = T;

    fn index(array: Handle, index: Handle) -> Handle {
        item_of_local(array, index.sym())
    }
}

/// Checks an index, and gives that item of a local array.
pub(super) fn item_of_local(array: Handle, index: Sym) -> Handle {
    array.item(index.check_below(Sym::bits(Scalar::U64, array.ty().part_count() as u64), None).select(index, 0))
}

/// What a function that takes `&Expr` or `&GpuArray` may be given.
#[diagnostic::on_unimplemented(message = "expected an array of `{T}` with rank {N}, found `{Self}`")]
pub trait Readable<T, const N: usize>: Sized + 'static {
    fn read_only(array: Val<Self>) -> Val<ArrayRef<T, N>> {
        Val::new(array.0)
    }
}

/// Refuses an array that starts as zero bytes, if those are no value of its elements.
pub(super) fn check_zero_is_value(ty: Type) {
    if let Some(why) = ty.bad_tag(crate::element::pack::as_bytes(&vec![0u8; ty.size()])) {
        with(|tracer| tracer.fail(Error::unsupported, &format!("this array would start as zeros, and {why}")));
    }
}

macro_rules! device_arrays {
    ($($array:ident),*) => {$(
        impl<T, const N: usize> Indexable<[usize; N]> for $array<T, N> {
            type Item = T;

            fn index(array: Handle, index: Handle) -> Handle {
                element(array, index)
            }
        }

        impl<T> Indexable<usize> for $array<T, 1> {
            type Item = T;

            fn index(array: Handle, index: Handle) -> Handle {
                element(array, index)
            }
        }

        impl<T: 'static, const N: usize> Readable<T, N> for $array<T, N> {}

        impl<T, const N: usize> DeviceDeref for $array<T, N> {}

        impl<T, const N: usize> Outcome for $array<T, N> {
            const ELEMENT: Option<Type> = None;
        }

        impl<T, const N: usize> Receiver for $array<T, N> {
            fn any() -> Self {
                $array(PhantomData)
            }
        }

        impl<T, const N: usize> $array<T, N> {
            pub fn shape(&self) -> [usize; N] {
                unreachable!("a witness never runs")
            }

            pub fn len(&self) -> usize {
                unreachable!("a witness never runs")
            }

            pub fn is_empty(&self) -> bool {
                unreachable!("a witness never runs")
            }
        }
    )*};
}

device_arrays!(ArrayRef, ArrayMut);

macro_rules! atomics {
    ($($method:ident),*) => {
        impl<T: Number, const N: usize> ArrayMut<T, N> {$(
            pub fn $method<I>(&self, _index: I, _value: T) -> T
            where
                Self: Indexable<I>,
            {
                unreachable!("a witness never runs")
            }
        )*}
    };
}

atomics!(atomic_add, atomic_min, atomic_max);

/// How the elements of a captured array lie.
pub(crate) struct ArrayView<'a> {
    pub ty: Type,
    pub shape: &'a Shape,
    /// `None` if they are dense, from the start of their buffer.
    pub layout: Option<&'a Layout>,
}

impl Handle {
    /// Lets the closure index `source`.
    pub(crate) fn array(source: CapturedArray, ArrayView { ty, shape, layout }: ArrayView) -> Handle {
        with(|tracer| {
            let mut known = tracer.sources.iter().zip(&tracer.arrays);
            if let Some(known) =
                known.position(|(it, array)| Arc::ptr_eq(&it.node, &source.node) && *array != Array::Inlined)
            {
                return Handle::Array(known as u32);
            }
            // A length that is visibly narrow lets the device's compiler compare indices in 32 bits.
            let extent = |&len: &usize| match u32::try_from(len) {
                Ok(len) => tracer.add_capture(&len, None),
                Err(_) => tracer.add_capture(&len, None),
            };
            let extents = shape.iter().map(extent).collect();
            let first = layout.map(|layout| tracer.add_capture(&layout.offset, None));
            for &stride in layout.iter().flat_map(|layout| layout.strides.iter()) {
                tracer.add_capture(&(stride as u64), None);
            }
            tracer.arrays.push(Array::Captured { extents, layout: first });
            tracer.builder.function.arrays.push(ty);
            tracer.sources.push(source);
            Handle::Array(tracer.sources.len() as u32 - 1)
        })
    }

    /// Forbids writing to an array. The macros see most attempts, but not one through a temporary.
    pub(crate) fn read_only(self) -> Handle {
        if let Handle::Array(array) = self {
            with(|tracer| tracer.read_only.push(array));
        }
        self
    }

    /// An array of `len` elements with no source.
    pub(super) fn line(ty: Type, len: Sym) -> Handle {
        with(|tracer| {
            tracer.arrays.push(Array::Line(len.0));
            tracer.builder.function.arrays.push(ty);
            Handle::Array(tracer.arrays.len() as u32 - 1)
        })
    }
}

/// The length of an axis. An array that failed to build has none, and the closure is thrown away.
pub(super) fn extent(array: u32, axis: usize) -> Sym {
    let len = with(|tracer| match tracer.arrays[array as usize] {
        Array::Captured { extents, .. } => extents.get(axis).map(|&k| tracer.read_capture(k)),
        Array::Line(len) => Some(len),
        Array::Inlined => unreachable!("it has no handle"),
    });
    len.map_or_else(|| Sym::zero(Type::U64), |len| Sym(len).cast(Scalar::U64))
}

/// An array's rank, and the capture that holds its offset if it is a view.
fn rank_and_layout(array: u32) -> (usize, Option<u32>) {
    with(|tracer| match tracer.arrays[array as usize] {
        Array::Captured { extents, layout } => (extents.len(), layout),
        Array::Line(_) | Array::Inlined => (1, None),
    })
}

/// Checks an index, and gives its offset, which is 0 if it is out of bounds.
fn locate(array: u32, index: Handle) -> Sym {
    let indices = match (!matches!(index, Handle::Unit)).then(|| index.sym()) {
        None => Vec::new(),
        Some(index) if index.ty().part_count() == 0 => vec![index],
        Some(index) => (0..index.ty().part_count()).map(|axis| index.part(axis)).collect(),
    };
    let (_, layout) = rank_and_layout(array);
    let captured = |k: u32| Sym(with(|tracer| tracer.read_capture(k)));
    let start = layout.map(captured).or(indices.first().copied());
    let (mut ok, mut offset) = (Sym::boolean(true), start.unwrap_or_else(|| Sym::zero(Type::U64)));
    for (axis, &index) in indices.iter().enumerate() {
        let len = extent(array, axis);
        ok = ok & index.check_below(len, (indices.len() > 1).then_some(axis));
        match layout {
            Some(first) => offset = offset + index * captured(first + 1 + axis as u32),
            None if axis > 0 => offset = offset * len + index,
            None => {}
        }
    }
    ok.select(offset, 0)
}

pub(crate) fn element(array: Handle, index: Handle) -> Handle {
    let Handle::Array(array) = array else { unreachable!("the witness is an array") };
    Handle::at(Root::Element { array, offset: locate(array, index).0 }.into())
}

/// The element at an offset that the caller keeps inside the array.
#[cfg(feature = "linalg")]
pub(crate) fn element_unchecked(array: Handle, offset: Sym) -> Handle {
    let Handle::Array(array) = array else { unreachable!("only an array has elements") };
    Handle::at(Root::Element { array, offset: offset.0 }.into())
}

/// Updates an element, and gives what it was.
pub(crate) fn atomic(op: Atomic, array: Handle, index: impl Into<Handle>, value: Sym) -> Sym {
    let Handle::Array(array) = array else { unreachable!("the witness is an array") };
    Sym::define(value.ty(), Op::Atomic { op, array, offset: locate(array, index.into()).0, value: value.0 })
}

/// `[]`, the index of an array of rank 0.
pub fn no_indices() -> Val<[usize; 0]> {
    Val::new(Handle::Unit)
}

/// A method of an array in device memory.
pub(super) fn trace(call: Invocation) -> Option<Handle> {
    let [Handle::Array(array), args @ ..] = call.args else { unreachable!("the witness is an array") };
    let (array, name) = (*array, call.method.name());
    let lengths = || (0..rank_and_layout(array).0).map(|axis| extent(array, axis));
    let len = || lengths().reduce(|a, b| a * b).unwrap_or_else(|| Sym::bits(Scalar::U64, 1));
    let atomic = |op| {
        if with(|tracer| tracer.is_on_host()) {
            let advice = "outside one nothing races, so assign to the element";
            with(|tracer| {
                tracer.fail(Error::unsupported, &format!("`{name}` works only inside a `par_for`; {advice}"))
            });
        }
        atomic(op, Handle::Array(array), args[0], args[1].sym())
    };
    let value = match call.method {
        M::clone => return Some(call.args[0].copy()),
        M::iter => return Some(Source::items(call.args[0], false).into()),
        M::shape => Sym::make(call.result(), (0..call.result().part_count()).map(|axis| extent(array, axis))),
        M::len => len(),
        M::is_empty => len().eq(0),
        M::atomic_add => atomic(Atomic::Add),
        M::atomic_min => atomic(Atomic::Min),
        M::atomic_max => atomic(Atomic::Max),
        _ => return None,
    };
    Some(value.into())
}
