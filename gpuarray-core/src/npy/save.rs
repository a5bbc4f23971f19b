//! Streams an array to an `.npy` file, and replaces files whole.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use npyz::{WriteOptions, WriterBuilder};
use tempfile::NamedTempFile;

use super::Task;
use super::dtype::{Conversion, saved_as, unwrapped};
use super::header::{MAX_HEADER_BYTES, tidied};
use crate::runtime::Storage;
use crate::{Context, Element, Error, Expr, Result};

/// An array that has been computed without a fault, and has a header that can be read back.
pub struct Contents {
    header: Vec<u8>,
    conversion: Conversion,
    storage: Arc<Storage>,
    bytes: Range<usize>,
}

impl Contents {
    pub fn of<T: Element, const N: usize, C: Context>(expr: &Expr<T, N, C>, task: &Task) -> Result<Contents> {
        let ((item, item_axes), size) = (unwrapped(T::TYPE), T::TYPE.size());
        let shape: Vec<u64> = expr.try_shape()?.iter().chain(&item_axes).map(|&len| len as u64).collect();
        let (dtype, most) = (saved_as(item), MAX_HEADER_BYTES - 1000);
        let descr = tidied(&format!("{{{}}}", dtype.descr())).map(|_| dtype.descr());
        if descr.map_err(|error| Error::limit(task.message(error)))?.len() > most {
            return Err(Error::limit(task.message(format!("its fields take over {most} bytes to describe"))));
        }
        let conversion = Conversion::between(&dtype, item).expect("a type matches what it is saved as");
        let options = WriteOptions::new_header_only().dtype(dtype).shape(&shape);
        let header = options.writer(Vec::new()).write_header_only().map_err(|error| task.failed(error))?;
        let (storage, first) = expr.in_one_piece()?;
        storage.check_marks()?;
        Ok(Contents { header, conversion, storage, bytes: first * size..(first + expr.node.shape.count()) * size })
    }

    pub fn write(&self, out: &mut dyn Write, task: &Task) -> Result<()> {
        let (mut write, mut room) =
            (|bytes: &[u8]| out.write_all(bytes).map_err(|error| task.failed(error)), Vec::new());
        write(&self.header)?;
        let unit = self.conversion.device_size;
        self.storage.relay(self.bytes.clone(), unit, |_, bytes| write(self.conversion.to_file(bytes, &mut room)))
    }
}

/// A new file beside `path`, which takes its place on `commit` and is otherwise removed.
pub struct Replacement {
    file: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// As with writing in place, a link is followed, and the file's permissions are obeyed and kept.
    pub fn of(path: &Path) -> io::Result<Replacement> {
        let (path, permissions) = match fs::metadata(path) {
            Ok(old) if !old.is_file() => {
                return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
            }
            Ok(old) if old.permissions().readonly() => {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            Ok(old) => (fs::canonicalize(path)?, Some(old.permissions())),
            Err(error) if error.kind() == ErrorKind::NotFound => (std::path::absolute(path)?, None),
            Err(error) => return Err(error),
        };
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(permissions.clone().unwrap_or(std::os::unix::fs::PermissionsExt::from_mode(0o666)));
        let file = builder.prefix(".gpuarray-").tempfile_in(path.parent().unwrap_or(&path))?;
        // The umask applies to a new file, and must not narrow an old one. Some file systems have no permissions.
        permissions.map(|permissions| file.as_file().set_permissions(permissions));
        Ok(Replacement { file, path })
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(self.path)?;
        Ok(())
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file_mut().flush()
    }
}
