//! Dense linear algebra. Each operation is a graph, whose form depends on the size of its matrices.
//!
//! | Matrices | Done by | In |
//! |---|---|---|
//! | A few rows and columns | A thread for each, in a map that fuses | `small` |
//! | Any, if the backend has a library for them | That | `library` |
//! | Up to some dozens of columns | A group of threads for each | `kernels` |
//! | Any others | Halving until the pieces are that narrow, with matrix products in between; or rounds of Jacobi rotations | `elimination`, `reflections`, `spectra` |

mod elimination;
mod failure;
mod group;
mod kernels;
mod library;
mod matrices;
mod methods;
mod number;
mod reflections;
mod small;
mod spectra;

use num_complex::Complex;

pub(crate) use self::elimination::solve;
pub(crate) use self::matrices::Matrices;
use crate::Inexact;

/// The elements of matrices that can be factored: `f32`, `f64`, and complex numbers of them. Sealed.
#[diagnostic::on_unimplemented(
    message = "linear algebra takes `f32`, `f64` or complex numbers of them, and not `{Self}`",
    note = "convert the array first, with `cast::<f32>()` or `cast::<f64>()`"
)]
pub trait Factorable: Inexact {}

impl Factorable for f32 {}
impl Factorable for f64 {}
impl Factorable for Complex<f32> {}
impl Factorable for Complex<f64> {}

/// Which half of a square matrix is read. Either includes the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// The elements on and below the diagonal.
    Lower,
    /// The elements on and above it.
    Upper,
}
