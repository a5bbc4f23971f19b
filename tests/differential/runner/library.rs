//! The structs and functions that every generated program may use.

use std::ops::{Deref, Sub, SubAssign};

use gpuarray::prelude::*;

/// Mixes `value` into the log, so that the order of notes shows too.
#[device]
pub fn note(value: u64, log: &mut u64) {
    *log = (*log ^ (*log >> 29)) * 0x9e37_79b9_7f4a_7c15 + value + 1;
}

#[device]
pub fn note_float(value: f64, log: &mut u64) {
    note(if value.is_nan() { u64::MAX } else { value.to_bits() }, log);
}

#[derive(Copy, Element)]
pub struct Pair {
    pub a: i32,
    pub b: u8,
}

#[derive(Clone, Copy, Element)]
pub struct Bag {
    pub flag: bool,
    pub items: [i16; 3],
    pub weight: f32,
    pub pair: Pair,
}

#[derive(Clone, Copy, Element)]
pub struct Id(pub u64, pub i8);

#[device]
#[derive(Clone, Copy, PartialEq, Element)]
pub enum Token {
    Small { value: Option<u8> },
    End,
    Both(Pair, i64),
}

#[device]
pub fn twice<T: Element>(start: T, step: impl Fn(T) -> T) -> T {
    step(step(start))
}

/// Functions that take arrays, which only a device can run, so each is declared for the host's arrays too.
macro_rules! taking_arrays {
    ($(#[$mark:meta])? $line:ty, $grid:ty) => {
        $(#[$mark])?
        pub fn product_of(line: $line, i: usize, j: usize) -> i16 {
            line[i] * line[j] + line.iter().skip(i).fold(0, |sum: i16, x| sum ^ *x)
        }

        $(#[$mark])?
        pub fn corner_of(grid: $grid, i: usize) -> Pair {
            grid[[i, 2]] - grid[[1 - i, 0]]
        }
    };
}

pub mod traced {
    use super::*;

    taking_arrays!(#[device] &GpuArray<i16, 1>, &Expr<Pair, 2>);
}

pub mod plain {
    use super::Pair;

    taking_arrays!(&[i16], &crate::inputs::Grid);

    /// Stands for a `Func`.
    pub struct PlainFunc<F>(pub F);

    impl<F: Fn(u64, i16) -> u64> PlainFunc<F> {
        pub fn call(&self, a: u64, b: i16) -> u64 {
            self.0(a, b)
        }
    }
}

#[device]
impl Pair {
    pub fn note(&self, log: &mut u64) {
        note((self.a as u64) << 8 | self.b as u64, log);
    }
}

#[device]
impl Bag {
    pub fn note(&self, log: &mut u64) {
        note(self.flag as u64, log);
        for k in 0..self.items.len() {
            note(self.items[k] as u64, log);
        }
        note_float(self.weight as f64, log);
        self.pair.note(log);
    }
}

#[device]
impl Id {
    pub fn note(&self, log: &mut u64) {
        note(self.0, log);
        note(self.1 as u64, log);
    }
}

#[device]
impl Sub for Pair {
    type Output = Pair;

    fn sub(self, other: Pair) -> Pair {
        Pair { a: self.a - other.a, b: self.b - other.b }
    }
}

#[device]
impl SubAssign for Pair {
    fn sub_assign(&mut self, other: Pair) {
        self.a -= other.a;
        self.b -= other.b;
    }
}

/// Not symmetric, so that swapped operands show.
#[allow(clippy::partialeq_ne_impl)]
#[device]
impl PartialEq for Pair {
    fn eq(&self, other: &Pair) -> bool {
        self.b <= other.b
    }

    fn ne(&self, other: &Pair) -> bool {
        self.a < other.a
    }
}

// What follows is spelled like something else, and differs from it.

#[device]
impl Sub for &Pair {
    type Output = Pair;

    fn sub(self, other: &Pair) -> Pair {
        *other - *self
    }
}

#[allow(clippy::non_canonical_clone_impl)]
#[device]
impl Clone for Pair {
    fn clone(&self) -> Pair {
        Pair { a: !self.a, ..*self }
    }
}

#[device]
impl Pair {
    pub fn abs(self) -> Pair {
        Pair { b: self.b ^ 1, ..self }
    }

    pub fn count_ones(&self) -> i32 {
        self.a ^ 77
    }
}

pub trait Measured {
    fn len(&self) -> i16;
}

#[device]
impl Measured for Bag {
    fn len(&self) -> i16 {
        self.items[1]
    }
}

#[device]
impl Id {
    pub fn to_bits(self) -> i8 {
        self.1
    }
}

/// `Pair` has a `note` too.
impl Deref for Bag {
    type Target = Pair;

    fn deref(&self) -> &Pair {
        &self.pair
    }
}

/// The target has fields of the same names.
impl Deref for Id {
    type Target = (u64, i8);

    fn deref(&self) -> &(u64, i8) {
        &(1, 2)
    }
}

/// The built-in methods take `self`, so rustc finds them first.
pub trait Hidden {
    fn swap_bytes(&self) {}
    fn leading_zeros(&self) {}
    fn trunc(&self) {}
    fn is_nan(&self) {}
}

macro_rules! hidden {
    ($($ty:ty)*) => { $(impl Hidden for $ty {})* };
}
hidden!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
