//! What is fused and what is stored, as launches, kernels and memory show it.

use super::prelude::*;

cases! {
    alone a_shared_node_counts_once;
    alone steps_on_a_broadcast_table_store_nothing;
    alone a_long_lazy_chain_takes_flat_memory_and_a_handful_of_kernels;
    alone one_of_many_scans_is_alive_at_a_time;
    sixty_thousand_scans_are_joined;
    alone a_reduction_writes_straight_into_a_slice;
    alone a_limited_diffusion_stencil_is_one_launch;
    alone a_value_that_is_read_at_many_offsets_is_stored;
    alone results_that_share_work_share_a_launch;
    alone a_held_scalar_does_not_grow;
    a_batch_with_a_shared_side_is_one_product;
}

const ANY: usize = usize::MAX;

fn a_shared_node_counts_once(dev: &Device) -> Check {
    let x = vector(dev, &[1u64, 3])?;
    let doubled = (0..60).fold(Expr::from(&x), |e, _| &e + &e);
    let (count, found) = launches(dev, ANY, || doubled.eval())?;
    same((count, found.to_vec()?), (1, vec![1 << 60, 3 << 60]))
}

fn steps_on_a_broadcast_table_store_nothing(dev: &Device) -> Check {
    let side = unless_light(1000, 100);
    let x = (GpuArray::<f32, 1>::arange(dev, side)? + 1.0).eval()?;
    let table = x.insert_axis(1) * &x;
    let root = (0..4).fold((x.insert_axis(1) + &x) * 0.5, |root, _| (&root + &table / &root) * 0.5);
    let (_, total) = launches(dev, side * side / 2, || root.sum().get())?;
    let newton = |a: f64, b: f64| (0..4).fold((a + b) * 0.5, |root, _| (root + a * b / root) * 0.5);
    let numbers = || (1..=side).map(|k| k as f64);
    close(total.into(), numbers().flat_map(|a| numbers().map(move |b| newton(a, b))).sum(), 1e-5)
}

fn a_long_lazy_chain_takes_flat_memory_and_a_handful_of_kernels(dev: &Device) -> Check {
    let (len, steps, before) = (1024, affordable(dev, 300, 3000), kernels(dev));
    let x = (GpuArray::<u64, 1>::arange(dev, len)? + 1).eval()?;
    let chain = (0..steps).fold(Expr::from(&x), |x, _| (&x % 2).equal(0).select(&x / 2, 3 * &x + 1));
    let (_, found) = launches(dev, 4 * 8 * len, || chain.eval())?;
    let collatz = |start: u64| (0..steps).fold(start, |x, _| if x.is_multiple_of(2) { x / 2 } else { 3 * x + 1 });
    holds(&found, (1..=len as u64).map(collatz))?;
    ensure(kernels(dev) - before <= 8, || format!("it compiled {} kernels", kernels(dev) - before))
}

fn one_of_many_scans_is_alive_at_a_time(dev: &Device) -> Check {
    let (len, scans) = (4096u64, unless_simulated(dev, 300, 12));
    let x = GpuArray::<u64, 1>::arange(dev, len as usize)?;
    let totals = gpuarray::concatenate(0, (0..scans).map(|k| (&x + k).cumsum(0).slice(s![-1..])));
    let (_, found) = launches(dev, 3 * 8 * len as usize, || totals.eval())?;
    holds(&found, (0..scans).map(|k| len * (len - 1) / 2 + len * k))
}

fn sixty_thousand_scans_are_joined(dev: &Device) -> Check {
    let (x, scans) = (vector(dev, &[1u64, 2])?, affordable(dev, 20, 60_000));
    holds(&gpuarray::concatenate(0, (0..scans).map(|k| (&x * k).cumsum(0))), (0..scans).flat_map(|k| [k, 3 * k]))
}

fn a_reduction_writes_straight_into_a_slice(dev: &Device) -> Check {
    let (a, mut x) = (GpuArray::<u32, 1>::arange(dev, 100)?, GpuArray::<u32, 2>::zeros(dev, [2, 4])?);
    same(launches(dev, 0, || x.assign_slice(s![1, 2], a.dot(&a)))?.0, 1)?;
    same(launches(dev, 0, || x.assign_slice(s![0, ..], a.reshape([4, 25]).max_axis(1) + 1))?.0, 1)?;
    // One that is held is remembered too.
    let top = a.max();
    same(launches(dev, ANY, || x.assign_slice(s![1, 0], &top * 2))?.0, 1)?;
    same(launches(dev, ANY, || top.get())?, (0, 99))?;
    holds(&x, [25, 50, 75, 100, 198, 0, 328_350, 0])
}

fn a_limited_diffusion_stencil_is_one_launch(dev: &Device) -> Check {
    let side = unless_light(600, 20);
    let data = uniform::<f32>(7, side * side, 0.0, 1.0);
    let u = GpuArray::from_slice(dev, [side, side], &data)?;
    let around =
        u.slice(s![2.., 1..-1]) + u.slice(s![..-2, 1..-1]) + u.slice(s![1..-1, 2..]) + u.slice(s![1..-1, ..-2]);
    let lap = 4.0 * u.slice(s![1..-1, 1..-1]) - around;
    let limited = |flux: Expr<f32, 2>, slope: Expr<f32, 2>| (&flux * slope).greater(0.0).select(0.0, &flux);
    let down = limited(
        lap.slice(s![1.., 1..-1]) - lap.slice(s![..-1, 1..-1]),
        u.slice(s![2..-1, 2..-2]) - u.slice(s![1..-2, 2..-2]),
    );
    let right = limited(
        lap.slice(s![1..-1, 1..]) - lap.slice(s![1..-1, ..-1]),
        u.slice(s![2..-2, 2..-1]) - u.slice(s![2..-2, 1..-2]),
    );
    let change =
        down.slice(s![1.., ..]) - down.slice(s![..-1, ..]) + right.slice(s![.., 1..]) - right.slice(s![.., ..-1]);
    let (count, found) = launches(dev, ANY, || (u.slice(s![2..-2, 2..-2]) - 0.25 * change).eval())?;
    // A CPU's arithmetic is slow beside its memory, so it stores the Laplacian and the fluxes.
    ensure(count <= if dev.info().is_gpu { 1 } else { 4 }, || format!("it took {count} launches"))?;

    let lap = |k: usize| 4.0 * data[k] - (data[k + side] + data[k - side] + data[k + 1] + data[k - 1]);
    let flux = |from: usize, to: usize| {
        Some(lap(to) - lap(from)).filter(|flux| flux * (data[to] - data[from]) <= 0.0).unwrap_or(0.0)
    };
    let next = |k: usize| data[k] - 0.25 * (flux(k, k + side) - flux(k - side, k) + flux(k, k + 1) - flux(k - 1, k));
    holds(&found, (2..side - 2).flat_map(|i| (2..side - 2).map(move |j| i * side + j)).map(next))
}

fn a_value_that_is_read_at_many_offsets_is_stored(dev: &Device) -> Check {
    let (x, host) = twins::<u32, _, 2>(dev, 8, [60, 70])?;
    let blurred = |x: Expr<u32, 2>, axis, len: usize| {
        (1..25).fold(x.slice_axis(axis, 0..len), |sum, k| sum ^ x.slice_axis(axis, k..k + len))
    };
    let both = blurred(blurred(Expr::from(&x), 0, 36), 1, 46);
    let text = both.explain()?;
    let phrases = ["stored because it is used at 25 offsets", concat!("from ", file!(), ":")];
    ensure(phrases.iter().all(|phrase| text.contains(phrase)), || text.split("\n\n").take(1).collect())?;
    let (count, found) = launches(dev, ANY, || both.eval())?;
    same(count, 2)?;
    holds(&found, host.windows([25, 25]).into_iter().map(|window| window.fold(0, |all, x| all ^ x)))?;

    // Padding makes the value larger than any array.
    let wide = gpuarray::concatenate(1, [Expr::from(&x), x.slice(s![.., ..24])]);
    let padded = gpuarray::concatenate(0, [wide.clone(), wide.slice(s![..24, ..])]);
    let text = blurred(blurred(padded, 0, 60), 1, 70).explain()?;
    ensure(text.contains(phrases[0]) && !text.contains("limit of size"), || text.split("\n\n").take(1).collect())
}

fn results_that_share_work_share_a_launch(dev: &Device) -> Check {
    let (mut a, mut b) = (vector(dev, &[1i32, 2, 3])?, vector(dev, &[10i32, 20, 30])?);
    let next = &a + &b;
    let other = &b + next.roll(0, 1) * &next;
    same(launches(dev, ANY, || gpuarray::assign((&mut a, &mut b), (next, other)))?.0, 1)?;
    holds(&a, [11, 22, 33])?;
    holds(&b, [373, 262, 756])?;
    // The arithmetic after a sum is done by the sum's own kernel.
    let (count, found) = launches(dev, ANY, || (&a - a.sum().cast::<i32>() / b.min()).eval())?;
    ensure(count <= 2, || format!("it took {count} launches"))?;
    holds(&found, [11, 22, 33])
}

fn a_held_scalar_does_not_grow(dev: &Device) -> Check {
    let (mut x, step, before) = (vector(dev, &[0u32; 2])?, vector(dev, &[1u32])?, kernels(dev));
    let mut time = step.max();
    for _ in 0..200 {
        time = &time + 2;
        x.assign(&x + &time)?;
    }
    holds(&x, [40_400; 2])?;
    ensure(kernels(dev) - before <= 10, || format!("it compiled {} kernels", kernels(dev) - before))
}

fn a_batch_with_a_shared_side_is_one_product(dev: &Device) -> Check {
    let ((a, host_a), (b, host_b)) =
        (twins::<u32, _, 4>(dev, 9, [5, 6, 1, 12])?, twins::<u32, _, 2>(dev, 10, [12, 12])?);
    let dot = |row: ndarray::ArrayView1<u32>, column: ndarray::ArrayView1<u32>| {
        row.iter().zip(column).fold(0u32, |sum, (x, y)| sum.wrapping_add(x.wrapping_mul(*y)))
    };
    let on_left = b.matmul(a.reshape([5, 6, 12, 1]));
    for (product, lanes) in [(a.matmul(&b), host_b.columns()), (on_left, host_b.rows())] {
        let text = product.explain()?;
        ensure(text.contains("matmul of 1 x [30, 12] by [12, 12]"), || text.split("\n\n").take(1).collect())?;
        let lanes: Vec<_> = lanes.into_iter().collect();
        holds(&product, host_a.rows().into_iter().flat_map(|row| lanes.iter().map(move |&lane| dot(row, lane))))?;
    }
    Ok(())
}
