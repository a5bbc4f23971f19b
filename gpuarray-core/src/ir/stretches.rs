//! How one thread can run a whole group, with no barriers.
//!
//! A statement *spans* the group if it holds a barrier or a shuffle. All threads or none come to it, so thread 0 decides for
//! them. What lies between two such statements is a *stretch*, which is run for each thread in turn. Whatever passes from one
//! stretch to another is kept for each thread.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Op, Place, Root, Stmt, any_statement, for_each_statement};

impl Stmt {
    pub fn spans_group(&self) -> bool {
        any_statement(std::slice::from_ref(self), &Stmt::is_collective)
    }

    /// The values and variables that the statement itself defines, reads or writes.
    pub fn mentions(&self) -> impl Iterator<Item = Root> {
        let defined = if let Stmt::Let(value, _) = self { Some(*value) } else { None };
        let var = match self {
            Stmt::Let(_, Op::Load(Place { root: var @ Root::Var(_), .. }))
            | Stmt::Store(Place { root: var @ Root::Var(_), .. }, _) => Some(*var),
            _ => None,
        };
        self.operands().into_iter().chain(defined).map(Root::Value).chain(var)
    }
}

/// A block's stretches, and its spanning statements each by itself.
pub fn pieces(block: &[Stmt]) -> impl Iterator<Item = &[Stmt]> {
    block.chunk_by(|a, b| !a.spans_group() && !b.spans_group())
}

impl Function {
    /// The values and variables that more than one piece mentions.
    pub fn kept_for_each_thread(&self) -> FxHashSet<Root> {
        let mut crossings = Crossings::default();
        crossings.block(&self.body);
        crossings.kept
    }
}

#[derive(Default)]
struct Crossings {
    piece: usize,
    first_seen: FxHashMap<Root, usize>,
    kept: FxHashSet<Root>,
}

impl Crossings {
    fn block(&mut self, block: &[Stmt]) {
        for piece in pieces(block) {
            self.piece += 1;
            match piece[0].spans_group() {
                true => {
                    self.note(&piece[0]);
                    piece[0].blocks().into_iter().for_each(|inner| self.block(inner));
                }
                false => for_each_statement(piece, &mut |stmt| self.note(stmt)),
            }
        }
    }

    fn note(&mut self, stmt: &Stmt) {
        for root in stmt.mentions() {
            if *self.first_seen.entry(root).or_insert(self.piece) != self.piece {
                self.kept.insert(root);
            }
        }
    }
}
