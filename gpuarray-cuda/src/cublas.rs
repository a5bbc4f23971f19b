//! Matrix products by cuBLAS. The signatures and numbers are those of `cublas_api.h`.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use gpuarray_core::__backend::{Product, Scalar, lock};
use gpuarray_core::Result;
use gpuarray_kernels::{Attempt, Loaded, Vendor};

use crate::api::Handle;
use crate::context::Raw;
use crate::driver::address;
use crate::libraries::{Direct, failure_of_library};

#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int,
    *const c_void, u64, c_int, c_int, i64, u64, c_int, c_int, i64,
    *const c_void, u64, c_int, c_int, i64,
    c_int, c_int, c_int,
) -> c_int;

const ALLOC_FAILED: c_int = 3;
/// The default mode, which has no TF32, with the partial sums of halves kept in `f32` too.
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const GEMM_DEFAULT: c_int = -1;

/// Whether a product is left to our own kernel, which is far quicker to launch and at these sizes about as quick on the device.
fn is_small(product: &Product) -> bool {
    const MOST_WORK: usize = 1 << 27;
    // Our kernel cannot split a long inner axis among groups.
    const MOST_INNER: usize = 1024;
    let work = [product.count(), product.m, product.n, product.k].into_iter().fold(1, usize::saturating_mul);
    product.k <= MOST_INNER
        && match (product.scalar, product.is_complex) {
            (Scalar::F32, false) => work < MOST_WORK,
            // cuBLAS has tensor cores for halves and for `f64`. Complex numbers take the cautious limit of `f64`.
            (Scalar::F16 | Scalar::BF16, _) => false,
            _ => work < MOST_WORK / 32,
        }
}

pub struct Cublas {
    handle: Mutex<Raw>,
    set_stream: unsafe extern "C" fn(Handle, Handle) -> c_int,
    set_workspace: unsafe extern "C" fn(Handle, u64, usize) -> c_int,
    gemm: Gemm,
}

impl Vendor for Cublas {
    const NAME: &str = "cuBLAS";
    const FILES: &[&str] = match cfg!(windows) {
        true => &["cublas64_13.dll", "cublas64_12.dll", "cublas64_11.dll"],
        false => &["libcublas.so.13", "libcublas.so.12", "libcublas.so.11"],
    };
    const ADVICE: &str =
        "install the CUDA toolkit, or put the `lib` folder of the `nvidia-cublas` wheel on the library path";

    /// The device's context is current.
    fn open(library: Loaded) -> Result<Result<Cublas, String>> {
        // SAFETY: these are the functions' types.
        let find = || unsafe {
            let create: unsafe extern "C" fn(*mut Handle) -> c_int = library.function("cublasCreate_v2")?;
            let set_mode: unsafe extern "C" fn(Handle, c_int) -> c_int = library.function("cublasSetMathMode")?;
            let cublas = Cublas {
                handle: Mutex::new(Raw(ptr::null_mut())),
                set_stream: library.function("cublasSetStream_v2")?,
                set_workspace: library.function("cublasSetWorkspace_v2")?,
                gemm: library.function("cublasGemmStridedBatchedEx")?,
            };
            Ok((create, set_mode, cublas))
        };
        let (create, set_mode, cublas) = match find() {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };
        let mut handle = lock(&cublas.handle);
        // SAFETY: the pointer is to a live variable, which holds a handle once the first call has succeeded.
        let status = unsafe {
            match create(&mut handle.0) {
                0 => set_mode(handle.0, DISALLOW_REDUCED_PRECISION_REDUCTION),
                failure => failure,
            }
        };
        drop(handle);
        match status {
            0 => Ok(Ok(cublas)),
            _ => failure_of_library("cublasCreate", status, status == ALLOC_FAILED).map(Err),
        }
    }
}

impl Cublas {
    /// Whether each side is transposed, and its leading dimension, if this product goes to cuBLAS.
    pub fn sides(product: &Product) -> Option<[(bool, usize); 2]> {
        let Product { m, n, k, a, b, .. } = *product;
        let sides = [a.for_blas(m, k)?, b.for_blas(k, n)?];
        let fits =
            [m, n, k, sides[0].1, sides[1].1, product.run().count].iter().all(|&len| c_int::try_from(len).is_ok());
        (product.scalar.is_float() && fits && !is_small(product)).then_some(sides)
    }

    /// It fails if the GPU is too old for the element, or too new for the library. The device's context is current.
    pub fn multiply(
        &self,
        direct @ &Direct { launch, stream, .. }: &Direct,
        product: &Product,
        [a, b]: [(bool, usize); 2],
    ) -> Attempt {
        let (Product { m, n, k, .. }, run) = (*product, product.run());
        let ty = match (product.scalar, product.is_complex) {
            (Scalar::F16, _) => 2,
            (Scalar::BF16, _) => 14,
            (scalar, is_complex) => 4 * c_int::from(is_complex) + c_int::from(scalar == Scalar::F64),
        };
        let (single, double) = ([[1.0f32, 0.0], [0.0; 2]], [[1.0f64, 0.0], [0.0; 2]]);
        let (compute, [one, zero]) = match product.scalar {
            Scalar::F64 => (COMPUTE_64F, double.each_ref().map(|factor| factor.as_ptr().cast())),
            _ => (COMPUTE_32F, single.each_ref().map(|factor| factor.as_ptr().cast())),
        };
        // With a workspace of its own for each call, results repeat whatever other streams do. NVIDIA advises the larger.
        let bytes = if m * n >= 1 << 16 || k >= 1 << 12 { 32 << 20 } else { 1 << 20 };
        let workspace = direct.scratch(bytes)?;
        let buffers = [launch.input(0), launch.input(1), launch.output()].map(address);
        let handle = lock(&self.handle);
        for starts in product.runs() {
            let [in_a, in_b, in_c] = std::array::from_fn(|k| buffers[k] + (starts[k] * product.element_bytes()) as u64);
            let [stride_a, stride_b, stride_c] = run.strides.map(|stride| stride as i64);
            // cuBLAS is column-major, so it is asked for the transpose, which is the product the other way round.
            // SAFETY: the planner keeps the matrices inside their buffers, and `sides` has checked that the lengths fit.
            #[rustfmt::skip]
            let status = unsafe {
                let mut status = (self.set_stream)(handle.0, stream);
                if status == 0 {
                    status = (self.set_workspace)(handle.0, address(&workspace), bytes);
                }
                if status != 0 { status } else {
                    (self.gemm)(
                        handle.0, b.0.into(), a.0.into(), n as c_int, m as c_int, k as c_int,
                        one, in_b, ty, b.1 as c_int, stride_b, in_a, ty, a.1 as c_int, stride_a,
                        zero, in_c, ty, n as c_int, stride_c,
                        run.count as c_int, compute, GEMM_DEFAULT,
                    )
                }
            };
            if status != 0 {
                return failure_of_library("cublasGemmStridedBatchedEx", status, status == ALLOC_FAILED).map(Err);
            }
        }
        Ok(Ok(()))
    }
}
