//! An adaptive ODE solver that takes its caller's closure, and solves a whole ensemble with one thread for each member.
//!
//! `cargo run --release --example ensemble` follows Van der Pol oscillators, from gentle to stiff.

#[path = "support/exit.rs"]
mod exit;

use std::process::ExitCode;

use gpuarray::prelude::*;
use gpuarray::{Func, Result};

#[derive(Clone, Copy, Debug, Element)]
enum Outcome<const K: usize> {
    Reached {
        state: [f32; K],
        steps: u32,
    },
    /// The steps ran out at this time.
    Stalled(f32),
}

#[derive(Clone, Copy, Element)]
struct Settings {
    end: f32,
    /// The error allowed in a step, relative to 1 + |y|.
    tolerance: f32,
    max_steps: u32,
}

/// `y`, plus `h` times a weighted sum of slopes.
#[device]
fn advanced<const K: usize, const S: usize>(y: [f32; K], h: f32, weights: [f32; S], slopes: [[f32; K]; S]) -> [f32; K] {
    std::array::from_fn(|k| y[k] + h * weights.iter().zip(slopes).map(|(weight, slope)| weight * slope[k]).sum::<f32>())
}

/// Bogacki and Shampine's pair of orders 3 and 2, from time 0.
#[device]
fn integrate<const K: usize>(f: impl Fn(f32, [f32; K]) -> [f32; K], mut y: [f32; K], settings: Settings) -> Outcome<K> {
    let (mut t, mut h, mut a) = (0.0, settings.end / 100.0, f(0.0, y));
    for steps in 1..=settings.max_steps {
        let is_last = h >= settings.end - t;
        h = h.min(settings.end - t);
        let b = f(t + 0.5 * h, advanced(y, h, [0.5], [a]));
        let c = f(t + 0.75 * h, advanced(y, h, [0.75], [b]));
        let state = advanced(y, h, [2.0 / 9.0, 1.0 / 3.0, 4.0 / 9.0], [a, b, c]);
        let d = f(t + h, state);
        let gap = advanced([0.0; K], h, [-5.0 / 72.0, 1.0 / 12.0, 1.0 / 9.0, -0.125], [a, b, c, d]);
        let squares = gap.iter().zip(y).map(|(gap, y)| (gap / (1.0 + y.abs())).powi(2));
        let error = squares.sum::<f32>().sqrt() / settings.tolerance;
        if error <= 1.0 {
            if is_last {
                return Outcome::Reached { state, steps };
            }
            (t, y, a) = (t + h, state, d);
        }
        h *= if error.is_nan() { 0.2 } else { (0.9 / error.cbrt()).clamp(0.2, 5.0) };
    }
    Outcome::Stalled(t)
}

/// Solves `dy/dt = slope(t, y, p)` for each of `parameters`.
fn solve<P: Element, const K: usize>(
    slope: &Func<(f32, [f32; K], P), [f32; K]>,
    start: [f32; K],
    parameters: &Expr<P, 1>,
    settings: Settings,
) -> Expr<Outcome<K>, 1> {
    broadcast!(|p| integrate(|t, y| slope.call(t, y, p), start, settings), parameters)
}

fn run() -> Result<()> {
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let damping = from_fn!(&dev, [1000], |[i]| 10f32.powf(i as f32 / 250.0 - 1.0));
    let van_der_pol = func!(|_t: f32, [x, v]: [f32; 2], mu: f32| [v, mu * (1.0 - x * x) * v - x]);
    let outcomes = solve(&van_der_pol, [2.0, 0.0], &damping, Settings { end: 20.0, tolerance: 1e-5, max_steps: 5000 });
    for (mu, outcome) in damping.to_vec()?.into_iter().zip(outcomes.to_vec()?).step_by(111) {
        match outcome {
            Outcome::Reached { state: [x, _], steps } => println!("mu {mu:7.2}: x = {x:+.3} after {steps} steps"),
            Outcome::Stalled(t) => println!("mu {mu:7.2}: too stiff, and stopped at t = {t:.1}"),
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    exit::with(run())
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn growth_is_followed_up_to_where_it_blows_up() -> Result<()> {
        // From 1, this gives 1 / (1 - rate * t^2).
        let slope = func!(|t: f32, [y]: [f32; 1], rate: f32| [2.0 * rate * t * y * y]);
        let rates = GpuArray::from_slice(&gpuarray::open_device("cpu")?, [3], &[-3.0, 0.5, 4.0])?;
        let found = solve(&slope, [1.0], &rates, Settings { end: 1.0, tolerance: 1e-6, max_steps: 2000 }).to_vec()?;
        let [Outcome::Reached { state: [a], .. }, Outcome::Reached { state: [b], .. }, Outcome::Stalled(t)] = found[..]
        else {
            panic!("{found:?}")
        };
        assert!((a - 0.25).abs() < 1e-4 && (b - 2.0).abs() < 1e-3 && (t - 0.5).abs() < 1e-2, "{found:?}");
        Ok(())
    }
}
