//! Runs a step: cuts it into chunks for threads, and moves each block of lanes in and out of registers.

use std::ops::Range;

use gpuarray_core::__backend::ir::Function;
use gpuarray_core::__backend::{Input, Kernel, Launch, Leaf, Operand, Shape, Step, Type};
use rayon::prelude::*;

use crate::fold::{Columns, Tree};
use crate::machine::{Fault, Machine, Register, by_size};
use crate::memory::HostMemory;
use crate::program::Program;

/// Where the fields of a fault record lie, and their sizes.
const TAG: (usize, usize) = (0, 4);
const FAULT_FIELDS: [(usize, usize); 3] = [(4, 4), (8, 8), (16, 8)];

/// An element in registers: its size, and each of its scalars with the register that holds it.
struct Element {
    size: usize,
    scalars: Vec<(Leaf, Register)>,
}

fn elements(types: impl Iterator<Item = Type>, registers: &[Register]) -> Vec<Element> {
    let mut registers = registers.iter().copied();
    types
        .map(|ty| Element { size: ty.size(), scalars: ty.leaves().into_iter().zip(&mut registers).collect() })
        .collect()
}

/// A compiled kernel.
pub struct Programs {
    map: Program,
    /// The reductions' `combine` and `finish`.
    fold: Option<(Program, Program)>,
    inputs: Vec<Element>,
    outputs: Vec<Element>,
}

/// One launch, in a form that threads can share.
struct Job<'a> {
    programs: &'a Programs,
    step: &'a Step,
    inputs: Vec<Option<&'a HostMemory>>,
    arrays: Vec<&'a HostMemory>,
    outputs: Vec<&'a HostMemory>,
}

impl Programs {
    pub fn new(kernel: &Kernel) -> Programs {
        let fused = kernel.fuse();
        let (map, fold) = (
            Program::new(&fused.map),
            fused.fold.as_ref().map(|fold| (Program::new(&fold.combine), Program::new(&fold.finish))),
        );
        let last: &Function = fused.fold.as_ref().map_or(&fused.map, |fold| &fold.finish);
        let results = &fold.as_ref().map_or(&map, |(_, finish)| finish).results;
        let outputs = elements(last.results.iter().map(|&result| last.ty(result)), results);
        Programs { inputs: elements(kernel.inputs.iter().copied().map(Input::ty), &map.params), outputs, map, fold }
    }

    pub fn run(&self, launch: &Launch) {
        let step = launch.step;
        let memory = |&buffer: &usize| (launch.buffer)(buffer).memory::<HostMemory>();
        let status = launch.status.map(|(record, tag)| (record.memory::<HostMemory>(), u64::from(tag)));
        if status.is_some_and(|(record, tag)| record.load(TAG.0, TAG.1) == tag) {
            return;
        }
        let job = Job {
            programs: self,
            step,
            inputs: step.operands.iter().map(|operand| operand.buffer.as_ref().map(memory)).collect(),
            arrays: step.arrays.iter().map(memory).collect(),
            outputs: step.outputs.iter().map(memory).collect(),
        };
        let outcome = match &self.fold {
            None => job.map(),
            Some((combine, finish)) => job.reduce(combine, finish),
        };
        if let (Err(fault), Some((record, tag))) = (outcome, status) {
            record.store(TAG.0, TAG.1, tag);
            FAULT_FIELDS.iter().zip(fault).for_each(|(&(offset, size), bits)| record.store(offset, size, bits));
        }
    }
}

impl Job<'_> {
    fn machine<'a>(&'a self, program: &'a Program, most: usize) -> Machine<'a> {
        Machine::new(program, &self.step.captures, &self.arrays, most)
    }

    /// Applies `work` to chunks of the step's elements, in parallel if there are several. They depend on
    /// the count alone and are a power of two long, so results do not depend on the number of threads.
    fn in_chunks<S, R: Send>(
        &self,
        start: impl Fn() -> S + Sync + Send,
        work: impl Fn(&mut S, Range<usize>) -> Result<R, Fault> + Sync + Send,
    ) -> Result<Vec<R>, Fault> {
        let count = self.step.shape.count();
        // The least work that is worth waking a thread for.
        let least = if self.programs.map.has_loops { 128 } else { 1 << 15 };
        let chunk = (count / 1024).next_power_of_two().max(least);
        if count <= chunk {
            return Ok(vec![work(&mut start(), 0..count)?]);
        }
        (0..count.div_ceil(chunk))
            .into_par_iter()
            .map_init(start, |state, k| work(state, k * chunk..count.min((k + 1) * chunk)))
            .collect()
    }

    /// Runs the map on `range`, a block at a time, and hands on each block's results and first element.
    fn each_block(
        &self,
        machine: &mut Machine,
        range: Range<usize>,
        mut take: impl FnMut(&Machine, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for first in range.clone().step_by(machine.capacity) {
            machine.lanes = machine.capacity.min(range.end - first);
            self.load(machine, first);
            machine.run()?;
            take(machine, first)?;
        }
        Ok(())
    }

    fn map(&self) -> Result<(), Fault> {
        let start = || self.machine(&self.programs.map, self.step.shape.count());
        let store = |machine: &Machine, first| {
            self.store(machine, first);
            Ok(())
        };
        self.in_chunks(start, |machine, range| self.each_block(machine, range, store)).map(drop)
    }

    fn reduce(&self, combine: &Program, finish: &Program) -> Result<(), Fault> {
        let (map, count) = (&self.programs.map, self.step.shape.count());
        let tree = |most: usize| Tree::new(combine, self.machine(combine, most));
        let totals: Vec<Columns> = self.in_chunks(
            || (self.machine(map, count), tree(count)),
            |(machine, tree), range| {
                self.each_block(machine, range, |machine, _| {
                    tree.push(map.results.iter().map(|&result| machine.bytes(result)))
                })?;
                tree.total()
            },
        )?;
        let mut tree = tree(totals.len());
        totals.iter().try_for_each(|total| tree.push(total.iter().map(Vec::as_slice)))?;
        let mut machine = self.machine(finish, 1);
        machine.lanes = 1;
        for (&param, bytes) in finish.params.iter().zip(tree.total()?) {
            by_size!(param.size, SIZE => machine.get_mut::<[u8; SIZE]>(param).as_flattened_mut().copy_from_slice(&bytes));
        }
        machine.run()?;
        self.store(&machine, 0);
        Ok(())
    }

    /// Fills the parameters for the elements from `first` on, one stretch of a row at a time.
    fn load(&self, machine: &mut Machine, first: usize) {
        let shape = &self.step.shape;
        let (mut index, inner) = (unravel(first, shape), shape.len() - 1);
        let mut lane = 0;
        while lane < machine.lanes {
            let lanes = lane..machine.lanes.min(lane + shape[inner] - index[inner]);
            for ((Operand { layout, .. }, memory), element) in
                self.step.operands.iter().zip(&self.inputs).zip(&self.programs.inputs)
            {
                let along: isize =
                    index.iter().zip(layout.strides.iter()).map(|(&k, stride)| k as isize * stride).sum();
                let (offset, stride) = (layout.offset.wrapping_add_signed(along), layout.strides[inner]);
                for &(leaf, register) in &element.scalars {
                    let Some(memory) = memory else {
                        let positions = &mut machine.get_mut::<u64>(register)[lanes.clone()];
                        positions
                            .iter_mut()
                            .zip(0..)
                            .for_each(|(position, k)| *position = offset.wrapping_add_signed(k * stride) as u64);
                        continue;
                    };
                    let (start, stride) = (offset * element.size + leaf.offset, stride * element.size as isize);
                    by_size!(register.size, SIZE => memory.read(start, stride, &mut machine.get_mut::<[u8; SIZE]>(register)[lanes.clone()]));
                }
            }
            lane = lanes.end;
            index[inner] = 0;
            for axis in (0..inner).rev() {
                index[axis] = (index[axis] + 1) % shape[axis];
                if index[axis] != 0 {
                    break;
                }
            }
        }
    }

    fn store(&self, machine: &Machine, first: usize) {
        for (memory, element) in self.outputs.iter().zip(&self.programs.outputs) {
            for &(leaf, register) in &element.scalars {
                by_size!(register.size, SIZE => memory.write(first * element.size + leaf.offset, element.size, machine.get::<[u8; SIZE]>(register)));
            }
        }
    }
}

/// The index of the element at a row-major position.
fn unravel(mut position: usize, shape: &Shape) -> Shape {
    let mut index = *shape;
    for axis in (0..shape.len()).rev() {
        (index[axis], position) = (position % shape[axis], position / shape[axis]);
    }
    index
}
