use gpuarray::prelude::*;

macro_rules! matches {
    ($value:expr, $pattern:pat) => { false };
}

fn refused(x: &Expr<u32, 1>) {
    let _ = broadcast!(|x| matches!(x, 1), x);
}

fn main() {}
