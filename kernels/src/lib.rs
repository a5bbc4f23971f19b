//! The GPU algorithms of gpuarray, written once for CUDA and OpenCL. Not a stable interface: depend on
//! the `gpuarray` crate.
//!
//! `variant` sorts a step into one of a few classes of layout; `source` writes its kernel around the
//! files in `device/`; `geometry` sizes the launch and packs its arguments; `launcher` does all three
//! for a [`Driver`], and keeps what it compiles.

mod geometry;
mod launcher;
mod source;
mod target;
mod variant;

pub use launcher::{Compiled, Driver, Grid, Launcher};
pub use source::Source;
pub use target::{Dialect, Exchange, Target};
