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
    #[inline]
    pub fn new(roots: &[&Node]) -> Plan {
        let (mut plan, mut planner) = (Plan::default(), Planner::default());
        match roots {
            // One root needs no sorting into passes and no table of results, which small arrays would feel.
            [root] if root.storage().is_none() && root.shape.count() > 0 => {
                planner.add_last_step(&mut plan, root);
                let (slot, last) = (add_slot(&mut plan.slots, root), plan.steps.len() - 1);
                plan.steps[last].outputs.push(slot);
                plan.results.push(slot);
            }
            _ => {
                planner.store(&mut plan, roots);
                let slot = |root: &&Node| planner.buffer(&mut plan.slots, root).expect("every root is stored");
                plan.results = roots.iter().map(slot).collect();
            }
        }
        plan
    }

    /// The plan that runs a map, which is not empty, for its writes. That map is the last step.
    pub fn for_effects(root: &Node) -> Plan {
        let mut plan = Plan::default();
        Planner::default().add_last_step(&mut plan, root).kernel.results.clear();
        plan
    }

    /// The memory of result `k`, once the plan has been executed.
    pub fn result(&self, k: usize) -> Arc<Storage> {
        self.slots[self.results[k]].storage.clone().expect("an executed plan holds its results")
    }

    pub fn slot_of(&self, storage: &Arc<Storage>) -> Option<usize> {
        find_slot(&self.slots, storage)
    }
}

fn find_slot(slots: &[Slot], storage: &Arc<Storage>) -> Option<usize> {
    slots.iter().position(|slot| slot.storage.as_ref().is_some_and(|held| Arc::ptr_eq(held, storage)))
}

#[inline]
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
    /// The slot of each node that an earlier step computes.
    stored: FxHashMap<*const Node, usize>,
}

impl Planner {
    fn is_stored(&self, node: &Node) -> bool {
        self.stored.contains_key(&ptr::from_ref(node))
    }

    /// The slot that holds `node`, if it is an array or an earlier step computes it.
    fn buffer(&self, slots: &mut Few<Slot>, node: &Node) -> Option<usize> {
        match node.storage() {
            Some(storage) => Some(find_slot(slots, storage).unwrap_or_else(|| add_slot(slots, node))),
            None => self.stored.get(&ptr::from_ref(node)).copied(),
        }
    }

    /// Adds the step that computes `group`, with no outputs yet, or gives the nodes that it must wait for.
    fn try_step<'g>(&self, plan: &mut Plan, group: &[&'g Node]) -> Result<(), Vec<&'g Node>> {
        plan.steps.push(Step::default());
        let step = plan.steps.last_mut().expect("a step was just added");
        lower::lower(self, &mut plan.slots, group, step).inspect_err(|_| drop(plan.steps.pop()))
    }

    /// Adds the steps that `root` needs, then its own.
    fn add_last_step<'p>(&mut self, plan: &'p mut Plan, root: &Node) -> &'p mut Step {
        while let Err(missing) = self.try_step(plan, &[root]) {
            self.store(plan, &missing);
        }
        plan.steps.last_mut().expect("a step was just added")
    }

    /// Adds the steps that store `nodes`. It keeps its own stack, so a chain may be any length.
    fn store(&mut self, plan: &mut Plan, nodes: &[&Node]) {
        let mut pending = into_passes(nodes);
        pending.reverse();
        while let Some(mut group) = pending.pop() {
            group.retain(|node| node.storage().is_none() && !self.is_stored(node));
            let has_step = group.first().is_some_and(|first| first.shape.count() > 0);
            if has_step && let Err(missing) = self.try_step(plan, &group) {
                pending.push(group);
                pending.extend(into_passes(&missing));
                continue;
            }
            for node in group {
                let slot = add_slot(&mut plan.slots, node);
                self.stored.insert(node, slot);
                plan.steps.last_mut().filter(|_| has_step).into_iter().for_each(|step| step.outputs.push(slot));
            }
        }
    }
}

#[cfg(test)]
mod tests;
