//! The steps that run kernels which are written whole: a user's own, and those of linear algebra.

use std::any::Any;
use std::sync::Arc;

use crate::Few;
use crate::element::Word;
use crate::ir::Interned;

/// Whole groups of threads. An axis that the launch lacks has length 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Groups {
    pub rank: usize,
    pub count: [usize; 3],
    pub size: [usize; 3],
}

impl Groups {
    /// The threads in a group.
    pub fn threads_each(&self) -> usize {
        self.size.iter().product()
    }

    /// The threads along each axis.
    pub fn threads(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.count[axis] * self.size[axis])
    }

    /// Whether there are no threads.
    pub fn is_empty(&self) -> bool {
        self.count.contains(&0)
    }
}

/// Where one of a kernel's arrays is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// In a buffer that nothing writes during the launch.
    Read,
    Written,
    /// In a group's own memory, which starts as zeros. Its bytes are given if they are the same in every launch.
    Shared(Option<usize>),
}

/// A kernel in the closure language.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupKernel {
    pub name: &'static str,
    /// Its parameters are the thread's number in its group, and the group's along three axes, all `u32`.
    pub function: Interned,
    /// The threads in a group.
    pub threads: usize,
    /// For each of the function's arrays. The shared ones come last.
    pub arrays: Few<Space>,
    /// If it has none, only the threads of a subgroup are tied to each other.
    pub has_barriers: bool,
    pub has_shuffles: bool,
}

/// A launch of such a kernel. The launch's arguments are the function's captures.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelStep {
    pub kernel: GroupKernel,
    /// The buffer of each array that is not shared.
    pub buffers: Few<usize>,
    /// The groups along each axis.
    pub groups: [usize; 3],
    /// The size of each shared array, a multiple of 16.
    pub shared_bytes: Few<usize>,
    /// Its captures, if it is a step of a plan. It then writes all of its one result.
    pub captures: Option<Vec<Word>>,
}

impl KernelStep {
    pub(super) fn in_space(&self, space: Space) -> impl Iterator<Item = usize> {
        self.buffers.iter().zip(&self.kernel.arrays).filter(move |(_, own)| **own == space).map(|(buffer, _)| *buffer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    Ptx,
    OpenCl,
}

/// A kernel in a user's source text. No string has a zero byte.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceText {
    pub entry: String,
    pub language: Language,
    pub text: String,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SourceArgument {
    Buffer {
        number: usize,
        is_written: bool,
    },
    Value(Vec<u8>),
    /// This many bytes of shared memory. It is a parameter in OpenCL, and is not in CUDA.
    Shared(usize),
}

/// A launch of a kernel from source text. Unlike any other step, it may have no threads.
#[derive(Clone, Debug)]
pub struct SourceStep {
    /// What the backend built from the text.
    pub program: Arc<dyn Any + Send + Sync>,
    pub groups: Groups,
    pub arguments: Vec<SourceArgument>,
}

impl PartialEq for SourceStep {
    fn eq(&self, other: &SourceStep) -> bool {
        Arc::ptr_eq(&self.program, &other.program) && (self.groups, &self.arguments) == (other.groups, &other.arguments)
    }
}

impl SourceStep {
    pub(super) fn buffers(&self, written: bool) -> impl Iterator<Item = usize> {
        self.arguments.iter().filter_map(move |argument| match *argument {
            SourceArgument::Buffer { number, is_written } if is_written == written => Some(number),
            _ => None,
        })
    }
}
