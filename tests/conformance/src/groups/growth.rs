//! Work stays bounded: new sizes compile nothing, deep expressions run, and a rank-0 result is kept.

use super::prelude::*;

cases! {
    alone a_long_sum_does_not_hold_all_its_stored_terms;
    two_hundred_distinct_strided_arrays;
    a_chain_of_a_hundred_thousand_operations;
    long_chains_of_views;
    long_chains_of_gathers;
    alone a_shared_reduction_is_computed_a_bounded_number_of_times;
    alone new_lengths_offsets_and_steps_compile_a_handful;
    alone new_shapes_of_a_reduction_compile_a_handful;
    alone a_rank_0_result_is_remembered;
    alone a_remembered_result_lets_its_inputs_go;
    a_fault_is_not_forgotten_with_the_inputs;
}

fn two_hundred_distinct_strided_arrays(dev: &Device) -> Check {
    let view = |k| Ok(GpuArray::from_slice(dev, [2, 3], &[k, 0, 1, 2, 0, -k])?.slice(s![.., ..;-2]).t());
    let views = (0..200).map(view).collect::<Check<Vec<_>>>()?;
    holds(&views.into_iter().reduce(|sum, view| sum + view).expect("there are views"), [200, -19_900, 19_900, 400])
}

fn a_chain_of_a_hundred_thousand_operations(dev: &Device) -> Check {
    let (a, b) = (vector(dev, &[3u32, 5])?, vector(dev, &[1u32, 7])?);
    let chain = (0..100_000).fold(Expr::from(&a), |e, _| e * &a + &b);
    holds(&chain, [(3u32, 1), (5, 7)].map(|(a, b)| (0..100_000).fold(a, |e, _| e.wrapping_mul(a).wrapping_add(b))))
}

fn long_chains_of_views(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 30_003)?;
    for start in [Expr::from(&x), &x + 0] {
        let trimmed = (0..30_000).fold(start, |e, _| e.slice(s![1..;-1]).insert_axis(0).t().slice(s![.., 0]));
        holds(&trimmed, [15_000, 15_001, 15_002])?;
    }
    // Strides cannot express these, so they do not collapse into one.
    let shuffle = |order: Vec<u32>, _| (0..12).map(|k| order[k % 3 * 4 + k / 3]).collect();
    let shuffled = (0..2001).fold(x.slice(s![..12]), |e, _| e.reshape([3, 4]).t().flatten());
    holds(&shuffled, (0..2001).fold((0..12).collect(), shuffle))
}

fn long_chains_of_gathers(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 7)?;
    holds(&(0..2000).fold(Expr::from(&x), |e, _| e.roll(0, -1)), (0..7).map(|k| (k + 2000) % 7))?;
    // Each link reads the one before twice.
    let turn = |e: Expr<u32, 1>, _| gpuarray::concatenate(0, [e.slice(s![1..]), e.slice(s![..1])]);
    let links = affordable(dev, 5, 200);
    holds(&(0..links).fold(Expr::from(&x), turn), (0..7).map(|k| (k + links) % 7))
}

fn a_shared_reduction_is_computed_a_bounded_number_of_times(dev: &Device) -> Check {
    // Every mean is a whole number, and after the first of each axis is zero.
    let x = from_fn!(dev, [8, 16], |[i, j]| (4 * i * j) as f32).eval()?;
    for (axes, links) in [([1, 1], affordable(dev, 10, 300)), ([0, 1], affordable(dev, 4, 300))] {
        let chain = (0..links).fold(Expr::from(&x), |e, k| &e - e.mean_keep(axes[k % 2]));
        let (count, found) = launches(dev, usize::MAX, || chain.eval())?;
        ensure(count <= 2 * links as u64, || format!("{links} links took {count} launches"))?;
        let middle = if axes[0] == 0 { 3.5 } else { 0.0 };
        let expected: Vec<f32> = (0..128).map(|k| 4.0 * ((k / 16) as f32 - middle) * ((k % 16) as f32 - 7.5)).collect();
        equal(&found.to_vec()?, &expected)?;
    }
    Ok(())
}

fn compiles_at_most(dev: &Device, most: u64, work: impl FnOnce() -> Check) -> Check {
    let before = kernels(dev);
    work()?;
    let count = kernels(dev) - before;
    ensure(count <= most, || format!("it compiled {count} kernels"))
}

fn new_lengths_offsets_and_steps_compile_a_handful(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 60_000)?;
    compiles_at_most(dev, 10, || {
        (0..unless_simulated(dev, 1000usize, 100)).try_for_each(|k| {
            let (start, len, step) = (k % 37, 2 + k * 9, [1isize, -1, 2, -3, 5][k % 5]);
            let span = (len - 1) * step.unsigned_abs() + 1;
            let found = (x.slice(s![start..start + span;step]) * k as u32).to_vec()?;
            let last = if step > 0 { start + span - 1 } else { start };
            same((found.len(), found[len - 1]), (len, (last * k) as u32))
        })
    })
}

fn new_shapes_of_a_reduction_compile_a_handful(dev: &Device) -> Check {
    let x = GpuArray::<u64, 2>::ones(dev, [320, 320])?;
    compiles_at_most(dev, 16, || {
        (5..305).try_for_each(|k| {
            let (shape, axis) = ([k, 5 + k * 7 % 300], k % 2);
            let found = x.slice(s![..shape[0], k % 3..k % 3 + shape[1]]).sum_axis(axis).to_vec()?;
            equal(&found, &vec![shape[axis] as u64; shape[1 - axis]])
        })
    })
}

fn a_rank_0_result_is_remembered(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 100_000)?;
    let top = x.max();
    same(top.get()?, 99_999)?;
    same(launches(dev, 0, || top.clone().get())?, (0, 99_999))?;
    same(launches(dev, usize::MAX, || (&top - &x).eval())?.0, 1)?;
    // One that was only a step on the way is kept too.
    let top = x.max();
    (&top - &x).eval()?;
    same(launches(dev, usize::MAX, || top.get())?, (0, 99_999))?;
    same(launches(dev, usize::MAX, || (&top - &x).eval())?.0, 1)?;
    // Any other rank is computed by each run.
    let doubled = &x + &x;
    same(launches(dev, usize::MAX, || doubled.eval().and(doubled.eval()))?.0, 2)
}

fn a_remembered_result_lets_its_inputs_go(dev: &Device) -> Check {
    type Run = fn(&Expr<u32, 0>) -> gpuarray::Result<()>;
    let runs: [Run; 3] = [|e| e.get().map(drop), |e| e.eval().map(drop), |e| e.broadcast_to([2]).eval().map(drop)];
    for run in runs {
        let before = dev.stats().bytes_in_use;
        let held = || dev.stats().bytes_in_use.saturating_sub(before);
        let top = GpuArray::<u32, 1>::arange(dev, 100_000)?.max();
        ensure(held() >= 400_000, || format!("the expression holds only {} bytes", held()))?;
        run(&top)?;
        ensure(held() < 40_000, || format!("the result still holds {} bytes", held()))?;
        same(top.get()?, 99_999)?;
    }
    Ok(())
}

fn a_fault_is_not_forgotten_with_the_inputs(dev: &Device) -> Check {
    let x = vector(dev, &[1, 0])?;
    let (fetched, stored) = ((1i32 / &x).max(), (1i32 / &x).max());
    stored.eval()?;
    [&fetched, &fetched, &stored, &(&stored + 1)].iter().try_for_each(|top| fails(top.get(), &["divide by zero"]))
}

fn a_long_sum_does_not_hold_all_its_stored_terms(dev: &Device) -> Check {
    let x = GpuArray::<u32, 1>::arange(dev, 1024)?;
    let heavy = || (0..55).fold(Expr::from(&x), |term, _| term ^ &x ^ &x);
    let total = (0..300).fold(Expr::from(&x), |total, _| total + heavy());
    let (_, total) = launches(dev, 100 * 4096, || total.eval())?;
    holds(&total, (0..1024).map(|k| 301 * k))
}
