//! The CPU backend of gpuarray. Depend on the `gpuarray` crate, which re-exports what is for users.
//!
//! A kernel's IR becomes a `program` of `instructions`, each a loop over up to a few thousand lanes that the
//! compiler has vectorised, with the widest SIMD that the processor turns out to have. That spreads the
//! cost of interpreting thinly. `job` deals blocks of lanes out to rayon's threads.

mod blocks;
mod columns;
mod compaction;
mod counting;
mod exchange;
mod fold;
mod fourier;
mod groups;
mod host;
mod indexing;
mod instructions;
mod job;
mod lifetimes;
mod lookahead;
mod machine;
mod math;
mod matmul;
mod memory;
mod program;
mod ramps;
mod registers;
mod rows;
mod run;
mod scan;
mod shortcuts;
mod simd;
mod sort;

use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpuarray_core::__backend::ir::Interned;
use gpuarray_core::__backend::{
    Backend, Bytes, Exchange, Explained, GroupLaunch, Handle, Kernel, Launch, Marker, Queue, Routine, Step, Storage,
    lock,
};
use gpuarray_core::{BackendKind, Device, DeviceInfo, Result, Usage};
use rustc_hash::FxHashMap;

#[doc(hidden)]
pub use host::interpret;
use memory::HostMemory;
use program::Program;
use run::Programs;

/// What the CPU device says about itself.
#[doc(hidden)]
pub fn info() -> DeviceInfo {
    // Asking rayon for its threads would start them, before the program has had its say.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let model = format!("{}, {cores} cores", std::env::consts::ARCH);
    let mut info = DeviceInfo::new("cpu".to_owned(), model, format!("rayon, {}", simd::simd_name()), BackendKind::Cpu);
    info.is_gpu = false;
    info
}

/// The CPU device.
#[doc(hidden)]
pub fn open() -> Result<Device> {
    Device::shared("cpu", || Ok(Device::new(Cpu::default())))
}

/// Where the elements of a buffer of the CPU device start.
#[doc(hidden)]
pub fn address(storage: &Storage) -> *mut u8 {
    storage.memory::<HostMemory>().range(0, storage.bytes())
}

/// The backend. Its work is done by the time that each call returns.
#[doc(hidden)]
pub struct Cpu {
    info: DeviceInfo,
    kernels: Mutex<FxHashMap<Kernel, Arc<Programs>>>,
    own_kernels: Mutex<FxHashMap<Interned, Arc<Program>>>,
    plans: fourier::Plans,
}

impl Default for Cpu {
    fn default() -> Cpu {
        Cpu { info: info(), kernels: Mutex::default(), own_kernels: Mutex::default(), plans: fourier::Plans::default() }
    }
}

fn compiled<K: Clone + Eq + Hash, P>(
    known: &Mutex<FxHashMap<K, Arc<P>>>,
    kernel: &K,
    device: &Device,
    compile: impl FnOnce(&K) -> P,
) -> Arc<P> {
    let found = lock(known).get(kernel).cloned();
    found.unwrap_or_else(|| {
        let compiled = tracing::info_span!("compile").in_scope(|| Arc::new(compile(kernel)));
        lock(known).insert(kernel.clone(), compiled.clone());
        device.count_compile();
        compiled
    })
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize, _: Usage) -> Result<Handle> {
        Ok(Box::new(HostMemory::new(bytes)?))
    }

    fn exchange(&self) -> Option<&dyn Exchange> {
        Some(self)
    }

    fn upload(&self, _: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        to.memory::<HostMemory>().upload(offset, bytes);
        Ok(())
    }

    fn download(&self, _: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        from.memory::<HostMemory>().download(offset, bytes);
        Ok(())
    }

    fn copy(&self, _: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        to.memory::<HostMemory>().copy_from(from.memory(), from.bytes());
        Ok(())
    }

    fn clear(&self, _: &Queue, buffer: &Storage) -> Result<()> {
        buffer.memory::<HostMemory>().clear(buffer.bytes());
        Ok(())
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        if let Some(routine) = &launch.step.routine {
            let (input, output) = (|k| launch.input(k).memory(), launch.output().memory());
            launch.device.count_launch();
            return tracing::debug_span!("launch", shape = ?launch.step.shape).in_scope(|| match &**routine {
                Routine::Matmul(product) => matmul::multiply(launch.device, product, [input(0), input(1), output]),
                Routine::Fft(transform) => self.plans.transform(launch.device, transform, [input(0), output]),
            });
        }
        let kernel = &launch.step.kernel;
        let programs = compiled(&self.kernels, kernel, launch.device, Programs::new);
        launch.device.count_launch();
        tracing::debug_span!("launch", shape = ?launch.step.shape).in_scope(|| programs.run(launch))
    }

    fn run_groups(&self, launch: &GroupLaunch) -> Result<()> {
        let kernel = launch.work.kernel;
        let program = compiled(&self.own_kernels, &kernel.function, launch.device, |function| Program::new(function));
        launch.device.count_launch();
        tracing::debug_span!("launch", kernel = kernel.name, shape = ?launch.work.groups)
            .in_scope(|| groups::run(&program, launch));
        Ok(())
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        if let Some(routine) = &step.routine {
            let name = match **routine {
                Routine::Matmul(_) if routine.scalar().is_float() => "gemm",
                Routine::Matmul(_) => "a loop over integers",
                Routine::Fft(_) => "rustfft",
            };
            return Ok(vec![Explained {
                strategy: format!("a call to {name}"),
                source: format!("// Inside {name}.\n"),
            }]);
        }
        let strategy = match (step.kernel.reduces(), rows::lanes_take_rows(step)) {
            _ if step.kernel.order.is_some() => "order",
            (false, _) => "map",
            (true, false) => "rows",
            (true, true) => "columns",
        };
        let fused = step.kernel.fuse(false);
        let stages = fused
            .stages
            .iter()
            .map(|fold| format!("lift:\n{}combine:\n{}finish:\n{}", fold.lift, fold.combine, fold.finish));
        let source = stages.chain([format!("map:\n{}", fused.map)]).collect();
        Ok(vec![Explained { strategy: format!("{strategy}, interpreted on {}", self.info.model), source }])
    }

    fn new_queue(&self) -> Result<Handle> {
        Ok(Box::new(()))
    }

    fn record(&self, _: &Queue, _: bool) -> Result<Box<dyn Marker>> {
        Ok(Box::new(Reached(Instant::now())))
    }

    fn hold(&self, _: &Queue, _: &dyn Marker) -> Result<()> {
        Ok(())
    }

    fn finish(&self, _: &Queue) -> Result<()> {
        Ok(())
    }
}

struct Reached(Instant);

impl Marker for Reached {
    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn is_reached(&self) -> Result<bool> {
        Ok(true)
    }

    fn since(&self, start: &dyn Marker) -> Result<Duration> {
        Ok(self.0.saturating_duration_since(start.own::<Reached>().0))
    }
}
