//! NumPy's validation sets for twenty math functions, under `GPUARRAY_TEST_DATA`, on each backend that is present.
//!
//! It prints the worst error of each function.

use gpuarray::prelude::*;
use gpuarray_tests::optional::{data, device as open};

gpuarray_tests::trials! {
    functions_stay_within_the_bounds in ["cpu", "opencl", "cuda"];
}

fn main() {
    gpuarray_tests::optional::run([trials()])
}

/// NumPy's name, Rust's, and the bound in OpenCL's full-profile table, in the order of [`all_functions`].
const FUNCTIONS: [(&str, &str, u64); 20] = [
    ("exp", "exp", 3),
    ("exp2", "exp2", 3),
    ("expm1", "exp_m1", 3),
    ("log", "ln", 3),
    ("log2", "log2", 3),
    ("log10", "log10", 3),
    ("log1p", "ln_1p", 2),
    ("cbrt", "cbrt", 2),
    ("sin", "sin", 4),
    ("cos", "cos", 4),
    ("tan", "tan", 5),
    ("arcsin", "asin", 4),
    ("arccos", "acos", 4),
    ("arctan", "atan", 5),
    ("sinh", "sinh", 4),
    ("cosh", "cosh", 4),
    ("tanh", "tanh", 5),
    ("arcsinh", "asinh", 4),
    ("arccosh", "acosh", 4),
    ("arctanh", "atanh", 5),
];

#[device]
#[rustfmt::skip]
fn all_functions<T: Float>(x: T) -> [T; 20] {
    [
        x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.log2(), x.log10(), x.ln_1p(), x.cbrt(), x.sin(), x.cos(), x.tan(),
        x.asin(), x.acos(), x.atan(), x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(), x.atanh(),
    ]
}

trait Bits: Float {
    const NUMPY: &str;

    fn from_hex(text: &str) -> Self;

    /// Its place among the floats, so that neighbours differ by 1.
    fn rank(self) -> i64;
}

macro_rules! bits {
    ($($float:ident $unsigned:ident $numpy:literal),*) => {$(
        impl Bits for $float {
            const NUMPY: &str = $numpy;

            fn from_hex(text: &str) -> $float {
                $float::from_bits($unsigned::from_str_radix(text.trim_start_matches("0x"), 16).expect("hexadecimal"))
            }

            fn rank(self) -> i64 {
                let magnitude = self.abs().to_bits() as i64;
                if self < 0.0 { -magnitude } else { magnitude }
            }
        }
    )*};
}
bits!(f32 u32 "np.float32", f64 u64 "np.float64");

/// The floats between the two, where a NaN matches only a NaN, and a zero only the zero of its own sign.
fn distance<T: Bits>(found: T, expected: T) -> u64 {
    let flips_zero = found.is_zero() && expected.is_zero() && found.is_sign_negative() != expected.is_sign_negative();
    match (found.is_nan(), expected.is_nan()) {
        (true, true) => 0,
        (false, false) if !flips_zero => found.rank().abs_diff(expected.rank()),
        _ => u64::MAX,
    }
}

/// The worst error over one file's rows of type `T`, and the number of those rows.
fn worst<T: Bits>(dev: &Device, function: usize, file: &str, failures: &mut Vec<String>) -> (u64, usize) {
    let rows = file.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
    let (inputs, expected): (Vec<T>, Vec<T>) =
        rows.filter(|row| row[0] == T::NUMPY).map(|row| (T::from_hex(row[1]), T::from_hex(row[2]))).unzip();
    let x = GpuArray::from_slice(dev, [inputs.len()], &inputs).unwrap();
    let found = x.map(func!(all_functions)).to_vec().unwrap();
    let (_, name, bound) = FUNCTIONS[function];
    let errors = inputs.iter().zip(found).zip(expected).map(|((x, found), expected)| {
        let (found, error) = (found[function], distance(found[function], expected));
        if error > bound {
            failures.push(format!("{} {name}({x:?}) gave {found:?}, and is {expected:?}", T::NUMPY));
        }
        error
    });
    (errors.max().expect("each file has rows of both types"), inputs.len())
}

fn functions_stay_within_the_bounds(backend: &str) {
    let (folder, dev) = (data("numpy-umath"), open(backend));
    let (mut table, mut failures, mut rows) = (format!("{dev}, worst ulp in f32 and f64\n"), Vec::new(), 0);
    for (function, (numpy, name, _)) in FUNCTIONS.iter().enumerate() {
        let file = std::fs::read_to_string(folder.join(format!("umath-validation-set-{numpy}.csv"))).unwrap();
        let (single, in_single) = worst::<f32>(&dev, function, &file, &mut failures);
        let double = dev.info().has_f64.then(|| worst::<f64>(&dev, function, &file, &mut failures));
        rows += in_single + double.map_or(0, |(_, rows)| rows);
        table += &format!("{name:>8} {single} {}\n", double.map_or("skipped".to_owned(), |(ulp, _)| ulp.to_string()));
    }
    println!("{table}{rows} rows");
    assert!(failures.is_empty(), "{} rows are out of bounds on {dev}:\n{}", failures.len(), failures.join("\n"));
}
