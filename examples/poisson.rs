//! Solves Poisson's equation, `-∇²u = f` on the unit square with `u = 0` at its edge, by conjugate gradients.
//!
//! `cargo run --release --example poisson [N]` uses a grid of `N` by `N` unknowns, 128 by default.

#[path = "support/exit.rs"]
mod exit;

use std::error::Error;
use std::f64::consts::PI;
use std::process::ExitCode;

use gpuarray::prelude::*;

/// Reading the residual waits for the device, so it is done only once in this many iterations.
const CHECK_EVERY: usize = 50;
const TOLERANCE: f64 = 1e-10;

/// `exp(t) sin(kt)` and its second derivative.
#[device]
fn wave(t: f64, k: f64) -> (f64, f64) {
    let (sin, cos) = (k * t).sin_cos();
    (t.exp() * sin, t.exp() * ((1.0 - k * k) * sin + 2.0 * k * cos))
}

/// A known `u`, and the `f` that it solves, at the inner points of the grid.
fn problem(dev: &Device, n: usize) -> (Expr<f64, 2>, Expr<f64, 2>) {
    let h = 1.0 / (n as f64 + 1.0);
    from_fn!(dev, [n, n], |[i, j]| {
        let (x, xx) = wave((j + 1) as f64 * h, 3.0 * PI);
        let (y, yy) = wave((i + 1) as f64 * h, 2.0 * PI);
        (x * y, -(xx * y + x * yy))
    })
    .unzip()
}

/// The five-point `-∇²` at the inner points of `p`. The slices are views, so this is one kernel.
fn minus_laplacian(p: &GpuArray<f64, 2>) -> Expr<f64, 2> {
    let around =
        p.slice(s![..-2, 1..-1]) + p.slice(s![2.., 1..-1]) + p.slice(s![1..-1, ..-2]) + p.slice(s![1..-1, 2..]);
    let cells = (p.shape()[0] - 1) as f64;
    (4.0 * p.slice(s![1..-1, 1..-1]) - around) * (cells * cells)
}

/// A small grid is solved exactly between two checks, and must not go on to divide zero by zero.
fn ratio(a: &Expr<f64, 0>, b: &Expr<f64, 0>) -> Expr<f64, 0> {
    b.equal(0.0).select(0.0, a / b)
}

/// Solves for `u` on a square grid, and tells `report` the iteration and the relative residual at each check.
fn solve(f: &Expr<f64, 2>, mut report: impl FnMut(usize, f64)) -> Result<GpuArray<f64, 2>, Box<dyn Error>> {
    let mut r = f.eval()?;
    let (dev, [n, _]) = (f.context(), r.shape());
    let (mut u, mut ap) = (GpuArray::zeros(dev, [n, n])?, GpuArray::zeros(dev, [n, n])?);
    // The search direction has a border of zeros, which is the boundary condition.
    let mut p = GpuArray::zeros(dev, [n + 2, n + 2])?;
    p.assign_slice(s![1..-1, 1..-1], &r)?;

    // Rank-0 expressions stay on the device. Each is computed by the first run that needs it, and then remembered.
    let mut rr = (&r * &r).sum();
    let initial = rr.get()?;
    for iteration in 1..=20 * n + CHECK_EVERY {
        ap.assign(minus_laplacian(&p))?;
        let alpha = ratio(&rr, &(p.slice(s![1..-1, 1..-1]) * &ap).sum());
        let next = (&u + &alpha * p.slice(s![1..-1, 1..-1]), &r - &alpha * &ap);
        gpuarray::assign((&mut u, &mut r), next)?;

        let previous = std::mem::replace(&mut rr, (&r * &r).sum());
        let direction = &r + ratio(&rr, &previous) * p.slice(s![1..-1, 1..-1]);
        p.assign_slice(s![1..-1, 1..-1], direction)?;

        if iteration % CHECK_EVERY == 0 {
            let residual = (rr.get()? / initial).sqrt();
            report(iteration, residual);
            if residual < TOLERANCE {
                return Ok(u);
            }
        }
    }
    Err("the iteration did not converge".into())
}

/// Shades `u` from its least value to its greatest. Only the characters leave the device.
fn draw(u: &GpuArray<f64, 2>) -> gpuarray::Result<()> {
    let (dev, [n, _], [rows, columns]) = (u.context(), u.shape(), [24, 60]);
    let samples =
        from_fn!(dev, [rows, columns], |[i, j]| u[[(2 * i + 1) * n / (2 * rows), (2 * j + 1) * n / (2 * columns)]]);
    let shades = GpuArray::from_slice(dev, [10], b" .:-=+*#%@")?;
    let level = ((samples - u.min()) / (u.max() - u.min()) * 9.0).round().cast::<u8>();
    for line in shades.take(0, level.flatten()).to_vec()?.chunks(columns).rev() {
        println!("{}", String::from_utf8_lossy(line));
    }
    Ok(())
}

fn run(n: usize) -> Result<(), Box<dyn Error>> {
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let (exact, f) = problem(&dev, n);
    let u = solve(&f, |iteration, residual| println!("iteration {iteration:>5}: residual {residual:.2e}"))?;
    draw(&u)?;
    println!("greatest error on {n} x {n} points: {:.2e}", (&u - exact).abs().max().get()?);
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let n = args.first().map_or(Some(128), |arg| arg.to_str()?.parse().ok());
    let (Some(n @ 1..), 0..=1) = (n, args.len()) else {
        eprintln!("usage: poisson [N]\nN, the points along a side of the grid, is at least 1, and 128 by default.");
        return ExitCode::from(2);
    };
    exit::with(run(n))
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn a_solution_that_the_stencil_holds_exactly_is_found() {
        let dev = gpuarray::open_device("cpu").unwrap();
        for n in [1, 2, 37] {
            // Second differences of a parabola have no error.
            let arch = |i: usize| ((i + 1) * (n - i)) as f64 / ((n + 1) * (n + 1)) as f64;
            let f: Vec<_> = (0..n * n).map(|k| 2.0 * (arch(k / n) + arch(k % n))).collect();
            let u = solve(&GpuArray::from_slice(&dev, [n, n], &f).unwrap(), |_, _| ()).unwrap().to_vec().unwrap();
            assert!((0..n * n).all(|k| (u[k] - arch(k / n) * arch(k % n)).abs() < 1e-10), "{n} points a side");
        }
    }

    #[test]
    fn halving_the_spacing_quarters_the_error() {
        let dev = gpuarray::open_device("cpu").unwrap();
        let [coarse, fine] = [31, 63].map(|n| {
            let (exact, f) = problem(&dev, n);
            (solve(&f, |_, _| ()).unwrap() - exact).abs().max().get().unwrap()
        });
        assert!((coarse / fine - 4.0).abs() < 0.1, "{coarse} and {fine}");
    }
}
