//! Enums and `Option`: as elements, in patterns, and through their methods.

#![allow(
    clippy::manual_is_multiple_of,
    clippy::map_flatten,
    clippy::redundant_pattern_matching,
    clippy::unnecessary_lazy_evaluations,
    reason = "these forms are under test"
)]

use std::cmp::Ordering;

use gpuarray::kernel::*;
use gpuarray::program::*;

use super::prelude::*;

cases! {
    enums_come_back_as_they_went;
    match_takes_variants_apart;
    discriminants_are_the_tags;
    a_variant_is_known_by_any_of_its_names;
    patterns_are_tested_outside_match_too;
    a_match_on_a_mutable_reference_writes_through_it;
    options_have_their_usual_methods;
    unwrapping_none_is_a_fault;
    checked_arithmetic_gives_none_where_rust_does;
    derived_equality_compares_field_by_field;
    orderings_are_values;
    enums_pass_through_reductions_and_selection;
    a_bad_tag_in_a_file_is_an_error;
    kernels_and_programs_take_enums;
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Shape {
    Empty,
    Circle(f32),
    Rectangle { width: f32, height: u8 },
    Pair(Option<i16>, bool),
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(u8)]
enum Cell {
    Fluid = 1,
    Inlet,
    Wall = 200,
}

#[derive(Clone, Copy, Debug, Element)]
enum Sign {
    Minus = -300,
    Plus = 7,
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum Either<A, B> {
    Left(A),
    Right(B),
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Nothing;

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Site {
    cell: Cell,
    shapes: [Shape; 2],
    nothing: Nothing,
}

fn shapes() -> Vec<Shape> {
    let one = |k: u8| match k % 5 {
        0 => Shape::Empty,
        1 => Shape::Circle(f32::from(k % 3)),
        2 => Shape::Rectangle { width: 0.5, height: k },
        _ => Shape::Pair((k % 2 == 0).then_some(i16::from(k) - 40), k % 3 == 0),
    };
    (0..90).map(one).collect()
}

fn options() -> Vec<(Option<i32>, Option<i32>)> {
    let some = [None, Some(0), Some(-3), Some(8)];
    some.iter().flat_map(|&a| some.map(|b| (a, b))).collect()
}

fn enums_come_back_as_they_went(dev: &Device) -> Check {
    let site =
        |shape: Shape| (Site { cell: Cell::Wall, shapes: [shape, Shape::Empty], nothing: Nothing }, Some(Sign::Minus));
    let sites = Vec::from_iter(shapes().into_iter().map(site));
    holds(&*vector(dev, &sites)?, sites.iter().copied())?;
    agrees!(dev, sites, |it| it)?;
    holds(&*GpuArray::<(Cell, Shape, Option<u8>), 1>::zeros(dev, [3])?, [(Cell::Fluid, Shape::Empty, None); 3])?;
    same(&PinnedVec::<(Cell, Option<bool>)>::zeros(dev, 2)?[..], &[(Cell::Fluid, None); 2])?;
    fails(vector(dev, &[1u8])?.reinterpret::<Cell>().to_vec(), &["enum"])
}

#[device]
impl Shape {
    fn area(&self) -> f32 {
        match self {
            Self::Empty => 0.0,
            Self::Circle(radius) => 3.0 * radius * radius,
            Self::Rectangle { width, height } => width * *height as f32,
            Self::Pair(Some(n @ ..0), _) | Self::Pair(Some(n), true) => *n as f32,
            Self::Pair(..) => -1.0,
        }
    }

    fn grow(&mut self) {
        match self {
            Self::Circle(size) | Self::Rectangle { width: size, .. } => *size += 1.0,
            Self::Empty => *self = Self::Circle(0.25),
            _ => {}
        }
    }
}

fn match_takes_variants_apart(dev: &Device) -> Check {
    agrees!(dev, shapes(), |shape| {
        let next = match shape {
            Shape::Circle(radius) if radius > 1.0 => Shape::Rectangle { height: 3, width: radius },
            Shape::Rectangle { height: 0..50, .. } => Shape::Pair(None, true),
            Shape::Pair(None, flag) => Shape::Pair(Some(1), !flag),
            other => other,
        };
        (shape.area(), next, matches!(shape, Shape::Empty | Shape::Pair(Some(_), false)))
    })
}

fn discriminants_are_the_tags(dev: &Device) -> Check {
    agrees!(dev, [Cell::Fluid, Cell::Inlet, Cell::Wall], |cell| {
        let sign = if cell == Cell::Inlet { Sign::Minus } else { Sign::Plus };
        (cell as u8, cell as i8, sign as i32, sign as u64, Cell::Wall as i32, sign)
    })?;
    same((Cell::signature().size, Sign::signature().size), (1, 2))
}

fn a_variant_is_known_by_any_of_its_names(dev: &Device) -> Check {
    use Either::{Left as Right, Right as Left};
    use Shape::*;
    type Choice = Either<u8, u8>;
    agrees!(dev, [0u8, 1, 2, 3], |k| {
        let swapped: Choice = if k < 2 { Left(k) } else { Right(k) };
        let which = match swapped {
            Choice::Left(n) => n,
            Left(n) => n + 10,
        };
        (swapped, which, Choice::Left(k), if k == 0 { Empty } else { Circle(1.5) }, Option::Some(k), Nothing)
    })
}

#[device]
fn halved(n: i32) -> Option<i32> {
    (n % 2 == 0 && n != 0).then(|| n / 2)
}

#[device]
fn quartered_sum(a: Option<i32>, b: Option<i32>) -> Option<i32> {
    Some(halved(halved(a?)?)? + b?)
}

fn patterns_are_tested_outside_match_too(dev: &Device) -> Check {
    agrees!(dev, options(), |(a, b)| {
        let both = if let Some(x) = a
            && x != 0
            && let Some(y) = b
        {
            y / x
        } else if let None = b {
            -1
        } else {
            -2
        };
        let Some(mut n) = a else { return (both, 0, None) };
        let mut halvings = 0;
        while let Some(half) = halved(n) {
            (n, halvings) = (half, halvings + 1);
        }
        (both, halvings, quartered_sum(a, b))
    })
}

fn a_match_on_a_mutable_reference_writes_through_it(dev: &Device) -> Check {
    agrees!(dev, shapes(), |mut shape| {
        shape.grow();
        if let Shape::Pair(Some(n), _) = &mut shape {
            *n *= 2;
        }
        shape
    })
}

fn options_have_their_usual_methods(dev: &Device) -> Check {
    agrees!(dev, options(), |(a, b)| {
        let tests =
            [a.is_some(), a.is_none(), a.is_some_and(|n| n > 0), a.is_none_or(|n| n > 0), a < b, a == b, a != Some(8)];
        let values = [
            a.unwrap_or(5),
            a.unwrap_or_default(),
            a.unwrap_or_else(|| 6),
            a.map_or(1, |n| n * 2),
            a.map_or_else(|| 2, |n| -n),
        ];
        let chosen =
            [a.or(b), a.and(b), a.xor(b), a.or_else(|| b), a.and_then(halved), a.filter(|n| *n != 0).map(|n| 24 / n)];
        let (mut c, mut d) = (a, b);
        let moved = (c.take(), d.replace(4), c, d);
        (tests, values, chosen, moved, a.zip(b), a.map(Some).flatten(), a.as_ref().copied().map(i32::abs))
    })
}

fn unwrapping_none_is_a_fault(dev: &Device) -> Check {
    let (good, bad) = (vector(dev, &[Some(1), Some(2)])?, vector(dev, &[Some(1), None])?);
    holds(&broadcast!(|it| it.unwrap(), &good), [1, 2])?;
    fails_here(broadcast!(|it| it.unwrap(), &bad).to_vec(), &["`Option::unwrap()` on a `None` value"])?;
    fails_here(broadcast!(|it| it.expect("no root"), &bad).to_vec(), &["no root"])
}

fn checked_arithmetic_gives_none_where_rust_does(dev: &Device) -> Check {
    macro_rules! for_types {
        ($($signed:ty, $unsigned:ty;)*) => {$(
            let edges = [<$signed>::MIN, <$signed>::MIN + 1, -12, -2, -1, 0, 1, 2, 7, 11, 64, <$signed>::MAX];
            let pairs = Vec::from_iter(edges.iter().flat_map(|&a| edges.map(|b| (a, b))));
            agrees!(dev, &pairs, |(a, b): ($signed, $signed)| {
                let (c, d, n) = (a as $unsigned, b as $unsigned, b as u32 % 128);
                let signed = [
                    a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b), a.checked_neg(),
                    a.checked_div_euclid(b), a.checked_rem_euclid(b), a.checked_abs(), a.checked_pow(n), a.checked_shl(n),
                    a.checked_shr(n), a.checked_isqrt(), a.checked_add_unsigned(d), a.checked_sub_unsigned(d),
                ];
                let unsigned = [
                    c.checked_add(d), c.checked_sub(d), c.checked_mul(d), c.checked_div(d), c.checked_neg(), c.checked_pow(n),
                    c.checked_add_signed(b), c.checked_next_power_of_two(), c.checked_next_multiple_of(d),
                ];
                (signed, unsigned, a.checked_ilog2(), c.checked_ilog10())
            })?;
        )*};
    }
    for_types!(i8, u8; i64, u64;);
    Ok(())
}

/// Equal if they round alike, and a fault for a negative number.
#[derive(Clone, Copy, Debug, Element)]
struct Roughly(f32);

#[device]
impl PartialEq for Roughly {
    fn eq(&self, other: &Roughly) -> bool {
        assert!(self.0 >= 0.0);
        self.0.round() == other.0.round()
    }
}

fn derived_equality_compares_field_by_field(dev: &Device) -> Check {
    let all = shapes();
    let pairs = Vec::from_iter(all[..16].iter().flat_map(|&a| all[..16].iter().map(move |&b| (a, b))));
    agrees!(dev, pairs, |(a, b)| {
        let [first, second] = [a, b].map(|shape| Site { cell: Cell::Inlet, shapes: [shape, a], nothing: Nothing });
        (a == b, first != second, Shape::Circle(f32::NAN) == Shape::Circle(f32::NAN), Some((a, 1)) == Some((b, 1)))
    })?;
    agrees!(dev, [0.9f32, 2.0, -1.0], |x| {
        let side: Either<Roughly, u8> = if x < 0.0 { Either::Right(1) } else { Either::Left(Roughly(x)) };
        (side == Either::Left(Roughly(1.0)), (x > 0.0, Roughly(x)) == (true, Roughly(2.2)))
    })?;
    holds(&vector(dev, &all[..3])?.equal(Shape::Circle(1.0)), [false, true, false])
}

fn orderings_are_values(dev: &Device) -> Check {
    let floats = [-f32::NAN, f32::NEG_INFINITY, -1.0, -0.0, 0.0, 2.0, f32::NAN];
    agrees!(dev, Vec::from_iter(floats.iter().flat_map(|&a| floats.map(|b| (a, b)))), |(a, b)| {
        let (total, whole) = (a.total_cmp(&b), (a as i32, 1u8).cmp(&(b as i32, b as u8)));
        let step = match total.reverse().then(whole) {
            Ordering::Less => -1,
            Ordering::Equal => 0,
            Ordering::Greater => 1,
        };
        (
            total,
            whole.then_with(|| total),
            a.partial_cmp(&b),
            step,
            [total.is_lt(), total.is_ge(), whole == Ordering::Equal],
        )
    })
}

fn enums_pass_through_reductions_and_selection(dev: &Device) -> Check {
    let (all, limit) = (shapes(), Some(20.0));
    let array = vector(dev, &all)?;
    let is_large = |shape: &Shape| Some(shape.area()) > limit;
    let first = mapreduce!(|shape| (Some(shape.area()) > limit).then_some(shape), |a, b| a.or(b), None, &array);
    same(first.get()?, all.iter().copied().find(is_large))?;
    holds(
        &*array.compress(broadcast!(|shape| Some(shape.area()) > limit, &array))?,
        all.iter().copied().filter(is_large),
    )
}

fn a_bad_tag_in_a_file_is_an_error(dev: &Device) -> Check {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let path = folder.path().join("cells.npy");
    vector(dev, &shapes())?.save_npy(&path)?;
    holds(&*GpuArray::<Shape, 1>::load_npy(dev, &path)?, shapes())?;
    vector(dev, &[200u8, 1])?.save_npy(&path)?;
    holds(&*GpuArray::<Cell, 1>::load_npy(dev, &path)?, [Cell::Wall, Cell::Fluid])?;
    vector(dev, &[200u8, 3])?.save_npy(&path)?;
    fails(GpuArray::<Cell, 1>::load_npy(dev, &path), &["cells.npy", "`Cell` has no variant with the tag 3"])
}

#[kernel]
fn areas(out: &mut GpuArray<Option<f32>, 1>, shapes: &GpuArray<Shape, 1>, skipped: Shape) {
    let k = global_id(0);
    out[k] = (shapes[k] != skipped).then(|| shapes[k].area());
}

#[kernel]
fn shares_cells(out: &mut GpuArray<Cell, 1>) {
    out[0] = shared::<Cell>(1)[0];
}

#[program]
fn grow_all(shapes: &mut [Shape]) -> Option<usize> {
    par_for(0..shapes.len(), |k| shapes[k].grow());
    (0..shapes.len()).find(|&k| shapes[k].area() > 20.0)
}

fn kernels_and_programs_take_enums(dev: &Device) -> Check {
    let (mut all, mut expected) = (shapes(), shapes());
    let mut out = GpuArray::zeros(dev, [all.len()])?;
    areas(Launch::new([all.len()]), &mut out, &vector(dev, &all)?, Shape::Empty)?;
    holds(&out, all.iter().map(|&shape| (shape != Shape::Empty).then(|| shape.area())))?;
    fails(shares_cells(Launch::new([1]), &mut GpuArray::zeros(dev, [1])?), &["zeros", "`Cell`"])?;
    expected.iter_mut().for_each(Shape::grow);
    same(grow_all(dev, &mut all)?, expected.iter().position(|shape| shape.area() > 20.0))?;
    same(all, expected)
}
