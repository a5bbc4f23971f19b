//! A device that compiles each step's CUDA source, which needs no GPU, and takes the result from the CPU.

use gpuarray::{Device, Result};
use gpuarray_core::__backend::{Groups, Launch, Queue};
use gpuarray_cuda::Compiler;
use gpuarray_kernels::{Argument, Compiled, Draft, Driver, Launcher, Program, Source, Target};

use crate::watched_cpu::{self, Call};

struct CompileOnly(Compiler);

/// `GPUARRAY_TEST_CUDA=12:61` asks for what a driver with CUDA 12 would be given for a card of sm_61. The default is
/// the newest compiler that is installed, and an H100.
///
/// With `graphs`, it plans and replays loops as a GPU does.
pub fn open(graphs: bool) -> Result<Device, String> {
    let asked = std::env::var("GPUARRAY_TEST_CUDA").ok().map(|text| {
        let parse = |(driver, card): (&str, &str)| Some((driver.parse().ok()?, card.parse().ok()?));
        text.split_once(':').and_then(parse).expect("GPUARRAY_TEST_CUDA looks like `12:61`")
    });
    let ((driver, card), multiprocessors) = (asked.unwrap_or((u32::MAX, 90)), 132);
    let compiler = Compiler::find(card, (driver, u32::MAX)).map_err(|_| "no NVRTC or nvcc that suits is installed")?;
    assert!(asked.is_none() || compiler.to_string().contains(&format!(" {driver}.")), "the compiler is {compiler}");
    let (driver, launcher) = (CompileOnly(compiler), Launcher::new(Target::cuda(multiprocessors)));
    // Takes the launcher's counts, so that the suite sees each launch once.
    let uncounted = Device::new(gpuarray_cpu::Cpu::default());
    let compile = move |call: Call| {
        let (device, queue) = (&uncounted, uncounted.queue());
        let Call::Step(launch) = call else { return Ok(()) };
        let prepared = &launcher.prepare(&driver, device, std::slice::from_ref(launch.step))?[0];
        launcher.run(&driver, &Launch { device, queue, prepared, ..*launch })
    };
    Ok(if graphs { watched_cpu::open_with_graphs(compile) } else { watched_cpu::open(gpuarray_cpu::info(), compile) })
}

impl Driver for CompileOnly {
    fn cache_key(&self, _: &Source) -> String {
        "only compiled".to_owned()
    }

    fn compile(&self, source: &Source, _: Option<Draft>, _: bool) -> Result<Program> {
        let image = self.0.compile(source)?;
        let is_code = image.starts_with(b"\x7fELF") || String::from_utf8_lossy(&image).contains(".entry");
        assert!(is_code, "the compiler gave neither machine code nor PTX");
        Ok(Program { handle: Box::new(()), max_group: 1024, required_group: None })
    }

    fn load(&self, _: &Source, _: &[u8]) -> Result<Program> {
        unreachable!("it keeps no images")
    }

    fn launch(&self, _: &Queue, _: &Compiled, _: &Groups, _: &[Argument]) -> Result<()> {
        Ok(())
    }
}
