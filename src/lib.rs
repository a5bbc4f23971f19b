#![doc = include_str!("../README.md")]

pub mod backend;
mod choose;
#[cfg(feature = "program")]
pub mod program;

pub use choose::{device, devices, open_device, unavailable_devices};
#[cfg(feature = "program")]
pub use gpuarray_core::__backend::program::program;
#[doc(hidden)]
pub use gpuarray_core::__macros;
#[cfg(feature = "dlpack")]
pub use gpuarray_core::dlpack;
#[cfg(feature = "glam")]
pub use gpuarray_core::glam;
#[cfg(feature = "npy")]
pub use gpuarray_core::{ArrayHeader, NpzReader, NpzWriter, npy_header, npz_names};
pub use gpuarray_core::{
    AssignAll, AxisRange, BackendKind, Buffer, Capability, Complex, Context, Csr, Device, DeviceBuffer, DeviceInfo,
    Differentiable, Edge, Element, Error, EvalAll, Event, Expr, Float, Func, GpuArray, Inexact, Integer, Join,
    JoinRank, LoopState, Lower, Matmul, Minus, NewAxis, Number, Numeric, Operand, Pending, Philox, PhiloxKey,
    PinnedVec, Plus, Profile, Raise, Rank, Result, ScalarExpr, Signature, SignatureField, SliceIndices, Slices,
    Sortable, Stats, Stream, Usage, assign, bf16, broadcast, concatenate, device, eval, f16, from_fn, func, grad,
    iterate, iterate_while, jvp, kernel, mapidx, mapreduce, math, s, stack, vjp,
};
#[cfg(feature = "linalg")]
pub use gpuarray_core::{Factorable, Triangle};
#[cfg(feature = "ndarray")]
pub use gpuarray_core::{HasRank, ndarray};
#[cfg(feature = "safetensors")]
pub use gpuarray_core::{SafetensorsReader, SafetensorsWriter};
#[cfg(feature = "cuda")]
pub use gpuarray_cuda::{CudaBuffer, CudaContext};
#[cfg(feature = "gl")]
pub use gpuarray_cuda::{GlBuffer, GlMapping};
#[cfg(feature = "opencl")]
pub use gpuarray_opencl::{OpenClBuffer, OpenClContext};

/// The names that most programs need: `use gpuarray::prelude::*`.
pub mod prelude {
    #[doc(hidden)]
    pub use gpuarray_core::__macros::SumAdvice as _;
    pub use gpuarray_core::{
        Buffer, Complex, Context, Device, Element, Expr, Float, GpuArray, Integer, Join, Lower, NewAxis, Number,
        Operand, Philox, PinnedVec, Raise, Rank, bf16, broadcast, device, f16, from_fn, func, mapidx, mapreduce, s,
    };
}

/// Runs the manual's samples as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/arrays.md")]
    struct Arrays;
    #[doc = include_str!("../docs/backends.md")]
    struct Backends;
    #[doc = include_str!("../docs/closures.md")]
    struct Closures;
    #[doc = include_str!("../docs/files.md")]
    struct Files;
    #[doc = include_str!("../docs/filters.md")]
    struct Filters;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[doc = include_str!("../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../docs/linalg.md")]
    struct Linalg;
    #[doc = include_str!("../docs/gradients.md")]
    struct Gradients;
    #[doc = include_str!("../docs/loops.md")]
    struct Loops;
    #[doc = include_str!("../docs/matmul-fft.md")]
    struct MatmulFft;
    #[doc = include_str!("../docs/numpy.md")]
    struct Numpy;
    #[doc = include_str!("../docs/order.md")]
    struct Order;
    #[doc = include_str!("../docs/profiling.md")]
    struct Profiling;
    #[cfg(feature = "program")]
    #[doc = include_str!("../docs/programs.md")]
    struct Programs;
    #[doc = include_str!("../docs/random.md")]
    struct Random;
    #[doc = include_str!("../docs/source-kernels.md")]
    struct SourceKernels;
    #[doc = include_str!("../docs/sparse.md")]
    struct Sparse;
    #[doc = include_str!("../docs/streams.md")]
    struct Streams;
}
