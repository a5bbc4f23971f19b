//! Kernels from CUDA C, PTX and OpenCL C.

use std::fmt;
use std::panic::Location;
use std::sync::Mutex;

use super::arguments::Binder;
use super::launch::located;
use super::{Launch, SourceArguments};
use crate::device::SourceProgram;
use crate::error::{Caller, place};
use crate::step::{Language, SourceStep, SourceText, Step};
use crate::{BackendKind, Device, Error, Result, lock};

/// A kernel in source text, for CUDA, for OpenCL, or for both: `SourceKernel::new("axpy").cuda(CU).opencl(CL)`.
///
/// It is built when a device first needs it, and then kept, in memory and in the disk cache.
/// Making the same kernel again builds nothing.
pub struct SourceKernel {
    for_cuda: Option<(Language, String)>,
    for_opencl: Option<(Language, String)>,
    cuda_options: Vec<String>,
    opencl_options: Vec<String>,
    name: String,
    /// Spares each launch the search by text.
    built: Mutex<Vec<(Device, SourceProgram)>>,
}

impl SourceKernel {
    /// The kernel function called `name`, with no source yet.
    pub fn new(name: impl Into<String>) -> SourceKernel {
        SourceKernel {
            for_cuda: None,
            for_opencl: None,
            cuda_options: Vec::new(),
            opencl_options: Vec::new(),
            name: name.into(),
            built: Mutex::default(),
        }
    }

    fn changed(self) -> SourceKernel {
        SourceKernel { built: Mutex::default(), ..self }
    }

    /// Sets the source for CUDA devices to CUDA C++, in which the kernel is `extern "C" __global__`.
    #[must_use]
    pub fn cuda(self, source: impl Into<String>) -> SourceKernel {
        SourceKernel { for_cuda: Some((Language::Cuda, source.into())), ..self }.changed()
    }

    /// Sets the source for CUDA devices to PTX, which the driver compiles.
    #[must_use]
    pub fn ptx(self, source: impl Into<String>) -> SourceKernel {
        SourceKernel { for_cuda: Some((Language::Ptx, source.into())), ..self }.changed()
    }

    /// Sets the source for OpenCL devices.
    #[must_use]
    pub fn opencl(self, source: impl Into<String>) -> SourceKernel {
        SourceKernel { for_opencl: Some((Language::OpenCl, source.into())), ..self }.changed()
    }

    /// Adds options for NVRTC or nvcc, such as `-DTILE=32` or `--use_fast_math`. Each item is one argument.
    ///
    /// Otherwise the compiler's own defaults hold, so it may contract `a * b + c`. PTX takes no options.
    #[must_use]
    pub fn cuda_options(mut self, options: impl IntoIterator<Item: Into<String>>) -> SourceKernel {
        self.cuda_options.extend(options.into_iter().map(Into::into));
        self.changed()
    }

    /// Adds options for `clBuildProgram`, such as `-DTILE=32` or `-cl-std=CL2.0`. They are joined by spaces.
    #[must_use]
    pub fn opencl_options(mut self, options: impl IntoIterator<Item: Into<String>>) -> SourceKernel {
        self.opencl_options.extend(options.into_iter().map(Into::into));
        self.changed()
    }

    /// Builds the kernel for a device now, and not at its first launch.
    ///
    /// A failed build gives [`Error::Compile`] with the compiler's log. A device for which there is no source, as
    /// the `cpu` device never has, gives [`Error::Unsupported`].
    #[track_caller]
    pub fn build(&self, device: &Device) -> Result<()> {
        self.built(device, Location::caller()).map(drop)
    }

    fn built(&self, device: &Device, at: Caller) -> Result<SourceProgram> {
        if let Some((_, kernel)) = lock(&self.built).iter().find(|(known, _)| known == device) {
            return Ok(kernel.clone());
        }
        let kernel = device.build_source(&self.text_for(device, at)?)?;
        lock(&self.built).push((device.clone(), kernel.clone()));
        Ok(kernel)
    }

    fn text_for(&self, device: &Device, at: Caller) -> Result<SourceText> {
        let (source, options, advice) = match device.info().backend {
            BackendKind::Cuda => (&self.for_cuda, &self.cuda_options, "give it one with `cuda` or `ptx`"),
            BackendKind::OpenCl => (&self.for_opencl, &self.opencl_options, "give it one with `opencl`"),
            BackendKind::Cpu | BackendKind::Other(_) => {
                (&None, &Vec::new(), "run OpenCL C on a CPU through PoCL, or write it as a `#[kernel]`")
            }
        };
        let Some((language, text)) = source else {
            let lack = format!("`{}` has only sources that {device} cannot run ({})", self.name, place(at));
            return Err(Error::unsupported(format!("{lack}: {advice}")));
        };
        // An editor may put a byte order mark first, and a compiler a zero after its PTX.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0').to_owned();
        if [&self.name, &text].into_iter().chain(options).any(|text| text.contains('\0')) {
            return Err(Error::compile(format!("the name, source or options of {:?} hold a zero byte", self.name)));
        }
        Ok(SourceText { entry: self.name.clone(), language: *language, text, options: options.clone() })
    }

    /// Runs the kernel on the current stream, on as many whole groups as cover `launch`.
    ///
    /// `arguments` is a tuple with one [`SourceArgument`](super::SourceArgument) for each parameter. A wrong number of
    /// them, or one of the wrong size, is an [`Error::Argument`] wherever the driver can tell.
    ///
    /// This does not wait for the kernel. It does wait for a closure that may have faulted in making an argument,
    /// and gives that fault in place of running.
    ///
    /// # Safety
    ///
    /// The arguments must have the types of the kernel's parameters. The kernel must stay inside its arrays, write
    /// only those that are passed as `&mut`, keep no pointer, and be free of undefined behaviour in its own language.
    #[track_caller]
    pub unsafe fn launch(&self, device: &Device, launch: Launch, arguments: impl SourceArguments) -> Result<()> {
        let at = Location::caller();
        let SourceProgram { program, max_group, required_group } = self.built(device, at)?;
        let mut binder = Binder { device, at, bound: Vec::new(), buffers: Vec::new() };
        arguments.bind_all(&mut binder)?;
        let groups = match required_group {
            Some(group) if !launch.has_group() => launch.grid_of(group),
            _ => launch.grid(max_group, &format_args!("this kernel on {device}")),
        };
        let launched = groups.and_then(|groups| {
            let step = Step::Source(SourceStep { program, groups, arguments: binder.bound });
            device.launch(&step, &device.prepare_one(&step, Some(at))?, &binder.buffers, &[], Some(at))
        });
        launched.map_err(|error| located(error, &self.name, at))
    }
}

impl Clone for SourceKernel {
    fn clone(&self) -> SourceKernel {
        SourceKernel {
            for_cuda: self.for_cuda.clone(),
            for_opencl: self.for_opencl.clone(),
            cuda_options: self.cuda_options.clone(),
            opencl_options: self.opencl_options.clone(),
            name: self.name.clone(),
            built: Mutex::new(lock(&self.built).clone()),
        }
    }
}

impl fmt::Debug for SourceKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let languages: Vec<_> =
            [&self.for_cuda, &self.for_opencl].into_iter().flatten().map(|source| source.0).collect();
        write!(f, "SourceKernel({:?}, {languages:?})", self.name)
    }
}
