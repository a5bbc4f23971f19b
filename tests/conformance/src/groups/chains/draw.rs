//! Makes up steps that are valid for a shape.

use fastrand::Rng;
use ndarray::Slice;

use super::{Along, Chain, Operator, Reduction, Start, Step};

const MAX_RANK: usize = 4;
const MAX_ELEMENTS: usize = 150_000;

/// What the last step of a chain is, where its shape allows.
#[derive(Clone, Copy)]
pub enum Ending {
    Any,
    Reduction,
    Assignment,
}

pub struct Draw {
    rng: Rng,
    large: bool,
    /// How many times smaller than usual a large chain starts.
    shrink: usize,
}

fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

fn with(shape: &[usize], axis: usize, len: usize) -> Vec<usize> {
    (0..shape.len()).map(|k| if k == axis { len } else { shape[k] }).collect()
}

fn own(steps: impl Into<Vec<Step>>) -> Chain {
    Chain { start: Start::Own, steps: steps.into() }
}

impl Draw {
    pub fn new(seed: u64, large: bool, shrink: usize) -> Draw {
        Draw { rng: Rng::with_seed(seed), large, shrink }
    }

    fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn once_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    pub fn length(&mut self) -> usize {
        self.rng.usize(2..=if self.large { 5 } else { 7 })
    }

    pub fn start(&mut self) -> Chain {
        let rank = self.one_of(&[1, 2, 2, 2, 3, 3, 4]);
        let mut shape: Vec<usize> =
            (0..rank).map(|_| self.one_of(&[0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 9])).collect();
        if self.large {
            let total =
                self.one_of(&[20_000, 24_000, 30_000, 40_000, 70_000, 140_000]) / self.shrink + self.rng.usize(..100);
            shape.clear();
            for _ in 1..rank {
                let len = self.one_of(&[1, 2, 3, 4, 5, 8, 16, 17, 33, 64, 100, 129, 256, 1025]);
                shape.push(len.min(total / count(&shape)));
            }
            let last = total.div_ceil(count(&shape));
            // Whole vectors take other paths than ragged rows do.
            shape.push(if last > 64 && self.rng.bool() { last.next_multiple_of(16) } else { last });
            self.rng.shuffle(&mut shape);
        }
        Chain { start: Start::Fresh(shape, self.rng.u64(..1000)), steps: Vec::new() }
    }

    pub fn step(&mut self, shape: &[usize], ending: Ending) -> Step {
        let wanted = match ending {
            Ending::Reduction if !shape.is_empty() => Some(self.reduction(shape)),
            Ending::Assignment if !shape.is_empty() => Some(self.assignment(shape)),
            _ => None,
        };
        wanted.or_else(|| std::iter::repeat_with(|| self.attempt(shape)).flatten().next()).expect("some step fits")
    }

    /// A step of a random kind, unless that kind does not suit `shape`.
    fn attempt(&mut self, shape: &[usize]) -> Option<Step> {
        let (rank, kind) = (shape.len(), self.rng.u8(..20));
        let axis = self.rng.usize(..rank.max(1));
        let len = shape.get(axis).copied();
        // A large chain mostly stays large.
        let may_shrink = !self.large || len < Some(6) || self.once_in(4);
        Some(match kind {
            0 | 1 => {
                let index = len.filter(|&len| len > 0 && may_shrink && kind == 0).map(|len| len as isize);
                let ranges = shape.iter().map(|&len| self.any_range(len)).collect();
                Step::Slice(ranges, index.map(|len| (axis, self.rng.isize(-len..len))))
            }
            2 => {
                let kept = self.part_of(len?);
                let start = self.rng.usize(..=len? - kept);
                Step::SliceAxis(axis, self.end(start, len?)..self.end(start + kept, len?))
            }
            3 => Step::Transpose,
            4 | 5 => Step::Permute(self.order(rank)),
            6 | 7 => Step::Reshape(self.factors(count(shape))),
            8 if rank < MAX_RANK => Step::InsertAxis(self.rng.usize(..=rank)),
            9 => {
                let mut wider =
                    if rank < MAX_RANK && self.rng.bool() { [&[1], shape].concat() } else { shape.to_vec() };
                wider.iter_mut().filter(|len| **len == 1).for_each(|len| *len = self.one_of(&[1, 2, 3, 5, 18]));
                (count(&wider) <= MAX_ELEMENTS).then_some(Step::BroadcastTo(wider))?
            }
            10 => Step::Roll(axis, self.rng.isize(-2 * len? as isize..=2 * len? as isize)),
            11 => Step::Take { axis, count: if len? == 0 { 0 } else { self.part_of(len? + 1) } },
            12 if 3 * count(shape) <= MAX_ELEMENTS => {
                let lens = [self.part_of(len?), self.one_of(&[0, 1, 3]).min(len?)];
                let mut parts = vec![own([])];
                for &len in &lens[..self.rng.usize(1..=2)] {
                    parts.push(self.like(shape, &with(shape, axis, len)));
                }
                self.rng.shuffle(&mut parts);
                Step::Concatenate(axis, parts)
            }
            13 | 14 => Step::Combine(self.operator(), self.operand(shape)),
            15 | 16 => Step::Combine(self.operator(), own([Step::Reduce(self.reducer(len?), Along::Keep(axis))])),
            17 if rank > 0 && may_shrink => self.reduction(shape),
            18 => Step::Eval,
            19 if rank > 0 => self.assignment(shape),
            _ => return None,
        })
    }

    fn operator(&mut self) -> Operator {
        self.one_of(&[Operator::Add, Operator::Sub, Operator::Mul, Operator::Xor])
    }

    /// A reduction that is defined for `len` elements.
    fn reducer(&mut self, len: usize) -> Reduction {
        let all = [Reduction::Sum, Reduction::Dihedral, Reduction::Argmin, Reduction::Max];
        self.one_of(&all[..if len == 0 { 2 } else { 4 }])
    }

    fn reduction(&mut self, shape: &[usize]) -> Step {
        let axis = self.rng.usize(..shape.len());
        match self.rng.u8(..5) {
            0 => Step::Reduce(self.reducer(count(shape)), Along::All),
            1 => Step::Reduce(self.reducer(shape[axis]), Along::Keep(axis)),
            _ => Step::Reduce(self.reducer(shape[axis]), Along::Axis(axis)),
        }
    }

    fn assignment(&mut self, shape: &[usize]) -> Step {
        let part: Vec<usize> = shape.iter().map(|&len| self.part_of(len)).collect();
        let target = self.ranges(shape, &part);
        let mut source = match self.rng.u8(..4) {
            0 => own([Step::Slice(target.clone(), None)]),
            1 => self.fresh(&part, true),
            _ => own([Step::Slice(self.ranges(shape, &part), None)]),
        };
        if matches!(source.start, Start::Own) && self.rng.bool() {
            source.steps.push(Step::Combine(self.operator(), self.operand(&part)));
        }
        Step::Assign(target, source)
    }

    /// Something that broadcasts to `shape`, and is often the first operand in another arrangement.
    fn operand(&mut self, shape: &[usize]) -> Chain {
        match self.rng.u8(..5) {
            0 => own([Step::Reshape(shape.iter().rev().copied().collect()), Step::Transpose]),
            1 => self.like(shape, shape),
            _ => self.fresh(shape, true),
        }
    }

    /// Something of the shape `part`, which may be cut from a value of `shape`.
    fn like(&mut self, shape: &[usize], part: &[usize]) -> Chain {
        if self.rng.bool() { own([Step::Slice(self.ranges(shape, part), None)]) } else { self.fresh(part, false) }
    }

    /// A view of a new array, which has `shape` or may only broadcast to it.
    fn fresh(&mut self, shape: &[usize], broadcasts: bool) -> Chain {
        let order = if self.rng.bool() { self.order(shape.len()) } else { (0..shape.len()).collect() };
        let mut part = vec![0; shape.len()];
        for (&axis, &len) in order.iter().zip(shape) {
            part[axis] = if broadcasts && self.once_in(4) { 1 } else { len };
        }
        let mut whole = part.clone();
        if !whole.is_empty() {
            let axis = self.rng.usize(..whole.len());
            whole[axis] += self.one_of(&[0, 1, 3, part[axis]]).min(part[axis]);
        }
        let steps = vec![Step::Slice(self.ranges(&whole, &part), None), Step::Permute(order)];
        Chain { start: Start::Fresh(whole, self.rng.u64(..1000)), steps }
    }

    /// How many of `len` places to keep.
    fn part_of(&mut self, len: usize) -> usize {
        match self.rng.u8(..8) {
            0..3 => len,
            3 if !self.large => self.rng.usize(..=len),
            3 | 4 => len.div_ceil(2),
            _ => len - self.rng.usize(..=len.min(16) / 3),
        }
    }

    fn any_range(&mut self, len: usize) -> Slice {
        let kept = self.part_of(len);
        self.range(len, kept)
    }

    fn ranges(&mut self, shape: &[usize], part: &[usize]) -> Vec<Slice> {
        shape.iter().zip(part).map(|(&len, &kept)| self.range(len, kept)).collect()
    }

    /// A range that takes `kept` of `len` places.
    fn range(&mut self, len: usize, kept: usize) -> Slice {
        let widest = if kept > 1 { (len - 1) / (kept - 1) } else { 3 };
        let step = self.rng.usize(1..=widest.min(3));
        let span = (kept * step).saturating_sub(step - 1);
        let start = self.rng.usize(..=len - span);
        let step = if self.once_in(3) { -(step as isize) } else { step as isize };
        Slice::new(self.end(start, len), Some(self.end(start + span, len)), step)
    }

    /// `place`, counted from either end.
    fn end(&mut self, place: usize, len: usize) -> isize {
        place as isize - if place < len && self.rng.bool() { len as isize } else { 0 }
    }

    fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..rank).collect();
        self.rng.shuffle(&mut order);
        order
    }

    /// A shape of `count` elements.
    fn factors(&mut self, mut count: usize) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.rng.usize(..MAX_RANK) {
            let most = if count == 0 { 3 } else { 300 };
            let divisors: Vec<usize> = (1..=most).filter(|&len| count.is_multiple_of(len)).collect();
            let len = self.one_of(&divisors);
            shape.push(len);
            count /= len;
        }
        shape.push(count);
        self.rng.shuffle(&mut shape);
        shape
    }
}
