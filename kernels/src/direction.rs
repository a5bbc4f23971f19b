//! Large launches go through memory forwards and backwards in turn.
//!
//! Arrays that are a little too large for the cache never hit it if every kernel starts at their front. A kernel that starts
//! where the last one ended finds its first inputs still there. Only the order of the groups changes, so no result does.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gpuarray_core::__backend::Pass;

use crate::algorithms::Strategy;
use crate::geometry::Geometry;

/// A launch over fewer elements leaves most of the cache as it was.
const LEAST_ELEMENTS: usize = 1 << 20;

/// The ways in which a large launch may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forwards,
    /// Either. Its parameters say which, at this byte.
    Either(usize),
}

impl Direction {
    /// `None` if the launch is small.
    pub fn of(pass: &Pass, strategy: Strategy, geometry: &Geometry, place: usize) -> Option<Direction> {
        (pass.shape.count() >= LEAST_ELEMENTS).then(|| {
            // A group that waits for others must start after them, and no kernel of a flat strategy reads the direction.
            let is_fixed = strategy.is_flat() || geometry.gathers_parts;
            // Users expect effects to come roughly in order.
            let has_effects = pass.kernel.writes_arrays() || pass.kernel.summary().prints;
            if is_fixed || has_effects { Direction::Forwards } else { Direction::Either(place) }
        })
    }
}

/// Remembers which way a device's last large launch went.
#[derive(Default)]
pub struct LastDirection {
    went_forwards: AtomicBool,
}

impl LastDirection {
    /// Writes the way that a launch is to go into its parameters.
    pub fn choose(&self, direction: Direction, params: &mut [u8]) {
        match direction {
            Direction::Forwards => self.went_forwards.store(true, Relaxed),
            Direction::Either(place) => params[place] = self.went_forwards.fetch_not(Relaxed).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Either, Forwards};
    use super::LastDirection;

    #[test]
    fn a_launch_that_may_go_either_way_goes_against_the_last() {
        let last = LastDirection::default();
        let backwards = [Either(0), Either(0), Either(0), Either(0), Forwards, Forwards, Either(0)].map(|direction| {
            let mut params = [0];
            last.choose(direction, &mut params);
            params[0]
        });
        assert_eq!(backwards, [0, 1, 0, 1, 0, 0, 1]);
    }
}
