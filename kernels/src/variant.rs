//! Sorts a step's layout into a small class. A kernel's source depends on its IR and this class alone,
//! so a new size or stride compiles nothing.

use gpuarray_core::__backend::ir::Summary;
use gpuarray_core::__backend::{Input, Operand, Step, Type};

use crate::{Exchange, Target, geometry};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub along: Along,
    /// Whether every row is the same, so that a thread which takes several needs it once.
    pub same_rows: bool,
}

/// How an input moves along a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Along {
    /// One element after another, from an offset that whole vectors can be loaded at.
    Adjacent,
    /// Not at all.
    Repeated,
    Strided,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub rank: usize,
    pub access: Vec<Access>,
    /// The elements in a vector.
    pub width: usize,
    /// The vectors that a thread takes at a time.
    pub unroll: usize,
    /// The most threads in a group.
    pub max_group: usize,
    /// Whether some offset needs more than 31 bits.
    pub wide: bool,
    pub params_in_buffer: bool,
}

/// The widest access that a thread can make.
pub const CHUNK_BYTES: usize = 16;
const MAX_VECTOR_BYTES: usize = 64;
const MAP_GROUP: usize = 256;
/// Larger, because the last stage of a reduction is a single group.
const REDUCE_GROUP: usize = 512;

/// A body with more operations than this is bound by arithmetic, and copies of it only cost compile time.
const LONG_BODY: usize = 400;

/// The fewest elements of `size` bytes that fill whole chunks, if that many make a reasonable vector.
fn lanes_for(size: usize) -> usize {
    let lanes = CHUNK_BYTES >> size.trailing_zeros().min(CHUNK_BYTES.ilog2());
    if lanes * size <= MAX_VECTOR_BYTES { lanes } else { 1 }
}

fn access(operand: &Operand, input: Input, width: usize) -> Access {
    let (&inner, outer) = operand.layout.strides.split_last().expect("a step has an axis");
    let aligned = operand.layout.offset.is_multiple_of(width)
        && outer.iter().all(|stride| stride.unsigned_abs().is_multiple_of(width));
    let along = match inner {
        0 => Along::Repeated,
        1 if aligned || input == Input::Position => Along::Adjacent,
        _ => Along::Strided,
    };
    Access { along, same_rows: outer.iter().all(|&stride| stride == 0) }
}

/// The elements in a vector, and the vectors that a thread takes. The figures were tuned on the benchmark rows.
fn share_of_a_thread(step: &Step, summary: &Summary, result_bytes: usize) -> (usize, usize) {
    let (kernel, inner) = (&step.kernel, step.shape.len() - 1);
    // A body that writes must run exactly once for each index, and a long one gains nothing from company.
    if kernel.writes_arrays() || summary.has_loops || summary.operations > LONG_BODY {
        return (1, 1);
    }
    let moves = |(_, operand): &(&Input, &Operand)| operand.buffer.is_some() && operand.layout.strides[inner] != 0;
    let streamed = || kernel.inputs.iter().zip(&step.operands).filter(moves).map(|(input, _)| input.ty().size());
    let written = kernel.result_types().map(Type::size).filter(|_| !kernel.reduces());
    let largest = streamed().chain(written).max().unwrap_or(4);

    // An indexed array is read one element at a time, which coalesces less the wider a thread's vector is.
    let gathers = !step.arrays.is_empty();
    let mut width = lanes_for(largest).div_ceil(if gathers { 2 } else { 1 });
    if inner > 0 {
        width = width.min(1 << step.shape[inner].trailing_zeros());
    }
    let bytes = width * streamed().sum::<usize>().max(largest);
    let unroll = if kernel.reduces() {
        (64 / bytes).min(32 / width).min(1024 / (width * result_bytes))
    } else if inner > 0 && step.shape[..inner].iter().product::<usize>() < 32 {
        // A last band that is not full repeats a row, which few rows would feel.
        1
    } else if gathers {
        (8 / width).min(64 / bytes)
    } else {
        (16 / bytes).min(4)
    };
    (width, 1 << unroll.max(1).ilog2())
}

impl Variant {
    pub fn of(step: &Step, summary: &Summary, target: &Target) -> Variant {
        let (kernel, rank) = (&step.kernel, step.shape.len());
        let results: usize = kernel.result_types().map(Type::size).sum();
        let (width, unroll) = share_of_a_thread(step, summary, results);
        let group_size = if kernel.reduces() { REDUCE_GROUP } else { MAP_GROUP };

        // Without a warp size that is known, each thread may need a place in local memory.
        let threads_per_place = if target.exchange == Exchange::Nvidia { 32 } else { 1 };
        let by_memory =
            if kernel.reduces() { target.local_bytes / (2 * results) * threads_per_place } else { usize::MAX };
        let beyond_31_bits = |offset: usize| offset >= 1 << 31;
        let mut variant = Variant {
            rank,
            access: step
                .operands
                .iter()
                .zip(&kernel.inputs)
                .map(|(operand, &input)| access(operand, input, width))
                .collect(),
            width,
            unroll,
            max_group: 1 << group_size.min(target.max_group).min(by_memory).max(1).ilog2(),
            wide: beyond_31_bits(step.shape.count())
                || step.operands.iter().any(|operand| beyond_31_bits(operand.layout.last(&step.shape))),
            params_in_buffer: false,
        };
        variant.params_in_buffer =
            geometry::params_size(step, &variant) + geometry::pointer_bytes(step) > target.argument_bytes;
        variant
    }
}
