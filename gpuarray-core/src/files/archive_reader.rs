//! Reads `.npz` files, which are zip archives of `.npy` files.
//!
//! Each `load_npz` opens the archive anew, so the directories of the last few are kept. Otherwise loading every array would
//! take time in the square of their number.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder};
use rustc_hash::FxHashMap;

use super::header::{ArrayHeader, Header, MAGIC};
use super::load::{Source, Wanted};
use super::{SUFFIX, Task, invalid};
use crate::device::Recent;
use crate::{Device, Element, GpuArray, Number, Result, lock};

/// Deflate needs at least two bits to repeat 258 bytes.
const MAX_INFLATION: u64 = 1032;

struct Member {
    file: Vec<u8>,
    name: String,
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
}

/// The arrays of an archive.
struct Directory {
    members: Vec<Member>,
    by_name: FxHashMap<String, usize>,
}

/// A file's path, length and time of writing.
type Version = (PathBuf, u64, Option<SystemTime>);

static DIRECTORIES: LazyLock<Mutex<Recent<Version, Arc<Directory>>>> = LazyLock::new(Mutex::default);

struct Archive {
    zip: ZipArchive<FileReader>,
    version: Version,
}

impl Archive {
    fn open(path: &Path, task: &Task) -> Result<Archive> {
        let (file, metadata) = task.open(path)?;
        let zip = ZipArchive::from_file(file, &mut vec![0; rawzip::RECOMMENDED_BUFFER_SIZE]);
        let version = (path.to_owned(), metadata.len(), metadata.modified().ok());
        Ok(Archive { zip: zip.map_err(|error| task.zip_failed(error))?, version })
    }

    /// NumPy gives each array's file a suffix. Other writers may not, so any other file is known by how it starts.
    fn read_directory(&self, task: &Task) -> Result<Directory> {
        let (mut buffer, mut members) = (vec![0; rawzip::RECOMMENDED_BUFFER_SIZE], Vec::new());
        let mut entries = self.zip.entries(&mut buffer);
        while let Some(entry) = entries.next_entry().map_err(|error| task.zip_failed(error))? {
            let file = entry.file_path().as_bytes().to_vec();
            let text = String::from_utf8_lossy(&file);
            let name = text.strip_suffix(SUFFIX).unwrap_or(&text).to_owned();
            let (place, method) = (entry.wayfinder(), entry.compression_method());
            let member = Member { file, name, place, method, is_encrypted: entry.flags().is_encrypted() };
            if member.file.ends_with(SUFFIX.as_bytes()) || self.starts_as_an_array(&member, task) {
                members.push(member);
            }
        }
        // As in NumPy, the last of a name counts.
        let by_name = members.iter().enumerate().map(|(k, member)| (member.name.clone(), k)).collect();
        Ok(Directory { members, by_name })
    }

    fn starts_as_an_array(&self, member: &Member, task: &Task) -> bool {
        let mut start = [0; MAGIC.len()];
        self.read(member, task, |source| Ok(source.reader.read_exact(&mut start).is_ok())) == Ok(true) && start == MAGIC
    }

    /// Whether the member that a kept directory lists is still where it was.
    fn still_has(&self, member: &Member) -> bool {
        let mut buffer = vec![0; 2 * usize::from(u16::MAX)];
        let entry = self.zip.get_entry(member.place);
        entry.is_ok_and(|entry| {
            entry.local_header(&mut buffer).is_ok_and(|local| local.file_path().as_bytes() == member.file)
        })
    }

    /// Calls `read` on a member's contents. Reading them to their end checks them against the archive's checksum.
    fn read<R>(&self, member: &Member, task: &Task, read: impl FnOnce(Source) -> Result<R>) -> Result<R> {
        let entry = self.zip.get_entry(member.place).map_err(|error| task.zip_failed(error))?;
        // Memory is allocated on the word of these sizes, long before the checksum can show them to be wrong.
        let (packed, len) = (member.place.compressed_size_hint(), member.place.uncompressed_size_hint());
        let (reader, inflation): (Box<dyn Read>, _) = match member.method {
            _ if member.is_encrypted => return Err(task.failed(invalid("it is encrypted"))),
            CompressionMethod::STORE => (Box::new(entry.reader()), 1),
            CompressionMethod::DEFLATE => (Box::new(DeflateDecoder::new(entry.reader())), MAX_INFLATION),
            other => {
                return Err(task.failed(invalid(format!("it is compressed by {other}, and not by NumPy's deflate"))));
            }
        };
        if len > packed.min(self.zip.end_offset()).saturating_mul(inflation) {
            return Err(
                task.failed(invalid(format!("it is cut short: the archive cannot hold the {len} bytes it lists")))
            );
        }
        read(Source { reader: &mut entry.verifying_reader(reader), len: Some(len) })
    }

    /// The same, and reads whatever `load` leaves.
    fn read_whole<R>(&self, member: &Member, task: &Task, load: impl FnOnce(Source) -> Result<R>) -> Result<R> {
        self.read(member, task, |Source { reader, len }| {
            let loaded = load(Source { reader, len })?;
            io::copy(reader, &mut io::sink()).map_err(|error| task.failed(error))?;
            Ok(loaded)
        })
    }
}

impl Directory {
    /// As in NumPy, the name may be its file's.
    fn find(&self, name: &str) -> Option<&Member> {
        let number = self.by_name.get(name).or_else(|| self.by_name.get(name.strip_suffix(SUFFIX)?));
        number.map(|&k| &self.members[k])
    }

    fn member(&self, name: &str, task: &Task) -> Result<&Member> {
        self.find(name).ok_or_else(|| task.not_among(&self.names()))
    }

    fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }
}

/// A NumPy `.npz` archive, compressed or not, that is opened once for many of its arrays.
pub struct NpzReader {
    archive: Archive,
    directory: Directory,
}

impl NpzReader {
    /// Opens the archive, and reads its list of arrays.
    pub fn open(path: impl AsRef<Path>) -> Result<NpzReader> {
        let task = Task::new("open", path.as_ref());
        let archive = Archive::open(path.as_ref(), &task)?;
        Ok(NpzReader { directory: archive.read_directory(&task)?, archive })
    }

    /// The names of its arrays, in its own order.
    pub fn names(&self) -> Vec<String> {
        self.directory.names()
    }

    /// The element type and the shape of one array. Its data are not read.
    pub fn header(&self, name: &str) -> Result<ArrayHeader> {
        let task = self.task(name);
        let read = |source: Source| Header::read(source.reader).map_err(|error| task.failed(error));
        self.archive.read(self.directory.member(name, &task)?, &task, read).map(ArrayHeader::of)
    }

    /// Reads one array, as [`GpuArray::load_npy`] would.
    #[track_caller]
    pub fn load<T: Element, const N: usize>(&self, dev: &Device, name: &str) -> Result<GpuArray<T, N>> {
        self.load_as(dev, name, Wanted::exactly::<T, N>())
    }

    /// Reads one array, as [`GpuArray::load_npy_cast`] would.
    #[track_caller]
    pub fn load_cast<T: Number, const N: usize>(&self, dev: &Device, name: &str) -> Result<GpuArray<T, N>> {
        self.load_as(dev, name, Wanted::cast::<T, N>())
    }

    fn load_as<T: Element, const N: usize>(&self, dev: &Device, name: &str, wanted: Wanted) -> Result<GpuArray<T, N>> {
        let (shape, storage) = self.with(name, |source, task| source.load(dev, wanted, task))?;
        Ok(GpuArray::from_storage(dev.clone(), shape, storage))
    }

    /// Calls `load` on one array's file, and checks that against the archive's checksum.
    pub(super) fn with<R>(&self, name: &str, load: impl FnOnce(Source, &Task) -> Result<R>) -> Result<R> {
        let task = self.task(name);
        self.archive.read_whole(self.directory.member(name, &task)?, &task, |source| load(source, &task))
    }

    fn task(&self, name: &str) -> Task {
        Task::loading(name, &self.archive.version.0)
    }
}

impl fmt::Debug for NpzReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NpzReader").field(&self.archive.version.0).field(&self.names()).finish()
    }
}

/// The names of the arrays in a NumPy `.npz` archive, in its own order, as
/// [`GpuArray::load_npz`](crate::GpuArray::load_npz) takes them.
pub fn npz_names(path: impl AsRef<Path>) -> Result<Vec<String>> {
    NpzReader::open(path).map(|archive| archive.names())
}

/// As [`NpzReader::with`], for an archive that is opened for this call alone.
pub(super) fn with_entry<R>(path: &Path, name: &str, task: &Task, load: impl Fn(Source) -> Result<R>) -> Result<R> {
    let archive = Archive::open(path, task)?;
    // A file can be rewritten with no change to its length or time, so only a success through a kept directory counts.
    let kept = lock(&DIRECTORIES).get(&archive.version).cloned();
    if let Some(member) = kept.as_ref().and_then(|kept| kept.find(name))
        && archive.still_has(member)
        && let Ok(loaded) = archive.read_whole(member, task, &load)
    {
        return Ok(loaded);
    }
    let directory = Arc::new(archive.read_directory(task)?);
    lock(&DIRECTORIES).insert(archive.version.clone(), directory.clone());
    archive.read_whole(directory.member(name, task)?, task, load)
}
