//! One run of a statement: finds its plan, gives each step memory, and frees that when it has been read.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use super::cache::{Known, Ready};
use super::versions::restore;
use crate::Result;
use crate::device::{Device, Storage, is_recording};
use crate::error::Caller;
use crate::graph::Node;
use crate::layout::Shape;
use crate::plan::{Plan, SourceLine, Statement};
use crate::step::{KernelStep, Step};

/// A statement with more nodes than this does not leave its allocations for the next.
const MAX_REUSED: usize = 1024;

thread_local! {
    static SPARE: Cell<Option<Box<Statement>>> = const { Cell::new(None) };
}

pub(super) struct Run<'a> {
    pub device: &'a Device,
    pub statement: Reused,
}

/// A statement that goes back to its thread when it is dropped.
pub(super) struct Reused(Option<Box<Statement>>);

impl std::ops::Deref for Reused {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl std::ops::DerefMut for Reused {
    fn deref_mut(&mut self) -> &mut Statement {
        self.0.as_mut().expect("it is there until it is dropped")
    }
}

impl Drop for Reused {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut statement) = self.0.take().filter(|statement| statement.outline.weight() <= MAX_REUSED) {
            statement.clear();
            let _ = SPARE.try_with(|spare| spare.set(Some(statement)));
        }
    }
}

impl<'a> Run<'a> {
    /// The run of the statement that `describe` gives its roots and goal. It holds the memory that it reads, and no node.
    #[inline]
    pub fn new(device: &'a Device, at: Option<Caller>, describe: impl Fn(&mut Statement)) -> Result<Run<'a>> {
        device.check_not_lost()?;
        let mut statement = Reused(Some(SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default()));
        describe(&mut statement);
        statement.cut.take().map_or(Ok(()), |cut| Err(cut.error(at)))?;
        while !statement.overwritten.is_empty() {
            statement.overwritten.iter().try_for_each(|array| restore(device, array))?;
            statement.clear();
            describe(&mut statement);
        }
        (statement.outline.at, statement.outline.device) = (SourceLine(at), device.id());
        statement.outline.is_recorded = is_recording();
        statement.finish();
        Ok(Run { device, statement })
    }

    #[inline]
    pub fn storing(device: &'a Device, roots: &[&Arc<Node>], at: Option<Caller>) -> Result<Run<'a>> {
        roots.iter().try_for_each(|root| root.check())?;
        Run::new(device, at, |statement| roots.iter().for_each(|root| statement.add_root(root, None)))
    }

    #[inline]
    pub fn ready(&mut self) -> Result<Rc<Ready>> {
        self.ready_by(0, |run, known| known.plan(&run.statement, run.device))
    }

    /// The plan that `make` gives, which it is asked for only if the statement has not lately run with these dimensions and
    /// `variant`. It may add to the statement, but no buffer or argument.
    #[inline]
    pub fn ready_by(&mut self, variant: u8, make: impl FnOnce(&mut Run, &Known) -> Plan) -> Result<Rc<Ready>> {
        let known = Known::of(&self.statement.outline);
        let found = match known.find(&self.statement.dimensions, variant) {
            None => known.rebase(&self.statement, variant, self.device)?,
            found => found,
        };
        let ready = match found {
            Some(ready) => ready,
            None => {
                let dimensions = self.statement.dimensions.clone();
                Ready::new(self.device, make(self, &known)).inspect(|ready| known.keep(dimensions, variant, ready))?
            }
        };
        self.statement.buffers.resize(ready.plan.inputs + ready.plan.temporaries.len(), None);
        Ok(ready)
    }

    /// The plan of the statement as it now stands, after roots have been added or changed.
    pub fn plan_anew(&mut self) -> Plan {
        self.statement.finish();
        Known::of(&self.statement.outline).plan(&self.statement, self.device)
    }

    /// Gives a buffer memory that is not to be remembered as a result.
    #[inline]
    pub fn bind(&mut self, ready: &Ready, buffer: usize, storage: Arc<Storage>) {
        let nodes = self.statement.remembered.iter_mut().zip(&ready.plan.remembered);
        nodes.filter(|(_, own)| **own == Some(buffer)).for_each(|(node, _)| *node = Weak::new());
        self.statement.buffers[buffer] = Some(storage);
    }

    /// The memory of an input or a result.
    #[inline]
    pub fn buffer(&self, number: usize) -> Arc<Storage> {
        self.statement.buffers[number].clone().expect("a run holds its results")
    }

    /// Submits the steps without waiting for them. Then each result has memory.
    pub fn execute(&mut self, Ready { plan, prepared }: &Ready) -> Result<()> {
        if self.statement.outline.is_recorded {
            self.statement.remember_only_recorded();
        }
        let (device, Statement { buffers, arguments, remembered, .. }) = (self.device, &mut *self.statement);
        let allocate = |buffers: &mut [Option<Arc<Storage>>], number: usize| {
            if buffers[number].is_none() {
                let (ty, count) = plan.temporaries[number - plan.inputs];
                buffers[number] = Some(Arc::new(Storage::new(device, ty, count)?));
            }
            Ok(())
        };
        let mut frees = plan.frees.iter().peekable();
        // No step writes a buffer that is empty.
        let empty = plan.temporaries.iter().zip(plan.inputs..).filter(|((_, count), _)| *count == 0);
        empty.map(|(_, number)| number).try_for_each(|number| allocate(buffers, number))?;
        for (k, (step, prepared)) in plan.steps.iter().zip(prepared).enumerate() {
            let mut outcome: Result<()> = Ok(());
            step.each_write(|number, _| {
                if outcome.is_ok() {
                    outcome = allocate(buffers, number);
                }
            });
            let arguments =
                if let Step::Kernel(KernelStep { captures: Some(own), .. }) = step { own } else { &*arguments };
            outcome.and_then(|()| device.launch(step, prepared, buffers, arguments, plan.lines[k]))?;
            while let Some(&(_, number)) = frees.next_if(|&&(after, _)| after == k) {
                buffers[number] = None;
            }
        }
        // A fault marks all of a step's outputs, and a sound result must not be remembered with another's mark.
        let shares_faults =
            |step: &Step| step.passes().iter().any(|pass| pass.outputs.len() > 1) && step.summary().may_fault;
        let is_sound = |storage: &Storage| !storage.is_marked() || !plan.steps.iter().any(shares_faults);
        for (node, buffer) in remembered.iter().zip(&plan.remembered) {
            if let Some(storage) =
                buffer.and_then(|buffer| buffers[buffer].as_ref()).filter(|storage| is_sound(storage))
                && let Some(node) = node.upgrade()
            {
                node.remember(Node::array(Shape::default(), node.ty, storage.clone()));
            }
        }
        Ok(())
    }
}
