//! Sorting, and searching what is sorted.

use std::cmp::Ordering;

use super::prelude::*;

cases! {
    any_numbers_of_any_length_are_sorted_stably<u8, i16, i32, u64, bf16, f32, f64>;
    zeros_are_equal_and_every_nan_is_last;
    lines_of_any_shape_along_any_axis;
    equal_keys_and_ordered_keys;
    top_k_is_greatest_first_with_nan_last;
    searchsorted_finds_the_first_place;
    empty_arrays_bad_axes_and_faults;
    alone a_sort_takes_one_more_copy;
    alone a_sort_counts_all_its_memory;
}

/// The one order: NaN is last either way.
fn order<T: Number>(a: T, b: T, descending: bool) -> Ordering {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let by_value = a.partial_cmp(&b).map(|order| if descending { order.reverse() } else { order });
    by_value.unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

pub fn sorting<T: Number>(row: &[T], descending: bool) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..row.len()).collect();
    indices.sort_by(|&a, &b| order(row[a], row[b], descending));
    indices
}

/// Checks each row's indices, and that its sorted elements have the very bits that those give.
fn rows_are_sorted<T: Number>(rows: &Expr<T, 2>, sorted: Expr<T, 2>, indices: Expr<usize, 2>) -> Check {
    let (data, [_, len]) = (rows.to_vec()?, rows.try_shape()?);
    let expected: Vec<usize> = data.chunks(len.max(1)).flat_map(|row| sorting(row, false)).collect();
    equal(&indices.to_vec()?, &expected)?;
    let picked: Vec<T> = expected.iter().enumerate().map(|(k, &index)| data[k / len * len + index]).collect();
    let bytes = |values: &Expr<T, 1>| values.reinterpret::<u8>().to_vec();
    equal(&bytes(&*sorted.flatten().eval()?)?, &bytes(&*vector(rows.context(), &picked)?)?)
}

fn any_numbers_of_any_length_are_sorted_stably<T: Number + Sample>(dev: &Device) -> Check {
    for len in long_lengths(dev).filter(|&len| len < 1 << 20) {
        let data: Vec<T> = random(len as u64, len.saturating_sub(40)).into_iter().chain(values()).take(len).collect();
        let x = GpuArray::from_slice(dev, [1, len], &data)?;
        within(rows_are_sorted(&x, x.sort(1), x.argsort(1)), || format!("length {len}"))?;
    }
    Ok(())
}

fn zeros_are_equal_and_every_nan_is_last(dev: &Device) -> Check {
    holds(&vector(dev, &[0.0f32, -0.0, 0.0])?.argsort(0), [0, 1, 2])?;
    for len in [6, 129, 20_000] {
        let data: Vec<f32> =
            (0..len).map(|k| [-f32::NAN, 0.0, f32::from_bits(0x7f80_0001), -0.0, f32::INFINITY, -1.0][k % 6]).collect();
        let x = GpuArray::from_slice(dev, [1, len], &data)?;
        rows_are_sorted(&x, x.sort(1), x.argsort(1))?;
    }
    Ok(())
}

fn lines_of_any_shape_along_any_axis(dev: &Device) -> Check {
    for len in [1, 2, 7, 16, 17, 100, 2048, 2049, 4096, 4097, 9001] {
        let shape = [unless_light(30_000, 3000) / len + 1, len];
        let x = (GpuArray::from_slice(dev, shape, &noise::<i32>(1, shape[0] * len))? >> 20).eval()?;
        within(rows_are_sorted(&x, x.sort(1), x.argsort(1)), || format!("{shape:?}"))?;
    }
    let x = GpuArray::from_slice(dev, [50, 7, 3], &noise::<i32>(2, 1050))?;
    let rows = |of: &Expr<i32, 3>| of.permute([0, 2, 1]).reshape([150, 7]);
    rows_are_sorted(&rows(&x), rows(&x.sort(1)), x.argsort(1).permute([0, 2, 1]).reshape([150, 7]))?;
    let fused = x.reshape([2, 525]).slice(s![.., 1..;-1]) % 9;
    rows_are_sorted(&fused, fused.sort(1), fused.argsort(1))
}

fn equal_keys_and_ordered_keys(dev: &Device) -> Check {
    let len = unless_simulated(dev, 32_000, 5000);
    equal(&GpuArray::<f32, 1>::zeros(dev, [len])?.argsort(0).to_vec()?, &(0..len).collect::<Vec<_>>())?;
    let len = if is_fast(dev) { 9_000_011 } else { unless_simulated(dev, 70_001, 5001) };
    let x = GpuArray::<i32, 1>::arange(dev, len)?;
    same(x.slice(s![..;-1]).sort(0).equal(&x).all().get()?, true)?;
    same((&x / 3).argsort(0).cast::<i32>().equal(&x).all().get()?, true)
}

fn top_k_is_greatest_first_with_nan_last(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [5, 2], &[1.0, 0.0, f32::NAN, -0.0, 7.0, -3.0, 7.0, 0.0, -2.0, f32::NAN])?;
    let (values, indices) = gpuarray::eval(x.top_k(0, 5))?;
    holds(&values, [7.0, 0.0, 7.0, -0.0, 1.0, 0.0, -2.0, -3.0, f32::NAN, f32::NAN])?;
    holds(&indices, [2, 0, 3, 1, 0, 3, 4, 2, 1, 4])?;
    let data = [&[i16::MIN, i16::MAX][..], &noise::<i16>(3, unless_simulated(dev, 30_000, 5000))].concat();
    let (values, indices) = vector(dev, &data)?.top_k(0, 100);
    let expected = &sorting(&data, true)[..100];
    equal(&indices.to_vec()?, expected)?;
    holds(&values, expected.iter().map(|&k| data[k]))?;
    same(x.top_k(1, 0).0.eval()?.shape(), [5, 0])?;
    fails_here(x.top_k(1, 3).1.eval(), &["the top 3", "has 2 elements"])
}

fn searchsorted_finds_the_first_place(dev: &Device) -> Check {
    let sorted = vector(dev, &[-1.0f32, -0.0, 0.0, 2.0, 2.0, f32::INFINITY, f32::NAN, f32::NAN])?;
    let values = GpuArray::from_slice(dev, [2, 3], &[-5.0, 0.0, 2.0, 2.5, f32::INFINITY, f32::NAN])?;
    holds(&sorted.searchsorted(&values), [0, 1, 3, 5, 5, 6])?;
    same(sorted.slice(s![..3]).searchsorted(9.0).get()?, 3)?;
    holds(&sorted.slice(s![..0]).searchsorted(&values), [0; 6])?;
    let thirds = GpuArray::<u32, 1>::arange(dev, 1000)? / 3;
    holds(&thirds.searchsorted(GpuArray::arange(dev, 400)?), (0..400).map(|k| 1000.min(3 * k)))
}

fn empty_arrays_bad_axes_and_faults(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::zeros(dev, [0, 3])?;
    same([x.sort(0).eval()?.shape(), x.argsort(1).eval()?.shape()], [[0, 3]; 2])?;
    fails_here(x.argsort(2).eval(), &["`argsort` along axis 2"])?;
    let failed = 1 / GpuArray::<i32, 1>::arange(dev, unless_simulated(dev, 20_000, 5000))?;
    fails(failed.sort(0).to_vec(), &["divide by zero"])?;
    fails(failed.top_k(0, 5).0.to_vec(), &["divide by zero"])
}

fn a_sort_takes_one_more_copy(dev: &Device) -> Check {
    let len = unless_simulated(dev, 1 << 18, 1 << 13);
    let (x, copy) = (vector(dev, &noise::<i32>(4, len))?, 4 * len);
    launches(dev, 2 * copy + copy / 16, || (&x + 1).sort(0).eval())?;
    launches(dev, 5 * copy + copy / 16, || (&x + 1).argsort(0).eval()).map(drop)
}

fn a_sort_counts_all_its_memory(dev: &Device) -> Check {
    let len = unless_simulated(dev, 1 << 22, 1 << 13);
    let x = vector(dev, &noise::<u8>(5, len))?;
    launches(dev, 3 * len, || x.sort(0).eval())?;
    // The result alone would fit.
    match launches(dev, len + len / 4, || x.sort(0).eval()) {
        Err(Stop::OutOfMemory(_)) => Ok(()),
        // One pass can go straight from the input to the result.
        outcome => ensure(!interprets(dev) && outcome.is_ok(), || "its copy was not counted".to_owned()),
    }
}
