//! A graph as flat data, in two parts. The [`Outline`] is all that fusion depends on, and is the key of the plan cache.
//! The [`Dimensions`] have the exact sizes and offsets, which may change from call to call of one statement.

use std::hash::{Hash, Hasher};

use super::numbering::Numbering;
use crate::Few;
use crate::element::Type;
use crate::error::Caller;
use crate::ir::Interned;
use crate::layout::{Layout, Shape, Walk};
use crate::step::{ReduceKind, Step};

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    /// One for each node, after those of its operands.
    pub(super) entries: Vec<Entry>,
    /// The operands of all the entries.
    pub(super) edges: Vec<usize>,
    /// For each of the dimensions' shapes, one like it. A short length is exact. A longer one is within an eighth, and equals
    /// another only if the true lengths are equal.
    pub(super) shapes: Vec<Shape>,
    pub(super) walks: Vec<ViewAxis>,
    pub(super) operators: Vec<Operator>,
    /// The entries of rank 0 whose results are to be remembered, each with whether the user still holds it.
    pub(super) remembered: Vec<(usize, bool)>,
    /// The number of buffers that exist before the plan runs.
    pub(super) inputs: usize,
    pub roots: Few<Root, 2>,
    pub goal: Goal,
    /// The line that runs it. Like statements on different lines have different sizes, and so are cached apart.
    pub at: SourceLine,
    pub device: usize,
    /// Whether it is in the body of a loop, which is planned further as a whole.
    pub is_recorded: bool,
}

impl Hash for Outline {
    /// Takes only what is quick to hash, and usually tells the statements of one line apart.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.at.address(), self.edges.len(), &self.shapes).hash(state);
        for entry in &self.entries {
            match entry.op {
                Op::Map(call) => call.function.hash(state),
                _ => entry.end.hash(state),
            }
        }
    }
}

/// A line of the user's program. It compares by address, so one line may count as several.
#[derive(Clone, Copy, Default, Eq)]
pub(crate) struct SourceLine(pub Option<Caller>);

impl SourceLine {
    #[inline]
    fn address(self) -> usize {
        self.0.map_or(0, |at| std::ptr::from_ref(at).addr())
    }
}

impl PartialEq for SourceLine {
    #[inline]
    fn eq(&self, other: &SourceLine) -> bool {
        self.address() == other.address()
    }
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Dimensions {
    pub(super) shapes: Numbering<Shape>,
    pub(super) layouts: Vec<Layout>,
    /// The shifts of rolls, and the starts of views that are far from the first element.
    pub(super) numbers: Numbering<usize>,
    pub(super) steps: Vec<Step>,
}

impl Dimensions {
    /// Becomes like others that differ only in their layouts.
    pub fn take_layouts(&mut self, others: &Dimensions) {
        self.layouts.clone_from(&others.layouts);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Root {
    pub entry: usize,
    /// The buffer that it would best be written to, or that the goal says it must be.
    pub destination: Option<usize>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) enum Goal {
    /// Each root is stored densely.
    #[default]
    Store,
    /// The first root goes to a part of its destination. A second root, if there is one, saves what was there.
    Write(Strides),
    /// The root is run for its writes to these buffers.
    Update(Few<usize>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry {
    pub op: Op,
    pub ty: Type,
    pub shape: usize,
    /// Where its operands end among the edges. They start where those of the entry before it end.
    pub end: usize,
    pub at: SourceLine,
}

/// A layout of the dimensions, with what fusion needs to know of it. The masks have a bit for each axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Strides {
    pub(super) layout: usize,
    pub(super) moving: u8,
    pub(super) fastest: u8,
    pub(super) is_contiguous: bool,
}

/// A function, with the first of the argument words that it captured.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub function: Interned,
    pub word: usize,
}

/// What [`NodeKind`](crate::graph::NodeKind) says, with the data moved to tables.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Input { buffer: usize, strides: Strides },
    Position(Strides),
    Uniform { word: usize },
    Map(Call),
    Select,
    Copy,
    Reshape,
    View { first_walk: usize },
    Stored(Strides),
    Gather { axis: usize },
    Roll { axis: usize, number: usize },
    Concatenate { axis: usize },
    Reduce { operator: usize },
    Scan { operator: usize },
    Segments { operator: usize, ends: usize },
    Compact,
    Count,
    Sort { indices: bool, descending: bool },
    Step(usize),
}

impl Op {
    pub fn is_leaf(self) -> bool {
        matches!(self, Op::Input { .. } | Op::Position(_) | Op::Uniform { .. })
    }

    /// Whether it adds no code to a kernel.
    pub fn is_free(self) -> bool {
        self.is_leaf() || matches!(self, Op::Copy | Op::Reshape | Op::View { .. })
    }

    /// Whether it always has a step to itself, which stores it whole.
    pub fn stands_alone(self) -> bool {
        matches!(self, Op::Scan { .. } | Op::Segments { .. } | Op::Compact | Op::Count | Op::Sort { .. } | Op::Step(_))
    }
}

/// A walk that starts further on by one of the dimensions' numbers, if it names one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct ViewAxis {
    pub walk: Walk,
    pub far: Option<usize>,
}

/// What a reduction or a scan does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Operator {
    pub axis: Option<usize>,
    pub combine: Call,
    pub kind: ReduceKind,
    /// The first argument word of it.
    pub init: Option<usize>,
    pub finish: Option<Call>,
}

impl Outline {
    /// What it takes to keep, in entries.
    pub fn weight(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(super) fn operands(&self, entry: usize) -> &[usize] {
        let start = entry.checked_sub(1).map_or(0, |before| self.entries[before].end);
        &self.edges[start..self.entries[entry].end]
    }

    /// The operands that an entry takes element by element, and those that must be in memory.
    pub(super) fn split_operands(&self, entry: usize) -> (&[usize], &[usize]) {
        let operands = self.operands(entry);
        operands.split_at(match self.entries[entry].op {
            Op::Map(call) => call.function.params.len(),
            Op::Reduce { .. } | Op::Scan { .. } | Op::Segments { .. } => 1,
            Op::Stored(_) | Op::Step(_) => 0,
            _ => operands.len(),
        })
    }

    pub(super) fn shape(&self, entry: usize) -> &Shape {
        &self.shapes[self.entries[entry].shape]
    }

    /// About how many elements an entry has. It is exact for 0 and 1.
    pub(super) fn count(&self, entry: usize) -> f64 {
        self.shape(entry).iter().map(|&len| len as f64).product()
    }

    /// The functions that an entry calls.
    pub(super) fn calls(&self, entry: usize) -> impl Iterator<Item = Call> {
        let calls = match self.entries[entry].op {
            Op::Map(call) => [Some(call), None],
            Op::Reduce { operator } | Op::Scan { operator } | Op::Segments { operator, .. } => {
                [Some(self.operators[operator].combine), self.operators[operator].finish]
            }
            _ => [None, None],
        };
        calls.into_iter().flatten()
    }
}
