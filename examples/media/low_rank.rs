//! Compresses a picture by keeping only the greatest singular values of each channel.
//!
//! `cargo run --release --features linalg --example low_rank [IN] [OUT] [K]` reads a PNG or JPEG and writes `OUT`, which is
//! `low_rank.png` by default, from `K` singular values, 20 by default. With no `IN`, or `-`, it draws a Mandelbrot set.

#[path = "../support/exit.rs"]
mod exit;
mod picture;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use gpuarray::prelude::*;
use picture::{Output, Picture};

/// The nearest picture whose colours have rank `k`, and its root-mean-square error in levels of 255. Opacity stays as it is.
fn approximate(picture: &Picture, k: usize) -> gpuarray::Result<(Vec<[u8; 4]>, f32)> {
    let channels = picture.insert_axis(2).reinterpret::<f32>();
    let (colours, opacity) = (channels.slice(s![.., .., ..3]), channels.slice(s![.., .., 3..]));

    // The three channels are a batch of matrices.
    let (u, values, vh) = gpuarray::eval(colours.permute([2, 0, 1]).svd())?;
    let kept = (u.slice(s![.., .., ..k]) * values.slice(s![.., NewAxis, ..k])).matmul(vh.slice(s![.., ..k, ..]));
    let error = (values.slice(s![.., k..]).powi(2).sum() / (3 * picture.len()) as f32).sqrt() * 255.0;

    let pixels = (gpuarray::concatenate(2, [kept.permute([1, 2, 0]), opacity]) * 255.0).round().cast::<u8>();
    Ok((pixels.reinterpret::<[u8; 4]>().to_vec()?, error.get()?))
}

fn run(input: Option<&Path>, output: &Path, k: usize) -> Result<(), Box<dyn Error>> {
    let file = Output::new(output, input)?;
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let (picture, profile) = match input {
        None => (picture::mandelbrot(&dev, [240, 360])?, None),
        Some(path) => picture::read(&dev, path)?,
    };
    let [h, w] = picture.shape();
    let k = k.min(h).min(w);
    let (pixels, error) = approximate(&picture, k)?;
    println!("rank {k}: {:.0}% of the numbers, error {error:.1}", 100.0 * (k * (h + w)) as f32 / (h * w) as f32);
    file.write([h, w], pixels, profile)?;
    println!("wrote {} ({w} x {h})", output.display());
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let help = args.iter().any(|arg| arg == "--help" || arg == "-h");
    let k = args.get(2).map_or(Some(20), |arg| arg.to_str()?.parse().ok());
    let (Some(k @ 1..), 0..=3, false) = (k, args.len(), help) else {
        eprintln!("usage: low_rank [IN] [OUT] [K]");
        eprintln!("IN is a PNG or JPEG, or - to draw a Mandelbrot set. OUT is low_rank.png by default.");
        eprintln!("K, the number of singular values that are kept, is at least 1, and 20 by default.");
        return ExitCode::from(2);
    };
    let input = args.first().filter(|arg| *arg != "-").map(Path::new);
    exit::with(run(input, args.get(1).map_or(Path::new("low_rank.png"), Path::new), k))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stripes_that_cross_have_rank_two() -> gpuarray::Result<()> {
        let level = |k: usize| [(k / 12 % 2 * 100 + k % 12 * 9) as u8, 30, 200, k as u8];
        let levels: Vec<[u8; 4]> = (0..9 * 12).map(level).collect();
        let shares: Vec<_> = levels.iter().map(|pixel| pixel.map(|v| f32::from(v) / 255.0)).collect();
        let picture = GpuArray::from_slice(&gpuarray::open_device("cpu")?, [9, 12], &shares)?;
        let ((whole, none), (_, some)) = (approximate(&picture, 2)?, approximate(&picture, 1)?);
        assert_eq!(whole, levels);
        assert!(none < 0.01 && some > 5.0, "{none} and {some}");
        Ok(())
    }
}
