//! The float operations that must agree with Rust bit for bit.

use super::prelude::*;

cases! {
    arithmetic_and_comparisons_are_exact<f16, bf16, f32, f64>;
    exact_methods<f16, bf16, f32, f64>;
    min_and_max_pass_over_a_signalling_nan;
    nothing_is_contracted_unasked<f32, f64>;
    methods_that_only_std_has;
    constants_keep_their_bits;
    a_constant_zero_is_not_folded_away;
    halves_round_after_each_operation;
    quotients_of_halves_are_exact_even_in_f32;
    halves_are_rounded_only_where_the_result_is_a_half;
}

fn arithmetic_and_comparisons_are_exact<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    agrees!(dev, pairs::<T, T>(), |(a, b)| (
        [a + b, a - b, a * b, a / b, a % b, -a, a.sqrt(), a.recip()],
        [a == b, a != b, a < b, a <= b, a > b, a >= b]
    ))
}

fn quotients_of_halves_are_exact_even_in_f32(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let quotients = |halves: &[f16]| {
        let x = vector(dev, halves)?;
        let expected = halves.iter().flat_map(|a| halves.iter().map(|b| a.to_f32() / b.to_f32()));
        Check::Ok((x.cast::<f32>().insert_axis(1) / x.cast::<f32>(), expected.collect::<Vec<_>>()))
    };
    let (found, expected) = quotients(&f16::edges())?;
    holds(&found, expected)?;
    let (found, expected) = quotients(&every_significand())?;
    equal(&found.to_vec()?, &expected)
}

/// Each significand of `f16`, with all kinds of exponent.
fn every_significand() -> Vec<f16> {
    (0..1024).map(|bits| f16::from_bits((1 + bits % 30) << 10 | bits)).collect()
}

fn halves_are_rounded_only_where_the_result_is_a_half(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let halves = every_significand();
    let pairs = halves.iter().flat_map(|&a| halves.iter().step_by(61).map(move |&b| (a, b)));
    agrees!(dev, Vec::from_iter(pairs), |(a, b)| {
        let product = a.to_f32() * b.to_f32();
        ([a + b, a - b, a * b, a * b + a, f16::from_f32(product)], [product, a.to_f32() - b.to_f32()])
    })
}

fn exact_methods<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    // On Arm, `std`'s own `min` and `max` are wrong for a signalling NaN, so the next case holds that to a literal.
    let quiet = |a: T| if cfg!(target_arch = "aarch64") && a.is_nan() { T::nan() } else { a };
    let inputs = Vec::from_iter(pairs::<T, T>().into_iter().map(|(a, b)| (quiet(a), b)));
    // Adding zero hides which zero `min` and `max` chose, which Rust leaves open.
    agrees!(dev, those(inputs, |(_, b)| !b.is_nan()), |(a, b)| (
        [
            a.abs(),
            a.floor(),
            a.ceil(),
            a.round(),
            a.trunc(),
            a.fract(),
            a.signum(),
            a.copysign(b),
            a.to_degrees(),
            a.to_radians()
        ],
        [a.min(b) + T::zero(), a.max(b) + T::zero(), b.min(a) + T::zero(), a.clamp(-b.abs(), b.abs())],
        [
            a.is_nan(),
            a.is_finite(),
            a.is_infinite(),
            a.is_normal(),
            a.is_subnormal(),
            b.is_sign_negative(),
            b.is_sign_positive()
        ],
    ))
}

fn min_and_max_pass_over_a_signalling_nan(dev: &Device) -> Check {
    let x = vector(dev, &[f32::from_bits(0x7f80_0001), 2.0])?;
    let extremes = broadcast!(|a| [a.min(1.0), 1f32.min(a), a.max(1.0), 1f32.max(a)], &x);
    holds(&extremes, [[1.0; 4], [1.0, 1.0, 2.0, 2.0]])?;
    holds(&x.nanmin(), [2.0]).and_then(|()| holds(&x.nanmax(), [2.0]))
}

fn nothing_is_contracted_unasked<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let inputs: Vec<(T, T, T)> =
        pairs::<T, T>().into_iter().map(|(a, b)| (a, b, -(a * b))).chain(random(6, 500)).collect();
    agrees!(dev, &inputs, |(a, b, c)| a * b + c)?;
    agrees!(dev, &inputs, |(a, b, c)| [c - a * b * T::from_f64(3.0), a.mul_add(b, c)])?;
    let [a, b, c] = [0, 1, 2].map(|k| inputs.iter().map(|&(a, b, c)| [a, b, c][k]).collect::<Vec<T>>());
    holds(&(vector(dev, &a)? * vector(dev, &b)? + vector(dev, &c)?), inputs.iter().map(|&(a, b, c)| a * b + c))
}

fn methods_that_only_std_has(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    macro_rules! of {
        ($ty:ident) => {
            agrees!(dev, those(pairs::<$ty, $ty>(), |(_, b)| !b.is_nan()), |(a, b)| (
                [a.round_ties_even(), a.next_up(), a.next_down(), a.div_euclid(b), a.rem_euclid(b), a.midpoint(b)],
                (b.to_bits(), $ty::from_bits(b.to_bits() ^ 1), b.to_be_bytes(), $ty::from_le_bytes(b.to_le_bytes())),
            ))
        };
    }
    of!(f32)?;
    of!(f64)
}

fn constants_keep_their_bits(dev: &Device) -> Check {
    agrees!(dev, [true, false], |on| (
        [
            f32::NEG_INFINITY,
            f32::NAN,
            f32::MAX,
            f32::MIN_POSITIVE,
            1e-45,
            -0.0,
            0.1,
            16_777_217.0,
            if on { 2.5f32.round() } else { 1e30 }
        ],
        [f64::INFINITY, f64::MIN, 5e-324, 0.1, std::f64::consts::PI],
        (i64::MIN, u64::MAX, i32::MIN, u32::MAX, -128i8, -32_768i16, 40_000u16, b'a', f16::MAX, bf16::NEG_ONE),
    ))
}

fn halves_round_after_each_operation(dev: &Device) -> Check {
    let inputs = [(f16::from_f32(2048.0), bf16::from_f32(256.0))];
    holds(
        &broadcast!(
            |(a, b)| ((a + f16::ONE + f16::ONE).to_f32(), (b + bf16::ONE + bf16::ONE).to_f32()),
            vector(dev, &inputs)?
        ),
        [(2048.0, 256.0)],
    )
}

fn a_constant_zero_is_not_folded_away(dev: &Device) -> Check {
    let inputs = [f32::NAN, f32::INFINITY, -0.0, 0.0, -1.5, 1e30];
    agrees!(dev, inputs, |x| [x * 0.0, x + 0.0, 0.0 - x, x * -0.0, (x + 1e8) - x])
}
