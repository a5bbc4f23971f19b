//! Moves elements between the host and a buffer.
//!
//! A GPU copies only from and to pinned memory. Given any other, its driver stages it on one thread, at a
//! fraction of the bus's speed. So a large transfer is cut into pieces here, and several threads each take
//! one after another through a pinned buffer of their own: while some copy on the host, the others keep
//! the bus busy. Elements that Rust lays out in its own way are repacked by that same copy.

use std::ops::Range;
use std::panic::Location;
use std::sync::{LazyLock, Mutex};
use std::thread;

use super::hazards::Access;
use super::pinned::Unpinned;
use super::recording::{check_not_recording, is_recording};
use super::{Device, Pinned, Queue, Storage};
use crate::element::pack::{self, Bytes, Room};
use crate::error::Caller;
use crate::{Element, Result, lock};

/// Each piece leaves the bus idle for some 30 us, in which it could have carried 1.5 MB.
const MAX_PIECE_BYTES: usize = 4 << 20;
const MIN_PIECE_BYTES: usize = 1 << 20;
/// The driver's own staging is as fast for anything smaller.
const LEAST_STAGED: usize = 4 << 20;
/// A core copies about 7 GB/s, and a bus carries up to 55.
const MAX_THREADS: usize = 12;
/// The pinned buffers that a device keeps for all its transfers together.
const MAX_BUFFERS: usize = 2 * MAX_THREADS;

/// The most bytes in a piece of a transfer of `bytes`.
fn piece_bytes(bytes: usize) -> usize {
    (bytes / 8).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES)
}

/// The most elements in a piece of a transfer of `len`.
pub(crate) fn piece_len<T: Element>(len: usize) -> usize {
    piece_bytes(len * T::TYPE.size()) / T::TYPE.size()
}

#[derive(Default)]
pub(super) struct Staging {
    spare: Vec<Box<dyn Pinned>>,
    lent: usize,
}

impl Device {
    /// Up to `count` pinned buffers: fewer if other transfers have the rest, or if the system refuses.
    fn borrow_staging(&self, count: usize) -> Vec<Box<dyn Pinned>> {
        let mut staging = lock(&self.0.staging);
        let count = count.min(MAX_BUFFERS - staging.lent);
        let next = || staging.spare.pop().or_else(|| self.call(|backend| backend.pin(MAX_PIECE_BYTES)).ok());
        let buffers: Vec<_> = std::iter::from_fn(next).take(count).collect();
        staging.lent += buffers.len();
        buffers
    }

    /// Calls `each` for every piece of a transfer of `bytes`, with a buffer that has room for the piece.
    fn in_pieces<P>(
        &self,
        bytes: usize,
        pieces: impl Iterator<Item = P> + Send,
        each: impl Fn(P, &mut Bytes) -> Result<()> + Sync,
    ) -> Result<()> {
        let pieces = Mutex::new(pieces);
        let next = || pieces.lock().ok()?.next();
        self.on_threads(bytes, &|buffer| std::iter::from_fn(next).try_for_each(|piece| each(piece, buffer)))
    }

    /// Calls `work` on as many threads as suit a transfer of `bytes`, each with a buffer of its own.
    fn on_threads(&self, bytes: usize, work: &(dyn Fn(&mut Bytes) -> Result<()> + Sync)) -> Result<()> {
        static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        let threads = (bytes / piece_bytes(bytes)).clamp(1, MAX_THREADS.min(*CORES));
        let mut buffers = if bytes >= LEAST_STAGED { self.borrow_staging(threads) } else { Vec::new() };
        let Some((own, others)) = buffers.split_first_mut() else {
            let mut buffer = self.needing_memory(|| bytes, |_| Unpinned::new(bytes.min(piece_bytes(bytes))))?;
            return work(buffer.bytes_mut());
        };
        let outcome = Mutex::new(Ok(()));
        let work = |buffer: &mut Box<dyn Pinned>| {
            if let Err(error) = work(buffer.bytes_mut()) {
                *lock(&outcome) = Err(error);
            }
        };
        thread::scope(|scope| {
            for buffer in others {
                // The others do the share of a thread that cannot start.
                thread::Builder::new().spawn_scoped(scope, || work(buffer)).ok();
            }
            work(own);
        });
        let mut staging = lock(&self.0.staging);
        staging.lent -= buffers.len();
        staging.spare.append(&mut buffers);
        lock(&outcome).clone()
    }

    /// Whether host memory that is in the device's layout is best handed to the backend as it is.
    fn takes_directly(&self, bytes: &Bytes) -> bool {
        bytes.len() < LEAST_STAGED || !self.info().is_gpu || self.has_pinned(bytes)
    }
}

impl Storage {
    /// Makes a transfer of `range` on the current queue, in order with the buffer's other uses.
    fn transfer(
        &self,
        range: Range<usize>,
        access: Access,
        at: Caller,
        copy: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<()> {
        let mut copy = Some(copy);
        self.transfer_erased(range, access, at, &mut |queue| copy.take().map_or(Ok(()), |copy| copy(queue)))
    }

    fn transfer_erased(
        &self,
        range: Range<usize>,
        access: Access,
        at: Caller,
        copy: &mut dyn FnMut(&Queue) -> Result<()>,
    ) -> Result<()> {
        assert!(range.end <= self.bytes());
        check_not_recording("bring an array to the host", None)?;
        self.check_has_memory()?;
        let (device, queue) = (&self.device, self.device.queue());
        if range.is_empty() {
            return device.check_not_lost();
        }
        device.wait_for_hazards(queue, self, access)?;
        if range.len() >= LEAST_STAGED {
            // Or each of the transfer's threads would spin until the earlier work ends.
            device.finish(queue)?;
        }
        // It is complete on return, so nothing will have to wait for it.
        let name = if access == Access::Write { "upload" } else { "download" };
        device.profiling_transfer(name, range.len(), at, || queue.draining(|| copy(queue)))
    }

    fn upload(&self, queue: &Queue, offset: usize, bytes: &Bytes) -> Result<()> {
        assert!(offset + bytes.len() <= self.bytes());
        self.device.needing_memory(|| self.bytes(), |backend| backend.upload(queue, self, offset, bytes))
    }

    fn download(&self, queue: &Queue, offset: usize, bytes: &mut Bytes) -> Result<()> {
        self.device.needing_memory(|| self.bytes(), |backend| backend.download(queue, self, offset, bytes))
    }

    /// Overwrites the whole buffer.
    #[track_caller]
    pub(crate) fn write<T: Element>(&self, data: &[T]) -> Result<()> {
        assert!(data.len() * T::TYPE.size() == self.bytes());
        self.write_at(0, data)?;
        self.marks.set([]);
        Ok(())
    }

    /// Overwrites the elements from `first` on.
    #[track_caller]
    pub fn write_at<T: Element>(&self, first: usize, data: &[T]) -> Result<()> {
        if is_recording() {
            let mut bytes = vec![0; data.len() * T::TYPE.size()];
            data.iter().zip(bytes.chunks_mut(T::TYPE.size())).for_each(|(value, out)| pack::write(value, out));
            return if data.is_empty() {
                Ok(())
            } else {
                self.record_upload(T::TYPE, first, bytes, Location::caller())
            };
        }
        let range = first * T::TYPE.size()..(first + data.len()) * T::TYPE.size();
        match pack::as_packed(data).filter(|bytes| self.device.takes_directly(bytes)) {
            Some(bytes) => self.transfer(range.clone(), Access::Write, Location::caller(), |queue| {
                self.upload(queue, range.start, bytes)
            }),
            None => {
                let len = piece_len::<T>(data.len());
                let pieces = (first..).step_by(len).zip(data.chunks(len));
                self.write_pieces::<T, _>(range, pieces, pack::pack_into)
            }
        }
    }

    /// Overwrites the bytes in `range` with pieces that cover them, each with the number of its first element.
    /// `pack` puts one at the start of a buffer in the device's layout, and gives those bytes.
    #[track_caller]
    pub(crate) fn write_pieces<T: Element, P>(
        &self,
        range: Range<usize>,
        pieces: impl Iterator<Item = (usize, P)> + Send,
        pack: impl Fn(P, &mut Bytes) -> &Bytes + Sync,
    ) -> Result<()> {
        self.transfer(range.clone(), Access::Write, Location::caller(), |queue| {
            let each =
                |(first, piece), buffer: &mut Bytes| self.upload(queue, first * T::TYPE.size(), pack(piece, buffer));
            self.device.in_pieces(range.len(), pieces, each)
        })
    }

    /// Fills `out` from element `first` on, whatever the marks say.
    pub(super) fn fetch<T: Element>(&self, first: usize, mut out: Room<T>, at: Caller) -> Result<()> {
        let size = T::TYPE.size();
        let (start, bytes) = (first * size, out.len() * size);
        self.transfer(start..start + bytes, Access::Read, at, |queue| {
            if let Some(bytes) = out.as_packed().filter(|bytes| self.device.takes_directly(bytes)) {
                return self.download(queue, start, bytes);
            }
            let len = piece_len::<T>(out.len());
            let pieces = (start..).step_by(len * size).zip(out.chunks(len));
            self.device.in_pieces(bytes, pieces, |(offset, piece), buffer| {
                let buffer = &mut buffer[..piece.len() * size];
                self.download(queue, offset, buffer).and_then(|()| piece.unpack(buffer))
            })
        })
    }

    /// Fills `out` from element `first` on. On a fault it leaves `out` as it was.
    #[track_caller]
    pub fn read<T: Element>(&self, first: usize, out: &mut [T]) -> Result<()> {
        self.check_marks()?;
        self.fetch(first, Room::over(out), Location::caller())
    }

    #[track_caller]
    pub(crate) fn read_vec<T: Element>(&self, first: usize, len: usize) -> Result<Vec<T>> {
        self.check_marks()?;
        let empty = self.device.needing_memory(|| 0, |_| pack::with_capacity(len))?;
        let at = Location::caller();
        pack::filled(empty, len, |room| self.fetch(first, room, at))
    }
}
