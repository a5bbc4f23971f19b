use gpuarray::prelude::*;

fn refused(x: &Expr<f32, 1>, weights: [f32; 3]) {
    let _ = broadcast!(|v| { let double = |w| w * 2.0; double(v) }, x);
    let _ = broadcast!(|v| { println!("{v}"); v }, x);
    let _ = broadcast!(|v| { for w in weights { v * w; } v }, x);
    let _ = broadcast!(|v| ("text", v), x);
    let _ = broadcast!(|v| weights[0..2], x);
    let _ = broadcast!(|v| unsafe { v }, x);
    let _ = broadcast!(|v| v?, x);
    let _ = broadcast!(|v| { let 0 = v as i32 else { return v }; v }, x);
    let _ = broadcast!(|v| { fn inner() {} v }, x);
    let _ = broadcast!(|v| match (v as i32, 1) { (n, 0) | (0, n) => n, _ => 0 }, x);
    let _ = broadcast!(|v| { break; }, x);
}

fn main() {}
