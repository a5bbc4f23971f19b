//! Carries out a chain with gpuarray, whose ranks are types and so need a `match` at each step.

use ndarray::Slice;

use super::{Along, Chain, Exact, Operator, Reduction, Start, Step, indices};
use crate::groups::prelude::*;

#[derive(Clone)]
pub enum Ranked<T> {
    R0(Expr<T, 0>),
    R1(Expr<T, 1>),
    R2(Expr<T, 2>),
    R3(Expr<T, 3>),
    R4(Expr<T, 4>),
}

trait OfRank<T>: Sized {
    fn ranked(self) -> Ranked<T>;

    fn of(value: Ranked<T>) -> Self;
}

macro_rules! of_rank {
    ($($variant:ident $rank:literal)*) => {$(
        impl<T> OfRank<T> for Expr<T, $rank> {
            fn ranked(self) -> Ranked<T> {
                Ranked::$variant(self)
            }

            fn of(value: Ranked<T>) -> Self {
                let Ranked::$variant(x) = value else { unreachable!("an operand has the rank of its step") };
                x
            }
        }
    )*};
}
of_rank!(R0 0 R1 1 R2 2 R3 3 R4 4);

/// `$body` for whichever rank `$value` has, of all or of those listed.
macro_rules! at_rank {
    ($value:expr, |$x:ident| $body:expr) => {
        at_rank!($value, R0 R1 R2 R3 R4, |$x| $body)
    };
    ($value:expr, $($variant:ident)+, |$x:ident| $body:expr) => {
        match $value {
            $(Ranked::$variant($x) => $body,)+
            #[allow(unreachable_patterns)]
            _ => unreachable!("a step is drawn only for a rank that has it"),
        }
    };
}

/// `$body`, with `$array` as the slice `$shape`.
macro_rules! with_shape {
    ($shape:expr, |$array:ident| $body:expr) => {
        with_shape!($shape, 0 1 2 3 4, |$array| $body)
    };
    ($shape:expr, $($rank:literal)+, |$array:ident| $body:expr) => {
        match $shape.len() {
            $($rank => {
                let $array: [usize; $rank] = fixed($shape);
                $body.ranked()
            })+
            _ => unreachable!("ranks go up to 4"),
        }
    };
}

/// `s!` of the listed entries of `$ranges`, with an index among them after a `;`.
macro_rules! cut {
    ($ranges:ident: $($before:literal)* $(; $index:ident $($after:literal)*)?) => {
        s![$(ends($ranges[$before]);$ranges[$before].step,)* $($index, $(ends($ranges[$after]);$ranges[$after].step,)*)?]
    };
}

fn ends(range: Slice) -> std::ops::Range<isize> {
    range.start..range.end.expect("ranges are drawn with an end")
}

fn fixed<const N: usize>(lens: &[usize]) -> [usize; N] {
    lens.try_into().expect("there is an entry for each axis")
}

pub fn run<T: Exact>(dev: &Device, chain: &Chain, own: Option<&Ranked<T>>) -> Check<Ranked<T>> {
    let start = match &chain.start {
        Start::Own => own.expect("only an operand starts from another value").clone(),
        Start::Fresh(shape, seed) => {
            let data = noise::<T>(*seed, shape.iter().product());
            with_shape!(shape, |shape| Expr::from(GpuArray::from_slice(dev, shape, &data)?))
        }
    };
    chain.steps.iter().try_fold(start, |value, step| value.apply(dev, step))
}

impl<T: Exact> Ranked<T> {
    pub fn fetch(&self) -> Check<(Vec<usize>, Vec<T>)> {
        at_rank!(self, |x| Ok((x.try_shape()?.to_vec(), x.to_vec()?)))
    }

    fn apply(self, dev: &Device, step: &Step) -> Check<Ranked<T>> {
        Ok(match step {
            Step::Slice(ranges, index) => self.slice(ranges, *index),
            Step::SliceAxis(axis, range) => at_rank!(self, |x| x.slice_axis(*axis, range.clone()).ranked()),
            Step::Transpose => at_rank!(self, |x| x.t().ranked()),
            Step::Permute(order) => at_rank!(self, |x| x.permute(fixed(order)).ranked()),
            Step::Reshape(shape) => at_rank!(self, |x| with_shape!(shape, |shape| x.reshape(shape))),
            Step::InsertAxis(axis) => at_rank!(self, R0 R1 R2 R3, |x| x.insert_axis(*axis).ranked()),
            Step::BroadcastTo(shape) => at_rank!(self, |x| with_shape!(shape, |shape| x.broadcast_to(shape))),
            Step::Roll(axis, by) => at_rank!(self, |x| x.roll(*axis, *by).ranked()),
            Step::Take { axis, count } => at_rank!(self, R1 R2 R3 R4, |x| {
                x.take(*axis, vector(dev, &indices(*count, x.try_shape()?[*axis]))?).ranked()
            }),
            Step::Concatenate(axis, parts) => {
                let parts = parts.iter().map(|part| run(dev, part, Some(&self))).collect::<Check<Vec<_>>>()?;
                at_rank!(self, |x| concatenate(&x, *axis, parts))
            }
            Step::Combine(operator, other) => {
                let other = run(dev, other, Some(&self))?;
                at_rank!(self, |x| combine(x, *operator, OfRank::of(other)).ranked())
            }
            Step::Reduce(reduction, along) => at_rank!(self, R1 R2 R3 R4, |x| reduce(x, *reduction, *along)),
            Step::Eval => at_rank!(self, |x| Expr::from(x.eval()?).ranked()),
            Step::Assign(ranges, source) => match self {
                Ranked::R0(_) => unreachable!("rank 0 has no slices"),
                Ranked::R1(x) => assign(x, cut!(ranges: 0), source)?,
                Ranked::R2(x) => assign(x, cut!(ranges: 0 1), source)?,
                Ranked::R3(x) => assign(x, cut!(ranges: 0 1 2), source)?,
                Ranked::R4(x) => assign(x, cut!(ranges: 0 1 2 3), source)?,
            },
        })
    }

    fn slice(self, ranges: &[Slice], index: Option<(usize, isize)>) -> Ranked<T> {
        match (self, index) {
            (Ranked::R0(x), _) => x.slice(s![]).ranked(),
            (Ranked::R1(x), None) => x.slice(cut!(ranges: 0)).ranked(),
            (Ranked::R1(x), Some((_, i))) => x.slice(s![i]).ranked(),
            (Ranked::R2(x), None) => x.slice(cut!(ranges: 0 1)).ranked(),
            (Ranked::R2(x), Some((0, i))) => x.slice(cut!(ranges: ; i 1)).ranked(),
            (Ranked::R2(x), Some((_, i))) => x.slice(cut!(ranges: 0; i)).ranked(),
            (Ranked::R3(x), None) => x.slice(cut!(ranges: 0 1 2)).ranked(),
            (Ranked::R3(x), Some((0, i))) => x.slice(cut!(ranges: ; i 1 2)).ranked(),
            (Ranked::R3(x), Some((1, i))) => x.slice(cut!(ranges: 0; i 2)).ranked(),
            (Ranked::R3(x), Some((_, i))) => x.slice(cut!(ranges: 0 1; i)).ranked(),
            (Ranked::R4(x), None) => x.slice(cut!(ranges: 0 1 2 3)).ranked(),
            (Ranked::R4(x), Some((0, i))) => x.slice(cut!(ranges: ; i 1 2 3)).ranked(),
            (Ranked::R4(x), Some((1, i))) => x.slice(cut!(ranges: 0; i 2 3)).ranked(),
            (Ranked::R4(x), Some((2, i))) => x.slice(cut!(ranges: 0 1; i 3)).ranked(),
            (Ranked::R4(x), Some((_, i))) => x.slice(cut!(ranges: 0 1 2; i)).ranked(),
        }
    }
}

/// Joins parts that have the rank of `_like`.
fn concatenate<T: Exact, const N: usize>(_like: &Expr<T, N>, axis: usize, parts: Vec<Ranked<T>>) -> Ranked<T>
where
    Expr<T, N>: OfRank<T>,
{
    gpuarray::concatenate::<T, N, Device>(axis, parts.into_iter().map(Expr::<T, N>::of)).ranked()
}

fn combine<T: Exact, const N: usize>(a: Expr<T, N>, operator: Operator, b: Expr<T, N>) -> Expr<T, N> {
    match operator {
        Operator::Add => a + b,
        Operator::Sub => a - b,
        Operator::Mul => a * b,
        Operator::Xor => a ^ b,
    }
}

fn reduce<T: Exact, const N: usize, const R: usize>(x: Expr<T, N>, reduction: Reduction, along: Along) -> Ranked<T>
where
    Rank<N>: Lower<Out = Rank<R>>,
    Expr<T, N>: OfRank<T>,
    Expr<T, R>: OfRank<T>,
{
    macro_rules! forms {
        ($all:ident $axis:ident $keep:ident ($($arg:expr),*) $($then:tt)*) => {
            match along {
                Along::All => Ranked::R0(x.$all($($arg),*)$($then)*),
                Along::Axis(axis) => x.$axis::<R>(axis $(, $arg)*)$($then)*.ranked(),
                Along::Keep(axis) => x.$keep(axis $(, $arg)*)$($then)*.ranked(),
            }
        };
    }
    let one = T::one();
    match reduction {
        Reduction::Sum => forms!(sum sum_axis sum_keep().cast::<T>()),
        Reduction::Max => forms!(max max_axis max_keep()),
        Reduction::Argmin => forms!(argmin argmin_axis argmin_keep().cast::<T>()),
        Reduction::Dihedral => {
            let op = func!(|a: T, b: T| if a & one == one { a - b } else { a + b });
            forms!(reduce reduce_axis reduce_keep(one + one + one, op))
        }
    }
}

fn assign<T: Exact, const N: usize>(
    x: Expr<T, N>,
    target: gpuarray::Slices<Rank<N>, Rank<N>>,
    source: &Chain,
) -> Check<Ranked<T>>
where
    Expr<T, N>: OfRank<T>,
{
    let mut y = x.eval()?;
    // Nothing else may hold the memory, or it would be copied and never written in place.
    drop(x);
    let source = run(y.context(), source, Some(&Expr::from(&y).ranked()))?;
    y.assign_slice(target, Expr::<T, N>::of(source))?;
    Ok(Expr::from(y).ranked())
}
