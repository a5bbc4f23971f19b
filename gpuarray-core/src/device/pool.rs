//! Keeps freed memory for reuse, since a driver takes far longer to allocate than to launch.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::hazards::Block;
use super::{Backend, Device, DeviceInfo, Usage};
use crate::{Error, Few, Result, lock};

/// Once this many free blocks of one size are all busy on other queues, waiting for one beats adding another.
const MAX_BUSY: usize = 16;

/// Free blocks, oldest first, each with a number.
pub(super) type Spares<T> = VecDeque<(T, Box<Block>)>;

pub(super) struct Pool {
    /// Free blocks by size and usage, oldest first, each with the time at which it was freed.
    free: FxHashMap<(usize, Usage), Spares<u64>>,
    clock: u64,
    max_pooled: usize,
    limit: usize,
    pub in_use: usize,
    pub peak: usize,
    pub pooled: usize,
}

/// Rounds a request up so that near sizes share blocks: to 256 bytes, or by under 1% if that is more.
pub(super) fn block_size(bytes: usize) -> usize {
    let bytes = bytes.max(1);
    bytes.next_multiple_of((1usize << bytes.ilog2() >> 7).max(256))
}

impl Pool {
    pub fn new(info: &DeviceInfo) -> Pool {
        let max_pooled = info.memory.map_or(1 << 30, |memory| memory / 4);
        Pool { free: FxHashMap::default(), clock: 0, max_pooled, limit: usize::MAX, in_use: 0, peak: 0, pooled: 0 }
    }

    /// Takes the oldest blocks out until at most `keep` bytes are pooled. The caller releases them once
    /// it has let go of the lock, because freeing may wait for the device.
    fn evict(&mut self, keep: usize) -> Few<Box<Block>> {
        let mut evicted = Few::new();
        while self.pooled > keep {
            self.free.retain(|_, blocks| !blocks.is_empty());
            let ((size, _), blocks) =
                self.free.iter_mut().min_by_key(|(_, blocks)| blocks[0].0).expect("bytes are pooled");
            self.pooled -= size;
            evicted.extend(blocks.pop_front().map(|(_, block)| block));
        }
        evicted
    }

    fn room(&self) -> usize {
        self.limit.saturating_sub(self.in_use)
    }

    /// Fails unless `size` more bytes, which a request for `requested` takes, are within the limit.
    #[inline]
    fn check_room(&self, size: usize, requested: usize) -> Result<()> {
        if size > self.room() {
            let detail = format!("the limit set by `set_memory_limit` is {}", self.limit);
            return Err(Error::OutOfMemory { requested, in_use: self.in_use, detail });
        }
        Ok(())
    }
}

/// Bytes that count as in use.
pub struct Reservation(Device, usize);

impl Drop for Reservation {
    fn drop(&mut self) {
        lock(&self.0.0.pool).in_use -= self.1;
    }
}

impl Device {
    /// Gives the memory that the pool keeps back to the driver.
    pub fn trim(&self) {
        let evicted = lock(&self.0.pool).evict(0);
        self.release(evicted);
    }

    /// Limits the bytes that arrays and the pool may hold together. An allocation past the limit is
    /// an [`Error::OutOfMemory`]. `usize::MAX` lifts it.
    pub fn set_memory_limit(&self, bytes: usize) {
        let mut pool = lock(&self.0.pool);
        pool.limit = bytes;
        let room = pool.room();
        let evicted = pool.evict(room);
        drop(pool);
        self.release(evicted);
    }

    /// Takes the spare block that suits the current queue best, unless a new one would be better.
    #[inline]
    pub(super) fn take_spare<T>(&self, spares: &mut Spares<T>) -> Option<(T, Box<Block>)> {
        if !self.has_streams() {
            return spares.pop_back();
        }
        let queue = self.queue();
        let free = (0..spares.len()).rev().take(MAX_BUSY).find(|&k| spares[k].1.is_free_for(queue));
        spares.remove(free.or((spares.len() >= MAX_BUSY).then_some(0))?)
    }

    /// Makes a call that may need memory, and again with the pool trimmed if that ran out. OpenCL may
    /// find a buffer's memory only when it is first used. The error names `bytes`, unless the backend knows better.
    #[inline]
    pub(crate) fn needing_memory<R>(
        &self,
        bytes: impl FnOnce() -> usize,
        mut call: impl FnMut(&dyn Backend) -> Result<R>,
    ) -> Result<R> {
        match self.call(&mut call) {
            Err(Error::OutOfMemory { .. }) => self.trim_and_retry(bytes(), &mut call),
            outcome => outcome,
        }
    }

    #[cold]
    fn trim_and_retry<R>(&self, bytes: usize, call: &mut dyn FnMut(&dyn Backend) -> Result<R>) -> Result<R> {
        // What ran out may be the host's memory, which other devices' pools hold too.
        [self].into_iter().chain(&Device::on_host()).for_each(Device::trim);
        self.call(call).map_err(|error| match error {
            Error::OutOfMemory { requested, detail, .. } => {
                let requested = if requested == 0 { bytes } else { requested };
                Error::OutOfMemory { requested, in_use: lock(&self.0.pool).in_use, detail }
            }
            other => other,
        })
    }

    /// A block of [`block_size`] of `bytes`, and whether it is new from the driver.
    #[inline]
    pub(super) fn take_block(&self, bytes: usize, usage: Usage) -> Result<(Box<Block>, bool)> {
        self.check_not_lost()?;
        let size = block_size(bytes);
        let mut pool = lock(&self.0.pool);
        let in_use = pool.in_use;
        let refuse = |detail| Error::OutOfMemory { requested: bytes, in_use, detail };
        pool.check_room(size, bytes)?;
        pool.in_use += size;
        if let Some((_, block)) = pool.free.get_mut(&(size, usage)).and_then(|blocks| self.take_spare(blocks)) {
            pool.pooled -= size;
            pool.peak = pool.peak.max(pool.in_use);
            return Ok((block, false));
        }
        let room = pool.room();
        let evicted = pool.evict(room);
        drop(pool);
        self.release(evicted);

        let outcome = match self.info().max_allocation {
            Some(most) if size > most => Err(refuse(format!("the device allows at most {most} in one allocation"))),
            _ => self
                .needing_memory(|| bytes, |backend| backend.allocate(size, usage))
                .map(|new| (Block::new(new), true)),
        };
        let mut pool = lock(&self.0.pool);
        if outcome.is_err() {
            pool.in_use -= size;
        } else {
            pool.peak = pool.peak.max(pool.in_use);
        }
        outcome.map_err(|error| if let Error::OutOfMemory { detail, .. } = error { refuse(detail) } else { error })
    }

    /// Counts memory that a backend finds for itself, against the limit too, until the result is dropped.
    #[doc(hidden)]
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut pool = lock(&self.0.pool);
        pool.check_room(bytes, bytes)?;
        pool.in_use += bytes;
        pool.peak = pool.peak.max(pool.in_use);
        let room = pool.room();
        let evicted = pool.evict(room);
        drop(pool);
        self.release(evicted);
        Ok(Reservation(self.clone(), bytes))
    }

    pub(super) fn return_block(&self, bytes: usize, usage: Usage, block: Box<Block>) {
        let size = block_size(bytes);
        let mut pool = lock(&self.0.pool);
        pool.in_use -= size;
        pool.pooled += size;
        pool.clock += 1;
        let now = pool.clock;
        pool.free.entry((size, usage)).or_default().push_back((now, block));
        // One block may exceed the bound, so that a loop over a huge array does not allocate each time.
        let keep = pool.max_pooled.max(size).min(pool.room());
        if pool.pooled > keep {
            let evicted = pool.evict(keep);
            drop(pool);
            self.release(evicted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::block_size;

    #[test]
    fn large_blocks_waste_under_one_per_cent() {
        for bytes in [32_769, 1_000_003, (1 << 30) + 1, (1 << 31) - 1] {
            assert!((bytes..bytes + bytes / 100).contains(&block_size(bytes)));
        }
        assert_eq!([0, 1, 257, 1 << 30].map(block_size), [256, 256, 512, 1 << 30]);
    }
}
