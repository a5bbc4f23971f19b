//! The tables of `docs/numpy.md`: both sides of each row give the result that is written here.

use std::process::Command;

use gpuarray::Result;
use gpuarray::prelude::*;

use gpuarray_tests::python::python;

gpuarray_tests::trials! {
    the_tables_have_exactly_the_code_that_is_run_here;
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
        shows k.reinterpret::<u8>() => "[2 0 0 0 0 0 0 0 2 0 0 0]";

        writes y.assign(&y + &v)? => "[[4. 6. 5.] [7. 3. 8.]]";
        writes y.assign_slice(s![.., 1..], 0.0)? => "[[1. 0. 0.] [4. 0. 0.]]";
        writes y.assign(y.greater(2.0).select(0.0, &y))? => "[[1. 0. 0.] [0. 2. 0.]]";
        writes y.scatter(1, &k, &a)? => "[[5. 5. 3.] [2. 2. 6.]]";
        writes y.scatter_add(1, &k, &a)? => "[[6. 5. 7.] [6. 2. 16.]]";
        writes mapidx!([2], |[i], y| y[[i, i]] = 0.0, &mut y)? => "[[0. 5. 3.] [4. 0. 6.]]";

        shows a.sum() => "21.0";
        shows a.product_axis(0) => "[4. 10. 18.]";
        shows a.max_keep(1) => "[[5.] [6.]]";
        shows a.sum_axis(1).sum_axis(0) => "21.0";
        shows a.var_axis(0, 1.0) => "[4.5 4.5 4.5]";
        shows k.cast::<f64>().mean() => "1.3333333333333333";
        shows a.argmax_axis(1) => "[1 2]";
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
        shows k.unique()? => "[0 2]";
        shows a.greater(2.0).nonzero()? => "[1 2 3 5]";
        shows k.bincount(4) => "[1 0 2 0]";
        shows k.bincount_weighted(4, &v) => "[1. 0. 5. 0.]";
        shows a.histogram(3, 0.0..=6.0) => "[1 2 3]";

        shows a.matmul(a.t()) => "[[35. 32.] [32. 56.]]";
        shows v.dot(&v) => "14.0";
        shows a.fft(0).re() => "[[5. 7. 9.] [-3. 3. -3.]]";
        shows a.rfft(0).norm() => "[[5. 7. 9.] [3. 3. 3.]]";
        shows a.rfft(0).irfft(0, 2) => "[[1. 5. 3.] [4. 2. 6.]]";

        shows gpuarray::concatenate(0, [&v, &v].map(|row| row.insert_axis(0))) => "[[3. 1. 2.] [3. 1. 2.]]";
        shows v.broadcast_to([2, 3]).flatten() => "[3. 1. 2. 3. 1. 2.]";
        shows v.insert_axis(1).broadcast_to([3, 2]).flatten() => "[3. 3. 1. 1. 2. 2.]";
        shows from_fn!(&dev, [5], |[i]| if i >= 1 && i <= 3 { v[i - 1] } else { 0.0 }) => "[0. 3. 1. 2. 0.]";
        shows v.diff(0) => "[-2. 1.]";
        shows from_fn!(&dev, [2], |[i]| a[[i, i]]) => "[1. 2.]";
        shows v.insert_axis(1) * &v => "[[9. 3. 6.] [3. 1. 2.] [6. 2. 4.]]";
        shows (&a * &a).sum_axis(1) => "[35. 56.]";
        shows v.dot(&v).sqrt() => "3.7416573867739413";
        shows a.is_nan().select(0.0, &a).sum() => "21.0";
        shows v.sort(0).slice(s![v.len() / 2]) => "2.0";
        shows (&v - 2.0).abs().less_equal(1e-8 + 1e-5 * 2.0) => "[false false true]";
        shows a.slice(s![.., ..2]).fft(1).fft(0).re() => "[[12. -2.] [0. -6.]]";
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
a, v, k = np.array([[1., 5., 3.], [4., 2., 6.]]), np.array([3., 1., 2.]), np.array([2, 0, 2], np.int32)
for code in sys.argv[1:]:
    y = a.copy()
    try:
        value = eval(code)
    except SyntaxError:
        value = exec(code)
    print(*str(y if value is None else value).split())
";

fn numpys_side_of_each_row_gives_the_same() -> Result<()> {
    let found = python(Command::new("python3").args(["-c", "import numpy"]));
    gpuarray_tests::optional::need("numpy", found);
    let theirs = documented().into_iter().map(|[theirs, _]| theirs);
    let printed = python(Command::new("python3").args(["-c", IN_NUMPY]).args(theirs)).unwrap();
    let rows = rows()?;
    assert_eq!(printed.lines().count(), rows.len());
    for (line, row) in printed.lines().zip(rows) {
        assert_eq!(plain(line), row.expected, "beside {}", row.code);
    }
    Ok(())
}
