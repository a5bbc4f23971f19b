//! A CPU device of a test's own, which lets the test see, or fail, each step before it runs.

use gpuarray::{Device, DeviceInfo, Result};
use gpuarray_core::__backend::{Backend, Bytes, Explained, Launch, Memory, Step, Storage};
use gpuarray_cpu::Cpu;

pub fn open(info: DeviceInfo, before: impl Fn(&Launch) -> Result<()> + Send + Sync + 'static) -> Device {
    Device::new(Watched { cpu: Cpu::default(), info, before })
}

struct Watched<F> {
    cpu: Cpu,
    info: DeviceInfo,
    before: F,
}

impl<F: Fn(&Launch) -> Result<()> + Send + Sync + 'static> Backend for Watched<F> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        (self.before)(launch)?;
        self.cpu.run(launch)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.cpu.explain(step)
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        self.cpu.allocate(bytes)
    }

    fn upload(&self, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        self.cpu.upload(to, offset, bytes)
    }

    fn download(&self, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        self.cpu.download(from, offset, bytes)
    }

    fn copy(&self, from: &Storage, to: &Storage) -> Result<()> {
        self.cpu.copy(from, to)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
