use gpuarray::prelude::*;

fn refused(x: &Expr<f32, 1>, mut total: f32, y: &mut GpuArray<f32, 1>) {
    let _ = broadcast!(|v| { total += v; v }, x);
    let _ = mapidx!([3], |[i], y| x[i] = y[i], y);
    let _ = broadcast!(|v| { v = 1.0; v }, x);
    let _ = broadcast!(|mut a, mut b| { let r = if a > b { &mut a } else { &mut b }; *r }, x, x);
    total = 0.0;
    let _ = total;
}

fn main() {}
