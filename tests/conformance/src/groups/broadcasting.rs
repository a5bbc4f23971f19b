//! Operators on arrays, NumPy's broadcasting, reshapes, and what fuses into one kernel.

use super::prelude::*;

cases! {
    every_operator_works_on_arrays;
    comparisons_and_masks;
    maximum_and_minimum_propagate_nan;
    random_shapes_broadcast_as_numpy_does;
    twelve_operands_of_mixed_types_and_ranks;
    reshapes_of_expressions_keep_row_major_order;
    a_bad_shape_comes_out_where_it_runs_with_its_line;
    alone a_whole_expression_is_one_kernel;
    alone several_outputs_come_from_one_kernel;
    alone evaluating_a_reshaped_array_shares_its_memory;
}

fn every_operator_works_on_arrays(dev: &Device) -> Check {
    let (left, right) = (uniform::<i32>(31, 99, -999.0, 999.0), uniform::<i32>(32, 99, 1.0, 9.0));
    let (a, b) = (vector(dev, &left)?, vector(dev, &right)?);
    let host = || left.iter().zip(&right).map(|(&a, &b)| (a, b));
    holds(&((&a + &b) * (&a - &b) / &b % 1000 + -&a), host().map(|(a, b)| (a + b) * (a - b) / b % 1000 + -a))?;
    holds(&((&a & &b | !&a ^ 5) << &b >> 2u8), host().map(|(a, b)| (a & b | !a ^ 5) << b >> 2u8))?;
    holds(&(100 / &b + (3 - a.clone()) * (1 << &b) + 7 % b), host().map(|(a, b)| 100 / b + (3 - a) * (1 << b) + 7 % b))
}

fn comparisons_and_masks(dev: &Device) -> Check {
    let inputs = [1.0f32, 2.0, 3.0, f32::NAN];
    let x = vector(dev, &inputs)?;
    let all = broadcast!(
        |a, b, c, d, e, f| [a, b, c, d, e, f],
        x.less(2.0),
        x.less_equal(2.0),
        x.greater(2.0),
        x.greater_equal(2.0),
        x.equal(&x),
        x.not_equal(2.0)
    );
    holds(&all, inputs.map(|x| [x < 2.0, x <= 2.0, x > 2.0, x >= 2.0, !x.is_nan(), x != 2.0]))?;
    let mask = !x.less(2.0) & x.is_finite() | false;
    holds(&mask.select(&x, vector(dev, &[-1.0, -2.0])?.reshape([2, 1])), [-1.0, 2.0, 3.0, -1.0, -2.0, 2.0, 3.0, -2.0])
}

fn maximum_and_minimum_propagate_nan(dev: &Device) -> Check {
    let nan = f32::NAN;
    let (a, b) = (vector(dev, &[1.0, nan, 3.0, 4.0])?, vector(dev, &[2.0, 2.0, nan, 0.0])?);
    holds(&a.maximum(&b), [2.0, nan, nan, 4.0])?;
    holds(&a.minimum(&b), [1.0, nan, nan, 0.0])?;
    holds(&broadcast!(|a, b| a.max(b), &a, &b), [2.0, 2.0, 3.0, 4.0])
}

fn random_shapes_broadcast_as_numpy_does(dev: &Device) -> Check {
    let mut rng = fastrand::Rng::with_seed(33);
    for seed in 0..24 {
        let whole: [usize; 4] = std::array::from_fn(|_| [1, 2, 3, 5, 8, 16][rng.usize(..6)]);
        let [a, b] = [(); 2].map(|()| whole.map(|len| if rng.u8(..3) == 0 { 1 } else { len }));
        let (b, whole) = ([1, b[1], b[2], b[3]], [a[0], a[1].max(b[1]), a[2].max(b[2]), a[3].max(b[3])]);
        let (left, right) = (random::<u32>(seed, a.iter().product()), random::<u32>(seed + 99, b.iter().product()));
        let offset = |shape: [usize; 4], k: usize| {
            (0..4).fold(0, |at, axis| {
                at * shape[axis] + k / whole[axis + 1..].iter().product::<usize>() % whole[axis] % shape[axis]
            })
        };
        let expected: Vec<u32> =
            (0..whole.iter().product()).map(|k| left[offset(a, k)].wrapping_sub(right[offset(b, k)])).collect();
        let difference = GpuArray::from_slice(dev, a, &left)? - GpuArray::from_slice(dev, [b[1], b[2], b[3]], &right)?;
        same(difference.try_shape()?, whole)?;
        if seed % 3 == 0 {
            same(difference.sum().get()?, expected.iter().map(|&x| u64::from(x)).sum())?;
        }
        same_for(&difference, &expected, |k| format!("element {k} of {a:?} - {b:?}"))?;
    }
    Ok(())
}

fn twelve_operands_of_mixed_types_and_ranks(dev: &Device) -> Check {
    let (bytes, column, one) =
        (vector(dev, &[1u8, 2, 3, 4])?, vector(dev, &[10i64, 20])?.reshape([2, 1]), GpuArray::full(dev, [], 0.5f32)?);
    let found = broadcast!(
        |a, b, c, d, e, f, g, h, i, j, k, l| (a as i64 + b + (c * d) as i64, e && f, g.0 + h[1], i + j + k + l),
        &bytes,
        &column,
        &one,
        4.0,
        true,
        bytes.less(3),
        (1u16, false),
        [5u16, 6],
        &bytes,
        bytes.clone(),
        &bytes * 2,
        1
    );
    holds(&found, (0..8u8).map(|k| (i64::from(k % 4 + 1 + (k / 4 + 1) * 10 + 2), k % 4 < 2, 7, (k % 4 + 1) * 4 + 1)))
}

fn reshapes_of_expressions_keep_row_major_order(dev: &Device) -> Check {
    let (rows, columns) = (GpuArray::<i32, 1>::arange(dev, 4)?, GpuArray::<i32, 1>::arange(dev, 6)?);
    let table = rows.reshape([4, 1]) * 6 + &columns;
    holds(&table.reshape([2, 2, 3, 2]), 0..24)?;
    holds(&table.flatten(), 0..24)?;
    holds(&(table.reshape([6, 4]) - &rows), (0..24).map(|k| k - k % 4))?;
    holds(&(&table + table.reshape([3, 8]).reshape([4, 6])), (0..24).map(|k| 2 * k))?;
    holds(&(from_fn!(dev, [2, 3], |[i, j]| (i * 3 + j) as i32).flatten() + &columns), (0..6).map(|k| 2 * k))
}

fn a_bad_shape_comes_out_where_it_runs_with_its_line(dev: &Device) -> Check {
    let (a, b) = (GpuArray::<f32, 2>::zeros(dev, [3, 4])?, GpuArray::<f32, 1>::zeros(dev, [5])?);
    let (bad, line) = (&a + &b, line!());
    let message = format!("cannot broadcast [3, 4] with [5] ({}:{line}): axis 1 has lengths 4 and 5", file!());
    fails(bad.try_shape(), &[&message])?;
    fails((bad.exp() * 2.0).flatten().sum().get(), &[&message])?;
    fails(from_fn!(dev, [2], |[i]| bad[[i, i]]).eval(), &[&message])?;
    fails(broadcast!(|a, b| a + b, &a, &b).eval(), &[&format!("{}:{}", file!(), line!())])?;
    fails(a.reshape([5, 2]).to_vec(), &["cannot reshape [3, 4] into [5, 2]", file!()])?;
    fails(a.flatten().dot(&b).get(), &["[12] and [5]"])
}

/// The launches that `work` makes.
fn launches<R>(dev: &Device, work: impl FnOnce() -> gpuarray::Result<R>) -> Check<(u64, R)> {
    let before = dev.stats().launches;
    let result = work()?;
    Ok((dev.stats().launches - before, result))
}

fn a_whole_expression_is_one_kernel(dev: &Device) -> Check {
    let x = GpuArray::<f32, 1>::arange(dev, 100)?;
    let ramp = from_fn!(dev, [10, 100], |[i, _]| i as f32);
    let (built, fused) = launches(dev, || Ok(broadcast!(|a, b| a * b, (&x + 1.0).abs(), ramp).maximum(1.0)))?;
    let (run, total) = launches(dev, || fused.sum().get())?;
    same((built, run, total), (0, 1, 45.0 * 5050.0 + 100.0))
}

fn several_outputs_come_from_one_kernel(dev: &Device) -> Check {
    let x = GpuArray::<i32, 1>::arange(dev, 1001)?;
    let (half, odd) = broadcast!(|x| (x / 2, x % 2 == 1), &x).unzip();
    let (count, (half, odd, next)) = launches(dev, || gpuarray::eval((half, &odd, &x + 1)))?;
    same(count, 1)?;
    holds(&broadcast!(|a, b, c| (a, b, c), half, odd, next), (0..1001).map(|x| (x / 2, x % 2 == 1, x + 1)))?;
    let (count, (least, most, at)) = launches(dev, || gpuarray::eval((x.min(), x.max(), (-&x).argmin())))?;
    same((count, least.get()?, most.get()?, at.get()?), (1, 0, 1000, 1000))
}

fn evaluating_a_reshaped_array_shares_its_memory(dev: &Device) -> Check {
    let x = GpuArray::<u8, 1>::arange(dev, 200)?;
    let before = dev.stats();
    let square = x.reshape([10, 20]).eval()?;
    same((dev.stats(), square.shape()), (before, [10, 20]))
}
