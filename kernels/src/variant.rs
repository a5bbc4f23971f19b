//! Sorts a step's layout into a small class. A kernel's source depends on its IR and this class alone,
//! so a new size or stride compiles nothing.

use gpuarray_core::__backend::ir::Summary;
use gpuarray_core::__backend::{Input, Launch, Operand, Type};

use crate::{Exchange, Target, geometry};

/// How an input moves along a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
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
const GROUP_SIZE: usize = 256;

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
    match inner {
        0 => Access::Repeated,
        1 if aligned || input == Input::Position => Access::Adjacent,
        _ => Access::Strided,
    }
}

impl Variant {
    pub fn of(launch: &Launch, summary: &Summary, target: &Target) -> Variant {
        let (step, kernel) = (launch.step, &launch.step.kernel);
        let (rank, length) = (step.shape.len(), step.shape[step.shape.len() - 1]);
        let streamed = || {
            let moving = kernel
                .inputs
                .iter()
                .zip(&step.operands)
                .filter(|(_, operand)| operand.buffer.is_some() && operand.layout.strides[rank - 1] != 0);
            moving.map(|(input, _)| input.ty().size())
        };
        let results: usize = kernel.result_types().map(Type::size).sum();
        let written = kernel.result_types().map(Type::size).filter(|_| !kernel.reduces());
        let largest = streamed().chain(written).max().unwrap_or(4);

        // A body that writes must run exactly once for each index, and a long one gains nothing from company.
        let single = step.outputs.is_empty() || summary.has_loops || summary.operations > LONG_BODY;
        // Indexed arrays are read one element at a time, which coalesces only if neighbouring threads
        // take neighbouring elements.
        let gathers = !step.arrays.is_empty();
        let mut width = if single || gathers { 1 } else { lanes_for(largest) };
        if rank > 1 {
            width = width.min(1 << length.trailing_zeros());
        }

        let bytes = width * streamed().sum::<usize>().max(largest);
        let unroll = match (single, kernel.reduces()) {
            (true, _) => 1,
            (false, true) => (64 / bytes).min(32 / width).min(1024 / (width * results)),
            (false, false) if rank > 1 && length < 4 * width => 1,
            (false, false) => (16 / bytes).min(4),
        };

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
            unroll: 1 << unroll.max(1).ilog2(),
            max_group: 1 << GROUP_SIZE.min(target.max_group).min(by_memory).max(1).ilog2(),
            wide: beyond_31_bits(step.shape.count())
                || step.operands.iter().any(|operand| beyond_31_bits(operand.layout.last(&step.shape)))
                || step.arrays.iter().any(|&array| beyond_31_bits((launch.buffer)(array).len())),
            params_in_buffer: false,
        };
        variant.params_in_buffer =
            geometry::params_size(step, &variant) + geometry::pointer_bytes(step) > target.argument_bytes;
        variant
    }
}
