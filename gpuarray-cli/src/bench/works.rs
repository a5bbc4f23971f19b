//! What the sweep times: each kind of work, on one element type, shape and layout.

use gpuarray::prelude::*;
use gpuarray::{Func, Result};

use super::inputs::{differs, input, noise, sample_some};
use super::{Bench, LARGE_CALLS};

/// An element of one or more numbers, with the closures that a user would write for it.
pub trait Item: Element + Default {
    type Part: Number;
    const NAME: &str;
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Part>();

    fn add(a: &Expr<Self, 2>, b: &Expr<Self, 2>) -> Expr<Self, 2>;

    /// The greater, part by part. The library is not told that it commutes.
    fn greater() -> Func<(Self, Self), Self>;

    /// The works that only some elements have.
    fn own_works(_: &Operands<Self>) -> Vec<Work> {
        Vec::new()
    }
}

macro_rules! numbers {
    ($($ty:ident: $($works:ident),*;)*) => {$(
        impl Item for $ty {
            type Part = $ty;
            const NAME: &str = stringify!($ty);

            fn add(a: &Expr<$ty, 2>, b: &Expr<$ty, 2>) -> Expr<$ty, 2> {
                a + b
            }

            fn greater() -> Func<($ty, $ty), $ty> {
                func!(|a: $ty, b: $ty| if b > a { b } else { a })
            }

            fn own_works(operands: &Operands<$ty>) -> Vec<Work> {
                [$($works(operands)),*].into_iter().flatten().collect()
            }
        }
    )*};
}

numbers! {
    u8: of_numbers;
    f16: of_numbers, of_floats;
    f32: of_numbers, of_floats;
    f64: of_numbers, of_floats;
}

impl Item for [f32; 3] {
    type Part = f32;
    const NAME: &str = "[f32;3]";

    fn add(a: &Expr<Self, 2>, b: &Expr<Self, 2>) -> Expr<Self, 2> {
        broadcast!(|a, b| [a[0] + b[0], a[1] + b[1], a[2] + b[2]], a, b)
    }

    fn greater() -> Func<(Self, Self), Self> {
        func!(|a: [f32; 3], b: [f32; 3]| [a[0].max(b[0]), a[1].max(b[1]), a[2].max(b[2])])
    }
}

/// Inputs take 64 values, so that every type holds a sum of three exactly. This is the gap between them.
fn gap<T: Item>() -> f32 {
    if T::Part::from_f64(0.5).cast::<f32>() == 0.5 { 1.0 / 64.0 } else { 1.0 }
}

pub fn flat_input<T: Item>(bench: &Bench, seed: u64, len: usize) -> Result<GpuArray<T, 1>> {
    ((input(bench, seed, len * T::PARTS) * 64.0).floor() * gap::<T>()).cast::<T::Part>().reinterpret::<T>().eval()
}

/// Inputs 1 and 2, of which each work takes views of `shape` from element `offset` on.
#[derive(Clone)]
pub struct Operands<T> {
    pub flat: [GpuArray<T, 1>; 2],
    pub shape: [usize; 2],
    pub offset: usize,
}

impl<T: Item> Operands<T> {
    fn view(&self, input: usize, shape: [usize; 2]) -> Expr<T, 2> {
        self.flat[input].slice(s![self.offset..self.offset + shape[0] * shape[1]]).reshape(shape)
    }

    /// The host's idea of one part of the element at a position in a view of each input.
    fn on_host(&self) -> impl Fn(usize, usize, usize) -> f64 + Copy + use<T> {
        let (offset, gap) = (self.offset, gap::<T>());
        move |input, position, part| {
            f64::from((noise(input as u64 + 1, (offset + position) * T::PARTS + part) * 64.0).floor() * gap)
        }
    }

    /// A work that reads `loaded` elements, and whose result takes `cost` of them to check each number of.
    fn work<U: Element, S: Number, const N: usize>(
        &self,
        name: &'static str,
        (loaded, cost): (usize, usize),
        build: impl Fn(&Self) -> Expr<U, N> + Clone + Sync + 'static,
        expected: impl Fn(usize, usize) -> f64 + Sync + 'static,
    ) -> Work {
        let (checked, rebuild) = (self.clone(), build.clone());
        // Calls take turns with the inputs, or each would find the end of the last one's input in the cache.
        let timed = [self.clone(), Operands { flat: [1, 0].map(|k| self.flat[k].clone()), ..*self }];
        let (stored, parts) =
            (build(self).flatten().try_shape().map_or(0, |[len]| len), size_of::<U>() / size_of::<S>());
        let check = move || {
            let found = rebuild(&checked).eval()?.flatten().reinterpret::<S>();
            sample_some(&found, ((1 << 16) / cost).clamp(1, 1 << 10), |k, found| {
                let (found, expected) = (found.cast::<f64>(), expected(k / parts, k % parts).cast::<S>().cast::<f64>());
                let tolerance = if size_of::<S>() == 2 { 4e-3 * expected + 1e-7 } else { 1e-6 * expected };
                differs(found, expected, tolerance).filter(|_| found != expected)
            })
        };
        Work {
            name,
            bytes: loaded * size_of::<T>() + stored * size_of::<U>(),
            time: Box::new(move |bench| {
                let mut turns = timed.iter().cycle();
                Ok(bench.time_batches(1, LARGE_CALLS, || build(turns.next().expect("it never ends")).eval())?.0)
            }),
            check: Box::new(check),
        }
    }

    /// A reduction along `axis`, whose result the host gets by folding the values along it.
    fn reduction<U: Element, S: Number>(
        &self,
        (name, axis): (&'static str, usize),
        build: fn(Expr<T, 2>, usize) -> Expr<U, 1>,
        fold: fn(&mut dyn Iterator<Item = f64>) -> f64,
    ) -> Work {
        let (shape, at) = (self.shape, self.on_host());
        let (len, strides) = (shape[axis], [shape[1], 1]);
        let expected =
            move |k, part| fold(&mut (0..len).map(|j| at(0, k * strides[1 - axis] + j * strides[axis], part)));
        self.work::<U, S, 1>(name, (shape[0] * shape[1], len), move |of| build(of.view(0, shape), axis), expected)
    }

    pub fn works(&self) -> Vec<Work> {
        let (shape @ [m, n], at) = (self.shape, self.on_host());
        let across = move |k: usize| k % n * m + k / n;
        let mut works = vec![
            self.work::<T, T::Part, 2>(
                "add",
                (2 * m * n, 1),
                move |of| T::add(&of.view(0, shape), &of.view(1, shape)),
                move |k, part| at(0, k, part) + at(1, k, part),
            ),
            self.work::<T, T::Part, 2>(
                "row_col",
                (m * n + m + n, 1),
                move |of| T::add(&T::add(&of.view(0, shape), &of.view(1, [1, n])), &of.view(1, [m, 1])),
                move |k, part| at(0, k, part) + at(1, k % n, part) + at(1, k / n, part),
            ),
            self.work::<T, T::Part, 2>(
                "transpose",
                (m * n, 1),
                move |of| of.view(0, [n, m]).t(),
                move |k, part| at(0, across(k), part),
            ),
            self.work::<T, T::Part, 2>(
                "add_transposed",
                (2 * m * n, 1),
                move |of| T::add(&of.view(0, shape), &of.view(1, [n, m]).t()),
                move |k, part| at(0, k, part) + at(1, across(k), part),
            ),
        ];
        let reduce = |a: Expr<T, 2>, axis| a.reduce_axis(axis, T::default(), T::greater());
        for named in [("reduce_axis0", 0), ("reduce_axis1", 1)] {
            works.push(self.reduction::<T, T::Part>(named, reduce, |values| values.fold(0.0, f64::max)));
        }
        works.extend(T::own_works(self));
        works
    }
}

fn of_numbers<T: Item + Number>(operands: &Operands<T>) -> Vec<Work> {
    let sums = [("sum_axis0", 0), ("sum_axis1", 1)]
        .map(|named| operands.reduction::<T::Sum, T::Sum>(named, |a, axis| a.sum_axis(axis), |values| values.sum()));
    let first_greatest = |values: &mut dyn Iterator<Item = f64>| {
        values.enumerate().fold((0, -1.0), |best, next| if next.1 > best.1 { next } else { best }).0 as f64
    };
    let positions = [("argmax_axis0", 0), ("argmax_axis1", 1)]
        .map(|named| operands.reduction::<usize, usize>(named, |a, axis| a.argmax_axis(axis), first_greatest));
    sums.into_iter().chain(positions).collect()
}

fn of_floats<T: Item + Float>(operands: &Operands<T>) -> Vec<Work> {
    let (shape @ [m, n], at) = (operands.shape, operands.on_host());
    let along = |(name, axis): (&'static str, usize)| {
        let softmax = move |of: &Operands<T>| {
            let a = of.view(0, shape);
            let powers = (&a - a.max_keep(axis)).exp();
            &powers / powers.sum_keep(axis)
        };
        let expected = move |k: usize, _| {
            let (first, stride) = [(k % n, n), (k / n * n, 1)][axis];
            let row = || (0..shape[axis]).map(|j| at(0, first + j * stride, 0));
            let (top, rounded) = (row().fold(0.0, f64::max), |x: f64| x.cast::<T>().cast::<f64>());
            let powers: Vec<f64> = (0..64).map(|x| rounded((f64::from(x) / 64.0 - top).exp())).collect();
            let power = |x: f64| powers[(64.0 * x) as usize];
            power(at(0, k, 0)) / rounded(row().map(power).sum())
        };
        // What does not fit on chip must be read twice.
        let fits = if axis == 0 && n > 1 { m <= 1 << 10 } else { shape[axis] * size_of::<T>() <= 128 << 10 };
        operands.work::<T, T, 2>(name, (if fits { m * n } else { 2 * m * n }, 2 * shape[axis]), softmax, expected)
    };
    [("softmax_axis0", 0), ("softmax_axis1", 1)].map(along).into()
}

type Timer = dyn Fn(&Bench) -> Result<f64> + Sync;

pub struct Work {
    pub name: &'static str,
    /// Each input read once, and each output written once.
    pub bytes: usize,
    /// Gives the microseconds that a call takes, in one batch.
    pub time: Box<Timer>,
    /// Runs it once, and says what is wrong with the result.
    pub check: Box<dyn Fn() -> Result<Option<String>> + Sync>,
}
