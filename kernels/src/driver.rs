//! What a GPU backend provides, so that kernels can be built and launched on it.

use gpuarray_core::__backend::{Explained, Groups, Handle, Launch, Queue, Step, Storage};
use gpuarray_core::Result;

use crate::{Compiled, Draft, Source};

/// What to add to a driver's failure that may be a kernel's timeout.
pub const WATCHDOG: &str = "if this GPU drives a display, the system's watchdog ends any kernel that runs for more than \
                            a few seconds: do less in each call, use another GPU, or turn the watchdog off";

/// The threads of a launch along one axis.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Grid {
    pub groups: usize,
    pub group_size: usize,
}

impl From<Grid> for Groups {
    fn from(grid: Grid) -> Groups {
        Groups { rank: 1, count: [grid.groups, 1, 1], size: [grid.group_size, 1, 1] }
    }
}

/// A kernel that a driver has built.
pub struct Program {
    /// The driver's handle. Dropping it unloads the kernel, once its launches have ended.
    pub handle: Handle,
    /// The most threads that a group of this kernel may have.
    pub max_group: usize,
    /// The group that its source insists on, if it does.
    pub required_group: Option<[usize; 3]>,
}

/// What one parameter of a kernel is given.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    /// A pointer to this memory.
    Buffer(&'a Storage),
    /// These bytes. Unless the kernel is from a user's text, they are a multiple of 8.
    Value(&'a [u8]),
    /// This many bytes of shared memory. It is a parameter in OpenCL, and is not in CUDA.
    Shared(usize),
}

/// What a GPU backend must provide, beside memory.
pub trait Driver: Sync {
    /// All that a kernel's image depends on beside its text: the device, the driver, the compiler and its options.
    fn cache_key(&self, source: &Source) -> String;

    /// Builds a kernel, and if it can, commits an image of it to `keep`. With `may_defer`, it may return before a
    /// [light](Source::light) kernel is ready, and have its launches wait.
    fn compile(&self, source: &Source, keep: Option<Draft>, may_defer: bool) -> Result<Program>;

    /// Loads an image that `compile` gave under the same cache key.
    fn load(&self, source: &Source, image: &[u8]) -> Result<Program>;

    /// Fails if the driver can tell that `arguments` do not fit the parameters of a kernel from a user's source.
    fn check_arguments(&self, _kernel: &Compiled, _arguments: &[Argument]) -> Result<()> {
        Ok(())
    }

    /// Submits a kernel. A launch of a user's kernel that the device has no room for is an `Error::Limit`.
    fn launch(&self, queue: &Queue, kernel: &Compiled, groups: &Groups, arguments: &[Argument]) -> Result<()>;

    /// Hands a step to a math library. Gives false if it is left to our own kernels.
    fn call_library(&self, _launch: &Launch) -> Result<bool> {
        Ok(false)
    }

    /// Describes that call, if a library would take the step.
    fn explain_library(&self, _step: &Step) -> Result<Option<Explained>> {
        Ok(None)
    }
}
