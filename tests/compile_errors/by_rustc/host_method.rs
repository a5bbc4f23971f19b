use gpuarray::prelude::*;

#[derive(Clone, Copy, PartialEq, Element)]
struct Point {
    x: f32,
}

impl Point {
    fn length(self) -> f32 {
        self.x
    }
}

fn refused(points: &Expr<Point, 1>) {
    let _ = broadcast!(|p| p.length(), points);
    let _ = broadcast!(|p, q| p == q, points, points);
}

fn main() {}
