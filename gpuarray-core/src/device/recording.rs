//! Records the work that this thread submits, for a loop to run later.
//!
//! While a thread records, its new buffers are *stand-ins*, which have a number and no memory. Nothing reaches the device,
//! so the arrays outside the loop cannot change, and whatever would wait for the device is an error.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::launch::Buffers;
use super::storage::Home;
use super::{Device, Storage};
use crate::element::{Element, Type, Word};
use crate::error::{Caller, place};
use crate::step::{Action, Pass, RECORD, Repeat, Step, Work};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct StandIn {
    recording: u64,
    number: usize,
    /// The line of its loop.
    at: Caller,
}

/// Where one of a recording's buffers comes from.
pub(crate) enum Origin {
    /// So many elements, which the loop's state or its steps fill.
    Made(Type, usize),
    /// It existed before, and is only read.
    Outside(Arc<Storage>),
    /// The host gave these bytes, on this line.
    Uploaded(Vec<u8>, Caller),
}

pub(crate) struct Recording {
    pub buffers: Vec<Origin>,
    pub actions: Vec<Action>,
    pub arguments: Vec<Word>,
    /// Those of the arguments that follow from sizes.
    pub constants: Vec<Word>,
}

struct Recorder {
    id: u64,
    device: Device,
    at: Caller,
    recording: Recording,
    /// The numbers of the outside buffers, by address.
    outside: FxHashMap<usize, usize>,
    /// The first thing that was refused. It fails the recording even if the body ignores it.
    refusal: Option<Error>,
    outer: Option<Box<Recorder>>,
}

thread_local! {
    /// The innermost recorder, and its id or 0. With no destructors, they still work in those of other thread-locals.
    static OPEN: RefCell<ManuallyDrop<Option<Box<Recorder>>>> = const { RefCell::new(ManuallyDrop::new(None)) };
    static OPEN_ID: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(crate) fn is_recording() -> bool {
    OPEN_ID.get() != 0
}

fn replace_open(recorder: Option<Box<Recorder>>) -> Option<Box<Recorder>> {
    OPEN_ID.set(recorder.as_ref().map_or(0, |it| it.id));
    OPEN.with_borrow_mut(|open| std::mem::replace(&mut **open, recorder))
}

/// Takes the innermost recorder off this thread.
fn pop() -> Box<Recorder> {
    let mut recorder = replace_open(None).expect("a recording is open");
    replace_open(recorder.outer.take());
    recorder
}

fn push(mut recorder: Box<Recorder>) {
    recorder.outer = replace_open(None);
    replace_open(Some(recorder));
}

/// Gives the innermost recorder work for `device`, and keeps the error if there is one.
fn with<R>(device: &Device, work: impl FnOnce(&mut Recorder) -> Result<R>) -> Result<R> {
    OPEN.with_borrow_mut(|open| {
        let recorder = open.as_mut().expect("a recording is open");
        let outcome = if recorder.device == *device {
            work(recorder)
        } else {
            let (names, at) = ([device, &recorder.device].map(|it| &it.info().name), place(recorder.at));
            let message = format!("cannot use `{}` in the body of a loop on `{}` ({at})", names[0], names[1]);
            Err(Error::DeviceMismatch { message })
        };
        outcome.inspect_err(|error| _ = recorder.refusal.get_or_insert_with(|| error.clone()))
    })
}

/// Fails if this thread is recording. `what` is something that waits for the device, on the line `at` if that is known.
#[inline]
pub(crate) fn check_not_recording(what: &str, at: Option<Caller>) -> Result<()> {
    if !is_recording() {
        return Ok(());
    }
    OPEN.with_borrow_mut(|open| {
        let recorder = open.as_mut().expect("a recording is open");
        let why = "the body is recorded, and not run, so it cannot wait for the device; do that between loops";
        let error = Error::in_loop(format!(
            "cannot {what} in the body of a loop ({}): {why}",
            place(at.unwrap_or(recorder.at))
        ));
        Err(recorder.refusal.get_or_insert(error).clone())
    })
}

/// Calls `body` for the loop on the line `at`, and gives the work that it submits.
pub(crate) fn record<R>(device: &Device, at: Caller, body: impl FnOnce() -> Result<R>) -> Result<(Recording, R)> {
    /// Ends the recording if the body panics.
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            pop();
        }
    }

    static NEXT_ID: AtomicU64 = AtomicU64::new(1);
    let buffers = vec![Origin::Made(super::fault::Record::TYPE, 1)];
    let recording = Recording { buffers, actions: Vec::new(), arguments: vec![[0; 8]], constants: Vec::new() };
    let (id, device) = (NEXT_ID.fetch_add(1, Relaxed), device.clone());
    push(Box::new(Recorder { id, device, at, recording, outside: FxHashMap::default(), refusal: None, outer: None }));
    let close = Close;
    let outcome = body();
    std::mem::forget(close);
    let Recorder { recording, refusal, .. } = *pop();
    refusal.map_or(outcome, Err).map(|value| (recording, value))
}

/// Runs `work`, which changes what an array outside the innermost loop holds, where that array is: on the device, or in
/// the recording of an enclosing loop.
pub(crate) fn at_home_of<R>(storage: &Storage, work: impl FnOnce() -> R) -> R {
    #[allow(clippy::vec_box, reason = "they go back into their boxes")]
    struct Resume(Vec<Box<Recorder>>);
    impl Drop for Resume {
        fn drop(&mut self) {
            self.0.drain(..).rev().for_each(push);
        }
    }

    let mut paused = Resume(Vec::new());
    while is_recording() && !storage.is_recorded_here() {
        paused.0.push(pop());
    }
    work()
}

impl Recorder {
    fn add(&mut self, origin: Origin) -> usize {
        self.recording.buffers.push(origin);
        self.recording.buffers.len() - 1
    }

    fn number(&mut self, storage: &Arc<Storage>) -> Result<usize> {
        if let Home::StandIn(own) = storage.home {
            if own.recording == self.id {
                return Ok(own.number);
            }
            if !std::iter::successors(self.outer.as_deref(), |it| it.outer.as_deref()).any(|it| it.id == own.recording)
            {
                return Err(own.escaped());
            }
        }
        let (address, next) = (Arc::as_ptr(storage).addr(), self.recording.buffers.len());
        let number = *self.outside.entry(address).or_insert(next);
        Ok(if number == next { self.add(Origin::Outside(storage.clone())) } else { number })
    }

    /// The number of a buffer that is to be written.
    fn own_number(&self, storage: &Storage, at: Option<Caller>) -> Result<usize> {
        match storage.home {
            Home::StandIn(own) if own.recording == self.id => Ok(own.number),
            _ => Err(self.outside_write(at)),
        }
    }

    fn outside_write(&self, at: Option<Caller>) -> Error {
        let at = place(at.unwrap_or(self.at));
        Error::in_loop(format!("the body of a loop writes to an array outside it ({at}): make that part of the state"))
    }

    fn push(&mut self, work: Work, at: Option<Caller>) -> Result<()> {
        let action = Action { work, at: at.unwrap_or(self.at) };
        if action.writes().iter().any(|&buffer| matches!(self.recording.buffers[buffer], Origin::Outside(_))) {
            return Err(self.outside_write(at));
        }
        self.recording.actions.push(action);
        Ok(())
    }

    fn push_step(&mut self, step: Step, arguments: &[Word], at: Option<Caller>) -> Result<()> {
        self.recording.constants.extend(step.passes().iter().flat_map(|pass| &pass.captures.constants));
        let work = step.into_work(arguments, &mut self.recording.arguments);
        self.push(work, at)
    }
}

impl StandIn {
    fn escaped(&self) -> Error {
        let why = "it stands for the values of every round, and has none of its own; make it part of the state";
        Error::in_loop(format!("an array has escaped from the body of the loop at {}: {why}", place(self.at)))
    }
}

impl Device {
    pub(super) fn stand_in(&self, ty: Type, len: usize) -> Result<StandIn> {
        with(self, |it| Ok(StandIn { recording: it.id, number: it.add(Origin::Made(ty, len)), at: it.at }))
    }

    pub(super) fn record_step(
        &self,
        step: &Step,
        buffers: &Buffers,
        arguments: &[Word],
        at: Option<Caller>,
    ) -> Result<()> {
        with(self, |recorder| {
            let (mut step, mut outcome) = (step.clone(), Ok(()));
            step.each_read(|buffer| {
                outcome = outcome
                    .clone()
                    .and(buffers[buffer].as_ref().expect("a step's buffers have memory").check_readable())
            });
            step.renumber(|buffer| {
                match recorder.number(buffers[*buffer].as_ref().expect("a step's buffers have memory")) {
                    Ok(number) => *buffer = number,
                    Err(error) => outcome = Err(error),
                }
            });
            outcome.and_then(|()| recorder.push_step(step, arguments, at))
        })
    }

    pub(super) fn record_repeat(&self, repeat: &Arc<Repeat>, buffers: &Buffers, at: Caller) -> Result<()> {
        with(self, |recorder| {
            let numbers = buffers.iter().map(|buffer| buffer.as_ref().map_or(Ok(RECORD), |it| recorder.number(it)));
            let numbers = numbers.collect::<Result<_>>()?;
            recorder.push(Work::Repeat(repeat.clone(), numbers), Some(at))
        })
    }
}

impl Storage {
    /// Fails if it is a stand-in, which only a recording can use.
    #[inline]
    pub(super) fn check_has_memory(&self) -> Result<()> {
        match &self.home {
            Home::StandIn(own) => {
                Err(check_not_recording("use an array's memory", None).err().unwrap_or_else(|| own.escaped()))
            }
            _ => Ok(()),
        }
    }

    /// Whether it is a stand-in of the innermost recording.
    pub(crate) fn is_recorded_here(&self) -> bool {
        matches!(self.home, Home::StandIn(own) if own.recording == OPEN_ID.get())
    }

    /// If it is from outside the loop that is being recorded, how many references the recordings hold to it.
    #[inline]
    pub(crate) fn references_if_outside(self: &Arc<Storage>) -> Option<usize> {
        (is_recording() && !self.is_recorded_here()).then(|| {
            OPEN.with_borrow(|open| {
                let recorders = std::iter::successors(open.as_deref(), |it| it.outer.as_deref());
                recorders.filter(|it| it.outside.contains_key(&Arc::as_ptr(self).addr())).count()
            })
        })
    }

    pub(crate) fn refuse_outside_write(&self, at: Caller) -> Error {
        with(&self.device, |recorder| Err::<(), _>(recorder.outside_write(Some(at)))).expect_err("it is refused")
    }

    /// Its number in the innermost recording.
    pub(crate) fn recorded_number(self: &Arc<Storage>) -> Result<usize> {
        with(&self.device, |recorder| recorder.number(self))
    }

    pub(super) fn record_clear(&self) -> Result<()> {
        with(&self.device, |recorder| {
            let pass = Pass::filling(recorder.own_number(self, None)?, self.ty, self.len, [0; 8]);
            recorder.push_step(pass.into(), &[], None)
        })
    }

    pub(super) fn record_copy(&self, from: &Arc<Storage>, at: Caller) -> Result<()> {
        with(&self.device, |recorder| {
            let pass = Pass::copying(recorder.number(from)?, recorder.own_number(self, Some(at))?, self.ty, self.len);
            recorder.push_step(pass.into(), &[], Some(at))
        })
    }

    /// Records a write of some elements of `ty`, from element `first` on.
    pub(super) fn record_upload(&self, ty: Type, first: usize, bytes: Vec<u8>, at: Caller) -> Result<()> {
        with(&self.device, |recorder| {
            let (to, len, is_partial) =
                (recorder.own_number(self, Some(at))?, bytes.len() / ty.size(), bytes.len() < self.bytes());
            let mut pass = Pass::copying(recorder.add(Origin::Uploaded(bytes, at)), to, ty, len);
            (pass.outputs[0].layout.offset, pass.outputs[0].is_partial) = (first, is_partial);
            recorder.push_step(pass.into(), &[], Some(at))
        })
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Origin) -> bool {
        match (self, other) {
            (Origin::Made(ty, len), Origin::Made(other_ty, other_len)) => (ty, len) == (other_ty, other_len),
            (Origin::Outside(own), Origin::Outside(other)) => Arc::ptr_eq(own, other),
            (Origin::Uploaded(own, _), Origin::Uploaded(other, _)) => own == other,
            _ => false,
        }
    }
}

impl Recording {
    /// What first differs in another recording of the same body, and its line if it has one.
    pub fn difference(&self, other: &Recording) -> Option<(&'static str, Option<Caller>)> {
        for (action, theirs) in self.actions.iter().zip(&other.actions) {
            let is_changed = |&&buffer: &&usize| self.buffers.get(buffer) != other.buffers.get(buffer);
            let what = match action.reads().iter().find(is_changed).map(|&buffer| &self.buffers[buffer]) {
                _ if action.work != theirs.work => "an operation",
                Some(&Origin::Uploaded(_, at)) => return Some(("uploaded data", Some(at))),
                Some(_) => "an array",
                None if self.captured(action).ne(other.captured(theirs)) => "a captured value or a random position",
                None => continue,
            };
            return Some((what, Some(action.at)));
        }
        let extra = self.actions.get(other.actions.len()).or(other.actions.get(self.actions.len()));
        let is_same = extra.is_none() && self.buffers == other.buffers;
        (!is_same).then(|| ("an operation", extra.map(|action| action.at)))
    }

    fn captured<'a>(&'a self, action: &'a Action) -> impl Iterator<Item = Word> {
        let (passes, own) = match &action.work {
            Work::Step(step, own) => (step.passes(), own.clone().unwrap_or(0..0)),
            Work::Repeat(..) => (&[][..], 0..0),
        };
        passes.iter().flat_map(|pass| pass.captures.words(&self.arguments)).chain(self.arguments[own].iter().copied())
    }
}
