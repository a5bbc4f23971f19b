//! Sizes a launch, and packs its arguments as `device/indexing.cu` declares them.

use gpuarray_core::__backend::Step;
use smallvec::SmallVec;

use crate::variant::Variant;
use crate::{Exchange, Grid, Target};

/// Any device takes this many groups, and it is enough to keep any device busy.
const MAX_GROUPS: usize = 1 << 23;

/// One group takes up to this many rounds, which spares a second launch. A warp adds up its rounds
/// one after another, so this also bounds how far a sum is from a pure tree.
const MAX_ROUNDS: usize = 4;

pub struct Geometry {
    pub grid: Grid,
    count: usize,
    rounds: usize,
    slots: usize,
}

impl Geometry {
    pub fn of(step: &Step, variant: &Variant, target: &Target, group_size: usize) -> Geometry {
        let (count, length) = (step.shape.count(), step.shape[variant.rank - 1]);
        if !step.kernel.reduces() {
            let vectors = length / variant.width;
            let (slots, threads) = match variant.rank {
                1 => (vectors.div_ceil(variant.unroll), vectors.div_ceil(variant.unroll).max(length % variant.width)),
                _ => (vectors, (count / length).div_ceil(variant.unroll) * vectors),
            };
            let groups = threads.div_ceil(group_size).min(if variant.wide { MAX_GROUPS } else { usize::MAX });
            return Geometry { grid: Grid { groups, group_size }, count: threads, rounds: 1, slots };
        }
        let tile = group_size * variant.width * variant.unroll;
        let tiles = count.div_ceil(tile);
        let rounds = match target.exchange {
            // Some platforms allow a group only one thread, and each launch must still leave fewer results.
            _ if tile == 1 => MAX_ROUNDS,
            // A thread's rounds would lie side by side, which a GPU cannot coalesce.
            Exchange::LocalMemory => 1,
            _ if tiles <= MAX_ROUNDS => tiles,
            // Two rounds halve the partial results. With more, the groups that end last leave the device idle.
            _ => (tiles / (16 * target.compute_units)).clamp(1, 2),
        };
        let rounds = rounds.max(tiles.div_ceil(MAX_GROUPS));
        Geometry { grid: Grid { groups: tiles.div_ceil(rounds), group_size }, count, rounds, slots: 1 }
    }

    pub fn params(&self, step: &Step, variant: &Variant) -> Params {
        let mut bytes = vec![0; captures_size(step)];
        let mut push = |value: usize| bytes.extend_from_slice(&value.to_le_bytes()[..if variant.wide { 8 } else { 4 }]);
        let rows = step.shape[..variant.rank - 1].iter().product();
        [0, self.count, self.rounds, rows].into_iter().for_each(&mut push);
        for &value in [self.slots].iter().chain(step.shape.iter()) {
            let (multiplier, shift) = if variant.wide || variant.rank == 1 { (0, 0) } else { reciprocal(value as u32) };
            [value, multiplier as usize, shift as usize].into_iter().for_each(&mut push);
        }
        step.operands.iter().for_each(|operand| push(operand.layout.offset));
        for operand in &step.operands {
            operand.layout.strides.iter().for_each(|&stride| push(stride as usize));
        }
        bytes.resize(params_size(step, variant), 0);
        Params(bytes)
    }
}

/// A launch's `Params`, with the captures and the tag, which come first, left as zeros.
pub struct Params(Vec<u8>);

impl Params {
    #[inline]
    pub fn filled(&self, step: &Step, tag: u32) -> SmallVec<[u8; 128]> {
        let mut bytes = SmallVec::from_slice(&self.0);
        bytes[..step.captures.len()].copy_from_slice(&step.captures);
        bytes[captures_size(step)..][..4].copy_from_slice(&tag.to_le_bytes());
        bytes
    }
}

/// C has no empty struct or array, so a kernel with no captures or no inputs has room for one.
fn captures_size(step: &Step) -> usize {
    step.captures.len().max(8)
}

pub fn params_size(step: &Step, variant: &Variant) -> usize {
    let indices = 4 + 3 * (1 + variant.rank) + step.operands.len().max(1) * (1 + variant.rank);
    captures_size(step) + (indices * if variant.wide { 8 } else { 4 }).next_multiple_of(8)
}

/// The most that a step's pointer arguments take, counting the fault record and spilled parameters.
pub fn pointer_bytes(step: &Step) -> usize {
    8 * (step.operands.len() + step.arrays.len() + step.outputs.len() + 2)
}

/// The `multiplier` and `shift` for which `(mul_high(n, multiplier) + n) >> shift` is `n / divisor`,
/// for any `n` and `divisor` under 2^31: the fraction of `2^shift / divisor`, rounded up to 32 bits.
fn reciprocal(divisor: u32) -> (u32, u32) {
    let shift = divisor.next_power_of_two().ilog2();
    let excess = (1u64 << shift) - u64::from(divisor);
    (((excess << 32) / u64::from(divisor) + 1) as u32, shift)
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn multiplying_by_the_reciprocal_divides_exactly() {
        let top = (1u32 << 31) - 1;
        for divisor in (1..2000).chain([16_382, 65_537, (1 << 30) + 1, top]) {
            let (multiplier, shift) = reciprocal(divisor);
            let last_multiple = top / divisor * divisor;
            for n in [0, 1, divisor - 1, divisor, last_multiple - 1, last_multiple, top] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((high + n) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
