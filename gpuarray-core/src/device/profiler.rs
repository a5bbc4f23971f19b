//! Times steps, copies and compiles, for `Device::profile` and `GPUARRAY_PROFILE`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, Once};
use std::time::{Duration, Instant};

use super::profile::{Activity, Line, Profile, Span};
use super::queue::Point;
use super::{Device, Launch, Queue};
use crate::error::Caller;
use crate::{Few, Result, lock};

/// The spans that may wait for the device to reach them. Each holds two of the driver's events.
const MAX_PENDING: usize = 2048;

/// Whether an environment variable is set to something other than 0.
pub(crate) fn is_switched_on(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

pub(super) fn profiles_whole_process() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| is_switched_on("GPUARRAY_PROFILE"));
    *IS_ON
}

/// Whether kernels are named after their lines. That is only for a profiler, since the same kernel on another line, or after an
/// edit, must then be compiled again. Nsight Systems and Nsight Compute set the other two variables.
pub(super) fn names_kernels() -> bool {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        let tools = ["NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR"];
        profiles_whole_process() || tools.into_iter().any(|name| std::env::var_os(name).is_some())
    });
    *IS_ON
}

/// A caller's line, unless that is in this crate.
pub(super) fn line_of(at: Option<Caller>) -> Line {
    let own = &file!()[..file!().len() - "device/profiler.rs".len()];
    at.filter(|at| !at.file().starts_with(own)).map(|at| (at.file(), at.line()))
}

/// One profile in the making.
pub(super) struct Profiler {
    device: Device,
    /// The same moment on the host and, once there is work there, on the device.
    started: Instant,
    origin: Option<(Point, Duration)>,
    pending: VecDeque<(Span, Arc<[Point; 2]>)>,
    profile: Profile,
}

type Shared = Arc<Mutex<Profiler>>;

thread_local! {
    static OPEN: RefCell<Vec<Shared>> = const { RefCell::new(Vec::new()) };
}

/// Those of `GPUARRAY_PROFILE`, one for each device.
static OF_PROCESS: Mutex<Vec<(Device, Shared)>> = Mutex::new(Vec::new());

impl Profiler {
    fn new(device: &Device, keeps_spans: bool) -> Shared {
        let profile = Profile::new(device.to_string(), keeps_spans);
        Arc::new(Mutex::new(Profiler {
            device: device.clone(),
            started: Instant::now(),
            origin: None,
            pending: VecDeque::new(),
            profile,
        }))
    }

    /// Waits for the device until at most `keep` spans are pending.
    fn settle(&mut self, keep: usize) {
        for (mut span, points) in self.pending.drain(..self.pending.len().saturating_sub(keep)) {
            let since = |end: &Point, start: &Point| self.device.call(|_| end.marker.since(&*start.marker));
            let times = points[1].wait().and_then(|()| {
                let start =
                    self.origin.as_ref().map(|(origin, offset)| since(&points[0], origin).map(|time| time + *offset));
                Ok((start.transpose()?.unwrap_or_default(), since(&points[1], &points[0])?))
            });
            match times {
                Ok(times) => (span.start, span.duration) = times,
                Err(error) => self.profile.failure = Some(error),
            }
            self.profile.add(&span);
        }
    }

    fn finish(&mut self) -> Profile {
        self.settle(0);
        self.profile.clone()
    }
}

impl Device {
    /// Calls `work`, and gives its value and what it cost on this device, by source line. It waits for that work.
    ///
    /// Only this thread's work is counted. Each step is timed by itself, which adds some microseconds to it, and loops run
    /// without their graphs.
    pub fn profile<R>(&self, work: impl FnOnce() -> R) -> (R, Profile) {
        struct Close<'a>(&'a Device);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                self.0.0.profilers.fetch_sub(1, Relaxed);
                let _ = OPEN.try_with(|open| open.borrow_mut().pop());
            }
        }

        let profiler = Profiler::new(self, true);
        // The queue that a backend starts with cannot be timed.
        let stream = (!self.queue().is_timed()).then(|| self.new_stream()).transpose().and_then(|stream| {
            let mark = || self.record(self.queue(), true).and_then(|origin| origin.wait().map(|()| origin));
            Ok((stream.as_ref().map_or_else(mark, |stream| stream.scope(mark))?, stream))
        });
        let (origin, stream) = match stream {
            Ok(both) => both,
            Err(error) => {
                lock(&profiler).profile.failure = Some(error);
                return (work(), lock(&profiler).finish());
            }
        };
        let elapsed = lock(&profiler).started.elapsed();
        lock(&profiler).origin = Some((origin, elapsed));
        let _ = OPEN.try_with(|open| open.borrow_mut().push(profiler.clone()));
        self.0.profilers.fetch_add(1, Relaxed);
        let close = Close(self);
        let value = match &stream {
            Some(stream) => stream.scope(work),
            None => work(),
        };
        drop(close);
        let profile = lock(&profiler).finish();
        (value, profile)
    }

    /// Starts the profile that is printed when the process ends.
    pub(super) fn profile_until_exit(&self) {
        unsafe extern "C" {
            safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
        }
        extern "C" fn print_all() {
            if crate::fork::is_forked_child() {
                return;
            }
            let profiles: Vec<_> = lock(&OF_PROCESS).iter().map(|(_, profiler)| lock(profiler).finish()).collect();
            profiles
                .iter()
                .filter(|profile| !profile.is_empty())
                .for_each(|profile| _ = writeln!(std::io::stderr(), "{profile}"));
        }

        // Handlers run in reverse order, so this one comes before that of the driver, which has been loaded by now.
        static REGISTERED: Once = Once::new();
        REGISTERED.call_once(|| _ = atexit(print_all));
        lock(&OF_PROCESS).push((self.clone(), Profiler::new(self, false)));
        self.0.profilers.fetch_add(1, Relaxed);
    }

    #[inline]
    fn may_be_profiled(&self) -> bool {
        self.0.profilers.load(Relaxed) > 0
    }

    /// The profilers that count this thread's work.
    fn profilers(&self) -> Few<Shared> {
        let mut all: Few<Shared> = lock(&OF_PROCESS).iter().filter(|it| it.0 == *self).map(|it| it.1.clone()).collect();
        let _ = OPEN.try_with(|open| all.extend(open.borrow().iter().filter(|it| lock(it).device == *self).cloned()));
        all
    }

    /// Whether this thread's work on it is being profiled.
    #[doc(hidden)]
    pub fn is_profiled(&self) -> bool {
        self.may_be_profiled() && !self.profilers().is_empty()
    }

    /// Submits a step, and times it if it is being profiled.
    #[inline]
    pub(super) fn profiling_step(
        &self,
        launch: &Launch,
        at: Option<Caller>,
        submit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.may_be_profiled() {
            return submit();
        }
        self.time_on(launch.queue, at, submit, |launches| {
            let (read, written) = launch.step.traffic(|buffer| launch.buffer(buffer).bytes());
            (Activity::Launch(launches), launch.step.to_string(), read.saturating_add(written))
        })
    }

    /// The same for a copy within the device.
    pub(super) fn profiling_copy(
        &self,
        queue: &'static Queue,
        bytes: usize,
        at: Caller,
        submit: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.may_be_profiled() {
            true => self.time_on(queue, Some(at), submit, |_| (Activity::Copy, "copy on the device".to_owned(), bytes)),
            false => submit(),
        }
    }

    #[cold]
    fn time_on(
        &self,
        queue: &'static Queue,
        at: Option<Caller>,
        submit: impl FnOnce() -> Result<()>,
        describe: impl FnOnce(u64) -> (Activity, String, usize),
    ) -> Result<()> {
        let profilers = self.profilers();
        if profilers.is_empty() || !queue.is_timed() {
            return submit();
        }
        let start = self.record(queue, true)?;
        let (outcome, launches) = self.counting_launches(submit);
        outcome?;
        // The work has been submitted, so a failure from here on only costs its time.
        let (points, (activity, name, bytes)) =
            (self.record(queue, true).map(|end| Arc::new([start, end])), describe(launches));
        let (start, duration) = Default::default();
        let span = Span { activity, name, line: line_of(at), bytes, queue: Some(queue.number()), start, duration };
        for mut profiler in profilers.iter().map(|profiler| lock(profiler)) {
            match &points {
                Ok(points) => profiler.pending.push_back((span.clone(), points.clone())),
                Err(error) => profiler.profile.failure = Some(error.clone()),
            }
            if profiler.pending.len() > MAX_PENDING {
                profiler.settle(MAX_PENDING / 2);
            }
        }
        Ok(())
    }

    /// Makes a copy to or from the host, which waits for the queue, and times it without the queue's earlier work.
    #[inline]
    pub(super) fn profiling_transfer(
        &self,
        name: &str,
        bytes: usize,
        at: Caller,
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.is_profiled() {
            return copy();
        }
        self.finish(self.queue())?;
        let start = Instant::now();
        copy().map(|()| self.note_on_host(Activity::Copy, name, bytes, start, &[Some(at)]))
    }

    /// Prepares the steps of some lines. If that builds kernels, the lines share the time.
    pub(super) fn profiling_compiles<R>(&self, lines: &[Option<Caller>], prepare: impl FnOnce() -> R) -> R {
        if !self.is_profiled() {
            return prepare();
        }
        let built = || self.stats().compiles + self.stats().cache_hits;
        let (before, start, prepared) = (built(), Instant::now(), prepare());
        if built() > before {
            self.note_on_host(Activity::Compile, "compile", 0, start, lines);
        }
        prepared
    }

    fn note_on_host(&self, activity: Activity, name: &str, bytes: usize, start: Instant, lines: &[Option<Caller>]) {
        let duration = start.elapsed() / lines.len().max(1) as u32;
        for mut profiler in self.profilers().iter().map(|profiler| lock(profiler)) {
            for (&at, k) in lines.iter().zip(0..) {
                let start = start.saturating_duration_since(profiler.started) + duration * k;
                profiler.profile.add(&Span {
                    activity,
                    name: name.to_owned(),
                    line: line_of(at),
                    bytes,
                    queue: None,
                    start,
                    duration,
                });
            }
        }
    }
}
