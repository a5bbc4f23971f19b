//! `#[device]` functions, methods and operators, and code that is generic over elements and ranks.

use super::prelude::*;
use geometry::{Vec3, lerp};

cases! {
    functions_are_called_by_name_and_by_path;
    operators_and_methods_of_a_generic_struct<f32, f64>;
    literals_infer_through_mixed_operators;
    mutable_references_write_through;
    a_write_through_a_reference_is_read_back;
    a_reference_may_be_chosen_and_then_passed;
    a_structs_compound_assignment_finds_its_place_first;
    arrays_use_a_structs_operators;
    generic_code_needs_no_rank_bound<f16, f32, f64>;
}

mod geometry {
    use std::ops::{Add, AddAssign, Mul, Neg};

    use gpuarray::prelude::*;

    #[derive(Clone, Copy, Debug, Default, Element)]
    pub struct Vec3<T> {
        pub x: T,
        pub y: T,
        pub z: T,
    }

    #[device]
    impl<T: Float> Vec3<T> {
        pub const AXES: usize = 3;

        pub fn new(x: T, y: T, z: T) -> Self {
            Self { x, y, z }
        }

        pub fn dot(&self, other: &Self) -> T {
            self.x * other.x + self.y * other.y + self.z * other.z
        }

        /// Shares its name with a built-in method.
        pub fn abs(self) -> T {
            self.dot(&self).sqrt()
        }

        pub fn normalise(&mut self) {
            let length = self.abs();
            if length == T::zero() {
                return;
            }
            *self = *self * length.recip();
        }

        pub fn axis<const K: usize>(self) -> T {
            [self.x, self.y, self.z][K % Self::AXES]
        }
    }

    #[device]
    impl<T: Float> Add for Vec3<T> {
        type Output = Self;

        fn add(self, other: Self) -> Self::Output {
            Vec3::new(self.x + other.x, self.y + other.y, self.z + other.z)
        }
    }

    #[device]
    impl<T: Float> Mul<T> for Vec3<T> {
        type Output = Vec3<T>;

        fn mul(self, k: T) -> Vec3<T> {
            Self::new(self.x * k, self.y * k, self.z * k)
        }
    }

    #[device]
    impl Mul<Vec3<f32>> for f32 {
        type Output = Vec3<f32>;

        fn mul(self, v: Vec3<f32>) -> Vec3<f32> {
            v * self
        }
    }

    #[device]
    impl<T: Float> Neg for Vec3<T> {
        type Output = Self;

        fn neg(self) -> Self {
            self * T::from_f64(-1.0)
        }
    }

    #[device]
    impl<T: Float> AddAssign for Vec3<T> {
        fn add_assign(&mut self, other: Self) {
            *self = *self + other;
        }
    }

    /// Unlike a derived one, it ignores `z`.
    #[device]
    impl<T: Float> PartialEq for Vec3<T> {
        fn eq(&self, other: &Self) -> bool {
            (self.x, self.y) == (other.x, other.y)
        }
    }

    #[device]
    pub fn lerp<T: Float>(a: T, b: T, t: T) -> T {
        a + (b - a) * t
    }

    #[device]
    pub fn checksum<T: Integer, const K: usize>(items: &[T; K]) -> u32 {
        const PRIMES: [u32; 20] = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71];
        let mut sum = 0;
        for k in 0..K {
            sum += (items[k] >> 1).count_ones() * PRIMES[items[k].cast::<usize>() % 20];
        }
        sum
    }
}

trait Shape {
    fn area(&self) -> f32;
}

#[device]
impl Shape for Rgb {
    fn area(&self) -> f32 {
        self.r * self.g
    }
}

#[device]
fn brighter(a: Rgb, b: Rgb) -> Rgb {
    if b.area() > a.area() { b } else { a }
}

#[device]
fn order(low: &mut f32, high: &mut f32) {
    if *low > *high {
        (*low, *high) = (*high, *low);
    }
}

#[device]
fn bump(x: &mut u32) -> u32 {
    *x = x.wrapping_mul(3) ^ 1;
    *x
}

#[device]
fn bump_twice(pair: &mut (u32, [u32; 2])) -> (u32, u32, (u32, [u32; 2])) {
    let before = pair.0;
    let sum = bump(&mut pair.0).wrapping_sub(bump(&mut pair.0));
    pair.1[(sum % 2) as usize] = pair.0;
    (before, sum ^ pair.1[0], *pair)
}

#[device]
fn bump_while_odd(x: &mut u32, most: u32) -> u32 {
    for _ in 0..most {
        if bump(x) % 8 < 2 {
            return *x;
        }
    }
    !*x
}

fn vectors<T: Float>(seed: u64) -> Vec<Vec3<T>> {
    uniform(seed, 150, -2.0, 2.0).chunks(3).map(|v| Vec3::new(v[0], v[1], v[2])).chain([Vec3::default()]).collect()
}

fn functions_are_called_by_name_and_by_path(dev: &Device) -> Check {
    agrees!(dev, random::<(Rgb, [i16; 4])>(24, 50), |(p, items)| {
        (
            lerp(p.r, p.g, 0.25),
            self::geometry::lerp::<f32>(1.0, 2.0, p.b),
            geometry::checksum(&items),
            f32::max(p.r, p.b),
            Rgb::area(&p),
        )
    })?;
    let colours = random::<Rgb>(25, 999);
    let (image, black) = (vector(dev, &colours)?, Rgb { r: 0.0, g: 0.0, b: 0.0 });
    let best = colours.iter().copied().fold(black, brighter);
    same(image.reduce(black, func!(brighter)).get()?, best)?;
    holds(&broadcast!(brighter, &image, best), vec![best; 999])?;
    holds(
        &broadcast!(lerp, vector(dev, &[0.0f32, 4.0])?, 8.0, 0.5).map(func!(f32::sqrt)).map(func!(f32::round)),
        [2.0, 2.0],
    )
}

fn operators_and_methods_of_a_generic_struct<T: Float>(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    let up = &Vec3::new(T::zero(), T::one(), T::zero());
    agrees!(dev, vectors::<T>(26), |v| {
        let mut w = -v * T::from_f64(0.1) + *up;
        w += v;
        (
            w,
            v.dot(up),
            Vec3::dot(&v, &w),
            v.abs(),
            v.x.abs(),
            v.axis::<4>(),
            [v == w, v != Vec3 { z: T::one(), ..v }],
            Vec3::<T>::default(),
        )
    })
}

fn literals_infer_through_mixed_operators(dev: &Device) -> Check {
    agrees!(dev, vectors::<f32>(27), |v| (0.1 * v + v * 0.3).x + Vec3::new(1.0, 0.7, v.z).y)
}

fn mutable_references_write_through(dev: &Device) -> Check {
    needs_exact_floats(dev)?;
    agrees!(dev, vectors::<f32>(28), |mut v| {
        let mut pair = [v, -v];
        pair[(v.x > 0.0) as usize].normalise();
        order(&mut v.x, &mut pair[0].y);
        (v, pair)
    })?;
    let mut expected = vectors::<f32>(29);
    let mut all = vector(dev, &expected)?;
    mapidx!(all.shape(), |[k], all| all[k].normalise(), &mut all)?;
    expected.iter_mut().for_each(Vec3::normalise);
    holds(&all, expected)
}

fn a_write_through_a_reference_is_read_back(dev: &Device) -> Check {
    agrees!(dev, random::<(u32, [u32; 2])>(30, 50), |mut v| {
        let mut n = v.0;
        let steps = (n, bump(&mut n), n, bump(&mut n) ^ n, n ^ bump(&mut n));
        let named = &mut v.1[1];
        *named ^= 5;
        (steps, *named, bump_twice(&mut v), bump_while_odd(&mut v.1[0], 3), v)
    })?;
    let (mut kept, mut given) = (vector(dev, &[1u32, 2])?, vector(dev, &[0u32; 2])?);
    mapidx!([2], |[k], kept, given| given[k] = bump(&mut kept[k]), &mut kept, &mut given)?;
    holds(&kept, [2, 7])?;
    holds(&given, [2, 7])
}

fn a_reference_may_be_chosen_and_then_passed(dev: &Device) -> Check {
    agrees!(dev, [-2.0f32, 0.5, 3.0], |x| {
        let (u, v) = (Vec3::new(x, 1.0, 2.0), Vec3::new(3.0, x, 5.0));
        let (first, second) = (&u, &v);
        let chosen = if x > 1.0 { first } else { second };
        let mut latest = &u;
        if x < 0.0 {
            latest = &v;
        }
        [u.dot(if x < 0.0 { &u } else { &v }), u.dot(second), v.dot(chosen), v.dot(latest)]
    })
}

fn a_structs_compound_assignment_finds_its_place_first(dev: &Device) -> Check {
    agrees!(dev, [0usize, 1], |start| {
        let (mut vectors, mut numbers, mut k) = ([Vec3::new(0.0f32, 0.0, 0.0); 4], [0; 4], start);
        vectors[k] += {
            k += 1;
            Vec3::new(1.0, 2.0, 3.0)
        };
        numbers[k] += {
            k += 1;
            7
        };
        ([vectors[0].x, vectors[1].x, vectors[2].x], numbers)
    })
}

fn arrays_use_a_structs_operators(dev: &Device) -> Check {
    let inputs = vectors::<f32>(30);
    let v = vector(dev, &inputs)?;
    holds(&(-&v * 0.5f32 + &v), inputs.iter().map(|&v| -v * 0.5 + v))?;
    holds(&v.equal(inputs[3]), inputs.iter().map(|&v| v == inputs[3]))
}

fn generic_code_needs_no_rank_bound<T: Float>(dev: &Device) -> Check {
    fn centred<T: Float, const N: usize>(x: &Expr<T, N>) -> Expr<T, N> {
        let shifted = (x + x) * T::from_f64(0.5) - x.mean().scalar();
        broadcast!(|k, v, w| k * v.abs() + w.cast::<i32>().cast::<T>(), T::from_f64(2.0), &shifted, x)
    }
    fn outer<T: Number, const N: usize, const R: usize>(a: &Expr<T, N>, b: &Expr<T, 2>) -> Expr<T, R>
    where
        Rank<N>: Join<2, Out = Rank<R>>,
    {
        a * b
    }
    let numbers = |values: &[f64]| values.iter().map(|&value| T::from_f64(value)).collect::<Vec<T>>();
    let x = vector(dev, &numbers(&[1.0, 2.0, 6.0]))?;
    holds(&centred(&x), numbers(&[5.0, 4.0, 12.0]))?;
    holds(&outer(&x, &x.reshape([3, 1])), numbers(&[1.0, 2.0, 6.0, 2.0, 4.0, 12.0, 6.0, 12.0, 36.0]))
}
