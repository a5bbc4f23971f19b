//! Numbers the places in the program where a closure can fault, so that a kernel can name one.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use crate::error::Caller;
use crate::{Error, lock};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Index {
        axis: Option<usize>,
        /// Whether the index came from a signed type, and is to be shown as such.
        signed: bool,
    },
    /// Rust's panic message, or the text of an assertion.
    Panic(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub cause: Cause,
    pub at: Caller,
}

#[derive(Default)]
struct Registry {
    sites: Vec<Site>,
    first_of: FxHashMap<Vec<Site>, u32>,
}

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

/// Gives one closure's sites consecutive numbers, the same on each call, and returns the first.
/// Numbers start at 1, because 0 means no fault.
pub(crate) fn register(sites: &[Site]) -> u32 {
    let mut registry = lock(&REGISTRY);
    if let Some(&first) = registry.first_of.get(sites) {
        return first;
    }
    let first = registry.sites.len() as u32 + 1;
    registry.sites.extend(sites);
    registry.first_of.insert(sites.to_vec(), first);
    first
}

/// The error for a fault that a kernel reported.
pub(super) fn error(number: u32, index: u64, len: u64) -> Error {
    error_among(&lock(&REGISTRY).sites, number, index, len)
}

/// The same for a fault whose number counts `sites` from 1.
pub(crate) fn error_among(sites: &[Site], number: u32, index: u64, len: u64) -> Error {
    let Some(&site) = sites.get((number as usize).wrapping_sub(1)) else {
        return Error::device_lost(format!("a kernel reported a fault at the unknown site {number}"));
    };
    let message = match site.cause {
        Cause::Index { axis, signed } => {
            let index = if signed { i128::from(index as i64) } else { i128::from(index) };
            let on_axis = axis.map_or(String::new(), |axis| format!(" on axis {axis}"));
            format!("index {index} is out of bounds for length {len}{on_axis}")
        }
        Cause::Panic(message) => message.to_owned(),
    };
    Error::Fault { message, file: site.at.file(), line: site.at.line() }
}
