//! Factorisations by cuSOLVER. The signatures and numbers are those of `cusolverDn.h` and `library_types.h`.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use gpuarray_core::__backend::{Factor, Factorisation, Scalar, Section, lock};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Attempt, Loaded, Vendor};

use crate::api::Handle;
use crate::call::call;
use crate::context::Raw;
use crate::driver::address;
use crate::libraries::{Direct, failure_of_library};

const ALLOC_FAILED: c_int = 2;
const NOT_TRANSPOSED: c_int = 0;
const LOWER: c_int = 0;

macro_rules! functions {
    ($($field:ident: $name:literal($($argument:ty),*);)*) => {
        /// Each takes the handle first.
        struct Functions {
            $($field: unsafe extern "C" fn(Handle, $($argument),*) -> c_int,)*
        }

        impl Functions {
            fn of(library: &Loaded) -> Result<Functions, String> {
                // SAFETY: these are the functions' types.
                unsafe { Ok(Functions { $($field: library.function(concat!("cusolverDn", $name))?,)* }) }
            }
        }
    };
}

/// Where a function is to say how much memory it needs.
type Size = *mut usize;
type Host = *mut c_void;

// A matrix is a type, an address and a leading dimension.
functions! {
    set_stream: "SetStream"(Handle);
    getrf_size: "Xgetrf_bufferSize"(Handle, i64, i64, c_int, u64, i64, c_int, Size, Size);
    getrf: "Xgetrf"(Handle, i64, i64, c_int, u64, i64, u64, c_int, u64, usize, Host, usize, u64);
    getrs: "Xgetrs"(Handle, c_int, i64, i64, c_int, u64, i64, u64, c_int, u64, i64, u64);
    potrf_size: "Xpotrf_bufferSize"(Handle, c_int, i64, c_int, u64, i64, c_int, Size, Size);
    potrf: "Xpotrf"(Handle, c_int, i64, c_int, u64, i64, c_int, u64, usize, Host, usize, u64);
    geqrf_size: "Xgeqrf_bufferSize"(Handle, i64, i64, c_int, u64, i64, c_int, u64, c_int, Size, Size);
    geqrf: "Xgeqrf"(Handle, i64, i64, c_int, u64, i64, c_int, u64, c_int, u64, usize, Host, usize, u64);
    syevd_size: "Xsyevd_bufferSize"(Handle, c_int, c_int, i64, c_int, u64, i64, c_int, u64, c_int, Size, Size);
    syevd: "Xsyevd"(Handle, c_int, c_int, i64, c_int, u64, i64, c_int, u64, c_int, u64, usize, Host, usize, u64);
    gesvdp_size: "Xgesvdp_bufferSize"(
        Handle, c_int, c_int, i64, i64, c_int, u64, i64, c_int, u64, c_int, u64, i64, c_int, u64, i64, c_int, Size, Size
    );
    gesvdp: "Xgesvdp"(
        Handle, c_int, c_int, i64, i64, c_int, u64, i64, c_int, u64, c_int, u64, i64, c_int, u64, i64, c_int,
        u64, usize, Host, usize, u64, *mut f64
    );
    gesvd_size: "Xgesvd_bufferSize"(
        Handle, i8, i8, i64, i64, c_int, u64, i64, c_int, u64, c_int, u64, i64, c_int, u64, i64, c_int, Size, Size
    );
    gesvd: "Xgesvd"(
        Handle, i8, i8, i64, i64, c_int, u64, i64, c_int, u64, c_int, u64, i64, c_int, u64, i64, c_int,
        u64, usize, Host, usize, u64
    );
}

/// The functions that form Q, which have a name for each type and count in 32 bits.
#[derive(Clone, Copy)]
struct Orgqr {
    size: unsafe extern "C" fn(Handle, c_int, c_int, c_int, u64, c_int, u64, *mut c_int) -> c_int,
    run: unsafe extern "C" fn(Handle, c_int, c_int, c_int, u64, c_int, u64, u64, c_int, u64) -> c_int,
}

pub struct Cusolver {
    /// The handle, and the stream that it last worked on.
    state: Mutex<(Raw, Option<Raw>)>,
    params: Raw,
    functions: Functions,
    /// For `f32`, `f64`, and their complex numbers.
    orgqr: Vec<Orgqr>,
}

impl Vendor for Cusolver {
    const NAME: &str = "cuSOLVER";
    const FILES: &[&str] = match cfg!(windows) {
        true => &["cusolver64_12.dll", "cusolver64_11.dll"],
        false => &["libcusolver.so.12", "libcusolver.so.11"],
    };
    const ADVICE: &str =
        "install the CUDA toolkit, or put the `lib` folder of the `nvidia-cusolver` wheel on the library path";

    /// The device's context is current.
    fn open(library: Loaded) -> Result<Result<Cusolver, String>> {
        type Create = unsafe extern "C" fn(*mut Handle) -> c_int;
        // SAFETY: these are the functions' types.
        let find = || unsafe {
            let typed = |name| {
                Ok(Orgqr {
                    size: library.function(&format!("cusolverDn{name}gqr_bufferSize"))?,
                    run: library.function(&format!("cusolverDn{name}gqr"))?,
                })
            };
            let orgqr = ["Sor", "Dor", "Cun", "Zun"].into_iter().map(typed).collect::<Result<_, String>>()?;
            let creators: [Create; 2] =
                [library.function("cusolverDnCreate")?, library.function("cusolverDnCreateParams")?];
            Ok((creators, Functions::of(&library)?, orgqr))
        };
        let (creators, functions, orgqr) = match find() {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };
        let mut made = [Raw(ptr::null_mut()); 2];
        // SAFETY: each pointer is to a live variable.
        let mut statuses = creators.into_iter().zip(&mut made).map(|(create, it)| unsafe { create(&mut it.0) });
        match statuses.find(|&status| status != 0) {
            None => Ok(Ok(Cusolver { state: Mutex::new((made[0], None)), params: made[1], functions, orgqr })),
            Some(status) => failure_of_library("cusolverDnCreate", status, status == ALLOC_FAILED).map(Err),
        }
    }
}

/// Why a call stopped.
enum Stop {
    Status(&'static str, c_int),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Error(error.into())
    }
}

fn checked(function: &'static str, status: c_int) -> Result<(), Stop> {
    if status == 0 { Ok(()) } else { Err(Stop::Status(function, status)) }
}

impl Cusolver {
    /// It takes one matrix at a time, so our kernels are quicker on a batch unless each is large. Its iterations beat ours by more.
    pub fn suits(all: &Factorisation) -> bool {
        let size = (all.m * all.n).isqrt();
        match all.factor {
            _ if c_int::try_from(all.m).is_err() => false,
            Factor::Triangular { .. } => false,
            Factor::Eigh { .. } | Factor::Svd { .. } => size > 32 && all.count <= size / 8 || size >= 512,
            _ => size > 64 && all.count <= size / 32 || size >= 2048,
        }
    }

    /// The device's context is current.
    pub fn factor(&self, direct @ &Direct { stream, .. }: &Direct, all: &Factorisation) -> Attempt {
        let mut state = lock(&self.state);
        let mut run = || {
            // The handle has memory of its own, which two streams must not use at once.
            if let Some(earlier) = state.1.replace(Raw(stream)).filter(|earlier| earlier.0 != stream) {
                // SAFETY: a queue's stream is never destroyed.
                unsafe { call!(cuStreamSynchronize(earlier.0)) }?;
            }
            // SAFETY: the handle and the stream are live.
            checked("cusolverDnSetStream", unsafe { (self.functions.set_stream)(state.0.0, stream) })?;
            (0..all.count).try_for_each(|number| Call { library: self, handle: state.0.0, direct, all, number }.run())
        };
        match run() {
            Ok(()) => Ok(Ok(())),
            Err(Stop::Status(function, status)) => {
                failure_of_library(function, status, status == ALLOC_FAILED).map(Err)
            }
            Err(Stop::Error(error)) => Err(error),
        }
    }
}

/// The work on one matrix of a batch.
struct Call<'a> {
    library: &'a Cusolver,
    handle: Handle,
    direct: &'a Direct<'a>,
    all: &'a Factorisation,
    number: usize,
}

/// Calls a function of the 64-bit interface, after asking its twin for the size of its workspaces.
macro_rules! with_workspace {
    ($call:ident, $size:ident($($asked:expr),*), $run:ident($($given:expr),*), $($last:expr),*) => {{
        let (Cusolver { functions, params, .. }, mut on_device, mut on_host) = ($call.library, 0, 0);
        checked(stringify!($size), (functions.$size)($call.handle, params.0, $($asked,)* &mut on_device, &mut on_host))?;
        let (device, mut host) = ($call.direct.scratch(on_device)?, vec![0u128; on_host.div_ceil(16)]);
        let status = (functions.$run)(
            $call.handle, params.0, $($given,)* address(&device), on_device, host.as_mut_ptr().cast(), on_host, $($last),*
        );
        if on_host > 0 {
            call!(cuStreamSynchronize($call.direct.stream))?;
        }
        checked(stringify!($run), status)?
    }};
    ($call:ident, $size:ident, $run:ident($($both:expr),*), $($last:expr),*) => {
        with_workspace!($call, $size($($both),*), $run($($both),*), $($last),*)
    };
}

impl Call<'_> {
    fn section(&self, section: Section) -> u64 {
        address(self.direct.launch.output()) + (self.all.start(section) + self.number * self.all.bytes(section)) as u64
    }

    /// The numbers of the element's type and of its parts'.
    fn types(&self) -> [c_int; 2] {
        let real = c_int::from(self.all.scalar == Scalar::F64);
        [real + 4 * c_int::from(self.all.is_complex), real]
    }

    /// Copies this matrix of an input, which has so many columns. The library works in place.
    fn copy(&self, input: usize, columns: usize, to: u64) -> Result<(), Stop> {
        let bytes = self.all.m * columns * self.all.element_bytes();
        let from = address(self.direct.launch.input(input)) + (self.number * bytes) as u64;
        // SAFETY: the input has such a matrix, and the caller gives room for one.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.direct.stream)) }?)
    }

    #[rustfmt::skip]
    fn run(&self) -> Result<(), Stop> {
        let (&Factorisation { factor, sides, .. }, [ty, real]) = (self.all, self.types());
        let (functions, [m, n]) = (&self.library.functions, [self.all.m, self.all.n].map(|len| len as i64));
        let [left, right, values, integers] =
            [Section::Left, Section::Right, Section::Values, Section::Integers].map(|it| self.section(it));
        // A status that nothing needs, and then the `tau`s of QR.
        let spare = self.direct.scratch(256 + self.all.n * self.all.element_bytes())?;
        let (unread, tau) = (address(&spare), address(&spare) + 256);
        // SAFETY: each section has room for what its function writes, and `suits` has checked the lengths that must fit 32 bits.
        unsafe {
            match factor {
                Factor::Solve => {
                    self.copy(0, self.all.n, left)?;
                    with_workspace!(self, getrf_size(n, n, ty, left, n, ty), getrf(n, n, ty, left, n, integers, ty), unread);
                    if sides > 0 {
                        self.copy(1, sides, right)?;
                        checked("getrs", (functions.getrs)(
                            self.handle, self.library.params.0, NOT_TRANSPOSED, n, sides as i64, ty, left, n, integers, ty, right, n, unread,
                        ))?;
                    }
                }
                Factor::Cholesky => {
                    self.copy(0, self.all.n, left)?;
                    with_workspace!(self, potrf_size, potrf(LOWER, n, ty, left, n, ty), integers);
                }
                Factor::Qr => {
                    self.copy(0, self.all.n, right)?;
                    with_workspace!(self, geqrf_size, geqrf(m, n, ty, right, m, ty, tau, ty), unread);
                    call!(cuMemcpyDtoDAsync_v2(left, right, self.all.bytes(Section::Left), self.direct.stream))?;
                    let (Orgqr { size, run }, [m, n]) = (self.library.orgqr[(ty / 2 + real) as usize], [m, n].map(|len| len as c_int));
                    let mut elements = 0;
                    checked("orgqr_size", size(self.handle, m, n, n, left, m, tau, &mut elements))?;
                    let workspace = self.direct.scratch(elements as usize * self.all.element_bytes())?;
                    checked("orgqr", run(self.handle, m, n, n, left, m, tau, address(&workspace), elements, unread))?;
                }
                Factor::Eigh { vectors } => {
                    self.copy(0, self.all.n, left)?;
                    with_workspace!(self, syevd_size, syevd(vectors.into(), LOWER, n, ty, left, n, real, values, ty), integers);
                }
                Factor::Svd { vectors } => self.svd(vectors)?,
                Factor::Triangular { .. } => unreachable!("it does not suit"),
            }
        }
        Ok(())
    }

    /// Whether a square matrix on the device is finite. It waits.
    fn is_finite(&self, matrix: u64) -> Result<bool, Stop> {
        let mut bytes = vec![0u8; self.all.bytes(Section::Left)];
        // SAFETY: both have so many bytes, and the host waits for them.
        unsafe {
            call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), matrix, bytes.len(), self.direct.stream))?;
            call!(cuStreamSynchronize(self.direct.stream))?;
        }
        Ok(self.all.is_finite(&bytes))
    }

    /// The method of polar decomposition is several times the quicker, but it perturbs a matrix that is nearly singular. If it
    /// says that it did, or fails, QR iteration does the work again.
    #[rustfmt::skip]
    fn svd(&self, vectors: bool) -> Result<(), Stop> {
        let ([ty, real], n, copy) = (self.types(), self.all.n as i64, self.direct.scratch(self.all.bytes(Section::Left))?);
        let [u, v, s, status] = [Section::Left, Section::Right, Section::Values, Section::Integers].map(|it| self.section(it));
        let (a, mut perturbation, mut failure) = (address(&copy), 0.0, 0u32);
        // SAFETY: each section has room for what its function writes. The host waits for what is copied to it.
        unsafe {
            self.copy(0, self.all.n, a)?;
            let is_refused = !self.is_finite(a)?;
            call!(cuMemsetD8Async(status, is_refused.into(), 8, self.direct.stream))?;
            if is_refused {
                return Ok(());
            }
            let mut polar = || {
                with_workspace!(
                    self, gesvdp_size, gesvdp(vectors.into(), 1, n, n, ty, a, n, real, s, ty, u, n, ty, v, n, ty), status, &mut perturbation
                );
                call!(cuMemcpyDtoHAsync_v2((&raw mut failure).cast(), status, 4, self.direct.stream))?;
                Ok(call!(cuStreamSynchronize(self.direct.stream))?)
            };
            match polar() {
                Ok(()) if perturbation == 0.0 && failure == 0 => return Ok(()),
                Ok(()) | Err(Stop::Status(..)) => self.copy(0, self.all.n, a)?,
                error => return error,
            }
            let job = if vectors { b'S' } else { b'N' } as i8;
            with_workspace!(self, gesvd_size, gesvd(job, job, n, n, ty, a, n, real, s, ty, u, n, ty, v, n, ty), status);
            Ok(call!(cuMemsetD8Async(status + 4, 1, 4, self.direct.stream))?)
        }
    }
}
