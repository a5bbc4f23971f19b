//! `Device`, and the `Context` trait that it and the backends' own handles implement.

use std::any::Any;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::hazards::Block;
use super::pool::{Pool, Spares};
use super::profiler::profiles_whole_process;
use super::stream::Queues;
use super::transfer::Staging;
use super::{
    Abilities, Backend, Buffer, DeviceBuffer, DeviceInfo, Explained, Prepared, Queue, SourceProgram, Stats, Storage,
    Typed, Usage,
};
use crate::element::check_element;
use crate::fork::Process;
use crate::step::{SourceText, Step};
use crate::{Element, Error, Result, lock};

/// A handle to a device, on which arrays can be made.
///
/// [`Device`] is any of them, chosen at run time. A backend's own context, such as `CudaContext`,
/// fixes the backend in the array's type and gives the driver's raw handles. Only
/// backends implement this trait.
pub trait Context: Clone + Send + Sync + 'static {
    /// The memory that this context's arrays hold.
    type Buffer: Buffer;

    /// The same device, with the backend erased.
    fn device(&self) -> &Device;

    #[doc(hidden)]
    fn from_device(_: Device) -> Self {
        unreachable!("each of gpuarray's contexts provides this")
    }

    /// The device's name and abilities.
    fn info(&self) -> &DeviceInfo {
        self.device().info()
    }

    /// Waits for all the work submitted so far.
    fn synchronize(&self) -> Result<()> {
        self.device().synchronize()
    }

    /// Memory for `len` elements, all zero, which kernels may use only as `usage` says.
    /// [`GpuArray::from_buffer`](crate::GpuArray::from_buffer) makes an array of it.
    #[track_caller]
    fn create_buffer<T: Element>(&self, len: usize, usage: Usage) -> Result<Self::Buffer> {
        check_element(T::TYPE, Location::caller())?;
        let storage = Storage::with_usage(self.device(), T::TYPE, len, usage)?;
        storage.clear()?;
        Ok(Self::Buffer::from_typed(Typed { storage: Arc::new(storage), ty: T::TYPE }))
    }
}

/// A CUDA, OpenCL or CPU device. Free to clone, and usable from any thread. Once opened, it stays open
/// for the life of the process.
#[derive(Clone)]
pub struct Device(pub(super) &'static State);

pub(super) struct State {
    pub backend: Box<dyn Backend>,
    abilities: Abilities,
    /// The step that merges fault records, once it has been needed.
    pub merging: OnceLock<(Step, Prepared)>,
    pub pool: Mutex<Pool>,
    /// The queue of the default stream.
    pub main: Queue,
    pub queues: Mutex<Queues>,
    pub has_streams: AtomicBool,
    /// The profiles that are being made of it, on any thread.
    pub profilers: AtomicUsize,
    pub staging: Mutex<Staging>,
    /// Where each `PinnedVec` starts and ends.
    pub pinned: Mutex<BTreeMap<usize, usize>>,
    /// Fault records that are free, each with the last tag that it was given.
    pub spare_records: Mutex<Spares<u32>>,
    /// Blocks from `Backend::allocate_for_reading` that are free.
    #[allow(clippy::vec_box, reason = "a block keeps its box for life")]
    pub spare_readbacks: Mutex<Vec<Box<Block>>>,
    lost: OnceLock<Error>,
    opened_in: Process,
    launches: AtomicU64,
    compiles: AtomicU64,
    cache_hits: AtomicU64,
    pub copies_on_write: AtomicU64,
}

thread_local! {
    static CURRENT: Cell<Option<&'static State>> = const { Cell::new(None) };
    /// The id of the device whose launches this thread is counting, and their number.
    static COUNTED: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

/// The devices that have a name to be opened by.
static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());

/// The device that this thread last made current.
pub fn current_device() -> Option<Device> {
    CURRENT.get().map(Device)
}

impl Device {
    /// The device's name and abilities.
    pub fn info(&self) -> &DeviceInfo {
        self.0.backend.info()
    }

    /// Makes this the device that `gpuarray::device()` gives on this thread.
    pub fn make_current(&self) {
        CURRENT.set(Some(self.0));
    }

    /// The device's counters of launches, compiles and memory.
    pub fn stats(&self) -> Stats {
        let pool = lock(&self.0.pool);
        Stats {
            launches: self.0.launches.load(Relaxed),
            compiles: self.0.compiles.load(Relaxed),
            cache_hits: self.0.cache_hits.load(Relaxed),
            bytes_in_use: pool.in_use,
            peak_bytes: pool.peak,
            bytes_pooled: pool.pooled,
            copies_on_write: self.0.copies_on_write.load(Relaxed),
        }
    }

    /// Calls the backend, unless its driver has failed before.
    pub(crate) fn call<R>(&self, call: impl FnOnce(&dyn Backend) -> Result<R>) -> Result<R> {
        self.check_not_lost()?;
        call(&*self.0.backend).inspect_err(|error| {
            if let Error::DeviceLost { .. } = error {
                self.0.lost.get_or_init(|| error.clone());
            }
        })
    }

    #[inline]
    pub(crate) fn abilities(&self) -> &Abilities {
        &self.0.abilities
    }

    pub(super) fn adjust_launches(&self, by: i64) {
        self.0.launches.fetch_add(by as u64, Relaxed);
    }

    /// Calls `work`, and also gives the launches that it made.
    pub(super) fn counting_launches<R>(&self, work: impl FnOnce() -> R) -> (R, u64) {
        let outer = COUNTED.replace((self.id(), 0));
        (work(), COUNTED.replace(outer).1)
    }

    /// A number that no other device has.
    #[inline]
    pub(crate) fn id(&self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }

    pub(crate) fn build_source(&self, source: &SourceText) -> Result<SourceProgram> {
        self.needing_memory(|| 0, |backend| backend.build_source(self, source))
    }

    pub(crate) fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.call(|backend| backend.explain(step))
    }

    /// Whether this is a forked child of the process that opened the device, whose driver must then be left alone.
    #[inline]
    pub(super) fn is_left_behind(&self) -> bool {
        self.0.opened_in.has_forked() && !self.0.abilities.runs_on_host
    }

    /// The open devices whose memory is the host's.
    pub(super) fn on_host() -> Vec<Device> {
        lock(&OPEN).iter().filter(|device| !device.info().is_gpu).cloned().collect()
    }

    #[inline]
    pub(crate) fn check_not_lost(&self) -> Result<()> {
        if self.is_left_behind() {
            self.0.opened_in.check_driver(&self.to_string()).map_err(Error::device_lost)?;
        }
        self.0.lost.get().map_or(Ok(()), |error| Err(error.clone()))
    }
}

/// For those who write a backend. These are tied to the exact version of gpuarray.
impl Device {
    /// A device that `backend` drives.
    pub fn new(backend: impl Backend) -> Device {
        let timed = profiles_whole_process().then(|| backend.new_queue().ok()).flatten();
        let device = Device(Box::leak(Box::new(State {
            pool: Mutex::new(Pool::new(backend.info())),
            abilities: backend.abilities(),
            merging: OnceLock::new(),
            backend: Box::new(backend),
            main: timed.map_or_else(Queue::default, |handle| Queue::new(0, handle)),
            profilers: AtomicUsize::new(0),
            queues: Mutex::default(),
            has_streams: AtomicBool::new(false),
            staging: Mutex::default(),
            pinned: Mutex::default(),
            spare_records: Mutex::default(),
            spare_readbacks: Mutex::default(),
            lost: OnceLock::new(),
            opened_in: Process::current(),
            launches: AtomicU64::new(0),
            compiles: AtomicU64::new(0),
            cache_hits: AtomicU64::new(0),
            copies_on_write: AtomicU64::new(0),
        })));
        if profiles_whole_process() {
            device.profile_until_exit();
        }
        device
    }

    /// The process's one device called `name`, opened on first use, so that all who ask for it share
    /// its arrays, pool and kernels.
    pub fn shared(name: &str, open: impl FnOnce() -> Result<Device>) -> Result<Device> {
        // Opening may run work on the device, and so must not hold up those that only look at the list.
        static OPENING: Mutex<()> = Mutex::new(());
        let find = || lock(&OPEN).iter().find(|device| device.info().name == name).cloned();
        if let Some(device) = find() {
            return Ok(device);
        }
        let _turn = lock(&OPENING);
        find().map_or_else(|| open().inspect(|device| lock(&OPEN).push(device.clone())), Ok)
    }

    /// Its backend, if that is a `B`.
    pub fn backend<B: Backend>(&self) -> Option<&B> {
        (&*self.0.backend as &dyn Any).downcast_ref()
    }

    /// Counts a launch in its [`Stats`].
    #[inline]
    pub fn count_launch(&self) {
        self.0.launches.fetch_add(1, Relaxed);
        let (id, count) = COUNTED.get();
        COUNTED.set((id, count + u64::from(id == self.id())));
    }

    /// Counts a kernel that was compiled.
    pub fn count_compile(&self) {
        self.0.compiles.fetch_add(1, Relaxed);
    }

    /// Counts a kernel that came from the disk cache.
    pub fn count_cache_hit(&self) {
        self.0.cache_hits.fetch_add(1, Relaxed);
    }
}

impl Context for Device {
    type Buffer = DeviceBuffer;

    #[inline]
    fn device(&self) -> &Device {
        self
    }

    fn from_device(device: Device) -> Device {
        device
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(f)
    }
}
