use gpuarray::prelude::*;

#[derive(Clone, Copy, Element)]
enum Never {}

#[derive(Clone, Copy, Element)]
union Either {
    bits: u32,
}

#[device]
struct NotAFunction;

#[device]
fn total(values: &[f32]) -> f32 {
    values[0]
}

fn main() {}
