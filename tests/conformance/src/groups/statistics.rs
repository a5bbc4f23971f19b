//! Reductions along several axes, those that pass over NaN, and sums of products.

use super::prelude::*;

cases! {
    several_axes_reduce_as_one;
    several_axes_keep_their_order;
    nan_is_passed_over<bf16, f32, f64>;
    nan_is_passed_over_in_long_rows;
    tensor_products;
    covariance_and_correlation;
    bad_axes_are_refused;
}

fn several_axes_reduce_as_one(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [5, 3, 70, 2], &uniform::<i16>(1, 2100, -40.0, 40.0))?;
    let (rows, floats) = (x.permute([1, 3, 0, 2]).reshape([3, 2, 350]).eval()?, x.cast::<f32>());
    holds(&x.sum_axes([0, 2]), rows.sum_axis(2).to_vec()?)?;
    holds(&x.argmax_axes([2, 0]), rows.argmax_axis(2).to_vec()?)?;
    holds(&floats.argmin_axes([0, 2]), rows.argmin_axis(2).to_vec()?)?;
    holds(&x.greater(0).count_true_axes([0, 1, 2, 3]), x.greater(0).count_true().to_vec()?)?;
    let ratios = floats.var_axes([0, 2], 1.0) / rows.cast::<f32>().var_axis(2, 1.0);
    ratios.to_vec()?.into_iter().try_for_each(|ratio| close(ratio.into(), 1.0, 1e-5))?;
    holds(&floats.slice(s![..0, .., .., 0]).mean_axes([0, 2]), [f32::NAN; 3])
}

fn several_axes_keep_their_order(dev: &Device) -> Check {
    let digits = from_fn!(dev, [2, 2, 2], |[i, j, k]| (1 + 4 * i + 2 * j + k, 10));
    holds(&digits.reduce_axes([2, 0], (9, 10), func!(|a, b| (a.0 * b.1 + b.0, a.1 * b.1))).unzip().0, [91_256, 93_478])
}

fn nan_is_passed_over<T: Float>(dev: &Device) -> Check {
    let (nan, as_t) = (f64::NAN, |row: [f64; 3]| row.map(T::from_f64));
    let rows = [[nan, 1.0, 5.0], [nan; 3], [nan, -2.0, nan]].map(as_t);
    let x = GpuArray::from_slice(dev, [3, 3], rows.as_flattened())?;
    holds(&x.nansum_axis(1), as_t([6.0, 0.0, -2.0]))?;
    holds(&x.nanmean_axis(1), as_t([3.0, nan, -2.0]))?;
    holds(&x.nanvar_axis(1, 1.0), as_t([8.0, nan, nan]))?;
    holds(&x.nanstd_keep(1, 0.0), as_t([2.0, nan, 0.0]))?;
    holds(&x.nanmin_axis(0), as_t([nan, -2.0, 5.0]))?;
    holds(&x.nanmax(), [T::from_f64(5.0)])?;
    holds(&x.slice(s![.., ..0]).nansum_axis(1), as_t([0.0; 3]))?;
    fails_here(x.slice(s![.., ..0]).nanmax().get(), &["no elements"])
}

fn nan_is_passed_over_in_long_rows(dev: &Device) -> Check {
    let len = unless_simulated(dev, 300_000, 9000);
    let x = from_fn!(dev, [len], |[k]| if k < len / 3 || k % 3 == 0 { f32::NAN } else { 1e6 + (k % 3) as f32 });
    close(x.nanmean().get()?.into(), 1e6 + 1.5, 1e-6)?;
    close(x.nanvar(0.0).get()?.into(), 0.25, 1e-4)?;
    holds(&(x.nanmax() - x.nanmin()), [1.0])
}

fn tensor_products(dev: &Device) -> Check {
    let [a, b] = [1, 2].map(|seed| GpuArray::from_slice(dev, [5, 6, 7], &uniform::<i32>(seed, 210, -9.0, 9.0)));
    let (a, b) = (a?, b?.permute([2, 1, 0]));
    let expected = (a.insert_axis(2) * b.permute([2, 1, 0]).insert_axis(1)).sum_axes([0, 3]).cast::<i32>();
    holds(&a.tensordot(&b, [2, 0], [0, 2]), expected.to_vec()?)?;
    same(a.tensordot(&b, [], []).eval()?.shape(), [5, 6, 7, 7, 6, 5])?;
    holds(&a.tensordot(&a, [0, 1, 2], [0, 1, 2]), a.flatten().dot(a.flatten()).cast::<i32>().to_vec()?)?;
    fails_here(a.tensordot(&b, [0], [0]).eval(), &["lengths must match"])
}

fn covariance_and_correlation(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [3, 3], &[1e6f32, 1e6 + 2.0, 1e6 + 4.0, 3.0, 0.0, -3.0, 5.0, 5.0, 5.0])?;
    holds(&(x.cov(1.0) + 0.0), [4.0, -6.0, 0.0, -6.0, 9.0, 0.0, 0.0, 0.0, 0.0])?;
    let correlations = x.corrcoef().to_vec()?;
    close(correlations[1].into(), -1.0, 1e-6)?;
    ensure(correlations[1] >= -1.0 && correlations[2].is_nan(), || format!("found {correlations:?}"))?;
    holds(&x.slice(s![..1, ..1]).cov(1.0), [f32::NAN])?;
    holds(&x.slice(s![..0, ..]).corrcoef(), [])
}

fn bad_axes_are_refused(dev: &Device) -> Check {
    let x = GpuArray::<f32, 3>::zeros(dev, [2, 0, 4])?;
    fails_here(x.sum_axes([0, 0]).eval(), &["axis 0 is named twice"])?;
    fails_here(x.sum_axes([0, 3]).eval(), &["axis 3"])?;
    fails_here(x.max_axes([0, 1]).eval(), &["along axes [0, 1]", "no elements"])
}
