//! NumPy's `.npy` and `.npz` files, and safetensors. Arrays stream between the file and the device a few megabytes at a time.

mod archive_reader;
mod archive_writer;
mod descr;
mod dtype;
mod header;
mod literal;
mod load;
pub mod rows;
#[cfg(feature = "safetensors")]
mod safetensors;
mod save;
mod sparse;

use std::fs::{File, Metadata};
use std::io::{self, BufReader, ErrorKind};
use std::path::Path;

pub use archive_reader::{NpzReader, npz_names};
pub use archive_writer::NpzWriter;
pub use header::ArrayHeader;
use header::Header;
use load::{Source, Wanted};

#[cfg(feature = "safetensors")]
pub use self::safetensors::{SafetensorsReader, SafetensorsWriter};
use crate::{Buffer, Context, Element, Error, Expr, GpuArray, Number, Result};

/// What NumPy puts after an array's name in an archive.
const SUFFIX: &str = ".npy";

/// What is being done to which file, for errors: "load `a.npy`".
struct Task(String);

impl Task {
    fn new(verb: &str, path: &Path) -> Task {
        Task(format!("{verb} `{}`", path.display()))
    }

    fn loading(name: &str, path: &Path) -> Task {
        Task::new(&format!("load `{name}` from"), path)
    }

    fn open(&self, path: &Path) -> Result<(File, Metadata)> {
        let opened = File::open(path).and_then(|file| file.metadata().map(|metadata| (file, metadata)));
        opened.map_err(|error| self.failed(error))
    }

    fn not_among(&self, names: &[String]) -> Error {
        self.failed(io::Error::new(ErrorKind::NotFound, format!("its arrays are {names:?}")))
    }

    fn message(&self, reason: impl std::fmt::Display) -> String {
        format!("cannot {}: {reason}", self.0)
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::File { kind: error.kind(), message: self.message(error) }
    }

    fn zip_failed(&self, error: rawzip::Error) -> Error {
        self.failed(match error.kind() {
            rawzip::ErrorKind::IO(error) => io::Error::new(error.kind(), error.to_string()),
            _ => invalid(format!("it is not a whole .npz archive: {error}")),
        })
    }
}

fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.into())
}

/// The element type and the shape of the array in a NumPy `.npy` file. Its data are not read.
pub fn npy_header(path: impl AsRef<Path>) -> Result<ArrayHeader> {
    let task = Task::new("read", path.as_ref());
    let header = Header::read(&mut task.open(path.as_ref())?.0);
    header.map(ArrayHeader::of).map_err(|error| task.failed(error))
}

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// Reads a NumPy `.npy` file of any version, byte order and memory order.
    ///
    /// The file must hold this type and rank: nothing is converted. A struct's fields are found by name, and a
    /// tuple's by position. The items of an element such as `[f32; 3]` are the file's last axis.
    #[track_caller]
    pub fn load_npy(context: &C, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_file(context, path.as_ref(), Wanted::exactly::<T, N>())
    }

    /// Reads a file of any real type or of `bool`, and converts each element as [`cast`](Expr::cast) does.
    #[track_caller]
    pub fn load_npy_cast(context: &C, path: impl AsRef<Path>) -> Result<Self>
    where
        T: Number,
    {
        Self::load_file(context, path.as_ref(), Wanted::cast::<T, N>())
    }

    #[track_caller]
    fn load_file(context: &C, path: &Path, wanted: Wanted) -> Result<Self> {
        let task = Task::new("load", path);
        let (file, metadata) = task.open(path)?;
        let source = Source { reader: &mut BufReader::new(file), len: metadata.is_file().then_some(metadata.len()) };
        let (shape, storage) = source.load(context.device(), wanted, &task)?;
        Ok(GpuArray::from_storage(context.clone(), shape, storage))
    }

    /// Reads the array called `name` from a NumPy `.npz` archive, compressed or not, as `load_npy` would.
    #[track_caller]
    pub fn load_npz(context: &C, path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let (task, wanted) = (Task::loading(name, path.as_ref()), Wanted::exactly::<T, N>());
        let load = |source: Source| source.load(context.device(), wanted, &task);
        let (shape, storage) = archive_reader::with_entry(path.as_ref(), name, &task, load)?;
        Ok(GpuArray::from_storage(context.clone(), shape, storage))
    }
}

impl<T: Element, const N: usize, C: Context> Expr<T, N, C> {
    /// Computes the expression and writes it to exactly `path` as a NumPy `.npy` file.
    ///
    /// The file is replaced in one step, so after an error or a crash it is either whole or as it was.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let task = Task::new("save", path.as_ref());
        let contents = save::Contents::of(self, &task)?;
        let mut file = save::Replacement::of(path.as_ref()).map_err(|error| task.failed(error))?;
        contents.write(&mut file, &task)?;
        file.commit().map_err(|error| task.failed(error))
    }
}
