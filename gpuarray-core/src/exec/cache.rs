//! Keeps the schedules and plans of the statements that a thread has run lately.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::Result;
use crate::device::{Device, Prepared, is_recording};
use crate::plan::{Dimensions, Outline, Plan, Schedule, Statement};

/// The nodes of all the statements that are kept. A statement counts for a few more than it has.
const MAX_WEIGHT: usize = 1 << 14;
const LEAST_WEIGHT: usize = 16;
/// The plans that are kept for one outline. It is enough for a statement that takes turns among a few sizes.
const MAX_PLANS: usize = 8;

/// A plan, and what its device needs in order to run it.
pub(super) struct Ready {
    pub plan: Plan,
    pub prepared: Vec<Prepared>,
}

impl Ready {
    pub fn new(device: &Device, plan: Plan) -> Result<Rc<Ready>> {
        let prepared = match is_recording() {
            true => plan.steps.iter().map(Prepared::for_recording).collect(),
            false => device.prepare(&plan.steps, &plan.lines)?,
        };
        Ok(Rc::new(Ready { prepared, plan }))
    }
}

/// What is known of one outline.
#[derive(Default)]
pub(super) struct Known {
    schedule: OnceCell<Schedule>,
    /// The latest first. The number tells apart the plans that a caller makes for the same dimensions.
    plans: RefCell<VecDeque<(Dimensions, u8, Rc<Ready>)>>,
}

struct Cache {
    known: LruCache<Outline, Rc<Known>, FxBuildHasher>,
    weight: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::new(Cache { known: LruCache::unbounded_with_hasher(FxBuildHasher), weight: 0 });
}

impl Cache {
    #[inline]
    fn get_or_add(&mut self, outline: &Outline) -> Rc<Known> {
        if let Some(known) = self.known.get(outline) {
            return known.clone();
        }
        let known = Rc::<Known>::default();
        self.weight += LEAST_WEIGHT + outline.weight();
        self.known.put(outline.clone(), known.clone());
        while self.weight > MAX_WEIGHT
            && let Some((oldest, _)) = self.known.pop_lru()
        {
            self.weight -= LEAST_WEIGHT + oldest.weight();
        }
        known
    }
}

impl Known {
    #[inline]
    pub fn of(outline: &Outline) -> Rc<Known> {
        if outline.weight() > MAX_WEIGHT / 2 {
            return Rc::default();
        }
        // A thread that is ending may have lost the cache.
        CACHE.try_with(|cache| cache.borrow_mut().get_or_add(outline)).unwrap_or_default()
    }

    /// The plan of a statement that has this outline.
    pub fn plan(&self, statement: &Statement, device: &Device) -> Plan {
        let schedule = self.schedule.get_or_init(|| Schedule::new(&statement.outline, device.abilities().costs));
        schedule.lay_out(&statement.outline, &statement.dimensions)
    }

    #[inline]
    pub fn find(&self, dimensions: &Dimensions, variant: u8) -> Option<Rc<Ready>> {
        self.plans
            .borrow()
            .iter()
            .find(|known| known.1 == variant && known.0 == *dimensions)
            .map(|known| known.2.clone())
    }

    /// The latest plan, brought up to date, if nothing has changed since but where the statement's slices start.
    pub fn rebase(&self, statement: &Statement, variant: u8, device: &Device) -> Result<Option<Rc<Ready>>> {
        let mut plans = self.plans.borrow_mut();
        let Some((earlier, _, ready)) = plans.front_mut().filter(|known| known.1 == variant) else { return Ok(None) };
        let Some(Ready { plan, prepared }) = Rc::get_mut(ready) else { return Ok(None) };
        if !plan.rebase(earlier, statement) {
            return Ok(None);
        }
        earlier.take_layouts(&statement.dimensions);
        if plan.steps.iter().zip(prepared).all(|(step, prepared)| device.rebase(step, prepared)) {
            return Ok(Some(ready.clone()));
        }
        // Preparing may fail, or run other statements on this thread.
        let (dimensions, _, stale) = plans.pop_front().expect("it was just found");
        drop(plans);
        let ready = Ready::new(device, Rc::into_inner(stale).expect("nothing else holds it").plan)?;
        self.keep(dimensions, variant, &ready);
        Ok(Some(ready))
    }

    pub fn keep(&self, dimensions: Dimensions, variant: u8, ready: &Rc<Ready>) {
        let mut plans = self.plans.borrow_mut();
        plans.truncate(MAX_PLANS - 1);
        plans.push_front((dimensions, variant, ready.clone()));
    }
}
