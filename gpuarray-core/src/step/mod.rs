//! What a backend is asked to run. A step is plain data: it names buffers by number, and owns no memory.

mod addressing;
mod arrange;
mod compose;
mod factorisation;
mod fuse;
mod kernel;
mod overlap;
mod pass;
mod repeat;
mod rewrite;
mod routine;
mod segments;
mod traffic;
mod user;

pub(crate) use addressing::{along, store_at};
pub use factorisation::{Factor, Factorisation, Section};
pub use fuse::{Fold, Fused};
pub(crate) use kernel::{Callee, Reducer, Term};
pub use kernel::{Input, Kernel, ReduceKind};
pub(crate) use overlap::Footprint;
pub use pass::{Captures, Operand, Output, Pass, WordSource};
pub(crate) use repeat::{Action, RECORD, Repeat, Role, TAG, Work};
pub(crate) use rewrite::MAX_PEELED_AXIS;
pub(crate) use routine::parts_of;
pub use routine::{Batch, Direction, Matrix, Product, Routine, Transform};
pub use segments::Segments;
pub use user::{GroupKernel, Groups, KernelStep, Language, SourceArgument, SourceStep, SourceText, Space};

use crate::Few;
use crate::element::Scalar;
use crate::ir::Summary;

/// How the elements of a scan make up lines: each has `length` of them, which lie `inner` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lines {
    pub length: usize,
    pub inner: usize,
}

/// One unit of work, which is never empty.
///
/// A scan, a compaction, a count and a sort take their pass's results in row-major order, and write dense outputs.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Element-wise work. Several passes each take a box of the same outputs.
    Map(Few<Pass, 1>),
    /// Element-wise work that has no outputs, and is run for its writes to some of the arrays that it indexes.
    Update { pass: Pass, written: Few<usize> },
    /// Reductions along the pass's last axes, with the element-wise work before and after them.
    Reduce(Pass),
    /// The result of the kernel's one reducer for each prefix of a line. If it is `exclusive`, a prefix ends before its
    /// element, and the first result is the reducer's `init`.
    Scan { pass: Pass, lines: Lines, exclusive: bool },
    /// Reduces the pieces that tiles cut segments of rows into, by the kernel's one reducer.
    ///
    /// The buffer `table` has the offset of each end, and then how many ends lie before each tile, and in all. They may
    /// be anything if they are marked with a fault. The output has a row for each end, with the total of its segment's entries in
    /// its tile, and then a row for each tile, with the total of those after its last end. A piece with no entries gives zeros.
    Segments { pass: Pass, table: usize, sizes: Segments },
    /// Keeps each first result for which the second is true. The second output gets their number, a `u64`.
    Compact(Pass),
    /// Counts how often each `u32` under `bins` comes, in `u64`s. If the result is a tuple, its parts are pairs of such a bin
    /// and an `i64` to add to it.
    Count { pass: Pass, bins: usize },
    /// Sorts each row of `length` numbers stably, with the zeros equal and NaN last. Gives them, or their `u64` indices.
    Sort { pass: Pass, length: usize, indices: bool, descending: bool },
    /// Work that a math library may take.
    Library { routine: Box<Routine>, inputs: Few<usize>, output: usize },
    /// A kernel that the user wrote in Rust.
    Kernel(KernelStep),
    /// A kernel that the user gave as source text.
    Source(SourceStep),
}

impl From<Pass> for Step {
    fn from(pass: Pass) -> Step {
        Step::Map(smallvec::smallvec![pass])
    }
}

impl Step {
    /// Its fused element-wise work, if it has any.
    pub fn passes(&self) -> &[Pass] {
        match self {
            Step::Map(passes) => passes,
            Step::Reduce(pass) | Step::Compact(pass) => std::slice::from_ref(pass),
            Step::Update { pass, .. }
            | Step::Scan { pass, .. }
            | Step::Segments { pass, .. }
            | Step::Count { pass, .. }
            | Step::Sort { pass, .. } => std::slice::from_ref(pass),
            Step::Library { .. } | Step::Kernel(_) | Step::Source(_) => &[],
        }
    }

    pub(crate) fn passes_mut(&mut self) -> &mut [Pass] {
        match self {
            Step::Map(passes) => passes,
            Step::Reduce(pass) | Step::Compact(pass) => std::slice::from_mut(pass),
            Step::Update { pass, .. }
            | Step::Scan { pass, .. }
            | Step::Segments { pass, .. }
            | Step::Count { pass, .. }
            | Step::Sort { pass, .. } => std::slice::from_mut(pass),
            Step::Library { .. } | Step::Kernel(_) | Step::Source(_) => &mut [],
        }
    }

    /// The same step for a fault record that may already hold a fault of its inputs. A loop that is fed what a failed
    /// step has left might never end, so its threads start out as failed if the record says so.
    pub(crate) fn guarded(&self) -> Step {
        let mut step = self.clone();
        step.passes_mut().iter_mut().for_each(Pass::guard);
        step
    }

    /// The same step, with its fused kernels named after a line.
    pub(crate) fn named(&self, line: Option<(&'static str, u32)>) -> Step {
        let mut step = self.clone();
        step.passes_mut().iter_mut().for_each(|pass| pass.kernel = Kernel { line, ..(*pass.kernel).clone() }.finish());
        step
    }

    /// Whether its guarded form writes nothing at all if the record holds a fault.
    pub(crate) fn can_be_skipped(&self) -> bool {
        matches!(self, Step::Map(_) | Step::Update { .. } | Step::Reduce(_))
    }

    /// What is true of any of its code.
    pub fn summary(&self) -> Summary {
        match self {
            Step::Library { routine, .. } => {
                Summary { uses_f64: routine.scalar() == Scalar::F64, ..Summary::default() }
            }
            Step::Kernel(step) => step.kernel.function.summary,
            _ => self.passes().iter().fold(Summary::default(), |all, pass| all + pass.kernel.summary()),
        }
    }

    /// Visits the buffers that it reads, apart from those that it updates. One may come more than once.
    #[inline]
    pub fn each_read(&self, mut each: impl FnMut(usize)) {
        match self {
            Step::Update { pass, written } => pass.reads().filter(|read| !written.contains(read)).for_each(each),
            Step::Segments { pass, table, .. } => pass.reads().chain([*table]).for_each(each),
            Step::Library { inputs, .. } => inputs.iter().copied().for_each(each),
            Step::Kernel(step) => step.in_space(Space::Read).for_each(each),
            Step::Source(step) => step.buffers(false).for_each(each),
            _ => self.passes().iter().for_each(|pass| pass.reads().for_each(&mut each)),
        }
    }

    /// Visits the buffers that it writes, each with whether some of its contents may stay as they are.
    #[inline]
    pub fn each_write(&self, mut each: impl FnMut(usize, bool)) {
        match self {
            Step::Update { written, .. } => written.iter().for_each(|&buffer| each(buffer, true)),
            Step::Library { output, .. } => each(*output, false),
            Step::Kernel(step) => {
                step.in_space(Space::Written).for_each(|buffer| each(buffer, step.captures.is_none()))
            }
            Step::Source(step) => step.buffers(true).for_each(|buffer| each(buffer, true)),
            _ => self.passes()[0].outputs.iter().for_each(|output| each(output.buffer, output.is_partial)),
        }
    }

    /// The buffers that each output depends on. It is empty if every output may depend on all that the step reads.
    pub(crate) fn sources_by_output(&self) -> Vec<Vec<usize>> {
        let outputs = match self {
            Step::Map(_) | Step::Reduce(_) if self.passes()[0].outputs.len() > 1 => &self.passes()[0].outputs[..],
            _ => &[],
        };
        let sources = |(k, output): (usize, &Output)| {
            let kept = output.is_partial.then_some(output.buffer);
            self.passes().iter().flat_map(|pass| pass.reads_of(k)).chain(kept).collect()
        };
        outputs.iter().enumerate().map(sources).collect()
    }
}
