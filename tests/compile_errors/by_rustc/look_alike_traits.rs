use gpuarray::prelude::*;

#[derive(Clone, Copy, Element)]
struct Square(f32);

mod device_traits {
    use super::*;

    pub trait Shape {
        fn area(&self) -> f32;
        fn side(&self) -> f32;
    }

    #[device]
    impl Shape for Square {
        fn area(&self) -> f32 { 1.0 }
        fn side(&self) -> f32 { 1.0 }
    }
}

impl Square {
    fn area(&self) -> f32 { 2.0 }
}

#[device]
impl Square {
    fn width(&self) -> f32 { 1.0 }
}

trait Plain: Sized {
    fn side(&self) -> f32 { 2.0 }
    fn width(self) -> f32 { 2.0 }
}
impl Plain for Square {}

trait Add {
    type Output;
    fn add(self, other: Self) -> Self::Output;
}

#[device]
impl Add for Square {
    type Output = Square;
    fn add(self, _: Square) -> Square { self }
}

fn refused(squares: &Expr<Square, 1>) {
    let _ = broadcast!(|s| s.side(), squares);
    let _ = broadcast!(|s| s.width(), squares);
}

fn main() {}
