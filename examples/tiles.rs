//! Two kernels of one's own: a matrix product through tiles of shared memory, and its trace through shuffles.
//!
//! `cargo run --release --example tiles`

#[path = "support/exit.rs"]
mod exit;

use std::process::ExitCode;
use std::time::Instant;

use gpuarray::kernel::*;
use gpuarray::prelude::*;

const TILE: usize = 16;

/// Each group computes one tile of `c`, and each thread one element. Threads past the edges help to load.
#[kernel]
fn multiply(a: &Expr<f32, 2>, b: &Expr<f32, 2>, c: &mut GpuArray<f32, 2>) {
    let mut from_a = shared::<[f32; TILE]>(TILE);
    let mut from_b = shared::<[f32; TILE]>(TILE);
    let ([rows, inner], [_, columns]) = (a.shape(), b.shape());
    let (x, y, row, column) = (local_id(0), local_id(1), global_id(1), global_id(0));
    let mut sum = 0.0;
    for first in (0..inner).step_by(TILE) {
        from_a[y][x] = if row < rows && first + x < inner { a[[row, first + x]] } else { 0.0 };
        from_b[y][x] = if first + y < inner && column < columns { b[[first + y, column]] } else { 0.0 };
        barrier();
        for k in 0..TILE {
            sum = from_a[y][k].mul_add(from_b[k][x], sum);
        }
        barrier();
    }
    if row < rows && column < columns {
        c[[row, column]] = sum;
    }
}

fn product(a: &Expr<f32, 2>, b: &Expr<f32, 2>) -> gpuarray::Result<GpuArray<f32, 2>> {
    let ([rows, _], [_, columns]) = (a.try_shape()?, b.try_shape()?);
    let mut c = a.similar([rows, columns])?;
    multiply(Launch::new([columns, rows]).group([TILE, TILE]), a, b, &mut c)?;
    Ok(c)
}

/// Each subgroup adds up its part of the diagonal, so only one thread in 32 needs an atomic.
#[kernel]
fn add_diagonal(a: &GpuArray<f32, 2>, total: &mut GpuArray<f32, 0>) {
    let i = global_id(0);
    let (mut sum, mut delta) = (if i < a.shape()[0] { a[[i, i]] } else { 0.0 }, subgroup_size() / 2);
    while delta > 0 {
        sum += shuffle_down(sum, delta);
        delta /= 2;
    }
    if lane_id() == 0 {
        total.atomic_add([], sum);
    }
}

fn trace(a: &GpuArray<f32, 2>) -> gpuarray::Result<f32> {
    let mut total = a.similar([])?;
    add_diagonal(Launch::new([a.shape()[0]]), a, &mut total)?;
    total.get()
}

fn run() -> gpuarray::Result<()> {
    let dev = gpuarray::device()?;
    let n = if dev.info().is_gpu { 4000 } else { 300 };
    let a = from_fn!(&dev, [n, n], |[i, j]| ((i * 7 + j * 3) % 11) as f32 / 10.0).eval()?;
    trace(&product(&a, &a.t())?)?;

    let start = Instant::now();
    let found = trace(&product(&a, &a.t())?)?;
    println!("device: {dev}\nthe trace of A A' is {found:.5e} for {n} x {n}, in {:.1?}", start.elapsed());
    println!("the sum of A's squares is {:.5e}", (&a * &a).sum().get()?);
    Ok(())
}

fn main() -> ExitCode {
    exit::with(run())
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn a_product_with_ragged_tiles_and_its_trace_are_exact() -> gpuarray::Result<()> {
        let dev = gpuarray::open_device("cpu")?;
        let a = from_fn!(&dev, [37, 19], |[i, j]| (i + 2 * j) as f32).eval()?;
        let expected = |i: usize, j: usize| (0..19).map(|k| ((i + 2 * k) * (j + 2 * k)) as f32).sum::<f32>();
        let c = product(&a, &a.t())?;
        assert_eq!(c.to_vec()?, (0..37 * 37).map(|k| expected(k / 37, k % 37)).collect::<Vec<_>>());
        assert_eq!(trace(&c)?, (0..37).map(|i| expected(i, i)).sum::<f32>());
        Ok(())
    }
}
