//! The derivatives of strided views, and of writes to them.

use std::sync::Arc;

use super::nodes::{Deriving, around, places};
use super::rules::Rule;
use crate::Result;
use crate::element::Scalar;
use crate::expr::mapping;
use crate::graph::{Node, NodeKind, Selection, Window, gather};
use crate::ir::Binary;
use crate::layout::{Axes, Layout, MAX_RANK, Shape, Walk};
use crate::trace::Sym;

/// Overlapping windows of up to this many elements are taken as one view for each.
const MAX_OVERLAPS: usize = 128;

/// For each axis of a dense `whole`, its start and the moves along it of a view, unless one wraps around.
fn moves(shape: &Shape, layout: &Layout, whole: &Shape) -> Option<Vec<(usize, Vec<Walk>)>> {
    let dense = Layout::dense(whole).strides;
    let along = |axis: usize| {
        let index = |offset: usize| offset / dense[axis] as usize % whole[axis];
        let (start, long) = (index(layout.offset), (0..shape.len()).filter(|&with| shape[with] > 1));
        let step =
            |with: usize| index(layout.offset.wrapping_add_signed(layout.strides[with])) as isize - start as isize;
        let walks =
            Vec::from_iter(long.map(|with| Walk { start, step: step(with), with }).filter(|walk| walk.step != 0));
        let reach = |side: fn(isize, isize) -> isize| {
            walks.iter().fold(start as isize, |end, walk| end + side(walk.step, 0) * (shape[walk.with] as isize - 1))
        };
        (reach(isize::min) >= 0 && reach(isize::max) < whole[axis] as isize).then_some((start, walks))
    };
    (0..whole.len()).map(along).collect()
}

/// The shape of `count` elements that has a layout's strides, if each divides the one before.
fn shape_of_strides(shape: &Shape, layout: &Layout, count: usize) -> Option<Shape> {
    let moving = (0..shape.len()).filter(|&axis| shape[axis] > 1 && layout.strides[axis] != 0);
    let mut strides = Vec::from_iter(moving.map(|axis| layout.strides[axis].unsigned_abs()).chain([count, 1]));
    strides.sort_unstable();
    strides.dedup();
    let lengths = strides.windows(2).rev().map(|pair| pair[1].is_multiple_of(pair[0]).then(|| pair[1] / pair[0]));
    (strides.len() <= MAX_RANK).then(|| lengths.collect())?
}

impl<'a> Deriving<'a> {
    pub fn view(self, source: &Arc<Node>, shape: Shape, walks: Axes<Walk>) -> Rule<'a> {
        let whole = source.shape;
        let rule =
            Rule::unary(source, move |it| Ok(Node::view(it, shape, &walks)), move |it| self.placed(it, &walks, whole));
        let taken = (0..shape.len()).filter(|&axis| walks.iter().any(|walk| walk.step != 0 && walk.with == axis));
        if taken.map(|axis| shape[axis]).product::<usize>() < whole.count() { rule.masking() } else { rule }
    }

    /// The transpose of a view: each of its elements added to its place among zeros of shape `whole`.
    fn placed(self, part: &Arc<Node>, walks: &[Walk], whole: Shape) -> Result<Arc<Node>> {
        let moves = |walk: &Walk| walk.step != 0 && part.shape[walk.with] > 1;
        let follower = |axis| walks.iter().position(|walk| moves(walk) && walk.with == axis);
        let kept = (0..part.shape.len()).map(|axis| follower(axis).map_or(1, |_| part.shape[axis])).collect();
        let lengths = walks.iter().map(|walk| if moves(walk) { part.shape[walk.with] } else { 1 }).collect();
        let back: Axes<Walk> =
            (0..part.shape.len()).map(|axis| follower(axis).map_or(Walk::fixed(0), Walk::whole)).collect();
        let mut node = Node::view(&self.sum_to(part, kept)?, lengths, &back);
        for (axis, walk) in walks.iter().enumerate().filter(|(_, walk)| moves(walk)) {
            if let Some(first) = follower(walk.with).filter(|&first| first != axis) {
                let [i, j] = [first, axis].map(|axis| places(whole.len(), axis, lengths[axis]));
                node = self.masked(&node, &mapping([&i, &j], self.at, |[i, j]| i.eq(j))?, true)?;
            }
        }
        for (axis, walk) in walks.iter().enumerate() {
            let (step, mut start) = (walk.step.unsigned_abs(), walk.start);
            if moves(walk) && walk.step < 0 {
                (node, start) = (Node::flipped(&node, axis), start - step * (lengths[axis] - 1));
            }
            if moves(walk) && step > 1 {
                node = self.spaced(&node, axis, step)?;
            }
            node = self.padded(&node, axis, start, whole[axis])?;
        }
        Ok(node)
    }

    /// The places along an axis, `step` apart with zeros between them.
    fn spaced(self, node: &Arc<Node>, axis: usize, step: usize) -> Result<Arc<Node>> {
        let (len, is_first) = (node.shape[axis], mapping([&places(4, 2, step)], self.at, |[k]| k.eq(0))?);
        let runs = self.masked(&self.reshaped(node, around(&node.shape, axis))?, &is_first, true)?;
        Ok(Node::stretch(&self.reshaped(&runs, node.shape.with(axis, len * step))?, axis, 0, 1, (len - 1) * step + 1))
    }

    /// The rule of a node that reads the memory of its operand by a layout.
    pub fn laid_out(self, node: &Arc<Node>, layout: &Layout) -> Result<Rule<'a>> {
        let (source, shape) = (&node.operands[0], node.shape);
        if source.ty != node.ty {
            return Err(self.refusal());
        }
        if matches!(node.kind, NodeKind::Stored(_)) && shape == source.shape && layout.is_dense(&shape) {
            // What was worth storing has derivatives that are.
            return Ok(Rule::unary(source, |it| Ok(Node::stored(it)), |it| Ok(Node::stored(it))));
        }
        let (count, mut overlaps) = (source.shape.count(), None);
        for whole in [Some(source.shape), shape_of_strides(&shape, layout, count)].into_iter().flatten() {
            let Some(mut moves) = moves(&shape, layout, &whole) else { continue };
            moves.iter_mut().for_each(|(_, walks)| walks.sort_by_key(|walk| shape[walk.with]));
            let extra =
                Vec::from_iter(moves.iter().flat_map(|(_, walks)| walks.iter().rev().skip(1).map(|walk| walk.with)));
            if extra.is_empty() {
                let walks =
                    moves.iter().map(|(start, walks)| walks.first().copied().unwrap_or(Walk::fixed(*start))).collect();
                let as_whole = match whole == source.shape {
                    true => source.clone(),
                    false => Node::new(whole, source.ty, NodeKind::Reshape, smallvec::smallvec![source.clone()], None),
                };
                return Ok(self.view(&as_whole, shape, walks));
            }
            overlaps = overlaps.or((shape.picked(&extra).count() <= MAX_OVERLAPS).then_some(extra[0]));
        }
        let Some(axis) = overlaps else {
            let offsets = self.reshaped(&Node::position(shape, *layout), Shape::of(&[shape.count()]))?;
            let all = gather(&self.reshaped(source, Shape::of(&[count]))?, 0, offsets, self.at)?;
            return Ok(Rule::same(&self.reshaped(&all, shape)?));
        };
        let slice = |k: usize| {
            let layout =
                Layout { offset: layout.offset.wrapping_add_signed(k as isize * layout.strides[axis]), ..*layout };
            let kind = if source.in_memory().is_some() { NodeKind::Strided(layout) } else { NodeKind::Stored(layout) };
            Node::new(shape.with(axis, 1), node.ty, kind, node.operands.clone(), None)
        };
        Ok(Rule::same(&Node::concatenate(axis, (0..shape[axis]).map(slice).collect(), self.at)?))
    }

    /// The values of a slice at their places among zeros of shape `whole`.
    fn selected(self, values: &Arc<Node>, part: &Selection, whole: Shape) -> Result<Arc<Node>> {
        let narrowed = part.windows.iter().fold(whole, |shape, window| shape.with(window.axis, window.len));
        let widen = |node: Arc<Node>, &Window { axis, ref start, len }: &Window| {
            let within = mapping([&places(whole.len(), axis, whole[axis]), start], self.at, |[k, start]| {
                k - start.cast(Scalar::U64)
            })?;
            let is_inside = mapping([&within], self.at, |[k]| k.lt(Sym::capture(&len, None)))?;
            let index = mapping([&within], self.at, |[k]| k.binary(Binary::Min, Sym::capture(&(len - 1), None)))?;
            self.masked(&if len == 1 { node } else { gather(&node, axis, index, self.at)? }, &is_inside, true)
        };
        part.windows.iter().try_fold(self.placed(values, &part.walks, narrowed)?, widen)
    }

    /// The rule of an array, the first input, after the second has been written to a part of it.
    pub fn write(self, inputs: Vec<Arc<Node>>, part: Selection) -> Result<Rule<'a>> {
        let whole = inputs[0].shape;
        let is_written = self.selected(&Node::uniform(part.shape, &true), &part, whole)?;
        let (mask, same_part) = (is_written.clone(), part.clone());
        let forward = move |it: &Arc<Node>, k| {
            if k == 0 { self.masked(it, &mask, false) } else { self.selected(it, &part, whole) }
        };
        let reverse = move |it: &Arc<Node>, k| {
            if k == 0 { self.masked(it, &is_written, false) } else { same_part.of(it, self.at) }
        };
        Ok(Rule::termwise(inputs, self, forward, reverse).masking())
    }
}
