//! Matrices on the host, in `Complex<f64>`, and the kinds of them that are hard.

use fastrand::Rng;
use gpuarray::Factorable;

use crate::groups::prelude::*;

pub type Wide = Complex<f64>;

/// An element that the host can work with.
pub trait Entry: Factorable {
    const IS_COMPLEX: bool;

    fn narrow(z: Wide) -> Self;

    fn widen(self) -> Wide;
}

macro_rules! entries {
    ($($real:ty),*) => {$(
        impl Entry for $real {
            const IS_COMPLEX: bool = false;

            fn narrow(z: Wide) -> $real {
                z.re.cast()
            }

            fn widen(self) -> Wide {
                Wide::new(self.cast(), 0.0)
            }
        }

        impl Entry for Complex<$real> {
            const IS_COMPLEX: bool = true;

            fn narrow(z: Wide) -> Self {
                Complex::new(z.re.cast(), z.im.cast())
            }

            fn widen(self) -> Wide {
                Wide::new(self.re.cast(), self.im.cast())
            }
        }
    )*};
}

entries!(f32, f64);

#[derive(Clone)]
pub struct Dense {
    pub rows: usize,
    pub columns: usize,
    pub all: Vec<Wide>,
}

impl Dense {
    pub fn of([rows, columns]: [usize; 2], mut element: impl FnMut(usize, usize) -> Wide) -> Dense {
        Dense { rows, columns, all: (0..rows * columns).map(|k| element(k / columns, k % columns)).collect() }
    }

    pub fn diagonal(size: [usize; 2], value: impl Fn(usize) -> f64) -> Dense {
        Dense::of(size, |i, j| if i == j { value(i).into() } else { Wide::ZERO })
    }

    pub fn at(&self, i: usize, j: usize) -> Wide {
        self.all[i * self.columns + j]
    }

    pub fn map(&self, each: impl Fn(Wide, usize, usize) -> Wide) -> Dense {
        Dense::of([self.rows, self.columns], |i, j| each(self.at(i, j), i, j))
    }

    pub fn adjoint(&self) -> Dense {
        Dense::of([self.columns, self.rows], |i, j| self.at(j, i).conj())
    }

    pub fn times(&self, other: &Dense) -> Dense {
        let mut all = vec![Wide::ZERO; self.rows * other.columns];
        for (sums, row) in all.chunks_mut(other.columns).zip(self.all.chunks(self.columns)) {
            for (x, terms) in row.iter().zip(other.all.chunks(other.columns)) {
                let mut j = 0;
                // An unoptimised build takes many times as long over iterators and operators.
                while j < terms.len() {
                    let (sum, y) = (&mut sums[j], terms[j]);
                    (sum.re, sum.im, j) =
                        (sum.re + x.re * y.re - x.im * y.im, sum.im + x.re * y.im + x.im * y.re, j + 1);
                }
            }
        }
        Dense { rows: self.rows, columns: other.columns, all }
    }

    /// The Frobenius norm.
    pub fn norm(&self) -> f64 {
        self.all.iter().fold(0.0, |norm, z| z.norm().hypot(norm))
    }

    pub fn distance(&self, other: &Dense) -> f64 {
        self.map(|x, i, j| x - other.at(i, j)).norm()
    }

    /// The same after some reflections of its columns.
    fn reflected(mut self, rng: &mut Rng, is_complex: bool) -> Dense {
        for _ in 0..self.rows.min(12) {
            let v = random([self.rows, 1], rng, is_complex);
            let (amounts, scale) = (v.adjoint().times(&self), 2.0 / v.norm().powi(2));
            self = self.map(|x, i, j| x - v.all[i] * amounts.all[j] * scale);
        }
        self
    }
}

pub fn random(size: [usize; 2], rng: &mut Rng, is_complex: bool) -> Dense {
    Dense::of(size, |_, _| Wide::new(rng.f64() - 0.5, if is_complex { rng.f64() - 0.5 } else { 0.0 }))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Random,
    IllConditioned,
    Repeated,
    /// Its rows and columns fall through as many powers of ten as the element has digits.
    Graded,
    /// The squares of its elements overflow, or vanish.
    Huge,
    Tiny,
    LowRank,
    ZeroColumns,
    Zero,
}

pub const REGULAR: [Kind; 6] =
    [Kind::Random, Kind::IllConditioned, Kind::Repeated, Kind::Graded, Kind::Huge, Kind::Tiny];
pub const SINGULAR: [Kind; 3] = [Kind::LowRank, Kind::ZeroColumns, Kind::Zero];

/// What a matrix must be beside its kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    General,
    Hermitian,
    Definite,
}

/// The epsilon of an element, and whether it is complex.
pub fn traits_of<T: Entry>() -> (f64, bool) {
    (<T::Real as num_traits::Float>::epsilon().cast(), T::IS_COMPLEX)
}

pub fn matrix(kind: Kind, form: Form, size @ [m, n]: [usize; 2], (epsilon, is_complex): (f64, bool)) -> Dense {
    let (mut rng, k) = (Rng::with_seed((m * 1000 + n) as u64 * 16 + kind as u64), m.min(n));
    let fall = |to: f64, i: usize, len: usize| to.powf(i as f64 / len as f64);
    let mut with_values = |value: &dyn Fn(usize) -> f64| {
        let sign = |i: usize| if form == Form::Hermitian && i % 2 == 1 { -1.0 } else { 1.0 };
        let mut twin = if form == Form::General { rng.fork() } else { rng.clone() };
        Dense::diagonal([n, m], |i| sign(i) * value(i))
            .reflected(&mut rng, is_complex)
            .adjoint()
            .reflected(&mut twin, is_complex)
    };
    let plain = match kind {
        Kind::IllConditioned => with_values(&|i| fall(epsilon * 100.0 * k as f64, i, k)),
        Kind::Repeated => with_values(&|i| (1 + i % 3 / 2) as f64),
        Kind::LowRank => with_values(&|i| f64::from(i < k / 2)),
        _ if form == Form::Definite => with_values(&|i| 1.0 + i as f64),
        _ => random(size, &mut rng, is_complex),
    };
    let plain = if form == Form::General { plain } else { plain.map(|x, i, j| (x + plain.at(j, i).conj()) / 2.0) };
    plain.map(|x, i, j| match kind {
        Kind::Graded => x * fall(epsilon.sqrt(), i, m) * fall(epsilon.sqrt(), j, n),
        Kind::Huge => x * epsilon.powi(if epsilon > 1e-10 { -4 } else { -15 }),
        Kind::Tiny => x * epsilon.powi(if epsilon > 1e-10 { 4 } else { 15 }),
        Kind::ZeroColumns if j % 3 == 0 || form != Form::General && i % 3 == 0 => Wide::ZERO,
        Kind::Zero => Wide::ZERO,
        _ => x,
    })
}

pub fn upload<T: Entry>(dev: &Device, batch: &[Dense]) -> Check<GpuArray<T, 3>> {
    let all: Vec<T> = batch.iter().flat_map(|matrix| &matrix.all).map(|&z| T::narrow(z)).collect();
    Ok(GpuArray::from_slice(dev, [batch.len(), batch[0].rows, batch[0].columns], &all)?)
}

pub fn download<T: Entry>(batch: &Expr<T, 3>) -> Check<Vec<Dense>> {
    let ([_, rows, columns], all) = (batch.try_shape()?, batch.to_vec()?);
    Ok(all
        .chunks(rows * columns)
        .map(|own| Dense { rows, columns, all: own.iter().map(|x| x.widen()).collect() })
        .collect())
}
