//! What a backend must provide.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::pinned::Unpinned;
use super::{Device, DeviceInfo, Exchange, Queue, Storage, Usage, Workspace};
use crate::element::Word;
use crate::element::pack::Bytes;
use crate::step::{Factorisation, SourceText, Step};
use crate::{Error, Result};

/// An allocation, a queue or a prepared step, of the backend's own type. Dropping it frees it.
pub type Handle = Box<dyn Any + Send + Sync>;

/// What a device's work takes, as a number of simple operations on one element each. The planner weighs these.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// One more launch.
    pub launch: f64,
    /// The same in a loop that has been recorded.
    pub replayed_launch: f64,
    /// Reading or writing one byte of a large array.
    pub byte: f64,
    /// Reading one element at a computed offset, where it could have been part of a run.
    pub gather: f64,
}

/// What a device can do, as far as the core needs to know.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Whether it computes in the host's memory, with no driver, and has finished by the time that `run` returns.
    pub runs_on_host: bool,
    /// Whether its matrix product takes any strides, and not only those that BLAS does.
    pub multiplies_any_strides: bool,
    pub costs: Costs,
}

impl Abilities {
    /// A large GPU does 30 million operations in a microsecond, and moves 3 million bytes. A launch takes 3 microseconds,
    /// or 1.1 in a graph.
    pub const GPU: Abilities = Abilities {
        runs_on_host: false,
        multiplies_any_strides: false,
        costs: Costs { launch: 9e7, replayed_launch: 3.3e7, byte: 10.0, gather: 12.0 },
    };
}

/// One kernel that a backend would launch.
pub struct Explained {
    /// Its kind and its threads, in a line.
    pub strategy: String,
    pub source: String,
}

/// A kernel that has been built from a user's source text.
#[derive(Clone)]
pub struct SourceProgram {
    /// It comes back in a [`SourceStep`](crate::step::SourceStep).
    pub program: Arc<dyn Any + Send + Sync>,
    /// The most threads that a group of it may have.
    pub max_group: usize,
    /// The group that its source insists on, if it does.
    pub required_group: Option<[usize; 3]>,
}

/// A device's driver. The work on one queue takes effect in the order in which it is submitted, from
/// whichever thread. The core orders one queue against another, and frees no memory that is in use.
pub trait Backend: Any + Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// What the core needs to know of it beside that. It is asked once.
    fn abilities(&self) -> Abilities {
        Abilities::GPU
    }

    /// Whether it has a library that should do this. If not, the core builds it from kernels and matrix products.
    fn factors(&self, _factorisation: &Factorisation) -> Result<bool> {
        Ok(false)
    }

    /// Memory that is aligned to at least 16 bytes.
    fn allocate(&self, bytes: usize, usage: Usage) -> Result<Handle>;

    /// Memory for a small result that the host is about to read, which may be placed so that is quick.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Handle> {
        self.allocate(bytes, Usage::InputOutput)
    }

    /// The means to share memory with other libraries, if it has any.
    fn exchange(&self) -> Option<&dyn Exchange> {
        None
    }

    /// Host memory that the device can copy to and from directly.
    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(Unpinned::new(bytes)?))
    }

    /// Returns once the copy, and so the queue's earlier work, is complete.
    fn upload(&self, queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()>;

    /// Returns once the copy, and so the queue's earlier work, is complete.
    fn download(&self, queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()>;

    /// Copies between two buffers of one size, which is not 0.
    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()>;

    /// Fills a buffer, which is not empty, with zeros. It uses no kernel, so any usage allows it.
    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()>;

    /// Zeroes a new allocation from the end of its elements to byte `end`. Kernels load the whole word or vector that the
    /// last element lies in, and a tool that looks for reads of unwritten memory would report the rest of it.
    fn clear_slack(&self, _queue: &Queue, _buffer: &Storage, _end: usize) -> Result<()> {
        Ok(())
    }

    /// Builds all that each of a plan's steps needs, and gives what `run` is to be given for it. `device` is the one that
    /// this backend drives. The core keeps the results with the plan, and may run each many times, on any thread.
    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>>;

    /// Updates what `prepare` gave for a step, whose layouts have since moved to other offsets. If it gives false, the step
    /// is prepared anew.
    fn rebase(&self, _step: &Step, _prepared: &mut Handle) -> bool {
        false
    }

    /// Submits a step.
    fn run(&self, launch: &Launch) -> Result<()>;

    /// Calls `work`, and keeps the steps that it runs on `queue` as a graph in place of submitting them. Each has run before.
    /// Gives `None` if it cannot, and the steps are then run one by one.
    fn capture(&self, _queue: &Queue, _work: &dyn Fn() -> Result<()>) -> Result<Option<Handle>> {
        Ok(None)
    }

    /// Submits a graph that `capture` gave.
    fn replay(&self, _queue: &Queue, _graph: &Handle) -> Result<()> {
        unreachable!("a backend that captures graphs replays them")
    }

    /// Builds a kernel from the user's source text.
    fn build_source(&self, _device: &Device, source: &SourceText) -> Result<SourceProgram> {
        Err(Error::unsupported(format!("{} cannot build `{}` from source text", self.info(), source.entry)))
    }

    /// The kernels that `run` would launch for a step.
    fn explain(&self, step: &Step) -> Result<Vec<Explained>>;

    /// A queue beside the one that the backend starts with.
    fn new_queue(&self) -> Result<Handle>;

    /// Marks the end of the work so far. Only a queue from `new_queue` is asked for a `timed` marker.
    fn record(&self, queue: &Queue, timed: bool) -> Result<Box<dyn Marker>>;

    /// Holds the queue's later work back until `marker` is reached, and returns at once.
    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()>;

    /// Waits for the queue's work so far.
    fn finish(&self, queue: &Queue) -> Result<()>;
}

/// A place in a queue.
pub trait Marker: Any + Send + Sync {
    fn wait(&self) -> Result<()>;

    fn is_reached(&self) -> Result<bool>;

    /// The time from `start`, or zero if that came later. Both are timed, and have been reached.
    fn since(&self, start: &dyn Marker) -> Result<Duration>;
}

impl dyn Marker {
    /// The marker, as the type that the device's backend made it.
    pub fn own<M: Marker>(&self) -> &M {
        (self as &dyn Any).downcast_ref().expect("a marker stays with its own backend")
    }
}

/// Host memory. Both methods always give the same bytes, which stay where they are.
pub trait Pinned: Send + Sync {
    fn bytes(&self) -> &Bytes;

    fn bytes_mut(&mut self) -> &mut Bytes;
}

/// A step together with its memory.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub device: &'a Device,
    pub queue: &'static Queue,
    pub step: &'a Step,
    /// What `prepare` gave for the step.
    pub prepared: &'a Handle,
    /// The memory of each buffer number. One that the step does not name may have none.
    pub buffers: &'a [Option<Arc<Storage>>],
    /// The values that the step's captures are taken from.
    pub arguments: &'a [Word],
    /// Where to report a fault, if the step may have one: a `(tag: u32, site: u32, index: u64,
    /// len: u64)`, and the tag that marks it as filled in. Whoever first sets the tag writes the rest.
    pub status: Option<(&'a Storage, u32)>,
    /// For a user's kernel with loops, a record of the same kind. If it holds a fault, the kernel must not start.
    pub earlier: Option<(&'a Storage, u32)>,
    /// In a loop, where [`scratch`](Launch::scratch) comes from.
    pub workspace: Option<&'a Workspace>,
}

impl<'a> Launch<'a> {
    /// The buffer that the step knows by this number.
    #[inline]
    pub fn buffer(&self, number: usize) -> &'a Storage {
        self.buffers[number].as_deref().expect("a step's buffers have memory")
    }

    /// What `prepare` gave, as the type that the backend made it.
    #[inline]
    pub fn prepared<P: 'static>(&self) -> &'a P {
        self.prepared.downcast_ref().expect("a prepared step stays with its own backend")
    }

    /// An input of a library call.
    pub fn input(&self, k: usize) -> &'a Storage {
        let Step::Library { inputs, .. } = self.step else { unreachable!("the step is a library call") };
        self.buffer(inputs[k])
    }

    /// The output of a library call.
    pub fn output(&self) -> &'a Storage {
        let Step::Library { output, .. } = self.step else { unreachable!("the step is a library call") };
        self.buffer(*output)
    }
}
