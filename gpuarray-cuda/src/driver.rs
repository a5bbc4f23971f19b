//! One CUDA device: its copies and streams.

use std::ptr;
use std::sync::Arc;

use gpuarray_core::__backend::{
    Backend, Bytes, Exchange, Explained, Factorisation, Handle, Launch, Marker, Pinned, Queue, SourceProgram,
    SourceText, Step, Storage,
};
use gpuarray_core::{Device, DeviceInfo, Result, Usage};
use gpuarray_kernels::{Launcher, Target};

use crate::api::{self, DeviceAttribute};
use crate::background::{Background, Work};
use crate::call::call;
use crate::context::{Entered, Primary, Raw};
use crate::graph::{Capturer, Graph, capturing_stream, is_capturing};
use crate::libraries::Libraries;
use crate::memory::{Allocation, HostMemory};
use crate::streams::{Event, Purpose, Stream, new_stream};
use crate::{Compiler, devices, exit};

pub fn address(storage: &Storage) -> u64 {
    storage.memory::<Allocation>().address
}

pub struct Cuda {
    pub info: DeviceInfo,
    pub compiler: Arc<Compiler>,
    pub background: &'static Background,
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
        let default_stream = new_stream(context)?;
        Ok(Cuda {
            info,
            compiler: Arc::new(compiler),
            background: Background::new(context, default_stream),
            launcher,
            libraries: Libraries::default(),
            context,
            default_stream,
            capturer: Capturer::default(),
        })
    }

    /// Whether work on the queue goes to the default stream.
    pub fn is_default(&self, queue: &Queue) -> bool {
        queue.handle::<Stream>().is_none() && !is_capturing()
    }

    /// Notes that another library may from now on use the streams or the memory, without calling us first.
    pub fn share(&self) -> &Cuda {
        self.background.launches.close();
        self
    }

    /// The queue's stream, which may not have all of its launches yet.
    pub fn stream(&self, queue: &Queue) -> api::Handle {
        capturing_stream().unwrap_or_else(|| queue.handle().unwrap_or(&self.default_stream).0)
    }

    /// Makes the context current, and gives the queue's stream once that has all of its launches.
    pub fn enter(&self, queue: &Queue) -> Result<(Entered, api::Handle)> {
        if self.is_default(queue) {
            self.background.launches.drain()?;
        }
        Ok((self.context.enter()?, self.stream(queue)))
    }

    fn submit(&self, queue: &Queue, work: Work) -> Result<()> {
        if self.is_default(queue) && self.background.launches.wants(true) {
            return self.background.launches.push(work);
        }
        let (_entered, stream) = self.enter(queue)?;
        work.submit(stream)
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
        self.background.before_allocating(bytes);
        Ok(Box::new(Allocation::on_device(self.context, bytes)?))
    }

    /// A kernel writing to the host saves a copy, which takes as long as the launch.
    fn allocate_for_reading(&self, bytes: usize) -> Result<Handle> {
        Ok(Box::new(Allocation::on_host(self.context, bytes)?))
    }

    fn exchange(&self) -> Option<&dyn Exchange> {
        Some(self.share())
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
        self.submit(queue, Work::Copy { from: address(from), to: address(to), len: from.bytes() })
    }

    fn clear(&self, queue: &Queue, buffer: &Storage) -> Result<()> {
        self.submit(queue, Work::Clear { start: address(buffer), len: buffer.bytes() })
    }

    fn clear_slack(&self, queue: &Queue, buffer: &Storage, end: usize) -> Result<()> {
        self.submit(queue, Work::Clear { start: address(buffer) + buffer.bytes() as u64, len: end - buffer.bytes() })
    }

    fn prepare(&self, device: &Device, steps: &[Step]) -> Result<Vec<Handle>> {
        exit::guard_thread();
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

    fn factors(&self, factorisation: &Factorisation) -> Result<bool> {
        self.has_library_for(factorisation)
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
        let (_entered, stream) = self.enter(queue)?;
        Ok(Box::new(Event::record(self.context, stream, purpose)?))
    }

    fn hold(&self, queue: &Queue, marker: &dyn Marker) -> Result<()> {
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the stream and the event are live.
        Ok(unsafe { call!(cuStreamWaitEvent(stream, marker.own::<Event>().raw.0, 0)) }?)
    }

    fn finish(&self, queue: &Queue) -> Result<()> {
        if self.is_default(queue) {
            self.background.launches.note_wait();
        }
        let (_entered, stream) = self.enter(queue)?;
        // SAFETY: the stream is live.
        Ok(unsafe { call!(cuStreamSynchronize(stream)) }?)
    }
}
