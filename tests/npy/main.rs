//! `.npy` and `.npz` files, with no Python: public files, and ones that are built here byte by byte.
#![cfg(all(feature = "npy", feature = "cpu"))]

mod archives;
mod files;
mod formats;
#[path = "../support/optional.rs"]
mod optional;
mod public;
mod records;
mod refusals;
mod saving;
