//! Numbers the places in the program where a closure can fault, so that a kernel can name one.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;

use super::formats::Format;
use crate::element::Type;
use crate::error::Caller;
use crate::{Error, lock};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cause {
    Index {
        axis: Option<usize>,
        /// Whether the index came from a signed type, and is to be shown as such.
        signed: bool,
    },
    /// Rust's panic message.
    Panic(&'static str),
    /// The fault's two words hold the arguments and the element's position, as `Packing` says.
    Assertion { text: &'static str, arguments: Option<(Type, Format)> },
}

/// Where an assertion's arguments lie in the 16 bytes of a fault. The element's position takes the last 8 or 4, if they are free.
#[derive(Default)]
pub(crate) struct Packing {
    /// That of each scalar.
    pub offsets: Vec<usize>,
    end: usize,
}

impl Packing {
    pub fn of(arguments: Type) -> Option<Packing> {
        let mut packing = Packing::default();
        for size in arguments.leaves().iter().map(|leaf| leaf.scalar.size()) {
            packing.offsets.push(packing.end.next_multiple_of(size));
            packing.end = packing.end.next_multiple_of(size) + size;
        }
        (packing.end <= 16).then_some(packing)
    }

    pub fn room_for_position(&self) -> usize {
        [8, 4].into_iter().find(|room| self.end + room <= 16).unwrap_or(0)
    }

    /// What stands for a position that is unknown, or too large for its `room`.
    pub fn no_position(room: usize) -> u64 {
        u64::MAX >> (64 - 8 * room)
    }
}

fn assertion_message(text: &str, arguments: Option<(Type, Format)>, words: [u64; 2]) -> String {
    let packing = arguments.and_then(|(ty, _)| Packing::of(ty)).unwrap_or_default();
    let formatted = arguments.and_then(|(ty, format)| {
        let (packed, mut bytes) = (words.map(u64::to_le_bytes), vec![0; ty.size()]);
        for (leaf, &offset) in ty.leaves().iter().zip(&packing.offsets) {
            let size = leaf.scalar.size();
            bytes[leaf.offset..][..size].copy_from_slice(&packed.as_flattened()[offset..][..size]);
        }
        format.apply(&bytes).ok()
    });
    let (message, room) = (formatted.unwrap_or_else(|| text.to_owned()), packing.room_for_position());
    match (room > 0).then(|| words[1] >> (64 - 8 * room)).filter(|&position| position != Packing::no_position(room)) {
        Some(position) => format!("{message}, at element {position}"),
        None => message,
    }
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
    // A message may run the user's code, so the lock is let go first.
    let sites = lock(&REGISTRY).sites.clone();
    error_among(&sites, number, index, len)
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
        Cause::Assertion { text, arguments } => assertion_message(text, arguments, [index, len]),
    };
    Error::Fault { message, file: site.at.file(), line: site.at.line() }
}
