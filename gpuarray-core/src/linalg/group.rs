//! What the kernels are written with: a group of threads that works on one matrix. Indices are `u32`, and nothing checks them.

use std::sync::Arc;

use super::matrices::Matrices;
use super::number::Num;
use crate::element::{Scalar, Type};
use crate::graph::Node;
use crate::ir::Binary;
use crate::kernel::call::group_kernel;
use crate::layout::Shape;
use crate::step::{Groups, KernelStep, Step};
use crate::trace::group::{self, Id, SUBGROUP};
use crate::trace::{Handle, Sym, element_unchecked, iterate, recalled};
use crate::{BackendKind, Device, Error, Result};

/// The most local memory that a matrix is kept in. Several groups then still fit side by side.
const MAX_STAGED_BYTES: usize = 44 << 10;
/// The loads that a thread of a large group has in flight, since its matrix may be far from it.
const IN_FLIGHT: usize = 4;

pub fn constant(value: usize) -> Sym {
    Sym::bits(Scalar::U32, value as u64)
}

/// Whether the device runs a group on one core, and so is best given groups of one thread.
pub fn is_serial(device: &Device) -> bool {
    device.abilities().runs_on_host || device.info().backend == BackendKind::OpenCl && !device.info().is_gpu
}

/// Whether a matrix like `a`'s of this size fits in local memory.
pub fn fits(a: &Matrices, [rows, columns]: [usize; 2]) -> bool {
    rows * (columns | 1) * a.ty().size() <= MAX_STAGED_BYTES.min(a.device.info().shared_memory.saturating_sub(1 << 10))
}

/// One matrix in memory.
#[derive(Clone, Copy)]
pub struct Matrix {
    array: Handle,
    /// A `u64`, or in local memory a `u32`.
    start: Sym,
    stride: Sym,
}

impl Matrix {
    /// Matrix `number` of a dense batch.
    pub fn of(array: Handle, number: Sym, [rows, columns]: [Sym; 2]) -> Matrix {
        let [number, rows, stride] = [number, rows, columns].map(|it| it.cast(Scalar::U64));
        Matrix { array, start: number * rows * stride, stride }
    }

    /// A new one in local memory. An odd stride puts a column's elements in different banks.
    pub fn local(ty: Type, [rows, columns]: [Sym; 2]) -> Matrix {
        Matrix {
            array: group::shared(ty, (rows * (columns | 1)).cast(Scalar::U64)),
            start: constant(0),
            stride: columns | 1,
        }
    }

    pub fn ty(self) -> Type {
        self.array.element_type()
    }

    /// The part that starts at a column.
    pub fn past_columns(self, column: Sym) -> Matrix {
        Matrix { start: self.start + column.cast(self.start.scalar()), ..self }
    }

    fn place(self, i: Sym, j: Sym) -> Handle {
        let [i, j] = [i, j].map(|it| it.cast(self.start.scalar()));
        element_unchecked(self.array, (self.start + i * self.stride + j).cast(Scalar::U64))
    }

    pub fn get(self, i: Sym, j: Sym) -> Num {
        Num(self.place(i, j).sym())
    }

    pub fn set(self, i: Sym, j: Sym, value: Num) {
        self.place(i, j).store(value.0);
    }
}

/// A way to deal indices out: this thread takes every `step`th, from `first` on.
#[derive(Clone, Copy)]
pub struct Deal {
    pub first: Sym,
    pub step: usize,
    in_flight: usize,
}

impl Deal {
    /// Every index, on every thread.
    pub fn all() -> Deal {
        Deal { first: constant(0), step: 1, in_flight: 1 }
    }

    pub fn fold(self, [from, to]: [Sym; 2], start: Sym, add: impl FnOnce(Sym, Sym) -> Sym) -> Sym {
        iterate([from + self.first, start], |[k, _]| k.lt(to), |[k, total]| [k + self.step as u64, add(total, k)])[1]
    }

    pub fn each(self, [from, to]: [Sym; 2], body: impl FnOnce(Sym)) {
        let next = |[k]: [Sym; 1]| {
            body(k);
            [k + self.step as u64]
        };
        iterate([from + self.first], |[k]| k.lt(to), next);
    }

    /// The same for a body whose loads at one index do not depend on its stores at another, so that they can start sooner.
    pub fn update<L>(self, [from, to]: [Sym; 2], load: impl Fn(Sym) -> L, store: impl Fn(Sym, L)) {
        Deal { step: self.step * self.in_flight, ..self }.each([from, to], |first| {
            let places: Vec<Sym> = (0..self.in_flight).map(|k| first + (k * self.step) as u64).collect();
            let loaded: Vec<L> = places.iter().map(|k| load(k.lt(to).select(*k, first))).collect();
            places.into_iter().zip(loaded).for_each(|(k, loaded)| k.lt(to).when(|| store(k, loaded)));
        });
    }

    /// The same for a body that every thread must run, since it has shuffles. It is told whether its index is in the range.
    pub fn in_turns(self, [from, to]: [Sym; 2], body: impl FnOnce(Sym, Sym)) {
        Deal { first: constant(0), ..self }.each([from, to], |k| body(k + self.first, (k + self.first).lt(to)));
    }
}

/// A group is cut into teams of neighbouring threads, its lanes. A team is at most a subgroup.
pub struct Group {
    pub number: Sym,
    pub threads: Deal,
    pub teams: Deal,
    pub lanes: Deal,
}

/// Combines the values of each `width` neighbours by an operator that commutes. Each of them gets the result.
fn across(width: usize, value: Sym, combine: &impl Fn(Sym, Sym) -> Sym) -> Sym {
    let trade = |own, level: u32| {
        combine(own, group::shuffle("shuffle", own, constant(1usize << level), |lane, mask| lane ^ mask))
    };
    (0..width.ilog2()).fold(value, trade)
}

impl Group {
    pub fn sync(&self) {
        if self.threads.step > 1 {
            group::barrier();
        }
    }

    pub fn across_team(&self, value: Sym, combine: impl Fn(Sym, Sym) -> Sym) -> Sym {
        across(self.lanes.step, value, &combine)
    }

    /// The group must meet again before it comes back here.
    pub fn across_group(&self, value: Sym, combine: impl Fn(Sym, Sym) -> Sym) -> Sym {
        let (thread, subgroups) = (self.threads.first, self.threads.step.div_ceil(SUBGROUP));
        let own = across(self.threads.step.min(SUBGROUP), value, &combine);
        if subgroups == 1 {
            return own;
        }
        let all = Matrix::local(value.ty(), [1, subgroups].map(constant));
        (thread % SUBGROUP as u64).eq(0).when(|| all.set(constant(0), thread / SUBGROUP as u64, Num(own)));
        self.sync();
        (0..subgroups).map(|k| all.get(constant(0), constant(k)).0).reduce(combine).expect("there are subgroups")
    }

    pub fn copy(&self, from: Matrix, to: Matrix, [rows, columns]: [Sym; 2]) {
        let zero = constant(0);
        self.lanes
            .each([zero, columns], |j| self.teams.update([zero, rows], |i| from.get(i, j), |i, x| to.set(i, j, x)));
    }

    /// Lets `work` fill a matrix, which is in local memory meanwhile if it `is_staged`.
    pub fn filling(&self, output: Matrix, size: [Sym; 2], is_staged: bool, work: impl FnOnce(Matrix)) {
        if !is_staged {
            return work(output);
        }
        let local = Matrix::local(output.ty(), size);
        work(local);
        self.sync();
        self.copy(local, output, size);
    }
}

/// How a kernel is run.
pub struct Launch {
    pub name: &'static str,
    pub groups: usize,
    /// The threads of a group and of a team, on a GPU. Both are powers of two.
    pub threads: [usize; 2],
    /// The rows and columns of each result.
    pub result: [usize; 2],
    /// What the body depends on, apart from its arguments.
    pub flags: [bool; 2],
}

impl Launch {
    /// The matrices that `body` writes to the first of its arrays. The others are the inputs.
    pub fn of<'a, const K: usize>(
        self,
        inputs: &[&Matrices<'a>],
        sizes: [usize; K],
        body: impl Fn(&Group, &[Handle], [Sym; K]) + Copy + 'static,
    ) -> Result<Matrices<'a>> {
        let (first @ &Matrices { device, at, .. }, limit) = (inputs[0], i32::MAX as usize);
        if sizes.iter().chain([&self.groups]).any(|&size| size > limit) {
            let what = format!("matrices of shape {:?} ({})", first.shape(), crate::error::place(at));
            return Err(Error::limit(format!("cannot factor {what}: the limit is {limit} matrices, rows and columns")));
        }
        let most = if is_serial(device) { 1 } else { 1usize << device.info().max_group_size.ilog2() };
        let [threads, lanes] = self.threads.map(|wanted| wanted.min(most));
        let shape = Shape::new(&[first.shape()[0], self.result[0], self.result[1]], at)?;
        let nodes: Vec<_> =
            [Node::zeros(shape, first.ty())].into_iter().chain(inputs.iter().map(|it| it.dense())).collect();
        let grid = Groups { rank: 1, count: [self.groups, 1, 1], size: [threads, 1, 1] };
        let (closure, needs) = group::trace(&grid, grid.threads(), at, || {
            let arrays: Vec<Handle> = nodes.iter().map(|node| node.capture(device)).collect();
            let sizes = sizes.map(|size| Sym::capture(&(size as u32), None));
            let variant = self.flags.iter().fold(threads * 64 + lanes, |key, &flag| 2 * key + usize::from(flag));
            recalled(body, Some(variant), || {
                let [thread, number] =
                    [Id::Local, Id::Group].map(|id| group::id("id", id, Sym::zero(Type::U64)).cast(Scalar::U32));
                let deal =
                    |first, step| Deal { first, step, in_flight: if threads > SUBGROUP { IN_FLIGHT } else { 1 } };
                let (team, lane) = (thread >> u64::from(lanes.ilog2()), thread.binary(Binary::And, lanes as u64 - 1));
                body(
                    &Group {
                        number,
                        threads: deal(thread, threads),
                        teams: deal(team, threads / lanes),
                        lanes: deal(lane, lanes),
                    },
                    &arrays,
                    sizes,
                );
                thread
            });
        })?;
        let read =
            |k: usize| -> Arc<Node> { closure.arrays[k].node.clone().downcast().expect("only nodes are captured") };
        let count = closure.arrays.len();
        let step = KernelStep {
            kernel: group_kernel(self.name, (&closure, &needs), 1, threads, at)?,
            buffers: [count - 1].into_iter().chain(0..count - 1).collect(),
            groups: grid.count,
            shared_bytes: needs.shared.iter().map(|array| array.bytes).collect(),
            captures: Some(closure.captures.to_vec()),
        };
        Ok(first.with(Node::step(Step::Kernel(step), (1..count).map(read).collect(), (shape, first.ty()), at)))
    }
}
