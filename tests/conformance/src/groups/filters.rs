//! Correlation and convolution.

use gpuarray::Edge;

use super::prelude::*;
use super::shapes::{edges, source_of};

cases! {
    kernels_of_any_size_with_any_edge;
    one_filter_after_another;
    a_large_kernel_on_a_large_array;
    complex_weights_are_conjugated_to_correlate;
    a_weight_of_zero_hides_a_nan;
    a_long_kernel_keeps_its_digits;
    empty_arrays_and_kernels;
}

/// Correlates, or with a `sign` of -1 convolves.
fn filtered(x: &[i32], shape: [usize; 2], weights: &[i32], size: [usize; 2], edge: Edge<i32>, sign: isize) -> Vec<i32> {
    let term = |k: usize, tap: usize| {
        let (place, tap_place) = ([k / shape[1], k % shape[1]], [tap / size[1], tap % size[1]]);
        let reached = |axis: usize| place[axis] as isize + sign * (tap_place[axis] as isize - size[axis] as isize / 2);
        let [i, j] = [0, 1].map(|axis| source_of(reached(axis), shape[axis], &edge));
        weights[tap] * i.zip(j).map_or(CONSTANT, |(i, j)| x[i * shape[1] + j])
    };
    (0..x.len()).map(|k| (0..weights.len()).map(|tap| term(k, tap)).sum()).collect()
}

const CONSTANT: i32 = 7;

fn kernels_of_any_size_with_any_edge(dev: &Device) -> Check {
    let trials = [([70, 67], [3, 3]), ([5, 3], [4, 8]), ([65, 64], [1, 4]), ([9, 11], [2, 1]), ([1, 7], [3, 19])];
    for (edge, turn) in edges(CONSTANT).into_iter().zip(0..) {
        for (shape, size) in trials.into_iter().cycle().skip(turn).take(affordable(dev, 2, 5)) {
            let [data, weights] = [shape, size].map(|[h, w]| uniform::<i32>(w as u64, h * w, -50.0, 50.0));
            let (x, w) = (GpuArray::from_slice(dev, shape, &data)?, GpuArray::from_slice(dev, size, &weights)?);
            for (found, sign) in [(x.correlate(&w, edge), 1), (x.convolve(&w, edge), -1)] {
                let outcome = equal(&found.to_vec()?, &filtered(&data, shape, &weights, size, edge, sign));
                within(outcome, || format!("{size:?} on {shape:?} with {edge:?} and sign {sign}"))?;
            }
        }
    }
    Ok(())
}

fn one_filter_after_another(dev: &Device) -> Check {
    let shape = if is_fast(dev) { [1031, 1028] } else { [67, 72] };
    let (data, taps, edge) = (uniform::<i32>(1, shape[0] * shape[1], 0.0, 255.0), [1, 4, -6, 0, 2], Edge::Symmetric);
    let (mut x, w) =
        (GpuArray::from_slice(dev, shape, &data)?.cast::<f32>().eval()?, vector(dev, &taps)?.cast::<f32>());
    x.assign(x.correlate(w.insert_axis(1), Edge::Symmetric).correlate(w.insert_axis(0), Edge::Symmetric))?;
    let down = filtered(&data, shape, &taps, [5, 1], edge, 1);
    equal(&x.cast::<i32>().to_vec()?, &filtered(&down, shape, &taps, [1, 5], edge, 1))
}

fn a_large_kernel_on_a_large_array(dev: &Device) -> Check {
    for (shape, size) in [([130, 132], [11, 10]), ([1, 13_001], [1, 131])] {
        let [data, weights] = [shape, size].map(|[h, w]| uniform::<i32>(1, h * w, -50.0, 50.0));
        let (x, w) = (GpuArray::from_slice(dev, shape, &data)?, GpuArray::from_slice(dev, size, &weights)?);
        equal(&x.convolve(&w, Edge::Wrap).to_vec()?, &filtered(&data, shape, &weights, size, Edge::Wrap, -1))?;
    }
    Ok(())
}

fn complex_weights_are_conjugated_to_correlate(dev: &Device) -> Check {
    let (x, w) = (vector(dev, &[Complex::new(1.0f32, 2.0)])?, vector(dev, &[Complex::new(1.0, 0.0), Complex::i()])?);
    holds(&x.correlate(&w, Edge::Nearest), [Complex::new(3.0, 1.0)])?;
    holds(&x.convolve(&w, Edge::Nearest), [Complex::new(-1.0, 3.0)])
}

fn a_weight_of_zero_hides_a_nan(dev: &Device) -> Check {
    for len in [5, 5000] {
        let x = from_fn!(dev, [len], |[k]| if k == 2 { f32::NAN } else { 1.0 });
        let found = x.correlate(vector(dev, &[2.0, 0.0, 1.0])?, Edge::Wrap).eval()?;
        holds(&found.slice(s![..5]), [3.0, f32::NAN, 3.0, f32::NAN, 3.0])?;
    }
    Ok(())
}

fn a_long_kernel_keeps_its_digits(dev: &Device) -> Check {
    let len = unless_simulated(dev, 30_000, 3000);
    let sum = GpuArray::<f32, 1>::ones(dev, [1])?.correlate(GpuArray::full(dev, [len], 0.1)?, Edge::Wrap).to_vec()?;
    close(sum[0].into(), f64::from(0.1f32) * len as f64, 5e-6)?;
    let halves = GpuArray::<f16, 1>::ones(dev, [3000])?;
    holds(&halves.slice(s![..1]).convolve(&halves, Edge::Nearest), [f16::from_f32(3000.0)])
}

fn empty_arrays_and_kernels(dev: &Device) -> Check {
    let (x, empty) = (vector(dev, &[1, 2, 3])?, vector::<i32>(dev, &[])?);
    holds(&empty.correlate(&x, Edge::Reflect), [])?;
    fails_here(x.convolve(&empty, Edge::Wrap).eval(), &["at least one"])?;
    holds(&x.max().correlate(4, Edge::Wrap), [12])
}
