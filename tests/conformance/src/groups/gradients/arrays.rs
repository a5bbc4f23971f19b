//! The rule of each operation on arrays.

use gpuarray::{Csr, Edge, Triangle, concatenate, stack};

use super::differences::{Vector, joined, once, point, twice};
use crate::groups::prelude::*;

cases! {
    operators_broadcast;
    math_functions;
    functions_of_complex_numbers;
    views_of_arrays_and_expressions;
    windows_rolls_and_padding;
    gathers_with_repeats;
    built_in_reductions;
    reductions_and_scans_with_an_operator;
    sorts_and_selections;
    segments_bins_and_sparse_products;
    correlations;
    matrix_products;
    transforms;
    systems_and_cholesky;
    writes_and_scatters;
    time_steps;
}

fn complex(x: &Vector) -> Expr<Complex<f64>, 1> {
    broadcast!(|re, im| Complex::new(re, im), x.slice(s![..;2]), x.slice(s![1..;2]))
}

fn parts<const N: usize>(z: Expr<Complex<f64>, N>) -> Vector {
    concatenate(0, [z.re().flatten(), z.im().flatten()])
}

fn operators_broadcast(dev: &Device) -> Check {
    twice(dev, &point(20), &|x| {
        let (a, row, column) = (x.slice(s![..12]).reshape([3, 4]), x.slice(s![12..16]), x.slice(s![16..19, NewAxis]));
        joined![
            -(&a * &row - &column) / (&a + x.slice(s![19])),
            (&a * 7.0) % &row,
            a.greater(0.5).select(&row, &column)
        ]
    })?;
    twice(dev, &point(120), &|x| {
        let points = x.reshape([40, 3]);
        joined![((points.insert_axis(1) - points.insert_axis(0)).powi(2).sum_axis(2) + 0.5).recip().mean_axis(0)]
    })
}

fn math_functions(dev: &Device) -> Check {
    use gpuarray::math::{erf, erfc, gamma, ln_gamma};
    let x = point(6);
    twice(dev, &x, &|x| {
        let all = x.map(func!(|x| {
            [
                [x.sqrt(), x.cbrt(), x.recip(), x.exp(), x.exp2(), x.exp_m1(), x.ln()],
                [x.log2(), x.log10(), x.ln_1p(), x.sin(), x.cos(), x.tan(), x.asin()],
                [x.acos(), x.atan(), x.sinh(), x.cosh(), x.tanh(), x.asinh(), (x + 1.0).acosh()],
                [
                    x.atanh(),
                    erf(x),
                    erfc(x),
                    (x - 0.5).abs(),
                    (x * 3.0).fract(),
                    (x + 1.0).powi(-3),
                    gpuarray::math::rsqrt(x),
                ],
            ]
        }));
        Ok(from_fn!(dev, [6, 4, 7], |[k, i, j]| all[k][i][j]).flatten())
    })?;
    twice(dev, &x, &|x| joined![broadcast!(|x| 0.1 * (gamma(x * 7.5 - 3.6) + ln_gamma(x * 20.0)), x)])?;
    twice(dev, &x, &|x| {
        let (a, b) = (x.slice(s![..3]), x.slice(s![3..]));
        let pairs = broadcast!(|a, b| a.log(b) + a.min(b) * a.max(b) + a.mul_add(b, a).copysign(0.5 - b), &a, &b);
        joined![pairs, a.powf(&b), a.atan2(&b), a.hypot(&b), a.maximum(&b), a.logaddexp(&b), a.clamp(&b * 0.9, 0.85)]
    })
}

fn functions_of_complex_numbers(dev: &Device) -> Check {
    // The formulas have special cases on the axes.
    let x = [0.3, 0.4, 0.6, 0.0, 0.2, -0.7];
    once(dev, &x, &|x| {
        let z = complex(x);
        let all = [z.exp(), z.ln(), z.sqrt(), z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), z.tanh()];
        Ok(parts(stack(0, all)))
    })?;
    once(dev, &x, &|x| {
        let z = complex(x);
        let acosh = (&z + Complex::new(1.0, 0.0)).acosh();
        let powers = broadcast!(|z| z.powf(z.im) + z.powc(z - 0.6) + z.powi(-2), &z);
        Ok(parts(stack(0, [z.asin(), z.acos(), z.atan(), z.asinh(), acosh, z.atanh(), powers])))
    })?;
    twice(dev, &x, &|x| {
        let z = complex(x);
        joined![parts(z.sin() * z.conj() / z.flip(0)), z.norm(), z.arg()]
    })
}

fn views_of_arrays_and_expressions(dev: &Device) -> Check {
    let views = |x: &Vector| {
        let a = x.reshape([3, 4, 5]);
        let square = x.slice(s![2..51]).reshape([7, 7]);
        let stepped = a.slice(s![..;-1, 1, ..;2]).broadcast_to([2, 3, 3]);
        joined![a.permute([2, 0, 1]), stepped, square.diagonal(1), square.slice(s![1..;3, ..;-2]), square.tril(0)]
    };
    once(dev, &point(60), &views)?;
    twice(dev, &point(60), &|x| views(&x.sin()))?;
    once(dev, &point(60), &|x| views(&x.reshape([3, 20]).t().eval()?.flatten()))
}

fn windows_rolls_and_padding(dev: &Device) -> Check {
    twice(dev, &point(30), &|x| joined![x.reshape([5, 6]).windows(1, 3).windows(0, 2), x.sin().windows(0, 4)])?;
    once(dev, &point(400), &|x| joined![x.windows(0, 200).sum_axis(1)])?;
    once(dev, &point(12), &|x| {
        let a = x.reshape([3, 4]);
        let padded =
            [Edge::Constant(1.0), Edge::Nearest, Edge::Reflect, Edge::Wrap].map(|edge| a.pad([(1, 2), (6, 0)], edge));
        joined![stack(0, padded), a.roll(1, -3), a.repeat(0, 2), a.tile([2, 1]), a.diff(1)]
    })
}

fn gathers_with_repeats(dev: &Device) -> Check {
    let (index, row) = (vector(dev, &[3u32, 0, 3, 3, 1])?, vector(dev, &[2usize])?);
    twice(dev, &point(40), &|x| {
        let (a, row) = (x.reshape([4, 10]), row.slice(s![0]));
        let along = a.take_along_axis(1, index.slice(s![..4, NewAxis]) + index.cast::<u32>());
        joined![
            x.take(0, &index),
            a.take(0, &index),
            a.t().take(1, &index),
            along,
            a.slice(s![&row, 1..]),
            a.slice_at(1, &row, 3)
        ]
    })
}

fn built_in_reductions(dev: &Device) -> Check {
    twice(dev, &point(30), &|x| {
        let a = x.reshape([2, 3, 5]);
        joined![a.sum_axis(1), a.mean_axes([0, 2]), a.max_axis(2), a.min(), a.var_axis(2, 1.0), a.std(0.0), x.dot(x)]
    })?;
    let mut with_zero = point(7);
    with_zero[4] = 0.0;
    once(dev, &with_zero, &|x| {
        joined![x.product(), x.cumprod(0), x.cumsum(0), parts(complex(&x.slice(s![1..])).product())]
    })?;
    once(dev, &point(9), &|x| {
        let gaps = x.less(0.3).select(f64::NAN, x);
        joined![gaps.nansum(), gaps.nanmean(), gaps.nanmax(), gaps.nanvar(0.0), x.reshape([3, 3]).cov(1.0)]
    })
}

fn reductions_and_scans_with_an_operator(dev: &Device) -> Check {
    // Affine maps compose, and do not commute.
    let compose = func!(|a: (f64, f64), b: (f64, f64)| (a.0 * b.0, a.1 * b.0 + b.1));
    once(dev, &point(22), &|x| {
        let maps = broadcast!(|x| (x, x * x), x.reshape([2, 11]));
        let folded = maps.reduce_axis(1, (0.5, 1.0), compose.clone());
        let scanned = [maps.scan(1, compose.clone()), maps.exclusive_scan(0, (2.0, 1.0), compose.clone())];
        joined![folded.map(func!(|it| it.1)), stack(0, scanned).map(func!(|it| it.0 + it.1))]
    })?;
    twice(dev, &point(4), &|x| {
        let weight = x.slice(s![0]);
        joined![x.reduce(0.0, func!(|a, b| a + b + weight[[]] * a * b))]
    })
}

fn sorts_and_selections(dev: &Device) -> Check {
    twice(dev, &point(24), &|x| joined![x.reshape([4, 6]).sort(0), x.top_k(0, 3).0])?;
    let (xs, len) = (vector(dev, &[0.0, 0.43, 1.0])?, unless_simulated(dev, 70_001, 11));
    once(dev, &point(24), &|x| {
        let kept = x.filter(func!(|x| x > 0.5))?;
        joined![x.median(), x.reshape([4, 6]).quantile_axis(1, 0.3), kept, x.interp(&xs, x.slice(s![..3]))]
    })?;
    once(dev, &point(len), &|x| joined![x.median()])
}

fn segments_bins_and_sparse_products(dev: &Device) -> Check {
    let (offsets, keys) = (vector(dev, &[1u32, 3, 3, 6])?, vector(dev, &[2u32, 0, 2, 2, 1, 0, 2])?);
    twice(dev, &point(14), &|x| {
        joined![x.reshape([7, 2]).segment_sum(&offsets), keys.bincount_weighted(4, x.slice(s![..7]))]
    })?;
    once(dev, &point(7), &|x| joined![x.segment_reduce(&offsets, 0.5, func!(|a, b| a + b + a * b))])?;
    let starts = vector(dev, &[0u32, 2, 2, 7])?;
    once(dev, &point(10), &|x| {
        joined![Csr::from_parts([3, 3], &starts, &keys, x.slice(s![..7]))?.matmul(x.slice(s![7..]))]
    })
}

fn correlations(dev: &Device) -> Check {
    // A weight of zero has a derivative too.
    let mut x = point(36);
    x[31] = 0.0;
    twice(dev, &x, &|x| {
        joined![x.slice(s![..30]).reshape([5, 6]).correlate(x.slice(s![30..]).reshape([2, 3]), Edge::Reflect)]
    })?;
    once(dev, &point(20), &|x| {
        Ok(parts(complex(&x.slice(s![..14])).convolve(complex(&x.slice(s![14..])), Edge::Wrap)))
    })?;
    once(dev, &point(unless_simulated(dev, 5000, 9)), &|x| joined![x.correlate(x.slice(s![..3]), Edge::Nearest)])
}

fn matrix_products(dev: &Device) -> Check {
    twice(dev, &point(102), &|x| {
        let (stack, matrix) = (x.slice(s![..60]).reshape([2, 5, 6]), x.slice(s![60..]).reshape([6, 7]));
        joined![stack.sin().matmul(&matrix), matrix.t().matmul(stack.swap_axes(1, 2)), matrix.matmul(x.slice(s![..7]))]
    })?;
    once(dev, &point(60), &|x| Ok(parts(complex(x).reshape([5, 6]).matmul(complex(&x.cos()).reshape([6, 5])))))?;
    let rows = unless_simulated(dev, 1 << 16, 9);
    once(dev, &point(40), &|x| {
        let tall = from_fn!(dev, [rows, 5], |[i, j]| ((i * 5 + j) as f64).sin()) * x.slice(s![..5]);
        joined![tall.matmul(x.reshape([5, 8])).powi(2).mean_axis(0)]
    })
}

fn transforms(dev: &Device) -> Check {
    once(dev, &point(24), &|x| {
        let (z, a) = (complex(x).reshape([3, 4]), x.reshape([4, 6]));
        let spectra =
            [parts(z.fft(0)), parts(z.ifft(1)), parts(a.fft(1)), parts(a.rfft(1)), parts(x.slice(s![..7]).rfft(0))];
        joined![concatenate(0, spectra), z.irfft(1, 6), z.irfft(1, 3), z.irfft(0, 9)]
    })?;
    twice(dev, &point(8), &|x| Ok((x.rfft(0) * x.sin().rfft(0)).irfft(0, 8)))
}

fn systems_and_cholesky(dev: &Device) -> Check {
    for n in [2, 7] {
        let heavy = GpuArray::<f64, 2>::eye(dev, n)? * n as f64;
        let f = |x: &Vector| {
            let (a, b) = (x.slice(s![..n * n]).reshape([n, n]) + &heavy, x.slice(s![..2 * n]).reshape([n, 2]));
            joined![a.solve(&b), a.solve_triangular(&b, Triangle::Upper), a.cholesky()]
        };
        if n == 2 { twice(dev, &point(n * n), &f) } else { once(dev, &point(n * n), &f) }?;
    }
    let heavy = GpuArray::<f64, 2>::eye(dev, 2)?.cast::<Complex<f64>>() * Complex::new(3.0, 0.0);
    once(dev, &point(16), &|x| {
        let a = complex(x).reshape([2, 2, 2]) + &heavy;
        joined![parts(a.inv()), parts(a.cholesky())]
    })
}

fn writes_and_scatters(dev: &Device) -> Check {
    let index = vector(dev, &[2i32, 0, 2])?;
    twice(dev, &point(12), &|x| {
        let mut a = x.reshape([3, 4]).eval()?;
        a.assign_slice(s![1.., ..;-2], a.slice(s![0, ..2]).sin() * a.slice(s![2, 3]))?;
        a.assign_slice(s![0, 0], 0.5)?;
        a.assign_slice(s![&index.slice(s![0]), 1..], a.slice(s![1, ..3]).powi(2))?;
        let mut b = GpuArray::<f64, 2>::ones(dev, [3, 4])?;
        b.scatter(0, &index, &a)?;
        b.scatter_add(1, &index, a.slice(s![.., 1..]))?;
        let next = (&b * &a, b.cos());
        gpuarray::assign((&mut a, &mut b), next)?;
        joined![a, b]
    })
}

fn time_steps(dev: &Device) -> Check {
    once(dev, &point(9), &|x| {
        let (mut u, mut history, rate) = (x.eval()?, GpuArray::<f64, 1>::zeros(dev, [12])?, x.mean());
        gpuarray::iterate(12, (&mut u, &mut history), |step, (u, history)| {
            u.assign_slice(s![1..-1], u.slice(s![1..-1]) + u.diff(0).diff(0) * &rate * 0.4)?;
            history.assign_slice(s![step], u.powi(2).sum())
        })?;
        joined![u, history]
    })
}
