//! A loop's body cannot go stale, and its faults name their round.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpuarray::{iterate, iterate_while};

use super::prelude::*;

cases! {
    recordings_that_differ_are_an_error;
    a_read_to_the_host_is_an_error;
    an_array_that_escapes_is_an_error;
    a_write_outside_the_state_is_an_error;
    shapes_must_stay_the_same;
    an_error_or_a_panic_leaves_the_state_as_it_was;
    a_fault_names_its_line_and_first_round;
    a_fault_ends_a_conditional_loop;
    a_faulty_input_marks_the_state;
    alone running_out_of_memory_leaves_the_state_as_it_was;
}

fn recordings_that_differ_are_an_error(dev: &Device) -> Check {
    let (mut x, calls, rng) = (vector(dev, &[1.0f32, 2.0])?, AtomicUsize::new(0), Mutex::new(Philox::new(1)));
    let (next, sides) = (|| calls.fetch_add(1, Relaxed), [x.eval()?, (&x + 1.0).eval()?]);
    fails_here(iterate(9, &mut x, |_, x| x.assign(&*x + next() as f32)), &["a captured value"])?;
    let either = |x: &GpuArray<f32, 1>| if next() % 2 == 0 { x.sin() } else { x.cos() };
    fails_here(iterate(9, &mut x, |_, x| x.assign(either(x))), &["an operation"])?;
    fails_here(iterate(9, &mut x, |_, x| x.assign_slice(s![next() % 2], 0.0)), &["an operation"])?;
    fails_here(iterate(9, &mut x, |_, x| (0..next() % 2).try_for_each(|_| x.assign(0.0))), &["an operation"])?;
    fails_here(iterate(9, &mut x, |_, x| x.assign(&*x + &sides[next() % 2])), &["an array"])?;
    fails_here(iterate(9, &mut x, |_, x| x.copy_from(&[0.0, next() as f32])), &["uploaded data"])?;
    let draw = || rng.lock().unwrap().uniform::<f32, 1>(dev, [2]);
    fails_here(iterate(9, &mut x, |_, x| x.assign(draw())), &["random position"])?;
    fails_here(iterate(9, &mut x, |_, x| iterate(next() + 2, x, |_, x| x.assign(x.roll(0, 1)))), &["an operation"])?;
    holds(&x, [1.0, 2.0])
}

fn a_read_to_the_host_is_an_error(dev: &Device) -> Check {
    let (mut x, outside) = (vector(dev, &[1, 2])?, vector(dev, &[3])?);
    fails_here(iterate(9, &mut x, |_, x| x.sum().get().map(drop)), &["to the host in the body"])?;
    fails_here(iterate(9, &mut x, |_, x| x.assign(outside.to_vec().map_or(0, |it| it[0]))), &["to the host"])?;
    fails_here(iterate(9, &mut x, |_, x| x.read_async().map(drop)), &["to the host"])?;
    fails_here(iterate(9, &mut x, |_, x| x.compress(x.greater(1)).map(drop)), &["depends on its values"])?;
    fails_here(iterate(9, &mut x, |_, _| dev.synchronize()), &["synchronize"])?;
    let nested = iterate(9, &mut x, |_, x| iterate_while(2, x, |_, x| Ok(x.max().less(0))).map(drop));
    fails(nested, &[&format!("`iterate_while` in the body of a loop ({}:{})", file!(), line!() - 1)])?;
    holds(&x, [1, 2])
}

fn an_array_that_escapes_is_an_error(dev: &Device) -> Check {
    let (mut x, kept) = (vector(dev, &[1, 2])?, Mutex::new(Vec::new()));
    iterate(3, &mut x, |_, x| x.assign(&*x * 2).map(|()| kept.lock().unwrap().push(x.clone())))?;
    let (mut escaped, place) = (kept.into_inner().unwrap().remove(0), format!("{}:{}", file!(), line!() - 1));
    let phrases = ["escaped from the body of the loop", &place];
    fails(escaped.to_vec(), &phrases)?;
    fails(escaped.read_async().and_then(|it| it.wait()), &phrases)?;
    fails((&escaped + 1).eval(), &phrases)?;
    fails(iterate(2, &mut x, |_, x| x.assign(&escaped)), &phrases)?;
    fails(iterate(2, &mut escaped, |_, it| it.assign(&*it + 1)), &phrases)?;
    fails(escaped.assign_slice(s![0], 1), &phrases)?;
    holds(&x, [8, 16])
}

fn a_write_outside_the_state_is_an_error(dev: &Device) -> Check {
    let (mut x, outside) = (vector(dev, &[1, 2])?, Mutex::new(vector(dev, &[3, 4])?));
    fails_here(iterate(3, &mut x, |_, x| outside.lock().unwrap().assign(&*x)), &["an array outside it"])?;
    fails_here(iterate(3, &mut x, |_, _| outside.lock().unwrap().copy_from(&[0, 0])), &["an array outside it"])?;
    let roll = |it: &mut GpuArray<i32, 1>| it.assign(it.roll(0, 1));
    fails(iterate(3, &mut x, |_, _| roll(&mut outside.lock().unwrap())), &["outside it"])?;
    fails(iterate(3, &mut x, |_, _| iterate(2, &mut *outside.lock().unwrap(), |_, it| roll(it))), &["outside it"])?;
    holds(&outside.into_inner().unwrap(), [3, 4])
}

fn shapes_must_stay_the_same(dev: &Device) -> Check {
    let mut all = vec![vector(dev, &[1, 2])?];
    fails_here(iterate(3, &mut all[0], |_, x| x.diff(0).eval().map(|it| *x = it)), &["from [[2]] to [[1]]"])?;
    let empty = |all: &mut Vec<_>| {
        all.clear();
        Ok(())
    };
    fails_here(iterate(3, &mut all, |_, all| empty(all)), &["from [[2]] to []"])?;
    fails_here(iterate(3, &mut all[..0], |_, _| Ok(())), &["no arrays"])?;
    holds(&all[0], [1, 2])
}

fn an_error_or_a_panic_leaves_the_state_as_it_was(dev: &Device) -> Check {
    let (mut x, long) = (vector(dev, &[1, 2])?, vector(dev, &[1, 2, 3])?);
    fails_here(iterate(3, &mut x, |_, x| x.assign(0).and_then(|()| x.assign(&long))), &["cannot assign"])?;
    let unwinds = || iterate(3, &mut x, |_, x| x.assign(0).map(|()| std::panic::resume_unwind(Box::new(()))));
    same(std::panic::catch_unwind(std::panic::AssertUnwindSafe(unwinds)).is_err(), true)?;
    holds(&(&x + 1), [2, 3])
}

fn a_fault_names_its_line_and_first_round(dev: &Device) -> Check {
    let late = unless_simulated(dev, 5000, 40);
    // One loop runs in a kernel, and the other round by round.
    for shift in [0, 1] {
        let (mut left, mut y) =
            (from_fn!(dev, [300], |[i]| late + (i as i32 - 170).abs()).eval()?, vector(dev, &[0; 300])?);
        let (invert, line) = (|x: &Expr<i32, 1>| 1 / x, line!());
        iterate(late as usize + 200, (&mut left, &mut y), |_, (left, y)| {
            y.assign(invert(left)).and_then(|()| left.assign(left.roll(0, shift) - 1))
        })?;
        fails(y.to_vec(), &[&format!("divide by zero in round {late} ({}:{line})", file!())])?;
        fails((&left + y.max()).to_vec(), &[&format!("round {late}")])?;
        y.assign(0)?;
        holds(&y, [0; 300])?;
    }
    let (mut rows, index) = (GpuArray::<f32, 2>::ones(dev, [6, 9])?, vector(dev, &[7u8])?);
    iterate(9, &mut rows, |step, x| x.assign_slice(s![step + 1, ..], x.slice(s![step, ..])))?;
    fails(rows.to_vec(), &["index 6", "in round 5"])?;
    let mut x = vector(dev, &[1u8])?;
    iterate(9, &mut x, |_, x| x.assign(&*x + index.take(0, &index).eval()?))?;
    fails(x.to_vec(), &["index 7", "in round 0"])
}

fn a_fault_ends_a_conditional_loop(dev: &Device) -> Check {
    let (mut x, table) = (vector(dev, &[0u32])?, GpuArray::<u32, 1>::arange(dev, 77)?);
    let advance = |x: &mut GpuArray<u32, 1>, goal: u32| x.assign(table.take(0, &*x) + 1).map(|()| x.max().less(goal));
    // The rounds after the last would fault, and do not count.
    same(iterate_while(1000, &mut x, |_, x| advance(x, 77))?, 77)?;
    holds(&x, [77])?;
    x.assign(0)?;
    fails(iterate_while(1000, &mut x, |_, x| advance(x, 99)), &["index 77", "in round 77"])?;
    fails(x.to_vec(), &["in round 77"])
}

fn a_faulty_input_marks_the_state(dev: &Device) -> Check {
    let faulty = (1u32 / vector(dev, &[0u32, 1])?).eval()?;
    let (mut x, mut scratch) = (vector(dev, &[1u32, 1])?, faulty.clone());
    iterate(3, (&mut x, &mut scratch), |_, (x, scratch)| scratch.assign(&*x).and_then(|()| x.assign(&*x + &*scratch)))?;
    holds(&x, [8, 8])?;
    let halved = |x: &Expr<u32, 1>| {
        broadcast!(
            |n| {
                let mut n = n;
                while n != 1 {
                    n /= 2;
                }
                n
            },
            x
        )
    };
    iterate(3, &mut x, |_, x| x.assign(halved(&faulty) + &*x))?;
    let text = x.to_vec().err().map(|error| error.to_string()).unwrap_or_default();
    ensure(text.contains("divide by zero") && !text.contains("round"), || text.clone())?;
    fails(iterate_while(9, &mut x, |_, x| Ok(halved(x).sum().less(9))), &["divide by zero ("])
}

fn running_out_of_memory_leaves_the_state_as_it_was(dev: &Device) -> Check {
    let mut x = GpuArray::<u32, 1>::arange(dev, 10_000)?;
    dev.set_memory_limit(dev.stats().bytes_in_use + 20_000);
    let outcome = iterate(5, &mut x, |_, x| x.assign(&*x + 1).and_then(|()| x.assign(x.roll(0, 1))));
    dev.set_memory_limit(usize::MAX);
    fails(outcome, &["out of memory"])?;
    holds(&x, 0..10_000)
}
