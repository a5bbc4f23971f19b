//! Submits steps. This is the one place where faults pass from what a step reads to what it writes.

use std::sync::{Arc, OnceLock};

use super::fault::{Status, bounded, pending_marks};
use super::hazards::Access;
use super::profiler::{line_of, names_kernels};
use super::recording::is_recording;
use super::{Device, Handle, Launch, Storage};
use crate::element::Word;
use crate::error::Caller;
use crate::ir::Summary;
use crate::step::Step;
use crate::{Few, Result};

/// The memory of each buffer number. One that the step does not name may have none.
pub(crate) type Buffers = [Option<Arc<Storage>>];

/// What a device keeps in order to run one step any number of times, on any buffers.
pub(crate) struct Prepared {
    pub(super) handle: Handle,
    pub(super) summary: Summary,
    /// The step's guarded form, once it has been needed.
    guarded: OnceLock<Box<(Step, Prepared)>>,
}

/// The fault records of one launch.
#[derive(Clone, Copy, Default)]
struct Records<'a> {
    /// Where the step reports a fault. A guarded step also reads it.
    status: Option<&'a Status>,
    /// What a user's kernel with loops reads before it starts.
    earlier: Option<&'a Status>,
}

#[inline]
fn storage(buffers: &Buffers, number: usize) -> &Storage {
    buffers[number].as_deref().expect("a step's buffers have memory")
}

impl Prepared {
    /// What serves a step that is only to be recorded. Its loop may never run it as it is, so nothing is built for it.
    pub(crate) fn for_recording(step: &Step) -> Prepared {
        Prepared { handle: Box::new(()), summary: step.summary(), guarded: OnceLock::new() }
    }
}

impl Device {
    /// Has the backend build all that `steps` need, which come from `lines`.
    pub(crate) fn prepare(&self, steps: &[Step], lines: &[Option<Caller>]) -> Result<Vec<Prepared>> {
        if !self.info().has_f64 && steps.iter().any(|step| step.summary().uses_f64) {
            self.check_f64()?;
        }
        let named =
            names_kernels().then(|| Vec::from_iter(steps.iter().zip(lines).map(|(step, &at)| step.named(line_of(at)))));
        let build = || self.needing_memory(|| 0, |backend| backend.prepare(self, named.as_deref().unwrap_or(steps)));
        let handles = self.profiling_compiles(lines, build)?;
        let prepared =
            |(step, handle): (&Step, _)| Prepared { handle, summary: step.summary(), guarded: OnceLock::new() };
        Ok(steps.iter().zip(handles).map(prepared).collect())
    }

    /// Brings what was prepared for a step up to date with its new offsets. If it gives false, the step must be prepared anew.
    pub(crate) fn rebase(&self, step: &Step, prepared: &mut Prepared) -> bool {
        prepared.guarded.take();
        self.0.backend.rebase(step, &mut prepared.handle)
    }

    pub(crate) fn prepare_one(&self, step: &Step, at: Option<Caller>) -> Result<Prepared> {
        Ok(self.prepare(std::slice::from_ref(step), &[at])?.remove(0))
    }

    /// Submits a step, and marks what it writes with its own fault and with those of what it reads.
    ///
    /// Whatever can fail comes before the backend is called, so that a failed call leaves its destination alone.
    pub(crate) fn launch(
        &self,
        step: &Step,
        prepared: &Prepared,
        buffers: &Buffers,
        arguments: &[Word],
        at: Option<Caller>,
    ) -> Result<()> {
        if is_recording() {
            return self.record_step(step, buffers, arguments, at);
        }
        let (mut touched, mut sources) = (Few::<(&Storage, Access), 12>::new(), Few::<&Storage>::new());
        step.each_read(|number| touched.push((storage(buffers, number), Access::Read)));
        let reads = touched.len();
        for &(input, _) in &touched {
            input.check_readable()?;
            sources.extend(input.is_marked().then_some(input));
        }
        step.each_write(|number, is_partial| {
            let output = storage(buffers, number);
            touched.push((output, Access::Write));
            sources.extend((is_partial && output.is_marked()).then_some(output));
        });
        let (writes, summary) = (reads..touched.len(), prepared.summary);
        if sources.is_empty() && !summary.may_fault {
            self.submit_step((step, prepared, at), (buffers, arguments), &mut touched, Records::default())?;
            touched[writes].iter().for_each(|(output, _)| output.marks.set([]));
            return Ok(());
        }

        if let Step::Source(_) = step {
            // It checks nothing, so it is never given what a failed step has left.
            sources.drain(..).try_for_each(Storage::check_marks)?;
        }
        let mut inherited = pending_marks(sources);
        let (mut step, mut prepared, mut status) = (step, prepared, None);
        // A loop that is fed what a failed step has left might never end, so the device must see the inherited faults.
        let is_guarded = summary.has_loops && !inherited.is_empty();
        if is_guarded && (inherited.len() > 1 || summary.may_fault && !matches!(step, Step::Kernel(_))) {
            inherited = vec![Status::merge(self, &inherited)?];
        }
        if is_guarded && !matches!(step, Step::Kernel(_)) {
            let (guarded, its_prepared) = self.guarded(step, prepared, at)?;
            (step, prepared, status) = (guarded, its_prepared, inherited.pop());
        } else if summary.may_fault {
            status = Some(Status::new(self)?);
        }
        let mut each_output = Vec::new();
        if !is_guarded && !inherited.is_empty() {
            for sources in step.sources_by_output() {
                each_output
                    .push(bounded(self, pending_marks(sources.into_iter().map(|number| storage(buffers, number))))?);
            }
            if each_output.is_empty() {
                inherited = bounded(self, inherited)?;
            }
        }

        let earlier = inherited.first().filter(|_| is_guarded).map(|mark| &**mark);
        let records = Records { status: status.as_deref(), earlier };
        let mut touched: Few<_, 12> = touched.iter().copied().collect();
        if let (Some(status), false) = (records.status, summary.may_fault) {
            // The record is another step's, and this one only reads it.
            touched.push((&*status.record, Access::Read));
        }
        self.submit_step((step, prepared, at), (buffers, arguments), &mut touched, records)?;
        for (k, (output, _)) in touched[writes].iter().enumerate() {
            output.marks.set(each_output.get(k).unwrap_or(&inherited).iter().chain(&status));
        }
        Ok(())
    }

    /// Submits a user's kernel as one of many that report to `status`. Its buffers carry no marks.
    pub(crate) fn launch_reporting(
        &self,
        (step, prepared): (&Step, &Prepared),
        buffers: &Buffers,
        arguments: &[Word],
        status: &Status,
        at: Option<Caller>,
    ) -> Result<()> {
        let mut touched = Few::<_, 12>::new();
        step.each_read(|number| touched.push((storage(buffers, number), Access::Read)));
        step.each_write(|number, _| touched.push((storage(buffers, number), Access::Write)));
        let Summary { may_fault, has_loops, .. } = prepared.summary;
        let records = Records { status: may_fault.then_some(status), earlier: has_loops.then_some(status) };
        self.submit_step((step, prepared, at), (buffers, arguments), &mut touched, records)
    }

    fn guarded<'a>(&self, step: &Step, prepared: &'a Prepared, at: Option<Caller>) -> Result<&'a (Step, Prepared)> {
        if let Some(known) = prepared.guarded.get() {
            return Ok(known);
        }
        let guarded = step.guarded();
        let its_prepared = self.prepare_one(&guarded, at)?;
        Ok(prepared.guarded.get_or_init(|| Box::new((guarded, its_prepared))))
    }

    #[inline]
    fn submit_step<'a>(
        &self,
        (step, prepared, at): (&Step, &Prepared, Option<Caller>),
        (buffers, arguments): (&Buffers, &[Word]),
        touched: &mut Few<(&'a Storage, Access), 12>,
        records: Records<'a>,
    ) -> Result<()> {
        let [status, earlier] =
            [records.status, records.earlier].map(|record| record.map(|record| (&*record.record, record.tag)));
        if let Some((record, _)) = status.filter(|(record, _)| !touched.iter().any(|it| std::ptr::eq(it.0, *record))) {
            touched.push((record, Access::Write));
        }
        touched.extend(earlier.map(|(record, _)| (record, Access::Read)));
        let (queue, prepared) = (self.queue(), &prepared.handle);
        let launch =
            Launch { device: self, queue, step, prepared, buffers, arguments, status, earlier, workspace: None };
        self.profiling_step(&launch, at, || self.submit(queue, touched, |backend| backend.run(&launch)))
    }
}
