use gpuarray::prelude::*;

fn refused(x: &Expr<f32, 1>, dev: &Device) {
    let _ = broadcast!(|a, b| a + b, x);
    let _ = broadcast!(|v| v);
    let _ = broadcast!(3, x);
    let _ = mapreduce!(|v| v, |a| a, 0.0, x);
    let _ = from_fn!(dev, |[i]| i);
    let _ = broadcast!(f, x, x, x, x, x, x, x, x, x, x, x, x, x);
}

fn main() {}
