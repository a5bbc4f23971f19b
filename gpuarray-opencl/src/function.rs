//! A kernel that the platform has built, and what the platform knows of it.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Argument, Program as Built, Shuffles, Source};
use opencl3::error_codes::CL_INVALID_KERNEL_NAME;
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE, Kernel};
use opencl3::program::Program;

use crate::exit::Launched;
use crate::failure::failed;
use crate::maker::Maker;
use crate::platforms::Found;
use crate::turns;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Buffer,
    Value,
    Shared,
}

#[derive(PartialEq)]
pub struct Parameter {
    kind: Kind,
    /// Its type and name.
    declaration: String,
    /// Known for OpenCL's own scalars and vectors, since not every platform compares sizes.
    size: Option<usize>,
}

pub struct Function {
    /// A kernel holds its arguments, so one thread at a time sets them and enqueues it.
    pub kernel: ManuallyDrop<Mutex<Kernel>>,
    /// The local memory that its source declares.
    pub fixed_shared: usize,
    /// Those of a user's source, each if the platform describes it.
    pub parameters: Vec<Option<Parameter>>,
    pub launched: Launched,
    maker: Maker,
}

impl Drop for Function {
    fn drop(&mut self) {
        let _turn = turns::to_release(self.maker);
        // SAFETY: it is not used again.
        unsafe { ManuallyDrop::drop(&mut self.kernel) };
    }
}

/// The size of a type such as `uint` or `float4`.
fn size_of_builtin(name: &str) -> Option<usize> {
    let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let lanes =
        if scalar == name { 1 } else { name[scalar.len()..].parse::<u8>().ok()?.checked_next_power_of_two()? };
    let size = match scalar.trim_start_matches("unsigned ") {
        "char" | "uchar" => 1,
        "short" | "ushort" | "half" => 2,
        "int" | "uint" | "float" => 4,
        "long" | "ulong" | "double" => 8,
        _ => return None,
    };
    Some(size * usize::from(lanes))
}

fn parameter(kernel: &Kernel, k: u32) -> Option<Parameter> {
    let kind = match kernel.get_arg_address_qualifier(k).ok()? {
        CL_KERNEL_ARG_ADDRESS_PRIVATE => Kind::Value,
        CL_KERNEL_ARG_ADDRESS_LOCAL => Kind::Shared,
        _ => Kind::Buffer,
    };
    let (ty, name) = (kernel.get_arg_type_name(k).ok()?, kernel.get_arg_name(k).ok()?);
    Some(Parameter { kind, size: size_of_builtin(&ty), declaration: format!("{ty} {name}") })
}

impl Function {
    /// The kernel of `source` in its program, which the kernel keeps alive.
    pub fn of(program: &Program, source: &Source, found: &Found) -> Result<Built> {
        let kernel = Kernel::create(program, &source.entry).map_err(|error| match error.0 {
            CL_INVALID_KERNEL_NAME => Error::compile(format!("the source has no kernel called `{}`", source.entry)),
            _ => failed("clCreateKernel")(error),
        })?;
        let (device, asking) = (found.device.id(), failed("clGetKernelWorkGroupInfo"));
        let allowed = kernel.get_work_group_size(device).map_err(&asking)?;
        let mut max_group = found.large_group(source).map_or(allowed, |(group, _)| group);
        let fixed_shared = kernel.get_local_mem_size(device).map_err(&asking)? as usize;
        let (mut parameters, mut required_group) = (Vec::new(), None);
        if source.from_user.is_some() {
            let count = kernel.num_args().map_err(failed("clGetKernelInfo"))?;
            parameters = (0..count).map(|k| parameter(&kernel, k)).collect();
            let required = kernel.get_compile_work_group_size(device).map_err(&asking)?;
            required_group = <[usize; 3]>::try_from(required).ok().filter(|group| !group.contains(&0));
            // NVIDIA says 256 of any kernel, and refuses at the launch what does not fit.
            if found.target.shuffles == Shuffles::Nvidia {
                max_group = found.info.max_group_size;
            }
        }
        Ok(Built {
            handle: Box::new(Function {
                kernel: ManuallyDrop::new(Mutex::new(kernel)),
                fixed_shared,
                parameters,
                launched: Launched::default(),
                maker: found.maker,
            }),
            max_group,
            required_group,
        })
    }

    /// Fails if the arguments are known not to fit. A platform may crash on a value where it expects a buffer.
    pub fn check(&self, arguments: &[Argument]) -> Result<()> {
        let (given, taken) = (arguments.len(), self.parameters.len());
        if given != taken {
            return Err(Error::argument(format!("it has {taken} parameter(s), and the arguments fill {given}")));
        }
        for (k, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            let Some(Parameter { kind, size, .. }) = parameter else { continue };
            match (argument, kind, size) {
                (Argument::Value(bytes), Kind::Value, Some(size)) if bytes.len() != *size => {
                    return Err(self.misfit(k, argument, &format!("it takes {size} bytes")));
                }
                (Argument::Buffer(_), Kind::Buffer, _)
                | (Argument::Value(_), Kind::Value, _)
                | (Argument::Shared(_), Kind::Shared, _) => {}
                (_, Kind::Buffer, _) => return Err(self.misfit(k, argument, "it takes an array")),
                (_, Kind::Value, _) => return Err(self.misfit(k, argument, "it takes a value")),
                (_, Kind::Shared, _) => return Err(self.misfit(k, argument, "it takes `SharedMemory`")),
            }
        }
        Ok(())
    }

    /// The error for an argument that parameter `k` does not take.
    pub fn misfit(&self, k: usize, argument: &Argument, why: &str) -> Error {
        let given = match argument {
            Argument::Buffer(_) => "an array".to_owned(),
            Argument::Value(bytes) => format!("a value of {} bytes", bytes.len()),
            Argument::Shared(_) => "`SharedMemory`".to_owned(),
        };
        let known = self.parameters.get(k).and_then(Option::as_ref);
        let declaration = known.map_or(String::new(), |parameter| format!(" (`{}`)", parameter.declaration));
        Error::argument(format!("parameter {}{declaration} was given {given}: {why}", k + 1))
    }
}
