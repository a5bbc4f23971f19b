//! The launches of our own Fourier transforms.

use std::f64::consts::TAU;

use gpuarray_core::__backend::{Direction, Scalar, Transform};
use gpuarray_core::Result;

use crate::commands::{KernelKey, Recorder};
use crate::tiling::{MAX_GROUPS, floor_power};
use crate::{Grid, Source, Target};

const GROUP: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FourierKernel {
    scalar: Scalar,
    /// `None` for the kernel that converts.
    radix: Option<usize>,
}

impl FourierKernel {
    pub fn name(&self) -> &'static str {
        if self.radix.is_some() { "fourier_pass" } else { "fourier_convert" }
    }

    pub fn source(&self, target: &Target) -> Result<Source> {
        let suffix = if self.scalar == Scalar::F64 { "" } else { "f" };
        let settings = self.radix.map_or(String::new(), |radix| {
            let roots = (0..radix).map(|k| (-TAU * k as f64 / radix as f64).sin_cos());
            let roots: Vec<String> = roots.map(|(sin, cos)| format!("{{{cos:e}{suffix}, {sin:e}{suffix}}}")).collect();
            format!("#define RADIX {radix}\n#define ROOTS {{{}}}\n", roots.join(", "))
        });
        let algorithm = format!("typedef {} Real;\n{}", self.scalar.name(), include_str!("fourier.cu"));
        Source::fixed(self.name(), [settings, algorithm], GROUP, None, target)
    }
}

/// The radices of the passes, if `length` has no factor over 7.
fn radices(mut length: usize) -> Option<Vec<usize>> {
    let mut all = Vec::new();
    for radix in [16, 8, 4, 2, 7, 5, 3] {
        while length.is_multiple_of(radix) {
            all.push(radix);
            length /= radix;
        }
    }
    (length == 1).then_some(all)
}

/// What the kernel that converts reads, in the order of its own list.
#[derive(Clone, Copy, PartialEq)]
enum Lines {
    Complex,
    Real,
    HalfSpectrum,
    Filter,
    Filtered,
}

/// Lines in a buffer.
#[derive(Clone, Copy)]
struct Held {
    buffer: usize,
    offset: usize,
    length: usize,
}

/// The launches for some lines, which go back and forth between two buffers.
struct Chain<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    output: usize,
    transform: Transform,
    group: usize,
    /// The length of the passes.
    padded: usize,
    sides: [Option<usize>; 2],
    held: Held,
}

impl Chain<'_, '_> {
    fn spare(&mut self) -> usize {
        let side = usize::from(self.sides[0] == Some(self.held.buffer));
        let bytes = self.transform.lines * self.padded * 2 * self.transform.scalar.size();
        *self.sides[side].get_or_insert_with(|| self.recorder.scratch(bytes))
    }

    fn push(&mut self, radix: Option<usize>, to: Held, filter: Option<usize>, rest: [usize; 5]) {
        let Transform { scalar, lines, is_across, .. } = self.transform;
        let count = lines * to.length / radix.unwrap_or(1);
        let first = [count, if is_across { lines } else { 1 }, self.held.offset, self.held.length, to.length];
        let kernel = self.recorder.kernel(KernelKey::Fourier(FourierKernel { scalar, radix }));
        let grid = Grid { groups: count.div_ceil(self.group).min(MAX_GROUPS), group_size: self.group };
        let buffers = [self.held.buffer, filter.unwrap_or(self.held.buffer), to.buffer];
        self.recorder.launch_fixed(kernel, grid, &buffers, first.into_iter().chain(rest));
        self.held = to;
    }

    /// Converts to the output if `concludes`, and otherwise for the passes.
    fn convert(&mut self, source: Lines, filter: Option<usize>, concludes: bool) {
        let Transform { direction, length, .. } = self.transform;
        let to = match concludes {
            true => Held { buffer: self.output, offset: 0, length: self.transform.lengths()[1] },
            false => Held { buffer: self.spare(), offset: 0, length: self.padded },
        };
        let (length, chirp) =
            if source == Lines::Filtered { (self.padded, false) } else { (length, self.padded != length) };
        let conjugates = direction.is_inverse() != (source == Lines::Filter);
        let is_real = concludes && direction == Direction::ToReal;
        self.push(None, to, filter, [length, source as usize, chirp.into(), conjugates.into(), is_real.into()]);
    }

    fn passes(&mut self, is_inverse: bool, concludes: bool) {
        let mut done = 1;
        for radix in radices(self.padded).expect("the padded length has small factors") {
            let buffer = if concludes && done * radix == self.padded { self.output } else { self.spare() };
            self.push(
                Some(radix),
                Held { buffer, offset: 0, length: self.padded },
                None,
                [done, 0, 0, is_inverse.into(), 0],
            );
            done *= radix;
        }
    }
}

impl<'a> Recorder<'a> {
    fn chain(&mut self, transform: Transform, padded: usize, [input, output]: [usize; 2]) -> Chain<'_, 'a> {
        let held = Held { buffer: input, offset: transform.offset, length: transform.lengths()[0] };
        Chain {
            group: floor_power(GROUP.min(self.target.max_group)),
            recorder: self,
            output,
            transform,
            padded,
            sides: [None; 2],
            held,
        }
    }

    pub(super) fn fourier(&mut self, transform: &Transform, buffers: [usize; 2]) {
        let (source, is_inverse) = match transform.direction {
            Direction::FromReal => (Lines::Real, false),
            Direction::ToReal => (Lines::HalfSpectrum, true),
            direction => (Lines::Complex, direction == Direction::Inverse),
        };
        if radices(transform.length).is_some() {
            let mut chain = self.chain(*transform, transform.length, buffers);
            match (source, transform.length) {
                (_, 1) => chain.convert(source, None, true),
                (Lines::Complex, _) => chain.passes(is_inverse, true),
                _ => {
                    chain.convert(source, None, false);
                    chain.passes(is_inverse, false);
                    chain.convert(Lines::Complex, None, true);
                }
            }
            return;
        }
        let padded = (2 * transform.length - 1).next_power_of_two();
        let mut chain = self.chain(Transform { lines: 1, ..*transform }, padded, buffers);
        chain.convert(Lines::Filter, None, false);
        chain.passes(false, false);
        let filter = chain.held.buffer;
        let mut chain = self.chain(*transform, padded, buffers);
        chain.convert(source, None, false);
        chain.passes(false, false);
        chain.convert(Lines::Filtered, Some(filter), false);
        chain.passes(true, false);
        chain.convert(Lines::Complex, None, true);
    }
}
