//! The README's program: the area under a curve, and where its peak is.

use gpuarray::prelude::*;

fn main() -> gpuarray::Result<()> {
    let dev = gpuarray::device()?; // CUDA, else an OpenCL GPU, else the CPU
    let x = GpuArray::<f32, 1>::linspace(&dev, 0.0, 40.0, 4001)?; // in steps of 0.01

    let scale = 2.0; // captured variables become kernel arguments
    let y = broadcast!(|x| x * (-x / scale).exp(), &x); // nothing has run yet
    let (area, peak) = gpuarray::eval(((&y * 0.01).sum(), y.argmax()))?; // one pass over x

    println!("area {area:.3}, peak at index {peak}, on {dev}"); // area 4.000, peak at index 200
    assert_eq!(peak.get()?, 200);
    Ok(())
}
