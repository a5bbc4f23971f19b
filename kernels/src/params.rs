//! Packs a launch's arguments as `device/indexing.cu` declares them.

use gpuarray_core::__backend::Step;
use smallvec::SmallVec;

use crate::geometry::Geometry;
use crate::strategy::Frame;
use crate::variant::Variant;

const NUMBERS: usize = 8;
const DIVISORS: usize = 5;

/// A launch's `Params`, with the captures and the tag, which come first, left as zeros.
pub struct Params(Vec<u8>);

impl Params {
    pub fn new(step: &Step, frame: &Frame, variant: &Variant, geometry: &Geometry) -> Params {
        let mut bytes = vec![0; captures_size(step)];
        let mut push = |value: usize| bytes.extend_from_slice(&value.to_le_bytes()[..if variant.wide { 8 } else { 4 }]);
        let &Geometry { count, rows, length, vectors, rounds, depth, concludes, .. } = geometry;
        let numbers: [usize; NUMBERS] = [0, count, rows, length, vectors, rounds, depth, concludes.into()];
        numbers.into_iter().for_each(&mut push);
        let &Geometry { slots, edges, team, across, parts, .. } = geometry;
        let divisors: [usize; DIVISORS] = [slots, edges, team, across, parts];
        for &value in divisors.iter().chain(frame.shape.iter()) {
            let (multiplier, shift) = if variant.wide { (0, 0) } else { reciprocal(value.max(1) as u32) };
            [value, multiplier as usize, shift as usize].into_iter().for_each(&mut push);
        }
        frame.layouts.iter().for_each(|layout| push(layout.offset));
        frame.layouts.iter().flat_map(|layout| layout.strides.iter()).for_each(|&stride| push(stride as usize));
        bytes.resize(size(step, variant), 0);
        Params(bytes)
    }

    #[inline]
    pub fn filled(&self, step: &Step, tag: u32) -> SmallVec<[u8; 256]> {
        let mut bytes = SmallVec::from_slice(&self.0);
        bytes[..step.captures.len()].copy_from_slice(&step.captures);
        bytes[captures_size(step)..][..4].copy_from_slice(&tag.to_le_bytes());
        bytes
    }
}

/// C has no empty struct, so a kernel with no captures has room for one.
fn captures_size(step: &Step) -> usize {
    step.captures.len().max(8)
}

pub fn size(step: &Step, variant: &Variant) -> usize {
    let indices = NUMBERS + 3 * (DIVISORS + variant.rank) + variant.access.len() * (1 + variant.rank);
    captures_size(step) + (indices * if variant.wide { 8 } else { 4 }).next_multiple_of(8)
}

/// Beside its arrays, a kernel may take partial results, the fault record and spilled parameters.
pub const OTHER_POINTERS: usize = 3;

/// The most that a step's pointer arguments take.
pub fn pointer_bytes(step: &Step) -> usize {
    8 * (step.reads().count() + step.outputs.len() + OTHER_POINTERS)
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
