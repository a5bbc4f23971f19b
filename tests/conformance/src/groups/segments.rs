//! Reductions of the runs of rows that offsets mark out.

use fastrand::Rng;
use gpuarray::iterate;

use super::prelude::*;

cases! {
    segments_of_any_lengths;
    rows_of_any_width;
    operands_keep_their_order;
    large_elements_and_checked_operators;
    a_long_sum_is_accurate_and_repeats;
    bad_offsets_are_faults;
    segments_inside_a_loop;
    alone the_input_is_not_stored;
}

/// Offsets into `len` entries that leave some out at each end, and make segments of up to `longest`, with runs of empty ones.
pub fn offsets(len: usize, longest: usize) -> Vec<usize> {
    let (mut rng, mut all) = (Rng::with_seed((len + longest) as u64), vec![len.min(3)]);
    while let Some(next) =
        Some(all[all.len() - 1] + (rng.usize(1..=longest) >> rng.u32(..3))).filter(|&next| next < len)
    {
        let copies = if rng.usize(..len) < 2 * longest.min(len / 20) { 2500 } else { 1 };
        all.extend(std::iter::repeat_n(next, copies));
    }
    all
}

fn segments_of_any_lengths(dev: &Device) -> Check {
    for len in long_lengths(dev) {
        let data = noise::<i16>(1, len);
        let x = vector(dev, &data)?;
        for ends in [offsets(len, 2), offsets(len, 40), offsets(len, 9000), vec![0, len], vec![len; 3], vec![0]] {
            let expected = ends.windows(2).map(|it| data[it[0]..it[1]].iter().map(|&x| i64::from(x)).sum());
            let found = x.segment_sum(vector(dev, &ends)?).to_vec()?;
            within(equal(&found, &Vec::from_iter(expected)), || format!("{} offsets into {len}", ends.len()))?;
        }
    }
    Ok(())
}

fn rows_of_any_width(dev: &Device) -> Check {
    for [len, width] in [[900, 3], [300, 32], [70, 33], [50, 300], [10, 0], [0, 4], [3000, 1]] {
        let data = noise::<u8>(1, len * width);
        for ends in [offsets(len, 5), offsets(len, 200), vec![0, len]] {
            let x = GpuArray::from_slice(dev, [len, 1, width], &data)?.flip(2);
            let sum = |rows: &[usize], column: usize| {
                (rows[0]..rows[1]).map(|row| u64::from(data[row * width + column])).sum()
            };
            let expected = ends.windows(2).flat_map(|rows| (0..width).rev().map(|column| sum(rows, column)));
            let found = x.segment_sum(vector(dev, &ends)?.cast::<i32>()).to_vec()?;
            within(equal(&found, &Vec::from_iter(expected)), || format!("{len} rows of {width}"))?;
        }
    }
    Ok(())
}

/// One affine map after another.
#[device]
fn then(a: (u32, u32), b: (u32, u32)) -> (u32, u32) {
    (a.0.wrapping_mul(b.0), a.1.wrapping_mul(b.0).wrapping_add(b.1))
}

fn operands_keep_their_order(dev: &Device) -> Check {
    let len = unless_simulated(dev, 50_000, 7000);
    let maps: Vec<(u32, u32)> = noise::<u32>(1, len).into_iter().map(|bits| (bits | 1, bits >> 3)).collect();
    for ends in [3, 100, 9000].map(|longest| offsets(len, longest)) {
        let found = vector(dev, &maps)?.segment_reduce(vector(dev, &ends)?, (3, 5), func!(|a, b| then(a, b)));
        let expected = ends.windows(2).map(|it| maps[it[0]..it[1]].iter().copied().fold((3, 5), then));
        equal(&found.to_vec()?, &Vec::from_iter(expected))?;
    }
    Ok(())
}

fn large_elements_and_checked_operators(dev: &Device) -> Check {
    let (ends, blocks) = (offsets(2000, 300), from_fn!(dev, [2000], |[k]| [k as u64; 20]));
    let last = blocks.segment_reduce(vector(dev, &ends)?, [0; 20], func!(|a, b| if b[19] > a[0] { b } else { a }));
    holds(&last, ends.windows(2).map(|it| [if it[0] < it[1] { it[1] as u64 - 1 } else { 0 }; 20]))?;
    // The operator must see only elements and its own results.
    let (x, table) = (vector(dev, &[2usize; 5000])?, vector(dev, &[9, 9, 2usize])?);
    let (ends, whole) = (vector(dev, &offsets(5000, 50))?, vector(dev, &[0, 5000])?);
    let found = x.segment_reduce(ends, 2, func!(|a, b| table[table[a]].min(table[table[b]])));
    same(found.equal(2).all().get()?, true)?;
    fails_here(x.segment_reduce(whole, 2, func!(|a, b| table[a + b])).to_vec(), &["index 4"])
}

fn a_long_sum_is_accurate_and_repeats(dev: &Device) -> Check {
    let len = if is_fast(dev) { 1 << 24 } else { unless_simulated(dev, 1 << 19, 1 << 13) };
    let ends = vector(dev, &[0, 7, len])?;
    close(
        GpuArray::full(dev, [len], 0.1f32)?.segment_sum(&ends).to_vec()?[1].into(),
        f64::from(0.1f32) * (len - 7) as f64,
        4e-6,
    )?;
    let sums = Philox::new(1).normal::<f32, 1>(dev, [len]).segment_sum(&ends);
    holds(&sums, sums.to_vec()?)?;
    holds(&GpuArray::<f16, 1>::ones(dev, [3007])?.segment_sum(ends.minimum(3007)), [7.0, 3000.0].map(f16::from_f32))?;
    holds(
        &GpuArray::full(dev, [7], Complex::new(1.0f32, 2.0))?.segment_sum(ends.minimum(7)),
        [Complex::new(7.0, 14.0), Complex::ZERO],
    )
}

fn bad_offsets_are_faults(dev: &Device) -> Check {
    for x in [0, 9, 9000].map(|len| GpuArray::<f32, 1>::ones(dev, [len])) {
        let x = x?;
        fails_here(x.segment_sum(vector(dev, &[0, 9001])?).to_vec(), &["past the end"])?;
        fails_here(x.segment_sum(vector(dev, &[-1i8, 0])?).to_vec(), &["negative"])?;
        fails_here(x.segment_sum(vector::<u8>(dev, &[])?).to_vec(), &["no offsets"])?;
    }
    let (x, shuffled) = (GpuArray::<f32, 1>::ones(dev, [9000])?, vector(dev, &uniform::<u32>(1, 7000, 0.0, 9000.0))?);
    fails_here(x.segment_sum(vector(dev, &[0, 5, 4, 9000])?).to_vec(), &["less than the one before"])?;
    fails_here(x.segment_sum(&shuffled).to_vec(), &["less than the one before"])?;
    fails(from_fn!(dev, [9000], |[k]| 1 / (k ^ 4000)).segment_sum(shuffled.sort(0)).to_vec(), &["divide by zero"])
}

fn segments_inside_a_loop(dev: &Device) -> Check {
    let (mut x, mut ends) = (GpuArray::<i64, 1>::ones(dev, [5000])?, vector(dev, &[0, 1, 5000])?);
    iterate(3, (&mut x, &mut ends), |_, (x, ends)| {
        x.assign_slice(s![..2], x.segment_sum(&*ends))?;
        ends.assign_slice(s![1], ends.slice(s![1]) + 1)
    })?;
    holds(&x.slice(s![..3]), [9999, 4997, 1])
}

fn the_input_is_not_stored(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (x, ends) = (from_fn!(dev, [1 << 22], |[k]| k % 2), vector(dev, &[0, 10, 1 << 22])?);
    same(launches(dev, 2 << 20, || x.segment_sum(&ends).to_vec())?.1, vec![5, (1 << 21) - 5])
}
