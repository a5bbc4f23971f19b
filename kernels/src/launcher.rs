//! Runs steps through a driver, compiling each kernel once.

use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Kernel, Launch, Storage, lock};
use gpuarray_core::{Error, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::geometry::{Geometry, pointer_bytes};
use crate::variant::Variant;
use crate::{Source, Target};

/// The threads of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// The number of groups.
    pub groups: usize,
    /// The threads in each.
    pub group_size: usize,
}

/// A kernel that a driver has built.
pub struct Compiled<P> {
    /// The driver's handle.
    pub program: P,
    /// The most threads that a group of this kernel may have.
    pub max_group: usize,
}

/// What a GPU backend must provide, beside memory.
pub trait Driver {
    /// A kernel that is ready to launch.
    type Program;

    /// Builds a kernel.
    fn compile(&self, source: &Source) -> Result<Compiled<Self::Program>>;

    /// Submits a kernel whose parameters are `buffers` and then, unless it is empty, the struct `params`.
    fn launch(&self, program: &Self::Program, grid: Grid, buffers: &[&Storage], params: &[u8]) -> Result<()>;
}

/// Has its own lock, so that compiling one kernel holds up only the threads that want that one.
type Entry<P> = Arc<Mutex<Option<Arc<Compiled<P>>>>>;

/// The variants of one kernel that have been asked for.
type Variants<P> = Vec<(Variant, Entry<P>)>;

/// The kernels of one device.
pub struct Launcher<P> {
    target: Target,
    kernels: Mutex<FxHashMap<Kernel, Variants<P>>>,
}

impl<P> Launcher<P> {
    /// A launcher that has compiled nothing yet.
    pub fn new(target: Target) -> Launcher<P> {
        Launcher { target, kernels: Mutex::default() }
    }

    fn entry(&self, kernel: &Kernel, variant: &Variant) -> Entry<P> {
        let mut kernels = lock(&self.kernels);
        if let Some((_, entry)) =
            kernels.get(kernel).and_then(|variants| variants.iter().find(|(known, _)| known == variant))
        {
            return entry.clone();
        }
        let entry = Entry::default();
        kernels.entry(kernel.clone()).or_default().push((variant.clone(), entry.clone()));
        entry
    }

    fn compiled(
        &self,
        driver: &impl Driver<Program = P>,
        launch: &Launch,
        variant: &Variant,
    ) -> Result<Arc<Compiled<P>>> {
        let entry = self.entry(&launch.step.kernel, variant);
        let mut entry = lock(&entry);
        if let Some(compiled) = &*entry {
            return Ok(compiled.clone());
        }
        if pointer_bytes(launch.step) > self.target.argument_bytes {
            let (arrays, most) = (pointer_bytes(launch.step) / 8 - 2, self.target.argument_bytes / 8 - 2);
            return Err(Error::limit(format!(
                "one kernel would use {arrays} arrays, and {} allows {most}",
                launch.device
            )));
        }
        let compiled = driver.compile(&Source::new(&launch.step.kernel, variant, &self.target)?)?;
        launch.device.count_compile();
        Ok(entry.insert(Arc::new(compiled)).clone())
    }

    /// Submits a step. A reduction takes further launches until one group is left.
    pub fn run(&self, driver: &impl Driver<Program = P>, launch: &Launch) -> Result<()> {
        let (step, summary) = (launch.step, launch.step.kernel.summary());
        let variant = Variant::of(step, &summary, &self.target);
        let compiled = self.compiled(driver, launch, &variant)?;
        let geometry =
            Geometry::of(step, &variant, &self.target, variant.max_group.min(1 << compiled.max_group.ilog2()));
        let groups = geometry.grid.groups;

        let mut partials = Vec::new();
        if step.kernel.reduces() && groups > 1 {
            partials =
                step.kernel.result_types().map(|ty| Storage::new(launch.device, ty, groups)).collect::<Result<_>>()?;
        }
        let mut params = geometry.params(step, &variant, launch.status.map_or(0, |(_, tag)| tag));
        let mut spilled = None;
        if variant.params_in_buffer {
            spilled = Some(Storage::from_bytes(launch.device, &std::mem::take(&mut params))?);
        }

        let mut buffers = SmallVec::<[&Storage; 8]>::new();
        buffers.extend(step.reads().map(|input| (launch.buffer)(input)));
        match partials.is_empty() {
            true => buffers.extend(step.outputs.iter().map(|&output| (launch.buffer)(output))),
            false => buffers.extend(&partials),
        }
        buffers.extend(launch.status.filter(|_| summary.may_fault).map(|(record, _)| record));
        buffers.extend(&spilled);
        driver.launch(&compiled.program, geometry.grid, &buffers, &params)?;
        launch.device.count_launch();

        if partials.is_empty() {
            return Ok(());
        }
        let (first, buffer_count) = (launch.buffer_count, launch.buffer_count + partials.len());
        let buffer = |k: usize| k.checked_sub(first).map_or_else(|| (launch.buffer)(k), |k| &partials[k]);
        let step = &step.over_partials(groups, first..buffer_count);
        self.run(driver, &Launch { step, buffer: &buffer, buffer_count, ..*launch })
    }
}
