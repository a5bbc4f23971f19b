//! A loop's body is planned as a whole: what it launches, and what it keeps in memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpuarray::{iterate, iterate_while};
use ndarray::{Array1, Array2};

use super::prelude::*;

cases! {
    alone a_stencil_and_its_boundary_lines_are_one_launch;
    alone a_condition_is_tested_by_the_last_launch;
    alone staggered_fields_share_launches;
    alone updates_share_a_launch_across_other_work;
    alone independent_elements_loop_in_one_kernel;
    alone a_sweep_loops_in_one_kernel;
    alone a_sweep_may_share_an_expression_between_writes;
    alone small_rounds_share_a_launch;
    alone constant_work_is_done_once;
    alone neither_memory_nor_recording_grows_with_the_rounds;
    alone new_sizes_and_values_compile_nothing;
    a_sweep_that_reads_its_neighbours_takes_its_rows_in_turn;
    large_stencils_with_boundaries_are_right;
}

/// Whether small maps share a launch. The CPU gains nothing by that.
fn shares_launches(dev: &Device) -> bool {
    !interprets(dev) || dev.info().model.ends_with("with graphs")
}

fn relax(u: &mut GpuArray<f32, 2>) -> gpuarray::Result<()> {
    let around =
        u.slice(s![..-2, 1..-1]) + u.slice(s![2.., 1..-1]) + u.slice(s![1..-1, ..-2]) + u.slice(s![1..-1, 2..]);
    u.assign_slice(s![1..-1, 1..-1], around * 0.25)?;
    u.assign_slice(s![0, ..], u.slice(s![1, ..]))?;
    u.assign_slice(s![-1, ..], 1.0)?;
    u.assign_slice(s![.., 0], u.slice(s![.., -2]))?;
    u.assign_slice(s![.., -1], -u.slice(s![.., -2]))
}

fn relaxed(mut u: Array2<f32>, rounds: usize) -> Array2<f32> {
    let (last, side) = (u.nrows() - 1, u.ncols() - 1);
    for _ in 0..rounds {
        let around = &u.slice(nd![..-2, 1..-1])
            + &u.slice(nd![2.., 1..-1])
            + u.slice(nd![1..-1, ..-2])
            + u.slice(nd![1..-1, 2..]);
        u.slice_mut(nd![1..-1, 1..-1]).assign(&(around * 0.25));
        (0..=side).for_each(|j| (u[[0, j]], u[[last, j]]) = (u[[1, j]], 1.0));
        (0..=last).for_each(|i| (u[[i, 0]], u[[i, side]]) = (u[[i, side - 1]], -u[[i, side - 1]]));
    }
    u
}

fn field(dev: &Device, seed: u64, [rows, columns]: [usize; 2]) -> Check<(GpuArray<f32, 2>, Array2<f32>)> {
    let values = uniform::<f32>(seed, rows * columns, 1.0, 2.0);
    Ok((GpuArray::from_slice(dev, [rows, columns], &values)?, Array2::from_shape_vec([rows, columns], values).unwrap()))
}

fn at_most(count: u64, most: usize) -> Check {
    ensure(count <= most as u64, || format!("{count} launches, and {most} would do"))
}

fn a_stencil_and_its_boundary_lines_are_one_launch(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let ((mut u, host), rounds) = (field(dev, 1, [30, 41])?, unless_simulated(dev, 201, 3));
    let (count, ()) = launches(dev, 2 * 30 * 41 * 4, || iterate(rounds, &mut u, |_, u| relax(u)))?;
    at_most(count, rounds * if shares_launches(dev) { 1 } else { 6 })?;
    mirrors(&u, relaxed(host, rounds))
}

fn updates_share_a_launch_across_other_work(dev: &Device) -> Check {
    let (mut a, mut b) = (vector(dev, &[1i32; 5])?, vector(dev, &[1i32; 7])?);
    let rounds = unless_simulated(dev, 20, 3);
    let run = || {
        iterate(rounds, (&mut a, &mut b), |_, (a, b)| {
            a.assign(&*a + a.max().eval()?)?;
            b.assign(&*b * 2 + (b.max().eval()? & 1))
        })
    };
    at_most(launches(dev, usize::MAX, run)?.0, rounds * if shares_launches(dev) { 3 } else { 4 })?;
    holds(&a, [1 << rounds; 5]).and_then(|()| holds(&b, [(2 << rounds) - 1; 7]))
}

fn a_condition_is_tested_by_the_last_launch(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    // Rounds are submitted in turns, which most of these end within.
    for rounds in [1, 2, 3, 6, unless_simulated(dev, 101, 7)] {
        let (mut u, host) = field(dev, 1, more_on_gpus(dev, [30, 41], [500, 501]))?;
        let run = |u: &mut _, limit| iterate_while(limit, u, |step, u| relax(u).map(|()| step.less(rounds - 1)));
        same(run(&mut u, 1000)?, rounds)?;
        mirrors(&u, relaxed(host, rounds))?;
        let (count, _) = launches(dev, 4 * u.len() * 4, || run(&mut u.clone(), rounds))?;
        at_most(count, 2 + rounds * if shares_launches(dev) { 1 } else { 8 })?;
    }
    Ok(())
}

fn large_stencils_with_boundaries_are_right(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    for shape in [[3, 3], [4, 900], [600, 700], more_on_gpus(dev, [5, 4], [2100, 2051])]
        .into_iter()
        .filter(|it| can_afford(dev, 4 * it[0] * it[1]))
    {
        let (mut u, host) = field(dev, 2, shape)?;
        iterate(3, &mut u, |_, u| relax(u))?;
        mirrors(&u, relaxed(host, 3))?;
    }
    Ok(())
}

fn staggered_fields_share_launches(dev: &Device) -> Check {
    let round = |h: &mut GpuArray<f32, 2>, u: &mut GpuArray<f32, 2>, v: &mut GpuArray<f32, 2>| {
        u.assign_slice(s![.., 1..-1], u.slice(s![.., 1..-1]) - h.diff(1) * 0.1)?;
        v.assign_slice(s![1..-1, ..], v.slice(s![1..-1, ..]) - h.diff(0) * 0.1)?;
        u.assign_slice(s![.., 0], -u.slice(s![.., 1]))?;
        u.assign_slice(s![.., -1], -u.slice(s![.., -2]))?;
        v.assign_slice(s![0, ..], -v.slice(s![1, ..]))?;
        v.assign_slice(s![-1, ..], -v.slice(s![-2, ..]))?;
        h.assign(&*h - (u.diff(1) + v.diff(0)) * 0.1)
    };
    let start = || Check::Ok([field(dev, 1, [20, 25])?.0, field(dev, 2, [20, 26])?.0, field(dev, 3, [21, 25])?.0]);
    let (mut plain, mut recorded, rounds) = (start()?, start()?, unless_simulated(dev, 100, 3));
    let [h, u, v] = &mut plain;
    (0..rounds).try_for_each(|_| round(h, u, v))?;
    let (count, ()) = launches(dev, 16 << 10, || iterate(rounds, &mut recorded, |_, [h, u, v]| round(h, u, v)))?;
    at_most(count, rounds * if shares_launches(dev) { 2 } else { 7 })?;
    recorded.iter().zip(&plain).try_for_each(|(found, expected)| holds(found, expected.to_vec()?))
}

fn independent_elements_loop_in_one_kernel(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let ((mut x, start), (stiffness, host), rounds) =
        (field(dev, 1, [50, 3])?, field(dev, 2, [50, 1])?, unless_simulated(dev, 5000, 9));
    let (mut old, mut time) = (x.eval()?, GpuArray::<f32, 0>::zeros(dev, [])?);
    let leapfrog = || {
        iterate(rounds, (&mut x, &mut old, &mut time), |step, (x, old, time)| {
            time.assign(&*time + 0.125)?;
            let force = (-&stiffness * &*x + step.cast::<f32>() / &*time).eval()?;
            old.assign(2.0 * &*x - &*old + force * 0.001)?;
            std::mem::swap(x, old);
            Ok(())
        })
    };
    at_most(launches(dev, 4 << 10, leapfrog)?.0, 4)?;
    let trajectory = |((i, _), &x): ((usize, usize), &f32)| {
        let force = |x: f32, step: usize| -host[[i, 0]] * x + step as f32 / (0.125 * (step + 1) as f32);
        (0..rounds).fold((x, x), |(x, old), step| (2.0 * x - old + force(x, step) * 0.001, x)).0
    };
    same(time.get()?, 0.125 * rounds as f32)?;
    holds(&x, start.indexed_iter().map(trajectory))
}

fn a_sweep_loops_in_one_kernel(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let ((mut x, mut host), (weights, weights_host)) = (field(dev, 1, [60, 70])?, field(dev, 2, [60, 70])?);
    let (mut carry, mut carry_host) = (GpuArray::<f32, 1>::zeros(dev, [70])?, Array1::<f32>::zeros(70));
    let down = || {
        iterate(59, (&mut x, &mut carry), |i, (x, carry)| {
            carry.assign(&*carry * 0.5 + x.slice(s![i, ..]) / weights.slice(s![i, ..]))?;
            x.assign_slice(s![i + 1, ..], x.slice(s![i + 1, ..]) - &*carry * 0.25 + x.slice(s![0, ..]))
        })
    };
    at_most(launches(dev, 8 << 10, down)?.0, 4)?;
    for (i, j) in (0..59).flat_map(|i| (0..70).map(move |j| (i, j))) {
        carry_host[j] = carry_host[j] * 0.5 + host[[i, j]] / weights_host[[i, j]];
        host[[i + 1, j]] = host[[i + 1, j]] - carry_host[j] * 0.25 + host[[0, j]];
    }
    let back =
        || iterate(69, &mut x, |k, x| x.assign_slice(s![1.., 68usize - k], x.slice(s![1.., 69usize - k]) * 0.5 + 1.0));
    at_most(launches(dev, 8 << 10, back)?.0, 5)?;
    (1..60).for_each(|i| (0..69).rev().for_each(|j| host[[i, j]] = host[[i, j + 1]] * 0.5 + 1.0));
    mirrors(&carry, carry_host)?;
    mirrors(&x, host)
}

fn a_sweep_may_share_an_expression_between_writes(dev: &Device) -> Check {
    let ((mut c, mut host_c), (mut d, mut host_d)) =
        (twins::<u32, _, 2>(dev, 1, [200, 70])?, twins::<u32, _, 2>(dev, 2, [200, 70])?);
    let sweep = || {
        iterate(199, (&mut c, &mut d), |i, (c, d)| {
            let shared = c.slice(s![i, ..]) * 3 + c.slice(s![i + 1, ..]);
            c.assign_slice(s![i + 1, ..], &shared ^ 5)?;
            d.assign_slice(s![i + 1, ..], d.slice(s![i, ..]) + shared)
        })
    };
    at_most(launches(dev, 16 << 10, sweep)?.0, 4)?;
    for (i, j) in (0..199).flat_map(|i| (0..70).map(move |j| (i, j))) {
        let shared = host_c[[i, j]].wrapping_mul(3).wrapping_add(host_c[[i + 1, j]]);
        (host_c[[i + 1, j]], host_d[[i + 1, j]]) = (shared ^ 5, host_d[[i, j]].wrapping_add(shared));
    }
    mirrors(&c, host_c)?;
    mirrors(&d, host_d)
}

fn small_rounds_share_a_launch(dev: &Device) -> Check {
    for rounds in unless_simulated(dev, 400..404, 257..258) {
        let (mut x, mut old) = (GpuArray::<u32, 1>::arange(dev, 50)?, GpuArray::<u32, 1>::ones(dev, [50])?);
        let leapfrog = || {
            iterate(rounds, (&mut x, &mut old), |step, (x, old)| {
                old.assign_slice(s![1..], x.slice(s![..-1]) * 3 + old.slice(s![1..]) + step.cast::<u32>())?;
                std::mem::swap(x, old);
                Ok(())
            })
        };
        at_most(
            launches(dev, 8 << 10, leapfrog)?.0,
            if shares_launches(dev) { rounds / 2 + 9 } else { 2 * rounds + 1 },
        )?;
        let (now, before) = (0..rounds as u32).fold((Vec::from_iter(0..50), vec![1u32; 50]), |(x, mut old), step| {
            (1..50).for_each(|k| old[k] = u32::wrapping_mul(x[k - 1], 3).wrapping_add(old[k]).wrapping_add(step));
            (old, x)
        });
        holds(&x, now)?;
        holds(&old, before)?;
    }
    Ok(())
}

fn a_sweep_that_reads_its_neighbours_takes_its_rows_in_turn(dev: &Device) -> Check {
    let mut pascal = from_fn!(dev, [40, 5000], |[i, j]| u64::from(i == 0 || j == 0)).eval()?;
    iterate(39, &mut pascal, |i, x| x.assign_slice(s![i + 1, 1..], x.slice(s![i, 1..]) + x.slice(s![i, ..-1])))?;
    let next = |row: &Vec<u64>| Some([1].into_iter().chain(row.windows(2).map(|pair| pair[0] + pair[1])).collect());
    holds(&pascal, std::iter::successors(Some(vec![1; 5000]), next).take(40).flatten())
}

fn constant_work_is_done_once(dev: &Device) -> Check {
    let (table, mut x) = (GpuArray::<u64, 1>::arange(dev, 500)?, GpuArray::<u64, 1>::zeros(dev, [500])?);
    let run = |x: &mut GpuArray<u64, 1>, rounds| {
        iterate(rounds, x, |_, x| {
            let mut sums = (&table * 2).cumsum(0).eval()?;
            sums.assign_slice(s![0], table.sum())?;
            x.assign(x.roll(0, 500 - 1).slice(s![..;-1]).roll(0, -1).slice(s![..;-1]) + sums)
        })
    };
    let [few, many] = [10, 30].map(|rounds| launches(dev, 1 << 20, || run(&mut x, rounds)));
    same(many?.0 - few?.0, 20)?;
    holds(&x, (0..500).map(|k| 40 * if k == 0 { 124_750 } else { k * (k + 1) }))
}

fn neither_memory_nor_recording_grows_with_the_rounds(dev: &Device) -> Check {
    let (mut x, calls, rounds) =
        (GpuArray::<u32, 1>::zeros(dev, [1000])?, AtomicUsize::new(0), unless_simulated(dev, 3000, 9));
    let body = |_: &Expr<usize, 0>, x: &mut GpuArray<u32, 1>| {
        calls.fetch_add(1, Relaxed);
        *x = (x.roll(0, 1) + x.min() / (x.max() + 1) + 1).eval()?;
        Ok(())
    };
    launches(dev, 12 << 10, || iterate(rounds, &mut x, body))?;
    same(calls.into_inner(), 2)?;
    holds(&x, [rounds as u32; 1000])
}

fn new_sizes_and_values_compile_nothing(dev: &Device) -> Check {
    let run = |side: usize| {
        let (mut u, mut x) = (GpuArray::ones(dev, [side, side + 3])?, GpuArray::full(dev, [side], 1.5f32)?);
        iterate(side, &mut u, |_, u| relax(u))?;
        iterate(side, &mut x, |_, x| x.assign(&*x + side as f32))?;
        holds(&x, vec![1.5 + (side * side) as f32; side])
    };
    run(20)?;
    let before = kernels(dev);
    (21..unless_simulated(dev, 30, 22)).try_for_each(run)?;
    same(kernels(dev), before)
}
