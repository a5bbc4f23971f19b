//! Launches the kernels that users write, in Rust or as source text.

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{
    Argument, GroupKernel, GroupLaunch, Groups, Handle, SourceLaunch, SourceText, Space, lock,
};
use gpuarray_core::{Device, Error, Result};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::build::Slot;
use crate::{Compiled, Driver, Exchange, Launcher, Source, Target};

/// NVIDIA's limit on the groups of a launch along its second and third axes.
const MAX_ACROSS: usize = 65_535;

pub struct OwnKernels<P> {
    in_rust: Mutex<FxHashMap<GroupKernel, Slot<P>>>,
    from_text: Mutex<FxHashMap<SourceText, Slot<P>>>,
}

impl<P> Default for OwnKernels<P> {
    fn default() -> Self {
        OwnKernels { in_rust: Mutex::default(), from_text: Mutex::default() }
    }
}

fn slot<K: Clone + Eq + Hash, P>(slots: &Mutex<FxHashMap<K, Slot<P>>>, key: &K) -> Slot<P> {
    let mut slots = lock(slots);
    slots.get(key).cloned().unwrap_or_else(|| slots.entry(key.clone()).or_default().clone())
}

/// What a kernel's source and its launches must agree on, beyond the kernel itself.
pub struct Form {
    /// The shared arrays whose sizes come with the launch. They lie in one *arena*.
    pub sized_arrays: usize,
    pub params_in_buffer: bool,
    /// Whether shuffles go through shared memory, which takes two words for each thread.
    pub imitates_shuffles: bool,
    /// Whether one thread of the device stands for a whole group.
    pub is_serial: bool,
}

impl Form {
    /// The `u32`s of `Params` that come before the offsets in the arena.
    const NUMBERS: usize = 4;

    fn of(kernel: &GroupKernel, target: &Target) -> Form {
        let sized_arrays = kernel.arrays.iter().filter(|&&space| space == Space::Shared(None)).count();
        let captures: usize = kernel.function.captures.iter().map(|ty| ty.size().next_multiple_of(8)).sum();
        let (pointers, numbers) = (kernel.arrays.len() + 3, Form::NUMBERS + sized_arrays + 2);
        let shares = kernel.arrays.iter().any(|space| matches!(space, Space::Shared(_)));
        let is_crowded = target.threads_that_fit(4 * kernel.function.summary.aggregate_bytes) < kernel.threads;
        let is_serial = target.is_serial && (kernel.has_barriers || kernel.has_shuffles || shares || is_crowded);
        Form {
            is_serial,
            sized_arrays,
            params_in_buffer: 8 * pointers + captures.max(8) + 4 * numbers > target.argument_bytes,
            imitates_shuffles: kernel.has_shuffles && target.exchange != Exchange::Nvidia && !is_serial,
        }
    }
}

/// `Params`, as `device/groups.cu` declares it, and the bytes of the arena.
fn params(launch: &GroupLaunch, first_group: [usize; 2]) -> (SmallVec<[u8; 256]>, usize) {
    let (work, mut arena) = (&launch.work, 0);
    let mut bytes = SmallVec::from_slice(work.captures);
    bytes.resize(bytes.len().max(8), 0);
    let tags = [launch.status, launch.earlier].map(|record| record.map_or(0, |(_, tag)| tag as usize));
    let numbers: [usize; Form::NUMBERS] = [tags[0], tags[1], first_group[0], first_group[1]];
    let spaces = work.kernel.arrays[work.buffers.len()..].iter().zip(work.shared_bytes);
    let ends = spaces.filter(|(space, _)| **space == Space::Shared(None)).map(|(_, bytes)| {
        arena += bytes;
        arena / 16
    });
    numbers
        .into_iter()
        .chain([0])
        .chain(ends)
        .for_each(|number| bytes.extend_from_slice(&(number as u32).to_le_bytes()));
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    (bytes, arena)
}

impl<P: Send + Sync + 'static> Launcher<P> {
    /// Submits a kernel that was written in Rust.
    pub fn run_groups(&self, driver: &impl Driver<Program = P>, launch: &GroupLaunch) -> Result<()> {
        let (work, device) = (&launch.work, launch.device);
        let (kernel, form) = (work.kernel, Form::of(work.kernel, &self.target));
        if form.imitates_shuffles {
            let (bytes, most) = (work.shared_bytes.iter().sum::<usize>() + 8 * kernel.threads, self.target.local_bytes);
            if bytes > most {
                return Err(Error::limit(format!(
                    "with its shuffles it shares {bytes} bytes, and {device} gives a group {most}"
                )));
            }
        }
        let compiled = self.builder.fill(&slot(&self.own.in_rust, kernel), driver, device, || {
            self.target.check_pointers(work.buffers.len() + usize::from(form.sized_arrays > 0), device)?;
            Source::of_groups(kernel, &form, &self.target)
        })?;
        let [along, across @ ..] = work.groups;
        let firsts = |axis: usize| (0..across[axis]).step_by(MAX_ACROSS);
        for first in firsts(0).flat_map(|y| firsts(1).map(move |z| [y, z])) {
            let (params, arena) = params(launch, first);
            let spilled = form.params_in_buffer.then(|| device.scratch_with(launch.queue, &params)).transpose()?;
            let mut arguments: SmallVec<[_; 12]> = work.buffers.iter().map(|buffer| Argument::Buffer(buffer)).collect();
            arguments.extend(launch.status.map(|(record, _)| Argument::Buffer(record)));
            if kernel.function.summary.has_loops {
                // With a tag of 0 it is never read, and then the kernel has some array.
                arguments.push(launch.earlier.map_or_else(|| arguments[0], |(record, _)| Argument::Buffer(record)));
            }
            arguments.push(spilled.as_deref().map_or(Argument::Value(&params), Argument::Buffer));
            arguments.extend((arena > 0).then_some(Argument::Shared(arena)));
            let [y, z] = [0, 1].map(|axis| MAX_ACROSS.min(across[axis] - first[axis]));
            let groups =
                Groups { rank: 3, count: [along, y, z], size: [if form.is_serial { 1 } else { kernel.threads }, 1, 1] };
            let span = tracing::debug_span!("launch", kernel = kernel.name, shape = ?groups.count);
            span.in_scope(|| driver.launch_own(launch.queue, &compiled.program, &groups, &arguments))?;
            device.count_launch();
        }
        Ok(())
    }

    /// Builds a kernel from a user's source text, unless it has been built already.
    pub fn build_source(
        &self,
        driver: &impl Driver<Program = P>,
        device: &Device,
        source: &SourceText,
    ) -> Result<Handle> {
        let slot = slot(&self.own.from_text, source);
        Ok(Box::new(self.builder.fill(&slot, driver, device, || Ok(Source::of_user(source)))?))
    }

    /// Submits a kernel that `build_source` gave.
    pub fn run_source(&self, driver: &impl Driver<Program = P>, launch: &SourceLaunch) -> Result<()> {
        let compiled: &Arc<Compiled<P>> = launch.kernel.downcast_ref().expect("a kernel stays with its own backend");
        driver.check_arguments(&compiled.program, launch.arguments)?;
        let groups = (launch.grid)(compiled.max_group, compiled.required_group)?;
        if !groups.is_empty() {
            let span = tracing::debug_span!("launch", shape = ?groups.count);
            span.in_scope(|| driver.launch_own(launch.queue, &compiled.program, &groups, launch.arguments))?;
            launch.device.count_launch();
        }
        Ok(())
    }
}
