//! Element-wise work on views, at sizes where a device picks its kernel by how they lie in memory.

use ndarray::{ArrayView, Dimension};

use super::prelude::*;

cases! {
    offset_and_reversed_vectors<u8, f16, f32, f64, Triple>;
    rows_of_odd_lengths<u8, f16, f32, f64, Triple>;
    writes_stay_inside_their_slice<u8, f32, Triple>;
    interleaved_channels_part_and_join<u8, f32>;
    a_stencil_of_slices;
    transposes_with_odd_and_narrow_sides<u8, f16, f32, f64, Triple>;
    batched_transposes<u8, f32>;
    a_transpose_beside_a_plain_operand<u16, f64>;
    a_transpose_into_a_slice<u8, f32>;
    a_fault_is_found_at_any_edge;
}

type Triple = [f32; 3];

trait Plain: Sample + PartialEq {}

impl<T: Sample + PartialEq> Plain for T {}

/// Enough elements for every kernel that is reserved for large arrays.
const LARGE: usize = 17_000;

/// Checks one kernel that reads two views, by having it give each in turn.
fn reads_both<T: Plain, D: Dimension, const N: usize>(views: [Expr<T, N>; 2], expected: [ArrayView<T, D>; 2]) -> Check {
    for (first, expected) in [true, false].into_iter().zip(expected) {
        let found = broadcast!(|a, b| if first { a } else { b }, &views[0], &views[1]);
        within(mirrors(&found, expected), || format!("the {} operand", if first { "first" } else { "second" }))?;
    }
    Ok(())
}

fn offset_and_reversed_vectors<T: Plain>(dev: &Device) -> Check {
    let (x, host) = twins::<T, _, 1>(dev, 80, [LARGE + 20])?;
    // The last reaches both ends of the buffer.
    for (offset, len) in [(1, LARGE), (2, LARGE + 1), (3, LARGE + 7), (1, LARGE + 19)] {
        let views = [x.slice(s![offset..offset + len]), x.slice(s![..len;-1])];
        let outcome = reads_both(views, [host.slice(nd![offset..offset + len]), host.slice(nd![..len;-1])]);
        within(outcome, || format!("{len} elements from {offset}"))?;
    }
    Ok(())
}

fn rows_of_odd_lengths<T: Plain>(dev: &Device) -> Check {
    for (rows, len) in [(LARGE / 3, 3), (LARGE / 5, 5), (LARGE / 33, 33), (35, 1025)] {
        let (x, host) = twins::<T, _, 2>(dev, 81, [rows + 1, len + 2])?;
        let views = [x.slice(s![1.., 2..]), x.slice(s![..-1, ..len;-1])];
        let outcome = reads_both(views, [host.slice(nd![1.., 2..]), host.slice(nd![..-1, ..len;-1])]);
        within(outcome, || format!("{rows} rows of {len}"))?;
    }
    Ok(())
}

fn writes_stay_inside_their_slice<T: Plain>(dev: &Device) -> Check {
    for (rows, len, left, right) in
        [(1, LARGE, 1, 2), (1, LARGE + 2, 3, 0), (LARGE / 3, 3, 1, 0), (LARGE / 33, 33, 2, 2), (35, 1025, 1, 1)]
    {
        let (x, source) = twins::<T, _, 2>(dev, 82, [rows, len])?;
        let (mut y, mut host) = twins::<T, _, 2>(dev, 83, [rows + 2, left + len + right])?;
        y.assign_slice(s![1..-1, left..left + len], &x)?;
        host.slice_mut(nd![1..-1, left..left + len]).assign(&source);
        within(mirrors(&y, host), || format!("{rows} rows of {len} from {left}"))?;
    }
    Ok(())
}

fn interleaved_channels_part_and_join<T: Plain>(dev: &Device) -> Check {
    let (x, host) = twins::<T, _, 2>(dev, 84, [LARGE + 1, 3])?;
    let (r, g, b) = gpuarray::eval((x.slice(s![.., 0]), x.slice(s![.., 1]), x.slice(s![.., 2])))?;
    [r, g, b].iter().enumerate().try_for_each(|(k, plane)| mirrors(plane, host.column(k)))?;
    let per_channel = host.slice(nd![..1, ..]);
    let views = [x.slice(s![.., ..;-1]), x.slice(s![..1, ..])];
    reads_both(views, [host.slice(nd![.., ..;-1]), per_channel.broadcast(host.dim()).expect("it broadcasts")])
}

fn a_stencil_of_slices(dev: &Device) -> Check {
    for shape in [[67, 512], [70, 515]] {
        let (x, host) = twins::<u32, _, 2>(dev, 85, shape)?;
        let found =
            x.slice(s![..-2, 1..-1]) ^ x.slice(s![2.., 1..-1]) ^ x.slice(s![1..-1, ..-2]) & x.slice(s![1..-1, 2..]);
        let across = &host.slice(nd![1..-1, ..-2]) & &host.slice(nd![1..-1, 2..]);
        mirrors(&found, &host.slice(nd![..-2, 1..-1]) ^ &host.slice(nd![2.., 1..-1]) ^ across)?;
    }
    Ok(())
}

fn transposes_with_odd_and_narrow_sides<T: Plain>(dev: &Device) -> Check {
    // A side of up to four is a kernel for each length, so the types share those out.
    let short = if size_of::<T>().is_multiple_of(2) && size_of::<T>() != 4 { 2 } else { 3 };
    let sides = [short, 7, 65, 129].map(|side| (side, (LARGE / side) | 1));
    for (a, b) in sides.into_iter().chain([(144, 256)]) {
        for shape in [[a, b], [b, a]] {
            let (x, host) = twins::<T, _, 2>(dev, 86, shape)?;
            within(mirrors(&x.t(), host.t()), || format!("the transpose of {shape:?}"))?;
        }
    }
    Ok(())
}

fn batched_transposes<T: Plain>(dev: &Device) -> Check {
    for (shape, order) in [([5, 65, 129], [0, 2, 1]), ([33, 19, 35], [2, 1, 0]), ([3, 96, 80], [0, 2, 1])] {
        let (x, host) = twins::<T, _, 3>(dev, 87, shape)?;
        within(mirrors(&x.permute(order), host.permuted_axes(order)), || format!("{shape:?} by {order:?}"))?;
    }
    Ok(())
}

fn a_transpose_beside_a_plain_operand<T: Plain>(dev: &Device) -> Check {
    let (x, host) = twins::<T, _, 2>(dev, 88, [160, 160])?;
    reads_both([x.t(), Expr::from(&x)], [host.t(), host.view()])?;
    let views = [x.slice(s![1..130, 2..;-1]).t(), x.slice(s![2.., 3..132])];
    reads_both(views, [host.slice(nd![1..130, 2..;-1]).reversed_axes(), host.slice(nd![2.., 3..132])])
}

fn a_transpose_into_a_slice<T: Plain>(dev: &Device) -> Check {
    let ((x, source), (mut y, mut host)) = (twins::<T, _, 2>(dev, 89, [131, 129])?, twins(dev, 90, [133, 267])?);
    y.assign_slice(s![1..130, 3..134], x.t())?;
    host.slice_mut(nd![1..130, 3..134]).assign(&source.t());
    y.assign_slice(s![4..;-1, 5..;2], x.t())?;
    host.slice_mut(nd![4..;-1, 5..;2]).assign(&source.t());
    mirrors(&y, host)
}

fn a_fault_is_found_at_any_edge(dev: &Device) -> Check {
    // The border is zeros that no view includes, and that a vector or a tile may load.
    let (h, w) = (131, 135);
    for zero in [None, Some((1, 1)), Some((1, w)), Some((h, 1)), Some((h, w)), Some((64, 65))] {
        let inside = |i, j| (1..=h).contains(&i) && (1..=w).contains(&j) && zero != Some((i, j));
        let data: Vec<u32> = (0..(h + 2) * (w + 2)).map(|k| inside(k / (w + 2), k % (w + 2)).into()).collect();
        let x = GpuArray::from_slice(dev, [h + 2, w + 2], &data)?.slice(s![1..-1, 1..-1]);
        for found in [(7 / &x).to_vec(), (7 / x.t()).to_vec()] {
            let outcome = if zero.is_some() { fails(found, &["by zero"]) } else { equal(&found?, &vec![7; h * w]) };
            within(outcome, || format!("a zero at {zero:?}"))?;
        }
    }
    Ok(())
}
