//! Compiles exports, either with a `main` in C or as a library that a test calls.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use gpuarray::Device;
use gpuarray::program::Export;
use libloading::Library;
use tempfile::TempDir;

use gpuarray_tests::optional::need;

pub const STRICT: [&str; 5] = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"];

/// The header's `_FAULT`.
pub const FAULT: i32 = 1;

pub fn cpu() -> Device {
    gpuarray::open_device("cpu").unwrap()
}

/// What a command prints, or why it failed.
fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    if output.status.success() { Ok(out) } else { Err(format!("{command:?}: {}\n{out}{errors}", output.status)) }
}

/// Whether `compiler` is there, with OpenCL's headers.
pub fn finds_opencl(compiler: &str, language: &str) -> Result<String, String> {
    output(Command::new(compiler).args(["-fsyntax-only", "-include", "CL/cl.h", "-x", language, "/dev/null"]))
}

/// Exports in a folder of their own.
pub struct Folder(TempDir);

impl Folder {
    /// The test ends if this machine cannot compile them or run them. If it has clang too, that must find no fault in them.
    pub fn of(exports: &[&Export]) -> Folder {
        static GCC: LazyLock<Result<String, String>> = LazyLock::new(|| finds_opencl("gcc", "c"));
        static DEVICE: LazyLock<gpuarray::Result<Device>> = LazyLock::new(|| gpuarray::open_device("opencl"));
        static HAS_CLANG: LazyLock<bool> = LazyLock::new(|| finds_opencl("clang", "c").is_ok());
        need("c", GCC.as_ref());
        need("opencl", DEVICE.as_ref());
        let folder = Folder(tempfile::tempdir().unwrap());
        exports.iter().for_each(|export| export.write_to(folder.path()).unwrap());
        if *HAS_CLANG {
            for export in exports {
                folder.command("clang", &[&STRICT, &["-std=c99", "-fsyntax-only", &format!("{}.c", export.name)]]);
            }
        }
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path().join(name), text).unwrap();
    }

    /// Runs a command here, which must succeed, and gives what it prints.
    pub fn command(&self, program: impl AsRef<Path>, args: &[&[&str]]) -> String {
        let printed = output(Command::new(program.as_ref()).args(args.concat()).current_dir(self.path()));
        printed.unwrap_or_else(|failure| panic!("{failure}"))
    }

    pub fn gcc(&self, args: &[&str]) {
        self.command("gcc", &[&["-std=c99"], &STRICT, args, &["-lOpenCL", "-lm"]]);
    }

    /// Links `main` with `sources`, runs it, and gives what it prints.
    pub fn run_main(&self, main: &str, sources: &[&str]) -> String {
        self.write("main.c", main);
        self.gcc(&[&["-o", "main", "main.c"], sources].concat());
        self.command(self.path().join("main"), &[])
    }
}

/// The status and the message of a call that failed.
pub type Failure = (i32, String);

/// An export that is loaded and initialised.
pub struct Compiled {
    name: String,
    library: Library,
    pub state: *mut c_void,
    _folder: Folder,
}

impl Compiled {
    pub fn new(export: gpuarray::Result<Export>) -> Compiled {
        let export = export.unwrap();
        let (folder, name) = (Folder::of(&[&export]), export.name);
        let holder = "#include \"$.h\"\n$_state $_held;\nconst char *$_error(void) { return $_held.error; }\n";
        folder.write("holder.c", &holder.replace('$', &name));
        folder.gcc(&["-shared", "-fPIC", "-o", "export.so", "holder.c", &format!("{name}.c")]);
        let path = CString::new(folder.path().join(format!("{name}.cl")).to_str().unwrap()).unwrap();
        // SAFETY: the library runs nothing when it is loaded, and the types are those of the header.
        unsafe {
            let library = Library::new(folder.path().join("export.so")).unwrap();
            let state = *library.get::<*mut c_void>(format!("{name}_held")).unwrap();
            let compiled = Compiled { name, library, state, _folder: folder };
            let init =
                compiled.function::<unsafe extern "C" fn(*mut c_void, *mut c_void, *const c_char) -> i32>("init");
            if let Err((status, message)) = compiled.outcome(init(state, std::ptr::null_mut(), path.as_ptr())) {
                panic!("init gave {status}: {message}\n{}", export.kernels);
            }
            compiled
        }
    }

    /// # Safety
    ///
    /// `F` is the type of the function whose name ends in `suffix`.
    pub unsafe fn function<F: Copy>(&self, suffix: &str) -> F {
        // SAFETY: the caller vouches for the type.
        *unsafe { self.library.get::<F>(format!("{}_{suffix}", self.name)) }.unwrap()
    }

    pub fn outcome(&self, status: i32) -> Result<(), Failure> {
        // SAFETY: `holder.c` defines it so, and the message always ends in a zero.
        let message = unsafe { CStr::from_ptr(self.function::<unsafe extern "C" fn() -> *const c_char>("error")()) };
        if status == 0 { Ok(()) } else { Err((status, message.to_string_lossy().into_owned())) }
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        // SAFETY: this is its type in the header, and the state has been through `init`.
        let status = unsafe { self.function::<unsafe extern "C" fn(*mut c_void) -> i32>("release")(self.state) };
        assert!(status == 0 || std::thread::panicking(), "{:?}", self.outcome(status));
    }
}

/// Calls `_run`. The arguments must have the types in the header, and each pointer must be good for its length.
macro_rules! run {
    (@inferred $argument:expr) => { _ };
    ($compiled:expr $(, $argument:expr)*) => {{
        // SAFETY: each test passes what its program's signature asks for.
        let status = unsafe {
            let run: unsafe extern "C" fn(_ $(, run!(@inferred $argument))*) -> i32 = $compiled.function("run");
            run($compiled.state $(, $argument)*)
        };
        $compiled.outcome(status)
    }};
}
