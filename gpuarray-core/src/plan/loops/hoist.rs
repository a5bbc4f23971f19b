//! Moves the work that is the same in every round ahead of the first.

use super::Body;
use crate::layout::{Layout, Shape};
use crate::step::{Action, Operand, Output, Pass, Step, Work};

impl Body {
    /// Takes that work out, and makes the buffers that it writes constants.
    pub(super) fn hoist(&mut self) -> Vec<Action> {
        let varies = self.varying();
        let (mut before, mut rest) = (Vec::new(), Vec::new());
        for mut action in std::mem::take(&mut self.actions) {
            if !action.writes().iter().any(|&buffer| varies[buffer]) {
                before.push(action);
                continue;
            }
            if let Work::Step(Step::Map(passes), _) = &mut action.work {
                for pass in passes {
                    before.extend(
                        self.hoist_terms(pass, &varies).into_iter().map(|it| Action::step(it.into(), action.at)),
                    );
                }
            }
            rest.push(action);
        }
        self.actions = rest;
        self.buffers.iter_mut().enumerate().for_each(|(k, it)| it.is_constant = varies.get(k) != Some(&true));
        before
    }

    /// Whether each buffer may differ from round to round, or within one.
    fn varying(&self) -> Vec<bool> {
        let uses: Vec<_> = self.actions.iter().map(|action| (action.reads(), action.writes())).collect();
        let (mut users, mut last_write) = (vec![Vec::new(); self.buffers.len()], vec![None; self.buffers.len()]);
        for (k, (reads, writes)) in uses.iter().enumerate() {
            reads.iter().chain(writes).for_each(|&buffer| users[buffer].push(k));
            writes.iter().for_each(|&buffer| last_write[buffer] = Some(k));
        }
        let changed = self.state.iter().filter(|it| it.start != it.end || last_write[it.start].is_some());
        let mut pending: Vec<usize> = changed.map(|it| it.start).chain([self.counter]).collect();
        let (mut varies, mut stays) = (vec![false; self.buffers.len()], vec![false; uses.len()]);
        while let Some(buffer) = pending.pop() {
            if std::mem::replace(&mut varies[buffer], true) {
                continue;
            }
            for &k in users[buffer].iter().filter(|&&k| !std::mem::replace(&mut stays[k], true)) {
                let (reads, writes) = &uses[k];
                // It must also see what it reads as that is now, and not as later actions leave it.
                pending.extend(writes.iter().chain(reads.iter().filter(|&&read| last_write[read] > Some(k))));
            }
        }
        varies
    }

    /// Has a map read its costly constant terms from memory. Gives the passes that store them.
    fn hoist_terms(&mut self, pass: &mut Pass, varies: &[bool]) -> Vec<Pass> {
        let mut stores = Vec::new();
        while let Some(term) = pass.costly_constant(|buffer| varies.get(buffer) != Some(&true)) {
            let mut store = pass.computing(term);
            // It is stored once for each place along the axes that it depends on.
            let moves = |axis: usize| store.operands.iter().any(|it| it.layout.strides[axis] != 0);
            let shape: Shape =
                (0..pass.shape.len()).map(|axis| if moves(axis) { pass.shape[axis] } else { 1 }).collect();
            let (buffer, layout) = (self.add_buffer(pass.kernel.term_type(term), shape.count()), Layout::dense(&shape));
            *pass = pass.reading(term, Operand { buffer: Some(buffer), layout: layout.broadcast(&shape, &pass.shape) });
            (store.shape, store.outputs) = (shape, smallvec::smallvec![Output { buffer, layout, is_partial: false }]);
            store.arrange_map();
            stores.push(store);
        }
        stores
    }
}
