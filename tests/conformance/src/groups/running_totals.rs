//! What must hold of long sums and products of floats, however their work is split.

use super::prelude::*;

cases! {
    a_running_sum_never_falls_and_stays_level_at_a_zero<f32, f64>;
    so_does_one_along_any_axis;
    a_part_of_a_product_may_overflow<f32, f64>;
    so_may_one_of_complex_numbers_or_along_an_axis;
}

/// Weights of many magnitudes, half of them zero.
fn weights<T: Float>(count: usize) -> Vec<T> {
    let weight = |u: f64| if u < 0.0 { 0.0 } else { u.powi(4) };
    uniform::<f64>(7, count, -1.0, 1.0).into_iter().map(|u| weight(u).cast()).collect()
}

/// Checks sums that lie `gap` apart, in lines of `length`.
fn rise_with<T: Float>(sums: &[T], weights: &[T], [length, gap]: [usize; 2]) -> Check {
    (0..sums.len()).filter(|k| k / gap % length > 0).try_for_each(|k| {
        let (before, after, weight) = (sums[k - gap], sums[k], weights[k]);
        let is_right = if weight.is_zero() { after == before } else { after >= before };
        ensure(is_right, || format!("a weight of {weight} at {k} of {} took {before} to {after}", sums.len()))
    })
}

fn a_running_sum_never_falls_and_stays_level_at_a_zero<T: Float>(dev: &Device) -> Check {
    for len in long_lengths(dev).chain([unless_simulated(dev, 600_011, 2)]).filter(|&len| len > 1) {
        let weights = weights::<T>(len);
        let x = vector(dev, &weights)?;
        rise_with(&x.cumsum(0).to_vec()?, &weights, [len, 1])?;
        let before = x.exclusive_scan(0, T::zero(), func!(|a, b| a + b)).to_vec()?;
        rise_with(&before[1..], &weights, [len, 1])?;
    }
    Ok(())
}

fn so_does_one_along_any_axis(dev: &Device) -> Check {
    let shapes = [[3, 70_001], [70_001, 3], [301, 777], [5003, 40], [2500, 11], [more_on_gpus(dev, 2, 1_200_007), 2]];
    // Rounding can differ only where the totals of parts are cut into parts in their turn, so these have many such places.
    let deep = [[70_001, 40], [12, 1_100_003], [more_on_gpus(dev, 2, 700_001), 13]];
    for [rows, columns] in shapes.into_iter().chain(deep).filter(|[rows, columns]| can_afford(dev, rows * columns)) {
        let weights = weights::<f32>(rows * columns);
        let x = GpuArray::from_slice(dev, [rows, columns], &weights)?;
        rise_with(&x.cumsum(0).to_vec()?, &weights, [rows, columns])?;
        rise_with(&x.cumsum(1).to_vec()?, &weights, [columns, 1])?;
    }
    Ok(())
}

fn a_part_of_a_product_may_overflow<T: Float>(dev: &Device) -> Check {
    let run = |value: f64, count: usize| vec![value.cast::<T>(); count];
    for count in [299, unless_simulated(dev, 40_000, 3000)] {
        let x = vector(dev, &[run(0.0, 1), run(2.0, count)].concat())?;
        same(x.product().get()?, T::zero())?;
        holds(&x.cumprod(0), run(0.0, count + 1))?;
        same(vector(dev, &[run(2.0, count), run(-3.0, 1), run(0.5, count)].concat())?.product().get()?, (-3.0).cast())?;
    }
    // No running product is out of range, but that of the middle alone is.
    let steps = 2 * (T::max_value().log2().cast::<usize>() - 10);
    let factors = [run(0.5, steps / 2), run(2.0, steps), run(0.5, steps), run(2.0, steps)].concat();
    let in_order = factors.iter().scan(T::one(), |product, &x| Some(*product * x).inspect(|next| *product = *next));
    holds(&vector(dev, &factors)?.cumprod(0), in_order)?;
    let product = |data: &[f64]| {
        Ok::<_, Stop>(vector(dev, &data.iter().map(|x| x.cast::<T>()).collect::<Vec<_>>())?.product().get()?)
    };
    let found = [
        product(&[0.0, f64::INFINITY])?,
        product(&[-2.0, f64::INFINITY])?,
        product(&[-0.0, 3.0])?,
        product(&[1e30; 40])?,
    ];
    same(found, [T::nan(), T::neg_infinity(), T::neg_zero(), T::infinity()])
}

fn so_may_one_of_complex_numbers_or_along_an_axis(dev: &Device) -> Check {
    let table = from_fn!(dev, [600, 3], |[i, j]| if i == 0 {
        j as f32
    } else if i < 300 {
        2.0
    } else {
        0.5
    });
    holds(&table.product_axis(0), [0.0, 0.5, 1.0])?;
    holds(&table.t().eval()?.product_axis(1), [0.0, 0.5, 1.0])?;
    let turns = from_fn!(dev, [800], |[k]| Complex::new(0.0f32, if k < 400 { 2.0 } else { 0.5 }));
    ensure(turns.product().get()? == Complex::new(1.0, 0.0), || "800 quarter turns did not give 1".to_owned())
}
