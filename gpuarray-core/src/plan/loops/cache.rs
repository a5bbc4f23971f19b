//! Keeps the plans of the loops that a thread has run lately, since planning one can take as long as a thousand of its rounds.

use std::cell::RefCell;

use super::{Body, LoopPlan};
use crate::device::{Device, Recent};

/// A longer body is not kept.
const MAX_ACTIONS: usize = 256;

thread_local! {
    /// By the body without its captured values, the rounds, and the device's id.
    static PLANS: RefCell<Recent<(Body, usize, usize), LoopPlan>> = RefCell::default();
}

impl Body {
    pub fn plan(self, rounds: usize, device: &Device) -> LoopPlan {
        if self.actions.len() > MAX_ACTIONS {
            return self.plan_anew(rounds, device.abilities());
        }
        let key = (Body { arguments: Vec::new(), ..self.clone() }, rounds, device.id());
        // A thread that is ending may have lost the cache.
        if let Ok(Some(mut plan)) = PLANS.try_with(|plans| plans.borrow_mut().get(&key).cloned()) {
            plan.repeat.arguments[..self.arguments.len()].copy_from_slice(&self.arguments);
            return plan;
        }
        let plan = self.plan_anew(rounds, device.abilities());
        let _ = PLANS.try_with(|plans| plans.borrow_mut().insert(key, plan.clone()));
        plan
    }
}
