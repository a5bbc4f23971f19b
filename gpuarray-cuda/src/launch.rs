//! Building and launching kernels on a CUDA device.

use std::ffi::c_void;
use std::ptr;

use gpuarray_core::__backend::{Argument, Groups, Language, Queue, Storage};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Compiled, Driver, Grid, Source};
use smallvec::SmallVec;

use crate::api::Status;
use crate::call::call;
use crate::driver::{Cuda, address};
use crate::function::Function;

/// `CU_LAUNCH_PARAM_BUFFER_POINTER` and `CU_LAUNCH_PARAM_BUFFER_SIZE`.
const BUFFER_POINTER: usize = 1;
const BUFFER_SIZE: usize = 2;

impl Driver for Cuda {
    type Program = Function;

    fn circumstances(&self, source: &Source) -> String {
        format!("{}\n{}\n{}", self.info.model, self.info.driver, self.compiler.settings(source))
    }

    fn compile(&self, source: &Source, keep: Option<&mut Vec<u8>>) -> Result<Compiled<Function>> {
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

    fn load(&self, source: &Source, image: &[u8]) -> Result<Compiled<Function>> {
        let _entered = self.context.enter()?;
        Function::load(image, source)
    }

    fn launch(
        &self,
        queue: &Queue,
        function: &Function,
        grid: Grid,
        buffers: &[&Storage],
        params: &[u8],
    ) -> Result<()> {
        // One packed buffer is quicker for the driver than a pointer to each argument. All are 8-aligned.
        let mut packed = SmallVec::<[u8; 256]>::new();
        buffers.iter().for_each(|buffer| packed.extend_from_slice(&address(buffer).to_le_bytes()));
        packed.extend_from_slice(params);
        let mut size = packed.len();
        let mut extra = [
            ptr::without_provenance_mut(BUFFER_POINTER),
            packed.as_mut_ptr().cast(),
            ptr::without_provenance_mut(BUFFER_SIZE),
            ptr::from_mut(&mut size).cast(),
            ptr::null_mut(),
        ];
        let (groups, threads, (_entered, stream)) = (grid.groups as u32, grid.group_size as u32, self.enter(queue)?);
        // SAFETY: the launcher built the arguments for this kernel's source, whose accesses stay inside
        // the buffers. The driver copies them before it returns.
        Ok(unsafe {
            call!(cuLaunchKernel(
                function.raw.0,
                groups,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                ptr::null_mut(),
                extra.as_mut_ptr()
            ))
        }?)
    }

    fn check_arguments(&self, function: &Function, arguments: &[Argument]) -> Result<()> {
        let Some(parameters) = &function.parameters else { return Ok(()) };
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

    fn launch_own(&self, queue: &Queue, function: &Function, groups: &Groups, arguments: &[Argument]) -> Result<()> {
        let (mut addresses, mut shared) = (SmallVec::<[u64; 12]>::new(), 0usize);
        for argument in arguments {
            addresses.push(if let Argument::Buffer(buffer) = argument { address(buffer) } else { 0 });
            shared = shared.saturating_add(if let Argument::Shared(bytes) = argument { *bytes } else { 0 });
        }
        let pointers = arguments.iter().zip(&addresses).filter_map(|(argument, address)| match argument {
            Argument::Buffer(_) => Some(ptr::from_ref(address).cast::<c_void>().cast_mut()),
            Argument::Value(bytes) => Some(bytes.as_ptr().cast::<c_void>().cast_mut()),
            Argument::Shared(_) => None,
        });
        let (mut pointers, (_entered, stream)) = (pointers.collect::<SmallVec<[_; 12]>>(), self.enter(queue)?);
        function.make_room(shared, &self.info)?;
        let ([x, y, z], [width, height, depth]) = (groups.count.map(|n| n as u32), groups.size.map(|n| n as u32));
        // SAFETY: the arguments fit the kernel's parameters, and its accesses stay inside the buffers: the launcher
        // wrote it so, or the user has promised. The driver copies them before it returns, and writes to none.
        let outcome = unsafe {
            call!(cuLaunchKernel(
                function.raw.0,
                x,
                y,
                z,
                width,
                height,
                depth,
                shared as u32,
                stream,
                pointers.as_mut_ptr(),
                ptr::null_mut()
            ))
        };
        outcome.map_err(|failure| match failure.1 {
            Status::INVALID_CLUSTER_SIZE => {
                Error::limit(format!("{:?} groups are not whole clusters of the kernel's", groups.count))
            }
            Status::INVALID_VALUE | Status::LAUNCH_OUT_OF_RESOURCES => {
                let limits = "it allows 65,535 groups along axes 1 and 2, and 64 threads of a group along axis 2";
                let asked = format!("{:?} groups of {:?} threads", groups.count, groups.size);
                Error::limit(format!("CUDA refused {asked} ({}); {limits}", String::from(failure)))
            }
            _ => failure.into(),
        })
    }
}
