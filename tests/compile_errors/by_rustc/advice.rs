use gpuarray::prelude::*;

#[derive(Clone, Copy, PartialEq, Element)]
struct Rgb(f32, f32, f32);

#[device]
trait Shade {
    fn shade(&self) -> f32 {
        0.0
    }
}

impl Shade for Rgb {}

fn whole_arrays(dev: &Device, x: &GpuArray<f32, 1>) {
    let mean = x.mean();
    from_fn!(dev, [4], |[i]| x[i] - mean);
}

fn iterators(dev: &Device, table: &GpuArray<f32, 2>, colours: &GpuArray<Rgb, 1>) {
    from_fn!(dev, [4], |_| table.iter().sum::<f32>());
    from_fn!(dev, [4], |_| colours.iter().sum::<Rgb>());
    from_fn!(dev, [4], |[i]| (0..i).peekable().count());
}

fn generic<T: Float>(x: &GpuArray<T, 1>) {
    broadcast!(|x| x * 0.5, x);
    broadcast!(|x| 2.0 + x, x);
}

fn types(x: &GpuArray<f32, 1>, colours: &GpuArray<Rgb, 1>) {
    broadcast!(|x| Ok::<f32, u8>(x), x);
    broadcast!(|c| c == c, colours);
}

fn on_the_host(colours: &GpuArray<Rgb, 1>, a: &mut GpuArray<f32, 1>) {
    colours.sum();
    a.slice(s![1..]).assign(1.0);
}

fn main() {}
