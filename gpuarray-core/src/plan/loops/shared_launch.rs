//! One launch for several small maps that need no order. Each takes a range of the threads, and an element for each thread.

use super::Body;
use super::assembly::Assembly;
use crate::element::Scalar;
use crate::error::Caller;
use crate::ir::{Binary, Compare, Opening, Stmt, Value};
use crate::layout::{Axes, Layout, Shape};
use crate::step::{Action, Pass};

/// Each map starts at a multiple of this many threads, so that a subgroup takes only one.
const ALIGNMENT: usize = 32;

/// Maps that need no order, and the line of the first.
pub(super) struct SmallMaps {
    pub passes: Vec<Pass>,
    pub at: Caller,
}

fn own_threads(pass: &Pass) -> usize {
    pass.shape.count().next_multiple_of(ALIGNMENT)
}

pub(super) fn threads_for(passes: &[Pass]) -> Shape {
    Shape::of(&[passes.iter().map(own_threads).sum()])
}

impl Body {
    /// Adds the launch to the round, if there are any maps.
    pub(super) fn share_launch(&mut self, SmallMaps { mut passes, at }: SmallMaps) {
        let step = match passes.len() {
            0 => return,
            1 => passes.remove(0).into(),
            _ => {
                let mut assembly = Assembly::new(&mut self.arguments);
                let thread = assembly.thread();
                assembly.map_all(&passes, thread);
                assembly.finish(threads_for(&passes))
            }
        };
        self.actions.push(Action::step(step, at));
    }
}

impl Assembly<'_> {
    pub(super) fn thread(&mut self) -> Value {
        let thread = self.position(Layout::dense(&Shape::of(&[1])));
        self.cast(thread, Scalar::U32)
    }

    pub(super) fn map_all(&mut self, passes: &[Pass], thread: Value) {
        let (end, mut first) = (self.builder.label(), 0);
        self.builder.open(Opening::Scope(end));
        for pass in passes {
            let [start, count] = [first, pass.shape.count()].map(|it| self.number(Scalar::U32, it));
            let element = self.binary(Binary::Sub, thread, start);
            let is_own = self.compare(Compare::Lt, element, count);
            self.when(is_own, |assembly| {
                assembly.map_one(pass, element);
                assembly.builder.push(Stmt::Break(end));
            });
            first += own_threads(pass);
        }
        self.builder.close();
    }

    fn map_one(&mut self, pass: &Pass, element: Value) {
        let layouts = pass.operands.iter().map(|it| &it.layout).chain(pass.outputs.iter().map(|it| &it.layout));
        let scalar = if layouts.clone().all(|it| it.last(&pass.shape) < 1 << 31) { Scalar::U32 } else { Scalar::U64 };
        let indices: Vec<Value> =
            self.unravel(element, &pass.shape).into_iter().map(|it| self.cast(it, scalar)).collect();
        // Layouts with the same strides differ only by their offsets.
        let (mut walks, mut offsets) = (Vec::<(Axes<isize>, Value)>::new(), Vec::new());
        for layout in layouts {
            let known = walks.iter().find(|known| known.0 == layout.strides).map(|known| known.1);
            let walk = known.unwrap_or_else(|| self.walk(&indices, &layout.strides, scalar));
            walks.push((layout.strides, walk));
            let start = self.number(scalar, layout.offset);
            let offset = self.binary(Binary::Add, walk, start);
            offsets.push(self.cast(offset, Scalar::U64));
        }
        let inputs = pass.operands.iter().zip(&pass.kernel.inputs).zip(&offsets);
        let inputs: Vec<Value> =
            inputs.map(|((it, input), &at)| it.buffer.map_or(at, |buffer| self.load(buffer, input.ty(), at))).collect();
        let results = self.inline(pass, &inputs, |_| None);
        for ((output, &offset), value) in pass.outputs.iter().zip(&offsets[inputs.len()..]).zip(results) {
            self.store(output.buffer, offset, value);
        }
    }

    /// The index along each axis of a row-major position. It divides by multiplying by a reciprocal that is rounded up.
    fn unravel(&mut self, mut position: Value, shape: &Shape) -> Vec<Value> {
        let mut indices = Vec::new();
        for &len in shape[1..].iter().rev() {
            let shift = len.next_power_of_two().ilog2() as usize;
            let [len, multiplier, shift] =
                [len, (((1 << shift) - len) << 32) / len + 1, shift].map(|it| self.number(Scalar::U32, it));
            let high = self.binary(Binary::MulHigh, position, multiplier);
            let sum = self.binary(Binary::Add, high, position);
            let quotient = self.binary(Binary::Shr, sum, shift);
            let whole = self.binary(Binary::Mul, quotient, len);
            indices.insert(0, self.binary(Binary::Sub, position, whole));
            position = quotient;
        }
        indices.insert(0, position);
        indices
    }

    fn walk(&mut self, indices: &[Value], strides: &[isize], scalar: Scalar) -> Value {
        let zero = self.builder.constant(scalar, 0);
        indices.iter().zip(strides).filter(|(_, stride)| **stride != 0).fold(zero, |sum, (&index, &stride)| {
            let stride = self.number(scalar, stride as usize);
            let step = self.binary(Binary::Mul, index, stride);
            self.binary(Binary::Add, sum, step)
        })
    }
}
