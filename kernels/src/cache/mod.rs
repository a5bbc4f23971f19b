//! Keeps compiled kernels on disk, for later processes.
//!
//! An entry is one file, named by the hash of all that it depends on, which holds an image and then a
//! checksum. It appears by a rename, so processes need no lock. Nothing here is ever an error: what cannot
//! be read is a miss, and what cannot be written is not kept.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use etcetera::BaseStrategy;
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

/// The cache is this many folders, each bounded alone, so that adding an entry looks at few others.
const SHARDS: u8 = 16;
const MAX_BYTES: u64 = 256 << 20;
/// What a file takes of a disk at the least, which also bounds how many there are.
const DISK_BLOCK: u64 = 4096;
const CHECKSUM_BYTES: usize = 16;
const DRAFT_PREFIX: &str = "draft-";
/// A draft this old belongs to a process that was killed. An entry this old is dated again when it is used.
const STALE: Duration = Duration::from_secs(60 * 60);

/// The folder of compiled kernels.
#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    shard_bytes: u64,
}

impl Cache {
    /// The cache in `GPUARRAY_CACHE_DIR`, or else in the platform's folder for caches.
    pub fn from_environment() -> Option<Cache> {
        let root = match std::env::var_os("GPUARRAY_CACHE_DIR").filter(|root| !root.is_empty()) {
            Some(root) => std::path::absolute(root).ok()?,
            None => etcetera::base_strategy::choose_native_strategy().ok()?.cache_dir().join("gpuarray"),
        };
        Some(Cache::under(&root, MAX_BYTES))
    }

    /// It keeps to a folder of its own, so `root` may hold other things, and other users' caches.
    fn under(root: &Path, bytes: u64) -> Cache {
        Cache { folder: root.join(private::folder_name()), shard_bytes: bytes / u64::from(SHARDS) }
    }

    /// The entry for whatever depends on `key`, and on nothing else.
    pub fn entry(&self, key: &[&str]) -> Entry {
        let hash = XxHash3_128::oneshot(key.join("\0").as_bytes());
        let shard = self.folder.join(format!("{:x}", hash as u8 % SHARDS));
        Entry { cache: self.clone(), path: shard.join(format!("{hash:032x}")), shard, hash }
    }
}

pub struct Entry {
    cache: Cache,
    shard: PathBuf,
    path: PathBuf,
    hash: u128,
}

fn is_stale(metadata: &Metadata) -> bool {
    metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > STALE))
}

impl Entry {
    /// It takes in the key too, so that an entry under another's name is a miss.
    fn checksum(&self, image: &[u8]) -> [u8; CHECKSUM_BYTES] {
        (XxHash3_128::oneshot(image) ^ self.hash).to_le_bytes()
    }

    /// The image, if it is there, whole, and no other user can have written it.
    pub fn read(&self) -> Option<Vec<u8>> {
        // Opening anything but a file could wait for ever.
        let file = File::open(Some(&self.path).filter(|path| path.is_file())?).ok()?;
        let (metadata, mut image) = (file.metadata().ok().filter(private::is_own)?, Vec::new());
        (&file).take(self.cache.shard_bytes).read_to_end(&mut image).ok()?;
        let checksum = image.split_off(image.len().checked_sub(CHECKSUM_BYTES)?);
        if is_stale(&metadata) {
            file.set_modified(SystemTime::now()).ok();
        }
        (checksum == self.checksum(&image)).then_some(image)
    }

    /// A file for the image, if the cache can be written.
    pub fn draft(self) -> Option<Draft> {
        let start = || {
            for folder in [&self.cache.folder, &self.shard] {
                private::folders(DirBuilder::new().recursive(true)).create(folder)?;
                if !private::is_own(&fs::symlink_metadata(folder)?) {
                    return Err(io::Error::other("other users may write there"));
                }
            }
            NamedTempFile::with_prefix_in(DRAFT_PREFIX, &self.shard)
        };
        let file = start().inspect_err(|error| self.report(error)).ok()?;
        Some(Draft { entry: self, file })
    }

    fn report(&self, error: &io::Error) {
        tracing::info!(folder = %self.cache.folder.display(), %error, "a kernel was not kept in the disk cache");
    }

    /// Removes drafts that were left behind, and then the entries used longest ago until `bytes` more fit.
    fn make_room(&self, bytes: u64) -> io::Result<()> {
        let on_disk = |bytes: u64| bytes.max(1).next_multiple_of(DISK_BLOCK);
        let room = self.cache.shard_bytes.checked_sub(on_disk(bytes));
        let (room, mut entries) = (room.ok_or_else(|| io::Error::other("it is too large"))?, Vec::new());
        // Another process may be removing the same files.
        for (file, metadata) in
            fs::read_dir(&self.shard)?.flatten().filter_map(|file| Some((file.path(), file.metadata().ok()?)))
        {
            if !file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(DRAFT_PREFIX)) {
                entries.push((metadata.modified()?, on_disk(metadata.len()), file));
            } else if is_stale(&metadata) {
                fs::remove_file(file).ok();
            }
        }
        entries.sort_unstable();
        let mut kept = 0;
        for (_, size, file) in entries.into_iter().rev() {
            kept += size;
            if kept > room {
                fs::remove_file(file).ok();
            }
        }
        Ok(())
    }
}

/// An entry that is being written, which no process can see. Dropping it removes it.
pub struct Draft {
    entry: Entry,
    file: NamedTempFile,
}

impl Draft {
    /// Makes the entry. Nothing is synced: an entry that a power cut tears fails its checksum.
    pub fn commit(self, image: &[u8]) {
        let Draft { entry, mut file } = self;
        let write = || {
            entry.make_room((image.len() + CHECKSUM_BYTES) as u64)?;
            file.write_all(&[image, &entry.checksum(image)].concat())?;
            file.persist(&entry.path)?;
            Ok(())
        };
        write().unwrap_or_else(|error| entry.report(&error));
    }
}

/// An image is code that will run, so it must come from this user alone.
#[cfg(unix)]
mod private {
    use std::fs::{DirBuilder, Metadata};
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    pub fn folder_name() -> String {
        format!("kernels-{}", rustix::process::geteuid().as_raw())
    }

    pub fn folders(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder.mode(0o700)
    }

    pub fn is_own(metadata: &Metadata) -> bool {
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
    }
}

/// Files take their permissions from the folder above, and the platform's own is private.
#[cfg(not(unix))]
mod private {
    use std::fs::{DirBuilder, Metadata};

    pub fn folder_name() -> String {
        "kernels".to_owned()
    }

    pub fn folders(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder
    }

    pub fn is_own(_: &Metadata) -> bool {
        true
    }
}

#[cfg(test)]
mod tests;
