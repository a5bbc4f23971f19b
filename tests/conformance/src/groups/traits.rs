//! `#[device]` traits, and the operator traits as bounds.

use std::ops::{Add, AddAssign, Mul, Neg};

use super::prelude::*;

cases! {
    generic_code_calls_each_types_own_functions;
    host_code_is_generic_over_a_trait;
    a_trait_may_be_generic_and_serve_any_element;
    operator_traits_are_bounds;
}

mod library {
    use gpuarray::prelude::*;

    #[device]
    pub trait Potential {
        const CUTOFF: f32 = 4.0;

        fn energy(&self, r: f32) -> f32;

        fn force(&self, r: f32) -> f32 {
            if r < Self::CUTOFF { self.energy(r - 0.5) - self.energy(r + 0.5) } else { 0.0 }
        }

        fn scale() -> f32 {
            1.0
        }

        fn stiffen(&mut self) {}
    }

    #[device]
    pub fn work<P: Potential>(potential: &P, other: impl Potential, r: f32) -> f32 {
        (potential.force(r) + Potential::energy(&other, r)) * P::scale()
    }
}

use library::{Potential as Field, work};

#[derive(Clone, Copy, Element)]
struct Spring(f32);

#[derive(Clone, Copy, Element)]
struct Wall;

#[derive(Clone, Copy, Element)]
struct Both<A, B>(A, B);

#[device]
impl Field for Spring {
    fn energy(&self, r: f32) -> f32 {
        self.0 * r * r * Self::scale()
    }

    fn stiffen(&mut self) {
        self.0 += 1.0;
    }
}

#[device]
impl library::Potential for Wall {
    const CUTOFF: f32 = 2.0;

    fn energy(&self, r: f32) -> f32 {
        -r
    }

    fn force(&self, _: f32) -> f32 {
        Self::CUTOFF
    }

    fn scale() -> f32 {
        3.0
    }
}

#[device]
impl<A: Field, B: Field> Field for Both<A, B> {
    fn energy(&self, r: f32) -> f32 {
        self.0.energy(r) + self.1.energy(r)
    }
}

fn distances() -> Vec<f32> {
    (0..12).map(|k| k as f32 * 0.5).collect()
}

fn generic_code_calls_each_types_own_functions(dev: &Device) -> Check {
    let spring = Spring(2.0);
    agrees!(dev, distances(), |r| {
        let mut stiffer = spring;
        stiffer.stiffen();
        let both = Both(Wall, stiffer);
        [
            work(&spring, Wall, r),
            work(&Wall, both, r),
            both.force(r),
            Wall::scale(),
            <Spring as Field>::force(&spring, r),
        ]
    })
}

fn forces<P: Field + Element>(r: &Expr<f32, 1>, potential: P) -> Expr<f32, 1> {
    broadcast!(|r| potential.force(r) * P::scale(), r)
}

fn host_code_is_generic_over_a_trait(dev: &Device) -> Check {
    let r = vector(dev, &distances())?;
    holds(&forces(&r, Wall), [6.0; 12])?;
    holds(&forces(&r, Both(Spring(1.0), Wall)), distances().into_iter().map(|r| Both(Spring(1.0), Wall).force(r)))
}

#[device]
trait Measure<T: Number> {
    type Unit: Element;

    fn new(size: T) -> Self;

    fn size(self) -> T;

    fn unit(self) -> Self::Unit;

    fn sized<U: Number>(self, adjust: impl Fn(T) -> T) -> U
    where
        Self: Sized,
    {
        adjust(self.size()).cast()
    }
}

#[device]
impl<T: Number> Measure<T> for [T; 2] {
    type Unit = bool;

    fn new(size: T) -> Self {
        [size, T::one()]
    }

    fn size(self) -> T {
        self[0] * self[1]
    }

    fn unit(self) -> bool {
        self[0] == self[1]
    }
}

fn a_trait_may_be_generic_and_serve_any_element(dev: &Device) -> Check {
    agrees!(dev, [1, 2, 300], |n: i32| {
        let pair = <[i32; 2]>::new(n);
        ([n, 3].size(), pair.unit(), pair.sized::<u8>(|size| size + 1), Complex::new(n as f32, 1.0))
    })
}

#[device]
#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Dual(f32, f32);

#[device]
impl Add for Dual {
    type Output = Dual;

    fn add(self, other: Dual) -> Dual {
        Dual(self.0 + other.0, self.1 + other.1)
    }
}

#[device]
impl Mul<f32> for Dual {
    type Output = Dual;

    fn mul(self, factor: f32) -> Dual {
        Dual(self.0 * factor, self.1 * factor)
    }
}

#[device]
fn blend<V: Copy + PartialEq + Add<Output = V> + Mul<f32, Output = V>>(a: V, b: V, share: f32) -> V {
    if a == b { a } else { a * (1.0 - share) + b * share * 2.0 }
}

#[device]
fn away<V>(mut a: V, b: V) -> V
where
    V: AddAssign + Neg<Output = V> + PartialOrd + Copy,
{
    if a < b {
        a += b;
    }
    -a
}

#[device]
trait State: Element + Add<Output = Self> + Mul<f32, Output = Self> {}

#[device]
impl<V: Element + Add<Output = V> + Mul<f32, Output = V>> State for V {}

fn axpy<V: State>(a: f32, x: &Expr<V, 1>) -> Expr<V, 1> {
    broadcast!(|x| x * a + x, x)
}

fn operator_traits_are_bounds(dev: &Device) -> Check {
    agrees!(dev, distances(), |r| {
        let complex = blend(Complex::new(r, 1.0), Complex::new(2.0, 1.0), 0.25);
        (blend(r, 2.0, 0.25), blend(Dual(r, 1.0), Dual(2.0, 1.0), 0.25), complex, away(r as i32, 3))
    })?;
    holds(&axpy(2.0, &*vector(dev, &[Dual(1.0, 2.0)])?), [Dual(3.0, 6.0)])?;
    holds(&axpy(2.0, &*vector(dev, &[0.5f32])?), [1.5])
}
