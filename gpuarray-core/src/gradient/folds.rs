//! The derivatives of reductions, scans and segments.
//!
//! Sums, extremes and variances have rules of their own. Any other operator is associative, so its fold equals a tree of maps,
//! and that is differentiated.

use std::sync::Arc;

use super::closures::is_identity;
use super::maps::Mapping;
use super::nodes::{Deriving, around, places};
use super::rules::Rule;
use crate::Result;
use crate::element::{Type, Words};
use crate::expr::mapping;
use crate::expr::recipes::converted;
use crate::expr::searching::count_before;
use crate::expr::segments::{Segmenting, one_before, part_of_table};
use crate::graph::{Call, Node, NodeKind, Operands, Reduction, gather};
use crate::ir::{Binary, Function, Op, Part, Place, Root, Value, has_floats};
use crate::layout::Shape;
use crate::step::{ReduceKind, Segments};
use crate::trace::Sym;

type Combine<'a> = &'a dyn Fn(Arc<Node>, Arc<Node>) -> Result<Arc<Node>>;

/// Whether each float of an operator's result is `op` of the same float of its two operands.
fn is_leafwise(function: &Function, op: Binary) -> bool {
    /// The parameter that a value is a part of, and the path to that part.
    fn origin(value: Value, definitions: &[Option<&Op>]) -> Option<(u32, Vec<Part>)> {
        match definitions[value.0 as usize]? {
            Op::Param(k) => Some((*k, Vec::new())),
            Op::Load(Place { root: Root::Value(whole), path }) => {
                origin(*whole, definitions).map(|(k, outer)| (k, [&outer[..], path].concat()))
            }
            _ => None,
        }
    }
    let function = function.unrolled();
    let (definitions, mut waiting) = (function.definitions(), vec![(function.results[0], Vec::new())]);
    while let Some((value, path)) = waiting.pop() {
        match definitions[value.0 as usize] {
            _ if !has_floats(function.ty(value)) => {}
            Some(Op::Make(parts)) => {
                waiting.extend((0..).zip(parts).map(|(k, &part)| (part, [&path[..], &[Part::Fixed(k)]].concat())))
            }
            Some(&Op::Binary(own, a, b)) if own == op => match [a, b].map(|side| origin(side, &definitions)) {
                [Some(a), Some(b)] if a.0 != b.0 && a.1 == path && b.1 == path => {}
                _ => return false,
            },
            _ => return false,
        }
    }
    true
}

fn constant(shape: Shape, ty: Type, words: &Words) -> Arc<Node> {
    Node::new(shape, ty, NodeKind::Uniform(words.clone()), Operands::new(), None)
}

/// Every second place along an axis, from `first` on.
fn alternate(node: &Arc<Node>, axis: usize, first: usize, len: usize) -> Arc<Node> {
    Node::stretch(node, axis, first, 2, len)
}

impl<'a> Deriving<'a> {
    /// A function of the reduction's, which indexes `arrays`, applied to nodes of the last one's shape.
    fn applied(self, call: &Call, params: &[Arc<Node>], arrays: &[Arc<Node>]) -> Result<Arc<Node>> {
        let (shape, ty) = (params[params.len() - 1].shape, call.function.ty(call.function.results[0]));
        if shape.count() == 0 {
            Ok(Node::zeros(shape, ty))
        } else {
            Mapping::of(call, &[params, arrays].concat(), shape).node(self)
        }
    }

    /// The same fold with no `init` and no `finish`, and the arrays of its operator and of that `finish`.
    fn plain<'n>(self, node: &'n Node, how: &Reduction, input: Arc<Node>) -> (Arc<Node>, [&'n [Arc<Node>]; 2]) {
        let (own, last) = node.operands[1..].split_at(how.combine.function.arrays.len());
        let plain = Box::new(Reduction { combine: how.combine.clone(), init: None, finish: None, ..*how });
        let kind = if matches!(node.kind, NodeKind::Scan(_)) { NodeKind::Scan(plain) } else { NodeKind::Reduce(plain) };
        let (ty, operands) = (input.ty, [input].into_iter().chain(own.iter().cloned()).collect());
        (Node::new(node.shape, ty, kind, operands, node.at), [own, last])
    }

    fn finished(self, totals: Arc<Node>, how: &Reduction, arrays: &[Arc<Node>]) -> Result<Rule<'a>> {
        let result = how.finish.iter().try_fold(totals, |totals, finish| self.applied(finish, &[totals], arrays))?;
        Ok(Rule::same(&result))
    }

    pub fn reduction(self, node: &Arc<Node>, how: &Reduction) -> Result<Rule<'a>> {
        let (input, shape, function) = (&node.operands[0], node.shape, &how.combine.function);
        if !is_plain(how) {
            let (totals, [own, last]) = self.plain(node, how, input.clone());
            let start =
                |totals, init| self.applied(&how.combine, &[constant(Shape::default(), input.ty, init), totals], own);
            return self.finished(how.init.iter().try_fold(totals, start)?, how, last);
        }
        let whole = input.shape;
        let kept = how.axis.map_or_else(|| whole.iter().map(|_| 1).collect(), |axis| whole.with(axis, 1));
        if is_leafwise(function, Binary::Add) {
            let forward = move |it: &Arc<Node>| self.reshaped(&self.sum_to(it, kept)?, shape);
            return Ok(Rule::unary(input, forward, move |it| self.filled(&self.reshaped(it, kept)?, whole)));
        }
        let extremes = [Binary::Min, Binary::Max, Binary::Minimum, Binary::Maximum];
        if extremes.iter().any(|&op| is_leafwise(function, op)) && input.ty.scalar().is_some() {
            return self.extreme(input, &self.reshaped(node, kept)?, shape);
        }
        let totals = match how.axis {
            _ if how.kind == ReduceKind::Moments => self.moments(input, kept)?,
            axis => {
                let all =
                    axis.map_or_else(|| self.reshaped(input, Shape::of(&[whole.count()])), |_| Ok(input.clone()))?;
                self.tree(all, axis.unwrap_or(0), &|a, b| self.applied(&how.combine, &[a, b], &node.operands[1..]))?
            }
        };
        Ok(Rule::same(&self.reshaped(&totals, shape)?))
    }

    /// The elements that equal the `best` share evenly.
    fn extreme(self, input: &Arc<Node>, best: &Arc<Node>, shape: Shape) -> Result<Rule<'a>> {
        let (kept, is_best) =
            (best.shape, mapping([input, best], self.at, |[x, best]| x.eq(best) | x.is_nan() & best.is_nan())?);
        let ties = self.sum_to(&converted(&is_best, input.ty, self.at)?, kept)?;
        let share = move |it: &Arc<Node>| mapping([it, &ties], self.at, |[all, ties]| all / ties);
        let (mask, each) = (is_best.clone(), share.clone());
        let forward =
            move |it: &Arc<Node>| self.reshaped(&share(&self.sum_to(&self.masked(it, &mask, true)?, kept)?)?, shape);
        Ok(Rule::unary(input, forward, move |it| self.masked(&each(&self.reshaped(it, kept)?)?, &is_best, true))
            .masking())
    }

    /// What merging moments gives, by two sums. Only the sum of a pivot and its offset is ever used.
    fn moments(self, input: &Arc<Node>, kept: Shape) -> Result<Arc<Node>> {
        let mean_of = |it: Sym| it.part(1) + it.part(2);
        let sums =
            self.sum_to(&mapping([input], self.at, |[it]| Sym::tuple([it.part(0), it.part(0) * mean_of(it)]))?, kept)?;
        let mean = mapping([&sums], self.at, |[sums]| sums.part(1) / sums.part(0))?;
        let squares = mapping([input, &mean], self.at, |[it, mean]| {
            let gap = mean_of(it) - mean;
            it.part(3) + it.part(0) * gap * gap
        })?;
        mapping([&sums, &mean, &self.sum_to(&squares, kept)?], self.at, |[sums, mean, squares]| {
            Sym::tuple([sums.part(0), mean, mean.like(0.0), squares])
        })
    }

    /// Combines neighbours. Each level is stored, so that all have the same kernels.
    fn pairs(self, node: &Arc<Node>, axis: usize, combine: Combine) -> Result<Arc<Node>> {
        let [first, second] = [0, 1].map(|first| alternate(node, axis, first, node.shape[axis] / 2));
        Ok(Node::stored(&combine(first, second)?))
    }

    fn tree(self, mut node: Arc<Node>, axis: usize, combine: Combine) -> Result<Arc<Node>> {
        while let len @ 2.. = node.shape[axis] {
            let odd_one = Node::stretch(&node, axis, len - 1, 1, len % 2);
            node = Node::concatenate(axis, vec![self.pairs(&node, axis, combine)?, odd_one], self.at)?;
        }
        Ok(node)
    }

    /// The running results, from those of the pairs.
    fn prefixes(self, node: &Arc<Node>, axis: usize, combine: Combine) -> Result<Arc<Node>> {
        let len @ 2.. = node.shape[axis] else { return Ok(node.clone()) };
        let (half, later) = (len / 2, (len - 1) / 2);
        let odd = Node::stored(&self.prefixes(&self.pairs(node, axis, combine)?, axis, combine)?);
        let even = combine(Node::stretch(&odd, axis, 0, 1, later), alternate(node, axis, 2, later))?;
        let even = Node::concatenate(axis, vec![Node::stretch(node, axis, 0, 1, 1), even], self.at)?;
        let sides =
            [&Node::stretch(&even, axis, 0, 1, half), &odd].map(|side| self.reshaped(side, around(&odd.shape, axis)));
        let woven = Node::concatenate(2, sides.into_iter().collect::<Result<_>>()?, self.at)?;
        let parts =
            vec![self.reshaped(&woven, odd.shape.with(axis, 2 * half))?, Node::stretch(&even, axis, half, 1, len % 2)];
        Node::concatenate(axis, parts, self.at)
    }

    pub fn scan(self, node: &Arc<Node>, how: &Reduction) -> Result<Rule<'a>> {
        let (input, axis) = (&node.operands[0], how.axis.expect("a scan has an axis"));
        if !is_plain(how) {
            let shift = |input: Arc<Node>, init| {
                let earlier = Node::stretch(&input, axis, 0, 1, input.shape[axis] - 1);
                Node::concatenate(axis, vec![constant(input.shape.with(axis, 1), input.ty, init), earlier], self.at)
            };
            let (totals, [_, last]) = self.plain(node, how, how.init.iter().try_fold(input.clone(), shift)?);
            return self.finished(totals, how, last);
        }
        if is_leafwise(&how.combine.function, Binary::Add) {
            let reverse =
                move |it: &Arc<Node>| Ok(Node::flipped(&self.running_sums(Node::flipped(it, axis), axis)?, axis));
            return Ok(Rule::unary(input, move |it| self.running_sums(it.clone(), axis), reverse));
        }
        Ok(Rule::same(&self.prefixes(input, axis, &|a, b| self.applied(&how.combine, &[a, b], &node.operands[1..]))?))
    }

    /// For each entry, how many of the offsets are no greater. That is one more than the number of its segment.
    fn offsets_passed(self, table: &Arc<Node>, sizes: Segments, rank: usize) -> Result<Arc<Node>> {
        mapping([&places(rank, 0, sizes.entries)], self.at, |[entry]| {
            count_before(table.capture(self.device), sizes.ends, |offset| offset.cast(entry.scalar()).le(entry))
        })
    }

    pub fn segment_sums(
        self,
        sums: &Arc<Node>,
        input: &Arc<Node>,
        table: Arc<Node>,
        sizes: Segments,
    ) -> Result<Rule<'a>> {
        let (passed, [ty, wide]) = (self.offsets_passed(&table, sizes, input.shape.len())?, [sums.ty, input.ty]);
        let is_inside = |passed: Sym| (passed - 1).lt(Sym::capture(&(sizes.ends - 1), None));
        let mask = mapping([&passed], self.at, |[passed]| is_inside(passed))?;
        let index = mapping([&passed], self.at, |[passed]| is_inside(passed).select(passed - 1, 0))?;
        let reverse = move |it: &Arc<Node>| {
            self.masked(&converted(&gather(it, 0, index.clone(), self.at)?, wide, self.at)?, &mask, true)
        };
        Ok(Rule::unary(input, move |it| Segmenting::sum(it.clone(), &table, sizes, ty, self.at), reverse).masking())
    }

    /// By a scan that starts again at each segment.
    pub fn segment_folds(
        self,
        inputs: &[Arc<Node>],
        table: &Arc<Node>,
        sizes: Segments,
        (op, init): &(Call, Words),
    ) -> Result<Rule<'a>> {
        let ([input], arrays) = (&inputs[..1], &inputs[1..]) else { unreachable!("there is an input") };
        let (rank, count, init) = (input.shape.len(), sizes.ends - 1, constant(Shape::default(), input.ty, init));
        if sizes.entries == 0 {
            return Ok(Rule::same(input));
        }
        let value = |pair: &Arc<Node>| mapping([pair], self.at, |[pair]| pair.part(1));
        let combine = |a: Arc<Node>, b: Arc<Node>| {
            let goes_on = mapping([&a, &b], self.at, |[a, b]| a.part(0).eq(b.part(0)))?;
            let total =
                Node::select([goes_on, self.applied(op, &[value(&a)?, value(&b)?], arrays)?, value(&b)?], self.at)?;
            mapping([&b, &total], self.at, |[b, total]| Sym::tuple([b.part(0), total]))
        };
        let pairs = mapping([&self.offsets_passed(table, sizes, rank)?, input], self.at, Sym::tuple)?;
        let [begins, ends] = [0, 1].map(|first| part_of_table(table, first, count, rank, self.at));
        let (begins, ends) = (begins?, ends?);
        let last = one_before(&ends, sizes.entries - 1, self.at)?;
        let totals = gather(&value(&self.prefixes(&pairs, 0, &combine)?)?, 0, last, self.at)?;
        let has_entries = mapping([&begins, &ends], self.at, |[begin, end]| begin.lt(end))?;
        Ok(Rule::same(&Node::select([has_entries, self.applied(op, &[init.clone(), totals], arrays)?, init], self.at)?))
    }
}

/// Whether a fold does nothing but combine its elements.
fn is_plain(how: &Reduction) -> bool {
    how.init.is_none() && how.finish.as_ref().is_none_or(|finish| is_identity(&finish.function))
}
