//! Streams, which lend a thread another of its device's queues, and events.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::queue::Point;
use super::{Device, Queue};
use crate::error::place;
use crate::{Error, Result, lock};

/// With this many queues still busy for streams that are gone, a new stream takes one and does not add another.
const MAX_DRAINING: usize = 16;

/// The queues that a device has made for streams.
#[derive(Default)]
pub(super) struct Queues {
    all: Vec<&'static Queue>,
    /// Those of dropped streams, oldest first.
    spare: VecDeque<Moment>,
}

/// A queue of work that may run beside the device's other work. [`Device::new_stream`] makes one.
///
/// Work joins the stream that is current on its thread when it is run, which [`scope`](Stream::scope) sets,
/// and otherwise the device's default stream. Arrays belong to no stream: the reads and writes of each keep
/// their program order across all of them. Clones are the same stream, and dropping it lets its work finish.
#[derive(Clone)]
pub struct Stream(Arc<Loan>);

struct Loan {
    device: Device,
    queue: &'static Queue,
}

thread_local! {
    /// The streams whose scopes this thread is in, innermost last.
    static SCOPES: RefCell<Vec<(Device, &'static Queue)>> = const { RefCell::new(Vec::new()) };
}

impl Device {
    /// A new stream on this device.
    pub fn new_stream(&self) -> Result<Stream> {
        self.check_not_lost()?;
        let mut queues = lock(&self.0.queues);
        let idle = queues.spare.iter().position(Moment::is_past).or((queues.spare.len() >= MAX_DRAINING).then_some(0));
        let spare = idle.and_then(|k| queues.spare.remove(k));
        drop(queues);
        spare.map_or_else(|| self.unused_stream(), |spare| Ok(self.lend(spare.point.queue)))
    }

    /// A stream on a queue that is made for it.
    pub(super) fn unused_stream(&self) -> Result<Stream> {
        let handle = self.needing_memory(|| 0, |backend| backend.new_queue())?;
        let mut queues = lock(&self.0.queues);
        let queue = &*Box::leak(Box::new(Queue::new(queues.all.len() + 1, handle)));
        queues.all.push(queue);
        self.0.has_streams.store(true, Relaxed);
        Ok(self.lend(queue))
    }

    fn lend(&self, queue: &'static Queue) -> Stream {
        Stream(Arc::new(Loan { device: self.clone(), queue }))
    }

    /// Waits for all the work submitted so far, on every stream, and for every read that has been started.
    pub fn synchronize(&self) -> Result<()> {
        let others = if self.has_streams() { lock(&self.0.queues).all.clone() } else { Vec::new() };
        [&self.0.main].into_iter().chain(others).try_for_each(|queue| self.drain(queue))
    }

    /// Waits for the work of the current stream only.
    #[doc(hidden)]
    pub fn finish_current(&self) -> Result<()> {
        self.finish(self.queue())
    }

    fn drain(&self, queue: &Queue) -> Result<()> {
        super::check_not_recording("synchronize", None)?;
        queue.reader.wait_for(queue.reader.started());
        self.finish(queue)
    }

    /// A thread that holds anything which a stream has touched has also seen this become true.
    #[inline]
    pub(super) fn has_streams(&self) -> bool {
        self.0.has_streams.load(Relaxed)
    }

    /// The queue that this thread's work goes to.
    #[doc(hidden)]
    #[inline]
    pub fn queue(&self) -> &'static Queue {
        let innermost = |scopes: &RefCell<Vec<(Device, &'static Queue)>>| {
            scopes.borrow().iter().rev().find(|(device, _)| device == self).map(|&(_, queue)| queue)
        };
        // A thread that is ending may have lost its list already, and is then in no scope.
        let scoped = if self.has_streams() { SCOPES.try_with(innermost).ok().flatten() } else { None };
        scoped.unwrap_or(&self.0.main)
    }
}

impl Stream {
    /// Calls `work` with this stream current on this thread, for its own device. It does not wait for the device.
    pub fn scope<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Leave;

        impl Drop for Leave {
            fn drop(&mut self) {
                SCOPES.with_borrow_mut(Vec::pop);
            }
        }

        let entered = SCOPES.try_with(|scopes| scopes.borrow_mut().push((self.0.device.clone(), self.0.queue)));
        let _leave = entered.map(|()| Leave);
        work()
    }

    /// An event that is done once all the work that this stream has been given so far is.
    pub fn record(&self) -> Result<Event> {
        Ok(Event(Arc::new(self.0.moment(true)?)))
    }

    /// Waits for all the work that this stream has been given so far.
    pub fn synchronize(&self) -> Result<()> {
        self.0.device.drain(self.0.queue)
    }
}

impl Loan {
    fn moment(&self, timed: bool) -> Result<Moment> {
        Ok(Moment { reads: self.queue.reader.started(), point: self.device.record(self.queue, timed)? })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // A device that has failed needs no more queues.
        if let Ok(moment) = self.moment(false) {
            lock(&self.device.0.queues).spare.push_back(moment);
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.0.device.info().name)
    }
}

/// A point in a queue, and the reads that had been started on it by then.
struct Moment {
    point: Point,
    reads: u64,
}

impl Moment {
    fn is_past(&self) -> bool {
        self.point.is_reached() && self.point.queue.reader.has_finished(self.reads)
    }
}

/// A point in a stream's work, from [`Stream::record`].
#[derive(Clone)]
pub struct Event(Arc<Moment>);

impl Event {
    /// Waits for the work before the event, and for the reads that `read_async` started before it.
    pub fn wait(&self) -> Result<()> {
        self.0.point.queue.reader.wait_for(self.0.reads);
        self.0.point.wait()
    }

    /// Whether [`wait`](Event::wait) would return at once, with or without an error.
    pub fn is_done(&self) -> bool {
        self.0.is_past()
    }

    /// The time on the device from `start` to this event, or zero if `start` came later. It waits for both.
    ///
    /// The two may be of different streams of one device. `read_async` copies beside its stream, so it is not timed.
    #[track_caller]
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        let (end, start) = (&self.0.point, &start.0.point);
        if end.device != start.device {
            let (names, at) = ([start, end].map(|point| &point.device.info().name), place(Location::caller()));
            let what = format!("from an event on `{}` to one on `{}` ({at})", names[0], names[1]);
            return Err(Error::DeviceMismatch { message: format!("cannot time {what}: devices share no clock") });
        }
        start.wait().and_then(|()| end.wait())?;
        end.device.call(|_| end.marker.since(&*start.marker))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({}, {})", self.0.point.device.info().name, if self.is_done() { "done" } else { "not done" })
    }
}
