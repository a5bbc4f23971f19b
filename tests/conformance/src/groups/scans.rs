//! Running sums, products and scans.

use std::fmt::Debug;

use super::prelude::*;

cases! {
    running_sums_of_any_length<i32, u8>;
    an_operator_need_only_be_associative;
    init_enters_each_result_once;
    lines_of_any_shape_along_any_axis;
    a_few_columns_are_scanned_side_by_side;
    float_sums_are_accurate;
    float_sums_repeat;
    floats_that_cancel_in_order_do_not_overflow;
    products_halves_bools_and_complex_numbers;
    large_elements_and_operators_with_loops;
    a_view_is_scanned_as_its_copy;
    only_real_neighbours_are_combined;
    empty_arrays_and_bad_axes;
    alone the_input_is_not_stored;
}

/// The scan of each line of `length` elements that lie `inner` apart.
fn scanned<T: Copy>(data: &[T], [length, inner]: [usize; 2], op: impl Fn(T, T) -> T) -> Vec<T> {
    let mut all = data.to_vec();
    (0..all.len()).filter(|k| k / inner % length > 0).for_each(|k| all[k] = op(all[k - inner], all[k]));
    all
}

fn running_sums_of_any_length<T: Integer>(dev: &Device) -> Check {
    for len in long_lengths(dev) {
        let data = noise::<T>(1, len);
        let expected = scanned(&data.iter().map(|x| x.cast::<T::Sum>()).collect::<Vec<_>>(), [len, 1], |a, b| a + b);
        within(equal(&vector(dev, &data)?.cumsum(0).to_vec()?, &expected), || format!("length {len}"))?;
    }
    Ok(())
}

/// `x -> a x + b`, which compose in only one order.
type Map = (u32, u32);

#[device]
fn then(first: Map, second: Map) -> Map {
    (first.0.wrapping_mul(second.0), first.1.wrapping_mul(second.0).wrapping_add(second.1))
}

fn maps(count: usize) -> Vec<Map> {
    noise::<u64>(2, count).into_iter().map(|bits| (bits as u32 | 1, (bits >> 32) as u32)).collect()
}

fn an_operator_need_only_be_associative(dev: &Device) -> Check {
    for len in long_lengths(dev) {
        let data = maps(len);
        within(equal(&vector(dev, &data)?.scan(0, func!(then)).to_vec()?, &scanned(&data, [len, 1], then)), || {
            format!("length {len}")
        })?;
    }
    Ok(())
}

fn exclusive(data: &[Map], [length, inner]: [usize; 2], init: Map) -> Vec<Map> {
    let inclusive = scanned(data, [length, inner], then);
    (0..data.len())
        .map(|k| if (k / inner).is_multiple_of(length) { init } else { then(init, inclusive[k - inner]) })
        .collect()
}

fn init_enters_each_result_once(dev: &Device) -> Check {
    holds(&GpuArray::<u16, 1>::ones(dev, [513])?.exclusive_scan(0, 1, func!(|a, b| a + b)), 1..=513)?;
    for len in long_lengths(dev) {
        let data = maps(len);
        let found = vector(dev, &data)?.exclusive_scan(0, (3, 7), func!(then)).to_vec()?;
        within(equal(&found, &exclusive(&data, [len, 1], (3, 7))), || format!("length {len}"))?;
    }
    Ok(())
}

/// Checks the inclusive and the exclusive scan of maps of this shape.
fn composes_along_the_middle_axis(dev: &Device, shape @ [outer, length, inner]: [usize; 3]) -> Check {
    let data = maps(outer * length * inner);
    let x = GpuArray::from_slice(dev, shape, &data)?;
    within(equal(&x.scan(1, func!(then)).to_vec()?, &scanned(&data, [length, inner], then)), || format!("{shape:?}"))?;
    let found = x.exclusive_scan(1, (3, 7), func!(then)).to_vec()?;
    within(equal(&found, &exclusive(&data, [length, inner], (3, 7))), || format!("{shape:?}, exclusive"))
}

fn lines_of_any_shape_along_any_axis(dev: &Device) -> Check {
    let mut shapes = vec![[1, 1025, 2], [3, 20_011, 5], [2, 300, 257], [7, 1, 9], [40, 256, 3]];
    shapes.extend(
        [1, 2, 3, 5, 31, 64, 100, 512, 1000, 4096, 4099, 20_001].map(|length| [50_000 / length + 1, length, 1]),
    );
    if is_fast(dev) {
        shapes.extend([[5, 131_072, 1], [7, 300_007, 1], [2, 4_500_001, 1]]);
    }
    shapes.into_iter().try_for_each(|shape| composes_along_the_middle_axis(dev, shape))
}

fn a_few_columns_are_scanned_side_by_side(dev: &Device) -> Check {
    let length = if is_fast(dev) { 200_003 } else { unless_simulated(dev, 9001, 301) };
    let batches = [[3, length, 3], [length / 100, 100, 5], [length / 9, 1, 4], [7, length / 7, 16]];
    let alone = [2, 7, 9, 13, 16, 17].map(|columns| [1, length, columns]);
    alone.into_iter().chain(batches).try_for_each(|shape| composes_along_the_middle_axis(dev, shape))?;
    let (bytes, triples) = (noise::<u8>(8, 5 * length), random::<[u16; 3]>(9, 6 * length));
    let found = GpuArray::from_slice(dev, [length, 5], &bytes)?.scan(0, func!(|a, b| a ^ b)).to_vec()?;
    equal(&found, &scanned(&bytes, [length, 5], |a, b| a ^ b))?;
    let found = GpuArray::from_slice(dev, [length, 6], &triples)?.scan(0, func!(add_each)).to_vec()?;
    equal(&found, &scanned(&triples, [length, 6], add_each))?;
    let pairs = random::<(u64, u64)>(10, 11 * length);
    let op = func!(|a: (u64, u64), b: (u64, u64)| (a.0 ^ b.0, a.1.max(b.1)));
    let found = GpuArray::from_slice(dev, [length, 11], &pairs)?.scan(0, op).to_vec()?;
    equal(&found, &scanned(&pairs, [length, 11], |a, b| (a.0 ^ b.0, a.1.max(b.1))))?;
    // Sums of so few small whole numbers are exact.
    let data = Vec::from_iter(noise::<u8>(7, 7 * length).into_iter().map(|x| f32::from(x % 16)));
    let x = GpuArray::from_slice(dev, [length, 7], &data)?;
    is_scanned_as_its_copy(&x.slice(s![.., 1..]), 0)?;
    is_scanned_as_its_copy(&(x.slice(s![..;-1, ..4]) + x.slice(s![0, 3..])), 0)?;
    is_scanned_as_its_copy(&x.flatten().slice(s![1..=5 * length]).reshape([length, 5]), 0)
}

fn floats_that_cancel_in_order_do_not_overflow(dev: &Device) -> Check {
    let alternating = |even: f32, odd: f32| [even, odd].repeat(5000);
    let (factors, terms) = (vector(dev, &alternating(2.0, 0.5))?, vector(dev, &alternating(3e38, -3e38))?);
    equal(&factors.cumprod(0).to_vec()?, &alternating(2.0, 1.0))?;
    equal(&terms.cumsum(0).to_vec()?, &alternating(3e38, 0.0))?;
    same([factors.reduce(1.0, func!(|a, b| a * b)).get()?, terms.reduce(0.0, func!(|a, b| a + b)).get()?], [1.0, 0.0])
}

fn float_sums_are_accurate(dev: &Device) -> Check {
    needs_full_sizes()?;
    let len = if is_fast(dev) { 1 << 25 } else { 1 << 21 };
    let tenths = GpuArray::full(dev, [len], 0.1f32)?;
    for (sums, lines) in [(tenths.cumsum(0), 1), (tenths.reshape([len / 2, 2]).cumsum(0).flatten(), 2)] {
        let found = sums.slice(s![..;4099]).to_vec()?;
        found
            .iter()
            .enumerate()
            .try_for_each(|(k, &sum)| close(sum.into(), f64::from(0.1f32) * (k * 4099 / lines + 1) as f64, 4e-6))?;
    }
    Ok(())
}

fn float_sums_repeat(dev: &Device) -> Check {
    let (len, runs) = if is_fast(dev) { (1 << 24, 100) } else { (1 << 17, 3) };
    let x = vector(dev, &uniform::<f32>(3, len, -1.0, 1.0))?;
    let first = x.cumsum(0).eval()?;
    (0..runs).try_for_each(|_| same(x.cumsum(0).equal(&first).all().get()?, true))
}

fn products_halves_bools_and_complex_numbers(dev: &Device) -> Check {
    holds(&vector(dev, &[-2i8, 100, 100, 100, 100, 100])?.cumprod(0), (0..6).map(|k| -2 * 100i64.pow(k)))?;
    holds(&GpuArray::<f16, 1>::ones(dev, [4096])?.cumsum(0), (1..=4096).map(|k| f16::from_f32(k as f32)))?;
    holds(&vector(dev, &[true, false, true])?.cumsum(0), [1, 1, 2])?;
    let turns = GpuArray::full(dev, [3], Complex::new(1.0f32, 1.0))?;
    holds(&turns.cumprod(0), [(1.0, 1.0), (0.0, 2.0), (-2.0, 2.0)].map(|(re, im)| Complex::new(re, im)))
}

#[device]
fn add_each<const K: usize>(a: [u16; K], b: [u16; K]) -> [u16; K] {
    let mut sum = a;
    for k in 0..K {
        sum[k] = sum[k].wrapping_add(b[k]);
    }
    sum
}

fn large_elements_and_operators_with_loops(dev: &Device) -> Check {
    let (small, large) = (random::<[u16; 3]>(4, 70_001), random::<[u16; 40]>(5, 1000));
    equal(&vector(dev, &small)?.scan(0, func!(add_each)).to_vec()?, &scanned(&small, [70_001, 1], add_each))?;
    equal(&vector(dev, &large)?.scan(0, func!(add_each)).to_vec()?, &scanned(&large, [1000, 1], add_each))
}

fn is_scanned_as_its_copy<T: Number + Debug, const N: usize>(view: &Expr<T, N>, axis: usize) -> Check {
    let (shape, data) = (view.try_shape()?, view.to_vec()?.iter().map(|x| x.cast::<T::Sum>()).collect::<Vec<_>>());
    equal(
        &view.cumsum(axis).to_vec()?,
        &scanned(&data, [shape[axis], shape[axis + 1..].iter().product()], |a, b| a + b),
    )
}

fn a_view_is_scanned_as_its_copy(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [131, 203], &noise::<i16>(6, 131 * 203))?;
    is_scanned_as_its_copy(&x.flatten().slice(s![1..]), 0)?;
    is_scanned_as_its_copy(&x.flatten().slice(s![..;-1]), 0)?;
    is_scanned_as_its_copy(&x.slice(s![.., 2..-2]), 1)?;
    is_scanned_as_its_copy(&(x.t() + x.slice(s![.., 0])), 1)?;
    is_scanned_as_its_copy(&x.sum_axis(1), 0)?;
    is_scanned_as_its_copy(&x.cumsum(0), 1)
}

fn only_real_neighbours_are_combined(dev: &Device) -> Check {
    let joined = |spans: &Expr<(u32, u32), 3>| {
        let op = func!(|a: (u32, u32), b: (u32, u32)| {
            assert!(a.1 == b.0, "the spans do not meet");
            (a.0, b.1)
        });
        spans.scan(1, op).to_vec()
    };
    for shape @ [outer, len, inner] in
        [[1, 5, 1], [1, 20_003, 1], [301, 37, 1], [3, 9001, 1], [1, 9001, 3], [31, 37, 7]]
    {
        let spans = from_fn!(dev, shape, |[_, k, _]| (k as u32, k as u32 + 1)).eval()?;
        let expected = (0..outer * len * inner).map(|k| (0, (k / inner % len) as u32 + 1));
        equal(&joined(&spans)?, &expected.collect::<Vec<_>>())?;
        let mut broken = spans.clone();
        broken.assign_slice(s![-1, -2, -1], (0, 0))?;
        fails(joined(&broken), &["the spans do not meet"])?;
    }
    fails((1 / GpuArray::<i32, 1>::arange(dev, 9)?).cumsum(0).to_vec(), &["divide by zero"])
}

fn empty_arrays_and_bad_axes(dev: &Device) -> Check {
    let x = GpuArray::<f32, 2>::zeros(dev, [0, 3])?;
    same([x.cumsum(0).eval()?.shape(), x.cumprod(1).eval()?.shape()], [[0, 3]; 2])?;
    fails_here(x.cumsum(2).eval(), &["`cumsum` along axis 2"])?;
    fails_here(x.scan(2, func!(|a, b| a + b)).eval(), &["`scan` along axis 2"])
}

fn the_input_is_not_stored(dev: &Device) -> Check {
    let x = GpuArray::<f32, 1>::ones(dev, [1 << 20])?;
    let sums = broadcast!(|x| 2.0 * x, &x).cumsum(0);
    let (_, found) = launches(dev, (4 << 20) + (4 << 20) / 50, || sums.eval())?;
    ensure(sums.explain()?.contains("scan of 1048576"), || "it is not explained".into())?;
    holds(&found.slice(s![-1..]), [2_097_152.0])
}
