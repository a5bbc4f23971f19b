//! What a GPU backend provides, so that kernels can be built and launched on it.

use gpuarray_core::__backend::{Argument, Groups, Queue, Storage};
use gpuarray_core::Result;

use crate::Source;

/// What to add to a driver's failure that may be a kernel's timeout.
pub const WATCHDOG: &str = "if this GPU drives a display, the system's watchdog ends any kernel that runs for more than \
                            a few seconds: do less in each call, use another GPU, or turn the watchdog off";

/// The threads of a launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grid {
    /// The number of groups.
    pub groups: usize,
    /// The threads in each.
    pub group_size: usize,
}

/// A kernel that a driver has built.
pub struct Compiled<P> {
    /// The driver's handle.
    pub program: P,
    /// The most threads that a group of this kernel may have.
    pub max_group: usize,
    /// The group that its source insists on, if it does.
    pub required_group: Option<[usize; 3]>,
}

/// What a GPU backend must provide, beside memory.
pub trait Driver {
    /// A kernel that is ready to launch.
    type Program: Send + Sync + 'static;

    /// All that a kernel's image depends on beside its text: the device, the driver, the compiler and its options.
    fn circumstances(&self, source: &Source) -> String;

    /// Builds a kernel, and if it can, puts an image of it in `keep`.
    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Compiled<Self::Program>>;

    /// Loads an image that `compile` gave in the same circumstances.
    fn load(&self, source: &Source, image: &[u8]) -> Result<Compiled<Self::Program>>;

    /// Submits a kernel whose parameters are `buffers` and then, unless it is empty, the struct `params`.
    fn launch(
        &self,
        queue: &Queue,
        program: &Self::Program,
        grid: Grid,
        buffers: &[&Storage],
        params: &[u8],
    ) -> Result<()>;

    /// Fails if the driver can tell that `arguments` do not fit the parameters of a kernel from a user's source.
    fn check_arguments(&self, program: &Self::Program, arguments: &[Argument]) -> Result<()>;

    /// Submits a user's kernel. A launch that the device has no room for is an `Error::Limit`.
    fn launch_own(&self, queue: &Queue, program: &Self::Program, groups: &Groups, arguments: &[Argument])
    -> Result<()>;
}
