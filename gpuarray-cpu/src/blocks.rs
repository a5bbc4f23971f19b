//! Moves blocks of lanes between a launch's memory and a machine's registers.

use std::ops::Range;
use std::slice;

use gpuarray_core::__backend::ir::Function;
use gpuarray_core::__backend::{Input, Layout, Leaf, Shape};

use crate::columns::Columns;
use crate::job::Job;
use crate::machine::{Fault, Machine};
use crate::memory::HostMemory;
use crate::native::Engine;
use crate::program::Program;
use crate::ramps::Ramp;
use crate::registers::{Register, by_size};
use crate::threads::Pace;

/// How many of `most` lanes a block takes, when `left` of a row remain. Long rows have blocks of their own.
#[inline]
fn block_len(row: usize, left: usize, most: usize) -> usize {
    if row >= 128 { most.min(left) } else { most }
}

/// Under this length, a block's rows are not worth moving one by one.
const SHORT_ROW: usize = 16;

/// Whether some rising positions have no gaps.
pub fn are_neighbours(positions: &[usize]) -> bool {
    positions[positions.len() - 1] - positions[0] < positions.len()
}

/// An element in registers: the bytes that its layout counts in, and each of its scalars with the register that holds it.
struct Element {
    size: usize,
    scalars: Vec<(Leaf, Register)>,
}

/// A function of one element of each input, and of what earlier stages gave.
pub struct Elementwise {
    pub program: Program,
    pub pace: Pace,
    inputs: Vec<Element>,
    /// The parameters after the inputs.
    given: Vec<Register>,
    results: Vec<Element>,
    /// The input that is its one result, if that is a scalar and it does nothing else.
    handed_on: Option<usize>,
}

impl Elementwise {
    pub fn new(inputs: &[Input], function: &Function, engine: Engine) -> Elementwise {
        let positions: Vec<usize> = (0..inputs.len()).filter(|&k| inputs[k] == Input::Position).collect();
        let program = Program::new(function, &positions, engine);
        let element = |input: Input, registers: &mut dyn Iterator<Item = Register>| Element {
            size: input.unit().size(),
            scalars: input.ty().leaves().into_iter().zip(registers).collect(),
        };
        let (mut params, mut results) = (program.params.iter().copied(), program.results.iter().copied());
        let inputs: Vec<_> = inputs.iter().map(|&input| element(input, &mut params)).collect();
        let results =
            function.results.iter().map(|&result| element(Input::Element(function.ty(result)), &mut results)).collect();
        let is_result = |input: &Element| matches!(input.scalars[..], [(_, register)] if register.size == input.size && program.results == [register]);
        let handed_on = inputs.iter().position(is_result).filter(|_| program.body.is_empty());
        Elementwise { inputs, given: params.collect(), results, handed_on, program, pace: Pace::default() }
    }
}

/// What a block's lanes stand for: the row-major positions from `first` on, over some neighbouring axes.
#[derive(Clone)]
pub struct Lanes {
    pub axes: Range<usize>,
    pub first: usize,
    /// The one position over the other axes.
    pub at: usize,
}

type Running<'a, 'b> = (&'a Elementwise, &'a mut Machine<'b>);

impl Job<'_> {
    /// How many of `most` lanes from `first` on, over some axes, one block takes if there is room.
    pub fn block_len(&self, axes: &Range<usize>, first: usize, most: usize) -> usize {
        let row = self.pass.shape[axes.end - 1];
        block_len(row, row - first % row, most)
    }

    /// A function's results for any number of lanes, if they already lie side by side in an input.
    #[inline]
    pub fn lying(&self, function: &Elementwise, lanes: &(Lanes, usize)) -> Option<&[u8]> {
        let size = function.inputs[function.handed_on?].size;
        self.in_memory(function.handed_on?, size, lanes).filter(|all| all.len() == lanes.1 * size)
    }

    /// An input's scalars for some lanes, if they lie side by side, or its one scalar if it is the same for them all.
    #[inline]
    pub fn in_memory(&self, input: usize, size: usize, (block, count): &(Lanes, usize)) -> Option<&[u8]> {
        let (layout, index, inner) = (&self.pass.operands[input].layout, self.index_of(block), block.axes.end - 1);
        let is_whole = matches!(layout.strides[inner], 0 | 1) && index[inner] + count <= self.pass.shape[inner];
        let memory = self.inputs[input].filter(|_| is_whole && self.steady[self.arrays.len() + input])?;
        let len = if layout.strides[inner] == 0 { size } else { count * size };
        let first = memory.range(offset_of(layout, &index) * size, len);
        // SAFETY: the range is checked, the memory outlives the job, and this launch does not write it.
        first.addr().is_multiple_of(size).then(|| unsafe { slice::from_raw_parts(first, len) })
    }

    /// Loads `count` lanes, a block at a time, for `run` to run.
    #[inline]
    pub fn each_loaded(
        &self,
        (function, machine): Running,
        (mut block, count): (Lanes, usize),
        given: &[Columns],
        mut run: impl FnMut(&mut Machine, &Lanes, &Shape) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (inner, end, mut index) = (block.axes.end - 1, block.first + count, self.index_of(&block));
        let row = self.pass.shape[inner];
        while block.first < end {
            let in_row = row - index[inner];
            let lanes = block_len(row, in_row, machine.capacity().min(end - block.first));
            machine.begin(lanes);
            machine.is_along_row = lanes <= in_row;
            self.load(function, machine, &block, &index);
            machine.set(&function.given, given);
            run(machine, &block, &index)?;
            (block.first, index[inner]) = (block.first + lanes, index[inner] + lanes);
            if lanes >= in_row && block.first < end {
                index = self.index_of(&block);
            }
        }
        Ok(())
    }

    /// Runs a function on `count` lanes, a block at a time, and hands on each block.
    #[inline]
    pub fn each_block(
        &self,
        running: Running,
        lanes: (Lanes, usize),
        given: &[Columns],
        mut take: impl FnMut(&Machine, &Lanes) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.each_loaded(running, lanes, given, |machine, block, _| machine.run().and_then(|()| take(machine, block)))
    }

    /// The same, adding the results to `to`.
    pub fn collect(
        &self,
        running: Running,
        lanes: (Lanes, usize),
        given: &[Columns],
        to: &mut Columns,
    ) -> Result<(), Fault> {
        self.each_loaded(running, lanes, given, |machine, _, _| {
            let room = to.grow(machine.lanes());
            machine.run_into(room)
        })
    }

    /// The same, storing the results.
    pub fn map(&self, (function, machine): Running, lanes: (Lanes, usize), given: &[Columns]) -> Result<(), Fault> {
        self.each_loaded((function, machine), lanes, given, |machine, block, index| {
            self.run_and_store(function, machine, block, index)
        })
    }

    /// Stores a function of `arguments` at the row-major positions from `first` on.
    pub fn map_columns(&self, (function, machine): Running, first: usize, arguments: &Columns) -> Result<(), Fault> {
        (0..arguments.len).step_by(machine.capacity()).try_for_each(|done| {
            let block = Lanes { axes: 0..self.pass.shape.len(), first: first + done, at: 0 };
            let (lanes, index, inner) =
                (machine.capacity().min(arguments.len - done), self.index_of(&block), block.axes.end - 1);
            machine.is_along_row = index[inner] + lanes <= self.pass.shape[inner];
            machine.with(lanes, arguments.get(done..done + lanes), |machine| {
                self.run_and_store(function, machine, &block, &index)
            })
        })
    }

    /// Gives each lane the inputs of the element at one of some rising row-major positions.
    pub fn gather(&self, function: &Elementwise, machine: &mut Machine, positions: &[usize]) {
        let block = |first| Lanes { axes: 0..self.pass.shape.len(), first, at: 0 };
        machine.begin(positions.len());
        machine.is_along_row = false;
        if are_neighbours(positions) {
            return self.load(function, machine, &block(positions[0]), &self.index_of(&block(positions[0])));
        }
        for ((operand, memory), element) in self.pass.operands.iter().zip(&self.inputs).zip(&function.inputs) {
            let offset = |position: usize| match operand.layout.strides[..] {
                [stride] => operand.layout.offset.wrapping_add_signed(position as isize * stride),
                _ => offset_of(&operand.layout, &self.index_of(&block(position))),
            };
            for &(leaf, register) in &element.scalars {
                by_size!(register.size, W => for (lane, &position) in machine.get_mut::<W>(register).iter_mut().zip(positions) {
                    let load = |memory: &HostMemory| memory.load(offset(position) * element.size + leaf.offset, size_of::<W>());
                    *lane = memory.map_or_else(|| offset(position) as u64, load) as W;
                })
            }
        }
    }

    /// The index of a block's first lane.
    #[inline]
    fn index_of(&self, block: &Lanes) -> Shape {
        let (shape, mut index, mut positions) = (&self.pass.shape, self.pass.shape, [block.at, block.first]);
        for axis in (0..shape.len()).rev() {
            let (position, length) = (&mut positions[usize::from(block.axes.contains(&axis))], shape[axis]);
            (index[axis], *position) =
                if *position < length { (*position, 0) } else { (*position % length, *position / length) };
        }
        index
    }

    /// Cuts `count` lanes into stretches along the last of their axes, and gives the index at which each starts.
    #[inline]
    fn each_stretch(&self, block: &Lanes, mut index: Shape, count: usize, mut each: impl FnMut(Range<usize>, &Shape)) {
        let (shape, inner, mut lane) = (&self.pass.shape, block.axes.end - 1, 0);
        loop {
            let end = count.min(lane + shape[inner] - index[inner]);
            each(lane..end, &index);
            if end == count {
                return;
            }
            (lane, index[inner]) = (end, 0);
            for axis in (block.axes.start..inner).rev() {
                index[axis] = if index[axis] + 1 == shape[axis] { 0 } else { index[axis] + 1 };
                if index[axis] != 0 {
                    break;
                }
            }
        }
    }

    /// Whether a block of so many lanes is many short rows.
    fn is_chopped(&self, block: &Lanes, count: usize) -> bool {
        let row = self.pass.shape[block.axes.end - 1];
        row < SHORT_ROW && count > 4 * row
    }

    /// Where each of `count` lanes lies in a layout.
    fn offsets(&self, layout: &Layout, block: &Lanes, mut index: Shape, count: usize) -> Vec<usize> {
        let (shape, strides, mut offset) = (&self.pass.shape[..], &layout.strides[..], offset_of(layout, &index));
        let (index, mut all) = (&mut index[..], vec![0; count]);
        for place in &mut all {
            *place = offset;
            for axis in block.axes.clone().rev() {
                (index[axis], offset) = (index[axis] + 1, offset.wrapping_add_signed(strides[axis]));
                if index[axis] < shape[axis] {
                    break;
                }
                (index[axis], offset) =
                    (0, offset.wrapping_add_signed(strides[axis].wrapping_mul(-(shape[axis] as isize))));
            }
        }
        all
    }

    fn load_chopped(&self, function: &Elementwise, machine: &mut Machine, block: &Lanes, index: &Shape) {
        for ((operand, memory), element) in self.pass.operands.iter().zip(&self.inputs).zip(&function.inputs) {
            let offsets = self.offsets(&operand.layout, block, *index, machine.lanes());
            let Some(memory) = memory else {
                machine
                    .get_mut::<u64>(element.scalars[0].1)
                    .iter_mut()
                    .zip(offsets)
                    .for_each(|(lane, at)| *lane = at as u64);
                continue;
            };
            for &(leaf, register) in &element.scalars {
                by_size!(register.size, W => memory.read_at((leaf.offset, element.size), &offsets, machine.get_mut::<W>(register)));
            }
        }
    }

    fn store_chopped(&self, function: &Elementwise, machine: &Machine, block: &Lanes, index: &Shape) {
        for ((memory, output), element) in self.outputs.iter().zip(&self.pass.outputs).zip(&function.results) {
            let offsets = self.offsets(&output.layout, block, *index, machine.lanes());
            for &(leaf, register) in &element.scalars {
                by_size!(register.size, W => memory.write_at((leaf.offset, element.size), &offsets, machine.get::<W>(register)));
            }
        }
    }

    fn load(&self, function: &Elementwise, machine: &mut Machine, block: &Lanes, index: &Shape) {
        if self.is_chopped(block, machine.lanes()) {
            return self.load_chopped(function, machine, block, index);
        }
        let (count, steady) = (machine.lanes(), &self.steady[self.arrays.len()..]);
        self.each_stretch(block, *index, count, |lanes, index| {
            let mut slots = 0..;
            for (k, (operand, element)) in self.pass.operands.iter().zip(&function.inputs).enumerate() {
                let (offset, stride) = (offset_of(&operand.layout, index), operand.layout.strides[block.axes.end - 1]);
                let Some(memory) = self.inputs[k] else {
                    let (ramp, slot) = (Ramp { first: offset as u64, step: stride as u64 }, slots.next().expect("it has no end"));
                    match machine.is_along_row {
                        true => machine.set_ramp(slot, ramp),
                        false => ramp.spread(8, &mut machine.bytes_mut(element.scalars[0].1)[8 * lanes.start..8 * lanes.end]),
                    }
                    continue;
                };
                for &(leaf, register) in &element.scalars {
                    let (start, stride) = (offset * element.size + leaf.offset, stride * element.size as isize);
                    if lanes.len() == count && stride == register.size as isize && steady[k] {
                        // SAFETY: the range is checked, the memory outlives the machine, and this launch does not write it.
                        unsafe { machine.lend(register, memory.range(start, count * register.size)) }
                    } else {
                        by_size!(register.size, W => memory.read(start, stride, &mut machine.get_mut::<W>(register)[lanes.clone()]));
                    }
                }
            }
        });
    }

    fn run_and_store(
        &self,
        function: &Elementwise,
        machine: &mut Machine,
        block: &Lanes,
        index: &Shape,
    ) -> Result<(), Fault> {
        let count = machine.lanes();
        let scalars = |&index: &Shape| {
            self.outputs.iter().zip(&self.pass.outputs).zip(&function.results).flat_map(
                move |((&memory, output), element)| {
                    let (offset, stride) =
                        (offset_of(&output.layout, &index), output.layout.strides[block.axes.end - 1]);
                    let place = move |leaf: Leaf| (offset * element.size + leaf.offset, stride * element.size as isize);
                    element.scalars.iter().map(move |&(leaf, register)| (memory, place(leaf), register))
                },
            )
        };
        if machine.is_along_row && machine.steady.iter().all(|&steady| steady) {
            for (memory, (start, _), register) in
                scalars(index).filter(|&(_, (_, stride), register)| stride == register.size as isize)
            {
                // SAFETY: the range is checked, and is this block's alone. No array lies there, and any input that does was copied.
                unsafe { machine.divert(register, memory.range(start, count * register.size)) }
            }
        }
        machine.run()?;
        if self.is_chopped(block, count) {
            self.store_chopped(function, machine, block, index);
            return Ok(());
        }
        self.each_stretch(block, *index, count, |lanes, index| {
            scalars(index).for_each(|(memory, (start, stride), register)| {
                if machine.bytes(register).as_ptr() != memory.range(start, 0) {
                    by_size!(register.size, W => memory.write(start, stride, &machine.get::<W>(register)[lanes.clone()]));
                }
            })
        });
        Ok(())
    }
}

#[inline]
fn offset_of(layout: &Layout, index: &Shape) -> usize {
    let along = index.iter().zip(layout.strides.iter()).map(|(&k, stride)| k as isize * stride).sum();
    layout.offset.wrapping_add_signed(along)
}
