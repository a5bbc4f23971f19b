//! Holds the derivatives of a generated function to central differences, and the two modes to each other.

use fastrand::Rng;
use gpuarray::prelude::*;
use gpuarray::{Result, jvp, vjp};

const ROWS: usize = 40;
const STEP: f64 = 1e-6;

/// A function of each element of the first array, which may index the others.
pub type Smooth = fn(&Expr<[f64; 5], 1>, &Expr<f64, 1>, &Expr<f64, 1>) -> Expr<f64, 1>;

/// Tells of a difference, if there is one.
pub fn compare(dev: &Device, seed: u64, smooth: Smooth) -> Result<Option<String>> {
    let (mut rng, len) = (Rng::with_seed(seed), 5 * ROWS + 84);
    let mut draw = |len| GpuArray::from_slice(dev, [len], &Vec::from_iter((0..len).map(|_| rng.f64() * 1.5 - 0.5)));
    let (x, along, weights) = (draw(len)?, draw(len)?, draw(ROWS)?);
    let f = |x: &Expr<f64, 1>| {
        let elements = broadcast!(|k: usize| std::array::from_fn(|j| x[84 + 5 * k + j]), GpuArray::arange(dev, ROWS)?);
        Ok(smooth(&elements, &x.slice(s![..4]).eval()?.into(), &x.slice(s![4..84]).eval()?.into()))
    };
    let moved = |by: f64| f(&(&x + &along * by).eval()?.into())?.to_vec();
    let ([below, middle, above], tangent) =
        ([moved(-STEP)?, moved(0.0)?, moved(STEP)?], jvp(&x, &along, f)?.1.to_vec()?);
    // A row whose two sides differ has a jump or a kink within the step.
    let smooth_rows =
        Vec::from_iter((0..ROWS).filter(|&k| (above[k] + below[k] - 2.0 * middle[k]).abs() < 1e-4 * STEP));
    let is_wrong = |&&k: &&usize| {
        !(tangent[k] - (above[k] - below[k]) / (2.0 * STEP)).abs().le(&(1e-4 * (1.0 + tangent[k].abs())))
    };
    if let Some(&k) = smooth_rows.iter().find(is_wrong) {
        return Ok(Some(format!(
            "row {k} has the tangent {}, and the difference {}",
            tangent[k],
            (above[k] - below[k]) / (2.0 * STEP)
        )));
    }
    let forward: f64 = tangent.iter().zip(weights.to_vec()?).map(|(tangent, weight)| tangent * weight).sum();
    let (reverse, size) = (vjp(&x, &weights, f)?.1.dot(&along).get()?, tangent.iter().map(|it| it.abs()).sum::<f64>());
    let agrees = (forward - reverse).abs() <= 1e-11 * size && smooth_rows.len() > ROWS / 2;
    Ok((!agrees)
        .then(|| format!("forward mode gives {forward}, and reverse {reverse}; {} rows are smooth", smooth_rows.len())))
}
