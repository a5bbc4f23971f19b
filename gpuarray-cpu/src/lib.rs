//! The CPU backend of gpuarray. Depend on the `gpuarray` crate, which re-exports what is for users.
//!
//! A kernel's IR becomes a `program`, which runs on a block of up to a few thousand lanes. It is `native` code, or else
//! `instructions`, each a loop over the lanes that the compiler has vectorised. `job` deals the blocks out to `threads`.

mod blocks;
mod columns;
mod compaction;
mod counting;
mod exchange;
mod extremes;
#[cfg(feature = "linalg")]
mod factor;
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
mod native;
mod products;
mod program;
mod ramps;
mod registers;
mod rows;
mod run;
mod scan;
mod segments;
mod shortcuts;
mod simd;
mod sort;
mod threads;

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gpuarray_core::__backend::{
    Abilities, Backend, Bytes, Costs, Exchange, Explained, Fold, GroupKernel, Handle, Kernel, Launch, Marker, Pass,
    Queue, Routine, Step, Storage, lock,
};
use gpuarray_core::{BackendKind, Device, DeviceInfo, Result, Usage};
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use groups::GroupCode;
#[doc(hidden)]
pub use host::interpret;
use memory::HostMemory;
#[doc(hidden)]
pub use native::Engine;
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

/// The CPU backend. Its work is done by the time that each call returns.
pub struct Cpu {
    info: DeviceInfo,
    kernels: Compiled<Arc<Kernel>, Programs>,
    own_kernels: Compiled<GroupKernel, GroupCode>,
    engine: Engine,
    plans: fourier::Plans,
}

impl Default for Cpu {
    fn default() -> Cpu {
        Cpu::with_engine(Engine::Best)
    }
}

impl Cpu {
    #[doc(hidden)]
    pub fn with_engine(engine: Engine) -> Cpu {
        Cpu {
            info: info(),
            kernels: Compiled::new(),
            own_kernels: Compiled::new(),
            engine,
            plans: fourier::Plans::default(),
        }
    }
}

/// The kernels that were used most recently.
struct Compiled<K, P>(Mutex<LruCache<K, Arc<P>, FxBuildHasher>>);

impl<K: Clone + Eq + Hash, P> Compiled<K, P> {
    const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

    fn new() -> Self {
        Compiled(Mutex::new(LruCache::with_hasher(Self::CAPACITY, FxBuildHasher)))
    }

    fn get(&self, kernel: &K, device: &Device, compile: impl FnOnce() -> P) -> Arc<P> {
        let found = lock(&self.0).get(kernel).cloned();
        found.unwrap_or_else(|| {
            let compiled = tracing::info_span!("compile").in_scope(|| Arc::new(compile()));
            lock(&self.0).put(kernel.clone(), compiled.clone());
            device.count_compile();
            compiled
        })
    }
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// A core interprets a few operations in a nanosecond, and a launch takes some microseconds.
    fn abilities(&self) -> Abilities {
        Abilities {
            runs_on_host: true,
            multiplies_any_strides: true,
            costs: Costs { launch: 1e5, replayed_launch: 3e4, byte: 2.0, gather: 12.0 },
        }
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

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        let prepare = |step: &Step| -> Handle {
            let of_pass =
                |pass: &Pass| self.kernels.get(&pass.kernel, device, || Programs::new(&pass.kernel, self.engine));
            match step {
                Step::Kernel(own) => {
                    Box::new(self.own_kernels.get(&own.kernel, device, || GroupCode::new(&own.kernel, self.engine)))
                }
                _ => Box::new(step.passes().iter().map(of_pass).collect::<Vec<_>>()),
            }
        };
        Ok(steps.iter().map(prepare).collect())
    }

    #[cfg(feature = "linalg")]
    fn factors(&self, factorisation: &gpuarray_core::__backend::Factorisation) -> Result<bool> {
        Ok(factor::task_of(factorisation).is_some())
    }

    fn rebase(&self, _: &Step, _: &mut Handle) -> bool {
        true
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        let launching = || {
            launch.device.count_launch();
            tracing::debug_span!("launch").entered()
        };
        match launch.step {
            Step::Library { routine, .. } => {
                let (_span, input, output) = (launching(), |k| launch.input(k).memory(), launch.output().memory());
                match &**routine {
                    Routine::Matmul(product) => matmul::multiply(launch.device, product, [input(0), input(1), output]),
                    Routine::Fft(transform) => self.plans.transform(launch.device, transform, [input(0), output]),
                    #[cfg(feature = "linalg")]
                    Routine::Factor(factorisation) => factor::factor(launch, factorisation),
                    #[cfg(not(feature = "linalg"))]
                    Routine::Factor(_) => unreachable!("the backend asks for none"),
                }
            }
            Step::Kernel(own) => {
                let _span = launching();
                launch.prepared::<Arc<GroupCode>>().run(own, launch);
                Ok(())
            }
            step => {
                step.passes().iter().zip(launch.prepared::<Vec<Arc<Programs>>>()).try_for_each(|(pass, programs)| {
                    let _span = launching();
                    programs.run(launch, pass)
                })
            }
        }
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        if let Step::Library { routine, .. } = step {
            let name = match **routine {
                Routine::Matmul(_) if routine.scalar().is_float() => "gemm",
                Routine::Matmul(_) => "a loop over integers",
                Routine::Fft(_) => "rustfft",
                Routine::Factor(_) => "faer",
            };
            return Ok(vec![Explained {
                strategy: format!("a call to {name}"),
                source: format!("// Inside {name}.\n"),
            }]);
        }
        let explain = |pass: &Pass| {
            let strategy = match step {
                Step::Reduce(_) if rows::lanes_take_rows(pass) => "columns",
                Step::Reduce(_) => "rows",
                Step::Scan { .. } => "scan",
                Step::Compact(_) => "compact",
                Step::Segments { .. } => "segments",
                Step::Count { .. } => "count",
                Step::Sort { .. } => "sort",
                _ => "map",
            };
            let fused = pass.kernel.fuse(false);
            let stage = |fold: &Fold| format!("lift:\n{}combine:\n{}finish:\n{}", fold.lift, fold.combine, fold.finish);
            let source = fused.stages.iter().map(stage).chain([format!("map:\n{}", fused.map)]).collect();
            let programs = Programs::new(&pass.kernel, self.engine);
            let engine = match programs.stages.first().map_or(&programs.map, |stage| &stage.lift).program.native_width {
                None => "interpreted",
                Some(1) => "in native code",
                Some(_) => "in native vector code",
            };
            Explained { strategy: format!("{strategy}, {engine} on {}", self.info.model), source }
        };
        Ok(step.passes().iter().map(explain).collect())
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
