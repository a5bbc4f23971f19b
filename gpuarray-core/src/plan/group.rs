//! A fusion group: the values that one step computes, with no sizes or offsets.

use std::cell::OnceCell;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Value;
use super::estimate::Estimate;
use super::lower::Template;
use super::outline::{Outline, Strides};
use crate::Few;
use crate::layout::Axes;

/// The most instructions in a kernel. Compile time and registers grow with them, and a longer kernel saves little traffic.
const MAX_SIZE: usize = 768;
/// The most words of captures and offsets, and the most buffers. CUDA allows 4 KiB of arguments.
const MAX_WORDS: usize = 320;
const MAX_BUFFERS: usize = 64;
/// The most large temporaries that one kernel reads. They are all in memory at once.
const MAX_LARGE_TEMPORARIES: usize = 8;
/// The most words that one entry counts as. Larger captures travel in a buffer.
const MAX_ENTRY_WORDS: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Its outputs are new buffers.
    Store,
    /// Its first output is a part of an array. It is the last step.
    Write,
    /// It is run for the writes of this value. It is the last step.
    Update(Value),
    /// Its output is one part of a concatenation.
    Piece,
    /// It computes this entry, which stands alone. Its outputs' values are that entry's operands.
    Alone(usize),
}

/// The axes of the domain that reductions run along.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Row {
    None,
    /// The last, which the outputs do not have.
    Added,
    /// One that the outputs have too, as in a softmax.
    Along(usize),
    /// All of them, which are those of this shape.
    Whole(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    Dense,
    Part(Strides),
    Piece { entry: usize, part: usize },
}

#[derive(Clone, Copy)]
pub(super) struct GroupOutput {
    pub value: Value,
    pub buffer: usize,
    pub target: Target,
    /// Whether each element is paired with its fault, which then counts only if a `select` chooses it.
    pub is_caught: bool,
}

/// Why a value is stored, and not computed by the kernels that use it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reason {
    Result,
    StandsAlone,
    Indexed,
    LibraryInput,
    Reinterpreted,
    ReadElsewhere,
    Shared(usize),
    Broadcast,
    Reduction,
    Remembered,
    KernelIsFull,
    ManyParts,
    ManyViews,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::Result => "it is a result",
            Reason::StandsAlone => "each element depends on others, so it cannot be fused into what uses it",
            Reason::Indexed => "a closure indexes it",
            Reason::LibraryInput => "a matrix product, a transform or a factorisation reads it",
            Reason::Reinterpreted => "its bytes are read as another type",
            Reason::ReadElsewhere => "its elements are read in other places, or it reads some that the write replaces",
            Reason::Shared(uses) => {
                return write!(
                    f,
                    "it is used at {uses} offsets or steps, and storing it costs less than computing it for each"
                );
            }
            Reason::Broadcast => "it is broadcast, and storing it costs less than computing it for each element",
            Reason::Reduction => "it reduces, and not along the rows of a step that uses it",
            Reason::Remembered => "it is a single element that is still held, and is remembered",
            Reason::KernelIsFull => "the kernel that uses it has reached its limit of size or arguments",
            Reason::ManyParts => "it is a part of a concatenation with too many to fuse",
            Reason::ManyViews => "too many gathers and reshapes lie between it and what uses it",
        })
    }
}

/// What a kernel takes of each thing that is limited.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub size: usize,
    pub words: usize,
    pub buffers: usize,
    pub large_temporaries: usize,
}

impl Load {
    pub fn add_code(&mut self, estimate: &Estimate) {
        self.size += estimate.size;
        self.words += estimate.words.min(MAX_ENTRY_WORDS);
    }

    /// Counts a reduction that another waits for. Each is one more pass over the row, with barriers that are slow to compile.
    pub fn add_pass(&mut self) {
        self.size += MAX_SIZE / 3;
    }

    /// The greatest share of a limit that it takes.
    pub fn fraction(&self) -> f64 {
        let taken = [self.size, self.words, self.buffers, self.large_temporaries];
        let limits = [MAX_SIZE, MAX_WORDS, MAX_BUFFERS, MAX_LARGE_TEMPORARIES];
        taken.into_iter().zip(limits).map(|(taken, limit)| taken as f64 / limit as f64).fold(0.0, f64::max)
    }
}

pub(super) struct Group {
    pub purpose: Purpose,
    pub reason: Reason,
    /// The shape that its outputs are in row-major order of.
    pub shape: usize,
    /// The shape and axis that give each of its lengths. None is 1, unless it is a row.
    pub domain: Axes<(usize, usize)>,
    /// How many of those axes the outputs have.
    pub kept: usize,
    pub row: Row,
    pub outputs: Few<GroupOutput, 1>,
    /// The operands of each value that it computes. Any other value that it needs is a leaf, or is stored.
    pub computed: FxHashMap<Value, Few<Value, 2>>,
    /// The rolls and concatenations whose seams are planes of the domain.
    pub seams: Vec<Value>,
    /// The stored entries that it reads.
    pub reads: Vec<usize>,
    /// Its kernel, once it is known not to depend on the dimensions.
    pub template: OnceCell<Template>,

    /// A group has a higher level than any that reads it, and a lower one than its ceiling.
    pub level: usize,
    pub ceiling: usize,
    pub load: Load,
    /// The buffers that it reads, and the entries that it uses and may have to read.
    pub operands: FxHashSet<Source>,
    /// Once it is half full: the entries before this one are left to other groups.
    pub cut: Option<usize>,
    /// The axes of the domain along which its large inputs, and its outputs, lie in memory.
    pub fastest_in: u8,
    pub fastest_out: u8,
    /// Whether a thread that has not failed could loop for ever on the total of one that has.
    pub is_risky: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Buffer(usize),
    Entry(usize),
}

/// The axes of one of the outline's shapes that are longer than 1.
pub(super) fn long_axes(outline: &Outline, shape: usize) -> Axes<(usize, usize)> {
    (0..outline.shapes[shape].len())
        .filter(|&axis| outline.shapes[shape][axis] != 1)
        .map(|axis| (shape, axis))
        .collect()
}

impl Group {
    pub fn new(outline: &Outline, purpose: Purpose, reason: Reason, shape: usize, level: usize) -> Group {
        let domain = long_axes(outline, shape);
        Group {
            purpose,
            reason,
            shape,
            domain,
            kept: domain.len(),
            row: Row::None,
            outputs: Few::new(),
            computed: FxHashMap::default(),
            seams: Vec::new(),
            reads: Vec::new(),
            template: OnceCell::new(),
            level,
            ceiling: if matches!(purpose, Purpose::Write | Purpose::Update(_)) { 1 } else { usize::MAX },
            load: Load::default(),
            operands: FxHashSet::default(),
            cut: None,
            fastest_in: 0,
            fastest_out: (1u16 << domain.len() >> 1) as u8,
            is_risky: false,
        }
    }

    /// About how long each axis of its domain is.
    pub fn lengths(&self, outline: &Outline) -> impl Iterator<Item = usize> {
        self.domain.iter().map(|&(shape, axis)| outline.shapes[shape][axis])
    }

    pub fn reduces_along(&self, axis: usize) -> bool {
        axis >= self.kept || self.row == Row::Along(axis)
    }
}
