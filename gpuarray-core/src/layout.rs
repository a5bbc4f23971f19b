//! Shapes and strides.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use crate::error::{Caller, place};
use crate::{Error, Result};

/// The most axes that an array may have.
pub const MAX_RANK: usize = 8;

/// One value for each axis, stored inline.
#[derive(Clone, Copy, Default)]
pub struct Axes<T> {
    rank: u8,
    values: [T; MAX_RANK],
}

/// The length of each axis.
pub type Shape = Axes<usize>;

impl<T: Copy + Default> FromIterator<T> for Axes<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut axes = Axes::default();
        values.into_iter().for_each(|value| axes.push(value));
        axes
    }
}

impl<T> Axes<T> {
    /// Keeps only the first `rank` axes.
    pub fn truncate(&mut self, rank: usize) {
        self.rank = self.rank.min(rank as u8);
    }

    pub fn push(&mut self, value: T) {
        self.values[self.rank as usize] = value;
        self.rank += 1;
    }
}

impl<T: Copy + Default> Axes<T> {
    pub fn of(values: &[T]) -> Axes<T> {
        values.iter().copied().collect()
    }

    /// The same, but for `value` on `axis`.
    pub fn with(mut self, axis: usize, value: T) -> Axes<T> {
        self[axis] = value;
        self
    }

    pub fn without(&self, axis: usize) -> Axes<T> {
        self[..axis].iter().chain(&self[axis + 1..]).copied().collect()
    }

    /// The values of the axes in `order`.
    pub fn picked(&self, order: &[usize]) -> Axes<T> {
        order.iter().map(|&axis| self[axis]).collect()
    }
}

impl<T> Deref for Axes<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[..self.rank as usize]
    }
}

impl<T> DerefMut for Axes<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values[..self.rank as usize]
    }
}

impl<T: PartialEq> PartialEq for Axes<T> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank && self.iter().zip(other.iter()).all(|(own, other)| own == other)
    }
}

impl<T: Eq> Eq for Axes<T> {}

impl<T: Hash> Hash for Axes<T> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u8(self.rank);
        self.iter().for_each(|value| value.hash(state));
    }
}

impl<T: fmt::Debug> fmt::Debug for Axes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

impl Shape {
    /// Checks a shape that a user gave. Empty shapes are held to the same bound, so that no product
    /// of lengths can overflow later.
    pub(crate) fn new(lengths: &[usize], at: Caller) -> Result<Shape> {
        if lengths.len() > MAX_RANK {
            return Err(Error::limit(format!(
                "rank {} is over the limit of {MAX_RANK} ({})",
                lengths.len(),
                place(at)
            )));
        }
        match lengths.iter().try_fold(1usize, |count, &len| count.checked_mul(len.max(1))) {
            Some(count) if count <= isize::MAX as usize => Ok(lengths.iter().copied().collect()),
            _ => Err(Error::limit(format!(
                "shape {lengths:?} is too large ({}): its lengths multiply to more than 2^63 - 1",
                place(at)
            ))),
        }
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.iter().product()
    }

    /// Checks an axis that a user named.
    pub(crate) fn check_axis(&self, axis: usize, operation: &str, at: Caller) -> Result<()> {
        if axis >= self.len() {
            let what = format!("`{operation}` along axis {axis} of shape {self:?} ({})", place(at));
            return Err(Error::shape(format!("cannot take {what}: it has {} axes, counted from 0", self.len())));
        }
        Ok(())
    }

    /// The same for several, of which no two may be equal.
    pub(crate) fn check_axes(&self, axes: &[usize], operation: &str, at: Caller) -> Result<()> {
        axes.iter().try_for_each(|&axis| self.check_axis(axis, operation, at))?;
        let Some(again) = (0..axes.len()).find(|&k| axes[..k].contains(&axes[k])) else { return Ok(()) };
        let what = format!("`{operation}` along axes {axes:?} ({})", place(at));
        Err(Error::shape(format!("cannot take {what}: axis {} is named twice", axes[again])))
    }

    /// The shape that two operands broadcast to, by NumPy's rule.
    pub(crate) fn broadcast(&self, other: &Shape, at: Caller) -> Result<Shape> {
        let rank = self.len().max(other.len());
        let length = |shape: &Shape, axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |k| shape[k]);
        let joined = (0..rank).map(|axis| match (length(self, axis), length(other, axis)) {
            (a, b) if a == b || b == 1 => Ok(a),
            (1, b) => Ok(b),
            (a, b) => Err(Error::shape(format!(
                "cannot broadcast {self:?} with {other:?} ({}): axis {axis} has lengths {a} and {b}",
                place(at)
            ))),
        });
        Shape::new(&joined.collect::<Result<Shape>>()?, at)
    }

    /// Whether this shape broadcasts to exactly `target`.
    #[inline]
    pub(crate) fn fits(&self, target: &Shape) -> bool {
        self.len() <= target.len() && self.iter().rev().zip(target.iter().rev()).all(|(&a, &b)| a == b || a == 1)
    }
}

/// How a strided view moves along one axis of its source: from `start`, by `step` for each place along its
/// own axis `with`. A step of 0 fixes the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Walk {
    pub start: usize,
    pub step: isize,
    pub with: usize,
}

impl Walk {
    /// All of the source's axis, as the view's axis `with`.
    pub fn whole(with: usize) -> Walk {
        Walk { start: 0, step: 1, with }
    }

    pub fn fixed(start: usize) -> Walk {
        Walk { start, step: 0, with: 0 }
    }

    /// The same axis, seen through a view of this view.
    pub fn through(self, outer: &[Walk]) -> Walk {
        if self.step == 0 {
            return self;
        }
        let Walk { start, step, with } = outer[self.with];
        Walk { start: self.start.wrapping_add_signed(self.step * start as isize), step: self.step * step, with }
    }
}

/// Where the elements of some shape lie: the one at `index` is at `offset + index · strides`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub offset: usize,
    pub strides: Axes<isize>,
}

impl Layout {
    /// Row-major with no gaps.
    #[inline]
    pub fn dense(shape: &Shape) -> Layout {
        let mut strides = Axes { rank: shape.rank, values: [1; MAX_RANK] };
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Layout { offset: 0, strides }
    }

    /// Whether this visits the same places as [`Layout::dense`].
    pub fn is_dense(&self, shape: &Shape) -> bool {
        self.offset == 0 && self.is_contiguous(shape)
    }

    /// Whether the elements follow one another in row-major order, wherever they start.
    #[inline]
    pub fn is_contiguous(&self, shape: &Shape) -> bool {
        let mut expected = 1isize;
        shape.iter().zip(self.strides.iter()).rev().all(|(&len, &stride)| {
            let follows = len == 1 || stride == expected;
            expected = expected.wrapping_mul(len as isize);
            follows
        })
    }

    /// The furthest place that an element of `shape` takes.
    pub fn last(&self, shape: &Shape) -> usize {
        let reach = |(&len, &stride): (&usize, &isize)| len.saturating_sub(1) * stride.max(0) as usize;
        self.offset + shape.iter().zip(self.strides.iter()).map(reach).sum::<usize>()
    }

    /// The nearest place that an element of `shape` takes.
    pub fn first(&self, shape: &Shape) -> usize {
        let reach = |(&len, &stride): (&usize, &isize)| len.saturating_sub(1) * stride.min(0).unsigned_abs();
        self.offset - shape.iter().zip(self.strides.iter()).map(reach).sum::<usize>()
    }

    /// How many places `shape` takes, not counting repeats.
    pub fn places(&self, shape: &Shape) -> usize {
        shape.iter().zip(self.strides.iter()).filter(|&(_, &stride)| stride != 0).map(|(len, _)| len).product()
    }

    /// The axis that moves least through memory, unless none moves at all.
    pub fn fastest_axis(&self) -> Option<usize> {
        let moving = self.strides.iter().enumerate().rev().filter(|&(_, &stride)| stride != 0);
        moving.min_by_key(|(_, stride)| stride.unsigned_abs()).map(|(axis, _)| axis)
    }

    /// The layout of a view with `rank` axes.
    pub(crate) fn walk(&self, walks: &[Walk], rank: usize) -> Layout {
        let mut seen = Layout { offset: self.offset, strides: Axes { rank: rank as u8, values: [0; MAX_RANK] } };
        for (walk, &stride) in walks.iter().zip(self.strides.iter()) {
            seen.offset = seen.offset.wrapping_add_signed(walk.start as isize * stride);
            seen.strides.values[walk.with] += walk.step * stride;
        }
        seen
    }

    /// The same places, with `axis`, of length `len`, taken from its other end.
    pub(crate) fn flip(&mut self, axis: usize, len: usize) {
        self.offset = self.offset.wrapping_add_signed((len as isize - 1) * self.strides[axis]);
        self.strides[axis] = -self.strides[axis];
    }

    /// The layout of `from`'s elements when they are repeated to fill `to`.
    pub(crate) fn broadcast(&self, from: &Shape, to: &Shape) -> Layout {
        let new_axes = (from.len()..to.len()).map(|_| 0);
        let old_axes = from.iter().zip(self.strides.iter()).map(|(&len, &stride)| if len == 1 { 0 } else { stride });
        Layout { offset: self.offset, strides: new_axes.chain(old_axes).collect() }
    }

    /// The layout of the same elements under the shape `to`, if strides can express it.
    pub(crate) fn reshape(&self, from: &Shape, to: &Shape) -> Option<Layout> {
        let mut strides: Axes<isize> = to.iter().map(|_| 0).collect();
        if from.count() == 0 {
            return Some(Layout { offset: self.offset, strides });
        }
        let mut source = [*self];
        let (runs, _) = merge_axes(from, 0, &mut source, |layout| layout);
        let mut runs = runs.iter().zip(source[0].strides.iter()).rev();
        // From the innermost axis outwards, each new axis must be cut from within one evenly spaced run.
        let (mut left, mut stride) = (1, 0);
        for axis in (0..to.len()).rev().filter(|&axis| to[axis] > 1) {
            if left == 1 {
                (left, stride) = runs.next().map(|(&len, &stride)| (len, stride))?;
            }
            if left % to[axis] != 0 {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / to[axis], stride * to[axis] as isize);
        }
        Some(Layout { offset: self.offset, strides })
    }
}

/// Drops axes of length 1, and joins neighbours that every operand steps through evenly, so that
/// kernels divide as little as possible. The axes before `fence` are not joined to the rest. Rewrites the
/// layouts, and returns their shape and where the fence now is. At least one axis follows it.
pub(crate) fn merge_axes<T>(
    shape: &Shape,
    fence: usize,
    operands: &mut [T],
    layout: impl Fn(&mut T) -> &mut Layout,
) -> (Shape, usize) {
    let (mut merged, mut before) = (Shape::default(), 0);
    for (axis, &len) in shape.iter().enumerate().filter(|&(_, &len)| len != 1) {
        let continues = |last: usize, strides: &[isize]| strides[last] == strides[axis].wrapping_mul(len as isize);
        match merged.len().checked_sub(1).filter(|&last| axis < fence || last >= before) {
            Some(last) if operands.iter_mut().all(|operand| continues(last, &layout(operand).strides)) => {
                merged[last] *= len
            }
            _ => merged.push(len),
        }
        if axis < fence {
            before = merged.len();
        }
        for operand in operands.iter_mut() {
            let strides = &mut layout(operand).strides;
            strides[merged.len() - 1] = strides[axis];
        }
    }
    let single = merged.len() == before;
    if single {
        merged.push(1);
    }
    for operand in operands {
        let strides = &mut layout(operand).strides;
        strides.rank = merged.rank;
        if single {
            strides[before] = 1;
        }
    }
    (merged, before)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(lengths: &[usize]) -> Shape {
        lengths.iter().copied().collect()
    }

    #[test]
    fn dense_operands_merge_into_one_axis() {
        let whole = shape(&[4, 1, 5, 6]);
        let mut layouts = [Layout::dense(&whole)];
        assert_eq!(*merge_axes(&whole, 0, &mut layouts, |l| l).0, [120]);
        assert_eq!(*layouts[0].strides, [1]);
    }

    #[test]
    fn a_broadcast_row_keeps_its_axis_apart() {
        let (whole, row) = (shape(&[4, 5, 6]), shape(&[6]));
        let mut layouts = [Layout::dense(&whole), Layout::dense(&row).broadcast(&row, &whole)];
        assert_eq!(*merge_axes(&whole, 0, &mut layouts, |l| l).0, [20, 6]);
        assert_eq!((&*layouts[0].strides, &*layouts[1].strides), (&[6, 1][..], &[0, 1][..]));
    }

    #[test]
    fn axes_are_not_joined_across_the_fence() {
        let whole = shape(&[2, 3, 1, 4, 5]);
        let (merged, fence) = merge_axes(&whole, 3, &mut [Layout::dense(&whole)], |l| l);
        assert_eq!((&*merged, fence), (&[6, 20][..], 1));
    }

    #[test]
    fn reshape_splits_runs_but_cannot_join_unlike_ones() {
        let (whole, row) = (shape(&[4, 6]), shape(&[6]));
        let repeated = Layout::dense(&row).broadcast(&row, &whole);
        assert_eq!(*repeated.reshape(&whole, &shape(&[2, 2, 1, 2, 3])).unwrap().strides, [0, 0, 0, 3, 1]);
        assert_eq!(repeated.reshape(&whole, &shape(&[24])), None);
        assert_eq!(repeated.reshape(&whole, &shape(&[6, 4])), None);
    }
}
