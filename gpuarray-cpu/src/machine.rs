//! Runs a program on one block of lanes. Branches and loops run every lane in step, under a mask.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use gpuarray_core::__backend::program::Perform;

use crate::columns::{CacheLine, Columns, Slices, SlicesMut, zeroed_lines};
use crate::memory::HostMemory;
use crate::program::{Node, Program, Uniform};
use crate::ramps::Ramp;
use crate::registers::{Register, Registers, by_size};
use crate::simd::vectorised;

/// 1 in the lanes that the current statement applies to.
pub const ACTIVE: Register = Register { at: 20, size: 1 };
/// Each lane's fault: its site, which is 0 for none, then its index and length.
pub const FAULT: [Register; 3] =
    [Register { at: 16, size: 4 }, Register { at: 0, size: 8 }, Register { at: 8, size: 8 }];
/// The bytes in each lane that those take.
pub const RESERVED: usize = 21;

/// A failed check: its site, index and length.
pub type Fault = [u64; 3];

pub struct Machine<'a> {
    pub program: &'a Program,
    registers: Registers,
    /// Whether the lanes lie along one row, so that `ramps` stand for their registers.
    pub is_along_row: bool,
    pub ramps: Vec<Ramp>,
    /// The arrays that the program indexes.
    pub arrays: &'a [&'a HostMemory],
    /// For the first so many of those, whether it is sure that the launch does not write it.
    pub steady: &'a [bool],
    /// Who does the actions, if this is the host's part of a `#[program]`.
    pub perform: Option<&'a Perform<'a>>,
    /// Set by whatever may write a fault.
    pub may_have_failed: bool,
    pub captures: &'a [u8],
    /// Room for the addresses that native code is given, and for its own work.
    pub addresses: Vec<*mut u8>,
    pub scratch: Vec<CacheLine>,
    /// Where the results of the current run are to go.
    targets: Vec<*mut u8>,
}

impl Deref for Machine<'_> {
    type Target = Registers;

    #[inline(always)]
    fn deref(&self) -> &Registers {
        &self.registers
    }
}

impl DerefMut for Machine<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Registers {
        &mut self.registers
    }
}

impl<'a> Machine<'a> {
    /// A machine that will never be given more than `most` elements at a time.
    pub fn new(program: &'a Program, captures: &'a [u8], arrays: &'a [&'a HostMemory], most: usize) -> Machine<'a> {
        // Long blocks spread the cost of interpreting, but the registers must fit a core's second-level cache.
        let fitting = |bytes: usize| 1 << (bytes / (program.lane_bytes - RESERVED).max(1)).max(8).ilog2();
        let lanes = fitting(128 << 10).clamp(1024, 4096).min(fitting(256 << 10));
        // In a loop every lane waits for the slowest, so fewer lanes waste less.
        let widest = if program.has_loops { 256 } else { usize::MAX };
        Machine::with_capacity(program, captures, arrays, lanes.min(widest).min(most.next_multiple_of(8)))
    }

    /// A machine of `capacity` lanes, which is a multiple of 8.
    pub fn with_capacity(
        program: &'a Program,
        captures: &'a [u8],
        arrays: &'a [&'a HostMemory],
        capacity: usize,
    ) -> Machine<'a> {
        let mut registers =
            Registers::new(if program.has_faults { 0 } else { FAULT[0].at }..program.lane_bytes, capacity);
        registers.get_mut::<u8>(ACTIVE).fill(1);
        for &(register, uniform) in &program.uniforms {
            let bits = match uniform {
                Uniform::Bits(bits) => &bits.to_le_bytes()[..],
                Uniform::Captured(offset) => &captures[offset..],
            };
            by_size!(register.size, W => registers.get_mut::<W>(register).fill(bytemuck::pod_read_unaligned(&bits[..register.size])));
        }
        let (ramps, targets) = (Vec::new(), Vec::new());
        let mut machine = Machine {
            program,
            registers,
            is_along_row: false,
            ramps,
            arrays,
            steady: &[],
            perform: None,
            may_have_failed: false,
            captures,
            addresses: Vec::new(),
            scratch: zeroed_lines(program.scratch_bytes),
            targets,
        };
        program.prologue.iter().for_each(|instruction| instruction(&mut machine));
        machine.ramps =
            program.ramps.iter().map(|slot| Ramp { first: machine.bits(slot.register, 0), step: 0 }).collect();
        machine
    }

    /// The bytes of each scalar of the program's results.
    pub fn results(&self) -> impl Slices<'_> + Clone {
        self.program.results.iter().map(|&result| self.bytes(result))
    }

    /// Fills registers from one element for all the lanes, or else from one for each.
    pub fn set(&mut self, registers: &[Register], values: &[Columns]) {
        for (&register, column) in registers.iter().zip(values.iter().flat_map(Columns::all)) {
            by_size!(register.size, W => match (self.get_mut::<W>(register), bytemuck::cast_slice(column)) {
                (lanes, &[all]) => vectorised!(lanes.fill(all)),
                (lanes, each) => lanes.copy_from_slice(each),
            });
        }
    }

    /// Does `work` in a block of `lanes`, whose parameters are `args` where they lie.
    #[inline]
    pub fn with<'b, R>(&mut self, lanes: usize, args: impl Slices<'b>, work: impl FnOnce(&mut Self) -> R) -> R {
        self.begin(lanes);
        for (&register, column) in self.program.params.iter().zip(args) {
            assert!(column.len() == lanes * register.size);
            // SAFETY: it is borrowed for this whole call, at whose end the block is over.
            unsafe { self.lend(register, column.as_ptr()) };
        }
        let outcome = work(self);
        self.begin(lanes);
        outcome
    }

    #[inline]
    pub fn apply<'b, 'c>(&mut self, lanes: usize, args: impl Slices<'b>, to: impl SlicesMut<'c>) -> Result<(), Fault> {
        self.with(lanes, args, |machine| machine.run_into(to))
    }

    /// Runs the program, puts its results in `to`, and ends the block.
    #[inline]
    pub fn run_into<'c>(&mut self, to: impl SlicesMut<'c>) -> Result<(), Fault> {
        self.targets.clear();
        for (&register, column) in self.program.results.iter().zip(to) {
            assert!(column.len() == self.lanes() * register.size);
            let first = column.as_mut_ptr();
            // SAFETY: it is borrowed for this whole call, at whose end the block is over.
            unsafe { self.divert(register, first) };
            self.targets.push(first);
        }
        let outcome = self.run();
        for (result, &target) in
            self.results().zip(&self.targets).filter(|&(result, &target)| result.as_ptr() != target)
        {
            // SAFETY: the target has this length, and no register is read from it.
            unsafe { target.copy_from_nonoverlapping(result.as_ptr(), result.len()) };
        }
        let lanes = self.lanes();
        self.begin(lanes);
        outcome
    }

    /// Whether a lane may write to an array: it is active, and has not failed.
    pub fn may_write(&self, lane: usize) -> bool {
        self.bits(ACTIVE, lane) != 0 && self.bits(FAULT[0], lane) == 0
    }

    /// Runs the program on the lanes in use, whose parameters have been filled in.
    pub fn run(&mut self) -> Result<(), Fault> {
        // Between runs every lane is active, and has no fault.
        self.block(&self.program.body);
        if self.program.branches {
            self.get_mut::<u8>(ACTIVE).fill(1);
        }
        let sites = std::mem::take(&mut self.may_have_failed).then(|| self.get::<u32>(FAULT[0]));
        let Some(lane) = sites.and_then(|sites| sites.iter().position(|&site| site != 0)) else { return Ok(()) };
        let fault = FAULT.map(|register| self.bits(register, lane));
        self.get_mut::<u32>(FAULT[0]).fill(0);
        Err(fault)
    }

    /// Sets each lane of the mask `to` to `combine` of it and the same lane of `other`.
    #[inline(always)]
    fn mask<T: Pod>(&mut self, to: Register, other: Register, combine: impl Fn(u8, T) -> u8) {
        let (to, others) = self.split::<u8>(to);
        let other = others.get::<T>(other);
        vectorised!(to.iter_mut().zip(other).for_each(|(to, &other)| *to = combine(*to, other)));
    }

    fn any_active(&self) -> bool {
        let active = self.get::<u8>(ACTIVE);
        vectorised!(active.iter().fold(0, |any, lane| any | lane)) != 0
    }

    fn block(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Run(instruction) => {
                    instruction(self);
                    continue;
                }
                Node::If { cond, then, otherwise, waiting } => {
                    self.mask(*waiting, ACTIVE, |_, active| active);
                    self.mask(ACTIVE, *cond, |active, cond: u8| active & cond);
                    self.mask(*waiting, ACTIVE, |entered, taken: u8| entered ^ taken);
                    self.block_if_active(then);
                    if !otherwise.is_empty() {
                        self.swap_active(*waiting);
                        self.block_if_active(otherwise);
                    }
                    self.mask(ACTIVE, *waiting, |active, waiting: u8| active | waiting);
                }
                Node::Scope { body, left } => {
                    self.get_mut::<u8>(*left).fill(0);
                    self.block(body);
                    self.mask(ACTIVE, *left, |active, left: u8| active | left);
                }
                Node::Loop { body, left, skipped } => self.repeat(body, *left, *skipped),
                Node::Jump(gathered) => {
                    self.mask(*gathered, ACTIVE, |gathered, active: u8| gathered | active);
                    return self.get_mut::<u8>(ACTIVE).fill(0);
                }
            }
            if !self.any_active() {
                return;
            }
        }
    }

    fn block_if_active(&mut self, nodes: &[Node]) {
        if self.any_active() {
            self.block(nodes);
        }
    }

    fn swap_active(&mut self, other: Register) {
        for (to, from) in [(ACTIVE, other), (other, ACTIVE), (ACTIVE, other)] {
            self.mask(to, from, |a, b: u8| a ^ b);
        }
    }

    fn repeat(&mut self, body: &[Node], left: Register, skipped: Register) {
        self.get_mut::<u8>(left).fill(0);
        loop {
            if self.may_have_failed {
                self.mask(skipped, ACTIVE, |_, active| active);
                self.mask(ACTIVE, FAULT[0], |active, site: u32| active & u8::from(site == 0));
                self.mask(skipped, ACTIVE, |before, sound: u8| before ^ sound);
                self.mask(left, skipped, |left, failed: u8| left | failed);
            }
            if !self.any_active() {
                break;
            }
            self.get_mut::<u8>(skipped).fill(0);
            self.block(body);
            self.mask(ACTIVE, skipped, |active, skipped: u8| active | skipped);
        }
        self.mask(ACTIVE, left, |_, left| left);
    }
}
