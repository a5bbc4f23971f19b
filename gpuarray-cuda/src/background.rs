//! The work that goes on after a call has returned: compiling kernels, and launching them on the default stream.
//!
//! By then nobody is left to take an error, so only a light kernel qualifies, with a compiler that has been seen to
//! work and with memory to spare. It all stops for good once another library may be using the stream or the memory.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use gpuarray_core::__backend::{Process, lock};
use gpuarray_core::Result;
use gpuarray_kernels::COMPILER_STACK;

use crate::api::Handle;
use crate::backlog::Backlog;
use crate::call::call;
use crate::context::Primary;
use crate::exit;
use crate::function::LazyFunction;
use crate::launch::Packed;
use crate::memory::free_and_total;
use crate::streams::Stream;

/// The device memory that must be free for loading kernels and for their stacks.
const RESERVE: usize = 1 << 30;

/// What can be left for another thread to submit. Lengths are in bytes.
#[allow(clippy::large_enum_variant, reason = "nearly all work is launches")]
pub enum Work {
    Launch(Arc<LazyFunction>, Packed),
    Clear { start: u64, len: usize },
    Copy { from: u64, to: u64, len: usize },
}

impl Work {
    /// The context is current.
    #[inline]
    pub fn submit(self, stream: Handle) -> Result<()> {
        // SAFETY: the launcher wrote the arguments for this kernel, the ranges lie in distinct buffers, and memory is freed only
        // after its stream has been waited for.
        Ok(unsafe {
            match self {
                Work::Launch(function, mut packed) => {
                    let function = function.wait()?;
                    packed.launch(function, stream, function.waits, None)
                }
                Work::Clear { start, len } => call!(cuMemsetD8Async(start, 0, len, stream)),
                Work::Copy { from, to, len } => call!(cuMemcpyDtoDAsync_v2(to, from, len, stream)),
            }
        }?)
    }
}

pub struct Background {
    pub launches: Backlog<Work>,
    compiling: Mutex<Vec<Arc<LazyFunction>>>,
    /// Whether the compiler has been seen to work.
    pub has_compiled: AtomicBool,
    started: AtomicUsize,
    cores: usize,
    context: Primary,
    pub process: Process,
}

impl Background {
    pub fn new(context: Primary, stream: Stream) -> &'static Background {
        let launches = Backlog::new(move |work: Work| {
            let (_entered, stream) = (context.enter()?, stream);
            work.submit(stream.0)
        });
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let is_blocking = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value != "0");
        if cores < 2 || is_blocking {
            launches.close();
        }
        let (compiling, has_compiled, process) = (Mutex::default(), AtomicBool::new(false), Process::current());
        let background = Box::leak(Box::new(Background {
            launches,
            compiling,
            has_compiled,
            started: AtomicUsize::new(0),
            cores,
            context,
            process,
        }));
        exit::guard_process(background);
        background
    }

    /// Starts to compile and load a light kernel on another thread. Gives false if the caller is to wait for it.
    pub fn start(&'static self, function: &Arc<LazyFunction>) -> bool {
        if !(self.launches.is_open() && self.has_compiled.load(Relaxed) && self.can_spare(0)) {
            return false;
        }
        // The compiler registers handlers of its own as it goes. Doing this ever less often keeps their list short.
        if (self.started.fetch_add(1, Relaxed) + 1).is_power_of_two() {
            exit::guard_process(self);
        }
        let mut compiling = lock(&self.compiling);
        compiling.retain(|function| !function.is_ready());
        let thread = thread::Builder::new().name("gpuarray-compile".into()).stack_size(COMPILER_STACK);
        let own = function.clone();
        let has_started = compiling.len() < self.cores && thread.spawn(move || drop(own.wait())).is_ok();
        compiling.extend(has_started.then(|| function.clone()));
        has_started
    }

    /// Lets the kernels that are compiling load and run first, if an allocation might leave them no room.
    pub fn before_allocating(&self, bytes: usize) {
        let is_compiling = lock(&self.compiling).iter().any(|function| !function.is_ready());
        if is_compiling && !self.can_spare(bytes) {
            self.finish();
        }
    }

    fn can_spare(&self, bytes: usize) -> bool {
        free_and_total(self.context).is_ok_and(|(free, _)| free.saturating_sub(bytes) >= RESERVE)
    }

    /// Waits for the work so far. The next call reports any failure.
    pub fn finish(&self) {
        let compiling = lock(&self.compiling).clone();
        compiling.iter().for_each(|function| drop(function.wait()));
        let _ = self.launches.drain();
    }
}
