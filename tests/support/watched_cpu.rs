//! A CPU device of a test's own, which lets the test see, or fail, each call that may need memory.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, ThreadId};

use gpuarray::{Device, DeviceInfo, Result, Usage};
use gpuarray_core::__backend::{
    Abilities, Backend, Bytes, Explained, Handle, Launch, Marker, Pinned, Queue, Step, Storage, Word, lock,
};
use gpuarray_cpu::Cpu;

/// A call to the backend.
pub enum Call<'a, 'b> {
    /// A step, or a `#[kernel]`.
    Step(&'a Launch<'b>),
    /// Anything else.
    Other,
}

/// A CPU device that says `info` of itself, and fails any call that `before` does.
pub fn open(info: DeviceInfo, before: impl Fn(Call) -> Result<()> + Send + Sync + 'static) -> Device {
    Device::new(Watched { cpu: Cpu::default(), info, before, captured: None })
}

/// A CPU device for which loops are planned and replayed as for a GPU, with graphs.
pub fn open_with_graphs(before: impl Fn(Call) -> Result<()> + Send + Sync + 'static) -> Device {
    let mut info = gpuarray_cpu::info();
    info.model += ", with graphs";
    Device::new(Watched { cpu: Cpu::default(), info, before, captured: Some(Mutex::default()) })
}

/// What a launch was given. A loop's first buffer is its fault record.
struct Node {
    step: Step,
    buffers: Vec<Option<Arc<Storage>>>,
    arguments: Vec<Word>,
    tags: [Option<u32>; 2],
}

struct Watched<F> {
    cpu: Cpu,
    info: DeviceInfo,
    before: F,
    /// The graph that each thread is capturing, if it has graphs.
    captured: Option<Mutex<HashMap<ThreadId, Vec<Node>>>>,
}

impl<F: Fn(Call) -> Result<()> + Send + Sync + 'static> Backend for Watched<F> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        (self.before)(Call::Step(launch))?;
        let mut captured = self.captured.as_ref().map(lock);
        let Some(graph) = captured.as_mut().and_then(|captured| captured.get_mut(&thread::current().id())) else {
            drop(captured);
            return self.cpu.run(launch);
        };
        let (step, buffers, arguments) = (launch.step.clone(), launch.buffers.to_vec(), launch.arguments.to_vec());
        (0..step.passes().len().max(1)).for_each(|_| launch.device.count_launch());
        graph.push(Node { step, buffers, arguments, tags: [launch.status, launch.earlier].map(|it| Some(it?.1)) });
        Ok(())
    }

    fn capture(&self, _: &Queue, work: &dyn Fn() -> Result<()>) -> Result<Option<Handle>> {
        let Some(captured) = &self.captured else { return Ok(None) };
        lock(captured).insert(thread::current().id(), Vec::new());
        let outcome = work();
        let graph = lock(captured).remove(&thread::current().id());
        outcome.map(|()| graph.map(|graph| Box::new(graph) as Handle))
    }

    fn replay(&self, _: &Queue, graph: &Handle) -> Result<()> {
        // The core counts a graph's launches itself.
        static UNCOUNTED: LazyLock<Device> = LazyLock::new(|| Device::new(Cpu::default()));
        graph.downcast_ref::<Vec<Node>>().unwrap().iter().try_for_each(|Node { step, buffers, arguments, tags }| {
            let (device, queue) = (&*UNCOUNTED, UNCOUNTED.queue());
            let prepared = &self.cpu.prepare(device, std::slice::from_ref(step))?[0];
            let [status, earlier] = tags.map(|tag| buffers[0].as_deref().zip(tag));
            self.cpu.run(&Launch {
                device,
                queue,
                step,
                prepared,
                buffers,
                arguments,
                status,
                earlier,
                workspace: None,
            })
        })
    }

    fn abilities(&self) -> Abilities {
        if self.captured.is_some() { Abilities::GPU } else { self.cpu.abilities() }
    }

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        self.cpu.prepare(device, steps)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.cpu.explain(step)
    }

    fn allocate(&self, bytes: usize, usage: Usage) -> Result<Handle> {
        (self.before)(Call::Other).and_then(|()| self.cpu.allocate(bytes, usage))
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        (self.before)(Call::Other).and_then(|()| self.cpu.pin(bytes))
    }

    fn upload(&self, queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        self.cpu.upload(queue, to, offset, bytes)
    }

    fn download(&self, queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        self.cpu.download(queue, from, offset, bytes)
    }

    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        (self.before)(Call::Other).and_then(|()| self.cpu.copy(queue, from, to))
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        (self.before)(Call::Other).and_then(|()| self.cpu.clear(queue, buffer))
    }

    fn new_queue(&self) -> Result<Handle> {
        (self.before)(Call::Other).and_then(|()| self.cpu.new_queue())
    }

    fn record(&self, queue: &Queue, timed: bool) -> Result<Box<dyn Marker>> {
        self.cpu.record(queue, timed)
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        self.cpu.hold(queue, marker)
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        self.cpu.finish(queue)
    }
}
