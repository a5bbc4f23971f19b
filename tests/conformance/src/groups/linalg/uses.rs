//! Shapes, conventions and faults, and what is built on the factorisations.

use gpuarray::{Triangle, iterate};

use super::dense::{Form, Kind, matrix, traits_of, upload};
use crate::groups::prelude::*;

cases! {
    batches_broadcast_and_vectors_lose_their_axis;
    determinants_have_their_sign_and_range;
    least_squares_gives_the_shortest_solution;
    a_tall_fit_keeps_its_small_columns;
    powers_and_traces;
    empty_matrices_and_batches;
    faults_name_the_matrix;
    nan_never_hangs;
    bad_shapes_are_refused;
    each_runs_inside_a_loop;
    alone small_matrices_fuse_with_their_inputs;
}

/// Sizes for a thread, for a group, and for several groups or a library.
fn sizes(dev: &Device) -> Vec<usize> {
    unless_simulated(dev, vec![3, 9, 120], vec![3, 9])
}

#[track_caller]
fn near<const N: usize>(found: &Expr<f32, N>, expected: impl IntoIterator<Item = f32>) -> Check {
    let (found, expected) = (found.to_vec()?, Vec::from_iter(expected));
    same(found.len(), expected.len())?;
    let wrong = found.iter().zip(&expected).position(|(a, b)| !(a == b || (a - b).abs() <= 1e-4 * b.abs().max(1.0)));
    ensure(wrong.is_none(), || {
        wrong.map_or(String::new(), |k| format!("element {k} is {}, not {}", found[k], expected[k]))
    })
}

/// Positive definite, with `3 + k` along the diagonal of matrix `k`, and ones beside it.
fn banded(dev: &Device, count: usize, n: usize) -> Expr<f32, 3> {
    from_fn!(dev, [count, n, n], |[k, i, j]| if i == j { (3 + k) as f32 } else { (i.abs_diff(j) == 1) as u8 as f32 })
}

fn batches_broadcast_and_vectors_lose_their_axis(dev: &Device) -> Check {
    for n in sizes(dev) {
        let (a, x) = (banded(dev, 2, n), from_fn!(dev, [3, 1, n, 2], |[k, _, i, j]| (k + i % 4 + 5 * j) as f32));
        near(&a.solve(a.matmul(&x)), x.broadcast_to([3, 2, n, 2]).to_vec()?)?;
        let (one, vector) = (a.slice(s![0, .., ..]), x.slice(s![0, 0, .., 1]));
        near(&one.solve(one.matmul(&x)), x.to_vec()?)?;
        near(&a.matmul(a.solve(&vector).insert_axis(2)), vector.tile([2]).to_vec()?)?;
        near(&one.tril(0).matmul(one.solve_triangular(&vector, Triangle::Lower)), vector.to_vec()?)?;
    }
    Ok(())
}

fn determinants_have_their_sign_and_range(dev: &Device) -> Check {
    for n in sizes(dev).into_iter().chain([2, 6]) {
        // Rolling the rows by one is `n - 1` exchanges.
        let (eye, sign) = (GpuArray::<f32, 2>::eye(dev, n)?, if n % 2 == 0 { -1.0 } else { 1.0 });
        let triangle = banded(dev, 1, n).squeeze(0).triu(0) - 2.0 * &eye;
        near(&triangle.roll(0, 1).det(), [sign])?;
        let (signs, logarithms) = (gpuarray::stack(0, [triangle.roll(0, 1) * 1e30, triangle.triu(1)])).slogdet();
        near(&signs, [sign, 0.0])?;
        near(&logarithms, [n as f32 * 1e30f32.ln(), f32::NEG_INFINITY])?;
        holds(&GpuArray::<f32, 2>::ones(dev, [n, n])?.det().abs(), [0.0])?;
    }
    let spread = GpuArray::<f32, 2>::eye(dev, 4)? * vector(dev, &[1e30, 1e30, 1e-30, 1e-30])?;
    near(&spread.det(), [1.0])?;
    let turned = spread.cast::<Complex<f32>>().slice(s![1..3, 1..3]) * Complex::new(1.0, 1.0);
    near(&turned.slogdet().0.im(), [1.0])
}

fn least_squares_gives_the_shortest_solution(dev: &Device) -> Check {
    for n in sizes(dev) {
        // Each column comes twice, and there are rows of zeros that nothing can fit.
        let square = banded(dev, 1, n).squeeze(0);
        let a = square.repeat(1, 2).pad([(0, 3), (0, 0)], gpuarray::Edge::Constant(0.0)).eval()?;
        let b = square.sum_axis(1).pad([(0, 3)], gpuarray::Edge::Constant(7.0));
        near(&a.lstsq(&b), vec![0.5; 2 * n])?;
        near(&a.t().pinv().t().matmul(&b), vec![0.5; 2 * n])?;
        let low = upload::<f32>(dev, &[matrix(Kind::LowRank, Form::General, [n, n], traits_of::<f32>())])?;
        same((a.matrix_rank().get()?, low.matrix_rank().to_vec()?), (n, vec![n / 2]))?;
    }
    holds(&GpuArray::<f32, 2>::zeros(dev, [2, 3])?.pinv().abs(), [0.0; 6])
}

fn a_tall_fit_keeps_its_small_columns(dev: &Device) -> Check {
    needs_full_sizes()?;
    let a = from_fn!(dev, [1 << 18, 2], |[i, j]| 1.0 + j as f32 * (i % 2) as f32 / 128.0);
    near(&a.qr().1.abs(), [512.0, 514.0, 0.0, 2.0])
}

fn powers_and_traces(dev: &Device) -> Check {
    let a = GpuArray::from_slice(dev, [2, 2], &[1.0f32, 1.0, 1.0, 0.0])?;
    holds(&a.matrix_power(11), [144.0, 89.0, 89.0, 55.0])?;
    holds(&a.matrix_power(0), [1.0, 0.0, 0.0, 1.0])?;
    near(&a.matrix_power(-2), [1.0, -1.0, -1.0, 2.0])?;
    holds(&banded(dev, 2, 5).slice(s![.., 1.., ..]).trace(), [4.0; 2])
}

fn empty_matrices_and_batches(dev: &Device) -> Check {
    let (none, flat) = (banded(dev, 2, 0), GpuArray::<f32, 2>::zeros(dev, [3, 0])?);
    holds(&none.det(), [1.0; 2])?;
    holds(&none.slogdet().1, [0.0; 2])?;
    holds(&none.trace(), [0.0; 2])?;
    holds(&flat.matrix_rank(), [0])?;
    holds(&banded(dev, 0, 9).det(), [])?;
    same(
        gpuarray::eval((none.inv(), none.cholesky(), none.eigh().0, banded(dev, 0, 9).eigh().1))?.3.shape(),
        [0, 9, 9],
    )?;
    let ((u, s, vh), (q, r)) = (gpuarray::eval(flat.svd())?, gpuarray::eval(flat.t().qr())?);
    same(([u.shape(), vh.shape(), q.shape(), r.shape()], s.len()), ([[3, 0], [0, 0], [0, 0], [0, 3]], 0))?;
    same(banded(dev, 2, 3).solve(&flat).eval()?.shape(), [2, 3, 0])?;
    holds(&flat.t().lstsq(vector(dev, &[])?), [0.0; 3])
}

fn faults_name_the_matrix(dev: &Device) -> Check {
    for n in sizes(dev) {
        let mut a = banded(dev, 3, n).eval()?;
        a.assign_slice(s![1, n - 2, ..], 0.0)?;
        let b = GpuArray::<f32, 1>::ones(dev, [n])?;
        fails_here(a.solve(&b).to_vec(), &["matrix 1 of the batch is singular"])?;
        fails_here(a.slice(s![1, .., ..]).inv().to_vec(), &["the matrix is singular"])?;
        fails_here(a.solve_triangular(&b, Triangle::Upper).to_vec(), &["matrix 1 of the batch is singular"])?;
        fails_here(a.cholesky().to_vec(), &["matrix 1 of the batch is not positive definite"])?;
        fails_here((-a.slice(s![0, .., ..])).cholesky().to_vec(), &["the matrix is not positive definite"])?;
        let failed = from_fn!(dev, [n, n], |[i, j]| (1 / (i + j)) as f32);
        [failed.inv(), failed.qr().0, failed.eigh().1, failed.svd().0]
            .iter()
            .try_for_each(|it| fails(it.to_vec(), &["divide by zero"]))?;
    }
    Ok(())
}

fn nan_never_hangs(dev: &Device) -> Check {
    for (n, bad) in sizes(dev).into_iter().flat_map(|n| [(n, f32::NAN), (n, f32::INFINITY)]) {
        let mut a = banded(dev, 2, n).eval()?;
        a.assign_slice(s![1, 2, 1], bad)?;
        // A step that faults may leave its output as the pool gave it.
        drop([(); 4].map(|()| (&a * f32::NAN).eval()));
        fails_here(a.eigh().1.to_vec(), &["matrix 1 of the batch has a NaN or an infinity"])?;
        fails_here(a.svdvals().to_vec(), &["matrix 1 of the batch has a NaN or an infinity"])?;
        fails_here(a.cholesky().to_vec(), &["matrix 1 of the batch is not positive definite"])?;
        holds(&a.qr().1.is_finite().all_axes([1, 2]), [true, false])?;
        holds(&a.slogdet().1.is_finite(), [true, false])?;
        if bad.is_nan() {
            holds(&a.solve(a.slice(s![0, 0, ..])).is_finite().all_axis(1), [true, false])?;
        }
    }
    Ok(())
}

fn bad_shapes_are_refused(dev: &Device) -> Check {
    let a = banded(dev, 2, 3);
    fails_here(a.slice(s![.., 1.., ..]).inv().eval(), &["`inv` of shape [2, 2, 3]", "one length"])?;
    fails_here(a.flatten().qr().0.eval(), &["at least two axes"])?;
    fails_here(a.solve(a.slice(s![0, 1.., 0])).eval(), &["[2, 3, 3] and [2]", "3 rows"])?;
    fails_here(a.lstsq(banded(dev, 3, 3)).eval(), &["do not broadcast"])
}

fn each_runs_inside_a_loop(dev: &Device) -> Check {
    for n in unless_simulated(dev, vec![3, 9, 66], vec![3]) {
        let round = |a: &mut GpuArray<f32, 2>| {
            let ((q, r), (values, vectors), (u, _, vh)) = (a.qr(), a.eigh(), a.svd());
            a.assign(a.solve(a.cholesky()) + q.matmul(r) + (&vectors * values).matmul(vectors.t()) * 0.1 + u.matmul(vh))
        };
        let (mut plain, rounds) = (banded(dev, 1, n).squeeze(0).eval()?, if n < 10 { 20 } else { 2 });
        let mut recorded = plain.clone();
        (0..rounds).try_for_each(|_| round(&mut plain))?;
        iterate(rounds, &mut recorded, |_, a| round(a))?;
        equal(&recorded.to_vec()?, &plain.to_vec()?)?;
    }
    Ok(())
}

fn small_matrices_fuse_with_their_inputs(dev: &Device) -> Check {
    let a = banded(dev, 1000, 4);
    same(launches(dev, 100_000, || a.solve(a.slice(s![.., .., ..1]) * 2.0).eval())?.0, 1)?;
    same(launches(dev, 100_000, || gpuarray::eval(a.eigh()))?.0, 1)
}
