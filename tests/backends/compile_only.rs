//! A device that compiles each step's CUDA source, which needs no GPU, and takes the result from the CPU.

use gpuarray::{Device, DeviceInfo, Result};
use gpuarray_core::__backend::{Backend, Bytes, Launch, Memory, Storage};
use gpuarray_cpu::Cpu;
use gpuarray_cuda::Compiler;
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source, Target};

struct CompileOnly {
    cpu: Cpu,
    compiler: Compiler,
    launcher: Launcher<()>,
    /// Takes the launcher's counts, so that the suite sees each launch once.
    uncounted: Device,
}

pub fn open() -> Result<Device, String> {
    let (hopper, any_driver, multiprocessors) = (90, (u32::MAX, 0), 132);
    let compiler = Compiler::find(hopper, any_driver).map_err(|_| "neither NVRTC nor nvcc is installed")?;
    let launcher = Launcher::new(Target::cuda(multiprocessors));
    Ok(Device::new(CompileOnly { cpu: Cpu::default(), compiler, launcher, uncounted: Device::new(Cpu::default()) }))
}

impl Driver for CompileOnly {
    type Program = ();

    fn compile(&self, source: &Source) -> Result<Compiled<()>> {
        let image = self.compiler.compile(&source.text)?;
        assert!(image.starts_with(b"\x7fELF"), "the compiler gave no machine code");
        Ok(Compiled { program: (), max_group: 1024 })
    }

    fn launch(&self, (): &(), _: Grid, _: &[&Storage], _: &[u8]) -> Result<()> {
        Ok(())
    }
}

impl Backend for CompileOnly {
    fn run(&self, launch: &Launch) -> Result<()> {
        let (device, buffer) = (&self.uncounted, &|k| (launch.buffer)(k));
        self.launcher.run(self, &Launch { device, buffer, ..*launch })?;
        self.cpu.run(launch)
    }

    fn info(&self) -> &DeviceInfo {
        self.cpu.info()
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
