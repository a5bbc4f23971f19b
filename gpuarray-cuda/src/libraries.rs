//! Hands matrix products, Fourier transforms and factorisations to NVIDIA's libraries, where those are installed.

use std::ffi::c_int;

use gpuarray_core::__backend::{Explained, Factorisation, Launch, Routine};
use gpuarray_core::{Error, Result};
use gpuarray_kernels::Optional;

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

impl Cuda {
    /// Gives false if it is left to our own kernels.
    pub fn run_in_library(&self, launch: &Launch, routine: &Routine) -> Result<bool> {
        let (_entered, stream) = self.enter(launch.queue)?;
        match routine {
            Routine::Matmul(product) => {
                let Some(sides) = Cublas::sides(product) else { return Ok(false) };
                self.libraries.cublas.call(launch, |cublas| cublas.multiply(launch, stream, product, sides))
            }
            Routine::Factor(factorisation) => self
                .libraries
                .cusolver
                .insist(launch, |cusolver| cusolver.factor(launch, stream, factorisation))
                .map(|()| true),
            Routine::Fft(transform) => {
                self.libraries.cufft.call(launch, |cufft| cufft.transform(launch, (self.context, stream), transform))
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
