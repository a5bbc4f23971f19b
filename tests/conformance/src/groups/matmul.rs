//! Matrix products. Floats hold small integers, so that every sum is exact until its one rounding.

use std::fmt::Debug;

use super::prelude::*;

type Complex32 = Complex<f32>;
type Complex64 = Complex<f64>;
type Complex16 = Complex<f16>;

cases! {
    many_short_rows_against_a_few;
    alone a_product_needs_no_room_for_a_librarys_workspace;
    matrices_of_any_size<u8, i32, i64, f16, bf16, f32, f64, Complex32, Complex64, Complex16>;
    any_view_is_multiplied_as_its_copy<i32, f32, bf16>;
    batches_broadcast<i32, f32, bf16>;
    each_size_of_tile_in_each_layout<f32, Complex64>;
    a_vector_loses_its_axis;
    floats_keep_all_their_digits;
    a_long_inner_axis_is_summed_in_pieces;
    special_values_stay_in_their_rows_and_columns;
    empty_products_and_bad_shapes;
    results_feed_writes_and_pass_faults_on;
    alone views_that_a_library_takes_are_not_copied;
}

/// An element as a pair of integers.
trait Exact: Element + Debug + PartialEq {
    const IS_INTEGER: bool = false;
    fn of(parts: [i64; 2]) -> Self;
    fn parts(self) -> [i64; 2];
    fn times<const N: usize, const M: usize, const R: usize>(a: &Expr<Self, N>, b: &Expr<Self, M>) -> Expr<Self, R>
    where
        Rank<N>: gpuarray::Matmul<M, Out = Rank<R>>,
        Rank<0>: Join<M, Out = Rank<M>>;
}

macro_rules! exact {
    ($($ty:ty),* => $is_integer:literal, $of:expr, $parts:expr) => {$(
        impl Exact for $ty {
            const IS_INTEGER: bool = $is_integer;

            fn of(parts: [i64; 2]) -> Self {
                $of(parts)
            }

            fn parts(self) -> [i64; 2] {
                let parts: fn(Self) -> [i64; 2] = $parts;
                parts(self)
            }

            #[track_caller]
            fn times<const N: usize, const M: usize, const R: usize>(a: &Expr<Self, N>, b: &Expr<Self, M>) -> Expr<Self, R>
            where
                Rank<N>: gpuarray::Matmul<M, Out = Rank<R>>,
                Rank<0>: Join<M, Out = Rank<M>>,
            {
                a.matmul(b)
            }
        }
    )*};
}

exact!(u8, i32, i64 => true, |[re, _]: [i64; 2]| re.cast(), |x| [x.cast(), 0]);
exact!(f16, bf16, f32, f64 => false, |[re, _]: [i64; 2]| re.cast(), |x| [x.cast(), 0]);
exact!(Complex16, Complex32, Complex64 => false, |[re, im]: [i64; 2]| Complex::new(re.cast(), im.cast()), |z| [z.re.cast(), z.im.cast()]);

/// Integers take any value, and floats those from -3 to 12.
fn filled<T: Exact, const N: usize>(dev: &Device, seed: u64, shape: [usize; N]) -> Check<GpuArray<T, N>> {
    let element = |bits: i64| T::of(if T::IS_INTEGER { [bits, 0] } else { [(bits & 15) - 3, (bits >> 8 & 15) - 3] });
    let data: Vec<T> = noise::<i64>(seed, shape.iter().product()).into_iter().map(element).collect();
    Ok(GpuArray::from_slice(dev, shape, &data)?)
}

/// Compares the product of two stacks of one rank with plain loops.
#[track_caller]
fn check<T: Exact, const N: usize>(a: &Expr<T, N>, b: &Expr<T, N>) -> Check
where
    Rank<N>: gpuarray::Matmul<N, Out = Rank<N>>,
    Rank<0>: Join<N, Out = Rank<N>>,
{
    let (of_a, of_b) = (a.try_shape()?, b.try_shape()?);
    let ([m, k, n], product) = ([of_a[N - 2], of_a[N - 1], of_b[N - 1]], T::times(a, b));
    let mut shape: [usize; N] = std::array::from_fn(|axis| of_a[axis].max(of_b[axis]));
    (shape[N - 2], shape[N - 1]) = (m, n);
    same(product.try_shape()?, shape)?;
    let read = |x: &Expr<T, N>, rows, columns| {
        let mut whole = shape;
        (whole[N - 2], whole[N - 1]) = (rows, columns);
        x.broadcast_to(whole).to_vec().map(|all| all.into_iter().map(T::parts).collect::<Vec<_>>())
    };
    let (a, b) = (read(a, m, k)?, read(b, k, n)?);
    let element = |at: usize| {
        let (row, first) = (&a[at / n * k..][..k], at / (m * n) * k * n + at % n);
        T::of(row.iter().zip(b[first..].iter().step_by(n)).fold([0i64; 2], |[re, im], (x, y)| {
            [re.wrapping_add(x[0].wrapping_mul(y[0])).wrapping_sub(x[1] * y[1]), im + x[0] * y[1] + x[1] * y[0]]
        }))
    };
    let expected: Vec<T> = (0..shape.iter().product()).map(element).collect();
    within(equal(&product.to_vec()?, &expected), || format!("{of_a:?} by {of_b:?}"))
}

fn matrices_of_any_size<T: Exact>(dev: &Device) -> Check {
    let sizes: &[_] = more_on_gpus(dev, &[], &[[128, 64, 256], [770, 19, 771], [1537, 9, 1538], [40, 1100, 36]]);
    let thin: &[_] = affordable(dev, &[], &[[2, 3, 4], [3, 700, 3], [1, 9, 70]]);
    [[5, 5, 5], [33, unless_light(301, 37), 17]]
        .iter()
        .chain(thin)
        .chain(sizes)
        .try_for_each(|&[m, k, n]| check::<T, 2>(&*filled(dev, 1, [m, k])?, &*filled(dev, 2, [k, n])?))
}

fn any_view_is_multiplied_as_its_copy<T: Exact>(dev: &Device) -> Check {
    let side = more_on_gpus(dev, 19, 128) as isize;
    let x = filled::<T, 2>(dev, 3, [2 * side as usize + 1; 2])?;
    let square = x.slice(s![1..side + 1, 1..side + 1]);
    let views = [
        square.t(),
        x.slice(s![1..;2, ..side]),
        x.slice(s![..side, 1..;2]),
        square.slice(s![..;-1, ..]),
        square.slice(s![3..4, ..]).broadcast_to([side as usize; 2]),
        T::times::<2, 2, 2>(&square.slice(s![.., ..5]), &square.slice(s![..5, ..])).t(),
        square.clone(),
    ];
    views.iter().try_for_each(|view| check(view, &square).and_then(|()| check(&square, view)))
}

/// Sides that are multiples of four are fetched as vectors, unless a view starts between two.
fn each_size_of_tile_in_each_layout<T: Exact>(dev: &Device) -> Check {
    let large = [[180, 132, 184], [260, 68, 252], [388, 12, 380], [388, 36, 380], [772, 20, 764], [1540, 12, 1532]];
    for &[m, k, n] in [[12, 8, 12], [20, 36, 12]].iter().chain(more_on_gpus::<&[_]>(dev, &[], &large)) {
        check::<T, 2>(&*filled(dev, 1, [m, k])?, &*filled(dev, 2, [k, n])?)?;
        check::<T, 2>(&filled(dev, 3, [k, m])?.t(), &filled(dev, 4, [n, k])?.t())?;
    }
    let wide = filled::<T, 3>(dev, 5, [2, 24, 40])?;
    check(&wide.slice(s![.., .., 1..25]), &wide.slice(s![.., .., 4..36]))
}

fn batches_broadcast<T: Exact>(dev: &Device) -> Check {
    let stack = |seed, shape: [usize; 4]| filled::<T, 4>(dev, seed, shape);
    for [a, b] in [[[2, 3], [2, 3]], [[2, 3], [1, 1]], [[1, 1], [3, 2]], [[3, 1], [1, 2]], [[1, 19], [18, 1]]] {
        check(&*stack(4, [a[0], a[1], 5, 7])?, &*stack(5, [b[0], b[1], 7, 6])?)?;
    }
    let (heads, tiny) = (stack(6, [2, 9, 3, 8])?.permute([0, 2, 1, 3]), stack(7, [100, 7, 3, 3])?);
    check(&heads, &heads.permute([0, 1, 3, 2]).slice(s![..;-1, .., .., ..]))?;
    check(&tiny, &tiny)?;
    let deep = filled::<T, 8>(dev, 8, [2, 1, 2, 1, 2, 2, 3, 1])?;
    check(&deep, &deep.permute([1, 0, 3, 2, 5, 4, 7, 6]))?;
    same(T::times(&tiny, &tiny.slice(s![0, 0, .., ..2])).try_shape()?, [100, 7, 3, 2])
}

fn a_vector_loses_its_axis(dev: &Device) -> Check {
    let (x, v) = (GpuArray::<f32, 1>::arange(dev, 12)?.reshape([2, 2, 3]), vector(dev, &[1.0f32, 10.0, 100.0])?);
    same(v.matmul(&v).get()?, 10_101.0)?;
    same(x.matmul(&v).try_shape()?, [2, 2])?;
    holds(&x.matmul(&v), [210.0, 543.0, 876.0, 1209.0])?;
    same(v.slice(s![..2]).matmul(&x).try_shape()?, [2, 3])?;
    holds(&v.slice(s![..2]).matmul(&x), [30.0, 41.0, 52.0, 96.0, 107.0, 118.0])?;
    holds(&x.slice(s![.., 1.., ..]).matmul(&v), [543.0, 1209.0])
}

fn floats_keep_all_their_digits(dev: &Device) -> Check {
    let side = more_on_gpus(dev, 32, 512);
    let data = uniform::<f32>(9, side * side, 1.0, 2.0);
    let (x, one) = (GpuArray::from_slice(dev, [side; 2], &data)?, GpuArray::eye(dev, side)?);
    equal(&x.matmul(&one).to_vec()?, &data)?;
    equal(&x.matmul(&x).to_vec()?, &x.matmul(&x).to_vec()?)?;
    // So long a sum is split among groups, whose parts must not be rounded.
    let half = unless_light(30_001, 301);
    let long = GpuArray::full(dev, [8, 2 * half], f16::ONE)?;
    let signs = from_fn!(dev, [2 * half, 8], |[k, _]| f16::from_f32(if k < half + 2 { 1.0 } else { -1.0 }));
    holds(&long.matmul(signs), [f16::from_f32(4.0); 64])
}

fn a_long_inner_axis_is_summed_in_pieces(dev: &Device) -> Check {
    needs_full_sizes()?;
    let tall = GpuArray::full(dev, [(1 << 18) + 3, 5], 0.1f32)?;
    let exact = tall.shape()[0] as f64 * f64::from(0.1f32).powi(2);
    tall.t().matmul(&tall).to_vec()?.into_iter().try_for_each(|sum| close(sum.into(), exact, 1e-4))?;
    check::<i32, 3>(&*filled(dev, 10, [2, 5, 16_500])?, &*filled(dev, 11, [1, 16_500, 4])?)?;
    let halves = GpuArray::full(dev, [5, 1 << 18], bf16::ONE)?;
    holds(&halves.matmul(halves.t()), [bf16::from_f32(262_144.0); 25])
}

fn special_values_stay_in_their_rows_and_columns(dev: &Device) -> Check {
    drop(GpuArray::full(dev, [9, 9], f32::NAN)?);
    let a = from_fn!(dev, [9, 9], |[i, k]| if i == 2 && k == 8 { f32::INFINITY } else { 1.0 });
    let b = from_fn!(dev, [9, 9], |[k, j]| if j == 4 && k == 0 { f32::NAN } else { 1.0 });
    let expected = (0..81).map(|at| {
        if at % 9 == 4 {
            f32::NAN
        } else if at / 9 == 2 {
            f32::INFINITY
        } else {
            9.0
        }
    });
    holds(&a.matmul(b), expected)
}

fn empty_products_and_bad_shapes(dev: &Device) -> Check {
    let ones = |shape: [usize; 3]| GpuArray::<f32, 3>::ones(dev, shape);
    holds(&ones([1, 3, 0])?.matmul(ones([1, 0, 3])?), [0.0; 9])?;
    same(ones([0, 6, 7])?.matmul(ones([1, 7, 8])?).eval()?.shape(), [0, 6, 8])?;
    same(ones([0, 1, 1])?.flatten().matmul(ones([0, 1, 1])?.flatten()).get()?, 0.0)?;
    let wide = ones([1, 2, 3])?;
    fails_here(wide.matmul(&wide).eval(), &["`matmul` of [1, 2, 3] and [1, 2, 3]", "rows of 3"])?;
    fails_here(ones([2, 2, 2])?.matmul(ones([3, 2, 2])?).eval(), &["batches [2] and [3] do not broadcast"])?;
    let long = ones([1; 3])?.broadcast_to([1, 1 << 40, 1]);
    fails_here(long.matmul(long.permute([0, 2, 1])).eval(), &["too large"])
}

fn results_feed_writes_and_pass_faults_on(dev: &Device) -> Check {
    let mut x = GpuArray::<i32, 2>::ones(dev, [6, 6])?;
    x.assign(x.matmul(&x))?;
    x.assign(x.matmul(&x + 1) - &x)?;
    holds(&x, [246; 36])?;
    let square = x.matmul(&x);
    mapidx!([6], |[k], x| x[[k, 0]] = square[[0, k]], &mut x)?;
    holds(&x.slice(s![5, ..2]), [6 * 246 * 246, 246])?;
    fails((1 / (&x - 246)).matmul(&x).to_vec(), &["divide by zero"])
}

fn views_that_a_library_takes_are_not_copied(dev: &Device) -> Check {
    let x = GpuArray::<f32, 3>::ones(dev, [4, 21, 21])?;
    let (a, b) = (x.slice(s![1, 1..;2, 1..]), x.slice(s![..;2, 3..9, ..20]).permute([0, 2, 1]));
    let (count, product) = launches(dev, usize::MAX, || a.matmul(&b).eval())?;
    same(count, 1)?;
    holds(&product, [20.0; 120])?;
    same(launches(dev, usize::MAX, || a.t().matmul(a.matmul(a.t()).t()).eval())?.0, 2)?;
    let text = a.matmul(&b).explain()?;
    ensure(text.contains("matmul of 2 x [10, 20] by [20, 6]; reads 1760 bytes, writes 480"), || text.clone())
}

fn a_product_needs_no_room_for_a_librarys_workspace(dev: &Device) -> Check {
    let side = unless_simulated(dev, 256, 16);
    let a = GpuArray::<f64, 2>::ones(dev, [side, side])?;
    let (_, product) = launches(dev, 10 * side * side, || a.matmul(&a).eval())?;
    holds(&product, vec![side as f64; side * side])
}

fn many_short_rows_against_a_few(dev: &Device) -> Check {
    needs_full_sizes()?;
    let (m, n, all) = (66_001, 12, vector(dev, &uniform::<i8>(1, 66_002 * 16, -9.0, 9.0))?.cast::<f32>().eval()?);
    let data = all.to_vec()?;
    for (k, first) in [(16, 0), (16, 3), (6, 4)] {
        let part = |rows: usize| all.slice(s![first..first + rows * k]).reshape([rows, k]);
        let row = |i: usize| &data[first + i * k..][..k];
        let dot = |place: usize| row(place / n).iter().zip(row(place % n)).map(|(a, b)| a * b).sum();
        let (table, expected) = (part(m).matmul(part(n).t()), Vec::<f32>::from_iter((0..m * n).map(dot)));
        equal(&table.to_vec()?, &expected)?;
        let least = expected.chunks(n).map(|row| row.iter().copied().fold(f32::MAX, f32::min));
        equal(&table.min_axis(1).to_vec()?, &Vec::from_iter(least))?;
        equal(
            &table.slice(s![.., ..7]).to_vec()?,
            &Vec::from_iter(expected.chunks(n).flat_map(|row| row[..7].to_vec())),
        )?;
    }
    Ok(())
}
