//! Notices that the process has forked. A child has its parent's memory, but none of its other threads.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::Duration;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A process, as told from the children that it forks.
#[derive(Clone, Copy, PartialEq)]
pub struct Process(u32);

impl Process {
    /// This one. Forks are noticed from the first call on.
    pub fn current() -> Process {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Relaxed);
            }
            static WATCH: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only adds to an atomic, which is safe in a child.
            WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        }
        Process(FORKS.load(Relaxed))
    }

    /// Whether this code runs in a child of it.
    #[inline]
    pub fn has_forked(self) -> bool {
        self.0 != FORKS.load(Relaxed)
    }

    /// Fails in a child of the process that started the driver of `what`.
    pub fn check_driver(self, what: &str) -> Result<(), String> {
        let advice =
            "start the child as a new program (`spawn` in Python's `multiprocessing`), or fork before any use of it";
        match self.has_forked() {
            true => Err(format!("the driver of {what} was started before this process forked; {advice}")),
            false => Ok(()),
        }
    }
}

/// Whether this process was forked from one that had used gpuarray.
#[inline]
pub fn is_forked_child() -> bool {
    Process(0).has_forked()
}

/// Takes a lock in a forked child, where the thread that holds it may have been left behind.
#[cold]
fn lock_in_child<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    const PATIENCE: u32 = 60_000;
    for _ in 0..PATIENCE {
        match mutex.try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::Poisoned(poisoned)) => return poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
        }
    }
    panic!("this process forked while another thread was inside gpuarray, so a lock will never be freed")
}

/// Locks data that a panic on another thread cannot have left half-changed.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    if is_forked_child() {
        return lock_in_child(mutex);
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
