//! Decides whether a pass can write over memory that it reads.

use super::Pass;
use crate::layout::{Layout, Shape};

/// The bytes that some elements of `size` bytes take.
pub(crate) struct Footprint<'a> {
    pub shape: &'a Shape,
    pub layout: &'a Layout,
    pub size: usize,
}

impl Footprint<'_> {
    fn strides(&self) -> impl Iterator<Item = usize> {
        self.layout.strides.iter().map(|stride| stride.unsigned_abs() * self.size)
    }

    /// The first byte and the length of a span that, repeated every `period` bytes, covers it.
    fn span(&self, period: usize) -> (usize, usize) {
        let reach = self.strides().zip(self.shape.iter()).filter(|(stride, _)| stride % period != 0);
        let start = self.layout.first(self.shape) * self.size;
        (start % period, self.size + reach.map(|(stride, len)| stride * (len - 1)).sum::<usize>())
    }

    /// Whether the two surely share no byte: as two halves of an array, or of each of its rows, or as its
    /// odd and even elements.
    pub fn is_apart_from(&self, other: &Footprint) -> bool {
        let apart = |period| {
            let mut spans = [self.span(period), other.span(period)];
            spans.sort_unstable();
            let [(first, first_len), (second, second_len)] = spans;
            first + first_len <= second && second_len <= period - (second - first)
        };
        [usize::MAX].into_iter().chain(self.strides()).chain(other.strides()).filter(|&period| period > 0).any(apart)
    }
}

impl Pass {
    /// Whether result `k` may go to `buffer` as the pass runs: whatever is read there is either the very
    /// place that is then written, or is never written.
    pub(crate) fn can_overwrite(&self, k: usize, buffer: usize) -> bool {
        let (size, target) = (self.kernel.term_type(self.kernel.results[k]).size(), &self.outputs[k].layout);
        let written = Footprint { shape: &self.shape, layout: target, size };
        let mut inputs = self.operands.iter().zip(&self.kernel.inputs);
        // A reduction's spare threads repeat others' work and discard it. They must not fail or loop on what was just written.
        let summary = if self.kernel.reduces() { self.kernel.summary() } else { Default::default() };
        let may_repeat = !summary.may_fault && !summary.has_loops;
        !self.arrays.contains(&buffer)
            && inputs.all(|(operand, input)| {
                let read = Footprint { shape: &self.shape, layout: &operand.layout, size: input.ty().size() };
                operand.buffer != Some(buffer)
                    || (may_repeat && read.size == size && operand.layout == *target)
                    || read.is_apart_from(&written)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Axes;

    /// Every pair of views of a 3 x 4 array that has this shape.
    #[test]
    fn views_that_are_called_apart_share_no_element() {
        let shape = Shape::of(&[2, 2]);
        let strides = [-8, -4, -2, -1, 0, 1, 2, 3, 4, 8];
        let places = |layout: &Layout| {
            [0, layout.strides[0], layout.strides[1], layout.strides[0] + layout.strides[1]]
                .map(|away| layout.offset as isize + away)
        };
        let mut views = Vec::new();
        for (offset, down, right) in (0..12).flat_map(|o| strides.map(|a| strides.map(|b| (o, a, b)))).flatten() {
            views.push(Layout { offset, strides: Axes::of(&[down, right]) });
        }
        views.retain(|view| places(view).iter().all(|place| (0..12).contains(place)));
        let footprint = |layout| Footprint { shape: &shape, layout, size: 4 };
        let mut apart = 0;
        for (a, b) in views.iter().flat_map(|a| views.iter().map(move |b| (a, b))) {
            if footprint(a).is_apart_from(&footprint(b)) {
                assert!(places(a).iter().all(|place| !places(b).contains(place)), "{a:?} and {b:?}");
                apart += 1;
            }
        }
        assert!(apart > 1000);
    }
}
