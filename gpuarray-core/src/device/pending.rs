//! Reads that go on while the program does.
//!
//! Each queue has a thread that makes its reads one after another, as ordinary blocking ones on a stream of
//! the thread's own. So the queue's later kernels run beside the copy, and filling the host's memory takes
//! none of the caller's time. A forked child has lost those threads, and makes its reads at once.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, thread};

use super::fault::pending_marks;
use super::waking::wake_elsewhere;
use super::{Device, Storage};
use crate::fork::is_forked_child;
use crate::{Error, Result, lock};

const THREAD_NAME: &str = "gpuarray-read";

thread_local! {
    static IS_WAITED_FOR: Cell<bool> = const { Cell::new(false) };
}

/// Whether any number of the program's threads may be blocked until this thread's present work is done. That work must
/// then not need those threads, or take on theirs.
pub fn is_waited_for() -> bool {
    IS_WAITED_FOR.get()
}

/// Makes [`is_waited_for`] true on this thread for as long as it lives.
pub(crate) struct WaitedFor(bool);

impl WaitedFor {
    #[inline]
    pub fn begin() -> WaitedFor {
        WaitedFor(IS_WAITED_FOR.replace(true))
    }
}

impl Drop for WaitedFor {
    #[inline]
    fn drop(&mut self) {
        IS_WAITED_FOR.set(self.0);
    }
}

/// Makes a read, and gives what is to be done once that has been counted.
type Job = Box<dyn FnOnce() -> Option<Arc<dyn Wake>> + Send>;

#[derive(Default)]
pub(super) struct Reader {
    /// The way to the thread, once there is one, and how many reads it has been sent.
    jobs: Mutex<(Option<Sender<Job>>, u64)>,
    finished: Mutex<u64>,
    progress: Condvar,
}

impl Reader {
    pub fn started(&self) -> u64 {
        lock(&self.jobs).1
    }

    pub fn has_finished(&self, reads: u64) -> bool {
        is_forked_child() || *lock(&self.finished) >= reads
    }

    pub fn wait_for(&self, reads: u64) {
        let waited = self.progress.wait_while(lock(&self.finished), |finished| *finished < reads && !is_forked_child());
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    /// Sends a job, and gives its number.
    fn start(&'static self, device: &Device, job: Job) -> Result<u64> {
        if is_forked_child() {
            job();
            return Ok(0);
        }
        let mut jobs = lock(&self.jobs);
        let sender = match &jobs.0 {
            Some(sender) => sender,
            None => jobs.0.insert(self.spawn(device)?),
        };
        sender.send(job).expect("the reading thread never ends");
        jobs.1 += 1;
        Ok(jobs.1)
    }

    fn spawn(&'static self, device: &Device) -> Result<Sender<Job>> {
        // It keeps the stream for good. A spare one may have a thread of its own, which that would waste.
        let (stream, (sender, jobs)) = (device.unused_stream()?, mpsc::channel::<Job>());
        let serve = move |job: Job| {
            let _waited_for = WaitedFor::begin();
            // A panic is passed on to whoever waits for that read, and must not strand the others.
            let waiter = panic::catch_unwind(AssertUnwindSafe(|| stream.scope(job)));
            *lock(&self.finished) += 1;
            self.progress.notify_all();
            if let Ok(Some(waiter)) = waiter {
                waiter.wake();
            }
        };
        let thread = thread::Builder::new().name(THREAD_NAME.to_owned());
        match thread.spawn(move || jobs.into_iter().for_each(serve)) {
            Ok(_) => Ok(sender),
            Err(error) => Err(Error::limit(format!("cannot start a thread for `read_async`: {error}"))),
        }
    }
}

/// The reads that a thread must wait for when it ends. A driver that is torn down in the middle of a copy
/// may crash, and the main thread's locals are dropped before that.
#[derive(Default)]
struct FinishAtExit(RefCell<Vec<(&'static Reader, u64)>>);

thread_local! {
    static FINISH_AT_EXIT: FinishAtExit = FinishAtExit::default();
}

impl FinishAtExit {
    fn add(&self, reader: &'static Reader, number: u64) {
        let mut latest = self.0.borrow_mut();
        latest.retain(|&(known, _)| !std::ptr::eq(known, reader));
        latest.push((reader, number));
    }
}

impl Drop for FinishAtExit {
    fn drop(&mut self) {
        self.0.get_mut().iter().for_each(|&(reader, number)| reader.wait_for(number));
    }
}

struct Delivery<T> {
    outcome: Option<thread::Result<Result<T>>>,
    waker: Option<Waker>,
}

trait Wake {
    fn wake(&self);
}

impl<T> Wake for Mutex<Delivery<T>> {
    fn wake(&self) {
        let waker = lock(self).waker.take();
        waker.into_iter().for_each(wake_elsewhere);
    }
}

/// A value that is on its way from a device, from [`read_async`](crate::Expr::read_async).
///
/// Take it with [`wait`](Pending::wait), or `.await` it on any executor. `{:?}` prints the value if it has
/// arrived, and never waits. Dropping this gives the read up.
#[must_use = "the value is lost unless it is waited for or awaited"]
pub struct Pending<T> {
    delivery: Arc<Mutex<Delivery<T>>>,
    reader: &'static Reader,
    number: u64,
}

impl<T: Send + 'static> Pending<T> {
    /// Has the current queue's thread call `read`.
    pub(crate) fn start(device: &Device, read: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Pending<T>> {
        let (delivery, reader) =
            (Arc::new(Mutex::new(Delivery { outcome: None, waker: None })), &device.queue().reader);
        let wanted = Arc::downgrade(&delivery);
        let job = move || {
            let delivery = wanted.upgrade()?;
            let outcome = panic::catch_unwind(AssertUnwindSafe(read));
            lock(&delivery).outcome = Some(outcome);
            Some(delivery as Arc<dyn Wake>)
        };
        let number = reader.start(device, Box::new(job))?;
        // Windows drops a thread's locals under a lock that new threads need, and stops all others before it exits.
        if !cfg!(windows) && FINISH_AT_EXIT.try_with(|pending| pending.add(reader, number)).is_err() {
            reader.wait_for(number);
        }
        Ok(Pending { delivery, reader, number })
    }

    /// The same once `source` is complete, which it finds out without waiting for any later work.
    pub(crate) fn after(
        source: Arc<Storage>,
        read: impl FnOnce(&Storage) -> Result<T> + Send + 'static,
    ) -> Result<Pending<T>> {
        let (device, marks) = (source.device.clone(), pending_marks([&*source]));
        let points = device.after_writes(marks.iter().map(|mark| &*mark.record).chain([&*source]))?;
        Pending::start(&device, move || points.iter().try_for_each(|point| point.wait()).and_then(|()| read(&source)))
    }
}

impl<T> Pending<T> {
    /// Whether [`wait`](Pending::wait) would return at once, with the value or with an error.
    pub fn is_ready(&self) -> bool {
        self.reader.has_finished(self.number)
    }

    /// Waits for the value, or for the fault or failure that computing it met.
    pub fn wait(self) -> Result<T> {
        self.reader.wait_for(self.number);
        lock(&self.delivery).take()
    }
}

impl<T> Delivery<T> {
    fn take(&mut self) -> Result<T> {
        match self.outcome.take() {
            Some(outcome) => outcome.unwrap_or_else(|why| panic::resume_unwind(why)),
            None if is_forked_child() => {
                Err(Error::usage("this read was under way when the process forked; start it again"))
            }
            None => panic!("a `Pending` gives its value once"),
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        // The thread counts a read before it looks for a waker, so with the delivery locked none is missed.
        let mut delivery = lock(&self.delivery);
        if self.is_ready() {
            return Poll::Ready(delivery.take());
        }
        delivery.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

impl<T: fmt::Debug> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_ready() {
            return f.write_str("Pending(<not ready>)");
        }
        match &lock(&self.delivery).outcome {
            Some(Ok(Ok(value))) => f.debug_tuple("Pending").field(value).finish(),
            Some(Ok(Err(error))) => write!(f, "Pending(<error: {error}>)"),
            Some(Err(_)) => f.write_str("Pending(<panicked>)"),
            None => f.write_str("Pending(<taken>)"),
        }
    }
}
