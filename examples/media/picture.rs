//! Reads, draws and writes the pictures that the examples work on.

use std::error::Error;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use gpuarray::prelude::*;
use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::{DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, RgbaImage};

/// Red, green, blue and opacity, from 0 to 1, as files hold them.
pub type Picture = GpuArray<[f32; 4], 2>;

/// The ICC profile that says what a file's numbers mean, if it has one.
pub type Profile = Option<Vec<u8>>;

/// A picture to work on when there is no file.
pub fn mandelbrot(dev: &Device, [h, w]: [usize; 2]) -> gpuarray::Result<Picture> {
    from_fn!(dev, [h, w], |[i, j]| {
        let c = Complex::new(j as f32 / w as f32 * 3.3 - 2.3, i as f32 / h as f32 * 2.2 - 1.1);
        let mut z = c;
        for step in 1..200 {
            if z.norm_sqr() > 256.0 {
                let t = ((step as f32 + 2.0 - z.norm_sqr().log2().log2()).max(0.0) / 50.0).min(1.0);
                return [t, t.powf(0.7) * 0.9, t.powf(0.4) * (1.0 - 0.6 * t), 1.0];
            }
            z = z * z + c;
        }
        [0.0, 0.0, 0.0, 1.0]
    })
    .eval()
}

/// Reads any kind of PNG or JPEG, the way up that its camera meant.
pub fn read(dev: &Device, path: &Path) -> Result<(Picture, Profile), Box<dyn Error>> {
    let decode = || -> image::ImageResult<_> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        // A grey or CMYK profile does not describe the RGB that comes out.
        let profile = decoder.icc_profile()?.filter(|profile| profile.get(16..20) == Some(b"RGB "));
        let orientation = decoder.orientation()?;
        let mut file = DynamicImage::from_decoder(decoder)?;
        file.apply_orientation(orientation);
        Ok((file.into_rgba32f(), profile))
    };
    let (file, profile) = decode().map_err(|error| format!("{}: {error}", path.display()))?;
    let shape = [file.height() as usize, file.width() as usize];
    Ok((GpuArray::from_slice(dev, shape, file.as_chunks().0)?, profile))
}

/// Where a picture is to go, checked before the work is done.
pub struct Output<'a> {
    path: &'a Path,
    format: ImageFormat,
}

impl<'a> Output<'a> {
    pub fn new(path: &'a Path, input: Option<&Path>) -> Result<Self, String> {
        let Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) = ImageFormat::from_path(path) else {
            return Err(format!("{}: the output's name must end in .png or .jpg", path.display()));
        };
        if path.canonicalize().is_ok_and(|out| input.and_then(|path| path.canonicalize().ok()) == Some(out)) {
            return Err(format!("{} is the input too; name another output", path.display()));
        }
        if path.metadata().is_ok_and(|file| file.permissions().readonly()) {
            return Err(format!("{} is read-only; name another output", path.display()));
        }
        Ok(Output { path, format })
    }

    /// Writes the pixels. A file that is already there is replaced only by a complete one.
    pub fn write(&self, shape: [usize; 2], pixels: Vec<[u8; 4]>, profile: Profile) -> Result<(), String> {
        let written = self.encode(shape, pixels, profile).and_then(|bytes| Ok(replace(self.path, &bytes)?));
        written.map_err(|error| format!("{}: {error}", self.path.display()))
    }

    fn encode(&self, [h, w]: [usize; 2], mut pixels: Vec<[u8; 4]>, icc: Profile) -> Result<Vec<u8>, Box<dyn Error>> {
        if self.format == ImageFormat::Jpeg {
            // JPEG has no opacity, and just dropping it would show colours that were hidden.
            pixels.iter_mut().filter(|pixel| pixel[3] < 255).for_each(|pixel| *pixel = over_white(*pixel));
        }
        let opaque = pixels.iter().all(|pixel| pixel[3] == 255);
        let rgba = RgbaImage::from_raw(w as u32, h as u32, pixels.into_flattened()).ok_or("a pixel is missing")?;
        let file: DynamicImage = if opaque { DynamicImage::from(rgba).into_rgb8().into() } else { rgba.into() };
        let mut bytes = Vec::new();
        match self.format {
            ImageFormat::Jpeg => file.write_with_encoder(tagged(JpegEncoder::new_with_quality(&mut bytes, 90), icc)?),
            _ => file.write_with_encoder(tagged(PngEncoder::new(&mut bytes), icc)?),
        }?;
        Ok(bytes)
    }
}

fn over_white([r, g, b, opacity]: [u8; 4]) -> [u8; 4] {
    [r, g, b, 255].map(|v| 255 - ((u16::from(255 - v) * u16::from(opacity) + 127) / 255) as u8)
}

fn tagged<E: ImageEncoder>(mut encoder: E, profile: Profile) -> Result<E, Box<dyn Error>> {
    if let Some(profile) = profile {
        encoder.set_icc_profile(profile)?;
    }
    Ok(encoder)
}

fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    let mut file = File::create_new(&partial)?;
    let permitted = path.metadata().map_or(Ok(()), |old| file.set_permissions(old.permissions()));
    let written = permitted.and_then(|()| file.write_all(bytes));
    drop(file);
    written.and_then(|()| fs::rename(&partial, &path)).inspect_err(|_| drop(fs::remove_file(&partial)))
}
