//! Captures the rounds of a loop as a CUDA graph, and says when a kernel may start before the one ahead of it has ended.

use std::cell::Cell;
use std::ptr;
use std::sync::{Mutex, PoisonError, RwLock};

use gpuarray_core::__backend::lock;
use gpuarray_core::Result;

use crate::api::{Handle, Status};
use crate::call::{Failure, call};
use crate::context::{Primary, Raw};
use crate::streams::{Stream, new_stream};

/// `CU_STREAM_CAPTURE_MODE_RELAXED`, under which other threads may go on allocating.
const RELAXED: u32 = 2;
/// The first driver whose graphs have programmatic dependencies.
const OVERLAPS_IN_GRAPHS: i32 = 12_030;

#[derive(Clone, Copy)]
struct Capture {
    stream: Handle,
    /// Whether the latest node is a kernel of ours, if the driver lets the next one overlap it.
    can_overlap: Option<bool>,
}

thread_local! {
    static CAPTURE: Cell<Option<Capture>> = const { Cell::new(None) };
}

/// Waiting for a whole context would spoil any capture in it, so the two exclude each other.
static CAPTURES: RwLock<()> = RwLock::new(());

/// The stream that takes this thread's work while it captures. Whatever asks for it is taken to add a node.
#[inline]
pub fn capturing_stream() -> Option<Handle> {
    let capture = CAPTURE.get()?;
    CAPTURE.set(Some(Capture { can_overlap: capture.can_overlap.map(|_| false), ..capture }));
    Some(capture.stream)
}

#[inline]
pub fn is_capturing() -> bool {
    CAPTURE.get().is_some()
}

/// Whether a kernel that this thread launches now may start before the work ahead of it has ended.
#[inline]
pub fn can_overlap() -> bool {
    CAPTURE.get().is_none_or(|capture| capture.can_overlap == Some(true))
}

#[inline]
pub fn note_kernel() {
    if let Some(capture) = CAPTURE.get() {
        CAPTURE.set(Some(Capture { can_overlap: capture.can_overlap.map(|_| true), ..capture }));
    }
}

/// Waits for all the work of the current context.
pub fn synchronize_context() -> Result<(), Failure> {
    if is_capturing() {
        return Err(Failure("cuCtxSynchronize", Status::CAPTURE_UNSUPPORTED));
    }
    let _alone = CAPTURES.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: it takes no argument.
    unsafe { call!(cuCtxSynchronize()) }
}

/// An executable graph.
pub struct Graph(Raw, Primary);

impl Graph {
    /// Its context is current.
    pub fn launch(&self, stream: Handle) -> Result<(), Failure> {
        // SAFETY: the graph and the stream are live, and the loop holds the memory and the kernels that the graph names.
        unsafe { call!(cuGraphLaunch(self.0.0, stream)) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // A failure means that the device is lost, which the next call reports.
        let Ok(_entered) = self.1.enter() else { return };
        // SAFETY: the driver frees a graph that is still running once it has ended.
        let _ = unsafe { call!(cuGraphExecDestroy(self.0.0)) };
    }
}

/// The streams of one device that are only for capturing. Any other may be given work by another thread meanwhile.
#[derive(Default)]
pub struct Capturer(Mutex<Vec<Stream>>);

impl Capturer {
    /// Gives `None` if the driver has no graphs, or if anything in `work` cannot be captured.
    pub fn capture(&self, context: Primary, work: &dyn Fn() -> Result<()>) -> Result<Option<Graph>> {
        let (_entered, spare) = (context.enter()?, lock(&self.0).pop());
        let stream = spare.map_or_else(|| new_stream(context), Ok)?;
        let graph = capture_on(stream.0, work).inspect_err(|why| tracing::info!("a loop runs without a graph: {why}"));
        lock(&self.0).push(stream);
        Ok(graph.ok().map(|graph| Graph(Raw(graph), context)))
    }
}

fn capture_on(stream: Handle, work: &dyn Fn() -> Result<()>) -> Result<Handle, String> {
    let (mut version, mut graph, mut executable) = (0, ptr::null_mut(), ptr::null_mut());
    let sharing = CAPTURES.read().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the stream is live and is not capturing, and the pointer is to a live variable.
    unsafe { call!(cuDriverGetVersion(&mut version)).and_then(|()| call!(cuStreamBeginCapture_v2(stream, RELAXED))) }?;
    CAPTURE.set(Some(Capture { stream, can_overlap: (version >= OVERLAPS_IN_GRAPHS).then_some(false) }));
    let outcome = work().map_err(|error| error.to_string());
    CAPTURE.set(None);
    // SAFETY: the stream is capturing, and the pointers are to live variables. An executable graph does not need its source.
    unsafe {
        call!(cuStreamEndCapture(stream, &mut graph))?;
        drop(sharing);
        let outcome = outcome.and_then(|()| Ok(call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0))?));
        let _ = call!(cuGraphDestroy(graph));
        outcome.map(|()| executable)
    }
}
