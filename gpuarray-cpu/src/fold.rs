//! Reduces a stream of elements as one tree, a whole block of lanes at a time.
//!
//! Each level holds the results for runs of one length. When it has two blocks' worth, they are combined into the next, like
//! the carry of a counter. They stay in order, except within a shortcut.

use gpuarray_core::__backend::Fold;
use gpuarray_core::__backend::ir::Interned;

use crate::columns::{Columns, Slices, deal};
use crate::machine::{Fault, Machine};
use crate::native::Engine;
use crate::program::Program;
use crate::shortcuts::{FoldPieces, MOST_SCALARS, Prefixes, Shortcut, piece_folder_of, prefixes_of};

/// How the elements of a stage's reductions are combined.
pub struct Operator {
    pub program: Program,
    /// One for each reduction, if each has one.
    shortcuts: Option<Vec<Shortcut>>,
    pub prefixes: Option<Prefixes>,
    pub fold_pieces: Option<FoldPieces>,
}

impl Operator {
    pub fn new(fold: &Fold, engine: Engine) -> Operator {
        let shortcut = |&(operator, kind): &(Interned, _)| Shortcut::of(&operator, kind);
        let shortcuts = fold.operators.iter().map(shortcut).collect();
        let (prefixes, fold_pieces) = if let [(only, _)] = fold.operators[..] {
            (prefixes_of(&only), piece_folder_of(&only))
        } else {
            (None, None)
        };
        Operator { program: Program::new(&fold.combine, &[], engine), shortcuts, prefixes, fold_pieces }
    }

    /// Whether a tree needs no machine for it.
    pub fn has_shortcuts(&self) -> bool {
        self.shortcuts.is_some()
    }
}

pub struct Tree<'a> {
    operator: &'a Operator,
    pub machine: Machine<'a>,
    levels: Vec<Columns<'a>>,
}

impl<'a> Tree<'a> {
    /// `machine` runs the operator's program.
    pub fn new(operator: &'a Operator, machine: Machine<'a>) -> Tree<'a> {
        Tree { operator, machine, levels: Vec::new() }
    }

    /// Between calls a level holds under two blocks' worth, and `total` adds at most two more.
    fn ensure_level(&mut self, level: usize) {
        while self.levels.len() <= level {
            self.levels.push(Columns::new(&self.operator.program.results, 4 * self.machine.capacity()));
        }
    }

    /// Adds `count` elements that follow all those before.
    pub fn push<'b>(&mut self, count: usize, columns: impl Slices<'b> + Clone) -> Result<(), Fault> {
        let (block, scalars, mut done) = (self.machine.capacity(), &self.operator.program.results, 0);
        self.ensure_level(1);
        while done < count {
            let left = count - done;
            let (is_direct, piece) = match self.operator.shortcuts {
                Some(_) => (true, left),
                None if self.levels[0].len == 0 && left > 1 => (true, (left & !1).min(2 * block)),
                None => (false, left.min(block)),
            };
            let columns =
                columns.clone().zip(scalars).map(|(all, scalar)| &all[done * scalar.size..][..piece * scalar.size]);
            match is_direct {
                true => drop(shrink(self.operator, &mut self.machine, piece, columns, &mut self.levels[1])?),
                false => self.levels[0].append(piece, columns),
            }
            done += piece;
            let mut level = usize::from(is_direct);
            while self.levels[level].len >= 2 * block {
                self.carry(level)?;
                level += 1;
            }
        }
        Ok(())
    }

    /// Combines up to two blocks of a level's elements into the next. An odd one at the end may stay.
    fn carry(&mut self, level: usize) -> Result<(), Fault> {
        self.ensure_level(level + 1);
        let [own, next] = self.levels.get_disjoint_mut([level, level + 1]).expect("both exist");
        let count = own.len.min(2 * self.machine.capacity());
        let left = shrink(self.operator, &mut self.machine, count, own.get(0..count), next)?;
        own.keep_last(own.len - count + left);
        Ok(())
    }

    /// The one result for all the elements, of which there was at least one. Leaves the tree empty.
    pub fn total(&mut self) -> Result<impl Slices<'_> + Clone, Fault> {
        let mut level = 0;
        while self.levels[level].len != 1 || self.levels[level + 1..].iter().any(|higher| higher.len > 0) {
            while self.levels[level].len > 1 {
                self.carry(level)?;
            }
            let [own, next] = self.levels.get_disjoint_mut([level, level + 1]).expect("a higher one has elements");
            next.append(own.len, own.all());
            (own.len, level) = (0, level + 1);
        }
        self.levels[level].len = 0;
        Ok(self.levels[level].get(0..1))
    }
}

/// Adds the results for `count` elements to `next`: one for each pair, or one for them all. Gives how many are left over.
fn shrink<'b>(
    operator: &Operator,
    machine: &mut Machine,
    count: usize,
    columns: impl Slices<'b>,
    next: &mut Columns,
) -> Result<usize, Fault> {
    let (pairs, program) = (count / 2, &operator.program);
    if let Some(shortcuts) = &operator.shortcuts {
        let mut columns = columns.zip(next.grow(1));
        for &Shortcut { scalars, run } in shortcuts {
            let (mut all, mut total): ([&[u8]; MOST_SCALARS], [&mut [u8]; MOST_SCALARS]) = Default::default();
            (0..scalars).zip(&mut columns).for_each(|(k, both)| (all[k], total[k]) = both);
            run(&all[..scalars], &mut total[..scalars]);
        }
        return Ok(0);
    }
    let (left, right) = program.params.split_at(program.results.len());
    machine.begin(pairs);
    for (all, (&left, &right)) in columns.zip(left.iter().zip(right)) {
        let [evens, odds] = machine.both_mut([left, right]);
        deal(left.size, all, evens, odds);
    }
    machine.run_into(next.grow(pairs))?;
    Ok(count % 2)
}
