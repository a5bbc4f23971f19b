//! Whole-array reductions: their order, accuracy, identities and treatment of NaN.

use super::prelude::*;

cases! {
    integer_reductions_at_awkward_lengths<i8, u8, i16, u32, i64, usize>;
    float_reductions_at_awkward_lengths<f16, bf16, f32, f64>;
    masks_reduce;
    a_sum_of_float_literals_needs_no_annotation;
    init_enters_once;
    operands_stay_in_order;
    order_holds_when_each_thread_takes_many_turns;
    ties_keep_the_left_struct;
    the_largest_element_reduces;
    an_operator_may_capture_loop_and_index;
    sums_do_not_stall_or_drift;
    variance_does_not_cancel;
    the_first_nan_or_tie_wins;
    a_negative_zero_is_the_lesser<f16, f32, f64>;
    empty_arrays_give_identities_or_errors;
    results_repeat_wherever_buffers_lie;
}

fn first_best<T: Number>(data: &[T], better: fn(&T, &T) -> bool) -> usize {
    (0..data.len()).fold(0, |best, k| if better(&data[k], &data[best]) { k } else { best })
}

fn integer_reductions_at_awkward_lengths<T: Integer + Sample>(dev: &Device) -> Check {
    for len in &LENGTHS[1..] {
        let data = random::<T>(*len as u64, *len);
        let x = vector(dev, &data)?;
        let (sum, product, dot) = gpuarray::eval((x.sum(), (&x | T::one()).product(), x.dot(&x)))?;
        let wide = || data.iter().map(|&x| x.cast::<i64>());
        let expected = (
            wide().fold(0, i64::wrapping_add),
            wide().fold(1i64, |p, x| p.wrapping_mul(x | 1)),
            wide().fold(0i64, |s, x| s.wrapping_add(x.wrapping_mul(x))),
        );
        same((sum.get()?, product.get()?, dot.get()?), (expected.0.cast(), expected.1.cast(), expected.2.cast()))?;
        extremes(&x, &data)?;
    }
    Ok(())
}

fn extremes<T: Number>(x: &Expr<T, 1>, data: &[T]) -> Check {
    let (min, max, argmin, argmax) = gpuarray::eval((x.min(), x.max(), x.argmin(), x.argmax()))?;
    let (low, high) = (first_best(data, T::lt), first_best(data, T::gt));
    same((min.get()?, max.get()?, argmin.get()?, argmax.get()?), (data[low], data[high], low, high))
}

fn float_reductions_at_awkward_lengths<T: Float>(dev: &Device) -> Check {
    let tolerance = 4.0 * T::epsilon().cast::<f64>();
    for len in &LENGTHS[2..] {
        let data = uniform::<T>(*len as u64, *len, 0.25, 1.0);
        let x = vector(dev, &data)?;
        let wide: Vec<f64> = data.iter().map(|x| x.cast()).collect();
        let (n, sum) = (*len as f64, tree_sum(&wide));
        let squares = tree_sum(&wide.iter().map(|x| (x - sum / n).powi(2)).collect::<Vec<_>>());
        let (total, mean, var, std, dot) = gpuarray::eval((x.sum(), x.mean(), x.var(0.0), x.std(1.0), x.dot(&x)))?;
        let expected = [sum, sum / n, squares / n, (squares / (n - 1.0)).sqrt(), squares + sum * sum / n];
        [total, mean, var, std, dot]
            .iter()
            .zip(expected)
            .try_for_each(|(found, expected)| close(found.get()?.cast(), expected, tolerance))?;
        extremes(&x, &data)?;
    }
    same(vector(dev, &[0.5, -4.0, 3.0].map(T::from_f64))?.product().get()?, T::from_f64(-6.0))
}

fn tree_sum(values: &[f64]) -> f64 {
    match values {
        [one] => *one,
        _ => tree_sum(&values[..values.len() / 2]) + tree_sum(&values[values.len() / 2..]),
    }
}

fn a_sum_of_float_literals_needs_no_annotation(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2], &[1.0, 2.0])?;
    same(&*format!("{}", (&x * 2.0).sum().get()?), "6")
}

fn masks_reduce(dev: &Device) -> Check {
    for &len in &LENGTHS[2..] {
        let last = vector(dev, &(0..len).map(|k| k + 1 == len).collect::<Vec<_>>())?;
        let (any, all, count) = gpuarray::eval((last.any(), (!&last).all(), (!&last).count_true()))?;
        same((any.get()?, all.get()?, count.get()?), (true, false, len as u64 - 1))?;
    }
    let set = GpuArray::full(dev, [40], true)?;
    same(((!&set).any().get()?, set.all().get()?, set.sum().get()?, set.product().get()?), (false, true, 40, 1))
}

fn init_enters_once(dev: &Device) -> Check {
    for len in [0, 1, 100_000] {
        let ones = GpuArray::<u32, 1>::ones(dev, [len])?;
        same(ones.reduce(10, func!(|a, b| a + b)).get()?, len as u32 + 10)?;
        same(mapreduce!(|x| x, |left, _| left, 77, &ones).get()?, 77)?;
    }
    Ok(())
}

pub type Matrix = [[u32; 2]; 2];

#[device]
pub fn multiply(a: Matrix, b: Matrix) -> Matrix {
    let mut product = [[0u32; 2]; 2];
    for k in 0..4 {
        let (i, j) = (k / 2, k % 2);
        product[i][j] = a[i][0].wrapping_mul(b[0][j]).wrapping_add(a[i][1].wrapping_mul(b[1][j]));
    }
    product
}

fn operands_stay_in_order(dev: &Device) -> Check {
    for len in LENGTHS.into_iter().chain(unless_light(Some(1_200_007), None)) {
        let seeds = random::<u32>(len as u64, len);
        let x = vector(dev, &seeds)?;
        // These have determinant -1, so that a long product does not decay to zero.
        let init = [[1, 2], [3, 5]];
        let expected = seeds.iter().map(|&s| [[s, 1], [1, 0]]).fold(init, multiply);
        same(mapreduce!(|s| [[s, 1], [1, 0]], multiply, init, &x).get()?, expected)?;
        // The same again with no loop in the operator, so that it is vectorised: composing `x * m + c`.
        let expected = seeds
            .iter()
            .fold((3u32, 1u32), |(m, c), &s| (m.wrapping_mul(s | 1), c.wrapping_mul(s | 1).wrapping_add(s)));
        same(mapreduce!(|s| (s | 1, s), |f, g| (f.0 * g.0, f.1 * g.0 + g.1), (3, 1), &x).get()?, expected)?;
    }
    let grid = from_fn!(dev, [37, 41, 5], |[i, j, k]| (i * 205 + j * 5 + k, i * 205 + j * 5 + k + 1, true));
    same(grid.reduce((0, 0, true), func!(|a, b| (a.0, b.1, a.2 && b.2 && a.1 == b.0))).get()?, (0, 37 * 205, true))
}

fn order_holds_when_each_thread_takes_many_turns(dev: &Device) -> Check {
    needs_full_sizes()?;
    let len: u32 = if is_fast(dev) { 300_000_007 } else { 20_000_003 };
    let steps = from_fn!(dev, [len as usize], |[k]| (k as u32, k as u32 + 1, true));
    same(steps.reduce((0, 0, true), func!(|a, b| (a.0, b.1, a.2 && b.2 && a.1 == b.0))).get()?, (0, len, true))
}

fn ties_keep_the_left_struct(dev: &Device) -> Check {
    let colours: Vec<Rgb> =
        random::<Rgb>(36, 150 * 67).into_iter().map(|p| Rgb { g: (p.g * 50.0).floor(), ..p }).collect();
    let (image, index) =
        (GpuArray::from_slice(dev, [150, 67], &colours)?, GpuArray::<u32, 1>::arange(dev, colours.len())?);
    let found = mapreduce!(
        |p, i| (p, i),
        |a, b| if b.0.g > a.0.g { b } else { a },
        (colours[0], 0u32),
        &image,
        index.reshape([150, 67])
    );
    let at = colours.iter().position(|p| p.g == 49.0).expect("some colour has the top value");
    same(found.get()?, (colours[at], at as u32))?;
    let padded = random::<(u8, u64, u16)>(37, 5003);
    let expected = padded.iter().fold((0, 0, 0), |a, b| (a.0 ^ b.0, a.1.max(b.1), b.2));
    same(vector(dev, &padded)?.reduce((0, 0, 0), func!(|a, b| (a.0 ^ b.0, a.1.max(b.1), b.2))).get()?, expected)
}

fn the_largest_element_reduces(dev: &Device) -> Check {
    let rows = random::<[u32; 256]>(38, 700);
    let xor = func!(|mut a: [u32; 256], b: [u32; 256]| {
        for k in 0..256 {
            a[k] ^= b[k];
        }
        a
    });
    same(
        vector(dev, &rows)?.reduce([1; 256], xor).get()?,
        std::array::from_fn(|k| rows.iter().fold(1, |all, row| all ^ row[k])),
    )
}

fn an_operator_may_capture_loop_and_index(dev: &Device) -> Check {
    let (n, modulus) = (50_021, 1_000_003u64);
    let keys = uniform::<i32>(39, n, -1e6, 1e6);
    let (table, index) = (vector(dev, &keys)?, GpuArray::<usize, 1>::arange(dev, n)?);
    same(index.reduce(0, func!(|a, b| if table[b] < table[a] { b } else { a })).get()?, first_best(&keys, i32::lt))?;
    same(
        mapreduce!(|k| k as u64 + 1, |a, b| a * b % modulus, 1, &index).get()?,
        (1..=n as u64).fold(1, |a, b| a * b % modulus),
    )?;
    let gcd = func!(|mut a: usize, mut b: usize| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    });
    same((&index * 12 + 18).reduce(0, gcd).get()?, 6)
}

fn sums_do_not_stall_or_drift(dev: &Device) -> Check {
    needs_full_sizes()?;
    same(GpuArray::<f32, 1>::ones(dev, [1 << 25])?.sum().get()?, 33_554_432.0)?;
    same(GpuArray::<f16, 1>::ones(dev, [4096])?.sum().get()?, f16::from_f32(4096.0))?;
    same(GpuArray::<u8, 1>::ones(dev, [5000])?.sum().get()?, 5000)?;
    same(GpuArray::full(dev, [99], f16::MAX)?.mean().get()?, f16::MAX)?;
    close(GpuArray::full(dev, [10_000_019], 0.1f32)?.sum().get()?.into(), 10_000_019.0 * f64::from(0.1f32), 4e-7)
}

fn variance_does_not_cancel(dev: &Device) -> Check {
    let far = from_fn!(dev, [300_000], |[k]| 1e7 + (k % 3) as f32);
    close(far.var(0.0).get()?.into(), 2.0 / 3.0, 1e-6)?;
    let var = |data: &[f32], ddof| Ok::<_, Stop>(vector(dev, data)?.var(ddof).get()?);
    same(
        [
            var(&[5.0], 0.0)?,
            var(&[5.0], 1.0)?,
            var(&[1.0, 2.0], 3.0)?,
            var(&[f32::INFINITY], 0.0)?,
            var(&[1.0, f32::INFINITY], 0.0)?,
        ],
        [0.0, f32::NAN, f32::INFINITY, f32::NAN, f32::NAN],
    )?;
    same(vector(dev, &[1e9 + 1.0, 1e9 + 2.0, 1e9 + 3.0f64])?.var(0.0).get()?, 2.0 / 3.0)
}

fn the_first_nan_or_tie_wins(dev: &Device) -> Check {
    let summary = |data: &[f32]| {
        let x = vector(dev, data)?;
        Ok::<_, Stop>((x.min().get()?, x.max().get()?, x.argmin().get()?, x.argmax().get()?))
    };
    let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
    let mut data = uniform::<f32>(40, 50_000, -1.0, 1.0);
    (data[733], data[989], data[49_999]) = (nan, -nan, nan);
    same(summary(&data)?, (nan, nan, 733, 733))?;
    same(summary(&[nan])?, (nan, nan, 0, 0))?;
    same(summary(&[low; 5000])?, (low, low, 0, 0))?;
    same(summary(&[1.0, 0.0, -0.0, 1.0])?.2, 1)?;
    same(GpuArray::from_slice(dev, [2, 3], &[1, 5, 2, 9, 9, 0])?.argmax().get()?, 3)
}

fn empty_arrays_give_identities_or_errors(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::zeros(dev, [0, 3])?;
    same(
        [x.sum(), x.product(), x.mean(), x.var(0.0), x.flatten().dot(x.flatten())].map(|e| e.get()),
        [0.0, 1.0, f32::NAN, f32::NAN, 0.0].map(Ok),
    )?;
    let mask = x.greater(&*vector(dev, &[1.0; 3])?);
    same(
        (mask.try_shape()?, mask.any().get()?, mask.all().get()?, mask.count_true().get()?),
        ([0, 3], false, true, 0),
    )?;
    fails(x.min().get(), &["`min`", "[0, 3]", file!()])?;
    fails(x.argmax().get(), &["`argmax`", "no elements"])
}

fn results_repeat_wherever_buffers_lie(dev: &Device) -> Check {
    let data = uniform::<f32>(41, unless_light(1_000_003, 10_007), -1e3, 1e3);
    let (mut kept, mut results) = (Vec::new(), Vec::new());
    for _ in 0..10 {
        let x = vector(dev, &data)?;
        results.push((x.sum().get()?.to_bits(), x.var(0.0).get()?.to_bits()));
        kept.push(x);
    }
    same(&results, &vec![results[0]; 10])
}

fn a_negative_zero_is_the_lesser<T: Float>(dev: &Device) -> Check {
    const LEN: usize = 1001;
    let [zero, minus_zero] = [0.0, -0.0].map(T::from_f64);
    // Each row has one zero of its own sign at some place, except the last.
    let places = [0, 1, 500, LEN - 1, LEN];
    let rows = |rare: T, usual: T| {
        let row = |place| (0..LEN).map(move |k| if k == place { rare } else { usual });
        GpuArray::from_slice(dev, [places.len(), LEN], &Vec::from_iter(places.into_iter().flat_map(row)))
    };
    let (low, high) = (rows(zero, minus_zero)?, rows(minus_zero, zero)?);
    for (axis, low, high) in [(1, low.clone(), high.clone()), (0, low.t().eval()?, high.t().eval()?)] {
        same(low.max_axis(axis).to_vec()?, vec![zero, zero, zero, zero, minus_zero])?;
        same(high.min_axis(axis).to_vec()?, vec![minus_zero, minus_zero, minus_zero, minus_zero, zero])?;
    }
    same([low.max().get()?, high.min().get()?], [zero, minus_zero])
}
