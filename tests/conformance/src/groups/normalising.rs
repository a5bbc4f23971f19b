//! Reductions that are broadcast back against their input: softmax, layer norm and log-sum-exp.

use super::prelude::*;

cases! {
    softmax_at_every_row_length;
    softmax_of_halves;
    layer_norm_at_every_row_length;
    log_sum_exp_at_every_row_length;
    long_sums_of_powers_keep_their_special_values<f32, f64>;
    a_shift_by_another_maximum_is_kept;
    a_fault_in_any_stage_is_reported;
    alone moderate_rows_take_one_launch_and_no_temporary;
}

/// Shapes, each with the axis to normalise along.
const SHAPES: [([usize; 2], usize); 12] = [
    ([5701, 3], 1),
    ([5701, 4], 1),
    ([2101, 8], 1),
    ([515, 33], 1),
    ([19, 1000], 1),
    ([5, 4096], 1),
    ([3, 20_000], 1),
    ([2, 70_000], 1),
    ([3, 50_001], 0),
    ([100, 171], 0),
    ([1000, 68], 0),
    ([3001, 20], 0),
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
    lanes_agree::<f16>(dev, ([67, 264], 1), softmax, softmax_of, |p| 3e-3 * p)?;
    // Groups prefetch rows that are this many and this long. Some results are denormal, with a gap of 6e-8.
    let shape = [unless_simulated(dev, 131, 3), 8209];
    lanes_agree::<f16>(dev, (shape, 1), softmax, softmax_of, |p| 3e-3 * p + 3e-8)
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

fn long_sums_of_powers_keep_their_special_values<T: Float>(dev: &Device) -> Check {
    const INF: f64 = f64::INFINITY;
    // Each lane has one value at two places, and another everywhere else.
    let lanes = [[0.0, -INF], [-INF, -INF], [INF, 0.0], [f64::NAN, 0.0], [-INF, 7.0], [3e38, -3e38], [f64::NAN, -INF]];
    for (len, axis) in [(1100, 0), (unless_light(40_000, 1100), 1)] {
        let expected = [2.0, f64::NAN, f64::NAN, f64::NAN, len as f64 - 2.0, 2.0, f64::NAN].map(T::from_f64);
        let lane = |[rare, usual]: [f64; 2]| (0..len).map(move |k| if k % (len - 9) == 5 { rare } else { usual });
        let rows = vector(dev, &Vec::from_iter(lanes.into_iter().flat_map(lane).map(T::from_f64)))?.reshape([7, len]);
        let x = if axis == 0 { rows.t() } else { rows }.eval()?;
        let thrice = gpuarray::concatenate(1 - axis, [&x, &x, &x]).eval()?;
        holds(&(&thrice - thrice.max_keep(axis)).exp().sum_axis(axis), expected.repeat(3))?;
        let first = x.slice_axis(1 - axis, ..1).flatten();
        holds(&(&first - first.max()).exp().sum(), [expected[0]])?;
    }
    Ok(())
}

fn a_shift_by_another_maximum_is_kept(dev: &Device) -> Check {
    needs_full_sizes()?;
    const SIDE: usize = 1025;
    // Only the first row is finite, and it is 0 in the first column and 1 in the others.
    let x = from_fn!(dev, [SIDE; 2], |[i, j]| if i > 0 { f32::NEG_INFINITY } else { f32::from(j > 0) }).eval()?;
    let last = |top: Expr<f32, 2>| (&x - top).exp().sum_axis(0).slice(s![-1]).get().map(f64::from);
    close(last(x.max_axis(0).insert_axis(0))?, 1.0, 1e-6)?;
    close(last(x.max_axis(0).insert_axis(1))?, 1f64.exp(), 1e-6)?;
    close(last((&x * 2.0).max_keep(0))?, (-1f64).exp(), 1e-6)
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
