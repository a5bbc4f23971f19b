//! Wakes the tasks that await reads.
//!
//! An executor may poll a task inside `wake`, and the task may then wait for another read. So no thread that makes
//! reads calls `wake`, and no wake queues behind another: each goes to an idle thread, or to a new one.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::task::Waker;
use std::thread;

use crate::lock;

static IDLE: Mutex<Vec<Sender<Waker>>> = Mutex::new(Vec::new());

fn wake_here(waker: Waker) {
    panic::catch_unwind(AssertUnwindSafe(|| waker.wake())).ok();
}

fn spawn() -> Option<Sender<Waker>> {
    let (sender, wakers) = mpsc::channel();
    let own = sender.clone();
    let serve = move |waker| {
        wake_here(waker);
        lock(&IDLE).push(own.clone());
    };
    let thread = thread::Builder::new().name("gpuarray-wake".to_owned());
    thread.spawn(move || wakers.into_iter().for_each(serve)).ok().map(|_| sender)
}

pub fn wake_elsewhere(waker: Waker) {
    let idle = lock(&IDLE).pop();
    match idle.or_else(spawn) {
        Some(sender) => sender.send(waker).expect("a waking thread never ends"),
        None => wake_here(waker),
    }
}
