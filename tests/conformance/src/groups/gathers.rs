//! The views that compute an index: `take`, `roll` and `concatenate`.

use gpuarray::concatenate;
use ndarray::{Array2, Axis};

use super::prelude::*;

cases! {
    take_accepts_any_integer<u8, i16, i64>;
    take_gathers_along_each_axis;
    take_faults_on_an_index_outside_the_axis;
    take_checks_indices_that_its_source_ignores;
    roll_wraps_by_any_amount;
    concatenate_joins_any_number_of_parts;
    concatenate_skips_empty_parts;
    large_concatenations_match_ndarray;
    a_concatenation_is_an_operand_like_any_other;
    a_part_faults_only_on_its_own_elements;
    bad_arguments_name_the_cause_and_the_line;
    alone gathers_join_the_kernel_that_uses_them;
}

fn take_accepts_any_integer<I: Integer>(dev: &Device) -> Check {
    // The axis is longer than the narrow types can count.
    let x = GpuArray::<u32, 1>::arange(dev, 70_000)?;
    let take = |index: &[i32]| {
        Ok::<_, Stop>(x.take(0, vector(dev, &index.iter().map(|&k| k.cast::<I>()).collect::<Vec<_>>())?).to_vec())
    };
    same(take(&[4, 0, 255, 4])??, vec![4, 0, 255, 4])?;
    same(take(&[])??, vec![])?;
    if I::min_value() < I::zero() { fails(take(&[1, -1])?, &["index -1 ", "length 70000"]) } else { Ok(()) }
}

fn take_gathers_along_each_axis(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 3>(dev, 60, [31, 33, 36])?;
    let places: Vec<usize> = (0..40).map(|k| k * k % 31).collect();
    let index = vector(dev, &places)?;
    for axis in 0..3 {
        mirrors(&x.take(axis, &index), host.select(Axis(axis), &places))?;
    }
    let computed: Vec<usize> = places.iter().rev().map(|place| place + 2).collect();
    let twice = (!x.t()).take(1, index.slice(s![..;-1]) + 2).take(1, &index);
    mirrors(&twice, (!&host.t()).select(Axis(1), &computed).select(Axis(1), &places))
}

fn take_faults_on_an_index_outside_the_axis(dev: &Device) -> Check {
    let (x, grid) = (GpuArray::<i32, 1>::arange(dev, 5)?, GpuArray::<i32, 2>::zeros(dev, [3, 5])?);
    let index = |bad: i64| vector(dev, &[0, bad, 4]);
    fails_here(x.take(0, index(5)?).to_vec(), &["index 5 is out of bounds for length 5"])?;
    fails_here(x.take(0, index(-1)?).to_vec(), &["index -1 is out of bounds for length 5"])?;
    fails_here(x.take(0, index(1 << 32)?).to_vec(), &["index 4294967296 "])?;
    fails_here(grid.take(1, index(5)?).sum().get(), &["index 5", "on axis 1"])?;
    let last_is_bad = from_fn!(dev, [50_001], |[k]| k / 10_000);
    fails_here(x.take(0, last_is_bad).to_vec(), &["index 5"])?;
    let index = index(9)?;
    holds(&index.less(5).select(x.take(0, &index), -1), [0, -1, 4])
}

fn take_checks_indices_that_its_source_ignores(dev: &Device) -> Check {
    let (index, none) = (vector(dev, &[0i64, 5])?, GpuArray::<i32, 2>::zeros(dev, [0, 3])?);
    fails_here(none.take(0, &index).to_vec(), &["out of bounds for length 0"])?;
    same(none.take(0, index.slice(s![..0])).eval()?.shape(), [0, 3])?;
    same(none.take(1, index.slice(s![..1])).eval()?.shape(), [0, 1])?;
    let seven = vector(dev, &[7])?;
    holds(&seven.broadcast_to([6]).take(0, &index), [7, 7])?;
    fails_here(seven.broadcast_to([5]).take(0, &index).to_vec(), &["index 5", "length 5"])?;
    fails_here(seven.take(0, &index).to_vec(), &["index 5", "length 1"])?;
    fails_here(from_fn!(dev, [5], |_| 7).take(0, &index).to_vec(), &["index 5", "length 5"])
}

fn roll_wraps_by_any_amount(dev: &Device) -> Check {
    holds(&vector(dev, &[1, 2, 3])?.roll(0, 1), [3, 1, 2])?;
    holds(&vector::<i32>(dev, &[])?.roll(0, 1), [])?;
    let (x, host) = twins::<i32, _, 2>(dev, 61, [129, 131])?;
    let back = |place: usize, by: isize, len: i128| (place as i128 - by as i128).rem_euclid(len) as usize;
    for by in [0, 1, -1, 129, 131, -1000, isize::MAX, isize::MIN] {
        let expected = Array2::from_shape_fn([129, 131], |(i, j)| host[[back(i, by, 129), back(j, by, 131)]]);
        within(mirrors(&x.roll(0, by).roll(1, by), expected), || format!("a roll by {by}"))?;
    }
    Ok(())
}

/// Cuts `lens` from the far end of an array along `axis`, one after another, and joins them.
fn joins(dev: &Device, axis: usize, across: usize, lens: &[usize]) -> Check {
    let mut shape = [across; 2];
    shape[axis] = lens.iter().sum();
    let ((x, host), mut end) = (twins::<i32, _, 2>(dev, 62, shape)?, shape[axis]);
    let (mut parts, mut expected) = (Vec::new(), Vec::new());
    for len in lens {
        parts.push(x.slice_axis(axis, end - len..end));
        expected.push(host.slice_axis(Axis(axis), (end - len..end).into()));
        end -= len;
    }
    let expected = ndarray::concatenate(Axis(axis), &expected).expect("the parts match");
    within(mirrors(&concatenate(axis, parts), expected), || format!("{lens:?} along axis {axis} of {shape:?}"))
}

fn concatenate_joins_any_number_of_parts(dev: &Device) -> Check {
    for (axis, parts) in [(0, 1), (0, 3), (1, 3), (1, 8), (0, 9), (1, 9), (1, 300)] {
        joins(dev, axis, 3, &(0..parts).map(|k| 1 + k % 4).collect::<Vec<_>>())?;
    }
    let (a, b) = (vector(dev, &[1, 2])?, vector(dev, &[3])?);
    holds(&concatenate(0, [&a, &b, &a]), [1, 2, 3, 1, 2])?;
    holds(&concatenate(0, (0..20).map(|k| &b * k)), (0..20).map(|k| 3 * k))
}

fn concatenate_skips_empty_parts(dev: &Device) -> Check {
    joins(dev, 0, 3, &[0, 1, 0, 2, 3, 0])?;
    joins(dev, 1, 3, &[0, 4, 0])?;
    joins(dev, 1, 3, &[0, 0])?;
    joins(dev, 1, 0, &[2, 3])
}

fn large_concatenations_match_ndarray(dev: &Device) -> Check {
    joins(dev, 0, 1, &[40_001, 1, 30_002])?;
    joins(dev, 1, 130, &[257, 300])?;
    joins(dev, 1, 20_001, &[3, 1])?;
    joins(dev, 0, 101, &[100, 99])
}

fn a_concatenation_is_an_operand_like_any_other(dev: &Device) -> Check {
    let (x, host) = twins::<i32, _, 2>(dev, 63, [70, 130])?;
    for copies in [2, 9] {
        let joined = concatenate(1, (0..copies).map(|k| &x ^ k));
        let parts: Vec<_> = (0..copies).map(|k| &host ^ k).collect();
        let views: Vec<_> = parts.iter().map(|part| part.view()).collect();
        let expected = ndarray::concatenate(Axis(1), &views).expect("the parts match");
        same(joined.sum().get()?, expected.mapv(i64::from).sum())?;
        mirrors(&joined.max_axis(1), expected.fold_axis(Axis(1), i32::MIN, |a, b| *a.max(b)))?;
        mirrors(&joined.slice(s![..;9, 125..135;-1]).t(), expected.slice(nd![..;9, 125..135;-1]).t())?;
    }
    Ok(())
}

fn a_part_faults_only_on_its_own_elements(dev: &Device) -> Check {
    let x = vector(dev, &[0, 2, 3, 0])?;
    for copies in [2, 9] {
        let quotients = |end: usize| concatenate(0, (0..copies).map(|_| (6i32 / &x).slice(s![1..end])));
        holds(&quotients(3), [3, 2].repeat(copies))?;
        fails(quotients(4).to_vec(), &["divide by zero"])?;
        // The fault is in the first part, so the later ones must not clear it.
        let parts = (0..copies).map(|k| (6i32 / &x).slice(s![k.min(1)..3]));
        fails(concatenate(0, parts).to_vec(), &["divide by zero"])?;
    }
    Ok(())
}

fn bad_arguments_name_the_cause_and_the_line(dev: &Device) -> Check {
    let (x, index) = (GpuArray::<i32, 2>::zeros(dev, [3, 4])?, vector(dev, &[0u8])?);
    fails_here(x.take(2, &index).eval(), &["`take`", "axis 2", "[3, 4]"])?;
    fails_here(x.roll(2, 1).eval(), &["`roll`", "axis 2", "[3, 4]"])?;
    fails_here(concatenate(2, [&x, &x]).eval(), &["`concatenate`", "axis 2"])?;
    fails_here(concatenate(0, [Expr::from(&x), x.t()]).eval(), &["[3, 4] and [4, 3]", "axis 0"])?;
    fails_here(concatenate(0, [Expr::from(&x), x.slice(s![..0, 1..])]).eval(), &["[3, 4] and [0, 3]"])?;
    let none: [Expr<i32, 2>; 0] = [];
    fails_here(concatenate(0, none.clone()).eval(), &["no arrays"])?;
    fails_here((&x + concatenate(0, none)).eval(), &["no arrays"])
}

fn gathers_join_the_kernel_that_uses_them(dev: &Device) -> Check {
    let (x, index) = (GpuArray::<i32, 1>::arange(dev, 100_000)?, vector(dev, &[0u32, 2, 100_002])?);
    let picked = concatenate(0, [&x + 1, -&x]).roll(0, 1).take(0, &index) * 2;
    let (count, picked) = launches(dev, 4096, || picked.eval())?;
    same((count, picked.to_vec()?), (1, vec![-199_998, 4, -2]))
}
