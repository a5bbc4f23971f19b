//! Derivatives of closures with branches, loops, structs and indexed arrays.

use gpuarray::grad;

use super::differences::{joined, once, point, twice};
use crate::groups::prelude::*;

cases! {
    branches_and_early_returns;
    loops_as_long_as_the_data_says;
    a_long_loop_with_many_inputs;
    structs_options_and_local_arrays;
    small_arrays_that_are_indexed;
    large_arrays_that_are_indexed;
    indexed_terms_of_very_different_sizes;
    indexed_terms_that_are_not_finite;
    single_and_half_precision;
    kinks_and_ties;
    interp_of_a_level_table_and_on_a_point;
    logaddexp_is_smooth_at_a_tie;
    a_branch_not_taken_adds_no_nan;
    the_same_bits_every_time;
}

#[device]
fn huber(r: f64, edge: f64) -> f64 {
    if r.abs() <= edge {
        return 0.5 * r * r;
    }
    match (r * 10.0) as i32 {
        ..0 => -edge * r.sin(),
        3 | 4 => r / edge,
        _ => edge * (r - 0.5 * edge),
    }
}

fn branches_and_early_returns(dev: &Device) -> Check {
    twice(dev, &point(17), &|x| Ok(broadcast!(|x, edge| huber(2.0 * x - 1.0, 0.3 * edge), x, x.flip(0))))
}

fn loops_as_long_as_the_data_says(dev: &Device) -> Check {
    let orbit = func!(|c: f64| {
        let (mut z, mut total) = (c, 0.0);
        while z < 5.0 {
            z = z * 1.1 + c * z.sin().abs();
            total += z.ln();
        }
        total
    });
    twice(dev, &point(9), &|x| Ok(x.map(orbit.clone())))?;
    twice(dev, &point(9), &|x| {
        Ok(x.map(func!(|x| (1..(x * 9.0) as i32 + 2).map(|k| (x * k as f64).sin() / k as f64).sum())))
    })
}

fn a_long_loop_with_many_inputs(dev: &Device) -> Check {
    let stepped = |x: &Expr<f64, 1>, steps: usize| {
        let start = from_fn!(dev, [3], |[i]| std::array::from_fn::<f64, 6, _>(|k| x[6 * i + k]));
        start.map(func!(|p| {
            let [mut q, mut v] = [p[0], p[1]];
            'all: for step in 0..steps {
                for half in 0..2 {
                    if (step + half) % 5 == 4 {
                        continue;
                    }
                    v -= 0.01 * (p[2] * q.sin() + p[3] * v - p[4]);
                    if step as f64 > 2.0 * p[5] * steps as f64 {
                        break 'all;
                    }
                }
                q += 0.01 * v;
            }
            q * v
        }))
    };
    once(dev, &point(18), &|x| Ok(stepped(x, unless_simulated(dev, 1001, 9))))?;
    once(dev, &point(18), &|x| Ok(stepped(x, 0)))
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Spring {
    ends: [f64; 2],
    stiffness: f64,
}

fn structs_options_and_local_arrays(dev: &Device) -> Check {
    twice(dev, &point(12), &|x| {
        let made = broadcast!(
            |a, b| ((a > 0.4).then(|| Spring { ends: [a, b], stiffness: a * b }), (b * 3.0) as usize),
            x,
            x.flip(0)
        );
        Ok(made.eval()?.map(func!(|(spring, k)| {
            let mut table = [0.5; 3];
            if let Some(Spring { ends, stiffness }) = spring {
                table[k] = stiffness * ends[k % 2];
                table[1] *= table[(k + 2) % 3] + ends[0];
            }
            table[k] * table[1]
        })))
    })?;
    let springs = vector(dev, &[Spring { ends: [1.0, 4.0], stiffness: 2.0 }])?;
    let (_, slopes) =
        grad(&springs, |all| Ok(all.map(func!(|it| it.stiffness * (it.ends[1] - it.ends[0]).powi(2))).sum()))?;
    holds(&slopes, [Spring { ends: [-12.0, 12.0], stiffness: 9.0 }])
}

fn small_arrays_that_are_indexed(dev: &Device) -> Check {
    twice(dev, &point(8), &|x| {
        let (table, mean) = (x.reshape([2, 4]).t(), x.mean());
        Ok(from_fn!(dev, [50], |[i]| (0..i % 5)
            .fold(mean[[]], |value, k| (value * table[[k, 0]]).cos() + table[[k, 1]])))
    })
}

fn large_arrays_that_are_indexed(dev: &Device) -> Check {
    twice(dev, &point(100), &|x| {
        let energy = from_fn!(dev, [100], |[i]| (0..i % 7).map(|k| (x[i] - x[(i * 3 + k) % 100]).cos()).sum::<f64>());
        Ok(energy)
    })?;
    once(dev, &point(100), &|x| {
        let pairs = broadcast!(|a| (7u8, [a, a * a]), x);
        let looked_up = broadcast!(|a| a * pairs[(a * 90.0) as usize].1[(a * 2.0) as usize], x);
        joined![looked_up, from_fn!(dev, [9], |[i]| (0..i).fold(1.0, |z: f64, k| (z * x[10 * k + i]).sin() + 0.5))]
    })
}

fn indexed_terms_of_very_different_sizes(dev: &Device) -> Check {
    let x = GpuArray::<f64, 1>::ones(dev, [100])?;
    let size = func!(|i: usize| 2f64.powi((i % 100) as i32 * 19 - 950));
    let (_, found) = grad(&x, |x| Ok(from_fn!(dev, [300], |[i]| x[i % 100] * size.call(i) * (i / 100) as f64).sum()))?;
    found.to_vec()?.into_iter().zip(0..).try_for_each(|(found, k)| close(found, 3.0 * 2f64.powi(k * 19 - 950), 1e-14))
}

fn indexed_terms_that_are_not_finite(dev: &Device) -> Check {
    const INF: f32 = f32::INFINITY;
    let terms = [[1.0, INF, 2.0], [-INF, -INF, 1e38], [INF, 1.0, -INF], [INF, f32::NAN, 0.0], [1.0, 2.0, 3.0]];
    let (sums, weights) = (terms.map(|terms| terms.iter().sum::<f32>()), vector(dev, &terms)?);
    let single = GpuArray::<f32, 1>::ones(dev, [200])?;
    let (_, found) = grad(&single, |x| Ok(from_fn!(dev, [5, 3], |[i, k]| x[i] * weights[i][k]).sum()))?;
    holds(&found.slice(s![..5]), sums)?;
    let double = GpuArray::<f64, 1>::ones(dev, [200])?;
    let (_, found) = grad(&double, |x| Ok(from_fn!(dev, [5, 3], |[i, k]| x[i] * f64::from(weights[i][k])).sum()))?;
    holds(&found.slice(s![..5]), sums.map(f64::from))
}

fn single_and_half_precision(dev: &Device) -> Check {
    let x = vector(dev, &[0.5f32, 1.5])?;
    let (_, through_halves) = grad(&x, |x| Ok((x.cast::<f16>().powi(2) * f16::from_f32(3.0)).sum().cast::<f32>()))?;
    holds(&through_halves, [3.0, 9.0])?;
    holds(&grad(&x, |x| Ok(x.cast::<f64>().cast::<bf16>().cast::<f32>().sum()))?.1, [1.0; 2])?;
    // A long sum of halves is taken in `f32`.
    let one = vector(dev, &[f16::ONE])?;
    holds(&grad(&one, |x| Ok(x.broadcast_to([5000]).sum()))?.1, [f16::from_f32(5000.0)])?;
    let long = GpuArray::<f32, 1>::ones(dev, [200])?;
    holds(&grad(&long, |x| Ok(from_fn!(dev, [600], |[i]| x[i / 3] * 0.25).sum()))?.1, [0.75; 200])
}

fn kinks_and_ties(dev: &Device) -> Check {
    let x = vector(dev, &[0.0f32, 2.0, 2.0, -1.0, 2.0, 2.0])?;
    holds(&grad(&x, |x| Ok(x.abs().sum()))?.1, [0.0, 1.0, 1.0, -1.0, 1.0, 1.0])?;
    holds(&grad(&x, |x| Ok(x.max()))?.1, [0.0, 0.25, 0.25, 0.0, 0.25, 0.25])?;
    holds(&grad(&x, |x| Ok(x.reduce(-9.0, func!(|a, b| a.max(b)))))?.1, [0.0, 0.25, 0.25, 0.0, 0.25, 0.25])?;
    holds(&grad(&x, |x| Ok(x.minimum(0.0).sum()))?.1, [0.5, 0.0, 0.0, 1.0, 0.0, 0.0])?;
    holds(&grad(&x, |x| Ok(x.map(func!(|x| x.max(0.0))).sum()))?.1, [0.5, 1.0, 1.0, 0.0, 1.0, 1.0])
}

fn interp_of_a_level_table_and_on_a_point(dev: &Device) -> Check {
    let (xs, x) = (vector(dev, &[0.0f32, 1.0, 2.0])?, vector(dev, &[0.25f32, 1.5, 7.0])?);
    holds(&grad(&xs.zeros_like()?, |ys| Ok(x.interp(&xs, ys).sum()))?.1, [0.75, 0.75, 1.5])?;
    // On a point of a straight line, both sides have its slope.
    holds(&grad(&vector(dev, &[1.0f32])?, |x| Ok(x.interp(&xs, &xs * 2.0).sum()))?.1, [2.0])
}

fn logaddexp_is_smooth_at_a_tie(dev: &Device) -> Check {
    let slope = |x: &Expr<f32, 1>| Ok(grad(x, |x| Ok(x.logaddexp(0.0).sum()))?.1.sum());
    let (first, second) = grad(&vector(dev, &[0.0f32])?, slope)?;
    same((first.get()?, second.to_vec()?), (0.5, vec![0.25]))?;
    let nothing = vector(dev, &[f32::NEG_INFINITY])?;
    holds(&grad(&nothing, |x| Ok(x.logaddexp(f32::NEG_INFINITY).sum()))?.1, [0.5])
}

fn a_branch_not_taken_adds_no_nan(dev: &Device) -> Check {
    let x = vector(dev, &[4.0f32, 0.0, -1.0])?;
    type Function<'a> = &'a dyn Fn(&Expr<f32, 1>) -> Expr<f32, 0>;
    let functions: [Function; 5] = [
        &|x| x.greater(0.0).select(x.sqrt(), 0.0).sum(),
        &|x| x.sqrt().slice(s![..1]).sum(),
        &|x| x.sqrt().nanmax(),
        &|x| x.sqrt().take(0, x.slice(s![1..2]).cast::<u32>()).sum(),
        &|x| {
            let guarded = func!(|x: f32| {
                let root = x.sqrt();
                if x > 0.0 { root } else { 0.0 }
            });
            x.map(guarded).sum()
        },
    ];
    for f in functions {
        holds(&grad(&x, |x| Ok(f(x)))?.1, [0.25, 0.0, 0.0])?;
        holds(&gpuarray::jvp(&x, x.ones_like()?, |x| Ok(f(x)))?.1, [0.25])?;
    }
    // A cotangent that only happens to be zero still has a derivative.
    let slope = |x: &Expr<f32, 1>| Ok(grad(x, |x| Ok(((x * x).slice(s![..1]) - 16.0).powi(2).sum()))?.1.sum());
    holds(&grad(&x, slope)?.1, [128.0, 0.0, 0.0])
}

fn the_same_bits_every_time(dev: &Device) -> Check {
    let len = unless_simulated(dev, 200_000, 500);
    let (x, weights) =
        (vector(dev, &uniform::<f32>(1, 300, -1.0, 1.0))?, vector(dev, &uniform::<f32>(2, len, -1.0, 1.0))?);
    let index = (&weights * &weights * 299.0).cast::<usize>().eval()?;
    let both = || {
        grad(&x, |x| Ok((x.take(0, &index) * &weights + broadcast!(|k, w| (x[k] * w).sin(), &index, &weights)).sum()))?
            .1
            .to_vec()
    };
    let first = both()?;
    (0..3).try_for_each(|_| equal(&both()?, &first))
}
