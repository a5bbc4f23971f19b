//! Moves runs of bytes between the ranks' arrays. They travel in the device's layout, so any element may.

use std::fmt::Display;
use std::ops::Range;

use gpuarray::{Buffer, DeviceBuffer, Element, GpuArray, PinnedVec};

use crate::link::{Link, Post};
use crate::transport::{address, with_context};
use crate::{Result, Transport, World};

/// A halo step has four messages, and they should all be under way together.
const FULL_MESSAGES_AT_ONCE: usize = 4;
const MOST_MESSAGES_AT_ONCE: usize = 64;

/// Some rows of an array, on their way to or from another rank.
pub struct Message {
    peer: usize,
    is_outgoing: bool,
    buffer: DeviceBuffer,
    bytes: Range<usize>,
    /// Where the buffer starts, once it is ready for the direct transport.
    address: *mut u8,
}

impl Message {
    pub fn to<T: Element, const N: usize>(peer: usize, array: &GpuArray<T, N>, rows: Range<usize>) -> Message {
        let row = array.buffer().size_in_bytes() / array.shape()[0].max(1);
        assert!(rows.end <= array.shape()[0]);
        let (buffer, bytes) = (array.buffer().clone(), rows.start * row..rows.end * row);
        Message { peer, is_outgoing: true, buffer, bytes, address: std::ptr::null_mut() }
    }

    /// `array` must be new, and these rows of it unread until the transfer has ended.
    pub fn from<T: Element, const N: usize>(peer: usize, array: &GpuArray<T, N>, rows: Range<usize>) -> Message {
        Message { is_outgoing: false, ..Message::to(peer, array, rows) }
    }

    fn post(&self, start: *mut u8, len: usize) -> Post {
        Post { peer: self.peer, is_outgoing: self.is_outgoing, start, len }
    }
}

/// A part of a message that is small enough for MPI.
type Chunk<'a> = (&'a Message, Range<usize>);

/// Ends the job if a panic passes through it, since the others are then waiting for messages that will never come.
struct AbortOnPanic<'a>(&'a Link);

impl Drop for AbortOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abort();
        }
    }
}

impl World {
    /// Agrees that every rank has `prepared` its messages, moves them on the current stream, and agrees on that.
    ///
    /// All ranks must list their messages in one common order. The earliest that is unfinished is then under way at
    /// both of its ends, however they are batched, so there is no deadlock.
    pub(crate) fn transfer<R>(&self, call: impl Display, prepared: gpuarray::Result<(Vec<Message>, R)>) -> Result<R> {
        let ready =
            prepared.and_then(|(mut messages, value)| self.make_ready(&mut messages).map(|()| (messages, value)));
        let (messages, value) = self.settle(&call, ready)?;
        let moved = self.with_link(|link| {
            let _guard = (!std::thread::panicking()).then(|| AbortOnPanic(link));
            let mut outcome = Ok(());
            // A rank whose device fails must still send and receive all that the others expect.
            self.in_batches(&messages, |batch| match self.transport() {
                Transport::Direct => with_context(self.device(), || direct(link, batch)),
                Transport::Staged => self.staged(link, batch, &mut outcome),
            });
            outcome.map(|()| value)
        })?;
        self.settle(format_args!("the end of {call}"), moved)
    }

    /// Does all that may fail before anything is sent.
    fn make_ready(&self, messages: &mut [Message]) -> gpuarray::Result<()> {
        messages.iter().try_for_each(|message| message.buffer.storage().check_marks())?;
        let total: usize = messages.iter().map(|message| message.bytes.len()).sum();
        if total == 0 {
            return Ok(());
        }
        if self.transport() == Transport::Direct {
            messages.iter_mut().for_each(|message| message.address = address(self.device(), &message.buffer));
            // MPI knows nothing of streams. New memory may be still in use too, by the array that had it before.
            return self.device().finish_current();
        }
        let (needed, mut staging) = (total.min(self.batch_bytes()), self.0.staging.borrow_mut());
        if staging.as_ref().is_none_or(|staging| staging.len() < needed) {
            *staging = None;
            *staging = Some(PinnedVec::zeros(self.device(), needed.next_power_of_two().min(self.batch_bytes()))?);
        }
        Ok(())
    }

    fn batch_bytes(&self) -> usize {
        FULL_MESSAGES_AT_ONCE * self.0.max_message_bytes
    }

    /// Goes through the first chunk of every message, then the second, and so on.
    fn in_batches(&self, messages: &[Message], mut each: impl FnMut(&[Chunk])) {
        let (most, longest) = (self.0.max_message_bytes, messages.iter().map(|message| message.bytes.len()).max());
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for done in (0..longest.unwrap_or(0)).step_by(most) {
            for message in messages.iter().filter(|message| message.bytes.len() > done) {
                let (start, len) = (message.bytes.start + done, most.min(message.bytes.len() - done));
                if bytes + len > self.batch_bytes() || batch.len() == MOST_MESSAGES_AT_ONCE {
                    each(&std::mem::take(&mut batch));
                    bytes = 0;
                }
                batch.push((message, start..start + len));
                bytes += len;
            }
        }
        if !batch.is_empty() {
            each(&batch);
        }
    }

    fn staged(&self, link: &Link, batch: &[Chunk], outcome: &mut gpuarray::Result<()>) {
        let mut staging = self.0.staging.borrow_mut();
        let mut rest = &mut staging.as_mut().expect("it was made ready")[..];
        let mut room = |len| rest.split_off_mut(..len).expect("a batch fits");
        let mut rooms: Vec<_> =
            batch.iter().map(|(message, bytes)| (*message, bytes.start, room(bytes.len()))).collect();
        for (message, start, room) in &mut rooms {
            if message.is_outgoing && outcome.is_ok() {
                *outcome = message.buffer.storage().read(*start, room);
            }
        }
        let posts = rooms.iter_mut().map(|(message, _, room)| message.post(room.as_mut_ptr(), room.len()));
        // SAFETY: each message has host memory of its own, which is borrowed until it has ended.
        unsafe { link.send_and_receive(&posts.collect::<Vec<_>>()) };
        for (message, start, room) in rooms {
            if !message.is_outgoing && outcome.is_ok() {
                *outcome = message.buffer.storage().write_at(start, room);
            }
        }
    }
}

fn direct(link: &Link, batch: &[Chunk]) {
    let posts =
        batch.iter().map(|(message, bytes)| message.post(message.address.wrapping_add(bytes.start), bytes.len()));
    // SAFETY: each range is inside a buffer that its message keeps alive, and that the device has finished writing.
    // A shared buffer is never written, and an incoming one is new.
    unsafe { link.send_and_receive(&posts.collect::<Vec<_>>()) };
}
