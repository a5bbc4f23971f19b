//! A device's queues, and how far the work on each is known to have come.
//!
//! A queue's work is numbered by period. A period ends only when something waits for the queue or records a
//! marker in it, so a run of launches costs no event, and nothing more than reading the number.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use std::sync::{Mutex, OnceLock};

use super::pending::Reader;
use super::{Device, Handle, Marker, Storage};
use crate::{Result, lock};

/// Lives as long as its device, and is lent to one `Stream` after another.
#[derive(Default)]
pub struct Queue {
    /// Its place among the device's queues.
    number: usize,
    handle: Option<Handle>,
    /// The periods that have ended, and those whose work is known to be complete.
    ended: AtomicU64,
    completed: AtomicU64,
    /// For each other queue, the period up to which this one has been held back for it.
    follows: Mutex<Vec<u64>>,
    pub(super) reader: Reader,
    pub(super) zeroed: OnceLock<Storage>,
}

impl Queue {
    pub(super) fn new(number: usize, handle: Handle) -> Queue {
        Queue { number, handle: Some(handle), ..Queue::default() }
    }

    /// What `Backend::new_queue` gave, or `None` for the queue that the backend starts with.
    #[inline]
    pub fn handle<Q: 'static>(&self) -> Option<&Q> {
        self.handle.as_ref().map(|handle| handle.downcast_ref().expect("a queue stays with its own backend"))
    }

    #[inline]
    pub(super) fn is_default(&self) -> bool {
        self.number == 0
    }

    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// Whether it may be asked for timed markers.
    pub(super) fn is_timed(&self) -> bool {
        self.handle.is_some()
    }

    /// The period, from 1 on, of work that the backend has already been given.
    #[inline]
    pub(super) fn period(&self) -> u64 {
        self.ended.load(SeqCst) + 1
    }

    /// Ends the period, and gives it. A marker or a wait that follows this comes after all of its work.
    #[inline]
    fn end_period(&self) -> u64 {
        self.ended.fetch_add(1, SeqCst) + 1
    }

    pub(super) fn has_completed(&self, period: u64) -> bool {
        period <= self.completed.load(Acquire)
    }

    /// Whether what is submitted here from now on comes after that period of `other`.
    pub(super) fn comes_after(&self, other: &Queue, period: u64) -> bool {
        self == other
            || other.has_completed(period)
            || lock(&self.follows).get(other.number).is_some_and(|&followed| period <= followed)
    }

    /// Makes a call that waits for the work so far, and notes that it is complete.
    #[inline]
    pub(super) fn draining(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let period = self.end_period();
        wait()?;
        self.completed.fetch_max(period, AcqRel);
        Ok(())
    }
}

impl PartialEq for Queue {
    #[inline]
    fn eq(&self, other: &Queue) -> bool {
        std::ptr::eq(self, other)
    }
}

/// The end of the work that a queue had at some moment.
pub(super) struct Point {
    pub device: Device,
    pub queue: &'static Queue,
    period: u64,
    pub marker: Box<dyn Marker>,
}

impl Point {
    pub fn wait(&self) -> Result<()> {
        self.device.call(|_| self.marker.wait())?;
        self.queue.completed.fetch_max(self.period, AcqRel);
        Ok(())
    }

    /// Whether `wait` would return at once, as it does after a failure too.
    pub fn is_reached(&self) -> bool {
        let outcome = self.device.call(|_| self.marker.is_reached());
        if outcome == Ok(true) {
            self.queue.completed.fetch_max(self.period, AcqRel);
        }
        outcome.unwrap_or(true)
    }
}

impl Device {
    pub(super) fn record(&self, queue: &'static Queue, timed: bool) -> Result<Point> {
        let period = queue.end_period();
        Ok(Point { device: self.clone(), queue, period, marker: self.call(|backend| backend.record(queue, timed))? })
    }

    /// Holds the later work of `queue` back for all that `other` has been given so far.
    pub(super) fn follow(&self, queue: &Queue, other: &'static Queue) -> Result<()> {
        let point = self.record(other, false)?;
        self.call(|backend| backend.hold(queue, &*point.marker))?;
        let mut follows = lock(&queue.follows);
        if follows.len() <= other.number {
            follows.resize(other.number + 1, 0);
        }
        follows[other.number] = follows[other.number].max(point.period);
        Ok(())
    }

    pub(super) fn finish(&self, queue: &Queue) -> Result<()> {
        queue.draining(|| self.call(|backend| backend.finish(queue)))
    }
}
