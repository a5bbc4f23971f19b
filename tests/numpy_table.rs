//! The tables of `docs/numpy.md`: both sides of each row give the result that is written here.

use std::process::Command;

use gpuarray::prelude::*;
use gpuarray::{Csr, Edge, Result, Triangle};

use gpuarray_tests::python::python;

gpuarray_tests::trials! {
    the_tables_have_exactly_the_code_that_is_run_here;
    each_function_of_the_standard_has_a_row_or_a_reason;
    our_side_of_each_row_gives_its_result;
    numpys_side_of_each_row_gives_the_same;
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// Our side of a row, what it gave, and what it should give.
struct Row {
    code: &'static str,
    found: String,
    expected: &'static str,
}

/// The NumPy and gpuarray cells of each row of the tables that have those columns.
fn documented() -> Vec<[String; 2]> {
    let blocks = include_str!("../docs/numpy.md").split("\n\n");
    let rows = blocks.filter(|block| block.starts_with("| NumPy | gpuarray |")).flat_map(|table| table.lines().skip(2));
    rows.map(|row| [1, 3].map(|k| row.split('`').nth(k).expect("a row has two cells of code").replace("\\|", "|")))
        .collect()
}

/// Printed values without their alignment, and with Python's `True` as Rust's `true`.
fn plain(printed: &str) -> String {
    printed.split_whitespace().collect::<Vec<_>>().join(" ").replace("[ ", "[").replace(" ]", "]").to_lowercase()
}

fn rows() -> Result<Vec<Row>> {
    let dev = gpuarray::open_device("cpu")?;
    let a = GpuArray::from_slice(&dev, [2, 3], &[1.0f64, 5.0, 3.0, 4.0, 2.0, 6.0])?;
    let v = GpuArray::from_slice(&dev, [3], &[3.0f64, 1.0, 2.0])?;
    let k = GpuArray::from_slice(&dev, [3], &[2i32, 0, 2])?;
    let (m, w) = (a.matmul(a.t()), v.slice(s![..2]));
    let mut y;

    macro_rules! printed {
        (shows $code:expr) => {
            $code.to_string()
        };
        (debugs $code:expr) => {
            format!("{:?}", $code)
        };
        (writes $code:expr) => {{
            y = a.clone();
            $code;
            y.to_string()
        }};
    }
    macro_rules! rows {
        ($($how:ident $code:expr => $expected:literal;)*) => {
            vec![$(Row { code: stringify!($code), found: printed!($how $code), expected: $expected }),*]
        };
    }
    Ok(rows! {
        shows GpuArray::from_slice(&dev, [2, 2], &[1.0, 2.0, 3.0, 4.0])? => "[[1. 2.] [3. 4.]]";
        shows GpuArray::<f64, 2>::zeros(&dev, [2, 3])? => "[[0. 0. 0.] [0. 0. 0.]]";
        shows GpuArray::full(&dev, [3], 7u8)? => "[7 7 7]";
        shows a.ones_like()? => "[[1. 1. 1.] [1. 1. 1.]]";
        shows GpuArray::<i64, 1>::arange(&dev, 4)? => "[0 1 2 3]";
        shows GpuArray::linspace(&dev, 0.0, 1.0, 5)? => "[0. 0.25 0.5 0.75 1.]";
        shows GpuArray::<f64, 2>::eye(&dev, 2)? => "[[1. 0.] [0. 1.]]";
        shows from_fn!(&dev, [2, 2], |[i, j]| 3 * i + j) => "[[0 1] [3 4]]";
        shows v.slice(s![..2, NewAxis]).broadcast_to([2, 3]) => "[[3. 3. 3.] [1. 1. 1.]]";
        shows a.clone() => "[[1. 5. 3.] [4. 2. 6.]]";

        debugs a.shape() => "[2, 3]";
        shows a.len() => "6";
        debugs a.to_vec()? => "[1.0, 5.0, 3.0, 4.0, 2.0, 6.0]";
        debugs a.slice(s![1, 2]).get()? => "6.0";

        shows 2.0 * &a + &v => "[[5. 11. 8.] [11. 5. 14.]]";
        shows &a * k.cast::<f64>() => "[[2. 0. 6.] [8. 0. 12.]]";
        shows k.cast::<f64>() / 2.0 => "[1. 0. 1.]";
        shows (-&k).div_euclid(2) => "[-1 0 -1]";
        shows (-&k).rem_euclid(3) => "[1 0 1]";
        shows a.powi(2) => "[[1. 25. 9.] [16. 4. 36.]]";
        shows v.ln() => "[1.09861229 0. 0.69314718]";
        shows (&a / 2.0).round_ties_even() => "[[0. 2. 2.] [2. 1. 3.]]";
        shows a.maximum(&v) => "[[3. 5. 3.] [4. 2. 6.]]";
        shows a.clamp(2.0, 4.0) => "[[2. 4. 3.] [4. 2. 4.]]";
        shows a.greater(1.0) & a.not_equal(4.0) => "[[false true true] [false true true]]";
        shows a.greater(2.0).select(&a, 0.0) => "[[0. 5. 3.] [4. 0. 6.]]";
        shows broadcast!(|x, y| if x > y { x } else { -y }, &a, &v) => "[[-3. 5. 3.] [4. 2. 6.]]";

        shows a.slice(s![1.., ..-1]) => "[[4. 2.]]";
        shows a.slice(s![.., 0]) => "[1. 4.]";
        shows a.slice_axis(1, 1..) => "[[5. 3.] [2. 6.]]";
        shows a.slice(s![.., ..;2]) => "[[1. 3.] [4. 6.]]";
        shows v.slice(s![1..3;-1]) => "[2. 1.]";
        shows v.insert_axis(1) => "[[3.] [1.] [2.]]";
        shows a.t() => "[[1. 4.] [5. 2.] [3. 6.]]";
        shows a.permute([1, 0]) => "[[1. 4.] [5. 2.] [3. 6.]]";
        shows a.reshape([a.len() / 2, 2]) => "[[1. 5.] [3. 4.] [2. 6.]]";
        shows a.flatten() => "[1. 5. 3. 4. 2. 6.]";
        shows v.broadcast_to([2, 3]) => "[[3. 1. 2.] [3. 1. 2.]]";
        shows a.roll(1, 1) => "[[3. 1. 5.] [6. 4. 2.]]";
        shows a.take(1, &k) => "[[3. 1. 3.] [6. 4. 6.]]";
        shows a.compress(a.greater(2.0))? => "[5. 3. 4. 6.]";
        shows gpuarray::concatenate(1, [&a, &a]) => "[[1. 5. 3. 1. 5. 3.] [4. 2. 6. 4. 2. 6.]]";
        shows gpuarray::stack(0, [&v, &v]) => "[[3. 1. 2.] [3. 1. 2.]]";
        shows a.slice(s![..1, ..]).squeeze(0) => "[1. 5. 3.]";
        shows a.flip(1) => "[[3. 5. 1.] [6. 2. 4.]]";
        shows a.swap_axes(0, 1) => "[[1. 4.] [5. 2.] [3. 6.]]";
        shows v.tile([2]) => "[3. 1. 2. 3. 1. 2.]";
        shows v.repeat(0, 2) => "[3. 3. 1. 1. 2. 2.]";
        shows v.take(0, k.cumsum(0).searchsorted_right(GpuArray::<i64, 1>::arange(&dev, 4)?)) => "[3. 3. 2. 2.]";
        shows a.diagonal(1) => "[5. 6.]";
        shows a.tril(0) => "[[1. 0. 0.] [4. 2. 0.]]";
        shows a.triu(1) => "[[0. 5. 3.] [0. 0. 6.]]";
        shows a.take_along_axis(0, a.argsort(0)) => "[[1. 2. 3.] [4. 5. 6.]]";
        shows v.diff(0) => "[-2. 1.]";
        shows k.reinterpret::<u8>() => "[2 0 0 0 0 0 0 0 2 0 0 0]";

        shows v.pad([(1, 1)], Edge::Constant(0.0)) => "[0. 3. 1. 2. 0.]";
        shows v.windows(0, 2) => "[[3. 1.] [1. 2.]]";
        shows a.correlate(v.insert_axis(0), Edge::Symmetric) => "[[14. 14. 24.] [20. 26. 24.]]";
        shows v.convolve(&v, Edge::Wrap) => "[10. 13. 13.]";
        shows v.pad([(1, 1)], Edge::Symmetric).windows(0, 3).median_axis(1) => "[3. 2. 2.]";

        writes y.assign(&y + &v)? => "[[4. 6. 5.] [7. 3. 8.]]";
        writes y.assign_slice(s![.., 1..], 0.0)? => "[[1. 0. 0.] [4. 0. 0.]]";
        writes y.assign(y.greater(2.0).select(0.0, &y))? => "[[1. 0. 0.] [0. 2. 0.]]";
        writes y.scatter(1, &k, &a)? => "[[5. 5. 3.] [2. 2. 6.]]";
        writes y.scatter_add(1, &k, &a)? => "[[6. 5. 7.] [6. 2. 16.]]";
        writes mapidx!([2], |[i], y| y[[i, i]] = 0.0, &mut y)? => "[[0. 5. 3.] [4. 0. 6.]]";

        shows a.sum() => "21.0";
        shows a.product_axis(0) => "[4. 10. 18.]";
        shows a.max_keep(1) => "[[5.] [6.]]";
        shows a.sum_axes([0, 1]) => "21.0";
        shows a.var_axis(0, 1.0) => "[4.5 4.5 4.5]";
        shows k.cast::<f64>().mean() => "1.3333333333333333";
        shows a.argmax_axis(1) => "[1 2]";
        shows a.median_axis(0) => "[2.5 3.5 4.5]";
        shows a.quantile(0.25) => "2.25";
        shows a.nanmean() => "3.5";
        shows a.cov(1.0) => "[[4. -2.] [-2. 4.]]";
        shows a.corrcoef() => "[[1. -0.5] [-0.5 1.]]";
        shows (&v - 2.0).abs().less_equal(1e-8 + 1e-5 * 2.0) => "[false false true]";
        shows a.greater(5.0).any() => "true";
        shows a.greater(2.0).count_true() => "4";
        shows k.reduce(0, func!(|p, q| p | q)) => "2";
        shows mapreduce!(|x, y| (x - y).abs(), |p, q| p + q, 0.0, &a, &v) => "13.0";

        shows a.flatten().cumsum(0) => "[1. 6. 9. 13. 15. 21.]";
        shows v.scan(0, func!(|p, q| p.max(q))) => "[3. 3. 3.]";
        shows a.sort(1) => "[[1. 3. 5.] [2. 4. 6.]]";
        shows k.argsort(0) => "[1 0 2]";
        shows v.top_k(0, 2).0 => "[3. 2.]";
        shows v.sort(0).searchsorted(&a) => "[[0 3 2] [3 1 3]]";
        shows v.sort(0).searchsorted_right(&a) => "[[1 3 3] [3 2 3]]";
        shows broadcast!(|first, then| (first, then), &k, &v).argsort(0) => "[1 2 0]";
        shows a.isin(&v) => "[[true false true] [false true false]]";
        shows (&a / 2.0).interp(v.sort(0), &v) => "[[3. 1.5 2.] [1. 3. 2.]]";
        shows k.unique()? => "[0 2]";
        shows k.unique_counts()?.1 => "[1 2]";
        shows k.unique_inverse()?.1 => "[1 0 1]";
        shows a.greater(2.0).nonzero()? => "[1 2 3 5]";
        shows k.bincount(4) => "[1 0 2 0]";
        shows k.bincount_weighted(4, &v) => "[1. 0. 5. 0.]";
        shows a.histogram(3, 0.0..=6.0) => "[1 2 3]";
        shows a.histogram_weighted(3, 0.0..=6.0, &a) => "[1. 5. 15.]";
        shows v.segment_sum(GpuArray::from_slice(&dev, [3], &[0, 2, 3])?) => "[4. 2.]";

        shows a.matmul(a.t()) => "[[35. 32.] [32. 56.]]";
        shows v.dot(&v) => "14.0";
        shows v.insert_axis(1) * &v => "[[9. 3. 6.] [3. 1. 2.] [6. 2. 4.]]";
        shows (&a * &a).sum_axis(1) => "[35. 56.]";
        shows a.tensordot(&a, [0], [0]) => "[[17. 13. 27.] [13. 29. 27.] [27. 27. 45.]]";
        shows v.dot(&v).sqrt() => "3.7416573867739413";
        shows Csr::from_coo([2, 3], &k / 2, &k, &v)?.matmul(&v) => "[3. 10.]";
        shows a.fft(0).re() => "[[5. 7. 9.] [-3. 3. -3.]]";
        shows a.rfft(0).norm() => "[[5. 7. 9.] [3. 3. 3.]]";
        shows a.rfft(0).irfft(0, 2) => "[[1. 5. 3.] [4. 2. 6.]]";
        shows a.fftn().re() => "[[21. -3. -3.] [-3. -3. -3.]]";
        shows a.rfftn().irfftn(3) => "[[1. 5. 3.] [4. 2. 6.]]";
        shows v.fftshift() => "[2. 3. 1.]";
        shows GpuArray::<f64, 1>::fftfreq(&dev, 4, 0.5)? => "[0. 0.5 -1. -0.5]";

        shows m.solve(&w) => "[0.14529915 -0.06517094]";
        shows m.solve_triangular(&w, Triangle::Upper) => "[0.06938776 0.01785714]";
        shows a.lstsq(&w) => "[-0.11538462 0.59615385 0.04487179]";
        shows m.inv() => "[[0.05982906 -0.03418803] [-0.03418803 0.03739316]]";
        shows a.pinv() => "[[-0.07692308 0.11538462] [0.23076923 -0.09615385] [-0.02564103 0.12179487]]";
        shows m.det().round() => "936.0";
        shows m.insert_axis(0).slogdet().1 => "[6.84161548]";
        shows m.cholesky() => "[[5.91607978 0.] [5.40898723 5.17134964]]";
        shows a.qr().1 => "[[-4.12310563 -3.15296313 -6.54846188] [0. -4.36564125 -1.45521375]]";
        shows m.eigh().1.abs() => "[[0.8098674 0.58661298] [0.58661298 0.8098674]]";
        shows m.eigvalsh() => "[11.82137176 79.17862824]";
        shows a.svd().2.abs() => "[[0.42998208 0.51165186 0.74386006] [0.44691252 0.83651111 0.31704632]]";
        shows a.svdvals() => "[8.89823737 3.43822218]";
        shows a.matrix_rank() => "2";
        shows m.matrix_power(2) => "[[2249. 2912.] [2912. 4160.]]";
        shows m.trace() => "91.0";
        shows a.powi(2).sum_axis(1).sqrt() => "[5.91607978 7.48331477]";
        shows a.insert_axis(0).svdvals().max_axis(1) => "[8.89823737]";
        shows a.roll(1, -1) * v.roll(0, 1) - a.roll(1, 1) * v.roll(0, -1) => "[[7. 7. -14.] [-2. 10. -2.]]";

        shows GpuArray::from_slice(&dev, [2], &[1, 2])? => "[1 2]";
        shows GpuArray::<f64, 1>::ones(&dev, [2])? => "[1. 1.]";
        shows v.zeros_like()? => "[0. 0. 0.]";
        shows GpuArray::full(&dev, v.shape(), 7.0)? => "[7. 7. 7.]";
        shows v.cast::<i8>() => "[3 1 2]";
        debugs f64::EPSILON => "2.220446049250313e-16";
        shows i8::MAX => "127";
        shows v.broadcast_to(a.shape()) => "[[3. 1. 2.] [3. 1. 2.]]";
        debugs (&a + &v).try_shape()? => "[2, 3]";
        shows gpuarray::concatenate(0, [&v, &v]) => "[3. 1. 2. 3. 1. 2.]";
        shows v.insert_axis(0) => "[[3. 1. 2.]]";
        shows a.permute([1, 0]) => "[[1. 4.] [5. 2.] [3. 6.]]";
        shows a.insert_axis(0).permute([1, 2, 0]) => "[[[1.] [5.] [3.]] [[4.] [2.] [6.]]]";
        shows a.insert_axis(0).swap_axes(1, 2) => "[[[1. 4.] [5. 2.] [3. 6.]]]";
        shows a.slice(s![1, ..]) => "[4. 2. 6.]";
        shows v.take(0, &k) => "[2. 3. 2.]";
        shows &a + &v => "[[4. 6. 5.] [7. 3. 8.]]";
        shows &a - &v => "[[-2. 4. 1.] [1. 1. 4.]]";
        shows &a * &v => "[[3. 5. 6.] [12. 2. 12.]]";
        shows &a / &v => "[[0.33333333 5. 1.5] [1.33333333 2. 3.]]";
        shows (&a / -2.0).floor() => "[[-1. -3. -2.] [-2. -1. -3.]]";
        shows -(-&k).rem_euclid(3) => "[-1 0 -1]";
        shows -&v => "[-3. -1. -2.]";
        shows &v => "[3. 1. 2.]";
        shows v.recip() => "[0.33333333 1. 0.5]";
        shows v.powi(2) => "[9. 1. 4.]";
        shows a.powf(&v) => "[[1. 5. 9.] [64. 2. 36.]]";
        shows broadcast!(|x| if x == 0.0 { x } else { x.signum() }, &v - 2.0) => "[1. -1. 0.]";
        shows (&v - 2.0).is_sign_negative() => "[false true false]";
        shows a.copysign(&v - 2.0) => "[[1. -5. 3.] [4. -2. 6.]]";
        shows broadcast!(|x| if x < 2.0 { x.next_up() } else { x.next_down().max(2.0) }, &v) - &v => "[-4.44089210e-16 2.22044605e-16 0.00000000e+00]";
        shows a.minimum(&v) => "[[1. 1. 2.] [3. 1. 2.]]";
        shows (&v / 2.0).floor() => "[1. 0. 1.]";
        shows (&v / 2.0).ceil() => "[2. 1. 1.]";
        shows (&v / 2.0).trunc() => "[1. 0. 1.]";
        shows v.sqrt() => "[1.73205081 1. 1.41421356]";
        shows v.exp() => "[20.08553692 2.71828183 7.3890561]";
        shows v.log2() => "[1.5849625 0. 1.]";
        shows v.log10() => "[0.47712125 0. 0.30103]";
        shows v.sin() => "[0.14112001 0.84147098 0.90929743]";
        shows v.cos() => "[-0.9899925 0.54030231 -0.41614684]";
        shows v.tan() => "[-0.14254654 1.55740772 -2.18503986]";
        shows v.atan() => "[1.24904577 0.78539816 1.10714872]";
        shows v.sinh() => "[10.01787493 1.17520119 3.62686041]";
        shows v.cosh() => "[10.067662 1.54308063 3.76219569]";
        shows v.tanh() => "[0.99505475 0.76159416 0.96402758]";
        shows v.asinh() => "[1.81844646 0.88137359 1.44363548]";
        shows v.acosh() => "[1.76274717 0. 1.3169579]";
        shows (&v / 4.0).asin() => "[0.84806208 0.25268026 0.52359878]";
        shows (&v / 4.0).acos() => "[0.72273425 1.31811607 1.04719755]";
        shows (&v / 4.0).atanh() => "[0.97295507 0.25541281 0.54930614]";
        shows v.exp_m1() => "[19.08553692 1.71828183 6.3890561]";
        shows v.ln_1p() => "[1.38629436 0.69314718 1.09861229]";
        shows v.logaddexp(1.0) => "[3.12692801 1.69314718 2.31326169]";
        shows v.atan2(1.0) => "[1.24904577 0.78539816 1.10714872]";
        shows v.hypot(4.0) => "[5. 4.12310563 4.47213595]";
        shows v.is_finite() => "[true true true]";
        shows v.is_infinite() => "[false false false]";
        shows v.is_nan() => "[false false false]";
        shows (v.cast::<Complex<f64>>() + Complex::i()).re() => "[3. 1. 2.]";
        shows (v.cast::<Complex<f64>>() + Complex::i()).conj().im() => "[-1. -1. -1.]";
        shows v.equal(2.0) => "[false false true]";
        shows v.not_equal(2.0) => "[true true false]";
        shows v.less(2.0) => "[false true false]";
        shows v.less_equal(2.0) => "[false true true]";
        shows v.greater(2.0) => "[true false false]";
        shows v.greater_equal(2.0) => "[true false true]";
        shows v.greater(2.0) & k.greater(0) => "[true false false]";
        shows v.greater(2.0) | k.greater(0) => "[true false true]";
        shows v.greater(2.0) ^ k.greater(0) => "[false false true]";
        shows !v.greater(2.0) => "[false true true]";
        shows &k & 3 => "[2 0 2]";
        shows &k | 1 => "[3 1 3]";
        shows &k ^ 3 => "[1 3 1]";
        shows !&k => "[-3 -1 -3]";
        shows &k << 2 => "[8 0 8]";
        shows &k >> 1 => "[1 0 1]";
        shows a.min() => "1.0";
        shows v.std(1.0) => "1.0";
        shows v.greater(1.0).all() => "false";
        shows a.argmin() => "0";
        shows a.greater(2.0).nonzero()? % 3 => "[1 2 0 2]";
        shows v.cumsum(0).pad([(1, 0)], Edge::Constant(0.0)) => "[0. 3. 4. 6.]";
        shows v.cumprod(0) => "[3. 3. 6.]";
        shows k.unique()? => "[0 2]";
        shows k.argsort(0).take(0, k.sort(0).searchsorted(k.unique()?)) => "[1 0]";
        shows a.matmul(&v) => "[14. 26.]";
        shows (&a * &v).sum_axis(1) => "[14. 26.]";
        shows v.ifft(0).re() => "[2. 0.5 0.5]";
        shows a.ifftn().re() => "[[3.5 -0.5 -0.5] [-0.5 -0.5 -0.5]]";
        shows v.cast::<Complex<f64>>().conj().irfft(0, 4) * 4.0 => "[7. 1. 3. 1.]";
        shows v.rfft(0).conj().unscale(3.0).re() => "[2. 0.5]";
        shows v.ifftshift() => "[1. 2. 3.]";
        shows GpuArray::<f64, 1>::rfftfreq(&dev, 4, 1.0)? => "[0. 0.25 0.5]";
    })
}

fn the_tables_have_exactly_the_code_that_is_run_here() -> Result<()> {
    let (documented, rows) = (documented(), rows()?);
    let tokens = |code: &str| code.split_whitespace().collect::<String>();
    for ([_, ours], row) in documented.iter().zip(&rows) {
        assert_eq!(tokens(ours), tokens(row.code));
    }
    assert_eq!(documented.len(), rows.len());
    Ok(())
}

/// The functions of the Python array API standard, 2025.12, and then those that its `linalg` extension adds. Those of `fft` are among the first.
const STANDARD: &str = "
    __array_namespace_info__ abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan
    atan2 atanh bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    broadcast_arrays broadcast_shapes broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
    cumulative_prod cumulative_sum diff divide empty empty_like equal exp expand_dims expm1 eye fft fftfreq fftn
    fftshift finfo flip floor floor_divide from_dlpack full full_like greater greater_equal hfft hypot ifft ifftn
    ifftshift ihfft iinfo imag irfft irfftn isdtype isfinite isin isinf isnan less less_equal linspace log log10
    log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul matrix_transpose max maximum mean
    meshgrid min minimum moveaxis multiply negative nextafter nonzero not_equal ones ones_like permute_dims positive
    pow prod real reciprocal remainder repeat reshape result_type rfft rfftfreq rfftn roll round searchsorted sign
    signbit sin sinh sort sqrt square squeeze stack std subtract sum take take_along_axis tan tanh tensordot tile
    tril triu trunc unique_all unique_counts unique_inverse unique_values unstack var vecdot where zeros zeros_like
    cholesky cross det diagonal eig eigh eigvals eigvalsh inv matrix_norm matrix_power matrix_rank outer pinv qr slogdet solve
    svd svdvals trace vector_norm
";

fn each_function_of_the_standard_has_a_row_or_a_reason() {
    let (rows, page) = (documented(), include_str!("../docs/numpy.md"));
    let reasons = page.split("\n\n").find(|block| block.starts_with("| In the standard |")).unwrap();
    let has_row = |name| rows.iter().any(|[theirs, _]| theirs.contains(&format!(".{name}(")));
    let has_reason = |name| reasons.lines().any(|row| row.split('|').nth(1).unwrap().contains(&format!("`{name}`")));
    let missing: Vec<_> = STANDARD.split_whitespace().filter(|&name| !has_row(name) && !has_reason(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

fn our_side_of_each_row_gives_its_result() -> Result<()> {
    for row in rows()? {
        assert_eq!(plain(&row.found), row.expected, "{}", row.code);
    }
    Ok(())
}

/// Prints the value of each argument on a line, or `y` if it has none.
const IN_NUMPY: &str = "
import sys
import numpy as np
from scipy import linalg, ndimage, sparse
a, v, k = np.array([[1., 5., 3.], [4., 2., 6.]]), np.array([3., 1., 2.]), np.array([2, 0, 2], np.int32)
m, w = a @ a.T, v[:2]
for code in sys.argv[1:]:
    y = a.copy()
    try:
        value = eval(code)
    except SyntaxError:
        value = exec(code)
    print(*str(y if value is None else value).split())
";

fn numpys_side_of_each_row_gives_the_same() -> Result<()> {
    let found = python(Command::new("python3").args(["-c", "import scipy"]));
    gpuarray_tests::optional::need("scipy", found);
    let theirs = documented().into_iter().map(|[theirs, _]| theirs);
    let printed = python(Command::new("python3").args(["-c", IN_NUMPY]).args(theirs)).unwrap();
    let rows = rows()?;
    assert_eq!(printed.lines().count(), rows.len());
    for (line, row) in printed.lines().zip(rows) {
        assert_eq!(plain(line), row.expected, "beside {}", row.code);
    }
    Ok(())
}
