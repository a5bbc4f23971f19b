//! How many threads a kernel runs on, and how they are grouped.

use crate::error::{Caller, place};
use crate::layout::Axes;
use crate::step::Groups;
use crate::trace::group::SUBGROUP;
use crate::{Error, Result};

/// Enough threads to hide a GPU's latency with a few groups to each multiprocessor, and few enough for any kernel.
const USUAL_GROUP: usize = 256;

/// NVIDIA's limit on a group along the third axis.
const MAX_DEPTH: usize = 64;

/// CUDA's limit along the first axis.
const MAX_GROUPS: usize = i32::MAX as usize;

/// The threads that a kernel runs on, along one to three axes: `Launch::new([width, height]).group([16, 16])`.
///
/// Axis 0 runs fastest, as `x` does in CUDA. So use it for the *last* index of an array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch {
    threads: Axes<usize>,
    group: Option<Axes<usize>>,
}

fn axes<const D: usize>(lengths: [usize; D]) -> Axes<usize> {
    const { assert!(1 <= D && D <= 3, "a launch has one, two or three axes") };
    Axes::of(&lengths)
}

fn padded(lengths: &[usize]) -> [usize; 3] {
    std::array::from_fn(|axis| lengths.get(axis).copied().unwrap_or(1))
}

impl Launch {
    /// This many threads along each axis, in all. The size of a group is chosen for you.
    pub fn new<const D: usize>(threads: [usize; D]) -> Launch {
        Launch { threads: axes(threads), group: None }
    }

    /// Sets the threads of a group along each axis. There are as many groups as it takes to cover the launch.
    #[must_use]
    pub fn group<const D: usize>(self, size: [usize; D]) -> Launch {
        Launch { group: Some(axes(size)), ..self }
    }

    pub(crate) fn threads(&self) -> [usize; 3] {
        padded(&self.threads)
    }

    pub(crate) fn has_group(&self) -> bool {
        self.group.is_some()
    }

    /// The groups that cover the launch, for a kernel whose groups may have `most` threads. `owner` is whose limit that is.
    pub(crate) fn grid(&self, most: usize, owner: &dyn std::fmt::Display) -> Result<Groups> {
        let Some(group) = self.group else { return self.grid_of(self.usual_group(most)) };
        if group.len() != self.threads.len() || group.contains(&0) {
            let rule = "a group needs a size of 1 or more along each axis of the launch";
            return Err(Error::shape(format!("{:?} threads cannot be in groups of {group:?}; {rule}", self.threads)));
        }
        if group.iter().fold(1, |threads, &size| size.saturating_mul(threads)) > most {
            return Err(Error::limit(format!("a group of {group:?} is over the {most} threads that {owner} allows")));
        }
        self.grid_of(padded(&group))
    }

    pub(crate) fn grid_of(&self, group: [usize; 3]) -> Result<Groups> {
        let groups: [usize; 3] = std::array::from_fn(|axis| self.threads()[axis].div_ceil(group[axis]));
        let total = groups.iter().chain(&group).try_fold(1usize, |total, &len| total.checked_mul(len.max(1)));
        if groups.iter().any(|&count| count > MAX_GROUPS) || total.is_none() {
            let limit = "the limits are 2^31 - 1 groups along an axis, and 2^64 - 1 threads in all";
            return Err(Error::limit(format!("{:?} threads are too many; {limit}", self.threads)));
        }
        Ok(Groups { rank: self.threads.len(), count: groups, size: group })
    }

    /// A subgroup along axis 0, so that it reads a row together; then the other axes, as far as they are long.
    fn usual_group(&self, most: usize) -> [usize; 3] {
        let (mut group, mut room) = ([1; 3], 1 << most.clamp(1, USUAL_GROUP).ilog2());
        for (axis, &threads) in self.threads.iter().enumerate() {
            group[axis] = threads.min([SUBGROUP, room, MAX_DEPTH][axis]).next_power_of_two().min(room);
            room /= group[axis];
        }
        group[0] *= room;
        group
    }

    /// A part of `group` that divides the launch, if there is one of whole subgroups.
    pub(crate) fn dividing(&self, group: [usize; 3]) -> Option<[usize; 3]> {
        let part: [usize; 3] = std::array::from_fn(|axis| 1 << (self.threads()[axis] | group[axis]).trailing_zeros());
        (part.iter().product::<usize>() >= SUBGROUP).then_some(part)
    }
}

/// Says which call an error about the launch itself belongs to.
pub(crate) fn located(error: Error, name: &str, at: Caller) -> Error {
    let located = |message: String| format!("cannot launch `{name}` ({}): {message}", place(at));
    match error {
        Error::Argument { message } => Error::argument(located(message)),
        Error::Limit { message } => Error::limit(located(message)),
        Error::Shape { message } => Error::shape(located(message)),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_group_follows_the_shape_of_the_launch() {
        assert_eq!(Launch::new([5]).usual_group(1024), [256, 1, 1]);
        assert_eq!(Launch::new([1000, 1000]).usual_group(1024), [32, 8, 1]);
        assert_eq!(Launch::new([3, 1000]).usual_group(1024), [4, 64, 1]);
        assert_eq!(Launch::new([1000, 2, 0]).usual_group(1024), [128, 2, 1]);
        assert_eq!(Launch::new([1, 1, 100]).usual_group(1024), [4, 1, 64]);
        assert_eq!(Launch::new([100, 100, 100]).usual_group(24), [16, 1, 1]);
    }

    #[test]
    fn a_dividing_group_has_whole_subgroups() {
        assert_eq!(Launch::new([96]).dividing([256, 1, 1]), Some([32, 1, 1]));
        assert_eq!(Launch::new([24, 12]).dividing([32, 8, 1]), Some([8, 4, 1]));
        assert_eq!(Launch::new([1000]).dividing([256, 1, 1]), None);
    }
}
