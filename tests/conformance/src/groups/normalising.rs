//! Reductions that are broadcast back against their input: softmax, layer norm and log-sum-exp.

use super::prelude::*;

cases! {
    softmax_at_every_row_length;
    softmax_of_halves;
    layer_norm_at_every_row_length;
    log_sum_exp_at_every_row_length;
    a_fault_in_any_stage_is_reported;
    alone moderate_rows_take_one_launch_and_no_temporary;
}

/// Shapes, each with the axis to normalise along.
const SHAPES: [([usize; 2], usize); 9] = [
    ([5701, 3], 1),
    ([2101, 8], 1),
    ([515, 33], 1),
    ([19, 1000], 1),
    ([5, 4096], 1),
    ([3, 20_000], 1),
    ([2, 70_000], 1),
    ([100, 171], 0),
    ([1000, 68], 0),
];

fn softmax<T: Float>(x: &Expr<T, 2>, axis: usize) -> Expr<T, 2> {
    let powers = (x - x.max_keep(axis)).exp();
    &powers / powers.sum_keep(axis)
}

fn layer_norm(x: &Expr<f32, 2>, axis: usize) -> Expr<f32, 2> {
    (x - x.mean_keep(axis)) / (x.var_keep(axis, 0.0) + 1e-5).sqrt()
}

fn log_sum_exp(lane: &[f64]) -> f64 {
    lane.iter().map(|x| x.exp()).sum::<f64>().ln()
}

fn softmax_of(lane: &[f64]) -> Vec<f64> {
    let total = log_sum_exp(lane);
    lane.iter().map(|x| (x - total).exp()).collect()
}

/// Checks `on_device` against `of_lane` in `f64`, within `error` of each expected value. The inputs are
/// large enough that their exponentials overflow `f32`, and each lane has a level of its own.
fn lanes_agree<T: Float>(
    dev: &Device,
    (shape, axis): ([usize; 2], usize),
    on_device: impl Fn(&Expr<T, 2>, usize) -> Expr<T, 2>,
    of_lane: impl Fn(&[f64]) -> Vec<f64>,
    error: impl Fn(f64) -> f64,
) -> Check {
    let (len, lanes) = (shape[axis], shape[1 - axis]);
    let place = |lane: usize, k: usize, len: usize| if axis == 1 { lane * len + k } else { k * lanes + lane };
    // Sixteenths under 128 are exact in `f16`.
    let level = |k: usize| 90.0 + (if axis == 1 { k / len } else { k % lanes } % 29) as f64;
    let wide: Vec<f64> =
        noise::<u8>(130, len * lanes).iter().enumerate().map(|(k, v)| level(k) + f64::from(v % 64) / 16.0).collect();
    let data: Vec<T> = wide.iter().map(|&value| T::from_f64(value)).collect();
    let found = on_device(&*GpuArray::from_slice(dev, shape, &data)?, axis).to_vec()?;
    for lane in 0..lanes {
        let expected = of_lane(&(0..len).map(|k| wide[place(lane, k, len)]).collect::<Vec<_>>());
        same(found.len(), lanes * expected.len())?;
        for (k, &value) in expected.iter().enumerate() {
            let found = found[place(lane, k, expected.len())];
            ensure(found.to_f64().is_some_and(|found| (found - value).abs() <= error(value)), || {
                format!("found {found}, expected {value}, at {k} of lane {lane} along axis {axis} of {shape:?}")
            })?;
        }
    }
    Ok(())
}

fn softmax_at_every_row_length(dev: &Device) -> Check {
    SHAPES.into_iter().try_for_each(|shape| lanes_agree::<f32>(dev, shape, softmax, softmax_of, |p| 3e-6 * p))
}

fn softmax_of_halves(dev: &Device) -> Check {
    lanes_agree::<f16>(dev, ([67, 264], 1), softmax, softmax_of, |p| 3e-3 * p)
}

fn layer_norm_at_every_row_length(dev: &Device) -> Check {
    let of_lane = |lane: &[f64]| {
        let mean = lane.iter().sum::<f64>() / lane.len() as f64;
        let var = lane.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / lane.len() as f64;
        lane.iter().map(|x| (x - mean) / (var + 1e-5).sqrt()).collect()
    };
    // The mean is rounded at about 100, and three values may lie within a sixteenth.
    SHAPES.into_iter().try_for_each(|shape| lanes_agree(dev, shape, layer_norm, of_lane, |_| 5e-4))
}

fn log_sum_exp_at_every_row_length(dev: &Device) -> Check {
    let on_device = |x: &Expr<f32, 2>, axis| {
        let top = x.max_keep(axis);
        (x - &top).exp().sum_keep(axis).ln() + top
    };
    SHAPES.into_iter().try_for_each(|shape| lanes_agree(dev, shape, on_device, |it| vec![log_sum_exp(it)], |_| 2e-5))
}

fn a_fault_in_any_stage_is_reported(dev: &Device) -> Check {
    let shares = |last_row: &[i32]| {
        let data = [[1, 2].repeat(50 * 199), last_row.repeat(50)].concat();
        let x = GpuArray::from_slice(dev, [200, 100], &data)?;
        let scaled = &x / (4 / &x).max_keep(1);
        Ok::<_, Stop>((&x / (scaled.min_keep(1) + 1)).to_vec())
    };
    equal(&shares(&[1, 2])??, &[1, 2].repeat(10_000))?;
    // These divide by zero before the first reduction, between the two, and after the second.
    [[1, 0], [5, 6], [-4, 1]].iter().try_for_each(|row| fails(shares(row)?, &["divide by zero"]))
}

fn moderate_rows_take_one_launch_and_no_temporary(dev: &Device) -> Check {
    for shape in [[2101, 8], [515, 33], [19, 1000], [5, 4096]] {
        let before = dev.stats().bytes_in_use;
        let x = GpuArray::<f32, 2>::ones(dev, shape)?;
        let room = dev.stats().bytes_in_use - before;
        for normalised in [softmax(&x, 1), layer_norm(&x, 1)] {
            let outcome = launches(dev, room, || normalised.eval()).and_then(|(count, _)| same(count, 1));
            within(outcome, || format!("{shape:?}"))?;
        }
    }
    Ok(())
}
