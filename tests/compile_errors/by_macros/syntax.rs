use gpuarray::prelude::*;

fn refused(x: &Expr<f32, 1>, weights: [f32; 3]) {
    let _ = broadcast!(|v| vec![v][0], x);
    let _ = broadcast!(|v| { println!(concat!("{}"), v); v }, x);
    let _ = broadcast!(|v| ("text", v), x);
    let _ = broadcast!(|v| weights[0..2], x);
    let _ = broadcast!(|v| unsafe { v }, x);
    let _ = broadcast!(|v| { fn inner() {} v }, x);
    let _ = broadcast!(|v| match Some((v as i32, 1)) { Some((n, 0) | (0, n)) => n, _ => 0 }, x);
    let _ = broadcast!(|v| { break; }, x);
}

fn main() {}
