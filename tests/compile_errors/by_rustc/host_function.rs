use gpuarray::prelude::*;

fn on_host(v: f32) -> f32 {
    v
}

fn refused(x: &Expr<f32, 1>) {
    let _ = broadcast!(|v| on_host(v), x);
}

fn main() {}
