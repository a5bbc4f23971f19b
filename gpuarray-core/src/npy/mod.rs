//! NumPy's `.npy` and `.npz` files. Arrays stream between the file and the device a few megabytes at a time.

mod archive_reader;
mod archive_writer;
mod descr;
mod dtype;
mod header;
mod literal;
mod load;
pub mod rows;
mod save;

use std::fs::File;
use std::io::{self, BufReader, ErrorKind};
use std::panic::Location;
use std::path::Path;

pub use archive_reader::npz_names;
pub use archive_writer::NpzWriter;

use crate::{Buffer, Context, Element, Error, Expr, GpuArray, Result};

/// What NumPy puts after an array's name in an archive.
const SUFFIX: &str = ".npy";

/// What is being done to which file, for errors: "load `a.npy`".
struct Task(String);

impl Task {
    fn new(verb: &str, path: &Path) -> Task {
        Task(format!("{verb} `{}`", path.display()))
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

impl<T: Element, const N: usize, B: Buffer, C: Context<Buffer = B>> GpuArray<T, N, B, C> {
    /// Reads a NumPy `.npy` file of any version, byte order and memory order.
    ///
    /// The file must hold this type and rank: nothing is converted. A struct's fields are found by name, and a
    /// tuple's by position. The items of an element such as `[f32; 3]` are the file's last axis.
    #[track_caller]
    pub fn load_npy(context: &C, path: impl AsRef<Path>) -> Result<Self> {
        let (task, at) = (Task::new("load", path.as_ref()), Location::caller());
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| task.failed(error))?;
        let source =
            load::Source { reader: &mut BufReader::new(file), len: metadata.is_file().then_some(metadata.len()) };
        let (shape, storage) = source.load(context.device(), (T::TYPE, N), &task, at)?;
        Ok(GpuArray::from_storage(context.clone(), shape, storage))
    }

    /// Reads the array called `name` from a NumPy `.npz` archive, compressed or not, as `load_npy` would.
    #[track_caller]
    pub fn load_npz(context: &C, path: impl AsRef<Path>, name: &str) -> Result<Self> {
        let (task, at) = (Task::new(&format!("load `{name}` from"), path.as_ref()), Location::caller());
        let load = |source: load::Source| source.load(context.device(), (T::TYPE, N), &task, at);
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
