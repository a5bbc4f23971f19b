//! Cuts a shape into boxes that are each one run of its row-major order, so that it can be streamed.

use crate::layout::{Axes, Shape};

pub(crate) struct Slab {
    /// The row-major position of its first element.
    #[cfg_attr(not(feature = "ndarray"), allow(dead_code))]
    pub first: usize,
    /// That element's index.
    pub corner: Axes<usize>,
    pub shape: Shape,
}

impl Slab {
    #[cfg(any(feature = "ndarray", test))]
    pub fn range(&self, axis: usize) -> std::ops::Range<usize> {
        self.corner[axis]..self.corner[axis] + self.shape[axis]
    }
}

impl Shape {
    /// Slabs of at most `most` elements, in order.
    pub(crate) fn slabs(self, most: usize) -> impl Iterator<Item = Slab> + Send {
        let mut first = 0;
        std::iter::from_fn(move || {
            if first == self.count() {
                return None;
            }
            let (mut slab, mut inner) = (Slab { first, corner: self, shape: self }, 1);
            for axis in (0..self.len()).rev() {
                slab.corner[axis] = first / inner % self[axis];
                slab.shape[axis] = (most / inner).clamp(1, self[axis] - slab.corner[axis]);
                inner *= self[axis];
            }
            first += slab.shape.count();
            Some(slab)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slabs_are_bounded_runs_that_cover_the_shape_in_order() {
        for most in 1..70 {
            let mut positions = Vec::new();
            for slab in Shape::of(&[3, 4, 5]).slabs(most) {
                assert!(slab.shape.count() <= most && slab.first == positions.len());
                for (i, j) in slab.range(0).flat_map(|i| slab.range(1).map(move |j| (i, j))) {
                    positions.extend(slab.range(2).map(|k| 20 * i + 5 * j + k));
                }
            }
            assert_eq!(positions, (0..60).collect::<Vec<_>>());
        }
        assert_eq!([&[][..], &[2, 0]].map(|shape| Shape::of(shape).slabs(4).count()), [1, 0]);
    }
}
