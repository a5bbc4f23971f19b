//! Streams an array to an `.npy` file, and replaces files whole.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::Task;
use super::dtype::{Conversion, saved_as, unwrapped};
use super::header::{self, Header, MAX_HEADER_BYTES};
use crate::device::Storage;
use crate::{Context, Element, Error, Expr, Result};

/// An array that has been computed without a fault, and has a header that can be read back.
pub struct Contents {
    pub header: Vec<u8>,
    pub conversion: Conversion,
    storage: Arc<Storage>,
    bytes: Range<usize>,
}

impl Contents {
    pub fn of<T: Element, const N: usize, C: Context>(expr: &Expr<T, N, C>, task: &Task) -> Result<Contents> {
        Contents::within(expr.try_shape()?, expr, task)
    }

    /// Some rows of an array, with the header of the `whole`.
    pub fn within<T: Element, const N: usize, C: Context>(
        whole: [usize; N],
        expr: &Expr<T, N, C>,
        task: &Task,
    ) -> Result<Contents> {
        let ((item, item_axes), size) = (unwrapped(T::TYPE), T::TYPE.size());
        let (dtype, most) = (saved_as(item), MAX_HEADER_BYTES - 1000);
        if dtype.to_string().len() > most {
            return Err(Error::limit(task.message(format!("its fields take over {most} bytes to describe"))));
        }
        let conversion = Conversion::between(&dtype, item).expect("a type matches what it is saved as");
        let header = header::written(&dtype, &[&whole[..], &item_axes].concat());
        Header::read(&mut &header[..]).map_err(|error| Error::limit(task.message(error)))?;
        let (storage, first) = expr.in_one_piece()?;
        storage.check_marks()?;
        Ok(Contents { header, conversion, storage, bytes: first * size..(first + expr.node.shape.count()) * size })
    }

    pub fn write(&self, out: &mut dyn Write, task: &Task) -> Result<()> {
        out.write_all(&self.header).map_err(|error| task.failed(error))?;
        self.write_data(out, task)
    }

    pub fn write_data(&self, out: &mut dyn Write, task: &Task) -> Result<()> {
        let (mut write, mut room) =
            (|bytes: &[u8]| out.write_all(bytes).map_err(|error| task.failed(error)), Vec::new());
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
        let permissions = match fs::metadata(path) {
            Ok(old) if !old.is_file() => {
                return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
            }
            Ok(old) if old.permissions().readonly() => {
                return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
            }
            Ok(old) => Some(old.permissions()),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let (path, mut options) = (past_links(path)?, fs::File::options());
        #[cfg(unix)]
        if let Some(permissions) = &permissions {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            options.mode(permissions.mode());
        }
        // `tempfile_in` would make a private file, and would put its random name in errors.
        let create = |path: &Path| options.write(true).create_new(true).open(path);
        let file = tempfile::Builder::new().prefix(".gpuarray-").make_in(path.parent().unwrap_or(&path), create)?;
        // The umask applies to a new file, and must not narrow an old one. Some file systems have no permissions.
        permissions.map(|permissions| file.as_file().set_permissions(permissions));
        Ok(Replacement { file, path })
    }

    /// Where the new file is until then.
    pub fn draft(&self) -> &Path {
        self.file.path()
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        self.file.persist(self.path)?;
        Ok(())
    }
}

/// The absolute path that writing to `path` would reach. Unlike with `fs::canonicalize`, no file need be there.
fn past_links(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 64;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::new(ErrorKind::InvalidInput, "its links form a loop"))
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_file_mut().flush()
    }
}
