//! Building and launching kernels on a CUDA device.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpuarray_core::__backend::{Explained, Groups, Language, Launch, Queue, Step};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Argument, Compiled, Draft, Driver, Program, Source};
use smallvec::SmallVec;

use crate::api::{Handle, LaunchAttribute, LaunchConfig, Status};
use crate::background::Work;
use crate::call::{Failure, call};
use crate::driver::{Cuda, address};
use crate::function::{Function, LazyFunction};
use crate::graph::{can_overlap, note_kernel};

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

/// A launch's threads, and its arguments end to end.
pub struct Packed {
    count: [u32; 3],
    size: [u32; 3],
    shared: usize,
    bytes: SmallVec<[u8; 320]>,
}

impl Packed {
    #[inline]
    fn new(groups: &Groups, arguments: &[Argument]) -> Packed {
        let (count, size) = (groups.count.map(|n| n as u32), groups.size.map(|n| n as u32));
        let mut packed = Packed { count, size, shared: 0, bytes: SmallVec::new() };
        for argument in arguments {
            match argument {
                Argument::Buffer(buffer) => packed.bytes.extend_from_slice(&address(buffer).to_le_bytes()),
                Argument::Value(bytes) => packed.bytes.extend_from_slice(bytes),
                Argument::Shared(bytes) => packed.shared = packed.shared.saturating_add(*bytes),
            }
        }
        packed
    }

    /// One buffer is quicker for the driver, but only our own parameters are known to be 8-aligned. So for a user's kernel,
    /// give the `arguments` that were packed, and they are passed one by one.
    ///
    /// # Safety
    ///
    /// The arguments fit the kernel's parameters, and its accesses stay inside live buffers.
    #[inline]
    pub unsafe fn launch(
        &mut self,
        function: &Function,
        stream: Handle,
        overlaps: bool,
        arguments: Option<&[Argument]>,
    ) -> Result<(), Failure> {
        let (start, mut size) = (self.bytes.as_mut_ptr().cast::<c_void>(), self.bytes.len());
        let (pointer, length) = (ptr::without_provenance_mut(BUFFER_POINTER), ptr::without_provenance_mut(BUFFER_SIZE));
        let mut as_one = [pointer, start, length, ptr::from_mut(&mut size).cast(), ptr::null_mut()];
        let (mut one_by_one, mut offset) = (SmallVec::<[*mut c_void; 12]>::new(), 0);
        for argument in arguments.unwrap_or_default().iter().filter(|it| !matches!(it, Argument::Shared(_))) {
            one_by_one.push(start.wrapping_byte_add(offset));
            offset += if let Argument::Value(bytes) = argument { bytes.len() } else { size_of::<u64>() };
        }
        let (each, extra) = match arguments {
            Some(_) => (one_by_one.as_mut_ptr(), ptr::null_mut()),
            None => (ptr::null_mut(), as_one.as_mut_ptr()),
        };
        let (groups, group_size, shared_bytes, raw) = (self.count, self.size, self.shared as u32, function.raw.0);
        // SAFETY: the caller's promise. The driver copies the arguments before it returns, and writes to none.
        unsafe {
            if overlaps {
                let attributes = &LaunchAttribute::OVERLAPPING;
                let config = LaunchConfig { groups, group_size, shared_bytes, stream, attributes, attribute_count: 1 };
                call!(cuLaunchKernelEx(&config, raw, each, extra))
            } else {
                let ([x, y, z], [width, height, depth]) = (groups, group_size);
                call!(cuLaunchKernel(raw, x, y, z, width, height, depth, shared_bytes, stream, each, extra))
            }
        }
    }
}

fn program(function: Arc<LazyFunction>, max_group: usize) -> Program {
    Program { handle: Box::new(function), max_group, required_group: None }
}

impl Driver for Cuda {
    fn cache_key(&self, source: &Source) -> String {
        format!("{}\n{}\n{}", self.info.model, self.info.driver, self.compiler.settings(source))
    }

    fn compile(&self, source: &Source, keep: Option<Draft>, may_defer: bool) -> Result<Program> {
        // The driver compiles PTX, up to a zero byte, and has a cache of its own for that.
        if let Some((Language::Ptx, _)) = source.from_user {
            return self.load(source, &[source.text.as_bytes(), &[0]].concat());
        }
        let (compiler, context, own, span) =
            (self.compiler.clone(), self.context, source.clone(), tracing::Span::current());
        let function = LazyFunction::new(source, move || {
            let image = span.in_scope(|| compiler.compile(&own))?;
            Function::load(context, &image, &own).inspect(|_| keep.into_iter().for_each(|draft| draft.commit(&image)))
        });
        let max_group = match source.light {
            Some(max_group) if may_defer && self.background.start(&function) => max_group,
            _ => function.wait()?.max_group,
        };
        self.background.has_compiled.store(true, Relaxed);
        Ok(program(function, max_group))
    }

    fn load(&self, source: &Source, image: &[u8]) -> Result<Program> {
        let loaded = Function::load(self.context, image, source)?;
        let function = LazyFunction::new(source, || Ok(loaded));
        let max_group = function.wait()?.max_group;
        Ok(program(function, max_group))
    }

    fn check_arguments(&self, kernel: &Compiled, arguments: &[Argument]) -> Result<()> {
        let Some(parameters) = &kernel.handle::<Arc<LazyFunction>>().wait()?.parameters else { return Ok(()) };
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
        let (function, mut packed) = (kernel.handle::<Arc<LazyFunction>>(), Packed::new(groups, arguments));
        if function.is_light && self.is_default(queue) && self.background.launches.wants(function.is_ready()) {
            return self.background.launches.push(Work::Launch(function.clone(), packed));
        }
        let function = function.wait()?;
        let (overlaps, (_entered, stream)) = (function.waits && can_overlap(), self.enter(queue)?);
        function.make_room(packed.shared, &self.info)?;
        // SAFETY: the launcher wrote the arguments for this kernel, or the user has promised that they fit.
        let outcome = unsafe { packed.launch(function, stream, overlaps, kernel.is_from_text.then_some(arguments)) };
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
