//! Reductions along and across memory, short and long, with few results and many: each has its own kernel.

use ndarray::Axis;

use super::prelude::*;
use super::reductions::{Matrix, multiply};

cases! {
    sums_at_every_length;
    a_heavy_body_is_summed_at_every_length;
    narrow_elements_reduce<u8, i16>;
    argmax_gives_the_first_nan_or_tie_at_every_length;
    init_enters_each_result_once_on_the_left;
    operands_stay_in_order_along_any_axis;
    views_reduce_as_their_copies;
    a_whole_view_reduces_in_its_own_order;
    only_real_elements_fault;
    small_integers_hold_at_their_limits<i16, u16>;
}

const LENS: [usize; 12] = [1, 2, 3, 4, 5, 8, 17, 33, 100, 513, 5000, 70_001];

/// Shapes whose middle axis has each of `lens`, and lies along memory or across it. Each has few
/// results if that still makes a large array, and many.
fn shapes(lens: &[usize]) -> Vec<[usize; 3]> {
    let mut all = Vec::new();
    for &len in lens {
        let many = (17_000 / len).max(if len > 5000 { 9 } else { 67 }) | 1;
        let few = [3].into_iter().filter(|_| len >= 5000);
        all.extend(few.chain([many]).flat_map(|lanes| [[lanes, len, 1], [1, len, lanes]]));
    }
    all
}

/// Checks `reduce` of the middle axis of each shape against `fold` of each of its lanes.
fn along_the_middle<T: Element, U: Element + PartialEq + std::fmt::Debug>(
    dev: &Device,
    shapes: &[[usize; 3]],
    data: impl Fn(usize) -> Vec<T>,
    reduce: impl Fn(&Expr<T, 3>) -> Expr<U, 2>,
    fold: impl Fn(&mut dyn Iterator<Item = T>) -> U,
) -> Check {
    for &[outer, len, inner] in shapes.iter().filter(|shape| can_afford(dev, shape.iter().product())) {
        let data = data(outer * len * inner);
        let found = reduce(&*GpuArray::from_slice(dev, [outer, len, inner], &data)?).to_vec()?;
        let lane = |k: usize| data[k / inner * len * inner + k % inner..].iter().step_by(inner).take(len).copied();
        let expected: Vec<U> = (0..outer * inner).map(|k| fold(&mut lane(k))).collect();
        within(equal(&found, &expected), || format!("axis 1 of {:?}", [outer, len, inner]))?;
    }
    Ok(())
}

fn sums_at_every_length(dev: &Device) -> Check {
    let shapes = [shapes(&LENS), vec![[7, 100, 33], [5, 513, 8], [300, 33, 2], [1, 256, 256], [256, 256, 1]]].concat();
    along_the_middle(dev, &shapes, |n| noise::<i32>(120, n), |x| x.sum_axis(1), |lane| lane.map(i64::from).sum())
}

#[device]
fn stirred(x: u32) -> u32 {
    let once = |x: u32| (x ^ x >> 15).wrapping_mul(0x2C1B_3C6D).wrapping_add(x >> 7);
    let thrice = |x: u32| once(once(once(x)));
    thrice(thrice(thrice(thrice(thrice(x)))))
}

fn a_heavy_body_is_summed_at_every_length(dev: &Device) -> Check {
    let shapes = shapes(more_on_gpus(dev, &[250, 5000][..], &[17, 64, 250, 513, 5000, 70_001]));
    let sum = |x: &Expr<u32, 3>| broadcast!(stirred, x).sum_axis(1);
    along_the_middle(dev, &shapes, |n| noise::<u32>(119, n), sum, |lane| lane.map(|x| u64::from(stirred(x))).sum())
}

fn narrow_elements_reduce<T: Integer + Into<i64>>(dev: &Device) -> Check {
    let sum = |x: &Expr<T, 3>| x.sum_axis(1).cast::<i64>();
    along_the_middle(dev, &shapes(&[33, 513]), |n| noise::<T>(121, n), sum, |lane| lane.map(T::into).sum())
}

fn argmax_gives_the_first_nan_or_tie_at_every_length(dev: &Device) -> Check {
    // Each period of the noise has a few NaNs, which long lanes meet, and its greatest value many times.
    let data = |n| noise::<u16>(122, n).iter().map(|&v| if v < 20 { f32::NAN } else { f32::from(v % 61) }).collect();
    let first_best = |lane: &mut dyn Iterator<Item = f32>| {
        let better = |a: (usize, f32), b: (usize, f32)| if a.1.is_nan() || a.1 >= b.1 { a } else { b };
        lane.enumerate().reduce(better).expect("the lane is not empty").0
    };
    let shapes = [shapes(&[3, 5, 17, 100, 513, 5000, 70_001]), vec![[7, 100, 33]]].concat();
    along_the_middle(dev, &shapes, data, |x| x.argmax_axis(1), first_best)?;
    // The winners come late, in different parts of a long lane.
    let late = |n| (0..n).map(|k| if k > n / 5 * 4 - 40 || k % 50_021 > 50_000 { 1.0 } else { 0.0 }).collect();
    along_the_middle(dev, &self::shapes(&[70_001]), late, |x| x.argmax_axis(1), first_best)
}

fn init_enters_each_result_once_on_the_left(dev: &Device) -> Check {
    // Keeps the left of the first halves that are not 0, and adds the second.
    let data = |n| noise::<u16>(123, n).into_iter().map(|v| (if v % 16 == 0 { v } else { 0 }, 1u16)).collect();
    let reduce = |x: &Expr<(u16, u16), 3>| {
        x.reduce_axis(1, (0, 10), func!(|a, b| (if a.0 != 0 { a.0 } else { b.0 }, a.1 + b.1)))
    };
    let keep_left = |a: (u16, u16), b: (u16, u16)| (if a.0 != 0 { a.0 } else { b.0 }, a.1.wrapping_add(b.1));
    along_the_middle(dev, &shapes(&[1, 33, 5000]), data, reduce, |lane| lane.fold((0, 10), keep_left))
}

fn operands_stay_in_order_along_any_axis(dev: &Device) -> Check {
    let init: Matrix = [[1, 2], [3, 5]];
    let product = |x: &Expr<u32, 3>| broadcast!(|s| [[s, 1], [1, 0]], x).reduce_axis(1, init, func!(multiply));
    let shapes = [[5001, 4, 1], [999, 17, 1], [1, 17, 999], [3, 70_001, 1], [1, 70_001, 3], [3, 513, 19]];
    let expected = |lane: &mut dyn Iterator<Item = u32>| lane.map(|s| [[s, 1], [1, 0]]).fold(init, multiply);
    along_the_middle(dev, &shapes, |n| noise::<u32>(124, n), product, expected)
}

/// Associative, and changed by nearly any swap of its operands.
#[device]
pub fn dihedral(a: u32, b: u32) -> u32 {
    if a & 1 == 1 { a.wrapping_sub(b) } else { a.wrapping_add(b) }
}

fn views_reduce_as_their_copies(dev: &Device) -> Check {
    let (x, host) = twins::<u32, _, 2>(dev, 125, [150, 260])?;
    let row = host.slice(nd![3, ..]);
    let views = [
        (x.slice(s![1.., 1..-2]), host.slice(nd![1.., 1..-2])),
        (x.slice(s![..;-1, ..;-1]), host.slice(nd![..;-1, ..;-1])),
        (x.slice(s![.., ..;2]).t(), host.slice(nd![.., ..;2]).reversed_axes()),
        (x.slice(s![3, ..]).broadcast_to([99, 260]), row.broadcast([99, 260]).expect("it broadcasts")),
    ];
    for (k, (view, expected)) in views.iter().enumerate() {
        for axis in 0..2 {
            let expected = expected.fold_axis(Axis(axis), 3, |a, b| dihedral(*a, *b));
            let outcome = mirrors(&view.reduce_axis(axis, 3, func!(dihedral)), expected);
            within(outcome, || format!("axis {axis} of view {k}"))?;
        }
    }
    Ok(())
}

fn a_whole_view_reduces_in_its_own_order(dev: &Device) -> Check {
    for (shape, order) in [
        ([1, 129, 257], [0, 2, 1]),
        ([1, 7, 5001], [0, 2, 1]),
        ([1, 20_001, 3], [0, 2, 1]),
        ([19, 33, 35], [1, 2, 0]),
        ([19, 33, 35], [0, 2, 1]),
        ([19, 33, 35], [1, 0, 2]),
    ] {
        let (x, host) = twins::<u32, _, 3>(dev, 126, shape)?;
        let (x, host) = (x.permute(order), row_major(&host.permuted_axes(order)));
        let (total, least) = gpuarray::eval((x.reduce(3, func!(dihedral)), x.argmin()))?;
        let expected = (host.iter().copied().fold(3, dihedral), (0..host.len()).min_by_key(|&k| host[k]));
        within(same((total.get()?, Some(least.get()?)), expected), || format!("{shape:?} by {order:?}"))?;
    }
    Ok(())
}

fn only_real_elements_fault(dev: &Device) -> Check {
    let checked = || {
        func!(|a: u32, b: u32| {
            assert!(a > 0 && b > 0 && b < 9);
            a.max(b)
        })
    };
    for shape in [[515, 33, 1], [1, 33, 515], [3, 20_001, 1], [1, 20_001, 3]] {
        let (count, results) = (shape.iter().product::<usize>(), shape[0] * shape[2]);
        // A divisor of 0 faults in the input, and one of 1 in the operator.
        let run = |place: usize, divisor: u32| {
            let mut data = vec![3; count];
            data[place] = divisor;
            Ok::<_, Stop>((9 / GpuArray::from_slice(dev, shape, &data)?).reduce_axis(1, 1, checked()).to_vec())
        };
        within(equal(&run(0, 3)??, &vec![3; results]), || format!("{shape:?}"))?;
        for place in [0, count / 2, count - 1] {
            within(fails(run(place, 0)?, &["divide by zero"]), || format!("element {place} of {shape:?}"))?;
            within(fails(run(place, 1)?, &["b < 9"]), || format!("element {place} of {shape:?}"))?;
        }
    }
    Ok(())
}

/// Up to this length, their sums fit in 32 bits, and so does a value beside its position.
fn small_integers_hold_at_their_limits<T: Integer + Into<i64>>(dev: &Device) -> Check {
    for len in [1 << 16, (1 << 16) + 1] {
        for (most, last) in [(T::min_value(), T::max_value()), (T::max_value(), T::min_value())] {
            let mut x = GpuArray::full(dev, [len], most)?;
            same(x.sum().get()?.cast::<i64>(), most.into() * len as i64)?;
            x.assign_slice(s![-1], last)?;
            let expected = if last > most { (0, len - 1) } else { (len - 1, 0) };
            same((x.argmin().get()?, x.argmax().get()?), expected)?;
        }
    }
    Ok(())
}
