//! Draws how loud each frequency of a sound is at each time.
//!
//! `cargo run --release --example spectrogram [IN] [OUT]` reads a WAV file and writes `OUT`, which is
//! `spectrogram.png` by default. With no `IN`, or `-`, it makes up a sound. Time runs to the right, and frequency upwards.

#[path = "../support/exit.rs"]
mod exit;
#[allow(dead_code, reason = "this example only writes pictures")]
mod picture;
mod sound;

use std::error::Error;
use std::f32::consts::PI;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use gpuarray::prelude::*;

const WINDOW: usize = 1024;
const MAX_COLUMNS: usize = 2000;
const DECIBELS_SHOWN: f32 = 80.0;

/// A row for each frequency and a column for each time, where a tone of amplitude 1 has a power of 1.
fn power(samples: &GpuArray<f32, 2>) -> Expr<f32, 2> {
    let [len, channels] = samples.shape();
    // A long sound has several windows to a column, so that none of it is missed.
    let hop = (len / MAX_COLUMNS).clamp(WINDOW / 8, WINDOW / 2);
    let each = len.div_ceil(hop).div_ceil(MAX_COLUMNS);
    let windows =
        from_fn!(samples.context(), [len.div_ceil(hop * each), each, channels, WINDOW], |[column, k, channel, j]| {
            let at = ((column * each + k) * hop + j).wrapping_sub(WINDOW / 2);
            let hann = (PI * j as f32 / WINDOW as f32).sin().powi(2);
            if at < len { samples[[at, channel]] * hann * (4.0 / WINDOW as f32) } else { 0.0 }
        });
    windows.rfft(3).map(func!(|z| z.norm_sqr())).mean_axis(2).mean_axis(1).t()
}

#[device]
fn colour(share_of_peak: f32) -> [u8; 4] {
    let level = (1.0 + 10.0 * share_of_peak.log10() / DECIBELS_SHOWN).max(0.0);
    let blue = 0.6 * (level * 5.0).sin().max(0.0) + (5.0 * level - 4.0).max(0.0);
    [(level * 420.0) as u8, ((level - 0.4) * 425.0) as u8, (blue * 255.0) as u8, 255]
}

fn run(input: Option<&Path>, output: &Path) -> Result<(), Box<dyn Error>> {
    let (file, dev) = (picture::Output::new(output, input)?, gpuarray::device()?);
    let sound::Sound { samples, rate } =
        input.map_or_else(|| Ok(sound::invent(&dev)?), |path| sound::read(&dev, path))?;
    let power = power(&samples).eval()?;
    let pixels = (&power / power.max()).map(func!(colour)).slice(s![..;-1, ..]);
    file.write(power.shape(), pixels.to_vec()?, None)?;

    let loudest = power.sum_axis(1).argmax().get()? as f32 * rate as f32 / WINDOW as f32;
    let [len, channels] = samples.shape();
    println!("device: {dev}\n{:.2} s at {rate} Hz, in {channels} channel(s)", len as f32 / rate as f32);
    println!("loudest frequency: {loudest:.0} Hz\nwrote {}, from 0 to {} Hz", output.display(), rate / 2);
    Ok(())
}

fn main() -> ExitCode {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.len() > 2 || paths.iter().any(|path| path == Path::new("--help") || path == Path::new("-h")) {
        eprintln!(
            "usage: spectrogram [IN] [OUT]\nIN is a WAV file, or - to make up a sound. OUT is spectrogram.png by default."
        );
        return ExitCode::from(2);
    }
    let input = paths.first().map(PathBuf::as_path).filter(|path| *path != Path::new("-"));
    exit::with(run(input, paths.get(1).map_or(Path::new("spectrogram.png"), PathBuf::as_path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two channels of 8,192 Hz, which are opposite, and hold 800 Hz at half of full scale.
    fn wav(format: u16, bytes: u16, encode: fn(f64) -> Vec<u8>) -> Vec<u8> {
        let tone = |k: i32| 0.5 * (f64::from(k) * 800.0 / 8192.0 * std::f64::consts::TAU).sin();
        let data: Vec<u8> = (0..4000).flat_map(|k| [tone(k), -tone(k)]).flat_map(encode).collect();
        let (size, block) = (data.len() as u32, 2 * bytes);
        let words = |all: &[u32]| all.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let pair = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
        let fields = words(&[16, pair(format, 2), 8192, 8192 * u32::from(block), pair(block, 8 * bytes)]);
        [b"RIFF", &words(&[36 + size])[..], b"WAVEfmt ", &fields, b"data", &words(&[size]), &data].concat()
    }

    #[test]
    fn a_tone_has_its_frequency_and_power_however_it_is_saved() -> Result<(), Box<dyn Error>> {
        let (dev, file) = (gpuarray::open_device("cpu")?, tempfile::NamedTempFile::new()?);
        for bytes in [
            wav(1, 1, |v| vec![(v * 128.0 + 128.5) as u8]),
            wav(1, 2, |v| ((v * 32_768.0) as i16).to_le_bytes().into()),
            wav(1, 3, |v| ((v * 8_388_608.0) as i32).to_le_bytes()[..3].into()),
            wav(3, 4, |v| (v as f32).to_le_bytes().into()),
            wav(3, 8, |v| v.to_le_bytes().into()),
        ] {
            std::fs::write(&file, bytes)?;
            let sound = sound::read(&dev, file.path())?;
            assert_eq!((sound.samples.shape(), sound.rate), ([4000, 2], 8192));
            let middle = power(&sound.samples).slice(s![.., 15]);
            assert_eq!(middle.argmax().get()?, 100);
            assert!((middle.max().get()? - 0.25).abs() < 0.002, "{}", middle.max());
        }
        std::fs::write(&file, "not a sound")?;
        let error = sound::read(&dev, file.path()).err().ok_or("it was read")?.to_string();
        assert!(error.contains("cannot be read as a WAV file"), "{error}");
        Ok(())
    }
}
