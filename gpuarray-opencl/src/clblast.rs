//! Matrix products by CLBlast. The signatures and numbers are those of `clblast_c.h`.
//!
//! Its batched product is not used: for sizes that fill whole tiles, that ignores offsets and strides.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use gpuarray_core::__backend::{Launch, Product, Routine, Scalar, Step, lock};
use gpuarray_core::Result;
use gpuarray_kernels::{Attempt, Loaded, Vendor};

use crate::driver::mem;

type Object = *mut c_void;

#[rustfmt::skip]
type Gemm<Factor> = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize,
    Factor, Object, usize, usize, Object, usize, usize,
    Factor, Object, usize, usize,
    *mut Object, *mut Object,
) -> c_int;

/// `cl_float2`
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Float2(f32, f32);

/// `cl_double2`
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Double2(f64, f64);

const ROW_MAJOR: c_int = 101;
const NOT_TRANSPOSED: c_int = 111;

pub struct Clblast {
    real: (Gemm<f32>, Gemm<f64>),
    complex: (Gemm<Float2>, Gemm<Double2>),
}

impl Vendor for Clblast {
    const NAME: &str = "CLBlast";
    const FILES: &[&str] = match (cfg!(windows), cfg!(target_os = "macos")) {
        (true, _) => &["clblast.dll"],
        (_, true) => &["libclblast.1.dylib"],
        _ => &["libclblast.so.1"],
    };
    const ADVICE: &str = "install it, as Debian's `libclblast1` or conda-forge's `clblast`";

    fn open(library: Loaded) -> Result<Result<Clblast, String>> {
        // SAFETY: these are the functions' types.
        let find = || unsafe {
            let real = (library.function("CLBlastSgemm")?, library.function("CLBlastDgemm")?);
            Ok(Clblast { real, complex: (library.function("CLBlastCgemm")?, library.function("CLBlastZgemm")?) })
        };
        Ok(find())
    }
}

impl Clblast {
    /// The step's product if it is one for CLBlast, with whether each side is transposed, and its leading dimension.
    /// CLBlast would add halves as halves, indexes with 32 bits, and takes a call for each matrix.
    pub fn share_of(step: &Step) -> Option<(&Product, [(bool, usize); 2])> {
        let Step::Library { routine, .. } = step else { return None };
        let Routine::Matmul(product) = &**routine else { return None };
        let Product { m, n, k, a, b, .. } = *product;
        let sides = [a.for_blas(m, k)?, b.for_blas(k, n)?];
        let extent = |(is_transposed, leading): (bool, usize), rows: usize, columns: usize| {
            (if is_transposed { columns } else { rows } + 128) * (leading + 128)
        };
        let extents = [extent(sides[0], m, k), extent(sides[1], k, n), extent((false, n), m, n)];
        let fits =
            product.starts(product.count() - 1).iter().zip(extents).all(|(start, extent)| start + extent < 1 << 31);
        let is_worthwhile = product.count() <= 8 || (m * n).saturating_mul(k) >= 1 << 27;
        (matches!(product.scalar, Scalar::F32 | Scalar::F64) && fits && is_worthwhile).then_some((product, sides))
    }

    /// The output holds zeros, since old versions read it.
    pub fn multiply(
        &self,
        launch: &Launch,
        mut queue: Object,
        product: &Product,
        [a, b]: [(bool, usize); 2],
    ) -> Attempt {
        // Threads that build its kernels at once can collide in its cache.
        static TURN: Mutex<()> = Mutex::new(());
        let (Product { m, n, k, .. }, _turn) = (*product, lock(&TURN));
        let [in_a, in_b, in_c] = [launch.input(0), launch.input(1), launch.output()].map(mem);
        let [op_a, op_b] = [a, b].map(|(is_transposed, _)| NOT_TRANSPOSED + c_int::from(is_transposed));
        for [at_a, at_b, at_c] in (0..product.count()).map(|number| product.starts(number)) {
            macro_rules! gemm {
                ($function:expr, $one:expr, $zero:expr) => {
                    // SAFETY: the buffers and the queue are live and of one context, and CLBlast checks the sizes.
                    unsafe {
                        $function(
                            ROW_MAJOR,
                            op_a,
                            op_b,
                            m,
                            n,
                            k,
                            $one,
                            in_a,
                            at_a,
                            a.1,
                            in_b,
                            at_b,
                            b.1,
                            $zero,
                            in_c,
                            at_c,
                            n,
                            &mut queue,
                            ptr::null_mut(),
                        )
                    }
                };
            }
            let status = match (product.scalar, product.is_complex) {
                (Scalar::F32, false) => gemm!(self.real.0, 1.0, 0.0),
                (_, false) => gemm!(self.real.1, 1.0, 0.0),
                (Scalar::F32, true) => gemm!(self.complex.0, Float2(1.0, 0.0), Float2(0.0, 0.0)),
                (_, true) => gemm!(self.complex.1, Double2(1.0, 0.0), Double2(0.0, 0.0)),
            };
            if status != 0 {
                return Ok(Err(format!("its product failed with status {status}")));
            }
        }
        Ok(Ok(()))
    }
}
