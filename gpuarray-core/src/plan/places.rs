//! Where the elements of a value lie, given the true sizes and offsets.

use std::ops::Range;

use super::context::{DOMAIN, Link, Value};
use super::outline::{Dimensions, Op, Outline, ViewAxis};
use super::schedule::Schedule;
use crate::Few;
use crate::layout::{Axes, Layout, Shape, Walk};

/// A schedule with the dimensions of one run.
pub(super) struct Places<'a> {
    pub outline: &'a Outline,
    pub dimensions: &'a Dimensions,
    pub schedule: &'a Schedule,
    /// The value of each of the contexts' far starts.
    starts: Few<usize>,
}

/// An index along one axis of a node at some point of the domain, and how it moves with the domain's axis `with`.
#[derive(Clone, Copy)]
pub(super) struct Index {
    pub at: usize,
    pub step: isize,
    pub with: usize,
}

/// A stretch of a roll or a concatenation that has no seam in it.
pub(super) struct Stretch {
    pub part: usize,
    pub range: Range<usize>,
    /// What to add to an index to get that in the source.
    pub shift: isize,
}

impl<'a> Places<'a> {
    pub fn new(outline: &'a Outline, dimensions: &'a Dimensions, schedule: &'a Schedule) -> Places<'a> {
        let mut starts = Few::<usize>::new();
        for start in schedule.contexts.starts.iter() {
            let earlier = start.earlier.map_or(0, |(step, earlier)| step.wrapping_mul(starts[earlier] as isize));
            starts.push(start.number.map_or(0, |number| dimensions.numbers[number]).wrapping_add_signed(earlier));
        }
        Places { outline, dimensions, schedule, starts }
    }

    pub fn shape(&self, entry: usize) -> &'a Shape {
        &self.dimensions.shapes[self.outline.entries[entry].shape]
    }

    /// The layout of a leaf, or of an entry that is stored.
    pub fn layout(&self, entry: usize) -> Layout {
        match self.outline.entries[entry].op {
            Op::Input { strides, .. } | Op::Position(strides) | Op::Stored(strides) => {
                self.dimensions.layouts[strides.layout]
            }
            _ => Layout::dense(self.shape(entry)),
        }
    }

    fn walk(&self, it: &ViewAxis) -> Walk {
        Walk { start: it.walk.start.wrapping_add(it.far.map_or(0, |start| self.starts[start])), ..it.walk }
    }

    /// Takes a layout out through a chain of views, to a domain of `rank` axes. Stops at a link that strides cannot express,
    /// and gives its context. If there is a `point`, the seams around it can be.
    pub fn follow(
        &self,
        layout: &mut Layout,
        mut context: usize,
        rank: usize,
        point: Option<&[usize]>,
    ) -> Option<usize> {
        while context != DOMAIN {
            let (link, outer) = self.schedule.contexts.link(context);
            match *link {
                Link::Strided(ref walks, its_rank) => {
                    let walks: Axes<Walk> = walks.iter().map(|it| self.walk(it)).collect();
                    *layout = layout.walk(&walks, if *outer == DOMAIN { rank } else { its_rank });
                }
                Link::Reshape { from, to } => {
                    match layout.reshape(&self.dimensions.shapes[from], &self.dimensions.shapes[to]) {
                        Some(reshaped) => *layout = reshaped,
                        None => return Some(context),
                    }
                }
                Link::Seam { entry, .. } => match point
                    .and_then(|point| self.stretch_at(Value { entry, context: *outer }, point))
                {
                    Some((_, stretch)) => {
                        layout.offset =
                            layout.offset.wrapping_add_signed(stretch.shift * layout.strides[self.seam_axis(entry)]);
                    }
                    None => return Some(context),
                },
                Link::Gather { .. } | Link::Domain => return Some(context),
            }
            context = *outer;
        }
        None
    }

    pub fn seam_axis(&self, entry: usize) -> usize {
        match self.outline.entries[entry].op {
            Op::Roll { axis, .. } | Op::Concatenate { axis } => axis,
            _ => unreachable!("only these have seams"),
        }
    }

    /// The stretches of a roll or a concatenation, in order.
    pub fn stretches(&self, entry: usize) -> Few<Stretch> {
        let axis = self.seam_axis(entry);
        if let Op::Roll { number, .. } = self.outline.entries[entry].op {
            let (len, ahead) = (self.shape(entry)[axis], self.dimensions.numbers[number]);
            let (seam, shift) = (len - ahead, ahead as isize);
            let wrapped = Stretch { part: 0, range: seam..len, shift: shift - len as isize };
            return smallvec::smallvec![Stretch { part: 0, range: 0..seam, shift }, wrapped];
        }
        let mut end = 0;
        let stretch = |(part, &operand)| {
            let start = end;
            end += self.shape(operand)[axis];
            Stretch { part, range: start..end, shift: -(start as isize) }
        };
        self.outline.operands(entry).iter().enumerate().map(stretch).collect()
    }

    /// The index of a roll or a concatenation at a point of the domain, and the stretch that it is in. There is none if the
    /// index is computed, or if the value is not needed there.
    pub fn stretch_at(&self, seam: Value, point: &[usize]) -> Option<(Index, Stretch)> {
        let is_piecewise = self.schedule.contexts.is_piecewise(seam.context);
        let index = is_piecewise.then(|| self.index(seam.context, self.seam_axis(seam.entry), point))??;
        Some((index, self.stretches(seam.entry).into_iter().find(|stretch| stretch.range.contains(&index.at))?))
    }

    fn index(&self, context: usize, axis: usize, point: &[usize]) -> Option<Index> {
        match *self.schedule.contexts.link(context) {
            (Link::Domain, _) => Some(Index { at: point[axis], step: 1, with: axis }),
            (Link::Strided(ref walks, _), outer) => match walks.get(axis).map_or(Walk::fixed(0), |it| self.walk(it)) {
                Walk { start, step: 0, .. } => Some(Index { at: start, step: 0, with: 0 }),
                Walk { start, step, with } => {
                    let index = self.index(outer, with, point)?;
                    Some(Index {
                        at: start.wrapping_add_signed(step * index.at as isize),
                        step: step * index.step,
                        ..index
                    })
                }
            },
            (Link::Seam { entry, part }, context) if self.seam_axis(entry) == axis => {
                let (index, stretch) =
                    self.stretch_at(Value { entry, context }, point).filter(|(_, it)| it.part == part)?;
                Some(Index { at: index.at.wrapping_add_signed(stretch.shift), ..index })
            }
            (_, outer) => self.index(outer, axis, point),
        }
    }
}
