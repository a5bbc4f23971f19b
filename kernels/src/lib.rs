//! The GPU algorithms of gpuarray, written once for CUDA and OpenCL. Not a stable interface: depend on
//! the `gpuarray` crate.
//!
//! `strategy` picks a step's algorithm, `share` a thread's part of it, and `variant` its class of layout;
//! `source` writes the kernel around the files in `device/`; `geometry` sizes the launch and `params` packs
//! its arguments. `launcher` does all that for a [`Driver`], and `build` keeps what it compiles, in memory and
//! in the disk `cache`. `order` lays out the launches of scans and sorts, and `routines` those of matrix products and
//! Fourier transforms, unless a `vendor` library takes them. `own` launches the kernels that users write, and `export`
//! writes their programs out as C.

mod build;
mod cache;
mod driver;
mod export;
mod geometry;
mod launcher;
mod order;
mod own;
mod params;
mod routines;
mod share;
mod source;
mod strategy;
mod target;
mod tile;
mod variant;
mod vendor;

pub use cache::Cache;
pub use driver::{Compiled, Driver, Grid, WATCHDOG};
pub use export::export;
pub use launcher::Launcher;
pub use source::Source;
pub use target::{Dialect, Exchange, Target};
pub use vendor::{Attempt, Loaded, Optional, Vendor};
