//! `s![..]`, and what it builds.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::sync::Arc;

use crate::error::{Caller, place};
use crate::expr::for_arrays;
use crate::graph::{Node, Selection, Window, check_same_device};
use crate::layout::{Axes, MAX_RANK, Shape, Walk};
use crate::sealed::Sealed;
use crate::{Buffer, Context, Device, Error, Expr, GpuArray, Integer, JoinRank, Raise, Rank, Result};

/// Describes a slice, with one entry for each axis, in ndarray's syntax: `s![1..-1, ..;-2, 3]`.
///
/// - An index, `3`, picks one place and drops the axis.
/// - A range of any of Rust's kinds keeps the axis. One that ends before it starts is empty.
/// - `range;step` takes every `step`th place. A negative step starts from the range's end, so `1..4;-2` is 3, 1.
/// - An index may also be an integer array or expression of rank 0, whose value stays on the device: `s![step + 1, ..]`.
///   If that is negative, or past the end, it is a fault.
/// - [`NewAxis`] adds an axis of length 1, and stands for none of the source's.
///
/// Negative numbers count from the end. A number past either end is an error, and is never clamped.
#[macro_export]
macro_rules! s {
    ($($entry:expr $(; $step:expr)?),* $(,)?) => {
        match $crate::Slices::of_nothing() {
            #[allow(clippy::reversed_empty_ranges)]
            slices => slices$(.and($crate::__macros::Entry::new($entry)$(.step($step))?))*,
        }
    };
}

/// In [`s!`], a new axis of length 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// A slice from [`s!`], which takes the [`Rank`] `I` to the `Rank` `O`. It is `Copy` unless some index is on the device.
#[derive(Clone, Copy)]
pub struct Slices<I, O, D = ()> {
    /// Each axis of the source has an entry, and so may each of the result.
    entries: [Pick; 2 * MAX_RANK],
    len: usize,
    on_device: D,
    ranks: PhantomData<(I, O)>,
}

/// The indices of a slice that are on the device, in order.
#[derive(Clone)]
pub struct OnDevice(Vec<(Arc<Node>, Device)>);

/// What a [`Slices`] holds of indices on the device: `()` if it has none. Sealed.
pub trait SliceIndices: Sealed {
    #[doc(hidden)]
    fn on_device(&self) -> &[(Arc<Node>, Device)];
}

impl Sealed for () {}

impl SliceIndices for () {
    #[inline]
    fn on_device(&self) -> &[(Arc<Node>, Device)] {
        &[]
    }
}

impl Sealed for OnDevice {}

impl SliceIndices for OnDevice {
    fn on_device(&self) -> &[(Arc<Node>, Device)] {
        &self.0
    }
}

impl<I, O, D> fmt::Debug for Slices<I, O, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.entries[..self.len]).finish()
    }
}

/// Any index or step that can be written. It is packed, since a slice is copied several times in each statement.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(Rust, packed)]
pub struct Signed {
    is_negative: bool,
    size: usize,
}

impl Signed {
    const fn of(number: i128) -> Signed {
        Signed { is_negative: number < 0, size: number.unsigned_abs() as usize }
    }
}

/// What an entry of `s!` does with its axis.
#[derive(Clone, Copy, Debug)]
pub enum Pick {
    Index(Signed),
    OnDevice,
    Range(Span),
    NewAxis,
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: Signed,
    end: Option<Signed>,
    inclusive: bool,
    step: Signed,
}

/// The integers that ndarray slices with.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be used in a slice", note = "use `usize`, `isize` or `i32`")]
pub trait Index: Copy {
    fn wide(self) -> Signed;
}

macro_rules! indices {
    ($($ty:ty),*) => {$(
        impl Index for $ty {
            #[inline(always)]
            fn wide(self) -> Signed {
                Signed::of(self as i128)
            }
        }
    )*};
}
indices!(usize, isize, i32);

/// A range of any kind, of `usize`, `isize` or `i32`. Negative ends count from the end of the axis. Sealed.
pub trait AxisRange: Sealed {
    #[doc(hidden)]
    fn span(self) -> Span;
}

/// An entry of `s!`, with the ranks that it makes of the `I` and `O` before it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used in `s!`",
    note = "use an index, a range, `NewAxis`, or an integer array of rank 0"
)]
pub trait Entered<I, O> {
    type In;
    type Out;
    /// What the slice holds of indices on the device, if it held `D` before.
    type Indices<D>;

    fn pick<D: SliceIndices>(self, before: D) -> (Pick, Self::Indices<D>);
}

macro_rules! index_on_device {
    ([$($buffer:tt)*] $array:ty) => {
        impl<T: Integer, const N: usize, $($buffer)* C: Context, I: Raise, O> Entered<I, O> for $array
        where
            Self: JoinRank<Rank<0>, Out = Rank<0>>,
        {
            type In = I::Out;
            type Out = O;
            type Indices<D> = OnDevice;

            fn pick<D: SliceIndices>(self, before: D) -> (Pick, OnDevice) {
                let mut all = OnDevice(before.on_device().to_vec());
                all.0.push((self.node.clone(), self.context.device().clone()));
                (Pick::OnDevice, all)
            }
        }
    };
}
for_arrays!(index_on_device);

impl<X: Index, I: Raise, O> Entered<I, O> for X {
    type In = I::Out;
    type Out = O;
    type Indices<D> = D;

    fn pick<D>(self, before: D) -> (Pick, D) {
        (Pick::Index(self.wide()), before)
    }
}

impl<I, O: Raise> Entered<I, O> for NewAxis {
    type In = I;
    type Out = O::Out;
    type Indices<D> = D;

    fn pick<D>(self, before: D) -> (Pick, D) {
        (Pick::NewAxis, before)
    }
}

macro_rules! ranges {
    ($([$($index:ident)?] $ty:ty, |$range:pat_param| $span:expr;)*) => {$(
        impl<$($index)?> Sealed for $ty {}

        impl<$($index: Index)?> AxisRange for $ty {
            fn span(self) -> Span {
                let $range = self;
                $span
            }
        }

        impl<I: Raise, O: Raise, $($index: Index)?> Entered<I, O> for $ty {
            type In = I::Out;
            type Out = O::Out;
            type Indices<D> = D;

            fn pick<D>(self, before: D) -> (Pick, D) {
                (Pick::Range(self.span()), before)
            }
        }
    )*};
}

const ALL: Span = Span { start: Signed::of(0), end: None, inclusive: false, step: Signed::of(1) };

ranges! {
    [] RangeFull, |_| ALL;
    [] Span, |span| span;
    [X] Range<X>, |range| Span { start: range.start.wide(), end: Some(range.end.wide()), ..ALL };
    [X] RangeFrom<X>, |range| Span { start: range.start.wide(), ..ALL };
    [X] RangeTo<X>, |range| Span { end: Some(range.end.wide()), ..ALL };
    [X] RangeInclusive<X>, |range| Span { inclusive: true, ..(*range.start()..*range.end()).span() };
    [X] RangeToInclusive<X>, |range| Span { inclusive: true, ..(..range.end).span() };
}

/// An entry of `s!`, before its step.
pub struct Entry<E>(E);

impl<E> Entry<E> {
    pub fn new(entry: E) -> Entry<E> {
        Entry(entry)
    }
}

impl<E: AxisRange> Entry<E> {
    pub fn step(self, step: impl Index) -> Entry<Span> {
        Entry(Span { step: step.wide(), ..self.0.span() })
    }
}

#[doc(hidden)]
impl Slices<Rank<0>, Rank<0>> {
    #[inline(always)]
    pub fn of_nothing() -> Self {
        Slices { entries: [Pick::NewAxis; 2 * MAX_RANK], len: 0, on_device: (), ranks: PhantomData }
    }
}

impl<I, O, D: SliceIndices> Slices<I, O, D> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn and<E: Entered<I, O>>(mut self, entry: Entry<E>) -> Slices<E::In, E::Out, E::Indices<D>> {
        let (pick, on_device) = entry.0.pick(self.on_device);
        self.entries[self.len] = pick;
        Slices { entries: self.entries, len: self.len + 1, on_device, ranks: PhantomData }
    }

    /// This slice of a shape that has the rank `I`, on `device`.
    #[inline(always)]
    pub(crate) fn of(&self, source: &Shape, device: &Device, at: Caller) -> Result<Selection> {
        let (mut shape, mut walks, mut windows) = (Shape::default(), Axes::default(), Vec::new());
        let on_device = self.on_device.on_device();
        for entry in &self.entries[..self.len] {
            match entry {
                Pick::NewAxis => shape.push(1),
                Pick::Index(index) => walks.push(Walk::fixed(place_of(*index, true, source, walks.len(), at)?)),
                Pick::OnDevice => {
                    let (index, its_device) = &on_device[windows.len()];
                    index.check().and_then(|()| check_same_device(device, its_device, at))?;
                    windows.push(Window { axis: walks.len(), start: index.clone(), len: 1 });
                    walks.push(Walk::fixed(0));
                }
                Pick::Range(span) => {
                    let (start, step, len) = span.along(source, walks.len(), at)?;
                    walks.push(Walk { start, step, with: shape.len() });
                    shape.push(len);
                }
            }
        }
        Ok(Selection { shape, walks, windows })
    }
}

#[cold]
fn refused(why: &str, shape: &Shape, axis: usize, at: Caller) -> Error {
    Error::shape(format!("cannot slice axis {axis} of shape {shape:?} ({}): {why}", place(at)))
}

#[cold]
fn out_of_bounds(Signed { is_negative, size }: Signed, shape: &Shape, axis: usize, at: Caller) -> Error {
    let sign = if is_negative { "-" } else { "" };
    refused(&format!("index {sign}{size} is out of bounds for length {}", shape[axis]), shape, axis, at)
}

/// An index counted from the start. Unless it names an `element` it may be the axis's length.
#[inline(always)]
fn place_of(index: Signed, element: bool, shape: &Shape, axis: usize, at: Caller) -> Result<usize> {
    let Signed { is_negative, size } = index;
    let place = if is_negative { shape[axis].checked_sub(size) } else { Some(size) };
    match place {
        Some(place) if place < shape[axis] || place == shape[axis] && !element => Ok(place),
        _ => Err(out_of_bounds(index, shape, axis, at)),
    }
}

impl Span {
    /// The first place that it takes along `axis`, its step, and how many it takes.
    #[inline(always)]
    pub(crate) fn along(&self, shape: &Shape, axis: usize, at: Caller) -> Result<(usize, isize, usize)> {
        let Signed { is_negative: is_backwards, size: step } = self.step;
        if step == 0 {
            return Err(refused("the step is 0", shape, axis, at));
        }
        let start = place_of(self.start, false, shape, axis, at)?;
        let end = match self.end {
            None => shape[axis],
            // The element after one that is counted from the end may be the first, or past the last.
            Some(last) if self.inclusive && last.is_negative && last.size - 1 <= shape[axis] => {
                shape[axis] - (last.size - 1)
            }
            Some(end) => place_of(end, self.inclusive, shape, axis, at)? + usize::from(self.inclusive),
        };
        let reach = end.saturating_sub(start);
        let len = if step == 1 { reach } else { reach.div_ceil(step) };
        // A step that is never taken may be too large to multiply by a stride.
        let step = if len > 1 { step as isize } else { 1 };
        Ok(if is_backwards && len > 0 { (end - 1, if len > 1 { -step } else { 1 }, len) } else { (start, step, len) })
    }
}
