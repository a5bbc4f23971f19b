//! Complex numbers, against `num-complex`.

use super::prelude::*;

cases! {
    arithmetic_is_exact<f32, f64>;
    a_real_may_stand_on_either_side;
    functions_keep_their_documented_bound<f32, f64>;
    branch_cuts_follow_the_sign_of_zero;
    special_values_are_classified;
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
