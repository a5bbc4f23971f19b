//! The messages of assertions, and `println!` and its kin, which are seen through a type that notes each time that it is formatted.

use std::cell::RefCell;
use std::fmt;

use gpuarray::kernel::*;
use gpuarray::program::*;

use super::prelude::*;

cases! {
    a_failed_assertion_shows_its_arguments_and_element;
    arguments_that_do_not_fit_are_left_out;
    each_element_prints_once;
    a_format_takes_what_rusts_does;
    lines_before_a_fault_are_shown;
    operators_on_whole_arrays_print_and_assert;
    kernels_and_programs_print;
    lines_past_the_limit_are_dropped;
    printing_is_refused_where_it_has_no_meaning;
}

thread_local! {
    static LINES: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Element)]
struct Seen<T>(T);

impl<T: fmt::Debug> fmt::Display for Seen<T> {
    fn fmt(&self, format: &mut fmt::Formatter) -> fmt::Result {
        LINES.with_borrow_mut(|lines| lines.push(format!("{:1$?}", self.0, format.width().unwrap_or(0))));
        Ok(())
    }
}

fn has_printed<const K: usize>(expected: [&str; K]) -> Check {
    let mut lines = LINES.take();
    lines.sort();
    same(lines, expected.map(str::to_owned).to_vec())
}

#[device]
fn noted<T: Element + fmt::Debug>(value: T) -> T {
    print!("{}", Seen(value));
    value
}

fn a_failed_assertion_shows_its_arguments_and_element(dev: &Device) -> Check {
    let (x, most) = (vector(dev, &[1.0f32, 2.0, -2.5, 4.0])?, 7u8);
    let checked = func!(|x: f32| {
        assert!(x > 0.0, "{x:.2} is not in {:?}", (-1i8, most, true));
        x
    });
    fails(x.map(checked.clone()).sum().get(), &["-2.50 is not in (-1, 7, true), at element 2"])?;
    fails(x.reshape([2, 2]).t().map(checked.clone()).t().to_vec(), &["true), at element 1"])?;
    fails(from_fn!(dev, [2, 4], |[i, j]| checked.call(x[j] + 3.0 - i as f32)).to_vec(), &["-0.50", "element 6"])?;
    let unequal = from_fn!(dev, [4], |[i]| {
        assert_ne!(i as i32 - 5, -2, "after {}", x[i] as u8);
        assert!(i < 9, "{}", x[i + 100]);
        i
    });
    fails(unequal.to_vec(), &["after 4 (left: -2, right: -2), at element 3"])?;
    fails(broadcast!(|x| if x == 4.0 { unreachable!() } else { x }, &x).to_vec(), &["`unreachable!`, at element 3"])?;
    fails(x.reduce(1.0, func!(|a, b| checked.call(a.min(b)))).get(), &["-2.50 is not in"])
}

fn arguments_that_do_not_fit_are_left_out(dev: &Device) -> Check {
    let mut x = vector(dev, &[0u64, u64::MAX])?;
    fails(
        broadcast!(|x| if x > 0 { panic!("{x} {x:x} {} {}", x, x) } else { x }, &x).to_vec(),
        &["{} {}, at element 1"],
    )?;
    mapidx!([2], |[i], x| assert_eq!(x[i], 0), &mut x)?;
    fails(x.to_vec(), &["== 0 (left: 18446744073709551615, right: 0)"])
}

fn each_element_prints_once(dev: &Device) -> Check {
    let x = vector(dev, &[1, 2, 3])?;
    let odd = broadcast!(|x| if x % 2 == 1 { noted(x) } else { 0 }, &x + 2);
    has_printed(["3", "5"])?;
    holds(&(odd.insert_axis(0) * odd.insert_axis(1)).sum_axis(0), [24, 0, 40])?;
    has_printed([])?;
    let inner = func!(|k: usize| noted(x[k]));
    holds(&from_fn!(dev, [2], |[i]| (0..=i).map(|k| inner.call(k)).sum::<i32>()), [1, 3])?;
    has_printed(["1", "1", "2"])?;
    let mut total = GpuArray::zeros(dev, [1])?;
    mapidx!([2], |[i], total| total.atomic_add([0], noted((x[i], i == 0)).0), &mut total)?;
    holds(&total, [3])?;
    holds(&from_fn!(dev, [0], |[i]| noted(i)), [])?;
    has_printed(["(1, true)", "(2, false)"])
}

fn a_format_takes_what_rusts_does(dev: &Device) -> Check {
    let (wide, captured) = (3usize, Seen(0.5f32));
    let found = from_fn!(dev, [1], |[i]| {
        let (local, whole) = (Seen(i), &Seen([Some(i as u8), None]));
        eprint!("{local:wide$}{captured}{}{0}{named}{text}", whole, named = Seen(-1i64), text = "");
        i + 1
    });
    holds(&found, [1])?;
    has_printed(["  0", "-1", "0.5", "[Some(0), None]", "[Some(0), None]"])?;
    holds(&from_fn!(dev, [2], |[i]| if i > 5 { dbg!(i + 1, 2u8).0 * dbg!(i) } else { i }), [0, 1])
}

fn lines_before_a_fault_are_shown(dev: &Device) -> Check {
    fails_here(broadcast!(|x| noted(6 / noted(x)), vector(dev, &[0])?).to_vec(), &["divide by zero"])?;
    has_printed(["0"])
}

#[derive(Clone, Copy, Debug, Element)]
struct Count(u8);

#[device]
impl std::ops::Sub for Count {
    type Output = u8;

    fn sub(self, other: Count) -> u8 {
        assert!(self.0 >= other.0, "{self:?} is too few");
        self.0 - other.0
    }
}

#[device]
impl std::ops::Not for Count {
    type Output = u8;

    fn not(self) -> u8 {
        noted(!self.0)
    }
}

#[device]
impl PartialEq for Count {
    fn eq(&self, other: &Count) -> bool {
        noted(self.0 == other.0)
    }
}

fn operators_on_whole_arrays_print_and_assert(dev: &Device) -> Check {
    let counts = vector(dev, &[Count(5), Count(1)])?;
    fails((&counts - Count(2)).to_vec(), &["Count(1) is too few, at element 1"])?;
    holds(&!&counts, [250, 254])?;
    holds(&counts.equal(Count(1)), [false, true])?;
    has_printed(["250", "254", "false", "true"])
}

#[kernel]
fn reverse(x: &mut GpuArray<i32, 1>, by: &Expr<i32, 1>) {
    let mut staged = shared::<i32>(2);
    staged[local_id(0)] = x[global_id(0)] * by[0];
    barrier();
    x[global_id(0)] = noted(staged[1 - local_id(0)]);
}

#[program]
fn halve(values: &mut [u32]) {
    while values[0] > 1 {
        noted(values[0] as f32);
        par_for(0..values.len(), |k| values[k] = noted(values[k] / 2));
    }
}

fn kernels_and_programs_print(dev: &Device) -> Check {
    let mut x = vector(dev, &[1, 2])?;
    reverse(Launch::new([2]).group([2]), &mut x, &*vector(dev, &[10])?)?;
    holds(&x, [20, 10])?;
    has_printed(["10", "20"])?;
    let mut values = [4, 12];
    halve(dev, &mut values)?;
    same(values, [1, 3])?;
    has_printed(["1", "2", "2.0", "3", "4.0", "6"])
}

fn lines_past_the_limit_are_dropped(dev: &Device) -> Check {
    same(from_fn!(dev, [100_000], |[i]| noted(i)).max().get()?, 99_999)?;
    same(LINES.take().into_iter().collect::<std::collections::HashSet<_>>().len(), 1000)
}

fn printing_is_refused_where_it_has_no_meaning(dev: &Device) -> Check {
    let mut x = vector(dev, &[1, 2])?;
    fails_here(x.reduce(0, func!(|a, b| noted(a) + b)).get(), &["cannot print"])?;
    fails_here(gpuarray::iterate(9, &mut x, |_, x| x.assign(broadcast!(noted, &*x))), &["cannot print", "loop"])?;
    has_printed([])
}
