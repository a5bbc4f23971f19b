//! Carries faults from the step that had them to whoever reads a result.
//!
//! A step that may fault gets a small record in device memory, and its outputs are *marked* with it.
//! Marks pass from inputs to outputs on the host, so a kernel that cannot fault pays nothing, and
//! nobody waits for the device until a marked array is read.

use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::hazards::Block;
use super::site::{self, Cause, Site};
use super::storage::Home;
use super::{Device, Storage, Usage, check_not_recording};
use crate::element::pack::{self, Room};
use crate::element::{Element, Type};
use crate::error::Caller;
use crate::ir::{Builder, Compare, Op};
use crate::layout::{Layout, Shape};
use crate::step::{Callee, Captures, Input, Kernel, Operand, Output, Pass, Step, WordSource};
use crate::{Error, Few, Result, lock};

/// The tag, then the site, index and length of a fault. A loop adds the round, and then the tag again to say that it has.
/// One that has ended by its own condition leaves a site of 0.
pub(crate) type Record = (u32, u32, u64, u64, u64, u32);

/// The most marks that an array carries, and that one launch merges.
const MAX_MARKS: usize = 8;

/// One step's fault record. It holds a fault only if it holds `tag`, and each use of a record has a
/// new tag, so records never need clearing.
pub(crate) struct Status {
    pub record: Arc<Storage>,
    pub tag: u32,
    succeeded: AtomicBool,
}

impl Status {
    pub fn new(device: &Device) -> Result<Arc<Status>> {
        let bytes = Record::TYPE.size();
        let spare = device.take_spare(&mut lock(&device.0.spare_records));
        let allocate = || device.needing_memory(|| bytes, |backend| backend.allocate(bytes, Usage::InputOutput));
        let (last_tag, block) = spare.map_or_else(|| allocate().map(|memory| (0, Block::new(memory))), Ok)?;
        // A record that could not be cleared must not be used again.
        let mut record = Storage::from_block(device, block, Record::TYPE, 1, Home::Driver);
        if last_tag == 0 {
            record.clear()?;
        }
        record.home = Home::Records(last_tag + 1);
        Ok(Arc::new(Status { record: Arc::new(record), tag: last_tag + 1, succeeded: AtomicBool::new(false) }))
    }

    /// A record that will hold the first fault of `marks`, of which there is at least one.
    pub fn merge(device: &Device, marks: &[Arc<Status>]) -> Result<Arc<Status>> {
        if marks.len() > MAX_MARKS {
            let merged = marks.chunks(MAX_MARKS).map(|marks| Status::merge(device, marks));
            return Status::merge(device, &merged.collect::<Result<Vec<_>>>()?);
        }
        let (step, prepared) = match device.0.merging.get() {
            Some(known) => known,
            None => {
                let step = merging();
                let prepared = device.prepare_one(&step, None)?;
                device.0.merging.get_or_init(|| (step, prepared))
            }
        };
        // Repeating the last mark lets one kernel serve any number.
        let merged = Status::new(device)?;
        let all: [&Status; MAX_MARKS + 1] =
            std::array::from_fn(|k| if k == MAX_MARKS { &*merged } else { &marks[k.min(marks.len() - 1)] });
        let (buffers, tags) = (all.map(|it| Some(it.record.clone())), all.map(|it| u64::from(it.tag).to_le_bytes()));
        device.launch(step, prepared, &buffers, &tags, None)?;
        Ok(merged)
    }

    /// Waits for the step, and gives the record if that has been filled in.
    fn fetch(&self, at: Caller) -> Result<Option<Record>> {
        let mut record: [Record; 1] = [pack::zeroed()];
        self.record.fetch(0, Room::over(&mut record), at)?;
        Ok(Some(record[0]).filter(|record| record.0 == self.tag))
    }

    /// Waits for the step, and gives the site, index and length of its fault if it had one.
    pub fn fault(&self) -> Result<Option<[u64; 3]>> {
        Ok(self.fetch(Location::caller())?.map(|(_, site, index, len, ..)| [site.into(), index, len]))
    }

    /// Waits for a loop's rounds so far, and gives the one that failed or ended it, if one has.
    pub(super) fn last_round(&self, at: Caller) -> Result<Option<usize>> {
        Ok(self.fetch(at)?.map(|record| record.4 as usize))
    }

    /// Makes it the fault of a loop that an error has left in the middle of a round.
    pub(super) fn cut_short(self: &Arc<Status>, at: Caller) -> Result<&Arc<Status>> {
        let site = site::register(&[Site { cause: Cause::Panic("an error cut this loop short"), at }]);
        self.record.write::<Record>(&[(self.tag, site, 0, 0, 0, 0)]).map(|()| self)
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some((tag, site @ 1.., index, len, round, stamp)) = self.fetch(Location::caller())? else { return Ok(()) };
        let mut error = site::error(site, index, len);
        if let (Error::Fault { message, .. }, true) = (&mut error, stamp == tag) {
            *message += &format!(" in round {round}");
        }
        Err(error)
    }
}

/// The step that writes the first fault of `MAX_MARKS` records to one more. Its arguments are the tags of them all.
fn merging() -> Step {
    let mut builder = Builder::default();
    builder.function.captures = vec![Type::U32; MAX_MARKS + 1];
    let records = [(); MAX_MARKS].map(|()| builder.param(Record::TYPE));
    let own_tag = builder.define(Type::U32, Op::Capture(MAX_MARKS as u32));
    let zeros =
        [0, 1, 2, 3, 4, 5].map(|part| builder.constant(Record::TYPE.part(part).0.scalar().expect("it is numbers"), 0));
    let mut first = builder.define(Record::TYPE, Op::Make(zeros[..].into()));
    for (k, &record) in records.iter().enumerate().rev() {
        let [tag, site, index, len, round, stamp] = [0, 1, 2, 3, 4, 5].map(|part| builder.part(record, part));
        let expected = builder.define(Type::U32, Op::Capture(k as u32));
        let holds_fault = builder.define(Type::BOOL, Op::Compare(Compare::Eq, tag, expected));
        let has_round = builder.define(Type::BOOL, Op::Compare(Compare::Eq, stamp, expected));
        let stamp = builder.define(Type::U32, Op::Select(has_round, own_tag, zeros[5]));
        let retagged = builder.define(Record::TYPE, Op::Make([own_tag, site, index, len, round, stamp][..].into()));
        first = builder.define(Record::TYPE, Op::Select(holds_fault, retagged, first));
    }
    let function = builder.finish(vec![first]).intern();

    let mut kernel = Kernel::default();
    kernel.captures.clone_from(&function.captures);
    let inputs = [(); MAX_MARKS].map(|()| kernel.add_input(Input::Element(Record::TYPE)));
    let result = kernel.call(Callee { function, capture: 0, array: 0 }, &inputs);
    kernel.results.push(result);
    let (shape, sources) = (Shape::of(&[1]), (0..=MAX_MARKS as u32).map(WordSource::Argument).collect());
    let layout = Layout::dense(&shape);
    Step::Map(smallvec::smallvec![Pass {
        kernel: kernel.finish(),
        shape,
        folded: 0,
        operands: (0..MAX_MARKS).map(|k| Operand { buffer: Some(k), layout }).collect(),
        arrays: Few::new(),
        outputs: smallvec::smallvec![Output { buffer: MAX_MARKS, layout, is_partial: false }],
        captures: Captures { sources, constants: Few::new() },
    }])
}

/// The steps, not yet known to have succeeded, that a buffer's contents were computed by or from.
#[derive(Default)]
pub(super) struct Marks {
    /// Spares the lock in the usual case. Marks are set only by a buffer's sole owner.
    any: AtomicBool,
    list: Mutex<Vec<Arc<Status>>>,
}

impl Marks {
    #[inline]
    pub fn set<'a>(&self, marks: impl IntoIterator<Item = &'a Arc<Status>>) {
        let mut marks = marks.into_iter().peekable();
        if marks.peek().is_some() || self.any.load(Relaxed) {
            self.any.store(marks.peek().is_some(), Relaxed);
            *lock(&self.list) = marks.cloned().collect();
        }
    }
}

/// The marks of several buffers that may still hold a fault, each once.
pub(super) fn pending_marks<'a>(buffers: impl IntoIterator<Item = &'a Storage>) -> Vec<Arc<Status>> {
    let mut all: Vec<Arc<Status>> = Vec::new();
    for buffer in buffers.into_iter().filter(|buffer| buffer.marks.any.load(Relaxed)) {
        for mark in lock(&buffer.marks.list).iter() {
            if !mark.succeeded.load(Relaxed) && !all.iter().any(|known| Arc::ptr_eq(known, mark)) {
                all.push(mark.clone());
            }
        }
    }
    all
}

/// Merges `marks` if an array could not carry them and one more.
#[inline]
pub(super) fn bounded(device: &Device, marks: Vec<Arc<Status>>) -> Result<Vec<Arc<Status>>> {
    if marks.len() < MAX_MARKS { Ok(marks) } else { Ok(vec![Status::merge(device, &marks)?]) }
}

impl Storage {
    /// Whether the contents may have been computed by or from a step that failed.
    #[inline]
    pub(crate) fn is_marked(&self) -> bool {
        self.marks.any.load(Relaxed)
    }

    /// Those of the marks that may still hold a fault.
    pub(crate) fn pending_marks(&self) -> Vec<Arc<Status>> {
        pending_marks([self])
    }

    /// Whether the same steps may have failed to compute it as these marks stand for.
    pub(crate) fn is_marked_with(&self, marks: &[Arc<Status>]) -> bool {
        let (own, pending) = (self.pending_marks(), marks.iter().filter(|mark| !mark.succeeded.load(Relaxed)));
        own.iter().map(Arc::as_ptr).eq(pending.map(Arc::as_ptr))
    }

    /// Replaces the marks of a buffer that no one else has.
    pub(crate) fn set_marks(&self, marks: &[Arc<Status>]) {
        self.marks.set(marks);
    }

    /// Fails with the earliest fault that the contents were computed by or from.
    pub fn check_marks(&self) -> Result<()> {
        check_not_recording("bring an array to the host", None)?;
        self.check_has_memory()?;
        let marks = pending_marks([self]);
        // A merge costs about as much as reading one record.
        if marks.len() > 2 {
            Status::merge(&self.device, &marks)?.check()?;
        } else {
            marks.iter().try_for_each(|mark| mark.check())?;
        }
        marks.iter().for_each(|mark| mark.succeeded.store(true, Relaxed));
        Ok(())
    }
}
