//! Counting into bins.

use super::prelude::*;

cases! {
    any_number_of_values_in_any_number_of_bins;
    a_few_large_values_among_small_ones;
    a_value_outside_the_bins_is_a_fault;
    a_histogram_of_floats_keeps_to_its_edges;
    a_closed_range_takes_its_end;
    the_bins_are_numpys;
    a_histogram_of_integers_is_exact<i8, i64, u64>;
    weights_are_summed_as_a_tree;
    bad_bins_and_ranges_are_refused;
}

fn counted(bins: usize, each: impl IntoIterator<Item = usize>) -> Vec<u64> {
    let mut counts = vec![0; bins];
    each.into_iter().for_each(|bin| counts[bin] += 1);
    counts
}

fn any_number_of_values_in_any_number_of_bins(dev: &Device) -> Check {
    for (len, bins) in long_lengths(dev).zip([1, 256, 300, 8192, 8193, 100_000, 3].into_iter().cycle()) {
        let data: Vec<i32> = noise::<u32>(1, len).into_iter().map(|bits| (bits % bins as u32) as i32).collect();
        let found = vector(dev, &data)?.bincount(bins).to_vec()?;
        within(equal(&found, &counted(bins, data.iter().map(|&v| v as usize))), || format!("{len} in {bins} bins"))?;
    }
    for bins in [3, 100_000] {
        holds(&GpuArray::full(dev, [70_001], 2i32)?.bincount(bins).slice(s![..3]), [0, 0, 70_001])?;
    }
    let bytes = GpuArray::from_slice(dev, [300, 111], &noise::<u8>(2, 33_300))?.slice(s![.., 1..]);
    equal(&bytes.bincount(256).to_vec()?, &counted(256, bytes.to_vec()?.into_iter().map(usize::from)))
}

fn a_few_large_values_among_small_ones(dev: &Device) -> Check {
    let len = unless_simulated(dev, 100_000, 10_000);
    for (at, large) in [(0, 29_999), (4095, -1), (4096, 256), (len / 2 + 1, 2048), (len - 1, -30_000)] {
        let mut data: Vec<i16> = noise::<u8>(3, len).into_iter().map(i16::from).collect();
        data[at] = large;
        let (x, outside) = (vector(dev, &data)?, format!("index {large} is out of bounds"));
        let expected = counted(600, data.iter().map(|&v| (i32::from(v) + 30_000) as usize / 100));
        within(equal(&x.histogram(600, -30_000..30_000).to_vec()?, &expected), || format!("{large} at {at}"))?;
        fails(x.bincount(256).to_vec(), &[&outside])?;
    }
    Ok(())
}

fn a_value_outside_the_bins_is_a_fault(dev: &Device) -> Check {
    fails_here(vector(dev, &[0, 5, 1])?.bincount(5).to_vec(), &["index 5 is out of bounds for length 5"])?;
    fails_here(vector(dev, &[0, -1])?.bincount(5).to_vec(), &["index -1 is out of bounds"])?;
    fails_here(vector(dev, &[1u64 << 32])?.bincount(5).to_vec(), &["index 4294967296"])?;
    fails_here(vector(dev, &[0, 5])?.bincount_weighted(5, 1.0f32).to_vec(), &["index 5"])
}

fn a_histogram_of_floats_keeps_to_its_edges(dev: &Device) -> Check {
    let x = vector(dev, &[0.999_999_94f32, -1.0, 1.0, -1.000_000_1, f32::NAN, f32::INFINITY, 0.0, -0.0, -1e-30])?;
    holds(&x.histogram(10, -1.0..1.0), [1, 0, 0, 0, 1, 2, 0, 0, 0, 1])?;
    holds(&x.histogram(2, f32::MIN..f32::MAX), [3, 4])?;
    let whole = GpuArray::<f32, 1>::arange(dev, 1000)?;
    [49, 1000].into_iter().try_for_each(|bins| holds(&whole.histogram(bins, 0.0..bins as f32), vec![1; bins]))?;
    holds(&whole.cast::<f16>().histogram(3, f16::from_f32(1.0)..f16::from_f32(301.0)), [100; 3])
}

fn a_closed_range_takes_its_end(dev: &Device) -> Check {
    let bytes = vector(dev, &[0u8, 63, 64, 255, 255])?;
    holds(&bytes.histogram(4, 0..=255), [2, 1, 0, 2])?;
    holds(&bytes.histogram(1, 64..=64), [1])?;
    holds(&vector(dev, &[i64::MIN, -1, 0, i64::MAX, 5])?.histogram(2, i64::MIN..=i64::MAX), [2, 3])?;
    holds(&vector(dev, &[0.0f32, 0.5, 1.0, 1.1])?.histogram(2, 0.0..=1.0), [1, 2])?;
    fails_here(bytes.histogram(4, 0..).eval(), &["`lo..hi` or `lo..=hi`"])
}

fn the_bins_are_numpys(dev: &Device) -> Check {
    holds(&vector(dev, &[1, 2, 3, 4, 5i32])?.histogram(3, 1..=5), [2, 1, 2])?;
    holds(&vector(dev, &[0.9f32])?.histogram(10, 0.0..=1.0), [0, 0, 0, 0, 0, 0, 0, 0, 0, 1])?;
    // Each edge, as `np.linspace` gives it, is in the bin that it starts, and the float before it in the bin before.
    for (bins, low, high) in [(10, 0.0f32, 1.0f32), (7, -0.3, 0.9), (1000, 1e4, 10_010.0), (333, -1e-20, 3e-20)] {
        let step = (f64::from(high) - f64::from(low)) / bins as f64;
        let edges: Vec<f32> = (1..bins).map(|k| (k as f64 * step + f64::from(low)) as f32).collect();
        let x = vector(dev, &edges)?;
        holds(&x.histogram(bins, low..=high), (0..bins).map(|k| u64::from(k > 0)))?;
        let below = edges.iter().map(|edge| if *edge == 0.0 { -f32::MIN_POSITIVE } else { edge.next_down() });
        holds(
            &vector(dev, &below.collect::<Vec<_>>())?.histogram(bins, low..high),
            (1..=bins).map(|k| u64::from(k < bins)),
        )?;
    }
    Ok(())
}

fn a_histogram_of_integers_is_exact<T: Integer + Sample>(dev: &Device) -> Check {
    let (data, wide) = (values::<T>(), |x: T| x.to_i128().unwrap_or(0));
    for (bins, low, high) in
        [(7, T::min_value(), T::max_value()), (3, T::one(), T::from_f64(100.0)), (1000, T::zero(), T::from_f64(33.0))]
    {
        let inside = data.iter().filter(|&&x| low <= x && x < high);
        let expected =
            counted(bins, inside.map(|&x| ((wide(x) - wide(low)) * bins as i128 / (wide(high) - wide(low))) as usize));
        within(equal(&vector(dev, &data)?.histogram(bins, low..high).to_vec()?, &expected), || format!("{bins} bins"))?;
    }
    Ok(())
}

fn weights_are_summed_as_a_tree(dev: &Device) -> Check {
    let bins = GpuArray::from_slice(dev, [2, 3], &[4, 1, 4, 1, 2, 4])?;
    holds(&bins.bincount_weighted(6, vector(dev, &[100i8, -7, 90])?), [0, 93, -7, 0, 280, 0])?;
    let len = if is_fast(dev) { 1 << 24 } else { unless_simulated(dev, 1 << 18, 1 << 13) };
    let sums = (GpuArray::<i32, 1>::arange(dev, len)? % 2).bincount_weighted(2, 0.1f32).to_vec()?;
    sums.into_iter().try_for_each(|sum| close(sum.into(), f64::from(0.1f32) * (len / 2) as f64, 4e-6))?;
    holds(&bins.slice(s![..0, ..]).bincount_weighted(2, 1.0f32), [0.0; 2])
}

fn bad_bins_and_ranges_are_refused(dev: &Device) -> Check {
    let (x, whole) = (vector(dev, &[1.0f32])?, vector(dev, &[0])?);
    fails_here(x.histogram(0, 0.0..1.0).eval(), &["at least one"])?;
    fails_here(x.histogram(3, 1.0..1.0).eval(), &["not empty"])?;
    fails_here(x.histogram(3, 0.0..f32::INFINITY).eval(), &["finite"])?;
    fails_here(x.histogram(3, f32::NAN..1.0).eval(), &["finite"])?;
    fails_here(whole.bincount(1 << 32).eval(), &["2^32 - 1"])?;
    fails_here(whole.bincount(0).eval(), &["0 bins"])?;
    holds(&whole.slice(s![..0]).bincount(0), [])
}
