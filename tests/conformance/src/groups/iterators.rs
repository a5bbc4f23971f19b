//! Iterator chains over ranges and arrays, and the functions of `[T; K]`, `mem` and `cmp`.

use std::{array, cmp, mem};

use gpuarray::program::*;

use super::prelude::*;

cases! {
    a_chain_has_the_source_of_its_loop;
    chains_are_consumed_as_in_rust;
    adaptors_combine_in_any_order;
    chains_run_backwards;
    closures_run_in_rusts_order;
    extremes_break_ties_as_in_rust;
    sums_start_and_round_as_in_rust;
    for_writes_through_iter_mut;
    local_arrays_have_their_usual_functions;
    only_items_that_are_reached_can_fault;
    a_chain_becomes_the_loop_that_one_would_write;
    a_program_iterates_over_its_slices;
}

/// Small arrays with many repeats, and a length from 0 to 7.
fn rows() -> Vec<([i32; 6], usize)> {
    (0..96).map(|k| (array::from_fn(|j| ((k * 7 + j * j * 5 + k * j) % 9) as i32 - 3), k % 8)).collect()
}

fn chains_are_consumed_as_in_rust(dev: &Device) -> Check {
    agrees!(dev, rows(), |(row, n)| {
        let totals = [
            row.iter().sum::<i32>(),
            row.into_iter().filter(|&x| x != 0).product(),
            row.iter().fold(1, |a, x| a * 2 - x),
        ];
        let tests =
            [row.iter().any(|&x| x > 4), row.iter().all(|x| *x < 5), (0..n).all(|k| k < 5), (2..5).contains(&n)];
        let places = [
            row.iter().position(|&x| x == 1),
            (3..n).last(),
            (1..).find(|k| k * k > n),
            (0..n).reduce(|a, b| a * 3 + b),
        ];
        let mut seen = 0;
        row.iter().for_each(|x| seen = seen * 3 + x);
        (totals, tests, places, seen, (0..n).filter(|k| k % 3 == 0).count(), (-0.5..=1.0).contains(&(row[0] as f32)))
    })
}

/// A number that depends on each item and on their order.
macro_rules! digests {
    ($dev:expr, |$row:ident, $n:ident| $($chain:expr),* $(,)?) => {
        agrees!($dev, rows(), |($row, $n)| [$($chain.fold(1i64, |all, item| all.wrapping_mul(1009).wrapping_add(item as i64))),*])
    };
}

fn adaptors_combine_in_any_order(dev: &Device) -> Check {
    digests!(
        dev,
        |row, n| row.iter().zip(0..n).map(|(x, k)| x * k as i32),
        row.iter().enumerate().skip(n).map(|(k, &x)| x + k as i32),
        row.iter().copied().filter(|x| x % 2 == 0).enumerate().map(|(k, x)| x * row[k]),
        (5..).zip(row.iter().filter(|&&x| x > 0)).map(|(k, x)| k * x),
        row.iter().filter(|&&x| x < 2).zip(&row).map(|(a, b)| a * 10 + b),
        row.into_iter().map(|x| x + 1).skip(1).step_by(n + 1).take(2),
        (1..=20u8).step_by(3).skip(n).zip(row).map(|(k, x)| i32::from(k) - x),
        row.into_iter().take_while(|&x| x != 1).filter_map(|x| 12i32.checked_div(x)),
        (250u8..=255).skip(n).take(n),
    )
}

fn chains_run_backwards(dev: &Device) -> Check {
    digests!(
        dev,
        |row, n| row.iter().rev().enumerate().map(|(k, x)| x * k as i32),
        row.iter().enumerate().rev().map(|(k, x)| x * k as i32),
        row.iter().map(|x| x * 2).enumerate().rev().map(|(k, x)| x + k as i32),
        row.iter().zip(1..n).rev().map(|(x, k)| x * k as i32),
        row.into_iter().filter(|&x| x > 0).rev(),
        row.into_iter().map(|x| -x).skip(n).rev(),
        row.into_iter().take(n).rev().skip(1),
        row.into_iter().map(|x| x + 1).step_by(n + 1).rev(),
        (0..n).rev().step_by(2).rev(),
    )
}

fn closures_run_in_rusts_order(dev: &Device) -> Check {
    agrees!(dev, rows(), |(row, n)| {
        let (mut log, mut calls) = (0i64, 0);
        let mut note = |x: i32| {
            log = log.wrapping_mul(11) + i64::from(x);
            x
        };
        let found = row.into_iter().map(&mut note).skip(1).take(n).position(|x| x > 2);
        let pairs = (1..).map(&mut note).zip(0..n).count();
        let mapped = row.map(|x| {
            calls += 1;
            note(x) * calls
        });
        (found, pairs, mapped, log)
    })
}

fn extremes_break_ties_as_in_rust(dev: &Device) -> Check {
    agrees!(dev, rows(), |(row, n)| {
        let floats = row.map(|x| x as f32 * -0.0 + (x / 2) as f32);
        let by_key = [(0..n.min(6)).min_by_key(|&k| row[k].abs()), (0..n.min(6)).max_by_key(|&k| (row[k] / 2, true))];
        let least = floats.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1)).map(|(k, _)| k);
        let greatest = floats.into_iter().enumerate().max_by(|(_, a), (_, b)| a.partial_cmp(b).unwrap());
        let plain = (row.iter().copied().take(n).min(), *row.iter().max().unwrap());
        (
            by_key,
            least,
            greatest,
            plain,
            floats.into_iter().fold(-9.0, f32::max).abs(),
            floats.into_iter().min_by(f32::total_cmp),
        )
    })
}

fn sums_start_and_round_as_in_rust(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    agrees!(dev, rows(), |(row, n)| {
        let tenths = row.map(|x| x as f32 * 0.1);
        let halves = row.map(|x| f16::from_f32(x as f32 * 300.1));
        let turns = (0..n).map(|k| Complex::new(1.0f32, k as f32));
        (
            tenths.iter().take(n).sum::<f32>(),
            tenths.iter().product::<f32>(),
            halves.iter().sum::<f16>(),
            turns.product::<Complex<f32>>(),
        )
    })
}

#[device]
fn scale(row: &mut [i32; 6], by: i32) {
    for x in row {
        *x *= by;
    }
}

fn for_writes_through_iter_mut(dev: &Device) -> Check {
    agrees!(dev, rows(), |(row, n)| {
        let (mut a, mut b) = (row, [(1, 2); 6]);
        'outer: for (k, x) in a.iter_mut().enumerate().rev() {
            for &y in row.iter().filter(|y| **y > 0) {
                match y {
                    1 => continue 'outer,
                    5 => break 'outer,
                    _ => *x += y * k as i32,
                }
            }
        }
        for (pair, x) in b.iter_mut().zip(&a).skip(n) {
            pair.1 -= x;
        }
        for (x, y) in a.into_iter().zip(&mut b) {
            y.0 += x;
        }
        for x in a {
            a[5] += x;
        }
        a.iter_mut().step_by(2).for_each(|x| *x = -*x);
        scale(&mut a, 3);
        (a, b)
    })
}

fn local_arrays_have_their_usual_functions(dev: &Device) -> Check {
    agrees!(dev, rows(), |(row, n)| {
        let (mut a, mut b): ([i32; 6], [u8; 40]) = (row, array::from_fn(|k| (k * n) as u8));
        let [mut first, mut last] = [row[0], row[5]];
        a.swap(n % 6, 2);
        mem::swap(&mut first, &mut a[1]);
        let old = mem::replace(&mut last, cmp::max(first, 1));
        b.reverse();
        let mut c = row.map(i32::signum);
        if a.contains(&4) {
            c.fill(9);
        }
        (
            a,
            b.map(|x| x / 2),
            c,
            [first, last, old],
            std::cmp::min((row[1], n), (row[2], 3)),
            array::from_fn::<_, 2, _>(|k| row[k]),
        )
    })?;
    let swapped = from_fn!(dev, [3], |[k]| {
        let mut pair = [1, 2];
        pair.swap(0, k);
        pair
    });
    fails(swapped.to_vec(), &["index 2 is out of bounds for length 2"])
}

fn only_items_that_are_reached_can_fault(dev: &Device) -> Check {
    let x = vector(dev, &[3, 1, 0, 4])?;
    holds(&from_fn!(dev, [2], |[n]| (0..).map(|k| 12 / x[k]).take(n + 1).sum::<i32>()), [4, 16])?;
    holds(&from_fn!(dev, [1], |_| (0..9).position(|k| x[k] == 4)), [Some(3)])?;
    fails_here(from_fn!(dev, [1], |_| (0..9).any(|k| x[k] == 5)).to_vec(), &["index 4 is out of bounds for length 4"])?;
    fails_here(from_fn!(dev, [1], |[n]| x.iter().step_by(n).count()).to_vec(), &["step != 0"])
}

fn a_chain_becomes_the_loop_that_one_would_write(dev: &Device) -> Check {
    let (a, w) = (GpuArray::<f32, 2>::ones(dev, [64, 48])?, GpuArray::<f32, 1>::ones(dev, [48])?);
    let chain = from_fn!(dev, [64], |[i]| w.iter().enumerate().map(|(k, w)| a[[i, k]] * w).fold(0.0, |sum, x| sum + x));
    let by_hand = from_fn!(dev, [64], |[i]| {
        let mut sum = 0.0;
        for k in 0..w.len() {
            sum += a[[i, k]] * w[k];
        }
        sum
    });
    // The same operations, whatever their numbers and their order.
    let operations = |plan: String| {
        let lines = plan.lines().filter(|line| !line.contains(".rs"));
        let mut words = Vec::from_iter(lines.map(|line| line.replace(|c: char| c.is_ascii_digit(), "")));
        words.sort();
        words
    };
    same(operations(chain.explain()?), operations(by_hand.explain()?))?;
    holds(&chain, [48.0; 64])
}

#[program]
fn weighted(out: &mut [f32], x: &[f32], weights: [f32; 3]) {
    par_for((0..out.len()).skip(1), |i| {
        out[i] = weights.iter().zip(i..).map(|(w, k)| w * x[k]).sum::<f32>() + x.iter().take(i).sum::<f32>();
    });
}

fn a_program_iterates_over_its_slices(dev: &Device) -> Check {
    let mut out = [-1.0; 3];
    weighted(dev, &mut out, &[1.0, 2.0, 3.0, 4.0, 5.0], [1.0, 10.0, 100.0])?;
    same(out, [-1.0, 433.0, 546.0])
}

fn a_chain_has_the_source_of_its_loop(dev: &Device) -> Check {
    let (x, w) = (vector(dev, &[0.5f32, 2.5, 9.0])?, vector(dev, &[1.0f32, 3.0, 2.0, 4.0])?);
    let filtered = (
        broadcast!(|x| w.iter().enumerate().filter(|&(_, &w)| w > x).map(|(k, w)| (w - x) * k as f32).sum::<f32>(), &x),
        broadcast!(
            |x| {
                let mut sum = -0.0;
                for k in 0..w.len() {
                    let w = w[k];
                    let is_above = w > x;
                    if !is_above {
                        continue;
                    }
                    sum += (w - x) * k as f32;
                }
                sum
            },
            &x
        ),
    );
    let v = vector(dev, &[2.0f32, 0.5, 7.0])?;
    let zipped = (
        broadcast!(|x| w.iter().zip(v.iter()).map(|(a, b)| a * x - b).fold(0.0, f32::max), &x),
        broadcast!(
            |x| {
                let mut most = 0.0f32;
                for k in 0..w.len().min(v.len()) {
                    most = most.max(w[k] * x - v[k]);
                }
                most
            },
            &x
        ),
    );
    for (chain, by_hand) in [filtered, zipped] {
        holds(&chain, by_hand.to_vec()?)?;
        // Generated source has a statement to a line.
        let (found, wanted) = (chain.explain()?.lines().count(), by_hand.explain()?.lines().count());
        ensure(found <= wanted, || format!("{found} lines, and the loop has {wanted}"))?;
    }
    Ok(())
}
