//! Cuts a graph into steps. This is pure host code, and the same for every backend.
//!
//! ```text
//! graph --flatten--> Outline --schedule--> Schedule --lay_out--> Plan
//!                    Dimensions ----------------------^
//! ```
//!
//! A schedule says what is fused, and depends on no exact size or offset. So a statement is scheduled once, even if its
//! slices move from call to call.

mod context;
mod costs;
mod estimate;
mod explain;
mod flatten;
mod group;
mod lay_out;
pub(crate) mod loops;
mod lower;
mod moves;
mod numbering;
mod offsets;
mod order;
mod outline;
mod places;
mod reductions;
mod schedule;
mod seams;

pub(crate) use explain::explain;
pub(crate) use flatten::Statement;
pub(crate) use outline::{Dimensions, Goal, Outline, SourceLine};
pub(crate) use schedule::Schedule;

use crate::Few;
use crate::element::Type;
use crate::error::Caller;
use crate::step::Step;

/// Steps to run in order. It names buffers by number and owns no memory, so it can be kept and run again.
pub(crate) struct Plan {
    pub steps: Few<Step, 1>,
    /// The line of each step: that of the operation which it stores, or for a result that of the statement.
    pub lines: Few<Option<Caller>, 1>,
    /// The number of buffers that exist before it runs.
    pub inputs: usize,
    /// The element and the length of each buffer after those.
    pub temporaries: Few<(Type, usize), 2>,
    /// The buffers that nothing needs after some step, each after the number of that step, in order.
    pub frees: Vec<(usize, usize)>,
    /// The buffer of each root.
    pub results: Few<usize>,
    /// Whether each root may be written straight to its destination. Only the last step may do that, since nothing after it
    /// can fail, or read what it overwrote.
    pub in_place: Few<bool>,
    /// The buffer of each node that remembers, if it is stored.
    pub remembered: Few<Option<usize>, 2>,
    /// Whether it has only maps, whose layouts are all that depends on where the inputs' views start.
    is_movable: bool,
}

impl Plan {
    fn new(
        steps: Few<Step, 1>,
        (inputs, temporaries): (usize, Few<(Type, usize), 2>),
        results: Few<usize>,
        in_place: Few<bool>,
        remembered: Few<Option<usize>, 2>,
    ) -> Plan {
        let mut frees = Vec::new();
        if steps.len() > 1 {
            let mut last_use = vec![None; inputs + temporaries.len()];
            for (k, step) in steps.iter().enumerate() {
                step.each_read(|buffer| last_use[buffer] = Some(k));
                step.each_write(|buffer, _| last_use[buffer] = None);
            }
            results.iter().chain(remembered.iter().flatten()).for_each(|&kept| last_use[kept] = None);
            frees.extend(last_use.into_iter().zip(0..).filter_map(|(step, buffer)| Some((step?, buffer))));
            frees.sort_unstable();
        }
        Plan { steps, lines: Few::new(), inputs, temporaries, frees, results, in_place, remembered, is_movable: false }
    }
}

#[cfg(test)]
mod tests;
