//! Each workload twice: as `gpuarray bench` has it, and as a careful user of `ndarray` and `rayon` would write it.

use gpuarray::prelude::*;
use gpuarray::{Result, math};
use ndarray::parallel::prelude::*;
use ndarray::{Array, Array1, ArrayView1, Axis, Dim, Dimension, IntoDimension, Ix, Zip};

use crate::{Row, Times, beside, beside_filling};

/// The name, the most that our time may be over the peer's, and the work.
pub const ALL: [(&str, f64, Row); 20] = [
    ("axpy", 1.2, axpy),
    ("add_u8", 1.2, add_u8),
    ("sum", 1.2, sum),
    ("squared_distance", 1.2, squared_distance),
    ("argmax", 1.2, argmax),
    ("mean_var", 1.2, mean_var),
    ("stencil", 1.2, stencil),
    ("row_col", 1.2, row_col),
    ("add_transposed", 1.2, add_transposed),
    ("nchw_to_nhwc", 1.2, nchw_to_nhwc),
    ("sum_axis0", 1.2, |dev| sum_axis0(dev, [S, S])),
    ("sum_axis1", 1.2, |dev| sum_axis1(dev, [S, S])),
    ("sum_tall_axis0", 1.2, |dev| sum_axis0(dev, [N / 4, 3])),
    ("sum_tall_axis1", 1.2, |dev| sum_axis1(dev, [N / 4, 3])),
    ("softmax_rows", 1.2, softmax_rows),
    ("cumsum", 1.2, cumsum),
    ("filter", 1.2, filter),
    ("histogram", 1.2, histogram),
    ("gather", 1.2, gather),
    ("black_scholes", 0.6, black_scholes),
];

const N: usize = 1 << 24;
const S: usize = N.isqrt();
/// The elements that the peer gives a thread at a time.
const CHUNK: usize = 1 << 16;

type Both<T, const R: usize> = (GpuArray<T, R>, Array<T, Dim<[Ix; R]>>);

/// The same random array for each side.
fn drawn<T: Element, const R: usize>(dev: &Device, shape: [usize; R], draw: impl FnMut() -> T) -> Result<Both<T, R>>
where
    [Ix; R]: IntoDimension<Dim = Dim<[Ix; R]>>,
    Dim<[Ix; R]>: Dimension,
{
    let theirs = Array::from_shape_simple_fn(shape, draw);
    Ok((GpuArray::from_slice(dev, shape, theirs.as_slice().expect("a new array is dense"))?, theirs))
}

fn chunks<T: Sync>(x: &Array1<T>) -> impl IndexedParallelIterator<Item = ArrayView1<'_, T>> {
    x.axis_chunks_iter(Axis(0), CHUNK).into_par_iter()
}

fn axpy(dev: &Device) -> Result<Times> {
    let ((x, nx), (y, ny)) = (drawn(dev, [N], fastrand::f32)?, drawn(dev, [N], fastrand::f32)?);
    beside_filling(
        || broadcast!(|x, y| 0.5 * x + y, &x, &y).eval(),
        nx.raw_dim(),
        |z| Zip::from(z).and(&nx).and(&ny).par_for_each(|z, x, y| *z = 0.5 * x + y),
    )
}

fn add_u8(dev: &Device) -> Result<Times> {
    let ((x, nx), (y, ny)) = (drawn(dev, [4 * N], || fastrand::u8(..))?, drawn(dev, [4 * N], || fastrand::u8(..))?);
    beside_filling(
        || (&x + &y).eval(),
        nx.raw_dim(),
        |z| Zip::from(z).and(&nx).and(&ny).par_for_each(|z, x, y| *z = x.wrapping_add(*y)),
    )
}

fn sum(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], fastrand::f32)?;
    beside(|| x.sum().eval(), || vec![chunks(&nx).map(|chunk| chunk.sum()).sum()])
}

fn squared_distance(dev: &Device) -> Result<Times> {
    let ((x, nx), (y, ny)) = (drawn(dev, [N], fastrand::f32)?, drawn(dev, [N], fastrand::f32)?);
    let part = |(x, y)| Zip::from(x).and(y).fold(0.0, |sum, x: &f32, y: &f32| sum + (x - y) * (x - y));
    beside(
        || mapreduce!(|x, y| (x - y) * (x - y), |a, b| a + b, 0.0, &x, &y).eval(),
        || vec![chunks(&nx).zip(chunks(&ny)).map(part).sum()],
    )
}

fn argmax(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], fastrand::f32)?;
    let better = |best: (usize, f32), next: (usize, f32)| if next.1 > best.1 { next } else { best };
    let part = |(k, chunk): (usize, ArrayView1<f32>)| {
        (k * CHUNK..).zip(chunk.as_slice().expect("it is dense").iter().copied()).fold((0, f32::MIN), better)
    };
    beside(|| x.argmax().eval(), || vec![chunks(&nx).enumerate().map(part).reduce(|| (0, f32::MIN), better).0])
}

fn mean_var(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], fastrand::f32)?;
    beside(
        || gpuarray::eval((x.mean(), x.var(0.0))).map(|(_, var)| var),
        || {
            let mean = chunks(&nx).map(|chunk| chunk.sum()).sum::<f32>() / N as f32;
            let squares = chunks(&nx).map(|chunk| chunk.fold(0.0, |sum, x| sum + (x - mean) * (x - mean)));
            vec![squares.sum::<f32>() / N as f32]
        },
    )
}

fn stencil(dev: &Device) -> Result<Times> {
    let ((a, na), inner) = (drawn(dev, [S, S], fastrand::f32)?, S - 2);
    let near = |down: usize, right: usize| na.slice(ndarray::s![down..down + inner, right..right + inner]);
    beside_filling(
        || {
            from_fn!(dev, [inner, inner], |[i, j]| 0.25
                * (a[[i, j + 1]] + a[[i + 2, j + 1]] + a[[i + 1, j]] + a[[i + 1, j + 2]]))
            .eval()
        },
        Dim([inner, inner]),
        |z| {
            let all = Zip::from(z).and(near(0, 1)).and(near(2, 1)).and(near(1, 0)).and(near(1, 2));
            all.par_for_each(|z, up, down, left, right| *z = 0.25 * (up + down + left + right))
        },
    )
}

fn row_col(dev: &Device) -> Result<Times> {
    let (a, na) = drawn(dev, [S, S], fastrand::f32)?;
    let ((row, nrow), (column, ncolumn)) = (drawn(dev, [S], fastrand::f32)?, drawn(dev, [S], fastrand::f32)?);
    beside_filling(
        || (&a * row.insert_axis(0) + column.insert_axis(1)).eval(),
        na.raw_dim(),
        |z| {
            Zip::from(z.rows_mut()).and(na.rows()).and(&ncolumn).par_for_each(|z, a, &column| {
                Zip::from(z).and(a).and(&nrow).for_each(|z, a, row| *z = a * row + column)
            })
        },
    )
}

fn add_transposed(dev: &Device) -> Result<Times> {
    let ((a, na), (b, nb)) = (drawn(dev, [S, S], fastrand::f32)?, drawn(dev, [S, S], fastrand::f32)?);
    beside_filling(
        || (&a + b.t()).eval(),
        na.raw_dim(),
        |z| Zip::from(z).and(&na).and(nb.t()).par_for_each(|z, a, b| *z = a + b),
    )
}

fn nchw_to_nhwc(dev: &Device) -> Result<Times> {
    let (images, nimages) = drawn(dev, [256, 3, S / 32, S / 32], fastrand::f32)?;
    beside_filling(
        || images.permute([0, 2, 3, 1]).eval(),
        Dim([256, S / 32, S / 32, 3]),
        // With the long axis innermost, which takes a fraction of the time.
        |z| Zip::from(z.view_mut().permuted_axes([0, 3, 1, 2])).and(&nimages).par_for_each(|z, x| *z = *x),
    )
}

fn sum_axis0(dev: &Device, shape: [usize; 2]) -> Result<Times> {
    let (a, na) = drawn(dev, shape, fastrand::f32)?;
    let parts = || na.axis_chunks_iter(Axis(0), 4 * CHUNK / shape[1]).into_par_iter();
    let theirs = || match shape[1] < 8 {
        true => parts().map(|part| part.map_axis(Axis(0), |column| column.sum())).reduce_with(|a, b| a + b),
        false => parts().map(|part| part.sum_axis(Axis(0))).reduce_with(|a, b| a + b),
    };
    beside(|| a.sum_axis(0).eval(), || theirs().expect("there are rows").to_vec())
}

fn sum_axis1(dev: &Device, shape: [usize; 2]) -> Result<Times> {
    let (a, na) = drawn(dev, shape, fastrand::f32)?;
    beside_filling(
        || a.sum_axis(1).eval(),
        Dim([shape[0]]),
        |z| Zip::from(z).and(na.rows()).par_for_each(|z, row| *z = row.sum()),
    )
}

fn softmax_rows(dev: &Device) -> Result<Times> {
    let (a, na) = drawn(dev, [4 * S, S / 4], fastrand::f32)?;
    let ours = || {
        let powers = (&a - a.max_keep(1)).exp();
        (&powers / powers.sum_keep(1)).eval()
    };
    beside_filling(ours, na.raw_dim(), |z| {
        Zip::from(z.rows_mut()).and(na.rows()).par_for_each(|mut z, row| {
            let greatest = row.fold(f32::MIN, |a, &b| a.max(b));
            z.zip_mut_with(&row, |z, x| *z = (x - greatest).exp());
            z /= z.sum();
        })
    })
}

fn cumsum(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], fastrand::f32)?;
    beside_filling(
        || x.cumsum(0).eval(),
        nx.raw_dim(),
        |z| {
            let totals: Vec<f32> = chunks(&nx).map(|chunk| chunk.sum()).collect();
            let parts = z.axis_chunks_iter_mut(Axis(0), CHUNK).into_par_iter().zip(chunks(&nx));
            parts.enumerate().for_each(|(k, (z, x))| {
                let (before, mut sum) = (totals[..k].iter().sum::<f32>(), 0.0);
                Zip::from(z).and(x).for_each(|z, x| {
                    sum += x;
                    *z = before + sum
                })
            })
        },
    )
}

fn filter(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], fastrand::f32)?;
    let all = nx.as_slice().expect("it is dense");
    beside(|| x.filter(func!(|v| v > 0.5)), || all.into_par_iter().copied().filter(|&v| v > 0.5).collect())
}

fn histogram(dev: &Device) -> Result<Times> {
    let (x, nx) = drawn(dev, [N], || fastrand::i32(0..256))?;
    let part = |chunk: ArrayView1<i32>| {
        let mut counts = [0u64; 256];
        chunk.for_each(|&bin| counts[bin as usize] += 1);
        ndarray::arr1(&counts)
    };
    beside(|| x.bincount(256).eval(), || chunks(&nx).map(part).reduce(|| Array::zeros(256), |a, b| a + b).to_vec())
}

fn gather(dev: &Device) -> Result<Times> {
    let len = N / 4;
    let ((x, nx), (at, nat)) = (drawn(dev, [len], fastrand::f32)?, drawn(dev, [len], || fastrand::i32(0..len as i32))?);
    beside_filling(
        || x.take(0, &at).eval(),
        nx.raw_dim(),
        |z| Zip::from(z).and(&nat).par_for_each(|z, &at| *z = nx[at as usize]),
    )
}

/// Defines the prices of a call and a put, in terms of some `erf`.
macro_rules! option_prices {
    ($(#[$attribute:meta])* $name:ident, $($erf:ident)::+) => {
        $(#[$attribute])*
        fn $name(spot: f32, strike: f32, years: f32) -> (f32, f32) {
            let root = 0.3 * years.sqrt();
            let d1 = ((spot / strike).ln() + 0.065 * years) / root;
            let c1 = 0.5 + 0.5 * $($erf)::+(d1 * std::f32::consts::FRAC_1_SQRT_2);
            let c2 = 0.5 + 0.5 * $($erf)::+((d1 - root) * std::f32::consts::FRAC_1_SQRT_2);
            let discounted = strike * (-0.02 * years).exp();
            let call = spot * c1 - discounted * c2;
            (call, call - spot + discounted)
        }
    };
}
option_prices!(
    #[device]
    our_prices,
    math::erf
);
option_prices!(their_prices, libm::erff);

fn black_scholes(dev: &Device) -> Result<Times> {
    let positive = || drawn(dev, [N / 4], || fastrand::f32() + 0.5);
    let ((s, ns), (k, nk), (t, nt)) = (positive()?, positive()?, positive()?);
    beside_filling(
        || {
            broadcast!(
                |s, k, t| {
                    let (call, put) = our_prices(s, k, t);
                    [call, put]
                },
                &s,
                &k,
                &t
            )
            .eval()?
            .reinterpret::<f32>()
            .eval()
        },
        Dim([N / 4, 2]),
        |z| {
            let all = Zip::from(z.rows_mut()).and(&ns).and(&nk).and(&nt);
            all.par_for_each(|mut z, &s, &k, &t| (z[0], z[1]) = their_prices(s, k, t))
        },
    )
}
