//! When to use `stencil.cu`, which inputs share loads, and its launch.

use gpuarray_core::__backend::{Input, Layout, Pass};

use crate::frame::Frame;
use crate::geometry::Geometry;
use crate::tiling::{CHUNK_BYTES, Sizes, Tiling, floor_power};
use crate::variant::Variant;

/// The fewest vectors in a row of a tile, with which a warp reads whole lines of the cache, and the most if its bands share rows.
const TEAM: usize = 32;
const WIDEST_TEAM: usize = 128;
/// Inputs share a window if they are at most this many rows, and elements along a row, from one that is in it.
const REACH: [isize; 2] = [2, 8];
/// With fewer inputs in every window, the cache does as well.
const LEAST_TAPS: usize = 3;
/// The most elements in a thread's band, the most instructions that they may take, and the most bytes that it loads apart.
const MAX_BAND: usize = 16;
const MAX_BAND_CODE: usize = 1024;
const MAX_BAND_BYTES: usize = 256;

/// Where an input lies in its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tap {
    /// The input that the window's places are counted from.
    pub anchor: u16,
    pub row: i16,
    pub column: i16,
    /// How many elements into a chunk the anchor's vectors start, if that is the same in every row.
    pub skew: Option<u8>,
}

/// An input's number, its row and its column, counted from the first of its window.
type Window = Vec<(usize, [isize; 2])>;

/// The sets of two or more inputs that read one buffer at nearby offsets.
fn windows(pass: &Pass, frame: &Frame) -> Vec<Window> {
    let is_run = |&k: &usize| {
        let is_plain = matches!(pass.kernel.inputs[k], Input::Element(ty) if CHUNK_BYTES.is_multiple_of(ty.size()));
        is_plain && frame.layouts[k].strides[frame.last()] == 1
    };
    let mut runs: Vec<usize> = (0..pass.operands.len()).filter(is_run).collect();
    runs.sort_by_key(|&k| frame.layouts[k].offset);
    let mut windows = Vec::<Window>::new();
    for k in runs {
        let (own, pitch) = (&frame.layouts[k], pitch(frame, &frame.layouts[k]));
        let place_by = |&(other, [row, column]): &(usize, [isize; 2])| {
            let is_alike = (pass.operands[other].buffer, pass.kernel.inputs[other], frame.layouts[other].strides)
                == (pass.operands[k].buffer, pass.kernel.inputs[k], own.strides);
            let apart = own.offset as isize - frame.layouts[other].offset as isize;
            let down = if pitch.abs() > 2 * REACH[1] { (apart + REACH[1]) / pitch } else { 0 };
            let along = apart - down * pitch;
            (is_alike && down.abs() <= REACH[0] && along.abs() <= REACH[1]).then_some([row + down, column + along])
        };
        match windows.iter_mut().find_map(|window| Some((window.iter().rev().find_map(place_by)?, window))) {
            Some((place, window)) => window.push((k, place)),
            None => windows.push(vec![(k, [0, 0])]),
        }
    }
    windows.retain(|window| window.len() > 1);
    windows
}

/// The stride from one row to the next.
fn pitch(frame: &Frame, layout: &Layout) -> isize {
    frame.last().checked_sub(1).map_or(0, |axis| layout.strides[axis])
}

fn is_tall(window: &Window) -> bool {
    window.iter().any(|(_, [row, _])| *row != 0)
}

/// The tiling, if a map is better done as a stencil.
pub fn tiling(pass: &Pass, frame: &Frame, sizes: &Sizes) -> Option<Tiling> {
    let (target, length) = (frame.target(), frame.shape[frame.last()]);
    let is_long = pass.shape.count() >= Pass::LEAST_STENCIL && length >= TEAM * sizes.width;
    if !is_long || sizes.solitary || target.strides[frame.last()] != 1 || pass.operands.len() < LEAST_TAPS {
        return None;
    }
    let windows = windows(pass, frame);
    if windows.iter().all(|window| window.len() < LEAST_TAPS) {
        return None;
    }
    if !windows.iter().any(is_tall) {
        return Some(Tiling::new(sizes.width, 1));
    }
    // The vectors of a band must lie one below another.
    let width = sizes.width.min(1 << pitch(frame, target).trailing_zeros());
    let bytes = |k: usize| pass.kernel.inputs[k].ty().size();
    let shared: usize = windows.iter().flat_map(|window| &window[1..]).map(|&(k, _)| bytes(k)).sum();
    let by_bytes = MAX_BAND_BYTES / (sizes.loaded - shared + sizes.stored);
    let band = MAX_BAND.min(MAX_BAND_CODE / pass.kernel.instructions().max(1)).min(by_bytes);
    Some(Tiling::new(width, (band / width).min(8)))
}

/// The inputs that are in windows.
pub fn taps(pass: &Pass, frame: &Frame, tiling: &Tiling) -> impl Iterator<Item = (usize, Tap)> {
    windows(pass, frame).into_iter().flat_map(move |window| {
        let (anchor, ty) = (window[0].0, pass.kernel.inputs[window[0].0].ty());
        let (own, target, period) =
            (&frame.layouts[anchor], frame.target(), (tiling.chunk_bytes(ty) / ty.size()) as isize);
        let in_step = (0..frame.last()).all(|axis| (own.strides[axis] - target.strides[axis]) % period == 0)
            && (!is_tall(&window) || pitch(frame, own) % period == 0);
        let skew = in_step.then_some((own.offset as isize - target.offset as isize).rem_euclid(period) as u8);
        let tap = move |[row, column]: [isize; 2]| Tap {
            anchor: anchor as u16,
            row: row as i16,
            column: column as i16,
            skew,
        };
        window.into_iter().map(move |(k, place)| (k, tap(place)))
    })
}

impl Geometry {
    pub fn stencil(&mut self, frame: &Frame, variant: &Variant) {
        self.cut_rows(frame, variant);
        let (group, height) = (self.grid.group_size, frame.last().checked_sub(1).map_or(1, |axis| frame.shape[axis]));
        let (planes, bands) = (self.rows / height, height.div_ceil(variant.tiling.unroll));
        let widest = if variant.has_tall_window() {
            self.vectors.next_power_of_two().min(WIDEST_TEAM)
        } else {
            floor_power(self.vectors / 4)
        };
        self.depth = (group / widest.max(TEAM)).clamp(1, floor_power(bands));
        (self.rows, self.team) = (height, group / self.depth);
        (self.across, self.parts) = (self.vectors.div_ceil(self.team), bands.div_ceil(self.depth));
        self.grid.groups = planes * self.parts * self.across;
    }
}
