//! Reduces a picture to a few colours by k-means.
//!
//! `cargo run --release --example kmeans [IN] [OUT] [K]` reads a PNG or JPEG and writes `OUT`, which is
//! `kmeans.png` by default, in `K` colours, 8 by default. With no `IN`, or `-`, it draws a Mandelbrot set.

#[path = "../support/exit.rs"]
mod exit;
mod picture;

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use gpuarray::prelude::*;
use picture::{Output, Picture};

const MAX_ITERATIONS: usize = 30;

/// The squared distance from each of `[n, 3]` colours to each of `[k, 3]` centres, as `[n, k]`.
fn distances(colours: &Expr<f32, 2>, centres: &Expr<f32, 2>) -> Expr<f32, 2> {
    let difference = colours.insert_axis(1) - centres.insert_axis(0);
    (&difference * &difference).sum_axis(2)
}

/// Starts with an opaque pixel's colour, then keeps adding the one that is farthest from those so far.
fn seed(colours: &Expr<f32, 2>, opacity: &Expr<f32, 1>, k: usize) -> gpuarray::Result<GpuArray<f32, 2>> {
    let mut centres = GpuArray::zeros(colours.context(), [k, 3])?;
    // No two colours are farther apart than black and white.
    let mut gap = GpuArray::full(colours.context(), opacity.try_shape()?, 3.0f32)?;
    for i in 0..k {
        let farthest = colours.take(0, (&gap * opacity).argmax_keep(0)).eval()?;
        centres.assign_slice(s![i..=i, ..], &farthest)?;
        let narrowed = gap.minimum(distances(colours, &farthest).flatten());
        gap.assign(narrowed)?;
    }
    Ok(centres)
}

struct Quantised {
    pixels: Vec<[u8; 4]>,
    /// Each colour that is used, and its share of the picture, commonest first.
    palette: Vec<([u8; 3], f32)>,
}

/// Tells `report` each iteration's root-mean-square error, in levels of 255. A pixel counts as much as it is opaque.
fn quantise(picture: &Picture, k: usize, mut report: impl FnMut(usize, f32)) -> gpuarray::Result<Quantised> {
    let channels = picture.reshape([picture.len(), 1]).reinterpret::<f32>();
    let (colours, opacity) = (channels.slice(s![.., ..3]), channels.slice(s![.., 3]));
    let total = opacity.sum().maximum(f32::MIN_POSITIVE);
    let axes = GpuArray::<u16, 1>::arange(picture.context(), 3)?;
    let mut centres = seed(&colours, &opacity, k)?;

    let (mut iteration, mut previous) = (1, f32::INFINITY);
    let (nearest, sizes) = loop {
        // The `[n, k]` table is not stored: it fuses into its reductions.
        let table = distances(&colours, &centres);
        let (nearest, gap) = gpuarray::eval((table.argmin_axis(1).cast::<u8>(), table.min_axis(1)))?;

        let sizes = nearest.bincount_weighted(k, &opacity).insert_axis(1).eval()?;
        let bins = nearest.cast::<u16>().insert_axis(1) * 3 + &axes;
        let means = bins.bincount_weighted(3 * k, opacity.insert_axis(1) * &colours).reshape([k, 3]) / &sizes;
        // A centre that no pixel chose stays where it is.
        centres = sizes.greater(0.0).select(means, &centres).eval()?;

        let error = ((gap * &opacity).sum() / &total / 3.0).sqrt().get()? * 255.0;
        report(iteration, error);
        if error >= 0.999 * previous || iteration == MAX_ITERATIONS {
            break (nearest, sizes);
        }
        (iteration, previous) = (iteration + 1, error);
    };

    let bytes = (centres * 255.0).round().cast::<u8>().reinterpret::<[u8; 3]>().flatten().eval()?;
    let pixels = broadcast!(|[r, g, b], a| [r, g, b, (a * 255.0).round() as u8], bytes.take(0, nearest), opacity);
    let mut palette = broadcast!(|colour, share| (colour, share), bytes, sizes.flatten() / total).to_vec()?;
    palette.retain(|&(_, share)| share > 0.0);
    palette.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(Quantised { pixels: pixels.to_vec()?, palette })
}

fn run(input: Option<&Path>, output: &Path, k: usize) -> Result<(), Box<dyn Error>> {
    let file = Output::new(output, input)?;
    let dev = gpuarray::device()?;
    println!("device: {dev}");
    let (picture, profile) = match input {
        None => (picture::mandelbrot(&dev, [400, 600])?, None),
        Some(path) => picture::read(&dev, path)?,
    };
    let Quantised { pixels, palette } =
        quantise(&picture, k, |i, error| println!("iteration {i:>2}: error {error:.3}"))?;
    for ([r, g, b], share) in palette {
        println!("#{r:02x}{g:02x}{b:02x} {:>5.1}%", share * 100.0);
    }
    let [h, w] = picture.shape();
    file.write([h, w], pixels, profile)?;
    println!("wrote {} ({w} x {h})", output.display());
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let help = args.iter().any(|arg| arg == "--help" || arg == "-h");
    let k = args.get(2).map_or(Some(8), |arg| arg.to_str()?.parse().ok());
    let (Some(k @ 1..=256), 0..=3, false) = (k, args.len(), help) else {
        eprintln!("usage: kmeans [IN] [OUT] [K]");
        eprintln!("IN is a PNG or JPEG, or - to draw a Mandelbrot set. OUT is kmeans.png by default.");
        eprintln!("K, the number of colours, is from 1 to 256, and 8 by default.");
        return ExitCode::from(2);
    };
    let input = args.first().filter(|arg| *arg != "-").map(Path::new);
    exit::with(run(input, args.get(1).map_or(Path::new("kmeans.png"), Path::new), k))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantised(row: &[[u8; 4]], k: usize) -> Quantised {
        let row: Vec<_> = row.iter().map(|pixel| pixel.map(|v| f32::from(v) / 255.0)).collect();
        let picture = GpuArray::from_slice(&gpuarray::open_device("cpu").unwrap(), [1, row.len()], &row).unwrap();
        quantise(&picture, k, |_, error| assert!(error.is_finite())).unwrap()
    }

    #[test]
    fn each_cluster_becomes_the_mean_of_its_visible_pixels() {
        let reds = [[200, 0, 10, 255], [220, 30, 20, 255], [240, 0, 60, 255]];
        let Quantised { pixels, palette } = quantised(&[&[[0, 255, 90, 0], [0, 0, 250, 255]], &reds[..]].concat(), 2);
        let red = [220, 10, 30, 255];
        assert_eq!(pixels, [[0, 0, 250, 0], [0, 0, 250, 255], red, red, red]);
        assert_eq!(palette, [([220, 10, 30], 0.75), ([0, 0, 250], 0.25)]);
    }

    #[test]
    fn spare_centres_change_nothing() {
        let row = [[1, 2, 3, 255], [250, 128, 0, 100], [1, 2, 3, 255]];
        let Quantised { pixels, palette } = quantised(&row, 256);
        assert_eq!((pixels, palette.len()), (row.to_vec(), 2));
    }
}
