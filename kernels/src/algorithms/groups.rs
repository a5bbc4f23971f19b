//! The launches of the kernels that users write, in Rust or as source text.

use gpuarray_core::__backend::{GroupKernel, Groups, KernelStep, SourceArgument, SourceStep, Space};
use gpuarray_core::{Error, Result};

use crate::commands::{Captured, Kernel, KernelKey, Parameter, Params, Recorder};
use crate::{Shuffles, Target};

/// NVIDIA's limit on the groups of a launch along its second and third axes.
const MAX_ACROSS: usize = 65_535;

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

    pub fn of(kernel: &GroupKernel, target: &Target) -> Form {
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
            imitates_shuffles: kernel.has_shuffles && target.shuffles != Shuffles::Nvidia && !is_serial,
        }
    }
}

/// `Params`, as `groups.cu` declares it, and the bytes of the arena.
fn params(step: &KernelStep, form: &Form, first_group: [usize; 2]) -> (Params, usize) {
    let (captures, mut arena) = (8 * step.kernel.function.capture_words().max(1), 0);
    let numbers: [usize; Form::NUMBERS] = [0, 0, first_group[0], first_group[1]];
    let spaces = step.kernel.arrays[step.buffers.len()..].iter().zip(&step.shared_bytes);
    let ends = spaces.filter(|(space, _)| **space == Space::Shared(None)).map(|(_, bytes)| {
        arena += bytes;
        arena / 16
    });
    let mut bytes = vec![0; captures];
    bytes.extend(numbers.into_iter().chain([0]).chain(ends).flat_map(|number| (number as u32).to_le_bytes()));
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    let tags = [Some(captures), Some(captures + 4)];
    let in_buffer = form.params_in_buffer;
    (Params { bytes, captured: Captured::Arguments, tags, in_buffer, ..Params::default() }, arena)
}

impl Recorder<'_> {
    pub(super) fn kernel_in_rust(&mut self, step: &KernelStep) -> Result<()> {
        let (own, form) = (&step.kernel, Form::of(&step.kernel, &self.target));
        let (bytes, most) = (step.shared_bytes.iter().sum::<usize>() + 8 * own.threads, self.target.local_bytes);
        if form.imitates_shuffles && bytes > most {
            return Err(Error::limit(format!(
                "with its shuffles it shares {bytes} bytes, and the device gives a group {most}"
            )));
        }
        self.target.check_pointers(step.buffers.len() + usize::from(form.sized_arrays > 0))?;
        let ([along, across @ ..], summary) = (step.groups, own.function.summary);
        let firsts = |axis: usize| (0..across[axis]).step_by(MAX_ACROSS);
        for first in firsts(0).flat_map(|y| firsts(1).map(move |z| [y, z])) {
            let (params, arena) = params(step, &form, first);
            let records =
                [summary.may_fault.then_some(Parameter::Status), summary.has_loops.then_some(Parameter::Earlier)];
            let last = [Some(Parameter::Params), (arena > 0).then_some(Parameter::Shared(arena))];
            let parameters =
                step.buffers.iter().copied().map(Parameter::Buffer).chain(records.into_iter().chain(last).flatten());
            let [y, z] = [0, 1].map(|axis| MAX_ACROSS.min(across[axis] - first[axis]));
            let groups =
                Groups { rank: 3, count: [along, y, z], size: [if form.is_serial { 1 } else { own.threads }, 1, 1] };
            let kernel = self.kernel(KernelKey::InRust(own.clone()));
            self.launch(kernel, groups, parameters.collect(), params);
        }
        Ok(())
    }

    pub(super) fn kernel_from_text(&mut self, step: &SourceStep) {
        let parameter = |argument: &SourceArgument| match argument {
            SourceArgument::Buffer { number, .. } => Parameter::Buffer(*number),
            SourceArgument::Value(bytes) => Parameter::Value(bytes[..].into()),
            SourceArgument::Shared(bytes) => Parameter::Shared(*bytes),
        };
        let kernel = Kernel::Built(step.program.clone().downcast().expect("a kernel stays with its own backend"));
        self.launch(kernel, step.groups, step.arguments.iter().map(parameter).collect(), Params::default());
    }
}
