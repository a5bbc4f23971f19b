//! Holds both modes to central differences, along random directions.

use gpuarray::{Result, jvp, vjp};

use crate::groups::prelude::*;

pub type Vector = Expr<f64, 1>;
pub type Function<'a> = &'a dyn Fn(&Vector) -> Result<Vector>;

const STEP: f64 = 1e-6;

/// Numbers from 0.1 to 0.9, of which no two are near enough for a step to change their order.
pub fn point(len: usize) -> Vec<f64> {
    let mut all = Vec::from_iter((0..len).map(|k| 0.1 + 0.8 * (k as f64 + 0.37) / len as f64));
    fastrand::Rng::with_seed(len as u64).shuffle(&mut all);
    all
}

/// Several results as one vector.
macro_rules! joined {
    ($($part:expr),* $(,)?) => { Ok(gpuarray::concatenate(0, [$($part.flatten()),*])) };
}
pub(super) use joined;

/// Checks the first derivatives of `f` at `x`.
#[track_caller]
pub fn once(dev: &Device, x: &[f64], f: Function) -> Check {
    let along = uniform::<f64>(1, x.len(), -1.0, 1.0);
    let moved = |by: f64| vector(dev, &Vec::from_iter(x.iter().zip(&along).map(|(x, t)| x + by * t)));
    let [above, below] = [f(&moved(STEP)?.into())?.to_vec()?, f(&moved(-STEP)?.into())?.to_vec()?];
    let (x, weights) = (vector(dev, x)?, uniform::<f64>(2, above.len(), -1.0, 1.0));

    let tangent = jvp(&x, &vector(dev, &along)?, f)?.1.to_vec()?;
    for (k, &found) in tangent.iter().enumerate() {
        let expected = (above[k] - below[k]) / (2.0 * STEP);
        let is_near = (found - expected).abs() <= 1e-6 * (1.0 + expected.abs() + 1e-2 * above[k].abs());
        ensure(is_near, || format!("tangent {k} of {} is {found}, and the difference {expected}", above.len()))?;
    }
    let gradient = vjp(&x, vector(dev, &weights)?, f)?.1.to_vec()?;
    let terms = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a * b));
    let (forward, reverse) = (terms(&tangent, &weights), terms(&gradient, &along));
    let [size, gap] =
        [forward.iter().map(|it| it.abs()).sum(), forward.iter().sum::<f64>() - reverse.iter().sum::<f64>()];
    ensure(gap.abs() <= 1e-11 * size, || format!("the two modes differ by {gap} in {size}"))
}

/// Checks them, and then the derivatives of a gradient.
#[track_caller]
pub fn twice(dev: &Device, x: &[f64], f: Function) -> Check {
    once(dev, x, f)?;
    // The cotangent varies too.
    let gradient = |x: &Vector| Ok(gpuarray::grad(x, |x| Ok(f(x)?.sin().sum()))?.1);
    within(once(dev, x, &gradient), || "the second derivatives".into())
}
