//! Waits for the background work before the process ends, since a driver or a compiler that is torn down in the middle of a
//! call may crash. Windows needs none of this: it stops all other threads first.

use std::cell::Cell;
use std::sync::Mutex;

use gpuarray_core::__backend::{Process, lock};

use crate::background::Background;

static ALL: Mutex<Vec<&'static Background>> = Mutex::new(Vec::new());

/// The locals of the thread that ends the process are dropped before any exit handler runs, even one that a library
/// registers in the middle of a call.
struct Guard(Cell<Option<Process>>);

thread_local! {
    static GUARD: Guard = const { Guard(Cell::new(None)) };
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.0.get().is_some_and(|process| !process.has_forked()) {
            all().into_iter().for_each(Background::finish);
        }
    }
}

/// A forked child has none of the threads of its parent's devices.
fn all() -> Vec<&'static Background> {
    lock(&ALL).iter().copied().filter(|it| !it.process.has_forked()).collect()
}

/// Has this thread wait, when it ends, for the work that it may have started.
pub fn guard_thread() {
    if !cfg!(windows) {
        let _ = GUARD.try_with(|guard| guard.0.set(Some(Process::current())));
    }
}

/// Has any thread that ends the process wait, ahead of the exit handlers that have been registered so far.
pub fn guard_process(background: &'static Background) {
    extern "C" fn finish_all() {
        for background in all() {
            background.launches.close();
            background.finish();
        }
    }
    let mut all = lock(&ALL);
    if !all.iter().any(|known| std::ptr::eq(*known, background)) {
        all.push(background);
    }
    if !cfg!(windows) {
        // SAFETY: the handler takes no argument, and does not unwind.
        unsafe { libc::atexit(finish_all) };
    }
}
