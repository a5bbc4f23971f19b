//! Views cost nothing, because they are pushed down to the leaves of an expression as strides.
//!
//! The walk down the graph carries the chain of views between the node that it is at and the step's own
//! shape. A leaf's layout then goes up that chain. What strides cannot express becomes arithmetic on indices.

use std::panic::Location;

use super::kernel::{Input, Term};
use super::lower::Lowering;
use super::step::Operand;
use crate::element::Type;
use crate::ir::Binary;
use crate::layout::{Layout, Shape, Walk, merge_axes};
use crate::trace::{Closure, Sym};

pub(super) type Chain<'a> = Option<&'a Link<'a>>;

/// A leaf whose offset is computed: what it is, its buffer, and where in that.
pub(super) type Gathered = (Input, Option<usize>, Trail);

pub(super) struct Link<'a> {
    pub view: View<'a>,
    pub outer: Chain<'a>,
}

pub(super) enum View<'a> {
    /// From one shape to another, as is `Reshape`.
    Broadcast(&'a Shape, &'a Shape),
    Reshape(&'a Shape, &'a Shape),
    /// To a view of this rank.
    Strided(&'a [Walk], usize),
    /// The index along `axis` is the term `index`.
    Gather {
        axis: usize,
        index: u32,
    },
    /// From a reduction's input to its result. The index along `axis` is `at`, or else runs along the row.
    Reduce {
        axis: usize,
        at: Option<usize>,
        drops: bool,
    },
}

/// Where a leaf's elements lie: at a layout's offset, plus each of some terms times its stride.
#[derive(Clone, PartialEq)]
pub(super) struct Trail {
    pub layout: Layout,
    pub along_row: isize,
    pub indices: Vec<(u32, isize)>,
}

impl Trail {
    pub fn new(layout: Layout) -> Trail {
        Trail { layout, along_row: 0, indices: Vec::new() }
    }

    /// Goes up the chain, and gives the link of a reshape that strides cannot express if it stops at one.
    #[inline]
    pub fn follow<'a>(&mut self, mut chain: Chain<'a>) -> Chain<'a> {
        while let Some(link) = chain {
            let layout = &mut self.layout;
            match link.view {
                View::Broadcast(from, to) => *layout = layout.broadcast(from, to),
                View::Reshape(from, mut to) => {
                    // Of several in a row only the last counts, and it may undo the first.
                    let mut outer = link.outer;
                    while let Some(&Link { view: View::Reshape(_, later), outer: next }) = outer {
                        (to, outer) = (later, next);
                    }
                    let Some(reshaped) = layout.reshape(from, to) else { break };
                    (*layout, chain) = (reshaped, outer);
                    continue;
                }
                View::Strided(walks, rank) => *layout = layout.walk(walks, rank),
                View::Gather { axis, index } => {
                    let stride = std::mem::take(&mut layout.strides[axis]);
                    self.indices.extend((stride != 0).then_some((index, stride)));
                }
                View::Reduce { axis, at, drops } => {
                    let stride = std::mem::take(&mut layout.strides[axis]);
                    match at {
                        Some(at) => layout.offset = layout.offset.wrapping_add_signed(at as isize * stride),
                        None => self.along_row += stride,
                    }
                    if drops {
                        layout.strides = layout.strides.without(axis);
                    }
                }
            }
            chain = link.outer;
        }
        chain
    }
}

impl Lowering<'_> {
    /// The term of a leaf that has `layout` in `buffer`, or of a position.
    pub(super) fn leaf(&mut self, input: Input, buffer: Option<usize>, layout: Layout, chain: Chain) -> u32 {
        let mut trail = Trail::new(layout);
        let mut rest = trail.follow(chain);
        while let Some(&Link { view: View::Reshape(from, to), outer }) = rest {
            self.awkward_reshape.get_or_insert(*from);
            let position = self.leaf(Input::Position, None, Layout::dense(to), outer);
            self.unravel(position, from, &mut trail);
            trail.layout.strides = to.iter().map(|_| 0).collect();
            rest = trail.follow(outer);
        }
        if let Some(axis) = self.row_axis {
            if axis == trail.layout.strides.len() {
                trail.layout.strides.push(0);
            }
            trail.layout.strides[axis] += trail.along_row;
        }
        match trail.indices.is_empty() {
            true => self.step.input(input, Operand { buffer, layout: trail.layout }),
            false => self.gathered(input, buffer, trail),
        }
    }

    /// The term of a leaf whose offset is computed.
    fn gathered(&mut self, input: Input, buffer: Option<usize>, trail: Trail) -> u32 {
        let key = (input, buffer, trail);
        if let Some((_, term)) = self.gathers.iter().find(|(known, _)| *known == key) {
            return *term;
        }
        let start = self.step.input(Input::Position, Operand { buffer: None, layout: key.2.layout });
        let mut term = key.2.indices.iter().fold(start, |offset, &(index, stride)| self.advance(offset, index, stride));
        if let Some(buffer) = buffer {
            self.step.arrays.push(buffer);
            term = self.step.kernel.push(Term::Load(input.ty(), term));
        }
        self.gathers.push((key, term));
        term
    }

    /// Adds to `trail` the index into `shape` that the row-major `position` stands for.
    fn unravel(&mut self, mut position: u32, shape: &Shape, trail: &mut Trail) {
        let mut layouts = [trail.layout];
        let (runs, _) = merge_axes(shape, 0, &mut layouts, |layout| layout);
        for axis in (0..runs.len()).rev() {
            let mut index = position;
            if axis > 0 {
                position = self.divide(position, runs[axis]);
                index = self.advance(index, position, -(runs[axis] as isize));
            }
            trail.indices.push((index, layouts[0].strides[axis]));
        }
    }

    fn arithmetic(&mut self, name: &'static str, args: [u32; 3], body: impl FnOnce(&[Sym]) -> Sym) -> u32 {
        let closure = Closure::builtin::<Trail>(name, &[Type::U64; 3], Location::caller(), body);
        self.call(&closure.expect("a few operations are within every limit"), &args)
    }

    fn number(&mut self, value: u64) -> u32 {
        self.step.capture(&value.to_le_bytes());
        self.step.kernel.push(Term::Uniform(Type::U64))
    }

    fn advance(&mut self, offset: u32, index: u32, stride: isize) -> u32 {
        let args = [offset, index, self.number(stride as u64)];
        self.arithmetic("advance", args, |args| args[0] + args[1] * args[2])
    }

    pub(super) fn at_most(&mut self, index: u32, most: usize) -> u32 {
        let most = self.number(most as u64);
        self.arithmetic("at most", [index, most, most], |args| args[0].binary(Binary::Min, args[1]))
    }

    /// Divides a number under 2^63 by multiplying it by the fraction of `2^shift / divisor`, rounded up.
    fn divide(&mut self, number: u32, divisor: usize) -> u32 {
        let shift = divisor.next_power_of_two().ilog2();
        let multiplier = (((1u128 << shift) - divisor as u128) << 64) / divisor as u128 + 1;
        let args = [number, self.number(multiplier as u64), self.number(shift.into())];
        self.arithmetic("divide", args, |args| (args[0].binary(Binary::MulHigh, args[1]) + args[0]) >> args[2])
    }
}
