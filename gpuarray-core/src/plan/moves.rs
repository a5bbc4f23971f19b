//! Takes a plan along with its statement's slices, as in a sweep down the rows of an array.
//!
//! If all the views of each buffer move together, none overlaps another anew, so only the plan's offsets change.

use super::outline::{Dimensions, Goal, Op, Strides};
use super::{Plan, Statement};
use crate::Few;
use crate::step::Step;

impl Plan {
    /// Makes a plan for `earlier` dimensions into that of a statement with the same outline, if only its offsets differ.
    pub fn rebase(&mut self, earlier: &Dimensions, statement: &Statement) -> bool {
        let Some(moves) = self.is_movable.then(|| moves(earlier, statement)).flatten() else { return false };
        let of = |buffer: usize| moves.get(buffer).copied().flatten().map_or(0, |(by, _)| by);
        for step in &mut self.steps {
            let Step::Map(passes) = step else { unreachable!("only maps are movable") };
            for pass in passes {
                let inputs = pass.operands.iter_mut().filter_map(|it| Some((it.buffer?, &mut it.layout)));
                for (buffer, layout) in inputs.chain(pass.outputs.iter_mut().map(|it| (it.buffer, &mut it.layout))) {
                    layout.offset = layout.offset.wrapping_add(of(buffer));
                }
            }
        }
        true
    }
}

/// For each input buffer, how many elements further on its views are than they were, and the size of those elements.
fn moves(earlier: &Dimensions, statement: &Statement) -> Option<Few<Option<(usize, usize)>>> {
    let Statement { outline, dimensions: now, .. } = statement;
    if now.shapes != earlier.shapes || now.numbers != earlier.numbers {
        return None;
    }
    let moved = |strides: Strides| {
        let (now, earlier) = (&now.layouts[strides.layout], &earlier.layouts[strides.layout]);
        (now.strides == earlier.strides).then(|| now.offset.wrapping_sub(earlier.offset))
    };
    let mut moves: Few<_> = smallvec::smallvec![None; outline.inputs];
    let mut agrees = |buffer: usize, own: (usize, usize)| *moves[buffer].get_or_insert(own) == own;
    for entry in &outline.entries {
        match entry.op {
            Op::Input { buffer, strides } if !agrees(buffer, (moved(strides)?, entry.ty.size())) => return None,
            Op::Position(strides) | Op::Stored(strides) if moved(strides)? != 0 => return None,
            _ => {}
        }
    }
    if let (Goal::Write(part), root) = (&outline.goal, outline.roots[0])
        && !agrees(root.destination?, (moved(*part)?, outline.entries[root.entry].ty.size()))
    {
        return None;
    }
    Some(moves)
}
