//! Runs steps through a driver, compiling each kernel once.

use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Explained, Kernel, Launch, Layout, Queue, Shape, Step, Storage, lock};
use gpuarray_core::{Device, Error, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cache::Cache;
use crate::geometry::Geometry;
use crate::params::{OTHER_POINTERS, Params, pointer_bytes};
use crate::share::{Share, floor_power};
use crate::strategy::{Frame, Strategy};
use crate::variant::Variant;
use crate::{Source, Target};

/// The threads of a launch.
#[derive(Clone, Copy, Debug, Default)]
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

    /// All that a kernel's image depends on beside its text: the device, the driver, the compiler and its options.
    fn circumstances(&self, source: &Source) -> String;

    /// Builds a kernel, and if it can, puts an image of it in `keep`.
    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Compiled<Self::Program>>;

    /// Loads an image that `compile` gave in the same circumstances.
    fn load(&self, source: &Source, image: &[u8]) -> Result<Compiled<Self::Program>>;

    /// Submits a kernel whose parameters are `buffers` and then, unless it is empty, the struct `params`.
    fn launch(
        &self,
        queue: &Queue,
        program: &Self::Program,
        grid: Grid,
        buffers: &[&Storage],
        params: &[u8],
    ) -> Result<()>;
}

/// Has its own lock, so that compiling one kernel holds up only the threads that want that one.
type Slot<P> = Arc<Mutex<Option<Arc<Compiled<P>>>>>;

/// Everything about a launch that follows from its kernel, shape and layouts.
struct Prepared<P> {
    shape: Shape,
    folded: usize,
    layouts: Vec<Layout>,
    target: Layout,
    compiled: Arc<Compiled<P>>,
    strategy: Strategy,
    grid: Grid,
    params: Params,
    params_in_buffer: bool,
    may_fault: bool,
    partials: Option<(Shape, Layout)>,
}

impl<P> Prepared<P> {
    fn serves(&self, step: &Step) -> bool {
        (&self.shape, self.folded, &self.target) == (&step.shape, step.folded, &step.target)
            && self.layouts.iter().zip(&step.operands).all(|(known, given)| *known == given.layout)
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
    cache: Option<Cache>,
    kernels: Mutex<FxHashMap<Kernel, Known<P>>>,
}

impl<P> Launcher<P> {
    /// A launcher that has compiled nothing yet.
    pub fn new(target: Target) -> Launcher<P> {
        Launcher { target, cache: Cache::from_environment(), kernels: Mutex::default() }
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
            let (arrays, most) =
                [pointer_bytes(launch.step), self.target.argument_bytes].map(|bytes| bytes / 8 - OTHER_POINTERS).into();
            let device = launch.device;
            return Err(Error::limit(format!("one kernel would use {arrays} arrays, and {device} allows {most}")));
        }
        let _span = tracing::info_span!("compile", kernel = variant.strategy.name()).entered();
        let compiled = self.build(driver, launch.device, &Source::new(&launch.step.kernel, variant, &self.target)?)?;
        Ok(slot.insert(Arc::new(compiled)).clone())
    }

    /// Loads a kernel from the disk cache, or else compiles it and leaves it there.
    fn build(&self, driver: &impl Driver<Program = P>, device: &Device, source: &Source) -> Result<Compiled<P>> {
        let entry = self.cache.as_ref().map(|cache| cache.entry(&[&driver.circumstances(source), &source.text]));
        // An image that the driver refuses is a miss like any other.
        if let Some(Ok(loaded)) = entry.as_ref().and_then(|entry| entry.read()).map(|image| driver.load(source, &image))
        {
            device.count_cache_hit();
            return Ok(loaded);
        }
        // Some drivers do much of their work again for an image, so none is asked for that cannot be kept.
        let (draft, mut image) = (entry.and_then(|entry| entry.draft()), Vec::new());
        let compiled = driver.compile(source, draft.as_ref().map(|_| &mut image))?;
        device.count_compile();
        if let Some(draft) = draft.filter(|_| !image.is_empty()) {
            draft.commit(&image);
        }
        Ok(compiled)
    }

    fn prepared(&self, driver: &impl Driver<Program = P>, launch: &Launch) -> Result<Arc<Prepared<P>>> {
        let step = launch.step;
        if let Some(latest) = self.with_known(&step.kernel, |known| known.latest.clone()).filter(|p| p.serves(step)) {
            return Ok(latest);
        }
        let mut target = self.target;
        let (variant, frame, compiled) = loop {
            let (variant, frame) = Variant::of(step, &target);
            let compiled = self.compiled(driver, launch, &variant)?;
            // A row that is kept in registers, or a tile of columns, needs the threads that it was cut for.
            let needs_all = variant.share.resident || variant.share.tile > 0;
            if !needs_all || compiled.max_group >= variant.share.max_group {
                break (variant, frame, compiled);
            }
            target.max_group = compiled.max_group;
        };
        let group_size = variant.share.max_group.min(floor_power(compiled.max_group));
        let geometry = Geometry::of(step, &frame, &variant, &target, group_size);
        let prepared = Arc::new(Prepared {
            shape: step.shape,
            folded: step.folded,
            layouts: step.operands.iter().map(|operand| operand.layout).collect(),
            target: step.target,
            compiled,
            strategy: frame.strategy,
            grid: geometry.grid,
            params: Params::new(step, &frame, &variant, &geometry),
            params_in_buffer: variant.params_in_buffer,
            may_fault: step.kernel.summary().may_fault,
            partials: partials_of(step, &frame, &geometry),
        });
        self.with_known(&step.kernel, |known| known.latest = Some(prepared.clone()));
        Ok(prepared)
    }

    /// Submits a step. A reduction takes further launches until one result is left for each row.
    pub fn run(&self, driver: &impl Driver<Program = P>, launch: &Launch) -> Result<()> {
        let (step, prepared) = (launch.step, self.prepared(driver, launch)?);
        let allocate = |(shape, _): &(Shape, Layout)| launch.scratch(step.kernel.accumulators(), shape.count());
        let partials = prepared.partials.as_ref().map(allocate).transpose()?;
        let params = prepared.params.filled(step, launch.status.map_or(0, |(_, tag)| tag));
        let spilled = prepared.params_in_buffer.then(|| launch.scratch_with(&params)).transpose()?;

        let mut buffers = SmallVec::<[&Storage; 8]>::new();
        step.reads().for_each(|input| buffers.push((launch.buffer)(input)));
        step.outputs.iter().for_each(|&output| buffers.push((launch.buffer)(output)));
        if step.kernel.reduces() {
            // A launch that concludes never touches this argument.
            buffers.push(partials.as_deref().unwrap_or((launch.buffer)(step.outputs[0])));
        }
        let record = launch.status.filter(|_| prepared.may_fault).map(|(record, _)| record);
        record.into_iter().chain(spilled.as_deref()).for_each(|buffer| buffers.push(buffer));
        let by_value = if spilled.is_some() { &[][..] } else { &params };
        let span = tracing::debug_span!("launch", kernel = prepared.strategy.name(), shape = ?step.shape);
        span.in_scope(|| driver.launch(launch.queue, &prepared.compiled.program, prepared.grid, &buffers, by_value))?;
        launch.device.count_launch();

        let (Some(partials), Some((shape, layout))) = (partials.as_deref(), prepared.partials) else { return Ok(()) };
        let number = launch.buffer_count;
        let buffer = |k: usize| if k == number { partials } else { (launch.buffer)(k) };
        let step = &step.over_partials(number, shape, layout);
        self.run(driver, &Launch { step, buffer: &buffer, buffer_count: number + 1, ..*launch })
    }

    /// What `run` would launch, if each kernel turned out to allow the groups that it is written for.
    pub fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        let (variant, frame) = Variant::of(step, &self.target);
        let (name, Share { width, unroll, max_group, .. }) = (frame.strategy.name(), variant.share);
        let geometry = Geometry::of(step, &frame, &variant, &self.target, max_group);
        let Grid { groups, group_size } = geometry.grid;
        let strategy = format!("{name}, {groups} x {group_size} threads, each taking {unroll} x {width} at a time");
        let mut all = vec![Explained { strategy, source: Source::new(&step.kernel, &variant, &self.target)?.text }];
        if let Some((shape, layout)) = partials_of(step, &frame, &geometry) {
            all.extend(self.explain(&step.over_partials(usize::MAX, shape, layout))?);
        }
        Ok(all)
    }
}

/// The shape and layout of the partial results that a launch leaves, with the parts of a row last.
fn partials_of(step: &Step, frame: &Frame, geometry: &Geometry) -> Option<(Shape, Layout)> {
    let by_columns = frame.strategy == Strategy::Columns;
    let mut shape = Shape::of(&step.shape[..if by_columns { step.shape.len() - frame.lead } else { frame.lead }]);
    let mut layout = Layout::dense(&shape);
    if geometry.parts > 1 && by_columns {
        layout.strides.push(shape.count() as isize);
        shape.push(geometry.parts);
    } else if geometry.parts > 1 {
        shape.push(geometry.parts);
        layout = Layout::dense(&shape);
    }
    (!geometry.concludes).then_some((shape, layout))
}
