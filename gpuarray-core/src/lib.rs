//! The part of gpuarray that knows no backend: elements, expressions, tracing and planning.
//!
//! Depend on the `gpuarray` crate, which re-exports everything here that is meant for users.
//!
//! Its modules are layers, and each uses only those before it:
//!
//! ```text
//! element, layout, error -> ir -> step -> device -> trace -> graph -> plan -> exec -> expr, array -> files, programs -> gradient
//! ```
//!
//! `trace` records a closure as `ir`, and `expr` hangs it in a `graph`. `plan` cuts the graph into `step`s, and `exec`
//! binds those to memory and gives them to a `device`.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("gpuarray needs a 64-bit little-endian target, to share `usize` and bytes with devices");

// The macros expand to paths in `gpuarray`, and `random` is written with them.
extern crate self as gpuarray;

mod array;
mod device;
#[cfg(feature = "dlpack")]
pub mod dlpack;
mod element;
mod error;
mod exec;
mod expr;
#[cfg(feature = "npy")]
mod files;
mod fork;
mod gradient;
mod graph;
#[allow(missing_docs, reason = "public only to our own crates")]
mod ir;
pub mod kernel;
#[allow(missing_docs, reason = "public only to our own crates")]
mod layout;
#[cfg(feature = "linalg")]
mod linalg;
mod made_arrays;
pub mod math;
mod plan;
#[allow(missing_docs, reason = "what has no comment is public only to our own crates")]
mod program;
mod random;
mod slab;
#[allow(missing_docs, reason = "what has no comment is public only to `s!`")]
mod slice;
mod sparse;
#[allow(missing_docs, reason = "public only to our own crates")]
mod step;
#[allow(missing_docs, reason = "public only to our own crates")]
mod trace;

pub use self::device::{
    BackendKind, Buffer, Context, Device, DeviceBuffer, DeviceInfo, Event, Pending, PinnedVec, Profile, Stats, Stream,
    Usage,
};
pub use array::{AssignAll, GpuArray, LoopState, assign, iterate, iterate_while};
pub use element::{Element, Float, Inexact, Integer, Number, Numeric, Signature, SignatureField};
pub use error::{Capability, Error, Result};
pub use expr::{
    Edge, EvalAll, Expr, Join, JoinRank, Lower, Matmul, Minus, Operand, Plus, Raise, Rank, ScalarExpr, Sortable,
    concatenate, eval, stack,
};
#[cfg(feature = "npy")]
pub use files::{ArrayHeader, NpzReader, NpzWriter, npy_header, npz_names};
#[cfg(feature = "safetensors")]
pub use files::{SafetensorsReader, SafetensorsWriter};
use fork::lock;
#[cfg(feature = "glam")]
pub use glam;
pub use gpuarray_macros::{Element, broadcast, device, from_fn, func, kernel, mapidx, mapreduce};
pub use gradient::{Differentiable, grad, jvp, vjp};
pub use half::{bf16, f16};
#[cfg(feature = "linalg")]
pub use linalg::{Factorable, Triangle};
pub use num_complex::Complex;
pub use random::{Philox, PhiloxKey};
pub use slice::{AxisRange, NewAxis, SliceIndices, Slices};
pub use sparse::Csr;
pub use trace::Func;
#[cfg(feature = "ndarray")]
pub use {array::HasRank, ndarray};

/// A list that is usually short, and is then kept inline. A small operation builds some twenty lists,
/// and allocating them would take longer than all the rest of its planning.
type Few<T, const INLINE: usize = 4> = smallvec::SmallVec<[T; INLINE]>;

mod sealed {
    pub trait Sealed {}
}

/// What the macros expand to. Not a stable interface.
#[doc(hidden)]
pub mod __macros {
    pub use crate::array::Indexed;
    pub use crate::element::pack::{Bytes, read, write};
    pub use crate::element::{Field, Type, TypeInfo, Variant};
    pub use crate::expr::advice::SumAdvice;
    pub use crate::expr::{Operands, from_fn};
    pub use crate::kernel::call::{KernelCall, KernelInput};
    pub use crate::slice::Entry;
    pub use crate::trace::*;
}

/// What the backend crates build on. Not a stable interface.
#[doc(hidden)]
pub mod __backend {
    pub use crate::array::{array_over, check_faults, into_memory};
    pub use crate::device::{
        Abilities, Backend, Costs, Exchange, Explained, Handle, Launch, Marker, Owner, Pinned, Queue, Recent,
        Reservation, SourceProgram, Storage, Terms, Typed, Workspace, current_device, is_waited_for,
    };
    pub use crate::element::pack::Bytes;
    pub use crate::element::{Kind, Leaf, Scalar, Type, Word};
    pub use crate::fork::{Process, is_forked_child, lock};
    pub use crate::layout::{Axes, Layout, Shape};
    pub use crate::random::block::philox;
    pub use crate::step::{
        Batch, Captures, Direction, Factor, Factorisation, Fold, Fused, GroupKernel, Groups, Input, Kernel, KernelStep,
        Language, Lines, Matrix, Operand, Output, Pass, Product, ReduceKind, Routine, Section, Segments,
        SourceArgument, SourceStep, SourceText, Space, Step, Transform,
    };

    /// What the `gpuarray` crate makes its `program` module of.
    pub mod program {
        pub use gpuarray_macros::program;

        pub use crate::device::site::{Cause, Site};
        pub use crate::made_arrays::Temporary;
        pub use crate::program::*;
        pub use crate::trace::program::*;
    }

    /// What `gpuarray-mpi` needs to work on one part of an array.
    pub mod parts {
        pub use crate::expr::parts::*;
        #[cfg(feature = "npy")]
        pub use crate::files::rows::*;
    }

    pub mod ir {
        pub use crate::ir::*;
    }
}
