//! Writing to the places along an axis that an index lists: the inverses of `take`.

use std::panic::Location;
use std::sync::Arc;

use num_complex::Complex;

use super::GpuArray;
use super::indexed::write_at_offsets;
use super::write::filling;
use crate::device::Storage;
use crate::element::{Scalar, Type};
use crate::error::Caller;
use crate::exec::{self, Destination};
use crate::expr::weighted::sums_by_bin;
use crate::expr::{SKIPPED, mapping, node_on};
use crate::graph::tape::Operation;
use crate::graph::{Node, gather, line};
use crate::ir::Atomic;
use crate::layout::{Layout, Shape};
use crate::trace::{Closure, Handle, Sym, atomic, element, recalled};
use crate::{Buffer, Context, Device, Element, Float, Integer, JoinRank, Number, Operand, Rank, Result};

/// Fewer values than this cannot wait long for each other, so each is added by itself.
const LEAST_SUMMED: usize = 1 << 17;
/// The position of a sample among this many values would overflow as it is computed.
const TOO_MANY_TO_SAMPLE: usize = 1 << 32;
/// The size of the table of common places, which is a prime, and the number of values that it is made from.
const SLOTS: usize = 4093;
const SAMPLES: usize = 1 << 14;

struct Scatter {
    device: Device,
    /// The destination's shape.
    shape: Shape,
    axis: usize,
    /// Each broadcasts to the shape of the values.
    index: Arc<Node>,
    values: Arc<Node>,
    at: Caller,
}

fn scatter(
    destination: &mut dyn Destination,
    axis: usize,
    (index, values): (Arc<Node>, Arc<Node>),
    adds: bool,
    at: Caller,
) -> Result<()> {
    let shape = destination.node().shape;
    index.check()?;
    shape.check_axis(axis, "scatter", at)?;
    destination.check_writable(at)?;
    let spread = Shape::new(&shape.with(axis, index.shape.count()), at)?;
    filling(values.clone(), spread, "a scatter", at)?;
    let describe = || (spread, Operation::Scatter { axis, index: index.clone(), adds });
    let write = if adds { Scatter::add } else { Scatter::assign };
    destination.write_tracked(
        values,
        describe,
        |it, values| write_unshared(it, (axis, spread), (index.clone(), values), write, at),
        at,
    )
}

/// Runs `write` on a scatter whose destination nothing else will see change. The values fill `spread`.
fn write_unshared(
    destination: &mut dyn Destination,
    (axis, spread): (usize, Shape),
    (mut index, mut values): (Arc<Node>, Arc<Node>),
    write: fn(&Scatter, &Arc<Storage>) -> Result<()>,
    at: Caller,
) -> Result<()> {
    let (shape, device) = (destination.node().shape, destination.device().clone());
    if spread.count() == 0 {
        return device.check_not_lost();
    }
    if !destination.is_alone(0) {
        // They may be expressions of the destination, and are smaller to copy than it is.
        let stored = exec::store(&device, &[&Node::copy(&index), &Node::copy(&values)], Some(at))?;
        [index, values] =
            [(&index, 0), (&values, 1)].map(|(node, k)| Node::array(node.shape, node.ty, stored[k].clone()));
    }
    let (index, values) =
        (Node::reshape(&index, line(shape.len(), axis, spread[axis]), at)?, filling(values, spread, "a scatter", at)?);
    let scatter = Scatter { device, shape, axis, index, values, at };
    write_at_offsets(destination, spread.count(), || scatter.offsets(), |storage| write(&scatter, storage), at)
}

impl Scatter {
    /// Lets a closure index `storage` as a vector of `ty`.
    fn vector(&self, storage: &Arc<Storage>, ty: Type) -> Handle {
        Node::vector(ty, storage).capture(&self.device)
    }

    /// Runs `body` on each index, once it is checked, on the elements of `others`, and on `arrays` as vectors, of which it
    /// writes the first. It is traced once, so it may use nothing else but the stride of the axis, which it is also given.
    fn each<B: Fn(Sym, &[Sym], &[Handle], Sym) + Copy + 'static>(
        &self,
        others: &[Arc<Node>],
        arrays: &[(&Arc<Storage>, Type)],
        body: B,
    ) -> Result<()> {
        let operands = [std::slice::from_ref(&self.index), others].concat();
        let closure =
            Closure::trace_effects(&operands.iter().map(|node| node.ty).collect::<Vec<_>>(), self.at, |args| {
                let [len, stride] = [self.shape[self.axis], self.places().1].map(|number| Sym::capture(&number, None));
                let arrays: Vec<Handle> = arrays.iter().map(|&(storage, ty)| self.vector(storage, ty)).collect();
                let named = (self.shape.len() > 1).then_some(self.axis);
                recalled(body, named, || {
                    let index = args[0].check_below(len, named).select(args[0].cast(Scalar::U64), 0);
                    body(index, &args[1..], &arrays, stride);
                    index
                });
            })?;
        exec::update(&self.device, &Node::map(closure, operands, self.at)?, &[arrays[0].0], self.at)
    }

    /// Where each value goes if its index is 0, and how much further for each step of the index.
    fn places(&self) -> (Arc<Node>, usize) {
        let dense = Layout::dense(&self.shape);
        let layout = Layout { offset: 0, strides: dense.strides.with(self.axis, 0) };
        (Node::position(self.values.shape, layout), dense.strides[self.axis] as usize)
    }

    /// The offsets that it may write. A bad index stands for 0, as it does in the write.
    fn offsets(&self) -> Result<Arc<Node>> {
        let (starts, stride) = self.places();
        let offset = Closure::trace(&[self.index.ty, Type::U64], self.at, |args| {
            let (index, [len, stride]) =
                (args[0].cast(Scalar::U64), [self.shape[self.axis], stride].map(|it| Sym::capture(&it, None)));
            args[1] + index.lt(len).select(index, 0) * stride
        })?;
        Node::map(offset, [self.index.clone(), starts], self.at)
    }

    /// First finds the last of the indices that name each place, so that only that one writes.
    fn assign(&self, storage: &Arc<Storage>) -> Result<()> {
        let turn = Node::index_along(self.index.shape, self.axis);
        let ty = if u32::try_from(turn.shape.count()).is_ok() { Scalar::U32 } else { Scalar::U64 };
        let last = Arc::new(Storage::new(&self.device, ty.ty(), self.shape[self.axis])?);
        let turns = [(&last, ty.ty())];
        // Only the places that are named are ever read, but clearing a run of them costs as little as clearing one.
        if self.shape[self.axis] / 16 <= turn.shape.count() {
            last.clear()?;
        } else {
            self.each(&[], &turns, |index, _, arrays, _| {
                element(arrays[0], index.into()).store(Sym::zero(arrays[0].element_type()))
            })?;
        }
        self.each(std::slice::from_ref(&turn), &turns, |index, args, arrays, _| {
            atomic(
                Atomic::Max,
                arrays[0],
                index,
                args[0].cast(arrays[0].element_type().scalar().expect("turns are numbers")),
            );
        })?;
        let (others, arrays) = ([turn, self.places().0, self.values.clone()], [(storage, self.values.ty), turns[0]]);
        self.each(&others, &arrays, |index, args, arrays, stride| {
            let last = element(arrays[1], index.into()).sym();
            last.eq(args[0].cast(last.scalar()))
                .when(|| element(arrays[0], (args[1] + index * stride).into()).store(args[2]));
        })
    }

    /// Atomic additions to one place wait for each other, so the values for common places are summed first.
    fn add(&self, storage: &Arc<Storage>) -> Result<()> {
        storage.check_readable()?;
        let (len, ty, at) = (self.values.shape.count(), self.values.ty, self.at);
        let (part, starts) = (ty.complex_part().map_or(ty, Scalar::ty), self.places().0);
        let mut slots = Node::uniform(Shape::default(), &(SKIPPED as u32));
        if (LEAST_SUMMED..TOO_MANY_TO_SAMPLE).contains(&len) {
            let offsets = self.offsets()?;
            let common = self.common(&offsets)?;
            slots = mapping([&offsets], at, |[offset]| {
                let found = element(common.capture(&self.device), slot_of(offset).into()).sym();
                found.eq(offset).select(slot_of(offset).cast(Scalar::U32), SKIPPED)
            })?;
            for k in 0..ty.size() / part.size() {
                let weights = mapping([&self.values], at, |[value]| components(value)[k])?;
                let sums = sums_by_bin([&slots, &weights], SLOTS, part, &self.device, at)?;
                let add = Closure::trace_effects(&[Type::U64, part], at, |args| {
                    let (all, place) =
                        (self.vector(storage, part), args[0] * (ty.size() / part.size()) as u64 + k as u64);
                    args[1].ne(0).when(|| _ = atomic(Atomic::Add, all, place, args[1]));
                })?;
                exec::update(&self.device, &Node::map(add, [common.clone(), sums], at)?, &[storage], at)?;
            }
        }
        self.each(&[starts, self.values.clone(), slots], &[(storage, part)], |index, args, arrays, stride| {
            let (place, parts) = (args[0] + index * stride, components(args[1]));
            args[2].eq(SKIPPED).when(|| {
                for (k, &part) in (0..).zip(&parts) {
                    atomic(Atomic::Add, arrays[0], place * parts.len() as u64 + k, part);
                }
            });
        })
    }

    /// A hash table of some of `offsets`. Each slot goes to the last sample that falls in it, which is likely its commonest.
    fn common(&self, offsets: &Arc<Node>) -> Result<Arc<Node>> {
        let (len, at) = (offsets.shape.count(), self.at);
        let all = Node::reshape(offsets, Shape::of(&[len]), at)?;
        let sampled = |numbers: &Arc<Node>| {
            let fraction = |k: Sym| (k.cast(Scalar::U64) * 0x9E37_79B9_7F4A_7C15u64) >> 32;
            let scattered = |[k]: [Sym; 1]| (fraction(k) * Sym::capture(&len, None)) >> 32;
            gather(&all, 0, mapping([numbers], at, scattered)?, at)
        };
        let (numbers, last) =
            (Node::flat_index(Shape::of(&[SAMPLES])), Arc::new(Storage::new(&self.device, Type::U32, SLOTS)?));
        last.clear()?;
        let claim = Closure::trace_effects(&[Type::U64; 2], at, |args| {
            atomic(Atomic::Max, self.vector(&last, Type::U32), slot_of(args[1]), args[0].cast(Scalar::U32));
        })?;
        exec::update(&self.device, &Node::map(claim, [numbers.clone(), sampled(&numbers)?], at)?, &[&last], at)?;
        let table = exec::store(&self.device, &[&sampled(&Node::vector(Type::U32, &last))?], Some(at))?;
        Ok(Node::vector(Type::U64, &table[0]))
    }
}

fn slot_of(offset: Sym) -> Sym {
    (offset.cast(Scalar::U32) % SLOTS as u64).cast(Scalar::U64)
}

/// A real number, or the two parts of a complex one.
fn components(value: Sym) -> Vec<Sym> {
    if value.ty().scalar().is_some() { vec![value] } else { value.parts::<2>().into() }
}

impl<T: Element, const N: usize, B: Buffer, C: Context> GpuArray<T, N, B, C> {
    /// Writes `values` to the places along `axis` that `index` lists, so that `take(axis, index)` would give them.
    ///
    /// `values` is broadcast to that shape. Of indices that are equal, the last wins. An index that is negative, or past
    /// the end, is a fault, which marks the array. This does not wait for the device.
    #[track_caller]
    pub fn scatter<I>(&mut self, axis: usize, index: I, values: impl Operand<C, Element = T>) -> Result<()>
    where
        I: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<1>>,
    {
        self.scattering(axis, index, values, false)
    }

    #[track_caller]
    fn scattering(&mut self, axis: usize, index: impl Operand<C>, values: impl Operand<C>, adds: bool) -> Result<()> {
        let (at, device) = (Location::caller(), self.context.device());
        let operands = (node_on(device, index, at)?, node_on(device, values, at)?);
        scatter(self, axis, operands, adds, at)
    }
}

macro_rules! scatter_add {
    ($bound:ident, $element:ty) => {
        impl<T: $bound, const N: usize, B: Buffer, C: Context> GpuArray<$element, N, B, C> {
            /// As [`scatter`](GpuArray::scatter), but adds each value to its place, for equal indices too.
            ///
            /// The additions may come in any order, so floats may round differently from run to run.
            #[track_caller]
            pub fn scatter_add<I>(
                &mut self,
                axis: usize,
                index: I,
                values: impl Operand<C, Element = $element>,
            ) -> Result<()>
            where
                I: Operand<C, Element: Integer> + JoinRank<Rank<0>, Out = Rank<1>>,
            {
                self.scattering(axis, index, values, true)
            }
        }
    };
}

scatter_add!(Number, T);
scatter_add!(Float, Complex<T>);
