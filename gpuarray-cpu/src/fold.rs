//! Reduces a stream of elements as one binary tree, in order, a whole block of lanes at a time.
//!
//! Level `k` holds the results for consecutive runs of `2^k` elements. When a level has two blocks'
//! worth, its neighbours are paired off into the next, like the carry of a counter.

use crate::machine::{Fault, Machine, by_size};
use crate::program::Program;

/// Some elements, as the bytes of each of their scalars in turn.
pub type Columns = Vec<Vec<u8>>;

pub struct Tree<'a> {
    combine: &'a Program,
    pub machine: Machine<'a>,
    levels: Vec<Columns>,
}

impl<'a> Tree<'a> {
    /// `machine` runs `combine`.
    pub fn new(combine: &'a Program, machine: Machine<'a>) -> Tree<'a> {
        Tree { combine, machine, levels: vec![vec![Vec::new(); combine.results.len()]] }
    }

    fn len(&self, level: usize) -> usize {
        self.levels.get(level).map_or(0, |columns| columns[0].len() / self.combine.results[0].size)
    }

    /// Adds elements that follow all those before, given by the bytes of each scalar.
    pub fn push<'b>(&mut self, columns: impl Iterator<Item = &'b [u8]>) -> Result<(), Fault> {
        self.levels[0].iter_mut().zip(columns).for_each(|(column, more)| column.extend_from_slice(more));
        let mut level = 0;
        while self.len(level) >= 2 * self.machine.capacity {
            self.pair_off(level)?;
            level += 1;
        }
        Ok(())
    }

    /// Combines the level's neighbours into the next level. An odd one at the end stays.
    fn pair_off(&mut self, level: usize) -> Result<(), Fault> {
        let (pairs, results) = (self.len(level) / 2, &self.combine.results);
        if self.levels.len() == level + 1 {
            self.levels.push(vec![Vec::new(); results.len()]);
        }
        let (left, right) = self.combine.params.split_at(results.len());
        for first in (0..pairs).step_by(self.machine.capacity) {
            self.machine.lanes = self.machine.capacity.min(pairs - first);
            for (column, sides) in self.levels[level].iter().zip(left.iter().zip(right)) {
                by_size!(sides.0.size, SIZE => {
                    let pairs = &column.as_chunks::<SIZE>().0.as_chunks::<2>().0[first..];
                    self.machine.get_mut::<[u8; SIZE]>(*sides.0).iter_mut().zip(pairs).for_each(|(lane, pair)| *lane = pair[0]);
                    self.machine.get_mut::<[u8; SIZE]>(*sides.1).iter_mut().zip(pairs).for_each(|(lane, pair)| *lane = pair[1]);
                });
            }
            self.machine.run()?;
            self.levels[level + 1]
                .iter_mut()
                .zip(results)
                .for_each(|(column, &result)| column.extend_from_slice(self.machine.bytes(result)));
        }
        self.levels[level]
            .iter_mut()
            .zip(results)
            .for_each(|(column, result)| drop(column.drain(..2 * pairs * result.size)));
        Ok(())
    }

    /// The one result for all the elements, of which there was at least one. Leaves the tree empty.
    pub fn total(&mut self) -> Result<Columns, Fault> {
        for level in 0.. {
            if self.len(level) == 1 && (level + 1..self.levels.len()).all(|higher| self.len(higher) == 0) {
                return Ok(self.levels[level].iter_mut().map(std::mem::take).collect());
            }
            self.pair_off(level)?;
            let (lower, higher) = self.levels.split_at_mut(level + 1);
            higher[0].iter_mut().zip(&mut lower[level]).for_each(|(column, odd)| column.append(odd));
        }
        unreachable!("each level halves what is left")
    }
}
