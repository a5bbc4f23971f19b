//! What strides cannot express becomes arithmetic on indices: gathers, seams, and reshapes of what is not contiguous.

use std::panic::Location;

use super::context::{Link, Value};
use super::lower::Lowering;
use super::outline::Op;
use crate::element::Type;
use crate::ir::Binary;
use crate::layout::{Layout, Shape, merge_axes};
use crate::step::{Callee, Input, Term, along};
use crate::trace::{Closure, Sym};

/// The term of an index, the stride of its axis, and that axis's length if the index is a gather's.
type Stride = (u32, isize, Option<usize>);

impl Lowering<'_> {
    /// The term of a value whose elements have `layout` in a buffer, or are the offsets under that layout.
    pub fn leaf(&mut self, value: Value, (input, buffer): (Input, Option<usize>), mut layout: Layout) -> u32 {
        let (places, mut context, mut steps) = (self.places, value.context, Vec::<Stride>::new());
        while let Some(stop) = places.follow(&mut layout, context, self.group.domain.len(), self.point) {
            let &(link, outer) = places.schedule.contexts.link(stop);
            (self.computes_offsets, context) = (true, outer);
            let (axis, len) = match link {
                Link::Gather { axis, source, .. } => (axis, Some(places.dimensions.shapes[source][axis])),
                Link::Seam { entry, .. } => (places.seam_axis(entry), None),
                Link::Reshape { from, to } => {
                    let (from, to) = (&places.dimensions.shapes[from], &places.dimensions.shapes[to]);
                    let position = self.position(Value { context, ..value }, Layout::dense(to));
                    self.unravel(position, (from, layout), &mut steps);
                    layout.strides = to.iter().map(|_| 0).collect();
                    continue;
                }
                Link::Domain | Link::Strided(..) => unreachable!("strides express these"),
            };
            let stride = std::mem::take(&mut layout.strides[axis]);
            if stride != 0 {
                steps.push((self.index(stop), stride, len));
            }
        }
        if steps.is_empty() {
            return self.input(value, (input, buffer), layout);
        }
        let is_from_start = layout.offset == 0 && layout.strides.iter().all(|&stride| stride == 0);
        let offset = match steps[..] {
            // An index into a plain vector is its own offset. But a loop that one thread runs is planned by its use of `along`.
            [(index, 1, Some(_))] if is_from_start && !self.group.domain.is_empty() => index,
            _ => {
                let start = self.input(value, (Input::Position, None), layout);
                steps.into_iter().fold(start, |offset, step| self.step(offset, step))
            }
        };
        let Some(buffer) = buffer else { return offset };
        let known = self.gathered.iter().find(|(known, _)| *known == (buffer, input.ty()));
        let array = known.map(|&(_, array)| array).unwrap_or_else(|| {
            self.gathered.push(((buffer, input.ty()), self.arrays.len() as u32));
            self.arrays.push(buffer);
            self.kernel.arrays.push(input.ty());
            self.arrays.len() as u32 - 1
        });
        self.gathers += 1;
        self.kernel.push(Term::Load { array, offset })
    }

    fn step(&mut self, offset: u32, (index, stride, len): Stride) -> u32 {
        let Some(len) = len else { return self.advance(offset, index, stride) };
        let args = [offset, index, self.number(stride as u64), self.number(len as u64)];
        self.kernel.call(Callee { function: along(), capture: 0, array: 0 }, &args)
    }

    fn position(&mut self, value: Value, layout: Layout) -> u32 {
        self.computes_offsets = true;
        self.leaf(value, (Input::Position, None), layout)
    }

    /// The index of a roll or a concatenation along its own axis.
    fn place_along(&mut self, seam: Value) -> u32 {
        let (axis, rank) = (self.places.seam_axis(seam.entry), self.places.shape(seam.entry).len());
        self.position(seam, Layout { offset: 0, strides: (0..rank).map(|k| isize::from(k == axis)).collect() })
    }

    /// The index into the source of a gather or a seam, by the context of its link.
    fn index(&mut self, context: usize) -> u32 {
        if let Some(&known) = self.indices.get(&context) {
            return known;
        }
        let (places, &(link, outer)) = (self.places, self.places.schedule.contexts.link(context));
        let index = match link {
            Link::Gather { index, source, axis } => match self.terms[&index] {
                checked if matches!(self.kernel.terms[checked as usize].0, Term::Call(..)) => checked,
                // An earlier step checked it, and may have failed and left anything.
                stored => self.within(stored, 0, places.dimensions.shapes[source][axis]),
            },
            Link::Seam { entry, part } => {
                let (place, stretches) = (self.place_along(Value { entry, context: outer }), places.stretches(entry));
                match places.outline.entries[entry].op {
                    Op::Roll { .. } => self.wrapped(place, stretches[0].shift as usize, stretches[1].range.end),
                    _ => self.within(place, stretches[part].range.start, stretches[part].range.len()),
                }
            }
            _ => unreachable!("no other link has a computed index"),
        };
        self.indices.insert(context, index);
        index
    }

    /// Of the terms of a concatenation's parts, each read at an index held within it, the one that the element lies in.
    pub fn choose_part(&mut self, joined: Value, parts: &[u32]) -> u32 {
        let (place, mut chosen) = (self.place_along(joined), parts[0]);
        for stretch in &self.places.stretches(joined.entry)[1..] {
            let start = self.number(stretch.range.start as u64);
            let is_before = self.arithmetic("before", &[place, start], |args| args[0].lt(args[1]));
            chosen = self.kernel.push(Term::Select([is_before, chosen, parts[stretch.part]]));
        }
        chosen
    }

    /// Adds the steps along each axis of a shape that a row-major `position` stands for.
    fn unravel(&mut self, mut position: u32, (shape, layout): (&Shape, Layout), steps: &mut Vec<Stride>) {
        let mut layouts = [layout];
        let (runs, _) = merge_axes(shape, 0, &mut layouts, |layout| layout);
        for axis in (0..runs.len()).rev() {
            let mut index = position;
            if axis > 0 {
                position = self.divide(position, runs[axis]);
                index = self.advance(index, position, -(runs[axis] as isize));
            }
            steps.push((index, layouts[0].strides[axis], None));
        }
    }

    fn arithmetic(&mut self, name: &'static str, args: &[u32], body: impl FnOnce(&[Sym]) -> Sym) -> u32 {
        let closure = Closure::builtin::<Link>(name, &[Type::U64; 3][..args.len()], Location::caller(), body);
        let function = closure.expect("a few operations are within every limit").function;
        self.kernel.call(Callee { function, capture: 0, array: 0 }, args)
    }

    fn number(&mut self, value: u64) -> u32 {
        let source = self.constant_word(value);
        self.sources.push(source);
        self.kernel.captures.push(Type::U64);
        self.kernel.push(Term::Capture(self.kernel.captures.len() as u32 - 1))
    }

    fn advance(&mut self, offset: u32, index: u32, stride: isize) -> u32 {
        let args = [offset, index, self.number(stride as u64)];
        self.arithmetic("advance", &args, |args| args[0] + args[1] * args[2])
    }

    /// `index - start`, if that is under `len`, and otherwise some index that is.
    fn within(&mut self, index: u32, start: usize, len: usize) -> u32 {
        let args = [index, self.number(start as u64), self.number(len as u64 - 1)];
        self.arithmetic("within", &args, |args| (args[0] - args[1]).binary(Binary::Min, args[2]))
    }

    fn wrapped(&mut self, index: u32, ahead: usize, len: usize) -> u32 {
        let args = [index, self.number(ahead as u64), self.number(len as u64)];
        self.arithmetic("wrapped", &args, |args| {
            let index = args[0] + args[1];
            index.binary(Binary::Min, index - args[2])
        })
    }

    /// Divides a number under 2^63 by multiplying it by the fraction of `2^shift / divisor`, rounded up.
    fn divide(&mut self, number: u32, divisor: usize) -> u32 {
        let shift = divisor.next_power_of_two().ilog2();
        let multiplier = (((1u128 << shift) - divisor as u128) << 64) / divisor as u128 + 1;
        let args = [number, self.number(multiplier as u64), self.number(shift.into())];
        self.arithmetic("divide", &args, |args| (args[0].binary(Binary::MulHigh, args[1]) + args[0]) >> args[2])
    }
}
