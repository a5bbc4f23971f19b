//! Residuals and orthogonality, on each kind of matrix and for each way of doing the work.

use fastrand::Rng;
use gpuarray::Triangle;

use super::dense::{Dense, Entry, Form, Kind, REGULAR, SINGULAR, Wide, download, matrix, random, traits_of, upload};
use crate::groups::prelude::*;

type C32 = Complex<f32>;
type C64 = Complex<f64>;

cases! {
    systems_are_solved<f32, f64, C32, C64>;
    cholesky_gives_the_matrix_back<f32, f64, C32, C64>;
    qr_gives_the_matrix_back<f32, f64, C32, C64>;
    eigh_gives_the_matrix_back<f32, f64, C32, C64>;
    svd_gives_the_matrix_back<f32, f64, C32, C64>;
}

/// An error may be this many times the longer side times epsilon.
const MULTIPLE: f64 = 6.0;

/// Sizes for a thread, for a group, and for several groups or a library.
fn squares(dev: &Device) -> Vec<[usize; 2]> {
    let sizes: &[usize] = match () {
        _ if is_fast(dev) => &[1, 3, 4, 6, 7, 32, 45, 83, 150],
        _ => unless_simulated(dev, affordable(dev, &[3, 13, 83][..], &[1, 2, 3, 4, 6, 7, 33, 83]), &[3, 9]),
    };
    sizes.iter().map(|&n| [n, n]).collect()
}

fn rectangles(dev: &Device) -> Vec<[usize; 2]> {
    let others = [[4, 2], [3, 4], [50, 3], [20, 37], [4500, 6]].into_iter().filter(|[m, n]| can_afford(dev, m * m * n));
    squares(dev).into_iter().chain(others).collect()
}

/// The matrices of a batch, as the device has them, and what is held of them.
struct Trial<'a> {
    kinds: &'a [Kind],
    matrices: Vec<Dense>,
    bound: f64,
}

impl Trial<'_> {
    fn each(&self, what: &str, holds: &dyn Fn(usize, &Dense) -> bool) -> Check {
        let (first, wrong) = (&self.matrices[0], self.matrices.iter().enumerate().position(|(k, a)| !holds(k, a)));
        let batch = format!("{} of {} x {}", self.kinds.len(), first.rows, first.columns);
        wrong.map_or(Ok(()), |k| ensure(false, || format!("{what}, for {:?} in a batch of {batch}", self.kinds[k])))
    }

    /// `error` gives a distance, and the size that it is measured by.
    fn is_small(&self, what: &str, error: &dyn Fn(usize, &Dense) -> [f64; 2]) -> Check {
        let errors = Vec::from_iter(self.matrices.iter().enumerate().map(|(k, a)| error(k, a)));
        let shares = Vec::from_iter(errors.iter().map(|[distance, size]| (distance / size / self.bound) as f32));
        self.each(&format!("{what} takes {shares:?} of its bound"), &|k, _| errors[k][0] <= self.bound * errors[k][1])
    }

    fn gives_back(&self, product: &dyn Fn(usize) -> Dense) -> Check {
        self.is_small("the residual", &|k, a| [product(k).distance(a), a.norm()])
    }

    fn are_orthonormal(&self, columns: &[Dense]) -> Check {
        let identity = Dense::diagonal([columns[0].columns; 2], |_| 1.0);
        self.is_small("the loss of orthogonality", &|k, _| {
            [columns[k].adjoint().times(&columns[k]).distance(&identity), identity.norm()]
        })
    }

    fn are_near(&self, found: &[Dense], expected: &[Dense]) -> Check {
        self.is_small("the difference of the values", &|k, a| [found[k].distance(&expected[k]), a.norm()])
    }
}

/// Runs `check` on a batch of all the kinds, and on a GPU on each alone too, which a library may take.
fn trials<T: Entry>(
    dev: &Device,
    (sizes, kinds, form): (Vec<[usize; 2]>, &[Kind], Form),
    check: impl Fn(&Trial, &GpuArray<T, 3>) -> Check,
) -> Check {
    for size @ [m, n] in sizes {
        let alone = kinds.chunks(1).filter(|_| is_fast(dev) && m.max(n) > 32);
        for kinds in [kinds].into_iter().chain(alone) {
            let a = upload::<T>(
                dev,
                &Vec::from_iter(kinds.iter().map(|&kind| matrix(kind, form, size, traits_of::<T>()))),
            )?;
            let bound = MULTIPLE * m.max(n).min(100) as f64 * traits_of::<T>().0;
            within(download(&a).and_then(|matrices| check(&Trial { kinds, matrices, bound }, &a)), || {
                format!("{size:?}")
            })?;
        }
    }
    Ok(())
}

fn all_kinds() -> Vec<Kind> {
    [&REGULAR[..], &SINGULAR].concat()
}

/// The same with NaN above the diagonal.
fn spoilt<T: Entry>(dev: &Device, matrices: &[Dense]) -> Check<GpuArray<T, 3>> {
    upload(dev, &Vec::from_iter(matrices.iter().map(|a| a.map(|x, i, j| if i < j { f64::NAN.into() } else { x }))))
}

/// Real values as a row.
fn row<T: Entry>(values: &Expr<T::Real, 2>) -> Check<Vec<Dense>> {
    let ([_, len], all) = (values.try_shape()?, values.to_vec()?);
    Ok(all.chunks(len).map(|own| Dense::of([1, len], |_, j| own[j].cast::<f64>().into())).collect())
}

fn systems_are_solved<T: Entry>(dev: &Device) -> Check {
    trials::<T>(dev, (squares(dev), &REGULAR, Form::General), |trial, a| {
        let (n, mut rng) = (a.shape()[1], Rng::with_seed(1));
        let solves = |matrices: &[Dense], x: &[Dense], b: &[Dense]| {
            trial.is_small("the residual", &|k, _| {
                [matrices[k].times(&x[k]).distance(&b[k]), matrices[k].norm() * x[k].norm()]
            })
        };
        for sides in [2, 35] {
            let b = upload::<T>(
                dev,
                &Vec::from_iter(trial.matrices.iter().map(|a| a.times(&random([n, sides], &mut rng, T::IS_COMPLEX)))),
            )?;
            solves(&trial.matrices, &download(&a.solve(&b))?, &download(&b)?)?;
            // A heavy diagonal keeps the solution from overflowing.
            let weigh =
                |a: &Dense, heavy: f64| a.map(|x, i, j| if i == j { heavy.into() } else { x * f64::from(i > j) });
            let lower = download::<T>(&*upload(
                dev,
                &Vec::from_iter(trial.matrices.iter().map(|a| weigh(a, a.norm() / 2.0))),
            )?)?;
            let (given, upper) =
                (spoilt::<T>(dev, &lower)?, Vec::from_iter(lower.iter().map(|a| a.adjoint().map(|x, _, _| x.conj()))));
            solves(&lower, &download(&given.solve_triangular(&b, Triangle::Lower))?, &download(&b)?)?;
            solves(&upper, &download(&given.swap_axes(1, 2).solve_triangular(&b, Triangle::Upper))?, &download(&b)?)?;
        }
        solves(&trial.matrices, &download(&a.inv())?, &vec![Dense::diagonal([n; 2], |_| 1.0); trial.kinds.len()])
    })
}

fn cholesky_gives_the_matrix_back<T: Entry>(dev: &Device) -> Check {
    trials::<T>(dev, (squares(dev), &REGULAR, Form::Definite), |trial, _| {
        let l = download(&spoilt::<T>(dev, &trial.matrices)?.cholesky())?;
        let is_right = |x: Wide, i, j| i > j || x.im == 0.0 && if i == j { x.re > 0.0 } else { x.re == 0.0 };
        trial.each("L is not lower with a positive diagonal", &|k, _| {
            l[k].map(|x, i, j| f64::from(!is_right(x, i, j)).into()).norm() == 0.0
        })?;
        trial.gives_back(&|k| l[k].times(&l[k].adjoint()))
    })
}

fn qr_gives_the_matrix_back<T: Entry>(dev: &Device) -> Check {
    trials::<T>(dev, (rectangles(dev), &all_kinds(), Form::General), |trial, a| {
        let (q, r) = gpuarray::eval(a.qr())?;
        let (q, r) = (download(&q)?, download(&r)?);
        trial.each("R is not upper triangular", &|k, _| r[k].map(|x, i, j| x * f64::from(i > j)).norm() == 0.0)?;
        trial.are_orthonormal(&q)?;
        trial.gives_back(&|k| q[k].times(&r[k]))
    })
}

fn eigh_gives_the_matrix_back<T: Entry>(dev: &Device) -> Check {
    trials::<T>(dev, (squares(dev), &all_kinds(), Form::Hermitian), |trial, _| {
        let lower = spoilt::<T>(dev, &trial.matrices)?;
        let (values, vectors) = gpuarray::eval(lower.eigh())?;
        let (values, vectors) = (row::<T>(&values)?, download(&vectors)?);
        trial.each("the values do not ascend", &|k, _| values[k].all.is_sorted_by(|a, b| a.re <= b.re))?;
        trial.are_orthonormal(&vectors)?;
        trial.gives_back(&|k| vectors[k].map(|x, _, j| x * values[k].all[j]).times(&vectors[k].adjoint()))?;
        trial.are_near(&row::<T>(&lower.eigvalsh())?, &values)
    })
}

fn svd_gives_the_matrix_back<T: Entry>(dev: &Device) -> Check {
    trials::<T>(dev, (rectangles(dev), &all_kinds(), Form::General), |trial, a| {
        let (u, values, vh) = gpuarray::eval(a.svd())?;
        let (u, values, vh) = (download(&u)?, row::<T>(&values)?, download(&vh)?);
        trial.each("the values do not descend", &|k, _| {
            values[k].all.is_sorted_by(|a, b| a.re >= b.re && b.re >= 0.0)
        })?;
        trial.are_orthonormal(&u)?;
        trial.are_orthonormal(&Vec::from_iter(vh.iter().map(Dense::adjoint)))?;
        trial.gives_back(&|k| u[k].map(|x, _, j| x * values[k].all[j]).times(&vh[k]))?;
        trial.are_near(&row::<T>(&a.svdvals())?, &values)
    })
}
