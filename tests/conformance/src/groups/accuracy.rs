//! Math functions stay within OpenCL's full-profile bounds, and give IEEE's special values.
//!
//! The reference is computed in `f64`. That is exact enough for the narrower types; for `f64` itself it
//! has an error of its own, which the bounds leave room for.

use gpuarray::math;

use super::prelude::*;

cases! {
    functions_of_one_argument<f16, bf16, f32, f64>;
    exp_of_every_half<f16, bf16>;
    limits_at_infinity_are_exact<f32, f64>;
    functions_of_two_arguments<f16, f32, f64>;
    integer_powers<f32, f64>;
    ln_gamma_keeps_its_documented_bound<f32, f64>;
    array_methods_are_the_closure_methods;
}

/// Checks that `found` is within `bound` units in the last place of `exact`, as a `T`.
#[track_caller]
fn within<T: Float>(name: &str, input: impl std::fmt::Debug, found: T, exact: f64, bound: f64) -> Check {
    let (rounded, least) = (exact.cast::<T>(), T::min_positive_value().cast::<f64>());
    let holds = if exact.is_nan() || exact.is_infinite() || (exact == 0.0 && size_of::<T>() < 8 && found.is_zero()) {
        format!("{found:?}") == format!("{rounded:?}")
    } else if found.is_infinite() {
        found == (exact * (1.0 + bound * T::epsilon().cast::<f64>())).cast()
    } else {
        let unit = f64::from_bits(exact.abs().max(least).to_bits() & (0x7ff << 52)) * T::epsilon().cast::<f64>();
        (found.cast::<f64>() - exact).abs() <= bound * unit
    };
    ensure(holds, || format!("{name}({input:?}) gave {found:?}, and is {exact:e} within {bound} ulp"))
}

fn arguments<T: Float + Sample>() -> Vec<T> {
    // The greatest whose `exp`, and then whose `cosh`, is finite in `f32` and in `f64`.
    let last = [88.722_83, 709.782_712_893_384, 89.415_985, 710.475_860_073_943_9].map(T::from_f64);
    [values(), last.into(), uniform(7, 300, -1.0, 1.0), uniform(8, 100, 0.99, 1.01), uniform(9, 200, -30.0, 30.0)]
        .concat()
}

type Reference = (&'static str, fn(f64) -> f64, f64);

fn functions_of_one_argument<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let references: [Reference; 24] = [
        ("exp", f64::exp, 3.0),
        ("exp2", f64::exp2, 3.0),
        ("exp_m1", f64::exp_m1, 3.0),
        ("ln", f64::ln, 3.0),
        ("log2", f64::log2, 3.0),
        ("log10", f64::log10, 3.0),
        ("ln_1p", f64::ln_1p, 2.0),
        ("cbrt", f64::cbrt, 2.0),
        ("sin", f64::sin, 4.0),
        ("cos", f64::cos, 4.0),
        ("tan", f64::tan, 5.0),
        ("asin", f64::asin, 4.0),
        ("acos", f64::acos, 4.0),
        ("atan", f64::atan, 5.0),
        ("sinh", f64::sinh, 4.0),
        ("cosh", f64::cosh, 4.0),
        ("tanh", f64::tanh, 5.0),
        ("asinh", libm::asinh, 4.0),
        ("acosh", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 4.0),
        ("atanh", libm::atanh, 5.0),
        ("rsqrt", |x| 1.0 / x.sqrt(), 2.0),
        ("erf", libm::erf, 16.0),
        ("erfc", libm::erfc, 16.0),
        ("gamma", libm::tgamma, 16.0),
    ];
    let inputs = arguments::<T>();
    let found = broadcast!(
        |x| [
            x.exp(),
            x.exp2(),
            x.exp_m1(),
            x.ln(),
            x.log2(),
            x.log10(),
            x.ln_1p(),
            x.cbrt(),
            x.sin_cos().0,
            x.cos(),
            x.tan(),
            x.asin(),
            x.acos(),
            x.atan(),
            x.sinh(),
            x.cosh(),
            x.tanh(),
            x.asinh(),
            x.acosh(),
            x.atanh(),
            math::rsqrt(x),
            math::erf(x),
            math::erfc(x),
            math::gamma(x),
        ],
        vector(dev, &inputs)?
    );
    for (x, results) in inputs.iter().zip(found.to_vec()?) {
        references
            .iter()
            .zip(results)
            .try_for_each(|(&(name, exact, bound), found)| within(name, x, found, exact(x.cast()), bound))?;
    }
    Ok(())
}

/// A half's `exp` may take a shorter routine, but that of a half which was widened may not.
fn exp_of_every_half<T: Float>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let x = vector(dev, &Vec::from_iter(0..=u16::MAX))?.reinterpret::<T>();
    let (narrow, wide) = (x.exp().to_vec()?, x.cast::<f32>().exp().to_vec()?);
    x.to_vec()?.into_iter().zip(narrow).zip(wide).try_for_each(|((x, narrow), wide)| {
        let exact = x.cast::<f64>().exp();
        within("exp", x, narrow, exact, 0.51).and(within("exp in f32", x, wide, exact, 3.0))
    })
}

fn limits_at_infinity_are_exact<T: Float>(dev: &Device) -> Check {
    let found = broadcast!(
        |x| [x.tanh(), math::erf(x), math::erfc(x), x.exp_m1()],
        vector(dev, &[T::infinity(), T::neg_infinity()])?
    );
    holds(&found, [[1.0, 1.0, 0.0, f64::INFINITY], [-1.0, -1.0, 2.0, -1.0]].map(|row| row.map(T::from_f64)))
}

fn functions_of_two_arguments<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    // A signalling NaN makes C's `pow(1, NaN)` and `hypot(inf, NaN)` NaN, and devices differ on that.
    let inputs = those(pairs::<T, T>(), |&(a, b)| !a.is_nan() || !b.is_nan());
    let found = broadcast!(|(a, b)| [a.powf(b), a.atan2(b), a.hypot(b)], vector(dev, &inputs)?);
    for (input, [power, angle, length]) in inputs.iter().zip(found.to_vec()?) {
        let (a, b): (f64, f64) = (input.0.cast(), input.1.cast());
        within("powf", input, power, a.powf(b), 16.0)?;
        within("atan2", input, angle, a.atan2(b), 6.0)?;
        within("hypot", input, length, a.hypot(b), 4.0)?;
    }
    Ok(())
}

fn integer_powers<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let exponents = [0, 1, 2, 3, -1, -5, 31, -150, 1000, 16_777_217, 700_000_001, i32::MIN, i32::MAX];
    let bases = [arguments::<T>(), vec![T::one() + T::epsilon(), T::epsilon() - T::one()]].concat();
    let inputs: Vec<(T, i32)> = bases.iter().flat_map(|&x| exponents.map(|n| (x, n))).collect();
    let found = broadcast!(
        |(x, n)| [x.powi(n), x.powi(0), x.powi(2), x.powi(15), x.powi(-7), x.powi(40)],
        vector(dev, &inputs)?
    );
    for (&(x, n), results) in inputs.iter().zip(found.to_vec()?) {
        let mut powers = [n, 0, 2, 15, -7, 40].into_iter().zip(results);
        powers.try_for_each(|(n, found)| within("powi", (x, n), found, x.cast::<f64>().powf(n.into()), 16.0))?;
    }
    Ok(())
}

fn ln_gamma_keeps_its_documented_bound<T: Float + Sample>(dev: &Device) -> Check {
    let inputs = those(arguments::<T>(), |&x| x.is_normal() && x > T::zero() && x < 1e30.cast());
    for (x, found) in inputs.iter().zip(vector(dev, &inputs)?.map(func!(math::ln_gamma)).to_vec()?) {
        let exact = libm::lgamma(x.cast());
        let bound = 16.0 * T::epsilon().cast::<f64>() * exact.abs().max(1.0);
        ensure((found.cast::<f64>() - exact).abs() <= bound, || format!("ln_gamma({x}) gave {found}, and is {exact}"))?;
    }
    holds(&broadcast!(math::ln_gamma, vector(dev, &[0.0, -3.0, f64::INFINITY].map(T::from_f64))?), [T::infinity(); 3])
}

fn array_methods_are_the_closure_methods(dev: &Device) -> Check {
    let inputs = uniform::<f32>(10, 50, 0.1, 0.9);
    let x = vector(dev, &inputs)?;
    macro_rules! each {
        ($($method:ident($($arg:expr),*))*) => {{
            let total = [$(x.$method($($arg),*)),*].into_iter().reduce(|sum, term| sum * 1.25 + term).expect("there are terms");
            let on_host = |x: f32| [$(x.$method($($arg),*)),*].into_iter().reduce(|sum, term| sum * 1.25 + term).expect("there are terms");
            total.to_vec()?.into_iter().zip(&inputs).try_for_each(|(found, &x)| close(found.into(), on_host(x).into(), 2e-6))
        }};
    }
    each!(abs() signum() sqrt() cbrt() recip() floor() ceil() trunc() round() round_ties_even() fract() next_up() next_down())?;
    each!(exp() exp2() exp_m1() ln() log2() log10() ln_1p() to_degrees() to_radians() log(0.3))?;
    each!(sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() atanh() atan2(0.3) hypot(0.3))?;
    each!(powf(0.3) powi(-2) powi(3) powi(9) copysign(1.0) mul_add(2.0, 0.5) clamp(0.3, 0.6) rem_euclid(0.3) div_euclid(0.3) midpoint(3.0))?;
    let edges = f32::edges();
    let x = vector(dev, &edges)?;
    let kinds = broadcast!(
        |a, b, c, d, e| [a, b, c, d, e],
        x.is_nan(),
        x.is_finite(),
        x.is_infinite(),
        x.is_normal(),
        x.is_subnormal()
    );
    holds(&kinds, edges.iter().map(|x| [x.is_nan(), x.is_finite(), x.is_infinite(), x.is_normal(), x.is_subnormal()]))
}
