//! Complex numbers, against `num-complex`.

use super::prelude::*;

cases! {
    arithmetic_is_exact<f32, f64>;
    a_real_may_stand_on_either_side;
    functions_keep_their_documented_bound<f32, f64>;
    branch_cuts_follow_the_sign_of_zero;
    special_values_are_classified;
    special_values_are_those_of_c99;
    functions_hold_far_from_the_origin_and_near_poles;
    arrays_divide_without_overflow;
    arrays_have_parts_and_reductions;
}

fn points<T: Float>(seed: u64, reach: f64) -> Vec<Complex<T>> {
    uniform(seed, 600, -reach, reach).chunks(2).map(|parts| Complex::new(parts[0], parts[1])).collect()
}

fn arithmetic_is_exact<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    agrees!(dev, random::<(Complex<T>, Complex<T>)>(11, 500), |(a, b)| {
        let mut c = a;
        c *= b;
        c -= b.re;
        (
            [a + b, a - b, a * b, a / b, -a, a.conj(), a.inv(), a.scale(b.re), a.unscale(b.im), a * b.re, a + b.im, c],
            (a.norm_sqr(), Complex::new(b.im, a.re), a == b, a != a.conj()),
        )
    })
}

fn a_real_may_stand_on_either_side(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let inputs = points::<f32>(12, 3.0);
    agrees!(dev, &inputs, |z| ([2.0 + z, 2.0 - z, 2.0 * z, 2.0 / z, z / 3.0, z * Complex::i()], z.l1_norm()))?;
    let z = vector(dev, &inputs)?;
    holds(
        &(2.0f32 * &z - Complex::new(0.0, 1.0) + z.re()),
        inputs.iter().map(|z| 2.0 * z - Complex::new(0.0, 1.0) + z.re),
    )
}

fn functions_keep_their_documented_bound<T: Float + Sample>(dev: &Device) -> Check {
    let inputs = points::<T>(13, 3.0);
    macro_rules! functions {
        ($z:ident: $($call:expr),*) => {{
            let found = broadcast!(|$z| [$($call),*], vector(dev, &inputs)?).to_vec()?;
            for (input, found) in inputs.iter().zip(found) {
                let $z = Complex::<f64>::new(input.re.cast(), input.im.cast());
                let exact: &[(&str, Complex<f64>)] = &[$((stringify!($call), $call)),*];
                for (&(name, exact), found) in exact.iter().zip(found) {
                    let error = (Complex::<f64>::new(found.re.cast(), found.im.cast()) - exact).norm();
                    // `num-complex`'s own formulas lose up to three digits of an `f64`.
                    let bound = (32.0 * T::epsilon().cast::<f64>()).max(1e-12) * exact.norm().max(1.0);
                    ensure(error <= bound, || format!("{name} at {input} gave {found}, and is {exact}"))?;
                }
            }
        }};
    }
    functions!(z: z.exp(), z.ln(), z.sqrt(), z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), z.tanh());
    functions!(z: z.asin(), z.acos(), z.atan(), z.asinh(), z.acosh(), z.atanh());
    functions!(z: z.powi(-3), z.powi(z.re.cast()), z.powu(5), z.powf(z.im), z.powc(z), Complex::from_polar(z.norm(), z.arg()), Complex::cis(z.to_polar().1));
    Ok(())
}

fn branch_cuts_follow_the_sign_of_zero(dev: &Device) -> Check {
    let points = |parts: &[(f32, f32)]| parts.iter().map(|&(re, im)| Complex::new(re, im)).collect::<Vec<_>>();
    let z =
        vector(dev, &points(&[(-4.0, 0.0), (-4.0, -0.0), (0.0, 0.0), (f32::INFINITY, 1.0), (1.0, f32::NEG_INFINITY)]))?;
    holds(
        &z.map(func!(|z| z.sqrt())),
        points(&[(0.0, 2.0), (0.0, -2.0), (0.0, 0.0), (f32::INFINITY, 0.0), (f32::INFINITY, f32::NEG_INFINITY)]),
    )?;
    let z = vector(dev, &points(&[(f32::INFINITY, 0.0), (f32::NEG_INFINITY, 0.0)]))?;
    holds(
        &z.map(func!(|z| [z.exp(), z.tanh()])),
        points(&[(f32::INFINITY, 0.0), (1.0, 0.0), (0.0, 0.0), (-1.0, 0.0)]).chunks(2).map(|c| [c[0], c[1]]),
    )
}

/// Checks each part to a few ulp, or exactly where it is zero or not finite.
fn parts_agree(found: Complex<f32>, expected: (f32, f32)) -> Check {
    [(found.re, expected.0), (found.im, expected.1)].into_iter().try_for_each(|(found, expected)| match expected {
        _ if expected.is_normal() => close(found.into(), expected.into(), 2e-6),
        _ => same(found, expected),
    })
}

/// Checks a function at some points, each given with its value.
macro_rules! takes {
    ($dev:expr, $function:ident: $($point:expr => $value:expr),+ $(,)?) => {{
        let points = [$($point),+].map(|(re, im): (f32, f32)| Complex::new(re, im));
        let found = broadcast!(|z| z.$function(), vector($dev, &points)?).to_vec()?;
        for ((z, found), value) in points.into_iter().zip(found).zip([$($value),+]) {
            within(parts_agree(found, value), || format!("{} at {z}", stringify!($function)))?;
        }
    }};
}

fn special_values_are_those_of_c99(dev: &Device) -> Check {
    use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI};
    let (inf, nan) = (f32::INFINITY, f32::NAN);
    takes!(dev, atan: (inf, 0.0) => (FRAC_PI_2, 0.0), (-inf, 1.0) => (-FRAC_PI_2, 0.0), (0.0, 1.0) => (0.0, inf));
    takes!(dev, atanh: (1.0, 0.0) => (inf, 0.0), (0.0, nan) => (0.0, nan), (nan, inf) => (0.0f32.copysign(nan), FRAC_PI_2));
    takes!(dev, acos: (inf, inf) => (FRAC_PI_4, -inf), (-inf, 1.0) => (PI, -inf), (0.0, nan) => (FRAC_PI_2, nan));
    takes!(dev, asinh: (inf, 1.0) => (inf, 0.0), (1.0, inf) => (inf, FRAC_PI_2), (inf, nan) => (inf, nan));
    takes!(dev, ln: (-0.0, 0.0) => (-inf, PI), (inf, nan) => (inf, nan), (-inf, inf) => (inf, 3.0 * FRAC_PI_4));
    takes!(dev, exp: (-inf, 2.0) => (-0.0, 0.0), (inf, 2.0) => (-inf, inf), (nan, 0.0) => (nan, 0.0));
    takes!(dev, cosh: (inf, 0.0) => (inf, 0.0), (inf, nan) => (inf, nan), (1.0, inf) => (nan, nan));
    takes!(dev, tanh: (inf, 2.0) => (1.0, -0.0), (nan, 0.0) => (nan, 0.0), (-200.0, 1.0) => (-1.0, 0.0));
    Ok(())
}

/// The values are mpmath's.
#[allow(clippy::approx_constant)]
fn functions_hold_far_from_the_origin_and_near_poles(dev: &Device) -> Check {
    takes!(dev, atanh:
        (1.0, 1e-20) => (2.3372425e1, 7.853982e-1),
        (3e20, 4e20) => (1.2e-21, 1.5707964),
        (1e-20, 2e-20) => (1e-20, 2e-20),
    );
    takes!(dev, asin:
        (3e30, -4e30) => (6.435011e-1, -7.1380135e1),
        (1e-20, 1e-25) => (1e-20, 1e-25),
        (1.0, 1e-12) => (1.5707953, 1e-6),
    );
    takes!(dev, acosh:
        (-3e38, 3e38) => (8.9636566e1, 2.3561945),
        (5e-1, 1e-20) => (1.1547005e-20, 1.0471976),
    );
    takes!(dev, ln:
        (3e38, 3e38) => (8.894342e1, 7.853982e-1),
        (1.0, 1e-10) => (5.0000002e-21, 1e-10),
    );
    takes!(dev, exp:
        (89.0, 0.8) => (3.127943e38, 3.220651e38),
    );
    takes!(dev, sinh:
        (8.95e1, 1.0) => (1.9996912e38, 3.1143346e38),
        (1e-20, 1e-20) => (1e-20, 1e-20),
    );
    takes!(dev, tan:
        (1.0, 3e1) => (1.5924546e-26, 1.0),
        (1.5707964, 1e-10) => (-2.2877212e7, 5.233696e4),
    );
    takes!(dev, sqrt:
        (-3e38, 3e38) => (7.882388e18, 1.9029767e19),
        (-1.0, 1e-30) => (5e-31, 1.0),
    );
    Ok(())
}

fn arrays_divide_without_overflow(dev: &Device) -> Check {
    let c = Complex::<f32>::new;
    let quotient = |a, b| Ok::<_, Stop>((vector(dev, &[a])? / vector(dev, &[b])?).to_vec()?[0]);
    parts_agree(quotient(c(0.0, 0.0), c(1e-30, 0.0))?, (0.0, 0.0))?;
    parts_agree(quotient(c(3e20, 4e20), c(0.0, 2e20))?, (2.0, -1.5))?;
    parts_agree(quotient(c(3e-30, 4e-30), c(1e-30, -2e-30))?, (-1.0, 2.0))?;
    parts_agree(quotient(c(3e38, 3e38), c(3.0, 3.0))?, (1e38, 0.0))?;
    parts_agree((2e20 / vector(dev, &[c(4e20, 4e20)])?).to_vec()?[0], (0.25, -0.25))?;
    // Where nothing overflows, the bits are `num-complex`'s.
    needs_exact_floats(dev)?;
    let (a, b) = (points::<f32>(14, 1e6), points::<f32>(15, 1e-3));
    holds(&(vector(dev, &a)? / vector(dev, &b)?), a.iter().zip(&b).map(|(a, b)| a / b))
}

fn special_values_are_classified(dev: &Device) -> Check {
    let inputs: Vec<_> = pairs::<f32, f32>().into_iter().map(|(re, im)| Complex::new(re, im)).collect();
    agrees!(dev, inputs, |z| [z.is_nan(), z.is_finite(), z.is_infinite()])
}

fn arrays_have_parts_and_reductions(dev: &Device) -> Check {
    let c = Complex::<f32>::new;
    let z = vector(dev, &[c(3.0, 4.0), c(0.0, -2.0)])?;
    holds(
        &broadcast!(|a, b, c| (a, b, c), z.re(), z.im(), z.conj()),
        [(3.0, 4.0, c(3.0, -4.0)), (0.0, -2.0, c(0.0, 2.0))],
    )?;
    close(z.norm().sum().get()?.into(), 7.0, 1e-6)?;
    close(z.arg().min().get()?.into(), -std::f64::consts::FRAC_PI_2, 1e-6)?;
    same(
        [z.sum().get()?, z.mean().get()?, z.product().get()?, z.dot(&z).get()?],
        [c(3.0, 2.0), c(1.5, 1.0), c(8.0, -6.0), c(-11.0, 24.0)],
    )
}
