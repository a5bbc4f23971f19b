//! Fourier transforms by cuFFT. The signatures and numbers are those of `cufft.h` and `cufftXt.h`.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use gpuarray_core::__backend::{Direction, Recent, Scalar, Transform, lock};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::{Attempt, Loaded, Vendor};

use crate::api::Handle;
use crate::context::Primary;
use crate::driver::address;
use crate::graph::synchronize_context;
use crate::libraries::{Direct, failure_of_library};

const ALLOC_FAILED: c_int = 2;

type MakePlan = unsafe extern "C" fn(
    c_int,
    c_int,
    *mut i64,
    *mut i64,
    i64,
    i64,
    *mut i64,
    i64,
    i64,
    c_int,
    i64,
    *mut usize,
) -> c_int;

struct Plan {
    handle: c_int,
    work_bytes: usize,
    destroy: unsafe extern "C" fn(c_int) -> c_int,
    /// The context that it runs in, unless it is only a trial.
    context: Option<Primary>,
}

impl Drop for Plan {
    fn drop(&mut self) {
        // A failure means that the device is lost, which the next call reports.
        let Ok(_entered) =
            self.context.map(|it| it.enter().and_then(|entered| synchronize_context().map(|()| entered))).transpose()
        else {
            return;
        };
        // SAFETY: the handle is live, and the work that uses it has ended.
        unsafe { (self.destroy)(self.handle) };
    }
}

pub struct Cufft {
    /// For a transform that cuFFT has refused, the reason.
    plans: Mutex<Recent<Transform, Result<Arc<Plan>, String>>>,
    create: unsafe extern "C" fn(*mut c_int) -> c_int,
    destroy: unsafe extern "C" fn(c_int) -> c_int,
    set_auto_allocation: unsafe extern "C" fn(c_int, c_int) -> c_int,
    make_plan: MakePlan,
    set_stream: unsafe extern "C" fn(c_int, Handle) -> c_int,
    set_work_area: unsafe extern "C" fn(c_int, u64) -> c_int,
    execute: unsafe extern "C" fn(c_int, u64, u64, c_int) -> c_int,
}

impl Vendor for Cufft {
    const NAME: &str = "cuFFT";
    const FILES: &[&str] = match cfg!(windows) {
        true => &["cufft64_12.dll", "cufft64_11.dll", "cufft64_10.dll"],
        false => &["libcufft.so.12", "libcufft.so.11", "libcufft.so.10"],
    };
    const ADVICE: &str =
        "install the CUDA toolkit, or put the `lib` folder of the `nvidia-cufft` wheel on the library path";

    /// The device's context is current.
    fn open(library: Loaded) -> Result<Result<Cufft, String>> {
        // SAFETY: these are the functions' types.
        let find = || unsafe {
            Ok(Cufft {
                plans: Mutex::default(),
                create: library.function("cufftCreate")?,
                destroy: library.function("cufftDestroy")?,
                set_auto_allocation: library.function("cufftSetAutoAllocation")?,
                make_plan: library.function("cufftMakePlanMany64")?,
                set_stream: library.function("cufftSetStream")?,
                set_work_area: library.function("cufftSetWorkArea")?,
                execute: library.function("cufftXtExec")?,
            })
        };
        // A copy that is too new for the driver fails only when it plans.
        let trial = Transform {
            scalar: Scalar::F32,
            direction: Direction::Forward,
            length: 2,
            lines: 1,
            is_across: false,
            offset: 0,
        };
        match find() {
            Ok(cufft) => Ok(cufft.plan(&trial, None)?.map(|_| cufft)),
            Err(why) => Ok(Err(why)),
        }
    }
}

impl Cufft {
    /// The inner error says why there is no such plan.
    fn plan(&self, transform: &Transform, context: Option<Primary>) -> Result<Result<Arc<Plan>, String>> {
        let single = match transform.direction {
            Direction::FromReal => 0x2a,
            Direction::ToReal => 0x2c,
            _ => 0x29,
        };
        let ty = if transform.scalar == Scalar::F64 { single + 0x40 } else { single };
        let ([mut from, mut to], mut length, lines) =
            (transform.lengths().map(|len| len as i64), transform.length as i64, transform.lines as i64);
        let (stride, [from_gap, to_gap]) = if transform.is_across { (lines, [1, 1]) } else { (1, [from, to]) };
        let mut handle = 0;
        // SAFETY: the pointer is to a live variable.
        let status = unsafe { (self.create)(&mut handle) };
        if status != 0 {
            return failure_of_library("cufftCreate", status, status == ALLOC_FAILED).map(Err);
        }
        let mut plan = Plan { handle, work_bytes: 0, destroy: self.destroy, context };
        // SAFETY: the handle is live, and for one axis each array is one number.
        let status = unsafe {
            match (self.set_auto_allocation)(handle, 0) {
                0 => (self.make_plan)(
                    handle,
                    1,
                    &mut length,
                    &mut from,
                    stride,
                    from_gap,
                    &mut to,
                    stride,
                    to_gap,
                    ty,
                    lines,
                    &mut plan.work_bytes,
                ),
                failure => failure,
            }
        };
        match status {
            0 => Ok(Ok(Arc::new(plan))),
            _ => failure_of_library("cufftMakePlanMany64", status, status == ALLOC_FAILED).map(Err),
        }
    }

    /// The device's context is current.
    pub fn transform(
        &self,
        direct @ &Direct { launch, stream, .. }: &Direct,
        context: Primary,
        transform: &Transform,
    ) -> Attempt {
        let is_inverse = transform.direction.is_inverse();
        // One plan serves both ways, wherever the input lies.
        let direction =
            if transform.direction == Direction::Inverse { Direction::Forward } else { transform.direction };
        let (key, mut plans) = (Transform { direction, offset: 0, ..*transform }, lock(&self.plans));
        let plan = match plans.get_or_make(key, || self.plan(&key, Some(context)))? {
            Ok(plan) => plan,
            Err(why) => return Ok(Err(why.clone())),
        };
        launch.keep(plan.clone());
        let work = direct.scratch(plan.work_bytes)?;
        let input = address(launch.input(0)) + (transform.offset * transform.element_bytes()[0]) as u64;
        // SAFETY: the buffers hold what the plan was made for, and the input of the one kind that writes it is its own.
        let status = unsafe {
            match [(self.set_stream)(plan.handle, stream), (self.set_work_area)(plan.handle, address(&work))] {
                [0, 0] => (self.execute)(plan.handle, input, address(launch.output()), if is_inverse { 1 } else { -1 }),
                [first, second] => first.max(second),
            }
        };
        match status {
            0 => Ok(Ok(())),
            _ => match failure_of_library("cufftXtExec", status, status == ALLOC_FAILED) {
                // It may have got far enough to overwrite its input, so our own kernels cannot take over.
                Err(error @ Error::OutOfMemory { .. }) if direction == Direction::ToReal => {
                    Err(Error::limit(error.to_string()))
                }
                failure => failure.map(Err),
            },
        }
    }
}
