#![allow(non_snake_case, unused)]

use gpuarray::prelude::*;

mod f32 {
    pub fn sqrt(x: f32) -> f32 { x }
}

mod mem {
    pub fn swap(_: &mut u32, _: &mut u32) {}
}

fn Twice(x: u32) -> u32 { 2 * x }

macro_rules! todo {
    () => { 7 };
}

#[gpuarray::program]
fn exchange(a: &mut u32, b: &mut u32) {
    mem::swap(a, b);
}

fn refused(ints: &Expr<u32, 1>, floats: &Expr<f32, 1>, N: u32) {
    let _ = broadcast!(|x| f32::sqrt(x), floats);
    let _ = broadcast!(|x| Twice(x), ints);
    let _ = broadcast!(|x| if x > 0 { x } else { todo!() }, ints);
    let _ = broadcast!(|x| match x { N => 1, _ => 2 }, ints);
}

fn main() {}
