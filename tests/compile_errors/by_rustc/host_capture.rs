use gpuarray::prelude::*;

fn refused(x: &Expr<usize, 1>, table: Vec<f32>) {
    let _ = broadcast!(|k| table[k], x);
}

fn main() {}
