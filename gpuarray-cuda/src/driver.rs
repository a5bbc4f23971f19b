//! One CUDA device: its copies and streams.

use std::ptr;

use gpuarray_core::__backend::{
    Backend, Bytes, Exchange, Explained, Handle, Launch, Marker, Pinned, Queue, SourceProgram, SourceText, Step,
    Storage,
};
use gpuarray_core::{Device, DeviceInfo, Result, Usage};
use gpuarray_kernels::{Launcher, Target};

use crate::api::{self, DeviceAttribute};
use crate::call::{Failure, call};
use crate::context::{Entered, Primary, Raw};
use crate::graph::{Capturer, Graph, capturing_stream};
use crate::libraries::Libraries;
use crate::memory::{Allocation, HostMemory};
use crate::streams::{Event, Purpose, Stream, new_stream};
use crate::{Compiler, devices};

pub fn address(storage: &Storage) -> u64 {
    storage.memory::<Allocation>().address
}

pub struct Cuda {
    pub info: DeviceInfo,
    pub compiler: Compiler,
    launcher: Launcher,
    pub libraries: Libraries,
    pub context: Primary,
    default_stream: Stream,
    capturer: Capturer,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<Cuda, String> {
        let ((info, compiler), device) = (devices::describe(ordinal)?, devices::handle(ordinal)?);
        let mut context = Primary { raw: Raw(ptr::null_mut()), ordinal };
        // SAFETY: the handle came from the driver, and the pointer is to a live variable.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context.raw.0, device)) }?;
        let multiprocessors = devices::attribute(device, DeviceAttribute::MultiprocessorCount)?;
        let launcher = Launcher::new(Target::cuda(multiprocessors as usize));
        Ok(Cuda {
            info,
            compiler,
            launcher,
            libraries: Libraries::default(),
            context,
            default_stream: new_stream(context)?,
            capturer: Capturer::default(),
        })
    }

    pub fn stream(&self, queue: &Queue) -> api::Handle {
        capturing_stream().unwrap_or_else(|| queue.handle().unwrap_or(&self.default_stream).0)
    }

    /// Makes the context current, and gives the queue's stream.
    pub fn enter(&self, queue: &Queue) -> Result<(Entered, api::Handle), Failure> {
        Ok((self.context.enter()?, self.stream(queue)))
    }

    /// Waits for a copy of `bytes` that was just submitted. The pieces of a large transfer come from several
    /// threads, none of which must wait for the others' later ones.
    fn finish_copy(&self, queue: &Queue, bytes: usize) -> Result<()> {
        const SMALL_COPY: usize = 1 << 16;
        match (bytes > SMALL_COPY).then(|| Event::record(self.context, self.stream(queue), Purpose::Spinning)) {
            Some(Ok(event)) => event.wait(),
            // Even with no event to be had, the host's memory must not be given back while the copy runs.
            _ => self.finish(queue),
        }
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: usize, _: Usage) -> Result<Handle> {
        Ok(Box::new(Allocation::on_device(self.context, bytes)?))
    }

    /// A kernel writing to the host saves a copy, which takes as long as the launch.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Handle> {
        Ok(Box::new(Allocation::on_host(self.context, bytes)?))
    }

    fn exchange(&self) -> Option<&dyn Exchange> {
        Some(self)
    }

    fn pin(&self, bytes: usize) -> Result<Box<dyn Pinned>> {
        Ok(Box::new(HostMemory::new(self.context, bytes, 0)?))
    }

    fn upload(&self, queue: &Queue, to: &Storage, offset: usize, bytes: &Bytes) -> Result<()> {
        let (to, (_entered, stream)) = (address(to) + offset as u64, self.enter(queue)?);
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, bytes.as_ptr().cast(), bytes.len(), stream)) }?;
        self.finish_copy(queue, bytes.len())
    }

    fn download(&self, queue: &Queue, from: &Storage, offset: usize, bytes: &mut Bytes) -> Result<()> {
        if let Some(memory) = &from.memory::<Allocation>().on_host {
            self.finish(queue)?;
            bytes.copy_from_slice(&memory.bytes()[offset..][..bytes.len()]);
            return Ok(());
        }
        let (from, (_entered, stream)) = (address(from) + offset as u64, self.enter(queue)?);
        // SAFETY: `Storage` keeps the range inside the buffer, and `bytes` outlives the wait.
        unsafe { call!(cuMemcpyDtoHAsync_v2(bytes.as_mut_ptr().cast(), from, bytes.len(), stream)) }?;
        self.finish_copy(queue, bytes.len())
    }

    fn copy(&self, queue: &Queue, from: &Storage, to: &Storage) -> Result<()> {
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the buffers are distinct, and of one size.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(address(to), address(from), from.bytes(), stream)) }?)
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the buffer has that many bytes.
        Ok(unsafe { call!(cuMemsetD8Async(address(buffer), 0, buffer.bytes(), stream)) }?)
    }

    fn clear_slack(&self, queue: &Queue, buffer: &Storage, end: usize) -> Result<()> {
        let (start, len) = (address(buffer) + buffer.bytes() as u64, end - buffer.bytes());
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the allocation has `end` bytes.
        Ok(unsafe { call!(cuMemsetD8Async(start, 0, len, stream)) }?)
    }

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        self.launcher.prepare(self, device, steps)
    }

    fn rebase(&self, step: &Step, prepared: &mut Handle) -> bool {
        self.launcher.rebase(step, prepared)
    }

    fn run(&self, launch: &Launch) -> Result<()> {
        self.launcher.run(self, launch)
    }

    fn capture(&self, _: &Queue, work: &dyn Fn() -> Result<()>) -> Result<Option<Handle>> {
        Ok(self.capturer.capture(self.context, work)?.map(|graph| Box::new(graph) as Handle))
    }

    fn replay(&self, queue: &Queue, graph: &Handle) -> Result<()> {
        let (graph, (_entered, stream)) =
            (graph.downcast_ref::<Graph>().expect("a graph stays with its own backend"), self.enter(queue)?);
        Ok(graph.launch(stream)?)
    }

    fn build_source(&self, device: &Device, source: &SourceText) -> Result<SourceProgram> {
        self.launcher.build_source(self, device, source)
    }

    fn explain(&self, step: &Step) -> Result<Vec<Explained>> {
        self.launcher.explain(self, step)
    }

    fn new_queue(&self) -> Result<Handle> {
        Ok(Box::new(new_stream(self.context)?))
    }

    fn record(&self, queue: &Queue, timed: bool) -> Result<Box<dyn Marker>> {
        let purpose = if timed { Purpose::Timing } else { Purpose::Sleeping };
        Ok(Box::new(Event::record(self.context, self.stream(queue), purpose)?))
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the stream and the event are live.
        Ok(unsafe { call!(cuStreamWaitEvent(stream, marker.own::<Event>().raw.0, 0)) }?)
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the stream is live.
        Ok(unsafe { call!(cuStreamSynchronize(stream)) }?)
    }
}
