//! A CPU device of a test's own, which lets the test see, or fail, each call that may need memory.

use gpuarray::{Device, DeviceInfo, Result, Usage};
use gpuarray_core::__backend::{
    Abilities, Backend, Bytes, Explained, Handle, Launch, Marker, Pinned, Queue, Step, Storage,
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
    Device::new(Watched { cpu: Cpu::default(), info, before })
}

struct Watched<F> {
    cpu: Cpu,
    info: DeviceInfo,
    before: F,
}

impl<F: Fn(Call) -> Result<()> + Send + Sync + 'static> Backend for Watched<F> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        (self.before)(Call::Step(launch)).and_then(|()| self.cpu.run(launch))
    }

    fn abilities(&self) -> Abilities {
        self.cpu.abilities()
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
