//! What each entry would cost to compute, and what else fusion needs to know of the graph below it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::outline::{Op, Outline};
use crate::ir::Summary;

/// Loading an element that is in a cache, in simple operations.
pub(super) const LOAD: f64 = 2.0;
/// A function such as `exp`, and a closure with a loop, whose length is not known.
const ROUTINE: f64 = 16.0;
const LOOP: f64 = 256.0;
/// The code that finds an element past a seam or at a computed index.
const INDEXING: usize = 4;
/// The most code that one closure counts as. Cutting the kernel would not make it any smaller.
const MAX_CALL_SIZE: usize = 128;
/// The longest axis whose reduction is ever written out element by element.
pub(super) const MAX_UNROLLED: usize = 16;
/// The longest that always is.
pub(super) const ALWAYS_UNROLLED: usize = 4;

/// The work, code and traffic of an entry include its operands'. That of a shared operand is divided among its users.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// Simple operations for one element.
    pub work: f64,
    /// Instructions of code.
    pub code: f64,
    /// The bytes read from memory for all the elements.
    pub traffic: f64,
    /// The instructions and the argument words of the entry alone.
    pub size: usize,
    pub words: usize,
    pub may_fault: bool,
    pub has_loops: bool,
    /// The axes along which its large inputs lie in memory, as a mask, and the elements of the largest.
    pub fastest: u8,
    largest: f64,
    /// Whether all its inputs are in row-major order, or single elements, so that any reshape is only strides.
    is_contiguous: bool,
    /// The shape to run over, if it undoes a reshape that strides might not express.
    pub natural: Option<usize>,
    /// The input's shape and the axis of the first long reduction whose results it takes one for one.
    pub leading: Option<(usize, Option<usize>)>,
    /// The longest chain of operations that ends in it.
    pub height: usize,
    /// How many computed values a cut just before it would have to store.
    pub live: usize,
    /// A hash of the few entries up to it, which is the same in each period of a repeating chain.
    pub phase: u64,
}

struct Estimator<'a> {
    outline: &'a Outline,
    estimates: Vec<Estimate>,
    /// For each entry, how many use it, and whether one of them shifts it.
    users: Vec<(usize, bool)>,
    /// How many views each input buffer has.
    views: Vec<usize>,
}

pub(super) fn estimate(outline: &Outline) -> Vec<Estimate> {
    let count = outline.entries.len();
    let (mut users, mut views, mut last_user) = (vec![(0, false); count], vec![0; outline.inputs], vec![0; count]);
    for (number, entry) in outline.entries.iter().enumerate() {
        if let Op::Input { buffer, .. } = entry.op {
            views[buffer] += 1;
        }
        for &operand in outline.operands(number) {
            users[operand].0 += 1;
            users[operand].1 |= matches!(entry.op, Op::View { .. } | Op::Roll { .. });
            last_user[operand] = number;
        }
    }
    let mut estimator = Estimator { outline, estimates: Vec::with_capacity(count), users, views };
    let (mut live, mut ending, mut phase) = (0, vec![0; count], 0);
    for number in 0..count {
        let distances = outline.operands(number).iter().map(|operand| (number - operand).min(8));
        let estimate = estimator.entry(number);
        phase = phase << 8 ^ FxBuildHasher.hash_one((estimate.size, distances.fold(0, |all, it| all << 4 ^ it))) >> 32;
        estimator.estimates.push(Estimate { live, phase, ..estimate });
        live -= ending[number];
        if !outline.entries[number].op.is_leaf() && last_user[number] > number {
            live += 1;
            ending[last_user[number]] += 1;
        }
    }
    estimator.estimates
}

impl Estimator<'_> {
    /// An entry that is read from memory, of which `moving` are the axes that tell its elements apart.
    fn in_memory(&self, number: usize, moving: u8, fastest: u8, sharers: usize) -> Estimate {
        let (shape, size) = (self.outline.shape(number), self.outline.entries[number].ty.size());
        let largest = (0..shape.len()).filter(|axis| moving >> axis & 1 == 1).map(|axis| shape[axis] as f64).product();
        let traffic = largest * size as f64 / sharers as f64;
        Estimate { work: LOAD, code: 1.0, traffic, fastest, largest, is_contiguous: true, ..Estimate::default() }
    }

    fn stored(&self, number: usize) -> Estimate {
        let fastest = self.outline.shape(number).iter().rposition(|&len| len > 1).map_or(0, |axis| 1 << axis);
        self.in_memory(number, u8::MAX, fastest, 1)
    }

    fn entry(&self, number: usize) -> Estimate {
        let (outline, entry) = (self.outline, &self.outline.entries[number]);
        match entry.op {
            Op::Input { buffer, strides } => Estimate {
                is_contiguous: strides.is_contiguous,
                ..self.in_memory(number, strides.moving, strides.fastest, self.views[buffer])
            },
            Op::Position(strides) => {
                Estimate { work: 1.0, is_contiguous: strides.is_contiguous, ..Estimate::default() }
            }
            Op::Uniform { .. } => Estimate { words: entry.ty.words(), is_contiguous: true, ..Estimate::default() },
            Op::Stored(strides) => Estimate {
                is_contiguous: strides.is_contiguous,
                ..self.in_memory(number, strides.moving, strides.fastest, 1)
            },
            op if op.stands_alone() => self.stored(number),
            op => {
                let (values, mut estimate) = (outline.split_operands(number).0, self.alone(number));
                values.iter().for_each(|&operand| self.add_operand(&mut estimate, number, operand));
                match op {
                    Op::Reduce { operator } => self.reduction(number, outline.operators[operator].axis, estimate),
                    _ => self.rearranged(number, values, estimate),
                }
            }
        }
    }

    /// An entry with no regard to its operands.
    fn alone(&self, number: usize) -> Estimate {
        let (mut summary, mut inlined, mut words) = (Summary::default(), 0, 0);
        for call in self.outline.calls(number) {
            summary = summary + call.function.summary;
            inlined += call.function.instructions();
            words += call.function.capture_words();
        }
        let instructions = match self.outline.entries[number].op {
            op if op.is_free() => 0,
            Op::Gather { .. } | Op::Roll { .. } | Op::Concatenate { .. } => {
                INDEXING * self.outline.operands(number).len()
            }
            _ => inlined.max(1),
        };
        let work = instructions as f64 + ROUTINE * summary.routines as f64 + if summary.has_loops { LOOP } else { 0.0 };
        let (size, Summary { may_fault, has_loops, .. }) = (instructions.min(MAX_CALL_SIZE), summary);
        Estimate {
            work,
            code: size as f64,
            size,
            words,
            may_fault,
            has_loops,
            is_contiguous: true,
            ..Estimate::default()
        }
    }

    fn add_operand(&self, estimate: &mut Estimate, number: usize, operand: usize) {
        let (outline, its, (users, is_shifted)) = (self.outline, &self.estimates[operand], self.users[operand]);
        // What is read at several offsets will be weighed in its own right.
        let (work, code) = match users > 1 && is_shifted {
            true => (its.work.min(LOAD), its.code.min(1.0)),
            false => (its.work / users as f64, its.code / users as f64),
        };
        estimate.work += work;
        estimate.code += code;
        estimate.traffic += its.traffic / users as f64;
        estimate.may_fault |= its.may_fault;
        estimate.has_loops |= its.has_loops;
        estimate.height = estimate.height.max(its.height + usize::from(estimate.size > 0));

        let (count, its_count) = (outline.count(number), outline.count(operand));
        if its.largest > count / 16.0 {
            estimate.fastest |= its.fastest << outline.shape(number).len().saturating_sub(outline.shape(operand).len());
            estimate.largest = estimate.largest.max(its.largest);
        }
        if its_count == count || outline.entries[number].op == Op::Reshape {
            estimate.leading = estimate.leading.or(its.leading);
        }
    }

    /// Completes the estimate of an entry with how it arranges its operands' elements.
    fn rearranged(&self, number: usize, values: &[usize], estimate: Estimate) -> Estimate {
        let (outline, entry) = (self.outline, &self.outline.entries[number]);
        let (first, irregular) =
            (&self.estimates[values.first().map_or(0, |&it| it)..], Estimate { is_contiguous: false, ..estimate });
        match entry.op {
            Op::Reshape if first[0].is_contiguous => Estimate { fastest: self.stored(number).fastest, ..estimate },
            Op::Reshape => {
                let natural = first[0].natural.unwrap_or(outline.entries[values[0]].shape);
                Estimate { natural: Some(natural), fastest: 0, ..irregular }
            }
            Op::View { first_walk } => {
                let walks = outline.walks[first_walk..][..outline.shape(values[0]).len()].iter().enumerate();
                let moving = walks.filter(|(axis, it)| first[0].fastest >> axis & 1 == 1 && it.walk.step != 0);
                Estimate { fastest: moving.fold(0, |mask, (_, it)| mask | 1 << it.walk.with), ..irregular }
            }
            Op::Gather { .. } | Op::Roll { .. } | Op::Concatenate { .. } => Estimate { leading: None, ..irregular },
            _ => {
                let is_whole = |operand: usize| outline.entries[operand].shape == entry.shape;
                let is_plain = |&operand: &usize| {
                    outline.count(operand) == 1.0 || is_whole(operand) && self.estimates[operand].is_contiguous
                };
                let natural_of = |&operand: &usize| self.estimates[operand].natural.filter(|_| is_whole(operand));
                let natural = values.iter().find_map(natural_of);
                let suits_all = values.iter().all(|operand| is_plain(operand) || natural_of(operand) == natural);
                Estimate {
                    is_contiguous: values.iter().all(is_plain),
                    natural: natural.filter(|_| suits_all),
                    ..estimate
                }
            }
        }
    }

    fn reduction(&self, number: usize, axis: Option<usize>, each: Estimate) -> Estimate {
        let input = self.outline.operands(number)[0];
        let len = axis.map_or(usize::MAX, |axis| self.outline.shape(input)[axis]);
        let shape =
            self.estimates[input].natural.filter(|_| axis.is_none()).unwrap_or(self.outline.entries[input].shape);
        let leading = (len > ALWAYS_UNROLLED).then_some((shape, axis));
        let (work, code) =
            if len <= MAX_UNROLLED { (len as f64 * each.work, len as f64 * each.code) } else { (LOAD, 1.0) };
        Estimate { work, code, leading, fastest: 0, largest: 0.0, is_contiguous: axis.is_none(), ..each }
    }
}
