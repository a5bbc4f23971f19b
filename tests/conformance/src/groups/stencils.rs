//! Large maps that read an array at several offsets, or across the seams of rolls and concatenations.

use ndarray::{Array2, Axis};

use super::prelude::*;

cases! {
    taps_at_any_offset_and_pitch<u8, u32, u64>;
    a_stencil_in_three_dimensions_is_written_in_place;
    a_stencil_along_a_vector;
    a_fault_in_a_stencil_is_reported;
    rolls_along_both_axes;
    sweeps_move_their_slices_from_call_to_call<u8, u32, u64>;
    concatenations_under_shifted_views;
}

/// Enough for a GPU to take the kernel that shares loads.
fn rows_for(columns: usize) -> Check<usize> {
    needs_full_sizes().map(|()| (1 << 18) / (columns - 20) + 22)
}

fn taps_at_any_offset_and_pitch<T: Sample + Integer>(dev: &Device) -> Check {
    let cross = [(1, 0), (0, 1), (1, 1), (2, 1), (1, 2)];
    let patterns: [&[(usize, usize)]; 4] = [
        &cross,
        &[(0, 0), (0, 3), (0, 1), (0, 9), (0, 17)],
        &[(0, 2), (2, 2), (3, 2), (4, 0)],
        &[(0, 0), (1, 0), (2, 0), (4, 0)],
    ];
    for (columns, kept, taps) in [
        (1024, 1008, 0),
        (1024, 1007, 0),
        (1021, 1004, 0),
        (1022, 1002, 1),
        (1024, 1001, 1),
        (1040, 1024, 2),
        (1032, 1032, 3),
        (1023, 1023, 3),
    ] {
        let (taps, rows) = (patterns[taps], rows_for(columns)?);
        let data = noise::<T>(columns as u64, rows * columns);
        let x = GpuArray::from_slice(dev, [rows, columns], &data)?;
        let views = taps.iter().map(|&(i, j)| x.slice(s![i..i + rows - 5, j..j + kept]).cast::<u64>());
        // Each tap has its own weight, so none can stand in for another.
        let mixed = views.reduce(|sum, view| sum * 3 + view).expect("there are taps").cast::<T>();
        let weigh = |sum: u64, tap: usize| sum.wrapping_mul(3).wrapping_add(data[tap].cast());
        let expected =
            |k: usize| taps.iter().map(|(i, j)| (k / kept + i) * columns + k % kept + j).fold(0, weigh).cast::<T>();
        within(holds(&mixed, (0..(rows - 5) * kept).map(expected)), || {
            format!("{taps:?} on {kept} of {columns} columns")
        })?;
    }
    Ok(())
}

fn a_stencil_in_three_dimensions_is_written_in_place(dev: &Device) -> Check {
    needs_full_sizes()?;
    let ((u, host), (mut old, mut expected)) =
        (twins::<u32, _, 3>(dev, 1, [32, 41, 256])?, twins::<u32, _, 3>(dev, 2, [32, 41, 256])?);
    let views = [
        s![..-2, 1..-1, 1..-1],
        s![2.., 1..-1, 1..-1],
        s![1..-1, ..-2, 1..-1],
        s![1..-1, 2.., 1..-1],
        s![1..-1, 1..-1, ..-2],
    ];
    let next = views.into_iter().fold(old.slice(s![1..-1, 1..-1, 1..-1]), |sum, view| sum * 3 + u.slice(view));
    old.assign_slice(s![1..-1, 1..-1, 1..-1], next)?;
    for ((i, j, k), value) in expected.slice_mut(nd![1..-1, 1..-1, 1..-1]).indexed_iter_mut() {
        let taps =
            [[i, j + 1, k + 1], [i + 2, j + 1, k + 1], [i + 1, j, k + 1], [i + 1, j + 2, k + 1], [i + 1, j + 1, k]];
        *value = taps.into_iter().fold(*value, |sum, tap| sum.wrapping_mul(3).wrapping_add(host[tap]));
    }
    mirrors(&old, expected)
}

fn a_stencil_along_a_vector(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (x, host) = twins::<u16, _, 1>(dev, 3, [300_003])?;
    let mut y = x.zeros_like()?;
    y.assign_slice(s![3..-2], x.slice(s![..-5]) ^ (x.slice(s![2..-3]) >> 1) ^ (x.slice(s![5..]) >> 2))?;
    holds(&y, [0; 3].into_iter().chain(host.windows(6).into_iter().map(|w| w[0] ^ w[2] >> 1 ^ w[5] >> 2)).chain([0; 2]))
}

fn a_fault_in_a_stencil_is_reported(dev: &Device) -> Check {
    let mut x = GpuArray::<i32, 2>::ones(dev, [rows_for(512)?, 512])?;
    let ratio = |x: &Expr<i32, 2>| (x.slice(s![..-2, ..]) + x.slice(s![2.., ..])) / x.slice(s![1..-1, ..]);
    x.assign_slice(s![-1, ..], 0)?;
    same(ratio(&x).eval()?.min().get()?, 1)?;
    x.assign_slice(s![-2, 77], 0)?;
    fails(ratio(&x).to_vec(), &["divide by zero"])
}

/// Large enough that the pieces between the seams get launches of their own.
fn side(dev: &Device) -> usize {
    if is_fast(dev) { 3001 } else { unless_simulated(dev, 401, 101) }
}

/// One line runs again and again, with slices that move together or apart, by aligned steps or not.
fn sweeps_move_their_slices_from_call_to_call<T: Sample + Integer>(dev: &Device) -> Check {
    // A row that ends off a vector's edge is loaded with a few bytes of the next, which are discarded. Oclgrind calls that a
    // race if the next is being written.
    let ragged = unless_simulated(dev, 4102, 4112);
    for (shape, axis, is_held) in
        [([9, 64], 0, false), ([9, ragged], 0, false), ([70, 9], 1, false), ([40, 4096], 0, true)]
    {
        let ((mut y, mut expected), (x, host)) = (twins::<T, _, 2>(dev, 4, shape)?, twins::<T, _, 2>(dev, 5, shape)?);
        let (reader, before) = (is_held.then(|| Expr::from(&y)), expected.clone());
        for (to, from, other) in
            [(1, 0, 1), (2, 1, 2), (4, 3, 0), (3, 2, 8), (6, 5, 3), (5, 5, 3), (7, 7, 4), (0, 8, 4), (8, 0, 5)]
        {
            let part = |k: usize| if axis == 0 { s![k..k + 1, ..;-1] } else { s![.., k..k + 1] };
            let forwards = |k: usize| if axis == 0 { s![k..k + 1, ..] } else { s![.., k..k + 1] };
            let mixed = y.slice(forwards(from)).cast::<u64>() * 3
                + x.slice(part(other)).cast::<u64>()
                + x.slice(forwards(other)).cast::<u64>() * 5;
            y.assign_slice(forwards(to), mixed.cast::<T>())?;

            let (old, other) = (expected.index_axis(Axis(axis), from).to_owned(), host.index_axis(Axis(axis), other));
            for (k, value) in expected.index_axis_mut(Axis(axis), to).iter_mut().enumerate() {
                let terms = [(old[k], 3), (other[if axis == 0 { other.len() - 1 - k } else { k }], 1), (other[k], 5)];
                *value = terms
                    .into_iter()
                    .fold(0u64, |sum, (x, weight)| sum.wrapping_add(x.cast::<u64>().wrapping_mul(weight)))
                    .cast();
            }
        }
        within(mirrors(&y, expected), || format!("along axis {axis} of {shape:?}"))?;
        reader.map_or(Ok(()), |reader| mirrors(&reader, before))?;
    }
    Ok(())
}

fn rolls_along_both_axes(dev: &Device) -> Check {
    let [rows, columns] = [side(dev), side(dev) + 7];
    let (x, host) = twins::<u32, _, 2>(dev, 4, [rows, columns])?;
    let half = side(dev) as isize / 2;
    for moves in [
        [[1, 0], [0, -1], [-1, 1], [2, 3]],
        [[half, half], [half, 1], [half, half], [0, half]],
        [[1, 0], [2, 0], [3, 0], [4, 0]],
    ] {
        let rolled = moves
            .into_iter()
            .fold(Expr::from(&x), |sum, [down, right]| sum * 3 + (&x ^ 5).roll(0, down).roll(1, right));
        let back = |index: usize, by: isize, len: usize| (index as isize - by).rem_euclid(len as isize) as usize;
        let expected = Array2::from_shape_fn([rows, columns], |(i, j)| {
            let taps = moves.iter().map(|&[down, right]| host[[back(i, down, rows), back(j, right, columns)]] ^ 5);
            taps.fold(host[[i, j]], |sum, tap| sum.wrapping_mul(3).wrapping_add(tap))
        });
        within(mirrors(&rolled, expected), || format!("{moves:?}"))?;
    }
    Ok(())
}

fn concatenations_under_shifted_views(dev: &Device) -> Check {
    let (x, host) = twins::<u32, _, 2>(dev, 5, [side(dev), side(dev)])?;
    let tall = gpuarray::concatenate(0, [x.slice(s![1..3;-1, ..]), Expr::from(&x), x.slice(s![-1.., ..])]);
    let padded = gpuarray::concatenate(1, [tall.slice(s![.., ..1]), tall.clone(), &tall >> 1]);
    let found = padded.slice(s![1..;-1, ..-2]) ^ (padded.slice(s![..-1, 2..]) >> 1);
    let join =
        |axis, parts: &[ndarray::ArrayView2<u32>]| ndarray::concatenate(Axis(axis), parts).expect("the parts fit");
    let tall = join(0, &[host.slice(nd![1..3;-1, ..]), host.view(), host.slice(nd![-1.., ..])]);
    let padded = join(1, &[tall.slice(nd![.., ..1]), tall.view(), (&tall >> 1).view()]);
    mirrors(&found, &padded.slice(nd![1..;-1, ..-2]) ^ &(&padded.slice(nd![..-1, 2..]) >> 1))
}
