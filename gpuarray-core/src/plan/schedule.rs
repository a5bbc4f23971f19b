//! Decides what is fused and what is stored.
//!
//! Entries are taken from the roots downwards, so all the uses of an entry are known by the time that it is reached. It is
//! then either computed in each kernel that uses it, or stored by one kernel and read by the rest. Each entry is weighed once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::context::{Contexts, DOMAIN, FIRST, Link, Value, plain};
use super::estimate::{Estimate, estimate};
use super::group::{Group, GroupOutput, Load, Purpose, Reason, Source, Target, long_axes};
use super::outline::{Goal, Op, Outline};
use crate::Few;
use crate::device::Costs;
use crate::element::Type;
use crate::ir::with_fault;
use crate::layout::Walk;

/// A fused concatenation may read every part for each element, so it is kept to this many.
pub(super) const MAX_FUSED_PARTS: usize = 8;
/// The bytes from which a temporary counts as large.
const LARGE: f64 = (1 << 20) as f64;

/// The fusion groups of an outline. It serves any dimensions that have that outline.
pub(crate) struct Schedule {
    pub(super) contexts: Contexts,
    /// In the order in which they run.
    pub(super) groups: Vec<Group>,
    pub(super) homes: Vec<Option<Home>>,
    /// The element and the shape of each buffer after the inputs. One with no shape has one element.
    pub(super) temporaries: Vec<(Type, Option<usize>)>,
    pub(super) results: Few<usize>,
    pub(super) costs: Costs,
}

/// Where an entry is stored.
#[derive(Clone)]
pub(super) struct Home {
    pub buffer: usize,
    pub is_caught: bool,
    /// The groups that write it, by the numbers that they had when they were made.
    pub writers: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    pub group: usize,
    pub context: usize,
    /// Whether a fault in it counts whatever any `select` chooses.
    pub is_always: bool,
    /// Whether it feeds a reduction along the group's row.
    pub is_nested: bool,
}

#[derive(Default)]
struct Demand {
    uses: Few<Use, 1>,
    /// The groups that need it in memory, and why it must be there.
    in_memory: Vec<usize>,
    reason: Option<Reason>,
}

/// What stored entries must have in common to share a group, if neither uses the other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Signature {
    shape: usize,
    leading: Option<(usize, Option<usize>)>,
    is_caught: bool,
    /// A group that reads them all. Storing for several readers at once would keep memory in use for longer.
    reader: Option<usize>,
}

pub(super) struct Scheduler<'a> {
    pub outline: &'a Outline,
    pub estimates: Vec<Estimate>,
    pub contexts: Contexts,
    pub groups: Vec<Group>,
    pub costs: Costs,
    /// The elements of the largest input or result.
    pub largest: f64,
    demands: Vec<Demand>,
    homes: Vec<Option<Home>>,
    temporaries: Vec<(Type, Option<usize>)>,
    /// The latest group of each signature.
    open: FxHashMap<Signature, usize>,
}

impl Schedule {
    pub fn new(outline: &Outline, costs: Costs) -> Schedule {
        let _span = tracing::debug_span!("plan").entered();
        let count = outline.entries.len();
        let inputs = (0..count).filter(|&entry| matches!(outline.entries[entry].op, Op::Input { .. }));
        let arrays = inputs.chain(outline.roots.iter().map(|root| root.entry));
        let mut scheduler = Scheduler {
            outline,
            estimates: estimate(outline),
            contexts: Contexts::default(),
            groups: Vec::new(),
            costs,
            largest: arrays.map(|entry| outline.count(entry)).fold(0.0, f64::max),
            demands: (0..count).map(|_| Demand::default()).collect(),
            homes: vec![None; count],
            temporaries: Vec::new(),
            open: FxHashMap::default(),
        };
        let mut results = scheduler.add_roots();
        let mut is_held = vec![false; count];
        outline.remembered.iter().for_each(|&(entry, held)| is_held[entry] |= held);
        (0..count).rev().for_each(|entry| scheduler.place(entry, is_held[entry]));

        let Scheduler { contexts, groups, homes, temporaries, .. } = scheduler;
        let groups = super::order::in_run_order(groups, &homes);
        let mut schedule = Schedule { contexts, groups, homes, temporaries, results: Few::new(), costs };
        let stored = outline.roots[results.len()..].iter().filter(|_| !matches!(outline.goal, Goal::Update(_)));
        results.extend(stored.map(|root| schedule.buffer_of(outline, root.entry)));
        schedule.results = results;
        schedule
    }

    /// The buffer of an entry that is in memory.
    pub(super) fn buffer_of(&self, outline: &Outline, mut entry: usize) -> usize {
        loop {
            match outline.entries[entry].op {
                Op::Input { buffer, .. } => return buffer,
                Op::Stored(_) => entry = outline.operands(entry)[0],
                _ => return self.homes[entry].as_ref().expect("the entry is stored").buffer,
            }
        }
    }
}

impl Scheduler<'_> {
    /// Gives the buffers of the first roots, if the goal has a group of its own that writes them.
    fn add_roots(&mut self) -> Few<usize> {
        let (outline, mut results) = (self.outline, Few::new());
        let (first, shape) = (outline.roots[0], outline.entries[outline.roots[0].entry].shape);
        let (context, estimate) = (self.identity(shape), self.estimates[first.entry]);
        let output =
            |entry, buffer, target| GroupOutput { value: Value { entry, context }, buffer, target, is_caught: false };
        match outline.goal {
            Goal::Store => {}
            Goal::Update(_) => {
                let group =
                    self.add_group(Purpose::Update(Value { entry: first.entry, context }), Reason::Result, shape, 0);
                self.want(first.entry, Use { group, context, is_always: true, is_nested: false });
                return results;
            }
            Goal::Write(part) => {
                let group = self.add_group(Purpose::Write, Reason::Result, shape, 0);
                self.groups[group].fastest_out = self.contexts.domain_axes(context, part.fastest).unwrap_or(0);
                results.extend(first.destination);
                self.want_output(group, output(first.entry, results[0], Target::Part(part)));
                // A kernel that fails may stop early, and must not lose what it was to save.
                if let Some(saved) = outline.roots.get(1).filter(|_| !estimate.may_fault && !estimate.has_loops) {
                    results.push(self.add_temporary(outline.entries[saved.entry].ty, Some(shape)));
                    self.want_output(group, output(saved.entry, results[1], Target::Dense));
                }
            }
        }
        outline.roots[results.len()..].iter().for_each(|root| self.demands[root.entry].reason = Some(Reason::Result));
        results
    }

    fn add_group(&mut self, purpose: Purpose, reason: Reason, shape: usize, level: usize) -> usize {
        self.groups.push(Group::new(self.outline, purpose, reason, shape, level));
        self.groups.len() - 1
    }

    fn add_temporary(&mut self, ty: Type, shape: Option<usize>) -> usize {
        self.temporaries.push((ty, shape));
        self.outline.inputs + self.temporaries.len() - 1
    }

    /// The context in which each element of a shape comes once, over a domain of its long axes.
    fn identity(&mut self, shape: usize) -> usize {
        let long = long_axes(self.outline, shape);
        let walk = |axis| long.iter().position(|it| it.1 == axis).map_or(Walk::fixed(0), Walk::whole);
        self.contexts.of_walks((0..self.outline.shapes[shape].len()).map(walk).map(plain).collect(), (DOMAIN, 0))
    }

    /// The context in which an entry's elements come in row-major order of a shape that has as many.
    pub fn in_order_of(&mut self, entry: usize, shape: usize) -> usize {
        if self.outline.count(entry) == 1.0 {
            return FIRST;
        }
        let identity = self.identity(shape);
        self.contexts.through_reshape(self.outline.entries[entry].shape, shape, identity)
    }

    /// The shape over which an entry is best computed in row-major order.
    pub fn natural_shape(&self, entry: usize) -> usize {
        self.estimates[entry].natural.unwrap_or(self.outline.entries[entry].shape)
    }

    fn add_output(&mut self, group: usize, output: GroupOutput) -> Use {
        let (it, estimate, context) =
            (&mut self.groups[group], &self.estimates[output.value.entry], output.value.context);
        it.outputs.push(output);
        it.load.buffers += 1;
        it.is_risky |= estimate.may_fault && estimate.has_loops;
        it.fastest_in |= self.contexts.domain_axes(context, estimate.fastest).unwrap_or(0);
        Use { group, context, is_always: !output.is_caught, is_nested: false }
    }

    /// Adds an output whose entry is yet to be placed.
    fn want_output(&mut self, group: usize, output: GroupOutput) {
        let it = self.add_output(group, output);
        self.want(output.value.entry, it);
    }

    fn want(&mut self, entry: usize, it: Use) {
        let (op, group) = (self.outline.entries[entry].op, &mut self.groups[it.group]);
        let uses = &mut self.demands[entry].uses;
        if uses.iter().rev().take(8).any(|known| *known == it) {
            return;
        }
        uses.push(it);
        match op {
            Op::Uniform { .. } => group.load.add_code(&self.estimates[entry]),
            Op::Position(_) => group.load.words += 1,
            _ => {
                group.load.words += usize::from(op.is_leaf());
                self.count_operand(entry, it.group);
            }
        }
    }

    /// Counts an entry as a buffer of a group, until that turns out to compute it.
    fn count_operand(&mut self, entry: usize, group: usize) {
        let (op, is_large, group) = (self.outline.entries[entry].op, self.is_large(entry), &mut self.groups[group]);
        if group.operands.insert(if let Op::Input { buffer, .. } = op {
            Source::Buffer(buffer)
        } else {
            Source::Entry(entry)
        }) {
            group.load.buffers += 1;
            group.load.large_temporaries += usize::from(is_large);
        }
    }

    fn is_large(&self, entry: usize) -> bool {
        let it = &self.outline.entries[entry];
        it.op.stands_alone() && self.outline.count(entry) * it.ty.size() as f64 >= LARGE
    }

    fn want_in_memory(&mut self, entry: usize, group: usize, reason: Reason) {
        self.demands[entry].in_memory.push(group);
        self.demands[entry].reason.get_or_insert(reason);
        self.count_operand(entry, group);
    }

    fn place(&mut self, entry: usize, is_held: bool) {
        let (Demand { mut uses, mut in_memory, reason }, outline) =
            (std::mem::take(&mut self.demands[entry]), self.outline);
        let (op, ty) = (outline.entries[entry].op, outline.entries[entry].ty);
        if matches!(op, Op::Input { .. }) || reason.is_none() && (uses.is_empty() || op.is_leaf()) {
            return;
        }
        if op.is_leaf() {
            uses.clear();
        }
        uses.sort_unstable();
        uses.dedup_by(|later, kept| {
            let is_same = (later.group, later.context) == (kept.group, kept.context);
            kept.is_always |= is_same && later.is_always;
            kept.is_nested |= is_same && later.is_nested;
            is_same
        });
        if let Op::Stored(_) = op {
            let operand = outline.operands(entry)[0];
            let reason = if outline.entries[operand].ty == ty { Reason::ReadElsewhere } else { Reason::Reinterpreted };
            in_memory.extend(uses.iter().map(|it| it.group));
            return in_memory.into_iter().for_each(|group| self.want_in_memory(operand, group, reason));
        }
        let is_caught = reason.is_none() && self.estimates[entry].may_fault && uses.iter().all(|it| !it.is_always);
        let by_cost = if op.stands_alone() {
            Some(Reason::StandsAlone)
        } else {
            self.should_materialize(entry, &uses, is_caught)
        };
        let is_kept = is_held && !is_caught && self.should_remember(entry, &uses);
        if let Some(reason) = reason.or(by_cost).or(is_kept.then_some(Reason::Remembered)) {
            uses = self.store(entry, (uses, in_memory), reason, (by_cost.is_none(), is_caught));
        }
        if !op.is_leaf() {
            let unrolls = self.unrolls(entry, &uses);
            uses.into_iter().for_each(|it| self.compute(entry, it, unrolls));
        }
    }

    /// Gives an entry a buffer and the groups that write it. Gives back the uses in which it is to be computed.
    fn store(
        &mut self,
        entry: usize,
        (mut uses, mut readers): (Few<Use, 1>, Vec<usize>),
        reason: Reason,
        (is_cheap, is_caught): (bool, bool),
    ) -> Few<Use, 1> {
        let (outline, it) = (self.outline, self.outline.entries[entry]);
        let is_in_pieces = matches!(it.op, Op::Concatenate { .. }) && outline.operands(entry).len() > MAX_FUSED_PARTS;
        let is_fusable = !(it.op.stands_alone() || is_in_pieces || outline.count(entry) == 0.0);
        let host = (is_fusable && !is_caught).then(|| self.host(entry, &uses, &readers, is_cheap)).flatten();
        uses.retain(|it| {
            let stays = Some(it.group) == host;
            readers.extend((!stays).then_some(it.group));
            self.groups[it.group].load.words += usize::from(!stays);
            stays
        });
        readers.sort_unstable();
        readers.dedup();
        let level = readers.iter().map(|&reader| self.groups[reader].level + 1).max().unwrap_or(0);
        let buffer = self.add_temporary(if is_caught { with_fault(it.ty) } else { it.ty }, Some(it.shape));

        let mut writers = self.groups.len()..self.groups.len();
        if is_fusable {
            let signature = Signature {
                shape: self.natural_shape(entry),
                leading: self.estimates[entry].leading,
                is_caught,
                reader: readers.first().copied(),
            };
            let group = host.unwrap_or_else(|| self.group_for(entry, signature, level, reason));
            let context = self.in_order_of(entry, self.groups[group].shape);
            let own = self.add_output(
                group,
                GroupOutput { value: Value { entry, context }, buffer, target: Target::Dense, is_caught },
            );
            match uses.iter_mut().find(|it| it.context == context) {
                Some(known) => known.is_always = true,
                None => uses.push(own),
            }
            self.groups[group].level = self.groups[group].level.max(level);
            writers = group..group + 1;
        } else if outline.count(entry) > 0.0 {
            match is_in_pieces {
                true => self.add_pieces(entry, (buffer, is_caught), level),
                false => self.add_alone(entry, buffer, level, reason),
            }
            writers.end = self.groups.len();
        }
        let level = if writers.is_empty() { usize::MAX } else { self.groups[writers.start].level };
        for reader in readers {
            self.groups[reader].reads.push(entry);
            self.groups[reader].ceiling = self.groups[reader].ceiling.min(level);
        }
        self.homes[entry] = Some(Home { buffer, is_caught, writers });
        uses
    }

    /// A group that uses an entry, and could give it as one more output. `is_cheap` if it may be computed there more than once.
    fn host(&mut self, entry: usize, uses: &[Use], readers: &[usize], is_cheap: bool) -> Option<usize> {
        let number = uses.iter().map(|it| it.group).max_by_key(|&group| self.groups[group].level)?;
        let group = &self.groups[number];
        let is_single = self.outline.count(entry) == 1.0 && group.kept == 0;
        let suits = matches!(group.purpose, Purpose::Store | Purpose::Write)
            && (is_single || [self.outline.entries[entry].shape, self.natural_shape(entry)].contains(&group.shape))
            && !readers.contains(&number)
            && !self.is_full(number, entry);
        let others = uses.iter().map(|it| it.group).chain(readers.iter().copied()).filter(|&other| other != number);
        if !suits || others.map(|other| self.groups[other].level + 1).any(|level| level >= group.ceiling) {
            return None;
        }
        let own =
            Use { group: number, context: self.in_order_of(entry, group.shape), is_always: true, is_nested: false };
        let there: Few<Use> = uses.iter().copied().filter(|it| it.group == number).collect();
        let is_same_use = there.len() == 1 && there[0].context == own.context;
        let fits = match self.outline.entries[entry].op {
            Op::Reduce { .. } => is_same_use && self.can_reduce(entry, there[0], false),
            _ => is_same_use || is_cheap,
        };
        fits.then_some(number)
    }

    /// The group that is to store an entry, which no group that uses it can.
    fn group_for(&mut self, entry: usize, signature: Signature, level: usize, reason: Reason) -> usize {
        let context = self.in_order_of(entry, signature.shape);
        let is_reduction = matches!(self.outline.entries[entry].op, Op::Reduce { .. });
        let accepts = |&group: &usize| {
            let (it, own) = (&self.groups[group], Use { group, context, is_always: true, is_nested: false });
            // A group that is below this level and reads the entry cannot be raised above itself.
            let can_rise = it.level >= level || level < it.ceiling && !it.operands.contains(&Source::Entry(entry));
            can_rise && it.load.fraction() < 0.5 && (!is_reduction || self.can_reduce(entry, own, true))
        };
        let known = [signature, Signature { reader: None, ..signature }].map(|key| self.open.get(&key).copied());
        known.into_iter().flatten().find(accepts).unwrap_or_else(|| {
            self.open.insert(signature, self.groups.len());
            self.add_group(Purpose::Store, reason, signature.shape, level)
        })
    }

    fn add_pieces(&mut self, entry: usize, (buffer, is_caught): (usize, bool), level: usize) {
        for (part, &operand) in self.outline.operands(entry).iter().enumerate() {
            let shape = self.outline.entries[operand].shape;
            let (group, context) =
                (self.add_group(Purpose::Piece, Reason::ManyParts, shape, level), self.identity(shape));
            let (value, target) = (Value { entry: operand, context }, Target::Piece { entry, part });
            self.want_output(group, GroupOutput { value, buffer, target, is_caught });
        }
    }

    fn add_alone(&mut self, entry: usize, buffer: usize, level: usize, reason: Reason) {
        let ((values, arrays), op) = (self.outline.split_operands(entry), self.outline.entries[entry].op);
        let shape = match values {
            &[only] => self.natural_shape(only),
            _ => self.outline.entries[values.first().copied().unwrap_or(entry)].shape,
        };
        let group = self.add_group(Purpose::Alone(entry), reason, shape, level);
        if op == Op::Compact {
            self.add_temporary(Type::U64, None);
        }
        for (&operand, buffer) in values.iter().zip(buffer..) {
            let value = Value { entry: operand, context: self.in_order_of(operand, shape) };
            self.want_output(group, GroupOutput { value, buffer, target: Target::Dense, is_caught: false });
        }
        let reason = if values.is_empty() { Reason::LibraryInput } else { Reason::Indexed };
        arrays.iter().for_each(|&array| self.want_in_memory(array, group, reason));
    }

    /// Has a group compute an entry, and so use its operands.
    fn compute(&mut self, entry: usize, it: Use, unrolls: bool) {
        let (outline, op, context) = (self.outline, self.outline.entries[entry].op, it.context);
        let ((values, arrays), shape) = (outline.split_operands(entry), outline.shape(entry));
        let contexts = &mut self.contexts;
        let mut broadcast =
            |entry| Value { entry, context: contexts.through_broadcast(outline.shape(entry), shape, context) };
        let first = |context| smallvec::smallvec![Value { entry: values[0], context }];
        let mut operands: Few<Value, 2> = match op {
            Op::Reshape => {
                first(contexts.through_reshape(outline.entries[values[0]].shape, outline.entries[entry].shape, context))
            }
            Op::View { first_walk } => {
                let walks = &outline.walks[first_walk..][..outline.shape(values[0]).len()];
                first(contexts.through_view(walks.iter().copied(), context, shape.len()))
            }
            Op::Gather { axis } => {
                let index = broadcast(values[1]);
                let link = Link::Gather { source: outline.entries[values[0]].shape, axis, index };
                smallvec::smallvec![index, Value { entry: values[0], context: contexts.add(link, context) }]
            }
            Op::Roll { .. } | Op::Concatenate { .. } => {
                self.groups[it.group].seams.extend(contexts.is_piecewise(context).then_some(Value { entry, context }));
                let part = |(part, &operand)| Value {
                    entry: operand,
                    context: contexts.add(Link::Seam { entry, part }, context),
                };
                values.iter().enumerate().map(part).collect()
            }
            Op::Reduce { .. } => self.reduce(entry, it, unrolls),
            _ => values.iter().map(|&operand| broadcast(operand)).collect(),
        };
        let is_nested = it.is_nested || matches!(op, Op::Reduce { .. }) && !unrolls;
        for (k, operand) in operands.iter_mut().enumerate() {
            if matches!(outline.entries[operand.entry].op, Op::Uniform { .. }) {
                operand.context = FIRST;
            }
            let is_always = it.is_always && (op != Op::Select || k == 0);
            self.want(operand.entry, Use { group: it.group, context: operand.context, is_always, is_nested });
        }
        arrays.iter().for_each(|&array| self.want_in_memory(array, it.group, Reason::Indexed));

        let group = &mut self.groups[it.group];
        (0..if unrolls { operands.len() } else { 1 }).for_each(|_| group.load.add_code(&self.estimates[entry]));
        group.load.buffers -= usize::from(group.operands.remove(&Source::Entry(entry)));
        group.computed.insert(Value { entry, context }, operands);
        if group.cut.is_none() && group.load.fraction() >= 0.5 {
            self.groups[it.group].cut = Some(self.best_cut(entry));
        }
    }

    /// Where to end a group that is half full at `entry`: where fewest values must be stored. Ties go by the code at the
    /// cut, so a chain that repeats is cut at the same point of its period each time, and its kernels are the same.
    fn best_cut(&self, entry: usize) -> usize {
        let mut load = Load::default();
        let fits = |&next: &usize| {
            let op = self.outline.entries[next].op;
            let is_buffer = matches!(op, Op::Input { .. }) || op.stands_alone();
            load.add_code(&self.estimates[next]);
            load.words += usize::from(is_buffer);
            load.buffers += usize::from(is_buffer);
            load.large_temporaries += usize::from(self.is_large(next));
            load.fraction() < 0.45
        };
        match (0..entry).rev().take_while(fits).last().unwrap_or(entry) {
            0 => 0,
            furthest => {
                let merit = |&cut: &usize| (self.estimates[cut].live, self.estimates[cut].phase);
                (furthest..=entry).min_by_key(merit).unwrap_or(entry)
            }
        }
    }
}
