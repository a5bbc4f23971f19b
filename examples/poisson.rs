//! Solves Poisson's equation, `-∇²u = f` on the unit square with `u = 0` at its edge, by conjugate gradients.
//!
//! `cargo run --release --example poisson [N]` uses a grid of `N` by `N` unknowns, 128 by default.

#[path = "support/exit.rs"]
mod exit;

use std::error::Error;
use std::f64::consts::PI;
use std::process::ExitCode;

use gpuarray::prelude::*;

/// The residual that is enough, beside the first.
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

/// Solves for `u` on a square grid, and also gives the number of iterations. `f` is not all zeros.
fn solve(f: &Expr<f64, 2>) -> Result<(GpuArray<f64, 2>, usize), Box<dyn Error>> {
    let (mut r, inner) = (f.eval()?, s![1..-1, 1..-1]);
    let (dev, [n, _]) = (f.device(), r.shape());
    // The search direction has a border of zeros, which is the boundary condition.
    let (mut u, mut p) = (GpuArray::zeros(dev, [n, n])?, GpuArray::zeros(dev, [n + 2, n + 2])?);
    p.assign_slice(inner, &r)?;
    let mut rr = (&r * &r).sum().eval()?;
    let (enough, limit) = (rr.get()? * TOLERANCE * TOLERANCE, 20 * n + 50);

    // The scalars stay on the device, and so does the test that ends the loop.
    let iterations = gpuarray::iterate_while(limit, (&mut u, &mut r, &mut p, &mut rr), |_, (u, r, p, rr)| {
        let ap = minus_laplacian(p).eval()?;
        let alpha = &*rr / (p.slice(inner) * &ap).sum();
        let next = (&*u + &alpha * p.slice(inner), &*r - &alpha * &ap);
        gpuarray::assign((&mut *u, &mut *r), next)?;

        let previous = std::mem::replace(rr, (&*r * &*r).sum().eval()?);
        p.assign_slice(inner, &*r + &*rr / previous * p.slice(inner))?;
        Ok(rr.greater(enough))
    })?;
    if iterations == limit { Err("the iteration did not converge".into()) } else { Ok((u, iterations)) }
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
    let (u, iterations) = solve(&f)?;
    draw(&u)?;
    println!("{iterations} iterations");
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
            let u = solve(&GpuArray::from_slice(&dev, [n, n], &f).unwrap()).unwrap().0.to_vec().unwrap();
            assert!((0..n * n).all(|k| (u[k] - arch(k / n) * arch(k % n)).abs() < 1e-10), "{n} points a side");
        }
    }

    #[test]
    fn halving_the_spacing_quarters_the_error() {
        let dev = gpuarray::open_device("cpu").unwrap();
        let [coarse, fine] = [31, 63].map(|n| {
            let (exact, f) = problem(&dev, n);
            (solve(&f).unwrap().0 - exact).abs().max().get().unwrap()
        });
        assert!((coarse / fine - 4.0).abs() < 0.1, "{coarse} and {fine}");
    }
}
