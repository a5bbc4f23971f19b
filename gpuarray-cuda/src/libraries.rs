//! Hands matrix products, Fourier transforms and factorisations to NVIDIA's libraries, where those are installed.

use std::ffi::c_int;
use std::ops::Deref;

use gpuarray_core::__backend::{Explained, Factorisation, Launch, Routine, Storage};
use gpuarray_core::{Element, Error, Result};
use gpuarray_kernels::Optional;

use crate::api::Handle;
use crate::call::call;
use crate::cublas::Cublas;
use crate::cufft::Cufft;
use crate::cusolver::Cusolver;
use crate::driver::Cuda;

#[derive(Default)]
pub struct Libraries {
    cublas: Optional<Cublas>,
    cufft: Optional<Cufft>,
    cusolver: Optional<Cusolver>,
}

/// A library's call, which goes straight to its stream.
pub struct Direct<'a> {
    pub launch: &'a Launch<'a>,
    pub stream: Handle,
    cuda: &'a Cuda,
}

impl Direct<'_> {
    /// Working memory. Another thread may just have freed it, with its last launches still in the backlog, so those go first.
    pub fn scratch(&self, bytes: usize) -> Result<impl Deref<Target = Storage> + use<>> {
        let scratch = self.launch.scratch(u8::TYPE, bytes.max(1))?;
        self.cuda.enter(self.launch.queue).map(|_| scratch)
    }
}

impl Cuda {
    /// Gives false if it is left to our own kernels.
    pub fn run_in_library(&self, launch: &Launch, routine: &Routine) -> Result<bool> {
        let (_entered, stream) = self.enter(launch.queue)?;
        let direct = &Direct { launch, stream, cuda: self };
        match routine {
            Routine::Matmul(product) => {
                let Some(sides) = Cublas::sides(product) else { return Ok(false) };
                self.libraries.cublas.call(launch, |cublas| cublas.multiply(direct, product, sides))
            }
            Routine::Factor(factorisation) => {
                self.libraries.cusolver.insist(launch, |cusolver| cusolver.factor(direct, factorisation)).map(|()| true)
            }
            Routine::Fft(transform) => {
                self.libraries.cufft.call(launch, |cufft| cufft.transform(direct, self.context, transform))
            }
        }
    }

    pub fn describe_library(&self, routine: &Routine) -> Result<Option<Explained>> {
        let _entered = self.context.enter()?;
        match routine {
            Routine::Matmul(product) if Cublas::sides(product).is_none() => Ok(None),
            Routine::Matmul(_) => self.libraries.cublas.explain(),
            Routine::Fft(_) => self.libraries.cufft.explain(),
            Routine::Factor(_) => self.libraries.cusolver.explain(),
        }
    }

    pub fn has_library_for(&self, factorisation: &Factorisation) -> Result<bool> {
        let _entered = self.context.enter()?;
        Ok(Cusolver::suits(factorisation) && self.libraries.cusolver.explain()?.is_some())
    }
}

/// Describes a library's failure, unless it is for want of memory, which it may report under any status.
pub fn failure_of_library(function: &str, status: c_int, says_so: bool) -> Result<String> {
    const LITTLE: usize = 512 << 20;
    let (failure, mut free, mut total) = (format!("{function} failed with status {status}"), 0, 0);
    // This also finds out whether the device itself has failed.
    // SAFETY: the pointers are to live integers.
    unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
    match says_so || free < LITTLE {
        true => Err(Error::out_of_memory(0, format!("{failure}; {free} of the device's {total} are free"))),
        false => Ok(failure),
    }
}
