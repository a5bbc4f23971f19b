//! Matrix products and Fourier transforms by our own kernels, for what no library takes.

mod fourier;
mod matmul;

use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Explained, Launch, Routine, Storage, lock};
use gpuarray_core::{Element, Result};
use rustc_hash::FxHashMap;

use crate::build::Slot;
use crate::share::{MAX_GROUPS, floor_power};
use crate::source::{Code, definitions};
use crate::{Driver, Exchange, Grid, Launcher, Source, Target};
use fourier::FourierKernel;
use matmul::MatmulKernel;

/// A kernel with none of the user's code in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fixed {
    Matmul(MatmulKernel),
    Fourier(FourierKernel),
}

/// Those that a device has built.
pub type Routines<P> = Mutex<FxHashMap<Fixed, Slot<P>>>;

impl Fixed {
    fn name(&self) -> &'static str {
        match self {
            Fixed::Matmul(_) => "matmul",
            Fixed::Fourier(kernel) => kernel.name(),
        }
    }

    fn source(&self, target: &Target) -> Result<Source> {
        let (group, registers, [own, algorithm]) = match self {
            Fixed::Matmul(kernel) => (kernel.group(), kernel.registers(), kernel.text()),
            Fixed::Fourier(kernel) => (fourier::GROUP, None, kernel.text()),
        };
        let registers = registers.filter(|_| target.exchange == Exchange::Nvidia);
        let settings = definitions(&[
            (target.exchange.setting(), 1),
            ("MAX_GROUP", group),
            ("REGISTERS", registers.unwrap_or(0)),
            ("CATCHES_FAULTS", 0),
        ]);
        let text = [settings, own, Code::new(target.dialect, false).preamble(target)?, algorithm].join("\n");
        Ok(Source { text, entry: self.name().to_owned(), from_user: None, registers })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Buffer {
    Input(usize),
    Output,
    Scratch(usize),
}

struct Job {
    kernel: Fixed,
    params: Vec<u64>,
    grid: Grid,
    buffers: Vec<Buffer>,
}

#[derive(Default)]
struct Recipe {
    /// The bytes of each.
    scratch: Vec<usize>,
    jobs: Vec<Job>,
}

impl Recipe {
    fn of(routine: &Routine, target: &Target) -> Recipe {
        let mut recipe = Recipe::default();
        match routine {
            Routine::Matmul(product) => recipe.matmul(product, target),
            Routine::Fft(transform) => recipe.fourier(transform, target),
        }
        recipe
    }

    fn scratch(&mut self, bytes: usize) -> Buffer {
        self.scratch.push(bytes);
        Buffer::Scratch(self.scratch.len() - 1)
    }
}

impl<P> Launcher<P> {
    pub(crate) fn run_routine(
        &self,
        driver: &impl Driver<Program = P>,
        launch: &Launch,
        routine: &Routine,
    ) -> Result<()> {
        let (device, mut target) = (launch.device, self.target);
        let build = |job: &Job| {
            let slot = Arc::clone(lock(&self.routines).entry(job.kernel).or_default());
            self.builder.fill(&slot, driver, device, || job.kernel.source(&self.target))
        };
        let (recipe, kernels) = loop {
            let recipe = Recipe::of(routine, &target);
            let kernels = recipe.jobs.iter().map(build).collect::<Result<Vec<_>>>()?;
            match recipe.jobs.iter().zip(&kernels).find(|(job, built)| built.max_group < job.grid.group_size) {
                Some((_, built)) => target.max_group = floor_power(built.max_group),
                None => break (recipe, kernels),
            }
        };
        let allocate = |&bytes: &usize| device.scratch(launch.queue, <[u64; 2]>::TYPE, bytes.div_ceil(16));
        let scratch = recipe.scratch.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        let storage = |buffer: &Buffer| match *buffer {
            Buffer::Input(k) => launch.input(k),
            Buffer::Output => launch.output(),
            Buffer::Scratch(k) => &*scratch[k],
        };
        for (job, built) in recipe.jobs.iter().zip(kernels) {
            let _span =
                tracing::debug_span!("launch", kernel = job.kernel.name(), shape = ?launch.step.shape).entered();
            let buffers: Vec<&Storage> = job.buffers.iter().map(storage).collect();
            let params: Vec<u8> = job.params.iter().flat_map(|value| value.to_le_bytes()).collect();
            driver.launch(launch.queue, &built.program, job.grid, &buffers, &params)?;
            device.count_launch();
        }
        Ok(())
    }

    pub(crate) fn explain_routine(&self, routine: &Routine) -> Result<Vec<Explained>> {
        let explain = |Job { kernel, grid, .. }: &Job| {
            let strategy = format!("{}, {} x {} threads", kernel.name(), grid.groups, grid.group_size);
            Ok(Explained { strategy, source: kernel.source(&self.target)?.text })
        };
        Recipe::of(routine, &self.target).jobs.iter().map(explain).collect()
    }
}
