//! Lets consecutive maps share a launch.
//!
//! A run of maps is kept as *pieces*: boxes that write disjoint elements, and read the buffers only as they were before the run.
//! A map that joins is cut where it reads what a piece writes, and computes those values for itself. Pieces lose what it
//! overwrites. The pieces then need no order, unless one reads what another writes; that buffer's new values go to a fresh one.

use super::boxes::cut;
use super::shared_launch::SmallMaps;
use super::{Body, Buffer};
use crate::Few;
use crate::device::Abilities;
use crate::error::Caller;
use crate::step::{Action, Footprint, Input, Pass, Step, Work};

/// The limits of a run. Its pieces are compiled as one kernel, whose arguments have an offset for each layout.
const MAX_PIECES: usize = 32;
const MAX_LAYOUTS: usize = 112;
const MAX_INSTRUCTIONS: usize = 1536;
const MAX_CAPTURED_WORDS: usize = 256;
const MAX_ARRAYS: usize = 32;
/// A larger piece has a launch of its own, in which it moves whole vectors.
pub(super) const MAX_SHARING: usize = 1 << 18;
/// How many times over a loop in a closure is taken to run.
const USUAL_TRIPS: usize = 64;
/// Added to the buffer of an input that is yet to be looked for among the pieces.
const UNRESOLVED: usize = 1 << 40;

fn written(piece: &Pass, k: usize) -> Footprint<'_> {
    Footprint {
        shape: &piece.shape,
        layout: &piece.outputs[k].layout,
        size: piece.kernel.term_type(piece.kernel.results[k]).size(),
    }
}

/// The pieces that write a buffer, each with which of its outputs does.
fn writers(pieces: &[Pass], buffer: usize) -> impl Iterator<Item = (&Pass, usize)> + Clone {
    pieces.iter().filter_map(move |piece| Some((piece, piece.outputs.iter().position(|it| it.buffer == buffer)?)))
}

/// Boxes of `pass` that give the same results from the buffers as they were before the pieces.
fn resolve(mut pass: Pass, pieces: &[Pass]) -> Option<Vec<Pass>> {
    let is_pending = |buffer: usize| writers(pieces, buffer).next().is_some();
    if pass.arrays.iter().any(|&array| is_pending(array)) {
        return None;
    }
    pass.operands
        .iter_mut()
        .filter_map(|it| it.buffer.as_mut())
        .filter(|it| is_pending(**it))
        .for_each(|it| *it += UNRESOLVED);
    let (mut pending, mut resolved) = (vec![pass], Vec::new());
    while let Some(pass) = pending.pop() {
        let Some(k) = pass.operands.iter().position(|it| it.buffer >= Some(UNRESOLVED)) else {
            resolved.push(pass);
            continue;
        };
        let (buffer, input) = (pass.operands[k].buffer? - UNRESOLVED, pass.kernel.inputs[k]);
        let mut outside = vec![pass];
        for (piece, output) in writers(pieces, buffer) {
            for part in std::mem::take(&mut outside) {
                for (part, indices) in
                    cut(part, |it| it.operands[k].layout, input.ty().size(), &written(piece, output))?
                {
                    match indices {
                        None => outside.push(part),
                        Some(_) if input != Input::Element(piece.kernel.term_type(piece.kernel.results[output])) => {
                            return None;
                        }
                        Some(indices) => {
                            pending.push(part.inlining(k, (piece, output), |it| indices.follow(it, part.shape.len())))
                        }
                    }
                }
            }
        }
        outside.iter_mut().for_each(|part| part.operands[k].buffer = Some(buffer));
        pending.extend(outside);
        if pending.len() + resolved.len() > MAX_PIECES
            || pending.iter().any(|it| it.kernel.instructions() > MAX_INSTRUCTIONS)
        {
            return None;
        }
    }
    Some(resolved)
}

/// What is left of `pieces` once a footprint of one buffer is no longer theirs to write.
fn clip(pieces: Vec<Pass>, buffer: usize, taken: &Footprint) -> Option<Vec<Pass>> {
    let mut left = Vec::new();
    for piece in pieces {
        let Some(k) = piece.outputs.iter().position(|it| it.buffer == buffer) else {
            left.push(piece);
            continue;
        };
        let size = written(&piece, k).size;
        for (part, indices) in cut(piece, |it| it.outputs[k].layout, size, taken)? {
            left.extend(part.keeping(|other| other != k || indices.is_none()));
        }
    }
    Some(left).filter(|left| left.len() <= MAX_PIECES)
}

fn without(pieces: Vec<Pass>, buffers: &[usize]) -> Vec<Pass> {
    let rest = |piece: Pass| {
        let is_kept: Few<bool> = piece.outputs.iter().map(|it| !buffers.contains(&it.buffer)).collect();
        piece.keeping(|k| is_kept[k])
    };
    pieces.into_iter().filter_map(rest).collect()
}

/// Whether a piece reads an element of the buffer that some other thread writes.
fn is_contested(pieces: &[Pass], buffer: usize) -> bool {
    pieces.iter().any(|reader| {
        let inputs = reader.operands.iter().zip(&reader.kernel.inputs).filter(|(it, _)| it.buffer == Some(buffer));
        let mut pairs = inputs.flat_map(|input| writers(pieces, buffer).map(move |writer| (input, writer)));
        reader.arrays.contains(&buffer)
            || pairs.any(|((operand, input), (writer, k))| {
                let (read, written) = (
                    Footprint { shape: &reader.shape, layout: &operand.layout, size: input.ty().size() },
                    written(writer, k),
                );
                let is_own = std::ptr::eq(reader, writer) && (read.layout, read.size) == (written.layout, written.size);
                !is_own && !read.is_apart_from(&written)
            })
    })
}

/// Some maps as pieces that can run in any order.
#[derive(Default)]
struct Run {
    pieces: Vec<Pass>,
    /// The buffers whose new values go to fresh ones, and the pieces that copy what stays the same.
    contested: Vec<usize>,
    copies: Vec<Pass>,
}

impl Run {
    fn of(mut pieces: Vec<Pass>, buffers: &[Buffer]) -> Option<Run> {
        pieces.iter_mut().for_each(Pass::arrange_map);
        let mut contested: Vec<usize> = pieces.iter().flat_map(|piece| &piece.outputs).map(|it| it.buffer).collect();
        contested.sort_unstable();
        contested.dedup();
        contested.retain(|&buffer| is_contested(&pieces, buffer));
        let mut copies = Vec::new();
        for &buffer in &contested {
            let ty =
                writers(&pieces, buffer).map(|(piece, k)| piece.kernel.term_type(piece.kernel.results[k])).next()?;
            let (bytes, mut taken) =
                (buffers[buffer].bytes(), writers(&pieces, buffer).map(|(piece, k)| written(piece, k)));
            if taken.clone().map(|it| it.shape.count() * it.size).sum::<usize>() < bytes {
                let whole = vec![Pass::copying(buffer, buffer, ty, bytes / ty.size())];
                copies.extend(
                    taken
                        .try_fold(whole, |rest, taken| clip(rest, buffer, &taken))
                        .filter(|_| bytes % ty.size() == 0)?,
                );
            }
        }
        copies.iter_mut().for_each(Pass::arrange_map);
        Some(Run { pieces, contested, copies })
    }

    fn all(&self) -> impl Iterator<Item = &Pass> + Clone {
        self.pieces.iter().chain(&self.copies)
    }

    fn is_within_limits(&self) -> bool {
        let sum = |of: fn(&Pass) -> usize| self.all().map(of).sum::<usize>();
        let mut words: Vec<_> = self.all().flat_map(|it| &*it.captures.sources).collect();
        words.sort_unstable();
        words.dedup();
        self.all().count() <= MAX_PIECES
            && sum(|it| it.operands.len() + it.outputs.len()) <= MAX_LAYOUTS
            && sum(|it| it.kernel.instructions()) <= MAX_INSTRUCTIONS
            && words.len() <= MAX_CAPTURED_WORDS
            && self.all().all(|it| it.captures.sources.len() <= MAX_CAPTURED_WORDS && it.arrays.len() <= MAX_ARRAYS)
    }

    /// Whether a piece goes into the launch that the small ones share.
    fn shares(piece: &Pass, abilities: &Abilities) -> bool {
        !abilities.runs_on_host && piece.shape.count() <= MAX_SHARING
    }

    fn cost(&self, abilities: &Abilities) -> f64 {
        let (costs, sharing) = (abilities.costs, self.all().filter(|it| Run::shares(it, abilities)).count());
        let work = |piece: &Pass| {
            let trips = if piece.kernel.summary().has_loops { USUAL_TRIPS } else { 1 };
            let moves = piece.operands.len() + piece.arrays.len() + piece.outputs.len();
            piece.shape.count() as f64 * ((piece.kernel.instructions() * trips) as f64 + moves as f64 * costs.gather)
        };
        (self.all().count() - sharing.saturating_sub(1)) as f64 * costs.replayed_launch
            + self.all().map(work).sum::<f64>()
    }

    /// The run with one more map, after which some buffers are dead, if that can be made.
    fn joined(&self, passes: &[Pass], dead: &[usize], buffers: &[Buffer]) -> Option<Run> {
        let new = passes.iter().map(|pass| resolve(pass.clone(), &self.pieces)).collect::<Option<Vec<_>>>()?.concat();
        let replaced = passes[0].outputs.iter().filter(|it| !it.is_partial).map(|it| it.buffer);
        let mut pieces = without(self.pieces.clone(), &replaced.chain(dead.iter().copied()).collect::<Vec<_>>());
        for (pass, k) in passes.iter().flat_map(|pass| (0..pass.outputs.len()).map(move |k| (pass, k))) {
            pieces = clip(pieces, pass.outputs[k].buffer, &written(pass, k))?;
        }
        pieces.extend(without(new, dead));
        Run::of(pieces, buffers).filter(Run::is_within_limits)
    }
}

impl Body {
    /// Gives the cost of the runs that it makes, or infinity if some action is left as it was.
    pub(super) fn merge(&mut self, abilities: &Abilities) -> f64 {
        let (cost, last) = self.merge_leaving_last(abilities);
        self.share_launch(last);
        cost
    }

    /// The same, but the small maps that end the round are given back, and are not among the actions.
    pub(super) fn merge_leaving_last(&mut self, abilities: &Abilities) -> (f64, SmallMaps) {
        // The buffer that has taken the place of each one that was recorded.
        let (mut latest, (dead_after, _)) = (Vec::from_iter(0..self.buffers.len()), self.liveness());
        let (mut run, mut at, mut cost) = (Run::default(), self.at, 0.0);
        for (action, dead) in std::mem::take(&mut self.actions).into_iter().zip(dead_after) {
            let renamed = |latest: &[usize]| {
                let mut action = action.clone();
                action.renumber(|buffer| *buffer = latest[*buffer]);
                (action, Vec::from_iter(dead.iter().map(|&buffer| latest[buffer])))
            };
            let alone = |action: &Action, dead: &[usize], buffers: &[Buffer]| match &action.work {
                Work::Step(Step::Map(passes), _) => Run::default().joined(passes, dead, buffers),
                _ => None,
            };
            let (action, dead) = renamed(&latest);
            if let (Work::Step(Step::Map(passes), _), false) = (&action.work, run.pieces.is_empty())
                && let Some(alone) = alone(&action, &dead, &self.buffers)
                && let Some(joined) = run.joined(passes, &dead, &self.buffers)
                && joined.cost(abilities) <= run.cost(abilities) + alone.cost(abilities)
            {
                run = joined;
                continue;
            }
            cost += run.cost(abilities);
            let small = self.emit(std::mem::take(&mut run), at, &mut latest, abilities);
            self.share_launch(small);
            let (action, dead) = renamed(&latest);
            match alone(&action, &dead, &self.buffers).filter(|alone| alone.contested.is_empty()) {
                Some(alone) => (run, at) = (alone, action.at),
                None => {
                    self.actions.push(action);
                    cost = f64::INFINITY;
                }
            }
        }
        cost += run.cost(abilities);
        let last = self.emit(run, at, &mut latest, abilities);
        self.state.iter_mut().map(|it| &mut it.end).chain(&mut self.condition).for_each(|it| *it = latest[*it]);
        (cost, last)
    }

    /// Adds the large pieces to the round, and gives the small ones.
    fn emit(&mut self, run: Run, at: Caller, latest: &mut [usize], abilities: &Abilities) -> SmallMaps {
        let fresh: Vec<(usize, usize)> = run.contested.iter().map(|&old| (old, self.add_like(old))).collect();
        let renamed = |buffer: usize| fresh.iter().find(|it| it.0 == buffer).map_or(buffer, |it| it.1);
        if !fresh.is_empty() {
            latest.iter_mut().for_each(|buffer| *buffer = renamed(*buffer));
        }
        let mut shared = Vec::new();
        for piece in run.all() {
            let mut pass = piece.clone();
            for (k, output) in pass.outputs.iter_mut().enumerate() {
                output.is_partial = piece.shape.count() * written(piece, k).size < self.buffers[output.buffer].bytes();
                output.buffer = renamed(output.buffer);
            }
            match Run::shares(piece, abilities) {
                true => shared.push(pass),
                false => self.actions.push(Action::step(pass.into(), at)),
            }
        }
        SmallMaps { passes: shared, at }
    }
}
