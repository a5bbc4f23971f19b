//! Cuts a map into boxes, in each of which one of its layouts lies wholly inside what another map writes, or wholly outside.

use std::ops::Range;

use crate::layout::{Axes, Layout, MAX_RANK, Shape};
use crate::step::{Footprint, Pass};

/// The most boxes that one map is cut into.
const MAX_BOXES: usize = 16;

/// For each axis of a footprint, the index along it that each element of a box has, as a layout over the box.
pub(super) struct Indices(Vec<Layout>);

impl Indices {
    /// A layout over the footprint's shape, as one over the box, which has `rank` axes.
    pub fn follow(&self, layout: &Layout, rank: usize) -> Layout {
        let mut followed = Layout { offset: layout.offset, strides: (0..rank).map(|_| 0).collect() };
        for (index, &stride) in self.0.iter().zip(layout.strides.iter()) {
            followed.offset = followed.offset.wrapping_add_signed(index.offset as isize * stride);
            followed.strides.iter_mut().zip(index.strides.iter()).for_each(|(own, step)| *own += step * stride);
        }
        followed
    }
}

/// The boxes of a pass, each with its indices if it is inside `written`. `layout` picks the one in question, whose elements have
/// `size` bytes. Gives `None` if boxes cannot describe the overlap.
pub(super) fn cut(
    pass: Pass,
    layout: impl Fn(&Pass) -> Layout,
    size: usize,
    written: &Footprint,
) -> Option<Vec<(Pass, Option<Indices>)>> {
    let (mut pending, mut boxes) = (vec![pass], Vec::new());
    while let Some(mut pass) = pending.pop() {
        if (Footprint { shape: &pass.shape, layout: &layout(&pass), size }).is_apart_from(written) {
            boxes.push((pass, None));
            continue;
        }
        let radix = Radix::of(written).filter(|_| size == written.size && boxes.len() + pending.len() < MAX_BOXES)?;
        pass = pass.reshaped(&radix.refined(&pass.shape, &layout(&pass)))?;
        let (inside, indices) = radix.largest_box(&pass.shape, &layout(&pass))?;
        // What lies around the box is peeled off one axis at a time.
        for (axis, range) in inside.iter().enumerate() {
            let along = |range: Range<usize>| {
                let start: Shape = (0..pass.shape.len()).map(|k| if k == axis { range.start } else { 0 }).collect();
                (!range.is_empty()).then(|| pass.narrowed(&start, &pass.shape.with(axis, range.len())))
            };
            pending.extend([0..range.start, range.end..pass.shape[axis]].into_iter().filter_map(along));
            pass = along(range.clone()).expect("the box is not empty");
        }
        boxes.push((pass, Some(indices)));
    }
    Some(boxes)
}

/// A footprint as the digits of an offset.
struct Radix {
    offset: usize,
    rank: usize,
    /// The footprint's axis, its length and its stride, from the longest stride down to one of 1.
    digits: Vec<(Option<usize>, isize, isize)>,
}

impl Radix {
    fn of(Footprint { shape, layout, .. }: &Footprint) -> Option<Radix> {
        let long = (0..shape.len()).filter(|&axis| shape[axis] > 1);
        let mut digits: Vec<_> = long.map(|axis| (Some(axis), shape[axis] as isize, layout.strides[axis])).collect();
        digits.sort_by_key(|digit| -digit.2);
        let least = digits.last().map_or(2, |digit| digit.2);
        digits.extend((least > 1).then_some((None, 1, 1)));
        (least > 0).then_some(Radix { offset: layout.offset, rank: shape.len(), digits })
    }

    /// A shape with its axes split wherever one of them runs on from one digit into the next.
    fn refined(&self, shape: &Shape, layout: &Layout) -> Shape {
        let mut lengths = Vec::new();
        for (&(mut len), stride) in shape.iter().zip(layout.strides.iter()).filter(|(len, _)| **len > 1) {
            for &(.., digit) in self.digits.iter().filter(|digit| *stride != 0 && digit.2 % stride == 0) {
                let run = (digit / stride).unsigned_abs();
                if run > 1 && len > run && len % run == 0 {
                    lengths.push(len / run);
                    len = run;
                }
            }
            lengths.push(len);
        }
        if (1..=MAX_RANK).contains(&lengths.len()) { Shape::of(&lengths) } else { *shape }
    }

    /// The largest box that is found to lie inside, and its indices.
    fn largest_box(&self, shape: &Shape, layout: &Layout) -> Option<(Vec<Range<usize>>, Indices)> {
        // Each axis moves one digit.
        let mut steps = vec![shape.iter().map(|_| 0).collect::<Axes<isize>>(); self.digits.len()];
        for (axis, &stride) in
            layout.strides.iter().enumerate().filter(|&(axis, &stride)| shape[axis] > 1 && stride != 0)
        {
            let digit = self.digits.iter().position(|digit| stride % digit.2 == 0)?;
            steps[digit][axis] = stride / self.digits[digit].2;
        }
        // An element just outside may be past the end of one row, or before the start of the next.
        let with_borrows = |borrows: usize| {
            let (mut rest, mut ranges) =
                (layout.offset as isize - self.offset as isize, Vec::from_iter(shape.iter().map(|&len| 0..len)));
            let mut indices = vec![Layout { offset: 0, strides: shape.iter().map(|_| 0).collect() }; self.rank];
            for (k, (&(axis, len, stride), steps)) in self.digits.iter().zip(&steps).enumerate() {
                let first = rest.div_euclid(stride) + (borrows >> k & 1) as isize;
                rest -= first * stride;
                let offset = fit(first, steps, len, &mut ranges)?;
                axis.into_iter().for_each(|axis| indices[axis] = Layout { offset, strides: *steps });
            }
            Some((ranges, Indices(indices)))
        };
        (0..1 << (self.digits.len() - 1))
            .filter_map(with_borrows)
            .max_by_key(|(ranges, _)| ranges.iter().map(Range::len).product::<usize>())
    }
}

/// Narrows the ranges of the axes that have steps, so that `first` plus their steps stays in `0..len`. Gives that sum at the start
/// of the ranges.
fn fit(mut first: isize, steps: &[isize], len: isize, ranges: &mut [Range<usize>]) -> Option<usize> {
    let mut axes: Axes<usize> = (0..steps.len()).filter(|&axis| steps[axis] != 0).collect();
    axes.sort_by_key(|&axis| -steps[axis].abs());
    for (k, &axis) in axes.iter().enumerate() {
        let reaches = axes[k + 1..].iter().map(|&inner| steps[inner] * (ranges[inner].len() as isize - 1));
        let (below, above) = reaches.fold((0, 0), |(below, above), reach| (below + reach.min(0), above + reach.max(0)));
        let (step, end) = (steps[axis], ranges[axis].end as isize);
        // The indices at which the sum is from `least` to `most`.
        let between = |least: isize, most: isize| {
            let (least, most) = if step > 0 { (least - first, most - first) } else { (first - most, first - least) };
            (-(-least).div_euclid(step.abs())).max(0)..(most.div_euclid(step.abs()) + 1).min(end)
        };
        let (whole, touched) = (between(-below, len - 1 - above), between(-above, len - 1 - below));
        let range = if whole.is_empty() { touched.clone().next().map(|start| start..start + 1)? } else { whole };
        first += step * range.start;
        ranges[axis] = range.start as usize..range.end as usize;
    }
    (0..len).contains(&first).then_some(first as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::element::Type;
    use crate::step::Operand;

    fn offsets(shape: &Shape, layout: &Layout) -> Vec<usize> {
        shape.iter().zip(layout.strides.iter()).fold(vec![layout.offset], |offsets, (&len, &stride)| {
            offsets.iter().flat_map(|&at| (0..len as isize).map(move |k| at.wrapping_add_signed(k * stride))).collect()
        })
    }

    /// Views of a 5 x 6 array: boxes, lines, steps and runs, in both directions.
    fn views() -> Vec<(Shape, Layout)> {
        let shapes: [&[usize]; 7] = [&[1], &[4], &[6], &[18], &[3, 4], &[5, 2], &[2, 6]];
        let mut views = Vec::new();
        for (shape, offset) in
            shapes.into_iter().flat_map(|shape| (0..30).map(move |offset| (Shape::of(shape), offset)))
        {
            for (down, right) in [(6, 1), (6, 2), (12, 1), (1, 6), (-6, 1), (6, -1), (0, 1)] {
                let layout = Layout { offset, strides: Axes::of(&[down, right][2 - shape.len()..]) };
                views.extend(offsets(&shape, &layout).iter().all(|&at| at < 30).then_some((shape, layout)));
            }
        }
        views.dedup();
        views
    }

    #[test]
    fn the_boxes_cover_a_pass_and_find_what_was_written() {
        let (views, mut found) = (views(), 0);
        let is_ordered = |view: &&(Shape, Layout)| offsets(&view.0, &view.1).is_sorted_by(|a, b| a < b);
        for ((shape, layout), (its_shape, its_layout)) in
            views.iter().flat_map(|a| views.iter().filter(is_ordered).step_by(3).map(move |b| (a, b)))
        {
            let mut pass = Pass {
                shape: *shape,
                operands: vec![Operand { buffer: Some(0), layout: *layout }],
                ..Pass::copying(0, 1, Type::U32, 1)
            };
            pass.outputs[0].layout = Layout::dense(shape);
            let Some(boxes) =
                cut(pass, |it| it.operands[0].layout, 4, &Footprint { shape: its_shape, layout: its_layout, size: 4 })
            else {
                continue;
            };
            let (read, written, mut covered) = (offsets(shape, layout), offsets(its_shape, its_layout), Vec::new());
            for (pass, indices) in boxes {
                let (own, places) =
                    (offsets(&pass.shape, &pass.operands[0].layout), offsets(&pass.shape, &pass.target()));
                assert!(places.iter().map(|&place| read[place]).eq(own.iter().copied()));
                match indices
                    .map(|indices| offsets(&pass.shape, &indices.follow(&Layout::dense(its_shape), pass.shape.len())))
                {
                    Some(theirs) => assert!(theirs.iter().map(|&place| written[place]).eq(own.iter().copied())),
                    None => assert!(own.iter().all(|at| !written.contains(at))),
                }
                found += usize::from(own.len() < read.len());
                covered.extend(places);
            }
            covered.sort_unstable();
            assert!(covered.into_iter().eq(0..shape.count()));
        }
        assert!(found > 10_000, "{found}");
    }
}
