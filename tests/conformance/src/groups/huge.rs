//! Scans, sorts and the rest on more than 2^32 elements, where a GPU has the room.

use super::prelude::*;

cases! {
    alone scans;
    alone running_sums;
    alone segments;
    alone sorts;
    alone sorted_indices;
    alone selections_and_counts;
    alone selected_indices;
    alone weighted_counts;
    alone draws;
    alone scatters;
}

const LEN: usize = (1 << 32) + 1000;

/// The bytes 1 to 250, again and again, and then a 0 and a 255.
#[device]
fn byte(k: usize) -> u8 {
    match LEN - k {
        2 => 0,
        1 => 255,
        _ => (k % 250 + 1) as u8,
    }
}

/// How many of the bytes are `value`, which is from 1 to 250.
fn count_of(value: u8) -> usize {
    (LEN - 2 - (usize::from(value) - 1)).div_ceil(250)
}

/// Runs a case on the bytes, if the device can hold `each` bytes for each of them in one array, and `all` in all.
fn with_room(dev: &Device, [each, all]: [usize; 2], case: impl FnOnce(&GpuArray<u8, 1>) -> Check) -> Check {
    needs_full_sizes()?;
    let info = dev.info();
    let fits = info.memory.is_some_and(|bytes| bytes > all * LEN)
        && info.max_allocation.is_none_or(|bytes| bytes > each * LEN);
    needs(info.is_gpu && fits, &format!("a GPU with {} GiB, and arrays of {} GiB", 4 * all, 4 * each))?;
    dev.trim();
    let outcome = from_fn!(dev, [LEN], |[k]| byte(k)).eval().map_err(Stop::from).and_then(|x| case(&x));
    dev.trim();
    match outcome {
        // Another process may hold some of the GPU's memory.
        Err(Stop::OutOfMemory(why)) => Err(Stop::Skip(why)),
        outcome => outcome,
    }
}

/// The sum of all the bytes but the last.
fn total() -> u64 {
    (1..=250).map(|value| u64::from(value) * count_of(value) as u64).sum()
}

fn scans(dev: &Device) -> Check {
    with_room(dev, [1, 3], |x| {
        holds(&x.exclusive_scan(0, 0, func!(|a: u8, b| a.wrapping_add(b))).slice(s![-1..]), [total() as u8])?;
        holds(&x.reshape([LEN / 2, 2]).scan(0, func!(|a: u8, b| a.max(b))).slice(s![-2.., ..]), [249, 250, 249, 255])
    })
}

fn running_sums(dev: &Device) -> Check {
    with_room(dev, [8, 10], |x| {
        holds(&x.cumsum(0).slice(s![-2..]), [total(), total() + 255])?;
        let factors = x.equal(255).select(3u8, 1u8);
        holds(&factors.cumprod(0).slice(s![-2..]), [1, 3])
    })
}

fn segments(dev: &Device) -> Check {
    with_room(dev, [1, 2], |x| holds(&x.segment_sum(vector(dev, &[1, LEN - 2, LEN])?), [total() - 1, 255]))
}

fn sorts(dev: &Device) -> Check {
    with_room(dev, [2, 6], |x| {
        let sorted = (x.cast::<u16>() * 257).sort(0).eval()?;
        same(sorted.slice(s![..-1]).less_equal(sorted.slice(s![1..])).all().get()?, true)?;
        holds(&sorted.searchsorted(vector(dev, &[1, 514, 65_535])?), [1, 1 + count_of(1), LEN - 1])
    })
}

fn sorted_indices(dev: &Device) -> Check {
    with_room(dev, [8, 10], |x| {
        holds(&x.argsort(0).take(0, vector(dev, &[0, 1, 2, LEN - 1])?), [LEN - 2, 0, 250, LEN - 1])?;
        holds(&x.top_k(0, 3).1, [LEN - 1, 249, 499])
    })
}

fn selections_and_counts(dev: &Device) -> Check {
    with_room(dev, [1, 4], |x| {
        let most = x.filter(func!(|v| v != 0))?;
        same(most.len(), LEN - 1)?;
        holds(&most.slice(s![-2..]), [byte(LEN - 3), 255])?;
        drop(most);
        holds(&*x.compress(x.greater(250))?, [255])?;
        holds(&*x.unique()?, (0..=250).chain([255]))?;
        holds(&x.bincount(256).slice(s![..3]), [1, count_of(1) as u64, count_of(2) as u64])?;
        holds(&x.histogram(1, 0..255), [LEN as u64 - 1])
    })
}

fn selected_indices(dev: &Device) -> Check {
    with_room(dev, [8, 10], |x| holds(&*x.equal(255).nonzero()?, [LEN - 1]))
}

fn weighted_counts(dev: &Device) -> Check {
    with_room(dev, [1, 2], |x| {
        let (one_bin, widest) = (x.equal(0).cast::<u8>(), 2.0 - f32::EPSILON);
        let all = one_bin.bincount_weighted(2, widest).to_vec()?;
        close(all[0].into(), f64::from(widest) * (LEN - 1) as f64, 4e-7)?;
        same(all[1], widest)?;
        holds(&one_bin.bincount_weighted(2, 1.5f64), [1.5 * (LEN - 1) as f64, 1.5])?;
        holds(&one_bin.bincount_weighted(2, x), [total() + 255, 0])?;
        let sums = x.bincount_weighted(256, x.cast::<f32>() + 0.5).to_vec()?;
        same([sums[0], sums[251], sums[255]], [0.5, 0.0, 255.5])?;
        (1..=250u8)
            .try_for_each(|v| close(sums[usize::from(v)].into(), (f64::from(v) + 0.5) * count_of(v) as f64, 4e-6))
    })
}

fn draws(dev: &Device) -> Check {
    with_room(dev, [4, 6], |_| {
        let mut rng = Philox::new(7);
        let (uniform, normal) = (rng.uniform::<f32, 1>(dev, [LEN]), rng.normal::<f32, 1>(dev, [LEN]));
        let dice = rng.integers(dev, [LEN], 1..7u8).cast::<f32>();
        for (draws, mean, variance) in [(uniform, 0.5, 1.0 / 12.0), (normal + 1.0, 1.0, 1.0), (dice, 3.5, 35.0 / 12.0)]
        {
            let stored = draws.eval()?;
            equal(&stored.slice(s![-2000..]).to_vec()?, &draws.slice(s![-2000..]).to_vec()?)?;
            same(stored.slice(s![..1000]).equal(stored.slice(s![-1000..])).all().get()?, false)?;
            close(stored.mean().get()?.into(), mean, 1e-4)?;
            close(stored.var(0.0).get()?.into(), variance, 2e-4)?;
        }
        Ok(())
    })
}

fn scatters(dev: &Device) -> Check {
    with_room(dev, [4, 7], |x| {
        let mut ends = GpuArray::<usize, 1>::zeros(dev, [1 << 20])?;
        let index = from_fn!(dev, [LEN], |[k]| k % (1 << 20));
        ends.scatter(0, &index, from_fn!(dev, [LEN], |[k]| k))?;
        ends.scatter_add(0, &index, 1)?;
        holds(&ends.slice(s![999..1001]), [LEN - 1 + 4097, LEN - (1 << 20) + 4096])?;
        // Common places are summed first, up to 2^32 values.
        let mut counts = GpuArray::<usize, 1>::zeros(dev, [1 << 20])?;
        counts.scatter_add(0, from_fn!(dev, [(3 << 30) + 1], |[k]| k % 3), 1)?;
        holds(&counts.slice(s![..4]), [(1 << 30) + 1, 1 << 30, 1 << 30, 0])?;
        let mut y = x.clone();
        y.scatter(0, vector(dev, &[LEN - 2, 5])?, 77)?;
        holds(&y.slice(s![-3..]), [byte(LEN - 3), 77, 255])
    })
}
