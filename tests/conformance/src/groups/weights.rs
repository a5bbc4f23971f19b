//! Sums of weights by bin, and `scatter_add` of many values.

use super::prelude::*;

cases! {
    any_number_of_weights_in_any_number_of_bins<i8, f32, f64>;
    weights_of_every_size<f32, f64>;
    the_order_of_the_weights_makes_no_difference;
    a_weighted_histogram_leaves_out_what_is_outside;
    many_values_are_added_to_a_few_places<i16, u64, f16, f32>;
    common_and_rare_places_inside_a_loop;
    a_bad_index_among_many_is_a_fault;
}

fn any_number_of_weights_in_any_number_of_bins<T: Number>(dev: &Device) -> Check {
    for (len, bins) in long_lengths(dev).zip([100_000, 1, 300, 3, 5000].into_iter().cycle()) {
        let (keys, weights) = (uniform::<usize>(1, len, 0.0, bins as f64), uniform::<i8>(2, len, -100.0, 100.0));
        let mut expected = vec![0i64; bins];
        keys.iter().zip(&weights).for_each(|(&key, &weight)| expected[key] += i64::from(weight));
        let found = vector(dev, &keys)?.bincount_weighted(bins, vector(dev, &weights)?.cast::<T>());
        within(equal(&found.cast::<i64>().to_vec()?, &expected), || format!("{len} in {bins} bins"))?;
    }
    Ok(())
}

fn weights_of_every_size<T: Float + Sample>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    // Alone in its bin, a weight comes back whole.
    let all: Vec<T> = values();
    let alone = GpuArray::<u32, 1>::arange(dev, all.len())?.bincount_weighted(all.len(), vector(dev, &all)?);
    holds(&alone, all.iter().map(|&weight| weight + T::zero()))?;
    let [one, most, least, infinity, nan] =
        [T::one(), T::max_value(), T::min_positive_value(), T::infinity(), T::nan()];
    let rows = [
        [most, least, -most],
        [most, most, -most],
        [most, most, one],
        [infinity, -most, infinity],
        [infinity, -infinity, one],
        [one, nan, one],
    ];
    let bins = GpuArray::<u8, 1>::arange(dev, 6)?.repeat(0, 3);
    holds(&bins.bincount_weighted(6, vector(dev, rows.as_flattened())?), [least, most, infinity, infinity, nan, nan])
}

fn the_order_of_the_weights_makes_no_difference(dev: &Device) -> Check {
    let (mut rng, len) = (Philox::new(1), if is_fast(dev) { 1 << 24 } else { unless_simulated(dev, 100_000, 5000) });
    let (keys, weights) =
        gpuarray::eval((rng.integers(dev, [len], 0..10u8), (4.0 * rng.normal::<f32, 1>(dev, [len])).sinh()))?;
    holds(&keys.flip(0).bincount_weighted(10, weights.flip(0)), keys.bincount_weighted(10, &weights).to_vec()?)
}

fn a_weighted_histogram_leaves_out_what_is_outside(dev: &Device) -> Check {
    let (x, weights) =
        (vector(dev, &[0.5f32, -1.0, 2.0, f32::NAN, 0.1])?, vector(dev, &[1.0, f32::NAN, 4.0, 8.0, 16.0])?);
    holds(&x.histogram_weighted(2, 0.0..=2.0, &weights), [17.0, 4.0])?;
    holds(&x.histogram_weighted(2, 0.0..2.0, -3i8), [-6, 0])?;
    let many = x.histogram_weighted(20_000, 0.0..2.0, &weights).eval()?;
    same((many.sum().get()?, many.slice(s![5000]).get()?), (17.0, 1.0))
}

fn many_values_are_added_to_a_few_places<T: Number>(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (len, width) = (50_000, 3);
    let (index, values) = (uniform::<i32>(1, len, 0.0, 40.0), uniform::<u8>(2, len * width, 0.0, 2.0));
    let mut expected = vec![5u32; 41 * width];
    values
        .iter()
        .enumerate()
        .for_each(|(k, &value)| expected[index[k / width] as usize * width + k % width] += u32::from(value));
    let (index, values) = (vector(dev, &index)?, GpuArray::from_slice(dev, [len, width], &values)?.cast::<T>());
    let mut y = GpuArray::full(dev, [41, width], 5.cast::<T>())?;
    let mut turned = y.t().eval()?;
    y.scatter_add(0, &index, &values)?;
    turned.scatter_add(1, &index, values.t())?;
    equal(&y.cast::<u32>().to_vec()?, &expected)?;
    equal(&turned.t().cast::<u32>().to_vec()?, &expected)
}

fn common_and_rare_places_inside_a_loop(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (len, mut expected) = (200_000, vec![Complex::new(0.0f32, 0.0); 100_000]);
    let index: Vec<u32> =
        noise::<u32>(1, len).into_iter().map(|bits| [7, 4100, bits % 100_000][bits as usize % 3]).collect();
    index.iter().for_each(|&place| expected[place as usize] += Complex::new(1.0, -2.0));
    let mut y = GpuArray::<Complex<f32>, 1>::zeros(dev, [expected.len()])?;
    let index = vector(dev, &index)?;
    gpuarray::iterate(2, &mut y, |_, y| y.scatter_add(0, &index, Complex::new(0.5f32, -1.0)))?;
    equal(&y.to_vec()?, &expected)
}

fn a_bad_index_among_many_is_a_fault(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (mut y, index) = (GpuArray::<f32, 1>::zeros(dev, [4])?, from_fn!(dev, [150_000], |[k]| k / 149_999 * 4));
    fails_here(y.scatter_add(0, index, 1.0).and_then(|()| y.to_vec()), &["index 4 is out of bounds for length 4"])
}
