//! Some rows of an `.npy` file, so that several processes can read or write one together.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::path::Path;

use super::Task;
use super::header::Header;
use super::load::{Source, Wanted};
use super::save::{Contents, Replacement};
use crate::element::check_element;
use crate::{Device, Element, Expr, GpuArray, Result};

/// A file that is known to hold an array of `T` and `N`, which is not 0.
pub struct RowReader<T, const N: usize> {
    file: BufReader<File>,
    header: Header,
    item_bytes: usize,
    task: Task,
    element: PhantomData<T>,
}

impl<T: Element, const N: usize> RowReader<T, N> {
    /// Makes every check that `load_npy` makes of the header.
    #[track_caller]
    pub fn open(path: &Path) -> Result<Self> {
        let (task, at) = (Task::new("load", path), Location::caller());
        check_element(T::TYPE, at)?;
        let open = || {
            // Asked first, since opening a pipe waits for its writer.
            if !path.metadata()?.is_file() {
                return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
            }
            let mut file = BufReader::new(File::open(path)?);
            Ok((file.get_ref().metadata()?.len(), Header::read(&mut file)?, file))
        };
        let (len, header, file) = open().map_err(|error| task.failed(error))?;
        let (_, _, conversion) = header.check(Some(len), (T::TYPE, N), &task, at)?;
        Ok(RowReader { file, header, item_bytes: conversion.file_size, task, element: PhantomData })
    }

    /// The shape of the whole array.
    pub fn shape(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.header.shape[axis])
    }

    /// Reads `rows`, and none of the others.
    #[track_caller]
    pub fn load(mut self, device: &Device, rows: Range<usize>) -> Result<GpuArray<T, N>> {
        let all = std::mem::replace(&mut self.header.shape[0], rows.len());
        // In Fortran order each column holds one run of the rows, and those runs make a smaller Fortran array.
        let unit = match self.header.fortran_order {
            _ if self.header.shape.contains(&0) => 0,
            true => self.item_bytes,
            false => self.item_bytes * self.header.shape[1..].iter().product::<usize>(),
        };
        self.file.seek_relative((rows.start * unit) as i64).map_err(|error| self.task.failed(error))?;
        let run = rows.len() * unit;
        let reader = &mut Runs { file: self.file, run, gap: all * unit - run, left: run };
        let source = Source { reader, len: None };
        let (shape, storage) = source.load_after(&self.header, device, Wanted::exactly::<T, N>(), &self.task)?;
        Ok(GpuArray::from_storage(device.clone(), shape, storage))
    }
}

/// Reads `run` bytes, skips `gap`, and so on.
struct Runs {
    file: BufReader<File>,
    run: usize,
    gap: usize,
    left: usize,
}

impl Read for Runs {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 {
            self.file.seek_relative(self.gap as i64)?;
            self.left = self.run;
        }
        let most = out.len().min(self.left);
        self.file.read(&mut out[..most]).inspect(|count| self.left -= count)
    }
}

/// Rows that have been computed without a fault, and their place in a file.
pub struct RowWriter {
    contents: Contents,
    offset: u64,
    task: Task,
}

impl RowWriter {
    /// `rows` start at row `first` of an array of the shape `whole`, which is to be saved as `path`.
    pub fn new<T: Element, const N: usize>(
        path: &Path,
        whole: [usize; N],
        first: usize,
        rows: &Expr<T, N>,
    ) -> Result<RowWriter> {
        let task = Task::new("save", path);
        let contents = Contents::within(whole, rows, &task)?;
        let element_bytes = T::TYPE.size() / contents.conversion.device_size * contents.conversion.file_size;
        let offset = contents.header.len() + first * whole[1..].iter().product::<usize>() * element_bytes;
        Ok(RowWriter { contents, offset: offset as u64, task })
    }

    /// Makes the new file beside `path`, with only its header. One process does this.
    pub fn start(&self, path: &Path) -> Result<Draft> {
        let started = Replacement::of(path).and_then(|mut file| file.write_all(&self.contents.header).map(|()| file));
        Ok(Draft(started.map_err(|error| self.task.failed(error))?, Task::new("save", path)))
    }

    /// Writes the rows to the file at [`Draft::path`], and waits for the disk.
    pub fn write(&self, draft: &Path) -> Result<()> {
        let failed = |error| self.task.failed(error);
        let unseen = |error: io::Error| {
            let reason = format!("every process must be able to write to `{}`: {error}", draft.display());
            failed(io::Error::new(error.kind(), reason))
        };
        let mut file = File::options().write(true).open(draft).map_err(unseen)?;
        file.seek(SeekFrom::Start(self.offset)).map_err(failed)?;
        self.contents.write_data(&mut file, &self.task)?;
        file.sync_all().map_err(failed)
    }
}

/// A new file, which is removed unless it is committed.
pub struct Draft(Replacement, Task);

impl Draft {
    /// Where it is until then.
    pub fn path(&self) -> &Path {
        self.0.draft()
    }

    /// Puts it in the old file's place.
    pub fn commit(self) -> Result<()> {
        self.0.commit().map_err(|error| self.1.failed(error))
    }
}
