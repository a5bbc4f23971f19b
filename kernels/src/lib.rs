//! The GPU algorithms of gpuarray, written once for CUDA and OpenCL. Not a stable interface: depend on
//! the `gpuarray` crate.
//!
//! The `launcher` has the `algorithms` list the `commands` of each step, and runs those through a [`Driver`]. For a fused
//! pass, `frame` picks the algorithm, `tiling` a thread's part of it, and `variant` its class of layout. `source` writes the
//! kernel, `geometry` sizes the launch, and `params` packs its arguments. `compiled` keeps the kernels, in memory and in the
//! disk `cache`. A `vendor` library may take a product or a transform, and `export` writes a user's program out as C.

mod algorithms;
mod cache;
mod commands;
mod compiled;
mod direction;
mod driver;
mod export;
mod frame;
mod geometry;
mod launcher;
mod params;
mod source;
mod target;
mod tiling;
mod variant;
mod vendor;

pub use cache::{Cache, Draft};
pub use compiled::{COMPILER_STACK, Compiled};
use driver::Grid;
pub use driver::{Argument, Driver, Program, WATCHDOG};
pub use export::export;
pub use launcher::Launcher;
pub use source::Source;
pub use target::{Dialect, Shuffles, Target};
pub use vendor::{Attempt, Loaded, Optional, Vendor};
