//! A kernel that the driver has loaded, and what the driver knows of it.

use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gpuarray_core::{DeviceInfo, Error, Result};
use gpuarray_kernels::Source;

use crate::api::{FunctionAttribute, Handle, Status};
use crate::call::{Failure, call};
use crate::context::{Primary, Raw};
use crate::graph::synchronize_context;

/// `CU_JIT_ERROR_LOG_BUFFER` and `CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES`.
const LOG_OPTIONS: [u32; 2] = [5, 6];

/// The shared memory that a kernel may have without asking.
const USUAL_SHARED_BYTES: usize = 48 << 10;

/// A loaded module, which is unloaded when it is dropped.
struct Module(Raw, Primary);

impl Drop for Module {
    fn drop(&mut self) {
        // A failure means that the device is lost, which the next call reports.
        let Ok(_entered) = self.1.enter() else { return };
        // SAFETY: once the context's work has ended, nothing uses the module.
        let _ = synchronize_context().and_then(|()| unsafe { call!(cuModuleUnload(self.0.0)) });
    }
}

pub struct Function {
    pub raw: Raw,
    _module: Module,
    pub max_group: usize,
    /// The shared memory that its source declares.
    fixed_shared: usize,
    /// Whether it waits for the kernel ahead of it by itself, and so may be started early.
    pub waits: bool,
    /// The size of each parameter of a user's source, if the driver can tell.
    pub parameters: Option<Vec<usize>>,
}

type Load = Box<dyn FnOnce() -> Result<Function> + Send>;

/// A kernel that the first thread to wait for it builds.
pub struct LazyFunction {
    function: LazyLock<Result<Function>, Load>,
    is_ready: AtomicBool,
    /// Whether its source is [`Source::light`].
    pub is_light: bool,
}

impl LazyFunction {
    pub fn new(source: &Source, load: impl FnOnce() -> Result<Function> + Send + 'static) -> Arc<LazyFunction> {
        let (function, is_light) = (LazyLock::new(Box::new(load) as Load), source.light.is_some());
        Arc::new(LazyFunction { function, is_ready: AtomicBool::new(false), is_light })
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    #[inline]
    pub fn wait(&self) -> Result<&Function> {
        let function = &*self.function;
        if !self.is_ready() {
            self.is_ready.store(true, Relaxed);
        }
        function.as_ref().map_err(Error::clone)
    }
}

/// Loads a cubin, or terminated PTX, into the current context.
fn load_module(image: &[u8]) -> Result<Handle> {
    let (mut module, mut log) = (ptr::null_mut(), vec![0u8; 16 << 10]);
    let mut options = LOG_OPTIONS;
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len() - 1)];
    // SAFETY: the image is whole, and the log has the room that the options say.
    let outcome = unsafe {
        call!(cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr()))
    };
    outcome.map(|()| module).map_err(|failure| match failure.1 {
        Status::INVALID_IMAGE
        | Status::INVALID_PTX
        | Status::INVALID_SOURCE
        | Status::JIT_COMPILATION_DISABLED
        | Status::JIT_COMPILER_NOT_FOUND
        | Status::NO_BINARY_FOR_GPU
        | Status::NOT_FOUND
        | Status::SHARED_OBJECT_SYMBOL_NOT_FOUND
        | Status::UNSUPPORTED_PTX_VERSION => {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
            Error::compile(format!("the driver refused the code: {}\n{log}", String::from(failure)))
        }
        _ => failure.into(),
    })
}

/// `None` with a driver from before CUDA 12.4.
fn parameter_sizes(function: Handle) -> Option<Vec<usize>> {
    let mut sizes = Vec::new();
    loop {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the function is loaded, and the pointers are to live variables.
        match unsafe { call!(cuFuncGetParamInfo(function, sizes.len(), &mut offset, &mut size)) } {
            Ok(()) => sizes.push(size),
            Err(Failure(_, Status::INVALID_VALUE)) => return Some(sizes),
            _ => return None,
        }
    }
}

impl Function {
    /// The kernel of `source` in its image.
    pub fn load(context: Primary, image: &[u8], source: &Source) -> Result<Function> {
        let _entered = context.enter()?;
        let entry = CString::new(&*source.entry).expect("a kernel's name has no zero bytes");
        let (module, mut function) = (Module(Raw(load_module(image)?), context), ptr::null_mut());
        // SAFETY: the module is loaded, and the pointer is to a live variable.
        if let Err(failure) = unsafe { call!(cuModuleGetFunction(&mut function, module.0.0, entry.as_ptr())) } {
            let advice = "in CUDA C++ it must be `extern \"C\" __global__`";
            return Err(match failure.1 {
                Status::NOT_FOUND | Status::INVALID_VALUE => {
                    Error::compile(format!("the source has no kernel called `{}`; {advice}", source.entry))
                }
                _ => failure.into(),
            });
        }
        let attribute = |attribute| {
            let mut value = 0;
            // SAFETY: the function is loaded, and the pointer is to a live variable.
            unsafe { call!(cuFuncGetAttribute(&mut value, attribute, function)) }.map(|()| value as usize)
        };
        Ok(Function {
            raw: Raw(function),
            _module: module,
            max_group: attribute(FunctionAttribute::MaxThreadsPerBlock)?,
            fixed_shared: attribute(FunctionAttribute::SharedSizeBytes)?,
            waits: source.waits && attribute(FunctionAttribute::PtxVersion)? >= 90,
            parameters: source.from_user.as_ref().and_then(|_| parameter_sizes(function)),
        })
    }

    /// Lets a launch add `bytes` of shared memory to what the source declares.
    pub fn make_room(&self, bytes: usize, device: &DeviceInfo) -> Result<()> {
        let (total, most) = (bytes.saturating_add(self.fixed_shared), device.shared_memory);
        if total > most {
            return Err(Error::limit(format!("it shares {total} bytes, and {device} gives a group {most}")));
        }
        if total > USUAL_SHARED_BYTES {
            // Always the most, so that threads which launch it with different sizes cannot undo each other.
            let (attribute, room) = (FunctionAttribute::MaxDynamicSharedSizeBytes, most - self.fixed_shared);
            // SAFETY: the function is loaded.
            unsafe { call!(cuFuncSetAttribute(self.raw.0, attribute, room as i32)) }?;
        }
        Ok(())
    }
}
