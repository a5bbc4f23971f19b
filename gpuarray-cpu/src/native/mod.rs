//! Compiles a function to machine code, with Cranelift.
//!
//! The code takes a block of lanes in a machine's registers, so everything that runs a `Program` can run it. It goes through
//! the lanes one by one, or four or eight at a time in vector registers if they all take the same path.

mod callouts;
mod choice;
mod group;
mod lanes;
mod operations;
mod places;
mod statements;

use std::sync::LazyLock;

use cranelift_codegen::ir::{AbiParam, types::I64};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};
use gpuarray_core::__backend::GroupKernel;
use gpuarray_core::__backend::ir::Function;

pub use choice::Engine;
use choice::Variation;
use statements::Emitter;

use crate::machine::Fault;

/// The number of lanes; the addresses of each scalar of the parameters, then of the results, then of the arrays; the captures;
/// scratch memory; and where to put a fault.
type Entry = unsafe extern "C" fn(usize, *const *mut u8, *const u8, *mut u8, *mut Fault);

/// The most operations, and bytes of structs and arrays, in a function that is compiled. More would take seconds.
const MOST_OPERATIONS: usize = 1 << 15;
const MOST_AGGREGATE_BYTES: usize = 1 << 20;

/// This processor, if Cranelift has instructions for all that is asked of it.
static TARGET: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let chosen = [
        ("opt_level", "speed"),
        ("enable_verifier", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ];
    chosen.into_iter().for_each(|(name, value)| flags.set(name, value).expect("Cranelift has this setting"));
    let is_known = crate::simd::has_avx2() || cfg!(all(target_arch = "aarch64", target_endian = "little"));
    is_known.then(|| cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok())?
});

/// Frees a function's code when it is dropped.
struct CodeMemory(Option<JITModule>);

// SAFETY: the module has Cranelift's default memory and no lookups of ours, and those are tied to no thread.
unsafe impl Send for CodeMemory {}
// SAFETY: nothing is done with it through a shared reference.
unsafe impl Sync for CodeMemory {}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        // SAFETY: the code is only run through a reference to the `Native` that owns this.
        self.0.take().into_iter().for_each(|module| unsafe { module.free_memory() })
    }
}

/// A compiled function.
pub struct Native {
    entry: Entry,
    _memory: CodeMemory,
    /// The constant arrays that the code indexes.
    _tables: Vec<Vec<u64>>,
    pub scratch_bytes: usize,
    /// How many lanes it takes at a time.
    pub width: usize,
}

impl Native {
    /// Compiles a function of one element, unless the interpreter is to run it. Some of its parameters are `positions`.
    pub fn of_elements(function: &Function, positions: &[usize], engine: Engine) -> Option<Native> {
        let function = &if statements::catches_faults(function) { function.clone() } else { function.tidied() };
        let variation = Variation::of(function, positions);
        let width = variation.native_width(engine)?;
        let native =
            Native::compile(function, engine, (width > 1).then_some(&variation), |emitter| emitter.all_lanes(width))?;
        Some(Native { width, ..native })
    }

    /// Compiles the work of one whole group of a kernel. The first address is that of the group's three numbers.
    pub fn of_group(function: &Function, kernel: &GroupKernel, engine: Engine) -> Option<Native> {
        let is_wanted = engine != Engine::Interpreter && !statements::catches_faults(function);
        is_wanted.then(|| Native::compile(&function.tidied(), engine, None, |emitter| emitter.whole_group(kernel)))?
    }

    fn compile(
        function: &Function,
        engine: Engine,
        packing: Option<&Variation>,
        emit: impl FnOnce(&mut Emitter),
    ) -> Option<Native> {
        if function.summary.operations > MOST_OPERATIONS || function.summary.aggregate_bytes > MOST_AGGREGATE_BYTES {
            return None;
        }
        let module = JITModule::new(JITBuilder::with_isa(TARGET.clone()?, default_libcall_names()));
        let (mut context, mut spare) = (module.make_context(), FunctionBuilderContext::new());
        context.func.signature.params = vec![AbiParam::new(I64); 5];
        let mut emitter = Emitter::new(FunctionBuilder::new(&mut context.func, &mut spare), function, packing);
        emit(&mut emitter);
        let (scratch_bytes, _tables) = emitter.finish();

        if engine == Engine::Native {
            cranelift_codegen::verify_function(&context.func, module.isa()).expect("the code is well formed");
        }

        let mut memory = CodeMemory(None);
        let module = memory.0.insert(module);
        let id = module.declare_anonymous_function(&context.func.signature).expect("the module is empty");
        // A system may forbid a program to make memory executable.
        if let Some(error) =
            module.define_function(id, &mut context).err().or_else(|| module.finalize_definitions().err())
        {
            debug_assert!(!matches!(error, ModuleError::Compilation(_)), "{error:?}");
            tracing::warn!("a kernel is interpreted, since it could not be made machine code: {error}");
            return None;
        }
        // SAFETY: the code has this signature, in the platform's C convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) };
        Some(Native { entry, _memory: memory, _tables, scratch_bytes, width: 1 })
    }

    /// # Safety
    ///
    /// The arguments are as `Entry` lists them, and fit the function. No result overlaps anything that is read.
    #[inline]
    pub unsafe fn call(
        &self,
        lanes: usize,
        places: &[*mut u8],
        captures: &[u8],
        scratch: *mut u8,
    ) -> Result<(), Fault> {
        let mut fault = [0; 3];
        // SAFETY: the caller's promise. Tracing has checked or proved each index, as for a GPU.
        unsafe { (self.entry)(lanes, places.as_ptr(), captures.as_ptr(), scratch, &mut fault) };
        if fault[0] == 0 { Ok(()) } else { Err(fault) }
    }
}
