//! Turns steps into commands, and runs those through a driver.

use std::sync::Arc;

use gpuarray_core::__backend::{Explained, Handle, Launch, SourceProgram, SourceText, Step, Storage};
use gpuarray_core::{Device, Element, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::commands::{
    Captured, Command, Commands, FIRST_SCRATCH, Kernel, KernelKey, KernelLaunch, Parameter, Recorder, ZEROED,
};
use crate::compiled::{Builder, KernelCache};
use crate::direction::LastDirection;
use crate::{Argument, Compiled, Driver, Target};

/// A step, and the way to list its commands.
type Job<'a> = (&'a Step, Record);
type Record = fn(&mut Recorder, &Step) -> Result<()>;
const AS_IT_IS: Record = |recorder, step| recorder.step(step);
const WITHOUT_LIBRARY: Record = |recorder, step| recorder.without_library(step);

/// The part of a backend that CUDA and OpenCL have in common.
pub struct Launcher {
    target: Target,
    kernels: KernelCache,
    last_direction: LastDirection,
}

impl Launcher {
    /// A launcher that has compiled nothing yet.
    pub fn new(target: Target) -> Launcher {
        Launcher { target, kernels: KernelCache::new(), last_direction: LastDirection::default() }
    }

    /// [`Backend::prepare`](gpuarray_core::__backend::Backend::prepare). The kernels of all the steps compile side by side.
    pub fn prepare(&self, driver: &dyn Driver, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        let mut jobs: SmallVec<[Job; 2]> = steps.iter().map(|step| (step, AS_IT_IS)).collect();
        // So do our own for the steps that a library is sure to decline.
        let mut declined = Vec::new();
        for (number, step) in steps.iter().enumerate() {
            if matches!(step, Step::Library { .. }) && driver.explain_library(step)?.is_none() {
                declined.push(number);
                jobs.push((step, WITHOUT_LIBRARY));
            }
        }
        let mut all = self.commands(driver, device, &jobs)?;
        for number in declined.into_iter().rev() {
            let own = all.pop().expect("each job has its commands");
            all[number].list[0] = Command::Library(own.into());
        }
        Ok(all.into_iter().map(|commands| commands as Handle).collect())
    }

    fn commands(&self, driver: &dyn Driver, device: &Device, jobs: &[Job]) -> Result<SmallVec<[Box<Commands>; 2]>> {
        // These are held, since a plan may have more kernels than the cache does.
        let mut built = FxHashMap::<KernelKey, Arc<Compiled>>::default();
        let list = |(step, record): &Job, built: &FxHashMap<_, _>| {
            let find = |key: &KernelKey| self.kernels.find(key).or_else(|| built.get(key).cloned());
            let mut recorder = Recorder { target: self.target, commands: Commands::default(), find: &find };
            record(&mut recorder, step).map(|()| Box::new(recorder.commands))
        };
        let mut all = jobs.iter().map(|job| list(job, &built)).collect::<Result<SmallVec<[_; 2]>>>()?;
        // A kernel may turn out to allow smaller groups than it was written for, and then another is needed.
        while all.iter().any(|commands| commands.missing().next().is_some()) {
            let mut seen = FxHashSet::default();
            let missing: Vec<&KernelKey> =
                all.iter().flat_map(|commands| commands.missing()).filter(|&key| seen.insert(key)).collect();
            let kernels = self.kernels.build_all(&missing, Builder { driver, device, target: &self.target })?;
            built.extend(missing.into_iter().cloned().zip(kernels));
            for (commands, job) in all.iter_mut().zip(jobs).filter(|(commands, _)| commands.missing().next().is_some())
            {
                *commands = list(job, &built)?;
            }
        }
        Ok(all)
    }

    /// [`Backend::rebase`](gpuarray_core::__backend::Backend::rebase).
    pub fn rebase(&self, step: &Step, prepared: &mut Handle) -> bool {
        let commands: &mut Commands = prepared.downcast_mut().expect("a prepared step stays with its own backend");
        match (step.passes(), &mut commands.list[..]) {
            ([pass], [Command::Launch(launch)]) => crate::params::rebase(&mut launch.params, pass),
            _ => false,
        }
    }

    /// Builds a kernel from a user's source text, unless it has been built already.
    pub fn build_source(&self, driver: &dyn Driver, device: &Device, source: &SourceText) -> Result<SourceProgram> {
        let key = KernelKey::FromText(Box::new(source.clone()));
        let compiled = self.kernels.build(&key, Builder { driver, device, target: &self.target })?;
        Ok(SourceProgram { max_group: compiled.max_group, required_group: compiled.required_group, program: compiled })
    }

    /// Submits a step that `prepare` has seen.
    #[inline]
    pub fn run(&self, driver: &dyn Driver, launch: &Launch) -> Result<()> {
        self.execute(driver, launch, launch.prepared())
    }

    fn execute(&self, driver: &dyn Driver, launch: &Launch, commands: &Commands) -> Result<()> {
        let mut scratch = SmallVec::<[_; 2]>::new();
        for &bytes in &commands.scratch {
            scratch.push(launch.scratch(<[u64; 2]>::TYPE, bytes.div_ceil(16))?);
        }
        let storage =
            |number: usize| number.checked_sub(FIRST_SCRATCH).map_or_else(|| launch.buffer(number), |k| &*scratch[k]);
        for command in &commands.list {
            match command {
                Command::Launch(kernel) => submit(driver, launch, kernel, &self.last_direction, &storage)?,
                &Command::Clear(number) => storage(number).clear()?,
                Command::Library(_) if driver.call_library(launch)? => {}
                Command::Library(own) => {
                    if own.get().is_none() {
                        let mut listed = self.commands(driver, launch.device, &[(launch.step, WITHOUT_LIBRARY)])?;
                        let _ = own.set(listed.remove(0));
                    }
                    self.execute(driver, launch, own.get().expect("they were just listed"))?;
                }
            }
        }
        Ok(())
    }

    /// What `run` would launch, if each kernel turned out to allow the groups that it is written for.
    pub fn explain(&self, driver: &dyn Driver, step: &Step) -> Result<Vec<Explained>> {
        if let Some(call) = driver.explain_library(step)? {
            return Ok(vec![call]);
        }
        let mut recorder = Recorder { target: self.target, commands: Commands::default(), find: &|_| None };
        recorder.without_library(step)?;
        let explain = |(launch, key): (&KernelLaunch, &KernelKey)| {
            let mut strategy =
                format!("{}, {} x {} threads", key.name(), launch.groups.count[0], launch.groups.size[0]);
            if let KernelKey::Fused(_, variant) = key {
                strategy += &format!(", each taking {} x {} at a time", variant.tiling.unroll, variant.tiling.width);
            }
            Ok(Explained { strategy, source: key.source(&self.target)?.text })
        };
        recorder.commands.launches().zip(recorder.commands.missing()).map(explain).collect()
    }
}

#[inline]
fn submit<'a>(
    driver: &dyn Driver,
    launch: &Launch<'a>,
    command: &KernelLaunch,
    last_direction: &LastDirection,
    storage: &impl Fn(usize) -> &'a Storage,
) -> Result<()> {
    let KernelLaunch { kernel: Kernel::Built(kernel), groups, parameters, params } = command else {
        unreachable!("a prepared step has all its kernels")
    };
    let mut bytes = SmallVec::<[u8; 1024]>::from_slice(&params.bytes);
    let words = bytes.as_chunks_mut().0.iter_mut();
    match &params.captured {
        Captured::Nothing => {}
        Captured::Pass(captures) => words.zip(captures.words(launch.arguments)).for_each(|(to, word)| *to = word),
        Captured::Arguments => words.zip(launch.arguments).for_each(|(to, word)| *to = *word),
    }
    for (place, record) in params.tags.into_iter().zip([launch.status, launch.earlier]) {
        if let (Some(place), Some((_, tag))) = (place, record) {
            bytes[place..][..4].copy_from_slice(&tag.to_le_bytes());
        }
    }
    if let Some(direction) = params.direction {
        last_direction.choose(direction, &mut bytes);
    }
    let spilled = params.in_buffer.then(|| launch.scratch_with(&bytes)).transpose()?;
    let mut arguments = SmallVec::<[Argument; 24]>::new();
    for parameter in parameters {
        arguments.push(match parameter {
            &Parameter::Buffer(ZEROED) => Argument::Buffer(launch.zeroed()?),
            &Parameter::Buffer(number) => Argument::Buffer(storage(number)),
            Parameter::Status => Argument::Buffer(launch.status.expect("a step that may fault has a record").0),
            // With a tag of 0 it is never read, and then the kernel has some array.
            Parameter::Earlier => launch.earlier.map_or_else(|| arguments[0], |(record, _)| Argument::Buffer(record)),
            Parameter::Params => spilled.as_deref().map_or(Argument::Value(&bytes), Argument::Buffer),
            Parameter::Value(bytes) => Argument::Value(bytes),
            &Parameter::Shared(bytes) => Argument::Shared(bytes),
        });
    }
    if kernel.is_from_text {
        driver.check_arguments(kernel, &arguments)?;
    }
    if !groups.is_empty() {
        let span = tracing::debug_span!("launch", kernel = kernel.name, groups = ?&groups.count[..groups.rank]);
        span.in_scope(|| driver.launch(launch.queue, kernel, groups, &arguments))?;
        launch.device.count_launch();
    }
    Ok(())
}
