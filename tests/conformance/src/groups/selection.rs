//! Results whose length depends on the data.

use super::prelude::*;

cases! {
    a_filter_keeps_order_at_any_length;
    a_mask_is_broadcast_over_any_element;
    nonzero_gives_flat_positions;
    unique_has_one_zero_and_one_nan;
    faults_and_bad_masks_come_out_at_once;
    alone a_short_result_gives_its_room_back;
}

fn a_filter_keeps_order_at_any_length(dev: &Device) -> Check {
    for len in long_lengths(dev) {
        let data = noise::<u32>(1, len);
        let x = vector(dev, &data)?;
        for least in [0, 1 << 31, u32::MAX - (1 << 24), u32::MAX] {
            let found = x.filter(func!(|v| v >= least))?.to_vec()?;
            within(equal(&found, &those(data.clone(), |&v| v >= least)), || format!("length {len}, from {least}"))?;
        }
    }
    Ok(())
}

fn a_mask_is_broadcast_over_any_element(dev: &Device) -> Check {
    let (data, mask) = (comparable::<(u8, Rgb)>(2, 301 * 70), random::<bool>(3, 70));
    let found = GpuArray::from_slice(dev, [301, 70], &data)?.compress(vector(dev, &mask)?)?;
    equal(&found.to_vec()?, &(0..data.len()).filter(|k| mask[k % 70]).map(|k| data[k]).collect::<Vec<_>>())?;
    let (bytes, large) = (noise::<u8>(4, 50_001), random::<[u64; 20]>(5, 70));
    let tail = vector(dev, &bytes)?.slice(s![1..]);
    equal(&tail.compress(tail.less(100))?.to_vec()?, &those(bytes[1..].to_vec(), |&v| v < 100))?;
    holds(&*vector(dev, &large)?.compress(&vector(dev, &mask)?)?, (0..70).filter(|&k| mask[k]).map(|k| large[k]))
}

fn nonzero_gives_flat_positions(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2, 3], &[0.0f32, -0.0, 3.0, f32::NAN, 0.0, -1.0])?;
    holds(&*x.nonzero()?, [2, 3, 5])?;
    holds(&*x.t().greater(0.0).nonzero()?, [4])?;
    holds(&*x.sum().nonzero()?, [0])?;
    holds(&*(GpuArray::<u32, 1>::arange(dev, 30_000)? % 7).nonzero()?, (0..30_000).filter(|k| k % 7 != 0))
}

fn unique_has_one_zero_and_one_nan(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2, 4], &[f32::NAN, 2.0, -0.0, 2.0, -f32::NAN, 0.0, -7.0, 2.0])?;
    holds(&*x.unique()?, [-7.0, -0.0, 2.0, f32::NAN])?;
    holds(&*x.slice(s![..0, ..]).unique()?, [])?;
    holds(&*x.slice(s![0, 1..2]).unique()?, [2.0])?;
    holds(&*vector(dev, &noise::<u8>(6, unless_simulated(dev, 20_000, 5000)))?.unique()?, 0..=255)
}

fn faults_and_bad_masks_come_out_at_once(dev: &Device) -> Check {
    let x = GpuArray::<i32, 1>::arange(dev, 10_000)?;
    fails(x.filter(func!(|v| 10 / (v - 9000) > 0)), &["divide by zero"])?;
    fails((1 / &x).eval()?.compress(x.greater(5)), &["divide by zero"])?;
    fails_here(x.compress(vector(dev, &[true, false])?), &["cannot broadcast [2] to [10000]"])
}

fn a_short_result_gives_its_room_back(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 1 << 20)?;
    let (before, mut few) = (dev.stats().bytes_in_use, x.filter(func!(|v| v >= 1_048_570))?);
    ensure(dev.stats().bytes_in_use - before <= 512, || {
        format!("it holds {} bytes", dev.stats().bytes_in_use - before)
    })?;
    let mut most = x.filter(func!(|v| v >= 5))?;
    most.assign_slice(s![..6], &few)?;
    few.assign(most.slice(s![3..9]))?;
    holds(&few, [1_048_573, 1_048_574, 1_048_575, 11, 12, 13])
}
