//! Follows a disc of stars under their own gravity, with every pair's pull summed at each step.
//!
//! `cargo run --release --features glam --example nbody [N]` uses `N` bodies, 300 by default.

#[path = "support/exit.rs"]
mod exit;

use std::f32::consts::PI;
use std::process::ExitCode;

use gpuarray::glam::{Vec3, vec3};
use gpuarray::prelude::*;

/// Added to each squared distance, so that a close pass needs no shorter step.
const SOFTENING: f32 = 0.01;
const DT: f32 = 0.01;

#[derive(Clone, Copy, Debug, Element)]
struct Body {
    position: Vec3,
    velocity: Vec3,
    mass: f32,
}

/// One over the softened distance.
#[device]
fn nearness(a: Body, b: Body) -> f32 {
    gpuarray::math::rsqrt((b.position - a.position).length_squared() + SOFTENING)
}

/// The acceleration that `b` gives `a`, which is zero if they are the same body.
#[device]
fn pull(a: Body, b: Body) -> Vec3 {
    let near = nearness(a, b);
    (b.position - a.position) * (b.mass * near * near * near)
}

/// A turning disc of mass 1 and radius 1, laid out like a sunflower's seeds.
fn disc(dev: &Device, n: usize) -> Expr<Body, 1> {
    from_fn!(dev, [n], |[i]| {
        let radius = ((i as f32 + 0.5) / n as f32).sqrt();
        let (sin, cos) = (i as f32 * PI * (3.0 - 5.0f32.sqrt())).sin_cos();
        let position = vec3(cos, sin, 0.05 * (i as f32).sin()) * radius;
        Body { position, velocity: vec3(-sin, cos, 0.0) * radius, mass: 1.0 / n as f32 }
    })
}

/// One leapfrog step: half a drift, a kick, and half a drift.
fn step(bodies: &mut GpuArray<Body, 1>, dt: f32) -> gpuarray::Result<()> {
    let midway = broadcast!(|b| Body { position: b.position + b.velocity * (0.5 * dt), ..b }, &*bodies).eval()?;
    // A column against a row gives every pair. The `[n, n]` table fuses into its reduction, and is never stored.
    let pulls = broadcast!(pull, midway.insert_axis(1), midway.insert_axis(0));
    let acceleration = pulls.reduce_axis(1, Vec3::ZERO, func!(|a, b| a + b));
    bodies.assign(broadcast!(
        |b, kick| {
            let velocity = b.velocity + kick;
            Body { position: b.position + velocity * (0.5 * dt), velocity, mass: b.mass }
        },
        &midway,
        acceleration * dt
    ))
}

fn energy(bodies: &GpuArray<Body, 1>) -> gpuarray::Result<f32> {
    let kinetic = broadcast!(|b| 0.5 * b.mass * b.velocity.length_squared(), bodies);
    let binding = from_fn!(bodies.context(), [bodies.len(); 2], |[i, j]| {
        if i < j { bodies[i].mass * bodies[j].mass * nearness(bodies[i], bodies[j]) } else { 0.0 }
    });
    (kinetic.sum() - binding.sum()).get()
}

/// Shows the bodies from above, by how many fall in each character.
fn draw(bodies: &GpuArray<Body, 1>) -> gpuarray::Result<()> {
    let [rows, columns] = [30, 72];
    let mut counts = GpuArray::<u32, 2>::zeros(bodies.context(), [rows, columns])?;
    mapidx!(
        bodies.shape(),
        |[i], counts| {
            let Vec3 { x, y, .. } = bodies[i].position;
            let (row, column) = ((0.5 - y / 3.6) * rows as f32, (0.5 + x / 3.6) * columns as f32);
            if row >= 0.0 && row < rows as f32 && column >= 0.0 && column < columns as f32 {
                counts.atomic_add([row as usize, column as usize], 1);
            }
        },
        &mut counts
    )?;
    let levels = (counts.cast::<f32>() / counts.max().cast::<f32>() * 5.0).ceil().cast::<usize>();
    for line in levels.to_vec()?.chunks(columns) {
        println!("{}", line.iter().map(|&level| [' ', '.', '+', '*', '#', '@'][level]).collect::<String>());
    }
    Ok(())
}

fn run(n: usize) -> gpuarray::Result<()> {
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let mut bodies = disc(&dev, n).eval()?;
    let initial = energy(&bodies)?;
    for steps in (50..=300).step_by(50) {
        gpuarray::iterate(50, &mut bodies, |_, bodies| step(bodies, DT))?;
        let now = energy(&bodies)?;
        println!("time {:.1}: energy {now:.6}, drift {:+.1e}", steps as f32 * DT, (now - initial) / initial.abs());
    }
    draw(&bodies)
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let n = args.first().map_or(Some(300), |arg| arg.to_str()?.parse().ok());
    let (Some(n @ 1..), 0..=1) = (n, args.len()) else {
        eprintln!("usage: nbody [N]\nN, the number of bodies, is at least 1, and 300 by default.");
        return ExitCode::from(2);
    };
    exit::with(run(n))
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_opposite_its_start_after_half_of_keplers_period() {
        // Masses of 3 and 1, a unit apart, circle their centre of mass at this rate.
        let rate = (4.0 / (1.0 + SOFTENING).powf(1.5)).sqrt();
        let start = [(-0.25, 3.0), (0.75, 1.0)].map(|(x, mass)| Body {
            position: vec3(x, 0.0, 0.0),
            velocity: vec3(0.0, 0.6, 0.8) * (x * rate),
            mass,
        });
        let mut bodies = GpuArray::from_slice(&gpuarray::open_device("cpu").unwrap(), [2], &start).unwrap();
        gpuarray::iterate(200, &mut bodies, |_, bodies| step(bodies, PI / rate / 200.0)).unwrap();
        for (from, to) in start.into_iter().zip(bodies.to_vec().unwrap()) {
            assert!((from.position + to.position).length_squared() < 1e-6, "{from:?} went to {to:?}");
        }
        let expected = 0.375 * rate * rate - 3.0 / (1.0 + SOFTENING).sqrt();
        assert!((energy(&bodies).unwrap() - expected).abs() < 1e-4);
    }
}
