//! Safetensors files: the length of a header, the header as JSON, and then each array's bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use safetensors::tensor::{Dtype, Metadata, TensorInfo};

use super::dtype::{saved_as, unwrapped};
use super::header::{ArrayHeader, Header};
use super::load::{Source, Wanted};
use super::save::{Contents, Replacement};
use super::{Task, invalid};
use crate::element::{Signature, Type};
use crate::{Complex, Context, Device, Element, Error, Expr, GpuArray, Number, Result, bf16, f16, lock};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The header's entry that is not an array.
const METADATA: &str = "__metadata__";

/// The types that both we and the format have.
fn types() -> [(Dtype, Type); 14] {
    [
        (Dtype::BOOL, bool::TYPE),
        (Dtype::U8, u8::TYPE),
        (Dtype::U16, u16::TYPE),
        (Dtype::U32, u32::TYPE),
        (Dtype::U64, u64::TYPE),
        (Dtype::I8, i8::TYPE),
        (Dtype::I16, i16::TYPE),
        (Dtype::I32, i32::TYPE),
        (Dtype::I64, i64::TYPE),
        (Dtype::F16, f16::TYPE),
        (Dtype::BF16, bf16::TYPE),
        (Dtype::F32, f32::TYPE),
        (Dtype::F64, f64::TYPE),
        (Dtype::C64, Complex::<f32>::TYPE),
    ]
}

/// The header that a tensor would have as an `.npy` file, if we have its type.
fn as_npy(info: &TensorInfo) -> Option<Header> {
    let (_, ty) = types().into_iter().find(|(dtype, _)| *dtype == info.dtype)?;
    Some(Header { dtype: saved_as(ty), shape: info.shape.clone(), fortran_order: false, len: 0 })
}

/// The header of a file of `len` bytes, and where its data start.
fn read_header(file: &mut File, len: u64) -> io::Result<(Metadata, u64)> {
    let mut first = [0; 8];
    let after = len.checked_sub(8).ok_or_else(|| invalid("it is too short for a safetensors file"))?;
    file.read_exact(&mut first)?;
    let text_len = u64::from_le_bytes(first);
    if text_len > after.min(MAX_HEADER_BYTES) {
        let what =
            format!("its header would have {text_len} bytes, where {after} follow and the limit is {MAX_HEADER_BYTES}");
        return Err(invalid(format!("it is not a whole safetensors file: {what}")));
    }
    let mut text = vec![0; text_len as usize];
    file.read_exact(&mut text)?;
    let header: Metadata =
        serde_json::from_slice(&text).map_err(|error| invalid(format!("its header cannot be read: {error}")))?;
    match (header.data_len() as u64, after - text_len) {
        (listed, found) if listed == found => Ok((header, 8 + text_len)),
        (listed, found) => {
            let fault = if listed > found { "cut short" } else { "too long" };
            Err(invalid(format!("it is {fault}: its arrays take {listed} bytes, and {found} follow the header")))
        }
    }
}

/// An open safetensors file, whose arrays are read one at a time.
pub struct SafetensorsReader {
    file: Mutex<File>,
    path: PathBuf,
    header: Metadata,
    data_start: u64,
}

impl SafetensorsReader {
    /// Opens the file, and checks its header against its length.
    pub fn open(path: impl AsRef<Path>) -> Result<SafetensorsReader> {
        let (path, task) = (path.as_ref().to_owned(), Task::new("open", path.as_ref()));
        let (mut file, metadata) = task.open(&path)?;
        let (header, data_start) = read_header(&mut file, metadata.len()).map_err(|error| task.failed(error))?;
        Ok(SafetensorsReader { file: Mutex::new(file), path, header, data_start })
    }

    /// The names of its arrays, in the order of their data.
    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// The text that was saved beside the arrays.
    pub fn metadata(&self) -> BTreeMap<String, String> {
        self.header.metadata().clone().into_iter().flatten().collect()
    }

    /// The element type and the shape of one array.
    pub fn header(&self, name: &str) -> Result<ArrayHeader> {
        let info = self.info(name, &Task::loading(name, &self.path))?;
        let foreign = || ArrayHeader { element: info.dtype.to_string(), shape: info.shape.clone() };
        Ok(as_npy(info).map_or_else(foreign, ArrayHeader::of))
    }

    /// Reads one array, which must have this type and rank.
    #[track_caller]
    pub fn load<T: Element, const N: usize>(&self, dev: &Device, name: &str) -> Result<GpuArray<T, N>> {
        self.load_as(dev, name, Wanted::exactly::<T, N>())
    }

    /// Reads one array of any real type or of `bool`, and converts each element as [`cast`](Expr::cast) does.
    #[track_caller]
    pub fn load_cast<T: Number, const N: usize>(&self, dev: &Device, name: &str) -> Result<GpuArray<T, N>> {
        self.load_as(dev, name, Wanted::cast::<T, N>())
    }

    fn info(&self, name: &str, task: &Task) -> Result<&TensorInfo> {
        self.header.info(name).ok_or_else(|| task.not_among(&self.names()))
    }

    fn load_as<T: Element, const N: usize>(&self, dev: &Device, name: &str, wanted: Wanted) -> Result<GpuArray<T, N>> {
        let task = Task::loading(name, &self.path);
        let info = self.info(name, &task)?;
        let foreign = || task.message(format!("it holds {}, which is not an element type", info.dtype));
        let header = as_npy(info).ok_or_else(|| Error::ElementMismatch { message: foreign() })?;
        let (mut file, start) = (lock(&self.file), self.data_start + info.data_offsets.0 as u64);
        file.seek(SeekFrom::Start(start)).map_err(|error| task.failed(error))?;
        let (shape, storage) = Source { reader: &mut *file, len: None }.load_after(&header, dev, wanted, &task)?;
        Ok(GpuArray::from_storage(dev.clone(), shape, storage))
    }
}

impl fmt::Debug for SafetensorsReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SafetensorsReader").field(&self.path).field(&self.names()).finish()
    }
}

/// Writes an array's bytes.
type WriteData = Box<dyn Fn(&mut dyn Write, &Task) -> Result<()> + Send>;

/// Writes arrays to a safetensors file.
///
/// The header comes first and lists them all, so they stay on their devices until [`finish`](SafetensorsWriter::finish). That
/// replaces the file in one step.
#[must_use = "nothing is saved until `finish` is called"]
pub struct SafetensorsWriter {
    file: Replacement,
    path: PathBuf,
    names: BTreeSet<String>,
    /// Each array's offsets count from its own start.
    arrays: Vec<(String, TensorInfo, WriteData)>,
    metadata: BTreeMap<String, String>,
}

impl SafetensorsWriter {
    /// Starts a file with no arrays.
    pub fn create(path: impl AsRef<Path>) -> Result<SafetensorsWriter> {
        let path = path.as_ref().to_owned();
        let file = Replacement::of(&path).map_err(|error| Task::new("save", &path).failed(error))?;
        Ok(SafetensorsWriter { file, path, names: BTreeSet::new(), arrays: Vec::new(), metadata: BTreeMap::new() })
    }

    /// Computes an array, and keeps its present values to be saved under a name that is new to the file.
    #[track_caller]
    pub fn add<T: Element, const N: usize, C: Context>(&mut self, name: &str, array: &Expr<T, N, C>) -> Result<()> {
        let (task, (item, item_axes)) = (Task::new(&format!("save `{name}` in"), &self.path), unwrapped(T::TYPE));
        if name == METADATA || self.names.contains(name) {
            return Err(task.failed(io::Error::new(ErrorKind::InvalidInput, "that name is taken")));
        }
        let Some((dtype, _)) = types().into_iter().find(|(_, ty)| *ty == item) else {
            let what = format!("safetensors has no type for `{}`", Signature::of(T::TYPE));
            return Err(Error::ElementMismatch { message: task.message(what) });
        };
        let array = array.eval()?;
        let (shape, bytes) = ([&array.shape()[..], &item_axes].concat(), array.len() * T::TYPE.size());
        let write = move |out: &mut dyn Write, task: &Task| Contents::of(&array, task)?.write_data(out, task);
        self.names.insert(name.to_owned());
        self.arrays.push((name.to_owned(), TensorInfo { dtype, shape, data_offsets: (0, bytes) }, Box::new(write)));
        Ok(())
    }

    /// Sets some text to be saved beside the arrays, such as `("format", "pt")`.
    pub fn set_metadata(&mut self, key: &str, value: &str) {
        self.metadata.insert(key.to_owned(), value.to_owned());
    }

    /// Writes the file, and puts it at its path.
    pub fn finish(mut self) -> Result<()> {
        let task = Task::new("save", &self.path);
        // With the widest elements first, every array is aligned.
        self.arrays.sort_by_key(|(_, info, _)| Reverse(info.dtype.bitsize()));
        let header = self.header().map_err(|error| task.failed(error))?;
        self.file.write_all(&header).map_err(|error| task.failed(error))?;
        self.arrays.iter().try_for_each(|(.., write)| write(&mut self.file, &task))?;
        self.file.commit().map_err(|error| task.failed(error))
    }

    fn header(&self) -> io::Result<Vec<u8>> {
        let placed = self.arrays.iter().scan(0, |end, (name, info, _)| {
            let start = std::mem::replace(end, *end + info.data_offsets.1);
            Some((name.clone(), TensorInfo { data_offsets: (start, *end), ..info.clone() }))
        });
        let metadata = (!self.metadata.is_empty()).then(|| self.metadata.clone().into_iter().collect());
        let mut text = serde_json::to_vec(&Metadata::new(metadata, placed.collect()).map_err(io::Error::other)?)?;
        text.resize(text.len().next_multiple_of(8), b' ');
        match text.len() as u64 {
            len @ ..=MAX_HEADER_BYTES => Ok([&len.to_le_bytes()[..], &text].concat()),
            len => Err(invalid(format!("its header would have {len} bytes, and the limit is {MAX_HEADER_BYTES}"))),
        }
    }
}

impl fmt::Debug for SafetensorsWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SafetensorsWriter").field(&self.path).field(&self.names).finish()
    }
}
