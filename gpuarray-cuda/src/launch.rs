//! Building and launching kernels on a CUDA device.

use std::ffi::c_void;
use std::ptr;

use gpuarray_core::__backend::{Explained, Groups, Language, Launch, Queue, Step};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Argument, Compiled, Driver, Program, Source};
use smallvec::SmallVec;

use crate::api::{LaunchAttribute, LaunchConfig, Status};
use crate::call::call;
use crate::driver::{Cuda, address};
use crate::function::Function;
use crate::graph::{can_overlap, note_kernel};

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

impl Driver for Cuda {
    fn cache_key(&self, source: &Source) -> String {
        format!("{}\n{}\n{}", self.info.model, self.info.driver, self.compiler.settings(source))
    }

    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Program> {
        // The driver compiles PTX, up to a zero byte, and has a cache of its own for that.
        if let Some((Language::Ptx, _)) = source.from_user {
            return self.load(source, &[source.text.as_bytes(), &[0]].concat());
        }
        let image = self.compiler.compile(source)?;
        let compiled = self.load(source, &image)?;
        if let Some(kept) = keep {
            *kept = image;
        }
        Ok(compiled)
    }

    fn load(&self, source: &Source, image: &[u8]) -> Result<Program> {
        let _entered = self.context.enter()?;
        Function::load(self.context, image, source)
    }

    fn check_arguments(&self, kernel: &Compiled, arguments: &[Argument]) -> Result<()> {
        let Some(parameters) = &kernel.handle::<Function>().parameters else { return Ok(()) };
        let sizes = arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(_) => Some(("a pointer", size_of::<u64>())),
            Argument::Value(bytes) => Some(("a value", bytes.len())),
            Argument::Shared(_) => None,
        });
        let (given, taken) = (sizes.clone().count(), parameters.len());
        if given != taken {
            return Err(Error::argument(format!("it has {taken} parameter(s), and the arguments fill {given}")));
        }
        match (1..).zip(sizes.zip(parameters)).find(|(_, ((_, given), taken))| given != *taken) {
            Some((number, ((kind, given), taken))) => Err(Error::argument(format!(
                "parameter {number} takes {taken} bytes, and was given {kind} of {given} bytes"
            ))),
            None => Ok(()),
        }
    }

    fn launch(&self, queue: &Queue, kernel: &Compiled, groups: &Groups, arguments: &[Argument]) -> Result<()> {
        let (mut packed, mut shared) = (SmallVec::<[u8; 1024]>::new(), 0usize);
        for argument in arguments {
            match argument {
                Argument::Buffer(buffer) => packed.extend_from_slice(&address(buffer).to_le_bytes()),
                Argument::Value(bytes) => packed.extend_from_slice(bytes),
                Argument::Shared(bytes) => shared = shared.saturating_add(*bytes),
            }
        }
        let (start, mut size) = (packed.as_mut_ptr().cast::<c_void>(), packed.len());
        let (pointer, length) = (ptr::without_provenance_mut(BUFFER_POINTER), ptr::without_provenance_mut(BUFFER_SIZE));
        let mut as_one = [pointer, start, length, ptr::from_mut(&mut size).cast(), ptr::null_mut()];
        // One packed buffer is quicker for the driver, but only our own parameters are known to be 8-aligned.
        let (mut one_by_one, mut offset) = (SmallVec::<[*mut c_void; 12]>::new(), 0);
        for argument in arguments.iter().filter(|it| kernel.is_from_text && !matches!(it, Argument::Shared(_))) {
            one_by_one.push(start.wrapping_byte_add(offset));
            offset += if let Argument::Value(bytes) = argument { bytes.len() } else { size_of::<u64>() };
        }
        let (each, extra) = if kernel.is_from_text {
            (one_by_one.as_mut_ptr(), ptr::null_mut())
        } else {
            (ptr::null_mut(), as_one.as_mut_ptr())
        };
        let function = kernel.handle::<Function>();
        let (overlaps, (_entered, stream)) = (function.waits && can_overlap(), self.enter(queue)?);
        function.make_room(shared, &self.info)?;
        let ([x, y, z], [width, height, depth]) = (groups.count.map(|n| n as u32), groups.size.map(|n| n as u32));
        // SAFETY: the arguments fit the kernel's parameters, and its accesses stay inside the buffers: the launcher
        // wrote it so, or the user has promised. The driver copies them before it returns, and writes to none.
        let outcome = unsafe {
            if overlaps {
                let (groups, group_size, attributes) =
                    ([x, y, z], [width, height, depth], &LaunchAttribute::OVERLAPPING);
                let config = LaunchConfig {
                    groups,
                    group_size,
                    shared_bytes: shared as u32,
                    stream,
                    attributes,
                    attribute_count: 1,
                };
                call!(cuLaunchKernelEx(&config, function.raw.0, each, extra))
            } else {
                call!(cuLaunchKernel(function.raw.0, x, y, z, width, height, depth, shared as u32, stream, each, extra))
            }
        };
        note_kernel();
        outcome.map_err(|failure| match failure.1 {
            Status::INVALID_CLUSTER_SIZE => {
                Error::limit(format!("{:?} groups are not whole clusters of the kernel's", groups.count))
            }
            Status::INVALID_VALUE | Status::LAUNCH_OUT_OF_RESOURCES if kernel.is_users => {
                let limits = "it allows 65,535 groups along axes 1 and 2, and 64 threads of a group along axis 2";
                let asked = format!("{:?} groups of {:?} threads", groups.count, groups.size);
                Error::limit(format!("CUDA refused {asked} ({}); {limits}", String::from(failure)))
            }
            _ => failure.into(),
        })
    }

    fn call_library(&self, launch: &Launch) -> Result<bool> {
        let Step::Library { routine, .. } = launch.step else { return Ok(false) };
        self.run_in_library(launch, routine)
    }

    fn explain_library(&self, step: &Step) -> Result<Option<Explained>> {
        let Step::Library { routine, .. } = step else { return Ok(None) };
        self.describe_library(routine)
    }
}
