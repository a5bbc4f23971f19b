//! A context's streams and events.

use std::ptr;
use std::time::Duration;

use gpuarray_core::__backend::Marker;
use gpuarray_core::Result;

use crate::api::{Handle, Status};
use crate::call::{Failure, call};
use crate::context::{Primary, Raw};

const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_BLOCKING_SYNC: u32 = 1;
const EVENT_DISABLE_TIMING: u32 = 2;

/// It lasts as long as the process, as its context does.
pub type Stream = Raw;

pub fn new_stream(context: Primary) -> Result<Stream, Failure> {
    let (mut stream, _entered) = (ptr::null_mut(), context.enter()?);
    // SAFETY: the context is current, and the pointer is to a live variable.
    unsafe { call!(cuStreamCreate(&mut stream, STREAM_NON_BLOCKING)) }?;
    Ok(Raw(stream))
}

pub struct Event {
    context: Primary,
    pub raw: Raw,
}

/// What an event is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Timing,
    /// A wait that may be long, during which the thread sleeps.
    Sleeping,
    /// A wait of microseconds.
    Spinning,
}

impl Event {
    /// An event after the work so far on a stream of `context`.
    pub fn record(context: Primary, stream: Handle, purpose: Purpose) -> Result<Event, Failure> {
        let flags = match purpose {
            Purpose::Timing => 0,
            Purpose::Sleeping => EVENT_DISABLE_TIMING | EVENT_BLOCKING_SYNC,
            Purpose::Spinning => EVENT_DISABLE_TIMING,
        };
        let (mut raw, _entered) = (ptr::null_mut(), context.enter()?);
        // SAFETY: the pointer is to a live variable.
        unsafe { call!(cuEventCreate(&mut raw, flags)) }?;
        let event = Event { context, raw: Raw(raw) };
        // SAFETY: the event and the stream are live, and of one context.
        unsafe { call!(cuEventRecord(raw, stream)) }?;
        Ok(event)
    }
}

impl Marker for Event {
    fn wait(&self) -> Result<()> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is live.
        Ok(unsafe { call!(cuEventSynchronize(self.raw.0)) }?)
    }

    fn is_reached(&self) -> Result<bool> {
        let _entered = self.context.enter()?;
        // SAFETY: the event is live.
        match unsafe { call!(cuEventQuery(self.raw.0)) } {
            Err(Failure(_, Status::NOT_READY)) => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    fn since(&self, start: &dyn Marker) -> Result<Duration> {
        let (mut milliseconds, _entered) = (0.0, self.context.enter()?);
        // SAFETY: both events are live, and the pointer is to a live number.
        unsafe { call!(cuEventElapsedTime(&mut milliseconds, start.own::<Event>().raw.0, self.raw.0)) }?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_entered) = self.context.enter() {
            // SAFETY: it is destroyed once. The driver keeps it for as long as a stream waits for it.
            unsafe { call!(cuEventDestroy_v2(self.raw.0)) }.ok();
        }
    }
}
