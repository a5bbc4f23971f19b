//! NVRTC, the compiler that is a library. The signatures are those of `nvrtc.h`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

use gpuarray_core::{Error, Result};
use gpuarray_kernels::Loaded;

/// Its files, newest first. Several versions can be loaded side by side.
pub const FILES: [&str; 4] = match cfg!(windows) {
    true => ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll", "nvrtc.dll"],
    false => ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so"],
};

type Handle = *mut c_void;
type Strings = *const *const c_char;

/// The pair of calls that give the size and the bytes of one of a program's products.
#[derive(Clone, Copy)]
struct Product(unsafe extern "C" fn(Handle, *mut usize) -> c_int, unsafe extern "C" fn(Handle, *mut u8) -> c_int);

#[derive(Clone, Copy)]
pub struct Nvrtc {
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
    create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    log: Product,
    cubin: Product,
    ptx: Product,
}

/// The library's version, and the architectures that it knows.
pub type Abilities = ((u32, u32), Vec<u32>);

impl Nvrtc {
    /// Fails for a version before 11.2, which lacks some of the functions.
    pub fn open(library: &Loaded) -> Result<(Nvrtc, Abilities), String> {
        // SAFETY: these are the functions' types.
        let (version, count, list, nvrtc) = unsafe {
            let product = |name| -> Result<Product, String> {
                Ok(Product(library.function(&format!("{name}Size"))?, library.function(name)?))
            };
            let version: unsafe extern "C" fn(*mut u32, *mut u32) -> c_int = library.function("nvrtcVersion")?;
            let count: unsafe extern "C" fn(*mut u32) -> c_int = library.function("nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut u32) -> c_int = library.function("nvrtcGetSupportedArchs")?;
            let nvrtc = Nvrtc {
                describe: library.function("nvrtcGetErrorString")?,
                create: library.function("nvrtcCreateProgram")?,
                compile: library.function("nvrtcCompileProgram")?,
                destroy: library.function("nvrtcDestroyProgram")?,
                log: product("nvrtcGetProgramLog")?,
                cubin: product("nvrtcGetCUBIN")?,
                ptx: product("nvrtcGetPTX")?,
            };
            (version, count, list, nvrtc)
        };
        let (mut major, mut minor, mut len) = (0, 0, 0);
        // SAFETY: the pointers are to live integers.
        unsafe { nvrtc.check(version(&mut major, &mut minor)).and(nvrtc.check(count(&mut len))) }?;
        let mut architectures = vec![0; len as usize];
        // SAFETY: the vector has the length that NVRTC just gave.
        nvrtc.check(unsafe { list(architectures.as_mut_ptr()) })?;
        Ok((nvrtc, ((major, minor), architectures)))
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        match status {
            0 => Ok(()),
            // SAFETY: any number has a terminated description.
            _ => Err(unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy().into_owned()),
        }
    }

    /// Compiles to machine code if `native`, and otherwise to PTX, which ends in a zero byte.
    pub fn compile(&self, source: &str, options: &[String], native: bool) -> Result<Vec<u8>> {
        let terminated = |text: &str| CString::new(text).expect("source text has no zero bytes");
        let (source, options): (_, Vec<_>) =
            (terminated(source), options.iter().map(|option| terminated(option)).collect());
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut handle, none) = (ptr::null_mut(), ptr::null());
        // SAFETY: the strings are terminated, and there are no headers.
        self.check(unsafe { (self.create)(&mut handle, source.as_ptr(), c"kernel.cu".as_ptr(), 0, none, none) })
            .map_err(Error::compile)?;
        let program = Program { nvrtc: self, handle };
        // SAFETY: the program is live, and `pointers` holds that many terminated strings.
        if let Err(why) = self.check(unsafe { (self.compile)(handle, pointers.len() as c_int, pointers.as_ptr()) }) {
            let log = program.fetch(self.log)?;
            return Err(Error::compile(format!("{why}\n{}", String::from_utf8_lossy(&log).trim_end_matches('\0'))));
        }
        // A user's options may name a virtual architecture, which has no machine code.
        let image = if native { program.fetch(self.cubin)? } else { Vec::new() };
        if image.is_empty() { program.fetch(self.ptx) } else { Ok(image) }
    }
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    handle: Handle,
}

impl Program<'_> {
    fn fetch(&self, Product(size_of, copy): Product) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live.
        self.nvrtc.check(unsafe { size_of(self.handle, &mut size) }).map_err(Error::compile)?;
        let mut bytes = vec![0u8; size];
        if size > 0 {
            // SAFETY: the buffer has the size that NVRTC just gave.
            self.nvrtc.check(unsafe { copy(self.handle, bytes.as_mut_ptr()) }).map_err(Error::compile)?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program was created, and is destroyed once.
        unsafe { (self.nvrtc.destroy)(&mut self.handle) };
    }
}
