//! Writes `.npz` files, which are zip archives of `.npy` files.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::save::{Contents, Replacement};
use super::{SUFFIX, Task};
use crate::{Context, Element, Error, Expr, Result};

/// Writes arrays to a NumPy `.npz` archive, one after another.
///
/// Nothing appears at the path until [`finish`](NpzWriter::finish), which replaces the file in one step.
///
/// ```no_run
/// # use gpuarray_core::{GpuArray, NpzWriter, Result};
/// # fn save(weights: GpuArray<f32, 2>, labels: GpuArray<u8, 1>) -> Result<()> {
/// let mut archive = NpzWriter::create("model.npz")?;
/// archive.add("weights", &weights)?;
/// archive.add("labels", &labels)?;
/// archive.finish()
/// # }
/// ```
#[must_use = "nothing is saved until `finish` is called"]
pub struct NpzWriter {
    zip: ZipArchiveWriter<BufWriter<Replacement>>,
    path: PathBuf,
    method: CompressionMethod,
    names: BTreeSet<String>,
    /// The error that left an array half written.
    broken: Option<Error>,
}

impl NpzWriter {
    /// Starts an archive that is not compressed, as `numpy.savez` does.
    pub fn create(path: impl AsRef<Path>) -> Result<NpzWriter> {
        let path = path.as_ref().to_owned();
        let file = Replacement::of(&path).map_err(|error| Task::new("save", &path).failed(error))?;
        let zip = ZipArchiveWriter::new(BufWriter::new(file));
        Ok(NpzWriter { zip, path, method: CompressionMethod::STORE, names: BTreeSet::new(), broken: None })
    }

    /// Starts a compressed one, as `numpy.savez_compressed` does.
    pub fn create_compressed(path: impl AsRef<Path>) -> Result<NpzWriter> {
        Ok(NpzWriter { method: CompressionMethod::DEFLATE, ..NpzWriter::create(path)? })
    }

    /// Computes an array and writes it under a name that is new to the archive.
    ///
    /// After a bad name or expression the archive is as it was. After a failure to write, every later call fails.
    pub fn add<T: Element, const N: usize, C: Context>(&mut self, name: &str, array: &Expr<T, N, C>) -> Result<()> {
        self.broken.clone().map_or(Ok(()), Err)?;
        let (task, file) = (Task::new(&format!("save `{name}` in"), &self.path), format!("{name}{SUFFIX}"));
        let refuse = |reason| Err(task.failed(io::Error::new(ErrorKind::InvalidInput, reason)));
        if self.names.contains(name) {
            return refuse("it has an array of that name already");
        }
        // Only an ASCII name can be written untidied, and tidying takes what is before a colon for a drive.
        let tidied = if file.is_ascii() { file.replace(':', "_") } else { file.clone() };
        if ZipFilePath::from_str(&tidied).as_str() != tidied || file.contains('\0') || file.len() > 1024 {
            return refuse(
                "a name must be a relative path of up to 1,020 bytes, with no `\\` or `..`, and ASCII to have a `:`",
            );
        }
        let contents = Contents::of(array, &task)?;
        self.names.insert(name.to_owned());
        self.write(&file, &contents, &task).inspect_err(|error| self.broken = Some(error.clone()))
    }

    fn write(&mut self, file: &str, contents: &Contents, task: &Task) -> Result<()> {
        let zip_failed = |error| task.zip_failed(error);
        let file = if file.is_ascii() { EntryPath::verbatim(file.as_bytes()) } else { EntryPath::conformant(file) };
        let (mut entry, config) =
            self.zip.new_file(file).compression_method(self.method).start().map_err(zip_failed)?;
        let mut deflater = None;
        let mut out = config.wrap(match self.method {
            CompressionMethod::STORE => &mut entry as &mut dyn io::Write,
            _ => deflater.insert(DeflateEncoder::new(&mut entry, Compression::default())),
        });
        contents.write(&mut out, task)?;
        let (_, descriptor) = out.finish().map_err(zip_failed)?;
        deflater.map(DeflateEncoder::finish).transpose().map_err(|error| task.failed(error))?;
        entry.finish(descriptor).map(drop).map_err(zip_failed)
    }

    /// Completes the archive, and puts it at its path.
    pub fn finish(self) -> Result<()> {
        self.broken.map_or(Ok(()), Err)?;
        let task = Task::new("save", &self.path);
        let file = self.zip.finish().map_err(|error| task.zip_failed(error))?.into_inner();
        file.map_err(|error| error.into_error()).and_then(Replacement::commit).map_err(|error| task.failed(error))
    }
}

impl fmt::Debug for NpzWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NpzWriter").field(&self.path).field(&self.names).finish()
    }
}
