//! Device memory and streams that are shared with other libraries.

use gpuarray_core::__backend::{Exchange, Handle, Owner, Queue, Storage};
use gpuarray_core::{Error, Result};

use crate::call::call;
use crate::driver::{Cuda, address};
use crate::graph::synchronize_context;
use crate::memory::Allocation;
use crate::streams::{Event, Purpose};

impl Exchange for Cuda {
    fn ordinal(&self) -> usize {
        self.context.ordinal
    }

    /// A kernel may load the whole aligned 16 bytes around an element, and discards the rest. Those never cross
    /// into another page. It stores only elements.
    fn alignment(&self) -> usize {
        16
    }

    unsafe fn adopt(&self, address: usize, _: usize, owner: Owner) -> Handle {
        Box::new(Allocation::foreign(self.context, address as u64, owner))
    }

    fn address(&self, buffer: &Storage) -> usize {
        address(buffer) as usize
    }

    fn raw_stream(&self, queue: &Queue) -> Option<usize> {
        Some(self.stream(queue).expose_provenance())
    }

    unsafe fn hold_stream(&self, stream: usize, queue: &Queue) -> Result<()> {
        let (_entered, own) = self.enter(queue)?;
        let event = Event::record(self.context, own, Purpose::Spinning)?;
        // SAFETY: the event is live, and the caller promises that the stream is.
        unsafe { call!(cuStreamWaitEvent(std::ptr::with_exposed_provenance_mut(stream), event.raw.0, 0)) }
            .map_err(|failure| Error::argument(format!("cannot use stream {stream:#x}: {}", String::from(failure))))
    }

    fn finish_all(&self) -> Result<()> {
        let _entered = self.context.enter()?;
        Ok(synchronize_context()?)
    }
}

/// The address of a CUDA device's allocation, and its owner. With none, the caller must `cuMemFree` it.
pub fn into_raw_parts(memory: Handle) -> (u64, Option<Owner>) {
    memory.downcast::<Allocation>().expect("the memory is a CUDA device's").into_raw_parts()
}
