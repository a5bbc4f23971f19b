//! Evenly spaced values.
//!
//! They are computed in 128-bit fixed point and rounded once. So they never turn back or pass an end, one that the type
//! can hold is exact, and `f32` needs no `f64` of the device.

use super::GpuArray;
use crate::element::Scalar;
use crate::ir::{Binary, Unary};
use crate::trace::Sym;
use crate::trace::methods::exponent::scale;
use crate::{Buffer, Context, Float, Result};

/// `start + k * step`, in units of `2^exponent`.
struct Ramp {
    start: i128,
    step: i128,
    /// Clears the low bits, in which the rounding of `step` adds up.
    mask: u64,
    exponent: i32,
}

impl Ramp {
    fn new(start: f64, end: f64, gaps: usize) -> Ramp {
        let exponent = libm::frexp(start.abs().max(end.abs())).1 - 125;
        let [start, end] = [start, end].map(|bound| libm::scalbn(bound, -exponent) as i128);
        let (gaps, grain) = (gaps as i128, 2 * (gaps as u128).next_power_of_two() as i128);
        let step = (end - start + gaps / 2).div_euclid(gaps);
        Ramp { start: start + grain / 2, step, mask: !(grain - 1) as u64, exponent }
    }

    /// Value number `k`, as an `f32` or `f64`.
    fn at(&self, k: Sym, scalar: Scalar) -> Sym {
        let words = |wide: i128| [wide as u64, (wide >> 64) as u64].map(|word| Sym::capture(&word, None));
        let ([start_low, start_high], [step_low, step_high]) = (words(self.start), words(self.step));
        let low = k * step_low + start_low;
        let high =
            k * step_high + k.binary(Binary::MulHigh, step_low) + start_high + low.lt(start_low).cast(Scalar::U64);
        let (low, is_negative) = (low & Sym::capture(&self.mask, None), high.cast(Scalar::I64).lt(0));
        let (low, high) =
            (is_negative.select(-low, low), is_negative.select(!high + low.eq(0).cast(Scalar::U64), high));

        // The leading 64 bits, with the last one set if any further bit is, round as all of them would.
        let is_small = high.eq(0);
        let (top, rest) = (is_small.select(low, high), is_small.select(low.like(0.0), low));
        let shift = top.unary(Unary::LeadingZeros) & 63;
        let leading = (top << shift) | (rest >> 1 >> (shift ^ 63)) | (rest << shift).ne(0).cast(Scalar::U64);
        let exponent = Sym::capture(&self.exponent, None) - shift.cast(Scalar::I32);
        let magnitude = scale(leading.cast(scalar), is_small.select(exponent, exponent + 64));
        is_negative.select(-magnitude, magnitude)
    }
}

impl<T: Float, B: Buffer, C: Context<Buffer = B>> GpuArray<T, 1, B, C> {
    /// `n` evenly spaced values, of which the first is exactly `start` and the last exactly `end`. Each is the nearest
    /// that the type has.
    #[track_caller]
    pub fn linspace(context: &C, start: T, end: T, n: usize) -> Result<Self> {
        let gaps = n.saturating_sub(1).max(1);
        let ramp = (start.is_finite() && end.is_finite()).then(|| Ramp::new(start.cast(), end.cast(), gaps));
        Self::tabulate(context, [n], |index| {
            let [start, end] = [start, end].map(|bound| Sym::capture(&bound, None).widen());
            let between = ramp.map_or_else(|| start + end, |ramp| ramp.at(index[0], start.scalar()));
            index[0].eq(0).select(start, index[0].eq(Sym::capture(&gaps, None)).select(end, between)).cast_to::<T>()
        })
    }
}
