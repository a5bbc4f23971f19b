//! Conversions between every pair of number types.

use super::prelude::*;

cases! {
    the_least_i16_is_its_own_negative_when_widened;
    as_is_rusts;
    conversions_to_halves_round_once<f16, bf16>;
    every_half_survives_widening;
    named_conversions;
    array_cast_is_as;
    a_converted_integer_meets_a_constant_after_a_branch;
}

#[allow(clippy::unnecessary_cast)]
fn as_is_rusts(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    macro_rules! from {
        ($($ty:ident)*) => {$(
            agrees!(dev, [values::<$ty>(), vec![((1u64 << 60) + (1 << 36) + 1) as $ty]].concat(), |x| (
                (x as i8, x as i16, x as i32, x as i64, x as isize),
                (x as u8, x as u16, x as u32, x as u64, x as usize),
                (x as f32, x as f64),
            ))?;
        )*};
    }
    from!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
    agrees!(dev, [false, true], |b| (b as i8, b as u64, f32::from(b)))
}

/// The half that is nearest to `x`, with ties to even, found among the neighbours of a first guess.
fn nearest<H: Float>(x: f64) -> H {
    let (narrow, widen) = (|x: f32| <H as num_traits::NumCast>::from(x), |h: H| h.to_f64());
    // A little either side of the `f32`, so that the two halves of a tie are both tried.
    let guesses =
        [x as f32, (x as f32).next_down(), (x as f32).next_up()].map(|x| narrow(x).expect("any float converts"));
    // Infinity stands where the next power of two would.
    let beyond = 2f64.powi(widen(H::max_value()).map_or(0, |max| max.log2().ceil() as i32));
    let distance = |h: &H| widen(*h).map_or(0.0, |h| (h.clamp(-beyond, beyond) - x).abs());
    guesses
        .into_iter()
        .reduce(|best, h| if distance(&h) < distance(&best) { h } else { best })
        .expect("there are three")
}

fn conversions_to_halves_round_once<H: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let widen = |h: H| h.to_f32().expect("any float converts");
    agrees!(dev, values::<H>(), |h| (h.cast::<u8>(), h.cast::<i64>(), h.cast::<f32>()), |h| (
        widen(h) as u8,
        widen(h) as i64,
        widen(h)
    ))?;
    // Just either side of the ties, where rounding to `f32` first would make them ties.
    let half_step = H::epsilon().cast::<f64>() / 2.0;
    let ties = [1.0 + half_step, 1.0 + 3.0 * half_step, 2.0 - half_step];
    let around = |scale: f64| ties.map(|tie| [-1e-12, 0.0, 1e-12].map(|by| (tie + by) * scale)).concat();
    let integers = [around(2f64.powi(30)), around(-2f64.powi(52))].concat().into_iter().map(|x| x as i64);
    let integers = integers.flat_map(|n| [n - 1, n, n + 1]).chain(values::<i32>().into_iter().map(i64::from));
    agrees!(dev, integers.collect::<Vec<_>>(), |n| n.cast::<H>(), |n| nearest::<H>(n as f64))?;
    agrees!(dev, values::<f32>(), |x| x.cast::<H>(), |x| nearest::<H>(x.into()))?;
    let doubles = [around(1.0), around(-32768.0), around(2f64.powi(127)), vec![65_519.999_999], values()].concat();
    agrees!(dev, &doubles, |x| x.cast::<H>(), nearest::<H>)?;
    same(doubles.iter().map(|x| x.cast()).collect::<Vec<H>>(), doubles.iter().map(|&x| nearest(x)).collect())?;
    holds(&vector(dev, &[65_519.999_999, 65_520.0f64])?.cast::<f16>(), [f16::MAX, f16::INFINITY])
}

fn every_half_survives_widening(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    // The last two are exactly half way to the next value, and must round to even.
    agrees!(dev, (0..=u16::MAX).step_by(3).collect::<Vec<_>>(), |bits| {
        let (a, b) = (f16::from_bits(bits).to_f32(), bf16::from_bits(bits).to_f32());
        (
            a,
            b,
            f16::from_f32((a + f16::from_bits(bits ^ 1).to_f32()) * 0.5),
            bf16::from_f32(b * 0.5 + bf16::from_bits(bits ^ 1).to_f32() * 0.5),
        )
    })
}

fn named_conversions(dev: &Device) -> Check {
    agrees!(dev, pairs::<u8, i32>(), |(a, b)| {
        let wide: i64 = b.into();
        (
            u32::from(a),
            wide,
            f64::from(b),
            Complex::from(f32::from(a)),
            f16::from_f32(b as f32).to_f64(),
            bf16::from_f64(f64::from(b) * 1.000_001),
        )
    })
}

fn array_cast_is_as(dev: &Device) -> Check {
    let x = vector(dev, &[f32::NAN, f32::INFINITY, -1.0, 2.9, 300.0])?;
    holds(&x.cast::<i32>(), [0, i32::MAX, -1, 2, 300])?;
    holds(&x.cast::<u8>(), [0, 255, 0, 2, 255])?;
    holds(&x.greater(0.0).cast::<f32>(), [0.0, 1.0, 0.0, 1.0, 1.0])
}

fn the_least_i16_is_its_own_negative_when_widened(dev: &Device) -> Check {
    agrees!(dev, values::<i16>(), |x| {
        let negatives = [
            x.wrapping_neg(),
            x.wrapping_abs(),
            x.unsigned_abs() as i16,
            x.wrapping_mul(-1),
            (!x).wrapping_add(1),
            !x.wrapping_sub(1),
            (x as u16).wrapping_neg() as i16,
            (-(x as i32)) as i16,
            (x as i64).abs() as i16,
            x.abs_diff(0) as i16,
        ];
        let mut seen = [(0, false, 0); 10];
        for k in 0..10 {
            seen[k] = (negatives[k] as i32, negatives[k] > x, negatives[k] >> 3);
        }
        (seen, x.wrapping_neg() as i64, x.wrapping_abs() > x, (x.wrapping_neg() >> 3) as i32, (-(x as i32) << 16) >> 16)
    })
}

fn a_converted_integer_meets_a_constant_after_a_branch(dev: &Device) -> Check {
    agrees!(dev, values::<i32>(), |x| [
        if x % 3 == 0 { x as i16 as f32 } else { -1.0 },
        if x % 5 == 0 { x as u16 as f32 } else { 2.5 },
        if x % 7 == 0 { (x & 0xffff) as f32 } else { 1.0 },
        if x % 2 == 0 { x as i8 as f32 } else { 0.5 },
    ])
}
