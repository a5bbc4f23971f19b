//! Builds each kernel once: in a process, and through the disk cache across processes.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use gpuarray_core::__backend::{Process, lock};
use gpuarray_core::{Device, Result};
use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::cache::Cache;
use crate::commands::KernelKey;
use crate::{Driver, Program, Source, Target};

/// The kernels that a device keeps loaded, beside those that a kept plan still uses.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
/// A compiler's recursion needs more than the 2 MiB that Rust gives a thread.
pub const COMPILER_STACK: usize = 16 << 20;

/// A kernel that is ready to launch.
pub struct Compiled {
    handle: Box<dyn Any + Send + Sync>,
    pub(crate) name: &'static str,
    pub(crate) max_group: usize,
    pub(crate) required_group: Option<[usize; 3]>,
    /// Whether a user wrote it, in Rust or as text, and chose its groups.
    pub is_users: bool,
    /// Whether its parameters are the user's own too.
    pub is_from_text: bool,
    built_in: Process,
}

impl Compiled {
    /// The driver's handle, as the type that the driver made it.
    #[inline]
    pub fn handle<H: 'static>(&self) -> &H {
        self.handle.downcast_ref().expect("a kernel stays with its own backend")
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        // A forked child must leave its parent's driver alone.
        if self.built_in.has_forked() {
            std::mem::forget(std::mem::replace(&mut self.handle, Box::new(())));
        }
    }
}

/// Has its own lock, so that compiling one kernel holds up only the threads that want that one.
#[derive(Default)]
struct Entry {
    built: OnceLock<Arc<Compiled>>,
    building: Mutex<()>,
}

/// The kernels of one device.
pub struct KernelCache {
    loaded: Mutex<LruCache<KernelKey, Arc<Entry>, FxBuildHasher>>,
    on_disk: Option<Cache>,
}

/// Whether a user's kernel may depend on files, which the cache would not see change.
fn may_read_files(source: &Source) -> bool {
    let names_file = |option: &String| ["include", "imacros", "optf", "-file"].iter().any(|word| option.contains(word));
    source
        .from_user
        .as_ref()
        .is_some_and(|(_, options)| source.text.contains("include") || options.iter().any(names_file))
}

/// What builds kernels for one device.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub driver: &'a dyn Driver,
    pub device: &'a Device,
    pub target: &'a Target,
}

impl KernelCache {
    pub fn new() -> KernelCache {
        KernelCache {
            loaded: Mutex::new(LruCache::with_hasher(CAPACITY, FxBuildHasher)),
            on_disk: Cache::from_environment(),
        }
    }

    #[inline]
    pub fn find(&self, key: &KernelKey) -> Option<Arc<Compiled>> {
        lock(&self.loaded).get(key)?.built.get().cloned()
    }

    /// Builds kernels side by side, on as many threads as there are cores.
    pub fn build_all(&self, keys: &[&KernelKey], builder: Builder) -> Result<Vec<Arc<Compiled>>> {
        let (next, built) = (AtomicUsize::new(0), keys.iter().map(|_| OnceLock::new()).collect::<Vec<_>>());
        let work = || {
            while let Some((key, result)) = keys.iter().zip(&built).nth(next.fetch_add(1, Relaxed)) {
                result.get_or_init(|| self.build(key, builder));
            }
        };
        let helpers =
            if keys.len() > 1 { thread::available_parallelism().map_or(1, usize::from).min(keys.len()) - 1 } else { 0 };
        let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        thread::scope(|scope| {
            for _ in 0..helpers {
                // If no thread can be had, this one does that share too.
                let helper = thread::Builder::new().name("gpuarray-compile".into()).stack_size(COMPILER_STACK);
                let _ = helper
                    .spawn_scoped(scope, || tracing::dispatcher::with_default(&subscriber, || span.in_scope(work)));
            }
            work();
        });
        built.into_iter().map(|result| result.into_inner().expect("every kernel was taken")).collect()
    }

    pub fn build(&self, key: &KernelKey, builder: Builder) -> Result<Arc<Compiled>> {
        let (entry, evicted) = {
            let mut loaded = lock(&self.loaded);
            let evicted = if loaded.contains(key) { None } else { loaded.push(key.clone(), Arc::default()) };
            (loaded.get(key).expect("it was just added").clone(), evicted)
        };
        // Unloading a kernel may wait for the device, and so is not done under the lock.
        drop(evicted);
        let _turn = lock(&entry.building);
        if let Some(compiled) = entry.built.get() {
            return Ok(compiled.clone());
        }
        let source = key.source(builder.target)?;
        let _span = tracing::info_span!("compile", kernel = source.entry).entered();
        let Program { handle, max_group, required_group } = self.load_or_compile(&source, builder)?;
        let (is_from_text, is_in_rust) = (matches!(key, KernelKey::FromText(_)), matches!(key, KernelKey::InRust(_)));
        let (is_users, built_in) = (is_from_text || is_in_rust, Process::current());
        let compiled =
            Compiled { handle, name: key.name(), max_group, required_group, is_users, is_from_text, built_in };
        Ok(entry.built.get_or_init(|| Arc::new(compiled)).clone())
    }

    /// Loads a kernel from the disk cache, or else compiles it and leaves it there.
    fn load_or_compile(&self, source: &Source, Builder { driver, device, .. }: Builder) -> Result<Program> {
        let cache = self.on_disk.as_ref().filter(|_| !may_read_files(source));
        let entry = cache.map(|cache| cache.entry(&[&driver.cache_key(source), &source.text]));
        // An image that the driver refuses is a miss like any other.
        if let Some(Ok(loaded)) = entry.as_ref().and_then(|entry| entry.read()).map(|image| driver.load(source, &image))
        {
            device.count_cache_hit();
            return Ok(loaded);
        }
        // Some drivers do much of their work again for an image, so none is asked for that cannot be kept.
        let compiled = driver.compile(source, entry.and_then(|entry| entry.draft()), !device.is_profiled())?;
        device.count_compile();
        Ok(compiled)
    }
}
