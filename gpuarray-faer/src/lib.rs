//! The factorisations that gpuarray's CPU backend takes from `faer`.
//!
//! `faer` is generic, so it is compiled wherever it is called. This is a crate of its own so that a change to the backend, or the
//! optimisation that the backend needs even in a debug build, does not compile it again.
//!
//! QR is not among them: `faer` drops what is left of a column once that is under `16 * rows * epsilon` of it, which for a tall
//! matrix of `f32` is all of it. Its SVD of a square matrix does not go through that.

use std::mem::MaybeUninit;

use faer::diag::DiagMut;
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::lu::partial_pivoting::{factor as lu, solve as lu_solve};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::traits::ComplexField;
use faer::{ColMut, MatMut, MatRef, Par, c32, c64};

/// What to do to a matrix.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    /// Puts its LU factors in `left`, and replaces `right` by the solution. An odd permutation negates the first pivot.
    Solve,
    /// Replaces `right` by the solution with the lower triangle if true, and otherwise with the upper.
    Triangular(bool),
    /// Puts the factor of its lower triangle in that of `left`.
    Cholesky,
    /// Finds the eigenvalues of its lower triangle, and if true puts their vectors in `left`.
    Eigh(bool),
    /// Finds its singular values, and if true puts U in `left` and V in `right`.
    Svd(bool),
}

/// One task on a square matrix of `n` rows. Matrices are dense and column-major.
pub struct Job<'a, T> {
    /// What to do.
    pub task: Task,
    /// The rows and the columns.
    pub n: usize,
    /// The matrix.
    pub input: &'a [T],
    /// The first matrix of results.
    pub left: &'a mut [T],
    /// The second.
    pub right: &'a mut [T],
    /// Room for `n` values, which come out real.
    pub values: &'a mut [T],
    /// Whether to use rayon's threads.
    pub is_parallel: bool,
}

/// The elements that can be factored.
pub trait Field: Sized {
    /// The working memory that a job needs.
    fn scratch_bytes(job: &Job<Self>) -> usize;

    /// Runs a job. Gives false if the matrix is not positive definite, or the iteration did not converge.
    fn run(job: Job<Self>, scratch: &mut [MaybeUninit<u8>]) -> bool;
}

macro_rules! fields {
    ($($ty:ty),*) => {$(
        impl Field for $ty {
            #[inline(never)]
            fn scratch_bytes(job: &Job<$ty>) -> usize {
                scratch(job).unaligned_bytes_required()
            }

            #[inline(never)]
            fn run(job: Job<$ty>, scratch: &mut [MaybeUninit<u8>]) -> bool {
                run(job, MemStack::new(scratch))
            }
        }
    )*};
}

fields!(f32, f64, c32, c64);

impl<T> Job<'_, T> {
    fn threads(&self) -> Par {
        if self.is_parallel { Par::rayon(0) } else { Par::Seq }
    }
}

fn scratch<T: ComplexField>(job: &Job<T>) -> StackReq {
    let (n, threads) = (job.n, job.threads());
    match job.task {
        Task::Solve => {
            let factoring = lu::lu_in_place_scratch::<usize, T>(n, n, threads, Default::default());
            let solving = lu_solve::solve_in_place_scratch::<usize, T>(n, job.right.len() / n, threads);
            StackReq::new::<usize>(2 * n).and(factoring.or(solving))
        }
        Task::Triangular(_) => StackReq::EMPTY,
        Task::Cholesky => llt::cholesky_in_place_scratch::<T>(n, threads, Default::default()),
        Task::Eigh(vectors) => {
            let wanted = if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
            evd::self_adjoint_evd_scratch::<T>(n, wanted, threads, Default::default())
        }
        Task::Svd(vectors) => {
            let wanted = if vectors { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
            svd::svd_scratch::<T>(n, n, wanted, wanted, threads, Default::default())
        }
    }
}

fn run<T: ComplexField>(job: Job<T>, stack: &mut MemStack) -> bool {
    let (threads, Job { task, n, input, left, right, values, .. }) = (job.threads(), job);
    let a = MatRef::from_column_major_slice(input, n, n);
    let [mut left, right] = [left, right].map(|all| {
        let columns = all.len() / n;
        MatMut::from_column_major_slice_mut(all, n, columns)
    });
    let values: DiagMut<T> = ColMut::from_slice_mut(values).as_diagonal_mut();
    match task {
        Task::Solve => {
            left.copy_from(a);
            let (mut orders, stack) = stack.make_with(2 * n, |_| 0usize);
            let (order, inverse) = orders.split_at_mut(n);
            let (info, order) = lu::lu_in_place(left.as_mut(), order, inverse, threads, stack, Default::default());
            lu_solve::solve_in_place(left.as_ref(), left.as_ref(), order, right, threads, stack);
            if info.transposition_count % 2 == 1 {
                left[(0, 0)] = T::zero_impl() - left[(0, 0)].clone();
            }
        }
        Task::Triangular(true) => solve_lower_triangular_in_place(a, right, threads),
        Task::Triangular(false) => solve_upper_triangular_in_place(a, right, threads),
        Task::Cholesky => {
            left.copy_from(a);
            return llt::cholesky_in_place(left, Default::default(), threads, stack, Default::default()).is_ok();
        }
        Task::Eigh(vectors) => {
            return evd::self_adjoint_evd(a, values, vectors.then_some(left), threads, stack, Default::default())
                .is_ok();
        }
        Task::Svd(vectors) => {
            let [u, v] = [left, right].map(|side| vectors.then_some(side));
            return svd::svd(a, values, u, v, threads, stack, Default::default()).is_ok();
        }
    }
    true
}
