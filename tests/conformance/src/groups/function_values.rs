//! Inner closures, functions that take closures or arrays, and captured `Func`s.

#![allow(clippy::redundant_closure_call, reason = "these forms are under test")]

use gpuarray::Func;
use gpuarray::kernel::*;

use super::prelude::*;

cases! {
    inner_closures_see_variables_as_in_rust;
    inner_closures_reach_what_the_outer_one_captures;
    functions_take_closures;
    a_captured_func_brings_its_values_and_arrays;
    each_func_is_told_from_the_last;
    a_fault_in_a_func_names_its_line;
    functions_take_arrays;
}

fn numbers() -> Vec<i32> {
    (-9..40).collect()
}

fn inner_closures_see_variables_as_in_rust(dev: &Device) -> Check {
    agrees!(dev, numbers(), |x| {
        let (mut base, mut calls) = (x, 0);
        let copied = move |k: i32| base * k;
        base += 1;
        let mut counted = |(a, b): (i32, i32)| {
            calls += 1;
            if a > b {
                return a;
            }
            a + b + base
        };
        let made = {
            let offset = x / 3;
            move || offset - 1
        };
        let twice = |k| copied(copied(k));
        let total = counted((x, 5)) + (0..x).map(|k| counted((k, 3))).sum::<i32>();
        (total, calls, twice(2), made(), (|k: i32| -> i64 { k.into() })(base))
    })
}

fn inner_closures_reach_what_the_outer_one_captures(dev: &Device) -> Check {
    let (table, guarded) = (vector(dev, &[5, 6, 7])?, std::sync::Mutex::new(2));
    let factor = guarded.lock().expect("nothing else has it");
    let found = from_fn!(dev, [3], |[i]| {
        use std::cmp::Ordering::*;
        let at = |k: usize| if k.cmp(&1) == Equal { 0 } else { table[k] * factor.pow(2) };
        at(i) + (0..i).map(at).sum::<i32>()
    });
    holds(&found, [20, 20, 48])?;
    same(table.len(), 3)
}

#[device]
fn integrate<T: Float>(f: impl Fn(T) -> T, steps: u32) -> T {
    (0..steps).map(|k| f(k.cast::<T>() + T::from_f64(0.5))).fold(T::zero(), |sum, y| sum + y)
}

#[device]
fn step<F, const K: usize>(state: &mut [f32; K], slope: &F)
where
    F: Fn(&[f32; K], &mut [f32; K]),
{
    let mut change = [0.0; K];
    slope(state, &mut change);
    *state = std::array::from_fn(|k| state[k] + 0.5 * change[k]);
}

#[device]
fn repeated<const K: usize>(
    mut state: [f32; K],
    slope: impl Fn(&[f32; K], &mut [f32; K]),
    mut each: impl FnMut(f32),
) -> [f32; K] {
    for _ in 0..3 {
        step(&mut state, &slope);
        each(state[0]);
    }
    state
}

#[derive(Clone, Copy, Debug, Element)]
struct Interval(f32, f32);

#[device]
impl Interval {
    fn through(self, f: &dyn Fn(f32) -> f32) -> Interval {
        Interval(f(self.0), f(self.1))
    }
}

fn functions_take_closures(dev: &Device) -> Check {
    agrees!(dev, numbers(), |n| {
        let (x, mut path) = (n as f32, 0.0);
        let square = |t: f32| t * t;
        let areas = [
            integrate(|t| t * x, 4),
            integrate(square, 3),
            integrate(f32::floor, 5),
            integrate(|s| integrate(|t| s * t, 2), 2),
        ];
        let end = repeated([x, 1.0], |y, change: &mut [f32; 2]| *change = [y[1], -y[0].abs()], |y| path += y);
        (areas, end, path, Interval(x, 2.0).through(&|t| t.min(x) + 1.0))
    })
}

/// Host code that is generic over its caller's closure.
fn fixed_points(start: &Expr<i32, 1>, next: &Func<(i32, usize), i32>) -> Expr<i32, 1> {
    broadcast!(|x| (0..3).fold(x, |x, round| next.call(x, round)), start)
}

#[device]
fn twice(f: &Func<(i32,), i32>, x: i32) -> i32 {
    f.call(f.call(x))
}

#[kernel]
fn apply(out: &mut GpuArray<i32, 1>, f: &Func<(i32,), i32>) {
    let mut staged = shared::<i32>(group_size(0));
    staged[local_id(0)] = twice(f, out[global_id(0)]);
    out[global_id(0)] = staged[local_id(0)];
}

fn a_captured_func_brings_its_values_and_arrays(dev: &Device) -> Check {
    let (mut x, table, gain) = (vector(dev, &[1, 2])?, vector(dev, &[10, 20, 30])?, 2);
    holds(&fixed_points(&x, &func!(|x, round| x * gain + table[round])), [118, 126])?;
    let inner = func!(|x: i32| table[x as usize % 3] + gain);
    let outer = func!(|x: i32| inner.call(x) + table[0]);
    holds(&broadcast!(|x| twice(&outer, x) - inner.call(x) + table[2], &x), [50, 20])?;
    apply(Launch::new([2]).group([2]), &mut x, &inner)?;
    holds(&x, [22, 32])?;
    // It keeps the array as that was.
    let before = func!(|k: usize| x[1 - k]);
    mapidx!([2], |[k], x| x[k] = before.call(k), &mut x)?;
    holds(&x, [32, 22])
}

fn each_func_is_told_from_the_last(dev: &Device) -> Check {
    let x = vector(dev, &[1, 2])?;
    for k in 0..3 {
        holds(&fixed_points(&x, &func!(|x, _| x + k)), [1 + 3 * k, 2 + 3 * k])?;
        holds(&fixed_points(&x, &func!(|x, _| x - k)), [1 - 3 * k, 2 - 3 * k])?;
    }
    Ok(())
}

fn a_fault_in_a_func_names_its_line(dev: &Device) -> Check {
    let x = vector(dev, &[1, 2])?;
    fails_here(fixed_points(&x, &func!(|x, round| x / (2 - round as i32))).to_vec(), &["divide by zero"])
}

#[device]
fn between<T: Float>(line: &Expr<T, 1>, at: T) -> T {
    let k = at.floor().cast::<usize>().min(line.len() - 2);
    line[k] + (line[k + 1] - line[k]) * (at - k.cast())
}

#[device]
fn resample(line: &GpuArray<f32, 1>, k: usize) -> f32 {
    between(line, k as f32 * 0.5)
}

#[device]
fn deposit(grid: &mut GpuArray<f32, 1>, k: usize, mass: f32) {
    grid[k] = mass;
    grid.atomic_add([k], 1.0);
}

#[kernel]
fn deposit_all(grid: &mut GpuArray<f32, 1>, line: &Expr<f32, 1>) {
    deposit(grid, global_id(0), between(line, 0.25));
}

fn functions_take_arrays(dev: &Device) -> Check {
    let (line, mut grid) = (vector(dev, &[0.0f32, 4.0, 6.0])?, GpuArray::zeros(dev, [2])?);
    let (borrowed, reversed) = (&line, line.slice(s![..;-1]) * 2.0);
    holds(&from_fn!(dev, [4], |[k]| resample(borrowed, k) + between(&reversed, 0.5)), [10.0, 12.0, 14.0, 15.0])?;
    deposit_all(Launch::new([2]), &mut grid, &line)?;
    holds(&grid, [2.0, 2.0])?;
    mapidx!([1], |[k], grid| deposit(grid, k, resample(grid, 1) + between(&line, 1.0)), &mut grid)?;
    holds(&grid, [7.0, 2.0])
}
