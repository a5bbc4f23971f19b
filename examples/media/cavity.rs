//! Draws the flow in a square cavity whose lid slides to the right.
//!
//! `cargo run --release --example cavity [N] [OUT]` uses `N` cells along a side, 96 by default, and writes `OUT`, which is
//! `cavity.png` by default. Colour shows the speed, and the lines are streamlines.

#[path = "../support/exit.rs"]
mod exit;
#[allow(dead_code, reason = "this example only writes pictures")]
mod picture;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use gpuarray::prelude::*;

/// The side and the lid's speed are 1.
const REYNOLDS: f32 = 400.0;
const RELAXATIONS: usize = 10;
const PIXELS: usize = 640;

/// Rows go upwards, so the lid is the last.
type Field = GpuArray<f32, 2>;

fn around(f: &Field) -> Expr<f32, 2> {
    f.slice(s![..-2, 1..-1]) + f.slice(s![2.., 1..-1]) + f.slice(s![1..-1, ..-2]) + f.slice(s![1..-1, 2..])
}

/// The derivatives along x and y, at the inner points.
fn gradient(f: &Field, h: f32) -> [Expr<f32, 2>; 2] {
    [f.slice(s![1..-1, 2..]) - f.slice(s![1..-1, ..-2]), f.slice(s![2.., 1..-1]) - f.slice(s![..-2, 1..-1])]
        .map(|it| it * (0.5 / h))
}

/// The stream function once the flow has settled, and the time that took.
fn settle(dev: &Device, cells: usize, reynolds: f32) -> Result<(Field, f32), Box<dyn Error>> {
    let (h, inner) = (1.0 / cells as f32, s![1..-1, 1..-1]);
    let (dt, wall) = ((0.2 * h * h * reynolds).min(1.6 / reynolds), -2.0 / (h * h));
    let (mut stream, mut vorticity) = (Field::zeros(dev, [cells + 1; 2])?, Field::zeros(dev, [cells + 1; 2])?);
    let limit = (reynolds / dt) as usize;
    let steps = gpuarray::iterate_while(limit, (&mut stream, &mut vorticity), |_, (psi, w)| {
        // The fluid sticks to each wall.
        w.assign_slice(s![0, ..], wall * psi.slice(s![1, ..]))?;
        w.assign_slice(s![-1, ..], wall * (psi.slice(s![-2, ..]) + h))?;
        w.assign_slice(s![.., 0], wall * psi.slice(s![.., 1]))?;
        w.assign_slice(s![.., -1], wall * psi.slice(s![.., -2]))?;

        // The vorticity is carried along, and spreads.
        let ([psi_x, psi_y], [w_x, w_y]) = (gradient(psi, h), gradient(w, h));
        let spreading = (around(w) - 4.0 * w.slice(inner)) * (1.0 / (h * h * reynolds));
        w.assign_slice(inner, w.slice(inner) + dt * (psi_x * w_y - psi_y * w_x + spreading))?;

        let before = psi.clone();
        gpuarray::iterate(RELAXATIONS, &mut *psi, |_, psi| {
            psi.assign_slice(inner, 0.25 * (around(psi) + h * h * w.slice(inner)))
        })?;
        Ok((&*psi - before).abs().max().greater(2e-5 * dt))
    })?;
    if steps == limit {
        return Err("the flow did not settle".into());
    }
    Ok((stream, steps as f32 * dt))
}

fn draw(psi: &Field) -> gpuarray::Result<Vec<[u8; 4]>> {
    let (dev, cells) = (psi.device(), psi.shape()[0] - 1);
    let [along, up] = gradient(psi, 1.0 / cells as f32);
    let mut speed = psi.zeros_like()?;
    speed.assign_slice(s![1..-1, 1..-1], (&along * &along + &up * &up).sqrt())?;
    speed.assign_slice(s![-1, ..], 1.0)?;
    let enlarged = |f: &Field| {
        from_fn!(dev, [PIXELS + 1; 2], |[row, column]| {
            let scale = cells as f32 / (PIXELS + 1) as f32;
            let (y, x) = ((row as f32 + 0.5) * scale, (column as f32 + 0.5) * scale);
            let (i, j, t, u) = (y as usize, x as usize, y.fract(), x.fract());
            (1.0 - t) * ((1.0 - u) * f[[i, j]] + u * f[[i, j + 1]])
                + t * ((1.0 - u) * f[[i + 1, j]] + u * f[[i + 1, j + 1]])
        })
    };
    // The levels crowd towards 0, so that the faint eddies in the corners show too.
    let level = broadcast!(|psi| (psi.abs().powf(0.4) * psi.signum() * 40.0).floor(), enlarged(psi)).eval()?;
    let is_line = level.diff(0).slice(s![.., 1..]).not_equal(0.0) | level.diff(1).slice(s![1.., ..]).not_equal(0.0);
    let pixels = broadcast!(
        |speed, is_line| {
            let (t, light) = (speed.sqrt(), if is_line { 70.0 } else { 0.0 });
            [
                (330.0 * t * t + light) as u8,
                (20.0 + 200.0 * t + light) as u8,
                (70.0 + 110.0 * (t * 4.0).sin() + light) as u8,
                255,
            ]
        },
        enlarged(&speed).slice(s![1.., 1..]),
        is_line
    );
    pixels.slice(s![..;-1, ..]).to_vec()
}

/// The main vortex's x and y, and the stream function there.
fn vortex(psi: &Field) -> gpuarray::Result<[f32; 3]> {
    let (place, side) = (psi.argmin().get()?, psi.shape()[0]);
    Ok([(place % side) as f32 / (side - 1) as f32, (place / side) as f32 / (side - 1) as f32, psi.min().get()?])
}

fn run(cells: usize, output: &Path) -> Result<(), Box<dyn Error>> {
    let (file, dev) = (picture::Output::new(output, None)?, gpuarray::device()?);
    let (psi, time) = settle(&dev, cells, REYNOLDS)?;
    file.write([PIXELS; 2], draw(&psi)?, None)?;
    let [x, y, strength] = vortex(&psi)?;
    println!("device: {dev}\nsettled at time {time:.1}, at a Reynolds number of {REYNOLDS}");
    println!("vortex at ({x:.3}, {y:.3}), with a stream function of {strength:.4}\nwrote {}", output.display());
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let cells = args.first().map_or(Some(96), |arg| arg.to_str()?.parse().ok());
    let (Some(cells @ 24..), 0..=2) = (cells, args.len()) else {
        eprintln!(
            "usage: cavity [N] [OUT]\nN, the cells along a side, is at least 24, and 96 by default. OUT is cavity.png by default."
        );
        return ExitCode::from(2);
    };
    exit::with(run(cells, args.get(1).map_or(Path::new("cavity.png"), Path::new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures are those of Ghia, Ghia and Shin (1982), on a grid of 128 cells.
    #[test]
    fn the_vortex_is_where_it_is_known_to_be() -> Result<(), Box<dyn Error>> {
        let [x, y, strength] = vortex(&settle(&gpuarray::open_device("cpu")?, 24, 100.0)?.0)?;
        assert!(
            (x - 0.617).abs() < 0.03 && (y - 0.734).abs() < 0.03 && (strength + 0.1034).abs() < 0.006,
            "{x}, {y}, {strength}"
        );
        Ok(())
    }
}
