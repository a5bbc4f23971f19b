use gpuarray::prelude::*;

#[derive(Clone, Copy, Element)]
enum Choice {
    Yes,
}

#[derive(Clone, Copy, Element)]
struct Nothing;

#[device]
struct NotAFunction;

#[device]
fn total(values: &[f32]) -> f32 {
    values[0]
}

fn main() {}
