//! Cuts a large map into boxes along the seams of its rolls and concatenations.
//!
//! Inside a box that no seam crosses, every input is a plain strided view, with wide loads and no index arithmetic. The thin
//! strips that hold the seams keep the general kernel, which finds each element for itself.

use std::ops::Range;

use super::group::Group;
use super::places::Places;
use crate::layout::{Axes, MAX_RANK, Shape};
use crate::step::Pass;

/// With more boxes than this, the launches cost more than they save.
const MAX_BOXES: usize = 12;
/// A box's ends along the last axis are multiples of this, so that its vectors stay aligned.
const ALIGNMENT: usize = 8;
/// The least that a box may have along the last axis.
const LEAST_RUN: usize = 64;

/// A box of a domain, or two of the same size.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: Shape,
    shape: Shape,
    /// The axis along which there is a second box, and how much further on.
    twin: Option<(usize, usize)>,
    pub has_seams: bool,
}

impl Region {
    fn along(&self, axis: usize, range: &Range<usize>) -> Region {
        Region { start: self.start.with(axis, range.start), shape: self.shape.with(axis, range.len()), ..*self }
    }

    /// Narrows a pass over the whole domain to this region.
    pub fn narrow(&self, pass: &mut Pass) {
        fn insert<T: Copy + Default>(axes: &Axes<T>, axis: usize, value: T) -> Axes<T> {
            axes[..axis].iter().chain([&value]).chain(&axes[axis..]).copied().collect()
        }
        pass.shape = self.twin.map_or(self.shape, |(axis, _)| insert(&self.shape, axis, 2));
        for layout in pass.layouts_mut() {
            let moves = self.start.iter().zip(layout.strides.iter()).map(|(&start, &stride)| start as isize * stride);
            layout.offset = layout.offset.wrapping_add_signed(moves.sum());
            if let Some((axis, jump)) = self.twin {
                layout.strides = insert(&layout.strides, axis, layout.strides[axis] * jump as isize);
            }
        }
    }
}

impl Places<'_> {
    /// The regions of a group's domain, if splitting it pays. The general kernel makes `gathers` loads at computed offsets.
    pub fn regions(&self, group: &Group, shape: &Shape, gathers: usize) -> Option<Vec<Region>> {
        let costs = &self.schedule.costs;
        // The elements for which plain loads save as much as a launch costs.
        let worth_a_launch = costs.launch / (gathers as f64 * costs.gather);
        if group.seams.is_empty() || (shape.count() as f64) < 2.0 * worth_a_launch {
            return None;
        }
        let whole = Region { start: shape.iter().map(|_| 0).collect(), shape: *shape, twin: None, has_seams: true };
        let (mut boxes, mut strips) = (vec![whole], Vec::new());
        for axis in 0..shape.len() {
            let stretches = self.seamless(group, shape, axis);
            if stretches.len() == 1 {
                continue;
            }
            let is_last = axis + 1 == shape.len();
            for region in std::mem::take(&mut boxes) {
                let across = (region.shape.count() / shape[axis]) as f64;
                let is_long = |range: &&Range<usize>| {
                    range.len() as f64 * across >= worth_a_launch && (!is_last || range.len() >= LEAST_RUN)
                };
                let long: Vec<Range<usize>> = stretches.iter().filter(is_long).cloned().collect();
                split(&region, axis, long, if is_last { ALIGNMENT } else { 1 }, (&mut boxes, &mut strips));
            }
            if boxes.is_empty() || boxes.len() + strips.len() > MAX_BOXES {
                return None;
            }
        }
        Some(boxes.into_iter().map(|region| Region { has_seams: false, ..region }).chain(strips).collect())
    }

    /// The longest ranges along an axis of the domain in which no seam is crossed.
    fn seamless(&self, group: &Group, shape: &Shape, axis: usize) -> Vec<Range<usize>> {
        let (mut point, mut ranges): (Shape, _) = (shape.iter().map(|_| 0).collect(), Vec::new());
        while point[axis] < shape[axis] {
            let seams = group.seams.iter().filter_map(|&seam| self.stretch_at(seam, &point));
            let to_seam = seams.filter(|(index, _)| index.step != 0 && index.with == axis).map(|(index, stretch)| {
                let room =
                    if index.step > 0 { stretch.range.end - index.at } else { index.at - stretch.range.start + 1 };
                room.div_ceil(index.step.unsigned_abs())
            });
            let end = point[axis] + to_seam.fold(shape[axis] - point[axis], usize::min);
            ranges.push(point[axis]..end);
            point[axis] = end;
        }
        ranges
    }
}

/// Cuts a region along an axis into the `long` ranges, and strips for what lies between them.
fn split(
    region: &Region,
    axis: usize,
    mut long: Vec<Range<usize>>,
    alignment: usize,
    (boxes, strips): (&mut Vec<Region>, &mut Vec<Region>),
) {
    let len = region.shape[axis];
    // The strips at the two ends are one launch, if they are made equally thick.
    let margins = long.first().zip(long.last()).map(|(first, last)| (first.start, len - last.end));
    let margin = margins.filter(|&(before, after)| before > 0 && after > 0).map(|(before, after)| before.max(after));
    let margin = margin.map(|margin| margin.next_multiple_of(alignment));
    let fits = |margin: &usize| region.shape.len() < MAX_RANK && long.iter().all(|range| range.len() > 2 * margin);
    let margin = margin.filter(fits).unwrap_or(0);
    if margin > 0 {
        strips.push(Region { twin: Some((axis, len - margin)), ..region.along(axis, &(0..margin)) });
    }
    let mut done = margin;
    for range in &mut long {
        // A strip that is needed anyway may as well end at an aligned place.
        let start = if range.start > done { range.start.next_multiple_of(alignment) } else { done };
        *range = start..range.end.min(len - margin);
        strips.extend((start > done).then(|| region.along(axis, &(done..start))));
        boxes.push(region.along(axis, range));
        done = range.end;
    }
    strips.extend((done < len - margin).then(|| region.along(axis, &(done..len - margin))));
}
