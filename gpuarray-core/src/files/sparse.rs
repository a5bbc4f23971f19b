//! The archives that `scipy.sparse.save_npz` writes. Each has a `format`, a `shape`, `data`, and that format's indices.

use std::io::Read;
use std::path::Path;

use super::header::Header;
use super::{NpzReader, Task, invalid};
use crate::sparse::{owners, positions};
use crate::{Csr, Device, Element, Error, Expr, GpuArray, Numeric, Result};

/// Longer than any format's name, in any encoding.
const MAX_FORMAT_BYTES: u64 = 64;

struct Saved<'a> {
    archive: NpzReader,
    dev: &'a Device,
    task: Task,
}

impl Saved<'_> {
    fn damaged(&self, reason: impl Into<String>) -> Error {
        self.task.failed(invalid(reason))
    }

    fn format(&self) -> Result<String> {
        if !self.archive.names().iter().any(|name| name == "format") {
            return Err(self.damaged("it has no `format`, so `scipy.sparse.save_npz` did not write it"));
        }
        self.archive.with("format", |source, task| {
            let mut text = String::new();
            let read = Header::read(source.reader)
                .and_then(|_| source.reader.take(MAX_FORMAT_BYTES).read_to_string(&mut text));
            // Old versions saved it as UTF-32.
            read.map(|_| text.replace('\0', "")).map_err(|error| task.failed(error))
        })
    }

    fn shape(&self) -> Result<[usize; 2]> {
        match self.indices::<1>("shape")?.to_vec()?[..] {
            [rows, columns] if rows.min(columns) >= 0 => Ok([rows as usize, columns as usize]),
            ref other => Err(self.damaged(format!("its shape {other:?} is not that of a matrix"))),
        }
    }

    fn indices<const N: usize>(&self, name: &str) -> Result<GpuArray<i64, N>> {
        match self.archive.header(name)?.element {
            integer if integer.starts_with(['i', 'u']) => self.archive.load_cast(self.dev, name),
            other => Err(self.damaged(format!("its `{name}` are {other}, and not integers"))),
        }
    }

    #[track_caller]
    fn data<T: Numeric, const N: usize>(&self) -> Result<GpuArray<T, N>> {
        match self.archive.header("data")?.element.as_str() {
            "bool" => self.archive.load::<bool, N>(self.dev, "data")?.cast().eval(),
            _ => self.archive.load(self.dev, "data"),
        }
    }

    #[track_caller]
    fn compressed<T: Numeric>(&self, shape: [usize; 2], values: &Expr<T, 1>) -> Result<Csr<T>> {
        Csr::from_parts(shape, self.indices::<1>("indptr")?, self.indices::<1>("indices")?, values)
    }

    #[track_caller]
    fn blocks<T: Numeric>(&self, shape: [usize; 2]) -> Result<Csr<T>> {
        let data = self.data::<T, 3>()?;
        let all @ [count, height, width] = data.shape();
        if shape[0].checked_rem(height) != Some(0) || shape[1].checked_rem(width) != Some(0) {
            return Err(self.damaged(format!("its blocks of {:?} do not tile its shape {shape:?}", [height, width])));
        }
        let blocks = self.compressed([shape[0] / height, shape[1] / width], &positions(self.dev, count))?;
        let rows = owners(blocks.offsets(), count).reshape([count, 1, 1]) * height
            + positions(self.dev, height).insert_axis(1);
        let columns = blocks.columns().cast::<usize>().reshape([count, 1, 1]) * width + positions(self.dev, width);
        Csr::from_coo(shape, listed(&rows, all), listed(&columns, all), data.flatten())
    }

    /// Element `j` of a diagonal lies in column `j`.
    #[track_caller]
    fn diagonals<T: Numeric>(&self, shape: [usize; 2]) -> Result<Csr<T>> {
        let (data, offsets) = (self.data::<T, 2>()?, self.indices::<1>("offsets")?);
        let all @ [count, len] = data.shape();
        if offsets.len() != count {
            return Err(self.damaged(format!("it has {count} diagonals, and {} offsets for them", offsets.len())));
        }
        let columns = positions(self.dev, len).insert_axis(0);
        // A row above the first wraps round to beyond the last.
        let rows = &columns - offsets.cast::<usize>().insert_axis(1);
        let inside = (rows.less(shape[0]) & columns.less(shape[1])).nonzero()?;
        let [rows, columns] = [rows, columns].map(|it| listed(&it, all).take(0, &inside));
        Csr::from_coo(shape, rows, columns, data.flatten().take(0, &inside))
    }

    #[track_caller]
    fn matrix<T: Numeric>(&self) -> Result<Csr<T>> {
        let (format, shape) = (self.format()?, self.shape()?);
        match format.as_str() {
            "csr" => self.compressed(shape, &*self.data()?),
            "csc" => self.compressed([shape[1], shape[0]], &*self.data()?)?.transpose(),
            "coo" => Csr::from_coo(shape, self.indices::<1>("row")?, self.indices::<1>("col")?, self.data::<T, 1>()?),
            "bsr" => self.blocks(shape),
            "dia" => self.diagonals(shape),
            _ => Err(self.damaged(format!("its format is {format:?}, and not csr, csc, coo, bsr or dia"))),
        }
    }
}

fn listed<T: Element, const N: usize>(part: &Expr<T, N>, shape: [usize; N]) -> Expr<T, 1>
where
    crate::Rank<N>: crate::Join<N, Out = crate::Rank<N>>,
{
    part.broadcast_to(shape).flatten()
}

impl<T: Numeric> Csr<T> {
    /// Reads a matrix that `scipy.sparse.save_npz` wrote, in any of its formats. It must hold `T`, or `bool`, which gives 0 and 1.
    #[track_caller]
    pub fn load_npz(dev: &Device, path: impl AsRef<Path>) -> Result<Csr<T>> {
        let saved = Saved { archive: NpzReader::open(&path)?, dev, task: Task::new("load", path.as_ref()) };
        saved.matrix().map_err(|error| match error {
            Error::Argument { message } => saved.damaged(message),
            other => other,
        })
    }
}
