//! Medians, quantiles, and the greatest few.

use gpuarray::{Edge, iterate};

use super::prelude::*;

cases! {
    rows_of_any_length<f32, f64>;
    halves_and_awkward_values<f16, bf16, f32, f64>;
    along_any_axes;
    a_median_filter;
    the_greatest_few_of_long_rows<u8, i64, f32>;
    selection_runs_inside_a_loop;
    empty_rows_and_bad_quantiles;
    alone a_long_row_is_neither_sorted_nor_stored;
}

fn quantile<T: Float>(row: &[T], q: f64) -> f64 {
    let mut sorted: Vec<f64> = row.iter().map(|x| x.cast()).collect();
    if sorted.iter().any(|x| x.is_nan()) {
        return f64::NAN;
    }
    sorted.sort_by(f64::total_cmp);
    let place = q * (sorted.len() - 1) as f64;
    let [low, high] = [place.floor(), place.ceil()].map(|rank| sorted[rank as usize]);
    if low == high { low } else { low * (1.0 - place.fract()) + high * place.fract() }
}

/// Checks the quantile `q` of each row of `len`, or its median.
fn rows_have<T: Float>(dev: &Device, data: &[T], len: usize, q: Option<f64>) -> Check {
    let x = GpuArray::from_slice(dev, [data.len() / len, len], data)?;
    let found = q.map_or_else(|| x.median_axis(1), |q| x.quantile_axis(1, q)).to_vec()?;
    found.into_iter().zip(data.chunks(len)).try_for_each(|(found, row)| {
        let (found, expected) = (found.cast::<f64>(), quantile(row, q.unwrap_or(0.5)));
        let is_near = (found - expected).abs() <= 4.0 * T::epsilon().cast::<f64>() * expected.abs();
        let is_right = found == expected || is_near && expected.is_finite() || found.is_nan() && expected.is_nan();
        ensure(is_right, || format!("found {found}, expected {expected}, for {q:?} of rows of {len}"))
    })
}

fn rows_of_any_length<T: Float>(dev: &Device) -> Check {
    let longest = if is_fast(dev) { 3_000_001 } else { 140_001 };
    for [rows, len] in [[1, 1], [3, 2], [300, 9], [257, 12], [5, 1000], [17, 4100], [2, longest]] {
        let mut data = uniform::<T>(len as u64, rows * len, 1.0, 1000.0);
        data[len..].iter_mut().take(len).for_each(|x| *x = -x.round());
        data.iter_mut().skip(2 * len).take(1).for_each(|x| *x = -T::nan());
        if can_afford(dev, data.len()) {
            [None, Some(0.0), Some(0.3), Some(1.0)].into_iter().try_for_each(|q| rows_have(dev, &data, len, q))?;
        }
    }
    Ok(())
}

fn halves_and_awkward_values<T: Float>(dev: &Device) -> Check {
    let [zero, one, most, infinity] = [T::zero(), T::one(), T::max_value(), T::infinity()];
    let pairs = [
        [-most, most],
        [most, most],
        [infinity, infinity],
        [one, infinity],
        [-infinity, one],
        [-zero, zero],
        [-one, most],
    ];
    for (copies, len) in [(40, 2), (1, 2), (1, 10_000)].into_iter().filter(|&(_, len)| can_afford(dev, 7 * len)) {
        let data: Vec<T> = pairs.iter().flat_map(|pair| pair.repeat(len / 2)).collect();
        rows_have(dev, &data.repeat(copies), len, None)?;
    }
    Ok(())
}

fn along_any_axes(dev: &Device) -> Check {
    for shape in [[3, 4, 5], [3, 300, 2], [70, 16, 71]].into_iter().filter(|it| can_afford(dev, it.iter().product())) {
        let x = GpuArray::from_slice(dev, shape, &uniform::<f32>(1, shape.iter().product(), 0.0, 1e6))?.floor();
        let rows = x.permute([1, 0, 2]).to_vec()?;
        holds(&x.median_axes([2, 0]), rows.chunks(shape[0] * shape[2]).map(|row| quantile(row, 0.5) as f32))?;
        holds(&x.median(), [quantile(&rows, 0.5) as f32])?;
        holds(&(x.quantile_keep(1, 1.0) - x.max_keep(1)).abs().max(), [0.0])?;
    }
    Ok(())
}

fn a_median_filter(dev: &Device) -> Check {
    let [h, w] = if is_fast(dev) { [515, 1024] } else { [19, 24] };
    let data = uniform::<f32>(1, h * w, 0.0, 1.0);
    let windows = GpuArray::from_slice(dev, [h, w], &data)?.pad([(1, 1); 2], Edge::Wrap).windows(0, 3).windows(1, 3);
    let near = |k: usize, tap: usize| data[(k / w + h + tap / 3 - 1) % h * w + (k % w + w + tap % 3 - 1) % w];
    let expected: Vec<f32> =
        (0..h * w).map(|k| quantile(&Vec::from_iter((0..9).map(|tap| near(k, tap))), 0.5) as f32).collect();
    equal(&windows.median_axes([2, 3]).to_vec()?, &expected)?;
    equal(&windows.reshape([h, w, 9]).median_axis(2).to_vec()?, &expected)
}

fn the_greatest_few_of_long_rows<T: Number + Sample>(dev: &Device) -> Check {
    let longest = if is_fast(dev) { 3_000_001 } else { 70_001 };
    for (rows, len, k) in [(1, longest, 100), (9, 1003, 5), (3, 4096, 1)].into_iter().filter(|it| can_afford(dev, it.1))
    {
        let mut data: Vec<T> = random(k as u64, rows * len);
        // One row rises to its last element, and one has hardly any numbers.
        data.iter_mut().skip(len).take(len).zip(0..).for_each(|(x, k)| *x = k.cast());
        data.iter_mut().skip(2 * len + 3).take(len - 3).for_each(|x| *x = f64::NAN.cast());
        let greatest = |row: &[T]| super::sorts::sorting(row, true).into_iter().take(k);
        let (x, expected) =
            (GpuArray::from_slice(dev, [rows, len], &data)?, Vec::from_iter(data.chunks(len).flat_map(greatest)));
        let (values, places) = gpuarray::eval(x.top_k(1, k))?;
        equal(&places.to_vec()?, &expected)?;
        holds(&values, expected.iter().enumerate().map(|(at, place)| data[at / k * len + place]))?;
        equal(&x.t().eval()?.top_k(0, k).1.t().to_vec()?, &expected)?;
    }
    Ok(())
}

fn selection_runs_inside_a_loop(dev: &Device) -> Check {
    needs_full_sizes()?;
    let mut x = GpuArray::<f32, 1>::arange(dev, 70_001)?;
    iterate(3, &mut x, |_, x| x.assign(&*x + x.median() - x.top_k(0, 2).0.min()))?;
    holds(&x.slice(s![..2]), [-104_997.0, -104_996.0])
}

fn empty_rows_and_bad_quantiles(dev: &Device) -> Check {
    let empty = GpuArray::<f32, 2>::zeros(dev, [2, 0])?;
    holds(&empty.median_axis(1), [f32::NAN; 2])?;
    holds(&empty.quantile_axis(0, 0.2), [])?;
    [-0.1, 1.000_001, f64::NAN].into_iter().try_for_each(|q| fails_here(empty.quantile(q).get(), &["from 0 to 1"]))?;
    let len = unless_simulated(dev, 70_000, 100);
    fails(from_fn!(dev, [len], |[k]| (1 / (k % 90)) as f32).median().get(), &["divide by zero"])
}

fn a_long_row_is_neither_sorted_nor_stored(dev: &Device) -> Check {
    needs_full_sizes()?;
    let x = GpuArray::<f32, 1>::arange(dev, 1 << 22)?;
    same(launches(dev, 4 << 20, || x.median().get())?.1, 2_097_151.5)?;
    same(launches(dev, 4 << 20, || x.top_k(0, 2).1.to_vec())?.1, vec![(1 << 22) - 1, (1 << 22) - 2])
}
