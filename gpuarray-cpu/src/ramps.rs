//! Integers that go up by the same step from each lane to the next, as positions along a row do.
//!
//! In a block that lies along one row, sums and multiples of them take one operation in place of one for each lane, and an
//! array that they index is read as a slice.

use gpuarray_core::__backend::Scalar;
use gpuarray_core::__backend::ir::{Binary, Op};

use crate::instructions::Instruction;
use crate::machine::Machine;
use crate::registers::{Register, by_size};
use crate::simd::vectorised;

/// Both wrap, and only as many of their bits count as the integer has.
#[derive(Clone, Copy, Default)]
pub struct Ramp {
    pub first: u64,
    pub step: u64,
}

/// What a program knows of one of its ramps.
#[derive(Clone, Copy)]
pub struct RampInfo {
    pub register: Register,
    /// Whether it is the same for a whole launch.
    pub is_level: bool,
    /// Whether something reads it lane by lane.
    pub is_spread: bool,
}

impl Ramp {
    /// Writes its first values.
    pub fn spread(self, size: usize, lanes: &mut [u8]) {
        by_size!(size, W => vectorised!({
            let (first, step) = (self.first as W, self.step as W);
            let mut next: [W; 16] = std::array::from_fn(|k| first.wrapping_add(step.wrapping_mul(k as W)));
            let (parts, rest) = bytemuck::cast_slice_mut::<u8, W>(lanes).as_chunks_mut();
            for part in parts {
                *part = next;
                next.iter_mut().for_each(|lane| *lane = lane.wrapping_add(step.wrapping_mul(16)));
            }
            rest.copy_from_slice(&next[..rest.len()]);
        }))
    }
}

impl Machine<'_> {
    pub fn set_ramp(&mut self, slot: usize, ramp: Ramp) {
        self.ramps[slot] = ramp;
        if let RampInfo { register, is_spread: true, .. } = self.program.ramps[slot] {
            ramp.spread(register.size, self.bytes_mut(register));
        }
    }
}

type Rule = fn(Ramp, Ramp) -> Ramp;

/// What an operation makes of its first and last operands, if that is a ramp. The types are the first's and the result's.
pub fn rule(op: &Op, types: [Scalar; 2], operands: [RampInfo; 2]) -> Option<Rule> {
    match op {
        _ if types.iter().any(|scalar| scalar.is_float()) => None,
        Op::Cast(_) if types[1].size() <= types[0].size() => Some(|a, _| a),
        Op::Binary(Binary::Add, ..) => {
            Some(|a, b| Ramp { first: a.first.wrapping_add(b.first), step: a.step.wrapping_add(b.step) })
        }
        Op::Binary(Binary::Sub, ..) => {
            Some(|a, b| Ramp { first: a.first.wrapping_sub(b.first), step: a.step.wrapping_sub(b.step) })
        }
        Op::Binary(Binary::Mul, ..) if operands.iter().any(|operand| operand.is_level) => Some(|a, b| Ramp {
            first: a.first.wrapping_mul(b.first),
            step: a.step.wrapping_mul(b.first).wrapping_add(b.step.wrapping_mul(a.first)),
        }),
        _ => None,
    }
}

/// Follows `rule` along a row, and elsewhere runs `by_lane`.
pub fn instruction(to: usize, [a, b]: [usize; 2], rule: Rule, by_lane: Instruction) -> Instruction {
    Box::new(move |machine| match machine.is_along_row {
        true => machine.set_ramp(to, rule(machine.ramps[a], machine.ramps[b])),
        false => by_lane(machine),
    })
}
