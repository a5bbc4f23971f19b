use std::ops::{Deref, Sub};

use gpuarray::prelude::*;

#[derive(Clone, Copy, Element)]
struct Celsius(f32);

impl From<Celsius> for f32 {
    fn from(c: Celsius) -> f32 { c.0 + 273.0 }
}

impl Deref for Celsius {
    type Target = f32;
    fn deref(&self) -> &f32 { &self.0 }
}

#[device]
impl Sub for Celsius {
    type Output = f32;
    fn sub(self, other: Celsius) -> f32 { self.0 - other.0 }
}

impl Sub for &Celsius {
    type Output = f32;
    fn sub(self, _: &Celsius) -> f32 { 0.0 }
}

struct Degrees(f32);

impl Deref for Degrees {
    type Target = f32;
    fn deref(&self) -> &f32 { &self.0 }
}

fn refused(all: &Expr<Celsius, 1>, angle: Degrees) {
    let _ = broadcast!(|c| f32::from(c), all);
    let _ = broadcast!(|c| c.clone(), all);
    let _ = broadcast!(|c| *c, all);
    let _ = broadcast!(|c| c.sqrt(), all);
    let _ = broadcast!(|c| &c - &c, all);
    let _ = broadcast!(|_| angle.sin(), all);
}

fn main() {}
