//! Arrays that are filled on the device.

use super::prelude::*;

cases! {
    zeros_ones_and_arange<u8, i32, usize, f16, f32, f64>;
    full_holds_any_element<bool, Rgb, (u8, i64)>;
    linspace_meets_both_ends<f16, f32, f64>;
    linspace_is_rounded_once;
    eye_is_the_identity;
    zeros_are_zero_in_memory_that_was_used_before;
    rank_0_and_rank_8_are_ordinary;
}

fn zeros_ones_and_arange<T: Number>(dev: &Device) -> Check {
    for len in [0, 1, 33, 1025] {
        holds(&*GpuArray::<T, 2>::zeros(dev, [len, 3])?, vec![T::zero(); 3 * len])?;
        holds(&*GpuArray::<T, 1>::ones(dev, [len])?, vec![T::one(); len])?;
        holds(&*GpuArray::<T, 1>::arange(dev, len)?, (0..len).map(|k| k.cast()))?;
    }
    Ok(())
}

fn full_holds_any_element<T: Sample>(dev: &Device) -> Check {
    random::<T>(5, 3).into_iter().try_for_each(|value| holds(&*GpuArray::full(dev, [7, 5], value)?, [value; 35]))
}

fn linspace_meets_both_ends<T: Float>(dev: &Device) -> Check {
    let line = |a: f64, b: f64, n| GpuArray::<T, 1>::linspace(dev, a.cast(), b.cast(), n);
    holds(&*line(-1.0, 1.0, 5)?, [-1.0, -0.5, 0.0, 0.5, 1.0].map(|x: f64| x.cast()))?;
    holds(&*line(3.0, 9.0, 1)?, [3.0.cast()])?;
    holds(&*line(3.0, 9.0, 0)?, [])?;
    holds(&*GpuArray::linspace(dev, T::min_value(), T::max_value(), 3)?, [T::min_value(), T::zero(), T::max_value()])?;
    let found = line(0.1, 0.7, 1001)?.to_vec()?;
    same((found[0], found[1000]), (0.1.cast(), 0.7.cast()))?;
    found
        .iter()
        .enumerate()
        .try_for_each(|(k, x)| close(x.cast(), 0.1 + 0.0006 * k as f64, 4.0 * T::epsilon().cast::<f64>()))
}

fn linspace_is_rounded_once(dev: &Device) -> Check {
    for (start, end, n) in [(-1.0f32, 1.0f32, 83), (0.1, 0.7, 1001), (3e30, -1e30, 401), (-7.0, 14.0, 22)] {
        let (a, b, gaps) = (f64::from(start), f64::from(end), (n - 1) as f64);
        let exact = (0..n).map(|k| ((a * (gaps - k as f64) + b * k as f64) / gaps) as f32);
        holds(&*GpuArray::linspace(dev, start, end, n)?, exact)?;
    }
    // Far more values than there are floats between the ends.
    let x = GpuArray::<f32, 1>::linspace(
        dev,
        0.1,
        0.7,
        more_on_gpus(dev, unless_simulated(dev, 2_000_000, 9000), 50_000_000),
    )?;
    let rises = x.slice(s![1..]).greater_equal(x.slice(s![..-1])).all();
    same((x.min().get()?, x.max().get()?, rises.get()?), (0.1, 0.7, true))
}

fn eye_is_the_identity(dev: &Device) -> Check {
    for n in [0, 1, 4, 33] {
        holds(&*GpuArray::<f32, 2>::eye(dev, n)?, (0..n * n).map(|k| f32::from(k / n == k % n)))?;
    }
    holds(&*GpuArray::<Complex<f32>, 2>::eye(dev, 2)?, [1.0, 0.0, 0.0, 1.0].map(Complex::from))
}

fn zeros_are_zero_in_memory_that_was_used_before(dev: &Device) -> Check {
    drop(GpuArray::full(dev, [12_345], u32::MAX)?);
    holds(&*GpuArray::<u32, 1>::zeros(dev, [12_345])?, vec![0; 12_345])
}

fn rank_0_and_rank_8_are_ordinary(dev: &Device) -> Check {
    let one = GpuArray::from_slice(dev, [], &[7i32])?;
    same(
        (one.shape(), one.len(), (&one * 2).get()?, one.sum().get()?, from_fn!(dev, [], |[]| 5u8).get()?),
        ([], 1, 14, 7, 5),
    )?;
    let bits = from_fn!(dev, [2; 8], |[a, b, c, d, e, f, g, h]| a << 7
        | b << 6
        | c << 5
        | d << 4
        | e << 3
        | f << 2
        | g << 1
        | h);
    holds(&bits, 0..256)
}
