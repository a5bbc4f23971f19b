use gpuarray::prelude::*;

trait Sample: Sized {
    fn to_f32(self) -> f32 { 0.5 }
    fn sqrt(self) -> Self { self }
    fn is_power_of_two(self) -> bool { true }
    fn norm_sqr(self) -> f32 { 0.5 }
    fn len(&self) -> usize { 0 }
    fn floor(&self) -> f32 { 0.5 }
}
impl Sample for i16 {}
impl Sample for f16 {}
impl Sample for f32 {}
impl Sample for Complex<f32> {}
impl Sample for [f32; 2] {}

fn refused(ints: &Expr<i16, 1>, halves: &Expr<f16, 1>, floats: &Expr<f32, 1>, complex: &Expr<Complex<f32>, 1>) {
    let _ = broadcast!(|x| x.to_f32(), ints);
    let _ = broadcast!(|x| i16::to_f32(x), ints);
    let _ = broadcast!(|x| x.is_power_of_two(), ints);
    let _ = broadcast!(|x| x.sqrt(), halves);
    let _ = broadcast!(|x| x.floor(), halves);
    let _ = broadcast!(|x| (&x).floor(), floats);
    let _ = broadcast!(|x| [x, x].len(), floats);
    let _ = broadcast!(|z| z.norm_sqr(), complex);
}

fn generic<T: Number + Sample>(x: &Expr<T, 1>) {
    let _ = broadcast!(|x| x.sqrt(), x);
}

fn main() {}
