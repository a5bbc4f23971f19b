//! Fits a damped oscillation to noisy samples by the Levenberg-Marquardt method, and draws the fit.
//!
//! `cargo run --release --features linalg --example fit [OUT]` writes `OUT`, which is `fit.png` by default. The samples are
//! grey, the first guess is blue, and the fit is red.

#[path = "../support/exit.rs"]
mod exit;
#[allow(dead_code, reason = "this example only writes pictures")]
mod picture;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use gpuarray::prelude::*;
use gpuarray::{Philox, Result};
use picture::Output;

/// The height, the decay, the frequency, the phase and the offset.
const TRUTH: [f32; 5] = [1.0, 2.5, 20.0, 0.7, 0.1];
const GUESS: [f32; 5] = [0.5, 1.0, 18.0, 0.0, 0.0];
const PICTURE: [usize; 2] = [400, 720];

type Vector = Expr<f32, 1>;

/// The model. Nothing says what its derivatives are.
#[device]
fn ringing(t: f32, p: &Expr<f32, 1>) -> f32 {
    p[0] * (-p[1] * t).exp() * (p[2] * t + p[3]).cos() + p[4]
}

fn curve(times: &Vector, p: &Vector) -> Vector {
    broadcast!(|t| ringing(t, p), times)
}

/// Times from 0 to 1, and the true curve there with noise.
fn samples(dev: &Device, count: usize) -> Result<(Vector, Vector)> {
    let (mut rng, truth) = (Philox::new(1), GpuArray::from_slice(dev, [5], &TRUTH)?);
    let times = rng.uniform::<f32, 1>(dev, [count]);
    let (values, times) = gpuarray::eval((curve(&times, &truth) + rng.normal::<f32, 1>(dev, [count]) * 0.05, times))?;
    Ok((times.into(), values.into()))
}

/// The parameters whose curve is nearest to the samples.
fn fit(times: &Vector, values: &Vector) -> Result<GpuArray<f32, 1>> {
    let dev = times.device();
    let (eye, residuals) = (GpuArray::<f32, 2>::eye(dev, 5)?, |p: &Vector| curve(times, p) - values);
    let (mut p, mut damping) = (GpuArray::from_slice(dev, [5], &GUESS)?, GpuArray::full(dev, [], 1.0f32)?);
    gpuarray::iterate(30, (&mut p, &mut damping), |_, (p, damping)| {
        // Forward mode gives how all the residuals change with one parameter.
        let row = |k: usize| Ok(gpuarray::jvp(&*p, eye.slice(s![k, ..]), |p| Ok(residuals(p)))?.1);
        let slopes = gpuarray::stack(0, (0..5).map(row).collect::<Result<Vec<_>>>()?).eval()?;
        let (now, curvature) = (residuals(p), slopes.matmul(slopes.t()));
        let trial = (&*p - (curvature * (&eye * &*damping + 1.0)).solve(slopes.matmul(&now))).eval()?;

        // A step that helps is taken, and the next is bolder.
        let helps = residuals(&trial).powi(2).sum().less(now.powi(2).sum());
        let next = (helps.select(&trial, &*p), helps.select(0.3, 4.0) * &*damping);
        gpuarray::assign((p, damping), next)
    })?;
    Ok(p)
}

/// The row of the picture that shows a value.
#[device]
fn row_of(value: f32) -> f32 {
    (1.2 - value) / 2.0 * PICTURE[0] as f32
}

fn draw(times: &Vector, values: &Vector, fitted: &Vector) -> Result<Vec<[u8; 4]>> {
    let (dev, [height, width]) = (times.device(), PICTURE);
    let pixel = broadcast!(
        |t, value| (row_of(value) as usize).min(height - 1) * width + (t * width as f32) as usize % width,
        times,
        values
    );
    let (hits, guess) = (pixel.bincount(height * width).reshape(PICTURE), GpuArray::from_slice(dev, [5], &GUESS)?);
    from_fn!(dev, PICTURE, |[i, j]| {
        let (t, step) = (j as f32 / width as f32, 1.0 / width as f32);
        let is_on =
            |[left, right]: [f32; 2]| (row_of(left) - i as f32).abs() < 1.2 * (row_of(right) - row_of(left)).hypot(1.0);
        let grey = 255 - 60 * hits[[i, j]].min(4) as u8;
        if is_on([ringing(t, fitted), ringing(t + step, fitted)]) {
            [215, 40, 40, 255]
        } else if is_on([ringing(t, &guess), ringing(t + step, &guess)]) {
            [110, 160, 230, 255]
        } else {
            [grey, grey, grey, 255]
        }
    })
    .to_vec()
}

fn run(output: &Path) -> Result<(), Box<dyn Error>> {
    let file = Output::new(output, None)?;
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let (times, values) = samples(&dev, 20_000)?;
    let fitted = fit(&times, &values)?;
    println!("true   {TRUTH:.3?}\nfitted {:.3?}", fitted.to_vec()?);
    file.write(PICTURE, draw(&times, &values, &fitted)?, None)?;
    println!("wrote {}", output.display());
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    if args.len() > 1 || args.iter().any(|arg| arg == "--help" || arg == "-h") {
        eprintln!("usage: fit [OUT]\nOUT is a PNG or JPEG, and fit.png by default.");
        return ExitCode::from(2);
    }
    exit::with(run(args.first().map_or(Path::new("fit.png"), Path::new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fit_finds_the_truth() -> Result<()> {
        let (times, values) = samples(&gpuarray::open_device("cpu")?, 4000)?;
        let fitted = fit(&times, &values)?.to_vec()?;
        assert!(fitted.iter().zip(TRUTH).all(|(found, truth)| (found - truth).abs() < 0.05), "{fitted:?}");
        Ok(())
    }
}
