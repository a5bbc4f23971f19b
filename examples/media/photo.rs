//! Sharpens and tone-maps a picture, and finds its mean colour and brightest pixel.
//!
//! `cargo run --release --example photo [IN] [OUT]` reads a PNG or JPEG and writes `OUT`, which is
//! `photo.png` by default. With no `IN`, or `-`, it draws a Mandelbrot set to work on.

#[path = "../support/exit.rs"]
mod exit;
mod picture;

use std::error::Error;
use std::ops::{Add, Mul};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use gpuarray::prelude::*;
use picture::{Output, Picture};

/// A colour in linear light.
#[derive(Clone, Copy, Debug, Default, Element)]
struct Rgb {
    r: f32,
    g: f32,
    b: f32,
}

#[device]
impl Add for Rgb {
    type Output = Rgb;

    fn add(self, other: Rgb) -> Rgb {
        Rgb { r: self.r + other.r, g: self.g + other.g, b: self.b + other.b }
    }
}

#[device]
impl Mul<f32> for Rgb {
    type Output = Rgb;

    fn mul(self, k: f32) -> Rgb {
        Rgb { r: self.r * k, g: self.g * k, b: self.b * k }
    }
}

#[device]
impl Rgb {
    fn luma(self) -> f32 {
        0.2126 * self.r + 0.7152 * self.g + 0.0722 * self.b
    }

    fn to_srgb(self) -> [f32; 3] {
        [encode(self.r), encode(self.g), encode(self.b)]
    }
}

#[device]
fn decode(v: f32) -> f32 {
    if v <= 0.04045 { v / 12.92 } else { ((v + 0.055) / 1.055).powf(2.4) }
}

#[device]
fn encode(light: f32) -> f32 {
    let v = light.clamp(0.0, 1.0);
    if v <= 0.003_130_8 { v * 12.92 } else { 1.055 * v.powf(1.0 / 2.4) - 0.055 }
}

struct Developed {
    pixels: Vec<[u8; 4]>,
    mean: Rgb,
    /// Its colour, row and column.
    brightest: (Rgb, usize, usize),
}

fn develop(picture: &Picture) -> gpuarray::Result<Developed> {
    let (dev, [h, w]) = (picture.context(), picture.shape());
    let light = broadcast!(|[r, g, b, _]| Rgb { r: decode(r), g: decode(g), b: decode(b) }, picture).eval()?;

    // Three reductions, one pass over the pixels. Ties keep the left operand, so the first pixel wins.
    let placed = from_fn!(dev, [h, w], |[i, j]| (light[[i, j]], i, j));
    let (total, brightest, log_key) = gpuarray::eval((
        light.reduce(Rgb::default(), func!(|a, b| a + b)),
        placed.reduce((Rgb::default(), 0, 0), func!(|a, b| if b.0.luma() > a.0.luma() { b } else { a })),
        broadcast!(|p| (p.luma() + 0.01).ln(), &light).mean(),
    ))?;

    // Sharpening, Reinhard's tone curve and encoding fuse.
    let padded = light.pad([(1, 1); 2], gpuarray::Edge::Nearest);
    let [up, down, left, right] = [(0, 1), (2, 1), (1, 0), (1, 2)].map(|(i, j)| padded.slice(s![i..i + h, j..j + w]));
    let sharp = broadcast!(|p, a, b, c, d| p * 2.0 + (a + b + c + d) * -0.25, &light, up, down, left, right);
    let exposure = (0.18 / log_key.exp()).clamp(1.0, 4.0);
    let pixels = broadcast!(
        |p, gain, [.., opacity]| {
            // White, once exposed, has a luma of `gain`, and stays white.
            let luma = p.luma().max(0.0) * gain;
            let [r, g, b] = (p * (gain * (1.0 + luma / (gain * gain)) / (1.0 + luma))).to_srgb();
            [
                (r * 255.0).round() as u8,
                (g * 255.0).round() as u8,
                (b * 255.0).round() as u8,
                (opacity * 255.0).round() as u8,
            ]
        },
        sharp,
        exposure,
        picture
    );
    Ok(Developed {
        pixels: pixels.to_vec()?,
        mean: total.get()? * (1.0 / light.len() as f32),
        brightest: brightest.get()?,
    })
}

/// Runs `work`, waits for the device, and prints the time that took.
fn timed<R>(dev: &Device, what: &str, work: impl FnOnce() -> Result<R, Box<dyn Error>>) -> Result<R, Box<dyn Error>> {
    let start = Instant::now();
    let result = work()?;
    dev.synchronize()?;
    println!("{what:<34}{:>9.2} ms", start.elapsed().as_secs_f64() * 1e3);
    Ok(result)
}

fn run(input: Option<&Path>, output: &Path) -> Result<(), Box<dyn Error>> {
    let file = Output::new(output, input)?;
    let dev = &gpuarray::device()?;
    println!("device: {dev}");

    let (picture, profile) = match input {
        None => (timed(dev, "compile and draw", || Ok(picture::mandelbrot(dev, [1000, 1500])?))?, None),
        Some(path) => timed(dev, "read and upload", || picture::read(dev, path))?,
    };
    timed(dev, "compile, develop and download", || Ok(develop(&picture)?))?;
    let Developed { pixels, mean, brightest } = timed(dev, "develop and download again", || Ok(develop(&picture)?))?;

    let [h, w] = picture.shape();
    timed(dev, "write", || Ok(file.write([h, w], pixels, profile)?))?;
    let bytes = |colour: Rgb| colour.to_srgb().map(|v| (v * 255.0).round() as u8);
    println!("mean colour: {:?}", bytes(mean));
    println!("brightest pixel: {:?} at row {}, column {}", bytes(brightest.0), brightest.1, brightest.2);
    println!("wrote {} ({w} x {h})", output.display());
    Ok(())
}

fn main() -> ExitCode {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.len() > 2 || paths.iter().any(|path| path == Path::new("--help") || path == Path::new("-h")) {
        eprintln!(
            "usage: photo [IN] [OUT]\nIN is a PNG or JPEG, or - to draw a Mandelbrot set. OUT is photo.png by default."
        );
        return ExitCode::from(2);
    }
    let input = paths.first().map(PathBuf::as_path).filter(|path| *path != Path::new("-"));
    exit::with(run(input, paths.get(1).map_or(Path::new("photo.png"), PathBuf::as_path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edge_is_sharpened_and_the_statistics_are_of_the_input() {
        let (dark, light) = (encode(0.2), encode(0.6));
        let row = [dark, dark, light, light].map(|v| [v, v, v, 0.5]);
        let picture =
            GpuArray::from_slice(&gpuarray::open_device("cpu").unwrap(), [2, 4], &[row, row].concat()).unwrap();
        let Developed { pixels, mean, brightest } = develop(&picture).unwrap();
        // The picture is bright enough to get no gain, so only the sharpening shows.
        let expected = [0.2, 0.1, 0.7, 0.6].map(|v| (encode(v) * 255.0).round() as u8).map(|v| [v, v, v, 128]);
        assert_eq!(pixels, [expected, expected].concat());
        assert!((mean.g - 0.4).abs() < 1e-6);
        assert_eq!((brightest.1, brightest.2), (0, 2));
    }
}
