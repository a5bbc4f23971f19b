//! One kernel in CUDA C and in OpenCL C: the length of each row of a view, which it takes with its layout.
//!
//! `cargo run --release --example source_kernel` needs a CUDA or an OpenCL device. PoCL will do.

#[path = "support/exit.rs"]
mod exit;

use std::process::ExitCode;
use std::sync::LazyLock;

use gpuarray::BackendKind;
use gpuarray::kernel::*;
use gpuarray::prelude::*;

const CUDA: &str = r#"
struct Layout { long long offset, shape[2], strides[2]; };

extern "C" __global__ void row_norms(const float *a, Layout layout, float *norms) {
    extern __shared__ float sums[];
    const float *row = a + layout.offset + blockIdx.x * layout.strides[0];
    float sum = 0;
    for (long long j = threadIdx.x; j < layout.shape[1]; j += blockDim.x) {
        sum += row[j * layout.strides[1]] * row[j * layout.strides[1]];
    }
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int t = 1; t < blockDim.x; t++) sum += sums[t];
        norms[blockIdx.x] = sqrtf(sum);
    }
}"#;

const OPENCL: &str = r#"
typedef struct { long offset, shape[2], strides[2]; } Layout;

__kernel void row_norms(__global const float *a, Layout layout, __global float *norms, __local float *sums) {
    __global const float *row = a + layout.offset + (long)get_group_id(0) * layout.strides[0];
    float sum = 0;
    for (long j = get_local_id(0); j < layout.shape[1]; j += get_local_size(0)) {
        sum += row[j * layout.strides[1]] * row[j * layout.strides[1]];
    }
    sums[get_local_id(0)] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        for (int t = 1; t < get_local_size(0); t++) sum += sums[t];
        norms[get_group_id(0)] = sqrt(sum);
    }
}"#;

static ROW_NORMS: LazyLock<SourceKernel> = LazyLock::new(|| SourceKernel::new("row_norms").cuda(CUDA).opencl(OPENCL));

/// A safe function around the unsafe launch.
fn row_norms(a: &Expr<f32, 2>) -> gpuarray::Result<GpuArray<f32, 1>> {
    let (dev, [rows, _]) = (a.context(), a.try_shape()?);
    let (mut norms, threads) = (a.similar([rows])?, dev.info().max_group_size.min(64));
    let arguments = (WithLayout(a), &mut norms, SharedMemory::<f32>::new(threads));
    // SAFETY: there is a group and a norm for each row, a shared sum for each thread, and the kernel keeps to the layout.
    unsafe { ROW_NORMS.launch(dev, Launch::new([rows * threads]).group([threads]), arguments) }?;
    Ok(norms)
}

fn run() -> gpuarray::Result<()> {
    let mut dev = gpuarray::device()?;
    if dev.info().backend == BackendKind::Cpu {
        println!("the `cpu` device has no compiler, so this tries OpenCL");
        dev = gpuarray::open_device("opencl")?;
    }
    let a = GpuArray::from_slice(&dev, [2, 3], &[3.0, 5.0, 8.0, 4.0, 12.0, 15.0])?;
    println!("device: {dev}\n{a}\nrows: {}\ncolumns: {}", row_norms(&a)?, row_norms(&a.t())?);
    Ok(())
}

fn main() -> ExitCode {
    exit::with(run())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "needs CUDA or OpenCL"]
    fn the_rows_of_a_reversed_transpose_are_measured() -> gpuarray::Result<()> {
        let dev = gpuarray::open_device("cuda").or_else(|_| gpuarray::open_device("opencl"))?;
        let a = GpuArray::from_slice(&dev, [2, 3], &[3.0, 5.0, 8.0, 4.0, 12.0, 15.0])?;
        let norms = row_norms(&a.t().slice(s![..;-1, ..]))?.to_vec()?;
        assert!(
            norms.iter().zip([17.0, 13.0, 5.0]).all(|(found, expected)| (found - expected).abs() < 1e-5),
            "{norms:?}"
        );
        Ok(())
    }
}
