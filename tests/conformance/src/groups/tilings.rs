//! A few fixed operations on seeded random sizes and offsets, which lie around the powers of two at which a
//! kernel's tiles, teams and vectors change. `GPUARRAY_TEST_ROUNDS` multiplies the number of sizes.

use std::fmt::Debug;

use fastrand::Rng;
use ndarray::{Array2, ArrayView2, Axis};

use super::axis_shapes::dihedral;
use super::prelude::*;

cases! {
    transposes_at_random_sizes<u8, u32>;
    slices_are_written_at_random_sizes<u8, u16>;
    ordered_reductions_at_random_sizes<u8, u32>;
    rows_are_revisited_at_random_sizes<u16, u32>;
    many_short_lanes_are_revisited<u16, u32, u64>;
    inputs_that_cross_are_reduced_at_random_sizes<u16, u32>;
    long_rows_of_small_elements_are_revisited<u8, u16>;
    alone large_launches_give_the_same_in_each_direction;
}

/// Calls `check` with views of about 2^13 to 2^18 elements, at random offsets and with random gaps between rows.
fn each_view<T: Integer>(dev: &Device, seed: u64, check: impl Fn(&Expr<T, 2>, ArrayView2<T>) -> Check) -> Check {
    let mut rng = Rng::with_seed(seed + size_of::<T>() as u64);
    let data = noise::<T>(seed, 1 << 20);
    let flat = vector(dev, &data)?;
    for _ in 0..3 * rounds()? {
        let power = rng.u32(13..18);
        let split = rng.u32(1..power);
        let [rows, columns] = [split, power - split].map(|power| match rng.u8(..4) {
            0 => 1 << power,
            1 => (1usize << power) + rng.usize(..3) - 1,
            _ => rng.usize(1 << power..2 << power),
        });
        let [offset, gap] = [16, 2].map(|most| if rng.u8(..3) == 0 { rng.usize(1..=most) } else { 0 });
        let (shape, end) = ([rows, columns + gap], offset + rows * (columns + gap));
        let view = flat.slice(s![offset..end]).reshape(shape).slice(s![.., ..columns]);
        let twin = ArrayView2::from_shape(shape, &data[offset..end]).expect("the shape holds the elements");
        within(check(&view, twin.slice(nd![.., ..columns])), || {
            format!("[{rows}, {columns}] of {shape:?} at {offset}")
        })?;
    }
    Ok(())
}

fn transposes_at_random_sizes<T: Integer>(dev: &Device) -> Check {
    each_view::<T>(dev, 140, |x, host| mirrors(&x.t(), host.t()))
}

fn slices_are_written_at_random_sizes<T: Integer>(dev: &Device) -> Check {
    each_view::<T>(dev, 141, |x, host| {
        let (rows, columns) = host.dim();
        let mut y = GpuArray::<T, 2>::ones(dev, [rows + 1, columns + rows % 3])?;
        let mut expected = Array2::from_elem(y.shape(), T::one());
        y.assign_slice(s![1.., rows % 3..], x ^ x.slice(s![..1, ..]))?;
        expected.slice_mut(nd![1.., rows % 3..]).assign(&(&host ^ &host.slice(nd![..1, ..])));
        mirrors(&y, expected)
    })
}

fn ordered_reductions_at_random_sizes<T: Integer>(dev: &Device) -> Check {
    each_view::<T>(dev, 142, |x, host| {
        (0..2).try_for_each(|axis| {
            let expected = host.fold_axis(Axis(axis), 3, |a, b| dihedral(*a, b.cast()));
            mirrors(&x.cast::<u32>().reduce_axis(axis, 3, func!(dihedral)), expected)
        })?;
        let numbered = x.cast::<u32>() ^ from_fn!(dev, [host.ncols()], |[column]| column as u32);
        let expected =
            host.map_axis(Axis(1), |row| (0..).zip(row).fold(3, |a, (k, b)| dihedral(a, b.cast::<u32>() ^ k)));
        within(mirrors(&numbered.reduce_axis(1, 3, func!(dihedral)), expected), || "with positions".to_owned())
    })
}

/// The shape of a softmax, in arithmetic that is exact.
fn rows_are_revisited_at_random_sizes<T: Integer>(dev: &Device) -> Check {
    each_view::<T>(dev, 143, |x, host| {
        (0..2).try_for_each(|axis| {
            let below = x.max_keep(axis) - x;
            let totals = below.cast::<u32>().reduce_keep(axis, 3, func!(dihedral)).cast::<T>();
            let (mut expected, mut expected_totals) = (host.to_owned(), Vec::new());
            for mut row in expected.lanes_mut(Axis(axis)) {
                let top = row.fold(T::zero(), |a, b| a.max(*b));
                let total = row.iter().fold(3, |total, &x| dihedral(total, (top - x).cast())).cast::<T>();
                row.mapv_inplace(|x| (top - x) ^ total);
                expected_totals.push(total);
            }
            within(mirrors(&(&below ^ &totals), expected), || format!("axis {axis}"))?;
            within(equal(&totals.to_vec()?, &expected_totals), || format!("the totals of axis {axis}"))
        })
    })
}

/// The same on an array so large that kernels are fitted to the length of its short axis.
fn many_short_lanes_are_revisited<T: Integer>(dev: &Device) -> Check {
    let (mut rng, count) = (Rng::with_seed(144 + size_of::<T>() as u64), unless_simulated(dev, 1 << 18, 1 << 12));
    let data = noise::<T>(144, count + 2048);
    let flat = vector(dev, &data)?;
    let mut lens = if is_fast(dev) { vec![3, 4, 5, 6, 9, 12, 16, 17, 33, 65, 100, 513] } else { Vec::new() };
    lens.extend((0..rounds()?).flat_map(|_| [5..12, 12..300]).map(|range| rng.usize(range)));
    for (len, axis) in lens.into_iter().flat_map(|len| [(len, 0), (len, 1)]) {
        let (lanes, offset) = (count / len + rng.usize(1..4), usize::from(rng.u8(..4) == 0));
        let (shape, end) = (if axis == 0 { [len, lanes] } else { [lanes, len] }, offset + len * lanes);
        let x = flat.slice(s![offset..end]).reshape(shape);
        let below = x.max_keep(axis) - &x;
        let totals = (&below & T::from_f64(255.0)).sum_keep(axis).cast::<T>();
        let mut expected = Array2::from_shape_vec(shape, data[offset..end].to_vec()).expect("it holds the elements");
        let mut expected_totals = Vec::new();
        for mut lane in expected.lanes_mut(Axis(axis)) {
            let top = lane.fold(T::zero(), |a, b| a.max(*b));
            let total = lane.iter().map(|&x| (top - x).cast::<u64>() & 255).sum::<u64>().cast::<T>();
            lane.mapv_inplace(|x| (top - x) ^ total);
            expected_totals.push(total);
        }
        let place = || format!("axis {axis} of {shape:?} at {offset}");
        within(equal(&totals.to_vec()?, &expected_totals), place)?;
        if len % 2 == 0 {
            within(mirrors(&(&below ^ &totals), expected), place)?;
            continue;
        }
        // Results of different sizes, from one kernel.
        let mixed = &below ^ &totals;
        let (low, all, wide) = gpuarray::eval((mixed.cast::<u8>(), &mixed ^ T::zero(), mixed.cast::<u64>()))?;
        within(mirrors(&low, expected.mapv(|x| x.cast())).and(mirrors(&wide, expected.mapv(|x| x.cast()))), place)?;
        within(mirrors(&all, expected), place)?;
    }
    Ok(())
}

fn inputs_that_cross_are_reduced_at_random_sizes<T: Integer>(dev: &Device) -> Check {
    each_view::<T>(dev, 145, |x, host| {
        let across = (x ^ T::one()).t().eval()?;
        let (both, host) = (x.cast::<u32>() / 2 + across.t().cast::<u32>() / 4, host.mapv(|x| x.cast::<u32>()));
        let host = host.mapv(|x| x / 2 + (x ^ 1) / 4);
        same(both.sum().get()?, host.iter().map(|&x| u64::from(x)).sum())?;
        same(both.reduce(3, func!(dihedral)).get()?, host.iter().copied().fold(3, dihedral))?;
        (0..2).try_for_each(|axis| mirrors(&both.sum_axis(axis), host.mapv(u64::from).sum_axis(Axis(axis))))
    })
}

/// Rows that fit in a group's registers only if their elements stay packed.
fn long_rows_of_small_elements_are_revisited<T: Integer + Sample>(dev: &Device) -> Check {
    needs(can_afford(dev, 1 << 17), "long rows")?;
    [[2, 50_257], [2, 65_536], [2, 100_003]].into_iter().try_for_each(|shape| {
        let (x, mut expected) = twins::<T, _, 2>(dev, 146, shape)?;
        let below = x.max_keep(1) - &x;
        for mut row in expected.rows_mut() {
            let top = row.fold(T::zero(), |a, b| a.max(*b));
            let total = row.iter().map(|&x| (top - x).cast::<u64>()).sum::<u64>().cast::<T>();
            row.mapv_inplace(|x| (top - x) ^ total);
        }
        within(mirrors(&(&below ^ below.sum_keep(1).cast::<T>()), expected), || format!("{shape:?}"))
    })
}

/// A GPU goes through memory forwards and backwards in turn, so each of these runs twice.
fn large_launches_give_the_same_in_each_direction(dev: &Device) -> Check {
    fn twice<T: Element + PartialEq + Debug>(name: &str, found: Expr<T, 2>, expected: Array2<T>) -> Check {
        let both = [found.eval()?, found.eval()?];
        within(both.iter().try_for_each(|found| mirrors(found, expected.view())), || name.to_owned())
    }
    // With more rows, revisiting the columns would take two launches, and each would go the same way both times.
    let shape = [509, 2063];
    needs(can_afford(dev, shape[0] * shape[1]), "a million elements")?;
    let (x, host) = twins::<u32, _, 2>(dev, 147, shape)?;
    twice("map", &x ^ 5, &host ^ 5)?;
    twice("transpose", x.t(), host.t().to_owned())?;
    let neighbours = x.slice(s![1.., 1..]) ^ x.slice(s![..-1, 1..]) ^ x.slice(s![1.., ..-1]);
    twice(
        "stencil",
        neighbours,
        &host.slice(nd![1.., 1..]) ^ &host.slice(nd![..-1, 1..]) ^ host.slice(nd![1.., ..-1]),
    )?;
    for axis in 0..2 {
        let folded = host.fold_axis(Axis(axis), 3, |a, b| dihedral(*a, *b)).insert_axis(Axis(axis));
        twice("revisit", x.reduce_keep(axis, 3, func!(dihedral)) ^ &x, &host ^ &folded)?;
        twice("reduction", x.reduce_keep(axis, 3, func!(dihedral)), folded)?;
    }
    let angle = x.cast::<f32>().eval()? * 1e-9;
    let heavy = angle.sin().cos().exp().tanh().atan().sinh();
    let [first, second] = [heavy.eval()?, heavy.eval()?];
    equal(&first.to_vec()?, &second.to_vec()?)?;
    let last = f64::from(host[shape.map(|len| len - 1)]) * 1e-9;
    close(first.to_vec()?[host.len() - 1].into(), last.sin().cos().exp().tanh().atan().sinh(), 1e-5)
}
