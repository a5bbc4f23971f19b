//! What a step becomes on a GPU: a list of commands, which holds no memory and can be run any number of times.

use std::sync::{Arc, OnceLock};

use gpuarray_core::__backend::{self, Captures, GroupKernel, Groups, SourceText};
use gpuarray_core::Result;
use smallvec::SmallVec;

use crate::algorithms::fourier::FourierKernel;
use crate::algorithms::groups::Form;
use crate::algorithms::matmul::MatmulKernel;
use crate::algorithms::sort::SortKernel;
use crate::direction::Direction;
use crate::tiling::floor_power;
use crate::variant::Variant;
use crate::{Compiled, Grid, Source, Target};

/// All that a kernel's source depends on, beside its target.
#[derive(Clone, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "nearly every kernel is fused")]
pub enum KernelKey {
    Fused(Arc<__backend::Kernel>, Variant),
    Sort(SortKernel),
    Matmul(MatmulKernel),
    Fourier(FourierKernel),
    InRust(GroupKernel),
    FromText(Box<SourceText>),
}

impl KernelKey {
    pub fn name(&self) -> &'static str {
        match self {
            KernelKey::Fused(_, variant) => variant.strategy.name(),
            KernelKey::Sort(kernel) => kernel.name(),
            KernelKey::Matmul(_) => "matmul",
            KernelKey::Fourier(kernel) => kernel.name(),
            KernelKey::InRust(kernel) => kernel.name,
            KernelKey::FromText(_) => "source",
        }
    }

    pub fn source(&self, target: &Target) -> Result<Source> {
        match self {
            KernelKey::Fused(kernel, variant) => Source::new(kernel, variant, target),
            KernelKey::Sort(kernel) => kernel.source(target),
            KernelKey::Matmul(kernel) => kernel.source(target),
            KernelKey::Fourier(kernel) => kernel.source(target),
            KernelKey::InRust(kernel) => Source::of_groups(kernel, &Form::of(kernel, target), target),
            KernelKey::FromText(text) => Ok(Source::of_user(text)),
        }
    }
}

pub enum Kernel {
    Built(Arc<Compiled>),
    /// Commands that have such a kernel cannot run. They are listed again once it has been built.
    Missing(Box<KernelKey>),
}

impl Kernel {
    /// The most threads that a group of it may have, as far as is known.
    pub fn max_group(&self) -> usize {
        if let Kernel::Built(compiled) = self { compiled.max_group } else { usize::MAX }
    }

    /// A grid with groups that it allows, for a kernel that walks over its work with any.
    pub fn fitted(&self, grid: Grid) -> Grid {
        Grid { group_size: grid.group_size.min(floor_power(self.max_group())), ..grid }
    }
}

/// The struct of a kernel's numbers, with zeros for what changes from run to run.
#[derive(Default)]
pub struct Params {
    pub bytes: Vec<u8>,
    /// What it starts with.
    pub captured: Captured,
    /// Where it takes the tags of the launch's own fault record and of the earlier one.
    pub tags: [Option<usize>; 2],
    /// Whether it is too large to pass by value.
    pub in_buffer: bool,
    /// Where it has its layouts' offsets, and the width of a vector, if the launch depends on those offsets in no other way
    /// than by their alignment to that.
    pub movable: Option<(usize, usize)>,
    /// The ways in which the launch may go, if it is large.
    pub direction: Option<Direction>,
}

#[derive(Default)]
pub enum Captured {
    #[default]
    Nothing,
    Pass(Captures),
    /// All of the launch's arguments.
    Arguments,
}

/// What one of a kernel's parameters is given.
pub enum Parameter {
    /// One of the step's buffers, or scratch memory.
    Buffer(usize),
    Status,
    Earlier,
    Params,
    Value(Box<[u8]>),
    Shared(usize),
}

pub struct KernelLaunch {
    pub kernel: Kernel,
    pub groups: Groups,
    pub parameters: Vec<Parameter>,
    pub params: Params,
}

#[allow(clippy::large_enum_variant, reason = "nearly every command is a launch")]
pub enum Command {
    Launch(KernelLaunch),
    /// Fills a buffer with zeros.
    Clear(usize),
    /// Offers the step to a math library. Holds our own kernels for it, once a library has declined.
    Library(OnceLock<Box<Commands>>),
}

#[derive(Default)]
pub struct Commands {
    /// The bytes of each buffer that only these commands use. They are numbered from [`FIRST_SCRATCH`].
    pub scratch: SmallVec<[usize; 2]>,
    pub list: SmallVec<[Command; 1]>,
}

pub const FIRST_SCRATCH: usize = 1 << 48;
/// The number that stands for the queue's zeroed memory.
pub const ZEROED: usize = usize::MAX;

impl Commands {
    pub fn launches(&self) -> impl Iterator<Item = &KernelLaunch> {
        self.list.iter().filter_map(|command| if let Command::Launch(launch) = command { Some(launch) } else { None })
    }

    pub fn missing(&self) -> impl Iterator<Item = &KernelKey> {
        self.launches().filter_map(|launch| if let Kernel::Missing(key) = &launch.kernel { Some(&**key) } else { None })
    }
}

/// Lists the commands of one step. Each algorithm adds its own methods.
pub struct Recorder<'a> {
    pub target: Target,
    pub commands: Commands,
    /// Gives a kernel if it has been built.
    pub find: &'a dyn Fn(&KernelKey) -> Option<Arc<Compiled>>,
}

impl Recorder<'_> {
    pub fn kernel(&self, key: KernelKey) -> Kernel {
        (self.find)(&key).map_or_else(|| Kernel::Missing(Box::new(key)), Kernel::Built)
    }

    pub fn scratch(&mut self, bytes: usize) -> usize {
        self.commands.scratch.push(bytes);
        FIRST_SCRATCH + self.commands.scratch.len() - 1
    }

    pub fn launch(&mut self, kernel: Kernel, groups: Groups, parameters: Vec<Parameter>, params: Params) {
        self.commands.list.push(Command::Launch(KernelLaunch { kernel, groups, parameters, params }));
    }

    /// A launch of a kernel that takes some buffers, and then a struct of 64-bit numbers.
    pub fn launch_fixed(
        &mut self,
        kernel: Kernel,
        grid: Grid,
        buffers: &[usize],
        numbers: impl IntoIterator<Item = usize>,
    ) {
        let parameters = buffers.iter().copied().map(Parameter::Buffer).chain([Parameter::Params]).collect();
        let bytes = numbers.into_iter().flat_map(usize::to_le_bytes).collect();
        self.launch(kernel, grid.into(), parameters, Params { bytes, ..Params::default() });
    }
}
