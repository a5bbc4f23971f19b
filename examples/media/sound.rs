//! Reads a WAV file, or makes up a sound.

use std::error::Error;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use gpuarray::prelude::*;
use symphonia::core::audio::SampleBuffer;
use symphonia::core::errors::Error::IoError;
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{get_codecs, get_probe};

pub struct Sound {
    /// A row for each instant, and a column for each channel, from -1 to 1.
    pub samples: GpuArray<f32, 2>,
    /// The rows in a second.
    pub rate: u32,
}

#[device]
fn tone(turns: f32) -> f32 {
    (turns.fract() * std::f32::consts::TAU).sin()
}

/// Eight seconds of a rising tone and a wavering one, in a little noise.
pub fn invent(dev: &Device) -> gpuarray::Result<Sound> {
    let (rate, hiss) = (16_000, Philox::new(1).split());
    let samples = from_fn!(dev, [8 * rate as usize, 1], |[k, _]| {
        let seconds = k as f32 / rate as f32;
        let (rising, wavering) = (450.0 * seconds * seconds, 5000.0 * seconds + 150.0 * (6.0 * seconds).sin());

        0.5 * tone(rising) + 0.1 * tone(wavering) + 0.003 * hiss.normal::<f32>(k as u64)
    });
    Ok(Sound { samples: samples.eval()?, rate })
}

pub fn read(dev: &Device, path: &Path) -> Result<Sound, Box<dyn Error>> {
    let (samples, channels, rate) = decode(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(Sound { samples: GpuArray::from_slice(dev, [samples.len() / channels, channels], &samples)?, rate })
}

fn decode(path: &Path) -> Result<(Vec<f32>, usize, u32), Box<dyn Error>> {
    let source = MediaSourceStream::new(Box::new(File::open(path)?), Default::default());
    let probed = get_probe().format(&Default::default(), source, &Default::default(), &Default::default());
    let mut file = probed.map_err(|error| format!("it cannot be read as a WAV file ({error})"))?.format;
    let track = file.default_track().ok_or("it has no track")?;
    let mut decoder = get_codecs().make(&track.codec_params, &Default::default())?;
    let (mut samples, mut layout) = (Vec::new(), None);
    loop {
        let block = match file.next_packet() {
            Err(IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            packet => decoder.decode(&packet?)?,
        };
        let mut floats = SampleBuffer::new(block.capacity() as u64, *layout.insert(*block.spec()));
        floats.copy_interleaved_ref(block);
        samples.extend_from_slice(floats.samples());
    }
    let layout = layout.filter(|_| !samples.is_empty()).ok_or("it has no samples")?;
    Ok((samples, layout.channels.count(), layout.rate))
}
