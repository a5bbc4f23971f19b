//! Runs steps through a driver, compiling each kernel once.

use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Kernel, Launch, Layout, Shape, Step, Storage, lock};
use gpuarray_core::{Error, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::geometry::{Geometry, Params, pointer_bytes};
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
type Slot<P> = Arc<Mutex<Option<Arc<Compiled<P>>>>>;

/// Everything about a launch that follows from its kernel, shape and layouts.
struct Prepared<P> {
    shape: Shape,
    layouts: Vec<Layout>,
    compiled: Arc<Compiled<P>>,
    grid: Grid,
    params: Params,
    params_in_buffer: bool,
    may_fault: bool,
}

impl<P> Prepared<P> {
    fn serves(&self, step: &Step) -> bool {
        self.shape == step.shape && self.layouts.iter().zip(&step.operands).all(|(known, given)| *known == given.layout)
    }
}

/// What is kept of one kernel.
struct Known<P> {
    variants: Vec<(Variant, Slot<P>)>,
    /// Loops launch a kernel on the same shape again and again, and small arrays feel the cost of preparing.
    latest: Option<Arc<Prepared<P>>>,
}

/// The kernels of one device.
pub struct Launcher<P> {
    target: Target,
    kernels: Mutex<FxHashMap<Kernel, Known<P>>>,
}

impl<P> Launcher<P> {
    /// A launcher that has compiled nothing yet.
    pub fn new(target: Target) -> Launcher<P> {
        Launcher { target, kernels: Mutex::default() }
    }

    fn with_known<R>(&self, kernel: &Kernel, action: impl FnOnce(&mut Known<P>) -> R) -> R {
        let mut kernels = lock(&self.kernels);
        match kernels.get_mut(kernel) {
            Some(known) => action(known),
            None => action(kernels.entry(kernel.clone()).or_insert(Known { variants: Vec::new(), latest: None })),
        }
    }

    fn compiled(
        &self,
        driver: &impl Driver<Program = P>,
        launch: &Launch,
        variant: &Variant,
    ) -> Result<Arc<Compiled<P>>> {
        let slot = self.with_known(&launch.step.kernel, |known| {
            let found = known.variants.iter().position(|(earlier, _)| earlier == variant).unwrap_or_else(|| {
                known.variants.push((variant.clone(), Slot::default()));
                known.variants.len() - 1
            });
            known.variants[found].1.clone()
        });
        let mut slot = lock(&slot);
        if let Some(compiled) = &*slot {
            return Ok(compiled.clone());
        }
        if pointer_bytes(launch.step) > self.target.argument_bytes {
            let (arrays, most) = (pointer_bytes(launch.step) / 8 - 2, self.target.argument_bytes / 8 - 2);
            let device = launch.device;
            return Err(Error::limit(format!("one kernel would use {arrays} arrays, and {device} allows {most}")));
        }
        let compiled = driver.compile(&Source::new(&launch.step.kernel, variant, &self.target)?)?;
        launch.device.count_compile();
        Ok(slot.insert(Arc::new(compiled)).clone())
    }

    fn prepared(&self, driver: &impl Driver<Program = P>, launch: &Launch) -> Result<Arc<Prepared<P>>> {
        let step = launch.step;
        if let Some(latest) = self.with_known(&step.kernel, |known| known.latest.clone()).filter(|p| p.serves(step)) {
            return Ok(latest);
        }
        let summary = step.kernel.summary();
        let variant = Variant::of(step, &summary, &self.target);
        let compiled = self.compiled(driver, launch, &variant)?;
        let group_size = variant.max_group.min(1 << compiled.max_group.ilog2());
        let geometry = Geometry::of(step, &variant, &self.target, group_size);
        let prepared = Arc::new(Prepared {
            shape: step.shape,
            layouts: step.operands.iter().map(|operand| operand.layout).collect(),
            compiled,
            grid: geometry.grid,
            params: geometry.params(step, &variant),
            params_in_buffer: variant.params_in_buffer,
            may_fault: summary.may_fault,
        });
        self.with_known(&step.kernel, |known| known.latest = Some(prepared.clone()));
        Ok(prepared)
    }

    /// Submits a step. A reduction takes further launches until one group is left.
    pub fn run(&self, driver: &impl Driver<Program = P>, launch: &Launch) -> Result<()> {
        let (step, prepared) = (launch.step, self.prepared(driver, launch)?);
        let groups = prepared.grid.groups;
        let mut partials = Vec::new();
        if step.kernel.reduces() && groups > 1 {
            let partial = |ty| Storage::new(launch.device, ty, groups);
            partials = step.kernel.result_types().map(partial).collect::<Result<_>>()?;
        }
        let params = prepared.params.filled(step, launch.status.map_or(0, |(_, tag)| tag));
        let spilled = prepared.params_in_buffer.then(|| Storage::from_bytes(launch.device, &params)).transpose()?;

        let mut buffers = SmallVec::<[&Storage; 8]>::new();
        step.reads().for_each(|input| buffers.push((launch.buffer)(input)));
        match partials.is_empty() {
            true => step.outputs.iter().for_each(|&output| buffers.push((launch.buffer)(output))),
            false => buffers.extend(&partials),
        }
        let record = launch.status.filter(|_| prepared.may_fault).map(|(record, _)| record);
        record.into_iter().chain(&spilled).for_each(|buffer| buffers.push(buffer));
        let by_value = if spilled.is_some() { &[][..] } else { &params };
        driver.launch(&prepared.compiled.program, prepared.grid, &buffers, by_value)?;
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
