//! `assign`, `copy_from` and `mapidx!`, and the value semantics that they keep.

use super::prelude::*;

cases! {
    assign_broadcasts_its_right_side;
    writes_never_change_a_clone_or_an_earlier_expression;
    the_right_side_is_read_first;
    a_failed_assign_leaves_its_destination;
    mapidx_writes_anywhere_in_several_arrays;
    mapidx_runs_each_index_exactly_once;
    atomics_update_every_number_type<u8, i16, i32, u32, i64, u64, f16, bf16, f32, f64>;
    atomics_give_the_old_value;
    alone assign_in_place_allocates_nothing;
    alone only_a_live_sharer_causes_a_copy;
}

fn assign_broadcasts_its_right_side(dev: &Device) -> Check {
    let mut y = GpuArray::<i32, 2>::zeros(dev, [2, 3])?;
    y.assign(7)?;
    holds(&y, [7; 6])?;
    y.assign(vector(dev, &[1, 2, 3])?)?;
    holds(&y, [1, 2, 3, 1, 2, 3])?;
    y.assign(y.max())?;
    holds(&y, [3; 6])?;
    let mut empty = GpuArray::<i32, 2>::zeros(dev, [0, 3])?;
    empty.assign(&empty + 1)?;
    holds(&empty, [])
}

fn writes_never_change_a_clone_or_an_earlier_expression(dev: &Device) -> Check {
    type Write = fn(&mut GpuArray<i32, 1>) -> gpuarray::Result<()>;
    type Sharer<'a> = &'a dyn Fn(&GpuArray<i32, 1>) -> Expr<i32, 1>;
    let writes: [Write; 3] =
        [|y| y.assign(&*y * 10), |y| y.copy_from(&[10, 20]), |y| mapidx!([2], |[i], y| y[i] *= 10, y)];
    for write in writes {
        let sharers: [Sharer; 4] =
            [&|y| y.clone().into(), &|y| y + 0, &|y| y.reshape([1, 2]).flatten(), &|y| from_fn!(dev, [2], |[i]| y[i])];
        for sharer in sharers {
            let mut y = vector(dev, &[1, 2])?;
            let earlier = sharer(&y);
            write(&mut y)?;
            same((earlier.to_vec()?, y.to_vec()?), (vec![1, 2], vec![10, 20]))?;
        }
    }
    Ok(())
}

fn the_right_side_is_read_first(dev: &Device) -> Check {
    let n = 100_003;
    let mut y = GpuArray::<u32, 1>::arange(dev, n)?;
    y.assign(from_fn!(dev, [n], |[i]| y[n - 1 - i]))?;
    y.assign(&y + y.max())?;
    let n = n as u32;
    holds(&y, (0..n).map(|i| 2 * (n - 1) - i))?;

    let (mut a, mut b, mut top) =
        (vector(dev, &[1, 2, 3, 4, 5])?, vector(dev, &[10, 20, 30, 40, 50])?, vector(dev, &[0])?);
    let sides = (&b + 0, &a + &b, a.max());
    gpuarray::assign((&mut a, &mut b, &mut top), sides)?;
    let sides = (&b * 1, &a * 1);
    gpuarray::assign((&mut a, &mut b), sides)?;
    same((a.to_vec()?, b.to_vec()?, top.to_vec()?), (vec![11, 22, 33, 44, 55], vec![10, 20, 30, 40, 50], vec![5]))
}

fn a_failed_assign_leaves_its_destination(dev: &Device) -> Check {
    let (mut a, mut b) = (vector(dev, &[1, 2])?, vector(dev, &[3, 4, 5])?);
    fails(a.assign(&b), &["cannot assign [3] to an array of shape [2]", file!()])?;
    fails(a.assign(a.reshape([1, 2])), &["[1, 2]"])?;
    let sides = (&a + 1, &b + &a);
    fails(gpuarray::assign((&mut a, &mut b), sides), &["cannot broadcast"])?;
    same((a.to_vec()?, b.to_vec()?), (vec![1, 2], vec![3, 4, 5]))
}

fn mapidx_writes_anywhere_in_several_arrays(dev: &Device) -> Check {
    let (h, w) = (33, 17);
    let data = random::<Rgb>(34, h * w);
    let source = GpuArray::from_slice(dev, [h, w], &data)?;
    let (mut turned, mut edge) =
        (GpuArray::<Rgb, 2>::zeros(dev, [w, h])?, GpuArray::full(dev, [h], (9u8, [0.0f32; 2]))?);
    mapidx!(
        [h, w],
        |[i, j], turned, edge| {
            turned[[j, i]] = source[[i, j]];
            turned[[j, i]].g += 1.0;
            if j + 1 < turned.shape()[0] {
                return;
            }
            edge[i].1[i % 2] = source[[i, j]].r;
        },
        &mut turned,
        &mut edge
    )?;
    holds(&turned, (0..h * w).map(|k| data[k % h * w + k / h]).map(|p| Rgb { g: p.g + 1.0, ..p }))?;
    holds(&edge, (0..h).map(|i| (9, std::array::from_fn(|k| if k == i % 2 { data[i * w + w - 1].r } else { 0.0 }))))
}

fn mapidx_runs_each_index_exactly_once(dev: &Device) -> Check {
    for len in LENGTHS {
        let mut counts = GpuArray::<u32, 1>::zeros(dev, [len * 3 + 1])?;
        mapidx!([len, 3], |[i, j], counts| counts.atomic_add(i * 3 + j, 1), &mut counts)?;
        holds(&counts, (0..=len * 3).map(|k| u32::from(k < len * 3)))?;
    }
    Ok(())
}

fn atomics_update_every_number_type<T: Number>(dev: &Device) -> Check {
    // Small whole numbers, whose sums are exact in any order and any type.
    let values: Vec<T> = uniform::<i32>(35, 7 * 40, -2.9, 5.9)
        .into_iter()
        .map(|v| if T::from_f64(-1.0) < T::zero() { v } else { v.abs() }.cast())
        .collect();
    let source = vector(dev, &values)?;
    let mut found = GpuArray::full(dev, [3, 7], T::one())?;
    mapidx!(
        [values.len()],
        |[k], found| {
            found.atomic_add([0, k % 7], source[k]);
            found.atomic_min([1, k % 7], source[k]);
            found.atomic_max([2, k % 7], source[k]);
        },
        &mut found
    )?;
    let folds: [fn(T, T) -> T; 3] = [|a, b| a + b, |a, b| if b < a { b } else { a }, |a, b| if b > a { b } else { a }];
    holds(&found, (0..21).map(|k| values[k % 7..].iter().step_by(7).copied().fold(T::one(), folds[k / 7])))
}

fn atomics_give_the_old_value(dev: &Device) -> Check {
    let (mut next, mut kept) = (GpuArray::<u32, 1>::zeros(dev, [1])?, GpuArray::<usize, 1>::zeros(dev, [3334])?);
    mapidx!(
        [10_000],
        |[k], next, kept| if k % 3 == 0 {
            kept[next.atomic_add([0], 1) as usize] = k
        },
        &mut next,
        &mut kept
    )?;
    let mut found = kept.to_vec()?;
    found.sort_unstable();
    same((next.to_vec()?, found), (vec![3334], (0..10_000).step_by(3).collect()))
}

fn assign_in_place_allocates_nothing(dev: &Device) -> Check {
    let (x, mut y) = (GpuArray::<f32, 1>::arange(dev, 70_001)?, GpuArray::<f32, 1>::ones(dev, [70_001])?);
    dev.set_memory_limit(dev.stats().bytes_in_use);
    let outcome = y.assign(2.0 * &x + &y).and_then(|()| y.assign(broadcast!(|x, y| y - x, &x, y.reshape([70_001]))));
    dev.set_memory_limit(usize::MAX);
    outcome?;
    holds(&y, (0..70_001).map(|k| k as f32 + 1.0))
}

fn only_a_live_sharer_causes_a_copy(dev: &Device) -> Check {
    let (mut y, before) = (vector(dev, &[1, 2])?, dev.stats().copies_on_write);
    let copies = || dev.stats().copies_on_write - before;
    y.buffer_mut()?;
    let clone = y.clone();
    y.assign(&clone + 1)?;
    same(copies(), 0)?;
    let clone = y.clone();
    y.buffer_mut()?;
    y.buffer_mut()?;
    same((copies(), y.to_vec()?), (1, clone.to_vec()?))
}
