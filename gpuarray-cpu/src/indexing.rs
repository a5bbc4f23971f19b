//! Instructions that read and write at places which differ from lane to lane: in arrays, and among registers.

use bytemuck::Pod;
use gpuarray_core::__backend::ir::Atomic;
use gpuarray_core::__backend::{Leaf, Scalar};
use gpuarray_core::{bf16, f16};

use crate::extremes::Extremes;
use crate::instructions::{Instruction, by_type};
use crate::machine::{ACTIVE, FAULT, Machine};
use crate::ramps::Ramp;
use crate::registers::{Register, by_size, from_bits, to_bits};

/// A constant, plus each index times its stride. In an array it counts bytes, and the first index is the element's.
#[derive(Clone, Default)]
pub struct Position {
    pub fixed: usize,
    pub indices: Vec<(Register, usize)>,
}

impl Position {
    #[inline]
    fn in_lane<'a>(&self, lanes_of: impl Fn(Register) -> &'a [u64], lane: usize) -> usize {
        self.fixed + self.indices.iter().map(|&(index, stride)| lanes_of(index)[lane] as usize * stride).sum::<usize>()
    }
}

/// Reads one scalar for each active lane from an array.
pub fn gather(to: Register, array: usize, position: Position) -> Instruction {
    by_size!(to.size, W => Box::new(move |machine: &mut Machine| {
        let memory = machine.arrays[array];
        let branches = machine.program.branches;
        let (to, others) = machine.split::<W>(to);
        let active = others.get::<u8>(ACTIVE);
        match position.indices[..] {
            [(element, size)] => {
                let (stride, fixed) = (size / size_of::<W>(), position.fixed / size_of::<W>());
                let places = others.get::<u64>(element).iter().map(|&element| (element as usize).wrapping_mul(stride).wrapping_add(fixed));
                memory.gather(to, branches.then_some(active), places)
            }
            _ => for lane in (0..to.len()).filter(|&lane| active[lane] != 0) {
                to[lane] = memory.load(position.in_lane(|index| others.get(index), lane), size_of::<W>()) as W;
            },
        }
    }))
}

/// The same, where along a row the position's one index is the ramp in `slot`.
pub fn gather_by_ramp(to: Register, array: usize, position: Position, slot: usize) -> Instruction {
    let (fixed, size) = (position.fixed, position.indices[0].1);
    let by_lane = gather(to, array, position);
    by_size!(to.size, W => Box::new(move |machine: &mut Machine| {
        if !machine.is_along_row {
            return by_lane(machine);
        }
        let (memory, Ramp { first, step }) = (machine.arrays[array], machine.ramps[slot]);
        let (start, stride) = ((first as usize).wrapping_mul(size).wrapping_add(fixed), (step as usize).wrapping_mul(size) as isize);
        // An inactive lane's index may lie outside.
        match memory.strided(start, stride, machine.lanes(), to.size).filter(|_| machine.steady.get(array) == Some(&true)) {
            // SAFETY: the scalars are in bounds, the memory outlives the machine, and this launch does not write it.
            Some(first) if stride == to.size as isize => unsafe { machine.lend(to, first) },
            Some(_) => memory.read(start, stride, machine.get_mut::<W>(to)),
            None => {
                let (to, others) = machine.split::<W>(to);
                memory.gather(to, Some(others.get(ACTIVE)), (0..).map(|lane: isize| start.wrapping_add_signed(lane.wrapping_mul(stride)) / size_of::<W>()))
            }
        }
    }))
}

/// Writes an element, or a part of one, for each active lane that has not failed.
pub fn scatter(from: Vec<(Leaf, Register)>, array: usize, position: Position) -> Instruction {
    Box::new(move |machine| {
        let (memory, active, sites) = (machine.arrays[array], machine.get::<u8>(ACTIVE), machine.get::<u32>(FAULT[0]));
        for &(leaf, from) in &from {
            by_size!(from.size, W => for (lane, &bits) in machine.get::<W>(from).iter().enumerate() {
                if active[lane] != 0 && sites[lane] == 0 {
                    memory.store(position.in_lane(|index| machine.get(index), lane) + leaf.offset, size_of::<W>(), bits.into());
                }
            })
        }
    })
}

/// Reads a part of a value or variable, whose registers are `whole`.
pub fn pick(to: Vec<Register>, whole: Vec<Register>, position: Position) -> Instruction {
    Box::new(move |machine| {
        for lane in 0..machine.lanes() {
            if machine.bits(ACTIVE, lane) != 0 {
                let first = position.in_lane(|index| machine.get(index), lane);
                machine.copy_lane(&to, &whole[first..], lane);
            }
        }
    })
}

/// Writes a part of a variable.
pub fn put(whole: Vec<Register>, position: Position, from: Vec<Register>) -> Instruction {
    Box::new(move |machine| {
        for lane in 0..machine.lanes() {
            if machine.may_write(lane) {
                let first = position.in_lane(|index| machine.get(index), lane);
                machine.copy_lane(&whole[first..], &from, lane);
            }
        }
    })
}

/// Updates a scalar element for each active lane that has not failed, and gives its old value.
pub fn atomic(op: Atomic, scalar: Scalar, to: Register, array: usize, [offset, operand]: [Register; 2]) -> Instruction {
    let update = atomic_update(op, scalar);
    Box::new(move |machine| {
        for lane in 0..machine.lanes() {
            if machine.may_write(lane) {
                let (at, operand) = (machine.bits(offset, lane) as usize * to.size, machine.bits(operand, lane));
                let old = machine.arrays[array].update(at, to.size, |old| update(old, operand));
                machine.set_bits(to, lane, old);
            }
        }
    })
}

/// What an atomic operation makes of the bits of an element and of its operand.
fn atomic_update(op: Atomic, scalar: Scalar) -> Box<dyn Fn(u64, u64) -> u64 + Send + Sync> {
    fn on_bits<T: Pod>(
        update: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Box<dyn Fn(u64, u64) -> u64 + Send + Sync> {
        Box::new(move |old, operand| to_bits(update(from_bits(old), from_bits(operand))))
    }
    macro_rules! choose {
        ($add:expr) => {
            match op {
                Atomic::Add => on_bits($add),
                Atomic::Min => on_bits(T::least),
                Atomic::Max => on_bits(T::greatest),
            }
        };
    }
    match scalar.is_float() {
        true => by_type!(scalar, T => choose!(|a: T, b: T| a + b); F16 f16, BF16 bf16, F32 f32, F64 f64),
        false => by_type!(integer scalar, T => choose!(T::wrapping_add)),
    }
}
