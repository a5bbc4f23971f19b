//! A device that computes nothing, and checks that every two uses of an allocation which conflict are ordered.
//!
//! Its work never ends by itself: only a wait tells the host that anything has. Each queue, and the host,
//! has a vector clock of the work that it is known to come after.

use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuarray::{BackendKind, Device, DeviceInfo, Result, Usage};
use gpuarray_core::__backend::{Backend, Bytes, Explained, Groups, Handle, Launch, Marker, Queue, Step, Storage, lock};
use gpuarray_kernels::{Argument, Compiled, Draft, Driver, Launcher, Program, Source, Target};

#[derive(Clone, Default)]
struct Clock(Vec<u64>);

impl Clock {
    fn join(&mut self, other: &Clock) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }

    fn covers(&self, other: &Clock) -> bool {
        other.0.iter().enumerate().all(|(k, time)| time <= self.0.get(k).unwrap_or(&0))
    }
}

/// What the device has seen.
#[derive(Default)]
pub struct Log {
    host: Clock,
    queues: Vec<Clock>,
    /// What was not ordered.
    pub races: Vec<&'static str>,
    /// How often a queue has been held for another.
    pub holds: usize,
    /// How often the host has waited.
    pub waits: usize,
    /// How often memory has been allocated.
    pub allocations: usize,
}

/// A test's view of the device.
#[derive(Default)]
pub struct Watch {
    /// What it has seen so far.
    pub log: Mutex<Log>,
    /// While a test holds this, no wait ends.
    pub gate: Mutex<()>,
}

impl Watch {
    fn wait(&self, for_what: &Clock) -> Result<()> {
        drop(lock(&self.gate));
        let mut log = lock(&self.log);
        log.host.join(for_what);
        log.waits += 1;
        Ok(())
    }
}

/// The clocks of an allocation's last write, and of all its uses.
struct Allocation(Mutex<(Clock, Clock)>, Arc<Watch>);

impl Drop for Allocation {
    fn drop(&mut self) {
        let mut log = lock(&self.1.log);
        if !log.host.covers(&lock(&self.0).1) {
            log.races.push("memory was freed while in use");
        }
    }
}

struct Place(Clock, Arc<Watch>);

impl Marker for Place {
    fn wait(&self) -> Result<()> {
        self.1.wait(&self.0)
    }

    fn is_reached(&self) -> Result<bool> {
        Ok(lock(&self.1.log).host.covers(&self.0))
    }

    fn since(&self, _: &dyn Marker) -> Result<Duration> {
        Ok(Duration::ZERO)
    }
}

struct Clocked {
    info: DeviceInfo,
    watch: Arc<Watch>,
    launcher: Launcher,
}

/// A new such device.
pub fn open() -> (Device, Arc<Watch>) {
    let watch = Arc::new(Watch::default());
    lock(&watch.log).queues.push(Clock::default());
    let info = DeviceInfo::new("clocked".into(), String::new(), String::new(), BackendKind::Cuda);
    // So little room for arguments that they go in a buffer of their own.
    let launcher = Launcher::new(Target { argument_bytes: 220, ..Target::cuda(4) });
    (Device::new(Clocked { info, watch: watch.clone(), launcher }), watch)
}

fn number(queue: &Queue) -> usize {
    queue.handle().copied().unwrap_or(0)
}

impl Clocked {
    /// Submits work on buffers, each with whether it is written.
    fn work<'a>(&self, queue: &Queue, buffers: impl IntoIterator<Item = (&'a Storage, bool)>) -> Clock {
        let (mut log, k) = (lock(&self.watch.log), number(queue));
        let mut now = Clock(vec![0; k + 1]);
        [&log.host, &log.queues[k]].into_iter().for_each(|clock| now.join(clock));
        now.0[k] += 1;
        for (buffer, writes) in buffers {
            let (written, used) = &mut *lock(&buffer.memory::<Allocation>().0);
            if !now.covers(if writes { used } else { written }) {
                log.races.push(if writes { "a write overtook a use" } else { "a read overtook a write" });
            }
            used.join(&now);
            if writes {
                written.join(&now);
            }
        }
        log.queues[k] = now.clone();
        now
    }

    fn now(&self, queue: &Queue) -> Clock {
        lock(&self.watch.log).queues[number(queue)].clone()
    }
}

impl Backend for Clocked {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, _: usize, _: Usage) -> Result<Handle> {
        lock(&self.watch.log).allocations += 1;
        Ok(Box::new(Allocation(Mutex::default(), self.watch.clone())))
    }

    fn upload(&self, queue: &Queue, to: &Storage, _: usize, _: &Bytes) -> Result<()> {
        self.watch.wait(&self.work(queue, [(to, true)]))
    }

    fn download(&self, queue: &Queue, from: &Storage, _: usize, bytes: &mut Bytes) -> Result<()> {
        bytes.fill(MaybeUninit::new(0));
        self.watch.wait(&self.work(queue, [(from, false)]))
    }

    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        self.work(queue, [(from, false), (to, true)]);
        Ok(())
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        self.work(queue, [(buffer, true)]);
        Ok(())
    }

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        self.launcher.prepare(&Launching(self, Vec::new()), device, steps)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        let mut only_read: Vec<&Storage> = launch.earlier.map(|(record, _)| record).into_iter().collect();
        launch.step.each_read(|number| only_read.push(launch.buffer(number)));
        launch.step.each_write(|number, _| only_read.retain(|&read| !std::ptr::eq(read, launch.buffer(number))));
        self.launcher.run(&Launching(self, only_read), launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(&Launching(self, Vec::new()), step)
    }

    fn new_queue(&self) -> Result<Handle> {
        let mut log = lock(&self.watch.log);
        log.queues.push(Clock::default());
        Ok(Box::new(log.queues.len() - 1))
    }

    fn record(&self, queue: &Queue, _: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Place(self.now(queue), self.watch.clone())))
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        let mut log = lock(&self.watch.log);
        log.queues[number(queue)].join(&marker.own::<Place>().0);
        log.holds += 1;
        Ok(())
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        self.watch.wait(&self.now(queue))
    }
}

/// The driver for one step, with the buffers that it only reads. The launcher's own all count as written.
struct Launching<'a>(&'a Clocked, Vec<&'a Storage>);

impl Driver for Launching<'_> {
    fn cache_key(&self, _: &Source) -> String {
        "clocked".to_owned()
    }

    fn compile(&self, _: &Source, _: Option<Draft>, _: bool) -> Result<Program> {
        Ok(Program { handle: Box::new(()), max_group: 1024, required_group: None })
    }

    fn load(&self, _: &Source, _: &[u8]) -> Result<Program> {
        unreachable!("it keeps no images")
    }

    fn launch(&self, queue: &Queue, _: &Compiled, _: &Groups, arguments: &[Argument]) -> Result<()> {
        let is_written = |buffer: &Storage| !self.1.iter().any(|&read| std::ptr::eq(read, buffer));
        let buffers = arguments.iter().filter_map(|argument| match *argument {
            Argument::Buffer(buffer) => Some((buffer, is_written(buffer))),
            _ => None,
        });
        self.0.work(queue, buffers);
        Ok(())
    }
}
