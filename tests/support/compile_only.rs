//! A device that compiles each step's CUDA source, which needs no GPU, and takes the result from the CPU.

use gpuarray::{Device, Result};
use gpuarray_core::__backend::{Launch, Queue, Storage};
use gpuarray_cuda::Compiler;
use gpuarray_kernels::{Compiled, Driver, Grid, Launcher, Source, Target};

#[path = "watched_cpu.rs"]
mod watched_cpu;

struct CompileOnly(Compiler);

pub fn open() -> Result<Device, String> {
    let (hopper, any_driver, multiprocessors) = (90, (u32::MAX, 0), 132);
    let compiler = Compiler::find(hopper, any_driver).map_err(|_| "neither NVRTC nor nvcc is installed")?;
    let (driver, launcher) = (CompileOnly(compiler), Launcher::new(Target::cuda(multiprocessors)));
    // Takes the launcher's counts, so that the suite sees each launch once.
    let uncounted = Device::new(gpuarray_cpu::Cpu::default());
    Ok(watched_cpu::open(gpuarray_cpu::info(), move |launch| {
        let Some(launch) = launch else { return Ok(()) };
        launcher.run(
            &driver,
            &Launch { device: &uncounted, queue: uncounted.queue(), buffer: &|k| (launch.buffer)(k), ..*launch },
        )
    }))
}

impl Driver for CompileOnly {
    type Program = ();

    fn circumstances(&self, _: &Source) -> String {
        "only compiled".to_owned()
    }

    fn compile(&self, source: &Source, _: Option<&mut Vec<u8>>) -> Result<Compiled<()>> {
        let image = self.0.compile(&source.text)?;
        assert!(image.starts_with(b"\x7fELF"), "the compiler gave no machine code");
        Ok(Compiled { program: (), max_group: 1024 })
    }

    fn load(&self, _: &Source, _: &[u8]) -> Result<Compiled<()>> {
        unreachable!("it keeps no images")
    }

    fn launch(&self, _: &Queue, (): &(), _: Grid, _: &[&Storage], _: &[u8]) -> Result<()> {
        Ok(())
    }
}
