//! `iterate` and `iterate_while`: what a body may do, and what its state may be.

use std::mem::swap;

use gpuarray::kernel::*;
use gpuarray::{Usage, iterate, iterate_while};

use super::prelude::*;

cases! {
    the_body_is_given_its_round;
    no_rounds_leave_the_state_alone;
    arrays_may_change_places;
    the_state_may_be_a_collection;
    the_state_may_end_in_any_array;
    clones_and_expressions_keep_their_values;
    earlier_expressions_may_be_used_in_the_body;
    a_body_may_scan_sort_multiply_and_transform;
    a_body_may_scatter_and_launch_kernels;
    a_body_may_upload_constants;
    each_round_has_its_own_draws;
    loops_nest;
    sums_that_are_written_to_slices_keep_their_order;
    a_loop_that_runs_again_takes_its_new_values;
    a_condition_ends_the_loop_at_its_round;
    a_condition_ends_a_loop_of_products_and_sorts;
    restricted_buffers_keep_their_usage;
    a_loop_keeps_its_place_among_streams;
}

fn the_body_is_given_its_round(dev: &Device) -> Check {
    let (mut squares, mut total) = (GpuArray::<usize, 1>::zeros(dev, [70])?, GpuArray::<usize, 0>::zeros(dev, [])?);
    iterate(70, (&mut squares, &mut total), |step, (squares, total)| {
        squares.assign_slice(s![step], step * step)?;
        total.assign(&*total + squares.sum().cast::<usize>())
    })?;
    holds(&squares, (0..70).map(|k| k * k))?;
    same(total.get()?, (0..70).map(|k| k * k * (70 - k)).sum())
}

fn no_rounds_leave_the_state_alone(dev: &Device) -> Check {
    let (mut x, mut empty) = (vector(dev, &[1, 2])?, GpuArray::<f32, 2>::zeros(dev, [0, 3])?);
    iterate(0, &mut x, |_, x| x.assign(0))?;
    same(iterate_while(0, &mut x, |_, x| x.assign(0).map(|()| x.max().equal(0)))?, 0)?;
    iterate(usize::MAX, &mut x, |_, _| Ok(()))?;
    iterate(5, (&mut x, &mut empty), |_, (x, empty)| empty.assign(&*empty + 1.0).and_then(|()| x.assign(&*x * 2)))?;
    same(empty.shape(), [0, 3])?;
    holds(&x, [32, 64])
}

fn arrays_may_change_places(dev: &Device) -> Check {
    for rounds in [1, 2, 3, 100, 101, 104] {
        let [mut a, mut b, mut c] = [1u64, 2, 3].map(|it| GpuArray::full(dev, [3], it).unwrap());
        iterate(rounds, (&mut a, &mut b, &mut c), |_, (a, b, c)| {
            a.assign(&*a + b.max())?;
            swap(a, b);
            swap(b, c);
            Ok(())
        })?;
        let expected = (0..rounds).fold([1u64, 2, 3], |[a, b, c], _| [b, c, a + b]);
        [a, b, c].iter().zip(expected).try_for_each(|(found, expected)| holds(found, [expected; 3]))?;
    }
    Ok(())
}

fn the_state_may_be_a_collection(dev: &Device) -> Check {
    let mut all = (0..5i32).map(|k| GpuArray::full(dev, [2], k)).collect::<Result<Vec<_>, _>>()?;
    iterate(7, &mut all, |_, all| {
        *all = gpuarray::eval(all.iter().map(|it| it + 10).collect::<Vec<_>>())?;
        all.rotate_left(1);
        Ok(())
    })?;
    iterate(3, &mut all[1..3], |_, some| some.iter_mut().try_for_each(|it| it.assign(&*it * 2)))?;
    holds(&gpuarray::concatenate(0, &all).slice(s![..;2]), [72, 584, 592, 70, 71])?;
    let (mut pair, mut sum) = ([all[0].clone(), all[0].clone()], GpuArray::full(dev, [], 0)?);
    iterate(2, (&mut pair, &mut sum), |_, ([a, b], sum)| {
        a.assign(&*a + 1)?;
        sum.assign(&*sum + (&*a - &*b).sum().cast::<i32>())
    })?;
    same(sum.get()?, 6)
}

fn the_state_may_end_in_any_array(dev: &Device) -> Check {
    let (outside, mut last) = (vector(dev, &[7, 8])?, GpuArray::<usize, 0>::zeros(dev, [])?);
    let [mut a, mut b, mut c] = [1, 2, 3].map(|it| GpuArray::full(dev, [2], it).unwrap());
    iterate(4, (&mut a, &mut b, &mut c, &mut last), |step, (a, b, c, last)| {
        a.assign(&*a + &*b + &*c)?;
        (*b, *c, *last) = (a.clone(), outside.clone(), step.eval()?);
        Ok(())
    })?;
    a.assign(&a + 1)?;
    c.assign(&c + 1)?;
    same(last.get()?, 3)?;
    holds(&gpuarray::concatenate(0, [a, b, c, outside]), [98, 105, 97, 104, 8, 9, 7, 8])
}

fn clones_and_expressions_keep_their_values(dev: &Device) -> Check {
    let mut x = vector(dev, &[1, 2, 3])?;
    let (clone, doubled) = (x.clone(), &x * 2);
    iterate(3, &mut x, |_, x| {
        // As in a plain loop, this keeps the elements that the writes replace.
        let old = &*x + 0;
        x.assign_slice(s![0], 100)?;
        x.assign_slice(s![1..], old.slice(s![..2]) + doubled.slice(s![1..]) + clone.slice(s![1..]))
    })?;
    holds(&gpuarray::concatenate(0, [x.into(), clone.into(), doubled]), [100, 106, 115, 1, 2, 3, 2, 4, 6])
}

fn earlier_expressions_may_be_used_in_the_body(dev: &Device) -> Check {
    let mut weights = GpuArray::<u64, 1>::arange(dev, 3000)?;
    let (total, lazy, mut x) = (weights.sum(), &weights + 1, GpuArray::<u64, 1>::zeros(dev, [3000])?);
    weights.assign_slice(s![..2], 50)?;
    iterate(4, &mut x, |_, x| x.assign(&*x + &lazy + &total))?;
    same((total.get()?, lazy.sum().get()?), (4_498_500, 4_501_500))?;
    holds(&x, (1..=3000).map(|k| 4 * (k + 4_498_500)))
}

fn a_body_may_scan_sort_multiply_and_transform(dev: &Device) -> Check {
    let (start, turn) = (uniform::<f32>(1, 64 * 64, -1.0, 1.0), uniform::<f32>(2, 64 * 64, -0.2, 0.2));
    let (turn, rounds) = (GpuArray::from_slice(dev, [64, 64], &turn)?, unless_simulated(dev, 40, 3));
    let round = |x: &mut GpuArray<f32, 2>| {
        let smoothed = (x.matmul(&turn).rfft(1) * Complex::new(0.5, 0.0)).irfft(1, 64) + turn.rfft(1).irfft(1, 64);
        x.assign(smoothed.sort(1) + x.cumsum(0) / 64.0 - x.mean())
    };
    let mut plain = GpuArray::from_slice(dev, [64, 64], &start)?;
    let mut recorded = plain.clone();
    (0..rounds).try_for_each(|_| round(&mut plain))?;
    iterate(rounds, &mut recorded, |_, x| round(x))?;
    ensure(plain.abs().max().get()?.is_normal(), || "the values are of no use".to_owned())?;
    holds(&recorded, plain.to_vec()?)
}

#[kernel]
fn add_up_to(x: &mut GpuArray<u32, 1>, limit: &Expr<usize, 0>, amount: u32) {
    for _ in 0..limit[[]] {
        x[[global_id(0)]] += amount;
    }
}

fn a_body_may_scatter_and_launch_kernels(dev: &Device) -> Check {
    let (mut x, index) = (GpuArray::<u32, 1>::zeros(dev, [4])?, vector(dev, &[1u8, 1, 3])?);
    iterate(30, &mut x, |step, x| {
        x.scatter_add(0, &index, 1)?;
        x.scatter(0, index.slice(s![..2]) - 1, x.slice(s![2..]))?;
        add_up_to(Launch::new([4]), x, step, 2)?;
        mapidx!([4], |[i], x| x[[i]] += step[[]] as u32 * i as u32, x)
    })?;
    let expected = (0..30)
        .fold([0u32; 4], |[_, b, c, d], step| [d + 1 + 2 * step, b + 2 + 3 * step, c + 4 * step, d + 1 + 5 * step]);
    holds(&x, expected)
}

fn a_body_may_upload_constants(dev: &Device) -> Check {
    let (mut x, mut y) = (vector(dev, &[(0u8, 0u32); 2])?, vector(dev, &[0.0f32; 2])?);
    iterate(5, (&mut x, &mut y), |_, (x, y)| {
        let mut own = GpuArray::from_slice(dev, [2], &[1.0, 2.0])?;
        own.assign_slice(s![1], own.slice(s![1]) + y.slice(s![0]))?;
        x.copy_from(&[(1, 2), (3, 4)])?;
        y.assign(&*y + own)
    })?;
    holds(&x, [(1, 2), (3, 4)])?;
    holds(&y, [5.0, 20.0])
}

fn each_round_has_its_own_draws(dev: &Device) -> Check {
    let (key, mut walks) = (Philox::new(5).split(), GpuArray::<f32, 1>::zeros(dev, [100])?);
    iterate(50, &mut walks, |step, walks| {
        walks.assign(&*walks + from_fn!(dev, [100], |[i]| key.uniform::<f32>((step[[]] * 100 + i) as u64)))
    })?;
    holds(&walks, (0..100).map(|i| (0..50).fold(0.0, |sum, step| sum + key.uniform::<f32>(step * 100 + i))))
}

fn a_loop_that_runs_again_takes_its_new_values(dev: &Device) -> Check {
    let (mut x, mut total) = (GpuArray::<u32, 2>::zeros(dev, [9, 4])?, 0);
    for amount in 1..5 {
        let table = GpuArray::full(dev, [4], 10 * amount)?;
        iterate(8, &mut x, |i, x| x.assign_slice(s![i + 1, ..], x.slice(s![i, ..]) + &table + amount))?;
        iterate(300, &mut x, |_, x| x.assign_slice(s![0, ..], x.slice(s![0, ..;-1]) + amount))?;
        holds(&x.slice(s![-1, ..]), [total + 88 * amount; 4])?;
        total += 300 * amount;
    }
    Ok(())
}

fn sums_that_are_written_to_slices_keep_their_order(dev: &Device) -> Check {
    let round = |x: &mut GpuArray<f32, 2>| {
        let above = x.slice(s![..-1, ..]);
        x.assign_slice(s![1.., ..], &above - above.mean_keep(1) + x.sum() * 1e-5)
    };
    let mut plain = GpuArray::from_slice(dev, [9, 3000], &uniform::<f32>(3, 27_000, -1.0, 2.0))?;
    let mut recorded = plain.clone();
    (0..3).try_for_each(|_| round(&mut plain))?;
    iterate(3, &mut recorded, |_, x| round(x))?;
    holds(&recorded, plain.to_vec()?)
}

fn loops_nest(dev: &Device) -> Check {
    let (mut x, mut y) = (vector(dev, &[1u64, 2, 3, 4])?, vector(dev, &[0u64; 4])?);
    iterate(20, (&mut x, &mut y), |outer, (x, y)| {
        let (mut own, shift) = (x.clone(), y.sum());
        iterate(3, (&mut own, &mut *y), |inner, (own, y)| {
            y.assign(own.roll(0, 1) + &shift + (inner * outer).cast::<u64>())?;
            swap(own, y);
            Ok(())
        })?;
        iterate(5, &mut *x, |_, x| x.assign(&*x * 3 + &own))
    })?;
    let (mut host_x, mut host_y) = ([1u64, 2, 3, 4], [0u64; 4]);
    for outer in 0..20 {
        let (mut own, shift) = (host_x, host_y.into_iter().fold(0, u64::wrapping_add));
        for inner in 0..3 {
            (own, host_y) = ([3, 0, 1, 2].map(|k| own[k].wrapping_add(shift).wrapping_add(inner * outer)), own);
        }
        (0..5).for_each(|_| host_x = [0, 1, 2, 3].map(|k| host_x[k].wrapping_mul(3).wrapping_add(own[k])));
    }
    holds(&x, host_x)?;
    holds(&y, host_y)
}

fn a_condition_ends_the_loop_at_its_round(dev: &Device) -> Check {
    for (goal, limit) in
        [(0, 9), (1, 9), (2, 9), (5, 3), (37, 1000), (unless_simulated(dev, 613, 13), 1000), (200, 150)]
    {
        let (mut now, mut old, mut log) =
            (vector(dev, &[0u32; 5])?, vector(dev, &[9u32; 5])?, GpuArray::<u32, 1>::zeros(dev, [1000])?);
        let rounds = iterate_while(limit, (&mut now, &mut old, &mut log), |step, (now, old, log)| {
            old.assign(now.roll(0, 1) + 1)?;
            swap(now, old);
            log.assign_slice(s![step], now.max())?;
            Ok(now.min().less(goal))
        })?;
        let expected = goal.clamp(1, limit as u32);
        same(rounds, expected as usize)?;
        holds(&gpuarray::concatenate(0, [now, old]).slice(s![..;5]), [expected, expected - 1])?;
        holds(&log, (1..=1000).map(|k| if k <= expected { k } else { 0 }))?;
    }
    Ok(())
}

fn a_condition_ends_a_loop_of_products_and_sorts(dev: &Device) -> Check {
    let (shift, goal) = (GpuArray::<f32, 2>::eye(dev, 40)?.roll(0, 1).eval()?, unless_simulated(dev, 93, 5));
    let (mut a, mut b) = (GpuArray::<f32, 2>::eye(dev, 40)?, vector(dev, &[3, 1, 2])?);
    let rounds = iterate_while(500, (&mut a, &mut b), |_, (a, b)| {
        (*a, *b) = (shift.matmul(&*a).eval()?, (&*b + 1).sort(0).eval()?);
        Ok(b.min().less_equal(goal))
    })?;
    same(rounds, goal as usize)?;
    holds(&b, [1, 2, 3].map(|it| it + goal))?;
    holds(&a, (0..1600).map(|k| f32::from(k / 40 == (k + goal) % 40)))
}

fn restricted_buffers_keep_their_usage(dev: &Device) -> Check {
    let over = |usage| GpuArray::<i32, 1>::from_buffer(dev, [2], dev.create_buffer::<i32>(2, usage)?);
    let (mut input, mut output, mut x) = (over(Usage::Input)?, over(Usage::Output)?, vector(dev, &[1, 2])?);
    iterate(3, (&mut x, &mut input, &mut output), |_, (x, input, output)| {
        x.assign(&*x * 2 + &*input)?;
        output.assign_slice(s![1], x.sum().cast::<i32>())
    })?;
    holds(&output, [0, 24])?;
    fails(output.sum().get(), &["Output"])?;
    fails_here(iterate(3, &mut input, |_, input| input.assign(1)), &["Input"])
}

fn a_loop_keeps_its_place_among_streams(dev: &Device) -> Check {
    let (len, stream) = (unless_simulated(dev, 1 << 16, 64), dev.new_stream()?);
    let (mut x, mut step) = (GpuArray::<u32, 1>::zeros(dev, [len])?, GpuArray::<u32, 1>::ones(dev, [len])?);
    stream.scope(|| iterate(100, &mut x, |_, x| x.assign(x.roll(0, 1) + &step)))?;
    step.assign(0)?;
    holds(&x, vec![100; len])
}
