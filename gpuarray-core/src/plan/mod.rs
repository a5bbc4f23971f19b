//! Cuts a graph into steps. This is pure host code, and the same for every backend.

mod fuse;
mod lower;
mod step;

use std::ptr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use fuse::{Fold, Fused};
pub use step::{Input, Kernel, Operand, Step};

use crate::Few;
use crate::element::Type;
use crate::graph::{MAX_WEIGHT, Node, NodeKind};
use crate::runtime::Storage;

/// A buffer that steps refer to by number.
pub(crate) struct Slot {
    pub ty: Type,
    pub count: usize,
    /// `None` until the step that writes it runs, and again after the last that reads it.
    pub storage: Option<Arc<Storage>>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub slots: Few<Slot>,
    pub steps: Few<Step, 1>,
    /// The slot of each root.
    pub results: Few<usize>,
}

impl Plan {
    /// The plan that stores each of `roots`, none of which has failed.
    pub fn new(roots: &[&Node]) -> Plan {
        let mut planner = Planner::default();
        match roots {
            [root] if root.storage().is_none() && root.shape.count() > 0 => {
                planner.add_last_step(root, |step, slots| step.outputs.push(add_slot(slots, root)));
                planner.plan.results.push(planner.plan.slots.len() - 1);
            }
            _ => {
                planner.store(roots);
                let slot = |root: &&Node| planner.buffer(root).expect("every root is stored");
                planner.plan.results = roots.iter().map(slot).collect();
            }
        }
        planner.plan
    }

    /// The plan that runs a map, which is not empty, for its writes. That map is the last step.
    pub fn for_effects(root: &Node) -> Plan {
        let mut planner = Planner::default();
        planner.add_last_step(root, |step, _| step.kernel.results.clear());
        planner.plan
    }

    pub fn slot_of(&self, storage: &Arc<Storage>) -> Option<usize> {
        self.slots.iter().position(|slot| slot.storage.as_ref().is_some_and(|held| Arc::ptr_eq(held, storage)))
    }
}

fn add_slot(slots: &mut Few<Slot>, node: &Node) -> usize {
    slots.push(Slot { ty: node.ty, count: node.shape.count(), storage: node.storage().cloned() });
    slots.len() - 1
}

/// What the step that computes `node` iterates over.
fn mapped(node: &Node) -> &Node {
    match &node.kind {
        NodeKind::Reduce(reduction) => &reduction.input,
        _ => node,
    }
}

/// Sorts nodes into groups that one pass can compute: maps of one shape, or reductions over one.
fn into_passes<'g>(nodes: &[&'g Node]) -> Vec<Vec<&'g Node>> {
    let pass = |node: &'g Node| (matches!(node.kind, NodeKind::Reduce(_)), &mapped(node).shape);
    let weight = |node: &&Node| mapped(node).weight + 1;
    let mut groups: Vec<Vec<&Node>> = Vec::new();
    for (k, &node) in nodes.iter().enumerate() {
        if nodes[..k].iter().any(|&earlier| ptr::eq(earlier, node)) {
            continue;
        }
        let has_room = |group: &[&Node]| group.iter().chain([&node]).map(weight).sum::<usize>() <= MAX_WEIGHT;
        match groups.iter_mut().find(|group| pass(group[0]) == pass(node) && has_room(group)) {
            Some(group) => group.push(node),
            None => groups.push(vec![node]),
        }
    }
    groups
}

#[derive(Default)]
struct Planner {
    plan: Plan,
    /// The slot of each node that an earlier step computes.
    stored: FxHashMap<*const Node, usize>,
}

impl Planner {
    fn is_stored(&self, node: &Node) -> bool {
        self.stored.contains_key(&ptr::from_ref(node))
    }

    /// The slot that holds `node`, if it is an array or an earlier step computes it.
    fn buffer(&mut self, node: &Node) -> Option<usize> {
        match node.storage() {
            Some(storage) => Some(self.plan.slot_of(storage).unwrap_or_else(|| add_slot(&mut self.plan.slots, node))),
            None => self.stored.get(&ptr::from_ref(node)).copied(),
        }
    }

    /// Adds the steps that `root` needs, then its own, which `place` says where to write.
    fn add_last_step(&mut self, root: &Node, place: impl FnOnce(&mut Step, &mut Few<Slot>)) {
        loop {
            match lower::lower(self, &[root]) {
                Err(missing) => self.store(&missing),
                Ok(mut step) => {
                    place(&mut step, &mut self.plan.slots);
                    return self.plan.steps.push(step);
                }
            }
        }
    }

    /// Adds the steps that store `nodes`. It keeps its own stack, so a chain may be any length.
    fn store(&mut self, nodes: &[&Node]) {
        let mut pending = into_passes(nodes);
        pending.reverse();
        while let Some(mut group) = pending.pop() {
            group.retain(|node| node.storage().is_none() && !self.is_stored(node));
            let Some(first) = group.first() else { continue };
            let step = match (first.shape.count() > 0).then(|| lower::lower(self, &group)).transpose() {
                Ok(step) => step,
                Err(missing) => {
                    pending.push(group);
                    pending.extend(into_passes(&missing));
                    continue;
                }
            };
            let slot = |node: &&Node| {
                *self.stored.entry(ptr::from_ref(*node)).insert_entry(add_slot(&mut self.plan.slots, node)).get()
            };
            let outputs = group.iter().map(slot).collect();
            self.plan.steps.extend(step.map(|step| Step { outputs, ..step }));
        }
    }
}

#[cfg(test)]
mod tests;
