use gpuarray::kernel::*;
use gpuarray::prelude::*;
use gpuarray::program::*;

#[kernel]
fn writes_nothing(_x: &GpuArray<f32, 1>) {}

#[kernel]
fn gives_a_value(_y: &mut GpuArray<f32, 1>) -> f32 {
    1.0
}

#[kernel]
fn writes_an_input(x: &GpuArray<f32, 1>, y: &mut GpuArray<f32, 1>) {
    x[0] = y[0];
}

#[kernel]
fn loops_in_parallel(y: &mut GpuArray<f32, 1>) {
    par_for(0..4, |i| y[i] = 0.0);
}

#[program]
fn leaves_an_outer_loop(y: &mut [f32]) {
    loop {
        par_for(0..4, |_| break);
    }
}

fn main() {
    let _: Option<GpuArray<f32, 1>> = None;
}
