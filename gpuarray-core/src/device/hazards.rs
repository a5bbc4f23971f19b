//! Keeps each block's reads and writes in program order, whichever queues they go to.
//!
//! A block notes its latest use on each queue, and keeps those notes through the pool. Its next owner's
//! first write waits for them like any other, which is all that makes reuse safe.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::queue::Point;
use super::{Backend, Device, Handle, Queue, Storage};
use crate::{Few, Result, lock};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    /// Perhaps reading too.
    Write,
}

/// The period of work that the user may submit at any time, through a raw handle.
const OPEN_ENDED: u64 = u64::MAX;

/// The periods of a block's latest uses on one queue, or 0.
#[derive(Clone, Copy)]
struct Use {
    queue: &'static Queue,
    write: u64,
    any: u64,
}

impl Use {
    /// The period that an access must come after.
    fn before(&self, access: Access) -> u64 {
        if access == Access::Write { self.any } else { self.write }
    }
}

pub(super) struct Block {
    pub memory: Handle,
    uses: Mutex<Few<Use, 1>>,
    /// Spares the lock in a run of launches. If the last note was of the default queue, this is twice its
    /// period, and one more for a write.
    noted: AtomicU64,
}

impl Block {
    /// Boxed, since a block moves several times for each small operation.
    pub fn new(memory: Handle) -> Box<Block> {
        Box::new(Block { memory, uses: Mutex::default(), noted: AtomicU64::new(0) })
    }

    /// The queues whose use `is_past` does not accept.
    fn outstanding(&self, access: Access, is_past: impl Fn(&Queue, u64) -> bool) -> Few<&'static Queue> {
        lock(&self.uses)
            .iter()
            .filter(|used| !is_past(used.queue, used.before(access)))
            .map(|used| used.queue)
            .collect()
    }

    /// The queues that an access on `queue` has yet to be held back for.
    fn ahead_of(&self, queue: &Queue, access: Access) -> Few<&'static Queue> {
        self.outstanding(access, |other, period| queue.comes_after(other, period))
    }

    /// Whether `queue` could write it without waiting for another.
    pub fn is_free_for(&self, queue: &Queue) -> bool {
        self.ahead_of(queue, Access::Write).is_empty()
    }

    #[inline]
    pub fn note(&self, queue: &'static Queue, access: Access, period: u64) {
        let summary =
            (queue.is_default() && period != OPEN_ENDED).then(|| 2 * period + u64::from(access == Access::Write));
        if summary.is_none_or(|summary| !(summary..=summary | 1).contains(&self.noted.load(Acquire))) {
            self.note_anew(queue, access, period, summary.unwrap_or(0));
        }
    }

    fn note_anew(&self, queue: &'static Queue, access: Access, period: u64, summary: u64) {
        let mut uses = lock(&self.uses);
        self.noted.store(summary, Release);
        let write = if access == Access::Write { period } else { 0 };
        match uses.iter_mut().find(|used| used.queue == queue) {
            Some(used) => (used.write, used.any) = (used.write.max(write), used.any.max(period)),
            None => uses.push(Use { queue, write, any: period }),
        }
        // Whatever waits for a sole owner's write has waited for the others too. A raw handle may be shared.
        if access == Access::Write && period != OPEN_ENDED && uses.len() > 1 {
            uses.retain(|used| used.queue == queue || used.any == OPEN_ENDED);
        }
    }

    /// Notes that no more work will come through a raw handle.
    #[inline]
    pub fn close(&mut self) {
        let uses = self.uses.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        for used in uses.iter_mut().filter(|used| used.any == OPEN_ENDED) {
            used.any = used.queue.period();
            used.write = used.any;
        }
    }
}

impl Device {
    /// Holds the later work of `queue` back for whatever an access to `buffer` must come after.
    #[inline]
    pub(super) fn wait_for_hazards(&self, queue: &Queue, buffer: &Storage, access: Access) -> Result<()> {
        buffer.check_has_memory()?;
        if !self.has_streams() {
            return Ok(());
        }
        buffer.block().ahead_of(queue, access).into_iter().try_for_each(|other| self.follow(queue, other))
    }

    /// Gives the backend work on `queue` that touches `buffers`, in order with their other uses.
    #[inline]
    pub(super) fn submit(
        &self,
        queue: &'static Queue,
        buffers: &[(&Storage, Access)],
        work: impl Fn(&dyn Backend) -> Result<()>,
    ) -> Result<()> {
        buffers.iter().try_for_each(|&(buffer, access)| self.wait_for_hazards(queue, buffer, access))?;
        let written = buffers.iter().filter(|(_, access)| *access == Access::Write);
        let outcome = self.needing_memory(|| written.map(|(buffer, _)| buffer.bytes()).sum(), work);
        // Work that failed may have been submitted in part.
        let period = queue.period();
        buffers.iter().for_each(|&(buffer, access)| buffer.block().note(queue, access, period));
        outcome
    }

    /// Gives blocks back to the driver, once the device has finished with them.
    pub(super) fn release(&self, blocks: impl IntoIterator<Item = Box<Block>>) {
        for block in blocks {
            if self.is_left_behind() {
                std::mem::forget(block);
                continue;
            }
            // A failure means that the device is lost, which the next call reports.
            block.outstanding(Access::Write, Queue::has_completed).iter().for_each(|queue| drop(self.finish(queue)));
        }
    }

    /// Points after which all that has been written to `buffers` so far is complete.
    pub(super) fn after_writes<'a>(&self, buffers: impl IntoIterator<Item = &'a Storage>) -> Result<Vec<Point>> {
        let mut points: Vec<Point> = Vec::new();
        for buffer in buffers {
            buffer.check_has_memory()?;
            for queue in buffer.block().outstanding(Access::Read, Queue::has_completed) {
                if points.iter().all(|point| point.queue != queue) {
                    points.push(self.record(queue, false)?);
                }
            }
        }
        Ok(points)
    }
}

impl Storage {
    /// Notes that the user has its raw handle, and may from now on submit any work on it to the current queue.
    ///
    /// # Panics
    ///
    /// If it was made in the body of a loop, and so has no memory.
    pub fn expose(&self) -> &Storage {
        self.check_has_memory().unwrap_or_else(|error| panic!("{error}"));
        let queue = self.device.queue();
        // A failure means that the device is lost, which the next call reports.
        if self.device.wait_for_hazards(queue, self, Access::Write).is_ok() {
            self.block().note(queue, Access::Write, OPEN_ENDED);
        }
        self
    }
}
