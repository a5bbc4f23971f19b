//! Results that NumPy defines, or computes in a wider type, on each backend. Its side is `support/numpy_numbers.py`.

use std::path::Path;
use std::process::Command;

use gpuarray::Result;
use gpuarray::prelude::*;
use gpuarray_tests::optional::{device as open, need, run};
use gpuarray_tests::python::python;
use tempfile::TempDir;

gpuarray_tests::trials! {
    histograms_have_numpys_counts in ["cpu", "opencl", "cuda"];
    complex_functions_hold_over_the_whole_plane in ["cpu", "opencl", "cuda"];
}

fn main() {
    run([trials()])
}

/// A folder with what the peer writes for `command`.
fn written(command: &str) -> TempDir {
    need("numpy", python(Command::new("python3").args(["-c", "import numpy; assert numpy.__version__ >= '2'"])));
    let (folder, script) = (tempfile::tempdir().unwrap(), include_str!("support/numpy_numbers.py"));
    python(Command::new("python3").args(["-c", script, command]).arg(folder.path())).unwrap();
    folder
}

fn histograms<T: Number>(dev: &Device, folder: &Path, name: &str) -> Result<()> {
    let path = folder.join(format!("{name}.npz"));
    let ranges = GpuArray::<T, 2>::load_npz(dev, &path, "ranges")?.to_vec()?;
    assert!(!ranges.is_empty());
    for (k, range) in ranges.chunks(2).enumerate() {
        let x = GpuArray::<T, 1>::load_npz(dev, &path, &format!("x{k}"))?;
        let counts = GpuArray::<u64, 1>::load_npz(dev, &path, &format!("counts{k}"))?.to_vec()?;
        let found = x.histogram(counts.len(), range[0]..=range[1]).to_vec()?;
        assert!(found == counts, "{} bins of {name} from {} to {}", counts.len(), range[0], range[1]);
    }
    Ok(())
}

fn histograms_have_numpys_counts(backend: &str) -> Result<()> {
    let (dev, folder) = (open(backend), written("histograms"));
    histograms::<u8>(&dev, folder.path(), "uint8")?;
    histograms::<i32>(&dev, folder.path(), "int32")?;
    histograms::<i64>(&dev, folder.path(), "int64")?;
    histograms::<f32>(&dev, folder.path(), "float32")?;
    if dev.info().has_f64 { histograms::<f64>(&dev, folder.path(), "float64") } else { Ok(()) }
}

const FUNCTIONS: [&str; 15] = [
    "exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh",
    "arccosh", "arctanh",
];

/// Whether each part is within the bound of the documentation, or else is the same special value.
fn is_near<T: Float>(found: Complex<T>, exact: Complex<T>) -> bool {
    let finite = |part: T| if part.is_finite() { part.abs() } else { T::zero() };
    let bound = finite(exact.re).max(finite(exact.im)) * T::epsilon() * T::from_f64(32.0) + T::min_positive_value();
    let agrees =
        |found: T, exact: T| found == exact || (found - exact).abs() <= bound || (found.is_nan() && exact.is_nan());
    agrees(found.re, exact.re) && agrees(found.im, exact.im)
}

fn functions<T: Float>(dev: &Device, folder: &Path, name: &str) -> Result<()> {
    let load = |array: &str| GpuArray::<Complex<T>, 1>::load_npz(dev, folder.join(format!("{name}.npz")), array);
    let (z, mut failures) = (load("z")?, Vec::new());
    let points = z.to_vec()?;
    macro_rules! each {
        ($($method:ident)*) => { [$(broadcast!(|z| z.$method(), &z)),*] };
    }
    let found = each!(exp ln sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh);
    let quotients = ("divide", &z / z.slice(s![..;-1]));
    for (function, found) in FUNCTIONS.into_iter().zip(found).chain([quotients]) {
        for (k, (found, exact)) in found.to_vec()?.into_iter().zip(load(function)?.to_vec()?).enumerate() {
            // C99 leaves these signs open, and a quotient that is not finite is only held not to be.
            let is_open = match function {
                "divide" => ![points[k], points[points.len() - 1 - k], exact]
                    .iter()
                    .all(|z| z.re.is_finite() && z.im.is_finite()),
                _ => {
                    (exact.re.is_nan() || exact.im.is_nan())
                        && is_near(
                            Complex::new(found.re.abs(), found.im.abs()),
                            Complex::new(exact.re.abs(), exact.im.abs()),
                        )
                }
            };
            if !is_open && !is_near(found, exact) {
                failures.push(format!("{function}{:?} gave {found:?}, and is {exact:?}", (points[k].re, points[k].im)));
            }
        }
    }
    assert!(
        failures.is_empty(),
        "{} values of {name}:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
    Ok(())
}

fn complex_functions_hold_over_the_whole_plane(backend: &str) -> Result<()> {
    let (dev, folder) = (open(backend), written("functions"));
    need("denormals", dev.info().keeps_denormals.then_some(()).ok_or("the device flushes them"));
    functions::<f32>(&dev, folder.path(), "complex64")?;
    if dev.info().has_f64 { functions::<f64>(&dev, folder.path(), "complex128") } else { Ok(()) }
}
