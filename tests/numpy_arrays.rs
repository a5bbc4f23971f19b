//! Array calls beside NumPy and SciPy, on seeded random inputs. Their side is `support/numpy_arrays.py`.

use std::process::Command;

use gpuarray::prelude::*;
use gpuarray::{Csr, Edge, NpzReader, Result, Triangle};
use gpuarray_tests::optional::{device as open, need, run, sample};
use gpuarray_tests::python::python;

gpuarray_tests::trials! {
    each_call_gives_what_numpy_or_scipy_does in ["cpu", "opencl", "cuda"];
}

fn main() {
    run([trials()])
}

const TRIALS: usize = 10;

struct Inputs {
    x: GpuArray<f64, 3>,
    /// `x` with some NaNs, and with an imaginary part.
    holes: GpuArray<f64, 3>,
    z: GpuArray<Complex<f64>, 3>,
    w: GpuArray<f64, 3>,
    pads: [(usize, usize); 3],
    q: f64,
    xs: GpuArray<f64, 1>,
    ys: GpuArray<f64, 1>,
    ends: GpuArray<i64, 1>,
    a: Csr<f64>,
    /// Two well-conditioned matrices, and three tall ones: ill-conditioned, of low rank with repeated values, and huge.
    square: GpuArray<Complex<f64>, 3>,
    hard: GpuArray<f64, 3>,
}

impl Inputs {
    fn load(dev: &Device, file: &NpzReader) -> Result<Inputs> {
        let (x, pads) = (file.load::<f64, 3>(dev, "x")?, file.load_cast::<usize, 2>(dev, "pads")?.to_vec()?);
        let [rows, columns] = ["rows", "columns"].map(|name| file.load::<i64, 1>(dev, name));
        Ok(Inputs {
            holes: file.load(dev, "holes")?,
            z: file.load(dev, "z")?,
            w: file.load(dev, "w")?,
            pads: [0, 2, 4].map(|k| (pads[k], pads[k + 1])),
            q: file.load::<f64, 0>(dev, "q")?.get()?,
            xs: file.load(dev, "xs")?,
            ys: file.load(dev, "ys")?,
            ends: file.load(dev, "ends")?,
            square: file.load(dev, "square")?,
            hard: file.load(dev, "hard")?,
            a: Csr::from_coo([7, 30], rows?, columns?, x.flatten())?,
            x,
        })
    }
}

/// A result's shape and elements.
type Values = (Vec<usize>, Vec<f64>);
type Call = fn(&Inputs) -> Result<Values>;

fn values<const N: usize>(result: Expr<f64, N>) -> Result<Values> {
    Ok((result.try_shape()?.to_vec(), result.to_vec()?))
}

macro_rules! calls {
    ($inputs:pat, $($theirs:literal => $ours:expr;)*) => {
        vec![$(($theirs, (|#[allow(unused_variables)] $inputs| values($ours.cast::<f64>())) as Call)),*]
    };
}

fn calls() -> Vec<(&'static str, Call)> {
    calls! {
        &Inputs { ref x, ref holes, ref z, ref w, pads, q, ref xs, ref ys, ref ends, ref a, ref square, ref hard },
        "np.stack([x, holes], 2)" => gpuarray::stack(2, [x, holes]);
        "np.flip(x, 1).swapaxes(0, 2)" => x.flip(1).swap_axes(0, 2);
        "np.tile(x, (2, 1, 3))" => x.tile([2, 1, 3]);
        "np.repeat(x, pads[0, 0], 1)" => x.repeat(1, pads[0].0);
        "np.diagonal(x, -1, 1, 2)" => x.diagonal(-1);
        "np.tril(holes, 1)" => holes.tril(1);
        "np.triu(holes, -2)" => holes.triu(-2);
        "np.take_along_axis(x, holes.argsort(2, kind='stable'), 2)" => x.take_along_axis(2, holes.argsort(2));
        "np.pad(x, pads, constant_values=7)" => x.pad(pads, Edge::Constant(7.0));
        "np.pad(x, pads, 'edge')" => x.pad(pads, Edge::Nearest);
        "np.pad(x, pads, 'reflect')" => x.pad(pads, Edge::Reflect);
        "np.pad(x, pads, 'symmetric')" => x.pad(pads, Edge::Symmetric);
        "np.pad(x, pads, 'wrap')" => x.pad(pads, Edge::Wrap);
        "np.lib.stride_tricks.sliding_window_view(x, 3, 1)" => x.windows(1, 3);
        "ndimage.correlate(holes, w, mode='constant', cval=7)" => holes.correlate(w, Edge::Constant(7.0));
        "ndimage.correlate(x, w, mode='mirror')" => x.correlate(w, Edge::Reflect);
        "ndimage.correlate(z, w * (1 + 2j), mode='wrap')" =>
            z.correlate(w.cast::<Complex<f64>>() * Complex::new(1.0, 2.0), Edge::Wrap).reinterpret::<f64>();
        "ndimage.convolve(x, w, mode='reflect')" => x.convolve(w, Edge::Symmetric);
        "ndimage.convolve(x, w, mode='nearest')" => x.convolve(w, Edge::Nearest);
        "ndimage.median_filter(x, (1, 1, 5))" => x.pad([(0, 0), (0, 0), (2, 2)], Edge::Symmetric).windows(2, 5).median_axis(3);
        "x.sum((0, 2))" => x.sum_axes([0, 2]);
        "holes.max((0, 1))" => holes.max_axes([0, 1]);
        "x.std((1, 2), ddof=1)" => x.std_axes([1, 2], 1.0);
        "np.nansum(holes, 1)" => holes.nansum_axis(1);
        "np.nanmean(holes, 2)" => holes.nanmean_axis(2);
        "np.nanvar(holes, 0, ddof=1)" => holes.nanvar_axis(0, 1.0);
        "np.nanmin(holes, 1)" => holes.nanmin_axis(1);
        "np.nanmax(holes)" => holes.nanmax();
        "np.median(x)" => x.median();
        "np.median(holes, 0)" => holes.median_axis(0);
        "np.quantile(holes, q, 2)" => holes.quantile_axis(2, q);
        "np.quantile(x, q, 2)" => x.quantile_axis(2, q);
        "np.cov(w.reshape(len(w), -1).repeat(2, 0))" => w.reshape([w.shape()[0], w.len() / w.shape()[0]]).repeat(0, 2).cov(1.0);
        "np.corrcoef(xs, ys)" => gpuarray::stack(0, [xs, ys]).corrcoef();
        "np.tensordot(x, x.T, ([2, 0], [0, 2]))" => x.tensordot(x.permute([2, 1, 0]), [2, 0], [0, 2]);
        "[x.ravel()[i:j].sum() for i, j in zip(ends, ends[1:])]" => x.flatten().segment_sum(ends);
        "np.unique_counts(x).counts" => x.unique_counts()?.1;
        "np.unique_inverse(x).inverse_indices" => x.unique_inverse()?.1;
        "np.isin(holes, xs)" => holes.isin(xs);
        "np.searchsorted(xs, holes, 'right')" => xs.searchsorted_right(holes);
        "np.interp(holes, xs, ys)" => holes.interp(xs, ys);
        "np.histogram(x, 7, (-5, 9), weights=z.imag)[0]" => x.histogram_weighted(7, -5.0..=9.0, z.im());
        "np.lexsort((holes, x // 8))" => broadcast!(|x, hole| ((x / 8.0).floor(), hole), x, holes).argsort(2);
        "a @ ys" => a.matmul(ys);
        "a.T @ np.outer(ys[:7], xs)" => a.transpose()?.matmul(ys.slice(s![..7, NewAxis]) * xs);
        "a.toarray()" => a.to_dense()?;
        "np.linalg.solve(square, square.real)" => square.solve(square.re().cast()).reinterpret::<f64>();
        "[linalg.solve_triangular(np.triu(s.real) + 99 * np.eye(n), s.imag) for s in square]" =>
            (square.re() + GpuArray::<f64, 2>::eye(x.device(), square.shape()[1])? * 99.0).solve_triangular(square.im(), Triangle::Upper);
        "np.linalg.matrix_power(square, -3)" => square.matrix_power(-3).reinterpret::<f64>();
        "np.linalg.det(square)" => square.det().reinterpret::<f64>();
        "np.linalg.slogdet(square).sign" => square.slogdet().0.reinterpret::<f64>();
        "np.linalg.slogdet(1e200 * square.real).logabsdet" => (1e200 * square.re()).slogdet().1;
        "np.linalg.trace(holes)" => holes.trace();
        "np.linalg.cholesky(square @ square.conj().mT)" => square.matmul(square.conj().swap_axes(1, 2)).cholesky().reinterpret::<f64>();
        "np.linalg.qr(square).Q" => square.qr().0.reinterpret::<f64>();
        "np.linalg.qr(hard[2].T).R" => hard.slice(s![2, .., ..]).t().qr().1;
        "np.linalg.eigvalsh(square)" => square.eigvalsh();
        "np.linalg.eigvalsh(hard[:2] @ hard[:2].mT)" => hard.slice(s![..2, .., ..]).matmul(hard.slice(s![..2, .., ..]).swap_axes(1, 2)).eigh().0;
        "np.linalg.svdvals(hard[:2])" => hard.slice(s![..2, .., ..]).svdvals();
        "np.linalg.svd(hard[2].T).S" => hard.slice(s![2, .., ..]).t().svd().1;
        "np.linalg.matrix_rank(hard[1:])" => hard.slice(s![1.., .., ..]).matrix_rank();
        "np.linalg.pinv(hard[1], rtol=None)" => hard.slice(s![1, .., ..]).pinv();
        "np.linalg.lstsq(hard[1], hard[2])[0]" => hard.slice(s![1, .., ..]).lstsq(hard.slice(s![2, .., ..]));
        "np.linalg.lstsq(hard[2].T, square[0].imag)[0]" => hard.slice(s![2, .., ..]).t().lstsq(square.im().slice(s![0, .., ..]));
        "np.logaddexp(100 * holes, 99 * x)" => (100.0 * holes).logaddexp(99.0 * x);
        "np.log(z) * np.tanh(z) + np.sqrt(z) ** 3" => (z.ln() * z.tanh() + z.sqrt().powi(3)).reinterpret::<f64>();
        "np.fft.fftn(x)" => x.fftn().reinterpret::<f64>();
        "np.fft.ifftn(z)" => z.ifftn().reinterpret::<f64>();
        "np.fft.rfftn(x)" => x.rfftn().reinterpret::<f64>();
        "np.fft.irfftn(z, (*z.shape[:2], 5), (0, 1, 2))" => z.irfftn(5);
        "np.fft.fftshift(x)" => x.fftshift();
        "np.fft.ifftshift(x)" => x.ifftshift();
        "np.fft.fftfreq(pads[0, 0] + 1, q)" => GpuArray::<f64, 1>::fftfreq(x.device(), pads[0].0 + 1, q)?;
        "np.fft.rfftfreq(pads[0, 0] + 1, q)" => GpuArray::<f64, 1>::rfftfreq(x.device(), pads[0].0 + 1, q)?;
    }
}

fn expected(dev: &Device, file: &NpzReader, name: &str) -> Result<Values> {
    let shape = file.header(name)?.shape;
    let elements = match shape.len() {
        0 => file.load_cast::<f64, 0>(dev, name)?.to_vec(),
        1 => file.load_cast::<f64, 1>(dev, name)?.to_vec(),
        2 => file.load_cast::<f64, 2>(dev, name)?.to_vec(),
        3 => file.load_cast::<f64, 3>(dev, name)?.to_vec(),
        _ => file.load_cast::<f64, 4>(dev, name)?.to_vec(),
    };
    Ok((shape, elements?))
}

fn difference(found: Result<Values>, expected: Result<Values>) -> Option<String> {
    let ((shape, found), (expected_shape, expected)) = match (found, expected) {
        (Ok(found), Ok(expected)) => (found, expected),
        // NumPy refuses the quantile of nothing, though its median is NaN.
        (Ok((_, found)), Err(_)) if found.iter().all(|value| value.is_nan()) => return None,
        (Err(gpuarray::Error::Shape { .. }), Err(_)) => return None,
        (found, _) => return Some(found.map_or_else(|error| error.to_string(), |_| "only theirs fails".to_owned())),
    };
    if shape != expected_shape {
        return Some(format!("the shape is {shape:?}, not {expected_shape:?}"));
    }
    let size = expected.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most));
    let agrees = |a: f64, b: f64| a == b || (a - b).abs() <= 1e-12 * size || a.is_nan() && b.is_nan();
    (0..found.len())
        .find(|&k| !agrees(found[k], expected[k]))
        .map(|k| format!("element {k} is {}, not {}", found[k], expected[k]))
}

fn each_call_gives_what_numpy_or_scipy_does(backend: &str) -> Result<()> {
    let (dev, folder, (which, of)) =
        (open(backend), tempfile::tempdir().unwrap(), if backend == "cpu" { (1, 1) } else { sample() });
    need("f64", dev.info().has_f64.then_some(()).ok_or("the device lacks it"));
    need("scipy", python(Command::new("python3").args(["-c", "import scipy"])));
    let calls: Vec<_> = calls().into_iter().skip(which - 1).step_by(of).collect();
    let mut command = Command::new("python3");
    command.args(["-c", include_str!("support/numpy_arrays.py")]).arg(folder.path()).arg(TRIALS.to_string());
    python(command.args(calls.iter().map(|(theirs, _)| theirs))).unwrap();

    let mut failures = Vec::new();
    for trial in 0..TRIALS {
        let file = NpzReader::open(folder.path().join(format!("{trial}.npz")))?;
        let inputs = Inputs::load(&dev, &file)?;
        for (number, (theirs, ours)) in calls.iter().enumerate() {
            let expected = expected(&dev, &file, &number.to_string());
            assert!(trial > 0 || expected.is_ok(), "{theirs} fails on ordinary inputs");
            let place = |why| format!("{theirs} of shape {:?}: {why}", inputs.x.shape());
            failures.extend(difference(ours(&inputs), expected).map(place));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
