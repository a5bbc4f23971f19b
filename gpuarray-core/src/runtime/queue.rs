//! A device's queues, and how far the work on each is known to have come.
//!
//! Each submission takes its queue's next number. No marker is recorded until something must wait, so a
//! program with one queue pays only for the counting.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::pending::Reader;
use super::{Device, Handle, Marker};
use crate::{Result, lock};

/// Lives as long as its device, and is lent to one `Stream` after another.
#[derive(Default)]
pub struct Queue {
    /// Its place among the device's queues.
    number: usize,
    handle: Option<Handle>,
    submitted: AtomicU64,
    completed: AtomicU64,
    /// For each other queue, the number up to which this one has been held back for it.
    follows: Mutex<Vec<u64>>,
    pub(super) reader: Reader,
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

    /// Numbers work that the backend has already been given, so that any later marker comes after it.
    #[inline]
    pub(super) fn count(&self) -> u64 {
        self.submitted.fetch_add(1, AcqRel) + 1
    }

    pub(super) fn has_completed(&self, number: u64) -> bool {
        number <= self.completed.load(Acquire)
    }

    /// Whether what is submitted here from now on comes after submission `number` of `other`.
    pub(super) fn comes_after(&self, other: &Queue, number: u64) -> bool {
        self == other
            || other.has_completed(number)
            || lock(&self.follows).get(other.number).is_some_and(|&followed| number <= followed)
    }

    /// Makes a call that waits for the work so far, and notes that it is complete.
    #[inline]
    pub(super) fn draining(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let submitted = self.submitted.load(Acquire);
        wait()?;
        self.completed.fetch_max(submitted, AcqRel);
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
    number: u64,
    pub marker: Box<dyn Marker>,
}

impl Point {
    pub fn wait(&self) -> Result<()> {
        self.device.call(|_| self.marker.wait())?;
        self.queue.completed.fetch_max(self.number, AcqRel);
        Ok(())
    }

    /// Whether `wait` would return at once, as it does after a failure too.
    pub fn is_reached(&self) -> bool {
        let outcome = self.device.call(|_| self.marker.is_reached());
        if outcome == Ok(true) {
            self.queue.completed.fetch_max(self.number, AcqRel);
        }
        outcome.unwrap_or(true)
    }
}

impl Device {
    pub(super) fn record(&self, queue: &'static Queue, timed: bool) -> Result<Point> {
        let number = queue.submitted.load(Acquire);
        Ok(Point { device: self.clone(), queue, number, marker: self.call(|backend| backend.record(queue, timed))? })
    }

    /// Holds the later work of `queue` back for all that `other` has been given so far.
    pub(super) fn follow(&self, queue: &Queue, other: &'static Queue) -> Result<()> {
        let point = self.record(other, false)?;
        self.call(|backend| backend.hold(queue, &*point.marker))?;
        let mut follows = lock(&queue.follows);
        if follows.len() <= other.number {
            follows.resize(other.number + 1, 0);
        }
        follows[other.number] = follows[other.number].max(point.number);
        Ok(())
    }

    pub(super) fn finish(&self, queue: &Queue) -> Result<()> {
        queue.draining(|| self.call(|backend| backend.finish(queue)))
    }
}
