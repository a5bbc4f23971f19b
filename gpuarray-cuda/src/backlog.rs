//! Launches that a thread of our own submits, in order, while the program goes on.
//!
//! The driver takes 3 us over a launch, which is longer than it takes to build most statements, so a quick run of small
//! ones goes up to twice as fast with the two on separate cores. A launch can also wait here for its kernel to compile, so
//! that the kernels of later statements compile beside it. Any other use of the stream must [`drain`](Backlog::drain) first.

use std::hint::spin_loop;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use gpuarray_core::__backend::lock;
use gpuarray_core::{Error, Result};

/// The launches that may be waiting. It takes the driver 3 ms to catch up with so many.
const CAPACITY: u64 = 1024;
/// The thread is woken when this many launches come within `IDLE`, and sleeps again when none has come for that long.
const RUN: u32 = 32;
const IDLE: Duration = Duration::from_millis(1);
/// How long a caller spins for the thread to catch up, and how long it then sleeps at a time.
const SPIN: Duration = Duration::from_micros(200);
const NAP: Duration = Duration::from_micros(50);

/// Has cache lines to itself, since another core's writes nearby would slow every use.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// How quickly launches have been coming.
struct Pace {
    /// Rises with each launch, and falls faster with each wait, since a launch that is waited for at once gains nothing.
    score: u32,
    launches: u32,
    since: Instant,
}

pub struct Backlog<T> {
    submit: Box<dyn Fn(T) -> Result<()> + Send + Sync>,
    /// The way to the thread, if one could be started. `None` only wakes it.
    sender: OnceLock<Option<SyncSender<Option<T>>>>,
    is_closed: AtomicBool,
    is_awake: AtomicBool,
    /// The calls that made the launches have returned, so the first to fail loses the device.
    failure: OnceLock<Error>,
    pace: Padded<Mutex<Pace>>,
    pushed: Padded<AtomicU64>,
    submitted: Padded<AtomicU64>,
}

impl<T: Send + 'static> Backlog<T> {
    pub fn new(submit: impl Fn(T) -> Result<()> + Send + Sync + 'static) -> Backlog<T> {
        Backlog {
            submit: Box::new(submit),
            sender: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            is_awake: AtomicBool::new(false),
            failure: OnceLock::new(),
            pace: Padded(Mutex::new(Pace { score: 0, launches: 0, since: Instant::now() })),
            pushed: Padded::default(),
            submitted: Padded::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.is_closed.load(SeqCst)
    }

    /// From now on, a launch reaches the driver before its call returns.
    pub fn close(&self) {
        self.is_closed.store(true, SeqCst);
        // The next call reports a failure.
        let _ = self.drain();
    }

    /// Notes a launch, and says whether it is better pushed than submitted by the caller.
    #[inline]
    pub fn wants(&'static self, is_compiled: bool) -> bool {
        self.is_open()
            && (self.is_brisk() || !is_compiled || self.submitted.0.load(Relaxed) < self.pushed.0.load(Relaxed))
            && self.sender().is_some()
    }

    /// Notes that the host has waited for the device.
    pub fn note_wait(&self) {
        let mut pace = lock(&self.pace.0);
        pace.score = pace.score.saturating_sub(2);
    }

    /// Whether launches are coming quickly and the thread is ready for them. It is woken if it is not.
    #[inline]
    fn is_brisk(&'static self) -> bool {
        let mut pace = lock(&self.pace.0);
        pace.score = (pace.score + 1).min(RUN);
        let is_worthwhile = pace.score > RUN / 2;
        if self.is_awake.load(Relaxed) {
            return is_worthwhile;
        }
        pace.launches = (pace.launches + 1) % RUN;
        if pace.launches == 0 && std::mem::replace(&mut pace.since, Instant::now()).elapsed() < IDLE && is_worthwhile {
            self.sender().map(|sender| sender.send(None));
        }
        false
    }

    /// Queues a launch that it [`wants`](Backlog::wants).
    #[inline]
    pub fn push(&'static self, launch: T) -> Result<()> {
        let number = self.pushed.0.fetch_add(1, SeqCst);
        self.sender().and_then(|sender| sender.send(Some(launch)).ok()).expect("the thread never ends");
        if !self.is_open() {
            return self.drain();
        }
        // A caller that waited in the channel would cost the thread a system call for each launch.
        if number.is_multiple_of(CAPACITY / 2) {
            self.wait_until(number.saturating_sub(CAPACITY / 2), Duration::ZERO);
        }
        self.check()
    }

    /// Waits until the driver has every launch that was pushed before this call.
    #[inline]
    pub fn drain(&self) -> Result<()> {
        self.wait_until(self.pushed.0.load(SeqCst), SPIN);
        self.check()
    }

    #[inline]
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    #[inline]
    fn wait_until(&self, launches: u64, spin: Duration) {
        let mut start = None;
        while self.submitted.0.load(Acquire) < launches {
            if start.get_or_insert_with(Instant::now).elapsed() < spin { spin_loop() } else { thread::sleep(NAP) }
        }
    }

    #[inline]
    fn sender(&'static self) -> Option<&'static SyncSender<Option<T>>> {
        let start = || {
            let (sender, launches) = mpsc::sync_channel(2 * CAPACITY as usize);
            let thread =
                thread::Builder::new().name("gpuarray-launch".into()).stack_size(gpuarray_kernels::COMPILER_STACK);
            thread.spawn(move || self.serve(&launches)).ok().map(|_| sender)
        };
        self.sender.get_or_init(start).as_ref()
    }

    fn serve(&self, launches: &Receiver<Option<T>>) {
        for first in launches {
            self.is_awake.store(true, Relaxed);
            let mut next = Some(first);
            while let Some(message) = next {
                message.into_iter().for_each(|launch| self.submit_one(launch));
                let start = Instant::now();
                let attempts = std::iter::repeat_with(|| launches.try_recv().inspect_err(|_| spin_loop()).ok());
                next = attempts.take_while(|message| message.is_some() || start.elapsed() < IDLE).flatten().next();
            }
            self.is_awake.store(false, Relaxed);
        }
    }

    fn submit_one(&self, launch: T) {
        if self.failure.get().is_none() {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| (self.submit)(launch)));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::device_lost("the launching thread panicked"))) {
                self.failure.get_or_init(|| match error {
                    Error::DeviceLost { .. } => error,
                    _ => Error::device_lost(format!("an earlier call's kernel could not be launched: {error}")),
                });
            }
        }
        self.submitted.0.fetch_add(1, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// A backlog that lists what it submits, and fails on `u64::MAX`.
    fn listing() -> (&'static Backlog<u64>, Arc<Mutex<Vec<u64>>>) {
        let list = Arc::<Mutex<Vec<u64>>>::default();
        let theirs = list.clone();
        let submit = move |number| match number {
            u64::MAX => Err(Error::limit("no room")),
            _ => {
                lock(&theirs).push(number);
                Ok(())
            }
        };
        (Box::leak(Box::new(Backlog::new(submit))), list)
    }

    #[test]
    fn each_threads_launches_are_submitted_in_order_whichever_way_they_go() {
        const EACH: u64 = 3 * CAPACITY;
        let (backlog, list) = listing();
        let launch_all = |thread: u64| {
            for number in thread * EACH..(thread + 1) * EACH {
                if number % 700 != 0 && backlog.wants(number % 300 != 0) {
                    backlog.push(number).unwrap();
                } else {
                    backlog.drain().unwrap();
                    lock(&list).push(number);
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|thread| drop(scope.spawn(move || launch_all(thread)))));
        backlog.drain().unwrap();
        let mut list = lock(&list).clone();
        list.sort_by_key(|number| number / EACH);
        assert_eq!(list, Vec::from_iter(0..3 * EACH));
    }

    #[test]
    fn launches_that_are_each_waited_for_stay_on_the_callers_thread() {
        let (backlog, _) = listing();
        for _ in 0..10 * RUN {
            assert!(!backlog.wants(true));
            backlog.note_wait();
        }
        assert!(backlog.sender.get().is_none());
    }

    #[test]
    fn closing_submits_what_is_waiting_and_wants_no_more() {
        let (backlog, list) = listing();
        assert!(backlog.wants(false));
        backlog.push(7).unwrap();
        backlog.close();
        assert_eq!(*lock(&list), [7]);
        assert!(!backlog.wants(false));
    }

    #[test]
    fn a_failed_launch_loses_the_device_and_no_later_one_is_submitted() {
        let (backlog, list) = listing();
        for number in [1, u64::MAX, 2] {
            let _ = backlog.push(number);
        }
        let error = backlog.drain().unwrap_err();
        assert!(matches!(error, Error::DeviceLost { .. }) && error.to_string().contains("no room"), "{error}");
        assert_eq!(*lock(&list), [1]);
    }
}
