//! Stacking, repeating, padding, windows, and the parts of a matrix.

use gpuarray::{Edge, iterate, stack};

use super::prelude::*;

cases! {
    axes_are_added_dropped_and_turned;
    tiles_and_repeats;
    diagonals_and_triangles;
    each_element_takes_its_own_index;
    pads_of_any_width;
    windows_of_arrays_and_expressions;
    windows_are_written_back_inside_a_loop;
    bad_shapes_are_refused;
    alone these_views_store_nothing;
}

fn counting<const N: usize>(dev: &Device, shape: [usize; N]) -> Check<GpuArray<i32, N>> {
    Ok(GpuArray::from_slice(dev, shape, &Vec::from_iter(0..shape.iter().product::<usize>() as i32))?)
}

fn axes_are_added_dropped_and_turned(dev: &Device) -> Check {
    let x = counting(dev, [2, 3])?;
    holds(&stack(2, [Expr::from(&x), &x * 10]).slice(s![1, .., ..]), [3, 30, 4, 40, 5, 50])?;
    holds(&stack(0, [x.min(), x.max()]), [0, 5])?;
    same(x.insert_axis(1).squeeze(1).try_shape()?, [2, 3])?;
    holds(&x.flip(1).swap_axes(0, 1), [2, 5, 1, 4, 0, 3])?;
    holds(&x.slice(s![..0, ..]).flip(0), [])
}

fn tiles_and_repeats(dev: &Device) -> Check {
    let x = counting(dev, [2, 3])?;
    holds(&x.tile([2, 3]), (0..36).map(|k| k / 9 % 2 * 3 + k % 3))?;
    holds(&(&x + 1).t().repeat(1, 3), (0..18).map(|k| 1 + k / 6 + k % 6 / 3 * 3))?;
    same(x.repeat(0, 0).eval()?.shape(), [0, 3])?;
    // Twice five axes are too many to take at once.
    holds(&counting(dev, [2; 5])?.tile([2; 5]), (0..1024).map(|k| (0..5).map(|bit| (k >> (2 * bit) & 1) << bit).sum()))
}

fn diagonals_and_triangles(dev: &Device) -> Check {
    let x = counting(dev, [2, 3, 4])? + 1;
    let places = || (0..24).map(|k: i32| (k + 1, (k % 4 - k / 4 % 3) as isize));
    for k in [isize::MIN, -3, -2, 0, 1, 3, 4, isize::MAX] {
        holds(&x.diagonal(k), places().filter(|place| place.1 == k).map(|place| place.0))?;
        holds(&x.tril(k), places().map(|(value, above)| if above <= k { value } else { 0 }))?;
        holds(&x.triu(k), places().map(|(value, above)| if above >= k { value } else { 0 }))?;
    }
    Ok(())
}

fn each_element_takes_its_own_index(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [40, 33], &noise::<i16>(1, 40 * 33))?;
    (0..2).try_for_each(|axis| holds(&x.take_along_axis(axis, x.argsort(axis)), x.sort(axis).to_vec()?))?;
    let (y, index) = (counting(dev, [2, 3])?, GpuArray::from_slice(dev, [2, 2], &[2u8, 0, 1, 1])?);
    holds(&y.slice(s![1.., ..]).take_along_axis(1, &index), [5, 3, 4, 4])?;
    holds(&y.take_along_axis(1, index.slice(s![..1, ..])), [2, 0, 5, 3])?;
    fails_here(y.take_along_axis(1, &index + 1).to_vec(), &["index 3 is out of bounds"])?;
    fails_here(y.take_along_axis(0, &index).eval(), &["[2, 2]", "[2, 3]", "broadcast"])
}

/// The element that stands at `place` of an axis of `len`, unless the constant does.
pub fn source_of<T>(mut place: isize, len: usize, edge: &Edge<T>) -> Option<usize> {
    let len = len as isize;
    while !(0..len).contains(&place) {
        place = match edge {
            Edge::Constant(_) => return None,
            Edge::Reflect if len > 1 && place < 0 => -place,
            Edge::Reflect if len > 1 => 2 * len - 2 - place,
            Edge::Symmetric if place < 0 => -place - 1,
            Edge::Symmetric => 2 * len - 1 - place,
            Edge::Wrap => place.rem_euclid(len),
            _ => place.clamp(0, len - 1),
        };
    }
    Some(place as usize)
}

pub fn edges<T>(constant: T) -> [Edge<T>; 5] {
    [Edge::Constant(constant), Edge::Nearest, Edge::Reflect, Edge::Symmetric, Edge::Wrap]
}

fn pads_of_any_width(dev: &Device) -> Check {
    let trials = [([3, 70], [(2, 1), (5, 9)]), ([3, 2], [(3, 0), (7, 11)]), ([1, 4], [(2, 3), (0, 4)])];
    for (edge, (shape, widths)) in edges(-1).into_iter().flat_map(|edge| trials.map(|trial| (edge, trial))) {
        let along = |axis: usize| {
            let (len, (before, after)) = (shape[axis], widths[axis]);
            (0..before + len + after).map(move |k| source_of(k as isize - before as isize, len, &edge))
        };
        let expected =
            along(0).flat_map(|i| along(1).map(move |j| i.zip(j).map_or(-1, |(i, j)| (i * shape[1] + j) as i32)));
        within(holds(&counting(dev, shape)?.pad(widths, edge), expected), || format!("{edge:?} of {shape:?}"))?;
    }
    let empty = counting(dev, [0, 2])?;
    holds(&empty.pad([(1, 0), (0, 1)], Edge::Constant(7)), [7; 3])?;
    same(empty.pad([(0, 0), (5, 1)], Edge::Reflect).eval()?.shape(), [0, 8])?;
    fails_here(empty.pad([(1, 0), (0, 0)], Edge::Wrap).eval(), &["it is empty"])
}

fn windows_of_arrays_and_expressions(dev: &Device) -> Check {
    let x = counting(dev, [3, 4])?;
    holds(&x.windows(0, 2).slice(s![1, ..2, ..]), [4, 8, 5, 9])?;
    holds(&(&x * 2).flip(1).windows(1, 3).slice(s![0, .., ..]), [6, 4, 2, 4, 2, 0])?;
    holds(&x.cumsum(1).windows(0, 2).windows(1, 3).sum_axes([2, 3]), [32, 56, 80, 128])?;
    let pairs = (&x + 1).flatten().windows(0, 2);
    holds(&from_fn!(dev, [11], |[k]| pairs[[k, 0]] * pairs[[k, 1]]), (1..12).map(|k| k * (k + 1)))?;
    holds(&pairs.t().matmul(&pairs), [506, 572, 572, 649])?;
    holds(&pairs.reinterpret::<[i32; 2]>().flatten(), (1..12).map(|k| [k, k + 1]))?;
    same(x.windows(1, 0).eval()?.shape(), [3, 5, 0])
}

fn windows_are_written_back_inside_a_loop(dev: &Device) -> Check {
    let len = unless_simulated(dev, 5000, 300);
    let (mut x, mut expected) = (counting(dev, [len])?, Vec::from_iter(0..len as i32));
    let round = |x: &mut GpuArray<i32, 1>| {
        x.assign_slice(s![1..-1], x.windows(0, 3).min_axis(1))?;
        x.assign_slice(s![2..], (&*x + 1).windows(0, 3).slice(s![.., 0]))
    };
    round(&mut x)?;
    iterate(4, &mut x, |_, x| round(x))?;
    for _ in 0..5 {
        let least = Vec::from_iter(expected.windows(3).map(|it| it[0].min(it[1]).min(it[2])));
        expected[1..len - 1].copy_from_slice(&least);
        expected.copy_within(..len - 2, 2);
        expected[2..].iter_mut().for_each(|value| *value += 1);
    }
    holds(&x, expected)
}

fn bad_shapes_are_refused(dev: &Device) -> Check {
    let x = counting(dev, [2, 3])?;
    fails_here(x.squeeze(1).eval(), &["its length is 3"])?;
    fails_here(x.swap_axes(0, 2).eval(), &["swap_axes", "axis 2"])?;
    fails_here(x.windows(1, 4).eval(), &["windows of 4", "has 3 elements"])?;
    fails_here(x.flatten().tril(0).eval(), &["two axes"])?;
    fails(stack(0, [Expr::from(&x), x.t()]).eval(), &["2, 3]", "3, 2]"])?;
    ensure(x.tile([usize::MAX, 2]).eval().is_err(), || "a tiling overflowed".to_owned())?;
    ensure(x.pad([(usize::MAX, 2); 2], Edge::Wrap).eval().is_err(), || "a pad overflowed".to_owned())
}

fn these_views_store_nothing(dev: &Device) -> Check {
    let x = counting(dev, [100, 100])?;
    let view = x.windows(1, 3).flip(2).tile([2, 1, 1]).triu(0).pad([(1, 1); 3], Edge::Nearest).diagonal(0);
    same(launches(dev, 16 << 10, || view.eval())?.0, 1)
}
