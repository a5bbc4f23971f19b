//! Code that is generic over the element and the rank. Much of the test is that it compiles.

use super::prelude::*;

cases! {
    a_further_bound_gives_its_methods<i8, i64>;
    same_rank_code_needs_no_bound<f64>;
    bounds_name_the_lower_higher_and_joined_ranks;
}

fn centred<T: Float, const N: usize>(x: &Expr<T, N>, axis: usize) -> Expr<T, N> {
    x - x.mean_keep(axis)
}

fn differences<T: Float, const N: usize>(x: &Expr<T, N>, axis: usize) -> Expr<T, N> {
    (x.slice_axis(axis, 1..) - x.slice_axis(axis, ..-1)) * T::from_f64(0.5)
}

fn mirrored_shares<T: Float, const N: usize>(x: &Expr<T, N>) -> Expr<T, N> {
    gpuarray::concatenate(0, [x.t(), x.t().roll(0, 1)]) / x.sum().scalar()
}

fn same_rank_code_needs_no_bound<T: Float>(dev: &Device) -> Check {
    let x = GpuArray::from_slice(dev, [2, 2], &[1.0, 3.0, 2.0, 10.0].map(T::from_f64))?;
    holds(&centred(&x, 1), [-1.0, 1.0, -4.0, 4.0].map(T::from_f64))?;
    holds(&differences(&x.flatten(), 0), [1.0, -0.5, 4.0].map(T::from_f64))?;
    holds(&mirrored_shares(&x), [1.0, 2.0, 3.0, 10.0, 3.0, 10.0, 1.0, 2.0].map(|v| T::from_f64(v / 16.0)))
}

fn squared_lengths<T: Float, const N: usize, const R: usize>(x: &Expr<T, N>) -> Expr<T, R>
where
    Rank<N>: Lower<Out = Rank<R>>,
{
    (x * x).sum_axis(N - 1)
}

fn stack<T: Element, const N: usize, const R: usize>(axis: usize, parts: &[Expr<T, N>]) -> Expr<T, R>
where
    Rank<N>: Raise<Out = Rank<R>>,
{
    gpuarray::concatenate(axis, parts.iter().map(|part| part.insert_axis(axis)))
}

fn weighted<T: Float, const N: usize, const M: usize, const R: usize>(x: &Expr<T, N>, by: &Expr<T, M>) -> Expr<T, R>
where
    Rank<N>: Join<M, Out = Rank<R>>,
{
    (x * by).max_keep(0)
}

fn bounds_name_the_lower_higher_and_joined_ranks(dev: &Device) -> Check {
    let x = vector(dev, &[3.0f32, 4.0])?;
    let pair = stack(1, &[Expr::from(&x), -&x]);
    holds(&pair, [3.0, -3.0, 4.0, -4.0])?;
    holds(&squared_lengths(&pair), [18.0, 32.0])?;
    same(squared_lengths(&x).get()?, 25.0)?;
    holds(&weighted(&x, &pair), [12.0, -12.0])
}

fn a_further_bound_gives_its_methods<T: Integer + num_traits::Signed + Sample>(dev: &Device) -> Check {
    let inputs = those(values::<T>(), |&x| x != T::min_value());
    agrees!(dev, inputs, |x| (x.abs(), x.signum(), x.is_positive().max(x.is_zero()), x.is_negative()))
}
