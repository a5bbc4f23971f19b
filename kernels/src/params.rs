//! Packs a launch's arguments as `device/indexing.cu` declares them.

use gpuarray_core::__backend::{Input, Pass};

use crate::Target;
use crate::algorithms::Strategy;
use crate::commands::{Captured, Params};
use crate::direction::Direction;
use crate::frame::{Frame, outputs_apart};
use crate::geometry::Geometry;
use crate::variant::Variant;

const NUMBERS: usize = 9;
const DIVISORS: usize = 5;

/// Beside its arrays, a kernel may take partial results, the fault record and spilled parameters.
pub const OTHER_POINTERS: usize = 3;

pub fn pack(pass: &Pass, frame: &Frame, variant: &Variant, geometry: &Geometry) -> Params {
    let mut bytes = Vec::with_capacity(size(pass, variant));
    bytes.resize(captures_size(pass), 0);
    let mut push = |value: usize| match variant.wide {
        true => bytes.extend(value.to_le_bytes()),
        false => bytes.extend((value as u32).to_le_bytes()),
    };
    let &Geometry { count, rows, length, vectors, rounds, depth, concludes, .. } = geometry;
    // The tag and the direction are filled in at each launch.
    let numbers: [usize; NUMBERS] = [0, 0, count, rows, length, vectors, rounds, depth, concludes.into()];
    numbers.into_iter().for_each(&mut push);
    let &Geometry { slots, edges, team, across, parts, .. } = geometry;
    let divisors: [usize; DIVISORS] = [slots, edges, team, across, parts];
    for &value in divisors.iter().chain(frame.shape.iter()) {
        let (multiplier, shift) = if variant.wide { (0, 0) } else { reciprocal(value.max(1) as u32) };
        [value, multiplier as usize, shift as usize].into_iter().for_each(&mut push);
    }
    frame.layouts.iter().for_each(|layout| push(layout.offset));
    variant.with_own_strides().flat_map(|k| frame.layouts[k].strides.iter()).for_each(|&stride| push(stride as usize));
    bytes.resize(size(pass, variant), 0);
    let (captured, in_buffer) = (Captured::Pass(pass.captures.clone()), variant.params_in_buffer);
    // A run has an alignment of its own.
    let has_runs = pass.kernel.inputs.iter().any(|input| matches!(input, Input::Run(_)));
    let is_movable =
        variant.strategy == Strategy::Map && !variant.wide && variant.outputs_apart.is_empty() && !has_runs;
    let movable = is_movable.then(|| (captures_size(pass) + 4 * before_offsets(variant), variant.tiling.width));
    let direction = Direction::of(pass, variant.strategy, geometry, captures_size(pass) + index_size(variant));
    Params { bytes, captured, tags: [Some(captures_size(pass)), None], in_buffer, movable, direction }
}

/// Gives packed parameters a pass's new offsets. Gives false, and leaves them useless, if it needs another launch.
pub fn rebase(params: &mut Params, pass: &Pass) -> bool {
    let Some((place, width)) = params.movable.filter(|_| outputs_apart(pass).next().is_none()) else { return false };
    let layouts = pass.operands.iter().map(|operand| &operand.layout).chain([&pass.outputs[0].layout]);
    layouts.zip(params.bytes[place..].as_chunks_mut().0).all(|(layout, bytes)| {
        let earlier = u32::from_le_bytes(std::mem::replace(bytes, (layout.offset as u32).to_le_bytes())) as usize;
        let is_in_vectors = layout.strides[pass.shape.len() - 1] == 1;
        (!is_in_vectors || layout.offset.wrapping_sub(earlier).is_multiple_of(width))
            && layout.last(&pass.shape) < 1 << 31
    })
}

/// The indices that come between the captures and the offsets.
fn before_offsets(variant: &Variant) -> usize {
    NUMBERS + 3 * (DIVISORS + variant.rank)
}

/// C has no empty struct, so a kernel with no captures has room for one.
fn captures_size(pass: &Pass) -> usize {
    pass.captures.bytes().max(8)
}

fn index_size(variant: &Variant) -> usize {
    if variant.wide { 8 } else { 4 }
}

fn size(pass: &Pass, variant: &Variant) -> usize {
    let layouts = variant.access.len() + variant.with_own_strides().count() * variant.rank;
    let indices = before_offsets(variant) + layouts;
    captures_size(pass) + (indices * index_size(variant)).next_multiple_of(8)
}

/// The arrays that a kernel takes pointers to.
pub fn pointers(pass: &Pass, variant: &Variant) -> usize {
    variant.input_buffers(pass).count() + pass.arrays.len() + pass.outputs.len()
}

/// Whether the parameters are too large to pass by value.
pub fn overflow(pass: &Pass, variant: &Variant, target: &Target) -> bool {
    size(pass, variant) + 8 * (pointers(pass, variant) + OTHER_POINTERS) > target.argument_bytes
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
